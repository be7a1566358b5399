#include "cli/test/scripted.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "connectors/formats/message.h"
#include "connectors/upserts.h"

typedef struct {
    const mr_json *row;
    mr_message message; /* Its value is the row's text, if there is a row. */
    bool is_delete;     /* The row is a key. */
} entry;

typedef struct {
    const mr_input *input;
    const mr_json_decoder *rows;
    const mr_message_decoder *messages; /* Of a Kafka table. */
    entry *entries;
    uint32_t count, contents; /* The latest `table` step's rows begin at `contents`. */
} table_log;

struct mr_scripted {
    mr_endpoints endpoints;
    const mr_plan *plan;
    table_log *logs; /* As the plan's inputs. */

    pthread_mutex_t lock; /* For the logs' entries, and the rest. */
    mr_arena arena;
    mr_emitted *emitted;
    uint32_t emitted_count;
};

typedef struct {
    mr_source source;
    mr_reader reader;
    mr_partition partition, *partitions[1];
    mr_scripted *scripted;
    table_log *log;
    uint32_t worker;
    size_t next_row; /* Of the message at the partition's position. */
} scripted_source;

typedef struct {
    mr_sink sink;
    mr_scripted *scripted;
    const mr_output *output;
    const mr_type *schema;
    const mr_json_encoder *encoder;
    mr_arena arena;
} scripted_sink;

typedef struct {
    mr_writer writer;
    const scripted_sink *sink;
} scripted_writer;

static bool is_log(const mr_input *input)
{
    return input->streaming || input->table->primary_key_count > 0;
}

static mr_read decode_row(const table_log *log, const entry *next, mr_arena *arena, mr_record *record, mr_error *err)
{
    mr_value row;
    record->raw = next->message.value;
    if (!next->message.value.data)
        return MR_READ_SKIPPED;
    if (!mr_json_decode(log->rows, next->message.value, arena, &row, err))
        return MR_READ_BAD;
    record->row = row.list.items;
    return row.null ? MR_READ_SKIPPED : MR_READ_ROW;
}

/* Sets the field "tombstone" of the hidden column that has one. Without a format, a null value says the same. */
static const mr_value *as_tombstone(const mr_input *input, const mr_value *key, mr_arena *arena)
{
    mr_value *row = mr_arena_copy(arena, key, input->schema->field_count * sizeof *row);
    for (uint32_t i = input->visible_count; i < input->schema->field_count; i++) {
        const mr_type *type = input->schema->fields[i].type;
        if (type->kind != MR_STRUCT || mr_type_field_index(type, "tombstone") < 0)
            continue;
        mr_value *parts = mr_values_alloc(arena, type->field_count);
        for (uint32_t k = 0; k < type->field_count; k++)
            parts[k] = strcmp(type->fields[k].name, "tombstone") == 0 ? MR_INTEGER(1) : MR_NULL;
        row[i] = MR_LIST(parts, type->field_count);
    }
    if (input->mark_column)
        row[input->mark_column] = MR_TEXT((mr_bytes){ mr_arena_copy(arena, &(char){ MR_MARK_DELETE }, 1), 1 });
    return row;
}

/* A row for a table in JSON is that table's message, and so is a change event. Any other is the columns, as JSON. */
static bool is_message(const mr_input *input, const mr_json *row)
{
    const char *format = mr_option_text(input->table, "format", "");
    if (strcasecmp(format, "debezium-json") != 0)
        return strcasecmp(format, "json") == 0 && !mr_json_member(row, "_metadata");
    const char *sign = mr_json_member(row, "schema") && mr_json_member(row, "payload") ? "schema" : "op";
    return mr_json_member(row, sign) && mr_type_field_index(input->schema, sign) < 0;
}

static mr_read decode(const table_log *log, entry *next, mr_arena *arena, mr_record *record, mr_error *err)
{
    if (next->is_delete) {
        mr_read outcome = decode_row(log, next, arena, record, err);
        record->row = outcome == MR_READ_ROW ? as_tombstone(log->input, record->row, arena) : NULL;
        return outcome;
    }
    if (log->messages && (!next->row || is_message(log->input, next->row)))
        return mr_message_decode(log->messages, &next->message, arena, record, err);
    return decode_row(log, next, arena, record, err);
}

