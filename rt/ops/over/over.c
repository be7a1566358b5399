/* OVER. Along a stream, a partition lasts, and its rows are emitted at once or when the watermark passes them; its one
 * timer is set for the next row to emit or to drop. Otherwise rows wait until their partition is complete: at a timer
 * if the watermark closes it, or at the end of a step, for which all partitions live under the empty key. */
#include "rt/ops/aggregate/windows.h"
#include "rt/ops/over/updates.h"
#include "rt/time/reorder.h"

static mr_op *over_create(const mr_node *node, const mr_op_env *env)
{
    mr_over *self = MR_NEW(mr_over);
    mr_over_layout_init(&self->layout, &self->arena, node);
    return &self->op;
}

static void over_destroy(mr_op *op)
{
    mr_arena_free(&((mr_over *)op)->arena);
}

/* A join emits a pair when its second row comes, so its output is not in order of either side's time. */
static void order_by_own_time(const mr_node *node, const mr_value *row, mr_ctx *ctx)
{
    mr_value time;
    mr_eval_begin(&ctx->eval, row);
    if (mr_expr_eval(node->over.order->expr, &ctx->eval, &time) && !time.null)
        ctx->origin.order_us = mr_order_of(time.integer);
}

static mr_route over_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    if (MR_UNLIKELY(node->over.join_lag_us))
        order_by_own_time(node, row, ctx);
    return mr_route_by(node->over.partition, node->over.partition_count, row, ctx, key);
}

static void reject(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_reject(op, op->node->inputs[0]->schema, row, ctx);
}

static mr_bytes get_head(const mr_op *op, mr_ctx *ctx)
{
    mr_bytes head;
    return mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &head) ? head : (mr_bytes){ 0 };
}

static void put_head(const mr_op *op, mr_ctx *ctx, mr_bytes head)
{
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, head);
}

static void delete_head(const mr_op *op, mr_ctx *ctx)
{
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
}

static void wake_by(mr_over_partition *partition, int64_t time_us)
{
    if (time_us >= partition->timer_us)
        return;
    partition->timer_us = time_us;
    mr_state_set_timer(partition->over->op.state, &partition->ctx->state, time_us);
}

/* False if the row has been rejected, or is late. */
static bool is_in_time(mr_op *op, const mr_expr *expr, int64_t time_us, const mr_value *row, mr_ctx *ctx)
{
    if (time_us == MR_TIME_END) {
        mr_error_set(&ctx->error, MR_FAULT_RECORD, expr->where,
                     "cannot place a row in OVER, since its event time is null");
        mr_error_hint(&ctx->error, "Leave such rows out with WHERE … IS NOT NULL.");
        reject(op, row, ctx);
        return false;
    }
    if (!mr_time_has_passed(time_us, ctx->watermark_us))
        return true;
    mr_late(op, row, time_us, ctx);
    return false;
}

/* NULL if the row has been rejected, or is late. */
static const mr_value *admit(mr_over_partition *partition, const mr_value *row, mr_value *time)
{
    mr_over *self = partition->over;
    const mr_node *node = self->op.node;
    const mr_value *record = mr_over_record(&self->layout, partition->ctx, row, partition->arrivals++, time);
    if (!record) {
        reject(&self->op, row, partition->ctx);
    } else if (node->over.watermarked) {
        if (!is_in_time(&self->op, node->over.order->expr, time->null ? MR_TIME_END : time->integer, row,
                        partition->ctx))
            return NULL;
        wake_by(partition, mr_add_saturating(time->integer, node->emit == MR_EMIT_CLOSED ? 0 : self->layout.back_us));
    }
    return record;
}

static void append_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_over_partition partition = mr_partition_open((mr_over *)op, ctx, get_head(op, ctx));
    mr_value time;
    const mr_value *record = admit(&partition, row, &time);
    if (!record)
        return;
    partition.newest_us = MR_MAX(partition.newest_us, time.integer);
    mr_partition_add_later(partition.over, ctx, MR_NO_SUBKEY, record);
    put_head(op, ctx, mr_partition_pack(&partition));
}

