#include "cli/dry_run.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/monitor/terminal.h"
#include "cli/test/scripted.h"
#include "connectors/printable.h"
#include "connectors/text_sink.h"
#include "connectors/upserts.h"
#include "expr/json/json.h"
#include "rt/replay/replay.h"

typedef struct {
    const mr_table *table;
    _Atomic uint64_t rows, deletes;
} sink_count;

struct mr_dry_run {
    mr_endpoints endpoints;
    const mr_plan *plan;
    mr_replay *replay;
    sink_count *counts; /* One for each table that is written. */
    uint32_t sink_count;
    mr_arena arena;
};

typedef struct {
    mr_text_sink text;
    const mr_output *output;
    const mr_json_encoder *encoder;
    sink_count *count;
} printing_sink;

static void print_row(mr_async_sink *async, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    const printing_sink *self = (printing_sink *)async;
    self->count->rows++;
    self->count->deletes += mr_upsert_is_delete(self->output, row);
    mr_buf line = { .arena = scratch };
    mr_buf_text(&line, "{\"sink\":");
    mr_json_write_string(&line, mr_bytes_of(self->output->table->name));
    mr_buf_text(&line, ",\"row\":");
    size_t count = self->output->schema->field_count + (self->output->mode == MR_MODE_UPSERT);
    mr_json_encode(self->encoder, &MR_LIST(mr_upsert_shown(self->output, row, scratch), count), &line);
    mr_buf_byte(&line, '}');
    mr_append_printable(out, mr_buf_bytes(&line), "");
}

/* The progress bar is drawn again below the rows within a second. */
static void replace_bar(mr_text_sink *text, mr_bytes lines, mr_buf *out)
{
    mr_buf_text(out, MR_CLEAR_LINE);
    mr_buf_append(out, lines.data, lines.size);
}

static void release(mr_async_sink *async)
{
    free(async);
}

static sink_count *count_of(const mr_dry_run *run, const mr_table *table)
{
    for (uint32_t i = 0; i < run->sink_count; i++)
        if (strcmp(run->counts[i].table->name, table->name) == 0)
            return &run->counts[i];
    return NULL;
}

static mr_sink *open_sink(mr_endpoints *endpoints, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    mr_dry_run *run = (mr_dry_run *)endpoints;
    const mr_json_options options = { .zone = output->table->session->zone };
    printing_sink *self = MR_NEW(printing_sink);
    *self = (printing_sink){ { .async = { .sink.finish = mr_text_sink_finish, .append = print_row, .release = release },
                               .fd = STDOUT_FILENO,
                               .destination = "standard output",
                               .lay_out = isatty(STDOUT_FILENO) ? replace_bar : NULL },
                             output,
                             mr_json_encoder_create(&run->arena, mr_upsert_schema(&run->arena, output), &options),
                             count_of(run, output->table) };
    return mr_text_sink_start(&self->text, env, err);
}

static mr_source *open_source(mr_endpoints *run, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    return mr_replay_open_source(((mr_dry_run *)run)->replay, input, env, err);
}

/* Gives a dummy URL to each variable that a webhook's options leave unset. The table was compiled with the test
 * catalog, which leaves such a variable as ${NAME}. */
static void stand_in_for_variables(const mr_table *webhook, mr_arena *arena, mr_strings *variables)
{
    for (const mr_option *option = webhook->options; option != webhook->options + webhook->option_count; option++) {
        for (const char *at = option->value; option->variable && (at = strstr(at, "${")); at++) {
            const char *assignment =
                mr_arena_format(arena, "%.*s=http://unset.invalid", (int)strcspn(at + 2, "}"), at + 2);
            MR_ARENA_PUSH(arena, variables->items, variables->count, assignment);
        }
    }
}

