#include "rt/ops/over/partition.h"

#include "rt/row_ids.h"

/* The rows that tie with the one being emitted. */
typedef struct {
    int64_t first, end, dense_rank;
} peer_group;

mr_over_partition mr_partition_open(mr_over *over, mr_ctx *ctx, mr_bytes packed)
{
    const mr_over_layout *layout = &over->layout;
    mr_over_partition self = { over, ctx, .newest_us = MR_TIME_NONE, .timer_us = MR_TIME_END };
    bool stored = packed.size;
    int64_t *numbers[] = { &self.first, &self.settled, &self.count, &self.arrivals, &self.newest_us, &self.timer_us };
    for (size_t i = 0; stored && i < MR_COUNT(numbers); i++)
        *numbers[i] = mr_unpack_value(&packed, &mr_type_bigint, &ctx->arena).integer;
    self.timelines = mr_arena_alloc(&ctx->arena, layout->frame_count * sizeof *self.timelines);
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        mr_timeline_kind kind = frame->bounds[0].unbounded ? MR_TIMELINE_RUNNING : MR_TIMELINE_SLIDING;
        self.timelines[i] = mr_timeline_open(&frame->aggregates, over->op.state, ctx,
                                             mr_subkey_index(ctx, MR_NO_SUBKEY, i), kind, stored ? &packed : NULL);
    }
    return self;
}

mr_bytes mr_partition_pack(const mr_over_partition *self)
{
    mr_buf packed = { .arena = &self->ctx->arena };
    int64_t numbers[] = { self->first, self->settled, self->count, self->arrivals, self->newest_us, self->timer_us };
    for (size_t i = 0; i < MR_COUNT(numbers); i++)
        mr_pack_value(&packed, &mr_type_bigint, &MR_INTEGER(numbers[i]));
    for (uint32_t i = 0; i < self->over->layout.frame_count; i++)
        mr_timeline_pack(&self->timelines[i], &packed);
    return mr_buf_bytes(&packed);
}

void mr_partition_next_lap(mr_over_partition *self, const mr_laps *laps, mr_bytes *subkey)
{
    if (!mr_laps_will_free(laps)) {
        mr_pause(self->ctx);
        return;
    }
    mr_bytes kept[] = { mr_partition_pack(self), *subkey };
    mr_laps_next(laps, kept, MR_COUNT(kept));
    *self = mr_partition_open(self->over, self->ctx, kept[0]);
    *subkey = kept[1];
}

static mr_section rank_at(const mr_over_partition *self, int64_t index)
{
    return (mr_section){ self->over->op.state, self->ctx, MR_SPACE_RANKS,
                         mr_subkey_index(self->ctx, MR_NO_SUBKEY, index) };
}

static mr_bytes get_rank(const mr_over_partition *self, int64_t index)
{
    mr_section rank = rank_at(self, index);
    mr_bytes packed;
    bool found = mr_section_get(&rank, MR_NO_SUBKEY, &packed);
    MR_ASSERT(found);
    return packed;
}

static void put_rank(const mr_over_partition *self, int64_t index, mr_bytes packed)
{
    mr_section rank = rank_at(self, index);
    mr_section_put(&rank, MR_NO_SUBKEY, packed);
}

static void delete_rank(const mr_over_partition *self, int64_t index)
{
    mr_section rank = rank_at(self, index);
    mr_section_delete(&rank, MR_NO_SUBKEY);
}

static mr_bytes position_in(const mr_over_partition *self, mr_bytes packed)
{
    return mr_unpack_value(&packed, &mr_type_binary, &self->ctx->arena).bytes;
}

static mr_bytes position_at(const mr_over_partition *self, int64_t index)
{
    if (index <= 0)
        return MR_TIMELINE_START;
    return index >= self->count ? MR_TIMELINE_END : position_in(self, get_rank(self, index));
}

static mr_value *read_record(const mr_over_partition *self, mr_bytes packed)
{
    return mr_unpack_row(&packed, &self->over->layout.record, &self->ctx->arena);
}

static mr_bytes pack_record(const mr_over *over, mr_ctx *ctx, const bool *columns, const mr_value *record)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_row(&packed, &over->layout.record, columns, record);
    return mr_buf_bytes(&packed);
}

/* Rows that tie enter and leave a RANGE frame together, so their accumulators can use one entry. */
static bool merges_peers(const mr_over_frame *frame)
{
    return frame->range && !frame->aggregates.holder_count;
}

