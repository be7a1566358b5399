#include "cli/monitor/monitor.h"

#include <ctype.h>
#include <stdlib.h>

#include "sql/planner.h"

mr_monitor *mr_monitor_create(const mr_plan *plan)
{
    mr_monitor *monitor = MR_NEW(mr_monitor);
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->plan = plan;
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
    for (size_t i = 0; i < MR_TROUBLES_MAX; i++)
        free(monitor->troubles[i].text);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

static void begin_graph(mr_monitor *monitor, const mr_graph *graph, const mr_report *first)
{
    mr_arena *arena = &monitor->arena;
    forget_graph(monitor);
    monitor->graph = graph;
    monitor->now = (mr_report){ .nodes = MR_ARENA_ARRAY(arena, mr_node_report, graph->node_count),
                                .queries = MR_ARENA_ARRAY(arena, mr_query_report, graph->query_count) };
    monitor->number = 0;
    monitor->first_position = first->position;
    monitor->nodes = MR_ARENA_ARRAY(arena, mr_node_status, graph->node_count);
    monitor->queries = MR_ARENA_ARRAY(arena, mr_query_status, graph->query_count);
    for (uint32_t id = 0; id < graph->node_count; id++) {
        mr_buf title = { .arena = arena };
        mr_plan_describe_node(&title, graph->nodes[id]);
        monitor->nodes[id] = (mr_node_status){ mr_buf_string(&title), .quiet_since_ns = first->taken_ns };
    }
}

static uint32_t query_index(const mr_graph *graph, const mr_node *node)
{
    uint32_t index = 0;
    while (index + 1 < graph->query_count && graph->queries[index] != node->query)
        index++;
    return index;
}

/* Its inputs come before it. */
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
        out = query->accepted;
        total.rejected += query->refused;
    }
    if (total.in != status->total.in)
        status->quiet_since_ns = monitor->now.taken_ns;
    if (turns_over) {
        status->marks[0] = status->marks[1];
        status->marks[1] = status->total;
    }
    status->out_per_second = mr_monitor_rate(monitor, (double)(out - status->out));
    status->out = out;
    status->total = total;
    status->recent = (mr_row_counts){ total.in - status->marks[0].in, total.rejected - status->marks[0].rejected,
                                      total.late - status->marks[0].late };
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
    else if (!stands_still || !query->stalled_since_ns)
        query->stalled_since_ns = stands_still ? monitor->now.taken_ns : 0;
    query->is_full = now->waits > before->waits;
    query->holder = NULL;
    if (turns_over) {
        memcpy(&query->recent, &query->older, sizeof query->recent);
        memset(&query->older, 0, sizeof query->older);
    }
    merge(&query->recent, fresh);
    merge(&query->older, fresh);
    merge(&query->ever, fresh);
}

/* The latencies are of the slowest query, from the record's timestamp where it has one. */
static mr_moment moment_of(const mr_monitor *monitor)
{
    const mr_job_totals *now = &monitor->now.totals, *before = &monitor->before.totals;
    mr_moment moment = { mr_clock_now_us(&(mr_clock){ 0 }), monitor->now.lag,
                         .read_per_second = mr_monitor_rate(monitor, (double)(now->read - before->read)),
                         mr_monitor_rate(monitor, (double)now->written - (double)before->written) };
    for (uint32_t i = 0; i < monitor->graph->query_count; i++) {
        const mr_latencies *fresh = &monitor->now.latencies[i];
        const mr_histogram *histogram = monitor->queries[i].ever.overall.count ? &fresh->overall : &fresh->inside;
        moment.p50_ns = MR_MAX(moment.p50_ns, mr_histogram_percentile_ns(histogram, 50));
        moment.p99_ns = MR_MAX(moment.p99_ns, mr_histogram_percentile_ns(histogram, 99));
    }
    return moment;
}

static void take_report(mr_monitor *monitor, const mr_graph *graph, const mr_report *report, uint64_t rejected)
{
    if (graph != monitor->graph)
        begin_graph(monitor, graph, report);
    mr_arena_free(&monitor->before.arena);
    monitor->before = monitor->now;
    monitor->now = *report;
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
    monitor->history[monitor->number++ % MR_HISTORY_SECONDS] = moment_of(monitor);
}

static void note_silence(mr_monitor *monitor, mr_report *report)
{
    for (monitor->silent_worker = 0; report->workers[monitor->silent_worker].answered;)
        monitor->silent_worker++;
    if (!monitor->silent_since_ns)
        monitor->silent_since_ns = report->taken_ns;
    mr_arena_free(&report->arena);
}

void mr_monitor_look(mr_monitor *monitor, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected)
{
    mr_latencies *fresh = mr_calloc(graph->query_count, sizeof *fresh);
    mr_report report;
    if (reporter)
        reporter->report(reporter->subject, fresh, &report);
    pthread_mutex_lock(&monitor->lock);
    monitor->phase = reporter ? MR_RUNNING : MR_STOPPING;
    if (reporter && report.answer_count == report.worker_count)
        take_report(monitor, graph, &report, rejected);
    else if (reporter)
        note_silence(monitor, &report);
    pthread_mutex_unlock(&monitor->lock);
    free(fresh);
}

static void remove_troubles(mr_monitor *monitor, const char *subject)
{
    for (mr_trouble *trouble = monitor->troubles; trouble < monitor->troubles + MR_TROUBLES_MAX; trouble++) {
        if (trouble->text && strstr(trouble->text, subject)) {
            free(trouble->text);
            trouble->text = NULL;
        }
    }
}

/* An error that comes once records are flowing may quote one, so it stays in the log. */
void mr_monitor_hear(mr_monitor *monitor, const mr_log_entry *entry)
{
    bool is_error = entry->level == MR_LOG_ERROR;
    pthread_mutex_lock(&monitor->lock);
    if (entry->recovered)
        remove_troubles(monitor, entry->recovered);
    if (is_error ? monitor->phase == MR_STARTING && entry->fault != MR_FAULT_RECORD
                 : entry->fault == MR_FAULT_EXTERNAL) {
        remove_troubles(monitor, entry->what + 1);
        free(monitor->troubles[MR_TROUBLES_MAX - 1].text);
        memmove(monitor->troubles + 1, monitor->troubles, (MR_TROUBLES_MAX - 1) * sizeof *monitor->troubles);
        char *text = mr_format("%s.%s%s%s%s", entry->what, *entry->cause ? " " : "", entry->cause,
                               *entry->hint ? " " : "", entry->hint);
        *text = (char)toupper((unsigned char)*text);
        monitor->troubles[0] = (mr_trouble){ text, mr_monotonic_ns() };
    }
    if (is_error)
        monitor->phase = MR_FAILED;
    pthread_mutex_unlock(&monitor->lock);
}
