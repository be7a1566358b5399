#include "rt/ops/over/updates.h"

#include <math.h>

#include "rt/changes/change.h"
#include "rt/row_ids.h"
#include "rt/time/time_warnings.h"
#include "state/format.h"

/* An entry is the packed record, and then its packed results. These two stand in for results. A row that has waited
 * for its peers has its own id after the first, if the sink needs rt/row_ids.h. An OVER that retracts counts all of
 * the emitted row as its results. Results begin with a byte that is FINAL if an operator that cannot take a row back
 * has had them, and otherwise says whether there are any. */
#define NOT_EMITTED MR_BYTES("\xfe")
#define INPUT_CHANGED MR_BYTES("\xff")

#define SUM_TOLERANCE 1e-9

enum { FINAL = 2 };

static mr_section emitted_rows(const mr_over_partition *self)
{
    return (mr_section){ self->over->op.state, self->ctx, MR_SPACE_EMITTED };
}

static bool retracts(const mr_over_partition *self)
{
    return self->over->op.node->changes == MR_RETRACTIONS;
}

static mr_bytes pack_results(const mr_over_partition *self, const mr_value *out)
{
    const mr_node *node = self->over->op.node;
    mr_buf packed = { .arena = &self->ctx->arena };
    mr_buf_byte(&packed, out != NULL);
    if (out && retracts(self))
        mr_pack_row(&packed, node->schema, node->live, out);
    for (uint32_t i = node->inputs[0]->schema->field_count; out && i < node->schema->field_count; i++)
        if (node->live[i] && !retracts(self))
            mr_pack_value(&packed, node->schema->fields[i].type, &out[i]);
    return mr_buf_bytes(&packed);
}

static void remember(const mr_over_partition *self, const mr_value *record, mr_bytes results)
{
    const mr_over_layout *layout = &self->over->layout;
    mr_section rows = emitted_rows(self);
    mr_buf entry = { .arena = &self->ctx->arena };
    mr_pack_row(&entry, &layout->record, layout->emitted_columns, record);
    mr_buf_append(&entry, results.data, results.size);
    mr_section_put(&rows, record[MR_RECORD_POSITION].bytes, mr_buf_bytes(&entry));
}

/* A result that nothing reads is kept as a null, so that an edited query can read the entry. */
static mr_bytes pack_final(const mr_over_partition *self, const mr_value *out)
{
    const mr_node *node = self->over->op.node;
    mr_buf packed = { .arena = &self->ctx->arena };
    mr_buf_byte(&packed, FINAL);
    for (uint32_t i = node->inputs[0]->schema->field_count; i < node->schema->field_count; i++)
        mr_pack_value(&packed, node->schema->fields[i].type, node->live[i] ? &out[i] : &MR_NULL);
    return mr_buf_bytes(&packed);
}

/* Advances the entry to its results. */
static mr_value *read_record(const mr_over_partition *self, mr_bytes *entry)
{
    return mr_unpack_row(entry, &self->over->layout.record, &self->ctx->arena);
}

static void reject(const mr_over_partition *self, const mr_value *record)
{
    mr_op *op = &self->over->op;
    mr_reject(op, op->node->inputs[0]->schema, record + MR_RECORD_INPUT, self->ctx);
}

/* Returns whether the row may be emitted again. An operator that cannot take a row back gets it once, when it first
 * passes the filters before that operator. */
static bool emit(const mr_over_partition *self, const mr_value *out, mr_bytes old_results)
{
    mr_op *op = &self->over->op;
    if (retracts(self)) {
        mr_bytes old = { old_results.data + 1, old_results.size - 1 };
        bool has_old = *old_results.data == true;
        mr_emit_change(op, has_old ? mr_unpack_row(&old, op->node->schema, &self->ctx->arena) : NULL, out, self->ctx);
        return true;
    }
    self->ctx->origin.is_correction = *old_results.data != *NOT_EMITTED.data && op->node->over.corrects;
    return !mr_emit_to_exchange(op, out, self->ctx) || op->node->over.corrects;
}

/* The position before every row that a row at `position` can change. RANGE counts the earlier of two that tie. */
static mr_bytes start_of_reach(const mr_over_partition *self, mr_bytes position)
{
    const mr_over_layout *layout = &self->over->layout;
    for (uint32_t i = 0; i < layout->frame_count; i++)
        if (layout->frames[i].range)
            return mr_over_peers(position);
    return position;
}

