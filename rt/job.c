#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "expr/functions/random.h"
#include "rt/changes/rollback.h"
#include "rt/changes/undo_log.h"
#include "rt/checkpoint/epochs.h"
#include "rt/checkpoint/metadata.h"
#include "rt/checkpoint/reconcile.h"
#include "rt/limits.h"
#include "rt/rejects/bad_rows.h"
#include "rt/stage.h"
#include "rt/tables/side_tables.h"
#include "sql/operators/operator.h"

enum { CHANNEL_BYTES_MIN = 4 << 10, CHANNEL_BYTES_MAX = 128 << 10, EDGE_BYTES = 16 << 20 };

static void create_rings(mr_job *job)
{
    size_t count = job->config.worker_count, capacity = CHANNEL_BYTES_MAX;
    while (capacity > CHANNEL_BYTES_MIN && capacity * count * count > EDGE_BYTES)
        capacity /= 2;
    job->rings = MR_ARENA_ARRAY(&job->arena, mr_ring *, job->topology.edge_count * count * count);
    job->arrivals = MR_ARENA_ARRAY(&job->arena, mr_ring *, job->topology.edge_count);
    for (uint32_t i = 0; i < job->topology.edge_count; i++) {
        const mr_edge *edge = &job->topology.edges[i];
        for (uint32_t from = 0; from < count; from++)
            for (uint32_t to = 0; to < count; to++)
                if (!edge->local || from == to)
                    *mr_job_ring(job, i, from, to) = mr_ring_create(edge->carries_rows ? capacity : CHANNEL_BYTES_MIN);
        if (job->config.is_partial && !edge->local)
            job->arrivals[i] = mr_ring_create(edge->carries_rows ? capacity : CHANNEL_BYTES_MIN);
    }
}

static mr_job *create(const mr_graph *graph, const mr_job_config *config)
{
    mr_job *job = mr_calloc_aligned(1, sizeof *job);
    job->config = *config;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->changed, NULL);
    mr_topology_build(&job->topology, graph);
    job->loops = MR_ARENA_ARRAY(&job->arena, mr_loop *, config->worker_count);
    job->stages = MR_ARENA_ARRAY(&job->arena, mr_stage_shared, job->topology.stage_count);
    job->input_times = MR_ARENA_ARRAY(&job->arena, mr_input_time, graph->node_count);
    job->joined_tables = MR_ARENA_ARRAY(&job->arena, const mr_side_table *, graph->node_count);
    job->sinks = MR_ARENA_ARRAY(&job->arena, mr_sink *, graph->query_count);
    job->publish_refusals = MR_ARENA_ARRAY(&job->arena, _Atomic uint64_t, graph->query_count);
    job->restored = MR_ARENA_ARRAY(&job->arena, mr_restored, job->topology.operator_id_count);
    job->workers = mr_calloc_aligned(config->worker_count, sizeof *job->workers);
    for (uint32_t i = 0; i < config->worker_count; i++)
        job->workers[i] = (mr_worker){
            .job = job,
            .index = i,
            .stages = MR_ARENA_ARRAY(&job->arena, mr_stage *, job->topology.stage_count),
            .outputs = MR_ARENA_ARRAY(&job->arena, mr_worker_output, graph->query_count),
        };
    create_rings(job);
    return job;
}

static void destroy(mr_job *job)
{
    size_t count = job->config.worker_count;
    if (job->side_tables && !job->config.side_tables)
        mr_side_tables_close(job->side_tables);
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++)
        if (job->sinks[i] && job->sinks[i]->close)
            job->sinks[i]->close(job->sinks[i]);
    for (uint32_t i = 0; i < job->topology.stage_count; i++)
        if (job->stages[i].source && job->stages[i].source->close)
            job->stages[i].source->close(job->stages[i].source);
    if (job->store)
        mr_store_close(job->store);
    for (size_t i = 0; i < job->topology.edge_count * count * count; i++)
        mr_ring_destroy(job->rings[i]);
    for (uint32_t i = 0; i < job->topology.edge_count; i++)
        mr_ring_destroy(job->arrivals[i]);
    for (size_t i = 0; i < count; i++)
        mr_loop_destroy(job->loops[i]);
    mr_rollbacks_destroy(job);
    mr_topology_free(&job->topology);
    mr_arena_free(&job->arena);
    pthread_cond_destroy(&job->changed);
    pthread_mutex_destroy(&job->lock);
    free(job->workers);
    free(job);
}

