/* Protobuf's binary encoding, both ways. */
#include "base/clock.h"
#include "expr/binary/proto.h"

static bool refuse(mr_decoding *in, const mr_proto_field *field, const char *flaw)
{
    return mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN,
                        "the record does not match its Protobuf schema: field \"%s\" %s", field->name, flaw);
}

static mr_value symbol_of(const mr_proto_field *field, int32_t number, mr_arena *arena)
{
    for (size_t i = 0; i < field->count; i++)
        if (field->symbols[i].number == number)
            return MR_TEXT(field->symbols[i].name);
    return MR_TEXT(mr_bytes_of(mr_arena_format(
        arena, "UNKNOWN_ENUM_VALUE_%.*s_%d", (int)MR_MIN(field->enum_name.size, 100), field->enum_name.data, number)));
}

static mr_value scalar_of(const mr_proto_field *field, const mr_proto_item *item, mr_arena *arena)
{
    uint64_t bits = item->integer;
    if (field->wire == MR_PROTO_SIZED)
        return MR_TEXT(item->bytes);
    if (field->kind == MR_PROTO_SINT32 || field->kind == MR_PROTO_SINT64)
        bits = (uint64_t)mr_unzigzag(field->kind == MR_PROTO_SINT32 ? (uint32_t)bits : bits);
    switch (field->type->kind) {
    case MR_BOOLEAN:
        return MR_INTEGER(bits != 0);
    case MR_INT:
        return MR_INTEGER((int32_t)bits);
    case MR_BIGINT:
        return MR_INTEGER(field->kind == MR_PROTO_UINT32 ? (uint32_t)bits : (int64_t)bits);
    case MR_DECIMAL:
        return MR_UNSCALED(bits);
    case MR_STRING:
        return symbol_of(field, (int32_t)bits, arena);
    default:
        return MR_REAL(mr_real_of_bits(bits, field->kind == MR_PROTO_FLOAT));
    }
}

static bool decode_message(const mr_proto_field *message, mr_bytes bytes, mr_decoding *in, mr_value *out);

/* The list has room up to the next power of two. */
static bool append(const mr_proto_field *field, const mr_proto_item *item, mr_decoding *in, mr_value *list)
{
    size_t width = field->role == MR_PROTO_MAP_ENTRY ? 2 : 1, count = list->null ? 0 : list->list.count;
    mr_value *items = count ? (mr_value *)list->list.items : NULL, value;
    if (count == MR_VALUE_ITEMS_MAX)
        return refuse(in, field, "has too many items");
    if (!(count & (count - 1))) {
        mr_value *larger = mr_decoding_values(in, MR_MAX(2 * count, 1) * width);
        if (!larger)
            return false;
        mr_copy(larger, items, count * width * sizeof *items);
        items = larger;
    }
    if (field->kind != MR_PROTO_MESSAGE)
        value = scalar_of(field, item, in->arena);
    else if (!decode_message(field, item->bytes, in, &value))
        return false;
    mr_copy(&items[count * width], width == 2 ? value.list.items : &value, width * sizeof value);
    *list = MR_LIST(items, count + 1);
    return true;
}

/* A message stays as bytes for now. Its parts, joined, are their merger. `room` is what may be added in place. */
static void merge(mr_value *held, size_t *room, mr_bytes more, mr_arena *arena)
{
    if (held->null) {
        *held = MR_TEXT(more);
        *room = 0;
        return;
    }
    mr_buf joined = { (char *)held->bytes.data, held->bytes.size, held->bytes.size + *room, arena };
    if (!*room) {
        joined = (mr_buf){ .arena = arena };
        mr_buf_append(&joined, held->bytes.data, held->bytes.size);
    }
    mr_buf_append(&joined, more.data, more.size);
    *held = MR_TEXT(mr_buf_bytes(&joined));
    *room = joined.capacity - joined.size;
}

