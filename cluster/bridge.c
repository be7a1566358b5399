#include "cluster/bridge.h"

#include <stdlib.h>

enum {
    STATUS_MS_FOR_EACH_TASK = 10, /* Every task sends its status to every other, so more tasks send less often. */
    HEARTBEAT_MS_MIN = 250,
    QUEUEING_NS_MAX = 5 * 1000 * 1000,
    STALL_MS = 3000,
    HELD_BYTES_TO_COMMIT = 16 << 20,
    HELD_BYTES_MAX = 64 << 20,
};

static void on_report(void *context)
{
    mr_bridge *bridge = context;
    atomic_store(&bridge->has_reports, true);
    mr_loop_wake(bridge->worker->loop);
}

/* No later batch may take the place of one that failed. Starting the task again sends them all again, in order. */
static void fail_to_send(mr_bridge *bridge, const char *topic, mr_kafka_code code)
{
    if (bridge->failure.fault)
        return;
    mr_error_set(&bridge->failure, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not write to Kafka topic \"%s\"", topic);
    mr_error_cause(&bridge->failure, "%s.", mr_kafka_code_text(code));
    if (code == MR_KAFKA_MESSAGE_TOO_LARGE)
        mr_error_hint(&bridge->failure, "Raise the topic's max.message.bytes.");
    bridge->task->outcome.may_start_again =
        mr_kafka_blame_for(&bridge->task->kafka.sink, false, code) == MR_BLAME_NOBODY;
}

void mr_bridge_open_topic(mr_bridge *bridge, const char *topic)
{
    if (bridge->native)
        mr_kafka_producer_add_topic(bridge->native, mr_bytes_of(topic));
    else
        mr_kafka_open_topic(bridge->producer, topic);
}

void mr_bridge_produce(mr_bridge *bridge, const char *topic, uint32_t receiver, mr_bytes batch, uint64_t epoch)
{
    if (bridge->failure.fault)
        return;
    mr_producer_record record = { .value = batch, (int32_t)receiver };
    mr_kafka_code code = MR_KAFKA_OK;
    if (!bridge->native)
        code = mr_kafka_produce(mr_kafka_producer_topic(bridge->producer, topic), &record,
                                &bridge->unacknowledged[epoch % 2]);
    else if (mr_kafka_producer_append(mr_kafka_producer_add_topic(bridge->native, mr_bytes_of(topic)), &record, NULL))
        bridge->sent[epoch % 2] = mr_kafka_producer_status(bridge->native)->accepted;
    else
        code = MR_KAFKA_LOCAL_QUEUE_FULL;
    if (code) {
        fail_to_send(bridge, topic, code);
        return;
    }
    if (!bridge->unacknowledged_bytes)
        bridge->progress_ns = bridge->now_ns;
    bridge->unacknowledged[epoch % 2]++;
    bridge->unacknowledged_bytes += batch.size;
}

static void note_round_trip(mr_bridge *bridge, int64_t sample_ns)
{
    int64_t known_ns = bridge->quickest_ns;
    bridge->quickest_ns = known_ns ? MR_MIN(sample_ns, known_ns + known_ns / 1024) : sample_ns;
    bridge->queueing_ns += (MR_MIN(sample_ns - bridge->quickest_ns, QUEUEING_NS_MAX) - bridge->queueing_ns) / 16;
}

static void take_reports(mr_bridge *bridge)
{
    atomic_store(&bridge->has_reports, false);
    for (mr_delivery_report report; mr_kafka_next_report(bridge->producer, 0, &report);) {
        if (report.code) {
            fail_to_send(bridge, mr_delivery_report_topic(&report), report.code);
            continue;
        }
        note_round_trip(bridge, mr_delivery_report_latency_us(&report) * 1000);
        --*(uint32_t *)report.tag;
        bridge->unacknowledged_bytes -= report.value_size;
        bridge->progress_ns = bridge->now_ns;
    }
    if (MR_UNLIKELY(bridge->outage.warned_ns) && bridge->progress_ns == bridge->now_ns)
        mr_kafka_outage_end(&bridge->outage, bridge->producer);
}

