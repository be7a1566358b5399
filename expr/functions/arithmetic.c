/* expr/functions/arithmetic.c: + - * / % div and their try_ forms, on numbers.
 * Each operator has an evaluator for integers, for reals and for decimals, and binding picks one. A node's `index`
 * says what an overflow or a division by zero becomes. */
#include <math.h>

#include "expr/eval.h"
#include "expr/numbers/decimal.h"
#include "expr/time/time.h"
#include "expr/types/coerce.h"

enum { ON_FAULT_RAISE, ON_FAULT_LEGACY, ON_FAULT_NULL };

/* When a result needs more than 38 digits, its scale is reduced, but not below this. */
enum { SCALE_KEPT = 6 };

typedef enum { OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_DIV, OP_REMAINDER, OP_PMOD } operation_kind;

typedef struct {
    operation_kind kind;
    const char *symbol, *try_name;
    mr_eval_fn *integers, *reals, *decimals;
} operation;

__attribute__((cold)) static bool fault(const mr_expr *expr, mr_eval *eval, const mr_value *a, const mr_value *b,
                                        const char *code, const char *reason, mr_value *out)
{
    if (expr->index != ON_FAULT_RAISE)
        return mr_give(out, MR_NULL);
    const operation *op = expr->function->data;
    mr_eval_fail(eval, expr, code, "cannot compute %s %s %s: %s", mr_eval_quote(eval, expr->args[0]->type, a),
                 op->symbol, mr_eval_quote(eval, expr->args[1]->type, b), reason);
    return op->try_name && mr_error_hint(eval->error, "Use %s to get NULL for such values.", op->try_name);
}

__attribute__((cold)) static bool overflow(const mr_expr *expr, mr_eval *eval, const mr_value *a, const mr_value *b,
                                           mr_value *out)
{
    const char *code = expr->args[0]->type->kind == MR_DECIMAL ? "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION"
                       : expr->type->kind < MR_INT             ? "BINARY_ARITHMETIC_OVERFLOW"
                                                               : "ARITHMETIC_OVERFLOW";
    const char *reason = mr_arena_format(eval->arena, "the result overflows %s", mr_type_sql(eval->arena, expr->type));
    return fault(expr, eval, a, b, code, reason, out);
}

__attribute__((cold)) static bool zero_divisor(const mr_expr *expr, mr_eval *eval, const mr_value *a, const mr_value *b,
                                               mr_value *out)
{
    const operation *op = expr->function->data;
    const char *code = op->kind >= OP_REMAINDER ? "REMAINDER_BY_ZERO" : "DIVIDE_BY_ZERO";
    return fault(expr, eval, a, b, code, "division by zero", out);
}

static inline bool on_integers(operation_kind kind, const mr_expr *expr, mr_eval *eval, const mr_value *a,
                               const mr_value *b, mr_value *out)
{
    int64_t x = a->integer, y = b->integer, result = 0;
    bool overflowed = false;
    if (kind == OP_ADD)
        overflowed = __builtin_add_overflow(x, y, &result);
    else if (kind == OP_SUBTRACT)
        overflowed = __builtin_sub_overflow(x, y, &result);
    else if (kind == OP_MULTIPLY)
        overflowed = __builtin_mul_overflow(x, y, &result);
    else if (MR_UNLIKELY(y == 0))
        return zero_divisor(expr, eval, a, b, out);
    else if (y == -1) /* The processor traps on the least number divided by this. */
        overflowed = kind == OP_DIV && __builtin_sub_overflow(0, x, &result);
    else
        result = kind == OP_DIV ? x / y : x % y;

    if (kind == OP_PMOD && result < 0) {
        int64_t sum = (int64_t)((uint64_t)result + (uint64_t)y); /* It wraps, as in Java. */
        result = y > 0 ? sum : (expr->type->kind == MR_BIGINT ? sum : (int32_t)sum) % y;
    }
    int64_t wrapped = mr_type_wrap(expr->type, result);
    if (MR_UNLIKELY(overflowed || wrapped != result) && expr->index != ON_FAULT_LEGACY)
        return overflow(expr, eval, a, b, out);
    return mr_give(out, MR_INTEGER(wrapped));
}

