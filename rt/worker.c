/* A worker's life: it sets up, makes passes over its stages until one finds nothing to do, sleeps in its loop, and
 * goes round again. */
#include <stdlib.h>

#include "rt/keyed/lockstep.h"
#include "rt/metrics/sampler.h"
#include "rt/rejects/bad_rows.h"

enum { REFUSAL_BYTES_MAX = 4 << 20 };

_Thread_local bool mr_worker_must_not_block;

static bool open_writers(mr_worker *worker, mr_error *err)
{
    mr_job *job = worker->job;
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++) {
        mr_writer *writer = job->sinks[i]->open_writer(job->sinks[i], worker->index, err);
        if (!writer)
            return false;
        worker->outputs[i] = (mr_worker_output){ worker, job->topology.graph->queries[i], writer,
                                                 job->config.watched ? MR_NEW(mr_sampler) : NULL };
        writer->refused = mr_writer_refused;
        writer->runtime = &worker->outputs[i];
    }
    return true;
}

static mr_stage *create_stage(mr_worker *worker, const mr_stage_plan *plan, mr_error *err)
{
    if (plan->kind == MR_STAGE_SOURCE)
        return mr_source_stage_create(worker, plan, err);
    return plan->kind == MR_STAGE_KEYED ? mr_keyed_stage_create(worker, plan) : mr_system_stage_create(worker, plan);
}

static bool pin(const mr_worker *worker, mr_error *err)
{
    int cpu = worker->job->config.cpus[worker->index];
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    return sched_setaffinity(0, sizeof set, &set) == 0 || mr_error_system(err, "could not pin a worker to CPU %d", cpu);
}

static bool set_up(mr_worker *worker, mr_error *err)
{
    mr_job *job = worker->job;
    if (!mr_loop_attach(worker->loop, job->config.settings->io_uring, err) || !open_writers(worker, err))
        return false;
    if (job->store)
        worker->shard = mr_shard_open(job->store, worker->index, worker->loop);
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (!(worker->stages[i] = create_stage(worker, &job->topology.stages[i], err)))
            return false;
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (!mr_stage_start(worker->stages[i], err))
            return false;
    mr_lockstep_start(worker);
    if (job->config.hooks && !job->config.hooks->attach(job->config.hooks, worker, err))
        return false;
    /* Pinning comes last, so that the threads that libraries have just started do not inherit it. */
    return !job->config.cpus || pin(worker, err);
}

static void tear_down(mr_worker *worker)
{
    const mr_topology *topology = &worker->job->topology;
    pthread_mutex_lock(&worker->job->lock);
    bool has_drained = !worker->job->outcome.failed;
    pthread_mutex_unlock(&worker->job->lock);
    mr_loop_detach(worker->loop);
    for (uint32_t i = 0; i < topology->stage_count && worker->stages[i]; i++)
        worker->stages[i]->destroy(worker->stages[i]);
    for (uint32_t i = 0; i < topology->graph->query_count; i++) {
        mr_writer *writer = worker->outputs[i].writer;
        if (writer && has_drained)
            mr_acks_count_last(&worker->outputs[i]);
        if (writer && writer->close)
            writer->close(writer);
        free(worker->outputs[i].sampler);
    }
    for (mr_helper *helper = worker->helpers, *next; helper; helper = next) {
        next = helper->next;
        helper->close(helper);
    }
    if (worker->shard) {
        worker->totals.cold_reads = mr_shard_statistics(worker->shard).cold_reads;
        mr_shard_close(worker->shard);
    }
    mr_refusals_free(worker);
}

static bool poll_writers(mr_worker *worker, mr_error *err)
{
    for (uint32_t i = 0; i < worker->job->topology.graph->query_count; i++) {
        mr_writer *writer = worker->outputs[i].writer;
        uint64_t settled = writer->settled;
        if (writer->poll && !writer->poll(writer, err))
            return false;
        if (worker->outputs[i].acks.finished != writer->settled)
            mr_acks_count(&worker->outputs[i]);
        worker->progress += worker->waiting && writer->settled != settled; /* A full sink may have room again. */
        mr_worker_wake_at(worker, writer->due_ns);
    }
    return true;
}

static bool has_finished(const mr_worker *worker, uint64_t epoch)
{
    const mr_job *job = worker->job;
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (worker->stages[i]->epoch != epoch)
            return false;
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++)
        if (worker->outputs[i].writer->settled < worker->outputs[i].writer->wanted)
            return false;
    if (job->config.hooks && !job->config.hooks->has_passed(job->config.hooks, epoch))
        return false;
    uint64_t store_epoch = atomic_load(&job->epochs.in_store);
    return !store_epoch || mr_shard_durable(worker->shard, store_epoch);
}

static void report_epoch(mr_worker *worker)
{
    mr_job *job = worker->job;
    if (worker->changed && !atomic_load(&job->epochs.has_changes))
        atomic_store(&job->epochs.has_changes, true);
    uint64_t epoch = atomic_load(&job->epochs.current);
    if (MR_UNLIKELY(epoch > worker->epoch) && has_finished(worker, epoch)) {
        worker->epoch = epoch;
        MR_JOB_ANNOUNCE(job, job->counts.workers_at_epoch++);
    }
}

