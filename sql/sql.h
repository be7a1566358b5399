/* sql/sql.h: from the text of a pipeline to its plan. Nothing here connects to anything. */
#pragma once

#include "sql/plan.h"

/* What the front end asks about connectors. Each hook may allocate in the plan, and add notes to it. */
typedef struct {
    bool (*declare)(mr_plan *plan, const mr_table *table, mr_error *err); /* At CREATE TABLE: connector, options. */
    bool (*read)(mr_plan *plan, mr_input *input, mr_error *err);          /* Fills in "From the catalog". */
    bool (*write)(mr_plan *plan, mr_output *output, mr_error *err);       /* Likewise. */
} mr_catalog;

typedef struct {
    mr_bytes text;
    const char *const *variables; /* NAME=VALUE, from --var. */
    const char *const *settings;  /* NAME=VALUE, from --set. These win over SET. */
    uint32_t variable_count, setting_count;
    bool scripted; /* Under `millrace test`: an unset ${NAME} or unreadable ${file:…} in OPTIONS is no error. */
    const mr_catalog *catalog;
} mr_sql_request;

/* Analyzes and plans. The plan borrows nothing from the request. NULL on failure. */
mr_plan *mr_sql_compile(const mr_sql_request *request, mr_error *err);
void mr_plan_free(mr_plan *plan);
