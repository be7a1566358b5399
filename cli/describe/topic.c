/* Describes a Kafka topic: its messages are sampled as bytes, and then decoded with the table that was made for them.
 */
#include "cli/describe/topic.h"

#include "cli/describe/csv.h"
#include "cli/describe/infer.h"
#include "connectors/formats/json_subject.h"
#include "connectors/formats/serde.h"
#include "expr/text/utf8.h"

enum { KEY, VALUE, TOPIC, PARTITION, OFFSET, TIMESTAMP, TIMESTAMP_TYPE, HEADERS }; /* Of a table with no format. */
#define REGISTRY_PATIENCE_NS INT64_C(60000000000)

static mr_bytes copy_of(const mr_value *value, mr_arena *arena)
{
    return value->null ? (mr_bytes){ 0 } : (mr_bytes){ mr_arena_string(arena, value->bytes), value->bytes.size };
}

static size_t keep_message(void *context, mr_read result, const mr_record *record, const mr_error *why)
{
    mr_topic_sample *self = context;
    mr_arena *arena = self->table->arena;
    const mr_value *row = record->row;
    size_t header_count = row[HEADERS].null ? 0 : row[HEADERS].list.count;
    mr_header *headers = MR_ARENA_ARRAY(arena, mr_header, header_count);
    for (size_t i = 0; i < header_count; i++) {
        const mr_value *parts = row[HEADERS].list.items[i].list.items;
        headers[i] = (mr_header){ copy_of(&parts[0], arena), copy_of(&parts[1], arena) };
    }
    mr_message message = { copy_of(&row[KEY], arena),
                           copy_of(&row[VALUE], arena),
                           copy_of(&row[TOPIC], arena),
                           (int32_t)row[PARTITION].integer,
                           (int32_t)row[TIMESTAMP_TYPE].integer,
                           row[OFFSET].integer,
                           record->sent_us,
                           headers,
                           header_count };
    MR_ARENA_PUSH(arena, self->messages, self->count, message);
    return message.key.size + message.value.size;
}

static bool has_keys(const mr_topic_sample *self)
{
    for (uint32_t i = 0; i < self->count; i++)
        if (self->messages[i].key.data)
            return true;
    return false;
}

/* Whether to read Debezium's events as changes to rows. With no keys, or with another format given, each event is read
 * as an ordinary record. */
static bool wants_rows_of_events(const mr_topic_sample *self)
{
    const char *format = mr_ddl_get(self->table, "format");
    return has_keys(self) && (!format || strcasestr(format, "debezium"));
}

static bool take_registered(mr_topic_sample *self, mr_error *err)
{
    mr_ddl *table = self->table;
    const char *format = mr_ddl_get(table, "format");
    const mr_type *columns = mr_registered_columns(table, NULL, &format, err);
    if (!columns)
        return false;
    int after = mr_type_field_index(columns, "after");
    if (after >= 0 && columns->fields[after].type->kind == MR_STRUCT && mr_type_field_index(columns, "op") >= 0 &&
        mr_type_field_index(columns, "before") >= 0 && strcmp(format, "avro") == 0 && wants_rows_of_events(self)) {
        columns = columns->fields[after].type;
        format = "debezium-avro";
    }
    mr_ddl_set(table, "format", format);
    mr_ddl_add_columns(table, columns, columns->field_count);
    return true;
}

static bool is_change_event(const mr_json *object)
{
    return mr_json_member(object, "op") && (mr_json_member(object, "after") || mr_json_member(object, "before"));
}