/* The rows from one position up to another, or up to an index if that is further. */
typedef struct {
    mr_bytes from, to;
    int64_t last_index;
    mr_bytes peers; /* Of the row that has come. */
} reach;

static reach reach_of(const mr_over_partition *self, mr_bytes position, mr_value time, int64_t index)
{
    const mr_over_layout *layout = &self->over->layout;
    reach rows = { start_of_reach(self, position), MR_TIMELINE_END,
                   layout->ranked ? mr_add_saturating(index, layout->back_rows) : -1, mr_over_peers(position) };
    if (!layout->reaches_all && !time.null) {
        mr_value last = MR_INTEGER(mr_add_saturating(time.integer, layout->back_us));
        rows.to = mr_subkey_join(self->ctx, mr_over_position_at(layout, self->ctx, last), MR_TIMELINE_END);
    }
    return rows;
}

/* Runs a row through the filters and projections that follow the OVER, and packs their output. */
static mr_bytes as_passed_on(const mr_over_partition *self, const mr_value *row)
{
    mr_ctx *ctx = self->ctx;
    const mr_op *op = &self->over->op;
    for (; op->next->next; op = op->next) {
        const mr_node *next = op->next->node;
        if ((next->kind != MR_NODE_FILTER && next->kind != MR_NODE_PROJECT) ||
            mr_node_calls_any(next, MR_FN_VOLATILE | MR_FN_USERS))
            break;
        mr_value *out = mr_values_alloc(&ctx->arena, next->schema->field_count + 1);
        mr_eval_begin(&ctx->eval, row);
        if (next->kind == MR_NODE_FILTER ? !mr_expr_eval(next->filter, &ctx->eval, out) || out->null || !out->integer
                                         : !mr_project(next, 0, &ctx->eval, out))
            return MR_BYTES("");
        row = next->kind == MR_NODE_FILTER ? row : out;
    }
    mr_buf packed = { .arena = &ctx->arena };
    mr_buf_byte(&packed, true);
    mr_pack_row(&packed, op->node->schema, op->node->live, row);
    return mr_buf_bytes(&packed);
}

/* A cool-down or DISTINCT ON gives each key's first row as it came, whatever comes later. */
static bool feeds_first_rows(const mr_op *op)
{
    while (op->next)
        op = op->next;
    const mr_node *next = op->node;
    return next->kind == MR_NODE_COOL_DOWN ||
           (next->kind == MR_NODE_DEDUP && next->dedup.key_count < next->inputs[0]->schema->field_count);
}

/* Stops the pipeline if the operator that has had a row would get something else for it now. `out` may be NULL. */
static void check_final(const mr_over_partition *self, const mr_value *out, mr_bytes results)
{
    const mr_node *node = self->over->op.node;
    if (feeds_first_rows(&self->over->op))
        return;
    if (!out)
        mr_stop_for_stale_results(node, self->ctx);
    mr_value *old = mr_arena_copy(&self->ctx->arena, out, node->schema->field_count * sizeof *out);
    results = (mr_bytes){ results.data + 1, results.size - 1 };
    for (uint32_t i = node->inputs[0]->schema->field_count; i < node->schema->field_count; i++)
        old[i] = mr_unpack_value(&results, node->schema->fields[i].type, &self->ctx->arena);
    if (!mr_bytes_equal(as_passed_on(self, old), as_passed_on(self, out)))
        mr_stop_for_stale_results(node, self->ctx);
}

static bool feeds_aggregate(const mr_node *from, const mr_node *node, bool is_under_aggregate)
{
    for (uint32_t i = 0; i < from->input_count; i++)
        if (feeds_aggregate(from->inputs[i], node, is_under_aggregate || from->kind == MR_NODE_AGGREGATE))
            return true;
    return from == node && is_under_aggregate;
}

/* Whether a sum has fallen. A change in a double's last digits does not count, since adding the same values in another
 * order can cause one. */
static bool has_fallen(const mr_type *type, const mr_value *old, const mr_value *now)
{
    if (old->null || now->null)
        return !old->null;
    if (mr_type_is_real(type))
        return now->real < old->real && (isinf(old->real) || old->real - now->real > fabs(old->real) * SUM_TOLERANCE);
    return mr_value_compare(type, now, old) < 0;
}

