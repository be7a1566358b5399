/* Pauses the sources until every record that they have read has had its effects, and any rollback. */
#include "rt/changes/rollback_state.h"
#include "rt/keyed/stage.h"

uint64_t mr_request_source_pause(mr_job *job)
{
    mr_rollbacks *self = job->rollbacks;
    uint64_t pause = atomic_load(&self->pauses_ended) + 1, earlier = pause - 1;
    if (atomic_compare_exchange_strong(&self->pauses_wanted, &earlier, pause))
        mr_job_wake_workers(job);
    return pause;
}

bool mr_source_takes_part_in_pauses(const mr_stage *source)
{
    const mr_rollbacks *self = source->worker->job->rollbacks;
    return self && self->is_awaited[source->plan->index];
}

/* Whether every awaited stage is idle and every blame is answered. Only a busy stage makes or answers a blame, so one
 * that is made during the walk over the stages shows in the counts. */
static bool is_settled(const mr_job *job)
{
    uint64_t answered = atomic_load(&job->rollbacks->blames_answered);
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (job->rollbacks->is_awaited[i] && !mr_stage_is_idle_everywhere(job, i))
            return false;
    return atomic_load(&job->rollbacks->blames_made) == answered;
}

/* The lock keeps a worker that was slow to look from ending the next pause. */
static void end_pause(mr_job *job, uint64_t pause)
{
    mr_rollbacks *self = job->rollbacks;
    if (atomic_load(&self->paused_count) < self->source_count || !is_settled(job))
        return;
    pthread_mutex_lock(&job->lock);
    if (atomic_load(&self->pauses_ended) < pause) {
        atomic_store(&self->paused_count, 0);
        atomic_store(&self->settled_epoch, atomic_load(&job->epochs.current));
        atomic_store(&self->pauses_ended, pause);
    }
    pthread_mutex_unlock(&job->lock);
    mr_job_wake_workers(job);
}

uint64_t mr_source_review_pause(mr_stage *source, mr_source_pause *pause, uint64_t epoch)
{
    mr_job *job = source->worker->job;
    mr_rollbacks *self = job->rollbacks;
    if (!pause->awaited && atomic_load(&self->settled_epoch) <= source->epoch &&
        (epoch > source->epoch || atomic_load(&self->pauses_wanted) > atomic_load(&self->pauses_ended))) {
        pause->awaited = mr_request_source_pause(job);
        atomic_fetch_add(&self->paused_count, 1);
    }
    if (atomic_load(&self->pauses_ended) < pause->awaited)
        end_pause(job, pause->awaited);
    if (atomic_load(&self->pauses_ended) < pause->awaited) {
        mr_worker_note_waiting(source->worker, mr_monotonic_ns() + MR_SETTLE_POLL_NS);
    } else if (pause->awaited) {
        pause->awaited = 0;
        source->worker->progress++;
    }
    uint64_t settled_epoch = pause->awaited ? 0 : atomic_load(&self->settled_epoch);
    pause->forbids_reading = pause->awaited || settled_epoch > source->epoch;
    return settled_epoch;
}
