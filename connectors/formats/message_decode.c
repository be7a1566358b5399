/* connectors/formats/message_decode.c: messages to rows. */
#include <strings.h>

#include "connectors/formats/debezium.h"
#include "connectors/formats/key.h"
#include "connectors/formats/registry.h"
#include "expr/json/batch.h"
#include "expr/json/schema.h"

const mr_option_spec mr_message_options[] = {
    { MR_OPTION_CHOICE, "format", "json|csv|avro|protobuf|" MR_DEBEZIUM_FORMATS },
    { MR_OPTION_TEXT, "key", .needs = "format" },
    { MR_OPTION_TEXT, "key", .only = MR_FOR_WRITING },
    { MR_OPTION_CHOICE, "keyFormat", MR_KEY_FORMATS, .needs = "format" },
    { MR_OPTION_CHOICE, "tombstones", "skip|pass", .needs = "format", .only = MR_FOR_READING },
    { MR_OPTION_BOOLEAN, "includeHeaders", .only = MR_FOR_READING },
    { MR_OPTION_INCLUDE, .included = mr_json_format_options, .needs = "format=json|debezium-json keyFormat=json" },
    { MR_OPTION_INCLUDE, .included = mr_debezium_options, .needs = "format=" MR_DEBEZIUM_FORMATS },
    { MR_OPTION_INCLUDE, .included = mr_csv_format_options, .needs = "format=csv" },
    { MR_OPTION_INCLUDE, .included = mr_serde_options,
      .needs = "format=json|avro|protobuf|" MR_DEBEZIUM_FORMATS " keyFormat=json|avro|protobuf" },
    { 0 },
};

enum { KEY, VALUE, TOPIC, PARTITION, OFFSET, TIMESTAMP, TIMESTAMP_TYPE, HEADERS, TOMBSTONE, PART_COUNT };

static const mr_field header_fields[] = { { "key", &mr_type_string }, { "value", &mr_type_binary } };
static const mr_type header_type = { .kind = MR_STRUCT, .fields = header_fields, .field_count = 2 };
static const mr_type headers_type = { .kind = MR_ARRAY, .element = &header_type };
static const mr_field parts[PART_COUNT] = {
    { "key", &mr_type_binary },        { "value", &mr_type_binary },  { "topic", &mr_type_string },
    { "partition", &mr_type_int },     { "offset", &mr_type_bigint }, { "timestamp", &mr_type_timestamp },
    { "timestampType", &mr_type_int }, { "headers", &headers_type },  { "tombstone", &mr_type_boolean },
};
static const mr_type metadata_type = { .kind = MR_STRUCT, .fields = parts, .field_count = PART_COUNT };

struct mr_message_decoder {
    const mr_input *input;
    const mr_codec *codec; /* With a format, one of these two. */
    const mr_deserializer *binary;
    const mr_json_decoder *json;    /* The codec's, or one that knows the logical types of the table's subject. */
    const mr_deserializer *subject; /* For JSON with a registry. */
    const mr_key_reader *key;       /* If the key has columns. */
    int *part_of;                   /* With no format: which of Spark's raw columns each column is. */
    mr_debezium *debezium;          /* For its formats, in place of all the above. */
    bool is_plain_format;           /* The table has a format, and it is not one of Debezium's. */
    bool pass_tombstones, has_not_null, needs_headers;
};

/* With no format, a list of columns picks from Spark's. The key and value may be had as strings. */
static bool choose_parts(mr_plan *plan, mr_message_decoder *decoder, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    bool headers = mr_option_bool(table, "includeHeaders", false);
    input->schema = table->declared ? table->declared : mr_type_struct(&plan->arena, parts, TOMBSTONE);
    input->visible_count = input->schema->field_count - (!table->declared && !headers);
    decoder->part_of = MR_ARENA_ARRAY(&plan->arena, int, input->schema->field_count);
    for (uint32_t i = 0; i < input->schema->field_count; i++) {
        const mr_field *column = &input->schema->fields[i];
        int part = decoder->part_of[i] = mr_type_field_index(&metadata_type, column->name);
        if (part < 0 ||
            !(mr_type_equal(column->type, parts[part].type) || (part <= VALUE && column->type->kind == MR_STRING))) {
            mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" has no format to read column \"%s\" with",
                         table->name, column->name);
            return mr_error_hint(err, "Add the option 'format' = 'json', or leave out the list of columns.");
        }
    }
    return true;
}

