/* Each side of a key has a bundled ordered space, with an entry for each distinct row:
 *
 *     [the value that IN compares] the stored columns, packed  ─►  copies, that value's size, matches, unknowns
 *
 * `matches` counts the other side's entries that match, and `unknowns` those for which IN is null. So a row's null
 * padding, or its verdict, changes only when one of those counts reaches or leaves 0. A side is not counted if nothing
 * depends on that. A pair on which the condition fails is rejected when it forms, and does not match. */
#include "rt/ops/changing/join.h"

#include "base/varint.h"
#include "rt/changes/change.h"
#include "rt/ops/aggregate/aggregates.h"
#include "rt/ops/bundle.h"
#include "rt/ops/join_rows.h"

enum { CAN_MATCH, CANNOT_MATCH }; /* The first byte of a key. */

typedef enum { NO_MATCH, MATCH, UNKNOWN } verdict;

typedef struct {
    uint64_t copies, value_size, matches, unknowns;
} counts;

/* The row that goes or the row that comes. `pair` is NULL if there is none. */
typedef struct {
    mr_value *pair; /* Has the row in its side's columns. */
    mr_bytes subkey;
    bool value_is_null, is_coming;
    bool is_only_copy; /* Its entry is being made or removed. */
    counts counts;
} half;

typedef struct {
    mr_op *op;
    mr_ctx *ctx;
    const mr_join_plan *plan;
    mr_bundle *bundles; /* One for each side. */
    uint32_t own, other;
} call;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    const mr_join_side *side = &node->join.plan->sides[port];
    size_t start = key->size;
    mr_join_key kind;
    mr_buf_byte(key, CAN_MATCH);
    if (!mr_join_append_key(node->join.plan, side, row, &ctx->eval, key, &kind))
        return MR_ROUTE_FAILED;
    if (kind == MR_JOIN_KEY_USABLE)
        return !side->order || mr_expr_eval(side->order, &ctx->eval, &(mr_value){ 0 }) ? MR_ROUTE_SEND
                                                                                       : MR_ROUTE_FAILED;
    key->size = start;
    mr_buf_byte(key, CANNOT_MATCH);
    return side->preserved ? MR_ROUTE_SEND : MR_ROUTE_DROP;
}

static mr_section rows_of(const call *self, uint32_t side, mr_bytes prefix)
{
    return (mr_section){ self->op->state, self->ctx, side ? MR_SPACE_ELEMENTS : MR_SPACE_GROUPS, prefix,
                         &self->bundles[side] };
}

static call begin_call(mr_op *op, uint32_t side, mr_ctx *ctx)
{
    mr_bundle *bundles = mr_arena_alloc(&ctx->arena, 2 * sizeof *bundles);
    mr_bundle_init(&bundles[0]);
    mr_bundle_init(&bundles[1]);
    return (call){ op, ctx, op->node->join.plan, bundles, side, 1 - side };
}

static void end_call(const call *self)
{
    for (uint32_t side = 0; side < 2; side++) {
        mr_section rows = rows_of(self, side, MR_NO_SUBKEY);
        mr_bundle_store(&rows);
    }
}

static counts read_counts(mr_bytes value)
{
    counts read = { 0 };
    if (mr_varint_read(&value, &read.copies) && mr_varint_read(&value, &read.value_size) &&
        mr_varint_read(&value, &read.matches))
        mr_varint_read(&value, &read.unknowns);
    return read;
}

static void write_counts(const mr_section *rows, mr_bytes subkey, counts written)
{
    if (!written.copies) {
        mr_section_delete(rows, subkey);
        return;
    }
    mr_buf value = { .arena = &rows->ctx->arena };
    mr_varint_append(&value, written.copies);
    mr_varint_append(&value, written.value_size);
    mr_varint_append(&value, written.matches);
    mr_varint_append(&value, written.unknowns);
    mr_section_put(rows, subkey, mr_buf_bytes(&value));
}

static void count_verdict(counts *of, verdict found, bool adds)
{
    uint64_t *count = found == MATCH ? &of->matches : &of->unknowns;
    if (found != NO_MATCH && (adds || *count))
        *count += adds ? 1 : (uint64_t)-1;
}

static half make_half(const call *self, const mr_value *row, bool is_coming)
{
    if (!row)
        return (half){ 0 };
    mr_ctx *ctx = self->ctx;
    const mr_join_side *side = &self->plan->sides[self->own];
    half made = { mr_join_pair(self->plan, self->own, row, &ctx->arena), .is_coming = is_coming };
    mr_buf subkey = { .arena = &ctx->arena };
    mr_value value;
    mr_eval_begin(&ctx->eval, row);
    if (side->order && mr_expr_eval(side->order, &ctx->eval, &value)) {
        mr_key_append(&subkey, side->order->type, &value);
        made.value_is_null = value.null;
    }
    made.counts.value_size = subkey.size;
    for (uint32_t i = 0; i < side->stored_count; i++)
        mr_pack_value(&subkey, side->schema->fields[side->stored[i]].type, &row[side->stored[i]]);
    made.subkey = mr_buf_bytes(&subkey);
    return made;
}

