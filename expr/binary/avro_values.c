/* Avro's binary encoding, both ways. */
#include "expr/binary/avro.h"
#include "expr/binary/wire.h"
#include "expr/decimal.h"

typedef unsigned __int128 uint128;

static bool refuse(mr_decoding *in, const char *name, const char *flaw)
{
    return mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN,
                        "the record does not match its Avro schema: field \"%s\" %s", name, flaw);
}

static bool take_number(mr_decoding *in, const char *name, int64_t *out)
{
    return mr_zigzag_take(&in->rest, out) || refuse(in, name, "is cut short");
}

static bool take_bytes(mr_decoding *in, const char *name, int64_t size, mr_value *out)
{
    out->null = false;
    return (size >= 0 || take_number(in, name, &size)) &&
           (mr_bytes_read(&in->rest, (uint64_t)size, &out->bytes) || refuse(in, name, "is longer than the record"));
}

static bool as_decimal(const mr_type *type, mr_value *value)
{
    mr_bytes bytes = value->bytes;
    uint128 bits = bytes.size && (bytes.data[0] & 0x80) ? ~(uint128)0 : 0;
    for (size_t i = 0; i < bytes.size; i++) {
        if ((mr_int128)(bits << 8) >> 8 != (mr_int128)bits)
            return false;
        bits = bits << 8 | (uint8_t)bytes.data[i];
    }
    mr_int128 limit = mr_decimal_power_of_ten(type->precision);
    value->decimal = (mr_int128)bits;
    return value->decimal < limit && value->decimal > -limit;
}

static bool decode(const mr_avro_node *node, const char *name, mr_decoding *in, mr_value *out);

static bool decode_blocks(const mr_avro_node *node, const char *name, mr_decoding *in, mr_value *out)
{
    size_t width = node->kind == MR_AVRO_MAP ? 2 : 1, count = 0, room = 0;
    mr_value *items = NULL;
    for (int64_t block, size; take_number(in, name, &block);) {
        if (block == 0) {
            *out = MR_LIST(items, count);
            return true;
        }
        if (block < -MR_VALUE_ITEMS_MAX || block > MR_VALUE_ITEMS_MAX ||
            count + (size_t)imaxabs(block) > MR_VALUE_ITEMS_MAX)
            return refuse(in, name, "has too many items");
        size_t end = count + (size_t)imaxabs(block);
        if (block < 0 && !take_number(in, name, &size))
            return false;
        if (end > room) {
            mr_value *larger = mr_decoding_values(in, (room = MR_MAX(end, 2 * room)) * width);
            if (!larger)
                return false;
            mr_copy(larger, items, count * width * sizeof *items);
            items = larger;
        }
        for (; count < end; count++)
            if ((width == 2 && !take_bytes(in, name, -1, &items[2 * count])) ||
                !decode(node->items[0], name, in, &items[(count + 1) * width - 1]))
                return false;
    }
    return false;
}

static bool decode_choice(const mr_avro_node *node, const char *name, mr_decoding *in, mr_value *out)
{
    int64_t index;
    if (!take_number(in, name, &index))
        return false;
    if ((uint64_t)index >= node->count)
        return refuse(in, name, "picks a choice that it does not have");
    if (node->kind == MR_AVRO_ENUM) {
        *out = MR_TEXT(node->symbols[index]);
        return true;
    }
    if (!node->has_members || index == node->null_branch)
        return decode(node->items[index], name, in, out);
    mr_value *members = mr_decoding_values(in, node->type->field_count);
    for (uint32_t i = 0; members && i < node->type->field_count; i++)
        members[i] = MR_NULL;
    *out = MR_LIST(members, node->type->field_count);
    return members && decode(node->items[index], name, in,
                             &members[index - (node->null_branch >= 0 && index > node->null_branch)]);
}

static bool decode(const mr_avro_node *node, const char *name, mr_decoding *in, mr_value *out)
{
    uint64_t bits = 0;
    out->null = node->kind == MR_AVRO_NULL;
    switch (node->kind) {
    case MR_AVRO_NULL:
        return true;
    case MR_AVRO_BOOLEAN:
        out->integer = mr_fixed_take(&in->rest, 1, &bits) ? (int64_t)bits : 2;
        return out->integer < 2 || refuse(in, name, "is no boolean");
    case MR_AVRO_INT:
        return take_number(in, name, &out->integer) &&
               (out->integer == (int32_t)out->integer || refuse(in, name, "is too large"));
    case MR_AVRO_LONG:
        return take_number(in, name, &out->integer) &&
               (!__builtin_mul_overflow(out->integer, node->factor, &out->integer) || refuse(in, name, "is too large"));
    case MR_AVRO_FLOAT:
    case MR_AVRO_DOUBLE:
        if (!mr_fixed_take(&in->rest, node->kind == MR_AVRO_FLOAT ? 4 : 8, &bits))
            return refuse(in, name, "is cut short");
        out->real = mr_real_of_bits(bits, node->kind == MR_AVRO_FLOAT);
        return true;
    case MR_AVRO_BYTES:
    case MR_AVRO_STRING:
    case MR_AVRO_FIXED:
        return take_bytes(in, name, node->kind == MR_AVRO_FIXED ? (int64_t)node->count : -1, out) &&
               (node->type->kind != MR_DECIMAL || as_decimal(node->type, out) ||
                refuse(in, name, "has too many digits"));
    case MR_AVRO_ENUM:
    case MR_AVRO_UNION:
        return decode_choice(node, name, in, out);
    case MR_AVRO_ARRAY:
    case MR_AVRO_MAP:
        return decode_blocks(node, name, in, out);
    case MR_AVRO_RECORD:
        break;
    }
    mr_value *fields = mr_decoding_values(in, node->count);
    *out = MR_LIST(fields, node->count);
    for (size_t i = 0; fields && i < node->count; i++)
        if (!decode(node->items[i], node->type->fields[i].name, in, &fields[i]))
            return false;
    return fields;
}

