#include "cli/monitor/terminal.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "connectors/options.h"
#include "expr/json/json.h"
#include "expr/time/time.h"

enum { BAR_WIDTH = 24 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool as_json;
static mr_monitor *listener;
static char bar[80]; /* A longer one would wrap. */

static void write_json(const mr_log_entry *entry)
{
    const char *const members[][2] = { { "level", mr_log_level_names[entry->level] },
                                       { "message", entry->what },
                                       { "where", entry->where },
                                       { "class", entry->code },
                                       { "cause", entry->cause },
                                       { "hint", entry->hint },
                                       { "name", entry->name },
                                       { "suggestion", entry->suggestion } };
    mr_buf line = { 0 };
    mr_buf_text(&line, "{\"time\":\"");
    mr_time_format_iso(&line, &mr_type_timestamp, mr_wall_clock_us(), mr_zone_utc());
    mr_buf_byte(&line, '"');
    for (size_t i = 0; i < MR_COUNT(members); i++) {
        if (!*members[i][1])
            continue;
        mr_buf_printf(&line, ",\"%s\":", members[i][0]);
        mr_json_write_string(&line, mr_bytes_of(members[i][1]));
    }
    fprintf(stderr, "%s}\n", mr_buf_string(&line));
    mr_buf_free(&line);
}

static void write_entry(const mr_log_entry *entry)
{
    pthread_mutex_lock(&lock);
    if (listener)
        mr_monitor_on_log(listener, entry);
    if (as_json)
        write_json(entry);
    else
        fprintf(stderr, "%s%s%s", *bar ? MR_CLEAR_LINE : "", entry->text, bar);
    pthread_mutex_unlock(&lock);
}

bool mr_terminal_open(const char *log_format, mr_error *err)
{
    as_json = log_format && strcmp(log_format, "json") == 0;
    mr_log_redirect(write_entry);
    return as_json || !log_format || strcmp(log_format, "text") == 0 ||
           mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--log-format takes text or json, not \"%s\"", log_format);
}

void mr_terminal_attach(mr_monitor *monitor)
{
    pthread_mutex_lock(&lock);
    listener = monitor;
    pthread_mutex_unlock(&lock);
}

/* Rows on the same terminal would run into the bar. */
bool mr_terminal_can_show_progress(const mr_plan *plan)
{
    for (uint32_t i = 0; plan && isatty(STDOUT_FILENO) && i < plan->query_count; i++) {
        const mr_table *sink = plan->queries[i]->root->sink->table;
        if (strcmp(sink->connector, "console") == 0 || strcmp(mr_option_text(sink, "path", ""), "-") == 0)
            return false;
    }
    return !as_json && isatty(STDERR_FILENO);
}

static void draw_bar(const mr_monitor *monitor)
{
    const mr_report *now = &monitor->now, *before = &monitor->before;
    double done = (double)MR_MAX(now->position - monitor->first_position, 0),
           fraction = done / (done + (double)now->lag);
    double gain = mr_monitor_rate(monitor, (double)(before->lag - now->lag));
    char filled[BAR_WIDTH + 1] = "", left[32] = "not gaining";
    memset(filled, '#', (size_t)(fraction * BAR_WIDTH));
    if (gain > 0) {
        int64_t seconds = (int64_t)MR_MIN((double)now->lag / gain + 1, 1e9);
        snprintf(left, sizeof left, "%" PRId64 ":%02" PRId64 " left", seconds / 60, seconds % 60);
    }
    snprintf(bar, sizeof bar, "[%-*s] %2d%%  %.0f records/s  %s", BAR_WIDTH, filled, (int)(100 * fraction),
             mr_monitor_rate(monitor, (double)(now->totals.read - before->totals.read)), left);
    size_t size = strlen(bar);
    if (monitor->rejected)
        snprintf(bar + size, sizeof bar - size, "  %" PRIu64 " rejected", monitor->rejected);
}

void mr_terminal_show_progress(const mr_monitor *monitor)
{
    pthread_mutex_lock(&lock);
    bool was_shown = *bar;
    *bar = '\0';
    if (monitor && monitor->now.lag && monitor->before.lag)
        draw_bar(monitor);
    if (was_shown || *bar)
        fprintf(stderr, MR_CLEAR_LINE "%s", bar);
    pthread_mutex_unlock(&lock);
}
