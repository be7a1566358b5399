/* CHANGES: turns retractions into one row for each key that has changed, for an upsert sink or for changes().
 *
 * If a record, or a step upstream, changes each key in one piece, that is all, and there is no state. Otherwise a key
 * may pass through having no row, or two, while a record is on its way. Then the key's entry lists its rows, oldest
 * first, each after its size, and the operator waits for the end of the step to compare the newest with the one that it
 * last gave. */
#include "base/varint.h"
#include "rt/changes/change.h"
#include "rt/changes/held_upserts.h"
#include "rt/changes/undo_log.h"
#include "rt/checkpoint/calls.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ops/changing/queued.h"
#include "rt/ops/changing/touched.h"
#include "rt/ops/spaces.h"

typedef struct {
    mr_op op;
    mr_touched touched; /* The keys that have changed in this step, and their newest rows. */
    mr_queued_changes queued;
    mr_undo_log *undo;     /* Or NULL. */
    mr_held_upserts *held; /* Or NULL. */
    mr_call_history history;
    mr_arena arena;
} changes_op;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    changes_op *self = MR_NEW(changes_op);
    self->history = mr_calls_restore(node, &self->arena).history;
    return &self->op;
}

static bool start(mr_op *op, mr_error *err)
{
    changes_op *self = (changes_op *)op;
    mr_queued_changes_init(&self->queued, op);
    self->held = mr_held_upserts_open(op);
    return mr_undo_log_open(op, &self->undo, err);
}

static void on_poll(mr_op *op, mr_ctx *ctx)
{
    changes_op *self = (changes_op *)op;
    if (self->held)
        mr_held_upserts_write_committed(self->held, ctx);
}

static void on_checkpoint(mr_op *op, uint64_t store_epoch, mr_ctx *ctx)
{
    changes_op *self = (changes_op *)op;
    if (self->undo)
        mr_undo_log_pass_barrier(self->undo, store_epoch, ctx);
    if (self->held)
        mr_held_upserts_pass_barrier(self->held, store_epoch, ctx);
}

static void destroy(mr_op *op)
{
    changes_op *self = (changes_op *)op;
    mr_touched_free(&self->touched);
    mr_arena_free(&self->arena);
    if (self->undo)
        mr_undo_log_close(self->undo);
    if (self->held)
        mr_held_upserts_close(self->held);
    mr_queued_changes_free(&self->queued);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    return mr_route_by(node->by_key.keys, node->by_key.key_count, row, ctx, key);
}

static void emit(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    changes_op *self = (changes_op *)op;
    const mr_value *row = after ? after : before;
    if (op->node->steps == MR_STEPS_NONE) /* A version of the query that had steps here may have left an entry. */
        mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    uint32_t count = op->node->inputs[0]->schema->field_count;
    if (self->held) {
        mr_held_upserts_add(self->held, before, after, ctx);
        return;
    }
    if (self->undo)
        mr_undo_log_add(self->undo, before ? before : after, before, ctx);
    if (op->node->schema->field_count == count) {
        ctx->is_delete = !after;
        mr_emit(op, row, ctx);
        ctx->is_delete = false;
        return;
    }
    ctx->origin.is_part = false; /* A row of a stream stands by itself. */
    mr_value *out = mr_values_alloc(&ctx->arena, count + 1);
    mr_copy(out, row, count * sizeof *row);
    out[count] = MR_TEXT(!after ? MR_BYTES("delete") : before ? MR_BYTES("update") : MR_BYTES("insert"));
    mr_emit(op, out, ctx);
}

static void emit_or_queue(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    if (!mr_queue_change(&((changes_op *)op)->queued, before, after, ctx))
        emit(op, before, after, ctx);
}

static void emit_queued(mr_op *op, mr_ctx *ctx)
{
    mr_queued_changes_emit(&((changes_op *)op)->queued, emit, ctx);
}

static mr_bytes pack(const mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_buf_reserve(&packed, 0);
    if (MR_UNLIKELY(mr_history_has_edits(&((changes_op *)op)->history)))
        mr_history_begin_row(&((changes_op *)op)->history, &packed);
    mr_pack_row(&packed, op->node->inputs[0]->schema, NULL, row);
    return mr_buf_bytes(&packed);
}

static mr_bytes list_row(mr_buf *rows, mr_bytes row)
{
    mr_varint_append(rows, row.size);
    mr_buf_append(rows, row.data, row.size);
    return row;
}

