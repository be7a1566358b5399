#include "rt/replay/replay.h"

#include <stdlib.h>
#include <strings.h>

#include "rt/keyed/lockstep.h"
#include "rt/replay/merge.h"
#include "rt/worker.h"

enum { WAIT_NS = 2 * 1000 * 1000 };

typedef struct replayed_source replayed_source;

struct mr_replay {
    const mr_graph *graph;
    mr_clock clock;
    int64_t since_us;
    bool moves_clock;
    mr_merge merge;
    _Atomic uint32_t readers_open, tables_open; /* The second counts the readers of changing tables. */
    replayed_source *sources;
    mr_arena arena;
};

typedef struct {
    mr_reader base, *inner;
    replayed_source *source;
    int64_t last_record_us; /* When its last record arrived, as far as that is known. */
    bool is_drained;
} replayed_reader;

struct replayed_source {
    mr_source base, *inner;
    mr_replay *replay;
    const mr_input *input;
    mr_job *job;
    int time_column; /* Rows from before the start are told by this and skipped. Or -1. */
    replayed_reader *readers;
    replayed_source *next;
};

static bool scans(const mr_node *node, const mr_input *input)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (scans(node->inputs[i], input))
            return true;
    return node->kind == MR_NODE_SCAN && node->scan == input;
}

/* Each input has been idle since its last record, and not only since the replay read that. */
static void backdate_last_records(const mr_replay *replay, mr_job *job)
{
    for (uint32_t id = 0; id < replay->graph->node_count; id++) {
        if (replay->graph->nodes[id]->kind != MR_NODE_WATERMARK)
            continue;
        int64_t last_us = 0;
        for (const replayed_source *source = replay->sources; source; source = source->next)
            for (uint32_t i = 0; scans(replay->graph->nodes[id], source->input) && i < job->config.worker_count; i++)
                last_us = MR_MAX(last_us, source->readers[i].last_record_us);
        job->input_times[id].last_record_us = last_us ? last_us : MR_MAX(job->input_times[id].highest_us, (int64_t)0);
    }
}

static mr_read end(replayed_reader *self)
{
    mr_replay *replay = self->source->replay;
    replay->tables_open -= self->source->input->is_changing;
    if (--replay->readers_open == 0 && !replay->moves_clock)
        backdate_last_records(replay, self->source->job);
    return MR_READ_END;
}

static void follow_inner(replayed_reader *self)
{
    self->base.partitions = self->inner->partitions;
    self->base.partition_count = self->inner->partition_count;
    self->base.due_ns = self->inner->due_ns;
    self->base.is_within_message = self->inner->is_within_message;
}

static bool is_too_old(const replayed_source *source, const mr_value *row)
{
    return source->time_column >= 0 && !row[source->time_column].null &&
           row[source->time_column].integer < source->replay->since_us;
}

/* Changing tables are read first, so that each replay gives the same result. The end is told one call late, by when the
 * stage has shared the times of its last records. */
static mr_read next(mr_reader *base, mr_arena *arena, mr_record *record, mr_error *err)
{
    replayed_reader *self = (replayed_reader *)base;
    const replayed_source *source = self->source;
    if (self->is_drained)
        return end(self);
    if (!source->input->is_changing && source->replay->tables_open) {
        base->due_ns = mr_monotonic_ns() + WAIT_NS;
        return MR_READ_EMPTY;
    }
    mr_read result;
    while ((result = self->inner->next(self->inner, arena, record, err)) == MR_READ_ROW &&
           is_too_old(source, record->row))
        mr_arena_reset(arena);
    follow_inner(self);
    if (result == MR_READ_ROW)
        self->last_record_us = MR_MAX(self->last_record_us, record->sent_us);
    if (result != MR_READ_END)
        return result;
    self->is_drained = true;
    base->due_ns = 1;
    return MR_READ_EMPTY;
}

static void probe(mr_reader *base, uint64_t number)
{
    mr_reader *inner = ((replayed_reader *)base)->inner;
    inner->probe(inner, number);
}

static void list_partitions(mr_reader *base)
{
    mr_reader *inner = ((replayed_reader *)base)->inner;
    inner->list_partitions(inner);
}

static mr_listed listed(mr_reader *base)
{
    mr_reader *inner = ((replayed_reader *)base)->inner;
    return inner->listed(inner);
}

static void close_reader(mr_reader *base)
{
    mr_reader *inner = ((replayed_reader *)base)->inner;
    if (inner->close)
        inner->close(inner);
}

static bool open_reader(mr_source *base, uint32_t worker, mr_reader **out, mr_error *err)
{
    replayed_source *source = (replayed_source *)base;
    replayed_reader *self = &source->readers[worker];
    if (!source->inner->open_reader(source->inner, worker, &self->inner, err))
        return false;
    if (!self->inner)
        return true;
    self->source = source;
    self->base = (mr_reader){ next, self->inner->probe ? probe : NULL,
                              self->inner->list_partitions ? list_partitions : NULL, listed, close_reader };
    follow_inner(self);
    source->replay->readers_open++;
    source->replay->tables_open += source->input->is_changing;
    *out = &self->base;
    return true;
}

static void close_source(mr_source *base)
{
    mr_source *inner = ((replayed_source *)base)->inner;
    inner->close(inner);
}

