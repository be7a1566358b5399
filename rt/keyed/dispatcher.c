/* The dispatcher is the fiber that takes new work. It alternates between due timers and arriving messages, so that
 * neither holds up the other for long. */
#include "rt/keyed/stage.h"

enum { MESSAGES_BETWEEN_TIMERS = 16 };

static const mr_envelope *peek_in_order(mr_keyed_stage *self, mr_keyed_fiber *fiber, size_t *size)
{
    for (;; self->slice_left--) {
        self->order.is_in_call = true;
        const mr_envelope *envelope =
            mr_reorder_peek(self->order.buffer, self->inbox.progress_us, &fiber->chain.ctx, size);
        self->order.is_in_call = false;
        /* A released row's step-end message was taken when the row was held, so its step is ended here. */
        self->step.must_end |=
            self->order.is_releasing && !envelope && self->step.is_open && self->node->steps == MR_STEPS_EACH;
        self->order.is_releasing = envelope;
        if (envelope || self->step.must_end)
            return envelope;
        envelope = mr_inbox_peek(&self->inbox, size);
        if (envelope && envelope->kind == MR_MESSAGE_PROGRESS && *size > sizeof *envelope)
            mr_reorder_add_times(self->order.buffer,
                                 (mr_bytes){ (const char *)(envelope + 1), *size - sizeof *envelope },
                                 &fiber->chain.ctx);
        mr_reorder_times now = { self->inbox.progress_us, self->inbox.watermark_us, self->time_us };
        if (!envelope || envelope->kind != MR_MESSAGE_ROW || !mr_reorder_hold(self->order.buffer, envelope, *size, now))
            return envelope;
        mr_inbox_pop(&self->inbox);
        mr_worker_did_work(self->stage.worker);
        if (self->slice_left <= 1)
            return NULL;
    }
}

static inline const mr_envelope *peek(mr_keyed_stage *self, mr_keyed_fiber *fiber, size_t *size)
{
    return MR_UNLIKELY(self->order.buffer) ? peek_in_order(self, fiber, size) : mr_inbox_peek(&self->inbox, size);
}

static inline void pop_row(mr_keyed_stage *self)
{
    if (MR_UNLIKELY(self->order.is_releasing)) {
        mr_reorder_pop(self->order.buffer);
        self->stage.worker->progress++;
    } else {
        mr_inbox_pop(&self->inbox);
    }
}

static void take_row(mr_keyed_stage *self, mr_keyed_fiber *fiber, const mr_envelope *envelope, size_t size)
{
    if (self->node->steps != MR_STEPS_NONE && self->node->steps != MR_STEPS_END) {
        mr_keyed_open_step(self);
        if (self->node->steps == MR_STEPS_EACH && !self->order.is_releasing)
            mr_inbox_enter_step(&self->inbox);
        if (MR_UNLIKELY(self->node->feeds_reordering))
            self->step.last_row = envelope->origin;
    }
    if (!self->order.is_releasing)
        mr_inbox_prefetch(&self->inbox, self->op->state);
    if (self->parking.count && mr_parking_enqueue(&self->parking, envelope, size, self->time_us)) {
        pop_row(self);
        return;
    }
    mr_bytes packed = mr_keyed_load_message(self, &fiber->chain, envelope, size, self->time_us);
    pop_row(self);
    mr_keyed_run_row(self, &fiber->chain, packed);
}