static inline double narrow(const mr_expr *expr, double number)
{
    return expr->type->kind == MR_FLOAT ? (float)number : number;
}

static inline bool on_reals(operation_kind kind, const mr_expr *expr, mr_eval *eval, const mr_value *a,
                            const mr_value *b, mr_value *out)
{
    double x = a->real, y = b->real;
    if (kind <= OP_MULTIPLY)
        return mr_give(out, MR_REAL(narrow(expr, kind == OP_ADD ? x + y : kind == OP_SUBTRACT ? x - y : x * y)));
    if (MR_UNLIKELY(y == 0))
        return zero_divisor(expr, eval, a, b, out);
    double result = kind == OP_DIVIDE ? x / y : fmod(x, y);
    return mr_give(out, MR_REAL(kind == OP_PMOD && result < 0 ? fmod(narrow(expr, result + y), y) : result));
}

static inline bool on_decimals(operation_kind kind, const mr_expr *expr, mr_eval *eval, const mr_value *a,
                               const mr_value *b, mr_value *out)
{
    mr_int128 x = a->decimal, y = b->decimal, result = 0;
    int x_scale = expr->args[0]->type->scale, y_scale = expr->args[1]->type->scale;
    bool fits;
    if (kind == OP_ADD || kind == OP_SUBTRACT) {
        fits = mr_decimal_add(x, x_scale, kind == OP_ADD ? y : -y, y_scale, expr->type, &result);
    } else if (kind == OP_MULTIPLY) {
        fits = mr_decimal_multiply(x, x_scale, y, y_scale, expr->type, &result);
    } else if (y == 0) {
        return zero_divisor(expr, eval, a, b, out);
    } else if (kind == OP_DIVIDE) {
        fits = mr_decimal_divide(x, x_scale, y, y_scale, expr->type, &result);
    } else if (kind == OP_DIV) {
        fits = mr_decimal_quotient(x, x_scale, y, y_scale, &result);
    } else {
        mr_int128 rest = mr_decimal_remainder(x, x_scale, y, y_scale);
        bool lift = kind == OP_PMOD && rest < 0 && y > 0;
        fits = mr_decimal_add(rest, MR_MAX(x_scale, y_scale), lift ? y : 0, y_scale, expr->type, &result);
    }
    if (MR_UNLIKELY(!fits))
        return overflow(expr, eval, a, b, out);
    return mr_give(out, kind == OP_DIV ? MR_INTEGER((int64_t)result) : MR_UNSCALED(result));
}

/* Spark evaluates a divisor first, which shows when one side is null and the other raises an error. */
#define EVALUATOR(name, compute, kind)                                                                                 \
    static bool name(const mr_expr *expr, mr_eval *eval, mr_value *out)                                                \
    {                                                                                                                  \
        mr_operands operands;                                                                                          \
        if (MR_UNLIKELY(!mr_eval_operands(expr, eval, (kind) >= OP_DIVIDE, &operands)))                                \
            return !operands.failed && mr_give(out, MR_NULL);                                                          \
        return compute(kind, expr, eval, operands.of[0], operands.of[1], out);                                         \
    }

