/* expr/functions/math.c: functions of DOUBLE, with Java's answers where C's differ; and numbers in other bases. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "expr/eval.h"
#include "expr/node.h"

typedef struct {
    double (*compute)(double x);
    double null_up_to; /* Logarithms give null, not NaN, outside their domain. NaN if there is no such bound. */
} real_function;

static bool fn_real(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const real_function *function = expr->function->data;
    return mr_give(out, args[0].real <= function->null_up_to ? MR_NULL : MR_REAL(function->compute(args[0].real)));
}

static double to_radians(double x)
{
    return x * (M_PI / 180);
}

static double to_degrees(double x)
{
    return x * (180 / M_PI);
}

static double log_base_2(double x)
{
    return log(x) / M_LN2;
}

static double cotangent(double x)
{
    return 1 / tan(x);
}

static double secant(double x)
{
    return 1 / cos(x);
}

static double cosecant(double x)
{
    return 1 / sin(x);
}

/* These are Spark's formulas, which round differently from the C library's functions. */
static double inverse_sinh(double x)
{
    return fabs(x) > 0x1p511 ? asinh(x) : log(x + sqrt(x * x + 1));
}

static double inverse_cosh(double x)
{
    return x > 0x1p511 ? acosh(x) : log(x + sqrt(x * x - 1));
}

static double inverse_tanh(double x)
{
    return (log1p(x) - log1p(-x)) / 2;
}

static bool fn_width_bucket(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool is_real = expr->args[0]->type->kind == MR_DOUBLE;
    double x = is_real ? args[0].real : (double)args[0].integer,
           from = is_real ? args[1].real : (double)args[1].integer,
           to = is_real ? args[2].real : (double)args[2].integer;
    int64_t count = args[3].integer;
    if (count <= 0 || count == INT64_MAX || isnan(x) || from == to || !isfinite(from) || !isfinite(to))
        return mr_give(out, MR_NULL);
    if (from < to ? x < from : x > from)
        return mr_give(out, MR_INTEGER(0));
    if (from < to ? x >= to : x <= to)
        return mr_give(out, MR_INTEGER(count + 1));
    int64_t before = mr_real_to_bigint((double)count * (x - from) / (to - from));
    return mr_give(out, MR_INTEGER(MR_MIN(before, count) + 1));
}

static bool bind_width_bucket(mr_binder *binder, mr_expr *call)
{
    bool of_intervals = false;
    for (uint32_t i = 0; i < 3; i++)
        of_intervals |= mr_type_is_ansi_interval(call->args[i]->type);
    if (of_intervals)
        return mr_bind_unify(binder, call->args, 3, call->where);
    return mr_bind_param(binder, call, 0, MR_P_DOUBLE) && mr_bind_param(binder, call, 1, MR_P_DOUBLE) &&
           mr_bind_param(binder, call, 2, MR_P_DOUBLE);
}

static bool fn_log(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    double x = args[expr->arg_count - 1].real;
    if (x <= 0 || args[0].real <= 0)
        return mr_give(out, MR_NULL);
    return mr_give(out, MR_REAL(expr->arg_count == 1 ? log(x) : log(x) / log(args[0].real)));
}

static bool fn_pow(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool undefined = fabs(args[0].real) == 1 && !isfinite(args[1].real);
    return mr_give(out, MR_REAL(undefined ? NAN : pow(args[0].real, args[1].real)));
}

/* Adding zero turns -0.0 into 0.0. */
static bool fn_atan2(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_REAL(atan2(args[0].real + 0.0, args[1].real + 0.0)));
}

static bool fn_hypot(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_REAL(hypot(args[0].real, args[1].real)));
}

static bool fn_constant(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_REAL(*(const double *)expr->function->data));
}

static bool fn_factorial(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    enum { LARGEST_THAT_FITS = 20 };
    if (args[0].integer < 0 || args[0].integer > LARGEST_THAT_FITS)
        return mr_give(out, MR_NULL);
    int64_t product = 1;
    for (int64_t i = 2; i <= args[0].integer; i++)
        product *= i;
    return mr_give(out, MR_INTEGER(product));
}

enum { BASE_MAX = 36 };

