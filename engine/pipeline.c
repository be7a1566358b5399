#include "engine/pipeline.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/path.h"
#include "base/stop.h"
#include "base/thread.h"
#include "cluster/cluster.h"
#include "engine/operator_ids.h"
#include "engine/own_files.h"
#include "engine/placement.h"
#include "engine/progress.h"
#include "engine/upsert_delivery.h"
#include "rt/checkpoint/bucket/checkpoint.h"
#include "rt/checkpoint/metadata.h"
#include "rt/keyed/lockstep.h"
#include "rt/rejects/rejects.h"
#include "sql/settings.h"

enum { REPORT_INTERVAL_NS = 1000 * 1000 * 1000 };

struct mr_pipeline {
    mr_plan *plan;
    mr_pipeline_options options;
    mr_placement placement;
    mr_clock clock;
    mr_rejects *rejects;
    /* NULL unless the checkpoint is in a bucket. `options` then names its local directory. */
    mr_bucket_checkpoint *bucket;
    mr_progress progress;
    mr_routes routes; /* In a cluster. */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic bool stopping, job_ended;
};

static bool plan_cluster(mr_pipeline *pipeline, mr_error *err)
{
    const mr_pipeline_options *options = &pipeline->options;
    if (options->available_now) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--available-now cannot be used with --cluster");
        return mr_error_cause(err, "No process can tell when the others have finished.");
    }
    if (options->worker_count)
        mr_log(MR_LOG_NOTE, "--workers is ignored in a cluster, where each task is a worker; see cluster.tasks");
    /* Tasks come and go, so they are pinned only to CPUs that are named. */
    pipeline->placement.pinned &= options->cpus != NULL;
    return mr_routes_plan(&pipeline->routes, pipeline->plan, options->cluster, err);
}

static void stop_for_dead_letters(void *pipeline)
{
    mr_pipeline_stop(pipeline); /* The last sync reports the failure. */
}

static bool open_bucket(mr_pipeline *pipeline, mr_error *err)
{
    mr_pipeline_options *options = &pipeline->options;
    if (!options->checkpoint || !mr_is_bucket_url(options->checkpoint))
        return true;
    if (!mr_pipeline_check_bucket(options, err) ||
        !(pipeline->bucket =
              mr_bucket_checkpoint_open(&(mr_bucket_config){ options->checkpoint, &pipeline->stopping }, err)))
        return false;
    options->checkpoint = mr_bucket_checkpoint_directory(pipeline->bucket);
    return true;
}

bool mr_pipeline_check_bucket(const mr_pipeline_options *options, mr_error *err)
{
    if (!options->cluster)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--checkpoint cannot be in a bucket with --cluster");
    mr_error_cause(err, "A cluster keeps its positions and state in Kafka, and its directory is only a cache.");
    return mr_error_hint(err, "Give a local directory, which need not last, or leave --checkpoint out.");
}

static bool open_rejects(mr_pipeline *pipeline, mr_error *err)
{
    const mr_pipeline_options *options = &pipeline->options;
    mr_dead_letter_config config = { options->checkpoint_is_temporary ? NULL : options->checkpoint,
                                     pipeline->plan->settings.errors_keep, stop_for_dead_letters, pipeline };
    if (pipeline->bucket && config.checkpoint)
        mr_bucket_checkpoint_keep_rejected(pipeline->bucket, &config);
    mr_dead_letter_file *file = options->dry_run.endpoints ? NULL : mr_dead_letter_file_open(&config, err);
    pipeline->rejects = mr_rejects_create(file, false);
    return (file || options->dry_run.endpoints) && mr_rejects_connect_jobs(pipeline->rejects, pipeline->plan, err);
}

