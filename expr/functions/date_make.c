/* expr/functions/date_make.c: dates, timestamps and intervals from their fields, and from one zone to another. */
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/time/calendar.h"
#include "expr/types/coerce.h"

#define OUT_OF_BOUNDS "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION"

enum { YEAR_MAX = 999999999, ARGS_MAX = 7 };

static const bool lenient = true; /* The `data` of the try_ forms. */

static bool fail(const mr_expr *expr, mr_eval *eval, mr_value *out, const char *code, const char *why)
{
    if (expr->function->data == &lenient || !expr->session->ansi)
        return mr_give(out, MR_NULL);
    return mr_eval_fail(eval, expr, code, "\"%s\" was given %s", expr->function->name, why);
}

static bool too_large(const mr_expr *expr, mr_eval *eval, const char *code)
{
    return mr_eval_fail(eval, expr, code, "the result of \"%s\" is out of the range of %s", expr->function->name,
                        mr_type_sql(eval->arena, expr->type));
}

static const void *find_zone(mr_arena *arena, mr_bytes name, mr_error *err)
{
    const mr_zone *zone = mr_zone_find(name);
    if (!zone) {
        mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_TIMEZONE", "\"%.*s\" is not a time zone",
                       (int)MR_MIN(name.size, 60), name.size ? name.data : "");
        mr_error_hint(err, "Write a region, as in 'Europe/Paris', or an offset, as in '+01:00'.");
    }
    return zone;
}

/* Every string argument is a zone. Leaves in `data` those that are constant, by their position. */
static bool bind_zones(mr_binder *binder, mr_expr *call)
{
    const mr_zone **zones = MR_ARENA_ARRAY(binder->arena, const mr_zone *, ARGS_MAX);
    for (uint32_t i = 0; i < call->arg_count; i++) {
        call->data = NULL;
        if (call->args[i]->type->kind == MR_STRING && !mr_prepare_constant(binder, call, i, find_zone))
            return false;
        zones[i] = call->data;
    }
    call->data = zones;
    return true;
}

static const mr_zone *zone_argument(const mr_expr *expr, mr_eval *eval, const mr_value *args, uint32_t index)
{
    const mr_zone *const *zones = expr->data;
    return zones[index] ? zones[index]
                        : mr_prepared(&(mr_expr){ .where = expr->where }, eval, args[index].bytes, find_zone);
}

static bool move(const mr_expr *expr, mr_eval *eval, int64_t local_us, const mr_zone *from, const mr_zone *to,
                 mr_value *out)
{
    if (!from || !to)
        return false;
    int64_t instant_us;
    *out = MR_INTEGER(0);
    return (mr_wall_time_to_instant(from, mr_wall_time_at_offset(local_us, 0), &instant_us) &&
            !__builtin_add_overflow(instant_us, mr_zone_offset_s(to, instant_us) * MR_US_PER_SECOND, &out->integer)) ||
           too_large(expr, eval, "DATETIME_OVERFLOW");
}

static bool from_utc(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return move(expr, eval, args[0].integer, mr_zone_utc(), zone_argument(expr, eval, args, 1), out);
}

static bool to_utc(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return move(expr, eval, args[0].integer, zone_argument(expr, eval, args, 1), mr_zone_utc(), out);
}

static bool convert_timezone(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    uint32_t last = expr->arg_count - 1;
    const mr_zone *from = last == 2 ? zone_argument(expr, eval, args, 0) : expr->session->zone;
    return from && move(expr, eval, args[last].integer, from, zone_argument(expr, eval, args, last - 1), out);
}

static bool bind_convert_timezone(mr_binder *binder, mr_expr *call)
{
    uint32_t last = call->arg_count - 1;
    return mr_bind_param(binder, call, last - 1, MR_P_STRING) &&
           (call->args[last]->type->kind == MR_STRING || call->args[last]->type->kind == MR_DATE ||
            mr_bind_param(binder, call, last, MR_P_ANY_TIMESTAMP)) &&
           mr_coerce_arg(binder, call, last, &mr_type_timestamp_ntz) && bind_zones(binder, call);
}