#define OPERATION(name, kind, symbol, try_name)                                                                        \
    EVALUATOR(name##_integers, on_integers, kind)                                                                      \
    EVALUATOR(name##_reals, on_reals, kind)                                                                            \
    EVALUATOR(name##_decimals, on_decimals, kind)                                                                      \
    static const operation name = { kind, symbol, try_name, name##_integers, name##_reals, name##_decimals }

OPERATION(addition, OP_ADD, "+", "try_add");
OPERATION(subtraction, OP_SUBTRACT, "-", "try_subtract");
OPERATION(multiplication, OP_MULTIPLY, "*", "try_multiply");
OPERATION(division, OP_DIVIDE, "/", "try_divide");
OPERATION(whole_division, OP_DIV, "div", NULL);
OPERATION(modulo, OP_REMAINDER, "%", "try_mod");
OPERATION(positive_modulo, OP_PMOD, "pmod", NULL);

static const mr_type *decimal_result(mr_arena *arena, operation_kind kind, const mr_type *a, const mr_type *b)
{
    int a_whole = a->precision - a->scale, b_whole = b->precision - b->scale;
    int whole = MR_MIN(a_whole, b_whole), scale = MR_MAX(a->scale, b->scale);
    if (kind == OP_ADD || kind == OP_SUBTRACT) {
        whole = MR_MAX(a_whole, b_whole) + 1;
    } else if (kind == OP_MULTIPLY) {
        whole = a_whole + b_whole + 1;
        scale = a->scale + b->scale;
    } else if (kind == OP_DIVIDE) {
        whole = a_whole + b->scale;
        scale = MR_MAX(SCALE_KEPT, a->scale + b->precision + 1);
    }
    if (whole + scale > MR_DECIMAL_DIGITS)
        scale = MR_MAX(MR_DECIMAL_DIGITS - whole, MR_MIN(scale, SCALE_KEPT));
    return mr_type_decimal(arena, MR_MIN(whole + scale, MR_DECIMAL_DIGITS), scale);
}

static bool is_temporal(const mr_type *type)
{
    return type->kind >= MR_DATE && type->kind <= MR_CALENDAR;
}

static bool is_number_or_void(const mr_type *type)
{
    return mr_type_is_number(type) || type->kind == MR_VOID;
}

static bool cast_both(mr_binder *binder, mr_expr *call, const mr_type *to)
{
    return mr_coerce_arg(binder, call, 0, to) && mr_coerce_arg(binder, call, 1, to);
}

static bool operator_accepts(operation_kind kind, const mr_type *type)
{
    if (kind == OP_DIV)
        return mr_type_is_integer(type) || type->kind == MR_DECIMAL || mr_type_is_ansi_interval(type);
    return mr_type_is_number(type);
}

/* Leaves two decimals, or two of one type that the operator takes. */
static bool coerce(mr_binder *binder, mr_expr *call, operation_kind kind)
{
    for (uint32_t i = 0; i < 2; i++)
        if (!binder->session->ansi && call->args[i]->type->kind == MR_STRING &&
            !mr_coerce_arg(binder, call, i, &mr_type_double))
            return false;
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if (a->kind == MR_VOID && b->kind == MR_VOID)
        return cast_both(binder, call, kind == OP_DIV ? &mr_type_bigint : &mr_type_double);
    bool stays_decimal = a->kind == MR_DECIMAL || (b->kind == MR_DECIMAL && a->kind != MR_VOID);
    if (kind == OP_DIVIDE && !stays_decimal && is_number_or_void(a) && is_number_or_void(b))
        return cast_both(binder, call, &mr_type_double);

    const mr_type *common = mr_bind_common_type(binder, a, b);
    if (!common || !operator_accepts(kind, common))
        return mr_coerce_fail_operands(binder, call);
    if (!mr_coerce_operands(binder, call))
        return false;
    if (mr_type_is_integer(common) && (kind == OP_DIVIDE || kind == OP_DIV))
        return cast_both(binder, call, kind == OP_DIV ? &mr_type_bigint : &mr_type_double);
    return true;
}

static bool bind_operator(mr_binder *binder, mr_expr *call)
{
    const operation *op = call->function->data;
    if (op->kind <= OP_DIVIDE && (is_temporal(call->args[0]->type) || is_temporal(call->args[1]->type)))
        return mr_bind_time_arithmetic(binder, call, op->symbol, false);
    if (!coerce(binder, call, op->kind))
        return false;
    const mr_type *type = call->args[0]->type;
    call->index = binder->session->ansi ? ON_FAULT_RAISE : ON_FAULT_LEGACY;
    call->eval = type->kind == MR_DECIMAL ? op->decimals : mr_type_is_real(type) ? op->reals : op->integers;
    if (op->kind == OP_DIV)
        call->type = &mr_type_bigint;
    else
        call->type =
            type->kind == MR_DECIMAL ? decimal_result(binder->arena, op->kind, type, call->args[1]->type) : type;
    return true;
}

static bool eval_or_null(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    if (mr_expr_eval(expr->args[0], eval, out))
        return true;
    return !(eval->error->code && strcmp(eval->error->code, MR_LIMIT_EXCEEDED) == 0) && mr_give(out, MR_NULL);
}

/* On two numbers only the operator's own errors give null. On anything else, so do the errors of its operands. */
static bool bind_try(mr_binder *binder, mr_expr *call)
{
    if (mr_type_is_number(call->args[0]->type) && mr_type_is_number(call->args[1]->type)) {
        bool bound = bind_operator(binder, call);
        call->index = ON_FAULT_NULL;
        return bound;
    }
    const operation *op = call->function->data;
    mr_expr *plain = mr_bind_call(binder, op->symbol, call->args, 2, call->where);
    if (!plain)
        return false;
    call->args[0] = plain;
    call->arg_count = 1;
    call->type = plain->type;
    call->eval = eval_or_null;
    return true;
}

#define OPERATOR(op) .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .bind = bind_operator, .data = &(op)
#define TRY_OPERATOR(op) .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .bind = bind_try, .data = &(op)

static const mr_function functions[] = {
    { .name = "+",
      OPERATOR(addition),
      .flags = MR_FN_SYNTAX,
      .usage = "a + b",
      .summary = "Adds numbers or intervals, or moves a date or timestamp forward.",
      .example = { "1.5 + 2", "3.5" } },
    { .name = "-",
      OPERATOR(subtraction),
      .flags = MR_FN_SYNTAX,
      .usage = "a - b",
      .summary = "Subtracts. Between two dates or timestamps, gives an interval.",
      .example = { "5 - 7", "-2" } },
    { .name = "*",
      OPERATOR(multiplication),
      .flags = MR_FN_SYNTAX,
      .usage = "a * b",
      .summary = "Multiplies a number or an interval by a number.",
      .example = { "19.99 * 3", "59.97" } },
    { .name = "/",
      OPERATOR(division),
      .flags = MR_FN_SYNTAX,
      .usage = "a / b",
      .summary = "Divides. Two integers give a DOUBLE.",
      .example = { "7 / 2", "3.5" } },
    { .name = "div",
      OPERATOR(whole_division),
      .flags = MR_FN_SYNTAX,
      .usage = "a div b",
      .summary = "Divides, cutting toward zero, and gives a BIGINT.",
      .example = { "-7 div 2", "-3" } },
    { .name = "%",
      .aliases = MR_ALIASES("mod"),
      OPERATOR(modulo),
      .usage = "a % b",
      .summary = "The remainder, with the sign of a.",
      .example = { "-7 % 3", "-1" } },
    { .name = "pmod",
      OPERATOR(positive_modulo),
      .usage = "pmod(a, b)",
      .summary = "The remainder, never negative if b is positive.",
      .example = { "pmod(-7, 3)", "2" } },
    { .name = "try_add",
      TRY_OPERATOR(addition),
      .usage = "try_add(a, b)",
      .summary = "`a + b`, or null on overflow.",
      .example = { "try_add(127Y, 1Y) IS NULL", "true" } },
    { .name = "try_subtract",
      TRY_OPERATOR(subtraction),
      .usage = "try_subtract(a, b)",
      .summary = "`a - b`, or null on overflow.",
      .example = { "try_subtract(5, 7)", "-2" } },
    { .name = "try_multiply",
      TRY_OPERATOR(multiplication),
      .usage = "try_multiply(a, b)",
      .summary = "`a * b`, or null on overflow.",
      .example = { "try_multiply(6, 7)", "42" } },
    { .name = "try_divide",
      TRY_OPERATOR(division),
      .usage = "try_divide(a, b)",
      .summary = "`a / b`, or null on overflow or if b is zero.",
      .example = { "try_divide(1, 0) IS NULL", "true" } },
    { .name = "try_mod",
      TRY_OPERATOR(modulo),
      .usage = "try_mod(a, b)",
      .summary = "`a % b`, or null if b is zero.",
      .example = { "try_mod(9, 4)", "1" } },
};

const mr_function_family mr_arithmetic_functions = { "Operators", functions, MR_COUNT(functions) };
