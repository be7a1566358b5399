/* The changes that any thread may make to a running job: its phase, its requests and its failure. rt/job.c starts and
 * ends it. */
#include "rt/worker.h"

void mr_job_wake_workers(mr_job *job)
{
    for (uint32_t i = 0; i < job->config.worker_count && job->loops[i]; i++)
        mr_loop_wake(job->loops[i]);
}

/* The caller holds the lock. */
static void enter(mr_job *job, mr_job_phase phase)
{
    if (phase > job->phase)
        job->phase = phase;
    pthread_cond_broadcast(&job->changed);
}

void mr_job_advance(mr_job *job, mr_job_phase phase)
{
    pthread_mutex_lock(&job->lock);
    enter(job, phase);
    pthread_mutex_unlock(&job->lock);
    mr_job_wake_workers(job);
}

void mr_job_stop(mr_job *job)
{
    MR_JOB_ANNOUNCE(job, job->requests.stop_ns = job->requests.stop_ns ? job->requests.stop_ns : mr_monotonic_ns());
}

void mr_job_checkpoint(mr_job *job)
{
    MR_JOB_ANNOUNCE(job, job->requests.epoch = atomic_load(&job->epochs.current) + 1);
}

void mr_job_fail(mr_job *job, const mr_error *why)
{
    pthread_mutex_lock(&job->lock);
    if (!job->outcome.failed)
        job->outcome.error = *why;
    job->outcome.failed = true;
    enter(job, MR_JOB_EXITING);
    pthread_mutex_unlock(&job->lock);
    mr_job_wake_workers(job);
}

void mr_job_add_totals(const mr_job *job, mr_job_totals *sum)
{
    sum->checkpoints += job->checkpointer.commit_count;
    for (uint32_t i = 0; i < job->config.worker_count; i++) {
        const __typeof__(job->workers->totals) *part = &job->workers[i].totals;
        sum->read += part->read;
        sum->written += part->written;
        sum->late += part->late;
        sum->tombstones += part->tombstones;
        sum->future += part->future;
        sum->cold_reads += part->cold_reads;
    }
}
