/* expr/functions/epoch.c: times as counts since 1970, and the clock. */
#include <math.h>

#include "expr/eval.h"
#include "expr/numbers/decimal.h"
#include "expr/time/calendar.h"

static const int64_t second_us = MR_US_PER_SECOND, millisecond_us = MR_US_PER_MS, microsecond_us = 1;

static int64_t unit_us(const mr_expr *expr)
{
    return *(const int64_t *)expr->function->data;
}

static bool no_such_timestamp(const mr_expr *expr, mr_eval *eval, const mr_value *count)
{
    return mr_eval_fail(eval, expr, "DATETIME_OVERFLOW", "%s(%s) is out of range, or finer than a microsecond",
                        expr->function->name, mr_eval_quote(eval, expr->args[0]->type, count));
}

static bool from_integer(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    *out = MR_INTEGER(0);
    return !__builtin_mul_overflow(args[0].integer, unit_us(expr), &out->integer) ||
           no_such_timestamp(expr, eval, args);
}

static bool from_decimal(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const mr_type in_microseconds = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS, .scale = 6 };
    int scale = expr->args[0]->type->scale;
    mr_int128 us;
    if ((scale > 6 && args[0].decimal % mr_decimal_power_of_ten(scale - 6)) ||
        !mr_decimal_rescale(args[0].decimal, scale, &in_microseconds, &us) || us != (int64_t)us)
        return no_such_timestamp(expr, eval, args);
    return mr_give(out, MR_INTEGER((int64_t)us));
}

static bool from_real(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (!isfinite(args[0].real))
        return mr_give(out, MR_NULL);
    double us = args[0].real * MR_US_PER_SECOND;
    return mr_give(out, MR_INTEGER(us >= 0x1p63 ? INT64_MAX : us <= -0x1p63 ? INT64_MIN : (int64_t)us));
}

/* These functions take no string, and no other type by conversion. */
static bool bind_count(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    bool takes_fraction = unit_us(call) == second_us;
    if (type->kind == MR_VOID || mr_type_is_integer(type))
        return true;
    call->call = type->kind == MR_DECIMAL ? from_decimal : from_real;
    return (takes_fraction && mr_type_is_number(type)) ||
           mr_bind_wrong_type(binder, call, 0, takes_fraction ? "a number" : "an integer");
}

static bool to_count(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(mr_floor_div(args[0].integer, unit_us(expr))));
}

static bool bind_timestamp_only(mr_binder *binder, mr_expr *call)
{
    mr_kind kind = call->args[0]->type->kind;
    return kind == MR_TIMESTAMP || kind == MR_VOID || mr_bind_wrong_type(binder, call, 0, "a TIMESTAMP");
}

static bool same_number(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, args[0]);
}

static bool read_clock(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    if (expr->type->kind == MR_TIMESTAMP)
        return mr_give(out, MR_INTEGER(eval->now_us));
    int64_t local_us = mr_zone_to_local(expr->session->zone, eval->now_us);
    return mr_give(out, MR_INTEGER(expr->type->kind == MR_DATE ? mr_floor_div(local_us, MR_US_PER_DAY) : local_us));
}

static bool current_timezone(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_give(out, MR_TEXT(mr_bytes_of(mr_zone_id(expr->session->zone))));
}

static bool window_time(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_value *end = &args[0].list.items[1];
    return mr_give(out, end->null ? MR_NULL : MR_INTEGER(mr_add_saturating(end->integer, -1)));
}

static bool bind_window_time(mr_binder *binder, mr_expr *call)
{
    const mr_type *window = call->args[0]->type;
    if (window->field_count != 2 || mr_type_field_index(window, "end") != 1 ||
        (window->fields[1].type->kind != MR_TIMESTAMP && window->fields[1].type->kind != MR_TIMESTAMP_NTZ))
        return mr_bind_wrong_type(binder, call, 0, "a window");
    call->type = window->fields[1].type;
    return true;
}

