/* connectors/formats/key_reader.c: a message's key to columns. */

#include "base/encoding.h"
#include "connectors/formats/key.h"
#include "expr/convert.h"
#include "expr/json/connect.h"
#include "expr/json/scalar.h"
#include "expr/json/scan.h"
#include "expr/json/shape.h"

/* One way to read a JSON key, with the decoders for the Kafka Connect schemas that such keys have come with. */
typedef struct {
    const mr_json_decoder *decoder;
    mr_connect_schemas *schemas;
} json_layout;

struct mr_key_reader {
    mr_key_layout key;
    const mr_type *only; /* The column's type, if there is one column. */
    json_layout object, bare;
    const mr_deserializer *deserializer;
};

static json_layout json_layout_of(mr_arena *arena, const mr_type *type, const mr_json_options *options)
{
    const mr_json_decoder *decoder = mr_json_decoder_create(arena, type, options);
    return (json_layout){ decoder, mr_connect_schemas_create(arena, decoder) };
}

const mr_key_reader *mr_key_reader_create(mr_plan *plan, const mr_key_layout *key, mr_error *err)
{
    mr_key_reader *self = MR_ARENA_NEW(&plan->arena, mr_key_reader);
    *self = (mr_key_reader){ *key, key->columns.count == 1 ? key->type->fields[0].type : NULL };
    if (key->format == MR_KEY_AVRO || key->format == MR_KEY_PROTOBUF) {
        mr_serde serde = { key->table, &mr_message_key,
                           key->format == MR_KEY_AVRO ? MR_FORMAT_AVRO : MR_FORMAT_PROTOBUF };
        const mr_type *columns = key->type;
        return (self->deserializer = mr_deserializer_create(plan, &serde, &columns, err)) ? self : NULL;
    }
    mr_json_options options = { .strict = true, .zone = key->table->session->zone };
    if (key->format == MR_KEY_JSON && !mr_codec_json_options(plan, key->table, true, &options, err))
        return NULL;
    self->object = json_layout_of(&plan->arena, key->type, &options);
    if (self->only)
        self->bare = json_layout_of(&plan->arena, self->only, &options);
    return self;
}

/* An object holds the columns by name, unless it is itself the value of the only one. */
static bool is_bare(const mr_key_reader *self, mr_bytes text, mr_arena *arena)
{
    mr_json_scan scan = mr_json_scan_of(text, 0, arena);
    mr_json_token token;
    mr_bytes name;
    if (!self->only || !mr_json_read_token(&scan, &token) || token.kind != MR_JSON_OBJECT)
        return self->only;
    return self->only->kind >= MR_VARIANT && self->only->kind != MR_ARRAY &&
           !(mr_json_next_member(&scan, 0, &name) && mr_names_match(name, mr_bytes_of(self->key.type->fields[0].name)));
}

static bool read_json(const mr_key_reader *self, mr_bytes text, mr_arena *arena, mr_value *out, mr_error *err)
{
    mr_connect_envelope envelope;
    bool is_wrapped = mr_connect_schemas_find(self->object.schemas, text, arena, &envelope);
    mr_bytes payload = is_wrapped ? envelope.payload : text;
    bool bare = is_bare(self, payload, arena);
    const json_layout *layout = bare ? &self->bare : &self->object;
    const mr_json_decoder *decoder = layout->decoder;
    /* An envelope's decoder belongs to the schemas that it was looked up in, so a bare key is looked up again. */
    if (is_wrapped && (!bare || mr_connect_schemas_find(layout->schemas, text, arena, &envelope)))
        decoder = mr_connect_schemas_decoder(layout->schemas, &envelope, arena);
    mr_value read;
    if (!mr_json_decode(decoder, payload, arena, &read, err))
        return false;
    bool has_any = false;
    for (uint32_t i = 0; i < self->key.columns.count; i++) {
        out[i] = bare || read.null ? read : read.list.items[i];
        has_any |= !out[i].null;
    }
    return has_any ||
           mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "it has no value for \"%s\"", self->key.type->fields[0].name);
}