static bool take_item(const mr_proto_field *message, size_t index, mr_proto_item item, mr_decoding *in,
                      mr_value *values, size_t *rooms)
{
    const mr_proto_field *field = &message->fields[index];
    if (item.wire == MR_PROTO_SIZED && field->wire != MR_PROTO_SIZED && field->repeated) {
        for (mr_proto_item each = { .wire = field->wire }; item.bytes.size;)
            if (!(mr_proto_take_payload(&item.bytes, &each) || refuse(in, field, "is cut short")) ||
                !append(field, &each, in, &values[index]))
                return false;
        return true;
    }
    if (item.wire != field->wire)
        return refuse(in, field, "has another type");
    if (field->repeated)
        return append(field, &item, in, &values[index]);
    for (size_t i = 0; field->oneof && values[index].null && i < message->count; i++)
        values[i].null |= message->fields[i].oneof == field->oneof;
    if (field->kind == MR_PROTO_MESSAGE)
        merge(&values[index], &rooms[index], item.bytes, in->arena);
    else
        values[index] = scalar_of(field, &item, in->arena);
    return true;
}

static bool finish_message(const mr_proto_field *message, mr_value *values, mr_decoding *in, mr_value *out)
{
    for (size_t i = 0; i < message->count; i++) {
        const mr_proto_field *field = &message->fields[i];
        if (values[i].null && field->required)
            return refuse(in, field, "is required, but missing");
        if (values[i].null)
            values[i] = field->absent;
        else if (field->kind == MR_PROTO_MESSAGE && !field->repeated &&
                 !decode_message(field, values[i].bytes, in, &values[i]))
            return false;
    }
    *out = message->role == MR_PROTO_WRAPPER ? values[0] : MR_LIST(values, message->count);
    return message->role != MR_PROTO_TIME ||
           (!__builtin_mul_overflow(values[0].integer, MR_US_PER_SECOND, &out->integer) &&
            !__builtin_add_overflow(out->integer, values[1].integer / 1000, &out->integer)) ||
           refuse(in, message, "is too large");
}

static bool decode_message(const mr_proto_field *message, mr_bytes bytes, mr_decoding *in, mr_value *out)
{
    mr_value *values = mr_decoding_values(in, message->count);
    if (!values)
        return false;
    size_t *rooms = mr_arena_alloc(in->arena, message->count * sizeof *rooms), index = 0;
    for (size_t i = 0; i < message->count; i++)
        values[i] = MR_NULL;
    for (mr_proto_item item; mr_proto_take(&bytes, &item);) {
        size_t tried = 0; /* Fields mostly come in order, so the search goes on from the last. */
        for (; tried < message->count && message->fields[index].number != item.number; tried++)
            index = index + 1 < message->count ? index + 1 : 0;
        if (tried < message->count && !take_item(message, index, item, in, values, rooms))
            return false;
    }
    return bytes.size ? refuse(in, message, "is malformed") : finish_message(message, values, in, out);
}

bool mr_proto_decode(const mr_schema *schema, mr_decoding *in, mr_value *out)
{
    mr_bytes all = in->rest;
    in->rest.size = 0;
    return decode_message(schema->root, all, in, out);
}

static bool misfit(const mr_proto_field *field, const char *flaw, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" does not fit its Protobuf schema: %s",
                        field->name, flaw);
}

static bool bits_of(const mr_proto_field *field, const mr_value *value, uint64_t *out, mr_error *err)
{
    if (field->type->kind == MR_STRING) {
        for (size_t i = 0; i < field->count; i++) {
            *out = (uint64_t)field->symbols[i].number;
            if (mr_bytes_equal(field->symbols[i].name, value->bytes))
                return true;
        }
        return misfit(field, "it is none of the enum's names", err);
    }
    if (field->type->kind == MR_DECIMAL)
        return (*out = (uint64_t)value->decimal) == value->decimal || misfit(field, "it is out of range", err);
    *out = mr_type_is_real(field->type) ? mr_bits_of_real(value->real, field->kind == MR_PROTO_FLOAT)
                                        : (uint64_t)value->integer;
    if (field->kind != MR_PROTO_UINT32 && field->kind != MR_PROTO_UFIXED32)
        return true;
    *out = (uint32_t)*out;
    return field->type->kind == MR_INT || *out == (uint64_t)value->integer || misfit(field, "it is out of range", err);
}