static mr_bytes entry_position(const mr_over_frame *frame, const mr_value *record)
{
    mr_bytes position = record[MR_RECORD_POSITION].bytes;
    return merges_peers(frame) ? mr_over_peers(position) : position;
}

/* Returns the partial that it has replaced in each frame, if any. */
static const mr_value **place(mr_over_partition *self, const mr_value *record, int64_t index)
{
    const mr_over_layout *layout = &self->over->layout;
    const mr_value **replaced = MR_ARENA_ARRAY(&self->ctx->arena, const mr_value *, layout->frame_count);
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        const mr_value *partial = record + frame->partial_at;
        mr_bytes position = entry_position(frame, record);
        mr_value *merged = merges_peers(frame) ? mr_timeline_get(&self->timelines[i], position) : NULL;
        if (merged) {
            replaced[i] =
                mr_arena_copy(&self->ctx->arena, merged, frame->aggregates.partial.field_count * sizeof *merged);
            mr_aggregates_merge(&frame->aggregates, self->ctx, merged, partial);
        }
        mr_timeline_put(&self->timelines[i], position, merged ? merged : partial);
    }
    if (layout->ranked) {
        put_rank(self, index, pack_record(self->over, self->ctx, layout->ranked_columns, record));
        self->count++;
    }
    return replaced;
}

static mr_bytes find_bound(const mr_over_partition *self, const mr_over_frame *frame, bool to, const mr_value *record,
                           int64_t index)
{
    const mr_frame_bound *bound = &frame->bounds[to];
    if (bound->unbounded)
        return to ? MR_TIMELINE_END : MR_TIMELINE_START;
    if (!frame->range)
        return position_at(self, mr_add_saturating(index + to, bound->rows));
    mr_bytes peers = bound->key ? record[frame->bounds_at[to]].bytes : mr_over_peers(record[MR_RECORD_POSITION].bytes);
    return to ? mr_subkey_join(self->ctx, peers, MR_TIMELINE_END) : peers;
}

static bool evaluate_frames(mr_over_partition *self, const mr_value *record, int64_t index, mr_value *out)
{
    const mr_over_layout *layout = &self->over->layout;
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        mr_bytes from = find_bound(self, frame, false, record, index),
                 to = find_bound(self, frame, true, record, index);
        mr_timeline_select(&self->timelines[i], from, to);
        mr_value *results = mr_values_alloc(&self->ctx->arena, frame->call_count);
        if (!mr_group_results(&self->timelines[i].group, results))
            return false;
        for (uint32_t call = 0; call < frame->call_count; call++)
            out[frame->columns[call]] = results[call];
    }
    return true;
}

/* With IGNORE NULLS, a frame has found the value already. */
static mr_value shifted(const mr_over_partition *self, uint32_t call, const mr_value *record, int64_t index,
                        mr_value framed)
{
    const mr_aggregate_call *spec = &self->over->op.node->over.calls[call].aggregate;
    uint32_t column = self->over->layout.shifts_at[call];
    int64_t other = index + mr_window_fn_amount(spec->call);
    if (spec->ignore_nulls && other != index)
        return framed.null ? record[column + 1] : framed;
    return other < 0 || other >= self->count ? record[column + 1] : read_record(self, get_rank(self, other))[column];
}

static mr_value positional(const mr_over_partition *self, const mr_expr *call, int64_t index, const peer_group *peers)
{
    switch (mr_window_fn_of(call)) {
    case MR_WINDOW_FN_RANK:
        return MR_INTEGER(peers->first + 1);
    case MR_WINDOW_FN_DENSE_RANK:
        return MR_INTEGER(peers->dense_rank);
    case MR_WINDOW_FN_PERCENT_RANK:
        return MR_REAL(self->count > 1 ? (double)peers->first / (double)(self->count - 1) : 0);
    case MR_WINDOW_FN_CUME_DIST:
        return MR_REAL((double)peers->end / (double)self->count);
    case MR_WINDOW_FN_NTILE:
        return MR_INTEGER(mr_ntile(index, self->count, mr_window_fn_amount(call)));
    default:
        return MR_INTEGER(index + 1);
    }
}