static bool is_utf8(mr_bytes text)
{
    return mr_scalar_read_strictly(NULL, &mr_type_string, text, NULL, &(mr_value){ 0 });
}

static bool read_string(const mr_key_reader *self, mr_bytes text, mr_arena *arena, mr_value *out, mr_error *err)
{
    *out = MR_TEXT(text);
    if (self->only->kind == MR_BINARY ||
        (self->only->kind == MR_STRING ? is_utf8(text)
                                       : mr_value_parse(text, self->only, self->key.table->session->zone, out)))
        return true;
    return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "it is not the text of a value of %s",
                        mr_type_sql(arena, self->only));
}

static bool read_integer(const mr_key_reader *self, mr_bytes bytes, mr_arena *arena, mr_value *out, mr_error *err)
{
    size_t size = self->key.format == MR_KEY_LONG ? sizeof(int64_t) : sizeof(int32_t);
    if (bytes.size != size)
        return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "its size is %zu, and not %zu bytes", bytes.size, size);
    uint64_t bits = (signed char)bytes.data[0] < 0 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | (uint8_t)bytes.data[i];
    *out = MR_INTEGER((int64_t)bits);
    return mr_integer_fits(out->integer, self->only) ||
           mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "it does not fit %s", mr_type_sql(arena, self->only));
}

/* Java's UUIDSerializer writes the text, and other producers the 16 bytes. Either gives the text in lower case. */
static bool read_uuid(mr_bytes bytes, mr_arena *arena, mr_value *out, mr_error *err)
{
    if (bytes.size != MR_UUID_BYTES && !mr_is_uuid(bytes))
        return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "it is not a UUID");
    *out = MR_TEXT(bytes.size == MR_UUID_BYTES ? mr_uuid_format(arena, bytes.data)
                                               : mr_bytes_of(mr_lower_case(mr_arena_string(arena, bytes))));
    return true;
}

static bool is_enclosed(mr_bytes text, const char *opening, char closing)
{
    size_t size = strlen(opening);
    return text.size > size && memcmp(text.data, opening, size) == 0 && text.data[text.size - 1] == closing;
}

/* Says what kind of key this plainly is, and what to do about it. NULL if it may be text. */
static const char *recognize(const mr_key_reader *self, mr_bytes key, const char **hint)
{
    bool is_binary = !is_utf8(key);
    for (size_t i = 0; i < key.size; i++)
        is_binary |= !key.data[i] || (i == 0 && (uint8_t)key.data[i] < ' ' && key.data[i] != '\t');
    for (size_t i = 0; self->only && mr_type_is_integer(self->only) && i < key.size; i++)
        is_binary |= (uint8_t)key.data[i] < '\t';
    if (is_binary) {
        bool is_number = (key.size == sizeof(int64_t) || key.size == sizeof(int32_t)) && self->only &&
                         mr_type_is_integer(self->only);
        bool is_framed = !is_number && key.size > 5 && !key.data[0];
        *hint = is_number && key.size == sizeof(int64_t) ? "Set the option 'keyFormat' = 'long'."
                : is_number                              ? "Set the option 'keyFormat' = 'int'."
                : is_framed
                    ? "Set the option 'keyFormat' to 'avro', 'protobuf' or 'json', with 'schemaRegistryAddress'."
                    : "Set the option 'keyFormat' to 'avro', 'protobuf', 'long', 'int' or 'uuid'.";
        return is_framed ? "starts as a schema registry's header does" : "is binary";
    }
    if (is_enclosed(key, "\"", '"')) {
        *hint = "Set the option 'keyFormat' = 'json'; or 'string', if the quotes are part of the key.";
        return "is in quotes, as a JSON string is";
    }
    *hint = "Give the connector JsonConverter as its key.converter, and set the option 'keyFormat' = 'json'. With "
            "'string', the key is taken as it stands.";
    return is_enclosed(key, "Struct{", '}') ? "is a Kafka Connect struct, printed by StringConverter" : NULL;
}

