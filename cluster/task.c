/* A task's thread: it restores the task and runs its job. For a hand-over it has the job commit, and then relay. */
#include <stdlib.h>

#include "base/thread.h"
#include "cluster/shuffle.h"

enum { RELAY_SECONDS_MAX = 600 };

static mr_source *open_source(mr_endpoints *endpoints, const mr_input *input, const mr_connector_env *env,
                              mr_error *err)
{
    const mr_cluster_task *task = MR_CONTAINER(endpoints, mr_cluster_task, endpoints);
    const mr_cluster *cluster = task->cluster;
    mr_connector_env own = *env;
    if (input->streaming)
        own.assignment = (mr_assignment){ task->hooks.index, cluster->task_count };
    if (mr_routes_rely_on_partitioning(cluster->routes, input))
        own.assignment.declared_partitions = mr_cluster_partition_count(cluster, input);
    return cluster->config.endpoints->open_source(cluster->config.endpoints, input, &own, err);
}

static mr_sink *open_sink(mr_endpoints *endpoints, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_cluster_task *task = MR_CONTAINER(endpoints, mr_cluster_task, endpoints);
    const mr_cluster *cluster = task->cluster;
    for (uint32_t i = 0; i < cluster->exactly_once_sink_count; i++)
        if (cluster->exactly_once_sinks[i].output == output)
            return &task->output.held[i + 1].sink;
    return cluster->config.endpoints->open_sink(cluster->config.endpoints, output, env, err);
}

static bool connect_task(mr_cluster_task *task, mr_error *err)
{
    const mr_cluster *cluster = task->cluster;
    const mr_routes *routes = cluster->routes;
    mr_kafka_sink *sink = &task->kafka.sink;
    *sink =
        (mr_kafka_sink){ .table = &cluster->table,
                         .topic = routes->tasks_topic,
                         .transactional_id = mr_arena_format(&task->arena, "%s-%u", routes->group, task->hooks.index),
                         .stopping = &task->control.stopping };
    for (const mr_exactly_once_sink *at = cluster->exactly_once_sinks;
         at != cluster->exactly_once_sinks + cluster->exactly_once_sink_count; at++) {
        if (at->kafka.batch_bytes_max && (!sink->batch_bytes_max || at->kafka.batch_bytes_max < sink->batch_bytes_max))
            sink->batch_bytes_max = at->kafka.batch_bytes_max;
        sink->topic = at->kafka.topic ? sink->topic : NULL;
    }
    mr_kafka_client *producer = mr_kafka_sink_connect(sink, 0, err);
    task->kafka.transactor =
        (mr_transactor){ producer, sink,
                         mr_arena_format(&task->arena, "task %u of cluster \"%s\"", task->hooks.index, routes->name),
                         &task->control.halting };
    if (!producer || !(task->kafka.consumer = mr_kafka_tail_connect(&cluster->table, err)))
        return false;
    task->kafka.tasks_topic = mr_kafka_open_topic(producer, routes->tasks_topic);
    if (routes->changelog_topic)
        task->kafka.changelog_topic = mr_kafka_open_topic(producer, routes->changelog_topic);
    for (uint32_t i = 0; i < cluster->exactly_once_sink_count; i++)
        if (cluster->exactly_once_sinks[i].kafka.topic)
            mr_kafka_find_leaders(producer, cluster->exactly_once_sinks[i].kafka.topic);
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (routes->repartition_topics[i].topic)
            mr_kafka_find_leaders(producer, routes->repartition_topics[i].topic);
    return true;
}

static void disconnect_task(mr_cluster_task *task)
{
    mr_transactor_close(&task->kafka.transactor);
    mr_kafka_client_close(task->kafka.consumer);
}

static bool holds_lease(mr_job_hooks *hooks, mr_error *err)
{
    mr_cluster_task *task = (mr_cluster_task *)hooks;
    const mr_lease *lease = &task->cluster->lease;
    int64_t revoked_ns = task->ownership.revoked_ns;
    if (MR_LIKELY(revoked_ns ? mr_lease_holds(lease, &lease->handing_over, revoked_ns) &&
                                   lease->owning.lapsed_ns < task->ownership.started_ns
                             : mr_lease_holds(lease, &lease->owning, task->ownership.started_ns)))
        return true;
    task->outcome.may_start_again = true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "this process stood still for too long to go on with task %u",
                 hooks->index);
    return mr_error_cause(err, "Another may have taken it, so its work since the last commit is dropped.");
}

static void stop_at_half_update(mr_job *job, const mr_origin *origin, const mr_error *why)
{
    if (job->config.settings->allow_half_updates)
        return;
    mr_error err;
    mr_error_set(&err, MR_FAULT_RECORD, why->where,
                 "a cluster cannot take back the update of table \"%s\" at %s %" PRId64, origin->partition->table->name,
                 origin->partition->label, origin->offset);
    mr_error_cause(&err, "It moves a row between tasks, and one half has failed: %s.", why->what);
    mr_error_hint(&err, "Nothing is lost. To go on, with the row missing from the result until it is corrected, pass "
                        "--set cluster.allowHalfUpdates=true.");
    mr_job_fail(job, &err);
}

static void enter_phase(mr_cluster_task *task, mr_task_phase phase)
{
    MR_JOB_ANNOUNCE(task->cluster, task->phase = phase);
}

static void note_end(void *context)
{
    mr_cluster_task *task = context;
    MR_JOB_ANNOUNCE(&task->control, task->control.job_ended = true);
}

