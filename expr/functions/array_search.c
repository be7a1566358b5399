/* expr/functions/array_search.c: functions that compare the elements of arrays: searches, and arrays as sets. */
#include "expr/functions/collection.h"

static const mr_type *element_type(const mr_expr *expr)
{
    return expr->args[0]->type->element;
}

/* From 1; or 0. */
static size_t position_of(const mr_expr *expr, const mr_value *array, const mr_value *wanted)
{
    for (size_t i = 0; i < array->list.count; i++)
        if (mr_value_compare(element_type(expr), &array->list.items[i], wanted) == 0)
            return i + 1;
    return 0;
}

static bool fn_contains(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool found = position_of(expr, &args[0], &args[1]);
    return mr_give(out, !found && position_of(expr, &args[0], &MR_NULL) ? MR_NULL : MR_INTEGER(found));
}

static bool fn_position(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER((int64_t)position_of(expr, &args[0], &args[1])));
}

static bool fn_remove(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value *kept = mr_values_alloc(eval->arena, args[0].list.count);
    size_t count = 0;
    for (size_t i = 0; i < args[0].list.count; i++) {
        const mr_value *item = &args[0].list.items[i];
        if (expr->arg_count == 1 ? !item->null : mr_value_compare(element_type(expr), item, &args[1]) != 0)
            kept[count++] = *item;
    }
    return mr_give(out, MR_LIST(kept, count));
}

static bool fn_extreme(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int side = *(const int *)expr->function->data;
    return mr_give(out, mr_values_extreme(expr->type, args[0].list.items, args[0].list.count, side));
}

static mr_value_set set_of(const mr_expr *expr, mr_eval *eval, const mr_value *arrays, size_t array_count)
{
    size_t capacity = 0;
    for (size_t i = 0; i < array_count; i++)
        capacity += arrays[i].list.count;
    mr_value_set set = mr_value_set_create(eval->arena, element_type(expr), capacity);
    for (size_t i = 0; i < array_count; i++)
        for (size_t j = 0; j < arrays[i].list.count; j++)
            mr_value_set_add(&set, &arrays[i].list.items[j]);
    return set;
}

static bool fn_union(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value_set set = set_of(expr, eval, args, expr->arg_count);
    return mr_eval_admit(eval, expr, 0, set.count) && mr_give(out, MR_LIST(set.values, set.count));
}

/* The distinct elements of the first array that are in the second, or that are not. */
static bool sift(const mr_expr *expr, mr_eval *eval, const mr_value *args, bool in_second, mr_value *out)
{
    mr_value_set first = set_of(expr, eval, &args[0], 1), second = set_of(expr, eval, &args[1], 1);
    size_t count = 0;
    for (size_t i = 0; i < first.count; i++)
        if ((mr_value_set_find(&second, &first.values[i]) >= 0) == in_second)
            first.values[count++] = first.values[i];
    return mr_give(out, MR_LIST(first.values, count));
}

static bool fn_intersect(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return sift(expr, eval, args, true, out);
}

static bool fn_except(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return sift(expr, eval, args, false, out);
}

static bool fn_overlap(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value_set second = set_of(expr, eval, &args[1], 1);
    for (size_t i = 0; i < args[0].list.count; i++)
        if (!args[0].list.items[i].null && mr_value_set_find(&second, &args[0].list.items[i]) >= 0)
            return mr_give(out, MR_INTEGER(true));
    bool unknown = args[0].list.count && args[1].list.count &&
                   (position_of(expr, &args[0], &MR_NULL) || position_of(expr, &args[1], &MR_NULL));
    return mr_give(out, unknown ? MR_NULL : MR_INTEGER(false));
}

static bool refuse_untyped_null(mr_binder *binder, const mr_expr *call)
{
    return call->args[1]->type->kind != MR_VOID || mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.NULL_TYPE",
                                                                "\"%s\" cannot look for NULL", call->function->name);
}

static bool bind_contains(mr_binder *binder, mr_expr *call)
{
    return refuse_untyped_null(binder, call) && mr_bind_common_item(binder, call, MR_WIDEN_NUMBERS, false) &&
           mr_bind_ordered_array(binder, call);
}

