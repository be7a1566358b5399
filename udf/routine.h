/* udf/routine.h: the steps of loading a routine that C and Java have in common. */
#pragma once

#include "sql/plan.h"

/* A relative path to a library or jar means the file beside the pipeline, if there is one. Otherwise returns `path`. */
const char *mr_routine_find_file(mr_plan *plan, const char *path);

/* Parses a type that the routine's code declares. NULL after an error. */
const mr_type *mr_routine_parse_type(mr_plan *plan, const mr_routine *routine, mr_bytes text, mr_error *err);
