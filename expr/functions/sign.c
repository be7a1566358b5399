/* expr/functions/sign.c: the unary signs, abs and sign. */
#include <math.h>

#include "expr/eval.h"
#include "expr/time/time.h"

static bool fn_positive(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, args[0]);
}

static bool fn_negative(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (mr_type_is_real(expr->type))
        return mr_give(out, MR_REAL(-args[0].real));
    if (expr->type->kind == MR_DECIMAL)
        return mr_give(out, MR_UNSCALED(-args[0].decimal));
    int64_t negated = mr_type_wrap(expr->type, (int64_t)(0 - (uint64_t)args[0].integer));
    if (negated < 0 && args[0].integer < 0 && expr->session->ansi)
        return mr_eval_fail(eval, expr, "ARITHMETIC_OVERFLOW", "cannot negate %" PRId64 ": the result overflows %s",
                            args[0].integer, mr_type_sql(eval->arena, expr->type));
    return mr_give(out, MR_INTEGER(negated));
}

static bool fn_abs(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (mr_type_is_real(expr->type))
        return mr_give(out, MR_REAL(fabs(args[0].real)));
    bool negative = expr->type->kind == MR_DECIMAL ? args[0].decimal < 0 : args[0].integer < 0;
    return negative ? fn_negative(expr, eval, args, out) : mr_give(out, args[0]);
}

static bool bind_sign(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    if (mr_type_is_ansi_interval(type) || type->kind == MR_CALENDAR)
        return mr_bind_time_arithmetic(binder, call, call->function->name, false);
    if (!mr_bind_param(binder, call, 0, MR_P_NUMBER))
        return false;
    call->type = call->args[0]->type;
    return true;
}

static bool fn_signum(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    double number = expr->args[0]->type->kind == MR_DOUBLE ? args[0].real : (double)args[0].integer;
    return mr_give(out, MR_REAL(number > 0 ? 1 : number < 0 ? -1 : number));
}

static bool bind_signum(mr_binder *binder, mr_expr *call)
{
    return mr_type_is_ansi_interval(call->args[0]->type) || mr_bind_param(binder, call, 0, MR_P_DOUBLE);
}

static const mr_function functions[] = {
    { .name = "sign",
      .aliases = MR_ALIASES("signum"),
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_double,
      .call = fn_signum,
      .bind = bind_signum,
      .usage = "sign(x)",
      .summary = "-1.0, 0.0 or 1.0, for a number or an interval.",
      .example = { "sign(-12)", "-1.0" } },
    { .name = "negative",
      .params = MR_PARAMS(MR_P_ANY),
      .call = fn_negative,
      .bind = bind_sign,
      .usage = "negative(x)",
      .summary = "The same as `-x`.",
      .example = { "negative(3)", "-3" } },
    { .name = "positive",
      .params = MR_PARAMS(MR_P_ANY),
      .call = fn_positive,
      .bind = bind_sign,
      .usage = "positive(x)",
      .summary = "The same as `+x`.",
      .example = { "positive(-3)", "-3" } },
    { .name = "abs",
      .params = MR_PARAMS(MR_P_ANY),
      .call = fn_abs,
      .bind = bind_sign,
      .usage = "abs(x)",
      .summary = "A number or an interval without its sign.",
      .example = { "abs(-12.50)", "12.50" } },
};

const mr_function_family mr_sign_functions = { "Mathematics", functions, MR_COUNT(functions) };
