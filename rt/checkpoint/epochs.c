#include "rt/checkpoint/epochs.h"

#include "base/clock.h"
#include "base/thread.h"
#include "rt/changes/held_upserts.h"
#include "rt/checkpoint/metadata.h"
#include "rt/rejects/rejects.h"

static bool explain_slow_drain(const mr_job *job, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                 "could not finish the rows under way within %d seconds of the stop", MR_DRAIN_SECONDS);
    mr_error_cause(err, "A sink has not acknowledged all of its rows.");
    if (job->config.checkpoint)
        mr_error_hint(err, "Nothing is lost: the next run goes on from the last checkpoint.");
    return false;
}

/* The caller holds the lock. A static query that is stopped has no result, so there is nothing to drain. */
static bool is_abandoned(const mr_job *job)
{
    return job->outcome.failed ||
           (job->requests.stop_ns && !job->topology.graph->streaming && job->counts.readers_open > 0);
}

static bool await_workers(mr_job *job, mr_error *err)
{
    bool in_time = true;
    pthread_mutex_lock(&job->lock);
    while (in_time && !job->outcome.failed && job->counts.workers_at_epoch < job->config.worker_count) {
        if (job->requests.stop_ns)
            in_time = mr_cond_wait_until(&job->changed, &job->lock,
                                         job->requests.stop_ns + MR_DRAIN_SECONDS * MR_NS_PER_SECOND);
        else
            pthread_cond_wait(&job->changed, &job->lock);
    }
    bool failed = job->outcome.failed;
    if (failed)
        *err = job->outcome.error;
    job->counts.workers_at_epoch = 0;
    pthread_mutex_unlock(&job->lock);
    return !failed && (in_time || explain_slow_drain(job, err));
}

static bool commit(mr_job *job, mr_error *err)
{
    mr_metadata metadata = { 0 };
    mr_metadata_collect(&metadata, job);
    mr_job_hooks *hooks = job->config.hooks;
    bool committed = (job->config.no_sync || mr_rejects_sync(job->config.rejects, err)) &&
                     (!hooks || hooks->commit(hooks, job, &metadata, err)) &&
                     mr_store_commit(job->store, ++job->checkpointer.saved_epoch, metadata.items, metadata.count, err);
    if (committed && job->config.checkpoint) {
        job->checkpointer.commit_count++;
        job->checkpointer.committed_ns = mr_monotonic_ns();
        job->checkpointer.commit_took_ns = job->checkpointer.committed_ns - job->checkpointer.epoch_began_ns;
        mr_metadata_tell_sources(job, &metadata.arena);
        if (mr_job_holds_upserts(job))
            mr_job_wake_workers(job);
    }
    mr_arena_free(&metadata.arena);
    return committed;
}

#define FOR_EACH_PUBLISHER(job, sink)                                                                                  \
    for (mr_sink **at_ = (job)->sinks, *(sink); at_ < (job)->sinks + (job)->topology.graph->query_count; at_++)        \
        if (((sink) = *at_)->publishing.seal)

static bool await_published(mr_job *job, mr_error *err)
{
    FOR_EACH_PUBLISHER (job, sink) {
        while (!sink->publishing.await(sink, mr_monotonic_ns() + MR_NS_PER_SECOND / 10)) {
            pthread_mutex_lock(&job->lock);
            bool failed = job->outcome.failed;
            bool late = job->requests.stop_ns &&
                        mr_monotonic_ns() > job->requests.stop_ns + MR_DRAIN_SECONDS * MR_NS_PER_SECOND;
            pthread_mutex_unlock(&job->lock);
            if (failed || late)
                return explain_slow_drain(job, err); /* If the job has failed, its first error is kept. */
        }
    }
    return true;
}

/* An epoch that is not saved only drains the rows under way. A job with no checkpoint still publishes its output. */
static bool run_epoch(mr_job *job, bool saved, mr_error *err)
{
    job->checkpointer.epoch_began_ns = mr_monotonic_ns();
    atomic_store(&job->epochs.has_changes, false);
    atomic_store(&job->epochs.in_store, saved ? job->checkpointer.saved_epoch + 1 : 0);
    uint64_t epoch = atomic_fetch_add(&job->epochs.current, 1) + 1;
    mr_job_wake_workers(job);
    if (!await_workers(job, err))
        return false;
    FOR_EACH_PUBLISHER (job, sink) {
        if (!sink->publishing.seal(sink, epoch, err))
            return false;
    }
    if (saved && !commit(job, err))
        return false;
    FOR_EACH_PUBLISHER (job, sink) {
        if (saved || !job->config.checkpoint)
            sink->publishing.committed(sink);
    }
    job->checkpointer.epoch_began_ns = 0;
    return true;
}