static mr_job *start_job(mr_cluster_task *task, mr_error *err)
{
    const mr_cluster *cluster = task->cluster;
    mr_job_config config = cluster->config;
    config.settings = &cluster->settings;
    config.endpoints = &task->endpoints;
    config.stopping = &task->control.stopping;
    config.checkpoint = task->directory;
    config.cpus = config.cpus ? &config.cpus[task->hooks.index % config.worker_count] : NULL;
    config.worker_count = 1;
    config.hooks = &task->hooks;
    config.side_tables = cluster->side_tables;
    config.is_partial = config.reads_while_closing = true;
    config.allow_state_change = true; /* mr_contract_check has already compared the state with the pipeline. */
    config.no_sync = true;
    config.ended = note_end;
    config.context = task;
    return mr_job_start(cluster->routes->topology.graph, &config, err);
}

static bool has_relayed_shuffle_edge(const mr_routes *routes)
{
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++)
        for (uint32_t i = 0; i < at->shuffle_edge_count; i++)
            if (mr_shuffle_edge_is_relayed(&at->shuffle_edges[i]))
                return true;
    return false;
}

/* This task's source partitions also hold rows for other tasks, which need not wait while its next owner restores. */
static void relay(mr_cluster_task *task)
{
    int64_t deadline_ns = mr_monotonic_ns() + RELAY_SECONDS_MAX * MR_US_PER_SECOND * 1000;
    enter_phase(task, MR_TASK_RELAYING);
    pthread_mutex_lock(&task->control.lock);
    while (task->control.request < MR_REQUEST_RELEASE &&
           mr_cond_wait_until(&task->control.changed, &task->control.lock, deadline_ns)) {
    }
    pthread_mutex_unlock(&task->control.lock);
}

static bool run_job(mr_cluster_task *task, mr_error *err)
{
    mr_job *job = start_job(task, err);
    if (!job)
        return false;
    pthread_mutex_lock(&task->running.lock);
    task->running.job = job;
    pthread_mutex_unlock(&task->running.lock);
    enter_phase(task, MR_TASK_RUNNING);
    while (!task->control.job_ended && !task->control.stopping) {
        MR_JOB_AWAIT(&task->control, task->control.job_ended || task->control.request != MR_REQUEST_RUN);
        if (!task->control.job_ended && !task->control.stopping)
            mr_task_await_standby(task);
    }
    mr_job_stop(job);
    mr_task_await_last_commit(task);
    if (task->control.halting)
        mr_job_fail(job, &(mr_error){ MR_FAULT_EXTERNAL });
    bool has_committed = atomic_load(&job->phase) < MR_JOB_EXITING;
    if (has_committed && has_relayed_shuffle_edge(task->cluster->routes))
        relay(task);
    pthread_mutex_lock(&task->running.lock);
    mr_job_add_totals(job, &task->running.totals);
    task->running.job = NULL;
    pthread_mutex_unlock(&task->running.lock);
    enter_phase(task, MR_TASK_ENDING);
    return mr_job_finish(job, NULL, err) || has_committed;
}

static void *run(void *argument)
{
    mr_cluster_task *task = argument;
    bool ok = connect_task(task, &task->outcome.error) && mr_task_restore(task, &task->outcome.error) &&
              run_job(task, &task->outcome.error);
    bool never_ran = task->phase == MR_TASK_RESTORING;
    task->outcome.failed = !ok && !task->control.halting && !(never_ran && task->control.stopping);
    task->outcome.may_start_again =
        task->outcome.may_start_again || task->kafka.transactor.is_fenced || task->outcome.error.is_outage;
    enter_phase(task, MR_TASK_ENDING);
    disconnect_task(task);
    enter_phase(task, MR_TASK_DONE);
    return NULL;
}

static void free_task(mr_cluster_task *task)
{
    for (uint32_t i = 0; i < task->cluster->routes->repartition_topic_count; i++)
        mr_arena_free(&task->input_gates[i].metadata.arena);
    mr_held_outputs_free(task);
    mr_arena_free(&task->running.report.arena);
    mr_arena_free(&task->unread_positions.arena);
    mr_arena_free(&task->arena);
    pthread_cond_destroy(&task->control.changed);
    pthread_mutex_destroy(&task->control.lock);
    pthread_mutex_destroy(&task->running.lock);
    free(task);
}

mr_cluster_task *mr_task_start(mr_cluster *cluster, uint32_t index, mr_error *err)
{
    mr_cluster_task *task = MR_NEW(mr_cluster_task);
    task->hooks = (mr_job_hooks){ index,       mr_shuffle_attach,   mr_shuffle_has_passed, mr_shuffle_begin_relaying,
                                  holds_lease, stop_at_half_update, mr_task_commit };
    task->ownership.started_ns = mr_monotonic_ns();
    task->endpoints = (mr_endpoints){ open_source, open_sink };
    task->cluster = cluster;
    task->directory = mr_task_directory(cluster->directory, index, &task->arena);
    task->input_gates = MR_ARENA_ARRAY(&task->arena, mr_input_gate_progress, cluster->routes->repartition_topic_count);
    task->phase = MR_TASK_RESTORING;
    pthread_mutex_init(&task->running.lock, NULL);
    pthread_mutex_init(&task->control.lock, NULL);
    pthread_cond_init(&task->control.changed, NULL);
    mr_held_outputs_create(task);
    if (mr_thread_start(&task->thread, "mr-task", run, task, err))
        return task;
    free_task(task);
    return NULL;
}

void mr_task_destroy(mr_cluster_task *task)
{
    pthread_join(task->thread, NULL);
    free_task(task);
}
