#include "host/marshal.h"

#include <endian.h>

#include "base/varint.h"
#include "expr/numbers/decimal.h"
#include "expr/text/utf8.h"

enum { DIGIT_BITS = 15, DIGITS_MAX = 5 }; /* Of a long integer. */

static void put_tagged(mr_buf *out, char tag, uint32_t number)
{
    char *at = mr_buf_reserve(out, 1 + sizeof number);
    *at = tag;
    number = htole32(number);
    memcpy(at + 1, &number, sizeof number);
    out->size += 1 + sizeof number;
}

void mr_marshal_put_null(mr_buf *out)
{
    mr_buf_byte(out, 'N');
}

void mr_marshal_put_int(mr_buf *out, int64_t number)
{
    if (number == (int32_t)number) {
        put_tagged(out, 'i', (uint32_t)number);
        return;
    }
    uint16_t digits[DIGITS_MAX];
    int32_t count = 0;
    for (uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number; left; left >>= DIGIT_BITS)
        digits[count++] = htole16(left & ((1 << DIGIT_BITS) - 1));
    put_tagged(out, 'l', (uint32_t)(number < 0 ? -count : count));
    mr_buf_append(out, digits, (size_t)count * sizeof *digits);
}

void mr_marshal_set_count(mr_buf *out, size_t tuple, size_t count)
{
    uint32_t number = htole32((uint32_t)count);
    memcpy(out->data + tuple + 1, &number, sizeof number);
}

size_t mr_marshal_put_tuple(mr_buf *out, size_t count)
{
    size_t start = out->size;
    put_tagged(out, '(', (uint32_t)count);
    return start;
}

void mr_marshal_put_text(mr_buf *out, mr_bytes text)
{
    mr_arena scratch = { 0 };
    text = mr_utf8_repair(&scratch, text);
    put_tagged(out, 'u', (uint32_t)text.size);
    mr_buf_append(out, text.data, text.size);
    if (scratch.held)
        mr_arena_free(&scratch);
}

void mr_marshal_put_bytes(mr_buf *out, mr_bytes data)
{
    put_tagged(out, 's', (uint32_t)data.size);
    mr_buf_append(out, data.data, data.size);
}

void mr_marshal_put_value(mr_buf *out, const mr_type *type, const mr_value *value)
{
    if (value->null) {
        mr_marshal_put_null(out);
    } else if (type->kind == MR_BOOLEAN) {
        mr_buf_byte(out, value->integer ? 'T' : 'F');
    } else if (mr_type_is_real(type)) {
        uint64_t bits = htole64((uint64_t)value->integer);
        mr_buf_byte(out, 'g');
        mr_buf_append(out, &bits, sizeof bits);
    } else if (type->kind == MR_DECIMAL) {
        size_t start = out->size;
        put_tagged(out, 'u', 0);
        mr_decimal_format(out, value->decimal, type->scale);
        mr_marshal_set_count(out, start, out->size - start - 1 - sizeof(uint32_t));
    } else if (type->kind == MR_STRING || type->kind == MR_BINARY) {
        (type->kind == MR_STRING ? mr_marshal_put_text : mr_marshal_put_bytes)(out, value->bytes);
    } else if (mr_type_is_nested(type)) {
        size_t count = value->list.count << (type->kind == MR_MAP);
        put_tagged(out, type->kind == MR_STRUCT ? '(' : '[', (uint32_t)count);
        for (size_t i = 0; i < count; i++)
            mr_marshal_put_value(out, mr_type_item(type, i), &value->list.items[i]);
    } else {
        mr_marshal_put_int(out, value->integer);
    }
}

void mr_marshal_put_row(mr_buf *out, const mr_type *schema, const mr_value *row)
{
    mr_marshal_put_value(out, schema, &MR_LIST(row, schema->field_count));
}

static bool require(mr_marshal_reader *in, bool holds)
{
    if (MR_UNLIKELY(!holds))
        *in = (mr_marshal_reader){ MR_BYTES(""), .broken = true };
    return holds;
}

static mr_bytes take(mr_marshal_reader *in, size_t size)
{
    mr_bytes taken;
    return require(in, mr_bytes_read(&in->rest, size, &taken)) ? taken : in->rest;
}