static const mr_type *columns_of_subject(mr_plan *plan, const mr_table *table, const mr_json **schema, mr_error *err)
{
    if (!(*schema = mr_json_subject_latest(table, &mr_message_value, &plan->arena, err))) {
        err->where = err->where.end ? err->where : table->where;
        return NULL;
    }
    const mr_type *columns = mr_json_schema_type(*schema, &plan->arena);
    if (columns->kind == MR_STRUCT)
        return columns;
    mr_error_set(err, MR_FAULT_USAGE, table->where, "the JSON Schema of table \"%s\" lists no properties", table->name);
    mr_error_hint(err, "Declare the table's columns.");
    return NULL;
}

/* Returns the columns. The key may fill one, so NOT NULL is not for the value's reader to check. */
static const mr_type *plan_values(mr_plan *plan, mr_message_decoder *decoder, const mr_table *table, mr_error *err)
{
    mr_format_kind kind = mr_format_of(table);
    mr_table *values = mr_arena_copy(&plan->arena, table, sizeof *table);
    const mr_type *columns = table->declared;
    if (kind >= MR_FORMAT_AVRO) {
        decoder->binary = mr_deserializer_create(plan, &(mr_serde){ table, &mr_message_value, kind }, &columns, err);
        return decoder->binary ? columns : NULL;
    }
    const mr_json *schema = NULL;
    bool has_subject = kind == MR_FORMAT_JSON && mr_registry_is_given(table);
    if (!mr_serde_check_options(table, err) ||
        (has_subject && !columns && !(columns = columns_of_subject(plan, table, &schema, err))))
        return NULL;
    if (has_subject && table->declared)
        mr_serde_note_unused_subject(plan, table, &mr_message_value);
    values->declared = columns;
    values->not_null = NULL;
    if (!(decoder->codec = mr_codec_for_reading(plan, values, kind, err)))
        return NULL;
    decoder->json = decoder->codec->json.decoder;
    if (schema)
        decoder->json = mr_json_schema_decoder(decoder->json, schema, &plan->arena);
    mr_serde serde = { table, &mr_message_value, kind, .json = decoder->codec->json.decoder };
    return !has_subject || (decoder->subject = mr_deserializer_create(plan, &serde, &columns, err)) ? columns : NULL;
}

static bool plan_key(mr_plan *plan, mr_message_decoder *decoder, const mr_table *table, const mr_type *columns,
                     mr_error *err)
{
    mr_key_layout key;
    if (!mr_key_layout_of(plan, table, columns, &key, err))
        return false;
    for (uint32_t i = 0; decoder->json && i < key.columns.count; i++)
        mr_missing_columns_excuse(decoder->codec->json.missing, key.columns.items[i]);
    if (key.format == MR_KEY_JSON)
        mr_serde_note_unused_subject(plan, table, &mr_message_key);
    decoder->needs_headers = decoder->binary || key.format == MR_KEY_AVRO || key.format == MR_KEY_PROTOBUF;
    return !key.columns.count || (decoder->key = mr_key_reader_create(plan, &key, err));
}

static bool add_metadata(mr_plan *plan, mr_input *input, const mr_type *schema, mr_error *err)
{
    const mr_table *table = input->table;
    if (mr_type_field_index(schema, "_metadata") >= 0) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" cannot declare column \"_metadata\"",
                     table->name);
        return mr_error_hint(err, "Leave it out: every table with a format has it, hidden.");
    }
    input->schema = mr_columns_add(&plan->arena, schema, (mr_field){ "_metadata", &metadata_type });
    input->visible_count = schema->field_count;
    return true;
}

static bool choose_debezium(mr_plan *plan, mr_message_decoder *decoder, mr_input *input, mr_error *err)
{
    if (!(decoder->debezium = mr_debezium_create(plan, input->table, err)) ||
        !add_metadata(plan, input, input->table->declared, err))
        return false;
    input->mark_column = input->schema->field_count;
    input->schema = mr_columns_add(&plan->arena, input->schema, (mr_field){ "_change_mark", &mr_type_binary });
    return true;
}

static bool choose_format(mr_plan *plan, mr_message_decoder *decoder, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    if (mr_is_debezium(table))
        return choose_debezium(plan, decoder, input, err);
    const mr_type *schema = plan_values(plan, decoder, table, err);
    if (!schema || !plan_key(plan, decoder, table, schema, err) || !add_metadata(plan, input, schema, err))
        return false;
    decoder->is_plain_format = true;
    for (uint32_t i = 0; table->declared && table->not_null && i < schema->field_count; i++)
        decoder->has_not_null |= table->not_null[i];
    const char *tombstones = mr_option_text(table, "tombstones", table->primary_key_count ? "pass" : "skip");
    decoder->pass_tombstones = strcasecmp(tombstones, "pass") == 0;
    return decoder->pass_tombstones || !table->primary_key_count ||
           mr_option_refuse(table, "tombstones", "cannot be 'skip': with a PRIMARY KEY, a tombstone deletes a row",
                            err);
}