static void infer_json(mr_topic_sample *self, mr_json_list objects)
{
    mr_ddl *table = self->table;
    const mr_json *schema = mr_json_list_unwrap(&objects);
    mr_json_list rows = { 0 }, old_rows = { 0 };
    uint32_t events = 0;
    for (uint32_t i = 0; i < objects.count; i++) {
        const mr_json *after = mr_json_member(objects.items[i], "after"),
                      *before = mr_json_member(objects.items[i], "before");
        events += is_change_event(objects.items[i]) || objects.items[i]->kind == MR_JSON_NULL;
        if (after && after->kind == MR_JSON_OBJECT)
            mr_json_list_add(&rows, after, table->arena);
        else if (before && before->kind == MR_JSON_OBJECT)
            mr_json_list_add(&old_rows, before, table->arena);
    }
    bool is_debezium = rows.count + old_rows.count && events * 2 > objects.count && wants_rows_of_events(self);
    mr_ddl_set(table, "format", is_debezium ? "debezium-json" : "json");
    if (is_debezium && !schema)
        mr_ddl_remark(table, "The change events have no schema, so a decimal may look like Base64, and a date like a "
                             "number. Declare such a column as the database does.");
    if (is_debezium)
        mr_infer_columns(&(mr_column_inference){ table, mr_connect_field(schema, "after"), schema != NULL },
                         rows.count ? rows : old_rows);
    else
        mr_infer_columns(&(mr_column_inference){ table, schema }, objects);
}

static bool names_schema(const mr_message *message)
{
    for (size_t i = 0; i < message->header_count; i++)
        if (mr_bytes_equal(message->headers[i].name, MR_BYTES("__value_schema_id")))
            return true;
    return mr_has_schema_id(message->value);
}

static void take_bytes(mr_topic_sample *self, bool is_text)
{
    bool are_keys_text = true;
    for (uint32_t i = 0; i < self->count; i++)
        are_keys_text &= mr_utf8_is_valid(self->messages[i].key);
    mr_ddl_add_column(self->table, "key", are_keys_text ? &mr_type_string : &mr_type_binary);
    mr_ddl_add_column(self->table, "value", is_text ? &mr_type_string : &mr_type_binary);
    mr_ddl_add_column(self->table, "timestamp", &mr_type_timestamp);
    mr_ddl_remark(self->table, is_text ? "The values are text, but neither JSON objects nor CSV."
                                       : "The values are binary. If they are Avro or Protobuf, pass --option format=… "
                                         "with avroSchemaUrl or descFilePath.");
}

static bool describe_values(mr_topic_sample *self, mr_error *err)
{
    mr_ddl *table = self->table;
    const char *format = mr_ddl_get(table, "format");
    mr_json_list objects = { 0 };
    mr_lines texts = { 0 };
    uint32_t values = 0, json = 0, framed = 0, alike;
    for (uint32_t i = 0; i < self->count; i++) {
        mr_bytes value = self->messages[i].value;
        if (!value.size)
            continue;
        values++;
        framed += names_schema(&self->messages[i]);
        json += mr_json_list_add_record(&objects, mr_json_unframed(value), table->arena);
        if (mr_utf8_is_valid(value) && !memchr(value.data, 0, value.size))
            MR_ARENA_PUSH(table->arena, texts.items, texts.count, value);
    }
    if ((self->has_registry && (framed || !values)) ||
        (format && (strcasestr(format, "avro") || strcasestr(format, "protobuf"))))
        return take_registered(self, err);
    if (!values)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "topic \"%s\" holds no record with a value to describe",
                            mr_ddl_get(table, "subscribe"));
    if (format ? strcasestr(format, "json") != NULL : json && json * 2 >= values) {
        infer_json(self, objects);
        return table->column_count ||
               mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "no record is a JSON object with a field");
    }
    if (!format && framed * 2 > values) {
        MR_CLI_REFUSE(err, "the records of topic \"%s\" name their schemas in a registry",
                      mr_ddl_get(table, "subscribe"));
        return mr_error_hint(err, "Say where that is, as in --option schemaRegistryAddress=http://localhost:8081.");
    }
    const char *separator = mr_csv_find_separator(table, texts, &alike);
    if (!format && (!separator || alike * 10 < MR_MIN(values, 1000U) * 9)) {
        take_bytes(self, texts.count == values);
        return true;
    }
    mr_ddl_set(table, "format", "csv");
    if (separator && *separator != ',' && !mr_ddl_get(table, "delimiter"))
        mr_ddl_set(table, "sep", separator);
    return mr_csv_infer_columns(table, texts, false, err);
}

