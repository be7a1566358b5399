/* expr/json/encode.c: values as JSON, byte for byte as Spark's to_json writes them.
 *
 * Room is made once for each field or item, for its name and any short value. These are then stored in whole words. */
#include <math.h>

#include "base/encoding.h"
#include "expr/convert.h"
#include "expr/json/scalar.h"
#include "expr/json/scan.h"
#include "expr/json/shape.h"
#include "expr/numbers/decimal.h"
#include "expr/time/iso.h"
#include "expr/variant/variant.h"

enum { SHORT_STRING_MAX = 48, SHORT_ROOM = 64 };
_Static_assert(SHORT_ROOM > MR_TIME_ISO_ROOM + 2 && SHORT_ROOM > (int)MR_NUMERAL_ROOM, "a short value must fit");

struct mr_json_encoder {
    mr_json_shape root;
    mr_json_options options;
};

/* Copies text that is short and plain, or returns false. Its last block overlaps the one before. */
MR_INLINE bool copy_plain(char *to, const char *from, size_t size)
{
    mr_json_words last;
    if (size > 16) {
        if (size > SHORT_STRING_MAX)
            return false;
        for (size_t done = 0; done < size - 16; done += 16) {
            if (mr_json_count_plain(mr_json_load(from + done)) < 16)
                return false;
            memcpy(to + done, from + done, 16);
        }
        last = mr_json_load(from + size - 16);
        memcpy(to + size - 16, &last, 16);
    } else if (size >= 8) {
        uint64_t head = mr_load_word(from), tail = mr_load_word(from + size - 8);
        memcpy(to, &head, 8);
        memcpy(to + size - 8, &tail, 8);
        last = (mr_json_words){ head, tail };
    } else if (size >= 4) {
        uint32_t head, tail;
        memcpy(&head, from, 4);
        memcpy(&tail, from + size - 4, 4);
        memcpy(to, &head, 4);
        memcpy(to + size - 4, &tail, 4);
        last = (mr_json_words){ head | (uint64_t)tail << 32, MR_EACH_BYTE(' ') };
    } else {
        for (size_t i = 0; i < size; i++) {
            to[i] = from[i];
            if (!MR_JSON_IS_PLAIN((signed char)to[i]))
                return false;
        }
        return true;
    }
    return mr_json_count_plain(last) == 16;
}

MR_INLINE char *put_plain_string(char *at, mr_bytes text)
{
    if (!copy_plain(at + 1, text.data, text.size))
        return NULL;
    at[0] = at[text.size + 1] = '"';
    return at + text.size + 2;
}

/* Makes a JSON string of what has been written since `start`. */
static void quote_since(mr_buf *out, size_t start)
{
    size_t size = out->size - start;
    /* Reserves the most that escaping can need, so that the text does not move while it is read. */
    mr_buf_reserve(out, size * 6 + 8);
    mr_json_write_string(out, (mr_bytes){ out->data + start, size });
    memmove(out->data + start, out->data + start + size, out->size - start - size);
    out->size -= size;
}

static bool has_patterns(const mr_json_options *options)
{
    return options->date_pattern || options->timestamp_pattern || options->timestamp_ntz_pattern;
}

static void write_time(const mr_json_options *options, const mr_type *type, const mr_value *value, mr_buf *out)
{
    size_t start = out->size;
    bool patterned = has_patterns(options);
    if (!patterned)
        mr_buf_byte(out, '"');
    mr_scalar_write_time(options, type, value, out);
    if (patterned)
        quote_since(out, start);
    else
        mr_buf_byte(out, '"');
}