static bool create_loops(mr_job *job, mr_error *err)
{
    for (uint32_t i = 0; i < job->config.worker_count; i++)
        if (!(job->workers[i].loop = job->loops[i] = mr_loop_create(err)))
            return false;
    return true;
}

/* A seed would give new rows the numbers that an earlier run, or another process, has given to other rows. */
static void reseed_streams(const mr_graph *graph)
{
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->streaming)
            mr_node_visit_exprs(graph->nodes[i], &(mr_expr_visitor){ mr_random_reseed });
}

static bool recover(mr_job *job, mr_error *err)
{
    const mr_job_config *config = &job->config;
    job->manifest = MR_ARENA_NEW(&job->arena, mr_manifest);
    if (config->checkpoint || job->topology.operator_id_count) {
        mr_store_config store = { .directory = config->checkpoint,
                                  .memory = config->settings->state_memory,
                                  .worker_count = config->worker_count,
                                  .stopping = config->stopping,
                                  .no_sync = config->no_sync,
                                  .segment_size = config->segment_size,
                                  .remote = config->remote };
        if (!(job->store = mr_store_open(&store, err)))
            return false;
        job->manifest = mr_store_manifest(job->store);
        job->checkpointer.saved_epoch = job->manifest->epoch;
        if (!mr_metadata_check_changing(job->topology.graph, job->manifest, config->checkpoint, err))
            return false;
        if (!config->allow_state_change &&
            !mr_metadata_check_fit(&job->topology, job->manifest, config->checkpoint, err))
            return false;
        job->manifest = mr_manifest_reconcile(job->manifest, job->topology.graph, &job->arena);
        mr_store_rename_operator_ids(job->store, job->manifest->operator_ids);
        if (!mr_store_start(job->store, job->topology.operator_ids, job->topology.operator_id_count, err))
            return false;
        if (config->watched && !mr_store_count_restored(job->store, job->restored, err))
            return false;
    }
    if (job->manifest->epoch || config->is_partial)
        reseed_streams(job->topology.graph);
    mr_metadata_restore_times(job);
    mr_limits_restore(job);
    return mr_undo_logs_recover(job, err);
}

static void fail_for_connector(void *job, const mr_error *why)
{
    mr_job_fail(job, why);
}

static void checkpoint_for_connector(void *job)
{
    mr_job_checkpoint(job);
}

static bool connect(mr_job *job, mr_error *err)
{
    const mr_job_config *config = &job->config;
    mr_endpoints *endpoints = config->endpoints;
    const mr_connector_env common = { .job = { fail_for_connector, mr_job_refuse, job,
                                               config->checkpoint ? checkpoint_for_connector : NULL },
                                      .checkpoint = config->checkpoint,
                                      .streaming = job->topology.graph->streaming,
                                      .worker_count = config->worker_count,
                                      .cpus = config->settings->spin_us ? NULL : config->cpus,
                                      .loops = job->loops,
                                      .clock = config->clock,
                                      .stopping = config->stopping,
                                      .available_now = config->available_now,
                                      .watched = config->watched,
                                      .may_drop_positions = config->allow_state_change };
    for (uint32_t i = 0; i < job->topology.stage_count; i++) {
        const mr_stage_plan *stage = &job->topology.stages[i];
        if (stage->kind != MR_STAGE_SOURCE)
            continue;
        mr_connector_env env = common;
        if (stage->input)
            mr_metadata_restore_positions(job, stage->input->table, &env);
        job->stages[i].source = stage->input ? endpoints->open_source(endpoints, stage->input, &env, err)
                                             : mr_values_source(stage->heads[0], config->clock);
        if (!job->stages[i].source)
            return false;
        if (env.rewound_to_us && job->stages[i].source->replayable && !job->stages[i].source->starts_by_time)
            mr_log(MR_LOG_WARNING, "table \"%s\" cannot go to a time, so it is read from its start",
                   stage->input->table->name);
    }
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++) {
        mr_connector_env env = common;
        mr_metadata_restore_sink(job, i, &env);
        if (!(job->sinks[i] = endpoints->open_sink(endpoints, job->topology.graph->queries[i]->root->sink, &env, err)))
            return false;
    }
    return true;
}

