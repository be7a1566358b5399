/* expr/eval.h: for the code that makes and runs nodes: their evaluators, lambdas, and the row's budget.
 *
 * The budget counts work in bytes. Building a value costs its size. So does a lambda's every call, by the size of its
 * body, and inside a lambda every function call, by the size of its arguments. So any nesting of them ends soon. */
#pragma once

#include "expr/expr.h"

enum { MR_EVAL_BUDGET_BYTES = 256 << 20 };

/* The class of the errors for a value that is too large and for a spent budget. No try_ function hides them. */
#define MR_LIMIT_EXCEEDED "EXCEED_LIMIT_LENGTH"

mr_eval_fn mr_eval_constant, mr_eval_column, mr_eval_variable, mr_eval_shared;
mr_eval_fn mr_eval_list; /* Gives the arguments, as the items of an array or struct. */

/* The evaluator for a node that has `call`. Unless it takes nulls, it stops at the first argument that is null. */
mr_eval_fn *mr_eval_for_call(uint32_t arg_count, bool takes_nulls);

/* The value where it lies, or in `scratch` if it had to be computed. NULL after an error. */
static inline const mr_value *mr_eval_operand(const mr_expr *expr, mr_eval *eval, mr_value *scratch)
{
    if (expr->kind == MR_EXPR_COLUMN)
        return &eval->row[expr->index];
    if (expr->kind == MR_EXPR_CONSTANT)
        return &expr->constant;
    return expr->eval(expr, eval, scratch) ? scratch : NULL;
}

/* So that an evaluator can end with `return mr_give(out, …);` */
static inline bool mr_give(mr_value *out, mr_value value)
{
    mr_value_store(out, value);
    return true;
}

typedef struct {
    const mr_value *of[2];
    mr_value scratch[2];
    bool failed;
} mr_operands;

/* Evaluates both arguments of an operator, starting with argument `first`. False at a null, or if `failed`. */
static inline __attribute__((always_inline)) bool mr_eval_operands(const mr_expr *expr, mr_eval *eval, int first,
                                                                   mr_operands *operands)
{
    const mr_value *value = operands->of[first] = mr_eval_operand(expr->args[first], eval, &operands->scratch[0]);
    if (MR_LIKELY(value && !value->null))
        value = operands->of[!first] = mr_eval_operand(expr->args[!first], eval, &operands->scratch[1]);
    operands->failed = !value;
    return value && !value->null;
}

/* Defines evaluator `name` around an inline function that takes the first argument evaluated, if it is not null. */
#define MR_UNARY_EVALUATOR(name, function)                                                                             \
    static bool name(const mr_expr *expr, mr_eval *eval, mr_value *out)                                                \
    {                                                                                                                  \
        mr_value scratch;                                                                                              \
        const mr_value *first = mr_eval_operand(expr->args[0], eval, &scratch);                                        \
        return first && (first->null ? mr_give(out, MR_NULL) : function(expr, eval, first, out));                      \
    }

/* Defines evaluator `name` of two arguments around an inline function like mr_call_fn that takes them one by one. */
#define MR_BINARY_EVALUATOR(name, function)                                                                            \
    static bool name(const mr_expr *expr, mr_eval *eval, mr_value *out)                                                \
    {                                                                                                                  \
        mr_value scratch[2];                                                                                           \
        const mr_value *a = mr_eval_operand(expr->args[0], eval, &scratch[0]);                                         \
        const mr_value *b = a && !a->null ? mr_eval_operand(expr->args[1], eval, &scratch[1]) : a;                     \
        if (MR_UNLIKELY(!b || b->null))                                                                                \
            return b && mr_give(out, MR_NULL);                                                                         \
        return function(expr, eval, a, b, out);                                                                        \
    }

/* Calls a LAMBDA with a value for each of its variables. */
MR_MUST_USE bool mr_eval_lambda(const mr_expr *lambda, mr_eval *eval, const mr_value *variables, mr_value *out);

/* Evaluates a helper expression, which a `bind` hook made over columns of its own, on a row of those. */
MR_MUST_USE bool mr_eval_on(const mr_expr *helper, mr_eval *eval, const mr_value *row, mr_value *out);

/* Charges for `copies` of a value and all that it points to: they cost nothing to make, but much to write out. */
MR_MUST_USE bool mr_eval_admit_copies(mr_eval *eval, const mr_expr *expr, const mr_type *type, const mr_value *value,
                                      size_t copies);

/* A value as an error message quotes it: as SQL, cut short if it is long. */
const char *mr_eval_quote(mr_eval *eval, const mr_type *type, const mr_value *value);

void mr_expr_measure(mr_expr *expr);                        /* Sets depth and size from the arguments'. */
bool mr_expr_is_closed(const mr_expr *expr);                /* It uses no variable of a lambda around it. */
bool mr_expr_same_node(const mr_expr *a, const mr_expr *b); /* Equal, if their arguments are. */