/* Returns the stored row that a retraction removes: an equal one, or else one from before the query was edited. Such a
 * row is retracted with other columns than it was stored with, so it cannot be equal. */
static mr_bytes find_going_row(const mr_call_history *history, mr_bytes stored, mr_bytes going)
{
    mr_bytes row, earlier = going;
    for (uint64_t size; mr_varint_read(&stored, &size) && mr_bytes_read(&stored, size, &row);) {
        if (mr_bytes_equal(row, going))
            return going;
        earlier = earlier.data == going.data && !mr_history_is_latest(history, row) ? row : earlier;
    }
    return earlier;
}

static void note_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    mr_section heads = { op->state, ctx, MR_SPACE_HEADS };
    mr_bytes stored = { 0 }, going = before ? pack(op, before, ctx) : (mr_bytes){ 0 }, given = { 0 }, newest = { 0 };
    bool is_known = mr_section_get(&heads, MR_NO_SUBKEY, &stored);
    if (MR_UNLIKELY(mr_history_has_edits(&((changes_op *)op)->history)) && is_known && before)
        going = find_going_row(&((changes_op *)op)->history, stored, going);
    mr_buf rows = { .arena = &ctx->arena };
    for (uint64_t size; is_known && mr_varint_read(&stored, &size) && mr_bytes_read(&stored, size, &given);) {
        if (going.data && mr_bytes_equal(given, going))
            going.data = NULL;
        else
            newest = list_row(&rows, given);
    }
    if (!is_known && op->node->changes == MR_UPSERTS) /* A version of the query that kept no entry gave this row. */
        given = going;
    if (after)
        newest = list_row(&rows, pack(op, after, ctx));
    if (newest.data)
        mr_section_put(&heads, MR_NO_SUBKEY, mr_buf_bytes(&rows));
    else
        mr_section_delete(&heads, MR_NO_SUBKEY);
    if (after && !is_known)
        mr_set_expiry(op, op->node->by_key.expires, after, ctx);

    mr_touched_key *entry = mr_touched_add(&((changes_op *)op)->touched, ctx->state.key, given);
    entry->has_row = newest.data;
    entry->origin = ctx->origin;
    entry->row.size = 0;
    mr_buf_append(&entry->row, newest.data, newest.size);
}

static const mr_value *unpack(const mr_op *op, mr_bytes packed, mr_ctx *ctx)
{
    if (MR_UNLIKELY(mr_history_has_edits(&((changes_op *)op)->history)) && packed.data)
        packed = mr_history_upgrade(&((changes_op *)op)->history, packed, &ctx->arena);
    return packed.data ? mr_unpack_row(&packed, op->node->inputs[0]->schema, &ctx->arena) : NULL;
}

static void emit_if_changed(mr_op *op, const mr_touched_key *entry, mr_ctx *ctx)
{
    mr_bytes row = entry->has_row ? mr_buf_bytes(&entry->row) : (mr_bytes){ 0 };
    if (!entry->given.data != !row.data || !mr_bytes_equal(row, entry->given))
        emit(op, unpack(op, entry->given, ctx), unpack(op, row, ctx), ctx);
}

static void emit_touched(mr_op *op, mr_ctx *ctx)
{
    mr_touched_drain(&((changes_op *)op)->touched, emit_if_changed, op, ctx);
}

/* Every CHANGES has this hook, since a checkpoint of an earlier version of the query may have timers. */
static void forget_key(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
}

const mr_op_class *mr_changes_class(const mr_node *node)
{
    static const mr_op_class at_once = { .create = create,
                                         .route = route,
                                         .on_row = mr_on_insert,
                                         .on_change = emit_or_queue,
                                         .on_step_end = emit_queued,
                                         .on_timer = forget_key,
                                         .on_checkpoint = on_checkpoint,
                                         .on_poll = on_poll,
                                         .start = start,
                                         .destroy = destroy };
    static const mr_op_class by_steps = { .create = create,
                                          .route = route,
                                          .on_row = mr_on_insert,
                                          .on_change = note_change,
                                          .on_timer = forget_key,
                                          .on_step_end = emit_touched,
                                          .on_checkpoint = on_checkpoint,
                                          .on_poll = on_poll,
                                          .start = start,
                                          .destroy = destroy };
    return node->steps == MR_STEPS_WHOLE ? &by_steps : &at_once;
}
