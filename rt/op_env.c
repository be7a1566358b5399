/* rt/op_env.c: what rt/op.h tells an operator about its worker and its job. */
#include "rt/worker.h"

static _Thread_local mr_worker *current;

void mr_worker_set_current(mr_worker *worker)
{
    current = worker;
}

mr_worker *mr_worker_current(void)
{
    return current;
}

bool mr_op_was_restored(const mr_op *op)
{
    const mr_manifest *manifest = mr_worker_current()->job->manifest;
    for (uint32_t i = 0; i < manifest->operator_id_count; i++)
        if (strcmp(manifest->operator_ids[i], op->node->operator_id) == 0)
            return true;
    return false;
}

mr_worker_env mr_worker_env_of(mr_worker *worker)
{
    const mr_job *job = worker->job;
    return (mr_worker_env){ .number = mr_worker_number(worker),
                            .loop = worker->loop,
                            .settings = job->config.settings,
                            .stopping = job->config.stopping,
                            .restored_epoch = job->manifest->epoch,
                            .helpers = &worker->helpers };
}

void mr_worker_note_progress(mr_worker *worker)
{
    worker->progress++;
}

void mr_worker_note_waiting(mr_worker *worker, int64_t due_ns)
{
    worker->waiting = true;
    mr_worker_wake_at(worker, due_ns);
}

void mr_worker_request_checkpoint(mr_worker *worker)
{
    mr_job_checkpoint(worker->job);
}