static mr_read next_record(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    scripted_source *self = MR_CONTAINER(reader, scripted_source, reader);
    entry next = { 0 };
    pthread_mutex_lock(&self->scripted->lock);
    bool found = self->partition.position < self->log->count;
    if (found)
        next = self->log->entries[self->partition.position];
    pthread_mutex_unlock(&self->scripted->lock);
    if (!found)
        return is_log(self->log->input) ? MR_READ_EMPTY : MR_READ_END;
    *record = (mr_record){ 0 };
    next.message.next_row = self->next_row;
    mr_read result = decode(self->log, &next, arena, record, err);
    self->next_row = next.message.next_row;
    reader->is_within_message = self->next_row;
    self->partition.position += !self->next_row;
    record->offset = next.message.offset;
    return result;
}

static bool open_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    scripted_source *self = (scripted_source *)source;
    if (worker == self->worker)
        *out = &self->reader;
    return true;
}

static void close_source(mr_source *source)
{
    free(source);
}

static mr_source *open_source(mr_endpoints *endpoints, const mr_input *input, const mr_connector_env *env,
                              mr_error *err)
{
    mr_scripted *scripted = (mr_scripted *)endpoints;
    uint32_t index = 0;
    while (scripted->logs[index].input != input)
        index++;
    scripted_source *self = MR_NEW(scripted_source);
    *self = (scripted_source){
        .source = { .open_reader = open_reader, .close = close_source, .replayable = input->streaming },
        .reader = { .next = next_record, .partitions = self->partitions, .partition_count = 1 },
        .partition = { .table = input->table, .name = "script", .label = "offset" },
        .partitions = { &self->partition },
        .scripted = scripted,
        .log = &scripted->logs[index],
        .worker = index % env->worker_count,
    };
    pthread_mutex_lock(&scripted->lock);
    self->partition.position = env->position_count ? env->positions[0].position : self->log->contents;
    pthread_mutex_unlock(&scripted->lock);
    return &self->source;
}

static mr_written write_row(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    const scripted_sink *sink = ((scripted_writer *)writer)->sink;
    mr_scripted *scripted = sink->scripted;
    const mr_type *schema = sink->schema;
    mr_buf json = { .arena = arena };
    mr_json_encode(sink->encoder, &MR_LIST(mr_upsert_shown(sink->output, row, arena), schema->field_count), &json);
    pthread_mutex_lock(&scripted->lock);
    mr_bytes kept = { mr_arena_copy(&scripted->arena, json.data, json.size), json.size };
    MR_ARENA_PUSH(&scripted->arena, scripted->emitted, scripted->emitted_count,
                  (mr_emitted){ sink->output->table->name, schema, kept });
    pthread_mutex_unlock(&scripted->lock);
    writer->settled = ++writer->accepted;
    return MR_WRITE_OK;
}

static void close_writer(mr_writer *writer)
{
    free(writer);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    scripted_writer *self = MR_NEW(scripted_writer);
    *self = (scripted_writer){ { .write = write_row, .close = close_writer }, (scripted_sink *)sink };
    return &self->writer;
}

static void close_sink(mr_sink *sink)
{
    mr_arena_free(&((scripted_sink *)sink)->arena);
    free(sink);
}

static mr_sink *open_sink(mr_endpoints *endpoints, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    scripted_sink *self = MR_NEW(scripted_sink);
    *self = (scripted_sink){ { .open_writer = open_writer, .close = close_sink }, (mr_scripted *)endpoints, output };
    pthread_mutex_lock(&self->scripted->lock);
    self->schema = mr_upsert_schema(&self->scripted->arena, output);
    pthread_mutex_unlock(&self->scripted->lock);
    self->encoder =
        mr_json_encoder_create(&self->arena, self->schema, &(mr_json_options){ .zone = output->table->session->zone });
    return &self->sink;
}

