/* recent(): a row is inserted at once, and retracted when the stream's time reaches its own plus the interval.
 *
 *   MR_SPACE_HEADS     the time of the key's oldest row │ how many rows have come │ the time of its timer
 *   MR_SPACE_WAITING   a row's time │ its number → its live columns
 *
 * A key's one timer is for its oldest row, and scans begin at that row, so no cost depends on how many are held. */
#include "rt/changes/change.h"
#include "rt/keyed/stage.h"
#include "rt/ops/spaces.h"
#include "rt/ops/stored_columns.h"
#include "rt/time/time_warnings.h"

typedef struct {
    int64_t oldest_us, arrivals, timer_us; /* The times are MR_TIME_END if there is no row. */
} head;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

/* The key serves only to keep a group's rows on one worker. A row whose key fails gets the empty key: a later filter
 * may drop the row, and otherwise the aggregate rejects it. */
static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    size_t start = key->size;
    if (mr_route_by(node->timed.keys, node->timed.key_count, row, ctx, key) != MR_ROUTE_SEND)
        key->size = start;
    return MR_ROUTE_SEND;
}

static head load(const mr_op *op, mr_ctx *ctx)
{
    head own = { MR_TIME_END, 0, MR_TIME_END };
    mr_bytes stored;
    if (mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &stored)) {
        own.oldest_us = mr_key_read_int(&stored);
        own.arrivals = mr_key_read_int(&stored);
        own.timer_us = mr_key_read_int(&stored);
    }
    return own;
}

static void store(const mr_op *op, head own, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    bool is_empty = own.oldest_us == MR_TIME_END;
    int64_t timer_us =
        is_empty ? MR_TIME_END : mr_add_saturating(own.oldest_us, node->timed.interval_us - node->timed.delay_us);
    if (timer_us != own.timer_us && own.timer_us != MR_TIME_END)
        mr_state_cancel_timer(op->state, &ctx->state, own.timer_us);
    if (timer_us != own.timer_us && timer_us != MR_TIME_END)
        mr_state_set_timer(op->state, &ctx->state, timer_us);
    if (is_empty) {
        mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
        return;
    }
    mr_buf packed = { .arena = &ctx->arena };
    mr_key_append_int(&packed, own.oldest_us);
    mr_key_append_int(&packed, own.arrivals);
    mr_key_append_int(&packed, timer_us);
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, mr_buf_bytes(&packed));
}

/* Rows of this time or earlier have left when the stream's time is `now_us`. */
static int64_t horizon_at(const mr_node *node, int64_t now_us)
{
    return mr_add_saturating(now_us, -node->timed.interval_us);
}

static int64_t stream_time_us(const mr_node *node, const mr_ctx *ctx)
{
    return ctx->watermark_us == MR_TIME_NONE ? MR_TIME_NONE
                                             : mr_add_saturating(ctx->watermark_us, node->timed.delay_us);
}

/* The stream's time once the row's record has raised it, as far as that is known. Or MR_TIME_NONE. */
static int64_t time_after_record_us(const mr_node *node, mr_ctx *ctx)
{
    if (!node->timed.takes_record_times || !ctx->origin.order_us || !ctx->origin.partition)
        return MR_TIME_NONE;
    int64_t record_us = mr_whole_ms(ctx->origin.order_us);
    if (node->timed.follows_records)
        return record_us;
    /* Another input may be behind. For a row that was held in a backlog, the stage's watermark shows that none is. */
    const mr_keyed_stage *stage = mr_keyed_stage_of(mr_keyed_fiber_of(ctx));
    int64_t watermark_us = MR_MIN(stage->inbox.watermark_us, mr_add_saturating(record_us, -stage->order.trail_us));
    return watermark_us == MR_TIME_NONE ? MR_TIME_NONE : mr_add_saturating(watermark_us, node->timed.delay_us);
}

static void retract_up_to(mr_op *op, head *own, int64_t horizon_us, mr_ctx *ctx)
{
    if (own->oldest_us > horizon_us || own->oldest_us == MR_TIME_END)
        return;
    const mr_node *node = op->node;
    mr_section rows = { op->state, ctx, MR_SPACE_WAITING };
    mr_value *row = mr_values_alloc(&ctx->arena, node->schema->field_count);
    mr_scan scan = mr_scan_from(&rows, MR_SEEK_AT_OR_AFTER, mr_subkey_number(ctx, MR_NO_SUBKEY, own->oldest_us));
    while (mr_scan_next(&scan)) {
        mr_bytes subkey = scan.at.subkey;
        own->oldest_us = mr_key_read_int(&subkey);
        if (own->oldest_us > horizon_us)
            return;
        mr_section_delete(&rows, scan.at.subkey);
        mr_unpack_columns(&scan.at.value, node->schema, node->live, &ctx->arena, row);
        mr_emit_change(op, row, NULL, ctx);
    }
    own->oldest_us = MR_TIME_END;
}

/* A record's rows arrive before the watermark that the record raises. So a row first retracts the rows of its key that
 * its record makes too old. Otherwise a count could pass a threshold for a moment. */
static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    mr_value time;
    mr_eval_begin(&ctx->eval, row);
    if (!mr_expr_eval(node->timed.time, &ctx->eval, &time)) {
        mr_reject(op, node->schema, row, ctx);
        return;
    }
    if (time.null) {
        mr_warn_of_null_time(node, node->timed.time, ctx);
        return;
    }
    int64_t now_us = MR_MAX(stream_time_us(node, ctx), time_after_record_us(node, ctx));
    int64_t horizon_us = horizon_at(node, now_us), time_us = MR_MIN(time.integer, MR_TIME_END - 1);
    if (time_us <= horizon_us)
        return;
    head own = load(op, ctx);
    retract_up_to(op, &own, horizon_us, ctx);
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_columns(&packed, node->schema, node->live, row);
    mr_state_put(op->state, &ctx->state, MR_SPACE_WAITING,
                 mr_subkey_number(ctx, mr_subkey_number(ctx, MR_NO_SUBKEY, time_us), own.arrivals++),
                 mr_buf_bytes(&packed));
    own.oldest_us = MR_MIN(own.oldest_us, time_us);
    store(op, own, ctx);
    mr_emit_change(op, NULL, row, ctx);
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    head own = load(op, ctx);
    if (own.timer_us != time_us)
        return;
    own.timer_us = MR_TIME_END;
    retract_up_to(op, &own, horizon_at(op->node, stream_time_us(op->node, ctx)), ctx);
    store(op, own, ctx);
}

const mr_op_class *mr_recent_class(const mr_node *node)
{
    static const mr_op_class class = { .create = create, .route = route, .on_row = on_row, .on_timer = on_timer };
    return &class;
}
