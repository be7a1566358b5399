/* /status, which docs/operating.md describes. */
#include <inttypes.h>

#include "cli/monitor/monitor.h"
#include "engine/pipeline.h"
#include "engine/progress.h"
#include "expr/json/json.h"
#include "expr/time/time.h"

/* Starts a member, or with no name an element, after a comma if one is needed. */
static void begin(mr_buf *out, const char *name, const char *value)
{
    if (!strchr("{[", out->data[out->size - 1]))
        mr_buf_byte(out, ',');
    if (name) {
        mr_json_write_string(out, mr_bytes_of(name));
        mr_buf_byte(out, ':');
    }
    mr_buf_text(out, value);
}

static void put_text(mr_buf *out, const char *name, const char *text)
{
    begin(out, name, "");
    mr_json_write_string(out, mr_bytes_of(text));
}

static void put_count(mr_buf *out, const char *name, int64_t count)
{
    begin(out, name, "");
    mr_buf_printf(out, "%" PRId64, count);
}

static void put_real(mr_buf *out, const char *name, double number)
{
    begin(out, name, "");
    mr_buf_printf(out, "%.3f", number);
}

static void put_flag(mr_buf *out, const char *name, bool flag)
{
    begin(out, name, flag ? "true" : "false");
}

static void put_time(mr_buf *out, const char *name, int64_t time_us)
{
    if (time_us == MR_TIME_NONE || time_us == MR_TIME_END)
        return;
    begin(out, name, "\"");
    mr_time_format_iso(out, &mr_type_timestamp, time_us, mr_zone_utc());
    mr_buf_byte(out, '"');
}

static void put_latency(mr_buf *out, const char *name, const mr_histogram *histogram)
{
    if (!histogram->count)
        return;
    begin(out, name, "{");
    put_real(out, "p50", (double)mr_histogram_percentile_ns(histogram, 50) / 1e6);
    put_real(out, "p99", (double)mr_histogram_percentile_ns(histogram, 99) / 1e6);
    put_real(out, "p99.9", (double)mr_histogram_percentile_ns(histogram, 99.9) / 1e6);
    mr_buf_byte(out, '}');
}

static void put_operator(mr_buf *out, const mr_monitor *monitor, const mr_node *node)
{
    const mr_node_status *status = &monitor->nodes[node->id];
    begin(out, NULL, "{");
    put_count(out, "id", node->id);
    put_text(out, "title", status->title);
    begin(out, "inputs", "[");
    for (uint32_t i = 0; i < node->input_count; i++)
        put_count(out, NULL, node->inputs[i]->id);
    mr_buf_byte(out, ']');
    put_count(out, "rowsIn", status->total.in);
    put_count(out, "rowsOut", status->out);
    put_real(out, "rowsOutPerSecond", status->out_per_second);
    put_count(out, "rejected", status->total.rejected);
    put_count(out, "late", status->total.late);
    const mr_node_report *report = &monitor->now.nodes[node->id];
    if (mr_node_is_keyed(node))
        put_count(out, "stateEntries", report->entries);
    if (report->restored.entries) {
        put_count(out, "restoredEntries", report->restored.entries);
        put_flag(out, "restoredMore", report->restored.has_more);
    }
    mr_buf_byte(out, '}');
}