static mr_value *evaluate(mr_over_partition *self, const mr_value *record, int64_t index, const peer_group *peers)
{
    const mr_node *node = self->over->op.node;
    uint32_t input_count = node->inputs[0]->schema->field_count;
    mr_value *out = mr_nulls(self->ctx, node->schema->field_count), *results = out + input_count;
    mr_copy(out, record + MR_RECORD_INPUT, input_count * sizeof *out);
    if (!evaluate_frames(self, record, index, out))
        return NULL;
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        const mr_expr *call = node->over.calls[i].aggregate.call;
        mr_window_fn position = mr_window_fn_of(call);
        if (position == MR_WINDOW_FN_SHIFT)
            results[i] = shifted(self, i, record, index, results[i]);
        else if (position != MR_WINDOW_FN_NONE && position != MR_WINDOW_FN_NTH)
            results[i] = positional(self, call, index, peers);
    }
    return out;
}

mr_value *mr_partition_evaluate(mr_over_partition *self, const mr_value *record, int64_t index)
{
    return evaluate(self, record, index, &(peer_group){ 0 });
}

static bool is_before(const mr_over_partition *self, int64_t index, mr_bytes position)
{
    return mr_bytes_compare(position_in(self, get_rank(self, index)), position) < 0;
}

int64_t mr_partition_index_of(const mr_over_partition *self, mr_bytes position, int64_t near)
{
    mr_laps laps = mr_laps_begin(self->ctx);
    for (; near < self->count && is_before(self, near, position); mr_laps_next(&laps, NULL, 0))
        near++;
    for (; near > self->settled && !is_before(self, near - 1, position); mr_laps_next(&laps, NULL, 0))
        near--;
    return near;
}

/* Moves the ranks after a position up by one, and returns the index that is then free. */
static int64_t make_room(const mr_over_partition *self, mr_bytes position)
{
    int64_t index = self->count;
    for (mr_laps laps = mr_laps_begin(self->ctx); index > self->settled; mr_laps_next(&laps, NULL, 0)) {
        mr_bytes packed = get_rank(self, index - 1);
        if (mr_bytes_compare(position_in(self, packed), position) < 0)
            break;
        put_rank(self, index--, packed);
    }
    return index;
}

static void take_out(mr_over_partition *self, const mr_value *record, int64_t index, const mr_value **replaced)
{
    const mr_over_layout *layout = &self->over->layout;
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        if (replaced[i])
            mr_timeline_put(&self->timelines[i], entry_position(frame, record), replaced[i]);
        else
            mr_timeline_remove(&self->timelines[i], entry_position(frame, record), record + frame->partial_at);
    }
    if (!layout->ranked)
        return;
    for (mr_laps laps = mr_laps_begin(self->ctx); ++index < self->count; mr_laps_next(&laps, NULL, 0))
        put_rank(self, index - 1, get_rank(self, index));
    delete_rank(self, --self->count);
}

mr_value *mr_partition_add_now(mr_over_partition *self, const mr_value *record)
{
    int64_t index = make_room(self, record[MR_RECORD_POSITION].bytes);
    const mr_value **replaced = place(self, record, index);
    mr_value *out = mr_partition_evaluate(self, record, index);
    if (!out)
        take_out(self, record, index, replaced);
    return out;
}

static void merge_peers_anew(mr_over_partition *self, uint32_t frame_index, mr_bytes peers)
{
    const mr_over_frame *frame = &self->over->layout.frames[frame_index];
    mr_section rows = { self->over->op.state, self->ctx, MR_SPACE_EMITTED, peers };
    mr_value *merged = NULL;
    for (mr_state_entry entry = { MR_NO_SUBKEY }; mr_section_seek(&rows, MR_SEEK_AFTER, entry.subkey, &entry);) {
        mr_value *partial = read_record(self, entry.value) + frame->partial_at;
        if (merged)
            mr_aggregates_merge(&frame->aggregates, self->ctx, merged, partial);
        merged = merged ? merged : partial;
        mr_pause(self->ctx);
    }
    mr_timeline_put(&self->timelines[frame_index], peers, merged);
}

void mr_partition_replace(mr_over_partition *self, const mr_value *old, const mr_value *record, int64_t index)
{
    const mr_over_layout *layout = &self->over->layout;
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        mr_bytes position = entry_position(frame, record);
        if (merges_peers(frame)) {
            merge_peers_anew(self, i, position);
        } else {
            mr_timeline_remove(&self->timelines[i], position, old + frame->partial_at);
            mr_timeline_put(&self->timelines[i], position, record + frame->partial_at);
        }
    }
    if (layout->ranked)
        put_rank(self, index, pack_record(self->over, self->ctx, layout->ranked_columns, record));
}

