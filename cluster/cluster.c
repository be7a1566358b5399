/* A process's life in a cluster: it joins, runs the tasks that the group gives it, and leaves. */
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "cluster/member.h"
#include "connectors/kafka/control.h"
#include "rt/tables/side_tables.h"

enum {
    GROUP_POLL_MS = 20,
    RETRY_MS = 1000, /* Time to hear that the task has gone to another. */
    HOUSEKEEPING_MS = 5000,
    STANDBYS_MS = 15000, /* How long a process that is leaving waits for them to be ready… */
    RELAY_MS = 5000,     /* …and then to catch up. */
    DESCRIBE_GROUP_MS = 200,
};

static int64_t in_ms(int64_t ms)
{
    return mr_monotonic_ns() + ms * MR_NS_PER_MS;
}

static void fail(void *context, const mr_error *why)
{
    mr_cluster *cluster = context;
    pthread_mutex_lock(&cluster->lock);
    if (!cluster->failed)
        cluster->error = *why;
    cluster->failed = true;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->lock);
}

/* The cluster's own clients take only those options of the source that say how to reach its Kafka. */
static void derive_table(mr_cluster *cluster)
{
    static const char *const reaching[] = { "kafka.bootstrap.*",
                                            "kafka.security.*",
                                            "kafka.sasl.*",
                                            "kafka.ssl.*",
                                            "kafka.enable.ssl.*",
                                            "kafka.socket.*",
                                            "kafka.broker.*",
                                            "kafka.client.*",
                                            "kafka.connections.*",
                                            "kafka.reconnect.*",
                                            "kafka.debug",
                                            "kafka.default.api.timeout.ms",
                                            "client" };
    const mr_table *home = cluster->routes->home;
    mr_table *table = &cluster->table;
    *table = *home;
    table->options = NULL;
    table->option_count = 0;
    for (const mr_option *option = home->options; option < home->options + home->option_count; option++)
        for (size_t i = 0; i < MR_COUNT(reaching); i++)
            if (fnmatch(reaching[i], option->name, FNM_CASEFOLD) == 0)
                MR_ARENA_PUSH(&cluster->arena, table->options, table->option_count, *option);
    MR_ARENA_PUSH(&cluster->arena, table->options, table->option_count,
                  (mr_option){ "kafka.max.request.size", MR_CLUSTER_MESSAGE_BYTES });
}

static bool claim_directory(mr_cluster *cluster, mr_error *err)
{
    const mr_job_config *config = &cluster->config;
    if (!config->checkpoint)
        return (cluster->directory = cluster->temporary = mr_dir_temporary(err)) != NULL;
    cluster->directory = config->checkpoint;
    if (!(cluster->directory_lock =
              mr_store_open(&(mr_store_config){ config->checkpoint, .stopping = config->stopping }, err)))
        return false;
    if (!mr_store_manifest(cluster->directory_lock)->epoch)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "checkpoint \"%s\" is of a pipeline that runs on one machine",
                 config->checkpoint);
    mr_error_cause(err, "A cluster keeps its positions and state in Kafka, and would start without these.");
    return mr_error_hint(err, "Pass another directory, and choose the start with \"startingTimestamp\".");
}

static void note_unused_properties(const mr_cluster *cluster, const mr_table *sink)
{
    for (const mr_option *option = sink->options; option < sink->options + sink->option_count; option++) {
        const char *used = mr_option_text(&cluster->table, option->name, NULL);
        if (fnmatch("kafka.*", option->name, FNM_CASEFOLD) == 0 && (!used || strcmp(used, option->value) != 0) &&
            strcasecmp(option->name, "kafka.max.request.size") != 0)
            mr_log(MR_LOG_NOTE,
                   "option \"%s\" of table \"%s\" is ignored: its rows go with the cluster's own transactions",
                   option->name, sink->name);
    }
}

