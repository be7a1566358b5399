/* expr/functions/comparison.c: = != < <= > >= <=>, IN and BETWEEN.
 * A comparison's `index` is the set of outcomes that make it true, so all six share an evaluator for each layout of
 * value. A column against a constant, the usual filter, has evaluators of its own. */
#include <stdlib.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/types/coerce.h"

enum { LESS = 1, EQUAL = 2, GREATER = 4 };

static inline int order_integers(const mr_type *type, const mr_value *a, const mr_value *b)
{
    return MR_ORDER(a->integer, b->integer);
}

static inline int order_reals(const mr_type *type, const mr_value *a, const mr_value *b)
{
    return mr_real_compare(a->real, b->real);
}

static inline int order_decimals(const mr_type *type, const mr_value *a, const mr_value *b)
{
    return MR_ORDER(a->decimal, b->decimal);
}

/* Only for = and !=, where a difference in size settles it. */
static inline int order_unequal_bytes(const mr_type *type, const mr_value *a, const mr_value *b)
{
    return !mr_bytes_equal(a->bytes, b->bytes);
}

static inline int order_any(const mr_type *type, const mr_value *a, const mr_value *b)
{
    int order = mr_value_compare(type, a, b);
    return MR_ORDER(order, 0);
}

static inline bool give_outcome(const mr_expr *expr, int order, mr_value *out)
{
    return mr_give(out, MR_INTEGER(expr->index >> (order + 1) & 1));
}

typedef struct {
    mr_eval_fn *general, *column_with_constant;
} evaluators;

/* A rewrite may swap a column for something else after the evaluator was chosen, so the short way checks again. */
#define EVALUATORS(name, order)                                                                                        \
    static bool name##_general(const mr_expr *expr, mr_eval *eval, mr_value *out)                                      \
    {                                                                                                                  \
        mr_operands operands;                                                                                          \
        if (MR_UNLIKELY(!mr_eval_operands(expr, eval, false, &operands)))                                              \
            return !operands.failed && mr_give(out, MR_NULL);                                                          \
        return give_outcome(expr, order(expr->args[0]->type, operands.of[0], operands.of[1]), out);                    \
    }                                                                                                                  \
    static bool name##_short(const mr_expr *expr, mr_eval *eval, mr_value *out)                                        \
    {                                                                                                                  \
        const mr_expr *column = expr->args[0], *constant = expr->args[1];                                              \
        if (MR_UNLIKELY(column->kind != MR_EXPR_COLUMN || constant->kind != MR_EXPR_CONSTANT ||                        \
                        eval->row[column->index].null))                                                                \
            return name##_general(expr, eval, out);                                                                    \
        return give_outcome(expr, order(column->type, &eval->row[column->index], &constant->constant), out);           \
    }                                                                                                                  \
    static const evaluators name = { name##_general, name##_short }

EVALUATORS(of_integers, order_integers);
EVALUATORS(of_reals, order_reals);
EVALUATORS(of_decimals, order_decimals);
EVALUATORS(of_unequal_bytes, order_unequal_bytes);
EVALUATORS(of_any, order_any);

static bool is_held_as_integer(const mr_type *type)
{
    return type->kind <= MR_BIGINT || (type->kind >= MR_DATE && type->kind <= MR_DAY_TIME);
}

static bool is_equality(uint32_t outcomes)
{
    return outcomes == EQUAL || outcomes == (LESS | GREATER);
}

static const evaluators *choose(const mr_type *type, uint32_t outcomes)
{
    if (is_held_as_integer(type))
        return &of_integers;
    if (mr_type_is_number(type))
        return type->kind == MR_DECIMAL ? &of_decimals : &of_reals;
    return !mr_type_is_nested(type) && is_equality(outcomes) ? &of_unequal_bytes : &of_any;
}

/* In legacy mode a string takes the other side's type, and so does a boolean that is to equal a number. */
static bool coerce_legacy(mr_binder *binder, mr_expr *call)
{
    for (uint32_t i = 0; i < 2; i++) {
        const mr_type *own = call->args[i]->type, *other = call->args[1 - i]->type;
        if (own->kind == MR_STRING && other->kind != MR_VOID && other->kind < MR_CALENDAR)
            return mr_coerce_arg(binder, call, i, other->kind == MR_DECIMAL ? &mr_type_double : other);
        if (own->kind == MR_BOOLEAN && mr_type_is_number(other) && is_equality(call->index))
            return mr_coerce_arg(binder, call, i, other);
    }
    return true;
}

static bool coerce(mr_binder *binder, mr_expr *call)
{
    call->index = *(const uint32_t *)call->function->data;
    if ((!binder->session->ansi && !coerce_legacy(binder, call)) || !mr_coerce_operands(binder, call))
        return false;
    if (call->args[0]->type->kind == MR_DECIMAL && !mr_bind_unify(binder, call->args, 2, call->where))
        return false;
    return mr_coerce_check_order(binder, call, call->args[0]->type);
}

static bool bind_comparison(mr_binder *binder, mr_expr *call)
{
    if (!coerce(binder, call))
        return false;
    const evaluators *chosen = choose(call->args[0]->type, call->index);
    const mr_expr *right = call->args[1];
    bool is_short = call->args[0]->kind == MR_EXPR_COLUMN && right->kind == MR_EXPR_CONSTANT && !right->constant.null;
    call->eval = is_short ? chosen->column_with_constant : chosen->general;
    return true;
}

static bool fn_null_safe_equal(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(mr_value_compare(expr->args[0]->type, &args[0], &args[1]) == 0));
}