const mr_message_decoder *mr_message_decoder_create(mr_plan *plan, mr_input *input, mr_error *err)
{
    mr_message_decoder *decoder = MR_ARENA_NEW(&plan->arena, mr_message_decoder);
    decoder->input = input;
    bool formatted = mr_option_find(input->table, "format");
    return (formatted ? choose_format : choose_parts)(plan, decoder, input, err) ? decoder : NULL;
}

void mr_message_decoder_expect_gaps(const mr_message_decoder *decoder)
{
    if (decoder->json)
        decoder->codec->json.missing->only_misspelt = true;
    if (decoder->debezium)
        mr_debezium_expect_gaps(decoder->debezium);
}

static bool reads_from(const mr_message_decoder *decoder, int first_part)
{
    const mr_input *input = decoder->input;
    if (!decoder->part_of)
        return !input->live || input->live[input->visible_count] || input->table->primary_key_count;
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        if (decoder->part_of[i] >= first_part && (!input->live || input->live[i]))
            return true;
    return false;
}

static bool needs_metadata(const mr_message_decoder *decoder)
{
    return reads_from(decoder, TOPIC);
}

bool mr_message_needs_headers(const mr_message_decoder *decoder)
{
    return decoder->needs_headers || reads_from(decoder, HEADERS);
}

static mr_value bytes_or_null(mr_bytes bytes)
{
    return (mr_value){ .bytes = bytes, .null = !bytes.data };
}

static mr_value headers_of(const mr_message *message, mr_arena *arena)
{
    size_t count = message->header_count;
    if (!count)
        return MR_NULL;
    mr_value *headers = mr_values_alloc(arena, count * 3), *fields = headers + count;
    for (size_t i = 0; i < count; i++, fields += 2) {
        fields[0] = MR_TEXT(message->headers[i].name);
        fields[1] = bytes_or_null(message->headers[i].value);
        headers[i] = MR_LIST(fields, 2);
    }
    return MR_LIST(headers, count);
}

static void read_parts(const mr_message *message, mr_arena *arena, mr_value *out)
{
    out[KEY] = bytes_or_null(message->key);
    out[VALUE] = bytes_or_null(message->value);
    out[TOPIC] = bytes_or_null(message->topic);
    out[PARTITION] = MR_INTEGER(message->partition);
    out[OFFSET] = MR_INTEGER(message->offset);
    out[TIMESTAMP] = MR_INTEGER(message->timestamp_us);
    out[TIMESTAMP_TYPE] = MR_INTEGER(message->timestamp_type);
    out[HEADERS] = headers_of(message, arena);
    out[TOMBSTONE] = MR_INTEGER(!message->value.data);
}

static mr_read read_next_of_batch(const mr_json_rows *rows, const mr_json_decoder *json, mr_message *message,
                                  mr_bytes text, mr_arena *arena, mr_record *record, mr_error *err)
{
    record->raw = mr_json_batch_next(json, text, arena, &message->next_row);
    if (!record->raw.size)
        return MR_READ_SKIPPED;
    record->row = mr_json_rows_read(rows, json, record->raw, arena, err);
    return record->row ? MR_READ_ROW : MR_READ_BAD;
}

/* The value is tried as one object first, since most values are one. */
static mr_read read_json(const mr_message_decoder *decoder, mr_message *message, mr_arena *arena, mr_record *record,
                         mr_error *err)
{
    const mr_json_rows *rows = &decoder->codec->json;
    const mr_json_decoder *json = decoder->json;
    mr_bytes text = message->value;
    if (MR_UNLIKELY((uint8_t)*text.data <= 1)) {
        text = mr_json_unframed(text);
        mr_read found =
            decoder->subject ? mr_deserializer_find_json(decoder->subject, message, &json, err) : MR_READ_ROW;
        if (found != MR_READ_ROW)
            return found;
    }
    if (MR_LIKELY(!message->next_row && (record->row = mr_json_rows_read(rows, json, text, arena, err))))
        return MR_READ_ROW;
    if (message->next_row || mr_json_is_batch(json, text, arena, err))
        return read_next_of_batch(rows, json, message, text, arena, record, err);
    if (mr_json_rows_is_tombstone(rows, text, arena)) {
        message->value = (mr_bytes){ 0 };
        return MR_READ_ROW;
    }
    if (text.size < message->value.size && (!text.size || text.data[0] != '{'))
        mr_error_hint(err, "The record starts with a schema registry's header. If its schema is not a JSON Schema, set "
                           "'format' to 'avro' or 'protobuf', with 'schemaRegistryAddress'.");
    return MR_READ_BAD;
}

