/* expr/functions/date_math.c: moving, measuring and rounding down dates and timestamps. */
#include <math.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"
#include "expr/time/calendar.h"
#include "expr/types/coerce.h"

/* One of the three sizes is set. */
typedef struct {
    const char *counted_as;   /* By timestampadd and timestampdiff. */
    const char *truncated_as; /* By date_trunc and trunc. */
    int64_t months, days, us;
} unit;

static const unit units[] = {
    { "YEAR", "YEAR|YYYY|YY", .months = 12 },
    { "QUARTER", "QUARTER", .months = 3 },
    { "MONTH", "MONTH|MON|MM", .months = 1 },
    { "WEEK", "WEEK", .days = 7 },
    { "DAY|DAYOFYEAR", "DAY|DD", .days = 1 },
    { "HOUR", "HOUR", .us = MR_US_PER_HOUR },
    { "MINUTE", "MINUTE", .us = MR_US_PER_MINUTE },
    { "SECOND", "SECOND", .us = MR_US_PER_SECOND },
    { "MILLISECOND", "MILLISECOND", .us = MR_US_PER_MS },
    { "MICROSECOND", "MICROSECOND", .us = 1 },
};

static bool out_of_range(const mr_expr *expr, mr_eval *eval, const char *code)
{
    return mr_eval_fail(eval, expr, code, "the result of \"%s\" is out of the range of %s", expr->function->name,
                        mr_type_sql(eval->arena, expr->type));
}

static bool give_date(const mr_expr *expr, mr_eval *eval, int64_t days, mr_value *out)
{
    return days == (int32_t)days ? mr_give(out, MR_INTEGER(days)) : out_of_range(expr, eval, "ARITHMETIC_OVERFLOW");
}

static bool date_add(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_date(expr, eval, args[0].integer + args[1].integer, out);
}

static bool date_sub(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_date(expr, eval, args[0].integer - args[1].integer, out);
}

static bool bind_day_count(mr_binder *binder, mr_expr *call)
{
    mr_kind kind = call->args[1]->type->kind;
    if (kind != MR_VOID && kind != MR_STRING && (kind < MR_TINYINT || kind > MR_INT))
        return mr_bind_wrong_type(binder, call, 1, "an INT");
    return mr_coerce_arg(binder, call, 1, &mr_type_int);
}

static bool add_months(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_date(expr, eval, mr_days_add_months(args[0].integer, args[1].integer), out);
}

static bool last_day(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_date date = mr_date_of_days(args[0].integer);
    return give_date(expr, eval, args[0].integer - date.day + mr_month_days(date.year, date.month), out);
}

static bool next_day(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const char *const names[] = { "MO|MON|MONDAY", "TU|TUE|TUESDAY",  "WE|WED|WEDNESDAY", "TH|THU|THURSDAY",
                                         "FR|FRI|FRIDAY", "SA|SAT|SATURDAY", "SU|SUN|SUNDAY" };
    for (int64_t days = args[0].integer + 1; days <= args[0].integer + 7; days++)
        if (mr_bytes_among(args[1].bytes, names[mr_weekday(days)]))
            return give_date(expr, eval, days, out);
    if (!expr->session->ansi)
        return mr_give(out, MR_NULL);
    return mr_eval_fail(eval, expr, "ILLEGAL_DAY_OF_WEEK", "%s is not a day of the week",
                        mr_eval_quote(eval, &mr_type_string, &args[1]));
}

static int64_t month_number(mr_date date)
{
    return date.year * 12 + date.month - 1;
}

static bool ends_month(mr_date date)
{
    return date.day == mr_month_days(date.year, date.month);
}

/* Seconds since the month began, with the days taken as even. */
static int64_t seconds_into_month(const mr_zone *zone, int64_t instant_us, int64_t days, mr_date date)
{
    int64_t midnight_s = days * MR_SECONDS_PER_DAY - mr_zone_local_offset_s(zone, days * MR_SECONDS_PER_DAY);
    return date.day * MR_SECONDS_PER_DAY + mr_floor_div(instant_us, MR_US_PER_SECOND) - midnight_s;
}

static bool months_between(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_zone *zone = expr->session->zone;
    int64_t end_days = mr_wall_time_at(zone, args[0].integer).days;
    int64_t start_days = mr_wall_time_at(zone, args[1].integer).days;
    mr_date end = mr_date_of_days(end_days), start = mr_date_of_days(start_days);
    double months = (double)(month_number(end) - month_number(start));
    if (end.day == start.day || (ends_month(end) && ends_month(start)))
        return mr_give(out, MR_REAL(months));
    int64_t rest_s = seconds_into_month(zone, args[0].integer, end_days, end) -
                     seconds_into_month(zone, args[1].integer, start_days, start);
    months += (double)rest_s / (31 * MR_SECONDS_PER_DAY);
    return mr_give(out, MR_REAL(expr->arg_count < 3 || args[2].integer ? floor(months * 1e8 + 0.5) / 1e8 : months));
}