/* The planner lets an aggregate keep the `max` of a sum, since a correction replaces it with a higher one. A negative
 * value breaks that, and would leave the aggregate with a sum that no row has. */
static void check_sums_rise(const mr_over_partition *self, const mr_value *out, mr_bytes results)
{
    const mr_node *node = self->over->op.node;
    uint32_t first = node->inputs[0]->schema->field_count;
    results = (mr_bytes){ results.data + 1, results.size - 1 };
    for (uint32_t i = first; i < node->schema->field_count; i++) {
        if (!node->live[i])
            continue;
        const mr_type *type = node->schema->fields[i].type;
        mr_value old = mr_unpack_value(&results, type, &self->ctx->arena);
        if (mr_expr_is_call(node->over.calls[i - first].aggregate.call, "sum") && has_fallen(type, &old, &out[i]) &&
            feeds_aggregate(node->query->root, node, false) && !feeds_first_rows(&self->over->op))
            mr_stop_for_stale_results(node, self->ctx);
    }
}

/* Emits the rows whose results differ from those last emitted. `index` is near the first of them. */
static void emit_changes(mr_over_partition *self, reach within, int64_t index)
{
    mr_section rows = emitted_rows(self);
    mr_laps laps = mr_laps_begin(self->ctx);
    mr_state_entry entry = { within.from };
    uint64_t cause_id = self->ctx->origin.id;
    for (mr_seek how = MR_SEEK_AT_OR_AFTER; mr_section_seek(&rows, how, entry.subkey, &entry); how = MR_SEEK_AFTER) {
        index = mr_partition_index_of(self, entry.subkey, index);
        if (mr_bytes_compare(entry.subkey, within.to) >= 0 && index > within.last_index)
            return;
        const mr_value *record = read_record(self, &entry.value);
        const mr_value *out = mr_partition_evaluate(self, record, index);
        mr_bytes results = pack_results(self, out);
        if (*entry.value.data == FINAL) {
            if (!mr_bytes_equal(mr_over_peers(entry.subkey), within.peers))
                check_final(self, out, entry.value);
        } else if (!mr_bytes_equal(results, entry.value)) {
            bool is_again = *entry.value.data != *NOT_EMITTED.data;
            self->ctx->origin.id = !is_again && entry.value.size > 1 ? mr_le64_load(entry.value.data + 1) : cause_id;
            if (!out)
                reject(self, record);
            else if (*entry.value.data == true && self->over->op.node->over.corrects && !retracts(self))
                check_sums_rise(self, out, entry.value);
            if (!out || emit(self, out, entry.value))
                remember(self, record, !out && retracts(self) && is_again ? entry.value : results);
            else
                remember(self, record, pack_final(self, out));
            self->ctx->origin.id = cause_id;
        }
        mr_partition_next_lap(self, &laps, &entry.subkey);
    }
}

static void note_time(mr_over_partition *self, mr_value time)
{
    const mr_node *node = self->over->op.node;
    if (!time.null)
        self->newest_us = MR_MAX(self->newest_us, time.integer);
    else if (!node->over.order->nulls_first)
        self->newest_us = MR_TIME_END;
}

/* A changing result must equal the batch's, in which a row also counts for the earlier ones that tie with it. */
static bool may_change_others(const mr_over_partition *self, mr_bytes position, mr_value time)
{
    if (!time.null && time.integer > self->newest_us)
        return false;
    mr_section rows = emitted_rows(self);
    return retracts(self) || mr_section_seek(&rows, MR_SEEK_AFTER, position, &(mr_state_entry){ 0 });
}

void mr_over_update(mr_over_partition *self, const mr_value *record, mr_value time)
{
    mr_bytes position = record[MR_RECORD_POSITION].bytes;
    bool changes_others = may_change_others(self, position, time);
    note_time(self, time);
    const mr_value *out = mr_partition_add_now(self, record);
    if (!out) {
        reject(self, record);
    } else if (changes_others) {
        int64_t index = mr_partition_index_of(self, position, self->count);
        remember(self, record, NOT_EMITTED);
        emit_changes(self, reach_of(self, position, time, index), index);
    } else {
        bool is_final = !emit(self, out, NOT_EMITTED);
        remember(self, record, is_final ? pack_final(self, out) : pack_results(self, out));
    }
}

