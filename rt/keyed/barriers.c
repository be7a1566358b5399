/* A keyed stage passes a barrier once all its senders have delivered it and every row before it is finished. Timers
 * that are due do not hold it up, since they are state like any other, except when the job is closing. */
#include "rt/keyed/stage.h"

void mr_keyed_pass_barrier_if_ready(mr_keyed_stage *self, mr_chain_fiber *fiber)
{
    const mr_job *job = self->stage.worker->job;
    if (!mr_inbox_is_aligned(&self->inbox) || self->parking.count || self->step.is_open || mr_keyed_has_due_rows(self))
        return;
    if (self->timers.await_backlog)
        mr_keyed_review_backlog(self);
    if (atomic_load(&job->phase) >= MR_JOB_CLOSING && !mr_keyed_is_quiet(self))
        return;
    uint64_t store_epoch = atomic_load(&job->epochs.in_store);
    if (store_epoch && self->order.buffer)
        mr_reorder_store(self->order.buffer, &fiber->ctx);
    self->order.is_in_call = true;
    if (store_epoch && self->op->class->on_checkpoint)
        self->op->class->on_checkpoint(self->op, store_epoch, &fiber->ctx);
    self->order.is_in_call = false;
    if (store_epoch)
        mr_state_seal(self->op->state, store_epoch);
    self->stage.saved_watermark_us = self->inbox.watermark_us;
    self->stage.saved_held_rows = self->order.buffer && mr_reorder_has_due(self->order.buffer, MR_TIME_END);
    mr_stage_pass_barrier(fiber, self->inbox.barrier);
    mr_inbox_reopen(&self->inbox);
}
