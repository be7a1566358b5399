/* An accumulator such as min cannot retract a row. So beside its partial aggregate, an entry caches the merge of all
 * from itself to a pivot, and a range that spans the pivot is the merge of two caches:
 *
 *             low               pivot                high
 *     partial  |  5    2    7     |    4    1    9    |    3
 *     min      |  2    2    7     |    4    1    1    |            min of [2 7 4] = min(2, 4)
 *
 * Caches are valid between `low` and `high`, which move outwards on demand and inwards when an entry changes. Once a
 * range has left the pivot behind, the pivot moves to its middle, which is paid for by the half that passes before the
 * next move. The middle, and not the end, so that a row slightly out of order spoils only the few caches after it.
 *
 * Elements need none of this: those of [held_from, held_to) are in the group, and enter and leave as the range moves.
 */
#include "rt/ops/aggregate/timeline.h"

static bool before(mr_bytes a, mr_bytes b)
{
    return mr_bytes_compare(a, b) < 0;
}

static mr_bytes earlier(mr_bytes a, mr_bytes b)
{
    return before(a, b) ? a : b;
}

static mr_bytes later(mr_bytes a, mr_bytes b)
{
    return before(a, b) ? b : a;
}

mr_timeline mr_timeline_open(const mr_aggregates *aggregates, mr_state *state, mr_ctx *ctx, mr_bytes id,
                             mr_timeline_kind kind, mr_bytes *packed)
{
    mr_timeline timeline = { mr_group_open(aggregates, state, ctx, id, packed),
                             { state, ctx, MR_SPACE_TIMELINE, id },
                             kind };
    mr_bytes *bounds[] = { &timeline.low, &timeline.pivot, &timeline.high, &timeline.held_from, &timeline.held_to };
    for (size_t i = 0; packed && i < MR_COUNT(bounds); i++)
        *bounds[i] = mr_unpack_value(packed, &mr_type_binary, &ctx->arena).bytes;
    return timeline;
}

void mr_timeline_pack(const mr_timeline *timeline, mr_buf *out)
{
    const mr_aggregates *aggregates = timeline->group.aggregates;
    if (mr_history_has_edits(&aggregates->history))
        mr_history_begin_row(&aggregates->history, out);
    for (uint32_t i = 0; i < aggregates->slots.field_count; i++)
        mr_pack_value(out, aggregates->slots.fields[i].type,
                      i < aggregates->accumulators.field_count ? &MR_NULL : &timeline->group.slots[i]);
    mr_bytes bounds[] = { timeline->low, timeline->pivot, timeline->high, timeline->held_from, timeline->held_to };
    for (size_t i = 0; i < MR_COUNT(bounds); i++)
        mr_pack_value(out, &mr_type_binary, &MR_TEXT(bounds[i]));
}

static mr_value *read_partial(const mr_timeline *timeline, mr_bytes *entry)
{
    return mr_aggregates_unpack(timeline->group.aggregates, MR_ROW_OF_PARTIAL, entry, timeline->entries.ctx);
}

mr_value *mr_timeline_get(const mr_timeline *timeline, mr_bytes position)
{
    mr_bytes entry;
    return mr_section_get(&timeline->entries, position, &entry) ? read_partial(timeline, &entry) : NULL;
}

static void spoil_caches(mr_timeline *timeline, mr_bytes position)
{
    if (!before(position, timeline->pivot))
        timeline->high = earlier(timeline->high, position);
    else if (!before(position, timeline->low))
        timeline->low = mr_subkey_after(timeline->entries.ctx, position);
}

static bool is_held(const mr_timeline *timeline, mr_bytes position)
{
    return !before(position, timeline->held_from) && before(position, timeline->held_to);
}

static void change_elements(const mr_timeline *timeline, mr_bytes position, const mr_value *partial, bool hold)
{
    mr_bytes list_position = position;
    if (timeline->kind == MR_TIMELINE_PANES)
        list_position = (mr_bytes){ position.data + position.size - sizeof(int64_t), sizeof(int64_t) };
    if (hold)
        mr_group_hold(&timeline->group, partial, list_position);
    else
        mr_group_release(&timeline->group, partial, list_position);
}

void mr_timeline_put(mr_timeline *timeline, mr_bytes position, const mr_value *partial)
{
    mr_buf entry = { .arena = &timeline->entries.ctx->arena };
    mr_aggregates_pack(timeline->group.aggregates, MR_ROW_OF_PARTIAL, partial, &entry);
    mr_section_put(&timeline->entries, position, mr_buf_bytes(&entry));
    spoil_caches(timeline, position);
    if (is_held(timeline, position))
        change_elements(timeline, position, partial, true);
}

void mr_timeline_remove(mr_timeline *timeline, mr_bytes position, const mr_value *partial)
{
    mr_section_delete(&timeline->entries, position);
    spoil_caches(timeline, position);
    if (is_held(timeline, position))
        change_elements(timeline, position, partial, false);
}

/* The accumulators of [pivot, edge) or [edge, pivot), where the caches are valid. */
static mr_value *read_cache(const mr_timeline *timeline, bool forward, mr_bytes edge)
{
    const mr_aggregates *aggregates = timeline->group.aggregates;
    mr_ctx *ctx = timeline->entries.ctx;
    mr_state_entry entry;
    if (mr_bytes_equal(edge, timeline->pivot) ||
        !mr_section_seek(&timeline->entries, forward ? MR_SEEK_BEFORE : MR_SEEK_AT_OR_AFTER, edge, &entry) ||
        before(entry.subkey, timeline->pivot) == forward)
        return mr_nulls(ctx, aggregates->accumulators.field_count);
    read_partial(timeline, &entry.value);
    return mr_aggregates_unpack(aggregates, MR_ROW_OF_ACCUMULATORS, &entry.value, ctx);
}

