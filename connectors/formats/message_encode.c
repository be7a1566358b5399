/* connectors/formats/message_encode.c: rows to messages. */
#include "connectors/formats/debezium.h"
#include "connectors/formats/key.h"
#include "connectors/upserts.h"

enum { KEY, VALUE, TOPIC, PARTITION, TIMESTAMP, HEADERS, TOMBSTONE, PART_COUNT };
enum { USUAL_VALUE_BYTES = 500 };

struct mr_message_encoder {
    const mr_type *schema;
    /* The table has a format, and so one of the next three. Otherwise the rows have Spark's columns. */
    bool formatted;
    const mr_codec *codec;
    mr_json_serializer *json; /* With a registry. */
    mr_serializer *binary;
    int metadata;         /* The index of the _metadata column, or -1. */
    int part[PART_COUNT]; /* Fields of the metadata or, with no format, of the row; or -1. */
    mr_key_writer *key;   /* If the key comes from columns. */
    uint32_t first_key_column;
    const mr_output *upserts; /* The output, in upsert mode. */
};

static bool is_bytes(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_BINARY || type->kind == MR_VOID;
}

static bool is_headers(const mr_type *type)
{
    const mr_type *header = type->kind == MR_ARRAY ? type->element : NULL;
    return header && header->kind == MR_STRUCT && header->field_count == 2 && is_bytes(header->fields[0].type) &&
           is_bytes(header->fields[1].type);
}

static bool is_timestamp(const mr_type *type)
{
    return type->kind == MR_TIMESTAMP;
}

static bool is_boolean(const mr_type *type)
{
    return type->kind == MR_BOOLEAN;
}

static const struct {
    const char *name, *wanted;
    bool (*accepts)(const mr_type *type);
} parts[PART_COUNT] = {
    { "key", "a STRING or BINARY", is_bytes },
    { "value", "a STRING or BINARY", is_bytes },
    { "topic", "a STRING", is_bytes },
    { "partition", "an INT", mr_type_is_integer },
    { "timestamp", "a TIMESTAMP", is_timestamp },
    { "headers", "an ARRAY<STRUCT<key: STRING, value: BINARY>>", is_headers },
    { "tombstone", "a BOOLEAN", is_boolean },
};

static const mr_type *schema_without(mr_arena *arena, const mr_type *schema, int omitted)
{
    mr_field *fields = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < schema->field_count; i++)
        if ((int)i != omitted)
            MR_ARENA_PUSH(arena, fields, count, schema->fields[i]);
    return mr_type_struct(arena, fields, count);
}

static const mr_value *row_without(mr_arena *arena, const mr_type *schema, const mr_value *row, int omitted)
{
    if (omitted < 0 || (uint32_t)omitted == schema->field_count - 1)
        return row;
    mr_value *rest = mr_values_alloc(arena, schema->field_count - 1);
    memcpy(rest, row, omitted * sizeof *row);
    memcpy(rest + omitted, row + omitted + 1, (schema->field_count - 1 - omitted) * sizeof *row);
    return rest;
}

static bool find_parts(mr_plan *plan, mr_message_encoder *encoder, const mr_table *table, const mr_type *holder,
                       mr_error *err)
{
    for (int i = 0; i < PART_COUNT; i++) {
        /* Spark's sink takes no notice of the last two, and with a format the value comes from the columns. */
        bool unused = encoder->formatted ? i == VALUE : i == TIMESTAMP || i == TOMBSTONE;
        encoder->part[i] = holder && !unused ? mr_type_field_index(holder, parts[i].name) : -1;
        const mr_type *type = encoder->part[i] < 0 ? &mr_type_void : holder->fields[encoder->part[i]].type;
        if (type->kind != MR_VOID && !parts[i].accepts(type))
            return mr_error_set(err, MR_FAULT_USAGE, table->where, "\"%s%s\" of table \"%s\" must be %s, but is %s",
                                encoder->formatted ? "_metadata." : "", parts[i].name, table->name, parts[i].wanted,
                                mr_type_sql(&plan->arena, type));
    }
    if (encoder->formatted || encoder->part[VALUE] >= 0)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" has no format, so it needs a column \"value\"",
                 table->name);
    return mr_error_hint(err, "Add the option 'format' = 'json', or select to_json(struct(*)) AS value.");
}

