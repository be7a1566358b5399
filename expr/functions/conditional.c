/* expr/functions/conditional.c: functions that choose among their arguments, and evaluate only those they need. */
#include <math.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/types/coerce.h"

static inline bool give_operand(const mr_expr *operand, mr_eval *eval, mr_value *out)
{
    return operand->kind == MR_EXPR_CONSTANT ? mr_give(out, operand->constant) : mr_expr_eval(operand, eval, out);
}

static bool eval_case(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_expr *const *arg = expr->args, *const *last = arg + expr->arg_count - 1;
    for (; arg < last; arg += 2) {
        if (!mr_expr_eval(arg[0], eval, out))
            return false;
        if (!out->null && out->integer)
            return give_operand(arg[1], eval, out);
    }
    return arg == last ? give_operand(*last, eval, out) : mr_give(out, MR_NULL);
}

static bool bind_case(mr_binder *binder, mr_expr *call)
{
    uint32_t count = (call->arg_count + 1) / 2, last = call->arg_count - 1;
    mr_expr **results = MR_ARENA_ARRAY(binder->arena, mr_expr *, count);
    for (uint32_t i = 0; i < count; i++) {
        if (2 * i < last && call->args[(size_t)2 * i]->type->kind != MR_BOOLEAN)
            return mr_bind_fail(binder, call->args[(size_t)2 * i]->where, "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                                "a condition must be a boolean, but this is %s",
                                mr_type_sql(binder->arena, call->args[(size_t)2 * i]->type));
        results[i] = call->args[MR_MIN(2 * i + 1, last)];
    }
    call->type = mr_bind_unify(binder, results, count, call->where);
    for (uint32_t i = 0; call->type && i < count; i++)
        call->args[MR_MIN(2 * i + 1, last)] = results[i];
    return call->type != NULL;
}

static bool bind_if(mr_binder *binder, mr_expr *call)
{
    return (call->args[0]->type->kind != MR_VOID || mr_coerce_arg(binder, call, 0, &mr_type_boolean)) &&
           bind_case(binder, call);
}

static bool bind_nvl2(mr_binder *binder, mr_expr *call)
{
    mr_expr *is_set = MR_BIND(binder, "isnotnull", call->where, call->args[0]);
    return mr_node_become(call, MR_BIND(binder, "if", call->where, is_set, call->args[1], call->args[2]));
}

static bool eval_coalesce(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    for (uint32_t i = 0; i < expr->arg_count; i++) {
        if (!give_operand(expr->args[i], eval, out))
            return false;
        if (!out->null)
            break;
    }
    return true;
}

static bool bind_coalesce(mr_binder *binder, mr_expr *call)
{
    call->type = mr_bind_unify(binder, call->args, call->arg_count, call->where);
    return call->type != NULL;
}

static mr_expr *zero(mr_binder *binder, const mr_expr *call)
{
    return mr_bind_constant(binder, &mr_type_int, MR_INTEGER(0), call->where);
}

static bool bind_zeroifnull(mr_binder *binder, mr_expr *call)
{
    return mr_node_become(call, MR_BIND(binder, "coalesce", call->where, call->args[0], zero(binder, call)));
}

/* `data` is the test for equality, over a row of the two arguments. */
static bool eval_nullif(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value pair[2], equal = MR_NULL;
    if (!mr_expr_eval(expr->args[0], eval, &pair[0]))
        return false;
    if (!pair[0].null && (!give_operand(expr->args[1], eval, &pair[1]) || !mr_eval_on(expr->data, eval, pair, &equal)))
        return false;
    return mr_give(out, !equal.null && equal.integer ? MR_NULL : pair[0]);
}

static bool bind_nullif(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    call->data = mr_bind_call(binder, "=", mr_node_stand_ins(binder, call), 2, call->where);
    return call->data != NULL;
}

static bool bind_nullifzero(mr_binder *binder, mr_expr *call)
{
    return mr_node_become(call, MR_BIND(binder, "nullif", call->where, call->args[0], zero(binder, call)));
}

static bool fn_isnan(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(!args[0].null && isnan(args[0].real)));
}

static bool eval_nanvl(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_expr_eval(expr->args[0], eval, out) &&
           (out->null || !isnan(out->real) || mr_expr_eval(expr->args[1], eval, out));
}

static bool bind_nanvl(mr_binder *binder, mr_expr *call)
{
    mr_kind second = call->args[1]->type->kind;
    bool single = call->args[0]->type->kind == MR_FLOAT && (second == MR_FLOAT || second == MR_VOID);
    call->type = single ? &mr_type_float : &mr_type_double;
    return single || (mr_bind_param(binder, call, 0, MR_P_DOUBLE) && mr_bind_param(binder, call, 1, MR_P_DOUBLE));
}

/* The entry's `data` is the side that wins. */
static bool fn_extreme(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, mr_values_extreme(expr->type, args, expr->arg_count, *(const int *)expr->function->data));
}

static bool bind_extreme(mr_binder *binder, mr_expr *call)
{
    call->type = mr_coerce_unify(binder, call->args, call->arg_count, MR_WIDEN_NUMBERS, call->where);
    return call->type && mr_coerce_check_order(binder, call, call->type);
}