static void put_query(mr_buf *out, const mr_monitor *monitor, uint32_t index)
{
    const mr_graph *graph = monitor->graph;
    const mr_query_status *query = &monitor->queries[index];
    const mr_query_report *report = &monitor->now.queries[index];
    begin(out, NULL, "{");
    put_text(out, "name", graph->queries[index]->name);
    put_count(out, "rowsWritten", report->written);
    put_real(out, "rowsPerSecond", monitor->nodes[graph->queries[index]->root->id].out_per_second);
    put_count(out, "rowsUnacknowledged", report->accepted - report->settled);
    put_real(out, "oldestUnacknowledgedSeconds", mr_seconds_since(report->waiting_since_ns));
    put_latency(out, "engineMs", &query->recent.inside);
    put_latency(out, "endToEndMs", &query->recent.overall);
    if (query->holder) {
        const mr_node_report *holder = &monitor->now.nodes[query->holder->id];
        put_time(out, "watermark", query->watermark_us);
        put_time(out, "nextWindowEnd", query->window_end_us);
        put_time(out, "closesAtEventTime", query->closes_at_us);
        put_text(out, "heldByTable", mr_source_under(query->holder)->name);
        if (holder->holder)
            put_text(out, "heldByPartition", holder->holder);
    }
    begin(out, "operators", "[");
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->query == graph->queries[index])
            put_operator(out, monitor, graph->nodes[id]);
    mr_buf_text(out, "]}");
}

/* Spark nests a partition's offset under its topic. */
static void put_offsets(mr_buf *out, const char *name, const mr_report *report, const mr_table *table, bool latest)
{
    mr_arena arena = { 0 };
    const char *topic = NULL;
    begin(out, name, "{");
    for (uint32_t i = 0; i < report->partition_count; i++) {
        const mr_partition_report *partition = &report->partitions[i];
        if (partition->table != table || partition->counts_bytes)
            continue;
        char *number = mr_arena_string(&arena, mr_bytes_of(partition->name)), *own = strsep(&number, "/");
        if (!topic || strcmp(topic, own) != 0) {
            mr_buf_text(out, topic ? "}" : "");
            begin(out, topic = own, "{");
        }
        put_count(out, number, partition->position + (latest ? partition->lag : 0));
    }
    mr_buf_text(out, topic ? "}}" : "}");
    mr_arena_free(&arena);
}

static void put_spark_operator(mr_buf *out, const mr_monitor *monitor, const mr_node *node)
{
    const mr_node_report *now = &monitor->now.nodes[node->id], *before = &monitor->before.nodes[node->id];
    begin(out, NULL, "{");
    if (mr_node_is_keyed(node)) {
        /* Restored entries come into memory only when they are used. */
        bool holds_restored = !node->bound || (!monitor->nodes[node->id].total.in && !now->emitted);
        put_text(out, "operatorName", monitor->nodes[node->id].title);
        put_count(out, "numRowsTotal", MR_MAX(now->entries, holds_restored ? now->restored.entries : 0));
        put_count(out, "numRowsDroppedByWatermark", now->late - before->late);
    } else {
        put_text(out, "description", node->scan->table->name);
        put_count(out, "numInputRows", now->emitted - before->emitted);
        put_real(out, "inputRowsPerSecond", monitor->nodes[node->id].out_per_second);
        put_real(out, "processedRowsPerSecond", monitor->nodes[node->id].out_per_second);
        put_offsets(out, "endOffset", &monitor->now, node->scan->table, false);
        put_offsets(out, "latestOffset", &monitor->now, node->scan->table, true);
    }
    mr_buf_byte(out, '}');
}

static void put_last_progress(mr_buf *out, const mr_monitor *monitor)
{
    const mr_graph *graph = monitor->graph;
    begin(out, "lastProgress", "{");
    mr_progress_write_fields(out,
                             &(mr_progress){ -1, monitor->number - 1, monitor->rejected_before,
                                             monitor->before.taken_ns, monitor->before.totals },
                             monitor->now.taken_ns, &monitor->now.totals, monitor->rejected);
    put_text(out, "name", graph->queries[0]->name);
    int64_t watermark_us = MR_TIME_END;
    for (uint32_t i = 0; i < graph->query_count; i++)
        if (monitor->queries[i].holder)
            watermark_us = MR_MIN(watermark_us, monitor->queries[i].watermark_us);
    begin(out, "eventTime", "{");
    put_time(out, "watermark", watermark_us);
    mr_buf_text(out, "},\"stateOperators\":[");
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (mr_node_is_keyed(graph->nodes[id]))
            put_spark_operator(out, monitor, graph->nodes[id]);
    mr_buf_text(out, "],\"sources\":[");
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (mr_is_first_scan(graph, graph->nodes[id]))
            put_spark_operator(out, monitor, graph->nodes[id]);
    mr_buf_text(out, "]}");
}