mr_pipeline *mr_pipeline_create(mr_plan *plan, const mr_pipeline_options *options, mr_error *err)
{
    mr_placement placement;
    if (!mr_check_own_files_unread(plan, options, err) || !mr_place_workers(options, &placement, err))
        return NULL;
    if (placement.worker_count > 1 && !options->cluster &&
        mr_needs_lockstep(mr_plan_streaming_graph(plan), options->dry_run.endpoints)) {
        mr_log(MR_LOG_NOTE, "one worker runs the pipeline, since a query must finish each record before the next to "
                            "show every change");
        placement.worker_count = 1;
        placement.pinned &= options->cpus != NULL;
    }
    mr_pipeline *pipeline = MR_NEW(mr_pipeline);
    *pipeline = (mr_pipeline){ plan, *options, placement };
    pthread_mutex_init(&pipeline->lock, NULL);
    pthread_cond_init(&pipeline->changed, NULL);
    if (open_bucket(pipeline, err) && open_rejects(pipeline, err) &&
        (options->cluster ? plan_cluster(pipeline, err)
                          : !options->checkpoint || mr_cluster_check_no_cache(options->checkpoint, err))) {
        if (options->cluster || pipeline->bucket)
            mr_upserts_deliver_exactly_once(plan, pipeline->routes.home);
        return pipeline;
    }
    mr_pipeline_destroy(pipeline);
    return NULL;
}

void mr_pipeline_destroy(mr_pipeline *pipeline)
{
    mr_routes_free(&pipeline->routes);
    if (pipeline->rejects)
        mr_rejects_destroy(pipeline->rejects);
    mr_bucket_checkpoint_close(pipeline->bucket);
    pthread_cond_destroy(&pipeline->changed);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}

static void raise_flag(mr_pipeline *pipeline, _Atomic bool *flag)
{
    pthread_mutex_lock(&pipeline->lock);
    mr_stop_set(flag);
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->lock);
}

void mr_pipeline_stop(mr_pipeline *pipeline)
{
    raise_flag(pipeline, &pipeline->stopping);
}

static void job_ended(void *context)
{
    mr_pipeline *pipeline = context;
    raise_flag(pipeline, &pipeline->job_ended);
}

static void warn_of_no_checkpoint(const mr_plan *plan)
{
    for (uint32_t i = 0; i < plan->input_count; i++) {
        const mr_table *table = plan->inputs[i]->table;
        if (plan->inputs[i]->streaming && table->kind == MR_TABLE_USER &&
            (strcmp(table->connector, "kafka") == 0 || strcmp(table->connector, "kinesis") == 0)) {
            mr_log(MR_LOG_WARNING, "there is no --checkpoint, so a restart loses its place in table \"%s\"",
                   table->name);
            return;
        }
    }
}

static void note_what_is_ignored(const mr_plan *plan, const mr_pipeline_options *options)
{
    const mr_settings *given = &plan->settings, defaults = mr_settings_default();
    bool streams = mr_plan_streaming_graph(plan)->query_count > 0;
    if (!options->cluster &&
        (given->cluster_tasks != defaults.cluster_tasks || given->cooperative != defaults.cooperative ||
         given->session_timeout_us != defaults.session_timeout_us))
        mr_log(MR_LOG_NOTE, "the cluster.* settings are ignored without --cluster");
    if (options->allow_state_change && !options->checkpoint && !options->cluster)
        mr_log(MR_LOG_NOTE, "--allow-state-change is ignored without --checkpoint");
    if (!streams && options->checkpoint)
        mr_log(MR_LOG_NOTE,
               "no query is streaming, so the checkpoint keeps only rejected records, and a second run does "
               "everything again");
    if (!streams && (options->worker_count > 1 || options->cpus))
        mr_log(MR_LOG_NOTE, "--workers and --cpus are ignored: no query is streaming, and a static one has one worker");
}

