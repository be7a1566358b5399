#include "rt/time/reorder.h"

#include <stdlib.h>

#include "rt/ops/spaces.h"
#include "rt/time/record_times.h"
#include "rt/time/stored_rows.h"

/* The operator's time stays at `time_us` until the rows up to `until_us` have gone. */
typedef struct {
    int64_t time_us, until_us;
} time_hold;

#define NO_HOLD ((time_hold){ MR_TIME_END, MR_TIME_NONE })

struct mr_reorder {
    const mr_stage *stage;
    mr_op *op;
    mr_arena arena;
    int64_t trail_us, step_us;
    bool is_over_node, holds_whole_backlog, freezes_time, has_lag;
    bool has_one_partition, takes_times;
    mr_record_times times;
    const mr_stage_shared *files; /* The only source of its rows, if that reads its partitions in turn. */

    mr_row_heap heap;
    mr_stored_rows stored;
    mr_held_row *due; /* The row that was peeked, until it is popped. */
    bool follows_peer;
    int64_t arrivals;
    /* A straggler holds the operator's time back until it is released. New stragglers extend the second hold, so that
     * the first can end. */
    time_hold holds[2];
};

void mr_reorder_store(mr_reorder *self, mr_ctx *ctx)
{
    mr_stored_rows_take_heap(&self->stored, ctx);
    if (self->takes_times)
        mr_record_times_store(&self->times, self->op, self->arrivals++, ctx);
}

static int64_t first_order_us(const mr_reorder *self)
{
    if (self->due)
        return self->due->at.order_us;
    return MR_MIN(self->heap.count ? self->heap.entries->at.order_us : MR_TIME_END,
                  mr_stored_rows_first_order_us(&self->stored));
}

bool mr_reorder_has_due(const mr_reorder *self, int64_t progress_us)
{
    int64_t order_us = first_order_us(self);
    return self->holds_whole_backlog ? order_us != MR_TIME_END && progress_us == MR_TIME_END : order_us < progress_us;
}

/* With one partition, or files that follow one another in time, a row's `front_us` is exactly the watermark as of the
 * record before it. No row is released before every file has begun, so by then it is known whether they overlap. */
static bool follows_fronts(const mr_reorder *self)
{
    return (self->has_one_partition || (self->files && !atomic_load(&self->files->has_overlap))) && !self->has_lag &&
           !self->takes_times;
}

static void flag_peers(mr_reorder *self, int64_t progress_us, mr_ctx *ctx)
{
    mr_stored_rows_load_due(&self->stored, progress_us, ctx);
    mr_envelope *due = &self->due->envelope;
    due->origin.follows_peer = self->follows_peer;
    self->follows_peer = due->origin.precedes_peer =
        self->heap.count && self->heap.entries->at.order_us == self->due->at.order_us &&
        mr_bytes_equal(mr_held_row_key(self->heap.entries->row), mr_held_row_key(self->due));
}

const mr_envelope *mr_reorder_peek(mr_reorder *self, int64_t progress_us, mr_ctx *ctx, size_t *size)
{
    if (!mr_reorder_has_due(self, progress_us)) {
        if (self->heap.rows.held_bytes > MR_ROW_HEAP_BYTES_MAX)
            mr_stored_rows_take_heap(&self->stored, ctx);
        return NULL;
    }
    if (!self->due) {
        mr_stored_rows_load_due(&self->stored, progress_us, ctx);
        self->due = mr_row_heap_take_first(&self->heap);
        if (!self->due->is_prefetched && self->due->next)
            mr_held_rows_prefetch(self->due, self->op->state);
        if (!follows_fronts(self)) /* The front depends on which partitions the sender happened to read first. */
            self->due->envelope.origin.front_us = 0;
        if (self->is_over_node)
            flag_peers(self, progress_us, ctx);
    }
    *size = self->due->size;
    return &self->due->envelope;
}

void mr_reorder_add_times(mr_reorder *self, mr_bytes times, mr_ctx *ctx)
{
    if (!mr_record_times_add(&self->times, times, &ctx->error))
        mr_abort(ctx);
}

void mr_reorder_pop(mr_reorder *self)
{
    if (self->takes_times &&
        /* The row's own time counts too, since a sender that has caught up sends no times. */
        self->due->envelope.origin.partition)
        self->times.passed_us = MR_MAX(self->times.passed_us, mr_whole_ms(self->due->at.order_us));
    mr_row_heap_release(&self->heap, self->due);
    self->due = NULL;
    for (size_t i = 0; i < MR_COUNT(self->holds) && first_order_us(self) > self->holds[0].until_us; i++) {
        self->holds[0] = self->holds[1];
        self->holds[1] = NO_HOLD;
    }
}

