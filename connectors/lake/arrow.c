#include "connectors/lake/arrow.h"

#include <limits.h>

#include "expr/numbers/decimal.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is the start of a wide one");

static size_t bitmap_size(size_t count)
{
    return (count + CHAR_BIT - 1) / CHAR_BIT;
}

/* In bytes. It is 0 for a type that has no fixed width, or has less than a byte. */
static size_t width_of(const mr_type *type)
{
    static const uint8_t widths[MR_STRUCT + 1] = {
        [MR_TINYINT] = 1, [MR_SMALLINT] = 2, [MR_INT] = 4,  [MR_BIGINT] = 8,    [MR_FLOAT] = 4,
        [MR_DOUBLE] = 8,  [MR_DECIMAL] = 16, [MR_DATE] = 4, [MR_TIMESTAMP] = 8, [MR_TIMESTAMP_NTZ] = 8,
    };
    return widths[type->kind];
}

static bool is_text(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_BINARY;
}

static size_t child_count(const mr_type *type)
{
    return type->kind == MR_STRUCT ? type->field_count : type->kind == MR_MAP ? 2 : type->kind == MR_ARRAY;
}

static size_t tuple_size(const mr_type *type)
{
    return 2 + child_count(type) + (type->kind != MR_STRUCT && type->kind != MR_VOID) + is_text(type);
}

static void put_bits(mr_buf *out, const mr_value *values, size_t count, bool of_validity, mr_arena *scratch)
{
    uint8_t *bits = mr_arena_zalloc(scratch, bitmap_size(count));
    for (size_t i = 0; i < count; i++)
        bits[i / CHAR_BIT] |= (!values[i].null && (of_validity || values[i].integer)) << i % CHAR_BIT;
    mr_marshal_put_bytes(out, (mr_bytes){ (const char *)bits, bitmap_size(count) });
}

static void put_fixed(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch)
{
    size_t width = width_of(type);
    char *cells = mr_arena_zalloc(scratch, width * count);
    for (size_t i = 0; i < count; i++)
        if (!values[i].null)
            memcpy(cells + i * width,
                   type->kind == MR_FLOAT ? &(float){ (float)values[i].real } : (const void *)&values[i], width);
    mr_marshal_put_bytes(out, (mr_bytes){ cells, width * count });
}

/* Returns the last offset. */
static size_t put_offsets(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch)
{
    int32_t *offsets = MR_ARENA_ARRAY(scratch, int32_t, count + 1);
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + (int32_t)(values[i].null  ? 0
                                                : is_text(type) ? values[i].bytes.size
                                                                : values[i].list.count);
    mr_marshal_put_bytes(out, (mr_bytes){ (const char *)offsets, (count + 1) * sizeof *offsets });
    return (size_t)offsets[count];
}

static void put_texts(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch)
{
    mr_buf bytes = { .arena = scratch };
    mr_buf_reserve(&bytes, put_offsets(out, type, values, count, scratch));
    for (size_t i = 0; i < count; i++)
        if (!values[i].null)
            mr_buf_append(&bytes, values[i].bytes.data, values[i].bytes.size);
    mr_marshal_put_bytes(out, mr_buf_bytes(&bytes));
}

static void put_children(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch)
{
    bool is_struct = type->kind == MR_STRUCT;
    size_t stride = child_count(type), total = is_struct ? count : put_offsets(out, type, values, count, scratch);
    mr_value *column = mr_values_alloc(scratch, total);
    for (size_t child = 0; child < stride; child++) {
        mr_value *next = column;
        for (const mr_value *value = values; value < values + count; value++)
            for (size_t i = 0; i < (is_struct ? 1 : value->null ? 0 : value->list.count); i++)
                *next++ = value->null ? MR_NULL : value->list.items[i * stride + child];
        mr_arrow_put_column(out, mr_type_item(type, child), column, total, scratch);
    }
}

void mr_arrow_put_column(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch)
{
    mr_arena_mark mark = mr_arena_here(scratch);
    mr_marshal_put_tuple(out, tuple_size(type));
    mr_marshal_put_int(out, (int64_t)count);
    put_bits(out, values, count, true, scratch);
    if (type->kind == MR_BOOLEAN)
        put_bits(out, values, count, false, scratch);
    else if (width_of(type))
        put_fixed(out, type, values, count, scratch);
    else if (is_text(type))
        put_texts(out, type, values, count, scratch);
    else if (type->kind != MR_VOID)
        put_children(out, type, values, count, scratch);
    mr_arena_rewind(scratch, mark);
}

static bool require(mr_marshal_reader *in, bool holds)
{
    if (!holds)
        *in = (mr_marshal_reader){ MR_BYTES(""), .broken = true };
    return !in->broken;
}

