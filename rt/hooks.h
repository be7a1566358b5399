/* rt/hooks.h: lets a job's owner take part in its passes and its commits. Every hook must be given. */
#pragma once

#include "rt/job.h"

struct mr_metadata;
struct mr_stage;
struct mr_worker;

struct mr_job_hooks {
    uint32_t index; /* Numbers the job among those that run one graph together. */

    /* These run on a worker. */
    bool (*attach)(mr_job_hooks *hooks, struct mr_worker *worker, mr_error *err); /* The worker has made its stages. */
    bool (*has_passed)(const mr_job_hooks *hooks,
                       uint64_t epoch); /* The worker's epoch stays open until this is true. */
    void (*passed_last_barrier)(const mr_job_hooks *hooks, struct mr_stage *stage);
    bool (*may_emit)(mr_job_hooks *hooks,
                     mr_error *err); /* Asked before rows leave the process. False fails the job. */
    /* One half of an update was rejected, and the other may be in another job, which cannot be made to take it back. */
    void (*half_update_failed)(mr_job *job, const mr_origin *origin, const mr_error *why);

    /* Runs on the checkpoint thread for every epoch, before the store commits. It may add to the metadata. */
    bool (*commit)(mr_job_hooks *hooks, mr_job *job, struct mr_metadata *metadata, mr_error *err);
};