static bool days_of_fields(const mr_value *args, int64_t *days)
{
    mr_date date = { args[0].integer, (int)args[1].integer, (int)args[2].integer };
    if (imaxabs(date.year) > YEAR_MAX || !mr_date_is_valid(date))
        return false;
    *days = mr_date_to_days(date);
    return true;
}

static bool make_date(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t days;
    if (!days_of_fields(args, &days))
        return fail(expr, eval, out, OUT_OF_BOUNDS, "a date that does not exist");
    return days == (int32_t)days ? mr_give(out, MR_INTEGER(days)) : too_large(expr, eval, "ARITHMETIC_OVERFLOW");
}

static bool make_timestamp(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_zone *zone =
        expr->arg_count == 7 ? zone_argument(expr, eval, args, 6) : mr_zone_for(expr->type, expr->session->zone);
    if (!zone)
        return false;
    int64_t hour = args[3].integer, minute = args[4].integer, us = (int64_t)args[5].decimal, days;
    if (us > MR_US_PER_MINUTE && us < MR_US_PER_MINUTE + MR_US_PER_SECOND)
        return fail(expr, eval, out, "INVALID_FRACTION_OF_SECOND", "second 60 with a fraction");
    if (!days_of_fields(args, &days) || hour < 0 || hour > 23 || minute < 0 || minute > 59 || us < 0 ||
        us > MR_US_PER_MINUTE)
        return fail(expr, eval, out, OUT_OF_BOUNDS, "a date or a time of day that does not exist");
    *out = MR_INTEGER(0);
    mr_wall_time wall = { days, hour * MR_US_PER_HOUR + minute * MR_US_PER_MINUTE + us };
    return mr_wall_time_to_instant(zone, wall, &out->integer) || too_large(expr, eval, "DATETIME_OVERFLOW");
}

static bool bind_seconds(mr_binder *binder, mr_expr *call, uint32_t index, int precision)
{
    return (call->args[index]->type->kind == MR_STRING || mr_bind_param(binder, call, index, MR_P_NUMBER)) &&
           mr_coerce_arg(binder, call, index, mr_type_decimal(binder->arena, precision, 6));
}

static bool join_date_and_time(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_zone *zone =
        expr->arg_count == 3 ? zone_argument(expr, eval, args, 2) : mr_zone_for(expr->type, expr->session->zone);
    mr_wall_time wall = { args[0].integer, expr->arg_count > 1 ? args[1].integer : 0 };
    *out = MR_INTEGER(0);
    return zone && (mr_wall_time_to_instant(zone, wall, &out->integer) || too_large(expr, eval, "DATETIME_OVERFLOW"));
}

static bool bind_date_and_time(mr_binder *binder, mr_expr *call)
{
    static const mr_kind kinds[] = { MR_DATE, MR_TIME, MR_STRING };
    static const char *const wanted[] = { "a date", "a time of day", "a string" };
    for (uint32_t i = 0; i < call->arg_count; i++)
        if (call->args[i]->type->kind != kinds[i] && call->args[i]->type->kind != MR_VOID)
            return mr_bind_wrong_type(binder, call, i, wanted[i]);
    call->call = join_date_and_time;
    return bind_zones(binder, call);
}

static bool bind_make_timestamp(mr_binder *binder, mr_expr *call)
{
    uint32_t count = call->arg_count;
    bool takes_zone = call->type->kind == MR_TIMESTAMP;
    if (takes_zone ? count <= 3 : count == 2)
        return bind_date_and_time(binder, call);
    if (count != 6 && !(takes_zone && count == 7))
        return mr_node_wrong_count(binder, call, takes_zone ? "1, 2, 3, 6 or 7" : "2 or 6");
    for (uint32_t i = 0; i < count; i++)
        if (i != 5 && !mr_bind_param(binder, call, i, i < 5 ? MR_P_INT : MR_P_STRING))
            return false;
    call->call = make_timestamp;
    return bind_seconds(binder, call, 5, 16) && bind_zones(binder, call);
}