/* A key that the query gives wins over a PRIMARY KEY, but not over an option. */
static bool plan_key(mr_plan *plan, mr_message_encoder *encoder, const mr_table *table, mr_error *err)
{
    if (!mr_option_find(table, "key") && !mr_option_find(table, "keyFormat") &&
        (!table->primary_key_count || (!encoder->upserts && (!encoder->formatted || encoder->part[KEY] >= 0))))
        return true;
    mr_key_layout key;
    if (!mr_key_layout_of(plan, table, encoder->schema, &key, err))
        return false;
    encoder->first_key_column = key.columns.items[0];
    return (encoder->key = mr_key_writer_create(plan, &key, err));
}

static bool plan_values(mr_plan *plan, mr_message_encoder *encoder, const mr_table *table, mr_error *err)
{
    const mr_type *columns = schema_without(&plan->arena, encoder->schema, encoder->metadata);
    bool has_declared = table->declared && table->declared->field_count == columns->field_count;
    mr_serde serde = { table, &mr_message_value, mr_format_of(table), has_declared ? table->not_null : NULL };
    mr_json_options options = { 0 };
    if (serde.format >= MR_FORMAT_AVRO)
        return (encoder->binary = mr_serializer_create(plan, &serde, columns, err));
    if (serde.format == MR_FORMAT_JSON && mr_registry_is_given(table))
        return mr_codec_json_options(plan, table, false, &options, err) &&
               (encoder->json = mr_json_serializer_create(plan, &serde, columns, &options, err));
    return (encoder->codec = mr_codec_for_writing(plan, table, columns, serde.format, false, err));
}

/* All of a key's messages must reach one partition, and only the result may say which are tombstones. */
static bool plan_upserts(mr_plan *plan, mr_message_encoder *encoder, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    static const int chosen_by_key[] = { TOPIC, PARTITION, TOMBSTONE };
    for (size_t i = 0; i < MR_COUNT(chosen_by_key); i++) {
        int part = chosen_by_key[i];
        if (encoder->part[part] >= 0 && (part != TOPIC || !mr_option_find(table, "topic")))
            return mr_error_set(err, MR_FAULT_USAGE, table->where,
                                "rows of table \"%s\" cannot give \"%s%s\" in upsert mode", table->name,
                                encoder->formatted ? "_metadata." : "", parts[part].name);
    }
    if (!output->key_count && !encoder->formatted && encoder->part[KEY] >= 0) {
        output->key = mr_arena_copy(&plan->arena, &(uint32_t){ (uint32_t)encoder->part[KEY] }, sizeof(uint32_t));
        output->key_count = 1;
    }
    if (output->key_count)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, "outputMode"), "table \"%s\" needs a key in upsert mode",
                 table->name);
    return mr_error_hint(
        err, "Name the columns that tell the result's rows apart in the option 'key', or in a PRIMARY KEY.");
}

const mr_message_encoder *mr_message_encoder_create(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    if (mr_is_debezium(table)) {
        mr_option_refuse(table, "format", "is one that can only be read", err);
        mr_error_hint(err, "Write 'json' or 'avro', with 'outputMode' = 'upsert'.");
        return NULL;
    }
    const mr_type *holder = output->schema;
    mr_message_encoder *encoder = MR_ARENA_NEW(&plan->arena, mr_message_encoder);
    *encoder = (mr_message_encoder){ .schema = output->schema, .metadata = -1 };
    encoder->upserts = output->mode == MR_MODE_UPSERT ? output : NULL;
    if (mr_option_find(table, "format")) {
        encoder->formatted = true;
        encoder->metadata = mr_type_field_index(output->schema, "_metadata");
        holder = encoder->metadata < 0 ? NULL : output->schema->fields[encoder->metadata].type;
        if (holder && holder->kind != MR_STRUCT) {
            mr_error_set(err, MR_FAULT_USAGE, table->where, "\"_metadata\" of table \"%s\" must be a struct",
                         table->name);
            mr_error_hint(err, "Write named_struct('key', …, 'headers', …) AS _metadata.");
            return NULL;
        }
        if (!mr_serde_check_options(table, err) || !plan_values(plan, encoder, table, err))
            return NULL;
    }
    bool is_planned = find_parts(plan, encoder, table, holder, err) &&
                      (!encoder->upserts || plan_upserts(plan, encoder, output, err)) &&
                      plan_key(plan, encoder, table, err);
    return is_planned ? encoder : NULL;
}