static void report_pressure(mr_worker *worker)
{
    mr_job *job = worker->job;
    mr_pressure pressure = worker->shard ? mr_shard_pressure(worker->shard) : MR_PRESSURE_NONE;
    if (pressure != MR_PRESSURE_NONE && worker->asked_in_epoch < worker->epoch && mr_shard_has_changes(worker->shard)) {
        worker->asked_in_epoch = worker->epoch;
        MR_JOB_ANNOUNCE(job, job->requests.epoch = MR_MAX(job->requests.epoch, worker->epoch + 1));
    }
    bool pressured = pressure == MR_PRESSURE_STOP || worker->refusal_bytes > REFUSAL_BYTES_MAX ||
                     worker->holds_too_much || (worker->awaits_dead_letters && mr_worker_awaits_dead_letters(worker));
    worker->waiting |= pressured;
    if (MR_LIKELY(pressured == worker->pressured))
        return;
    worker->pressured = pressured;
    worker->progress++;
    if (pressured)
        atomic_fetch_add(&job->pressured_workers, 1);
    else if (atomic_fetch_sub(&job->pressured_workers, 1) == 1)
        mr_job_wake_workers(job);
}

static bool make_pass(mr_worker *worker, mr_error *err)
{
    worker->changed = worker->waiting = false;
    worker->due_ns = INT64_MAX;
    mr_job_hooks *hooks = worker->job->config.hooks;
    if (hooks && !hooks->may_emit(hooks, err))
        return false;
    /* Later stages first: they make the room that earlier ones need. */
    for (uint32_t i = worker->job->topology.stage_count; i-- > 0;)
        if (!worker->stages[i]->in_lockstep)
            worker->stages[i]->poll(worker->stages[i]);
    if (MR_UNLIKELY(worker->in_lockstep))
        mr_lockstep_poll(worker);
    if ((hooks && !hooks->may_emit(hooks, err)) || !poll_writers(worker, err))
        return false;
    for (mr_helper *helper = worker->helpers; helper; helper = helper->next)
        if (!helper->poll(helper, err))
            return false;
    int shard_work = worker->shard ? mr_shard_poll(worker->shard, err) : 0;
    if (shard_work < 0)
        return false;
    worker->progress += (uint64_t)shard_work;
    report_epoch(worker);
    report_pressure(worker);
    if (MR_UNLIKELY(atomic_load(&worker->job->report_round) != worker->report_round))
        mr_worker_report_now(worker);
    return true;
}

/* How long to sleep after a pass that did nothing. */
static int64_t idle_timeout_ns(const mr_worker *worker, int64_t *idle_since_ns)
{
    int64_t spin_ns = worker->job->config.settings->spin_us * 1000;
    if (!spin_ns && worker->due_ns == INT64_MAX)
        return -1;
    int64_t now_ns = mr_monotonic_ns();
    *idle_since_ns = *idle_since_ns ? *idle_since_ns : now_ns;
    if (now_ns - *idle_since_ns < spin_ns)
        return 0;
    return worker->due_ns == INT64_MAX ? -1 : MR_MAX(worker->due_ns - now_ns, 0);
}

static bool work(mr_worker *worker, mr_error *err)
{
    mr_job *job = worker->job;
    int64_t idle_since_ns = 0;
    while (atomic_load(&job->phase) < MR_JOB_EXITING) {
        uint64_t round = atomic_load(&job->settle_round), progress = worker->progress;
        if (!make_pass(worker, err))
            return false;
        if (worker->progress != progress) {
            idle_since_ns = 0;
            mr_loop_wait(worker->loop, 0);
            continue;
        }
        if (MR_UNLIKELY(round != worker->settled_round) && !worker->waiting)
            MR_JOB_ANNOUNCE(job, (worker->settled_round = round, worker->settled_progress = progress));
        mr_loop_wait(worker->loop, idle_timeout_ns(worker, &idle_since_ns));
    }
    return true;
}

void *mr_worker_run(void *argument)
{
    mr_worker *worker = argument;
    mr_job *job = worker->job;
    mr_error err;
    mr_worker_set_current(worker);
    if (!set_up(worker, &err))
        mr_job_fail(job, &err);

    /* Workers look at each other's stages, so all begin after the last is made, and end before the first is freed. */
    MR_JOB_ANNOUNCE(job, job->counts.workers_ready++);
    MR_JOB_AWAIT(job, job->counts.workers_ready == job->config.worker_count || job->outcome.failed);
    mr_worker_must_not_block = true;
    if (!work(worker, &err))
        mr_job_fail(job, &err);
    mr_worker_must_not_block = false;
    if (job->config.last_report)
        mr_worker_report_last(worker);
    MR_JOB_ANNOUNCE(job, job->counts.workers_ended++);
    MR_JOB_AWAIT(job, job->phase == MR_JOB_TEARING_DOWN);
    tear_down(worker);
    return NULL;
}