/* Loads the row's entry, and adds or removes one copy. The retraction of a row that is not stored is ignored. */
static void load_half(const call *self, half *own)
{
    mr_section rows = rows_of(self, self->own, MR_NO_SUBKEY);
    mr_bytes value;
    if (own->pair && mr_section_get(&rows, own->subkey, &value))
        own->counts = read_counts(value);
    if (!own->is_coming && !own->counts.copies)
        own->pair = NULL;
    own->is_only_copy = own->counts.copies == (own->is_coming ? 0 : 1);
    own->counts.copies += own->is_coming ? 1 : (uint64_t)-1;
}

static void store_half(const call *self, const half *own)
{
    mr_section rows = rows_of(self, self->own, MR_NO_SUBKEY);
    if (own->pair)
        write_counts(&rows, own->subkey, own->counts);
}

/* Completes the half's pair with a row of the other side, and tests it. */
static verdict judge(const call *self, const half *own, mr_bytes other_row)
{
    if (!own->pair)
        return NO_MATCH;
    mr_ctx *ctx = self->ctx;
    const mr_expr *mark = self->op->node->join.mark;
    mr_join_unpack(&self->plan->sides[self->other], other_row, own->pair, &ctx->arena);
    mr_eval_begin(&ctx->eval, own->pair);
    mr_value found = MR_INTEGER(true);
    bool passes;
    if (mr_join_test(&self->plan->residual, &ctx->eval, &passes) &&
        (!passes || !mark || mr_expr_eval(mark, &ctx->eval, &found)))
        return !passes ? NO_MATCH : found.null ? UNKNOWN : found.integer ? MATCH : NO_MATCH;
    const mr_join_side *side = &self->plan->sides[self->own];
    if (own->is_coming)
        mr_reject(self->op, side->schema, own->pair + side->first_column, ctx);
    return NO_MATCH;
}

static void emit_copies(const call *self, const mr_value *before, const mr_value *after, uint64_t copies)
{
    mr_laps laps = mr_laps_begin(self->ctx);
    for (uint64_t i = 0; (before || after) && i < copies; i++) {
        if (i)
            mr_laps_next(&laps, NULL, 0);
        mr_emit_change(self->op, before, after, self->ctx);
    }
}

/* Returns the output that a row gives with no partner: the row padded with nulls, or with its verdict. NULL if it gives
 * none. */
static const mr_value *alone(const call *self, uint32_t side, const mr_value *pair, counts of)
{
    mr_join_kind kind = self->op->node->join.kind;
    if (!pair || (kind == MR_JOIN_SEMI ? !of.matches : kind != MR_JOIN_MARK && of.matches))
        return NULL;
    const mr_join_side *columns = &self->plan->sides[side];
    mr_value *row = mr_join_pair(self->plan, side, pair + columns->first_column, &self->ctx->arena);
    if (kind == MR_JOIN_MARK)
        row[columns->column_count] = !of.matches && of.unknowns ? MR_NULL : MR_INTEGER(of.matches > 0);
    return row;
}

/* Applies a change to an inner or outer join. The old and the new row meet each row of the other side together, so that
 * an update is emitted as an update. */
static void change_pairs(const call *self, half *going, half *coming)
{
    bool counts_own = self->plan->sides[self->own].preserved, counts_other = self->plan->sides[self->other].preserved;
    mr_section others = rows_of(self, self->other, MR_NO_SUBKEY);
    for (mr_scan scan = mr_scan_all(&others); mr_scan_next(&scan);) {
        const mr_value *before = judge(self, going, scan.at.subkey) == MATCH ? going->pair : NULL;
        const mr_value *after = judge(self, coming, scan.at.subkey) == MATCH ? coming->pair : NULL;
        counts was = read_counts(scan.at.value), now = was;
        coming->counts.matches += counts_own && after && coming->is_only_copy;
        if (counts_other) {
            count_verdict(&now, after && coming->is_only_copy ? MATCH : NO_MATCH, true);
            count_verdict(&now, before && going->is_only_copy ? MATCH : NO_MATCH, false);
        }
        if (now.matches != was.matches) {
            write_counts(&others, scan.at.subkey, now);
            before = before ? before : alone(self, self->other, after, was);
            after = after ? after : alone(self, self->other, before, now);
        }
        emit_copies(self, before, after, was.copies);
    }
    if (counts_own)
        emit_copies(self, alone(self, self->own, going->pair, going->counts),
                    alone(self, self->own, coming->pair, coming->counts), 1);
}

