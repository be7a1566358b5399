/* cli/monitor/monitor.h: what is known of a running pipeline, for the status page, the metrics and the progress bar.
 * The pipeline's own thread gives it a report each second. Any thread may read it under its lock. */
#pragma once

#include <pthread.h>

#include "base/log.h"
#include "rt/report.h"

enum { MR_HISTORY_SECONDS = 300, MR_TROUBLES_MAX = 8, MR_RECENT_SECONDS = 15 };
typedef enum { MR_STARTING, MR_RUNNING, MR_STOPPING, MR_FAILED } mr_phase;

typedef struct {
    uint64_t in, rejected, late;
} mr_row_counts;

/* "Recent" reaches back between MR_RECENT_SECONDS and twice that. */
typedef struct {
    const char *title;
    mr_row_counts total, recent, marks[2];
    uint64_t out;
    double out_per_second;
    int64_t quiet_since_ns;
} mr_node_status;

typedef struct {
    mr_latencies recent, older;
    mr_latencies ever;        /* Only its sums and counts are shown. */
    int64_t stalled_since_ns; /* Or 0. */
    bool is_full;
    const mr_node *holder; /* The WATERMARK that is furthest behind, or NULL. */
    int64_t watermark_us;
} mr_query_status;

typedef struct {
    int64_t time_us, lag, p50_ns, p99_ns; /* The latencies are 0 with no row. */
    double read_per_second, written_per_second;
} mr_moment;

typedef struct {
    char *text; /* Or NULL. */
    int64_t logged_ns;
} mr_trouble;

typedef struct {
    pthread_mutex_t lock;
    const mr_plan *plan;
    mr_phase phase;
    mr_trouble troubles[MR_TROUBLES_MAX]; /* Newest first. */

    /* Of the graph that is running, or NULL. The rest means nothing without it. */
    const mr_graph *graph;
    mr_arena arena;
    mr_report now, before;
    uint64_t rejected, rejected_before, number;
    mr_node_status *nodes;
    mr_query_status *queries;
    int64_t first_position, silent_since_ns;
    uint32_t silent_worker;
    mr_moment history[MR_HISTORY_SECONDS]; /* By `number`. */
} mr_monitor;

mr_monitor *mr_monitor_create(const mr_plan *plan);
void mr_monitor_destroy(mr_monitor *monitor);
/* These take the lock. A NULL reporter says that the graph is about to end. */
void mr_monitor_look(mr_monitor *monitor, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected);
void mr_monitor_hear(mr_monitor *monitor, const mr_log_entry *entry);

static inline double mr_monitor_rate(const mr_monitor *monitor, double change) /* Since the report before. */
{
    return change * 1e9 / (double)MR_MAX(monitor->now.taken_ns - monitor->before.taken_ns, 1);
}

static inline double mr_monitor_busy_share(const mr_monitor *monitor, uint32_t worker)
{
    int64_t before_ns = monitor->before.workers ? monitor->before.workers[worker].cpu_ns : INT64_MAX;
    return mr_monitor_rate(monitor, (double)MR_MAX(monitor->now.workers[worker].cpu_ns - before_ns, 0) / 1e9);
}

/* problems.c: in plain sentences, the gravest first. None quotes a record. */
typedef struct {
    const char *kind, *text;
} mr_problem;
mr_problem *mr_monitor_problems(const mr_monitor *monitor, mr_arena *arena, size_t *count);
const mr_table *mr_source_under(const mr_node *node);
bool mr_is_first_scan(const mr_graph *graph, const mr_node *node); /* Of its input. */

void mr_monitor_write_json(const mr_monitor *monitor, mr_buf *out);    /* json.c */
void mr_monitor_write_metrics(const mr_monitor *monitor, mr_buf *out); /* metrics.c */
