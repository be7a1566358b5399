#include "cli/monitor/monitor.h"

#include <stdlib.h>

#include "sql/planner.h"

enum { SLOW_SECONDS = 10 };

mr_monitor *mr_monitor_create(const mr_plan *plan, mr_bytes name)
{
    mr_monitor *monitor = MR_NEW(mr_monitor);
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->plan = plan;
    monitor->name = mr_format("%.*s", (int)name.size, name.data);
    monitor->pipeline_thread = pthread_self();
    monitor->started_ns = mr_monotonic_ns();
    monitor->started_us = mr_wall_clock_us();
    return monitor;
}

static void forget_graph(mr_monitor *monitor)
{
    mr_arena_free(&monitor->arena);
    mr_arena_free(&monitor->now.arena);
    mr_arena_free(&monitor->before.arena);
}

void mr_monitor_destroy(mr_monitor *monitor)
{
    forget_graph(monitor);
    for (size_t i = 0; i < monitor->warning_count; i++)
        free(monitor->warnings[i].text);
    free(monitor->name);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

static void begin_graph(mr_monitor *monitor, const mr_graph *graph, const mr_report *first)
{
    mr_arena *arena = &monitor->arena;
    forget_graph(monitor);
    monitor->graph = graph;
    monitor->cluster = (mr_cluster_status){ 0 };
    monitor->now = (mr_report){ .nodes = MR_ARENA_ARRAY(arena, mr_node_report, graph->node_count),
                                .queries = MR_ARENA_ARRAY(arena, mr_query_report, graph->query_count) };
    monitor->number = 0;
    monitor->first_position = first->position;
    monitor->nodes = MR_ARENA_ARRAY(arena, mr_node_status, graph->node_count);
    monitor->queries = MR_ARENA_ARRAY(arena, mr_query_status, graph->query_count);
    for (uint32_t id = 0; id < graph->node_count; id++) {
        mr_buf title = { .arena = arena };
        mr_plan_describe_node(&title, graph->nodes[id]);
        monitor->nodes[id] = (mr_node_status){ mr_buf_string(&title), .input_ns = first->taken_ns };
    }
}

static uint32_t query_index(const mr_graph *graph, const mr_node *node)
{
    uint32_t index = 0;
    while (index + 1 < graph->query_count && graph->queries[index] != node->query)
        index++;
    return index;
}

const mr_node *mr_leaf_under(const mr_node *node)
{
    while (node->input_count)
        node = node->inputs[0];
    return node;
}

const mr_table *mr_source_under(const mr_node *node)
{
    static const mr_table values = { .name = "VALUES" };
    node = mr_leaf_under(node);
    return node->kind == MR_NODE_SCAN ? node->scan->table : &values;
}

/* Keeps the time of the first of the consecutive reports in which a condition holds. */
static void note_since(const mr_monitor *monitor, int64_t *since_ns, bool holds)
{
    if (!holds || !*since_ns)
        *since_ns = holds ? monitor->now.taken_ns : 0;
}

static void note_input(const mr_monitor *monitor, const mr_node *node, mr_row_counts total)
{
    mr_node_status *status = &monitor->nodes[node->id];
    int64_t now_ns = monitor->now.taken_ns;
    bool has_input = total.in != status->total.in;
    bool is_blocked = !has_input && (monitor->now.nodes[node->id].is_blocked || monitor->now.holds_sources);
    note_since(monitor, &status->blocked_since_ns, is_blocked);
    status->blocked_ns = is_blocked ? now_ns : status->blocked_ns;
    status->input_ns = has_input ? now_ns : status->input_ns;
    if (total.rejected > status->total.rejected)
        status->rejection = (mr_last_rise){ now_ns, total.in };
    if (total.late > status->total.late)
        status->lateness = (mr_last_rise){ now_ns, total.in };
}

/* The node's inputs have been reviewed already. */
static void review_node(mr_monitor *monitor, const mr_node *node, bool turns_over)
{
    const mr_node_report *report = &monitor->now.nodes[node->id];
    mr_node_status *status = &monitor->nodes[node->id];
    mr_row_counts total = { node->input_count ? 0 : report->emitted + report->rejected, report->rejected,
                            report->late };
    for (uint32_t i = 0; i < node->input_count; i++)
        total.in += monitor->nodes[node->inputs[i]->id].out;
    uint64_t out = node->kind == MR_NODE_UNION ? total.in : report->emitted;
    if (node->kind == MR_NODE_SINK) {
        const mr_query_report *query = &monitor->now.queries[query_index(monitor->graph, node)];
        out = query->written;
        total.rejected += query->refused;
    }
    note_input(monitor, node, total);
    if (turns_over && status->total.in != status->baselines[1].in) {
        status->baselines[0] = status->baselines[1];
        status->baselines[1] = status->total;
    }
    status->out_per_second = mr_monitor_rate(monitor, (double)(out - status->out));
    status->out = out;
    status->total = total;
    status->recent =
        (mr_row_counts){ total.in - status->baselines[0].in, total.rejected - status->baselines[0].rejected,
                         total.late - status->baselines[0].late };
}

static void review_watermark(mr_monitor *monitor, const mr_node *node)
{
    mr_query_status *query = &monitor->queries[query_index(monitor->graph, node)];
    int64_t time_us = monitor->now.nodes[node->id].time_us;
    int64_t watermark_us =
        time_us == MR_TIME_END ? MR_TIME_NONE : mr_add_saturating(time_us, -node->watermark.delay_us);
    if (!query->holder || watermark_us < query->watermark_us) {
        query->holder = node;
        query->watermark_us = watermark_us;
    }

    mr_node_status *status = &monitor->nodes[node->id];
    const mr_node_status *leaf = &monitor->nodes[mr_leaf_under(node)->id];
    if (time_us == MR_TIME_END || (monitor->number && time_us != monitor->before.nodes[node->id].time_us) ||
        (!monitor->number && time_us != MR_TIME_NONE)) {
        status->stuck = (__typeof__(status->stuck)){ .records = leaf->total.in, .rows = status->total.in };
    } else if (leaf->input_ns == monitor->now.taken_ns && leaf->total.in > status->stuck.records) {
        note_since(monitor, &status->stuck.first_ns, true);
        status->stuck.last_ns = monitor->now.taken_ns;
    }
}

/* How far the watermark at a node trails its query's. */
static int64_t watermark_lag_us(const mr_node *node)
{
    int64_t lag_us = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        lag_us = MR_MAX(lag_us, mr_add_saturating(watermark_lag_us(node->inputs[i]), node->inputs[i]->lag_us));
    return lag_us;
}

/* Call it after reviewing the query's watermarks. Event times count in whole milliseconds. */
static void review_timers(mr_monitor *monitor, const mr_node *node)
{
    mr_query_status *query = &monitor->queries[query_index(monitor->graph, node)];
    int64_t timer_us = monitor->now.nodes[node->id].next_timer_us;
    int64_t due_us = mr_add_saturating(timer_us, watermark_lag_us(node));
    bool waits = query->holder && !node->on_clock && timer_us != MR_TIME_END;
    note_since(monitor, &monitor->nodes[node->id].overdue_since_ns,
               waits && monitor->cluster.name && due_us < query->watermark_us &&
                   timer_us == monitor->before.nodes[node->id].next_timer_us &&
                   !monitor->now.nodes[node->id].is_blocked);
    if (!waits || due_us <= query->watermark_us || (node->kind != MR_NODE_AGGREGATE && node->emit != MR_EMIT_CLOSED))
        return;
    int64_t closes_at_us = mr_add_saturating(due_us, query->holder->watermark.delay_us);
    closes_at_us = mr_add_saturating(closes_at_us, mr_floor_mod(-closes_at_us, MR_US_PER_MS));
    if (closes_at_us < query->closes_at_us) {
        query->closes_at_us = closes_at_us;
        query->window_end_us = node->kind == MR_NODE_AS_OF_JOIN || node->kind == MR_NODE_MATCH ? MR_TIME_END : timer_us;
    }
}

static bool has_unowned_task(const mr_cluster_status *cluster)
{
    for (uint32_t i = 0; i < cluster->task_count; i++)
        if (!cluster->tasks[i].owner && cluster->tasks[i].phase == MR_TASK_ELSEWHERE && cluster->member_count >= 0)
            return true;
    return false;
}

static void merge(mr_latencies *into, const mr_latencies *from)
{
    mr_histogram_merge(&into->inside, &from->inside);
    mr_histogram_merge(&into->overall, &from->overall);
}

static void review_query(mr_monitor *monitor, uint32_t index, const mr_latencies *fresh, bool turns_over)
{
    const mr_query_report *now = &monitor->now.queries[index], *before = &monitor->before.queries[index];
    mr_query_status *query = &monitor->queries[index];
    bool stands_still = now->accepted > now->settled && now->settled == before->settled;
    if (monitor->graph->queries[index]->root->sink->by_epoch)
        query->stalled_since_ns = now->publishing_since_ns;
    else
        note_since(monitor, &query->stalled_since_ns, stands_still);
    query->full_ns = now->waits > before->waits ? monitor->now.taken_ns : query->full_ns;
    /* Where no lag is known, the age of the records tells whether the pipeline keeps up. */
    bool goes_by_age = !monitor->now.partition_count && !monitor->graph->queries[index]->root->sink->by_epoch;
    const mr_histogram *taken = goes_by_age ? &fresh->overall : &fresh->inside;
    if (taken->count) {
        query->slow_by_ns = mr_histogram_percentile_ns(taken, 50);
        query->slow_ns = query->slow_by_ns >= SLOW_SECONDS * INT64_C(1000000000) ? monitor->now.taken_ns : 0;
    }
    query->window_end_us = query->closes_at_us = MR_TIME_END;
    query->holder = NULL;
    if (turns_over) {
        memcpy(&query->recent, &query->older, sizeof query->recent);
        memset(&query->older, 0, sizeof query->older);
    }
    merge(&query->recent, fresh);
    merge(&query->older, fresh);
    merge(&query->ever, fresh);
}

/* The latencies are of the slowest query, from end to end. */
static mr_status_sample take_sample(const mr_monitor *monitor)
{
    const mr_job_totals *now = &monitor->now.totals, *before = &monitor->before.totals;
    mr_status_sample sample = { mr_wall_clock_us(),
                                .read_per_second = mr_monitor_rate(monitor, (double)(now->read - before->read)),
                                mr_monitor_rate(monitor, (double)now->written - (double)before->written) };
    for (uint32_t i = 0; i < monitor->now.partition_count; i++) {
        const mr_partition_report *partition = &monitor->now.partitions[i];
        *(partition->counts_bytes ? &sample.lag_bytes : &sample.lag_records) += partition->lag;
    }
    for (uint32_t i = 0; i < monitor->graph->query_count; i++) {
        const mr_histogram *histogram = &monitor->now.latencies[i].overall;
        sample.p50_ns = MR_MAX(sample.p50_ns, mr_histogram_percentile_ns(histogram, 50));
        sample.p99_ns = MR_MAX(sample.p99_ns, mr_histogram_percentile_ns(histogram, 99));
    }
    return sample;
}

static void take_report(mr_monitor *monitor, const mr_graph *graph, const mr_report *report,
                        const mr_cluster_status *cluster, uint64_t rejected)
{
    if (graph != monitor->graph)
        begin_graph(monitor, graph, report);
    mr_arena_free(&monitor->before.arena);
    monitor->before = monitor->now;
    monitor->now = *report;
    monitor->cluster_before = monitor->cluster;
    monitor->cluster = *cluster;
    monitor->rejected_before = monitor->rejected;
    monitor->rejected = rejected;
    monitor->silent_since_ns = 0;
    if (!monitor->number)
        monitor->before.taken_ns = report->taken_ns - 1000 * MR_US_PER_SECOND;
    bool turns_over = monitor->number % MR_RECENT_SECONDS == 0;
    for (uint32_t i = 0; i < graph->query_count; i++)
        review_query(monitor, i, &report->latencies[i], turns_over);
    for (uint32_t id = 0; id < graph->node_count; id++) {
        review_node(monitor, graph->nodes[id], turns_over);
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK)
            review_watermark(monitor, graph->nodes[id]);
    }
    for (uint32_t id = 0; id < graph->node_count; id++)
        review_timers(monitor, graph->nodes[id]);
    if (report->totals.future > monitor->before.totals.future)
        monitor->future_ns = report->taken_ns;
    note_since(monitor, &monitor->unowned_since_ns, has_unowned_task(cluster));
    monitor->history[monitor->number++ % MR_HISTORY_SECONDS] = take_sample(monitor);
    mr_monitor_review_warnings(monitor);
}

static void note_silence(mr_monitor *monitor, mr_report *report)
{
    for (monitor->silent_worker = 0; report->workers[monitor->silent_worker].answered;)
        monitor->silent_worker++;
    if (!monitor->silent_since_ns)
        monitor->silent_since_ns = report->taken_ns;
    mr_arena_free(&report->arena);
}

void mr_monitor_update(mr_monitor *monitor, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected)
{
    mr_latencies *fresh = mr_calloc(graph->query_count, sizeof *fresh);
    mr_report report;
    mr_cluster_status cluster;
    if (reporter)
        reporter->report(reporter->subject, fresh, &report, &cluster);
    pthread_mutex_lock(&monitor->lock);
    monitor->phase = reporter ? MR_RUNNING : MR_STOPPING;
    if (reporter && report.answer_count == report.worker_count)
        take_report(monitor, graph, &report, &cluster, rejected);
    else if (reporter)
        note_silence(monitor, &report);
    pthread_mutex_unlock(&monitor->lock);
    free(fresh);
}