static bool raise_message(const mr_expr *expr, mr_eval *eval, mr_value message)
{
    mr_bytes text = message.null || !message.bytes.size ? MR_BYTES("(no message)") : message.bytes;
    return mr_eval_fail(eval, expr, "USER_RAISED_EXCEPTION", "%.*s", (int)MR_MIN(text.size, sizeof eval->error->what),
                        text.data);
}

static bool fn_raise_error(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return raise_message(expr, eval, args[0]);
}

static bool eval_assert_true(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value message = MR_TEXT(MR_BYTES("the condition of assert_true does not hold"));
    if (!mr_expr_eval(expr->args[0], eval, out))
        return false;
    if (!out->null && out->integer)
        return mr_give(out, MR_NULL);
    return (expr->arg_count == 1 || mr_expr_eval(expr->args[1], eval, &message)) && raise_message(expr, eval, message);
}

#define EXTREME(side)                                                                                                  \
    .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS, .call = fn_extreme,          \
    .bind = bind_extreme, .data = &(const int)                                                                         \
    {                                                                                                                  \
        side                                                                                                           \
    }

static const mr_function functions[] = {
    { .name = "when",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .eval = eval_case,
      .bind = bind_case,
      .flags = MR_FN_SYNTAX | MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "CASE [x] WHEN a THEN b ... [ELSE c] END",
      .summary = "The result of the first condition that is true, or of the first value that equals x.",
      .example = { "CASE WHEN 5 > 9 THEN 'high' ELSE 'low' END", "low" } },
    { .name = "if",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .eval = eval_case,
      .bind = bind_if,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "if(condition, a, b)",
      .summary = "a if the condition is true, otherwise b.",
      .example = { "if(2 > 1, 'yes', 'no')", "yes" } },
    { .name = "coalesce",
      .params = MR_PARAMS(MR_P_ANY),
      .eval = eval_coalesce,
      .bind = bind_coalesce,
      .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "coalesce(a, ...)",
      .summary = "The first that is not null.",
      .example = { "coalesce(NULL, 3, 4)", "3" } },
    { .name = "nvl",
      .aliases = MR_ALIASES("ifnull"),
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .eval = eval_coalesce,
      .bind = bind_coalesce,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "nvl(a, b)",
      .summary = "a, or b if a is null.",
      .example = { "nvl(NULL, 'none')", "none" } },
    { .name = "nvl2",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .bind = bind_nvl2,
      .usage = "nvl2(x, a, b)",
      .summary = "a if x is not null, otherwise b.",
      .example = { "nvl2('', 'set', 'unset')", "set" } },
    { .name = "zeroifnull",
      .params = MR_PARAMS(MR_P_ANY),
      .bind = bind_zeroifnull,
      .usage = "zeroifnull(x)",
      .summary = "x, or 0 if it is null.",
      .example = { "zeroifnull(NULL)", "0" } },
    { .name = "nullif",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .eval = eval_nullif,
      .bind = bind_nullif,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "nullif(a, b)",
      .summary = "a, or null if it equals b.",
      .example = { "nullif(3, 4)", "3" } },
    { .name = "nullifzero",
      .params = MR_PARAMS(MR_P_ANY),
      .bind = bind_nullifzero,
      .usage = "nullifzero(x)",
      .summary = "x, or null if it is 0.",
      .example = { "nullifzero(0) IS NULL", "true" } },
    { .name = "isnan",
      .params = MR_PARAMS(MR_P_DOUBLE),
      .result = &mr_type_boolean,
      .call = fn_isnan,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "isnan(x)",
      .summary = "Whether x is NaN. False for null.",
      .example = { "isnan(sqrt(-1))", "true" } },
    { .name = "nanvl",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .eval = eval_nanvl,
      .bind = bind_nanvl,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "nanvl(a, b)",
      .summary = "a, or b if a is NaN.",
      .example = { "nanvl(sqrt(-1), 0)", "0.0" } },
    { .name = "greatest",
      EXTREME(1),
      .usage = "greatest(a, b, ...)",
      .summary = "The largest, skipping nulls.",
      .example = { "greatest(3, NULL, 4)", "4" } },
    { .name = "least",
      EXTREME(-1),
      .usage = "least(a, b, ...)",
      .summary = "The smallest, skipping nulls.",
      .example = { "least(3, NULL, 4)", "3" } },
    { .name = "raise_error",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_void,
      .call = fn_raise_error,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "raise_error(message)",
      .summary = "Rejects the row with this message.",
      .example = { "if(1 > 0, 'fine', raise_error('bad'))", "fine" } },
    { .name = "assert_true",
      .params = MR_PARAMS(MR_P_BOOLEAN, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_void,
      .eval = eval_assert_true,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "assert_true(condition[, message])",
      .summary = "Null if the condition is true, and otherwise rejects the row.",
      .example = { "assert_true(1 > 0) IS NULL", "true" } },
};

const mr_function_family mr_conditional_functions = { "Conditionals", functions, MR_COUNT(functions) };