/* Spark's to_json names a map's entry by how it stores the key: a date as its days, and a struct as [1,a]. */
static void write_internal(const mr_type *type, const mr_value *value, mr_buf *out)
{
    if (value->null) {
        mr_buf_text(out, "null");
    } else if (type->kind >= MR_DATE && type->kind <= MR_DAY_TIME && type->kind != MR_TIME) {
        mr_format_integer(out, value->integer);
    } else if (type->kind == MR_DECIMAL) {
        mr_decimal_format_as_java(out, value->decimal, type->scale);
    } else if (type->kind == MR_STRUCT && !type->field_count) {
        mr_buf_text(out, "[empty row]");
    } else if (type->kind == MR_STRUCT || type->kind == MR_ARRAY) {
        mr_buf_byte(out, '[');
        for (size_t i = 0; i < value->list.count; i++) {
            mr_buf_text(out, i ? "," : "");
            write_internal(mr_type_item(type, i), &value->list.items[i], out);
        }
        mr_buf_byte(out, ']');
    } else {
        mr_value_format(out, type, value, mr_zone_utc());
    }
}

static void write_key(const mr_json_options *options, const mr_type *type, const mr_value *key, mr_buf *out)
{
    if (type->kind == MR_STRING) {
        char *end = put_plain_string(mr_buf_reserve(out, SHORT_ROOM), key->bytes);
        if (end)
            out->size = end - out->data;
        else
            mr_json_write_string(out, key->bytes);
        return;
    }
    size_t start = out->size;
    if (!options->strict)
        write_internal(type, key, out);
    else if (type->kind >= MR_DATE && type->kind <= MR_CALENDAR)
        mr_scalar_write_time(options, type, key, out);
    else
        mr_value_format(out, type, key, options->zone);
    quote_since(out, start);
}

static void write_value(const mr_json_options *options, const mr_json_shape *shape, const mr_value *value, mr_buf *out);

/* Writes a value that surely fits SHORT_ROOM, and returns its end. Any other gives NULL. */
MR_INLINE char *put_short(const mr_json_options *options, const mr_json_shape *shape, const mr_value *value, char *at)
{
    const mr_type *type = shape->type;
    switch (shape->plain_kind) {
    case MR_BOOLEAN:
        memcpy(at, value->integer ? "true" : "false", 5);
        return at + (value->integer ? 4 : 5);
    case MR_TINYINT ... MR_BIGINT:
        return mr_put_integer(at, value->integer);
    case MR_FLOAT:
    case MR_DOUBLE:
        return isfinite(value->real) ? mr_put_real(at, value->real, type->kind == MR_FLOAT) : NULL;
    case MR_DECIMAL: /* A larger scale may need an exponent. */
        return type->scale <= 6 && value->decimal == (int64_t)value->decimal
                   ? mr_put_decimal(at, (int64_t)value->decimal, type->scale)
                   : NULL;
    case MR_STRING:
        return put_plain_string(at, value->bytes);
    case MR_DATE ... MR_TIMESTAMP_NTZ:
        if (has_patterns(options))
            return NULL;
        *at = '"';
        at = mr_time_put_iso(at + 1, type->kind, value->integer, options->zone);
        *at = '"';
        return at + 1;
    default:
        return NULL;
    }
}

/* A place in a buffer, kept in registers. The buffer's size is out of date until `settle`. */
typedef struct {
    char *at, *limit;
} cursor;

MR_INLINE cursor cursor_of(mr_buf *out, size_t room)
{
    char *at = mr_buf_reserve(out, room);
    return (cursor){ at, out->data + out->capacity };
}

MR_INLINE void settle(cursor to, mr_buf *out)
{
    out->size = to.at - out->data;
}

MR_INLINE cursor make_room(cursor to, size_t room, mr_buf *out)
{
    if (MR_LIKELY(room < (size_t)(to.limit - to.at)))
        return to;
    settle(to, out);
    return cursor_of(out, room);
}

/* The cursor has SHORT_ROOM. Afterwards it has room for a closing bracket. */
MR_INLINE cursor write_item(const mr_json_options *options, const mr_json_shape *shape, const mr_value *value,
                            cursor to, mr_buf *out)
{
    char *end = value->null ? NULL : put_short(options, shape, value, to.at);
    if (MR_LIKELY(end))
        return (cursor){ end, to.limit };
    settle(to, out);
    write_value(options, shape, value, out);
    return cursor_of(out, 1);
}