static void put_totals(mr_buf *out, const mr_monitor *monitor)
{
    const mr_report *now = &monitor->now;
    begin(out, "totals", "{");
    put_count(out, "read", now->totals.read);
    put_count(out, "written", now->totals.written);
    put_count(out, "rejected", monitor->rejected);
    put_count(out, "late", now->totals.late);
    put_count(out, "lag", now->lag);
    put_count(out, "lagRecords", mr_monitor_last_moment(monitor)->lag_records);
    put_count(out, "lagBytes", mr_monitor_last_moment(monitor)->lag_bytes);
    mr_buf_text(out, "},\"state\":{");
    put_count(out, "memoryBytes", now->memory_bytes);
    put_count(out, "rocksdbBytes", now->rocksdb_bytes);
    put_count(out, "changelogBytes", now->changelog_bytes);
    put_count(out, "coldReads", now->totals.cold_reads);
    mr_buf_byte(out, '}');
    if (now->committed_ns) {
        begin(out, "checkpoint", "{");
        put_count(out, "count", now->totals.checkpoints);
        put_real(out, "ageSeconds", (double)(mr_monotonic_ns() - now->committed_ns) / 1e9);
        put_real(out, "durationMs", (double)now->commit_took_ns / 1e6);
        mr_buf_byte(out, '}');
    }
    begin(out, "workersBusy", "[");
    for (uint32_t i = 0; i < now->worker_count; i++)
        put_real(out, NULL, mr_monitor_busy_fraction(monitor, i));
    mr_buf_byte(out, ']');
}

static void put_lists(mr_buf *out, const mr_monitor *monitor)
{
    begin(out, "queries", "[");
    for (uint32_t i = 0; i < monitor->graph->query_count; i++)
        put_query(out, monitor, i);
    mr_buf_text(out, "],\"partitions\":[");
    for (uint32_t i = 0; i < monitor->now.partition_count; i++) {
        const mr_partition_report *partition = &monitor->now.partitions[i];
        begin(out, NULL, "{");
        put_text(out, "table", partition->table->name);
        put_text(out, "name", partition->name);
        put_count(out, "position", partition->position);
        put_count(out, "lag", partition->lag);
        put_text(out, "unit", partition->counts_bytes ? "bytes" : "records");
        mr_buf_byte(out, '}');
    }
    mr_buf_text(out, "],\"history\":[");
    for (uint64_t i = monitor->number - MR_MIN(monitor->number, MR_HISTORY_SECONDS); i < monitor->number; i++) {
        const mr_status_sample *moment = &monitor->history[i % MR_HISTORY_SECONDS];
        begin(out, NULL, "{");
        put_count(out, "timeMs", moment->time_us / MR_US_PER_MS);
        put_real(out, "read", moment->read_per_second);
        put_real(out, "written", moment->written_per_second);
        put_count(out, "lag", moment->lag_records + moment->lag_bytes);
        put_count(out, "lagBytes", moment->lag_bytes);
        if (moment->p99_ns) {
            put_real(out, "p50", (double)moment->p50_ns / 1e6);
            put_real(out, "p99", (double)moment->p99_ns / 1e6);
        }
        mr_buf_byte(out, '}');
    }
    mr_buf_byte(out, ']');
}

static void put_rejections(mr_buf *out, const mr_report *now)
{
    begin(out, "rejections", "[");
    for (uint32_t i = 0; i < now->cause_count; i++) {
        const mr_reject_cause *cause = &now->causes[i];
        begin(out, NULL, "{");
        put_text(out, "source", cause->source);
        put_text(out, "cause", cause->cause);
        put_count(out, "count", cause->count);
        if (*cause->position)
            put_text(out, "lastPosition", cause->position);
        put_real(out, "ageSeconds", mr_seconds_since(cause->last_ns));
        if (*cause->file || cause->read_by_query)
            put_text(out, "keptIn", *cause->file ? cause->file : "system.rejected");
        mr_buf_byte(out, '}');
    }
    mr_buf_byte(out, ']');
}

