/* expr/functions/date_text.c: dates and timestamps to and from text, by a datetime pattern. */
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/time/calendar.h"
#include "expr/types/coerce.h"

#define DEFAULT_PATTERN MR_TEXT(MR_BYTES("yyyy-MM-dd HH:mm:ss"))

static const bool lenient = true; /* The `data` of the try_ forms. */

static const void *compile_for_parsing(mr_arena *arena, mr_bytes text, mr_error *err)
{
    return mr_time_pattern_compile(arena, text, true, err);
}

static const void *compile_for_formatting(mr_arena *arena, mr_bytes text, mr_error *err)
{
    return mr_time_pattern_compile(arena, text, false, err);
}

static bool prepare_pattern(mr_binder *binder, mr_expr *call, const void *(*compile)(mr_arena *, mr_bytes, mr_error *))
{
    return binder->session->legacy_time_parser ? mr_time_refuse_legacy(call->where, binder->error)
                                               : mr_prepare_constant(binder, call, 1, compile);
}

/* Gives the call's type: either timestamp, a DATE, or a BIGINT of seconds. */
static bool parse(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_time_pattern *pattern = mr_prepared(expr, eval, args[1].bytes, compile_for_parsing);
    if (!pattern)
        return false;
    mr_kind kind = expr->type->kind;
    const mr_zone *zone = expr->session->zone;
    int64_t us;
    if (mr_time_pattern_parse(pattern, args[0].bytes, kind == MR_TIMESTAMP_NTZ ? expr->type : &mr_type_timestamp, zone,
                              &us))
        return mr_give(out, MR_INTEGER(kind == MR_DATE     ? mr_wall_time_at(zone, us).days
                                       : kind == MR_BIGINT ? us / MR_US_PER_SECOND
                                                           : us));
    if (expr->function->data == &lenient || !expr->session->ansi)
        return mr_give(out, MR_NULL);
    mr_eval_fail(eval, expr, "CANNOT_PARSE_TIMESTAMP", "cannot read %s as a time with the pattern %s",
                 mr_eval_quote(eval, &mr_type_string, &args[0]), mr_eval_quote(eval, &mr_type_string, &args[1]));
    return mr_error_hint(eval->error, "Use try_to_timestamp or try_to_date to get null instead.");
}

static bool is_time(const mr_type *type)
{
    return type->kind >= MR_DATE && type->kind <= MR_TIMESTAMP_NTZ;
}

static bool bind_conversion(mr_binder *binder, mr_expr *call)
{
    const mr_type *from = call->args[0]->type;
    bool has_pattern = call->arg_count == 2;
    bool counts_seconds = !has_pattern && call->type->kind == MR_TIMESTAMP && mr_type_is_number(from);
    if (!is_time(from) && !counts_seconds && !mr_bind_param(binder, call, 0, MR_P_STRING))
        return false;
    if (has_pattern && !is_time(from))
        return prepare_pattern(binder, call, compile_for_parsing);
    mr_cast_mode mode = call->function->data == &lenient ? MR_CAST_TRY : MR_CAST_EXPLICIT;
    return mr_node_become(call, mr_bind_cast(binder, call->args[0], call->type, mode, call->where));
}

static bool whole_seconds(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].integer / MR_US_PER_SECOND));
}

static bool bind_unix_timestamp(mr_binder *binder, mr_expr *call)
{
    if (!call->arg_count)
        return mr_node_become(call, MR_BIND(binder, "unix_seconds", call->where,
                                            mr_bind_call(binder, "current_timestamp", NULL, 0, call->where)));
    const mr_type *from = call->args[0]->type;
    if (is_time(from)) {
        call->arg_count = 1;
        call->call = whole_seconds;
        return mr_bind_param(binder, call, 0, MR_P_ANY_TIMESTAMP);
    }
    if (from->kind != MR_STRING && from->kind != MR_VOID)
        return mr_bind_wrong_type(binder, call, 0, "a string, a date or a timestamp");
    if (call->arg_count == 1)
        mr_append_argument(binder, call, &mr_type_string, DEFAULT_PATTERN);
    return prepare_pattern(binder, call, compile_for_parsing);
}

static bool format(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_time_pattern *pattern = mr_prepared(expr, eval, args[1].bytes, compile_for_formatting);
    if (!pattern)
        return false;
    int64_t us = args[0].integer;
    if (expr->args[0]->type->kind == MR_BIGINT && __builtin_mul_overflow(us, MR_US_PER_SECOND, &us))
        return mr_eval_fail(eval, expr, "DATETIME_OVERFLOW", "%" PRId64 " seconds is out of the range of TIMESTAMP",
                            args[0].integer);
    mr_buf text = { .arena = eval->arena };
    mr_time_pattern_format(pattern, &text, &mr_type_timestamp, us, expr->session->zone);
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool bind_format(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 1)
        mr_append_argument(binder, call, &mr_type_string, DEFAULT_PATTERN);
    return prepare_pattern(binder, call, compile_for_formatting);
}

