/* expr/functions/collection.h: what the functions on arrays and maps have in common. */
#pragma once

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/types/coerce.h"

/* Distinct values, in the order in which they came. Null counts as a value. It lives in the arena. */
typedef struct {
    const mr_type *type;
    mr_value *values;
    size_t count;
    uint32_t *slots; /* A hash table of places in `values`, from 1. NULL when the set is small enough to scan. */
    size_t slot_mask;
    mr_buf key;
} mr_value_set;

mr_value_set mr_value_set_create(mr_arena *arena, const mr_type *type, size_t capacity);
bool mr_value_set_add(mr_value_set *set, const mr_value *value);       /* False if it was there. */
ptrdiff_t mr_value_set_find(mr_value_set *set, const mr_value *value); /* Its place in `values`, or -1. */

/* Gives the map of type expr->type that has these keys and values in turn. Fails on a null or repeated key. */
MR_MUST_USE bool mr_give_map(const mr_expr *expr, mr_eval *eval, mr_value *items, size_t entries, mr_value *out);

/* For `bind` hooks. Gives the call a map's type, unless no map can have such keys. */
MR_MUST_USE bool mr_bind_map_result(mr_binder *binder, mr_expr *call, const mr_type *key, const mr_type *value);

/* For `bind` hooks. Argument 0 is an array or map, and argument 1 is an element or key, or with `both_arrays` an array
 * of elements. Casts them so that the elements or keys have one type. */
MR_MUST_USE bool mr_bind_common_item(mr_binder *binder, mr_expr *call, mr_widening widening, bool both_arrays);

/* `bind` hooks. The call has the type of its first argument; and the elements of that array have an order. */
MR_MUST_USE bool mr_bind_like_first(mr_binder *binder, mr_expr *call);
MR_MUST_USE bool mr_bind_ordered_array(mr_binder *binder, mr_expr *call);
