#include "rt/keyed/stage.h"

#include <stdlib.h>

enum { MESSAGES_IN_A_SLICE = 128 };

static void keyed_poll(mr_stage *stage)
{
    mr_keyed_stage *self = (mr_keyed_stage *)stage;
    if (self->fibers.woken)
        mr_keyed_resume_woken(self);
    self->slice_left = MESSAGES_IN_A_SLICE;
    do {
        if (!self->fibers.dispatcher)
            self->fibers.dispatcher = mr_keyed_take_fiber(self, mr_keyed_run_dispatcher);
        mr_fiber_resume(self->fibers.dispatcher->chain.stack);
    } while (!self->fibers.dispatcher);
    if (!self->between_slices)
        mr_inbox_release(&self->inbox);
    mr_outputs_publish(stage);

    bool busy = !self->between_slices || self->step.is_open || !mr_keyed_is_quiet(self);
    mr_stage_set_busy(stage, busy);
    stage->worker->waiting |= busy;
}

static void keyed_destroy(mr_stage *stage)
{
    mr_keyed_stage *self = (mr_keyed_stage *)stage;
    mr_keyed_free_fibers(self);
    if (self->order.buffer)
        mr_reorder_destroy(self->order.buffer);
    mr_repeated_rejects_free(&self->step.repeated_rejects);
    mr_deferred_rejects_free(&self->step.deferred_rejects);
    mr_stage_free(stage);
    free(self);
}

mr_stage *mr_keyed_stage_create(mr_worker *worker, const mr_stage_plan *plan)
{
    mr_keyed_stage *self = mr_calloc_aligned(1, sizeof *self);
    self->stage.poll = keyed_poll;
    self->stage.destroy = keyed_destroy;
    mr_stage_init(&self->stage, worker, plan);
    mr_inbox_init(&self->inbox, &self->stage, worker->job->stages[plan->index].restored_watermark_us);
    self->node = plan->heads[0];
    self->op = self->stage.chains[0];
    self->op->state = mr_shard_state(worker->shard, plan->state_index);
    bool reorders = self->node->reorders || worker->job->stages[plan->index].restored_held_rows;
    self->order.buffer = reorders ? mr_reorder_create(&self->stage, self->op) : NULL;
    self->trails_watermark = (self->order.buffer || self->node->waits_for_ties) && !self->node->on_clock;
    self->order.trail_us = mr_reorder_trail_us(worker->job->topology.graph, self->node);
    self->order.progress_us = self->turn.time_us = MR_TIME_NONE;
    self->fibers.woken_end = &self->fibers.woken;
    self->time_us = self->timers.fired_up_to_us = self->timers.passed_us = self->timers.firing_to_us = MR_TIME_NONE;
    self->timers.await_backlog = self->node->on_clock || self->node->ttl_us;
    self->step.open_max_us = MR_STEP_OPEN_MAX_US;
    return &self->stage;
}
