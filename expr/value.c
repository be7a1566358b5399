#include "expr/value.h"

static size_t item_count(const mr_type *type, const mr_value *value)
{
    return type->kind == MR_MAP ? 2 * value->list.count : value->list.count;
}

static int compare_lists(const mr_type *type, const mr_value *a, const mr_value *b)
{
    size_t a_count = item_count(type, a), b_count = item_count(type, b);
    for (size_t i = 0; i < MR_MIN(a_count, b_count); i++) {
        int order = mr_value_compare(mr_type_item(type, i), &a->list.items[i], &b->list.items[i]);
        if (order)
            return order;
    }
    return MR_ORDER(a_count, b_count);
}

int mr_value_compare(const mr_type *type, const mr_value *a, const mr_value *b)
{
    if (a->null || b->null)
        return b->null - a->null;
    switch (type->kind) {
    case MR_FLOAT:
    case MR_DOUBLE:
        return mr_real_compare(a->real, b->real);
    case MR_DECIMAL:
        return MR_ORDER(a->decimal, b->decimal);
    case MR_STRING:
    case MR_BINARY:
    case MR_VARIANT:
        return mr_bytes_compare(a->bytes, b->bytes);
    case MR_CALENDAR:
        if (a->calendar.months != b->calendar.months)
            return MR_ORDER(a->calendar.months, b->calendar.months);
        if (a->calendar.days != b->calendar.days)
            return MR_ORDER(a->calendar.days, b->calendar.days);
        return MR_ORDER(a->calendar.us, b->calendar.us);
    case MR_ARRAY:
    case MR_MAP:
    case MR_STRUCT:
        return compare_lists(type, a, b);
    default:
        return MR_ORDER(a->integer, b->integer);
    }
}

mr_value mr_values_extreme(const mr_type *type, const mr_value *values, size_t count, int side)
{
    mr_value best = MR_NULL;
    for (size_t i = 0; i < count; i++)
        if (!values[i].null && (best.null || (int64_t)mr_value_compare(type, &values[i], &best) * side > 0))
            best = values[i];
    return best;
}

mr_value mr_value_copy(const mr_type *type, const mr_value *value, mr_arena *arena)
{
    if (value->null)
        return MR_NULL;
    switch (type->kind) {
    case MR_STRING:
    case MR_BINARY:
    case MR_VARIANT:
        return MR_TEXT((mr_bytes){ mr_arena_copy(arena, value->bytes.data, value->bytes.size), value->bytes.size });
    case MR_ARRAY:
    case MR_MAP:
    case MR_STRUCT: {
        size_t count = item_count(type, value);
        mr_value *items = mr_values_alloc(arena, count);
        for (size_t i = 0; i < count; i++)
            items[i] = mr_value_copy(mr_type_item(type, i), &value->list.items[i], arena);
        return MR_LIST(items, value->list.count);
    }
    default:
        return *value;
    }
}
