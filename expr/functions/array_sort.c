/* expr/functions/array_sort.c: sorting an array. It is a stable merge sort, since a user's comparison may fail or
 * contradict itself, and qsort allows for neither. */
#include "expr/functions/lambda.h"

typedef struct {
    const mr_expr *expr;
    mr_eval *eval;
    const mr_expr *lambda; /* NULL for the type's own order, modified by the next two fields. */
    bool descending, nulls_last;
} sorter;

static bool comes_before(const sorter *how, const mr_value *a, const mr_value *b, bool *before)
{
    if (!how->lambda) {
        int order = mr_value_compare(how->expr->type->element, a, b);
        *before = (a->null || b->null ? how->nulls_last : how->descending) ? order > 0 : order < 0;
        return true;
    }
    mr_value order;
    if (!mr_eval_lambda(how->lambda, how->eval, (mr_value[]){ *a, *b }, &order))
        return false;
    *before = !order.null && order.integer < 0;
    return !order.null || mr_eval_fail(how->eval, how->lambda, "COMPARATOR_RETURNS_NULL",
                                       "the comparison of \"array_sort\" gave null");
}

/* `spare` has room for half of the items. */
static bool merge_sort(const sorter *how, mr_value *items, size_t count, mr_value *spare)
{
    if (count < 2)
        return true;
    size_t half = count / 2;
    if (!merge_sort(how, items, half, spare) || !merge_sort(how, items + half, count - half, spare))
        return false;
    memcpy(spare, items, half * sizeof *items);
    for (size_t left = 0, right = half, at = 0; left < half;) {
        bool take_right = false;
        if (right < count && !comes_before(how, &items[right], &spare[left], &take_right))
            return false;
        items[at++] = take_right ? items[right++] : spare[left++];
    }
    return true;
}

static bool give_sorted(const sorter *how, const mr_value *array, mr_value *out)
{
    size_t count = array->list.count;
    if (!mr_eval_admit(how->eval, how->expr, count * sizeof(mr_value), 0))
        return false;
    mr_value *items = mr_arena_copy(how->eval->arena, array->list.items, count * sizeof *items);
    return merge_sort(how, items, count, mr_values_alloc(how->eval->arena, count / 2)) &&
           mr_give(out, MR_LIST(items, count));
}

static bool fn_sort_array(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool descending = expr->arg_count > 1 && !args[1].integer;
    return give_sorted(&(sorter){ expr, eval, NULL, descending, descending }, &args[0], out);
}

static inline bool array_sort(const mr_expr *expr, mr_eval *eval, const mr_value *array, mr_value *out)
{
    return give_sorted(&(sorter){ expr, eval, expr->arg_count > 1 ? expr->args[1] : NULL, .nulls_last = true }, array,
                       out);
}

MR_UNARY_EVALUATOR(eval_array_sort, array_sort)

static bool of_two_elements(mr_binder *binder, mr_expr **args, uint32_t position, const mr_type **types, uint32_t count,
                            mr_span where)
{
    if (position != 1)
        return mr_lambda_misplaced(binder, where);
    const mr_type *element = mr_lambda_element(binder, args[0]);
    return mr_lambda_offer(binder, (const mr_type *[]){ element, element }, 2, 2, types, count, where);
}

static bool bind_array_sort(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 1)
        return mr_bind_ordered_array(binder, call);
    if (call->args[1]->type->kind != MR_INT)
        return mr_bind_fail(binder, call->args[1]->where, "DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE",
                            "the lambda of \"array_sort\" must give INT, but gives %s",
                            mr_type_sql(binder->arena, call->args[1]->type));
    return mr_bind_like_first(binder, call);
}

static const mr_function functions[] = {
    { .name = "sort_array",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_BOOLEAN),
      .optional = 1,
      .call = fn_sort_array,
      .bind = mr_bind_ordered_array,
      .usage = "sort_array(array[, ascending])",
      .summary = "Sorts, with null as the least value.",
      .example = { "sort_array(array(3, NULL, 1))", "[null, 1, 3]" } },
    { .name = "array_sort",
      .params = MR_PARAMS(MR_P_ARRAY, MR_P_LAMBDA),
      .optional = 1,
      .eval = eval_array_sort,
      .bind = bind_array_sort,
      .lambda = of_two_elements,
      .usage = "array_sort(array[, (a, b) -> order])",
      .summary = "Sorts with nulls last, or by a lambda whose INT is negative when a comes before b.",
      .example = { "array_sort(array(1, 3, 2), (a, b) -> b - a)", "[3, 2, 1]" } },
};

const mr_function_family mr_array_sort_functions = { "Arrays, maps and structs", functions, MR_COUNT(functions) };
