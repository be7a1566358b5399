/* A field's default, from JSON to Avro's binary encoding. A reader then decodes it like any other value. */
#include "expr/avro/avro.h"
#include "expr/binary/wire.h"
#include "expr/convert.h"

typedef struct {
    mr_buf out;
    size_t steps; /* Defaults may use other defaults, and even themselves. */
} encoder;

/* Bytes are written as a string of the code points 0 to 255. */
static bool encode_bytes(encoder *e, const mr_avro_node *node, mr_bytes text)
{
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if ((uint8_t)text.data[i] > 0xc3)
            return false;
        size += (text.data[i] & 0xc0) != 0x80;
    }
    if (node->kind == MR_AVRO_BYTES)
        mr_zigzag_put(&e->out, (int64_t)size);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t first = (uint8_t)text.data[i];
        mr_buf_byte(&e->out, (char)(first < 0x80 ? first : first << 6 | (text.data[++i] & 0x3f)));
    }
    return node->kind == MR_AVRO_BYTES || size == node->count;
}

static void encode_text(encoder *e, mr_bytes text)
{
    mr_zigzag_put(&e->out, (int64_t)text.size);
    mr_buf_append(&e->out, text.data, text.size);
}

static bool encode_number(encoder *e, const mr_avro_node *node, const mr_json *json)
{
    mr_value number;
    bool is_real = mr_type_is_real(node->plain_type), is_single = node->kind == MR_AVRO_FLOAT;
    /* NaN and the infinities are strings. */
    if ((json->kind != MR_JSON_NUMBER && !(is_real && json->kind == MR_JSON_STRING)) ||
        !mr_value_parse(json->text, node->plain_type, NULL, &number))
        return false;
    if (is_real)
        mr_fixed_put(&e->out, is_single ? 4 : 8, mr_bits_of_real(number.real, is_single));
    else
        mr_zigzag_put(&e->out, number.integer);
    return true;
}

static bool encode(encoder *e, const mr_avro_node *node, const mr_json *json, uint32_t depth);

static bool encode_items(encoder *e, const mr_avro_node *node, const mr_json *json, uint32_t depth)
{
    if (json->count)
        mr_zigzag_put(&e->out, (int64_t)json->count);
    for (size_t i = 0; i < json->count; i++) {
        if (node->kind == MR_AVRO_MAP)
            encode_text(e, json->items[i].name);
        if (!encode(e, node->items[0], &json->items[i], depth + 1))
            return false;
    }
    mr_buf_byte(&e->out, 0);
    return true;
}

static bool encode_fields(encoder *e, const mr_avro_node *node, const mr_json *json, uint32_t depth)
{
    for (size_t i = 0; i < node->count; i++) {
        const mr_json *given = mr_json_member(json, node->fields[i].name);
        if (!encode(e, node->items[i], given ? given : node->fields[i].otherwise, depth + 1))
            return false;
    }
    return true;
}

/* The default belongs to the first branch that it fits. */
static bool encode_union(encoder *e, const mr_avro_node *node, const mr_json *json, uint32_t depth)
{
    size_t start = e->out.size;
    for (size_t i = 0; i < node->count; i++) {
        e->out.size = start;
        mr_zigzag_put(&e->out, (int64_t)i);
        if (encode(e, node->items[i], json, depth + 1))
            return true;
    }
    return false;
}

static bool encode(encoder *e, const mr_avro_node *node, const mr_json *json, uint32_t depth)
{
    if (!json || depth > MR_TYPE_DEPTH_MAX || ++e->steps > MR_SCHEMA_FIELDS_MAX || e->out.size > MR_SCHEMA_BYTES_MAX)
        return false;
    bool is_text = json->kind == MR_JSON_STRING;
    switch (node->kind) {
    case MR_AVRO_NULL:
        return json->kind == MR_JSON_NULL;
    case MR_AVRO_BOOLEAN:
        mr_buf_byte(&e->out, (char)mr_bytes_equal(json->text, MR_BYTES("true")));
        return json->kind == MR_JSON_BOOLEAN;
    case MR_AVRO_BYTES:
    case MR_AVRO_FIXED:
        return is_text && encode_bytes(e, node, json->text);
    case MR_AVRO_STRING:
        encode_text(e, json->text);
        return is_text;
    case MR_AVRO_ENUM: {
        int symbol = is_text ? mr_name_index_exact(&node->names, json->text.data) : -1;
        mr_zigzag_put(&e->out, symbol);
        return symbol >= 0;
    }
    case MR_AVRO_ARRAY:
        return json->kind == MR_JSON_ARRAY && encode_items(e, node, json, depth);
    case MR_AVRO_MAP:
        return json->kind == MR_JSON_OBJECT && encode_items(e, node, json, depth);
    case MR_AVRO_RECORD:
        return json->kind == MR_JSON_OBJECT && encode_fields(e, node, json, depth);
    case MR_AVRO_UNION:
        return encode_union(e, node, json, depth);
    default:
        return encode_number(e, node, json);
    }
}

bool mr_avro_encode_default(const mr_avro_node *record, size_t field, mr_arena *arena, mr_bytes *out)
{
    encoder e = { .out.arena = arena };
    bool is_valid = encode(&e, record->items[field], record->fields[field].otherwise, 0);
    *out = (mr_bytes){ mr_buf_string(&e.out), e.out.size };
    return is_valid;
}
