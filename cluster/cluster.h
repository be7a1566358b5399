/* cluster/cluster.h: this process's part in a pipeline that several share. docs/cluster.md has the whole picture.
 *
 * The pipeline is cut into tasks, each a job with one worker, some partitions of every source and a range of key
 * groups. A consumer group deals them out. A task commits its positions, state and held output in one Kafka
 * transaction, whose id is the task's own, so that whoever takes a task fences the one who had it.
 *
 * Threads: one makes all these calls. */
#pragma once

#include "cluster/routes.h"
#include "cluster/status.h"
#include "rt/metrics/report.h"

typedef struct mr_cluster mr_cluster;

/* Makes the topics, checks that the pipeline fits, loads the joined tables, and asks to join. It borrows the routes.
 * Of the config's `cpus` there are `worker_count`, which the tasks take in turn. */
mr_cluster *mr_cluster_join(const mr_routes *routes, const mr_job_config *config, mr_error *err);

/* Follows the group for some tens of milliseconds, starting and ending tasks. False once this process has failed, or
 * a LIMIT has ended every query. */
MR_MUST_USE bool mr_cluster_poll(mr_cluster *cluster);

/* Commits, leaves the group, and frees it. False if this process has failed. Adds to `totals`. */
MR_MUST_USE bool mr_cluster_leave(mr_cluster *cluster, mr_job_totals *totals, mr_error *err);

/* Of all the tasks that this process has run. The report is as mr_job_report's, with a worker for each task. */
void mr_cluster_add_totals(mr_cluster *cluster, mr_job_totals *sum);
void mr_cluster_report(mr_cluster *cluster, mr_latencies *latencies, mr_report *out, mr_cluster_status *status);

/* Refuses a cluster's cache, or that of one of its tasks, which holds less than a checkpoint does. */
MR_MUST_USE bool mr_cluster_check_no_cache(const char *directory, mr_error *err);

/* For `check`: what mr_metadata_compare says of a task that this cache holds, and which exchanged columns differ. */
MR_MUST_USE bool mr_cluster_compare(mr_buf *out, const mr_routes *routes, const char *directory, mr_error *err);
