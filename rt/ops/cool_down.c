/* DISTINCT ON … WITHIN INTERVAL: a row passes, and later rows of its key are dropped until the interval ends. A key's
 * entry holds that end, and a timer then deletes the entry. */
#include "rt/changes/change.h"
#include "rt/ops/spaces.h"

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    return mr_route_by(node->timed.keys, node->timed.key_count, row, ctx, key);
}

/* Returns when the key's cool-down ends, or MR_TIME_NONE if it has none. */
static int64_t read_end(const mr_op *op, mr_ctx *ctx)
{
    mr_bytes entry;
    return mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &entry)
               ? mr_unpack_value(&entry, &mr_type_timestamp, &ctx->arena).integer
               : MR_TIME_NONE;
}

/* Returns the event time of the record that caused the row. A row that a timer made has no record, so its own event
 * time is used, if it has one. */
static int64_t event_time_us(const mr_node *node, const mr_value *row, mr_ctx *ctx)
{
    const mr_origin *origin = &ctx->origin;
    mr_value time;
    mr_eval_begin(&ctx->eval, row);
    if (!origin->partition && node->timed.time && mr_expr_eval(node->timed.time, &ctx->eval, &time) && !time.null)
        return time.integer;
    return origin->event_us ? origin->event_us : origin->order_us ? origin->order_us : MR_TIME_NONE + 1;
}

/* A cool-down drops no row as late, since that would lose an alert. A row that is behind the watermark takes the
 * watermark as its time. */
static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    int64_t time_us =
        MR_MAX(node->on_clock ? ctx->origin.arrival_us : event_time_us(node, row, ctx), ctx->watermark_us);
    int64_t end_us = read_end(op, ctx);
    if (time_us < end_us)
        return;
    if (end_us != MR_TIME_NONE)
        mr_state_cancel_timer(op->state, &ctx->state, end_us);
    end_us = mr_add_saturating(time_us, node->timed.interval_us);
    mr_buf entry = { .arena = &ctx->arena };
    mr_pack_value(&entry, &mr_type_timestamp, &MR_INTEGER(end_us));
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, mr_buf_bytes(&entry));
    mr_state_set_timer(op->state, &ctx->state, end_us);
    mr_emit(op, row, ctx);
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    if (after)
        on_row(op, after, ctx);
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    if (read_end(op, ctx) == time_us)
        mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
}

const mr_op_class *mr_cool_down_class(const mr_node *node)
{
    static const mr_op_class class = {
        .create = create, .route = route, .on_row = on_row, .on_change = on_change, .on_timer = on_timer
    };
    return &class;
}
