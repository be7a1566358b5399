#include "rt/metrics/report.h"

#include <stdlib.h>

#include "base/thread.h"
#include "rt/metrics/sampler.h"
#include "rt/tables/side_tables.h"
#include "rt/time/watermark.h"

enum { PATIENCE_NS = 500 * 1000 * 1000 };

static int64_t lag_of(const mr_partition *partition)
{
    return MR_MAX(atomic_load(&partition->known_end) - partition->position, 0);
}

static void add_operators(mr_report *report, const mr_stage *stage)
{
    for (uint32_t i = 0; i < stage->plan->head_count; i++) {
        mr_node_report *head = &report->nodes[stage->plan->heads[i]->id];
        head->emitted += stage->rows;
        head->rejected += stage->undecodable;
        head->is_blocked |= atomic_load(&stage->busy);
        for (const mr_op *op = stage->chains[i]; op; op = op->next) {
            mr_node_report *node = &report->nodes[op->node->id];
            node->emitted += op->emitted;
            node->rejected += op->rejected;
            node->late += op->late;
            node->error_class = op->error_class ? op->error_class : node->error_class;
            if (op->state) {
                node->entries += mr_state_entry_count(op->state);
                node->next_timer_us = MR_MIN(node->next_timer_us, mr_state_next_timer_us(op->state));
                node->restored = stage->worker->job->restored[stage->plan->state_index];
            }
            if (op->node->kind == MR_NODE_TABLE_JOIN)
                node->is_stale = stage->worker->job->joined_tables[op->node->id]->is_stale;
        }
    }
}

static void add_partitions(mr_report *report, const mr_reader *reader)
{
    for (uint32_t i = 0; i < reader->partition_count; i++) {
        const mr_partition *partition = reader->partitions[i];
        if (!partition->tells_end)
            continue;
        int64_t lag = lag_of(partition);
        report->position += partition->position;
        report->lag += lag;
        if (lag || !partition->counts_bytes)
            MR_ARENA_PUSH(&report->arena, report->partitions, report->partition_count,
                          (mr_partition_report){
                              partition->table, mr_arena_string(&report->arena, mr_bytes_of(partition->name)),
                              partition->position, lag, partition->counts_bytes, partition->open_transaction_ns });
    }
}

/* Finds the partition that holds the watermark back. One with nothing unread is about to be credited, so is not it. */
static void add_holder(mr_report *report, const mr_tracker *tracker, const mr_reader *reader)
{
    mr_node_report *node = &report->nodes[tracker->node->id];
    for (uint32_t i = 0; i < tracker->partition_count; i++) {
        node->time_us = MR_MIN(node->time_us, tracker->times_us[i]);
        if (reader && lag_of(reader->partitions[i]) && (!node->holder || tracker->times_us[i] < node->holder_time_us)) {
            node->holder_time_us = tracker->times_us[i];
            node->holder = mr_arena_string(&report->arena, mr_bytes_of(reader->partitions[i]->name));
        }
    }
}

static void add_outputs(mr_report *report, mr_worker *worker)
{
    for (uint32_t i = 0; i < worker->job->topology.graph->query_count; i++) {
        mr_worker_output *output = &worker->outputs[i];
        mr_query_report *query = &report->queries[i];
        query->accepted += output->writer->accepted;
        query->settled += output->acks.finished;
        query->written += output->acks.written;
        query->waiting_since_ns = mr_earlier_ns(
            query->waiting_since_ns, mr_acks_waiting_since_ns(&output->acks, output->writer, report->taken_ns));
        query->refused += output->refused;
        query->waits += output->waits;
        if (output->sampler)
            mr_sampler_hand_over(output->sampler, &report->latencies[i]);
    }
}

static void add_worker(mr_report *report, mr_worker *worker)
{
    for (uint32_t i = 0; i < worker->job->topology.stage_count; i++) {
        const mr_stage *stage = worker->stages[i];
        const mr_reader *reader = stage->reader;
        add_operators(report, stage);
        if (reader)
            add_partitions(report, reader);
        for (uint32_t tracker = 0; tracker < stage->tracker_count; tracker++)
            add_holder(report, &stage->trackers[tracker], reader);
    }
    add_outputs(report, worker);
    if (worker->shard) {
        mr_shard_stats stats = mr_shard_statistics(worker->shard);
        worker->totals.cold_reads = stats.cold_reads;
        report->memory_bytes += stats.memory_bytes;
    }
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    report->workers[worker->index] = (mr_worker_report){ true, used.tv_sec * INT64_C(1000000000) + used.tv_nsec };
    report->short_of_memory |= worker->shard && mr_shard_pressure(worker->shard) == MR_PRESSURE_STOP;
    report->holds_sources |= worker->pressured;
    report->answer_count++;
}