static void update_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_origin origin = ctx->origin;
    ctx->origin.follows_peer = ctx->origin.precedes_peer = false;
    mr_over_partition partition = mr_partition_open((mr_over *)op, ctx, get_head(op, ctx));
    mr_value time;
    const mr_value *record = admit(&partition, row, &time);
    if (!record && !origin.follows_peer)
        return;
    bool has_peers = origin.follows_peer || origin.precedes_peer;
    if (record && has_peers && !origin.is_correction)
        mr_over_wait_for_peers(&partition, record, time);
    if (origin.follows_peer && (!origin.precedes_peer || origin.is_correction))
        mr_over_emit_peers(&partition);
    if (record && origin.is_correction)
        mr_over_correct(&partition, record, time);
    else if (record && !has_peers)
        mr_over_update(&partition, record, time);
    put_head(op, ctx, mr_partition_pack(&partition));
}

static void emit_passed_rows(mr_over_partition *partition)
{
    mr_over *self = partition->over;
    mr_ctx *ctx = partition->ctx;
    mr_bytes open = mr_over_position_at(&self->layout, ctx, MR_INTEGER(mr_add_saturating(ctx->watermark_us, 1)));
    mr_partition_emit_waiting(partition, MR_NO_SUBKEY, open);
    mr_state_entry next;
    if (mr_state_seek(self->op.state, &ctx->state, MR_SPACE_WAITING, MR_SEEK_AT_OR_AFTER, open, &next))
        wake_by(partition, mr_key_read(&next.subkey, &mr_type_timestamp, &ctx->arena).integer);
}

static void stream_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_over *self = (mr_over *)op;
    mr_over_partition partition = mr_partition_open(self, ctx, get_head(op, ctx));
    if (!mr_time_has_passed(partition.timer_us, ctx->watermark_us))
        return;
    partition.timer_us = MR_TIME_END;
    if (op->node->emit == MR_EMIT_CLOSED)
        emit_passed_rows(&partition);
    int64_t quiet_us = mr_add_saturating(partition.newest_us, self->layout.back_us);
    if (!mr_time_has_passed(quiet_us, ctx->watermark_us)) {
        wake_by(&partition, quiet_us);
    } else if (self->layout.forgets) {
        mr_partition_clear(&partition);
        delete_head(op, ctx);
        return;
    }
    mr_partition_trim(&partition, ctx->watermark_us);
    put_head(op, ctx, mr_partition_pack(&partition));
}

/* Rows that wait for the watermark have not been emitted yet. */
static bool stream_forget(mr_op *op, mr_ctx *ctx)
{
    if (mr_state_seek(op->state, &ctx->state, MR_SPACE_WAITING, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY,
                      &(mr_state_entry){ 0 }))
        return false;
    mr_over_partition partition = mr_partition_open((mr_over *)op, ctx, get_head(op, ctx));
    mr_partition_clear(&partition);
    delete_head(op, ctx);
    return true;
}

/* Drops the rows that rank behind the top N. Returns the order keys of the Nth. */
static mr_bytes keep_top_n(mr_over *self, mr_ctx *ctx)
{
    mr_section waiting = { self->op.state, ctx, MR_SPACE_WAITING };
    mr_scan scan = mr_scan_all(&waiting);
    for (int count = 1; mr_scan_next(&scan); count++) {
        if (count > MR_OVER_TOP_N) {
            mr_section_delete(&waiting, scan.at.subkey);
        } else if (count == MR_OVER_TOP_N) {
            scan.kept = mr_over_peers(scan.at.subkey);
            scan.at.subkey = mr_subkey_join(ctx, scan.kept, MR_TIMELINE_END); /* Past its ties. */
        }
    }
    return scan.kept;
}

/* Stores a row until its partition is complete. The head entry has the count of stored rows, and then the last result
 * of keep_top_n. Returns how many rows came before, or -1 if this one is not stored. */
