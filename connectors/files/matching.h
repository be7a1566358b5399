/* connectors/files/matching.h: which files a table's path stands for, judged by their names alone. */
#pragma once

#include "connectors/connector.h"

#define MR_WILDCARDS "*?[{"

typedef struct {
    const char *path;    /* With no slash at its end. */
    const char *pattern; /* For fnmatch. NULL if the path has no wildcard. */
    const char *filter;
    bool is_recursive, is_partitioned;
} mr_path_matcher;

mr_path_matcher mr_path_matcher_of(const mr_table *table, const char *path, bool is_partitioned, mr_arena *arena);

/* What follows the file or directory that the path matches: nothing, or a slash and more. NULL if none does. */
const char *mr_path_below_match(const mr_path_matcher *matcher, const char *file, mr_arena *arena);

/* Whether the table reads the file. If the file lies in a directory that is not hidden, and that the table does not
 * enter, `passed_over` is set to that directory. Otherwise it is set to NULL. */
bool mr_path_is_read(const mr_path_matcher *matcher, const char *file, mr_arena *arena, const char **passed_over);
