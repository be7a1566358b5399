/* LAST_ROW: turns upserts into retractions, by keeping each key's last row as its one entry. */
#include "rt/changes/change.h"
#include "rt/changes/rollback.h"
#include "rt/checkpoint/calls.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ops/spaces.h"
#include "rt/ttl.h"

typedef struct {
    mr_op op;
    mr_update_log *log; /* Or NULL. */
    mr_call_history history;
    mr_arena arena;
} last_row;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    last_row *self = MR_NEW(last_row);
    self->history = mr_calls_restore(node, &self->arena).history;
    return &self->op;
}

static void destroy(mr_op *op)
{
    mr_arena_free(&((last_row *)op)->arena);
}

static bool start(mr_op *op, mr_error *err)
{
    ((last_row *)op)->log = mr_update_log_of(op);
    return true;
}

static void log_update(mr_op *op, const mr_value *old, mr_bytes old_packed, bool deletes, mr_ctx *ctx)
{
    if (((last_row *)op)->log)
        mr_update_log_add(((last_row *)op)->log, old ? old_packed : (mr_bytes){ 0 }, deletes, ctx);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    for (uint32_t i = 0; node->by_key.mark_column >= 0 && i < node->by_key.key_count; i++) {
        const mr_expr *column = node->by_key.keys[i];
        if (!row[column->index].null)
            continue;
        mr_error_set(&ctx->error, MR_FAULT_RECORD, node->where,
                     "cannot apply a record whose primary key column \"%s\" is null", column->name);
        mr_error_hint(&ctx->error, "A tombstone must have the primary key in its message's key.");
        return MR_ROUTE_FAILED;
    }
    return mr_route_by(node->by_key.keys, node->by_key.key_count, row, ctx, key);
}

static const mr_value *get_row(mr_op *op, mr_bytes *packed, mr_ctx *ctx)
{
    if (!mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, packed))
        return NULL;
    if (MR_UNLIKELY(mr_history_has_edits(&((last_row *)op)->history)))
        *packed = mr_history_upgrade(&((last_row *)op)->history, *packed, &ctx->arena);
    return mr_unpack_row(&(mr_bytes){ packed->data, packed->size }, op->node->schema, &ctx->arena);
}

/* Fills in the columns that the change mark says are unchanged. NULL, with an error, if there is no old row to take
 * them from. */
static const mr_value *with_kept_columns(const mr_node *node, const mr_value *row, const mr_value *old, mr_bytes mark,
                                         mr_ctx *ctx)
{
    uint32_t count = node->schema->field_count;
    mr_value *merged = mr_arena_copy(&ctx->arena, row, count * sizeof *row);
    for (uint32_t i = 0; i < count && 1 + i < mark.size; i++) {
        if (!mark.data[1 + i] || !node->live[i])
            continue;
        if (!old) {
            mr_error_set(&ctx->error, MR_FAULT_RECORD, node->where,
                         "cannot keep the old value of column \"%s\", since no earlier record had this key",
                         node->schema->fields[i].name);
            mr_error_hint(&ctx->error,
                          "Have the connector take a snapshot, or set REPLICA IDENTITY FULL on the table.");
            return NULL;
        }
        merged[i] = old[i];
    }
    return merged;
}

static void replace(mr_op *op, const mr_value *old, mr_bytes old_packed, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_row(&packed, node->schema, node->live, row);
    log_update(op, old, old_packed, false, ctx);
    if (old && mr_bytes_equal(old_packed, mr_buf_bytes(&packed)))
        return;
    mr_bytes stored = mr_buf_bytes(&packed);
    if (MR_UNLIKELY(mr_history_has_edits(&((last_row *)op)->history)))
        stored = mr_history_stamp(&((last_row *)op)->history, stored, &ctx->arena);
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, stored);
    if (!old)
        mr_set_expiry(op, node->by_key.expires, row, ctx);
    mr_emit_change(op, old, row, ctx);
}

static void delete_row(mr_op *op, const mr_value *old, mr_bytes old_packed, mr_ctx *ctx)
{
    if (!old)
        return;
    log_update(op, old, old_packed, true, ctx);
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    mr_emit_change(op, old, NULL, ctx);
}

static mr_bytes get_packed(mr_op *op, mr_ctx *ctx)
{
    mr_bytes packed;
    return get_row(op, &packed, ctx) ? packed : (mr_bytes){ 0 };
}

static void set_packed(mr_op *op, mr_bytes row, mr_ctx *ctx)
{
    mr_bytes packed = { 0 };
    const mr_value *old = get_row(op, &packed, ctx);
    if (row.data)
        replace(op, old, packed, mr_unpack_row(&row, op->node->schema, &ctx->arena), ctx);
    else
        delete_row(op, old, packed, ctx);
}

static void on_poll(mr_op *op, mr_ctx *ctx)
{
    static const mr_table_rows rows = { get_packed, set_packed };
    if (((last_row *)op)->log)
        mr_update_log_roll_back(((last_row *)op)->log, op, &rows, ctx);
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    int column = node->by_key.mark_column;
    mr_bytes mark = column < 0 || row[column].null ? MR_BYTES("") : row[column].bytes, packed = { 0 };
    const mr_value *old = get_row(op, &packed, ctx);
    if (mark.size && *mark.data == MR_MARK_DELETE) {
        delete_row(op, old, packed, ctx);
        return;
    }
    const mr_value *whole = mark.size ? with_kept_columns(node, row, old, mark, ctx) : row;
    if (whole)
        replace(op, old, packed, whole, ctx);
    else
        mr_reject(op, node->schema, row, ctx);
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    if (!op->node->by_key.expires)
        return; /* The timer is one of state.ttl. */
    const mr_value *old = get_row(op, &(mr_bytes){ 0 }, ctx);
    if (old)
        mr_forget_change(op, old, ctx);
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
}

static bool forget(mr_op *op, mr_ctx *ctx)
{
    const mr_value *old = get_row(op, &(mr_bytes){ 0 }, ctx);
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    if (old)
        mr_expire_row(op, old, ctx);
    return true;
}

/* An aggregate with no keys has a row even if no record has reached it. */
static void on_step_end(mr_op *op, mr_ctx *ctx)
{
    if (!get_row(op, &(mr_bytes){ 0 }, ctx))
        replace(op, NULL, MR_BYTES(""), op->node->by_key.empty, ctx);
}

const mr_op_class *mr_last_row_class(const mr_node *node)
{
    static const mr_op_class class = { .create = create,
                                       .route = route,
                                       .on_row = on_row,
                                       .on_timer = on_timer,
                                       .on_step_end = on_step_end,
                                       .destroy = destroy,
                                       .start = start,
                                       .forget = forget,
                                       .on_poll = on_poll };
    return &class;
}