static mr_job_config config_for(mr_pipeline *pipeline, const mr_graph *graph)
{
    /* A static query's rows keep their order on one worker. It runs afresh each time, so it has no checkpoint. */
    mr_job_config config = { .settings = &pipeline->plan->settings,
                             .endpoints = &mr_connector_endpoints,
                             .clock = &pipeline->clock,
                             .rejects = pipeline->rejects,
                             .stopping = &pipeline->stopping,
                             .worker_count = 1,
                             .watched = pipeline->options.watch != NULL,
                             .ended = job_ended,
                             .context = pipeline };
    if (pipeline->options.dry_run.endpoints) {
        config.endpoints = pipeline->options.dry_run.endpoints;
        config.clock = graph->streaming ? pipeline->options.dry_run.clock : config.clock;
    }
    if (graph->streaming) {
        config.checkpoint = pipeline->options.checkpoint;
        config.remote = pipeline->bucket ? mr_bucket_checkpoint_remote(pipeline->bucket) : NULL;
        config.endpoints = pipeline->bucket ? mr_bucket_checkpoint_endpoints(pipeline->bucket) : config.endpoints;
        config.worker_count = pipeline->placement.worker_count;
        config.cpus = pipeline->placement.pinned ? pipeline->placement.cpus : NULL;
        config.available_now = pipeline->options.available_now;
        config.allow_state_change = pipeline->options.allow_state_change;
    }
    return config;
}

/* False if it is time to report progress instead. */
static bool await_end(mr_pipeline *pipeline)
{
    bool reports = pipeline->options.watch || pipeline->options.progress;
    int64_t due_ns = reports ? mr_monotonic_ns() + REPORT_INTERVAL_NS : INT64_MAX;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->job_ended && !pipeline->stopping &&
           mr_cond_wait_until(&pipeline->changed, &pipeline->lock, due_ns)) {
    }
    pthread_mutex_unlock(&pipeline->lock);
    return pipeline->job_ended || pipeline->stopping;
}

static void notify_watcher(mr_pipeline *pipeline, const mr_reporter *reporter, const mr_graph *graph)
{
    if (pipeline->options.watch)
        pipeline->options.watch(pipeline->options.context, reporter, graph, mr_rejects_count(pipeline->rejects));
}

static void report_job(void *job, mr_latencies *latencies, mr_report *out, mr_cluster_status *status)
{
    mr_job_report(job, latencies, out);
    *status = (mr_cluster_status){ 0 };
}

static void report_cluster(void *cluster, mr_latencies *latencies, mr_report *out, mr_cluster_status *status)
{
    mr_cluster_report(cluster, latencies, out, status);
}

/* A pipeline that does not fit the checkpoint must not fence the one that is running on it. */
static bool take_over_bucket(mr_pipeline *pipeline, const mr_graph *graph, mr_error *err)
{
    const char *directory = pipeline->options.checkpoint;
    mr_topology topology;
    mr_topology_build(&topology, graph);
    mr_manifest manifest;
    bool fits = pipeline->options.allow_state_change || (mr_manifest_read(directory, &topology.arena, &manifest, err) &&
                                                         mr_metadata_check_fit(&topology, &manifest, directory, err));
    mr_topology_free(&topology);
    return fits && mr_bucket_checkpoint_take_over(pipeline->bucket, err);
}

static bool run_job(mr_pipeline *pipeline, const mr_graph *graph, mr_report *last, mr_job_totals *totals, mr_error *err)
{
    mr_job_config config = config_for(pipeline, graph);
    config.last_report = last;
    pipeline->job_ended = false;
    if (config.remote && !take_over_bucket(pipeline, graph, err))
        return pipeline->stopping;
    mr_job *job = mr_job_start(graph, &config, err);
    if (!job)
        return pipeline->stopping;
    const mr_reporter reporter = { report_job, job };
    for (notify_watcher(pipeline, &reporter, graph); !await_end(pipeline); notify_watcher(pipeline, &reporter, graph)) {
        if (last) {
            mr_report report;
            mr_job_report(job, last->latencies, &report);
            mr_progress_note_operators(&pipeline->progress, graph, &report);
        }
        mr_job_totals so_far = *totals;
        mr_job_add_totals(job, &so_far);
        mr_progress_report(&pipeline->progress, &so_far, mr_rejects_count(pipeline->rejects));
    }
    notify_watcher(pipeline, NULL, graph);
    mr_job_stop(job);
    return mr_job_finish(job, totals, err);
}

