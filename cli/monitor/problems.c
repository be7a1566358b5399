/* Why an alert may not be coming: the process, its sinks, and rows that it has lost. */
#include <strings.h>

#include "cli/monitor/findings.h"
#include "connectors/options.h"

enum { EPOCH_SECONDS = 10, LATE_PERCENT = 1, STREAK_PERCENT = 10, UNREAD_BATCHES = 1000 };

static void find_warnings(mr_findings *self, bool outages)
{
    for (uint32_t i = 0; i < self->monitor->warning_count; i++) {
        const mr_warning *warning = &self->monitor->warnings[i];
        if (warning->is_outage == outages && mr_warning_is_current(warning))
            MR_FIND(self, outages, outages ? "outage" : "warning", "%s (%s ago)", warning->text,
                    mr_describe_seconds(self->arena, mr_seconds_since(warning->logged_ns)));
    }
}

static void find_silence(mr_findings *self)
{
    const mr_monitor *monitor = self->monitor;
    double age = mr_seconds_since(monitor->now.taken_ns);
    if (mr_seconds_since(monitor->silent_since_ns) >= MR_STALL_SECONDS)
        MR_FIND(self, true, "stuck-worker", "Worker %u has been in one call for %s, so the figures here are that old.",
                monitor->silent_worker, mr_describe_seconds(self->arena, mr_seconds_since(monitor->silent_since_ns)));
    else if (monitor->phase == MR_RUNNING && age >= MR_STANDSTILL_SECONDS)
        MR_FIND(self, true, "no-report", "The pipeline has not reported for %s, so the figures here are that old.",
                mr_describe_seconds(self->arena, age));
}

static void find_tasks(mr_findings *self)
{
    const mr_cluster_status *now = &self->monitor->cluster, *before = &self->monitor->cluster_before;
    for (uint32_t i = 0; i < now->task_count; i++)
        if (now->tasks[i].phase == MR_TASK_RESTORING)
            MR_FIND(self, false, "restoring", "Task %u is being restored: %" PRId64 " of %" PRId64 " changes are in.",
                    i, now->tasks[i].restored, now->tasks[i].to_restore);
    if (mr_lasted_seconds(self, self->monitor->unowned_since_ns) >= MR_STALL_SECONDS)
        MR_FIND(self, true, "unowned-task", "Cluster \"%s\" has had a task with no owner for %s.", now->name,
                mr_lasted(self, self->monitor->unowned_since_ns));
    for (uint32_t i = 0; i < MR_MIN(now->task_count, before->task_count); i++)
        if (MR_MIN(now->tasks[i].unread_batches, before->tasks[i].unread_batches) >= UNREAD_BATCHES)
            MR_FIND(self, false, "lagging-task", "Task %u is lagging: %" PRId64 " batches from other tasks are unread.",
                    i, now->tasks[i].unread_batches);
}

static const char *fate_of_rows(const mr_table *sink)
{
    return strcasecmp(mr_option_text(sink, "onFailure", ""), "reject") == 0
               ? "With onFailure = reject, a row that uses up its retries is given up."
               : "Rows wait for it, and none is lost.";
}

static void find_slow_sink(mr_findings *self, uint32_t index)
{
    const mr_monitor *monitor = self->monitor;
    const mr_output *sink = monitor->graph->queries[index]->root->sink;
    const mr_query_report *report = &monitor->now.queries[index];
    int64_t stalled_since_ns = monitor->queries[index].stalled_since_ns;
    uint64_t waiting = report->accepted - report->settled;
    /* A two-phase sink's rows wait for the next checkpoint in any case. */
    double expected_seconds = sink->by_epoch ? (double)monitor->plan->settings.checkpoint_interval_us / 1e6 : 0;
    const char *holds_back = mr_sink_is_full(self, index) ? " It holds the sources back." : "";
    if (mr_lasted_seconds(self, stalled_since_ns) >= MR_STALL_SECONDS)
        MR_FIND(self, true, "stalled-sink", "Sink \"%s\" is stalled: it has acknowledged nothing for %s. %s",
                sink->table->name, mr_lasted(self, stalled_since_ns), fate_of_rows(sink->table));
    else if (mr_lasted_seconds(self, report->waiting_since_ns) >= expected_seconds + MR_STALL_SECONDS)
        MR_FIND(self, false, "slow-sink",
                "Sink \"%s\" is behind: it has yet to acknowledge %" PRIu64
                " row%s, of which the oldest has waited %s.%s",
                sink->table->name, waiting, mr_plural(waiting), mr_lasted(self, report->waiting_since_ns), holds_back);
    else if (*holds_back)
        MR_FIND(self, false, "slow-sink",
                "Sink \"%s\" takes rows more slowly than they come, and holds the sources back.", sink->table->name);
    else if (mr_was_within(self, monitor->queries[index].slow_ns, MR_LOSS_SECONDS))
        MR_FIND(self, false, "slow-query",
                "Query \"%s\" is behind: its last rows were written %s after their records came.",
                monitor->graph->queries[index]->name,
                mr_describe_seconds(self->arena, (double)monitor->queries[index].slow_by_ns / 1e9));
}

