/* rt/time/reorder.h: puts a backlog in order of time, in front of an operator whose result depends on order.
 *
 * Rows are sorted by their origin's `order_us`, the highest event time that their partition had sent, so a partition's
 * own order is kept. A sender that is behind tells its progress: it has sent all rows that come before that time. A row
 * is held until the least progress has passed it. Senders that have caught up say MR_TIME_END, so live rows do not
 * wait, except in front of recent() while the watermark waits for a listing (rt/time/listings.h).
 *
 *     partition 0   1  4  9 │ unread       progress 6      released   1 2 4
 *     partition 1   2  6    │ unread                       held       6 9
 *
 * Rows are held in memory (rt/time/row_heap.h) or in state (rt/time/stored_rows.h). This file decides which rows wait,
 * and how far the operator's time may move meanwhile.
 *
 * Threads: the stage's dispatcher. A call that takes a context may yield, and uses its arena and its state key. */
#pragma once

#include "rt/exchange/exchange.h"

typedef struct mr_reorder mr_reorder;

mr_reorder *mr_reorder_create(const mr_stage *stage, mr_op *op);
void mr_reorder_destroy(mr_reorder *self);

/* Call this first, with the checkpoint's watermark. Returns the time that the operator starts from. */
int64_t mr_reorder_restore(mr_reorder *self, int64_t watermark_us, mr_ctx *ctx);

typedef struct {
    int64_t progress_us, watermark_us; /* Each is the least of the senders' values. */
    int64_t time_us;                   /* What the operator has been told of the watermark. */
} mr_reorder_times;

/* Copies the row. False if it need not wait. */
bool mr_reorder_hold(mr_reorder *self, const mr_envelope *row, size_t size, mr_reorder_times now);

void mr_reorder_add_times(mr_reorder *self, mr_bytes times, mr_ctx *ctx); /* See rt/time/record_times.h. */

bool mr_reorder_has_due(const mr_reorder *self, int64_t progress_us);
/* The first row, if it is due. It is borrowed until the pop. */
const mr_envelope *mr_reorder_peek(mr_reorder *self, int64_t progress_us, mr_ctx *ctx, size_t *size);
void mr_reorder_pop(mr_reorder *self);

void mr_reorder_store(mr_reorder *self, mr_ctx *ctx); /* Before a barrier, when no row is due. */

/* How far the operator may follow the watermark. With rt/time/record_times.h, the time stops at the first record that
 * takes it to `stop_us`, the next timer's. No row may then run before the timers have fired and the time has gone on.
 */
int64_t mr_reorder_time_limit_us(mr_reorder *self, mr_reorder_times now, int64_t stop_us);
bool mr_reorder_has_stopped(const mr_reorder *self);

/* Returns the progress of the rows that the operator has been given. */
int64_t mr_reorder_progress_us(const mr_reorder *self, int64_t progress_us);

/* A watermark that trails a row's `order_us` by this much cannot make it late at the node, unless it is a straggler. */
int64_t mr_reorder_trail_us(const mr_graph *graph, const mr_node *node);

/* Watermarks move in whole milliseconds, as in Spark. */
static inline int64_t mr_whole_ms(int64_t time_us)
{
    bool is_special = time_us == MR_TIME_END || time_us == MR_TIME_NONE;
    return is_special ? time_us : mr_add_saturating(time_us, -mr_floor_mod(time_us, MR_US_PER_MS));
}

/* The nearest time that fits an origin's `order_us`. */
static inline int64_t mr_order_of(int64_t time_us)
{
    const int64_t max_us = (INT64_C(1) << 58) - 1;
    return time_us ? MR_MAX(MR_MIN(time_us, max_us), -max_us) : 1;
}