static void write_struct(const mr_json_options *options, const mr_json_shape *shape, const mr_value *value, mr_buf *out)
{
    size_t start = out->size;
    cursor to = cursor_of(out, 2);
    for (const mr_json_shape *field = shape->inside, *end = field + shape->type->field_count; field < end;
         field++, value++) {
        if (MR_UNLIKELY(value->null) && !options->write_nulls)
            continue;
        size_t size = field->label.size;
        to = make_room(to, 1 + size + SHORT_ROOM, out);
        *to.at = ',';
        if (MR_LIKELY(size <= sizeof field->words))
            memcpy(to.at + 1, field->words, sizeof field->words);
        else
            memcpy(to.at + 1, field->label.data, size);
        to.at += 1 + size;
        to = write_item(options, field, value, to, out);
    }
    to.at += to.at == out->data + start;
    out->data[start] = '{'; /* It replaces the first field's comma. */
    *to.at++ = '}';
    settle(to, out);
}

static __attribute__((noinline)) void write_items(const mr_json_options *options, const mr_json_shape *shape,
                                                  const mr_value *value, mr_buf *out)
{
    bool map = shape->type->kind == MR_MAP;
    const mr_value *item = value->list.items;
    size_t start = out->size;
    cursor to = cursor_of(out, 2);
    for (size_t left = value->list.count; left; left--) {
        to = make_room(to, 1 + SHORT_ROOM, out);
        *to.at++ = ',';
        if (map) {
            settle(to, out);
            write_key(options, shape->type->key, item++, out);
            to = cursor_of(out, 1 + SHORT_ROOM);
            *to.at++ = ':';
        }
        to = write_item(options, shape->inside, item++, to, out);
    }
    to.at += !value->list.count;
    out->data[start] = map ? '{' : '[';
    *to.at++ = map ? '}' : ']';
    settle(to, out);
}

static void write_value(const mr_json_options *options, const mr_json_shape *shape, const mr_value *value, mr_buf *out)
{
    const mr_type *type = shape->type;
    switch (value->null ? MR_VOID : type->kind) {
    case MR_VOID:
        mr_buf_text(out, "null");
        break;
    case MR_BOOLEAN:
        mr_buf_text(out, value->integer ? "true" : "false");
        break;
    case MR_TINYINT ... MR_BIGINT:
        mr_format_integer(out, value->integer);
        break;
    case MR_FLOAT:
    case MR_DOUBLE:
        mr_json_write_real(out, value->real, type->kind == MR_FLOAT);
        break;
    case MR_DECIMAL:
        mr_decimal_format_as_java(out, value->decimal, type->scale);
        break;
    case MR_STRING:
        mr_json_write_string(out, value->bytes);
        break;
    case MR_BINARY:
        mr_buf_byte(out, '"');
        mr_base64_encode(out, value->bytes);
        mr_buf_byte(out, '"');
        break;
    case MR_DATE ... MR_CALENDAR:
        write_time(options, type, value, out);
        break;
    case MR_VARIANT:
        mr_variant_write_json(out, value->bytes, options->zone);
        break;
    case MR_ARRAY:
    case MR_MAP:
        write_items(options, shape, value, out);
        break;
    case MR_STRUCT:
        write_struct(options, shape, value->list.items, out);
        break;
    }
}

const mr_json_encoder *mr_json_encoder_create(mr_arena *arena, const mr_type *type, const mr_json_options *options)
{
    mr_json_encoder *encoder = MR_ARENA_NEW(arena, mr_json_encoder);
    encoder->root = mr_json_shape_of(arena, type);
    encoder->options = *options;
    if (!options->zone)
        encoder->options.zone = mr_zone_utc();
    return encoder;
}

void mr_json_encode(const mr_json_encoder *encoder, const mr_value *value, mr_buf *out)
{
    if (encoder->root.plain_kind == MR_STRUCT && !value->null)
        write_struct(&encoder->options, &encoder->root, value->list.items, out);
    else
        write_value(&encoder->options, &encoder->root, value, out);
}