static void find_back_pressure(mr_findings *self)
{
    const mr_monitor *monitor = self->monitor;
    for (uint32_t i = 0; i < monitor->graph->query_count; i++)
        find_slow_sink(self, i);
    if (monitor->now.short_of_memory)
        MR_FIND(self, false, "state-memory", "State has filled state.memory, so the sources wait for RocksDB.");
    else if (monitor->now.holds_sources && monitor->before.holds_sources)
        MR_FIND(self, false, "held-back-input",
                "The sources wait until rejected records or a task's output are written.");
    if (mr_lasted_seconds(self, monitor->now.epoch_began_ns) >= EPOCH_SECONDS)
        MR_FIND(self, false, "slow-checkpoint",
                "A checkpoint has been waiting for a sink, the disk or the bucket for %s.",
                mr_lasted(self, monitor->now.epoch_began_ns));
}

/* However slowly rows come, a run of losses is not over until a later row gets through. */
static bool is_losing(const mr_findings *self, const mr_node_status *status, mr_last_rise last, uint64_t recent)
{
    return recent && (mr_was_within(self, last.at_ns, MR_LOSS_SECONDS) ||
                      (last.in == status->total.in && recent * 100 >= status->recent.in * STREAK_PERCENT));
}

static const mr_reject_cause *latest_cause(const mr_report *report, const char *source)
{
    const mr_reject_cause *latest = NULL;
    for (uint32_t i = 0; i < report->cause_count; i++) {
        const mr_reject_cause *cause = &report->causes[i];
        if ((!source || strcmp(cause->source, source) == 0) && (!latest || cause->last_ns > latest->last_ns))
            latest = cause;
    }
    return latest;
}

static const char *where_kept(mr_findings *self, const char *source)
{
    const mr_reject_cause *cause = latest_cause(&self->monitor->now, source);
    cause = cause ? cause : latest_cause(&self->monitor->now, NULL);
    if (cause && *cause->file)
        return mr_arena_format(self->arena, "They are kept in \"%s\".", cause->file);
    return cause && cause->read_by_query ? "They go to system.rejected." : "The log says why.";
}

static bool find_rejections(mr_findings *self, const mr_node *node)
{
    const mr_node_status *status = &self->monitor->nodes[node->id];
    uint64_t count = status->recent.rejected, in = MR_MAX(status->recent.in, count);
    if (!is_losing(self, status, status->rejection, count))
        return false;
    const char *class = self->monitor->now.nodes[node->id].error_class, *source = mr_source_under(node)->name;
    if (mr_is_first_scan(self->monitor->graph, node))
        MR_FIND(self, true, "bad-records",
                "%" PRIu64 " of the last %" PRIu64
                " record%s of table \"%s\" could not be decoded, and %s rejected. %s",
                count, in, mr_plural(in), source, count == 1 ? "was" : "were", where_kept(self, source));
    else if (node->kind == MR_NODE_SINK)
        MR_FIND(self, true, "bad-records",
                "Sink \"%s\" has given up %" PRIu64 " of its last %" PRIu64 " row%s, which %s rejected. %s",
                node->sink->table->name, count, in, mr_plural(in), count == 1 ? "was" : "were",
                where_kept(self, source));
    else if (node->kind != MR_NODE_SCAN)
        MR_FIND(self, true, "bad-records",
                "Query \"%s\" has rejected %" PRIu64 " of its last %" PRIu64 " row%s at \"%s\"%s%s. %s",
                node->query->name, count, in, mr_plural(in), status->title, class ? ", with " : "", class ? class : "",
                where_kept(self, source));
    return true;
}

