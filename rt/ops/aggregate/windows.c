#include "rt/ops/aggregate/windows.h"

#include "expr/time/time.h"

static bool out_of_range(const mr_expr *where, mr_ctx *ctx)
{
    return mr_eval_fail(&ctx->eval, where, "DATETIME_OVERFLOW",
                        "this row's window lies outside the range of TIMESTAMP");
}

bool mr_window_time(const mr_window *window, const mr_expr *time, mr_ctx *ctx, mr_value *out)
{
    if (!mr_expr_eval(time, &ctx->eval, out))
        return false;
    mr_int128 reach = 4 * (mr_int128)window->size_us + 1;
    return out->null || (out->integer - reach > INT64_MIN && out->integer + reach < INT64_MAX) ||
           out_of_range(time, ctx);
}

bool mr_session_end(const mr_window *window, int64_t time_us, mr_ctx *ctx, int64_t *end_us)
{
    const mr_expr *gap = window->gap;
    mr_value given, length;
    *end_us = time_us;
    if (!mr_expr_eval(gap, &ctx->eval, &given))
        return false;
    length = gap->type->kind == MR_DAY_TIME ? (mr_value){ .calendar.us = given.integer } : given;
    if (given.null || (gap->type->kind == MR_STRING && !mr_interval_parse(given.bytes, &length)))
        return true;
    if (length.calendar.months)
        return mr_eval_fail(&ctx->eval, gap, NULL, "a session's gap cannot be given in months or years");
    mr_int128 days_us = (mr_int128)length.calendar.days * MR_US_PER_DAY, end = time_us + days_us + length.calendar.us;
    if (end >= INT64_MAX)
        return out_of_range(gap, ctx);
    *end_us = (int64_t)MR_MAX(end, time_us);
    return true;
}

mr_value mr_window_value(mr_ctx *ctx, int64_t start_us, int64_t end_us)
{
    mr_value *bounds = mr_values_alloc(&ctx->arena, 2);
    bounds[0] = MR_INTEGER(start_us);
    bounds[1] = MR_INTEGER(end_us);
    return MR_LIST(bounds, 2);
}

int64_t mr_closing_time(const mr_type *type, const mr_value *value)
{
    if (!value->null && type->kind == MR_STRUCT)
        value = &value->list.items[1];
    return value->null ? MR_TIME_END : value->integer;
}
