/* A group is one key. Stored format:
 *
 *   MR_SPACE_HEADS     the results last emitted, as a packed row │ the counts of `head` │ the calls' slots
 *   MR_SPACE_WAITING   a rejected row, packed │ a serial number → the row that stands in for it, if any
 *
 * A change that makes a result fail, as by an overflow, is undone. Its sender still takes the new row to be there, and
 * will retract it one day, so the group remembers what that must then take back. A delete cannot be undone, since
 * nothing would ever take its row back: the group keeps its last result, and takes every change until it has one again.
 *
 * If the node has steps, a group is emitted once at the end of each, so that no passing result shows. */
#include "rt/ops/aggregate/changing.h"

#include "rt/changes/change.h"
#include "rt/checkpoint/calls.h"
#include "rt/ops/aggregate/added_calls.h"
#include "rt/ops/aggregate/aggregates.h"
#include "rt/ops/aggregate/retractable.h"
#include "rt/ops/bundle.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ttl.h"

enum { ROWS, REJECTED_ROWS, SERIAL, FLAGS, COUNTS = MR_CHANGING_GROUP_COUNTS };
/* The bits above the flags hold the group's index in `pending`. */
enum { IS_EMITTED = 1, IS_FAILING = 2, IS_PENDING = 4, PENDING_SHIFT = 3 };

typedef struct {
    mr_key key;
    mr_origin origin;
} pending_group;

typedef struct {
    mr_op op;
    mr_arena arena, step_arena;
    mr_retractable_calls calls;
    mr_edited_calls edited;
    mr_type results;
    pending_group *pending; /* The groups that the open step has changed. */
    uint32_t pending_count;
    bool has_emitted_only_group;
} changing_groups;

typedef struct {
    changing_groups *op;
    mr_retractable_group group;
    mr_bytes emitted;
    int64_t counts[COUNTS];
} head;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    changing_groups *self = MR_NEW(changing_groups);
    self->edited = mr_calls_restore(node, &self->arena);
    mr_retractable_calls_init(&self->calls, &self->arena, node->aggregate.calls, self->edited.numbers,
                              node->aggregate.call_count, node->aggregate.expires != NULL);
    self->results = (mr_type){ MR_STRUCT, .fields = node->schema->fields + node->aggregate.key_count,
                               .field_count = node->aggregate.call_count };
    return &self->op;
}

static void destroy(mr_op *op)
{
    mr_arena_free(&((changing_groups *)op)->arena);
    mr_arena_free(&((changing_groups *)op)->step_arena);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    mr_eval_begin(&ctx->eval, row);
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        mr_value value;
        if (!mr_expr_eval(node->aggregate.keys[i].expr, &ctx->eval, &value))
            return MR_ROUTE_FAILED;
        mr_key_append(key, node->schema->fields[i].type, &value);
    }
    mr_eval_begin(&ctx->eval, row);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        if (!mr_retractable_try_call(&node->aggregate.calls[i], ctx) && !mr_call_was_added(node, i, ctx))
            return MR_ROUTE_FAILED;
    return MR_ROUTE_SEND;
}

static mr_bytes pack(mr_ctx *ctx, const mr_type *schema, const bool *live, const mr_value *row)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_row(&packed, schema, live, row);
    return mr_buf_bytes(&packed);
}

static head load(changing_groups *self, mr_ctx *ctx)
{
    head loaded = { self, { &self->calls, self->op.state, ctx } };
    mr_bytes stored;
    if (!mr_state_get(self->op.state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &stored)) {
        loaded.emitted = pack(ctx, &self->results, NULL, mr_nulls(ctx, self->results.field_count));
        loaded.group.slots = mr_nulls(ctx, self->calls.slots.field_count);
        return loaded;
    }
    if (MR_UNLIKELY(mr_history_has_edits(&self->edited.history)))
        stored = mr_history_upgrade(&self->edited.history, stored, &ctx->arena);
    loaded.emitted = stored;
    mr_unpack_row(&stored, &self->results, &ctx->arena);
    loaded.emitted.size -= stored.size;
    for (int i = 0; i < COUNTS; i++)
        loaded.counts[i] = mr_unpack_value(&stored, &mr_type_bigint, &ctx->arena).integer;
    loaded.group.slots = mr_unpack_row(&stored, &self->calls.slots, &ctx->arena);
    return loaded;
}

