/* expr/time/arithmetic.c: + - * / and the signs, on dates, timestamps and intervals.
 * Binding puts the date or timestamp on the left of a sum, and the interval on the left of a product. */
#include <math.h>

#include "expr/eval.h"
#include "expr/numbers/decimal.h"
#include "expr/time/calendar.h"
#include "expr/types/coerce.h"

typedef struct {
    char symbol; /* + - * /, or n for negative and a for abs. */
    bool lenient;
} operation;

static char symbol_of(const mr_expr *expr)
{
    return ((const operation *)expr->data)->symbol;
}

static int64_t sign_of(const mr_expr *expr)
{
    return symbol_of(expr) == '-' ? -1 : 1;
}

static bool fail(const mr_expr *expr, mr_eval *eval, mr_value *out, const char *code, const char *what)
{
    if (((const operation *)expr->data)->lenient)
        return mr_give(out, MR_NULL);
    return mr_eval_fail(eval, expr, code, "%s", what);
}

static bool overflow(const mr_expr *expr, mr_eval *eval, mr_value *out, const char *code)
{
    return fail(expr, eval, out, code,
                mr_arena_format(eval->arena, "the result of \"%s\" is out of the range of %s", expr->function->name,
                                mr_type_sql(eval->arena, expr->type)));
}

static bool give_checked(const mr_expr *expr, mr_eval *eval, mr_value *out, mr_int128 result, const char *code)
{
    bool narrow = expr->type->kind == MR_YEAR_MONTH || expr->type->kind == MR_DATE;
    if (result != (narrow ? (int32_t)result : (int64_t)result))
        return overflow(expr, eval, out, code);
    return mr_give(out, MR_INTEGER((int64_t)result));
}

static bool give_calendar(const mr_expr *expr, mr_eval *eval, mr_value *out, int64_t months, int64_t days, mr_int128 us)
{
    if (expr->session->ansi && (months != (int32_t)months || days != (int32_t)days || us != (int64_t)us))
        return overflow(expr, eval, out, "ARITHMETIC_OVERFLOW");
    return mr_give(out, (mr_value){ .calendar = { (int32_t)months, (int32_t)days, (int64_t)us } });
}

typedef struct {
    int64_t months, days, us;
} shift;

/* The right operand, with the operator's sign. */
static shift shift_of(const mr_expr *expr, const mr_value *by)
{
    int64_t sign = sign_of(expr);
    switch (expr->args[1]->type->kind) {
    case MR_YEAR_MONTH:
        return (shift){ .months = sign * by->integer };
    case MR_DAY_TIME:
        return (shift){ .days = sign * (by->integer / MR_US_PER_DAY), .us = sign * (by->integer % MR_US_PER_DAY) };
    case MR_CALENDAR:
        return (shift){ sign * by->calendar.months, sign * by->calendar.days,
                        sign * MR_MAX(by->calendar.us, -INT64_MAX) };
    default:
        return (shift){ .days = sign * by->integer };
    }
}

