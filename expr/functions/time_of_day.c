/* expr/functions/time_of_day.c: the functions that make and measure values of the TIME type. */
#include "expr/time/time_of_day.h"

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"
#include "expr/types/coerce.h"

static const bool lenient = true; /* The `data` of the try_ form. */

static const void *compile_pattern(mr_arena *arena, mr_bytes text, mr_error *err)
{
    return mr_time_pattern_compile(arena, text, true, err);
}

static bool to_time(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t us;
    if (expr->arg_count == 2) {
        const mr_time_pattern *pattern = mr_prepared(expr, eval, args[1].bytes, compile_pattern);
        if (!pattern)
            return false;
        if (mr_time_pattern_parse(pattern, args[0].bytes, &mr_type_timestamp_ntz, mr_zone_utc(), &us))
            return mr_give(out, MR_INTEGER(mr_floor_mod(us, MR_US_PER_DAY)));
    } else if (mr_time_parse(args[0].bytes, expr->type, NULL, out)) {
        return true;
    }
    if (expr->function->data == &lenient)
        return mr_give(out, MR_NULL);
    mr_eval_fail(eval, expr, "CANNOT_PARSE_TIME", "cannot read %s as a time of day",
                 mr_eval_quote(eval, &mr_type_string, &args[0]));
    return mr_error_hint(eval->error, "Use try_to_time to get null instead.");
}

static bool bind_to_time(mr_binder *binder, mr_expr *call)
{
    return call->arg_count == 1 || mr_prepare_constant(binder, call, 1, compile_pattern);
}

static bool make_time(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t hour = args[0].integer, minute = args[1].integer, us = (int64_t)args[2].decimal;
    if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || us < 0 || us >= MR_US_PER_MINUTE)
        return mr_eval_fail(eval, expr, "DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION",
                            "\"make_time\" was given a time of day that does not exist");
    return mr_give(out, MR_INTEGER(hour * MR_US_PER_HOUR + minute * MR_US_PER_MINUTE + us));
}

static bool bind_make_time(mr_binder *binder, mr_expr *call)
{
    return (call->args[2]->type->kind == MR_STRING || mr_bind_param(binder, call, 2, MR_P_NUMBER)) &&
           mr_coerce_arg(binder, call, 2, mr_type_decimal(binder->arena, 16, MR_TIME_DIGITS));
}

/* Gives the unit's length in microseconds. */
static const void *find_unit(mr_arena *arena, mr_bytes name, mr_error *err)
{
    static const struct {
        const char *name;
        int64_t us;
    } units[] = { { "HOUR", MR_US_PER_HOUR },
                  { "MINUTE", MR_US_PER_MINUTE },
                  { "SECOND", MR_US_PER_SECOND },
                  { "MILLISECOND", MR_US_PER_MS },
                  { "MICROSECOND", 1 } };
    for (size_t i = 0; i < MR_COUNT(units); i++)
        if (mr_bytes_among(name, units[i].name))
            return &units[i].us;
    mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_PARAMETER_VALUE.TIME_UNIT",
                   "the unit must be HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND");
    return NULL;
}

static bool time_trunc(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const int64_t *unit_us = mr_prepared(expr, eval, args[0].bytes, find_unit);
    return unit_us && mr_give(out, MR_INTEGER(args[1].integer - args[1].integer % *unit_us));
}

static bool time_diff(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const int64_t *unit_us = mr_prepared(expr, eval, args[0].bytes, find_unit);
    return unit_us && mr_give(out, MR_INTEGER((args[2].integer - args[1].integer) / *unit_us));
}

static bool bind_unit(mr_binder *binder, mr_expr *call)
{
    call->type = call->type ? call->type : call->args[1]->type;
    return mr_prepare_constant(binder, call, 0, find_unit);
}

static bool read_clock(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    int64_t day_us = mr_wall_time_at(expr->session->zone, eval->now_us).day_us;
    return mr_give(out, MR_INTEGER(mr_time_of_day_truncate(expr->type, day_us)));
}

static bool bind_current_time(mr_binder *binder, mr_expr *call)
{
    if (!call->arg_count)
        return true;
    if (!mr_node_need_constant(binder, call, 0))
        return false;
    mr_value digits = call->args[0]->constant;
    if (digits.null || digits.integer < 0 || digits.integer > MR_TIME_DIGITS)
        return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                            "the precision of \"current_time\" must be from 0 to %d", MR_TIME_DIGITS);
    call->type = mr_type_time_of(binder->arena, (int)digits.integer);
    return true;
}

// clang-format off
static const mr_function functions[] = {
    { .name = "to_time", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .optional = 1, .result = &mr_type_time,
      .call = to_time, .bind = bind_to_time, .usage = "to_time(str[, pattern])",
      .summary = "Reads a time of day, by a pattern or as a cast does.",
      .example = { "to_time('3:04 PM', 'h:mm a')", "15:04:00" } },
    { .name = "try_to_time", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .optional = 1, .result = &mr_type_time,
      .call = to_time, .bind = bind_to_time, .data = &lenient, .usage = "try_to_time(str[, pattern])",
      .summary = "As `to_time`, but null for text that does not fit.",
      .example = { "try_to_time('noon') IS NULL", "true" } },
    { .name = "make_time", .params = MR_PARAMS(MR_P_INT, MR_P_INT, MR_P_ANY), .result = &mr_type_time,
      .call = make_time, .bind = bind_make_time, .usage = "make_time(hour, minute, second)",
      .summary = "A time of day from its fields.", .example = { "make_time(6, 30, 45.5)", "06:30:45.5" } },
    { .name = "time_trunc", .params = MR_PARAMS(MR_P_STRING, MR_P_TIME), .call = time_trunc, .bind = bind_unit,
      .usage = "time_trunc(unit, time)",
      .summary = "Cuts a time of day to its HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND.",
      .example = { "time_trunc('HOUR', TIME '10:20:30')", "10:00:00" } },
    { .name = "time_diff", .params = MR_PARAMS(MR_P_STRING, MR_P_TIME, MR_P_TIME), .result = &mr_type_bigint,
      .call = time_diff, .bind = bind_unit, .usage = "time_diff(unit, start, end)",
      .summary = "The whole units from one time of day to another.",
      .example = { "time_diff('MINUTE', TIME '09:00', TIME '10:20:30')", "80" } },
    { .name = "current_time", .params = MR_PARAMS(MR_P_INT), .optional = 1, .result = &mr_type_time,
      .eval = read_clock, .bind = bind_current_time, .flags = MR_FN_CLOCK, .usage = "current_time([precision])",
      .summary = "The time of day of `current_timestamp()` in the session's zone.", .example = { "current_time()" } },
};
// clang-format on

const mr_function_family mr_time_of_day_functions = { "Dates and times", functions, MR_COUNT(functions) };