static bool is_json(mr_bytes text, mr_arena *arena)
{
    mr_json_scan scan = mr_json_scan_of(text, 0, arena);
    return mr_json_skip_value(&scan) && mr_json_expect_end(&scan);
}

static bool read_plainly(const mr_key_reader *self, mr_bytes key, mr_arena *arena, mr_value *out, mr_error *err)
{
    switch (self->key.format) {
    case MR_KEY_STRING:
        return read_string(self, key, arena, out, err);
    case MR_KEY_JSON:
        return read_json(self, mr_json_unframed(key), arena, out, err);
    case MR_KEY_UUID:
        return read_uuid(key, arena, out, err);
    case MR_KEY_TEXT:
        if (!self->only || self->only->kind >= MR_VARIANT || (is_enclosed(key, "{", '}') && is_json(key, arena)))
            return read_json(self, key, arena, out, err);
        return read_string(self, key, arena, out, err);
    default:
        return read_integer(self, key, arena, out, err);
    }
}

/* Every row of a lookup table would miss its joins, so there it stops the pipeline. */
static mr_read refuse_as_text(const mr_key_reader *self, const mr_message *message, const char *what, const char *hint,
                              mr_error *err)
{
    const mr_table *table = self->key.table;
    mr_error_set(err, table->primary_key_count ? MR_FAULT_EXTERNAL : MR_FAULT_RECORD, MR_NO_SPAN,
                 "cannot read column \"%s\" of table \"%s\" from a key that is not text",
                 self->key.type->fields[0].name, table->name);
    mr_error_cause(err, "The key at partition %" PRId32 ", offset %" PRId64 " %s.", message->partition, message->offset,
                   what);
    mr_error_hint(err, "%s", hint);
    return table->primary_key_count ? MR_READ_FAILED : MR_READ_BAD;
}

static mr_read read_key(const mr_key_reader *self, const mr_message *message, mr_arena *arena, const mr_value **out,
                        mr_error *err)
{
    if (self->deserializer)
        return mr_deserialize(self->deserializer, message, arena, out, err);
    bool is_guessed = self->key.format == MR_KEY_TEXT && !(self->only && self->only->kind == MR_BINARY);
    const char *hint, *what = is_guessed ? recognize(self, message->key, &hint) : NULL;
    if (what)
        return refuse_as_text(self, message, what, hint, err);
    mr_value *values = mr_values_alloc(arena, self->key.columns.count);
    *out = values;
    if (read_plainly(self, message->key, arena, values, err))
        return MR_READ_ROW;
    const char *why = mr_arena_string(arena, mr_bytes_of(err->what));
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the record's key cannot be read: %s", why);
    mr_error_hint(err, "Check the option 'keyFormat'.");
    return MR_READ_BAD;
}

mr_read mr_key_reader_fill(const mr_key_reader *self, const mr_message *message, mr_arena *arena, mr_value *row,
                           mr_error *err)
{
    const mr_column_list *columns = &self->key.columns;
    bool is_needed = false;
    for (uint32_t i = 0; i < columns->count; i++)
        is_needed |= row[columns->items[i]].null;
    if (!is_needed || !message->key.data)
        return MR_READ_ROW;
    const mr_value *values = NULL;
    mr_read outcome = read_key(self, message, arena, &values, err);
    for (uint32_t i = 0; outcome == MR_READ_ROW && i < columns->count; i++)
        if (row[columns->items[i]].null)
            row[columns->items[i]] = values[i];
    /* A tombstone also deletes the rows that came with the same bytes as their key, which needs no format. */
    return !message->value.data && self->key.format == MR_KEY_TEXT ? MR_READ_ROW : outcome;
}