static bool shift_timestamp(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_type *type = expr->args[0]->type;
    shift by = shift_of(expr, &args[1]);
    mr_value moved = MR_INTEGER(0);
    if (!mr_timestamp_add(mr_zone_for(type, expr->session->zone), args[0].integer, by.months, by.days, by.us,
                          &moved.integer))
        return overflow(expr, eval, out, "DATETIME_OVERFLOW");
    if (expr->type->kind != MR_STRING)
        return mr_give(out, moved);
    mr_buf text = { .arena = eval->arena };
    mr_time_format(&text, type, &moved, expr->session->zone);
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool shift_date(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    shift by = shift_of(expr, &args[1]);
    if (by.us && expr->session->ansi)
        return fail(expr, eval, out, "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
                    "cannot move a date by an interval that has hours, minutes or seconds");
    int64_t days = by.months ? mr_days_add_months(args[0].integer, by.months) : args[0].integer;
    return give_checked(expr, eval, out, days + by.days + mr_floor_div(by.us, MR_US_PER_DAY), "DATETIME_OVERFLOW");
}

/* As Spark does, this measures on the wall clock, so that noon to noon is a day even when the clocks change. */
static bool subtract_times(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_int128 us = (mr_int128)args[0].integer - args[1].integer;
    const mr_zone *zone = expr->session->zone;
    if (expr->args[0]->type->kind == MR_DATE)
        us *= MR_US_PER_DAY;
    else if (expr->args[0]->type->kind == MR_TIMESTAMP)
        us += (mr_zone_offset_s(zone, args[0].integer) - mr_zone_offset_s(zone, args[1].integer)) * MR_US_PER_SECOND;
    return give_checked(expr, eval, out, us, "ARITHMETIC_OVERFLOW");
}

static bool shift_time_of_day(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_int128 us = args[0].integer + (mr_int128)sign_of(expr) * args[1].integer;
    return us >= 0 && us < MR_US_PER_DAY ? mr_give(out, MR_INTEGER((int64_t)us))
                                         : overflow(expr, eval, out, "DATETIME_OVERFLOW");
}

static bool add_intervals(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t sign = sign_of(expr);
    if (expr->type->kind == MR_CALENDAR)
        return give_calendar(expr, eval, out, args[0].calendar.months + sign * args[1].calendar.months,
                             args[0].calendar.days + sign * args[1].calendar.days,
                             args[0].calendar.us + (mr_int128)sign * args[1].calendar.us);
    return give_checked(expr, eval, out, args[0].integer + (mr_int128)sign * args[1].integer,
                        "INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION");
}

static bool change_sign(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    char symbol = symbol_of(expr);
    if (symbol == '+' || (symbol == 'a' && args[0].integer >= 0))
        return mr_give(out, args[0]);
    if (expr->type->kind == MR_CALENDAR)
        return give_calendar(expr, eval, out, -(int64_t)args[0].calendar.months, -(int64_t)args[0].calendar.days,
                             -(mr_int128)args[0].calendar.us);
    return give_checked(expr, eval, out, -(mr_int128)args[0].integer,
                        symbol == 'a' ? "ARITHMETIC_OVERFLOW" : "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION");
}

static bool divide_by_zero(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return fail(expr, eval, out, "INTERVAL_DIVIDED_BY_ZERO", "cannot divide an interval by zero");
}

static bool scale_exactly(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const mr_type whole = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS };
    const mr_type *type = expr->args[1]->type;
    mr_int128 factor = type->kind == MR_DECIMAL ? args[1].decimal : args[1].integer, result;
    bool divides = symbol_of(expr) == '/';
    if (divides && !factor)
        return divide_by_zero(expr, eval, out);
    if (!(divides ? mr_decimal_divide : mr_decimal_multiply)(args[0].integer, 0, factor, type->scale, &whole, &result))
        return overflow(expr, eval, out, "ARITHMETIC_OVERFLOW");
    return give_checked(expr, eval, out, result,
                        divides ? "INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION" : "ARITHMETIC_OVERFLOW");
}

static bool scale_by_double(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool divides = symbol_of(expr) == '/';
    if (divides && args[1].real == 0)
        return divide_by_zero(expr, eval, out);
    double result = round(divides ? (double)args[0].integer / args[1].real : (double)args[0].integer * args[1].real);
    if (!(fabs(result) <= 0x1p63))
        return overflow(expr, eval, out, "ARITHMETIC_OVERFLOW");
    return give_checked(expr, eval, out, (mr_int128)result, "ARITHMETIC_OVERFLOW");
}

