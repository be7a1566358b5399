#include "rt/ops/aggregate/history.h"

#include <stdlib.h>

#include "base/varint.h"

enum { HAS_GENERATION = 2 };

static uint32_t *find_latest_indexes(const mr_type *old, const mr_type *latest, mr_arena *arena)
{
    uint32_t *latest_indexes = MR_ARENA_ARRAY(arena, uint32_t, old->field_count);
    for (uint32_t i = 0; i < old->field_count; i++) {
        latest_indexes[i] = UINT32_MAX;
        for (uint32_t j = 0; j < latest->field_count && latest_indexes[i] == UINT32_MAX; j++)
            if (strcmp(old->fields[i].name, latest->fields[j].name) == 0)
                latest_indexes[i] = j;
    }
    return latest_indexes;
}

void mr_history_add(mr_call_history *history, mr_arena *arena, const mr_type *slots, uint32_t accumulator_count,
                    const mr_type *partial)
{
    mr_generation latest = { { *slots, *slots, *partial } };
    latest.schemas[MR_ROW_OF_ACCUMULATORS].field_count = accumulator_count;
    history->has_had_elements |= accumulator_count < slots->field_count;
    for (mr_generation *old = history->generations; old != history->generations + history->count; old++)
        for (int kind = 0; kind < MR_ROW_KINDS; kind++)
            old->latest_indexes[kind] = find_latest_indexes(&old->schemas[kind], &latest.schemas[kind], arena);
    MR_ARENA_PUSH(arena, history->generations, history->count, latest);
}

uint32_t mr_history_unused_number(const mr_call_history *history)
{
    uint32_t unused = 0;
    for (uint32_t generation = 0; generation < history->count; generation++) {
        const mr_type *slots = &history->generations[generation].schemas[MR_ROW_OF_SLOTS];
        for (uint32_t i = 0; i < slots->field_count; i++)
            unused = MR_MAX(unused, (uint32_t)strtoul(slots->fields[i].name + 1, NULL, 10) + 1);
    }
    return unused;
}

uint32_t mr_history_added_below(const mr_call_history *history, uint32_t number)
{
    for (mr_call_history earlier = { history->generations, 1 }; earlier.count <= history->count; earlier.count++)
        if (number < mr_history_unused_number(&earlier))
            return earlier.count > 1 ? mr_history_unused_number(&earlier) : 0;
    return 0;
}

bool mr_history_is_new_slot(const mr_call_history *history, uint32_t slot)
{
    for (const mr_generation *old = history->generations; old != history->generations + history->count - 1; old++)
        for (uint32_t i = 0; i < old->schemas[MR_ROW_OF_SLOTS].field_count; i++)
            if (old->latest_indexes[MR_ROW_OF_SLOTS][i] == slot)
                return false;
    return true;
}

void mr_history_begin_row(const mr_call_history *history, mr_buf *out)
{
    mr_buf_byte(out, HAS_GENERATION);
    mr_varint_append(out, history->count - 1);
}

static uint64_t take_generation(const mr_call_history *history, mr_bytes *packed)
{
    uint64_t number = 0;
    if (packed->size && *packed->data == HAS_GENERATION) {
        *packed = (mr_bytes){ packed->data + 1, packed->size - 1 };
        MR_ASSERT(mr_varint_read(packed, &number) && number < history->count);
    }
    return number;
}

mr_value *mr_history_unpack(const mr_call_history *history, mr_aggregate_row kind, mr_bytes *packed, mr_arena *arena)
{
    uint64_t number = take_generation(history, packed);
    const mr_generation *own = &history->generations[number], *latest = &history->generations[history->count - 1];
    mr_value *row = mr_unpack_row(packed, &own->schemas[kind], arena);
    if (own == latest)
        return row;
    mr_value *rearranged = mr_values_alloc(arena, latest->schemas[kind].field_count);
    for (uint32_t i = 0; i < latest->schemas[kind].field_count; i++)
        rearranged[i] = MR_NULL;
    for (uint32_t i = 0; i < own->schemas[kind].field_count; i++)
        if (own->latest_indexes[kind][i] != UINT32_MAX)
            rearranged[own->latest_indexes[kind][i]] = row[i];
    return rearranged;
}

mr_bytes mr_history_stamp(const mr_call_history *history, mr_bytes plain, mr_arena *arena)
{
    mr_buf stamped = { .arena = arena };
    mr_history_begin_row(history, &stamped);
    mr_buf_append(&stamped, plain.data, plain.size);
    return mr_buf_bytes(&stamped);
}

mr_bytes mr_history_upgrade(const mr_call_history *history, mr_bytes stored, mr_arena *arena)
{
    mr_buf plain = { .arena = arena };
    mr_pack_row(&plain, &history->generations[history->count - 1].schemas[MR_ROW_OF_SLOTS], NULL,
                mr_history_unpack(history, MR_ROW_OF_SLOTS, &stored, arena));
    return mr_buf_bytes(&plain);
}

bool mr_history_is_latest(const mr_call_history *history, mr_bytes stored)
{
    return take_generation(history, &stored) == history->count - 1;
}