mr_plan *mr_dry_run_compile(const mr_arguments *arguments, mr_error *err)
{
    mr_plan *plan = mr_cli_compile(arguments, err);
    const char *path = arguments->paths.count == 1 ? arguments->paths.items[0] : NULL;
    if (plan || !err->where.end || (path && strcmp(path, "-") == 0))
        return plan;
    mr_plan *scripted =
        path ? mr_cli_compile_file(arguments, path, &mr_scripted_catalog, err)
             : mr_cli_compile_text(arguments, "-e", mr_bytes_of(arguments->sql), &mr_scripted_catalog, err);
    mr_arena arena = { 0 };
    mr_arguments filled = *arguments;
    filled.variables = (mr_strings){ 0 };
    for (uint32_t i = 0; i < arguments->variables.count; i++)
        MR_ARENA_PUSH(&arena, filled.variables.items, filled.variables.count, arguments->variables.items[i]);
    for (uint32_t i = 0; scripted && i < scripted->table_count; i++)
        if (scripted->tables[i]->connector && strcmp(scripted->tables[i]->connector, "http") == 0)
            stand_in_for_variables(scripted->tables[i], &arena, &filled.variables);
    plan = scripted ? mr_cli_compile(&filled, err) : NULL;
    err->fault = MR_FAULT_USAGE;
    mr_plan_free(scripted);
    mr_arena_free(&arena);
    return plan;
}

static bool read_since(const char *text, int64_t *since_us, mr_error *err)
{
    int64_t age_us;
    if (mr_cli_read_past_time(text, since_us))
        return true;
    if (!mr_parse_int(text, &age_us) && mr_parse_duration(text, &age_us)) {
        *since_us = MR_MAX(mr_wall_clock_us() - age_us, MR_US_PER_MS);
        return true;
    }
    MR_CLI_REFUSE(err, "--since takes a time in the past or an age, not \"%s\"", text);
    return mr_error_hint(err, "Write it as 2026-01-31T08:00:00Z, 2026-01-31, 7d or '90 minutes'.");
}

mr_dry_run *mr_dry_run_create(mr_plan *plan, const char *since, mr_pipeline_options *options, mr_error *err)
{
    int64_t since_us = 0;
    if (since && !read_since(since, &since_us, err))
        return NULL;
    mr_replay *replay = mr_replay_create(plan, since_us, err);
    if (!replay)
        return NULL;
    mr_dry_run *run = MR_NEW(mr_dry_run);
    *run = (mr_dry_run){ { open_source, open_sink }, plan, replay };
    run->counts = MR_ARENA_ARRAY(&run->arena, sink_count, plan->query_count);
    for (uint32_t i = 0; i < plan->query_count; i++)
        if (!count_of(run, plan->queries[i]->root->sink->table))
            run->counts[run->sink_count++].table = plan->queries[i]->root->sink->table;
    if (options->checkpoint || options->cluster)
        mr_log(MR_LOG_NOTE, "a dry run ignores --checkpoint and --cluster, and starts with no state");
    if (since && !mr_plan_streaming_graph(plan)->query_count)
        mr_log(MR_LOG_NOTE, "--since is ignored: no query is streaming");
    if (mr_replay_moves_clock(run->replay)) {
        mr_log(MR_LOG_NOTE, "a query depends on when records come, so one worker replays them by their timestamps");
        options->worker_count = 1;
        options->cpus = "none";
    }
    options->checkpoint = options->cluster = NULL;
    options->allow_state_change = false;
    options->available_now = true;
    options->dry_run.endpoints = &run->endpoints;
    options->dry_run.clock = mr_replay_clock(run->replay);
    return run;
}

static bool waits_for_event_time(const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK)
            return true;
    return false;
}

void mr_dry_run_report(const mr_dry_run *run)
{
    for (const sink_count *count = run->counts; count < run->counts + run->sink_count; count++) {
        mr_buf deletes = { 0 };
        if (count->deletes)
            mr_buf_printf(&deletes, ", %" PRIu64 " of them to delete a key", (uint64_t)count->deletes);
        mr_log(MR_LOG_NOTE, "sink \"%s\" would have got %" PRIu64 " row%s%s", count->table->name, (uint64_t)count->rows,
               count->rows == 1 ? "" : "s", mr_buf_string(&deletes));
        mr_buf_free(&deletes);
    }
    if (!mr_replay_is_complete(run->replay))
        mr_log(MR_LOG_NOTE, "the dry run ended before it had read all of history");
    else if (!run->plan->settings.advance_when_idle_us && waits_for_event_time(mr_plan_streaming_graph(run->plan)))
        mr_log(MR_LOG_NOTE, "event time stopped at the last record, as it does live without "
                            "watermark.advanceWhenIdle, so what waits for a later time is not shown");
}

void mr_dry_run_destroy(mr_dry_run *run)
{
    mr_replay_destroy(run->replay);
    mr_arena_free(&run->arena);
    free(run);
}
