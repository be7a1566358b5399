/* Runs both halves of a change down a chain, and sends what reached its end. ctx->staged holds that meanwhile:
 *
 *     the items of `before` │ the items of `after`         an item is two sizes, a key and a packed row
 *
 * MR_SPACE_SENT has a stack for each row whose items cannot be made again. Its top is under the packed row, as the
 * stack's height, the hash of the items' layout and the items. Those below have their height after the row. */
#include "rt/changes/change.h"

#include "base/varint.h"
#include "rt/changes/rollback.h"
#include "rt/exchange/column_map.h"
#include "rt/exchange/exchange.h"
#include "rt/keyed/stage.h"
#include "state/format.h"

enum { STAGED_KEPT_MAX = 1 << 20, ITEM_HEAD_SIZE = 8 };

typedef struct {
    mr_op op;
    mr_edge_output *output;
    const mr_op_class *receiver;
    const mr_node *input;
    uint32_t port;
    uint64_t layout; /* A hash of the columns that it sends. */
    /* Whether `is_part` is set on the two halves of an update whose key changes, and on a record's later changes. A
     * partial job cannot roll back, so it marks only the halves of a table's own updates. */
    bool marks_halves, marks_later_changes;
} change_exchange;

typedef struct {
    mr_bytes key, row;
} item;

static item take_item(mr_bytes *items)
{
    uint64_t sizes = mr_le64_load(items->data);
    item taken = { { items->data + ITEM_HEAD_SIZE, (uint32_t)sizes } };
    taken.row = (mr_bytes){ taken.key.data + taken.key.size, sizes >> 32 };
    size_t size = ITEM_HEAD_SIZE + taken.key.size + taken.row.size;
    *items = (mr_bytes){ items->data + size, items->size - size };
    return taken;
}

static void send(const change_exchange *self, uint32_t kind, item first, mr_bytes second, mr_ctx *ctx)
{
    mr_output_send_packed(mr_chain_fiber_of(ctx), self->output, self->port | kind, first.key, first.row, second);
}

static void send_items(const change_exchange *self, mr_bytes going, mr_bytes coming, mr_ctx *ctx)
{
    while (going.size || coming.size) {
        item before = going.size ? take_item(&going) : (item){ 0 };
        item after = coming.size ? take_item(&coming) : (item){ 0 };
        if (before.key.data && after.key.data && mr_bytes_equal(before.key, after.key)) {
            if (!mr_bytes_equal(before.row, after.row))
                send(self, MR_PORT_UPDATES, before, after.row, ctx);
            continue;
        }
        if (before.key.data && after.key.data && self->marks_halves)
            ctx->origin.is_part = true;
        if (before.key.data)
            send(self, MR_PORT_RETRACTS, before, MR_BYTES(""), ctx);
        if (after.key.data)
            send(self, 0, after, MR_BYTES(""), ctx);
    }
}

/* The end of the chain: adds the row to ctx->staged. A row that a UNION brings from an input that only appends belongs
 * to no change, and is sent at once. */
static void stage_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const change_exchange *self = (change_exchange *)op;
    mr_buf *staged = &ctx->staged;
    if (!ctx->change)
        staged->size = 0;
    size_t start = staged->size;
    mr_buf_reserve(staged, ITEM_HEAD_SIZE);
    staged->size += ITEM_HEAD_SIZE;
    mr_route route =
        self->receiver->route ? self->receiver->route(op->node, self->port, row, ctx, staged) : MR_ROUTE_SEND;
    if (MR_UNLIKELY(route != MR_ROUTE_SEND)) {
        staged->size = start;
        if (route == MR_ROUTE_FAILED)
            mr_reject(op, self->input->schema, row, ctx);
        return;
    }
    size_t key_end = staged->size;
    mr_pack_row(staged, self->input->schema, self->input->live, row);
    mr_le64_store(staged->data + start, (uint64_t)(staged->size - key_end) << 32 | (key_end - start - ITEM_HEAD_SIZE));
    if (!ctx->change)
        send_items(self, MR_BYTES(""), mr_buf_bytes(staged), ctx);
}

mr_op *mr_change_exchange_create(mr_stage *stage, const mr_node *keyed, const mr_node *input)
{
    const mr_topology *topology = &stage->worker->job->topology;
    change_exchange *self = MR_NEW(change_exchange);
    *self = (change_exchange){ .op = { .on_row = stage_row, .node = keyed },
                               .output = mr_output_to(stage, &topology->stages[mr_topology_stage_of(topology, keyed)]),
                               .receiver = mr_op_class_of(keyed),
                               .input = input,
                               .port = keyed->inputs[0] != input };
    self->layout = mr_key_of(mr_bytes_of(mr_columns_describe(keyed, self->port, &stage->arena))).hash;
    self->marks_later_changes = stage->worker->job->rollbacks;
    self->marks_halves = self->marks_later_changes || mr_node_is_table(stage->plan->heads[0]);
    return &self->op;
}

static const change_exchange *end_of_chain(const mr_op *op)
{
    while (op->next)
        op = op->next;
    return (const change_exchange *)op;
}