static bool timestamp_add(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const unit *u = expr->data;
    int64_t count = args[1].integer, size;
    *out = MR_INTEGER(0);
    return (!__builtin_mul_overflow(count, u->months + u->days + u->us, &size) &&
            mr_timestamp_add(mr_zone_for(expr->type, expr->session->zone), args[2].integer, u->months ? size : 0,
                             u->days ? size : 0, u->us ? size : 0, &out->integer)) ||
           out_of_range(expr, eval, "DATETIME_OVERFLOW");
}

static int64_t whole_months_between(mr_wall_time start, mr_wall_time end)
{
    if (end.days > start.days && end.day_us < start.day_us)
        end.days--;
    else if (end.days < start.days && end.day_us > start.day_us)
        end.days++;
    mr_date from = mr_date_of_days(start.days), to = mr_date_of_days(end.days);
    return ((month_number(to) - month_number(from)) * 32 + to.day - from.day) / 32;
}

static bool timestamp_diff(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const unit *u = expr->data;
    const mr_zone *zone = expr->session->zone;
    mr_wall_time start = mr_wall_time_at(zone, args[1].integer), end = mr_wall_time_at(zone, args[2].integer);
    if (u->months)
        return mr_give(out, MR_INTEGER(whole_months_between(start, end) / u->months));
    mr_int128 us = (mr_int128)(end.days - start.days) * MR_US_PER_DAY + end.day_us - start.day_us;
    mr_int128 count = us / (u->days * MR_US_PER_DAY + u->us);
    return count == (int64_t)count ? mr_give(out, MR_INTEGER((int64_t)count))
                                   : out_of_range(expr, eval, "DATETIME_OVERFLOW");
}

static bool bind_counted_unit(mr_binder *binder, mr_expr *call)
{
    if (!mr_node_need_constant(binder, call, 0))
        return false;
    bool adds = call->call == timestamp_add;
    if (adds)
        call->type = call->args[2]->type;
    const mr_value *name = &call->args[0]->constant;
    for (size_t i = 0; !name->null && i < MR_COUNT(units); i++)
        if (mr_bytes_among(name->bytes, units[i].counted_as) && (adds || !mr_bytes_among(name->bytes, "DAYOFYEAR")))
            call->data = &units[i];
    if (call->data)
        return true;
    mr_bind_fail(binder, call->args[0]->where, "INVALID_PARAMETER_VALUE.DATETIME_UNIT",
                 "\"%s\" cannot count in this unit", call->function->name);
    return mr_error_hint(binder->error, "Use YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND or "
                                        "MICROSECOND.");
}

/* A name that is no unit is no error: it gives null. */
static const void *find_truncation(mr_arena *arena, mr_bytes name, mr_error *err)
{
    static const unit none = { 0 };
    for (size_t i = 0; i < MR_COUNT(units); i++)
        if (mr_bytes_among(name, units[i].truncated_as))
            return &units[i];
    return &none;
}

static int64_t first_day_of(const unit *u, int64_t days)
{
    if (!u->months)
        return u->days == 7 ? days - mr_weekday(days) : days;
    mr_date date = mr_date_of_days(days);
    return mr_date_to_days((mr_date){ date.year, date.month - (date.month - 1) % (int)u->months, 1 });
}

static bool truncate_date(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const unit *u = mr_prepared(expr, eval, args[1].bytes, find_truncation);
    return u->months || u->days > 1 ? give_date(expr, eval, first_day_of(u, args[0].integer), out)
                                    : mr_give(out, MR_NULL);
}

static bool truncate_timestamp(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const unit *u = mr_prepared(expr, eval, args[0].bytes, find_truncation);
    if (!u->truncated_as)
        return mr_give(out, MR_NULL);
    const mr_zone *zone = expr->session->zone;
    mr_wall_time wall = mr_wall_time_at(zone, args[1].integer);
    wall = (mr_wall_time){ first_day_of(u, wall.days), u->us ? wall.day_us - wall.day_us % u->us : 0 };
    *out = MR_INTEGER(0);
    return (u->months || u->days > 1 ? mr_wall_time_to_instant(zone, wall, &out->integer)
                                     : mr_wall_time_to_instant_near(zone, wall, args[1].integer, &out->integer)) ||
           out_of_range(expr, eval, "DATETIME_OVERFLOW");
}

static bool bind_truncation(mr_binder *binder, mr_expr *call)
{
    return mr_prepare_constant(binder, call, call->call == truncate_date, find_truncation);
}