static void poll_native(mr_bridge *bridge)
{
    const mr_producer_status *status = mr_kafka_producer_status(bridge->native);
    if (bridge->polled == status->accepted && !status->poll->has_events && bridge->now_ns < bridge->due_ns)
        return;
    bridge->polled = status->accepted;
    mr_kafka_producer_poll(bridge->native, bridge->now_ns);
    if (MR_UNLIKELY(status->fatal))
        fail_to_send(bridge, status->fatal_topic ? status->fatal_topic : "", status->fatal);
    if (bridge->responses != status->responses)
        note_round_trip(bridge, status->round_trip_ns);
    bridge->responses = status->responses;
    bridge->worker->progress += status->held_bytes < bridge->unacknowledged_bytes; /* A sender may have room again. */
    bridge->unacknowledged_bytes = status->held_bytes;
    bool newer = bridge->sent[1] > bridge->sent[0];
    uint64_t older_end = MR_MAX(bridge->sent[!newer], status->settled);
    bridge->unacknowledged[!newer] = (uint32_t)(older_end - status->settled);
    bridge->unacknowledged[newer] = (uint32_t)(bridge->sent[newer] - older_end);
    bridge->due_ns = mr_kafka_outage_check_producer(&bridge->outage, status, &bridge->is_stalled);
}

static void watch_for_stall(mr_bridge *bridge)
{
    int64_t stall_ns = bridge->progress_ns + STALL_MS * MR_NS_PER_MS;
    if (bridge->now_ns >= stall_ns)
        mr_kafka_outage_report(&bridge->outage, bridge->producer, MR_KAFKA_LOCAL_TIMED_OUT);
    else
        mr_worker_wake_at(bridge->worker, stall_ns);
}

/* A writer of held output cannot wait for room, since the barrier that frees room comes after its row. So the sources
 * pause instead. */
static void limit_held_output(mr_bridge *bridge)
{
    mr_worker *worker = bridge->worker;
    size_t held_bytes = atomic_load(&bridge->task->output.bytes);
    worker->holds_too_much = held_bytes > HELD_BYTES_MAX;
    if (held_bytes > HELD_BYTES_TO_COMMIT && bridge->asked_in_epoch < worker->epoch) {
        bridge->asked_in_epoch = worker->epoch;
        mr_job_checkpoint(worker->job);
    }
}

static bool poll_bridge(mr_helper *helper, mr_error *err)
{
    mr_bridge *bridge = (mr_bridge *)helper;
    bridge->now_ns = mr_monotonic_ns();
    if (atomic_load(&bridge->has_reports))
        take_reports(bridge);
    for (uint32_t i = 0; i < bridge->sender_count; i++)
        mr_sender_poll(bridge->senders[i]);
    if (bridge->native)
        poll_native(bridge);
    for (uint32_t i = 0; i < bridge->input_gate_count; i++)
        mr_input_gate_poll(bridge->input_gates[i]);
    if (bridge->native)
        mr_worker_wake_at(bridge->worker, bridge->due_ns);
    else if (bridge->unacknowledged_bytes)
        watch_for_stall(bridge);
    limit_held_output(bridge);
    if (MR_UNLIKELY(bridge->failure.fault))
        *err = bridge->failure;
    return !bridge->failure.fault;
}

static void close_bridge(mr_helper *helper)
{
    mr_bridge *bridge = (mr_bridge *)helper;
    for (uint32_t i = 0; i < bridge->sender_count; i++)
        mr_sender_destroy(bridge->senders[i]);
    for (uint32_t i = 0; i < bridge->input_gate_count; i++)
        mr_input_gate_destroy(bridge->input_gates[i]);
    mr_kafka_client_close(bridge->producer);
    mr_kafka_producer_destroy(bridge->native);
    mr_buf_free(&bridge->scratch);
    mr_arena_free(&bridge->arena);
    free(bridge);
}

static bool stop_at_refusal(void *context, const mr_refused_record *record)
{
    return false;
}