static mr_bytes packed_row(const mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_row(&packed, op->node->schema, op->node->live, row);
    return mr_buf_bytes(&packed);
}

static void push_sent(mr_op *op, const mr_value *row, mr_bytes items, mr_ctx *ctx)
{
    mr_section sent = { op->state, ctx, MR_SPACE_SENT };
    mr_bytes subkey = packed_row(op, row, ctx), top;
    uint64_t height = 0;
    if (mr_section_get(&sent, subkey, &top)) {
        mr_varint_read(&(mr_bytes){ top.data, top.size }, &height);
        mr_section_put(&sent, mr_subkey_index(ctx, subkey, (int64_t)height), top);
    }
    mr_buf entry = { .arena = &ctx->arena };
    mr_varint_append(&entry, height + 1);
    mr_varint_append(&entry, end_of_chain(op)->layout);
    mr_buf_append(&entry, items.data, items.size);
    mr_section_put(&sent, subkey, mr_buf_bytes(&entry));
}

/* Returns false if nothing was kept, or if the query has been edited since, so that the items have other columns. */
static bool pop_sent(mr_op *op, const mr_value *row, mr_bytes *items, mr_ctx *ctx)
{
    mr_section sent = { op->state, ctx, MR_SPACE_SENT };
    mr_bytes subkey = packed_row(op, row, ctx), below;
    uint64_t height, layout;
    if (!mr_section_get(&sent, subkey, items) || !mr_varint_read(items, &height) || !mr_varint_read(items, &layout))
        return false;
    mr_bytes below_subkey = mr_subkey_index(ctx, subkey, (int64_t)height - 1);
    if (height > 1 && mr_section_get(&sent, below_subkey, &below)) {
        mr_section_put(&sent, subkey, below);
        mr_section_delete(&sent, below_subkey);
    } else {
        mr_section_delete(&sent, subkey);
    }
    return layout == end_of_chain(op)->layout;
}

/* Appends the row's items to ctx->staged, or returns false and appends none. */
static bool run_chain(mr_op *op, mr_staged_change change, mr_ctx *ctx)
{
    size_t start = ctx->staged.size;
    ctx->change = &change;
    op->next->on_row(op->next, change.row, ctx);
    ctx->change = NULL;
    if (change.has_failed)
        ctx->staged.size = start;
    return !change.has_failed;
}

/* Stages the items that retract `before`. Returns whether that row had failed when it came. For a node that remembers,
 * a row that gave no items counts as having failed. */
static bool stage_retraction(mr_op *op, const mr_value *before, mr_ctx *ctx)
{
    mr_bytes items;
    bool remembers = op->node->remembers;
    if (remembers && pop_sent(op, before, &items, ctx)) {
        mr_buf_append(&ctx->staged, items.data, items.size);
        return !items.size;
    }
    if (run_chain(op, (mr_staged_change){ before, .is_retracting = true }, ctx))
        return false;
    if (!remembers && pop_sent(op, before, &items, ctx))
        mr_buf_append(&ctx->staged, items.data, items.size);
    return true;
}

void mr_emit_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    bool remembers = op->node->remembers;
    if (remembers && before && after && mr_bytes_equal(packed_row(op, before, ctx), packed_row(op, after, ctx)))
        return;
    mr_buf *staged = &ctx->staged;
    if (MR_UNLIKELY(staged->capacity > STAGED_KEPT_MAX))
        mr_buf_free(staged);
    staged->size = 0;
    mr_buf_reserve(staged, 0);
    op->emitted++;
    const mr_origin *culprit = mr_deferred_rejects_note_change(
        &mr_keyed_stage_of(mr_keyed_fiber_of(ctx))->step.deferred_rejects, op, before, ctx);
    bool had_failed = before && stage_retraction(op, before, ctx);
    culprit = culprit || had_failed ? culprit : &ctx->origin;
    size_t middle = staged->size;
    if (after && !run_chain(op, (mr_staged_change){ after, .culprit = culprit }, ctx)) {
        if (middle || remembers)
            push_sent(op, after, mr_buf_bytes(staged), ctx);
        return;
    }
    mr_bytes coming = { staged->data + middle, staged->size - middle };
    if (after && remembers)
        push_sent(op, after, coming, ctx);
    const change_exchange *end = end_of_chain(op);
    send_items(end, (mr_bytes){ staged->data, middle }, coming, ctx);
    if (end->marks_later_changes)
        ctx->origin.is_part = true;
}

void mr_forget_change(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    pop_sent(op, row, &(mr_bytes){ 0 }, ctx);
}

void mr_on_insert(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    op->class->on_change(op, NULL, row, ctx);
}

void mr_run_change(mr_op *op, mr_bytes packed, mr_ctx *ctx)
{
    bool is_update = ctx->port & MR_PORT_UPDATES;
    ctx->port &= MR_PORT_INPUT;
    const mr_type *schema = op->node->inputs[ctx->port]->schema;
    const mr_value *before = mr_unpack_row(&packed, schema, &ctx->arena);
    op->class->on_change(op, before, is_update ? mr_unpack_row(&packed, schema, &ctx->arena) : NULL, ctx);
}