static bool bind_remove(mr_binder *binder, mr_expr *call)
{
    return mr_bind_common_item(binder, call, MR_WIDEN_LOSSLESS, false) && mr_bind_ordered_array(binder, call);
}

static bool bind_two_sets(mr_binder *binder, mr_expr *call)
{
    return mr_bind_common_item(binder, call, MR_WIDEN_LOSSLESS, true) && mr_bind_ordered_array(binder, call);
}

static bool bind_extreme(mr_binder *binder, mr_expr *call)
{
    call->type = element_type(call);
    return mr_bind_ordered_array(binder, call);
}

#define TWO_SETS(fn) .params = MR_PARAMS(MR_P_ARRAY, MR_P_ARRAY), .call = (fn), .bind = bind_two_sets
#define EXTREME(side)                                                                                                  \
    .params = MR_PARAMS(MR_P_ARRAY), .call = fn_extreme, .bind = bind_extreme, .data = &(const int)                    \
    {                                                                                                                  \
        side                                                                                                           \
    }

static const mr_function functions[] = {
    { .name = "array_contains",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_ANY),
      .result = &mr_type_boolean,
      .call = fn_contains,
      .bind = bind_contains,
      .usage = "array_contains(array, x)",
      .summary = "True if x is an element, otherwise null if any element is null.",
      .example = { "array_contains(array(1, 2), 2)", "true" } },
    { .name = "array_position",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_ANY),
      .result = &mr_type_bigint,
      .call = fn_position,
      .bind = bind_remove,
      .usage = "array_position(array, x)",
      .summary = "Where x first is, counting from 1; or 0.",
      .example = { "array_position(array('a', 'b'), 'b')", "2" } },
    { .name = "array_remove",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_ANY),
      .call = fn_remove,
      .bind = bind_remove,
      .usage = "array_remove(array, x)",
      .summary = "Drops every element that equals x.",
      .example = { "array_remove(array(1, 2, 1), 1)", "[2]" } },
    { .name = "array_compact",
      .params = MR_PARAMS(MR_P_ARRAY),
      .call = fn_remove,
      .bind = mr_bind_like_first,
      .usage = "array_compact(array)",
      .summary = "Drops the nulls.",
      .example = { "array_compact(array(1, NULL))", "[1]" } },
    { .name = "array_min",
      EXTREME(-1),
      .usage = "array_min(array)",
      .summary = "The smallest element, skipping nulls.",
      .example = { "array_min(array(3, NULL, 1))", "1" } },
    { .name = "array_max",
      EXTREME(1),
      .usage = "array_max(array)",
      .summary = "The largest element, skipping nulls.",
      .example = { "array_max(array(3, NULL, 1))", "3" } },
    { .name = "array_distinct",
      .params = MR_PARAMS(MR_P_ARRAY),
      .call = fn_union,
      .bind = mr_bind_ordered_array,
      .usage = "array_distinct(array)",
      .summary = "Keeps the first of each value.",
      .example = { "array_distinct(array(3, 1, 3))", "[3, 1]" } },
    { .name = "array_union",
      TWO_SETS(fn_union),
      .usage = "array_union(a, b)",
      .summary = "The distinct elements of both.",
      .example = { "array_union(array(2, 1), array(1, 3))", "[2, 1, 3]" } },
    { .name = "array_intersect",
      TWO_SETS(fn_intersect),
      .usage = "array_intersect(a, b)",
      .summary = "The distinct elements of a that are in b.",
      .example = { "array_intersect(array(2, 1), array(1, 3))", "[1]" } },
    { .name = "array_except",
      TWO_SETS(fn_except),
      .usage = "array_except(a, b)",
      .summary = "The distinct elements of a that are not in b.",
      .example = { "array_except(array(2, 1), array(1, 3))", "[2]" } },
    { .name = "arrays_overlap",
      TWO_SETS(fn_overlap),
      .result = &mr_type_boolean,
      .usage = "arrays_overlap(a, b)",
      .summary = "True if they share an element, otherwise null if a null could be one.",
      .example = { "arrays_overlap(array(1, 2), array(2))", "true" } },
};

const mr_function_family mr_array_search_functions = { "Arrays, maps and structs", functions, MR_COUNT(functions) };
