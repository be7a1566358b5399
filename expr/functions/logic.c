/* expr/functions/logic.c: three-valued logic, and the tests for null. */
#include "expr/eval.h"
#include "expr/types/coerce.h"

/* AND and OR differ only in the value that settles the answer. The right side runs only if the left does not. */
static inline bool connect(const mr_expr *expr, mr_eval *eval, int64_t decisive, mr_value *out)
{
    if (!mr_expr_eval(expr->args[0], eval, out))
        return false;
    bool left_unknown = out->null;
    if (!left_unknown && out->integer == decisive)
        return true;
    if (!mr_expr_eval(expr->args[1], eval, out))
        return false;
    if (MR_UNLIKELY(left_unknown) && !out->null && out->integer != decisive)
        out->null = true;
    return true;
}

static bool eval_and(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return connect(expr, eval, false, out);
}

static bool eval_or(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return connect(expr, eval, true, out);
}

static bool bind_connective(mr_binder *binder, mr_expr *call)
{
    const mr_type *common = mr_bind_common_type(binder, call->args[0]->type, call->args[1]->type);
    if (!common || (common->kind != MR_BOOLEAN && common->kind != MR_VOID))
        return mr_coerce_fail_operands(binder, call);
    return mr_coerce_arg(binder, call, 0, &mr_type_boolean) && mr_coerce_arg(binder, call, 1, &mr_type_boolean);
}

static bool eval_not(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_expr_eval(expr->args[0], eval, out) && (out->null || mr_give(out, MR_INTEGER(!out->integer)));
}

static bool eval_is_null(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    const mr_value *value = mr_eval_operand(expr->args[0], eval, out);
    return value && mr_give(out, MR_INTEGER(value->null));
}

static bool eval_is_not_null(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    const mr_value *value = mr_eval_operand(expr->args[0], eval, out);
    return value && mr_give(out, MR_INTEGER(!value->null));
}

static const mr_function functions[] = {
    { .name = "and",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .bind = bind_connective,
      .result = &mr_type_boolean,
      .eval = eval_and,
      .flags = MR_FN_SYNTAX | MR_FN_TAKES_NULLS,
      .usage = "a AND b",
      .summary = "False if either is false, otherwise null if either is null.",
      .example = { "NULL AND false", "false" } },
    { .name = "or",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .bind = bind_connective,
      .result = &mr_type_boolean,
      .eval = eval_or,
      .flags = MR_FN_SYNTAX | MR_FN_TAKES_NULLS,
      .usage = "a OR b",
      .summary = "True if either is true, otherwise null if either is null.",
      .example = { "NULL OR true", "true" } },
    { .name = "not",
      .aliases = MR_ALIASES("!"),
      .params = MR_PARAMS(MR_P_BOOLEAN),
      .result = &mr_type_boolean,
      .eval = eval_not,
      .flags = MR_FN_SYNTAX,
      .usage = "NOT a",
      .summary = "The opposite truth value.",
      .example = { "NOT true", "false" } },
    { .name = "isnull",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_boolean,
      .eval = eval_is_null,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "isnull(x)",
      .summary = "The same as `x IS NULL`.",
      .example = { "isnull(1)", "false" } },
    { .name = "isnotnull",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_boolean,
      .eval = eval_is_not_null,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "isnotnull(x)",
      .summary = "The same as `x IS NOT NULL`.",
      .example = { "isnotnull(1)", "true" } },
};

const mr_function_family mr_logic_functions = { "Operators", functions, MR_COUNT(functions) };