static bool eval_in(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value wanted, candidate;
    if (!mr_expr_eval(expr->args[0], eval, &wanted))
        return false;
    bool unknown = wanted.null;
    for (uint32_t i = 1; !wanted.null && i < expr->arg_count; i++) {
        if (!mr_expr_eval(expr->args[i], eval, &candidate))
            return false;
        if (mr_value_compare(expr->args[0]->type, &wanted, &candidate) == 0)
            return mr_give(out, MR_INTEGER(true));
        unknown |= candidate.null;
    }
    return mr_give(out, unknown ? MR_NULL : MR_INTEGER(false));
}

/* `data` holds the constants in order, so a null among them comes first. */
static inline bool search(const mr_expr *expr, mr_eval *eval,
                          int (*order)(const mr_type *type, const mr_value *a, const mr_value *b), mr_value *out)
{
    mr_value scratch;
    const mr_value *wanted = mr_eval_operand(expr->args[0], eval, &scratch), *sorted = expr->data;
    if (!wanted || wanted->null)
        return wanted && mr_give(out, MR_NULL);
    for (uint32_t low = 0, high = expr->arg_count - 1; low < high;) {
        uint32_t middle = (low + high) / 2;
        int side = sorted[middle].null ? 1 : order(expr->args[0]->type, wanted, &sorted[middle]);
        if (side == 0)
            return mr_give(out, MR_INTEGER(true));
        low = side > 0 ? middle + 1 : low;
        high = side > 0 ? high : middle;
    }
    return mr_give(out, sorted[0].null ? MR_NULL : MR_INTEGER(false));
}

static bool eval_in_integers(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return search(expr, eval, order_integers, out);
}

static bool eval_in_constants(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return search(expr, eval, mr_value_compare, out);
}

static int order_for_sort(const void *a, const void *b, void *type)
{
    return mr_value_compare(type, a, b);
}