static const char *take_buffer(mr_marshal_reader *in, size_t size)
{
    mr_bytes buffer = mr_marshal_take_bytes(in);
    return require(in, buffer.size >= size) ? buffer.data : NULL;
}

static bool bit_at(const char *bits, size_t index)
{
    return (uint8_t)bits[index / CHAR_BIT] >> index % CHAR_BIT & 1;
}

static bool read_cell(const mr_type *type, const char *cells, size_t index, mr_value *out)
{
    size_t width = width_of(type), spare_bits = (sizeof out->integer - width) * CHAR_BIT;
    float narrow;
    if (type->kind == MR_BOOLEAN) {
        out->integer = bit_at(cells, index);
    } else if (type->kind == MR_FLOAT) {
        memcpy(&narrow, cells + index * width, width);
        out->real = narrow;
    } else if (type->kind == MR_DECIMAL) {
        memcpy(&out->decimal, cells + index * width, width);
        return mr_decimal_rescale(out->decimal, type->scale, type, &out->decimal);
    } else {
        memcpy(&out->integer, cells + index * width, width);
        out->integer = (int64_t)((uint64_t)out->integer << spare_bits) >> spare_bits;
    }
    return true;
}

/* The children's values, interleaved as a value's items are. `count` is how many each child has. */
static const mr_value *take_children(mr_marshal_reader *in, const mr_type *type, mr_arena *arena, size_t *count)
{
    size_t stride = child_count(type), length;
    mr_value *items = NULL;
    for (size_t child = 0; child < stride; child++) {
        const mr_value *column = mr_arrow_take_column(in, mr_type_item(type, child), arena, &length);
        *count = child ? *count : length;
        if (!require(in, length == *count) || stride == 1)
            return column;
        items = items ? items : mr_values_alloc(arena, length * stride);
        for (size_t i = 0; i < length; i++)
            items[i * stride + child] = column[i];
    }
    return items;
}

static void take_ranges(mr_marshal_reader *in, const mr_type *type, mr_arena *arena, mr_value *values, size_t count)
{
    const char *offsets = take_buffer(in, (count + 1) * sizeof(uint32_t));
    mr_bytes bytes = is_text(type) ? mr_marshal_take_bytes(in) : MR_BYTES("");
    size_t limit = bytes.size;
    const mr_value *items = is_text(type) ? NULL : take_children(in, type, arena, &limit);
    for (size_t i = 0; i < count && !in->broken; i++) {
        uint32_t range[2];
        memcpy(range, offsets + i * sizeof *range, sizeof range);
        size_t size = range[1] - range[0];
        if (!values[i].null &&
            require(in, range[0] <= range[1] && range[1] <= limit && (is_text(type) || size <= MR_VALUE_ITEMS_MAX)))
            values[i] = is_text(type) ? MR_TEXT((mr_bytes){ bytes.data + range[0], size })
                                      : MR_LIST(items + range[0] * child_count(type), size);
    }
}

static void take_structs(mr_marshal_reader *in, const mr_type *type, mr_arena *arena, mr_value *values, size_t count)
{
    size_t length = count;
    const mr_value *items = take_children(in, type, arena, &length);
    for (size_t i = 0; i < count && require(in, length == count); i++)
        if (!values[i].null)
            values[i] = MR_LIST(items ? items + i * type->field_count : NULL, type->field_count);
}

const mr_value *mr_arrow_take_column(mr_marshal_reader *in, const mr_type *type, mr_arena *arena, size_t *count)
{
    require(in, mr_marshal_take_tuple(in) == tuple_size(type));
    *count = (size_t)mr_marshal_take_int(in);
    mr_bytes validity = mr_marshal_take_bytes(in);
    if (!require(in, *count <= (validity.size ? validity.size : in->rest.size) * CHAR_BIT))
        return NULL;
    mr_value *values = mr_values_alloc(arena, *count);
    for (size_t i = 0; i < *count; i++)
        values[i] = (mr_value){ .null = type->kind == MR_VOID || (validity.size && !bit_at(validity.data, i)) };
    if (type->kind == MR_BOOLEAN || width_of(type)) {
        const char *cells = take_buffer(in, type->kind == MR_BOOLEAN ? bitmap_size(*count) : *count * width_of(type));
        for (size_t i = 0; i < *count && require(in, cells); i++)
            require(in, values[i].null || read_cell(type, cells, i, &values[i]));
    } else if (type->kind != MR_VOID) {
        (type->kind == MR_STRUCT ? take_structs : take_ranges)(in, type, arena, values, *count);
    }
    return in->broken ? NULL : values;
}