static bool load_side_tables(mr_job *job, mr_error *err)
{
    job->side_tables = job->config.side_tables;
    if (!job->side_tables &&
        !mr_side_tables_open(job->topology.graph, &job->config, (mr_job_link){ fail_for_connector, NULL, job },
                             &job->side_tables, err))
        return false;
    if (job->side_tables)
        mr_side_tables_list(job->side_tables, job->joined_tables);
    return true;
}

static bool start_workers(mr_job *job, mr_error *err)
{
    for (; job->counts.workers_started < job->config.worker_count; job->counts.workers_started++) {
        mr_worker *worker = &job->workers[job->counts.workers_started];
        char name[16];
        snprintf(name, sizeof name, "mr-worker-%u", worker->index);
        if (!mr_thread_start(&worker->thread, name, mr_worker_run, worker, err))
            return false;
    }
    MR_JOB_AWAIT(job, job->counts.workers_ready == job->config.worker_count);
    return true;
}

static void join_workers(mr_job *job)
{
    mr_job_advance(job, MR_JOB_EXITING);
    MR_JOB_AWAIT(job, job->counts.workers_ended == job->counts.workers_started);
    mr_job_advance(job, MR_JOB_TEARING_DOWN);
    for (uint32_t i = 0; i < job->counts.workers_started; i++)
        pthread_join(job->workers[i].thread, NULL);
}

static bool has_failed(mr_job *job, mr_error *err)
{
    pthread_mutex_lock(&job->lock);
    bool failed = job->outcome.failed;
    if (failed && err)
        *err = job->outcome.error;
    pthread_mutex_unlock(&job->lock);
    return failed;
}

mr_job *mr_job_start(const mr_graph *graph, const mr_job_config *config, mr_error *err)
{
    mr_job *job = create(graph, config);
    mr_rollbacks_create(job);
    if (create_loops(job, err) && recover(job, err) && connect(job, err) && load_side_tables(job, err) &&
        start_workers(job, err) && mr_epochs_start(job, err))
        return job;
    mr_job_fail(job, err);
    join_workers(job);
    has_failed(job, err);
    destroy(job);
    return NULL;
}

bool mr_job_finish(mr_job *job, mr_job_totals *totals, mr_error *err)
{
    pthread_join(job->checkpointer.thread, NULL);
    join_workers(job);
    bool succeeded = !has_failed(job, err);
    for (uint32_t i = 0; succeeded && job->outcome.inputs_ended && i < job->topology.graph->query_count; i++)
        succeeded = !job->sinks[i]->finish || job->sinks[i]->finish(job->sinks[i], err);
    if (totals)
        mr_job_add_totals(job, totals);
    destroy(job);
    return succeeded;
}

bool mr_job_await_backlog(mr_job *job)
{
    MR_JOB_AWAIT(job, atomic_load(&job->backlogs) == 0 || job->phase >= MR_JOB_FINISHED);
    return !has_failed(job, NULL) && atomic_load(&job->backlogs) == 0;
}

/* The sum of the workers' progress, once each has had nothing to do in this round. */
static bool all_idle(const mr_job *job, uint64_t round, uint64_t *progress)
{
    *progress = 0;
    for (uint32_t i = 0; i < job->config.worker_count; i++) {
        if (job->workers[i].settled_round < round)
            return job->phase >= MR_JOB_FINISHED;
        *progress += job->workers[i].settled_progress;
    }
    return true;
}

/* One round is not enough: a worker that has answered may be given work by one that has not. */
bool mr_job_settle(mr_job *job)
{
    if (job->side_tables && !mr_side_tables_settle(job->side_tables))
        return false;
    for (uint64_t before = UINT64_MAX, progress;; before = progress) {
        uint64_t round = atomic_fetch_add(&job->settle_round, 1) + 1;
        mr_job_wake_workers(job);
        MR_JOB_AWAIT(job, all_idle(job, round, &progress));
        if (progress == before)
            return !has_failed(job, NULL);
    }
}

bool mr_job_reload(mr_job *job, const mr_table *table, mr_error *err)
{
    return !job->side_tables || mr_side_tables_reload(job->side_tables, table, err);
}