void mr_partition_add_later(mr_over *over, mr_ctx *ctx, mr_bytes prefix, const mr_value *record)
{
    mr_section waiting = { over->op.state, ctx, MR_SPACE_WAITING, prefix };
    mr_section_put(&waiting, record[MR_RECORD_POSITION].bytes,
                   pack_record(over, ctx, over->layout.waiting_columns, record));
}

static void find_peers(const mr_over_partition *self, mr_bytes position, peer_group *peers)
{
    *peers = (peer_group){ self->settled, self->settled + 1, peers->dense_rank + 1 };
    for (mr_laps laps = mr_laps_begin(self->ctx); peers->end < self->count; mr_laps_next(&laps, NULL, 0)) {
        if (!mr_bytes_equal(mr_over_peers(position_at(self, peers->end)), mr_over_peers(position)))
            break;
        peers->end++;
    }
}

void mr_partition_emit_waiting(mr_over_partition *self, mr_bytes prefix, mr_bytes before)
{
    mr_op *op = &self->over->op;
    mr_section waiting = { op->state, self->ctx, MR_SPACE_WAITING, prefix };
    mr_laps laps = mr_laps_begin(self->ctx);
    mr_state_entry entry = { MR_NO_SUBKEY };
    while (mr_section_seek(&waiting, MR_SEEK_AFTER, entry.subkey, &entry) &&
           mr_bytes_compare(entry.subkey, before) < 0) {
        place(self, read_record(self, entry.value), self->count);
        mr_section_delete(&waiting, entry.subkey);
        mr_partition_next_lap(self, &laps, &entry.subkey);
    }
    for (peer_group peers = { 0 }; self->settled < self->count; mr_partition_next_lap(self, &laps, &MR_NO_SUBKEY)) {
        const mr_value *record = read_record(self, get_rank(self, self->settled));
        if (self->over->layout.compares_peers && self->settled >= peers.end)
            find_peers(self, record[MR_RECORD_POSITION].bytes, &peers);
        const mr_value *out = evaluate(self, record, self->settled++, &peers);
        if (op->needs_row_ids && op->node->emit == MR_EMIT_CLOSED)
            mr_identify_result(op, self->ctx, mr_key_of(mr_over_peers(record[MR_RECORD_POSITION].bytes)).hash);
        if (out)
            mr_emit(op, out, self->ctx);
        else
            mr_reject(op, op->node->inputs[0]->schema, record + MR_RECORD_INPUT, self->ctx);
    }
}

static void delete_ranks_before(mr_over_partition *self, int64_t index)
{
    for (mr_laps laps = mr_laps_begin(self->ctx); self->first < index; mr_laps_next(&laps, NULL, 0))
        delete_rank(self, self->first++);
}

static void forget_emitted_before(const mr_over_partition *self, mr_bytes position)
{
    if (self->over->op.node->emit == MR_EMIT_UPDATES)
        mr_section_delete_before(&(mr_section){ self->over->op.state, self->ctx, MR_SPACE_EMITTED }, position);
}

void mr_partition_trim(mr_over_partition *self, int64_t watermark_us)
{
    const mr_over_layout *layout = &self->over->layout;
    int64_t next_us = mr_add_saturating(watermark_us, 1);
    mr_bytes open = mr_over_position_at(layout, self->ctx, MR_INTEGER(next_us));
    for (mr_laps laps = mr_laps_begin(self->ctx); self->settled < self->count; mr_laps_next(&laps, NULL, 0)) {
        if (mr_bytes_compare(position_in(self, get_rank(self, self->settled)), open) >= 0)
            break;
        self->settled++;
    }
    for (uint32_t i = 0; i < layout->frame_count; i++) {
        const mr_over_frame *frame = &layout->frames[i];
        const mr_frame_bound *bound = &frame->bounds[frame->bounds[0].unbounded];
        mr_bytes horizon = open;
        if (frame->range)
            horizon = mr_over_position_at(layout, self->ctx, MR_INTEGER(mr_add_saturating(next_us, bound->us)));
        else if (bound->rows < 0)
            horizon = position_at(self, self->settled + bound->rows);
        mr_timeline_trim(&self->timelines[i], horizon);
    }
    delete_ranks_before(self, self->settled - layout->back_rows);
    forget_emitted_before(self, open);
}

void mr_partition_clear(mr_over_partition *self)
{
    delete_ranks_before(self, self->count);
    forget_emitted_before(self, MR_TIMELINE_END);
    for (uint32_t i = 0; i < self->over->layout.frame_count; i++)
        mr_timeline_clear(&self->timelines[i]);
}
