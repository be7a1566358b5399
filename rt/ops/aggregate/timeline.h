/* rt/ops/aggregate/timeline.h: partial aggregates in order of a position, and the aggregates of any range of them.
 * While the range moves forward, each costs amortised constant time. A row that lands d rows behind the newest costs d
 * more.
 *
 * Positions are bytes, and a range is [from, to). The owner stores the packed timeline in its own entry. */
#pragma once

#include "rt/ops/aggregate/group.h"

#define MR_TIMELINE_START MR_BYTES("")
#define MR_TIMELINE_END MR_BYTES("\xff") /* After every position. */

typedef enum {
    MR_TIMELINE_SLIDING,
    MR_TIMELINE_RUNNING, /* Every range starts at MR_TIMELINE_START. */
    MR_TIMELINE_PANES,   /* It slides, but lists are ordered by the number that ends each position. */
} mr_timeline_kind;

typedef struct {
    mr_group group; /* Of the range last selected. */
    mr_section entries;
    mr_timeline_kind kind;
    mr_bytes low, pivot, high, held_from, held_to;
} mr_timeline;

/* `packed` is advanced past the timeline; NULL opens an empty timeline. */
mr_timeline mr_timeline_open(const mr_aggregates *aggregates, mr_state *state, mr_ctx *ctx, mr_bytes id,
                             mr_timeline_kind kind, mr_bytes *packed);
void mr_timeline_pack(const mr_timeline *timeline, mr_buf *out);

/* The position must be free, unless there are only accumulators: then the partial replaces what is there. */
void mr_timeline_put(mr_timeline *timeline, mr_bytes position, const mr_value *partial);
mr_value *mr_timeline_get(const mr_timeline *timeline, mr_bytes position); /* Or NULL. */
void mr_timeline_remove(mr_timeline *timeline, mr_bytes position, const mr_value *partial);

/* Makes timeline->group the summary of a range. */
void mr_timeline_select(mr_timeline *timeline, mr_bytes from, mr_bytes to);

/* Drops what is not needed once no entry will be put before `horizon`, and no range will start before it. For
 * MR_TIMELINE_RUNNING, no range will end before it. */
void mr_timeline_trim(mr_timeline *timeline, mr_bytes horizon);
void mr_timeline_clear(const mr_timeline *timeline);
