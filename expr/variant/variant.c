/* expr/variant/variant.c: builds variants and takes them apart. */
#include "expr/variant/variant.h"

#include <stdlib.h>

#include "expr/numbers/decimal.h"

enum { HEADER_SIZE = 1 + sizeof(uint32_t) };

_Static_assert(MR_BIGINT == 5 && MR_TIMESTAMP_NTZ == 13, "kinds are stored in variants");

mr_bytes mr_variant_items(mr_bytes container)
{
    uint32_t size;
    memcpy(&size, container.data + 1, sizeof size);
    return (mr_bytes){ container.data + HEADER_SIZE, size };
}

static size_t size_of_first(mr_bytes items)
{
    switch (mr_variant_kind(items)) {
    case MR_VOID:
        return 1;
    case MR_DECIMAL:
        return 2 + sizeof(mr_int128);
    case MR_STRING:
    case MR_BINARY:
    case MR_ARRAY:
    case MR_MAP:
        return HEADER_SIZE + mr_variant_items(items).size;
    default:
        return 1 + sizeof(int64_t);
    }
}

mr_bytes mr_variant_take(mr_bytes *items)
{
    mr_bytes first = { items->data, size_of_first(*items) };
    items->data += first.size;
    items->size -= first.size;
    return first;
}

size_t mr_variant_count(mr_bytes container)
{
    size_t count = 0;
    for (mr_bytes items = mr_variant_items(container); items.size; count++)
        mr_variant_take(&items);
    return mr_variant_kind(container) == MR_MAP ? count / 2 : count;
}

mr_value mr_variant_scalar(mr_bytes variant, mr_type *type)
{
    mr_value value = { .null = false };
    *type = (mr_type){ .kind = mr_variant_kind(variant) };
    if (type->kind == MR_STRING || type->kind == MR_BINARY)
        return MR_TEXT(mr_variant_items(variant));
    if (type->kind != MR_DECIMAL) {
        memcpy(&value.integer, variant.data + 1, sizeof value.integer);
        return value;
    }
    memcpy(&value.decimal, variant.data + 2, sizeof value.decimal);
    for (type->scale = variant.data[1]; type->scale && value.decimal % 10 == 0; type->scale--)
        value.decimal /= 10;
    mr_int128 magnitude = value.decimal < 0 ? -value.decimal : value.decimal;
    for (type->precision = MR_MAX(type->scale, 1); magnitude >= mr_decimal_power_of_ten(type->precision);)
        type->precision++;
    return value;
}

mr_bytes mr_variant_field(mr_bytes variant, mr_bytes name)
{
    if (mr_variant_kind(variant) == MR_MAP) {
        for (mr_bytes items = mr_variant_items(variant); items.size;) {
            mr_bytes key = mr_variant_take(&items), value = mr_variant_take(&items);
            if (mr_bytes_equal(mr_variant_items(key), name))
                return value;
        }
    }
    return (mr_bytes){ 0 };
}

mr_bytes mr_variant_element(mr_bytes variant, size_t index)
{
    if (mr_variant_kind(variant) == MR_ARRAY) {
        for (mr_bytes items = mr_variant_items(variant); items.size;) {
            mr_bytes element = mr_variant_take(&items);
            if (index-- == 0)
                return element;
        }
    }
    return (mr_bytes){ 0 };
}

size_t mr_variant_begin(mr_buf *out, mr_kind kind)
{
    int stored = kind == MR_ARRAY ? MR_VARIANT_ARRAY : kind == MR_MAP ? MR_VARIANT_OBJECT : (int)kind;
    mr_buf_append(out, (char[HEADER_SIZE]){ (char)stored }, HEADER_SIZE);
    return out->size - HEADER_SIZE;
}

static void record_size(mr_buf *out, size_t begun)
{
    uint32_t size = (uint32_t)(out->size - begun - HEADER_SIZE);
    memcpy(out->data + begun + 1, &size, sizeof size);
}

void mr_variant_append_scalar(mr_buf *out, const mr_type *type, const mr_value *value)
{
    if (value->null) {
        mr_buf_byte(out, MR_VOID);
    } else if (type->kind == MR_STRING || type->kind == MR_BINARY) {
        size_t begun = mr_variant_begin(out, type->kind);
        mr_buf_append(out, value->bytes.data, value->bytes.size);
        record_size(out, begun);
    } else if (type->kind == MR_DECIMAL) {
        mr_buf_append(out, (char[]){ MR_DECIMAL, (char)type->scale }, 2);
        mr_buf_append(out, &value->decimal, sizeof value->decimal);
    } else {
        mr_buf_byte(out, (char)(mr_type_is_integer(type) ? MR_BIGINT : type->kind));
        mr_buf_append(out, &value->integer, sizeof value->integer);
    }
}

/* As Java orders strings, by UTF-16 units: characters of four bytes come before U+E000. */
static int compare_fields(const void *left, const void *right)
{
    mr_bytes a = mr_variant_items(*(const mr_bytes *)left), b = mr_variant_items(*(const mr_bytes *)right);
    for (size_t i = 0; i < a.size && i < b.size; i++) {
        unsigned char x = a.data[i], y = b.data[i];
        if (x != y)
            return x >= 0xEE && y >= 0xEE && (x >= 0xF0) != (y >= 0xF0) ? y - x : x - y;
    }
    return MR_ORDER(a.size, b.size);
}

static bool sort_fields(char *object, mr_arena *scratch)
{
    mr_bytes body = mr_variant_items((mr_bytes){ object, HEADER_SIZE }), *fields = NULL;
    size_t count = 0;
    bool sorted = true;
    for (mr_bytes items = body; items.size;) {
        mr_bytes field = mr_variant_take(&items);
        field.size += mr_variant_take(&items).size;
        sorted &= !count || compare_fields(&fields[count - 1], &field) < 0;
        MR_ARENA_PUSH(scratch, fields, count, field);
    }
    if (sorted)
        return true;
    qsort(fields, count, sizeof *fields, compare_fields);
    char *copy = mr_arena_alloc(scratch, body.size), *at = copy;
    for (size_t i = 0; i < count; i++) {
        if (i && compare_fields(&fields[i - 1], &fields[i]) == 0)
            return false;
        at = mempcpy(at, fields[i].data, fields[i].size);
    }
    memcpy(object + HEADER_SIZE, copy, body.size);
    return true;
}

bool mr_variant_end(mr_buf *out, size_t begun, mr_arena *scratch)
{
    record_size(out, begun);
    if (out->data[begun] != MR_VARIANT_OBJECT)
        return true;
    mr_arena_mark mark = mr_arena_here(scratch);
    bool distinct = sort_fields(out->data + begun, scratch);
    mr_arena_rewind(scratch, mark);
    return distinct;
}