/* Taking a report consumes the workers' latency samples, so --progress takes none while the monitor is watching. */
static bool run_graph(mr_pipeline *pipeline, const mr_graph *graph, mr_job_totals *totals, mr_error *err)
{
    if (!graph->streaming || !pipeline->options.progress || pipeline->options.watch)
        return run_job(pipeline, graph, NULL, totals, err);
    mr_report last;
    mr_report_begin(&last, graph, pipeline->placement.worker_count, NULL);
    last.latencies = MR_ARENA_ARRAY(&last.arena, mr_latencies, graph->query_count);
    bool succeeded = run_job(pipeline, graph, &last, totals, err);
    mr_progress_note_operators(&pipeline->progress, graph, &last);
    return succeeded;
}

static bool run_in_cluster(mr_pipeline *pipeline, const mr_graph *graph, mr_job_totals *totals, mr_error *err)
{
    mr_job_config config = config_for(pipeline, graph);
    mr_cluster *cluster = mr_cluster_join(&pipeline->routes, &config, err);
    if (!cluster)
        return pipeline->stopping;
    const mr_reporter reporter = { report_cluster, cluster };
    for (int64_t due_ns = 0; !pipeline->stopping && mr_cluster_poll(cluster);) {
        if (mr_monotonic_ns() < due_ns)
            continue;
        mr_job_totals so_far = *totals;
        mr_cluster_add_totals(cluster, &so_far);
        if (due_ns)
            mr_progress_report(&pipeline->progress, &so_far, mr_rejects_count(pipeline->rejects));
        notify_watcher(pipeline, &reporter, graph);
        due_ns = mr_monotonic_ns() + REPORT_INTERVAL_NS;
    }
    notify_watcher(pipeline, NULL, graph);
    return mr_cluster_leave(cluster, totals, err);
}

bool mr_pipeline_run(mr_pipeline *pipeline, mr_pipeline_totals *totals, mr_error *err)
{
    mr_plan *plan = pipeline->plan;
    *totals = (mr_pipeline_totals){ 0 };
    note_what_is_ignored(plan, &pipeline->options);
    if (pipeline->bucket && !mr_bucket_checkpoint_peek(pipeline->bucket, err))
        return totals->stopped = pipeline->stopping;
    if (!pipeline->options.checkpoint && !pipeline->options.cluster && !pipeline->options.dry_run.endpoints)
        warn_of_no_checkpoint(plan);
    else if (pipeline->options.checkpoint && !pipeline->options.cluster &&
             !mr_settle_operator_ids(plan, pipeline->options.checkpoint, err))
        return mr_bucket_checkpoint_explain(pipeline->bucket, err);
    bool succeeded = mr_progress_open(&pipeline->progress, pipeline->options.progress, err);
    for (uint32_t i = 0; succeeded && !pipeline->stopping && i < plan->graph_count; i++) {
        bool is_clustered = plan->graphs[i].streaming && pipeline->options.cluster;
        succeeded = (is_clustered ? run_in_cluster : run_graph)(pipeline, &plan->graphs[i], &totals->jobs, err);
    }
    totals->rejected = mr_rejects_count(pipeline->rejects);
    totals->stopped = pipeline->stopping;
    mr_progress_report(&pipeline->progress, &totals->jobs, totals->rejected);
    mr_progress_close(&pipeline->progress);
    return (succeeded && mr_rejects_sync(pipeline->rejects, err)) ||
           mr_bucket_checkpoint_explain(pipeline->bucket, err);
}
