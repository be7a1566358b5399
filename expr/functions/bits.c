/* expr/functions/bits.c: integers as bits, in two's complement. */
#include "expr/eval.h"
#include "expr/types/coerce.h"

static bool fn_and(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].integer & args[1].integer));
}

static bool fn_or(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].integer | args[1].integer));
}

static bool fn_xor(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].integer ^ args[1].integer));
}

static bool fn_not(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(~args[0].integer));
}

static int width_bits(const mr_type *integer_type)
{
    return 8 << (integer_type->kind - MR_TINYINT);
}

/* As in Java, only the low bits of the distance count. */
static int distance(const mr_expr *expr, const mr_value *args)
{
    return (int)(args[1].integer & (width_bits(expr->type) - 1));
}

static bool fn_shift_left(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    uint64_t shifted = (uint64_t)args[0].integer << distance(expr, args);
    return mr_give(out, MR_INTEGER(mr_type_wrap(expr->type, (int64_t)shifted)));
}

static bool fn_shift_right(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].integer >> distance(expr, args)));
}

static bool fn_shift_right_unsigned(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    uint64_t bits = expr->type->kind == MR_INT ? (uint32_t)args[0].integer : (uint64_t)args[0].integer;
    return mr_give(out, MR_INTEGER(mr_type_wrap(expr->type, (int64_t)(bits >> distance(expr, args)))));
}

static bool fn_bit_count(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(__builtin_popcountll((uint64_t)args[0].integer)));
}

static bool fn_bit_get(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (args[1].integer < 0 || args[1].integer >= width_bits(expr->args[0]->type))
        return mr_eval_fail(eval, expr, "INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE", "%s has no bit %" PRId64,
                            mr_type_sql(eval->arena, expr->args[0]->type), args[1].integer);
    return mr_give(out, MR_INTEGER(args[0].integer >> args[1].integer & 1));
}

static bool bind_same_type(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    return true;
}

static bool bind_two_integers(mr_binder *binder, mr_expr *call)
{
    call->type = mr_bind_common_type(binder, call->args[0]->type, call->args[1]->type);
    if (call->type && call->type->kind == MR_VOID)
        call->type = &mr_type_int;
    if (!call->type || !mr_type_is_integer(call->type))
        return mr_coerce_fail_operands(binder, call);
    return mr_coerce_arg(binder, call, 0, call->type) && mr_coerce_arg(binder, call, 1, call->type);
}

static bool bind_shift(mr_binder *binder, mr_expr *call)
{
    return (call->args[0]->type->kind == MR_BIGINT || mr_bind_param(binder, call, 0, MR_P_INT)) &&
           bind_same_type(binder, call);
}

static bool bind_bit_count(mr_binder *binder, mr_expr *call)
{
    return call->args[0]->type->kind == MR_BOOLEAN || mr_bind_param(binder, call, 0, MR_P_INTEGER);
}

#define BITWISE(fn)                                                                                                    \
    .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .call = (fn), .bind = bind_two_integers, .flags = MR_FN_SYNTAX
#define SHIFT(fn) .params = MR_PARAMS(MR_P_ANY, MR_P_INT), .call = (fn), .bind = bind_shift

static const mr_function functions[] = {
    { .name = "&",
      BITWISE(fn_and),
      .usage = "a & b",
      .summary = "The bits set in both.",
      .example = { "12 & 10", "8" } },
    { .name = "|",
      BITWISE(fn_or),
      .usage = "a | b",
      .summary = "The bits set in either.",
      .example = { "12 | 10", "14" } },
    { .name = "^",
      BITWISE(fn_xor),
      .usage = "a ^ b",
      .summary = "The bits set in only one.",
      .example = { "12 ^ 10", "6" } },
    { .name = "~",
      .params = MR_PARAMS(MR_P_INTEGER),
      .call = fn_not,
      .bind = bind_same_type,
      .flags = MR_FN_SYNTAX,
      .usage = "~a",
      .summary = "Flips every bit.",
      .example = { "~41", "-42" } },
    { .name = "<<",
      .aliases = MR_ALIASES("shiftleft"),
      SHIFT(fn_shift_left),
      .usage = "a << n",
      .summary = "Shifts an INT or BIGINT left.",
      .example = { "1 << 4", "16" } },
    { .name = ">>",
      .aliases = MR_ALIASES("shiftright"),
      SHIFT(fn_shift_right),
      .usage = "a >> n",
      .summary = "Shifts right, keeping the sign.",
      .example = { "-16 >> 2", "-4" } },
    { .name = ">>>",
      .aliases = MR_ALIASES("shiftrightunsigned"),
      SHIFT(fn_shift_right_unsigned),
      .usage = "a >>> n",
      .summary = "Shifts right, filling with zeros.",
      .example = { "-16 >>> 28", "15" } },
    { .name = "bit_count",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_int,
      .call = fn_bit_count,
      .bind = bind_bit_count,
      .usage = "bit_count(a)",
      .summary = "How many of its 64 bits are set.",
      .example = { "bit_count(7)", "3" } },
    { .name = "bit_get",
      .aliases = MR_ALIASES("getbit"),
      .params = MR_PARAMS(MR_P_INTEGER, MR_P_INT),
      .result = &mr_type_tinyint,
      .call = fn_bit_get,
      .usage = "bit_get(a, position)",
      .summary = "One bit, counting from 0 at the lowest.",
      .example = { "bit_get(4, 2)", "1" } },
};

const mr_function_family mr_bit_functions = { "Operators", functions, MR_COUNT(functions) };
