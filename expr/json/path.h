/* expr/json/path.h: paths such as $.a['b'][0], and what get_json_object finds along one. */
#pragma once

#include "expr/json/scan.h"

typedef enum { MR_PATH_END, MR_PATH_NAME, MR_PATH_INDEX, MR_PATH_EVERY } mr_path_step_kind;

typedef struct {
    mr_path_step_kind kind;
    mr_bytes name;
    size_t index;
} mr_path_step;

/* The two differ: get_json_object has [*] and allows spaces, while variant_get has ["name"]. */
typedef enum { MR_PATH_OF_JSON, MR_PATH_OF_VARIANT } mr_path_dialect;

/* The steps, up to an END, borrowing from the text. NULL if it is no path. */
const mr_path_step *mr_path_parse(mr_arena *arena, mr_bytes text, mr_path_dialect dialect);

/* False if nothing is there, or the JSON is malformed. */
MR_MUST_USE bool mr_json_extract(mr_json_scan *scan, const mr_path_step *path, mr_bytes *out);