static bool bind_in(mr_binder *binder, mr_expr *call)
{
    bool same_shape = true, constant = true;
    for (uint32_t i = 1; i < call->arg_count; i++)
        same_shape &= mr_type_same_shape(call->args[0]->type, call->args[i]->type);
    if (!same_shape && !mr_bind_unify(binder, call->args, call->arg_count, call->where))
        return false;
    const mr_type *type = call->args[0]->type;
    if (!mr_coerce_check_order(binder, call, type))
        return false;

    mr_value *sorted = mr_values_alloc(binder->arena, call->arg_count - 1);
    for (uint32_t i = 1; i < call->arg_count; i++) {
        constant &= call->args[i]->kind == MR_EXPR_CONSTANT;
        sorted[i - 1] = call->args[i]->constant;
    }
    if (constant) {
        qsort_r(sorted, call->arg_count - 1, sizeof *sorted, order_for_sort, (void *)type);
        call->data = sorted;
        call->eval = is_held_as_integer(type) ? eval_in_integers : eval_in_constants;
    }
    return true;
}

static mr_expr *bind_range(mr_binder *binder, mr_expr **args, mr_span where)
{
    mr_expr *from_low = MR_BIND(binder, ">=", where, args[0], args[1]);
    return from_low ? MR_BIND(binder, "and", where, from_low, MR_BIND(binder, "<=", where, args[0], args[2])) : NULL;
}

/* Two comparisons, which the planner can take apart; unless that would draw rand() twice. */
static bool bind_between(mr_binder *binder, mr_expr *call)
{
    if (mr_expr_is_volatile(call->args[0]))
        return mr_node_delegate(call, bind_range(binder, mr_node_stand_ins(binder, call), call->where));
    return mr_node_become(call, bind_range(binder, call->args, call->where));
}

#define COMPARES(outcomes)                                                                                             \
    .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .result = &mr_type_boolean, .data = &(const uint32_t)                     \
    {                                                                                                                  \
        outcomes                                                                                                       \
    }
#define COMPARISON(outcomes) COMPARES(outcomes), .bind = bind_comparison, .flags = MR_FN_SYNTAX

static const mr_function functions[] = {
    { .name = "=",
      .aliases = MR_ALIASES("=="),
      COMPARISON(EQUAL),
      .usage = "a = b",
      .summary = "Equal. NaN equals NaN, and arrays and structs compare item by item.",
      .example = { "1 = 1.0", "true" } },
    { .name = "!=",
      .aliases = MR_ALIASES("<>"),
      COMPARISON(LESS | GREATER),
      .usage = "a != b",
      .summary = "Not equal.",
      .example = { "'a' != 'A'", "true" } },
    { .name = "<",
      COMPARISON(LESS),
      .usage = "a < b",
      .summary = "Less. Strings compare by their bytes.",
      .example = { "'10' < '9'", "true" } },
    { .name = "<=",
      COMPARISON(LESS | EQUAL),
      .usage = "a <= b",
      .summary = "Less or equal.",
      .example = { "3 <= 3", "true" } },
    { .name = ">",
      COMPARISON(GREATER),
      .usage = "a > b",
      .summary = "Greater. NaN is above every other number.",
      .example = { "3 > 3", "false" } },
    { .name = ">=",
      COMPARISON(GREATER | EQUAL),
      .usage = "a >= b",
      .summary = "Greater or equal.",
      .example = { "4 >= 3", "true" } },
    { .name = "<=>",
      .aliases = MR_ALIASES("equal_null"),
      COMPARES(EQUAL),
      .bind = coerce,
      .call = fn_null_safe_equal,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "a <=> b",
      .summary = "Equal, where null equals null: `a IS NOT DISTINCT FROM b`.",
      .example = { "1 <=> NULL", "false" } },
    { .name = "in",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .result = &mr_type_boolean,
      .eval = eval_in,
      .bind = bind_in,
      .flags = MR_FN_SYNTAX | MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "x IN (a, b, ...)",
      .summary = "True if x equals one of them, otherwise null if any is null.",
      .example = { "2 IN (1, 2)", "true" } },
    { .name = "between",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .bind = bind_between,
      .flags = MR_FN_SYNTAX | MR_FN_TAKES_NULLS,
      .usage = "x BETWEEN low AND high",
      .summary = "The same as `x >= low AND x <= high`.",
      .example = { "5 BETWEEN 5 AND 10", "true" } },
};

const mr_function_family mr_comparison_functions = { "Operators", functions, MR_COUNT(functions) };