static void store(const head *self)
{
    mr_ctx *ctx = self->group.ctx;
    mr_retractable_store_entries(&self->group);
    if (!self->counts[ROWS] && !self->counts[REJECTED_ROWS] && !(self->counts[FLAGS] & (IS_EMITTED | IS_PENDING))) {
        mr_state_delete(self->group.state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
        return;
    }
    mr_buf packed = { .arena = &ctx->arena };
    if (MR_UNLIKELY(mr_history_has_edits(&self->op->edited.history)))
        mr_history_begin_row(&self->op->edited.history, &packed);
    mr_buf_append(&packed, self->emitted.data, self->emitted.size);
    for (int i = 0; i < COUNTS; i++)
        mr_pack_value(&packed, &mr_type_bigint, &MR_INTEGER(self->counts[i]));
    mr_pack_row(&packed, &self->op->calls.slots, NULL, self->group.slots);
    mr_state_put(self->group.state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, mr_buf_bytes(&packed));
}

static mr_section rejections_of(const head *self, const mr_value *row)
{
    const mr_node *input = self->op->op.node->inputs[0];
    return (mr_section){ self->group.state, self->group.ctx, MR_SPACE_WAITING,
                         pack(self->group.ctx, input->schema, input->live, row) };
}

static void remember_rejection(head *self, const mr_value *rejected, const mr_value *stand_in)
{
    mr_ctx *ctx = self->group.ctx;
    mr_section rejections = rejections_of(self, rejected);
    mr_section_put(&rejections, mr_subkey_number(ctx, MR_NO_SUBKEY, self->counts[SERIAL]++),
                   stand_in ? rejections_of(self, stand_in).prefix : MR_BYTES(""));
    self->counts[REJECTED_ROWS]++;
}

/* Returns the row that the group holds in place of one that is retracted, or NULL. */
static const mr_value *take_stand_in(head *self, const mr_value *retracted)
{
    mr_section rejections = rejections_of(self, retracted);
    mr_state_entry entry;
    if (!mr_section_seek(&rejections, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY, &entry))
        return retracted;
    mr_section_delete(&rejections, entry.subkey);
    self->counts[REJECTED_ROWS]--;
    const mr_type *schema = self->op->op.node->inputs[0]->schema;
    return entry.value.size ? mr_unpack_row(&entry.value, schema, &self->group.ctx->arena) : NULL;
}

/* The group's keys, and then these results or nulls. */
static mr_value *output_row(const head *self, const mr_value *results)
{
    const mr_node *node = self->op->op.node;
    mr_ctx *ctx = self->group.ctx;
    mr_value *out = mr_nulls(ctx, node->schema->field_count);
    mr_bytes key = ctx->state.key.bytes;
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        out[i] = mr_key_read(&key, node->schema->fields[i].type, &ctx->arena);
    if (results)
        mr_copy(out + node->aggregate.key_count, results, node->aggregate.call_count * sizeof *out);
    return out;
}

/* Stores the group, and emits what has changed. `results` is NULL if they have failed. */
static void publish(head *self, const mr_value *results)
{
    mr_op *op = &self->op->op;
    mr_ctx *ctx = self->group.ctx;
    int64_t *flags = &self->counts[FLAGS];
    if (!results) {
        *flags |= IS_FAILING;
        store(self);
        mr_reject(op, op->node->schema, output_row(self, NULL), ctx);
        return;
    }
    bool was_there = *flags & IS_EMITTED, is_there = self->counts[ROWS] || !op->node->aggregate.key_count;
    mr_bytes old = self->emitted;
    self->emitted = pack(ctx, &self->op->results, NULL, results);
    *flags = is_there ? IS_EMITTED : 0;
    store(self);
    if (was_there == is_there && (!is_there || mr_bytes_equal(old, self->emitted)))
        return;
    mr_emit_change(op, was_there ? output_row(self, mr_unpack_row(&old, &self->op->results, &ctx->arena)) : NULL,
                   is_there ? output_row(self, results) : NULL, ctx);
}

static void publish_pending(changing_groups *self, mr_ctx *ctx)
{
    head group = load(self, ctx);
    mr_value *results = mr_values_alloc(&ctx->arena, self->results.field_count + 1);
    group.counts[FLAGS] &= IS_EMITTED | IS_FAILING;
    publish(&group, mr_retractable_results(&group.group, results) ? results : NULL);
}

static void forget_pending(changing_groups *self)
{
    mr_arena_reset(&self->step_arena);
    self->pending = NULL;
    self->pending_count = 0;
}

/* No other call is under way, so this one may take any key. */
static void on_step_end(mr_op *op, mr_ctx *ctx)
{
    changing_groups *self = (changing_groups *)op;
    if (!op->node->aggregate.key_count && !self->has_emitted_only_group && !self->pending_count)
        publish_pending(self, ctx);
    self->has_emitted_only_group = true;
    mr_key key = ctx->state.key;
    mr_laps laps = mr_laps_begin(ctx);
    for (uint32_t i = 0; i < self->pending_count; i++, mr_laps_next(&laps, NULL, 0)) {
        ctx->state.key = self->pending[i].key;
        ctx->origin = self->pending[i].origin;
        publish_pending(self, ctx);
    }
    ctx->state.key = key;
    forget_pending(self);
}

/* Stores the group, to be emitted at the end of the step with the origin of its last change. */
static void defer(head *self, bool is_failing)
{
    changing_groups *op = self->op;
    mr_ctx *ctx = self->group.ctx;
    int64_t *flags = &self->counts[FLAGS];
    if (!(*flags & IS_PENDING)) {
        *flags |= (int64_t)op->pending_count << PENDING_SHIFT | IS_PENDING;
        mr_key key = ctx->state.key;
        key.bytes.data = mr_arena_copy(&op->step_arena, key.bytes.data, key.bytes.size);
        MR_ARENA_PUSH(&op->step_arena, op->pending, op->pending_count, (pending_group){ key });
    }
    op->pending[*flags >> PENDING_SHIFT].origin = ctx->origin;
    *flags = (*flags & ~IS_FAILING) | (is_failing ? IS_FAILING : 0);
    store(self);
}

/* Under MR_STEPS_ALWAYS, steps that piled up end together. An aggregate with no keys must still give each record's
 * result, so it emits that when the next record's first change comes. */
static void publish_earlier_record(changing_groups *self, mr_ctx *ctx)
{
    mr_origin earlier = self->pending->origin, own = ctx->origin;
    if (earlier.partition == own.partition &&
        (own.partition ? earlier.offset == own.offset : earlier.front_us == own.front_us))
        return;
    forget_pending(self);
    ctx->origin = earlier;
    publish_pending(self, ctx);
    ctx->origin = own;
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    changing_groups *self = (changing_groups *)op;
    if (op->node->steps == MR_STEPS_ALWAYS && self->pending_count)
        publish_earlier_record(self, ctx);
    head own = load(self, ctx);
    if (before && own.counts[REJECTED_ROWS])
        before = take_stand_in(&own, before);
    before = own.counts[ROWS] ? before : NULL;
    if (after && !own.counts[ROWS])
        mr_set_expiry(op, op->node->aggregate.expires, after, ctx);

    mr_retractable_group *group = &own.group;
    mr_added_change added = { 0 };
    if (MR_UNLIKELY(mr_history_has_edits(&self->edited.history))) {
        added = mr_added_calls_begin(op, &self->edited, before, after, ctx);
        group->skips = added.skips;
    }
    mr_value *old_slots = mr_arena_copy(&ctx->arena, group->slots, self->calls.slots.field_count * sizeof *old_slots);
    bool defers = op->node->steps != MR_STEPS_NONE;
    mr_value *results = defers ? NULL : mr_values_alloc(&ctx->arena, self->results.field_count + 1);
    bool is_applied =
        (!before || mr_retractable_apply(group, before, -1)) && (!after || mr_retractable_apply(group, after, 1));
    bool has_results = is_applied && mr_retractable_results(group, results);
    if (!is_applied || (!has_results && after && !(own.counts[FLAGS] & IS_FAILING))) {
        mr_retractable_undo_entries(group);
        group->slots = old_slots;
        if (after)
            remember_rejection(&own, after, before);
        store(&own);
        mr_reject(op, op->node->inputs[0]->schema, after ? after : before, ctx);
        return;
    }
    if (MR_UNLIKELY(added.count))
        mr_added_calls_keep(op, &added, ctx);
    own.counts[ROWS] += (after != NULL) - (before != NULL);
    if (defers)
        defer(&own, !has_results);
    else
        publish(&own, has_results ? results : NULL);
}

/* Drops the state of a group that the watermark has closed. Its row is not retracted. */
static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    changing_groups *self = (changing_groups *)op;
    head own = load(self, ctx);
    if (own.counts[FLAGS] & IS_PENDING) {
        ctx->origin = self->pending[own.counts[FLAGS] >> PENDING_SHIFT].origin;
        publish_pending(self, ctx);
        own = load(self, ctx);
    }
    if (own.counts[FLAGS] & IS_EMITTED)
        mr_forget_change(op, output_row(&own, mr_unpack_row(&own.emitted, &own.op->results, &ctx->arena)), ctx);
    mr_state_delete(op->state, &ctx->state, mr_bundle_space(MR_SPACE_ELEMENTS), MR_NO_SUBKEY);
    mr_forget_key(op, ctx);
}

const mr_op_class mr_changing_groups_class = {
    .create = create,
    .route = route,
    .on_row = mr_on_insert,
    .on_change = on_change,
    .on_timer = on_timer,
    .on_step_end = on_step_end,
    .destroy = destroy,
};