static void put_bits(const mr_proto_field *field, uint64_t bits, mr_buf *out)
{
    if (field->kind == MR_PROTO_SINT32 || field->kind == MR_PROTO_SINT64)
        mr_zigzag_put(out, (int64_t)bits);
    else if (field->wire == MR_PROTO_VARINT)
        mr_varint_append(out, bits);
    else
        mr_fixed_put(out, field->wire == MR_PROTO_FIXED32 ? 4 : 8, bits);
}

static size_t begin_sized(const mr_proto_field *field, mr_buf *out)
{
    mr_varint_append(out, (uint64_t)field->number << 3 | MR_PROTO_SIZED);
    return out->size;
}

static void end_sized(mr_buf *out, size_t start)
{
    size_t size = out->size - start;
    char prefix[10];
    mr_varint_append(out, size);
    size_t prefix_size = out->size - start - size;
    memcpy(prefix, out->data + start + size, prefix_size);
    memmove(out->data + start + prefix_size, out->data + start, size);
    memcpy(out->data + start, prefix, prefix_size);
}

static bool encode_fields(const mr_proto_field *message, const mr_value *values, mr_buf *out, mr_error *err);

static bool encode_message(const mr_proto_field *field, const mr_value *value, mr_buf *out, mr_error *err)
{
    if (field->role != MR_PROTO_TIME)
        return encode_fields(field, field->role == MR_PROTO_STRUCT ? value->list.items : value, out, err);
    bool is_duration = field->type->kind == MR_DAY_TIME; /* Both its parts have its sign. */
    int64_t us = is_duration ? value->integer % MR_US_PER_SECOND : mr_floor_mod(value->integer, MR_US_PER_SECOND);
    int64_t seconds = is_duration ? value->integer / MR_US_PER_SECOND : mr_floor_div(value->integer, MR_US_PER_SECOND);
    return encode_fields(field, (mr_value[]){ MR_INTEGER(seconds), MR_INTEGER(us * 1000) }, out, err);
}

static bool encode_one(const mr_proto_field *field, const mr_value *value, mr_buf *out, mr_error *err)
{
    uint64_t bits = 0;
    if (value->null)
        return misfit(field, "it holds a null", err);
    if (field->wire != MR_PROTO_SIZED) {
        if (!bits_of(field, value, &bits, err))
            return false;
        if (!bits && field->implicit)
            return true;
        if (!field->packed)
            mr_varint_append(out, (uint64_t)field->number << 3 | field->wire);
        put_bits(field, bits, out);
        return true;
    }
    if (field->implicit && !value->bytes.size)
        return true;
    size_t start = begin_sized(field, out);
    if (field->kind != MR_PROTO_MESSAGE)
        mr_buf_append(out, value->bytes.data, value->bytes.size);
    else if (!encode_message(field, value, out, err))
        return false;
    end_sized(out, start);
    return true;
}

static bool encode_fields(const mr_proto_field *message, const mr_value *values, mr_buf *out, mr_error *err)
{
    for (size_t i = 0; i < message->count; i++) {
        const mr_proto_field *field = &message->fields[i];
        const mr_value *value = &values[i];
        size_t count = value->null ? 0 : field->repeated ? value->list.count : 1;
        if (!count && field->required)
            return misfit(field, "it is required, but null", err);
        size_t start = field->packed && count ? begin_sized(field, out) : 0;
        for (size_t k = 0; k < count; k++)
            if (!encode_one(field,
                            field->repeated ? &value->list.items[k << (field->role == MR_PROTO_MAP_ENTRY)] : value, out,
                            err))
                return false;
        if (start)
            end_sized(out, start);
    }
    return true;
}

bool mr_proto_encode(const mr_schema *schema, const mr_value *value, mr_buf *out, mr_error *err)
{
    return encode_fields(schema->root, value->list.items, out, err);
}
