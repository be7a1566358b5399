/* The tasks' reports as one. Counts go on rising when a task leaves. */
#include <stdlib.h>

#include "cluster/member.h"

static void add_totals(mr_job_totals *sum, const mr_job_totals *part)
{
    sum->read += part->read;
    sum->written += part->written;
    sum->late += part->late;
    sum->tombstones += part->tombstones;
    sum->future += part->future;
    sum->checkpoints += part->checkpoints;
    sum->cold_reads += part->cold_reads;
}

void mr_cluster_add_totals(mr_cluster *cluster, mr_job_totals *sum)
{
    add_totals(sum, &cluster->ended_tasks.totals);
    for (uint32_t index = 0; index < cluster->task_count; index++) {
        mr_cluster_task *task = cluster->tasks[index];
        if (!task)
            continue;
        pthread_mutex_lock(&task->running.lock);
        if (task->running.job)
            mr_job_add_totals(task->running.job, sum);
        else
            add_totals(sum, &task->running.totals);
        pthread_mutex_unlock(&task->running.lock);
    }
}

static void add_counts(const mr_graph *graph, mr_report *sum, const mr_report *part)
{
    for (uint32_t id = 0; part->nodes && id < graph->node_count; id++) {
        const mr_node_report *node = &part->nodes[id];
        sum->nodes[id].emitted += node->emitted;
        sum->nodes[id].rejected += node->rejected;
        sum->nodes[id].late += node->late;
        sum->nodes[id].error_class = node->error_class ? node->error_class : sum->nodes[id].error_class;
    }
    for (uint32_t i = 0; part->queries && i < graph->query_count; i++) {
        const mr_query_report *query = &part->queries[i];
        sum->queries[i].accepted += query->accepted;
        sum->queries[i].settled += query->settled;
        sum->queries[i].written += query->written;
        sum->queries[i].refused += query->refused;
        sum->queries[i].waits += query->waits;
    }
}

void mr_cluster_keep_counts(mr_cluster *cluster, const mr_cluster_task *done)
{
    const mr_graph *graph = cluster->routes->topology.graph;
    mr_report *ended_tasks = &cluster->ended_tasks;
    if (!ended_tasks->nodes)
        mr_report_begin(ended_tasks, graph, 0, NULL);
    add_totals(&ended_tasks->totals, &done->running.totals);
    add_counts(graph, ended_tasks, &done->running.report);
    for (uint32_t i = 0; i < graph->query_count; i++)
        ended_tasks->queries[i].settled = ended_tasks->queries[i].accepted;
}

static const char *copy_text(mr_report *report, const char *text)
{
    return mr_arena_string(&report->arena, mr_bytes_of(text));
}

static void add_gauges(const mr_graph *graph, mr_report *sum, const mr_report *part)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node_report *node = &part->nodes[id];
        mr_node_report *into = &sum->nodes[id];
        into->entries += node->entries;
        into->time_us = MR_MIN(into->time_us, node->time_us);
        if (node->holder && (!into->holder || node->holder_time_us < into->holder_time_us)) {
            into->holder = copy_text(sum, node->holder);
            into->holder_time_us = node->holder_time_us;
        }
    }
    for (uint32_t i = 0; i < part->partition_count; i++) {
        mr_partition_report partition = part->partitions[i];
        partition.name = copy_text(sum, partition.name);
        MR_ARENA_PUSH(&sum->arena, sum->partitions, sum->partition_count, partition);
    }
    sum->position += part->position;
    sum->lag += part->lag;
    sum->memory_bytes += part->memory_bytes;
    sum->rocksdb_bytes += part->rocksdb_bytes;
    sum->changelog_bytes += part->changelog_bytes;
    sum->committed_ns = mr_earlier_ns(sum->committed_ns, part->committed_ns);
    sum->commit_took_ns = MR_MAX(sum->commit_took_ns, part->commit_took_ns);
    sum->epoch_began_ns = mr_earlier_ns(sum->epoch_began_ns, part->epoch_began_ns);
    sum->short_of_memory |= part->short_of_memory;
}

/* False if its worker is running and does not answer. */
static bool refresh(mr_cluster_task *task, mr_latencies *latencies)
{
    mr_report fresh = { 0 };
    pthread_mutex_lock(&task->running.lock);
    if (task->running.job)
        mr_job_report(task->running.job, latencies, &fresh);
    bool is_silent = task->running.job && !task->control.job_ended && !fresh.answer_count;
    pthread_mutex_unlock(&task->running.lock);
    mr_arena_free(fresh.answer_count ? &task->running.report.arena : &fresh.arena);
    if (fresh.answer_count)
        task->running.report = fresh;
    return !is_silent;
}

static void add_task(mr_cluster *cluster, mr_cluster_task *task, mr_report *out, mr_cluster_status *status)
{
    const mr_graph *graph = cluster->routes->topology.graph;
    uint32_t index = task->hooks.index;
    out->workers[index].answered = refresh(task, out->latencies);
    mr_task_report *shown = &status->tasks[index];
    *shown = (mr_task_report){ shown->owner, MR_MIN((mr_task_phase)task->phase, MR_TASK_ENDING), task->restore.restored,
                               task->restore.to_restore };
    add_counts(graph, out, &task->running.report);
    if (shown->phase != MR_TASK_RUNNING || !task->running.report.nodes)
        return;
    add_gauges(graph, out, &task->running.report);
    mr_report_add_waits(out, &task->running.report, graph);
    out->workers[index].cpu_ns = task->running.report.workers[0].cpu_ns;
    for (uint32_t i = 0; i < cluster->routes->repartition_topic_count; i++)
        shown->unread_batches += task->input_gates[i].lag;
}

void mr_cluster_report(mr_cluster *cluster, mr_latencies *latencies, mr_report *out, mr_cluster_status *status)
{
    const mr_graph *graph = cluster->routes->topology.graph;
    uint32_t count = cluster->task_count;
    mr_report_begin(out, graph, count, latencies);
    *status = (mr_cluster_status){ cluster->routes->name, .task_count = count };
    status->member = copy_text(out, cluster->member.name);
    status->tasks = MR_ARENA_ARRAY(&out->arena, mr_task_report, count);
    const char **owners = MR_ARENA_ARRAY(&out->arena, const char *, count);
    status->member_count = mr_kafka_describe_group(&cluster->member, cluster->client, &out->arena, owners);
    add_counts(graph, out, &cluster->ended_tasks);
    for (uint32_t index = 0; index < count; index++) {
        status->tasks[index].owner = owners[index];
        out->workers[index].answered = true;
        if (cluster->tasks[index])
            add_task(cluster, cluster->tasks[index], out, status);
        out->answer_count += out->workers[index].answered;
    }
    mr_report_sort_partitions(out);
    mr_cluster_add_totals(cluster, &out->totals);
    out->causes = mr_reject_causes_list(mr_rejects_causes(cluster->config.rejects), &out->arena, &out->cause_count);
}
