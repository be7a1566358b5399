/* The operator of a WATERMARK node: it gives each row's event time to the stage's tracker (rt/time/watermark.h). */
#include "base/log.h"
#include "base/varint.h"
#include "rt/time/listings.h"
#include "rt/time/record_times.h"
#include "rt/time/reorder.h"

typedef struct {
    mr_op op;
    uint32_t tracker;
    int64_t max_future_us;
    bool has_front;  /* The query's watermark follows this input alone, so `front_us` can be known. */
    bool has_timers; /* The query has a processor, whose timers must fire before any later row. */
    uint64_t record; /* The last record that it saw a row of, and the front before that record. */
    int64_t front_us;
} watermark_op;

static void warn_of_future(mr_op *op, mr_ctx *ctx, int64_t time_us)
{
    if (mr_chain_fiber_of(ctx)->stage->worker->totals.future++ > 0)
        return;
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_RECORD, op->node->where,
                 "an event time is %" PRId64 " seconds ahead of the clock, so it does not move the watermark",
                 (time_us - ctx->origin.arrival_us) / MR_US_PER_SECOND);
    if (ctx->origin.partition)
        mr_error_cause(&warning, "It is in table \"%s\" (%s %" PRId64 "). The row is processed.",
                       ctx->origin.partition->table->name, ctx->origin.partition->label, ctx->origin.offset);
    mr_error_hint(&warning, "Check the sender's clock, or raise watermark.maxFuture. Further ones are counted.");
    mr_log_error(MR_LOG_WARNING, &warning);
}

/* A row that the full watermark would make late must not be accepted just because the watermark is waiting for a
 * listing. So such a row waits for the listing. */
static void judge_old_row(mr_chain_fiber *fiber, mr_tracker *tracker, int64_t time_us)
{
    if (mr_listing_holds_watermark(tracker) &&
        time_us <= mr_add_saturating(tracker->lowest_us, -tracker->node->watermark.delay_us))
        mr_listings_catch_up(fiber, tracker);
}

static void watermark_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    watermark_op *self = (watermark_op *)op;
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_tracker *tracker = &fiber->stage->trackers[self->tracker];
    const mr_value *time = &row[op->node->watermark.column];
    if (MR_UNLIKELY(fiber->round)) {
        mr_emit(op, row, ctx);
        return;
    }
    tracker->saw_rows = true;
    if (self->has_front && self->record != fiber->stage->rows && tracker->highest_us != MR_TIME_NONE)
        self->front_us = mr_add_saturating(tracker->highest_us, -op->node->watermark.delay_us);
    self->record = fiber->stage->rows;
    ctx->origin.front_us = self->front_us;
    if (!time->null && MR_UNLIKELY(time->integer > ctx->origin.arrival_us + self->max_future_us)) {
        warn_of_future(op, ctx, time->integer);
    } else if (!time->null) {
        int64_t time_us = mr_add_saturating(time->integer, -mr_floor_mod(time->integer, MR_US_PER_MS));
        if (time_us >= tracker->highest_us)
            tracker->highest_us = time_us;
        else
            judge_old_row(fiber, tracker, time->integer);
        mr_tracker_raise(fiber->stage, tracker, fiber->partition, time_us);
    }
    mr_emit(op, row, ctx);
    ctx->origin.front_us = 0; /* The record may go on to other queries. */
}

static void note_order_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    watermark_op *self = (watermark_op *)op;
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_tracker *tracker = &fiber->stage->trackers[self->tracker];
    if (self->has_timers && !fiber->round && mr_listing_holds_watermark(tracker))
        mr_listings_catch_up(fiber, tracker);
    int64_t *order_us = &tracker->orders_us[fiber->partition];
    const mr_value *time = &row[op->node->watermark.column];
    bool is_timed = !time->null && !fiber->round && time->integer <= ctx->origin.arrival_us + self->max_future_us;
    ctx->origin.is_straggler = is_timed && time->integer < *order_us &&
                               time->integer <= mr_add_saturating(*order_us, -op->node->watermark.delay_us);
    if (MR_UNLIKELY(*order_us == MR_TIME_NONE) && is_timed && time->integer < tracker->highest_us &&
        time->integer <= mr_add_saturating(tracker->highest_us, -op->node->watermark.delay_us))
        atomic_store(&fiber->stage->worker->job->stages[fiber->stage->plan->index].has_overlap, true);
    ctx->origin.event_us = is_timed && time->integer <= *order_us ? mr_order_of(time->integer) : 0;
    if (is_timed)
        *order_us = MR_MAX(*order_us, time->integer);
    ctx->origin.order_us = mr_order_of(*order_us);
    watermark_on_row(op, row, ctx);
    ctx->origin.order_us = ctx->origin.event_us = 0;
    ctx->origin.is_straggler = false;
}