/* A fraction of a month is dropped, and a fraction of a day becomes time. */
static bool scale_calendar(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool divides = symbol_of(expr) == '/';
    if (divides && args[1].real == 0)
        return expr->session->ansi ? divide_by_zero(expr, eval, out) : mr_give(out, MR_NULL);
    double parts[] = { args[0].calendar.months, args[0].calendar.days, (double)args[0].calendar.us };
    for (size_t i = 0; i < MR_COUNT(parts); i++) {
        parts[i] = divides ? parts[i] / args[1].real : parts[i] * args[1].real;
        if (!(fabs(parts[i]) < 0x1p63))
            return overflow(expr, eval, out, "ARITHMETIC_OVERFLOW");
    }
    double us = parts[2] + MR_US_PER_DAY * (parts[1] - trunc(parts[1]));
    return give_calendar(expr, eval, out, (int64_t)parts[0], (int64_t)parts[1], (mr_int128)floor(us + 0.5));
}

static bool is_interval(const mr_type *type)
{
    return type->kind >= MR_YEAR_MONTH && type->kind <= MR_CALENDAR;
}

static bool is_timestamp(const mr_type *type)
{
    return type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ;
}

static bool is_untyped(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_VOID;
}

static bool choose(mr_expr *call, mr_call_fn *function, const mr_type *type)
{
    call->call = function;
    call->eval = NULL;
    call->type = type;
    return true;
}

static void swap_operands(mr_expr *call)
{
    mr_expr *first = call->args[0];
    call->args[0] = call->args[1];
    call->args[1] = first;
}

static bool cast_operand(mr_binder *binder, mr_expr *call, uint32_t index, const mr_type *to)
{
    mr_expr *operand = call->args[index];
    mr_cast_mode mode = ((const operation *)call->data)->lenient ? MR_CAST_TRY : MR_CAST_IMPLICIT;
    call->args[index] = mr_bind_cast(binder, operand, to, mode, operand->where);
    return call->args[index] != NULL;
}

static bool bind_product(mr_binder *binder, mr_expr *call)
{
    if (symbol_of(call) == '*' && !is_interval(call->args[0]->type) && is_interval(call->args[1]->type))
        swap_operands(call);
    mr_kind kind = call->args[0]->type->kind;
    if (!is_interval(call->args[0]->type))
        return mr_coerce_fail_operands(binder, call);
    if (!mr_bind_param(binder, call, 1, kind == MR_CALENDAR ? MR_P_DOUBLE : MR_P_NUMBER))
        return false;
    if (kind == MR_CALENDAR)
        return choose(call, scale_calendar, &mr_type_calendar);
    mr_kind factor = call->args[1]->type->kind;
    return choose(call, factor == MR_FLOAT || factor == MR_DOUBLE ? scale_by_double : scale_exactly,
                  kind == MR_YEAR_MONTH ? &mr_type_year_month : &mr_type_day_time);
}

/* The right operand is an interval. */
static bool bind_shift(mr_binder *binder, mr_expr *call)
{
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if (a->kind == MR_VOID && b->kind != MR_CALENDAR)
        return choose(call, add_intervals, b);
    if (a->kind == b->kind)
        return choose(call, add_intervals, a->kind == MR_CALENDAR ? a : mr_bind_common_type(binder, a, b));
    if (a->kind == MR_DATE && (b->kind != MR_DAY_TIME || b->last_unit == MR_DAY))
        return choose(call, shift_date, a);
    if (is_timestamp(a))
        return choose(call, shift_timestamp, a);
    if (b->kind == MR_YEAR_MONTH)
        return mr_coerce_fail_operands(binder, call);
    if (a->kind != MR_DATE && !is_untyped(a))
        return mr_bind_wrong_type(binder, call, 0, "a date, a timestamp or an interval of the same kind");
    return cast_operand(binder, call, 0, &mr_type_timestamp) &&
           choose(call, shift_timestamp, a->kind == MR_STRING ? a : &mr_type_timestamp);
}