static void hold_time(mr_reorder *self, int64_t time_us, int64_t until_us)
{
    time_hold *hold = &self->holds[self->holds[0].until_us != MR_TIME_NONE];
    *hold = (time_hold){ MR_MIN(hold->time_us, time_us), MR_MAX(hold->until_us, until_us) };
}

/* Notes whether the stage's rows come from one partition. False if they are sure to arrive in order. */
static bool has_several_senders(mr_reorder *self)
{
    const mr_job *job = self->stage->worker->job;
    const mr_stage_plan *plan = self->stage->plan;
    uint32_t partition_count = 0;
    bool is_exchanged = false;
    for (uint32_t i = 0; i < plan->index; i++) {
        if (!plan->upstream[i])
            continue;
        partition_count += atomic_load(&job->stages[i].partition_count);
        is_exchanged |= job->topology.stages[i].kind == MR_STAGE_KEYED;
    }
    self->has_one_partition = partition_count == 1 && !job->config.is_partial;
    return !self->has_one_partition || (is_exchanged && job->config.worker_count > 1);
}

static int64_t time_before(const mr_reorder *self, int64_t order_us)
{
    if (order_us == MR_TIME_END || order_us == MR_TIME_NONE)
        return order_us;
    return mr_add_saturating(order_us - mr_floor_mod(order_us, MR_US_PER_MS), -self->trail_us);
}

bool mr_reorder_hold(mr_reorder *self, const mr_envelope *row, size_t size, mr_reorder_times now)
{
    if (now.progress_us == MR_TIME_END)
        return false;
    int64_t order_us = row->origin.order_us;
    bool is_empty = first_order_us(self) == MR_TIME_END;
    if (self->holds_whole_backlog) {
        order_us = 1;
    } else {
        if (!order_us || (is_empty && !has_several_senders(self) && !self->is_over_node && !self->takes_times))
            return false;
        if (self->step_us)
            order_us += self->step_us - mr_floor_mod(order_us, self->step_us + 1);
        if (order_us < now.progress_us || time_before(self, order_us) < now.time_us)
            return false;
    }
    order_us = mr_order_of(order_us);
    mr_row_heap_push(&self->heap, row, size, order_us, self->arrivals++);
    const mr_origin *origin = &row->origin;
    bool is_judged_by_front = self->has_one_partition && follows_fronts(self) && origin->front_us;
    if (self->freezes_time ? is_empty : origin->is_straggler && !is_judged_by_front)
        hold_time(self, now.watermark_us, self->freezes_time ? MR_TIME_END - 1 : order_us);
    return true;
}

static void pass_watermark(mr_reorder *self, int64_t watermark_us)
{
    if (watermark_us != MR_TIME_NONE)
        self->times.passed_us = MR_MAX(self->times.passed_us, mr_add_saturating(watermark_us, self->trail_us));
}

/* Returns the stream's time just before the next row. A row that did not raise its partition's time comes after the
 * record that did, so for such a row it is that record's time. */
static int64_t last_record_us(mr_reorder *self, int64_t order_us, int64_t watermark_us, int64_t stop_us)
{
    mr_record_times *times = &self->times;
    stop_us = mr_whole_ms(mr_add_saturating(mr_add_saturating(stop_us, self->trail_us), MR_US_PER_MS - 1));
    int64_t time_us = mr_record_times_before(times, mr_whole_ms(order_us), stop_us);
    times->is_live = time_us == MR_TIME_END;
    if (times->has_stopped)
        return time_us;
    if (times->is_live) /* Live records send no times. */
        pass_watermark(self, watermark_us);
    return self->due && self->due->envelope.origin.event_us ? order_us : time_us;
}

bool mr_reorder_has_stopped(const mr_reorder *self)
{
    return self->times.has_stopped;
}