static bool prepare_log(table_log *log, mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    log->input = input;
    if (table->kind != MR_TABLE_USER)
        return true;
    log->rows = mr_json_decoder_create(&plan->arena, input->schema,
                                       &(mr_json_options){ .strict = true, .zone = table->session->zone });
    if (strcmp(table->connector, "kafka") != 0)
        return true;
    if ((log->messages = mr_message_decoder_create(plan, input, err)))
        mr_message_decoder_expect_gaps(log->messages);
    return log->messages;
}

mr_scripted *mr_scripted_create(mr_plan *plan, mr_error *err)
{
    table_log *logs = MR_ARENA_ARRAY(&plan->arena, table_log, plan->input_count);
    for (uint32_t i = 0; i < plan->input_count; i++)
        if (!prepare_log(&logs[i], plan, plan->inputs[i], err))
            return NULL;
    mr_scripted *scripted = MR_NEW(mr_scripted);
    *scripted = (mr_scripted){ { open_source, open_sink }, plan, logs };
    pthread_mutex_init(&scripted->lock, NULL);
    return scripted;
}

void mr_scripted_destroy(mr_scripted *scripted)
{
    pthread_mutex_destroy(&scripted->lock);
    mr_arena_free(&scripted->arena);
    free(scripted);
}

mr_endpoints *mr_scripted_endpoints(mr_scripted *scripted)
{
    return &scripted->endpoints;
}

static mr_bytes bytes_of(const mr_json *json)
{
    if (!json || json->kind == MR_JSON_NULL)
        return (mr_bytes){ 0 };
    return json->kind == MR_JSON_STRING ? json->text : json->raw;
}

static void append(mr_scripted *scripted, table_log *log, entry added, int64_t now_us)
{
    added.message.topic = mr_bytes_of(mr_option_text(log->input->table, "subscribe", log->input->table->name));
    added.message.offset = log->count;
    added.message.timestamp_us = now_us;
    MR_ARENA_PUSH(&scripted->arena, log->entries, log->count, added);
}

static bool have_same_key(const mr_table *table, const mr_json *a, const mr_json *b)
{
    for (uint32_t i = 0; i < table->primary_key_count; i++) {
        const char *name = table->declared->fields[table->primary_key[i]].name;
        if (!mr_bytes_equal(bytes_of(mr_json_member(a, name)), bytes_of(mr_json_member(b, name))))
            return false;
    }
    return true;
}

/* A changing table cannot be loaded again, so a `table` step deletes the rows that it does not list. */
static void delete_unlisted(mr_scripted *scripted, table_log *log, const mr_json *rows, int64_t now_us)
{
    for (uint32_t i = 0, count = log->count; i < count; i++) {
        entry earlier = log->entries[i];
        bool is_settled = !earlier.row || earlier.is_delete;
        for (size_t k = 0; !is_settled && k < rows->count; k++)
            is_settled = have_same_key(log->input->table, earlier.row, &rows->items[k]);
        if (!is_settled)
            append(scripted, log, (entry){ earlier.row, { .value = earlier.row->raw }, true }, now_us);
    }
}

static void feed_log(mr_scripted *scripted, table_log *log, const mr_script_step *step, int64_t now_us)
{
    const mr_json *deleted = mr_json_member(step->json, "delete");
    if (deleted) {
        append(scripted, log, (entry){ deleted, { .value = deleted->raw }, true }, now_us);
        return;
    }
    if (step->kind == MR_STEP_SEND) {
        const mr_json *row = mr_json_member(step->json, "row");
        mr_message message = { bytes_of(mr_json_member(step->json, "key")),
                               bytes_of(row ? row : mr_json_member(step->json, "value")) };
        append(scripted, log, (entry){ row, message }, now_us);
        return;
    }
    const mr_json *rows = mr_json_member(step->json, "rows");
    if (log->input->streaming)
        delete_unlisted(scripted, log, rows, now_us);
    else
        log->contents = log->count;
    for (size_t i = 0; i < rows->count; i++)
        append(scripted, log, (entry){ &rows->items[i], { .value = rows->items[i].raw } }, now_us);
}