void mr_over_wait_for_peers(mr_over_partition *self, const mr_value *record, mr_value time)
{
    note_time(self, time);
    const mr_over_layout *layout = &self->over->layout;
    mr_buf entry = { .arena = &self->ctx->arena };
    mr_pack_row(&entry, &layout->record, layout->waiting_columns, record);
    if (self->over->op.needs_row_ids) {
        mr_le64_store(mr_buf_reserve(&entry, sizeof(uint64_t)), mr_origin_id(&self->ctx->origin));
        entry.size += sizeof(uint64_t);
    }
    mr_state_put(self->over->op.state, &self->ctx->state, MR_SPACE_WAITING, record[MR_RECORD_POSITION].bytes,
                 mr_buf_bytes(&entry));
}

void mr_over_emit_peers(mr_over_partition *self)
{
    mr_section waiting = { self->over->op.state, self->ctx, MR_SPACE_WAITING };
    mr_state_entry entry;
    if (!mr_section_seek(&waiting, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY, &entry))
        return;
    reach within = { start_of_reach(self, entry.subkey), MR_TIMELINE_END, .peers = mr_over_peers(entry.subkey) };
    mr_laps laps = mr_laps_begin(self->ctx);
    do {
        const mr_value *record = read_record(self, &entry.value);
        mr_section_delete(&waiting, entry.subkey);
        if (mr_partition_add_now(self, record))
            remember(self, record, mr_subkey_join(self->ctx, NOT_EMITTED, entry.value));
        else
            reject(self, record);
        mr_partition_next_lap(self, &laps, &entry.subkey);
    } while (mr_section_seek(&waiting, MR_SEEK_AFTER, entry.subkey, &entry));
    emit_changes(self, within, self->count);
}

static mr_bytes pack_input(const mr_over_partition *self, const mr_value *record, bool revisable)
{
    const mr_node *node = self->over->op.node, *input = node->inputs[0];
    mr_buf packed = { .arena = &self->ctx->arena };
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        if (input->live[i] && node->over.revisable[i] == revisable)
            mr_pack_value(&packed, input->schema->fields[i].type, &record[MR_RECORD_INPUT + i]);
    return mr_buf_bytes(&packed);
}

static bool are_alike(const mr_over_partition *self, const mr_value *a, const mr_value *b, bool revisable)
{
    return mr_bytes_equal(pack_input(self, a, revisable), pack_input(self, b, revisable));
}

static void replace(mr_over_partition *self, const mr_value *old, mr_bytes old_results, const mr_value *given,
                    mr_value time)
{
    mr_value *record = mr_arena_copy(&self->ctx->arena, given, self->over->layout.record.field_count * sizeof *given);
    record[MR_RECORD_POSITION] = old[MR_RECORD_POSITION];
    mr_bytes position = record[MR_RECORD_POSITION].bytes;
    int64_t index = mr_partition_index_of(self, position, self->count);
    remember(self, record, retracts(self) ? old_results : INPUT_CHANGED);
    mr_partition_replace(self, old, record, index);
    emit_changes(self, reach_of(self, position, time, index), index);
}

/* If several stored rows differ only in their results, the correction applies to any one that lacks the new results. */
void mr_over_correct(mr_over_partition *self, const mr_value *record, mr_value time)
{
    mr_section rows = emitted_rows(self);
    mr_bytes peers = mr_over_peers(record[MR_RECORD_POSITION].bytes);
    mr_bytes end = mr_subkey_join(self->ctx, peers, MR_TIMELINE_END);
    bool is_known = false;
    for (mr_scan scan = mr_scan_from(&rows, MR_SEEK_AT_OR_AFTER, peers); mr_scan_next_before(&scan, end);) {
        const mr_value *old = read_record(self, &scan.at.value);
        if (!are_alike(self, old, record, false))
            continue;
        is_known = true;
        if (!are_alike(self, old, record, true)) {
            replace(self, old, scan.at.value, record, time);
            return;
        }
    }
    if (!is_known) /* A filter dropped the earlier version of the row. */
        mr_over_update(self, record, time);
}
