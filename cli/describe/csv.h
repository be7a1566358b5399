/* cli/describe/csv.h: the separator, header and columns of some lines of CSV. */
#pragma once

#include "cli/describe/ddl.h"

typedef struct {
    mr_bytes *items;
    uint32_t count;
} mr_lines;

/* The common separator that splits the most lines into one number of fields, of two or more; or NULL. *count gets how
 * many lines that is. */
const char *mr_csv_find_separator(const mr_ddl *table, mr_lines lines, uint32_t *count);

/* Adds the columns and the options that they need. Only a file may have a header. */
MR_MUST_USE bool mr_csv_infer_columns(mr_ddl *table, mr_lines lines, bool is_file, mr_error *err);
