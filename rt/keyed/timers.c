/* Time in a keyed stage: following the input's watermark or the clock, firing timers, and the output's watermark. */
#include "rt/keyed/stage.h"

enum { TIMERS_IN_A_SLICE = 64 };

/* For recent(): a lower bound on its timers, including those that a parked row has yet to set. */
static int64_t earliest_timer_us(const mr_keyed_stage *self)
{
    int64_t timer_us = mr_state_next_timer_us(self->op->state);
    if (!self->parking.oldest)
        return timer_us;
    int64_t life_us = self->node->timed.interval_us - self->node->timed.delay_us;
    return MR_MIN(timer_us, mr_add_saturating(self->parking.oldest->holds_us, life_us));
}

static bool has_unfired_timers(const mr_keyed_stage *self)
{
    return (self->timers.are_due || self->timers.fired_up_to_us < self->time_us || self->parking.oldest) &&
           earliest_timer_us(self) <= self->time_us;
}

/* The time at which recent() must next stop to fire timers. While a timer is unfinished that is the present, since the
 * timer may set another. */
static int64_t next_stop_us(const mr_keyed_stage *self)
{
    if (self->timers.running || has_unfired_timers(self))
        return self->time_us;
    return MR_MAX(earliest_timer_us(self), mr_add_saturating(self->time_us, 1));
}

static void follow_reordered_time(mr_keyed_stage *self)
{
    /* recent() stops at each timer. Otherwise a later row would retract its key's due rows in its own step. */
    bool stops = self->node->kind == MR_NODE_RECENT;
    mr_reorder_times now = { self->inbox.progress_us, self->inbox.watermark_us, self->time_us };
    int64_t limit_us = mr_reorder_time_limit_us(self->order.buffer, now, stops ? next_stop_us(self) : MR_TIME_END);
    int64_t time_us = MR_MAX(self->time_us, mr_add_saturating(limit_us, -self->node->waits_for_ties));
    self->time_us = self->stage.in_lockstep ? mr_keyed_time_in_turn(self, time_us) : time_us;
    self->order.has_stopped =
        stops && (mr_reorder_has_stopped(self->order.buffer) || (self->order.is_releasing && has_unfired_timers(self)));
}

static void trail_watermark(mr_keyed_stage *self)
{
    if (self->order.buffer)
        follow_reordered_time(self);
    else
        self->time_us = MR_MAX(self->time_us, mr_add_saturating(self->inbox.watermark_us, -self->node->waits_for_ties));
}

void mr_keyed_advance_time(mr_keyed_stage *self, bool by_clock)
{
    if (MR_UNLIKELY(self->trails_watermark))
        trail_watermark(self);
    else if (!self->node->on_clock)
        self->time_us = self->inbox.watermark_us;
    else if (by_clock && !self->stage.has_stopped)
        self->time_us = MR_MAX(self->time_us, mr_keyed_clock_us(self));
}

/* Decides whether timers must still wait for a backlog. Under steady load the stages upstream may never all be idle at
 * once, so a barrier after the backlog also ends the wait. */
void mr_keyed_review_backlog(mr_keyed_stage *self)
{
    mr_worker *worker = self->stage.worker;
    mr_keyed_timers *timers = &self->timers;
    if (atomic_load(&worker->job->backlogs) > 0) {
        timers->await_backlog = true;
        timers->epoch_after_backlog = 0;
        return;
    }
    if (!timers->await_backlog || self->stage.has_stopped)
        return;
    if (!timers->epoch_after_backlog)
        timers->epoch_after_backlog = atomic_load(&worker->job->epochs.current) + 1;
    bool is_closing = atomic_load(&worker->job->phase) >= MR_JOB_CLOSING && mr_inbox_is_aligned(&self->inbox);
    bool has_all_rows =
        is_closing || self->stage.epoch >= timers->epoch_after_backlog || mr_inbox_is_settled(&self->inbox);
    timers->await_backlog = !has_all_rows || mr_keyed_has_due_rows(self);
    if (timers->await_backlog)
        mr_worker_note_waiting(worker, mr_monotonic_ns() + MR_SETTLE_POLL_NS);
    else
        worker->progress++;
}