static void explain_unfit(const mr_scripted *scripted, const mr_script_step *step, mr_error *err)
{
    mr_nearest nearest = { .wanted = step->operand };
    for (uint32_t i = 0; i < scripted->plan->input_count; i++)
        if (scripted->plan->inputs[i]->table->kind == MR_TABLE_USER)
            mr_nearest_offer(&nearest, scripted->plan->inputs[i]->table->name);
    if (nearest.best && strcasecmp(nearest.best, step->operand) == 0) {
        MR_SCRIPT_ERROR(err,
                        step->kind == MR_STEP_SEND ? "table \"%s\" is static, so it takes a \"table\" step"
                                                   : "table \"%s\" is a stream, so it takes \"send\" steps",
                        step->operand);
        return;
    }
    MR_SCRIPT_ERROR(err, "the pipeline reads no table \"%s\"", step->operand);
    if (nearest.best)
        mr_error_hint(err, "Did you mean \"%s\"?", nearest.best);
}

static bool check_delete(const mr_plan *plan, const mr_script_step *step, mr_error *err)
{
    const mr_json *key = mr_json_member(step->json, "delete");
    for (uint32_t i = 0; key && i < plan->table_count; i++) {
        const mr_table *table = plan->tables[i];
        if (strcasecmp(table->name, step->operand) != 0)
            continue;
        if (!table->primary_key_count)
            return MR_SCRIPT_ERROR(err, "table \"%s\" has no PRIMARY KEY to delete a row by", table->name);
        for (uint32_t k = 0; k < table->primary_key_count; k++) {
            const char *name = table->declared->fields[table->primary_key[k]].name;
            bool is_given = false;
            for (size_t member = 0; member < key->count; member++)
                is_given |= strcasecmp(key->items[member].name.data, name) == 0;
            if (!is_given)
                return MR_SCRIPT_ERROR(err, "\"delete\" lacks column \"%s\" of the PRIMARY KEY", name);
        }
    }
    return true;
}

const mr_table *mr_scripted_feed(mr_scripted *scripted, const mr_script_step *step, int64_t now_us, mr_error *err)
{
    if (!check_delete(scripted->plan, step, err))
        return NULL;
    const mr_table *table = NULL;
    bool is_read = false;
    pthread_mutex_lock(&scripted->lock);
    for (table_log *log = scripted->logs; log < scripted->logs + scripted->plan->input_count; log++) {
        if (!log->rows || strcasecmp(log->input->table->name, step->operand) != 0)
            continue;
        is_read = true;
        if (step->kind == MR_STEP_SEND ? is_log(log->input) : !log->input->streaming || log->input->is_changing) {
            feed_log(scripted, log, step, now_us);
            table = log->input->table;
        }
    }
    pthread_mutex_unlock(&scripted->lock);
    /* A script may be shared by pipelines that declare a table and leave it unread. */
    for (uint32_t i = 0; !is_read && i < scripted->plan->table_count; i++)
        if (strcasecmp(scripted->plan->tables[i]->name, step->operand) == 0)
            table = scripted->plan->tables[i];
    if (!table)
        explain_unfit(scripted, step, err);
    return table;
}

static int compare_sinks(const void *a, const void *b)
{
    return strcmp(((const mr_emitted *)a)->sink, ((const mr_emitted *)b)->sink);
}

void mr_scripted_collect(mr_scripted *scripted, mr_script_step *step)
{
    pthread_mutex_lock(&scripted->lock);
    step->emitted = scripted->emitted;
    step->emitted_count = scripted->emitted_count;
    scripted->emitted = NULL;
    scripted->emitted_count = 0;
    pthread_mutex_unlock(&scripted->lock);
    if (step->emitted)
        qsort(step->emitted, step->emitted_count, sizeof *step->emitted, compare_sinks);
}