bool mr_message_encoder_prepare(const mr_message_encoder *encoder, const _Atomic bool *stopping, mr_error *err)
{
    return (!encoder->key || mr_key_writer_prepare(encoder->key, stopping, err)) &&
           (!encoder->json || mr_json_serializer_prepare(encoder->json, stopping, err)) &&
           (!encoder->binary || mr_serializer_prepare(encoder->binary, stopping, err));
}

bool mr_message_may_name_topic(const mr_message_encoder *encoder)
{
    return encoder->part[TOPIC] >= 0;
}

static mr_bytes bytes_of(const mr_value *value)
{
    return value->null ? (mr_bytes){ 0 } : value->bytes.data ? value->bytes : MR_BYTES("");
}

static bool set_headers(const mr_value *list, mr_arena *arena, mr_message *out, mr_error *err)
{
    mr_header *headers = mr_arena_alloc(arena, list->list.count * sizeof *headers);
    for (size_t i = 0; i < list->list.count; i++) {
        const mr_value *header = &list->list.items[i];
        if (header->null || header->list.items[0].null)
            return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "a header needs a key that is not null");
        headers[i] = (mr_header){ bytes_of(&header->list.items[0]), bytes_of(&header->list.items[1]) };
    }
    out->headers = headers;
    out->header_count = list->list.count;
    return true;
}

static bool set_parts(const mr_message_encoder *encoder, const mr_value *holder, mr_arena *arena, mr_message *out,
                      bool *tombstone, mr_error *err)
{
    mr_value given[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++)
        given[i] = encoder->part[i] < 0 ? MR_NULL : holder[encoder->part[i]];
    out->key = bytes_of(&given[KEY]);
    out->value = bytes_of(&given[VALUE]);
    out->topic = bytes_of(&given[TOPIC]);
    *tombstone = !given[TOMBSTONE].null && given[TOMBSTONE].integer;
    if (!given[PARTITION].null) {
        if (given[PARTITION].integer < 0 || given[PARTITION].integer > INT32_MAX)
            return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "there can be no partition %" PRId64,
                                given[PARTITION].integer);
        out->partition = (int32_t)given[PARTITION].integer;
    }
    if (!given[TIMESTAMP].null) {
        out->timestamp_type = 0;
        out->timestamp_us = given[TIMESTAMP].integer;
    }
    return given[HEADERS].null || set_headers(&given[HEADERS], arena, out, err);
}

/* An initializer would compile to `rep stos`, which is slow for so few bytes. */
static void clear_message(mr_message *message)
{
    message->key = message->value = message->topic = (mr_bytes){ 0 };
    message->partition = message->timestamp_type = -1;
    message->offset = message->timestamp_us = 0;
    message->headers = NULL;
    message->header_count = message->next_row = 0;
}

bool mr_message_encode(const mr_message_encoder *encoder, const mr_value *row, mr_arena *arena, mr_message *out,
                       mr_error *err)
{
    const mr_value *holder = encoder->formatted ? NULL : row;
    bool tombstone = false;
    clear_message(out);
    if (encoder->metadata >= 0 && !row[encoder->metadata].null)
        holder = row[encoder->metadata].list.items;
    if (holder && !set_parts(encoder, holder, arena, out, &tombstone, err))
        return false;
    /* A tombstone's columns are null, so it keeps the key that it came with. */
    if (encoder->key && !(tombstone && out->key.data && row[encoder->first_key_column].null) &&
        !mr_key_writer_encode(encoder->key, row, arena, &out->key, err))
        return false;
    if (MR_UNLIKELY(encoder->upserts)) {
        /* The partitioner would scatter the rows of a null key, and so lose their order. */
        out->partition = out->key.data ? -1 : 0;
        if ((tombstone = mr_upsert_is_delete(encoder->upserts, row)))
            out->value = (mr_bytes){ 0 };
    }
    if (encoder->formatted && !tombstone) {
        mr_buf text = { .arena = arena };
        mr_buf_reserve(&text, USUAL_VALUE_BYTES);
        const mr_value *columns = row_without(arena, encoder->schema, row, encoder->metadata);
        if (encoder->codec)
            mr_codec_encode(encoder->codec, columns, arena, &text);
        else if (encoder->json ? !mr_json_serialize(encoder->json, columns, &text, err)
                               : !mr_serialize(encoder->binary, columns, arena, &text, err))
            return false;
        out->value = mr_buf_bytes(&text);
    }
    return true;
}
