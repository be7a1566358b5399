/* expr/functions/rounding.c: round, bround, floor and ceil. Every type is rounded as decimal digits, so a DOUBLE that
 * prints as 2.675 rounds up to 2.68, though its exact value is a little less. The entry's `data` is the direction. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/numbers/decimal.h"
#include "expr/numbers/real.h"
#include "expr/types/coerce.h"

static mr_rounding direction(const mr_expr *expr)
{
    return *(const mr_rounding *)expr->function->data;
}

static int64_t places_of(const mr_expr *expr, const mr_value *args)
{
    return expr->arg_count > 1 ? args[1].integer : 0;
}

/* digits × 10^zeros, and false past 38 digits. */
static bool append_zeros(mr_int128 *digits, int64_t zeros)
{
    if (*digits == 0 || zeros <= 0)
        return true;
    if (mr_decimal_digits(*digits) + zeros > MR_DECIMAL_DIGITS)
        return false;
    *digits *= mr_decimal_power_of_ten((int)zeros);
    return true;
}

static bool overflow(const mr_expr *expr, mr_eval *eval, const mr_value *args, const char *code)
{
    return mr_eval_fail(eval, expr, code, "cannot round %s: the result overflows %s",
                        mr_eval_quote(eval, expr->args[0]->type, &args[0]), mr_type_sql(eval->arena, expr->type));
}

static bool round_decimal(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t places = places_of(expr, args), dropped = MR_MAX(expr->args[0]->type->scale - places, 0);
    mr_int128 digits = mr_decimal_drop_digits(args[0].decimal, dropped, direction(expr));
    if (!append_zeros(&digits, -places) || mr_decimal_digits(digits) > expr->type->precision)
        return overflow(expr, eval, args, "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION");
    return mr_give(out, MR_UNSCALED(digits));
}

static bool round_integer(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t zeros = MR_MAX(-places_of(expr, args), 0);
    mr_int128 digits = mr_decimal_drop_digits(args[0].integer, zeros, direction(expr));
    bool fits = append_zeros(&digits, zeros);
    int64_t wrapped = mr_type_wrap(expr->type, (int64_t)digits);
    if ((!fits || wrapped != digits) && expr->session->ansi)
        return overflow(expr, eval, args, "ARITHMETIC_OVERFLOW");
    return mr_give(out, MR_INTEGER(wrapped));
}

/* Far from a tie, the error of one multiplication cannot change the answer, and no digits are needed. */
static bool round_far_from_tie(double number, int64_t places, double *out)
{
    static const double powers[] = { 1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9 };
    if (places < 0 || places >= (int64_t)MR_COUNT(powers))
        return false;
    double scaled = number * powers[places], nearest = rint(scaled);
    *out = nearest / powers[places] + 0.0;
    return fabs(scaled) < 0x1p40 && fabs(scaled - nearest) < 0.49;
}

static bool round_real(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    double rounded;
    if (expr->type->kind == MR_DOUBLE && round_far_from_tie(args[0].real, places_of(expr, args), &rounded))
        return mr_give(out, MR_REAL(rounded));
    if (!isfinite(args[0].real))
        return mr_give(out, args[0]);
    mr_real_digits shortest = mr_real_shortest(args[0].real, false);
    int64_t places = places_of(expr, args), dropped = -shortest.exponent - places;
    if (dropped <= 0)
        return mr_give(out, MR_REAL(args[0].real + 0.0));
    mr_int128 digits = mr_decimal_drop_digits(shortest.digits, dropped, direction(expr));
    bool single = expr->type->kind == MR_FLOAT;
    if (places >= 0 && places <= MR_DECIMAL_DIGITS)
        return mr_give(out, MR_REAL(single ? mr_decimal_to_float(digits, (int)places)
                                           : mr_decimal_to_double(digits, (int)places)));
    char text[48];
    int size = snprintf(text, sizeof text, "%" PRId64 "e%" PRId64, (int64_t)digits, -places);
    out->null = !mr_real_parse(text, (size_t)size, single, &out->real);
    return true;
}

static bool real_to_whole(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    double whole = direction(expr) == MR_ROUND_FLOOR ? floor(args[0].real) : ceil(args[0].real);
    return mr_give(out, MR_INTEGER(mr_real_to_bigint(whole)));
}

