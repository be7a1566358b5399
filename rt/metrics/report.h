/* rt/metrics/report.h: a running job's metrics. Workers count in their own memory, with no atomics, and each adds its
 * part to a report between two passes when one is asked for. So watching costs a record one addition for each operator.
 */
#pragma once

#include "base/histogram.h"
#include "rt/job.h"
#include "rt/rejects/reject_causes.h"
#include "state/restored.h"

typedef struct {
    uint64_t emitted, rejected, late, entries;
    const char *error_class; /* Of its last rejection, or NULL. */
    /* Of a WATERMARK node: the time that all partitions have reached, and the one furthest behind of those with unread
     * records, or NULL. */
    int64_t time_us, holder_time_us;
    const char *holder;
    int64_t next_timer_us; /* Of a keyed node: no timer is earlier. MR_TIME_END if it has none. */
    mr_restored restored;  /* Of a keyed node. */
    bool is_blocked;       /* Of a scan: a record is held up by a later operator. */
    bool is_stale;         /* Of a join with a table: the table could not be refreshed. */
} mr_node_report;

/* The caller keeps these from one report to the next, and workers add their samples. */
typedef struct {
    mr_histogram inside;  /* From a record's arrival to its row's reaching the sink. */
    mr_histogram overall; /* From the record's own timestamp, or else its arrival, to the sink's acknowledgement. */
} mr_latencies;

typedef struct {
    uint64_t accepted, settled, written, refused; /* Settled rows are written or refused: see rt/metrics/acks.h. */
    uint64_t waits;                               /* How often a row found the sink full. */
    int64_t publishing_since_ns;                  /* Or 0. */
    int64_t waiting_since_ns;                     /* Of the oldest row that is not settled, or 0. */
} mr_query_report;

/* Only of partitions whose end is known. Files that have been read are left out. */
typedef struct {
    const mr_table *table;
    const char *name;
    int64_t position, lag;
    bool counts_bytes;
    int64_t open_transaction_ns; /* As in mr_partition. */
} mr_partition_report;

typedef struct {
    bool answered;
    int64_t cpu_ns;
} mr_worker_report;

typedef struct mr_report {
    mr_arena arena;
    int64_t taken_ns;
    mr_job_totals totals;
    mr_node_report *nodes;    /* By id. */
    mr_query_report *queries; /* As in the graph. */
    mr_latencies *latencies;  /* As in the graph, by query. */
    mr_worker_report *workers;
    mr_partition_report *partitions;
    uint32_t worker_count, answer_count, partition_count;
    int64_t position, lag; /* Sums over the partitions whose end is known. */
    uint64_t memory_bytes, rocksdb_bytes, changelog_bytes;
    int64_t committed_ns, commit_took_ns; /* Of the last checkpoint, or 0. */
    int64_t epoch_began_ns;               /* Of the one under way, or 0. */
    bool short_of_memory;
    bool holds_sources; /* The sources are paused, for lack of memory or another reason. */
    bool resumed;       /* From a checkpoint of an earlier run. */
    mr_reject_cause *causes;
    uint32_t cause_count;
} mr_report;

/* Waits half a second at most. The metrics are whole only if every worker has answered. Free the arena afterwards. */
void mr_job_report(mr_job *job, mr_latencies *latencies, mr_report *out);

void mr_report_begin(mr_report *report, const mr_graph *graph, uint32_t worker_count,
                     mr_latencies *latencies); /* Empty. */
/* Adds how a running job's timers, state, joined tables and sinks stand. */
void mr_report_add_waits(mr_report *sum, const mr_report *part, const mr_graph *graph);
void mr_report_sort_partitions(mr_report *report);

/* Whether the node is the first SCAN of its input. Several queries may scan one input, which is reported once. */
bool mr_is_first_scan(const mr_graph *graph, const mr_node *node);

/* The earlier of two times, where 0 stands for never. */
static inline int64_t mr_earlier_ns(int64_t a_ns, int64_t b_ns)
{
    return a_ns && b_ns ? MR_MIN(a_ns, b_ns) : a_ns + b_ns;
}