static bool give_digits(mr_eval *eval, uint64_t number, unsigned base, bool minus, mr_value *out)
{
    enum { TEXT_BYTES = 65 };
    char *end = (char *)mr_arena_alloc(eval->arena, TEXT_BYTES) + TEXT_BYTES, *at = end;
    do
        *--at = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[number % base];
    while (number /= base);
    if (minus)
        *--at = '-';
    return mr_give(out, MR_TEXT((mr_bytes){ at, (size_t)(end - at) }));
}

static bool fn_bin(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_digits(eval, (uint64_t)args[0].integer, 2, false, out);
}

/* Up to the first character that is no digit. False on overflow. */
static bool read_digits(const char *at, const char *end, unsigned base, uint64_t *number)
{
    for (*number = 0; at < end; at++) {
        int letter = tolower((unsigned char)*at);
        unsigned digit = isdigit(letter) ? letter - '0' : islower(letter) ? letter - 'a' + 10 : BASE_MAX;
        if (digit >= base)
            break;
        if (__builtin_mul_overflow(*number, base, number) || __builtin_add_overflow(*number, digit, number))
            return false;
    }
    return true;
}

static bool fn_conv(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t from = args[1].integer, to = llabs(args[2].integer);
    if (from < 2 || from > BASE_MAX || to < 2 || to > BASE_MAX || !args[0].bytes.size)
        return mr_give(out, MR_NULL);
    const char *at = args[0].bytes.data, *end = at + args[0].bytes.size;
    while (at < end && *at == ' ')
        at++;
    if (at == end)
        return mr_give(out, MR_NULL);

    bool minus = *at == '-';
    uint64_t number;
    if (!read_digits(at + minus, end, (unsigned)from, &number)) {
        if (expr->session->ansi)
            return mr_eval_fail(eval, expr, "ARITHMETIC_OVERFLOW", "cannot convert %s: it needs more than 64 bits",
                                mr_eval_quote(eval, &mr_type_string, &args[0]));
        number = UINT64_MAX;
    }
    bool top_bit = number > INT64_MAX;
    if (args[2].integer < 0)
        return give_digits(eval, top_bit ? -number : number, (unsigned)to, minus || top_bit, out);
    return give_digits(eval, !minus ? number : top_bit ? UINT64_MAX : -number, (unsigned)to, false, out);
}

#define REAL(function, compute, null_up_to, meaning, argument, answer)                                                 \
    .name = (function), .params = MR_PARAMS(MR_P_DOUBLE), .result = &mr_type_double, .call = fn_real,                  \
    .data = &(const real_function){ compute, null_up_to }, .usage = function "(x)", .summary = (meaning),              \
    .example = { function "(" argument ")", answer }
#define TWO_REALS(fn) .params = MR_PARAMS(MR_P_DOUBLE, MR_P_DOUBLE), .result = &mr_type_double, .call = (fn)
#define CONSTANT(value)                                                                                                \
    .result = &mr_type_double, .call = fn_constant, .data = &(const double)                                            \
    {                                                                                                                  \
        value                                                                                                          \
    }