static const mr_function functions[] = {
    { .name = "timestamp_seconds",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_timestamp,
      .call = from_integer,
      .bind = bind_count,
      .data = &second_us,
      .usage = "timestamp_seconds(n)",
      .summary = "The time n seconds after the start of 1970, in UTC.",
      .example = { "timestamp_seconds(1.5)", "1970-01-01 00:00:01.5" } },
    { .name = "timestamp_millis",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_timestamp,
      .call = from_integer,
      .bind = bind_count,
      .data = &millisecond_us,
      .usage = "timestamp_millis(n)",
      .summary = "Likewise, from milliseconds.",
      .example = { "timestamp_millis(1500)", "1970-01-01 00:00:01.5" } },
    { .name = "timestamp_micros",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_timestamp,
      .call = from_integer,
      .bind = bind_count,
      .data = &microsecond_us,
      .usage = "timestamp_micros(n)",
      .summary = "Likewise, from microseconds.",
      .example = { "timestamp_micros(1500000)", "1970-01-01 00:00:01.5" } },
    { .name = "unix_seconds",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_bigint,
      .call = to_count,
      .bind = bind_timestamp_only,
      .data = &second_us,
      .usage = "unix_seconds(time)",
      .summary = "Seconds since the start of 1970, in UTC, rounded down.",
      .example = { "unix_seconds(TIMESTAMP'1970-01-01 00:00:01.5')", "1" } },
    { .name = "unix_millis",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_bigint,
      .call = to_count,
      .bind = bind_timestamp_only,
      .data = &millisecond_us,
      .usage = "unix_millis(time)",
      .summary = "Likewise, in milliseconds.",
      .example = { "unix_millis(TIMESTAMP'1970-01-01 00:00:01.5')", "1500" } },
    { .name = "unix_micros",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_bigint,
      .call = to_count,
      .bind = bind_timestamp_only,
      .data = &microsecond_us,
      .usage = "unix_micros(time)",
      .summary = "Likewise, in microseconds.",
      .example = { "unix_micros(TIMESTAMP'1970-01-01 00:00:01.5')", "1500000" } },
    { .name = "unix_date",
      .params = MR_PARAMS(MR_P_DATE),
      .result = &mr_type_int,
      .call = same_number,
      .usage = "unix_date(date)",
      .summary = "Days since the start of 1970.",
      .example = { "unix_date(DATE'1970-02-01')", "31" } },
    { .name = "date_from_unix_date",
      .params = MR_PARAMS(MR_P_INT),
      .result = &mr_type_date,
      .call = same_number,
      .usage = "date_from_unix_date(n)",
      .summary = "The date n days after the start of 1970.",
      .example = { "date_from_unix_date(31)", "1970-02-01" } },
    { .name = "current_timestamp",
      .aliases = MR_ALIASES("now"),
      .result = &mr_type_timestamp,
      .eval = read_clock,
      .flags = MR_FN_CLOCK,
      .usage = "current_timestamp()",
      .summary = "When the row's record arrived.",
      .example = { "current_timestamp()" } },
    { .name = "current_date",
      .aliases = MR_ALIASES("curdate"),
      .result = &mr_type_date,
      .eval = read_clock,
      .flags = MR_FN_CLOCK,
      .usage = "current_date()",
      .summary = "The date of `current_timestamp()` in the session's zone.",
      .example = { "current_date()" } },
    { .name = "localtimestamp",
      .result = &mr_type_timestamp_ntz,
      .eval = read_clock,
      .flags = MR_FN_CLOCK,
      .usage = "localtimestamp()",
      .summary = "`current_timestamp()` on the clock of the session's zone.",
      .example = { "localtimestamp()" } },
    { .name = "current_timezone",
      .result = &mr_type_string,
      .eval = current_timezone,
      .usage = "current_timezone()",
      .summary = "The session's zone.",
      .example = { "current_timezone()", "UTC" } },
    { .name = "window_time",
      .params = MR_PARAMS(MR_P_STRUCT),
      .call = window_time,
      .bind = bind_window_time,
      .usage = "window_time(window)",
      .summary = "The last microsecond of a window, which is the event time of its row.",
      .example = { "window_time(window)" } },
};

const mr_function_family mr_epoch_functions = { "Dates and times", functions, MR_COUNT(functions) };
