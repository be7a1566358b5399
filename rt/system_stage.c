/* The stage that reads system.late or system.rejected: a source whose one partition is its own worker's reports.
 * The first worker also takes the rejections of the pipeline's other jobs. */
#include <stdlib.h>

#include "rt/exchange/inbox.h"
#include "rt/rejects/bad_rows.h"
#include "rt/rejects/rejects.h"
#include "rt/time/watermark.h"

enum { ROWS_IN_A_SLICE = 64, LOOK_INTERVAL_NS = 25 * 1000 * 1000, DISK_POLL_NS = 1000 * 1000 };

typedef struct {
    mr_stage stage;
    mr_chain_fiber fiber;
    mr_inbox inbox;
    mr_spill_queue *from_other_jobs; /* Or NULL. */
    bool is_idle;
} system_stage;

static bool other_jobs_have_more(const system_stage *self)
{
    return self->from_other_jobs && mr_job_is_running(self->stage.worker->job) &&
           !mr_spill_queue_is_empty(self->from_other_jobs);
}

/* These rows are in the dead-letter file, so only the last barriers of inputs that have ended wait for them. */
static bool holds_barrier_for_other_jobs(const system_stage *self)
{
    const mr_job *job = self->stage.worker->job;
    return other_jobs_have_more(self) && atomic_load(&job->phase) >= MR_JOB_CLOSING && job->outcome.inputs_ended;
}

static mr_bytes take_from_other_jobs(system_stage *self)
{
    mr_ctx *ctx = &self->fiber.ctx;
    const mr_job *job = self->stage.worker->job;
    mr_bytes packed = { 0 };
    bool barrier_is_due = atomic_load(&job->epochs.current) > self->stage.epoch;
    if (!other_jobs_have_more(self) || (barrier_is_due && !holds_barrier_for_other_jobs(self)))
        return packed;
    if (!mr_spill_queue_take(self->from_other_jobs, &ctx->arena, &packed, &ctx->error))
        mr_abort(ctx);
    ctx->origin = (mr_origin){ .arrival_us = mr_clock_now_us(job->config.clock) };
    return packed;
}

/* A packed row in the fiber's arena, or no data. */
static mr_bytes take_report(system_stage *self)
{
    mr_ctx *ctx = &self->fiber.ctx;
    mr_worker *worker = self->stage.worker;
    mr_arena_reset(&ctx->arena);
    if (worker->refusals && self->stage.plan == worker->job->topology.rejected)
        return mr_refusal_take(worker, ctx);
    size_t size;
    for (const mr_envelope *envelope; (envelope = mr_inbox_peek(&self->inbox, &size));) {
        mr_bytes packed = { 0 };
        if (envelope->kind == MR_MESSAGE_ROW) {
            ctx->origin = envelope->origin;
            packed.size = size - sizeof *envelope;
            packed.data = mr_arena_copy(&ctx->arena, envelope + 1, packed.size);
        }
        mr_inbox_pop(&self->inbox);
        if (packed.data)
            return packed;
    }
    return take_from_other_jobs(self);
}

static void run(void *fiber)
{
    system_stage *self = MR_CONTAINER(fiber, system_stage, fiber);
    mr_stage *stage = &self->stage;
    const mr_job *job = stage->worker->job;
    for (;; mr_chain_fiber_yield(fiber)) {
        uint64_t epoch = atomic_load(&job->epochs.current);
        int64_t now_us = mr_clock_now_us(job->config.clock);
        self->is_idle = false;
        mr_trackers_begin_probe(stage, 0, now_us);
        int taken = 0;
        for (mr_bytes packed; taken < ROWS_IN_A_SLICE && (packed = take_report(self)).data; taken++) {
            mr_worker_did_work(stage->worker);
            mr_stage_run_row(fiber, mr_unpack_row(&packed, stage->plan->input->schema, &self->fiber.ctx.arena));
        }
        mr_trackers_share(stage, now_us);
        if (taken)
            mr_outputs_report_records(fiber);
        else
            mr_trackers_credit_all(stage, 0);
        mr_trackers_update_outputs(stage);
        mr_outputs_send_watermarks(fiber);
        if (epoch > stage->epoch && mr_inbox_is_aligned(&self->inbox) && !taken &&
            !holds_barrier_for_other_jobs(self)) {
            mr_stage_pass_barrier(fiber, epoch);
            mr_inbox_reopen(&self->inbox);
        }
        if (other_jobs_have_more(self)) {
            stage->worker->waiting = true;
            mr_worker_wake_at(stage->worker, mr_monotonic_ns() + DISK_POLL_NS);
        }
        if (stage->tracker_count || self->from_other_jobs)
            mr_worker_wake_at(stage->worker, mr_monotonic_ns() + LOOK_INTERVAL_NS);
        self->is_idle = !taken;
    }
}

static void system_poll(mr_stage *stage)
{
    system_stage *self = (system_stage *)stage;
    mr_fiber_resume(self->fiber.stack);
    mr_inbox_release(&self->inbox);
    mr_outputs_publish(stage);
    mr_stage_set_busy(stage, !self->is_idle);
}

static void system_destroy(mr_stage *stage)
{
    mr_chain_fiber_free(&((system_stage *)stage)->fiber);
    mr_stage_free(stage);
    free(stage);
}

mr_stage *mr_system_stage_create(mr_worker *worker, const mr_stage_plan *plan)
{
    system_stage *self = mr_calloc_aligned(1, sizeof *self);
    self->stage.poll = system_poll;
    self->stage.destroy = system_destroy;
    mr_stage_init(&self->stage, worker, plan);
    mr_chain_fiber_init(&self->fiber, &self->stage, run);
    mr_inbox_init(&self->inbox, &self->stage, MR_TIME_NONE);
    mr_trackers_grow(&self->stage, 1);
    if (plan == worker->job->topology.rejected && worker->index == 0)
        self->from_other_jobs = mr_rejects_queue(worker->job->config.rejects);
    return &self->stage;
}
