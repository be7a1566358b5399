#include "engine/progress.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "expr/json/json.h"
#include "expr/time/time.h"
#include "sql/planner.h"

bool mr_progress_open(mr_progress *progress, const char *path, mr_error *err)
{
    *progress = (mr_progress){ path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1,
                               .reported_ns = mr_monotonic_ns() };
    return !path || progress->fd >= 0 || mr_error_system(err, "could not open \"%s\"", path);
}

void mr_progress_close(mr_progress *progress)
{
    if (progress->fd >= 0)
        close(progress->fd);
    progress->fd = -1;
    mr_arena_free(&progress->last_report.arena);
    mr_buf_free(&progress->operators);
    progress->last_report = (mr_report){ 0 };
    progress->operators = (mr_buf){ 0 };
}

void mr_progress_write_fields(mr_buf *out, const mr_progress *progress, int64_t now_ns, const mr_job_totals *totals,
                              uint64_t rejected)
{
    int64_t took_ns = MR_MAX(now_ns - progress->reported_ns, 1);
    uint64_t read = totals->read - progress->before.read;
    double rate = (double)read * MR_NS_PER_SECOND / (double)took_ns;
    mr_buf_text(out, "\"timestamp\":\"");
    mr_time_format_iso(out, &mr_type_timestamp, mr_wall_clock_us() - (mr_monotonic_ns() - progress->reported_ns) / 1000,
                       mr_zone_utc());
    mr_buf_printf(out,
                  "\",\"batchId\":%" PRIu64 ",\"batchDuration\":%" PRId64 ",\"numInputRows\":%" PRIu64
                  ",\"inputRowsPerSecond\":%.1f,\"processedRowsPerSecond\":%.1f,\"numRejectedRows\":%" PRIu64
                  ",\"numRowsDroppedByWatermark\":%" PRIu64 ",\"sink\":{\"numOutputRows\":%" PRId64 "}",
                  progress->number, took_ns / 1000000, read, rate, rate, rejected - progress->rejected,
                  totals->late - progress->before.late, (int64_t)(totals->written - progress->before.written));
}

static void begin_entry(mr_buf *out, const char *member, mr_bytes name)
{
    mr_buf_printf(out, "%s{\"%s\":", out->data[out->size - 1] == '[' ? "" : ",", member);
    mr_json_write_string(out, name);
}

static void write_operators(mr_buf *out, const mr_graph *graph, const mr_report *now, const mr_report *before)
{
    mr_buf_text(out, ",\"sources\":[");
    for (uint32_t id = 0; id < graph->node_count; id++) {
        if (!mr_is_first_scan(graph, graph->nodes[id]) || !graph->nodes[id]->scan->streaming)
            continue;
        begin_entry(out, "description", mr_bytes_of(graph->nodes[id]->scan->table->name));
        mr_buf_printf(out, ",\"numInputRows\":%" PRIu64 "}", now->nodes[id].emitted - before->nodes[id].emitted);
    }
    mr_buf_text(out, "],\"stateOperators\":[");
    for (uint32_t id = 0; id < graph->node_count; id++) {
        if (!mr_node_is_keyed(graph->nodes[id]))
            continue;
        mr_buf title = { 0 };
        mr_plan_describe_node(&title, graph->nodes[id]);
        begin_entry(out, "operatorName", mr_buf_bytes(&title));
        mr_buf_free(&title);
        mr_buf_printf(out, ",\"numRowsTotal\":%" PRIu64 ",\"numRowsDroppedByWatermark\":%" PRIu64 "}",
                      now->nodes[id].entries, now->nodes[id].late - before->nodes[id].late);
    }
    mr_buf_text(out, "],\"sinks\":[");
    for (uint32_t i = 0; i < graph->query_count; i++) {
        begin_entry(out, "description", mr_bytes_of(graph->queries[i]->name));
        mr_buf_printf(out, ",\"numOutputRows\":%" PRId64 "}",
                      (int64_t)(now->queries[i].written - before->queries[i].written));
    }
    mr_buf_byte(out, ']');
}

void mr_progress_note_operators(mr_progress *progress, const mr_graph *graph, mr_report *report)
{
    if (!progress->last_report.nodes)
        mr_report_begin(&progress->last_report, graph, 1, NULL);
    /* If a worker has not answered, the counts are left to the next line. */
    bool is_whole = report->answer_count == report->worker_count;
    progress->operators.size = 0;
    write_operators(&progress->operators, graph, is_whole ? report : &progress->last_report, &progress->last_report);
    mr_arena_free(is_whole ? &progress->last_report.arena : &report->arena);
    if (is_whole)
        progress->last_report = *report;
}

void mr_progress_report(mr_progress *progress, const mr_job_totals *totals, uint64_t rejected)
{
    if (progress->fd < 0)
        return;
    int64_t now_ns = mr_monotonic_ns();
    mr_buf line = { 0 };
    mr_buf_byte(&line, '{');
    mr_progress_write_fields(&line, progress, now_ns, totals, rejected);
    mr_buf_append(&line, progress->operators.data, progress->operators.size);
    mr_buf_text(&line, "}\n");
    *progress = (mr_progress){ progress->fd, progress->number + 1,  rejected,           now_ns,
                               *totals,      progress->last_report, progress->operators };
    if (!mr_fd_write(progress->fd, mr_buf_bytes(&line))) {
        mr_error problem;
        mr_error_system(&problem, "could not write to the --progress file, so it gets no more");
        mr_log_warning(MR_WARNING_OUTAGE, &problem);
        mr_progress_close(progress);
    }
    mr_buf_free(&line);
}