static void describe_key(mr_topic_sample *self)
{
    mr_ddl *table = self->table;
    const char *format = mr_ddl_get(table, "format");
    if (!format || mr_ddl_get(table, "key"))
        return;
    mr_strings names = mr_infer_key_format(self);
    if (strcasestr(format, "debezium")) {
        table->primary_key = names;
        return;
    }
    mr_buf list = { .arena = table->arena };
    bool has_tombstones = false;
    for (uint32_t i = 0; i < names.count; i++)
        mr_buf_printf(&list, "%s%s", i ? "," : "", names.items[i]);
    for (uint32_t i = 0; i < self->count; i++)
        has_tombstones |= !self->messages[i].value.data;
    if (names.count)
        mr_ddl_set(table, "key", mr_buf_string(&list));
    if (names.count && has_tombstones)
        mr_ddl_remark(table,
                      "The topic has tombstones. To read it as a changing table, put PRIMARY KEY (%s) in place "
                      "of the option 'key'.",
                      list.data);
}

/* A decoder fetches a record's schema in the background, and asks to be offered the record again. */
static mr_read decode(const mr_input *input, mr_message *message, mr_arena *arena, mr_record *record, mr_error *err)
{
    uint64_t answers_seen = 0;
    int64_t deadline_ns = mr_monotonic_ns() + REGISTRY_PATIENCE_NS;
    do {
        mr_read result = mr_message_decode(input->connector_data, message, arena, record, err);
        if (result != MR_READ_EMPTY)
            return result;
    } while (mr_await_schema(&answers_seen, deadline_ns));
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not fetch a record's schema from the registry");
    return MR_READ_FAILED;
}

static bool check_against_sample(mr_describe_result *found, const mr_topic_sample *sample, mr_error *err)
{
    const mr_input *input = mr_ddl_compile(&found->table, err);
    if (!input)
        return false;
    mr_sample_stats_begin(&found->stats, input, found->table.arena);
    mr_arena scratch = { 0 };
    mr_read result = MR_READ_ROW;
    for (uint32_t i = 0; i < sample->count && result != MR_READ_FAILED; i++) {
        mr_message message = sample->messages[i];
        do {
            mr_record record = { .partition = (uint32_t)message.partition, .sent_us = message.timestamp_us };
            mr_arena_reset(&scratch);
            if ((result = decode(input, &message, &scratch, &record, err)) == MR_READ_FAILED)
                break;
            mr_sample_stats_add(&found->stats, result, &record, err);
            bool is_text = mr_utf8_is_valid(message.value) && !names_schema(&message) &&
                           (!message.value.size || (unsigned char)*message.value.data >= ' ');
            if (result == MR_READ_ROW && (!is_text || found->table.primary_key.count))
                mr_show_row(found, input, record.row);
            else if (!message.next_row)
                mr_show_record(found, message.key, sample->messages[i].value);
        } while (message.next_row);
    }
    mr_arena_free(&scratch);
    return result != MR_READ_FAILED;
}

bool mr_describe_topic(mr_describe_result *found, mr_error *err)
{
    mr_ddl *table = &found->table, raw = mr_ddl_for_client(table);
    mr_topic_sample sample = { table, .has_registry = mr_ddl_has_registry(table) };
    mr_ddl_set(&raw, "includeHeaders", "true");
    const mr_input *input = mr_ddl_compile(&raw, err);
    if (!input || !mr_sample_read(input, keep_message, &sample, &found->is_whole, err) ||
        !describe_values(&sample, err))
        return false;
    describe_key(&sample);
    if (!table->primary_key.count && !mr_ddl_get(table, "startingTimestamp") && !mr_ddl_get(table, "startingOffsets")) {
        mr_ddl_set(table, "startingOffsets", "earliest");
        mr_ddl_remark(table,
                      "It starts at the oldest. For a rule that should see only new ones, drop 'startingOffsets'.");
    }
    return check_against_sample(found, &sample, err);
}