static bool connect_producer(mr_bridge *bridge, mr_error *err)
{
    static const mr_kafka_default defaults[] = {
        { "linger.ms", "0" },
        { "enable.idempotence", "true" },
        { "enable.gapless.guarantee", "true" },
        { "message.timeout.ms", "0" },
        { "queue.buffering.max.messages", "10000000" }, /* The senders bound it. */
        { "queue.buffering.max.kbytes", "2147483647" },
        { 0 },
    };
    const mr_kafka_settings *native = bridge->task->cluster->producing;
    if (native) {
        mr_producer_config unbounded = { SIZE_MAX / 2, .refuses_unknown_topics = true, stop_at_refusal };
        bridge->native = mr_kafka_producer_create(native, bridge->worker->loop, &unbounded);
        return true;
    }
    const mr_job_config *config = &bridge->worker->job->config;
    int cpu = config->cpus && !config->settings->spin_us ? config->cpus[0] : MR_KAFKA_ANY_CPU;
    bridge->producer = mr_kafka_client_open(&bridge->task->cluster->table, MR_KAFKA_PRODUCER, defaults, cpu, err);
    if (!bridge->producer)
        return false;
    mr_kafka_producer_set_waker(bridge->producer, (mr_kafka_waker){ on_report, bridge });
    return true;
}

static bool add_repartition_topic(mr_bridge *bridge, uint32_t index, mr_error *err)
{
    const mr_repartition_topic *repartition_topic = &bridge->task->cluster->routes->repartition_topics[index];
    MR_ARENA_PUSH(&bridge->arena, bridge->input_gates, bridge->input_gate_count, mr_input_gate_create(bridge, index));
    for (uint32_t i = 0; i < repartition_topic->shuffle_edge_count; i++) {
        const mr_shuffle_edge *shuffle_edge = &repartition_topic->shuffle_edges[i];
        if (shuffle_edge->uses_topic && shuffle_edge->delivery_mode != MR_TRANSACTIONAL && !bridge->producer &&
            !bridge->native && !connect_producer(bridge, err))
            return false;
        MR_ARENA_PUSH(&bridge->arena, bridge->senders, bridge->sender_count, mr_sender_create(bridge, index, i));
    }
    return mr_input_gate_start(bridge->input_gates[index], err);
}

bool mr_bridge_attach(mr_job_hooks *hooks, mr_worker *worker, mr_error *err)
{
    mr_cluster_task *task = (mr_cluster_task *)hooks;
    const mr_routes *routes = task->cluster->routes;
    mr_bridge *bridge = task->bridge = MR_NEW(mr_bridge);
    *bridge = (mr_bridge){ { poll_bridge, close_bridge, worker->helpers }, task, worker };
    worker->helpers = &bridge->helper;
    bridge->status_interval_ns = task->cluster->task_count * STATUS_MS_FOR_EACH_TASK * MR_NS_PER_MS;
    if (routes->topology.has_clock_timers)
        bridge->heartbeat_ns = MR_MAX(bridge->status_interval_ns, HEARTBEAT_MS_MIN * MR_NS_PER_MS);
    const mr_graph *graph = routes->topology.graph;
    bridge->time_ids = MR_ARENA_ARRAY(&bridge->arena, uint32_t, graph->node_count);
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->operator_id)
            bridge->time_ids[id] = mr_shuffle_batch_id(graph->nodes[id]->version_1.operator_id);
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (!add_repartition_topic(bridge, i, err))
            return false;
    return true;
}

bool mr_bridge_has_passed(const mr_job_hooks *hooks, uint64_t epoch)
{
    const mr_bridge *bridge = ((const mr_cluster_task *)hooks)->bridge;
    for (uint32_t i = 0; i < bridge->sender_count; i++)
        if (mr_sender_epoch(bridge->senders[i]) != epoch)
            return false;
    for (uint32_t i = 0; i < bridge->input_gate_count; i++)
        if (mr_input_gate_epoch(bridge->input_gates[i]) != epoch)
            return false;
    return bridge->unacknowledged[epoch % 2] == 0;
}
