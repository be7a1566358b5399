#include "rt/ops/aggregate/windows.h"

bool mr_window_out_of_range(const mr_expr *where, mr_ctx *ctx)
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
           mr_window_out_of_range(time, ctx);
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