/* As read_cache, for any edge on that side of the pivot. */
static mr_value *extend_cache(mr_timeline *timeline, bool forward, mr_bytes edge)
{
    const mr_aggregates *aggregates = timeline->group.aggregates;
    mr_ctx *ctx = timeline->entries.ctx;
    mr_bytes *valid = forward ? &timeline->high : &timeline->low;
    if (forward ? !before(*valid, edge) : !before(edge, *valid))
        return read_cache(timeline, forward, edge);
    mr_buf first = { .arena = &ctx->arena };
    mr_aggregates_pack(aggregates, MR_ROW_OF_ACCUMULATORS, read_cache(timeline, forward, *valid), &first);
    mr_scan scan = mr_scan_from(&timeline->entries, forward ? MR_SEEK_AT_OR_AFTER : MR_SEEK_BEFORE, *valid);
    scan.kept = mr_buf_bytes(&first);
    while (mr_scan_next(&scan) && before(scan.at.subkey, edge) == forward) {
        mr_bytes rest = scan.at.value;
        mr_value *partial = read_partial(timeline, &rest);
        mr_value *inner = mr_aggregates_unpack(aggregates, MR_ROW_OF_ACCUMULATORS, &scan.kept, ctx);
        mr_aggregates_merge(aggregates, ctx, forward ? inner : partial, forward ? partial : inner);
        size_t share_size = scan.at.value.size - rest.size;
        mr_buf entry = { .arena = &ctx->arena };
        mr_buf_append(&entry, scan.at.value.data, share_size);
        mr_aggregates_pack(aggregates, MR_ROW_OF_ACCUMULATORS, forward ? inner : partial, &entry);
        mr_section_put(&timeline->entries, scan.at.subkey, mr_buf_bytes(&entry));
        scan.kept = (mr_bytes){ entry.data + share_size, entry.size - share_size };
    }
    *valid = edge;
    return mr_aggregates_unpack(aggregates, MR_ROW_OF_ACCUMULATORS, &scan.kept, ctx);
}

/* Finds the new pivot. It is never after the range's last entry, or rows that come in order would land before it. */
static mr_bytes find_middle(const mr_timeline *timeline, mr_bytes from, mr_bytes to)
{
    size_t count = 0;
    mr_scan scan = mr_scan_from(&timeline->entries, MR_SEEK_AT_OR_AFTER, from);
    while (mr_scan_next_before(&scan, to))
        count++;
    scan = mr_scan_from(&timeline->entries, MR_SEEK_BEFORE, to);
    for (size_t i = 0; i < (count + 1) / 2; i++)
        mr_scan_next(&scan);
    return count ? scan.at.subkey : from;
}

static void select_folds(mr_timeline *timeline, mr_bytes from, mr_bytes to)
{
    const mr_aggregates *aggregates = timeline->group.aggregates;
    mr_ctx *ctx = timeline->entries.ctx;
    mr_value *accumulators;
    if (before(from, to)) {
        if (before(timeline->pivot, from) || before(to, timeline->pivot))
            timeline->low = timeline->pivot = timeline->high = find_middle(timeline, from, to);
        accumulators = extend_cache(timeline, false, from);
        mr_aggregates_merge(aggregates, ctx, accumulators, extend_cache(timeline, true, to));
    } else {
        accumulators = mr_nulls(ctx, aggregates->accumulators.field_count);
    }
    memcpy(timeline->group.slots, accumulators, aggregates->accumulators.field_count * sizeof *accumulators);
}

static void change_held(const mr_timeline *timeline, mr_bytes from, mr_bytes to, bool hold)
{
    if (!before(from, to))
        return;
    for (mr_scan scan = mr_scan_from(&timeline->entries, MR_SEEK_AT_OR_AFTER, from); mr_scan_next_before(&scan, to);)
        change_elements(timeline, scan.at.subkey, read_partial(timeline, &scan.at.value), hold);
}

static void select_elements(mr_timeline *timeline, mr_bytes from, mr_bytes to)
{
    mr_bytes old_from = timeline->held_from, old_to = timeline->held_to;
    to = later(from, to);
    change_held(timeline, old_from, earlier(from, old_to), false);
    change_held(timeline, later(to, old_from), old_to, false);
    change_held(timeline, from, earlier(old_from, to), true);
    change_held(timeline, later(old_to, from), to, true);
    timeline->held_from = from;
    timeline->held_to = to;
}

void mr_timeline_select(mr_timeline *timeline, mr_bytes from, mr_bytes to)
{
    if (timeline->group.aggregates->accumulators.field_count)
        select_folds(timeline, from, to);
    if (timeline->group.aggregates->holder_count)
        select_elements(timeline, from, to);
}

void mr_timeline_trim(mr_timeline *timeline, mr_bytes horizon)
{
    bool holds = timeline->group.aggregates->holder_count;
    if (timeline->kind != MR_TIMELINE_RUNNING) {
        if (holds && before(timeline->held_from, horizon))
            select_elements(timeline, horizon, timeline->held_to);
        mr_section_delete_before(&timeline->entries, horizon);
        return;
    }
    /* The last entry before the horizon stays, and its cache stands for all that go. */
    mr_state_entry last;
    if (!mr_section_seek(&timeline->entries, MR_SEEK_BEFORE, horizon, &last))
        return;
    if (holds && before(timeline->held_to, horizon))
        select_elements(timeline, MR_TIMELINE_START, horizon);
    extend_cache(timeline, true, horizon);
    mr_section_delete_before(&timeline->entries, last.subkey);
}

void mr_timeline_clear(const mr_timeline *timeline)
{
    mr_section_clear(&timeline->entries);
    mr_group_clear(&timeline->group);
}