static uint64_t take_number(mr_marshal_reader *in, size_t size)
{
    uint64_t number;
    require(in, mr_fixed_read(&in->rest, size, &number));
    return number;
}

static char next_tag(const mr_marshal_reader *in)
{
    return in->rest.size ? *in->rest.data : '\0';
}

/* It must be one of the two. */
static char take_tag(mr_marshal_reader *in, char first, char second)
{
    char tag = (char)take_number(in, 1);
    require(in, tag == first || tag == second);
    return tag;
}

int64_t mr_marshal_take_int(mr_marshal_reader *in)
{
    char tag = take_tag(in, 'i', 'l');
    int64_t count = (int32_t)take_number(in, sizeof(int32_t));
    if (tag == 'i')
        return count;
    mr_int128 magnitude = 0;
    for (int64_t i = 0; i < MR_MAX(count, -count) && require(in, i < DIGITS_MAX); i++)
        magnitude += (mr_int128)take_number(in, sizeof(uint16_t)) << i * DIGIT_BITS;
    mr_int128 number = count < 0 ? -magnitude : magnitude;
    return require(in, number == (int64_t)number) ? (int64_t)number : 0;
}

mr_bytes mr_marshal_take_bytes(mr_marshal_reader *in)
{
    take_tag(in, 's', 'u');
    return take(in, take_number(in, sizeof(uint32_t)));
}

size_t mr_marshal_take_tuple(mr_marshal_reader *in)
{
    take_tag(in, '(', '[');
    size_t count = take_number(in, sizeof(uint32_t));
    return require(in, count <= in->rest.size) ? count : 0;
}

mr_bytes mr_marshal_skip(mr_marshal_reader *in)
{
    mr_bytes before = in->rest;
    for (size_t left = 1; left && !in->broken; left--) {
        char tag = next_tag(in);
        if (tag == '(' || tag == '[') {
            left += mr_marshal_take_tuple(in);
        } else if (tag == 's' || tag == 'u') {
            mr_marshal_take_bytes(in);
        } else if (tag == 'l') {
            take(in, 1);
            int64_t count = (int32_t)take_number(in, sizeof(int32_t));
            take(in, (size_t)MR_MAX(count, -count) * sizeof(uint16_t));
        } else if (require(in, tag && strchr("NTFig", tag))) {
            take(in, tag == 'g' ? 1 + sizeof(double) : tag == 'i' ? 1 + sizeof(int32_t) : 1);
        }
    }
    return (mr_bytes){ before.data, in->broken ? 0 : before.size - in->rest.size };
}

static mr_value take_list(mr_marshal_reader *in, const mr_type *type, mr_arena *arena)
{
    size_t count = mr_marshal_take_tuple(in), is_map = type->kind == MR_MAP;
    if (!require(in, type->kind == MR_STRUCT ? count == type->field_count
                                             : count >> is_map <= MR_VALUE_ITEMS_MAX && !(count & is_map)))
        return MR_NULL;
    mr_value *items = mr_values_alloc(arena, count);
    for (size_t i = 0; i < count; i++)
        items[i] = mr_marshal_take_value(in, mr_type_item(type, i), arena);
    return MR_LIST(items, count >> is_map);
}

mr_value mr_marshal_take_value(mr_marshal_reader *in, const mr_type *type, mr_arena *arena)
{
    mr_value value = { 0 };
    if (next_tag(in) == 'N' || type->kind == MR_VOID) {
        value.null = take_tag(in, 'N', 'N');
    } else if (type->kind == MR_BOOLEAN) {
        value.integer = take_tag(in, 'T', 'F') == 'T';
    } else if (mr_type_is_real(type)) {
        take_tag(in, 'g', 'g');
        value.integer = (int64_t)take_number(in, sizeof(double));
        value.real = type->kind == MR_FLOAT ? (float)value.real : value.real;
    } else if (type->kind == MR_DECIMAL) {
        require(in, mr_decimal_parse(mr_marshal_take_bytes(in), type, &value.decimal));
    } else if (type->kind == MR_STRING || type->kind == MR_BINARY) {
        value.bytes = mr_marshal_take_bytes(in);
    } else if (mr_type_is_nested(type)) {
        value = take_list(in, type, arena);
    } else {
        value.integer = mr_marshal_take_int(in);
    }
    return value;
}