static bool reach_exactly_once_sinks(mr_cluster *cluster, mr_error *err)
{
    const mr_graph *graph = cluster->routes->topology.graph;
    for (uint32_t i = 0; i < graph->query_count; i++) {
        const mr_output *output = graph->queries[i]->root->sink;
        if (!output->by_epoch)
            continue;
        note_unused_properties(cluster, output->table);
        mr_exactly_once_sink sink = { output,
                                      { .table = output->table,
                                        .encoder = output->connector_data,
                                        .topic = mr_option_text(output->table, "topic", NULL),
                                        .stopping = cluster->config.stopping } };
        mr_kafka_client *client = mr_kafka_sink_connect(&sink.kafka, 0, err);
        bool reached = client && mr_message_encoder_prepare(sink.kafka.encoder, sink.kafka.stopping, err) &&
                       mr_kafka_sink_describe_topic(&sink.kafka, err);
        sink.message_bytes_max = client ? mr_kafka_message_bytes_max(client) : 0;
        mr_kafka_client_close(client);
        mr_kafka_client_close(atomic_exchange(&sink.kafka.spare, NULL));
        if (!reached)
            return false;
        MR_ARENA_PUSH(&cluster->arena, cluster->exactly_once_sinks, cluster->exactly_once_sink_count, sink);
    }
    return true;
}

static bool enter_group(mr_cluster *cluster, mr_error *err)
{
    const mr_routes *routes = cluster->routes;
    mr_arena *arena = &cluster->arena;
    uint32_t count = cluster->task_count;
    cluster->settings.state_memory /= count;
    cluster->tasks = MR_ARENA_ARRAY(arena, mr_cluster_task *, count);
    cluster->retry_ns = MR_ARENA_ARRAY(arena, int64_t, count);
    mr_job_config for_all = cluster->config;
    for_all.worker_count = count;
    if (!mr_side_tables_open(routes->topology.graph, &for_all, (mr_job_link){ fail, NULL, cluster },
                             &cluster->side_tables, err))
        return false;
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    cluster->member = (mr_kafka_member){ routes->group, routes->tasks_topic,
                                         mr_option_text(&cluster->table, "kafka.client.id",
                                                        mr_arena_format(arena, "%s-%d", host, getpid())),
                                         count, MR_ARENA_ARRAY(arena, bool, count) };
    if (!mr_lease_open(&cluster->lease, cluster->settings.session_timeout_us, err) ||
        !mr_kafka_member_join(&cluster->member, &cluster->table, cluster->settings.session_timeout_us,
                              cluster->settings.cooperative, err))
        return false;
    mr_log(MR_LOG_NOTE, "joining cluster \"%s\" as %s: %u task%s, %s rebalancing", routes->name, cluster->member.name,
           count, count == 1 ? "" : "s", cluster->member.cooperative ? "cooperative" : "eager");
    return true;
}

static void destroy(mr_cluster *cluster)
{
    mr_kafka_member_leave(&cluster->member);
    mr_lease_close(&cluster->lease);
    if (cluster->side_tables)
        mr_side_tables_close(cluster->side_tables);
    mr_kafka_client_close(cluster->client);
    mr_kafka_settings_free(cluster->fetching);
    mr_kafka_settings_free(cluster->producing);
    mr_store_close(cluster->directory_lock);
    if (cluster->temporary)
        mr_dir_remove(cluster->temporary);
    free(cluster->temporary);
    mr_arena_free(&cluster->ended_tasks.arena);
    mr_arena_free(&cluster->contract.arena);
    mr_arena_free(&cluster->arena);
    free(cluster);
}

static bool choose_clients(mr_cluster *cluster, mr_error *err)
{
    static const mr_kafka_default defaults[] = { { "linger.ms", "0" }, { "enable.idempotence", "true" }, { 0 } };
    const _Atomic bool *stopping = cluster->config.stopping;
    return mr_kafka_choose_client(&cluster->table, MR_KAFKA_CONSUMER, defaults, NULL, stopping, &cluster->fetching,
                                  err) &&
           mr_kafka_choose_client(&cluster->table, MR_KAFKA_PRODUCER, defaults, NULL, stopping, &cluster->producing,
                                  err);
}

mr_cluster *mr_cluster_join(const mr_routes *routes, const mr_job_config *config, mr_error *err)
{
    mr_cluster *cluster = MR_NEW(mr_cluster);
    *cluster = (mr_cluster){ .routes = routes,
                             .config = *config,
                             .settings = *config->settings,
                             .housekeeping_ns = mr_monotonic_ns(),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER };
    derive_table(cluster);
    if (claim_directory(cluster, err) && (cluster->client = mr_kafka_tail_connect(&cluster->table, err)) &&
        reach_exactly_once_sinks(cluster, err) && mr_cluster_prepare_topics(cluster, err) &&
        choose_clients(cluster, err) && enter_group(cluster, err))
        return cluster;
    destroy(cluster);
    return NULL;
}