static void take_messages(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    const mr_envelope *envelope;
    size_t size;
    while (self->slice_left && mr_keyed_may_dispatch(self, fiber) && mr_keyed_end_step_if_due(self, fiber) &&
           (envelope = peek(self, fiber, &size))) {
        self->slice_left--;
        mr_keyed_advance_time(self,
                              envelope->kind == MR_MESSAGE_BARRIER ||
                                  (envelope->kind == MR_MESSAGE_ROW && envelope->origin.arrival_us > self->time_us));
        if (!self->timers.are_due && mr_keyed_timer_limit_us(self) > self->timers.fired_up_to_us) {
            /* Timers go first. The fiber may have yielded or been parked since, so the message is looked up anew. */
            mr_keyed_fire_timers(self, fiber);
            self->stage.worker->progress++;
            if (!mr_keyed_may_dispatch(self, fiber) || !(envelope = peek(self, fiber, &size)))
                return;
            mr_keyed_advance_time(self, false);
        }
        if (envelope->kind == MR_MESSAGE_ROW &&
            (self->node->steps == MR_STEPS_SETTLED ||
             (self->node->steps == MR_STEPS_EACH && self->order.is_releasing)) &&
            !mr_keyed_joins_step(self, &envelope->origin)) {
            self->step.must_end = true;
            self->stage.worker->progress++;
            continue;
        }
        if (MR_UNLIKELY(self->order.buffer)) {
            if (self->order.has_stopped) {
                mr_keyed_forward_watermark(self);
                if (self->stage.awaits_turn || self->timers.are_due || self->parking.count)
                    return;
                continue;
            }
            if (self->stage.in_lockstep && !mr_keyed_takes_turn(self, envelope))
                return;
        }
        mr_keyed_forward_watermark(self);
        if (envelope->kind == MR_MESSAGE_ROW) {
            take_row(self, fiber, envelope, size);
            continue;
        }
        if (envelope->kind == MR_MESSAGE_STEP_END) {
            mr_keyed_open_step(self);
            self->step.must_end = mr_inbox_pop_step_end(&self->inbox) && self->node->steps == MR_STEPS_EACH &&
                                  !self->node->steps_by_epoch;
            continue;
        }
        mr_inbox_pop(&self->inbox);
    }
}

static void forward_progress(mr_keyed_stage *self, mr_chain_fiber *fiber)
{
    int64_t progress_us = self->inbox.progress_us;
    if (self->order.buffer)
        progress_us = mr_reorder_progress_us(self->order.buffer, progress_us);
    if (progress_us < self->order.progress_us || (mr_keyed_has_finished_calls(self) && !self->step.is_open))
        self->order.progress_us = progress_us;
    for (uint32_t i = 0; i < self->stage.output_count; i++)
        mr_output_send_progress(fiber, &self->stage.outputs[i], self->order.progress_us);
}

static void dispatch(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    bool follows_clock = self->node->on_clock && self->stage.worker->job->config.settings->timers_when_idle;
    if (self->node->on_clock || self->node->ttl_us)
        mr_keyed_review_backlog(self);
    mr_keyed_advance_time(self, follows_clock);
    mr_keyed_fire_timers(self, fiber);
    if (self->timers.are_due)
        self->slice_left = MR_MIN(self->slice_left, MESSAGES_BETWEEN_TIMERS);
    take_messages(self, fiber);
    if (fiber->parked)
        return;
    mr_inbox_release(&self->inbox);
    if (self->order.buffer) { /* The rows that were released may have been holding the time back. */
        mr_keyed_advance_time(self, false);
        self->stage.worker->progress += mr_keyed_timer_limit_us(self) > self->timers.fired_up_to_us;
    }
    if (self->op->class->on_poll && !self->parking.count) {
        self->order.is_in_call = true;
        self->op->class->on_poll(self->op, &fiber->chain.ctx);
        self->order.is_in_call = false;
    }
    mr_keyed_review_step(self);
    if (!mr_keyed_end_step_if_due(self, fiber))
        return;
    mr_keyed_forward_watermark(self);
    mr_outputs_send_watermarks(&fiber->chain);
    if (self->node->feeds_reordering)
        forward_progress(self, &fiber->chain);
    mr_keyed_pass_barrier_if_ready(self, &fiber->chain);
    if (follows_clock)
        mr_keyed_wake_for_next_timer(self);
}

static void restore_held_rows(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    self->order.is_restored = self->order.is_in_call = true;
    int64_t time_us = mr_reorder_restore(self->order.buffer, self->inbox.watermark_us, &fiber->chain.ctx);
    self->time_us = mr_add_saturating(time_us, -self->node->waits_for_ties);
    self->order.is_in_call = false;
}

void mr_keyed_run_dispatcher(void *argument)
{
    mr_keyed_fiber *fiber = argument;
    mr_keyed_stage *self = mr_keyed_stage_of(fiber);
    if (self->order.buffer && !self->order.is_restored)
        restore_held_rows(self, fiber);
    for (;; mr_chain_fiber_yield(&fiber->chain)) {
        self->between_slices = false;
        dispatch(self, fiber);
        if (fiber->parked)
            mr_keyed_finish_key(self, fiber);
        else
            self->between_slices = true;
    }
}