static bool bind_difference(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = &mr_type_date;
    for (uint32_t i = 0; i < 2; i++) {
        const mr_type *operand = call->args[i]->type;
        bool needs_ansi = i == 1 && operand->kind == MR_STRING;
        if (!is_timestamp(operand) && operand->kind != MR_DATE &&
            (!is_untyped(operand) || (needs_ansi && !binder->session->ansi)))
            return mr_bind_wrong_type(binder, call, i, "a date or a timestamp");
        if (is_timestamp(operand) && type->kind != MR_TIMESTAMP_NTZ)
            type = operand;
    }
    return cast_operand(binder, call, 0, type) && cast_operand(binder, call, 1, type) &&
           choose(call, subtract_times,
                  type->kind == MR_DATE ? mr_type_interval(binder->arena, MR_DAY, MR_DAY) : &mr_type_day_time);
}

/* One of the operands is a TIME. A bare NULL is taken for an interval in a sum, and for a TIME in a difference. */
static bool bind_time_of_day(mr_binder *binder, mr_expr *call)
{
    bool subtracts = symbol_of(call) == '-';
    if (!subtracts && call->args[0]->type->kind != MR_TIME)
        swap_operands(call);
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if (b->kind == MR_DAY_TIME || (!subtracts && b->kind == MR_VOID))
        return choose(call, shift_time_of_day, b->kind == MR_VOID || b->last_unit == MR_SECOND ? &mr_type_time : a);
    if (!subtracts || (a->kind != MR_TIME && !is_untyped(a)) || (b->kind != MR_TIME && !is_untyped(b)))
        return mr_coerce_fail_operands(binder, call);
    return cast_operand(binder, call, 0, &mr_type_time) && cast_operand(binder, call, 1, &mr_type_time) &&
           choose(call, subtract_times, mr_type_interval(binder->arena, MR_HOUR, MR_SECOND));
}

/* Which operand of a sum goes on the right: the one with the higher rank. */
static int rank(const mr_type *type)
{
    return type->kind == MR_DATE ? 0 : !is_interval(type) ? 1 : type->kind == MR_YEAR_MONTH ? 2 : 3;
}

static bool bind_sum(mr_binder *binder, mr_expr *call)
{
    if (call->args[0]->type->kind == MR_TIME || call->args[1]->type->kind == MR_TIME)
        return bind_time_of_day(binder, call);
    bool subtracts = symbol_of(call) == '-';
    if (!subtracts && rank(call->args[0]->type) > rank(call->args[1]->type))
        swap_operands(call);
    /* Beside a time, a bare NULL is taken for an interval in a sum, and for another time in a difference. */
    for (uint32_t i = 0; i < 2; i++)
        if (!subtracts && call->args[i]->type->kind == MR_VOID && !is_interval(call->args[!i]->type))
            return choose(call, shift_timestamp,
                          is_timestamp(call->args[!i]->type) ? call->args[!i]->type : &mr_type_timestamp);
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if (is_interval(b))
        return bind_shift(binder, call);
    if (is_interval(a) && b->kind == MR_VOID)
        return choose(call, add_intervals, a);
    if (subtracts &&
        (is_timestamp(a) || is_timestamp(b) || b->kind == MR_DATE || (a->kind == MR_DATE && is_untyped(b))))
        return bind_difference(binder, call);
    if (a->kind != MR_DATE)
        return mr_coerce_fail_operands(binder, call);
    if (!mr_type_is_integer(b) || b->kind == MR_BIGINT)
        return mr_bind_wrong_type(binder, call, 1, "an interval, or a count of days of type INT");
    return choose(call, shift_date, a);
}

bool mr_bind_time_arithmetic(mr_binder *binder, mr_expr *call, const char *name, bool lenient)
{
    operation *op = MR_ARENA_NEW(binder->arena, operation);
    *op = (operation){ strcmp(name, "positive") == 0 ? '+' : name[0], lenient };
    call->data = op;
    if (call->arg_count == 2)
        return op->symbol == '*' || op->symbol == '/' ? bind_product(binder, call) : bind_sum(binder, call);
    const mr_type *type = call->args[0]->type;
    if (!is_interval(type) || (op->symbol == 'a' && type->kind == MR_CALENDAR))
        return mr_bind_wrong_type(binder, call, 0, "a number or an interval");
    return choose(call, change_sign, type);
}