static bool bind_name(mr_binder *binder, mr_expr *call)
{
    mr_append_argument(binder, call, &mr_type_string, MR_TEXT(mr_bytes_of(call->function->data)));
    return mr_coerce_arg(binder, call, 0, &mr_type_timestamp) && bind_format(binder, call);
}

static const mr_function functions[] = {
    { .name = "to_date",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_date,
      .call = parse,
      .bind = bind_conversion,
      .usage = "to_date(str[, pattern])",
      .summary = "Reads a date, by a pattern or as a cast does.",
      .example = { "to_date('17/08/2024', 'dd/MM/yyyy')", "2024-08-17" } },
    { .name = "try_to_date",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_date,
      .call = parse,
      .bind = bind_conversion,
      .data = &lenient,
      .usage = "try_to_date(str[, pattern])",
      .summary = "As `to_date`, but null for text that does not fit.",
      .example = { "try_to_date('2024-8-17')", "2024-08-17" } },
    { .name = "to_timestamp",
      .aliases = MR_ALIASES("to_timestamp_ltz"),
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_timestamp,
      .call = parse,
      .bind = bind_conversion,
      .usage = "to_timestamp(str[, pattern])",
      .summary = "Reads a timestamp, by a pattern or as a cast does.",
      .example = { "to_timestamp('17 Aug 24 3PM', 'd MMM yy ha')", "2024-08-17 15:00:00" } },
    { .name = "try_to_timestamp",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_timestamp,
      .call = parse,
      .bind = bind_conversion,
      .data = &lenient,
      .usage = "try_to_timestamp(str[, pattern])",
      .summary = "As `to_timestamp`, but null for text that does not fit.",
      .example = { "try_to_timestamp('soon') IS NULL", "true" } },
    { .name = "to_timestamp_ntz",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_timestamp_ntz,
      .call = parse,
      .bind = bind_conversion,
      .usage = "to_timestamp_ntz(str[, pattern])",
      .summary = "Reads a timestamp as it is written, leaving out any zone.",
      .example = { "to_timestamp_ntz('2024-08-17T10:20:30+09:00')", "2024-08-17 10:20:30" } },
    { .name = "unix_timestamp",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 2,
      .result = &mr_type_bigint,
      .call = parse,
      .bind = bind_unix_timestamp,
      .usage = "unix_timestamp([time[, pattern]])",
      .summary =
          "Seconds since 1970, of the current time by default. A string is read as `yyyy-MM-dd HH:mm:ss` by default.",
      .example = { "unix_timestamp('1970-01-01 00:01:00')", "60" } },
    { .name = "to_unix_timestamp",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_bigint,
      .call = parse,
      .bind = bind_unix_timestamp,
      .usage = "to_unix_timestamp(time[, pattern])",
      .summary = "As `unix_timestamp`.",
      .example = { "to_unix_timestamp('00:02', 'HH:mm')", "120" } },
    { .name = "date_format",
      .params = MR_PARAMS(MR_P_TIMESTAMP, MR_P_STRING),
      .result = &mr_type_string,
      .call = format,
      .bind = bind_format,
      .usage = "date_format(time, pattern)",
      .summary = "Writes a date or timestamp by a pattern.",
      .example = { "date_format('2024-08-17', 'EEE d MMM')", "Sat 17 Aug" } },
    { .name = "from_unixtime",
      .params = MR_PARAMS(MR_P_BIGINT, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = format,
      .bind = bind_format,
      .usage = "from_unixtime(seconds[, pattern])",
      .summary = "Writes seconds since 1970 as a time.",
      .example = { "from_unixtime(60)", "1970-01-01 00:01:00" } },
    { .name = "dayname",
      .params = MR_PARAMS(MR_P_DATE),
      .result = &mr_type_string,
      .call = format,
      .bind = bind_name,
      .data = "EEE",
      .usage = "dayname(date)",
      .summary = "The day of the week in three letters.",
      .example = { "dayname('2024-08-17')", "Sat" } },
    { .name = "monthname",
      .params = MR_PARAMS(MR_P_DATE),
      .result = &mr_type_string,
      .call = format,
      .bind = bind_name,
      .data = "MMM",
      .usage = "monthname(date)",
      .summary = "The month in three letters.",
      .example = { "monthname('2024-08-17')", "Aug" } },
};

const mr_function_family mr_date_text_functions = { "Dates and times", functions, MR_COUNT(functions) };