/* Whether the timer, for which the context is set, has to queue behind a parked call for its key. */
static bool enqueue_timer(mr_keyed_stage *self, int64_t time_us, mr_ctx *ctx)
{
    mr_key key = ctx->state.key;
    size_t size = sizeof(mr_envelope) + key.bytes.size;
    mr_envelope *timer = mr_arena_alloc(&ctx->arena, size);
    *timer = (mr_envelope){ MR_MESSAGE_TIMER, 0, key.bytes.size, time_us, key.hash, ctx->origin };
    mr_copy(timer + 1, key.bytes.data, key.bytes.size);
    return mr_parking_enqueue(&self->parking, timer, size, ctx->watermark_us);
}

void mr_keyed_fire_timers(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    mr_ctx *ctx = &fiber->chain.ctx;
    self->timers.fired_up_to_us = MR_MAX(self->timers.fired_up_to_us, mr_keyed_timer_limit_us(self));
    self->timers.are_due = self->op->class->on_timer && self->timers.fired_up_to_us != MR_TIME_NONE;
    int64_t now_us = 0;
    for (int i = 0; self->timers.are_due && i < TIMERS_IN_A_SLICE && mr_keyed_may_dispatch(self, fiber); i++) {
        int64_t time_us;
        mr_arena_reset(&ctx->arena);
        mr_timer_status status =
            mr_state_take_timer(self->op->state, self->timers.fired_up_to_us, &ctx->arena, &ctx->state.key, &time_us);
        self->timers.are_due = status != MR_TIMER_NONE;
        if (status == MR_TIMER_EXPIRED) {
            self->stage.worker->progress++;
            mr_worker_did_work(self->stage.worker);
            continue;
        }
        if (status != MR_TIMER_DUE)
            return;
        ctx->eval.now_us = now_us = now_us ? now_us : mr_keyed_clock_us(self);
        ctx->origin = (mr_origin){ .arrival_us = now_us, .front_us = self->timers.passed_us };
        if (self->node->feeds_reordering && !self->node->on_clock)
            ctx->origin.order_us = mr_order_of(mr_add_saturating(time_us, self->order.trail_us - 1));
        ctx->port = 0;
        ctx->watermark_us = self->timers.fired_up_to_us;
        self->timers.running++;
        self->stage.worker->progress++;
        mr_stage_set_busy(&self->stage, true);
        if (!self->parking.count || !enqueue_timer(self, time_us, ctx))
            mr_keyed_run_timer(self, &fiber->chain, time_us);
    }
}

int64_t mr_overtaken_timers_us(mr_ctx *ctx)
{
    const mr_keyed_stage *self = mr_keyed_stage_of(mr_keyed_fiber_of(ctx));
    bool all_fired = !self->timers.are_due && !self->timers.running && self->timers.fired_up_to_us >= ctx->watermark_us;
    return self->timers.await_backlog || all_fired ? MR_TIME_NONE : ctx->watermark_us;
}

void mr_keyed_forward_watermark(mr_keyed_stage *self)
{
    const mr_node *node = self->node;
    if (!self->stage.output_count || self->timers.running || (node->steps == MR_STEPS_END && !self->step.input_ended) ||
        (node->on_clock && self->parking.count))
        return;
    int64_t done_us = node->on_clock ? self->inbox.watermark_us : self->timers.fired_up_to_us;
    if (!self->timers.are_due || node->on_clock || self->timers.firing_to_us == self->timers.passed_us)
        self->timers.firing_to_us = done_us;
    if (self->timers.are_due && !node->on_clock) {
        if (node->streaming && done_us == self->timers.firing_to_us)
            return;
        done_us = MR_MIN(done_us, mr_add_saturating(mr_state_next_timer_us(self->op->state), -1));
    }
    if (done_us <= self->timers.passed_us)
        return;
    self->timers.passed_us = done_us;
    if (done_us != MR_TIME_END)
        done_us = mr_add_saturating(MR_MIN(done_us, MR_TIME_ANY - 1), node->waits_for_ties - node->lag_us);
    for (uint32_t i = 0; i < self->stage.output_count; i++)
        mr_output_set_watermark(&self->stage.outputs[i], done_us);
}

void mr_keyed_wake_for_next_timer(mr_keyed_stage *self)
{
    const mr_job *job = self->stage.worker->job;
    int64_t next_us = mr_state_next_timer_us(self->op->state);
    if (next_us == INT64_MAX || job->config.clock->manual || self->timers.await_backlog || self->timers.are_due ||
        self->stage.has_stopped)
        return;
    int64_t wait_us = MR_MIN(MR_MAX(next_us, self->time_us + 1) - mr_keyed_clock_us(self),
                             MR_US_PER_SECOND); /* The clock may be changed. */
    mr_worker_wake_at(self->stage.worker, mr_monotonic_ns() + wait_us * 1000);
}