/* The input's column that a WATERMARK clause names, or -1. */
static int event_time_column(const mr_graph *graph, const mr_input *input)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (node->kind != MR_NODE_WATERMARK)
            continue;
        int column = (int)node->watermark.column;
        for (node = node->inputs[0]; column >= 0 && node->input_count == 1; node = node->inputs[0])
            column = mr_node_input_column(node, (uint32_t)column);
        if (column >= 0 && node->kind == MR_NODE_SCAN && node->scan == input)
            return column;
    }
    return -1;
}

static bool has_history(const mr_input *input)
{
    const char *connector = input->table->connector;
    return input->streaming && !input->is_changing && input->table->kind == MR_TABLE_USER &&
           strcmp(connector, "rate") != 0 && strcmp(connector, "memory") != 0;
}

mr_source *mr_replay_open_source(mr_replay *replay, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    if (!env->streaming || !input->streaming)
        return mr_connector_endpoints.open_source(&mr_connector_endpoints, input, env, err);
    mr_connector_env past = *env;
    past.rewound_to_us = replay->since_us;
    past.resuming = !replay->since_us; /* With no positions, that is from the oldest record. */
    if (replay->moves_clock && has_history(input))
        return mr_merge_open_source(&replay->merge, input, &past, err);
    mr_source *inner = mr_connector_endpoints.open_source(&mr_connector_endpoints, input, &past, err);
    if (!inner)
        return NULL;
    bool skips_rows = replay->since_us && has_history(input) && !inner->starts_by_time;
    int time_column = skips_rows ? event_time_column(replay->graph, input) : -1;
    if (skips_rows && time_column < 0) {
        inner->close(inner);
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--since cannot tell which rows of table \"%s\" are older",
                     input->table->name);
        mr_error_hint(
            err, "Name one of the table's own columns in a WATERMARK, or leave --since out and filter with WHERE.");
        return NULL;
    }
    replayed_source *self = MR_ARENA_NEW(&replay->arena, replayed_source);
    *self = (replayed_source){ *inner,
                               inner,
                               replay,
                               input,
                               env->job.context,
                               time_column,
                               MR_ARENA_ARRAY(&replay->arena, replayed_reader, env->worker_count),
                               replay->sources };
    self->base.open_reader = open_reader;
    self->base.committed = NULL;
    self->base.close = close_source;
    replay->sources = self;
    return &self->base;
}

static void drop_consumer_group(mr_table *table)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < table->option_count; i++)
        if (strcasecmp(table->options[i].name, "kafka.group.id") != 0)
            table->options[kept++] = table->options[i];
    table->option_count = kept;
}

static const mr_node *find_clock_reader(const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (node->on_clock || node->ttl_us || mr_node_calls_any(node, MR_FN_CLOCK))
            return node;
    }
    return NULL;
}

/* The first stream with a history that is, or is not, in Kafka. */
static const mr_input *find_stream(const mr_graph *graph, bool in_kafka)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (node->kind == MR_NODE_SCAN && has_history(node->scan) &&
            in_kafka == (strcmp(node->scan->table->connector, "kafka") == 0))
            return node->scan;
    }
    return NULL;
}

static void refuse_clock(const mr_node *reader, const mr_input *stream, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, reader->where, "cannot replay the clock for query \"%s\" from table \"%s\"",
                 reader->query->name, stream->table->name);
    mr_error_cause(err, "The query depends on when records come, and a dry run can follow that only in Kafka.");
    if (reader->ttl_us)
        mr_error_hint(err, "Leave state.ttl out of the dry run, or group by a window over a column with a WATERMARK.");
    else if (reader->on_clock && reader->kind != MR_NODE_AGGREGATE)
        mr_error_hint(err, "Go by the rows' own times: add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the table.");
    else
        mr_error_hint(err, "Go by the rows' own times: use a column with a WATERMARK in place of the clock.");
}

mr_replay *mr_replay_create(mr_plan *plan, int64_t since_us, mr_error *err)
{
    const mr_graph *graph = mr_plan_streaming_graph(plan);
    const mr_node *clock_reader = find_clock_reader(graph);
    const mr_input *untimed = find_stream(graph, false);
    if (clock_reader && untimed) {
        refuse_clock(clock_reader, untimed, err);
        return NULL;
    }
    mr_replay *replay = MR_NEW(mr_replay);
    int64_t now_us = mr_wall_clock_us();
    replay->graph = graph;
    replay->clock.manual = true;
    replay->clock.manual_us = now_us;
    replay->since_us = since_us;
    replay->moves_clock = (clock_reader || mr_needs_lockstep(graph, true)) && !untimed && find_stream(graph, true);
    replay->merge = (mr_merge){ &replay->clock, now_us, &replay->tables_open };
    for (uint32_t i = 0; i < plan->table_count; i++)
        drop_consumer_group(plan->tables[i]);
    return replay;
}

void mr_replay_destroy(mr_replay *replay)
{
    mr_arena_free(&replay->arena);
    free(replay);
}

const mr_clock *mr_replay_clock(const mr_replay *replay)
{
    return &replay->clock;
}

bool mr_replay_moves_clock(const mr_replay *replay)
{
    return replay->moves_clock;
}

bool mr_replay_is_complete(const mr_replay *replay)
{
    return !replay->readers_open && (!replay->moves_clock || replay->merge.has_ended);
}
