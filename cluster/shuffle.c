#include "cluster/shuffle.h"

#include <stdlib.h>

#include "cluster/input_gate/gate.h"
#include "cluster/sender/sender.h"

enum {
    STATUS_MS_FOR_EACH_TASK = 10, /* Every task sends its status to every other, so more tasks send less often. */
    HEARTBEAT_MS_MIN = 250,
    HELD_BYTES_TO_COMMIT = 16 << 20,
    HELD_BYTES_MAX = 64 << 20,
};

/* A writer of held output cannot wait for room, since the barrier that frees room comes after its row. So the sources
 * pause instead. */
static void limit_held_output(mr_shuffle *shuffle)
{
    mr_worker *worker = shuffle->worker;
    size_t held_bytes = atomic_load(&shuffle->task->output.bytes);
    worker->holds_too_much = held_bytes > HELD_BYTES_MAX;
    if (held_bytes > HELD_BYTES_TO_COMMIT && shuffle->asked_in_epoch < worker->epoch) {
        shuffle->asked_in_epoch = worker->epoch;
        mr_job_checkpoint(worker->job);
    }
}

static bool poll_shuffle(mr_helper *helper, mr_error *err)
{
    mr_shuffle *shuffle = (mr_shuffle *)helper;
    shuffle->now_ns = mr_monotonic_ns();
    if (atomic_load(&shuffle->has_reports))
        mr_shuffle_take_reports(shuffle);
    for (uint32_t i = 0; i < shuffle->sender_count; i++)
        mr_sender_poll(shuffle->senders[i]);
    if (shuffle->native)
        mr_shuffle_poll_native(shuffle);
    for (uint32_t i = 0; i < shuffle->input_gate_count; i++)
        mr_input_gate_poll(shuffle->input_gates[i]);
    if (shuffle->native)
        mr_worker_wake_at(shuffle->worker, shuffle->due_ns);
    else if (shuffle->unacknowledged_bytes)
        mr_shuffle_watch_for_stall(shuffle);
    limit_held_output(shuffle);
    if (MR_UNLIKELY(shuffle->failure.fault))
        *err = shuffle->failure;
    return !shuffle->failure.fault;
}

static void close_shuffle(mr_helper *helper)
{
    mr_shuffle *shuffle = (mr_shuffle *)helper;
    for (uint32_t i = 0; i < shuffle->sender_count; i++)
        mr_sender_destroy(shuffle->senders[i]);
    for (uint32_t i = 0; i < shuffle->input_gate_count; i++)
        mr_input_gate_destroy(shuffle->input_gates[i]);
    mr_kafka_client_close(shuffle->producer);
    mr_kafka_producer_destroy(shuffle->native);
    mr_buf_free(&shuffle->scratch);
    mr_arena_free(&shuffle->arena);
    free(shuffle);
}

static bool add_repartition_topic(mr_shuffle *shuffle, uint32_t index, mr_error *err)
{
    const mr_repartition_topic *repartition_topic = &shuffle->task->cluster->routes->repartition_topics[index];
    MR_ARENA_PUSH(&shuffle->arena, shuffle->input_gates, shuffle->input_gate_count,
                  mr_input_gate_create(shuffle, index));
    for (uint32_t i = 0; i < repartition_topic->shuffle_edge_count; i++) {
        const mr_shuffle_edge *shuffle_edge = &repartition_topic->shuffle_edges[i];
        if (shuffle_edge->uses_topic && shuffle_edge->delivery_mode != MR_TRANSACTIONAL && !shuffle->producer &&
            !shuffle->native && !mr_shuffle_connect_producer(shuffle, err))
            return false;
        MR_ARENA_PUSH(&shuffle->arena, shuffle->senders, shuffle->sender_count, mr_sender_create(shuffle, index, i));
    }
    return mr_input_gate_start(shuffle->input_gates[index], err);
}

bool mr_shuffle_attach(mr_job_hooks *hooks, mr_worker *worker, mr_error *err)
{
    mr_cluster_task *task = (mr_cluster_task *)hooks;
    const mr_routes *routes = task->cluster->routes;
    mr_shuffle *shuffle = task->shuffle = MR_NEW(mr_shuffle);
    *shuffle = (mr_shuffle){ { poll_shuffle, close_shuffle, worker->helpers }, task, worker };
    worker->helpers = &shuffle->helper;
    shuffle->status_interval_ns = task->cluster->task_count * STATUS_MS_FOR_EACH_TASK * MR_NS_PER_MS;
    if (routes->topology.has_clock_timers)
        shuffle->heartbeat_ns = MR_MAX(shuffle->status_interval_ns, HEARTBEAT_MS_MIN * MR_NS_PER_MS);
    const mr_graph *graph = routes->topology.graph;
    shuffle->time_ids = MR_ARENA_ARRAY(&shuffle->arena, uint32_t, graph->node_count);
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->operator_id)
            shuffle->time_ids[id] = mr_shuffle_batch_id(graph->nodes[id]->version_1.operator_id);
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (!add_repartition_topic(shuffle, i, err))
            return false;
    return true;
}

bool mr_shuffle_has_passed(const mr_job_hooks *hooks, uint64_t epoch)
{
    const mr_shuffle *shuffle = ((const mr_cluster_task *)hooks)->shuffle;
    for (uint32_t i = 0; i < shuffle->sender_count; i++)
        if (shuffle->senders[i]->epoch != epoch)
            return false;
    for (uint32_t i = 0; i < shuffle->input_gate_count; i++)
        if (shuffle->input_gates[i]->epoch != epoch)
            return false;
    return shuffle->unacknowledged[epoch % 2] == 0;
}