/* Rounding may carry into one more digit before the point. */
static const mr_type *rounded_decimal(mr_arena *arena, const mr_type *from, int64_t places)
{
    int64_t scale = MR_MAX(MR_MIN(from->scale, places), 0);
    int64_t whole = MR_MAX(from->precision - from->scale, -places) + 1;
    return mr_type_decimal(arena, (int)MR_MIN(whole + scale, MR_DECIMAL_DIGITS), (int)scale);
}

static bool bind_round(mr_binder *binder, mr_expr *call)
{
    int64_t places = 0;
    if (call->arg_count > 1) {
        if (!mr_node_need_constant(binder, call, 1))
            return false;
        places = call->args[1]->constant.null ? 0 : call->args[1]->constant.integer;
    }
    const mr_type *from = call->args[0]->type;
    call->type = from->kind == MR_DECIMAL ? rounded_decimal(binder->arena, from, places) : from;
    call->call = from->kind == MR_DECIMAL ? round_decimal : mr_type_is_real(from) ? round_real : round_integer;
    return true;
}

static bool bind_to_places(mr_binder *binder, mr_expr *call)
{
    static const mr_type any_decimal = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS, .scale = 18 };
    const mr_type *from = call->args[0]->type;
    const mr_expr *places = call->args[1];
    if (places->type->kind != MR_INT || places->kind != MR_EXPR_CONSTANT || places->constant.null)
        return mr_bind_fail(binder, places->where, "NON_FOLDABLE_ARGUMENT",
                            "argument 2 of \"%s\" must be a constant INT", call->function->name);
    if (!mr_type_is_number(from) && from->kind != MR_STRING && from->kind != MR_VOID)
        return mr_bind_wrong_type(binder, call, 0, "a number");
    const mr_type *to = mr_type_is_number(from) ? mr_type_as_decimal(binder->arena, from) : &any_decimal;
    return mr_coerce_arg(binder, call, 0, to) && bind_round(binder, call);
}

static bool bind_floor_or_ceil(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count > 1)
        return bind_to_places(binder, call);
    if (!mr_bind_param(binder, call, 0, MR_P_NUMBER))
        return false;
    mr_expr *number = call->args[0];
    if (mr_type_is_integer(number->type))
        return mr_node_become(call, mr_bind_cast(binder, number, &mr_type_bigint, MR_CAST_IMPLICIT, call->where));
    if (number->type->kind == MR_DECIMAL)
        return number->type->scale ? bind_round(binder, call) : mr_node_become(call, number);
    call->type = &mr_type_bigint;
    call->call = real_to_whole;
    return true;
}

#define ROUNDS(how, hook, ...)                                                                                         \
    .params = MR_PARAMS(__VA_ARGS__), .optional = 1, .bind = (hook), .data = &(const mr_rounding)                      \
    {                                                                                                                  \
        how                                                                                                            \
    }

static const mr_function functions[] = {
    { .name = "round",
      ROUNDS(MR_ROUND_HALF_UP, bind_round, MR_P_NUMBER, MR_P_INT),
      .usage = "round(x[, places])",
      .summary = "Rounds to a constant number of places; a tie goes away from zero.",
      .example = { "round(2.675D, 2)", "2.68" } },
    { .name = "bround",
      ROUNDS(MR_ROUND_HALF_EVEN, bind_round, MR_P_NUMBER, MR_P_INT),
      .usage = "bround(x[, places])",
      .summary = "Rounds; a tie goes to the even digit.",
      .example = { "bround(2.5)", "2" } },
    { .name = "floor",
      ROUNDS(MR_ROUND_FLOOR, bind_floor_or_ceil, MR_P_ANY, MR_P_ANY),
      .usage = "floor(x[, places])",
      .summary = "Rounds down.",
      .example = { "floor(-1.01)", "-2" } },
    { .name = "ceil",
      .aliases = MR_ALIASES("ceiling"),
      ROUNDS(MR_ROUND_CEILING, bind_floor_or_ceil, MR_P_ANY, MR_P_ANY),
      .usage = "ceil(x[, places])",
      .summary = "Rounds up.",
      .example = { "ceil(1201.5, -2)", "1300" } },
};

const mr_function_family mr_rounding_functions = { "Mathematics", functions, MR_COUNT(functions) };
