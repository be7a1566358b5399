/* Ends a cluster's processes once a LIMIT has ended each query. A LIMIT has no key, so one task runs them all. That
 * task flags its last batches as MR_BATCH_ENDED. Each later stage flags its own once all of its senders have. A task
 * whose queries have all ended says so in its manifest, and the processes exit when every task has. */
#include "rt/limits.h"
#include "cluster/member.h"
#include "rt/exchange/exchange.h"

#define ENTRY_NAME "ended"

bool mr_task_stage_has_ended(const mr_cluster_task *task, const mr_stage *stage)
{
    const mr_routes *routes = task->cluster->routes;
    const mr_node *node = stage->plan->heads[0];
    uint64_t reached_epoch = atomic_load(&stage->worker->job->stages[stage->plan->index].limit_reached_epoch);
    if (mr_node_is_limit(node) &&
        (task->hooks.index != mr_empty_key_owner(task->cluster->task_count) ||
         (reached_epoch && reached_epoch <= atomic_load(&stage->worker->job->epochs.current))))
        return true;
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (routes->repartition_topics[i].stage->index == stage->plan->index)
            return task->input_gates[i].has_ended && mr_node_ends_with_input(node) && !stage->saved_held_rows;
    return false;
}

/* Whether no more rows will set out for the node's output. With no manifest, whether that can ever be so. */
static bool is_cut_off(const mr_node *node, const mr_manifest *manifest, mr_arena *arena)
{
    if (mr_node_is_limit(node) && (!manifest || mr_limit_was_reached(node, manifest, arena)))
        return true;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!is_cut_off(node->inputs[i], manifest, arena))
            return false;
    return node->input_count && mr_node_ends_with_input(node);
}

static bool are_cut_off(const mr_graph *graph, const mr_manifest *manifest, mr_arena *arena)
{
    for (uint32_t i = 0; i < graph->query_count; i++)
        if (!graph->queries[i]->reads_system && !is_cut_off(graph->queries[i]->root, manifest, arena))
            return false;
    return true;
}

void mr_task_save_end(const mr_cluster_task *task, const mr_job *job, mr_metadata *metadata)
{
    for (uint32_t i = 0; i < job->topology.stage_count; i++) {
        const mr_stage *stage = job->workers[0].stages[i];
        const mr_node *head = stage->plan->heads[0], *next = job->topology.consumers[head->id];
        while (next && !mr_node_is_keyed(next))
            next = job->topology.consumers[next->id];
        if (mr_node_is_keyed(head) && !next && !head->query->reads_system && !mr_task_stage_has_ended(task, stage))
            return;
    }
    if (are_cut_off(job->topology.graph, NULL, NULL))
        mr_metadata_add(metadata, MR_CLUSTER_METADATA, ENTRY_NAME, 1);
}

/* The LIMITs are looked at too, since an edit may have raised one after the manifest was written. */
static bool task_has_ended(const mr_cluster *cluster, uint32_t index, bool runs_limits)
{
    mr_arena arena = { 0 };
    mr_stored_manifest manifest = { 0 };
    mr_kafka_tail tail = { cluster->client, cluster->routes->tasks_topic, (int32_t)index };
    bool has_ended = mr_read_last_manifest(&tail, cluster->config.stopping, &arena, &manifest, &(mr_error){ 0 }) &&
                     mr_metadata_find(&manifest.shown, MR_CLUSTER_METADATA, ENTRY_NAME) &&
                     (!runs_limits || are_cut_off(cluster->routes->topology.graph, &manifest.shown, &arena));
    mr_kafka_tail_stop(&tail);
    mr_arena_free(&arena);
    return has_ended;
}

bool mr_cluster_has_reached_limits(const mr_cluster *cluster)
{
    uint32_t owner = mr_empty_key_owner(cluster->task_count);
    if (!are_cut_off(cluster->routes->topology.graph, NULL, NULL))
        return false;
    for (uint32_t i = 0; i < cluster->task_count; i++)
        if (!task_has_ended(cluster, (owner + i) % cluster->task_count, i == 0))
            return false;
    return true;
}