/* Fills in the fields that were left out with zeros. */
static bool bind_interval(mr_binder *binder, mr_expr *call)
{
    const mr_param *params = call->function->params;
    while (params[call->arg_count] != MR_P_END)
        mr_append_argument(binder, call, &mr_type_int, MR_INTEGER(0));
    return call->type->kind == MR_YEAR_MONTH || bind_seconds(binder, call, call->arg_count - 1, 18);
}

static mr_int128 time_of_fields(const mr_value *hours)
{
    return (mr_int128)hours[0].integer * MR_US_PER_HOUR + hours[1].integer * MR_US_PER_MINUTE + hours[2].decimal;
}

static bool make_interval(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t months = args[0].integer * 12 + args[1].integer, days = args[2].integer * 7 + args[3].integer;
    mr_int128 us = time_of_fields(&args[4]);
    if (months != (int32_t)months || days != (int32_t)days || us != (int64_t)us)
        return fail(expr, eval, out, "ARITHMETIC_OVERFLOW", "more than an interval can hold");
    return mr_give(out, (mr_value){ .calendar = { (int32_t)months, (int32_t)days, (int64_t)us } });
}

static bool make_day_time(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_int128 us = (mr_int128)args[0].integer * MR_US_PER_DAY + time_of_fields(&args[1]);
    return us == (int64_t)us ? mr_give(out, MR_INTEGER((int64_t)us))
                             : too_large(expr, eval, "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION");
}

static bool make_year_month(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t months = args[0].integer * 12 + args[1].integer;
    return months == (int32_t)months ? mr_give(out, MR_INTEGER(months))
                                     : too_large(expr, eval, "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION");
}

#define MAKES(type)                                                                                                    \
    .params = MR_PARAMS(MR_P_ANY), .flags = MR_FN_VARIADIC, .result = &(type), .bind = bind_make_timestamp