bool mr_avro_decode(const mr_schema *schema, mr_decoding *in, mr_value *out)
{
    return decode(schema->root, "value", in, out);
}

typedef struct {
    mr_buf *out;
    mr_error *err;
} encoding;

static bool misfit(const encoding *e, const char *name, const char *flaw)
{
    return mr_error_set(e->err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" does not fit its Avro schema: %s", name,
                        flaw);
}

static void put_sized(mr_buf *out, mr_bytes bytes)
{
    mr_zigzag_put(out, (int64_t)bytes.size);
    mr_buf_append(out, bytes.data, bytes.size);
}

static bool encode_bytes(const encoding *e, const mr_avro_node *node, const char *name, const mr_value *value)
{
    bool is_decimal = node->type->kind == MR_DECIMAL, is_fixed = node->kind == MR_AVRO_FIXED;
    size_t size = is_decimal ? 1 : value->bytes.size;
    while (is_decimal && size < sizeof(mr_int128) && (uint128)((value->decimal >> (8 * size - 1)) + 1) > 1)
        size++;
    if (is_fixed && (is_decimal ? size > node->count : size != node->count))
        return misfit(e, name, "it has the wrong size");
    if (!is_fixed)
        mr_zigzag_put(e->out, (int64_t)size);
    if (!is_decimal)
        mr_buf_append(e->out, value->bytes.data, size);
    for (size_t i = is_fixed ? node->count : size; is_decimal && i-- > 0;)
        mr_buf_byte(e->out, (char)(value->decimal >> MR_MIN(8 * i, 127)));
    return true;
}

static bool encode(const encoding *e, const mr_avro_node *node, const char *name, const mr_value *value);

static bool encode_union(const encoding *e, const mr_avro_node *node, const char *name, const mr_value *value)
{
    for (size_t i = 0, member = 0; !value->null && i < node->count; i++) {
        if ((int)i == node->null_branch)
            continue;
        const mr_value *inner = node->has_members ? &value->list.items[member++] : value;
        if (node->has_members ? !inner->null : node->items[i]->type->kind == node->type->kind) {
            mr_zigzag_put(e->out, (int64_t)i);
            return encode(e, node->items[i], name, inner);
        }
    }
    mr_zigzag_put(e->out, node->null_branch);
    return node->null_branch >= 0 || misfit(e, name, "it is null");
}

static bool encode_items(const encoding *e, const mr_avro_node *node, const char *name, const mr_value *value)
{
    const mr_value *item = value->list.items;
    bool is_record = node->kind == MR_AVRO_RECORD;
    if (!is_record && value->list.count)
        mr_zigzag_put(e->out, (int64_t)value->list.count);
    for (size_t i = 0; i < value->list.count; i++) {
        if (node->kind == MR_AVRO_MAP)
            put_sized(e->out, item++->bytes);
        if (!encode(e, node->items[is_record ? i : 0], is_record ? node->type->fields[i].name : name, item++))
            return false;
    }
    if (!is_record)
        mr_buf_byte(e->out, 0);
    return true;
}

static bool encode(const encoding *e, const mr_avro_node *node, const char *name, const mr_value *value)
{
    if (value->null && node->kind != MR_AVRO_UNION && node->kind != MR_AVRO_NULL)
        return misfit(e, name, "it is null");
    switch (node->kind) {
    case MR_AVRO_NULL:
        return true;
    case MR_AVRO_BOOLEAN:
        mr_buf_byte(e->out, (char)value->integer);
        return true;
    case MR_AVRO_INT:
    case MR_AVRO_LONG:
        mr_zigzag_put(e->out, mr_floor_div(value->integer, node->factor));
        return true;
    case MR_AVRO_FLOAT:
    case MR_AVRO_DOUBLE:
        mr_fixed_put(e->out, node->kind == MR_AVRO_FLOAT ? 4 : 8,
                     mr_bits_of_real(value->real, node->kind == MR_AVRO_FLOAT));
        return true;
    case MR_AVRO_BYTES:
    case MR_AVRO_STRING:
    case MR_AVRO_FIXED:
        return encode_bytes(e, node, name, value);
    case MR_AVRO_ENUM:
        for (size_t i = 0; i < node->count; i++) {
            if (mr_bytes_equal(node->symbols[i], value->bytes)) {
                mr_zigzag_put(e->out, (int64_t)i);
                return true;
            }
        }
        return misfit(e, name, "it is none of the enum's symbols");
    case MR_AVRO_UNION:
        return encode_union(e, node, name, value);
    default:
        return encode_items(e, node, name, value);
    }
}

bool mr_avro_encode(const mr_schema *schema, const mr_value *value, mr_buf *out, mr_error *err)
{
    return encode(&(encoding){ out, err }, schema->root, "value", value);
}
