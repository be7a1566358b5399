#include "rt/changes/rollback.h"

#include <stdlib.h>

#include "rt/changes/rollback_state.h"
#include "rt/row_ids.h"

bool mr_node_is_table(const mr_node *node)
{
    return node->kind == MR_NODE_LAST_ROW && node->by_key.mark_column >= 0;
}

static const mr_node *end_of_changes(const mr_topology *topology, const mr_node *node)
{
    while (node && node->kind != MR_NODE_CHANGES && node->kind != MR_NODE_COOL_DOWN)
        node = topology->consumers[node->id];
    return node;
}

static void add_table(mr_job *job, uint32_t table, const mr_node *end)
{
    const mr_topology *topology = &job->topology;
    mr_rollbacks *self = job->rollbacks;
    const mr_stage_plan *last = &topology->stages[mr_topology_stage_of(topology, end)];
    for (uint32_t i = 0; i <= last->index; i++) {
        self->is_awaited[i] |= i == last->index || last->upstream[i];
        if (topology->stages[i].kind == MR_STAGE_KEYED && end_of_changes(topology, topology->stages[i].heads[0]) == end)
            self->ends[i] = end;
    }
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++) {
        mr_update_log *log = &self->logs[(size_t)table * job->config.worker_count + worker];
        log->job = job;
        log->marks_replays = end->kind == MR_NODE_CHANGES && end->changes != MR_UPSERTS && end->steps != MR_STEPS_WHOLE;
    }
}

void mr_rollbacks_create(mr_job *job)
{
    const mr_topology *topology = &job->topology;
    uint32_t count = topology->stage_count;
    for (uint32_t i = 0; topology->graph->streaming && !job->config.is_partial && i < count; i++) {
        const mr_node *node = topology->stages[i].heads[0];
        const mr_node *end = mr_node_is_table(node) ? end_of_changes(topology, node) : NULL;
        if (end && !job->rollbacks) {
            job->rollbacks = MR_ARENA_NEW(&job->arena, mr_rollbacks);
            job->rollbacks->ends = MR_ARENA_ARRAY(&job->arena, const mr_node *, count);
            job->rollbacks->is_awaited = MR_ARENA_ARRAY(&job->arena, bool, count);
            job->rollbacks->logs = mr_calloc_aligned((size_t)count * job->config.worker_count, sizeof(mr_update_log));
        }
        if (end)
            add_table(job, i, end);
    }
    for (uint32_t i = 0; job->rollbacks && i < count; i++)
        if (job->rollbacks->is_awaited[i] && topology->stages[i].kind == MR_STAGE_SOURCE)
            job->rollbacks->source_count += job->config.worker_count;
}

void mr_rollbacks_destroy(mr_job *job)
{
    if (!job->rollbacks)
        return;
    mr_update_log *logs = job->rollbacks->logs;
    for (size_t i = 0; i < (size_t)job->topology.stage_count * job->config.worker_count; i++) {
        mr_buf_free(&logs[i].older);
        mr_buf_free(&logs[i].newer);
        mr_buf_free(&logs[i].blamed);
        mr_touched_free(&logs[i].keys);
    }
    free(logs);
}

static bool reads_table(const mr_job *job, uint32_t stage, const mr_origin *origin)
{
    const mr_node *node = job->topology.stages[stage].heads[0];
    if (!mr_node_is_table(node))
        return false;
    while (node->input_count)
        node = node->inputs[0];
    return node->scan->table == origin->partition->table;
}

/* Whether the failure needs no rollback. When an update fails in the table's own stage, the old row stays in the
 * result. That is enough, unless the record has changed another key too, or the query reads the table twice. */
static bool is_whole_in_table(const mr_stage *stage, const mr_origin *origin)
{
    const mr_job *job = stage->worker->job;
    const mr_node **ends = job->rollbacks->ends;
    uint32_t own = stage->plan->index;
    bool is_whole = !origin->is_part;
    for (uint32_t i = 0; is_whole && i < job->topology.stage_count; i++)
        is_whole = ends[i] != ends[own] || reads_table(job, i, origin) == (i == own);
    return is_whole;
}

void mr_blame(mr_stage *stage, const mr_origin *origin, const mr_error *why)
{
    mr_job *job = stage->worker->job;
    mr_rollbacks *self = job->rollbacks;
    if (job->config.is_partial && origin->is_part && origin->partition)
        job->config.hooks->half_update_failed(job, origin, why);
    const mr_node *end = self && origin->partition ? self->ends[stage->plan->index] : NULL;
    if (!end || is_whole_in_table(stage, origin))
        return;
    mr_record_id record = { origin->partition, origin->offset, origin->arrival_us, origin->id };
    uint32_t workers = job->config.worker_count, told = 0;
    pthread_mutex_lock(&job->lock);
    for (uint32_t i = 0; i < job->topology.stage_count * workers; i++) {
        mr_update_log *log = &self->logs[i];
        if (!log->job || self->ends[i / workers] != end || !reads_table(job, i / workers, origin))
            continue;
        atomic_fetch_add(&self->blames_made, 1);
        mr_buf_append(&log->blamed, &record, sizeof record);
        atomic_store(&log->is_blamed, true);
        told++;
    }
    pthread_mutex_unlock(&job->lock);
    if (told) {
        mr_request_source_pause(job);
        mr_job_wake_workers(job);
    }
}

/* No rollback is needed if the refused row is all that the record changed, since the sink keeps the old row. */
void mr_blame_for_sink(mr_worker *worker, const mr_query *query, const mr_origin *origin, const mr_error *why)
{
    const mr_job *job = worker->job;
    if (!origin->is_part || query->root->sink->mode != MR_MODE_UPSERT)
        return;
    mr_stage *stage = worker->stages[mr_topology_stage_of(&job->topology, query->root->inputs[0])];
    mr_origin own = *origin;
    own.id = mr_needs_row_ids(query->root) ? 0 : own.id; /* The sink has given the row another. */
    if (!stage->has_stopped)
        mr_blame(stage, &own, why);
}

uint64_t mr_blames_made(const mr_job *job)
{
    return job->rollbacks ? atomic_load(&job->rollbacks->blames_made) : 0;
}

uint64_t mr_blames_answered(const mr_job *job)
{
    return job->rollbacks ? atomic_load(&job->rollbacks->blames_answered) : 0;
}

/* An operator that waits for whole steps has made its blames by the time that its rows arrive. */
bool mr_parts_may_be_rolled_back(const mr_op *changes)
{
    const mr_job *job = mr_worker_current()->job;
    uint32_t own = mr_topology_stage_of(&job->topology, changes->node);
    bool may = job->rollbacks && job->rollbacks->ends[own];
    for (uint32_t i = 0; may && i < own; i++)
        may = job->rollbacks->ends[i] != changes->node || job->topology.stages[i].heads[0]->steps != MR_STEPS_WHOLE;
    return may;
}