void mr_worker_report_now(mr_worker *worker)
{
    mr_job *job = worker->job;
    pthread_mutex_lock(&job->lock);
    worker->report_round = atomic_load(&job->report_round);
    if (job->requests.report)
        add_worker(job->requests.report, worker);
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

void mr_worker_report_last(mr_worker *worker)
{
    mr_job *job = worker->job;
    pthread_mutex_lock(&job->lock);
    if (!job->outcome.failed)
        add_worker(job->config.last_report, worker);
    pthread_mutex_unlock(&job->lock);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const mr_partition_report *)a)->name, ((const mr_partition_report *)b)->name);
}

void mr_report_sort_partitions(mr_report *report)
{
    if (report->partition_count)
        qsort(report->partitions, report->partition_count, sizeof *report->partitions, by_name);
}

void mr_report_begin(mr_report *report, const mr_graph *graph, uint32_t worker_count, mr_latencies *latencies)
{
    *report = (mr_report){ .taken_ns = mr_monotonic_ns(), .latencies = latencies, .worker_count = worker_count };
    report->nodes = MR_ARENA_ARRAY(&report->arena, mr_node_report, graph->node_count);
    report->queries = MR_ARENA_ARRAY(&report->arena, mr_query_report, graph->query_count);
    report->workers = MR_ARENA_ARRAY(&report->arena, mr_worker_report, worker_count);
    for (uint32_t i = 0; i < graph->node_count; i++)
        report->nodes[i].time_us = report->nodes[i].next_timer_us = MR_TIME_END;
}

void mr_report_add_waits(mr_report *sum, const mr_report *part, const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node_report *node = &part->nodes[id];
        mr_node_report *into = &sum->nodes[id];
        into->next_timer_us = MR_MIN(into->next_timer_us, node->next_timer_us);
        into->restored.entries += node->restored.entries;
        into->restored.has_more |= node->restored.has_more;
        into->is_blocked |= node->is_blocked;
        into->is_stale |= node->is_stale;
    }
    for (uint32_t i = 0; i < graph->query_count; i++)
        sum->queries[i].waiting_since_ns =
            mr_earlier_ns(sum->queries[i].waiting_since_ns, part->queries[i].waiting_since_ns);
    sum->holds_sources |= part->holds_sources;
    sum->resumed |= part->resumed;
}

void mr_job_report(mr_job *job, mr_latencies *latencies, mr_report *out)
{
    const mr_graph *graph = job->topology.graph;
    mr_report_begin(out, graph, job->config.worker_count, latencies);
    pthread_mutex_lock(&job->lock);
    job->requests.report = out;
    atomic_fetch_add(&job->report_round, 1);
    mr_job_wake_workers(job);
    while (out->answer_count < out->worker_count && !job->outcome.failed &&
           mr_cond_wait_until(&job->changed, &job->lock, out->taken_ns + PATIENCE_NS)) {
    }
    job->requests.report = NULL;
    pthread_mutex_unlock(&job->lock);

    mr_report_sort_partitions(out);
    mr_job_add_totals(job, &out->totals);
    out->causes = mr_reject_causes_list(mr_rejects_causes(job->config.rejects), &out->arena, &out->cause_count);
    out->resumed = job->manifest->epoch > 0;
    out->committed_ns = job->checkpointer.committed_ns;
    out->commit_took_ns = job->checkpointer.commit_took_ns;
    out->epoch_began_ns = job->checkpointer.epoch_began_ns;
    for (uint32_t i = 0; i < graph->query_count; i++)
        out->queries[i].publishing_since_ns = job->sinks[i]->publishing.since_ns;
    if (job->store)
        mr_store_sizes(job->store, &out->rocksdb_bytes, &out->changelog_bytes);
}

bool mr_is_first_scan(const mr_graph *graph, const mr_node *node)
{
    for (uint32_t id = 0; node->kind == MR_NODE_SCAN && id < node->id; id++)
        if (graph->nodes[id]->kind == MR_NODE_SCAN && graph->nodes[id]->scan == node->scan)
            return false;
    return node->kind == MR_NODE_SCAN;
}
