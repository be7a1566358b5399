/* engine/pipeline.h: runs a plan: its static queries one after another, then all of its streaming queries together. */
#pragma once

#include "engine/reporter.h"

#define MR_VERSION "0.1.0"

enum { MR_WORKERS_MAX = 256 };

typedef struct {
    const char *checkpoint; /* A directory, a bucket's URL, or NULL. */
    const char *cpus;       /* "0,2-3" or "none". NULL pins the workers only if they fill the allowed CPUs. */
    uint32_t worker_count;  /* 0 gives one for each CPU. */
    bool available_now, allow_state_change;
    const char *cluster;  /* Or NULL. */
    const char *progress; /* A file to which a line of JSON is added every second. Or NULL. */
    /* Called as each graph starts, then every second, and last with a NULL reporter as it ends. Or NULL. */
    void (*watch)(void *context, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected);
    void *context;
    bool checkpoint_is_temporary; /* Rejected records must then be kept elsewhere. */
    /* In a dry run: what stands in for the connectors, and the streams' clock. No rejected record is then kept. */
    struct {
        mr_endpoints *endpoints;
        const mr_clock *clock;
    } dry_run;
} mr_pipeline_options;

typedef struct {
    mr_job_totals jobs;
    uint64_t rejected;
    bool stopped; /* It was stopped before its inputs ended. */
} mr_pipeline_totals;

typedef struct mr_pipeline mr_pipeline;

/* Whether the other options allow the checkpoint to be in a bucket. */
MR_MUST_USE bool mr_pipeline_check_bucket(const mr_pipeline_options *options, mr_error *err);

/* Borrows the plan and the options' strings. Connects to nothing yet. */
mr_pipeline *mr_pipeline_create(mr_plan *plan, const mr_pipeline_options *options, mr_error *err);
void mr_pipeline_destroy(mr_pipeline *pipeline);

/* Returns when the inputs have ended, or it has been stopped, or it has failed. Call once. */
MR_MUST_USE bool mr_pipeline_run(mr_pipeline *pipeline, mr_pipeline_totals *totals, mr_error *err);

void mr_pipeline_stop(mr_pipeline *pipeline); /* From any thread, at any time: it drains and checkpoints. */
