/* rt/ops/over/partition.h: the rows of one partition, in state, and the results for any one of them.
 *
 *   waiting     position → record     rows that have no place yet, since earlier ones may still come
 *   ranks       index → record        for ROWS frames, lag and lead, and for emitting in order
 *   timelines   position → partial    one for each frame
 *   emitted     position → record     in update mode, rows whose results may still change (rt/ops/over/updates.h)
 *
 * The struct is its head, which the operator stores if the partition outlasts a call. */
#pragma once

#include "rt/ops/aggregate/timeline.h"
#include "rt/ops/over/layout.h"

typedef struct {
    mr_op op;
    mr_arena arena;
    mr_over_layout layout;
} mr_over;

typedef struct {
    mr_over *over;
    mr_ctx *ctx;
    int64_t first, settled, count; /* Indexes: of the first rank kept, of the first that may change, and the end. */
    int64_t arrivals, newest_us, timer_us; /* For the operator's use. */
    mr_timeline *timelines;
} mr_over_partition;

/* Empty bytes open an empty partition. */
mr_over_partition mr_partition_open(mr_over *over, mr_ctx *ctx, mr_bytes packed);
mr_bytes mr_partition_pack(const mr_over_partition *self);

/* Places the row and gives its output row. NULL after an error, with the row taken out again. */
mr_value *mr_partition_add_now(mr_over_partition *self, const mr_value *record);

/* Replaces a row's values. Its peers' partials are read from MR_SPACE_EMITTED, which already has `record`. */
void mr_partition_replace(mr_over_partition *self, const mr_value *old, const mr_value *record, int64_t index);

/* Along a stream: returns the output row of a record that has been placed, or NULL after an error. */
mr_value *mr_partition_evaluate(mr_over_partition *self, const mr_value *record, int64_t index);

/* Returns the index of the first row at or after a position that the watermark has not passed. The cost is its distance
 * from `near`. */
int64_t mr_partition_index_of(const mr_over_partition *self, mr_bytes position, int64_t near);

/* As mr_laps_next, for a loop that changes the timelines. */
void mr_partition_next_lap(mr_over_partition *self, const mr_laps *laps, mr_bytes *subkey);

/* Stores a row under a prefix that tells its partition from others of the same key. */
void mr_partition_add_later(mr_over *over, mr_ctx *ctx, mr_bytes prefix, const mr_value *record);

/* Places the waiting rows before a position, and then emits them. */
void mr_partition_emit_waiting(mr_over_partition *self, mr_bytes prefix, mr_bytes before);

/* Along a stream: drops what no row after the watermark can need. */
void mr_partition_trim(mr_over_partition *self, int64_t watermark_us);
void mr_partition_clear(mr_over_partition *self);