static void put_diagnosis(mr_buf *out, const mr_monitor *monitor)
{
    mr_arena arena = { 0 };
    mr_diagnosis found = mr_monitor_diagnose(monitor, &arena);
    put_text(out, "summary", found.summary);
    begin(out, "problems", "[");
    for (size_t i = 0; i < found.count; i++) {
        begin(out, NULL, "{");
        put_text(out, "kind", found.problems[i].kind);
        put_text(out, "level", found.problems[i].is_grave ? "error" : "warning");
        put_text(out, "text", found.problems[i].text);
        mr_buf_byte(out, '}');
    }
    mr_buf_text(out, "],\"warnings\":[");
    for (uint32_t i = 0; i < monitor->warning_count; i++) {
        begin(out, NULL, "{");
        put_text(out, "text", monitor->warnings[i].text);
        put_real(out, "ageSeconds", mr_seconds_since(monitor->warnings[i].logged_ns));
        mr_buf_byte(out, '}');
    }
    mr_buf_byte(out, ']');
    mr_arena_free(&arena);
}

static void put_cluster(mr_buf *out, const mr_cluster_status *cluster)
{
    static const char *const phases[] = { "elsewhere", "restoring", "running", "relaying", "ending" };
    begin(out, "cluster", "{");
    put_text(out, "name", cluster->name);
    put_text(out, "member", cluster->member);
    if (cluster->member_count >= 0)
        put_count(out, "members", cluster->member_count);
    begin(out, "tasks", "[");
    for (const mr_task_report *task = cluster->tasks; task < cluster->tasks + cluster->task_count; task++) {
        begin(out, NULL, "{");
        if (task->owner)
            put_text(out, "owner", task->owner);
        put_text(out, "here", phases[task->phase]);
        if (task->phase == MR_TASK_RESTORING) {
            put_count(out, "restored", task->restored);
            put_count(out, "toRestore", task->to_restore);
        }
        if (task->phase == MR_TASK_RUNNING)
            put_count(out, "unreadBatches", task->unread_batches);
        mr_buf_byte(out, '}');
    }
    mr_buf_text(out, "]}");
}

void mr_monitor_write_json(const mr_monitor *monitor, mr_buf *out)
{
    static const char *const phases[] = { "starting", "running", "stopping", "failed" };
    static const char *const messages[] = { "Initializing sources", "Waiting for data to arrive", "Stopped",
                                            "Terminated with exception" };
    bool running = monitor->phase == MR_RUNNING;
    bool has_data = running && (monitor->now.lag || monitor->now.totals.read > monitor->before.totals.read);
    mr_buf_printf(out,
                  "{\"version\":\"" MR_VERSION "\",\"phase\":\"%s\",\"status\":{\"message\":\"%s\",\"isDataAvailable\":"
                  "%s,\"isTriggerActive\":%s}",
                  phases[monitor->phase], has_data ? "Processing new data" : messages[monitor->phase],
                  has_data ? "true" : "false", running ? "true" : "false");
    put_text(out, "name", monitor->name);
    put_time(out, "startedAt", monitor->started_us);
    put_real(out, "uptimeSeconds", mr_seconds_since(monitor->started_ns));
    put_diagnosis(out, monitor);
    if (monitor->graph) {
        put_last_progress(out, monitor);
        put_flag(out, "resumed", monitor->now.resumed);
        put_totals(out, monitor);
        put_rejections(out, &monitor->now);
        put_lists(out, monitor);
        if (monitor->cluster.name)
            put_cluster(out, &monitor->cluster);
    } else {
        begin(out, "lastProgress", "null");
    }
    mr_buf_text(out, "}\n");
}