static int64_t hold_row(mr_over *self, mr_bytes prefix, const mr_value *row, mr_ctx *ctx)
{
    mr_bytes head = get_head(&self->op, ctx);
    int64_t arrivals = head.size ? mr_key_read_int(&head) : 0;
    mr_value unused;
    const mr_value *record = mr_over_record(&self->layout, ctx, row, arrivals, &unused);
    if (!record) {
        reject(&self->op, row, ctx);
        return -1;
    }
    if (head.size && mr_bytes_compare(mr_over_peers(record[MR_RECORD_POSITION].bytes), head) > 0)
        return -1;
    mr_partition_add_later(self, ctx, prefix, record);
    if (self->op.node->over.is_top_n && (arrivals + 1) % MR_OVER_TOP_N == 0)
        head = keep_top_n(self, ctx);
    put_head(&self->op, ctx, mr_subkey_join(ctx, mr_subkey_number(ctx, MR_NO_SUBKEY, arrivals + 1), head));
    return arrivals;
}

static void emit_partition(mr_over *self, mr_bytes prefix, mr_ctx *ctx)
{
    mr_over_partition partition = mr_partition_open(self, ctx, (mr_bytes){ 0 });
    mr_partition_emit_waiting(&partition, prefix, MR_TIMELINE_END);
    mr_partition_clear(&partition);
}

static void closing_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_expr *closes = op->node->over.closes;
    mr_value time;
    mr_eval_begin(&ctx->eval, row);
    if (!mr_expr_eval(closes, &ctx->eval, &time)) {
        reject(op, row, ctx);
        return;
    }
    int64_t closes_us = mr_closing_time(closes->type, &time);
    if (is_in_time(op, closes, closes_us, row, ctx) && hold_row((mr_over *)op, MR_NO_SUBKEY, row, ctx) == 0)
        mr_state_set_timer(op->state, &ctx->state, closes_us);
}

static void closing_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    emit_partition((mr_over *)op, MR_NO_SUBKEY, ctx);
    delete_head(op, ctx);
}

static void whole_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_buf prefix = { .arena = &ctx->arena };
    if (over_route(op->node, 0, row, ctx, &prefix) == MR_ROUTE_SEND)
        hold_row((mr_over *)op, mr_buf_bytes(&prefix), row, ctx);
    else
        reject(op, row, ctx);
}

static void whole_on_step_end(mr_op *op, mr_ctx *ctx)
{
    mr_section waiting = { op->state, ctx, MR_SPACE_WAITING };
    for (mr_scan scan = mr_scan_all(&waiting); mr_scan_next(&scan);) {
        mr_bytes position = mr_unpack_value(&scan.at.value, &mr_type_binary, &ctx->arena).bytes;
        mr_bytes prefix = { scan.at.subkey.data, scan.at.subkey.size - position.size };
        emit_partition((mr_over *)op, prefix, ctx);
        scan.at.subkey = mr_subkey_join(ctx, prefix, MR_TIMELINE_END);
    }
    delete_head(op, ctx);
}

const mr_op_class *mr_over_class(const mr_node *node)
{
    static const mr_op_class update = {
        over_create, over_route, update_on_row, stream_on_timer, .destroy = over_destroy, .forget = stream_forget,
    };
    static const mr_op_class append = {
        over_create, over_route, append_on_row, stream_on_timer, .destroy = over_destroy, .forget = stream_forget,
    };
    static const mr_op_class closing = {
        over_create, over_route, closing_on_row, closing_on_timer, .destroy = over_destroy,
    };
    static const mr_op_class whole = {
        over_create,
        .on_row = whole_on_row,
        .on_step_end = whole_on_step_end,
        .destroy = over_destroy,
    };
    if (node->emit == MR_EMIT_WHOLE)
        return &whole;
    if (node->over.closes)
        return &closing;
    return node->emit == MR_EMIT_UPDATES ? &update : &append;
}