/* The caller holds the lock. */
static bool have_inputs_ended(const mr_job *job)
{
    return job->counts.readers_open == 0 || job->requests.limits_reached;
}

/* As in Spark, a first batch of what the sources held at the start does not wait for the interval to pass. */
static bool hurries_first_epoch(const mr_job *job)
{
    const mr_graph *graph = job->topology.graph;
    for (uint32_t i = 0; graph->streaming && !job->config.available_now && i < graph->query_count; i++)
        if (graph->queries[i]->root->sink->in_batches)
            return true;
    return false;
}

/* Waits until the next epoch is due, or with `hurries` until the backlog is read. False if that epoch is the last. */
static bool await_next(mr_job *job, int64_t *due_ns, bool hurries)
{
    const mr_settings *settings = job->config.settings;
    bool barriers_fire_timers = job->topology.has_clock_timers && !settings->timers_when_idle;
    bool periodic = job->config.checkpoint || barriers_fire_timers;
    FOR_EACH_PUBLISHER (job, sink) {
        periodic = true;
    }
    pthread_mutex_lock(&job->lock);
    while (!job->outcome.failed && !job->requests.stop_ns && !have_inputs_ended(job) &&
           job->requests.epoch <= atomic_load(&job->epochs.current) && !(hurries && !atomic_load(&job->backlogs))) {
        if (job->config.clock->manual || !periodic) {
            pthread_cond_wait(&job->changed, &job->lock);
        } else if (!mr_cond_wait_until(&job->changed, &job->lock, *due_ns)) {
            *due_ns = mr_monotonic_ns() + settings->checkpoint_interval_us * 1000;
            if (barriers_fire_timers || atomic_load(&job->epochs.has_changes))
                break;
        }
    }
    job->outcome.inputs_ended = have_inputs_ended(job);
    bool goes_on = !job->outcome.failed && !job->requests.stop_ns && !job->outcome.inputs_ended;
    pthread_mutex_unlock(&job->lock);
    return goes_on;
}

static bool run_epochs(mr_job *job, mr_error *err)
{
    int64_t due_ns = mr_monotonic_ns() + job->config.settings->checkpoint_interval_us * 1000;
    for (bool hurries = hurries_first_epoch(job); await_next(job, &due_ns, hurries); hurries = false)
        if (!run_epoch(job, job->store != NULL, err))
            return false;

    pthread_mutex_lock(&job->lock);
    bool abandoned = is_abandoned(job);
    pthread_mutex_unlock(&job->lock);
    if (abandoned)
        return true;
    mr_job_advance(job, MR_JOB_CLOSING);
    /* Rows that sinks refuse while they drain must still pass through system.rejected, or be rolled back, and
     * held upserts must be committed before they are written. Each takes one more epoch. */
    bool holds_upserts = mr_job_holds_upserts(job);
    if ((job->topology.rejected || job->rollbacks || holds_upserts) &&
        !run_epoch(job, job->config.hooks || holds_upserts, err))
        return false;
    atomic_store(&job->epochs.last, atomic_load(&job->epochs.current) + 1);
    return run_epoch(job, job->config.checkpoint != NULL, err) && await_published(job, err);
}

static void *run(void *argument)
{
    mr_job *job = argument;
    mr_error err;
    if (!run_epochs(job, &err))
        mr_job_fail(job, &err);
    mr_job_advance(job, MR_JOB_FINISHED);
    if (job->config.ended)
        job->config.ended(job->config.context);
    return NULL;
}

bool mr_epochs_start(mr_job *job, mr_error *err)
{
    /* Initial state is committed together with the starting positions, so a crash leaves all of it or none. */
    mr_job_advance(job, MR_JOB_SEEDING);
    MR_JOB_AWAIT(job, job->counts.seeds_open == 0 || job->outcome.failed);
    /* Even with nothing to commit, the first barrier has every worker declare its watermarks before any row comes. */
    if (!run_epoch(job, job->config.checkpoint != NULL, err))
        return false;
    mr_job_advance(job, MR_JOB_READING);
    return mr_thread_start(&job->checkpointer.thread, "mr-checkpoint", run, job, err);
}