static const mr_function functions[] = {
    { .name = "from_utc_timestamp",
      .params = MR_PARAMS(MR_P_TIMESTAMP, MR_P_STRING),
      .result = &mr_type_timestamp,
      .call = from_utc,
      .bind = bind_zones,
      .usage = "from_utc_timestamp(time, zone)",
      .summary = "Moves a time from the clock of UTC to that of a zone.",
      .example = { "from_utc_timestamp('2024-01-15 12:00', 'Asia/Tokyo')", "2024-01-15 21:00:00" } },
    { .name = "to_utc_timestamp",
      .params = MR_PARAMS(MR_P_TIMESTAMP, MR_P_STRING),
      .result = &mr_type_timestamp,
      .call = to_utc,
      .bind = bind_zones,
      .usage = "to_utc_timestamp(time, zone)",
      .summary = "Moves a time from the clock of a zone to that of UTC.",
      .example = { "to_utc_timestamp('2024-01-15 12:00', 'Asia/Tokyo')", "2024-01-15 03:00:00" } },
    { .name = "convert_timezone",
      .params = MR_PARAMS(MR_P_STRING, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_timestamp_ntz,
      .call = convert_timezone,
      .bind = bind_convert_timezone,
      .usage = "convert_timezone([from, ]to, time)",
      .summary = "Moves a time from the clock of one zone, by default the session's, to that of another.",
      .example = { "convert_timezone('+01:00', '+03:00', '2024-01-15 12:00')", "2024-01-15 14:00:00" } },
    { .name = "make_date",
      .params = MR_PARAMS(MR_P_INT, MR_P_INT, MR_P_INT),
      .result = &mr_type_date,
      .call = make_date,
      .usage = "make_date(year, month, day)",
      .summary = "A date from its fields.",
      .example = { "make_date(2024, 2, 29)", "2024-02-29" } },
    { .name = "make_timestamp",
      .aliases = MR_ALIASES("make_timestamp_ltz"),
      MAKES(mr_type_timestamp),
      .usage = "make_timestamp(year, month, day, hour, minute, second[, zone])",
      .summary = "A timestamp from its fields, or from `(date[, time[, zone]])`.",
      .example = { "make_timestamp(2024, 8, 17, 10, 20, 30.5)", "2024-08-17 10:20:30.5" } },
    { .name = "try_make_timestamp",
      .aliases = MR_ALIASES("try_make_timestamp_ltz"),
      MAKES(mr_type_timestamp),
      .data = &lenient,
      .usage = "try_make_timestamp(year, month, day, hour, minute, second[, zone])",
      .summary = "As `make_timestamp`, but null for a time that does not exist.",
      .example = { "try_make_timestamp(2024, 2, 30, 0, 0, 0) IS NULL", "true" } },
    { .name = "make_timestamp_ntz",
      MAKES(mr_type_timestamp_ntz),
      .usage = "make_timestamp_ntz(year, month, day, hour, minute, second)",
      .summary = "A timestamp with no zone from its fields, or from `(date, time)`.",
      .example = { "make_timestamp_ntz(2024, 8, 17, 10, 20, 30)", "2024-08-17 10:20:30" } },
    { .name = "try_make_timestamp_ntz",
      MAKES(mr_type_timestamp_ntz),
      .data = &lenient,
      .usage = "try_make_timestamp_ntz(year, month, day, hour, minute, second)",
      .summary = "As `make_timestamp_ntz`, but null for a time that does not exist.",
      .example = { "try_make_timestamp_ntz(2024, 2, 30, 0, 0, 0) IS NULL", "true" } },
    { .name = "make_interval",
      .params = MR_PARAMS(MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_ANY),
      .optional = 7,
      .result = &mr_type_calendar,
      .call = make_interval,
      .bind = bind_interval,
      .usage = "make_interval([years, months, weeks, days, hours, minutes, seconds])",
      .summary = "An interval that may mix months and days. Fields may be left off the end.",
      .example = { "make_interval(0, 1, 1)", "1 months 7 days" } },
    { .name = "try_make_interval",
      .params = MR_PARAMS(MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_INT, MR_P_ANY),
      .optional = 6,
      .result = &mr_type_calendar,
      .call = make_interval,
      .bind = bind_interval,
      .data = &lenient,
      .usage = "try_make_interval(years[, months, weeks, days, hours, minutes, seconds])",
      .summary = "As `make_interval`, but null if it is too long.",
      .example = { "try_make_interval(2000000000) IS NULL", "true" } },
    { .name = "make_dt_interval",
      .params = MR_PARAMS(MR_P_INT, MR_P_INT, MR_P_INT, MR_P_ANY),
      .optional = 4,
      .result = &mr_type_day_time,
      .call = make_day_time,
      .bind = bind_interval,
      .usage = "make_dt_interval([days, hours, minutes, seconds])",
      .summary = "An interval of days and time.",
      .example = { "make_dt_interval(0, 25)", "INTERVAL '1 01:00:00' DAY TO SECOND" } },
    { .name = "make_ym_interval",
      .params = MR_PARAMS(MR_P_INT, MR_P_INT),
      .optional = 2,
      .result = &mr_type_year_month,
      .call = make_year_month,
      .bind = bind_interval,
      .usage = "make_ym_interval([years, months])",
      .summary = "An interval of years and months.",
      .example = { "make_ym_interval(0, 14)", "INTERVAL '1-2' YEAR TO MONTH" } },
};

const mr_function_family mr_date_make_functions = { "Dates and times", functions, MR_COUNT(functions) };