/* A task that fails while it is being handed over is its next owner's concern. */
static void reap(mr_cluster *cluster, uint32_t index, bool leaving)
{
    mr_cluster_task *task = cluster->tasks[index];
    if (task->outcome.failed && !task->outcome.may_start_again && (leaving || !task->control.stopping))
        fail(cluster, &task->outcome.error);
    else if (task->outcome.failed && task->kafka.transactor.is_fenced)
        mr_log(MR_LOG_WARNING,
               "Kafka has fenced this process off task %u, so its work since the last commit is dropped", index);
    else if (task->outcome.failed)
        mr_log_warning(task->outcome.error.is_outage ? MR_WARNING_OUTAGE : MR_WARNING_EVENT, &task->outcome.error);
    else if (!task->control.halting && !leaving)
        mr_log(MR_LOG_NOTE, "handed over task %u", index);
    cluster->retry_ns[index] = task->outcome.failed ? in_ms(RETRY_MS) : 0;
    mr_cluster_keep_counts(cluster, task);
    mr_task_destroy(task);
    cluster->tasks[index] = NULL;
}

static void follow_assignment(mr_cluster *cluster, uint32_t index)
{
    bool is_ours = cluster->member.assigned[index];
    if (cluster->tasks[index] && cluster->tasks[index]->phase == MR_TASK_DONE)
        reap(cluster, index, false);
    mr_cluster_task *task = cluster->tasks[index];
    mr_error err;
    if (task && cluster->member.was_lost)
        mr_task_ask(task, MR_REQUEST_HALT);
    else if (task && !is_ours)
        mr_task_revoke(task);
    else if (task && task->control.stopping)
        mr_task_ask(task, MR_REQUEST_RELEASE); /* It is assigned here again, too late to go on without a restart. */
    else if (task)
        mr_task_reinstate(task);
    else if (is_ours && !cluster->failed && mr_monotonic_ns() >= cluster->retry_ns[index] &&
             !(cluster->tasks[index] = mr_task_start(cluster, index, &err)))
        fail(cluster, &err);
}

static void trim_repartition_topics(mr_cluster *cluster)
{
    const mr_routes *routes = cluster->routes;
    mr_arena arena = { 0 };
    mr_kafka_partition_offset *offsets = NULL;
    uint32_t count = 0;
    for (uint32_t index = 0; index < cluster->task_count; index++) {
        for (uint32_t i = 0; cluster->tasks[index] && i < routes->repartition_topic_count; i++) {
            int64_t committed = atomic_exchange(&cluster->tasks[index]->input_gates[i].committed, 0);
            if (committed)
                MR_ARENA_PUSH(
                    &arena, offsets, count,
                    (mr_kafka_partition_offset){ routes->repartition_topics[i].topic, (int32_t)index, committed });
        }
    }
    mr_kafka_code code = count ? mr_kafka_delete_records(cluster->client, offsets, count) : MR_KAFKA_OK;
    mr_arena_free(&arena);
    bool lasts = code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED || code == MR_KAFKA_POLICY_VIOLATION ||
                 code == MR_KAFKA_LOCAL_UNSUPPORTED_FEATURE;
    if (!lasts || !mr_kafka_outage_should_warn(&cluster->trim_outage))
        return;
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not trim the exchange topics of cluster \"%s\"",
                 routes->name);
    mr_error_cause(&warning, "%s.", mr_kafka_code_text(code));
    mr_error_hint(&warning, "Grant this user Delete on them, or they will grow without end.");
    mr_log_warning(MR_WARNING_OUTAGE, &warning);
}

static void remove_old_caches(mr_cluster *cluster)
{
    mr_arena arena = { 0 };
    for (uint32_t index = 0; index < cluster->task_count; index++) {
        const char *path = mr_task_directory(cluster->directory, index, &arena);
        struct stat info;
        if (!cluster->tasks[index] && stat(path, &info) == 0 && time(NULL) - info.st_mtime > MR_CACHE_HOURS * 3600)
            mr_dir_remove(path);
    }
    mr_arena_free(&arena);
}

