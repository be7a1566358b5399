#include "rt/limits.h"

#include "rt/checkpoint/entries.h"
#include "rt/stage.h"

#define ENTRY_NAME "limit reached"

bool mr_node_is_limit(const mr_node *node)
{
    return node->kind == MR_NODE_SORT && node->streaming && node->emit == MR_EMIT_UPDATES;
}

static _Atomic uint64_t *reached_epoch_of(const mr_job *job, const mr_node *limit)
{
    return &job->stages[mr_topology_stage_of(&job->topology, limit)].limit_reached_epoch;
}

bool mr_node_ends_with_input(const mr_node *node)
{
    return !mr_node_is_keyed(node) || mr_node_is_limit(node) || node->kind == MR_NODE_DEDUP ||
           (node->kind == MR_NODE_AGGREGATE && node->emit == MR_EMIT_UPDATES);
}

/* Whether the node will emit no rows besides those that are already under way. */
static bool has_ended(const mr_job *job, const mr_node *node)
{
    if (mr_node_is_limit(node) && atomic_load(reached_epoch_of(job, node)))
        return true;
    bool follows_rows = mr_node_ends_with_input(node);
    for (uint32_t i = 0; follows_rows && i < node->input_count; i++)
        if (!has_ended(job, node->inputs[i]))
            return false;
    return follows_rows && node->input_count > 0;
}

/* A query on system.late or system.rejected has nothing to read once the others have ended. */
static void end_job_if_done(mr_job *job)
{
    const mr_graph *graph = job->topology.graph;
    bool any_ended = false;
    for (uint32_t i = 0; i < graph->query_count; i++) {
        if (has_ended(job, graph->queries[i]->root))
            any_ended = true;
        else if (!graph->queries[i]->reads_system)
            return;
    }
    if (any_ended && !job->config.hooks && (!job->config.clock->manual || job->config.available_now))
        MR_JOB_ANNOUNCE(job, job->requests.limits_reached = true);
}

void mr_limit_note_reached(mr_ctx *ctx)
{
    const mr_stage *stage = mr_chain_fiber_of(ctx)->stage;
    mr_job *job = stage->worker->job;
    _Atomic uint64_t *epoch = &job->stages[stage->plan->index].limit_reached_epoch;
    if (atomic_load(epoch))
        return;
    atomic_store(epoch, stage->epoch + 1);
    end_job_if_done(job);
}

void mr_limits_save(mr_metadata *metadata, const mr_job *job)
{
    const mr_graph *graph = job->topology.graph;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        uint64_t epoch = mr_node_is_limit(node) ? atomic_load(reached_epoch_of(job, node)) : 0;
        if (epoch && epoch <= atomic_load(&job->epochs.current) && node->sort.limit)
            mr_metadata_add(metadata, mr_node_owner(&metadata->arena, node), ENTRY_NAME, mr_limit_rows(node));
    }
}

bool mr_limit_was_reached(const mr_node *limit, const mr_manifest *manifest, mr_arena *arena)
{
    const mr_metadata_entry *entry = mr_metadata_find(manifest, mr_node_owner(arena, limit), ENTRY_NAME);
    return limit->sort.limit == 0 || (entry && entry->value >= mr_limit_rows(limit));
}

void mr_limits_restore(mr_job *job)
{
    const mr_graph *graph = job->topology.graph;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (mr_node_is_limit(node) && mr_limit_was_reached(node, job->manifest, &job->arena))
            atomic_store(reached_epoch_of(job, node), 1);
    }
    end_job_if_done(job);
}