/* recent() must age its rows by one record before it gets the next, or a resolve would merge with the next firing. So
 * while the watermark waits for a listing, live rows are held in front of recent(), as a backlog's are. */
static void hold_rows_for_listing(mr_chain_fiber *fiber, mr_tracker *tracker, const mr_value *time)
{
    int64_t delay_us = tracker->node->watermark.delay_us, reached_us = tracker->lowest_us;
    if (delay_us && mr_listing_holds_watermark(tracker)) /* With no delay, this would stall every record. */
        mr_listings_catch_up(fiber, tracker);
    if (fiber->stage->in_lockstep && !time->null) /* The rows that this record ages belong to its own turn. */
        reached_us = MR_MAX(reached_us, mr_whole_ms(time->integer));
    if (mr_add_saturating(reached_us, -delay_us) <= mr_listing_limit_us(tracker))
        return;
    if (tracker->lowest_us != MR_TIME_NONE) /* The last record was live, so its time may not have been sent. */
        mr_varint_append(&tracker->record_times, (uint64_t)mr_whole_ms(mr_order_of(tracker->lowest_us)));
    mr_stage *stage = fiber->stage;
    for (mr_edge_output *output = stage->outputs; output != stage->outputs + stage->output_count; output++)
        if (mr_output_leads_to_recent(output, tracker) && output->progress_us == MR_TIME_END)
            mr_output_send_progress(fiber, output, mr_listed_progress_us(tracker));
}

static void collect_time_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_tracker *tracker = &fiber->stage->trackers[((watermark_op *)op)->tracker];
    int64_t before_us = tracker->orders_us[fiber->partition];
    if (!fiber->round && tracker->times_output->progress_us == MR_TIME_END)
        hold_rows_for_listing(fiber, tracker, &row[op->node->watermark.column]);
    note_order_on_row(op, row, ctx);
    int64_t time_us = mr_whole_ms(mr_order_of(tracker->orders_us[fiber->partition]));
    if (time_us > before_us && tracker->orders_us[fiber->partition] != before_us)
        mr_varint_append(&tracker->record_times, (uint64_t)time_us);
}

static bool is_alone(const mr_graph *graph, const mr_node *watermark)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *other = graph->nodes[id];
        if (other != watermark && other->kind == MR_NODE_WATERMARK && other->query == watermark->query)
            return false;
    }
    return true;
}

static bool feeds_event_timers(const mr_topology *topology, const mr_node *node)
{
    while (node && !(node->kind == MR_NODE_PROCESS && node->process.time_column >= 0))
        node = topology->consumers[node->id];
    return node;
}

mr_op *mr_watermark_op_create(mr_stage *stage, const mr_node *node)
{
    const mr_job *job = stage->worker->job;
    MR_ASSERT(stage->plan->kind != MR_STAGE_KEYED);
    uint32_t index = 0;
    while (index < stage->tracker_count && stage->trackers[index].node != node)
        index++;
    if (index == stage->tracker_count) {
        mr_input_time *input = &job->input_times[node->id];
        mr_tracker tracker = { .node = node,
                               .input =
                                   node->watermark.follows ? &job->input_times[node->watermark.follows->id] : input,
                               .lowest_us = input->restored_us,
                               .highest_us = MR_TIME_NONE,
                               .listed_us = MR_TIME_ANY,
                               .credits = MR_ARENA_ARRAY(&stage->arena, mr_credit, MR_PROBES_REMEMBERED) };
        MR_ARENA_PUSH(&stage->arena, stage->trackers, stage->tracker_count, tracker);
    }
    watermark_op *self = MR_NEW(watermark_op);
    *self = (watermark_op){ { .on_row = node->feeds_reordering ? note_order_on_row : watermark_on_row, .node = node },
                            index,
                            job->config.settings->max_future_us,
                            is_alone(job->topology.graph, node) && !job->config.settings->wait_for_backlog,
                            feeds_event_timers(&job->topology, node) };
    const mr_node *keyed = node;
    while (keyed && !mr_takes_record_times(keyed))
        keyed = job->topology.consumers[keyed->id];
    if (keyed) {
        self->op.on_row = collect_time_on_row;
        stage->trackers[index].record_times.arena = &stage->arena;
        stage->trackers[index].times_output =
            mr_output_to(stage, &job->topology.stages[mr_topology_stage_of(&job->topology, keyed)]);
    }
    if (node->watermark.follows)
        self->op.on_row = mr_emit;
    return &self->op;
}
