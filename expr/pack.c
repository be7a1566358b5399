/* The packed values of expr/encode.h. A value is 00 for null, or 01 and then: integers and decimals as zigzag varints,
 * reals as 8 little-endian bytes, and bytes, arrays and maps after a varint count.
 *
 * Every exchanged row and every state update comes through here. So a row's loop keeps its place in a register, handles
 * integers, small decimals and strings itself, and moves a varint of up to 8 bytes as one word. */
#include <endian.h>

#include "base/varint.h"
#include "expr/encode.h"
#include "expr/representation.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define CONTINUATION_BITS UINT64_C(0x8080808080808080)

enum { VARINT_BYTES_MAX = 19, SCALAR_BYTES_MAX = 1 + VARINT_BYTES_MAX };

__attribute__((noinline)) static char *put_long_varint(char *at, unsigned __int128 number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

/* It may write 8 bytes, whatever the varint's size. */
static ALWAYS_INLINE char *put_varint(char *at, uint64_t number)
{
    if (number < 0x80) {
        *at = (char)number;
        return at + 1;
    }
    if (MR_UNLIKELY(number >> 56))
        return put_long_varint(at, number);
    uint64_t word = (number & 0xfffffff) | (number >> 28 << 32);
    word += 3 * (word & UINT64_C(0x0fffc0000fffc000));
    word += word & UINT64_C(0x3f803f803f803f80);
    unsigned last = (63 ^ (unsigned)__builtin_clzll(word)) / 8;
    word = htole64(word | (CONTINUATION_BITS & ((UINT64_C(1) << 8 * last) - 1)));
    memcpy(at, &word, sizeof word);
    return at + last + 1;
}

static ALWAYS_INLINE char *put_signed(char *at, int64_t number)
{
    return put_varint(at, mr_zigzag(number));
}

static void append_count(mr_buf *out, uint64_t count)
{
    char *start = mr_buf_reserve(out, VARINT_BYTES_MAX);
    out->size += (size_t)(put_varint(start, count) - start);
}

static void append_signed(mr_buf *out, mr_int128 number)
{
    char *start = mr_buf_reserve(out, VARINT_BYTES_MAX);
    unsigned __int128 zigzag = (unsigned __int128)number << 1 ^ (unsigned __int128)(number >> 127);
    out->size += (size_t)(put_long_varint(start, zigzag) - start);
}

/* What follows the 01, for the values that put_plain leaves. */
__attribute__((noinline)) static void append_body(mr_buf *out, const mr_type *type, const mr_value *value)
{
    switch (type->kind) {
    case MR_FLOAT:
    case MR_DOUBLE:
        mr_buf_append(out, &(uint64_t){ htole64((uint64_t)value->integer) }, sizeof(uint64_t));
        break;
    case MR_DECIMAL:
        append_signed(out, value->decimal);
        break;
    case MR_CALENDAR:
        append_signed(out, value->calendar.months);
        append_signed(out, value->calendar.days);
        append_signed(out, value->calendar.us);
        break;
    case MR_ARRAY:
    case MR_MAP:
        append_count(out, value->list.count);
        for (size_t i = 0; i < value->list.count * (type->kind == MR_MAP ? 2 : 1); i++)
            mr_pack_value(out, mr_type_item(type, i), &value->list.items[i]);
        break;
    case MR_STRUCT:
        mr_pack_row(out, type, NULL, value->list.items);
        break;
    default:
        append_count(out, value->bytes.size);
        mr_buf_append(out, value->bytes.data, value->bytes.size);
    }
}

/* Copies at most 16 bytes without a call. */
static ALWAYS_INLINE void copy_short(char *to, const char *from, size_t size)
{
    if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* Writes the body of a value that is quick and fits in SCALAR_BYTES_MAX. Returns its end, or NULL for any other. */
static ALWAYS_INLINE char *put_plain(char *at, const mr_type *type, const mr_value *value)
{
    if (mr_is_held_as_integer(type))
        return put_signed(at, value->integer);
    if (type->kind == MR_STRING && value->bytes.size <= 16) {
        mr_bytes text = value->bytes;
        *at = (char)text.size;
        copy_short(at + 1, text.data, text.size);
        return at + 1 + text.size;
    }
    if (type->kind == MR_DECIMAL && value->decimal == (int64_t)value->decimal)
        return put_signed(at, (int64_t)value->decimal);
    return NULL;
}

void mr_pack_value(mr_buf *out, const mr_type *type, const mr_value *value)
{
    char *at = mr_buf_reserve(out, SCALAR_BYTES_MAX);
    *at++ = (char)!value->null;
    char *end = value->null ? at : put_plain(at, type, value);
    out->size = (size_t)((end ? end : at) - out->data);
    if (!end)
        append_body(out, type, value);
}

void mr_pack_row(mr_buf *out, const mr_type *schema, const bool *live, const mr_value *row)
{
    const mr_field *fields = schema->fields;
    size_t count = schema->field_count;
    char *at = mr_buf_reserve(out, count * SCALAR_BYTES_MAX);
    for (size_t i = 0; i < count; i++) {
        if ((live && !live[i]) || row[i].null) {
            *at++ = 0;
            continue;
        }
        *at++ = 1;
        char *end = put_plain(at, fields[i].type, &row[i]);
        if (MR_UNLIKELY(!end)) {
            out->size = (size_t)(at - out->data);
            append_body(out, fields[i].type, &row[i]);
            end = mr_buf_reserve(out, (count - i) * SCALAR_BYTES_MAX);
        }
        at = end;
    }
    out->size = (size_t)(at - out->data);
}

static unsigned __int128 take_long_varint(const char **at)
{
    unsigned __int128 number = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t) * (*at)++;
        number |= (unsigned __int128)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

static mr_int128 take_signed(const char **at)
{
    unsigned __int128 zigzag = take_long_varint(at);
    return (mr_int128)(zigzag >> 1 ^ -(zigzag & 1));
}

/* Returns the varint's end, or NULL if it is longer than 8 bytes. */
static ALWAYS_INLINE const char *take_varint(const char *at, const char *end, uint64_t *number)
{
    *number = (uint8_t)*at;
    if (*number < 0x80)
        return at + 1;
    if (end - at < 8) {
        *number &= 0x7f;
        for (int shift = 7; *at & 0x80; shift += 7)
            *number |= (uint64_t)(*++at & 0x7f) << shift;
        return at + 1;
    }
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word);
    uint64_t stops = ~word & CONTINUATION_BITS;
    if (MR_UNLIKELY(!stops))
        return NULL;
    word &= (stops ^ (stops - 1)) & ~CONTINUATION_BITS;
    word -= (word & UINT64_C(0xff00ff00ff00ff00)) >> 1;
    word -= 3 * ((word & UINT64_C(0xffff0000ffff0000)) >> 2);
    *number = (word & UINT32_MAX) | (word >> 32 << 28);
    return at + (unsigned)__builtin_ctzll(stops) / 8 + 1;
}

static mr_value take_list(mr_bytes *in, const mr_type *type, size_t count, mr_arena *arena)
{
    size_t item_count = type->kind == MR_MAP ? 2 * count : count;
    mr_value *items = mr_values_alloc(arena, item_count);
    for (size_t i = 0; i < item_count; i++)
        items[i] = mr_unpack_value(in, mr_type_item(type, i), arena);
    return MR_LIST(items, count);
}

/* Reads what follows the 01 of any value, and returns its end. */
__attribute__((noinline)) static const char *take_body(const char *at, const char *end, const mr_type *type,
                                                       mr_arena *arena, mr_value *out)
{
    switch (type->kind) {
    case MR_FLOAT:
    case MR_DOUBLE: {
        uint64_t bits;
        memcpy(&bits, at, sizeof bits);
        *out = MR_INTEGER((int64_t)le64toh(bits));
        return at + sizeof bits;
    }
    case MR_DECIMAL:
        *out = MR_UNSCALED(take_signed(&at));
        return at;
    case MR_STRING:
    case MR_BINARY:
    case MR_VARIANT: {
        size_t size = (size_t)take_long_varint(&at);
        *out = MR_TEXT((mr_bytes){ at, size });
        return at + size;
    }
    case MR_CALENDAR:
        *out = (mr_value){ .calendar.months = (int32_t)take_signed(&at) };
        out->calendar.days = (int32_t)take_signed(&at);
        out->calendar.us = (int64_t)take_signed(&at);
        return at;
    case MR_ARRAY:
    case MR_MAP:
    case MR_STRUCT: {
        size_t count = type->kind == MR_STRUCT ? type->field_count : (size_t)take_long_varint(&at);
        mr_bytes rest = { at, (size_t)(end - at) };
        *out = take_list(&rest, type, count, arena);
        return rest.data;
    }
    default:
        *out = MR_INTEGER((int64_t)take_signed(&at));
        return at;
    }
}

static ALWAYS_INLINE const char *take_value(const char *at, const char *end, const mr_type *type, mr_arena *arena,
                                            mr_value *out)
{
    MR_ASSERT_HOT(at < end);
    if (!*at++) {
        *out = MR_NULL;
        return at;
    }
    uint64_t number;
    const char *after;
    bool is_integer = mr_is_held_as_integer(type);
    if (!(is_integer || type->kind == MR_STRING || type->kind == MR_DECIMAL) ||
        !(after = take_varint(at, end, &number)))
        return take_body(at, end, type, arena, out);
    out->null = false;
    if (type->kind == MR_STRING) {
        out->bytes = (mr_bytes){ after, number };
        return after + number;
    }
    int64_t integer = mr_unzigzag(number);
    if (is_integer) {
        out->integer = integer;
        out->list.count = 0;
    } else {
        out->decimal = integer;
    }
    return after;
}

mr_value mr_unpack_value(mr_bytes *in, const mr_type *type, mr_arena *arena)
{
    mr_value value;
    const char *end = in->data + in->size, *at = take_value(in->data, end, type, arena, &value);
    MR_ASSERT_HOT(at <= end);
    *in = (mr_bytes){ at, (size_t)(end - at) };
    return value;
}

void mr_unpack_listed(mr_bytes *in, const mr_type *schema, const uint32_t *columns, size_t count, mr_arena *arena,
                      mr_value *row)
{
    const char *at = in->data, *end = at + in->size;
    for (size_t i = 0; i < count; i++)
        at = take_value(at, end, schema->fields[columns[i]].type, arena, &row[columns[i]]);
    *in = (mr_bytes){ at, (size_t)(end - at) };
}

mr_value *mr_unpack_row(mr_bytes *in, const mr_type *schema, mr_arena *arena)
{
    size_t count = schema->field_count;
    mr_value *row = mr_values_alloc(arena, count);
    if (!count)
        return row;
    const mr_field *field = schema->fields;
    const char *at = in->data, *end = at + in->size;
    for (mr_value *out = row; out < row + count; out++, field++)
        at = take_value(at, end, field->type, arena, out);
    MR_ASSERT_HOT(at <= end);
    *in = (mr_bytes){ at, (size_t)(end - at) };
    return row;
}