bool mr_cluster_poll(mr_cluster *cluster)
{
    mr_error err;
    if (!mr_kafka_member_poll(&cluster->member, GROUP_POLL_MS, &err))
        fail(cluster, &err);
    if (cluster->member.was_lost)
        mr_log(MR_LOG_WARNING, "group \"%s\" has gone on without this process, which drops its tasks and joins again",
               cluster->routes->group);
    bool has_tasks = false;
    for (uint32_t index = 0; index < cluster->task_count; index++) {
        follow_assignment(cluster, index);
        has_tasks |= cluster->tasks[index] != NULL;
    }
    cluster->member.was_lost = false;
    if (in_ms(-HOUSEKEEPING_MS) >= cluster->housekeeping_ns) {
        mr_kafka_client_poll(cluster->client);
        if (!mr_cluster_check_topic_ids(cluster, NULL, &err))
            fail(cluster, &err);
        trim_repartition_topics(cluster);
        if (has_tasks)
            remove_old_caches(cluster);
        if (mr_cluster_has_reached_limits(cluster))
            return false;
        cluster->housekeeping_ns = mr_monotonic_ns();
    }
    return !cluster->failed;
}

static bool all_have_reached(const mr_cluster *cluster, mr_task_phase phase)
{
    for (uint32_t index = 0; index < cluster->task_count; index++)
        if (cluster->tasks[index] && cluster->tasks[index]->phase < phase)
            return false;
    return true;
}

/* False if the deadline comes first. A failure of the cluster ends the wait too, if `heeds_failure`. */
static bool await_phase(mr_cluster *cluster, mr_task_phase phase, int64_t deadline_ns, bool heeds_failure)
{
    pthread_mutex_lock(&cluster->lock);
    while (!all_have_reached(cluster, phase) && !(heeds_failure && cluster->failed) &&
           mr_cond_wait_until(&cluster->changed, &cluster->lock, deadline_ns)) {
    }
    pthread_mutex_unlock(&cluster->lock);
    return all_have_reached(cluster, phase);
}

static void commit_all(mr_cluster *cluster)
{
    for (uint32_t index = 0; index < cluster->task_count; index++)
        if (cluster->tasks[index])
            mr_task_ask(cluster->tasks[index], MR_REQUEST_HAND_OVER);
    if (await_phase(cluster, MR_TASK_RELAYING, in_ms(MR_DRAIN_SECONDS * INT64_C(1000)), false))
        return;
    mr_error err;
    mr_error_set(&err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not commit within %d seconds of the stop",
                 MR_DRAIN_SECONDS);
    mr_error_hint(&err, "Nothing is lost: the tasks go on from their last commits.");
    fail(cluster, &err);
}

/* Lets the tasks run until they reach a phase, for as long as the group has other members to take them. */
static void run_on_for_others(mr_cluster *cluster, mr_task_phase until, int64_t timeout_ms)
{
    int64_t deadline_ns = in_ms(timeout_ms);
    while (!cluster->failed && !all_have_reached(cluster, until) && mr_monotonic_ns() < deadline_ns) {
        mr_arena arena = { 0 };
        int members = mr_kafka_describe_group(&cluster->member, cluster->client, &arena,
                                              MR_ARENA_ARRAY(&arena, const char *, cluster->task_count));
        mr_arena_free(&arena);
        if (members <= 0)
            return;
        await_phase(cluster, until, MR_MIN(in_ms(DESCRIBE_GROUP_MS), deadline_ns), true);
    }
}

bool mr_cluster_leave(mr_cluster *cluster, mr_job_totals *totals, mr_error *err)
{
    if (cluster->failed || !cluster->routes->changelog_topic)
        commit_all(cluster);
    for (uint32_t index = 0; index < cluster->task_count; index++)
        if (cluster->tasks[index])
            mr_task_revoke(cluster->tasks[index]);
    mr_kafka_member_leave(&cluster->member);
    run_on_for_others(cluster, MR_TASK_RELAYING, STANDBYS_MS);
    if (!cluster->failed)
        commit_all(cluster);
    run_on_for_others(cluster, MR_TASK_ENDING, RELAY_MS);
    trim_repartition_topics(cluster);
    for (uint32_t index = 0; index < cluster->task_count; index++) {
        mr_cluster_task *task = cluster->tasks[index];
        if (task && task->phase < MR_TASK_RELAYING)
            mr_task_ask(task, MR_REQUEST_HALT);
        else if (task)
            mr_task_ask(task, MR_REQUEST_RELEASE);
    }
    MR_JOB_AWAIT(cluster, all_have_reached(cluster, MR_TASK_DONE));
    for (uint32_t index = 0; index < cluster->task_count; index++)
        if (cluster->tasks[index])
            reap(cluster, index, true);
    mr_cluster_add_totals(cluster, totals);
    bool failed = cluster->failed;
    if (failed)
        *err = cluster->error;
    destroy(cluster);
    return !failed;
}