static void count_among(const call *self, half *own, mr_bytes prefix)
{
    mr_section others = rows_of(self, self->other, prefix);
    for (mr_scan scan = mr_scan_all(&others); mr_scan_next(&scan);) {
        counts was = read_counts(scan.at.value), now = was;
        size_t skipped = was.value_size - prefix.size;
        verdict found = judge(self, own, (mr_bytes){ scan.at.subkey.data + skipped, scan.at.subkey.size - skipped });
        if (found == NO_MATCH)
            continue;
        if (self->own == 0) {
            count_verdict(&own->counts, found, true);
            continue;
        }
        count_verdict(&now, found, own->is_coming);
        write_counts(&others, scan.at.subkey, now);
        if (!was.matches != !now.matches || (!now.matches && !was.unknowns != !now.unknowns))
            emit_copies(self, alone(self, 0, own->pair, was), alone(self, 0, own->pair, now), was.copies);
    }
}

/* IN is false between values that differ, so a value need meet only its equals and the nulls. */
static void count_matches(const call *self, half *own)
{
    const mr_expr *value = self->plan->sides[self->other].order;
    if (!value || own->value_is_null) {
        count_among(self, own, MR_NO_SUBKEY);
        return;
    }
    mr_buf null = { .arena = &self->ctx->arena };
    mr_key_append(&null, value->type, &MR_NULL);
    count_among(self, own, (mr_bytes){ own->subkey.data, own->counts.value_size });
    count_among(self, own, mr_buf_bytes(&null));
}

/* Applies a change to a semi, anti or mark join. */
static void change_verdicts(const call *self, half *going, half *coming)
{
    if (coming->pair && coming->is_only_copy)
        count_matches(self, coming);
    if (self->own == 0)
        emit_copies(self, alone(self, 0, going->pair, going->counts), alone(self, 0, coming->pair, coming->counts), 1);
    else if (going->pair && going->is_only_copy)
        count_matches(self, going);
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    const call self = begin_call(op, ctx->port, ctx);
    half going = make_half(&self, before, false), coming = make_half(&self, after, true);
    if (before && after && mr_bytes_equal(going.subkey, coming.subkey))
        return;
    if (*ctx->state.key.bytes.data == CANNOT_MATCH) {
        emit_copies(&self, alone(&self, self.own, going.pair, going.counts),
                    alone(&self, self.own, coming.pair, coming.counts), 1);
        return;
    }
    load_half(&self, &going);
    load_half(&self, &coming);
    (mr_join_gives_pairs(op->node->join.kind) ? change_pairs : change_verdicts)(&self, &going, &coming);
    store_half(&self, &going);
    store_half(&self, &coming);
    end_call(&self);
}

/* For state.ttl: the rows of a side that only appends are retracted. A changing side keeps its rows. */
static bool forget(mr_op *op, mr_ctx *ctx)
{
    for (uint32_t side = 0; side < 2; side++) {
        const call self = begin_call(op, side, ctx);
        const mr_join_side *columns = &self.plan->sides[side];
        mr_section rows = rows_of(&self, side, MR_NO_SUBKEY);
        for (mr_scan scan = mr_scan_all(&rows); op->node->inputs[side]->changes == MR_APPENDS && mr_scan_next(&scan);) {
            counts of = read_counts(scan.at.value);
            mr_bytes value = { scan.at.subkey.data, of.value_size };
            half going = { mr_nulls(ctx, self.plan->sides[1].first_column + self.plan->sides[1].column_count + 1),
                           scan.at.subkey, value.size && mr_key_read(&value, columns->order->type, &ctx->arena).null,
                           .counts = of };
            mr_join_unpack(columns, (mr_bytes){ going.subkey.data + of.value_size, going.subkey.size - of.value_size },
                           going.pair, &ctx->arena);
            for (mr_laps laps = mr_laps_begin(ctx); going.counts.copies; mr_laps_next(&laps, NULL, 0)) {
                going.is_only_copy = going.counts.copies-- == 1;
                (mr_join_gives_pairs(op->node->join.kind) ? change_pairs : change_verdicts)(&self, &going,
                                                                                            &(half){ 0 });
            }
            store_half(&self, &going);
        }
        end_call(&self);
    }
    return true;
}

const mr_op_class mr_changing_join_class = {
    .create = create,
    .route = route,
    .on_row = mr_on_insert,
    .on_change = on_change,
    .forget = forget,
};
