/* The stage that reads system.late or system.rejected: a source whose one partition is its own worker's reports. */
#include <stdlib.h>

#include "rt/bad_rows.h"
#include "rt/inbox.h"
#include "rt/watermark.h"

enum { ROWS_IN_A_SLICE = 64, LOOK_INTERVAL_NS = 25 * 1000 * 1000 };

typedef struct {
    mr_stage stage;
    mr_task task;
    mr_inbox inbox;
    bool is_idle;
} system_stage;

/* A packed row in the task's arena, or no data. */
static mr_bytes take_report(system_stage *self)
{
    mr_ctx *ctx = &self->task.ctx;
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
    return (mr_bytes){ 0 };
}

static void run(void *task)
{
    system_stage *self = MR_CONTAINER(task, system_stage, task);
    mr_stage *stage = &self->stage;
    const mr_job *job = stage->worker->job;
    for (;; mr_task_yield(task)) {
        uint64_t epoch = atomic_load(&job->epoch);
        int64_t now_us = mr_clock_now_us(job->config.clock);
        self->is_idle = false;
        mr_trackers_begin_probe(stage, 0, now_us);
        int taken = 0;
        for (mr_bytes packed; taken < ROWS_IN_A_SLICE && (packed = take_report(self)).data; taken++) {
            mr_worker_did_work(stage->worker);
            mr_stage_run_row(task, mr_unpack_row(&packed, stage->plan->input->schema, &self->task.ctx.arena));
        }
        mr_trackers_share(stage, now_us);
        if (taken)
            mr_outlets_report_records(task);
        else
            mr_trackers_credit_all(stage, 0);
        mr_trackers_update_outlets(stage);
        mr_outlets_send_watermarks(task);
        if (epoch > stage->epoch && mr_inbox_is_aligned(&self->inbox) && !taken) {
            mr_stage_pass_barrier(task, epoch);
            mr_inbox_reopen(&self->inbox);
        }
        if (stage->tracker_count)
            mr_worker_wake_at(stage->worker, mr_monotonic_ns() + LOOK_INTERVAL_NS);
        self->is_idle = !taken;
    }
}

static void system_poll(mr_stage *stage)
{
    system_stage *self = (system_stage *)stage;
    mr_fiber_resume(self->task.fiber);
    mr_inbox_release(&self->inbox);
    mr_outlets_publish(stage);
    mr_stage_set_busy(stage, !self->is_idle);
}

static void system_destroy(mr_stage *stage)
{
    mr_task_free(&((system_stage *)stage)->task);
    mr_stage_free(stage);
    free(stage);
}

mr_stage *mr_system_stage_create(mr_worker *worker, const mr_stage_plan *plan)
{
    system_stage *self = mr_calloc_aligned(1, sizeof *self);
    self->stage.poll = system_poll;
    self->stage.destroy = system_destroy;
    mr_stage_init(&self->stage, worker, plan);
    mr_task_init(&self->task, &self->stage, run);
    mr_inbox_init(&self->inbox, &self->stage, MR_TIME_NONE);
    mr_trackers_grow(&self->stage, 1);
    return &self->stage;
}
