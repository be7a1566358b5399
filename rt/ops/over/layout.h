/* rt/ops/over/layout.h: an OVER node's calls sorted by frame, and the record that a row becomes when it arrives.
 *
 *   record   position | the input's columns | for each frame: partial, bounds | for each lag or lead: value, default
 *
 * A position is the row's order keys and then its number of arrival, as bytes that sort. Making the record evaluates
 * every expression, so a bad row is rejected before anything is stored. */
#pragma once

#include "expr/aggregates/window_functions.h"
#include "rt/ops/aggregate/aggregates.h"

enum { MR_RECORD_POSITION, MR_RECORD_INPUT };

typedef struct {
    bool range;
    mr_frame_bound bounds[2]; /* From and to. */
    mr_aggregate_call *calls;
    uint32_t *columns; /* Of the output row, for each call. */
    uint32_t call_count;
    mr_aggregates aggregates;
    uint32_t partial_at, bounds_at[2]; /* In the record. A bound is there only if it has an offset in RANGE. */
} mr_over_frame;

typedef struct {
    const mr_node *node;
    mr_over_frame *frames;
    uint32_t frame_count;
    uint32_t *shifts_at; /* For each call that is a lag or lead. */
    mr_type record;
    bool *waiting_columns, *ranked_columns; /* What is stored before the row has its place, and after. */
    bool *emitted_columns;                  /* What it takes to emit the row again. */
    bool along_stream;                      /* Otherwise each partition is evaluated when it is complete. */
    bool ranked;                            /* Rows must be found by their index. */
    bool compares_peers;
    /* Along a stream: how far back rows are needed, and whether a quiet partition leaves nothing. */
    int64_t back_rows, back_us;
    bool forgets;
    bool reaches_all; /* A row may change the results of all that follow it. */
} mr_over_layout;

void mr_over_layout_init(mr_over_layout *layout, mr_arena *arena, const mr_node *node);

/* NULL after an error. `time` is given the first order key, if there is one. */
mr_value *mr_over_record(const mr_over_layout *layout, mr_ctx *ctx, const mr_value *row, int64_t arrival,
                         mr_value *time);

/* The position before all rows whose first order key is `key`. */
mr_bytes mr_over_position_at(const mr_over_layout *layout, mr_ctx *ctx, mr_value key);

/* What a row's position shares with those of the rows that tie with it. */
static inline mr_bytes mr_over_peers(mr_bytes position)
{
    return (mr_bytes){ position.data, position.size - sizeof(int64_t) };
}
