/* expr/json/shape.h: a type, prepared for reading and writing as JSON. */
#pragma once

#include "expr/type.h"

typedef struct mr_json_shape mr_json_shape;
struct mr_json_shape {
    const mr_type *type;
    mr_bytes name, label;        /* Of a field: id, and "id": */
    const mr_json_shape *inside; /* A struct's fields, or the one shape of an array's or map's values. */
    const uint32_t *slots;       /* A struct's fields by the hash of their names, counted from 1. */
    uint32_t slot_mask;
};

mr_json_shape mr_json_shape_of(mr_arena *arena, const mr_type *type);

/* The last field with exactly this name; or else, with *exact false, one in another letter case; or else -1. */
int mr_json_shape_find(const mr_json_shape *shape, mr_bytes name, bool *exact);

bool mr_names_match(mr_bytes a, mr_bytes b); /* In any letter case. */