/* Leaves the value null if the message turns out to be a tombstone. */
static mr_read read_value(const mr_message_decoder *decoder, mr_message *message, mr_arena *arena, mr_record *record,
                          mr_error *err)
{
    if (decoder->json && message->value.size)
        return read_json(decoder, message, arena, record, err);
    if (decoder->binary)
        return mr_deserialize(decoder->binary, message, arena, &record->row, err);
    record->row = mr_codec_decode(decoder->codec, message->value, arena, err);
    return record->row ? MR_READ_ROW : MR_READ_BAD;
}

static mr_read complete_row(const mr_message_decoder *decoder, const mr_message *message, mr_arena *arena,
                            mr_value *row, mr_error *err)
{
    mr_read outcome = decoder->key ? mr_key_reader_fill(decoder->key, message, arena, row, err) : MR_READ_ROW;
    if (outcome == MR_READ_ROW && decoder->has_not_null && message->value.data &&
        !mr_row_check_not_null(decoder->input->table, row, err))
        return MR_READ_BAD;
    return outcome;
}

static mr_value mark_of(const mr_debezium_change *change, mr_arena *arena)
{
    if (!change->is_delete && !change->unchanged.data)
        return MR_NULL;
    mr_buf mark = { .arena = arena };
    mr_buf_byte(&mark, change->is_delete ? MR_MARK_DELETE : MR_MARK_KEEP);
    mr_buf_append(&mark, change->unchanged.data, change->unchanged.size);
    return MR_TEXT(mr_buf_bytes(&mark));
}

static __attribute__((noinline)) mr_read read_change(const mr_message_decoder *decoder, mr_message *message,
                                                     mr_arena *arena, mr_value *row, bool *is_part, mr_error *err)
{
    mr_debezium_change change;
    *is_part = message->next_row;
    mr_read outcome = mr_debezium_read(decoder->debezium, message, arena, row, &change, err);
    *is_part |= message->next_row != 0;
    if (outcome != MR_READ_ROW)
        return outcome;
    mr_value *metadata = mr_values_alloc(arena, PART_COUNT);
    read_parts(message, arena, metadata);
    metadata[TOMBSTONE] = MR_INTEGER(change.is_delete);
    row[decoder->input->visible_count] = MR_LIST(metadata, PART_COUNT);
    row[decoder->input->mark_column] = mark_of(&change, arena);
    return MR_READ_ROW;
}

mr_read mr_message_decode(const mr_message_decoder *decoder, mr_message *message, mr_arena *arena, mr_record *record,
                          mr_error *err)
{
    uint32_t count = decoder->input->schema->field_count;
    mr_value *row = mr_values_alloc(arena, count);
    record->row = row;
    record->raw = message->value;
    if (!decoder->is_plain_format) {
        if (decoder->debezium)
            return read_change(decoder, message, arena, row, &record->is_part, err);
        mr_value all[PART_COUNT];
        read_parts(message, arena, all);
        for (uint32_t i = 0; i < count; i++)
            row[i] = all[decoder->part_of[i]];
        return MR_READ_ROW;
    }
    size_t this_row = message->next_row;
    mr_read outcome = message->value.data ? read_value(decoder, message, arena, record, err) : MR_READ_ROW;
    if (MR_UNLIKELY(outcome != MR_READ_ROW))
        return outcome;
    if (message->value.data) {
        memcpy(row, record->row, (count - 1) * sizeof *row);
    } else if (decoder->pass_tombstones) {
        for (uint32_t i = 0; i < count; i++)
            row[i] = MR_NULL;
    } else {
        return MR_READ_SKIPPED;
    }
    record->row = row;
    if ((decoder->key || decoder->has_not_null) &&
        (outcome = complete_row(decoder, message, arena, row, err)) != MR_READ_ROW) {
        if (outcome == MR_READ_EMPTY)
            message->next_row = this_row;
        return outcome;
    }
    row[count - 1] = MR_NULL;
    if (needs_metadata(decoder)) {
        mr_value *metadata = mr_values_alloc(arena, PART_COUNT);
        read_parts(message, arena, metadata);
        row[count - 1] = MR_LIST(metadata, PART_COUNT);
    }
    return MR_READ_ROW;
}
