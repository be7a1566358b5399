/* rt/ops/aggregate/history.h: the sets of calls that an aggregate has had, so that editing one call keeps the others.
 *
 * Each edit begins a generation. Stored rows are never rewritten for that: a row says which generation packed it, and
 * is rearranged when it is read. A call keeps its number through all generations, and no number is used twice.
 *
 * Stored format: a row of generation 0 is plainly packed, and so starts with the byte 0 or 1. Any other starts with the
 * byte 2 and its generation as a varint. */
#pragma once

#include "expr/encode.h"

/* The STRUCTs of rt/ops/aggregate/aggregates.h. */
typedef enum { MR_ROW_OF_SLOTS, MR_ROW_OF_ACCUMULATORS, MR_ROW_OF_PARTIAL, MR_ROW_KINDS } mr_aggregate_row;

typedef struct {
    mr_type schemas[MR_ROW_KINDS]; /* A field is named "cNUMBER_INDEX", by its call and its index among the call's. */
    uint32_t *latest_indexes[MR_ROW_KINDS]; /* By field: its index in the latest generation, or UINT32_MAX. */
} mr_generation;

/* Zeroed, it stands for generation 0 alone. */
typedef struct {
    mr_generation *generations;
    uint32_t count;
    bool has_had_elements;
} mr_call_history;

/* What an operator starts with. The arrays have an item for each of an aggregate's calls. */
typedef struct {
    mr_call_history history;
    uint32_t *numbers;
    uint32_t *added_below; /* As mr_history_added_below. */
} mr_edited_calls;

/* The accumulators are the first `accumulator_count` slots. */
void mr_history_add(mr_call_history *history, mr_arena *arena, const mr_type *slots, uint32_t accumulator_count,
                    const mr_type *partial);
uint32_t mr_history_unused_number(const mr_call_history *history);
/* The first number that was unused after the edit that added a call. 0 for a call of generation 0. */
uint32_t mr_history_added_below(const mr_call_history *history, uint32_t number);

static inline bool mr_history_has_edits(const mr_call_history *history)
{
    return history->count > 1;
}

/* The rest is for a history that has edits. A call that the row's generation lacked reads as nulls. */
bool mr_history_is_new_slot(const mr_call_history *history, uint32_t slot); /* Only the latest generation has it. */
void mr_history_begin_row(const mr_call_history *history, mr_buf *out);
mr_value *mr_history_unpack(const mr_call_history *history, mr_aggregate_row kind, mr_bytes *packed, mr_arena *arena);

/* For an operator that stores whole rows, as its MR_ROW_OF_SLOTS. */
mr_bytes mr_history_stamp(const mr_call_history *history, mr_bytes plain, mr_arena *arena);
mr_bytes mr_history_upgrade(const mr_call_history *history, mr_bytes stored, mr_arena *arena); /* Gives it plain. */
bool mr_history_is_latest(const mr_call_history *history, mr_bytes stored);
