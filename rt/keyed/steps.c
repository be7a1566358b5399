/* A step is a run of rows after which the operator emits its updates. The node's `steps` says where one ends. */
#include "rt/changes/rollback.h"
#include "rt/keyed/stage.h"

enum { HOLD_AFTER_MIN_NS = 2 * 1000 * 1000, HOLD_AFTER_MAX_NS = 100 * 1000 * 1000 };

static void hold_sources(mr_keyed_stage *self, bool holds)
{
    mr_job *job = self->stage.worker->job;
    int64_t now_ns = mr_monotonic_ns();
    for (uint32_t i = 0; i < self->stage.plan->index; i++)
        if (self->stage.plan->upstream[i] && job->topology.stages[i].kind == MR_STAGE_SOURCE)
            atomic_fetch_add(&job->stages[i].holds, holds ? 1 : (uint32_t)-1);
    if (!holds) { /* The sources should read for much longer than they wait. */
        self->step.hold_after_ns = MR_MIN(8 * (now_ns - self->step.held_ns), HOLD_AFTER_MAX_NS);
        mr_job_wake_workers(job);
    }
    self->step.held_ns = holds ? now_ns : 0;
}

/* All static rows are one step, however many readers give them. */
static bool has_unread_static_rows(mr_job *job)
{
    if (MR_LIKELY(atomic_load(&job->phase) != MR_JOB_SEEDING))
        return false;
    pthread_mutex_lock(&job->lock);
    bool has = job->counts.seeds_open;
    pthread_mutex_unlock(&job->lock);
    return has;
}

/* Ends the step once every record that was read has had its effects here. Under load that moment never comes by itself,
 * so the step pauses the sources until it does. */
static void review_whole_step(mr_keyed_stage *self)
{
    mr_job *job = self->stage.worker->job;
    uint64_t answered = mr_blames_answered(job);
    self->step.must_end |= !has_unread_static_rows(job) && mr_keyed_is_settled(self) &&
                           (self->node->kind != MR_NODE_CHANGES || mr_blames_made(job) == answered);
    if (self->step.must_end)
        return;
    int64_t now_ns = mr_monotonic_ns();
    if (!self->step.opened_ns)
        self->step.opened_ns = now_ns;
    if (!self->step.held_ns && now_ns - self->step.opened_ns >= MR_MAX(HOLD_AFTER_MIN_NS, self->step.hold_after_ns))
        hold_sources(self, true);
    mr_worker_wake_at(self->stage.worker, now_ns + MR_SETTLE_POLL_NS);
}

bool mr_keyed_joins_step(mr_keyed_stage *self, const mr_origin *origin)
{
    if (self->node->steps_by_epoch)
        return true;
    mr_origin *open = origin->partition ? &self->step.record : &self->step.timer;
    if (!open->arrival_us)
        *open = *origin;
    return origin->partition ? open->partition == origin->partition && open->offset == origin->offset
                             : open->front_us == origin->front_us;
}

void mr_keyed_review_step(mr_keyed_stage *self)
{
    mr_worker *worker = self->stage.worker;
    if (self->node->steps == MR_STEPS_END) {
        if (self->time_us == MR_TIME_END && !self->step.input_ended && mr_keyed_is_quiet(self)) {
            self->step.input_ended = true;
            self->step.must_end = worker->index == mr_empty_key_owner(worker->job->config.worker_count);
        }
    } else if (self->step.is_open && self->node->steps_by_epoch) {
        self->step.must_end = mr_inbox_is_aligned(&self->inbox) && !mr_keyed_has_due_rows(self);
    } else if (self->step.is_open && mr_inbox_is_aligned(&self->inbox)) {
        self->step.must_end = true;
    } else if (self->step.is_open && (self->node->steps == MR_STEPS_WHOLE || self->node->steps == MR_STEPS_NONE)) {
        review_whole_step(self);
    } else if (self->step.is_open && self->node->steps != MR_STEPS_EACH) {
        self->step.must_end |=
            mr_keyed_is_settled(self) || mr_keyed_clock_us(self) - self->step.opened_us >= self->step.open_max_us;
        if (!self->step.must_end)
            mr_worker_wake_at(worker, mr_monotonic_ns() + MR_SETTLE_POLL_NS);
    }
}

void mr_keyed_end_step(mr_keyed_stage *self, mr_chain_fiber *fiber)
{
    mr_ctx *ctx = &fiber->ctx;
    mr_op *op = self->op;
    int64_t began_us = self->node->steps == MR_STEPS_EACH ? ctx->origin.arrival_us : mr_keyed_clock_us(self);
    mr_arena_reset(&ctx->arena);
    ctx->state.key = mr_key_of(MR_BYTES(""));
    ctx->eval.now_us = began_us;
    ctx->watermark_us = self->time_us;
    if (self->node->feeds_reordering)
        ctx->origin = self->step.last_row;
    if (self->node->emit == MR_EMIT_WHOLE) {
        ctx->origin = (mr_origin){ .arrival_us = began_us };
        self->stage.repeated_rejects = self->node->streaming ? &self->step.repeated_rejects : NULL;
    }
    if (self->step.held_ns)
        hold_sources(self, false);
    self->step.opened_ns = 0;
    self->step.is_ending = true;
    if (op->class->on_step_end && (self->node->steps != MR_STEPS_NONE || self->node->kind == MR_NODE_CHANGES))
        op->class->on_step_end(op, ctx);
    if (MR_UNLIKELY(self->step.deferred_rejects.entries.size))
        mr_deferred_rejects_report(&self->step.deferred_rejects, ctx);
    if (self->stage.repeated_rejects)
        mr_repeated_rejects_end_step(&self->step.repeated_rejects);
    self->stage.repeated_rejects = NULL;
    self->step.is_ending = self->step.is_open = self->step.must_end = false;
    self->step.record = self->step.timer = (mr_origin){ 0 };
    mr_outputs_end_step(fiber);
    for (uint32_t i = 0; self->node->emit == MR_EMIT_WHOLE && i < self->stage.writer_count; i++)
        if (self->stage.writers[i]->end_table)
            self->stage.writers[i]->end_table(self->stage.writers[i]);
    /* Writing out a large table again and again must not crowd out the rows that change it. */
    if (self->node->steps == MR_STEPS_ALWAYS)
        self->step.open_max_us = MR_MAX(MR_STEP_OPEN_MAX_US, 4 * (mr_keyed_clock_us(self) - began_us));
    self->stage.worker->progress++;
}