static const mr_function functions[] = {
    { .name = "date_add",
      .aliases = MR_ALIASES("dateadd"),
      .params = MR_PARAMS(MR_P_DATE, MR_P_ANY),
      .result = &mr_type_date,
      .call = date_add,
      .bind = bind_day_count,
      .usage = "date_add(date, n)",
      .summary = "The date n days later.",
      .example = { "date_add('2024-02-28', 2)", "2024-03-01" } },
    { .name = "date_sub",
      .params = MR_PARAMS(MR_P_DATE, MR_P_ANY),
      .result = &mr_type_date,
      .call = date_sub,
      .bind = bind_day_count,
      .usage = "date_sub(date, n)",
      .summary = "The date n days earlier.",
      .example = { "date_sub('2024-03-01', 1)", "2024-02-29" } },
    { .name = "datediff",
      .aliases = MR_ALIASES("date_diff"),
      .params = MR_PARAMS(MR_P_DATE, MR_P_DATE),
      .result = &mr_type_int,
      .call = date_sub,
      .usage = "datediff(end, start)",
      .summary = "The days from start to end.",
      .example = { "datediff('2024-03-01', '2024-02-01')", "29" } },
    { .name = "add_months",
      .params = MR_PARAMS(MR_P_DATE, MR_P_INT),
      .result = &mr_type_date,
      .call = add_months,
      .usage = "add_months(date, n)",
      .summary = "The date n months later, or the last day of that month if it is shorter.",
      .example = { "add_months('2024-01-31', 1)", "2024-02-29" } },
    { .name = "months_between",
      .params = MR_PARAMS(MR_P_TIMESTAMP, MR_P_TIMESTAMP, MR_P_BOOLEAN),
      .optional = 1,
      .result = &mr_type_double,
      .call = months_between,
      .usage = "months_between(end, start[, round])",
      .summary = "The months from start to end, with a part counted against 31 days and rounded to 8 places.",
      .example = { "months_between('2024-03-15', '2024-01-15')", "2.0" } },
    { .name = "last_day",
      .params = MR_PARAMS(MR_P_DATE),
      .result = &mr_type_date,
      .call = last_day,
      .usage = "last_day(date)",
      .summary = "The last day of the month.",
      .example = { "last_day('2024-02-10')", "2024-02-29" } },
    { .name = "next_day",
      .params = MR_PARAMS(MR_P_DATE, MR_P_STRING),
      .result = &mr_type_date,
      .call = next_day,
      .usage = "next_day(date, weekday)",
      .summary = "The first later date that falls on that day of the week.",
      .example = { "next_day('2024-01-01', 'Fri')", "2024-01-05" } },
    { .name = "timestampadd",
      .params = MR_PARAMS(MR_P_STRING, MR_P_BIGINT, MR_P_ANY_TIMESTAMP),
      .call = timestamp_add,
      .bind = bind_counted_unit,
      .usage = "timestampadd(unit, n, time)",
      .summary = "The time n units later, for a unit from YEAR to MICROSECOND.",
      .example = { "timestampadd(HOUR, 2, '2024-01-01')", "2024-01-01 02:00:00" } },
    { .name = "timestampdiff",
      .params = MR_PARAMS(MR_P_STRING, MR_P_TIMESTAMP, MR_P_TIMESTAMP),
      .result = &mr_type_bigint,
      .call = timestamp_diff,
      .bind = bind_counted_unit,
      .usage = "timestampdiff(unit, start, end)",
      .summary = "The whole units from start to end.",
      .example = { "timestampdiff(HOUR, '2024-01-01', '2024-01-02')", "24" } },
    { .name = "date_trunc",
      .params = MR_PARAMS(MR_P_STRING, MR_P_TIMESTAMP),
      .result = &mr_type_timestamp,
      .call = truncate_timestamp,
      .bind = bind_truncation,
      .usage = "date_trunc(unit, time)",
      .summary = "Rounds down to a unit from 'YEAR' to 'MICROSECOND'. Any other unit gives null.",
      .example = { "date_trunc('hour', '2024-08-17 10:20:30')", "2024-08-17 10:00:00" } },
    { .name = "trunc",
      .params = MR_PARAMS(MR_P_DATE, MR_P_STRING),
      .result = &mr_type_date,
      .call = truncate_date,
      .bind = bind_truncation,
      .usage = "trunc(date, unit)",
      .summary = "Rounds down to 'YEAR', 'QUARTER', 'MONTH' or 'WEEK'. Any other unit gives null.",
      .example = { "trunc('2024-08-17', 'month')", "2024-08-01" } },
};

const mr_function_family mr_date_math_functions = { "Dates and times", functions, MR_COUNT(functions) };
