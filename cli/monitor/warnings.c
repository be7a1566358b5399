/* What the log has warned of. An outage is forgotten as soon as it is known to be over. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/monitor/monitor.h"

static void remove_warning(mr_monitor *monitor, uint32_t index)
{
    mr_warning *warning = &monitor->warnings[index];
    free(warning->text);
    memmove(warning, warning + 1, (--monitor->warning_count - index) * sizeof *warning);
}

static void remove_warnings(mr_monitor *monitor, const char *subject, bool only_outages)
{
    for (uint32_t i = monitor->warning_count; i-- > 0;)
        if (strcasestr(monitor->warnings[i].text, subject) && (monitor->warnings[i].is_outage || !only_outages))
            remove_warning(monitor, i);
}

/* An error that comes once records are flowing may quote one, so it stays in the log. Rejections are counted by
 * cause instead. */
static bool may_show(const mr_monitor *monitor, const mr_log_entry *entry)
{
    if (entry->level == MR_LOG_ERROR)
        return monitor->phase == MR_STARTING && entry->fault != MR_FAULT_RECORD;
    return entry->level == MR_LOG_WARNING && entry->kind != MR_WARNING_REJECTION;
}

/* Only a service's outage is shown with its cause and hint. */
static void add_warning(mr_monitor *monitor, const mr_log_entry *entry)
{
    bool is_external = entry->fault == MR_FAULT_EXTERNAL || entry->level == MR_LOG_ERROR;
    bool is_outage = entry->kind == MR_WARNING_STALE_TABLE
                         ? is_external
                         : entry->kind != MR_WARNING_EVENT || entry->level == MR_LOG_ERROR;
    bool may_quote_record = entry->fault == MR_FAULT_RECORD;
    mr_buf what = { 0 };
    if (may_quote_record)
        mr_append_without_values(&what, entry->what, false);
    else
        mr_buf_text(&what, entry->what);
    if (!what.size || what.data[what.size - 1] != '.')
        mr_buf_byte(&what, '.');
    remove_warnings(monitor, mr_buf_string(&what), false);
    if (monitor->warning_count == MR_WARNINGS_MAX)
        remove_warning(monitor, MR_WARNINGS_MAX - 1);
    memmove(monitor->warnings + 1, monitor->warnings, monitor->warning_count++ * sizeof *monitor->warnings);
    bool is_whole = is_external && !may_quote_record;
    const char *cause = is_whole ? entry->cause : "", *hint = is_whole ? entry->hint : "The log has more.";
    char *text = mr_format("%s%s%s%s%s", mr_buf_string(&what), *cause ? " " : "", cause, *hint ? " " : "", hint);
    if (text[strspn(text, "abcdefghijklmnopqrstuvwxyz")] == ' ') /* Not a file's name. */
        *text = (char)toupper((unsigned char)*text);
    mr_buf_free(&what);
    bool is_advice =
        !is_external && monitor->phase == MR_STARTING && pthread_equal(pthread_self(), monitor->pipeline_thread);
    monitor->warnings[0] =
        (mr_warning){ text, mr_monotonic_ns(), .kind = entry->kind, .is_outage = is_outage, .is_advice = is_advice };
}

void mr_monitor_on_log(mr_monitor *monitor, const mr_log_entry *entry)
{
    pthread_mutex_lock(&monitor->lock);
    if (entry->recovered)
        remove_warnings(monitor, entry->recovered, true);
    if (may_show(monitor, entry))
        add_warning(monitor, entry);
    if (entry->level == MR_LOG_ERROR)
        monitor->phase = MR_FAILED;
    pthread_mutex_unlock(&monitor->lock);
}

bool mr_warning_names(const mr_warning *warning, const mr_table *table)
{
    char subject[512];
    snprintf(subject, sizeof subject, "table \"%s\"", table->name);
    return strcasestr(warning->text, subject);
}

/* The sink has taken rows again, and has none left that waited when the warning came. */
static bool has_sink_recovered(const mr_monitor *monitor, const mr_warning *warning)
{
    bool has_written = false;
    for (uint32_t i = 0; i < monitor->graph->query_count; i++) {
        const mr_query_report *now = &monitor->now.queries[i];
        if (!mr_warning_names(warning, monitor->graph->queries[i]->root->sink->table))
            continue;
        if (now->waiting_since_ns && now->waiting_since_ns <= warning->reported_ns)
            return false;
        has_written |= now->written > monitor->before.queries[i].written;
    }
    return has_written;
}

/* The table has given records since, and none of its partitions has any unread. */
static bool has_source_recovered(const mr_monitor *monitor, const mr_warning *warning)
{
    bool knows_lag = false, has_read = false;
    for (uint32_t i = 0; i < monitor->now.partition_count; i++) {
        if (!mr_warning_names(warning, monitor->now.partitions[i].table))
            continue;
        if (monitor->now.partitions[i].lag)
            return false;
        knows_lag = true;
    }
    for (uint32_t id = 0; knows_lag && id < monitor->graph->node_count; id++) {
        const mr_node *node = monitor->graph->nodes[id];
        has_read |= node->kind == MR_NODE_SCAN && monitor->nodes[id].input_ns > warning->reported_ns &&
                    mr_warning_names(warning, node->scan->table);
    }
    return has_read;
}

static bool has_stale_table(const mr_monitor *monitor)
{
    for (uint32_t id = 0; id < monitor->graph->node_count; id++)
        if (monitor->now.nodes[id].is_stale)
            return true;
    return false;
}

static bool is_over(const mr_monitor *monitor, const mr_warning *warning)
{
    bool is_of_fetch = warning->kind == MR_WARNING_FETCH_RETRY, is_of_refresh = warning->kind == MR_WARNING_STALE_TABLE;
    bool is_retried = is_of_fetch || warning->kind == MR_WARNING_RETRY;
    return (is_retried && monitor->number == 1) || (is_of_fetch && has_source_recovered(monitor, warning)) ||
           (warning->is_outage && has_sink_recovered(monitor, warning)) ||
           (is_of_refresh && warning->reported_ns < monitor->now.taken_ns && !has_stale_table(monitor));
}

void mr_monitor_review_warnings(mr_monitor *monitor)
{
    for (uint32_t i = monitor->warning_count; i-- > 0;) {
        mr_warning *warning = &monitor->warnings[i];
        if (warning->logged_ns > monitor->now.taken_ns)
            continue;
        warning->reported_ns = warning->reported_ns ? warning->reported_ns : monitor->now.taken_ns;
        if (is_over(monitor, warning))
            remove_warning(monitor, i);
    }
}
