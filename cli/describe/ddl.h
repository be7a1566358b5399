/* cli/describe/ddl.h: the table that `millrace describe` is working out, and its CREATE TABLE. */
#pragma once

#include "cli/cli.h"

typedef struct {
    const char *name, *value;
} mr_ddl_option;

/* All that it points to lives in its arena. */
typedef struct {
    mr_arena *arena;
    const char *name, *connector;
    mr_field *columns;
    mr_ddl_option *options;
    mr_strings primary_key, remarks;
    uint32_t column_count, option_count;
} mr_ddl;

mr_ddl mr_ddl_copy(const mr_ddl *ddl); /* Copies the options and columns, for a trial. */

const char *mr_ddl_get(const mr_ddl *ddl, const char *option);              /* Or NULL. */
void mr_ddl_set(mr_ddl *ddl, const char *option, const char *value);        /* Unless it has a value already. */
void mr_ddl_add_column(mr_ddl *ddl, const char *name, const mr_type *type); /* Likewise. */
void mr_ddl_add_columns(mr_ddl *ddl, const mr_type *row, uint32_t count);
const mr_field *mr_ddl_column(const mr_ddl *ddl, const char *name); /* Or NULL. */
void mr_ddl_remark(mr_ddl *ddl, const char *format, ...) MR_PRINTF(2, 3);

/* A secret is written as ${NAME}. If `variables` is given, it gets NAME=VALUE for each. */
void mr_ddl_write(const mr_ddl *ddl, mr_buf *out, mr_strings *variables);
const char *mr_quoted_name(mr_arena *arena, const char *name); /* In backticks, if it needs them. */

/* Compiles a query that reads the table. The plan lives as long as the table's arena. */
const mr_input *mr_ddl_compile(const mr_ddl *ddl, mr_error *err);
