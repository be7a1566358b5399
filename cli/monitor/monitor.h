/* cli/monitor/monitor.h: what is known of a running pipeline, for the status page, the metrics and the progress bar.
 * The pipeline's own thread gives it a report each second. Any thread may read it under its lock. */
#pragma once

#include <pthread.h>

#include "base/log.h"
#include "engine/reporter.h"

enum { MR_HISTORY_SECONDS = 300, MR_WARNINGS_MAX = 16, MR_RECENT_SECONDS = 15 };
typedef enum { MR_STARTING, MR_RUNNING, MR_STOPPING, MR_FAILED } mr_phase;

typedef struct {
    uint64_t in, rejected, late;
} mr_row_counts;

/* When a count last rose, and what had come in by then. */
typedef struct {
    int64_t at_ns; /* Or 0. */
    uint64_t in;
} mr_last_rise;

/* "Recent" reaches back between MR_RECENT_SECONDS and twice that, and further if no row came in that time. */
typedef struct {
    const char *title;
    mr_row_counts total, recent, baselines[2];
    uint64_t out;
    double out_per_second;
    mr_last_rise rejection, lateness;
    int64_t input_ns;                     /* When a row last came, or the graph began. */
    int64_t blocked_ns, blocked_since_ns; /* Of a scan: the last and first report that found it held back, or 0. */
    int64_t overdue_since_ns;             /* Its next timer is behind this process's watermark. Or 0. */
    /* Of a WATERMARK whose time stands still: when the first and last records came since it moved, and the counts
     * before them. */
    struct {
        int64_t first_ns, last_ns;
        uint64_t records, rows;
    } stuck;
} mr_node_status;

typedef struct {
    mr_latencies recent, older;
    mr_latencies ever;           /* Only its sums and counts are shown. */
    int64_t stalled_since_ns;    /* Or 0. */
    int64_t full_ns;             /* When a row last found the sink full, or 0. */
    int64_t slow_ns, slow_by_ns; /* The last report whose rows took seconds to get through, or 0; and how long. */
    const mr_node *holder;       /* The WATERMARK that is furthest behind, or NULL. */
    int64_t watermark_us;
    /* The end of the first window that waits, and the event time that closes it. MR_TIME_END if none does. */
    int64_t window_end_us, closes_at_us;
} mr_query_status;

typedef struct {
    int64_t time_us, lag_records, lag_bytes, p50_ns, p99_ns; /* The latencies are 0 with no row. */
    double read_per_second, written_per_second;
} mr_status_sample;

typedef struct {
    char *text;
    int64_t logged_ns, reported_ns; /* The second is when the next report was taken, or 0. */
    bool is_outage;                 /* Of a service or a disk. It lasts, where other warnings tell of one event. */
    mr_warning_kind kind;
    bool is_advice; /* About how the pipeline is set up. */
} mr_warning;

typedef struct {
    pthread_mutex_t lock;
    const mr_plan *plan;
    char *name;
    pthread_t pipeline_thread;
    int64_t started_ns, started_us;
    mr_phase phase;
    mr_warning warnings[MR_WARNINGS_MAX]; /* Newest first. */
    uint32_t warning_count;

    /* Of the graph that is running, or NULL. The rest means nothing without it. */
    const mr_graph *graph;
    mr_arena arena;
    mr_report now, before;
    mr_cluster_status cluster, cluster_before; /* The cluster's status at each of the two reports. */
    uint64_t rejected, rejected_before, number;
    mr_node_status *nodes;
    mr_query_status *queries;
    int64_t first_position, silent_since_ns;
    int64_t future_ns;        /* When an event time was last too far ahead of the clock, or 0. */
    int64_t unowned_since_ns; /* Of a cluster in which some task has no owner, or 0. */
    uint32_t silent_worker;
    mr_status_sample history[MR_HISTORY_SECONDS]; /* By `number`. */
} mr_monitor;

mr_monitor *mr_monitor_create(const mr_plan *plan, mr_bytes name); /* On the thread that will run the pipeline. */
void mr_monitor_destroy(mr_monitor *monitor);
/* These take the lock. A NULL reporter says that the graph is about to end. */
void mr_monitor_update(mr_monitor *monitor, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected);
void mr_monitor_on_log(mr_monitor *monitor, const mr_log_entry *entry);

static inline double mr_monitor_rate(const mr_monitor *monitor, double change) /* Since the report before. */
{
    return change * 1e9 / (double)MR_MAX(monitor->now.taken_ns - monitor->before.taken_ns, 1);
}

static inline double mr_monitor_busy_fraction(const mr_monitor *monitor, uint32_t worker)
{
    int64_t before_ns = monitor->before.workers ? monitor->before.workers[worker].cpu_ns : INT64_MAX;
    return mr_monitor_rate(monitor, (double)MR_MAX(monitor->now.workers[worker].cpu_ns - before_ns, 0) / 1e9);
}

static inline const mr_status_sample *mr_monitor_last_moment(const mr_monitor *monitor)
{
    return &monitor->history[(monitor->number - 1) % MR_HISTORY_SECONDS];
}

static inline double mr_seconds_since(int64_t moment_ns) /* 0 for 0. */
{
    return moment_ns ? (double)(mr_monotonic_ns() - moment_ns) / 1e9 : 0;
}

const mr_node *mr_leaf_under(const mr_node *node);
const mr_table *mr_source_under(const mr_node *node);

/* warnings.c */
void mr_monitor_review_warnings(mr_monitor *monitor); /* After each report: drops the outages that it shows are over. */
bool mr_warning_names(const mr_warning *warning, const mr_table *table);

/* problems.c: in plain sentences, the gravest first. None quotes a record. */
typedef struct {
    const char *kind, *text;
    bool is_grave; /* Rows are being lost, or results have stopped. */
} mr_problem;

typedef struct {
    const char *summary; /* One line, which every view begins with. */
    mr_problem *problems;
    size_t count;
} mr_diagnosis;

mr_diagnosis mr_monitor_diagnose(const mr_monitor *monitor, mr_arena *arena);
const char *mr_describe_seconds(mr_arena *arena, double seconds); /* "8 s", "3 min 20 s", "5 h 2 min". */

void mr_monitor_write_json(const mr_monitor *monitor, mr_buf *out);    /* json.c */
void mr_monitor_write_metrics(const mr_monitor *monitor, mr_buf *out); /* metrics.c */