int64_t mr_reorder_time_limit_us(mr_reorder *self, mr_reorder_times now, int64_t stop_us)
{
    int64_t limit_us = MR_MIN(now.watermark_us, MR_MIN(self->holds[0].time_us, self->holds[1].time_us));
    int64_t order_us = first_order_us(self), next_us = MR_MIN(order_us, now.progress_us);
    /* Time stops only at a timer that the limit allows it to reach, since nothing would end any other stop. */
    if (self->takes_times)
        next_us = last_record_us(self, next_us, now.watermark_us,
                                 limit_us >= stop_us && limit_us > now.time_us ? stop_us : MR_TIME_END);
    if (self->holds_whole_backlog)
        return limit_us;
    if (!follows_fronts(self))
        return MR_MIN(limit_us, time_before(self, next_us));
    if (!self->due) /* The first row's front is not known until it is peeked. */
        return order_us == MR_TIME_END ? limit_us : MR_TIME_NONE;
    int64_t front_us = self->due->envelope.origin.front_us;
    return MR_MIN(MR_MIN(limit_us, time_before(self, order_us)), front_us ? front_us : MR_TIME_END);
}

int64_t mr_reorder_progress_us(const mr_reorder *self, int64_t progress_us)
{
    if (self->holds_whole_backlog && progress_us != MR_TIME_END)
        return MR_TIME_NONE;
    return MR_MIN(first_order_us(self), progress_us);
}

int64_t mr_reorder_restore(mr_reorder *self, int64_t watermark_us, mr_ctx *ctx)
{
    const mr_job *job = self->stage->worker->job;
    mr_stored_rows_restore(&self->stored, ctx);
    int64_t order_us = first_order_us(self);
    if (order_us != MR_TIME_END)
        self->files = NULL; /* The checkpoint does not say whether the stored rows' files overlapped. */
    if (self->freezes_time && order_us != MR_TIME_END)
        hold_time(self, watermark_us, MR_TIME_END - 1);
    if (self->takes_times && job->manifest && job->manifest->metadata_count) {
        mr_record_times_restore(&self->times, self->op, ctx);
        if (!self->times.is_stored)
            pass_watermark(self, watermark_us);
        order_us = self->times.passed_us;
    }
    return self->holds_whole_backlog ? watermark_us : MR_MIN(watermark_us, time_before(self, order_us));
}

static int64_t step_of(const mr_node *node)
{
    return node->kind == MR_NODE_OVER && node->reorders && node->over.by_seconds ? MR_US_PER_SECOND - 1 : 0;
}

static int64_t lag_before(const mr_node *node)
{
    int64_t lag_us = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        lag_us = MR_MAX(lag_us, mr_add_saturating(lag_before(node->inputs[i]), node->inputs[i]->lag_us));
    return mr_add_saturating(lag_us, step_of(node));
}

int64_t mr_reorder_trail_us(const mr_graph *graph, const mr_node *node)
{
    int64_t delay_us = 0;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->query == node->query)
            delay_us = MR_MAX(delay_us, graph->nodes[id]->watermark.delay_us);
    return mr_add_saturating(delay_us, lag_before(node));
}

static const mr_stage_shared *only_source_if_in_turn(const mr_stage *stage)
{
    const mr_job *job = stage->worker->job;
    const mr_stage_shared *found = NULL;
    for (uint32_t i = 0; i < stage->plan->index; i++) {
        if (!stage->plan->upstream[i] || !job->stages[i].source)
            continue;
        if (found || !job->stages[i].source->reads_in_turn)
            return NULL;
        found = &job->stages[i];
    }
    return found;
}

mr_reorder *mr_reorder_create(const mr_stage *stage, mr_op *op)
{
    const mr_job *job = stage->worker->job;
    const mr_node *node = op->node;
    mr_reorder *self = MR_NEW(mr_reorder);
    self->stage = stage;
    self->op = op;
    self->files = only_source_if_in_turn(stage);
    mr_stored_rows_init(&self->stored, op, &self->heap, &self->arena);
    self->trail_us = mr_reorder_trail_us(job->topology.graph, node);
    self->step_us = step_of(node);
    self->has_lag = lag_before(node) != 0;
    self->takes_times = mr_takes_record_times(node);
    if (self->takes_times)
        mr_record_times_init(&self->times, job);
    self->is_over_node = self->heap.sorts_by_key = node->kind == MR_NODE_OVER;
    self->holds_whole_backlog = self->is_over_node && !node->over.watermarked;
    self->freezes_time = self->holds_whole_backlog || job->config.settings->wait_for_backlog;
    self->arrivals = mr_first_row_sequence();
    self->holds[0] = self->holds[1] = NO_HOLD;
    return self;
}

void mr_reorder_destroy(mr_reorder *self)
{
    if (self->due)
        mr_row_heap_release(&self->heap, self->due);
    mr_row_heap_free(&self->heap);
    mr_stored_rows_free(&self->stored);
    mr_record_times_free(&self->times);
    mr_arena_free(&self->arena);
    free(self);
}