static const mr_function functions[] = {
    { REAL("rint", rint, NAN, "The nearest whole DOUBLE; a tie goes to the even one.", "2.5", "2.0") },
    { REAL("sqrt", sqrt, NAN, "The square root.", "16", "4.0") },
    { REAL("cbrt", cbrt, NAN, "The cube root.", "8", "2.0") },
    { REAL("exp", exp, NAN, "e to the power x.", "0", "1.0") },
    { REAL("expm1", expm1, NAN, "`exp(x) - 1`, accurate near zero.", "0", "0.0") },
    { REAL("ln", log, 0, "The natural logarithm, or null unless x is positive.", "1", "0.0") },
    { REAL("log10", log10, 0, "The logarithm to base 10.", "1000", "3.0") },
    { REAL("log2", log_base_2, 0, "The logarithm to base 2.", "8", "3.0") },
    { REAL("log1p", log1p, -1, "`ln(1 + x)`, accurate near zero.", "0", "0.0") },
    { REAL("sin", sin, NAN, "The sine of an angle in radians.", "0", "0.0") },
    { REAL("cos", cos, NAN, "The cosine.", "0", "1.0") },
    { REAL("tan", tan, NAN, "The tangent.", "0", "0.0") },
    { REAL("cot", cotangent, NAN, "The cotangent.", "0", "Infinity") },
    { REAL("sec", secant, NAN, "The secant.", "0", "1.0") },
    { REAL("csc", cosecant, NAN, "The cosecant.", "0", "Infinity") },
    { REAL("asin", asin, NAN, "The angle whose sine is x.", "0", "0.0") },
    { REAL("acos", acos, NAN, "The angle whose cosine is x.", "1", "0.0") },
    { REAL("atan", atan, NAN, "The angle whose tangent is x.", "0", "0.0") },
    { REAL("sinh", sinh, NAN, "The hyperbolic sine.", "0", "0.0") },
    { REAL("cosh", cosh, NAN, "The hyperbolic cosine.", "0", "1.0") },
    { REAL("tanh", tanh, NAN, "The hyperbolic tangent.", "0", "0.0") },
    { REAL("asinh", inverse_sinh, NAN, "The inverse of `sinh`.", "0", "0.0") },
    { REAL("acosh", inverse_cosh, NAN, "The inverse of `cosh`.", "1", "0.0") },
    { REAL("atanh", inverse_tanh, NAN, "The inverse of `tanh`.", "0", "0.0") },
    { REAL("radians", to_radians, NAN, "Degrees as radians.", "180", "3.141592653589793") },
    { REAL("degrees", to_degrees, NAN, "Radians as degrees.", "pi()", "180.0") },
    { .name = "log",
      TWO_REALS(fn_log),
      .optional = 1,
      .usage = "log([base, ]x)",
      .summary = "The logarithm, natural unless a base is given.",
      .example = { "log(2, 8)", "3.0" } },
    { .name = "pow",
      .aliases = MR_ALIASES("power"),
      TWO_REALS(fn_pow),
      .usage = "pow(x, y)",
      .summary = "x to the power y.",
      .example = { "pow(2, 10)", "1024.0" } },
    { .name = "atan2",
      TWO_REALS(fn_atan2),
      .usage = "atan2(y, x)",
      .summary = "The angle of the point (x, y).",
      .example = { "atan2(0, 1)", "0.0" } },
    { .name = "hypot",
      TWO_REALS(fn_hypot),
      .usage = "hypot(x, y)",
      .summary = "The distance of the point (x, y) from the origin.",
      .example = { "hypot(3, 4)", "5.0" } },
    { .name = "pi",
      CONSTANT(M_PI),
      .usage = "pi()",
      .summary = "The number π.",
      .example = { "pi()", "3.141592653589793" } },
    { .name = "e",
      CONSTANT(M_E),
      .usage = "e()",
      .summary = "The base of natural logarithms.",
      .example = { "e()", "2.718281828459045" } },
    { .name = "width_bucket",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY, MR_P_BIGINT),
      .result = &mr_type_bigint,
      .call = fn_width_bucket,
      .bind = bind_width_bucket,
      .usage = "width_bucket(x, from, to, n)",
      .summary = "Which of n equal parts of a range holds a number or interval, from 1. Outside it, 0 or n + 1.",
      .example = { "width_bucket(35, 0, 100, 10)", "4" } },
    { .name = "factorial",
      .params = MR_PARAMS(MR_P_INT),
      .result = &mr_type_bigint,
      .call = fn_factorial,
      .usage = "factorial(n)",
      .summary = "n!, or null outside 0 to 20.",
      .example = { "factorial(5)", "120" } },
    { .name = "bin",
      .params = MR_PARAMS(MR_P_BIGINT),
      .result = &mr_type_string,
      .call = fn_bin,
      .usage = "bin(n)",
      .summary = "A BIGINT in base 2.",
      .example = { "bin(13)", "1101" } },
    { .name = "conv",
      .params = MR_PARAMS(MR_P_STRING, MR_P_INT, MR_P_INT),
      .result = &mr_type_string,
      .call = fn_conv,
      .usage = "conv(digits, from_base, to_base)",
      .summary = "A 64-bit number in another base, from 2 to 36. It is unsigned unless to_base is negative.",
      .example = { "conv('ff', 16, 10)", "255" } },
};

const mr_function_family mr_math_functions = { "Mathematics", functions, MR_COUNT(functions) };