static void find_losses(mr_findings *self)
{
    const mr_monitor *monitor = self->monitor;
    bool found_rejections = false;
    for (uint32_t id = 0; id < monitor->graph->node_count; id++) {
        const mr_node *node = monitor->graph->nodes[id];
        const mr_node_status *status = &monitor->nodes[id];
        const mr_row_counts *recent = &status->recent;
        found_rejections |= find_rejections(self, node);
        if (is_losing(self, status, status->lateness, recent->late) && recent->late * 100 >= recent->in * LATE_PERCENT)
            MR_FIND(self, true, "late-rows",
                    "Query \"%s\" has dropped %" PRIu64 " of its last %" PRIu64
                    " row%s as late. `millrace lateness` finds a delay that keeps them.",
                    node->query->name, recent->late, recent->in, mr_plural(recent->in));
        if (monitor->now.nodes[id].is_stale)
            MR_FIND(self, true, "stale-table",
                    "Query \"%s\" joins an old copy of a table that could not be refreshed, at \"%s\".",
                    node->query->name, status->title);
    }
    /* No operator of this graph counts the records of a joined table. */
    const mr_reject_cause *last = latest_cause(&monitor->now, NULL);
    if (!found_rejections && last && mr_was_within(self, last->last_ns, MR_LOSS_SECONDS))
        MR_FIND(self, true, "bad-records", "Records of \"%s\" were rejected: %s. %s", last->source, last->cause,
                where_kept(self, last->source));
}

static void add_to_list(mr_buf *list, uint64_t count, const char *noun, const char *rest)
{
    if (count)
        mr_buf_printf(list, "%s%" PRIu64 " %s%s %s", list->size ? ", " : "", count, noun, mr_plural(count), rest);
}

static const char *summarize(const mr_findings *self)
{
    const mr_monitor *monitor = self->monitor;
    if (monitor->phase != MR_RUNNING || (!monitor->graph && !self->count))
        return monitor->phase == MR_FAILED     ? "The pipeline has failed."
               : monitor->phase == MR_STOPPING ? "The pipeline is stopping."
                                               : "The pipeline is starting.";
    if (self->count)
        return mr_arena_format(self->arena, "%zu thing%s attention.", self->count,
                               self->count == 1 ? " needs" : "s need");
    uint64_t warnings = 0;
    for (uint32_t i = 0; i < monitor->warning_count; i++)
        warnings += !monitor->warnings[i].is_advice;
    mr_buf past = { .arena = self->arena };
    add_to_list(&past, monitor->rejected, "record", "rejected");
    add_to_list(&past, monitor->now.totals.late, "row", "dropped as late");
    add_to_list(&past, warnings, "warning", "in the log");
    /* There is no way to tell whether the cause of a warning is over. */
    return past.size ? mr_arena_format(self->arena, "%s Since the start: %s.",
                                       warnings ? "Running." : "Nothing is wrong now.", mr_buf_string(&past))
                     : "Nothing is wrong.";
}

mr_diagnosis mr_monitor_diagnose(const mr_monitor *monitor, mr_arena *arena)
{
    mr_findings self = { monitor, arena };
    if (monitor->phase == MR_FAILED)
        MR_FIND(&self, true, "failed", "The pipeline has failed%s.",
                monitor->graph ? "; its log has the cause" : " to start");
    find_warnings(&self, true);
    if (monitor->phase != MR_FAILED)
        find_silence(&self);
    if (monitor->graph && monitor->phase != MR_FAILED) {
        find_tasks(&self);
        find_back_pressure(&self);
        find_losses(&self);
        mr_find_input_problems(&self);
    }
    find_warnings(&self, false);

    mr_diagnosis found = { summarize(&self), MR_ARENA_ARRAY(arena, mr_problem, self.count) };
    for (int grave = 1; grave >= 0; grave--)
        for (size_t i = 0; i < self.count; i++)
            if (self.problems[i].is_grave == grave)
                found.problems[found.count++] = self.problems[i];
    return found;
}
