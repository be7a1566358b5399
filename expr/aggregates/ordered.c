/* Aggregates that put their elements in an order: those of WITHIN GROUP (ORDER BY …), and approx_top_k. */
#include "expr/aggregates/ordered.h"

#include <stdlib.h>

#include "expr/aggregates/accumulator.h"
#include "expr/eval.h"

enum { TOP_DEFAULT = 5, TRACKED_DEFAULT = 10000, TRACKED_MAX = 1000000 };

typedef int order_fn(const void *a, const void *b, void *call);

/* Elements that tie keep the order in which they are held. */
static mr_element *sorted_elements(const mr_summary *summary, order_fn *order, size_t *count)
{
    mr_elements *elements = summary->elements;
    mr_element *all = NULL, element;
    *count = 0;
    for (bool more = elements->seek(elements, NULL, &element); more; more = elements->step(elements, true, &element)) {
        element.place = (int64_t)*count;
        MR_ARENA_PUSH(summary->eval->arena, all, *count, element);
    }
    if (all)
        qsort_r(all, *count, sizeof *all, order, (void *)summary->call);
    return all;
}

static int by_sort_keys(const void *left, const void *right, void *context)
{
    const mr_expr *call = context;
    const mr_element *a = left, *b = right;
    const mr_type *row = call->args[0]->type;
    const mr_value *flags = call->args[2]->constant.list.items;
    for (uint32_t i = 1; i < row->field_count; i++, flags += 2) {
        const mr_value *x = &a->value.list.items[i], *y = &b->value.list.items[i];
        int order = mr_value_compare(row->fields[i].type, x, y);
        if (order)
            return (x->null || y->null ? !flags[1].integer : flags[0].integer) ? -order : order;
    }
    return MR_ORDER(a->place, b->place);
}

static bool join_in_order(const mr_summary *summary, mr_value *out)
{
    const mr_value *delimiter = &summary->call->args[1]->constant;
    mr_buf text = { .arena = summary->eval->arena };
    size_t count;
    const mr_element *elements = sorted_elements(summary, by_sort_keys, &count);
    for (size_t i = 0; i < count; i++) {
        if (i && !delimiter->null)
            mr_buf_append(&text, delimiter->bytes.data, delimiter->bytes.size);
        mr_bytes part = elements[i].value.list.items[0].bytes;
        mr_buf_append(&text, part.data, part.size);
        if (text.size > MR_VALUE_BYTES_MAX)
            return mr_eval_fail(summary->eval, summary->call, MR_LIMIT_EXCEEDED,
                                "the result of \"listagg\" is longer than %d bytes", MR_VALUE_BYTES_MAX);
    }
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool bind_listagg(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type->fields[0].type;
    mr_accumulator *accumulator = mr_accumulator_attach(binder, call, NULL, 0);
    accumulator->holds = MR_HOLDS_LIST;
    accumulator->lists = true;
    accumulator->result = join_in_order;
    return true;
}

static bool greatest_mode(const mr_summary *summary, mr_value *out)
{
    mr_elements *elements = summary->elements;
    mr_element element, best = { MR_NULL, 0 };
    for (bool more = elements->seek(elements, NULL, &element); more; more = elements->step(elements, true, &element))
        best = element.count >= best.count ? element : best;
    return mr_give(out, best.value);
}

static bool bind_mode(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    mr_accumulator *accumulator = mr_accumulator_attach(binder, call, NULL, 0);
    accumulator->holds = MR_HOLDS_BAG;
    accumulator->result = greatest_mode;
    return true;
}

const mr_function mr_ordered_listagg = { .name = "listagg_within_group",
                                         .kind = MR_FN_AGGREGATE,
                                         .params = MR_PARAMS(MR_P_STRUCT, MR_P_ANY, MR_P_ARRAY),
                                         .bind = bind_listagg };
const mr_function mr_descending_mode = {
    .name = "mode_descending", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_mode
};

static int by_frequency(const void *left, const void *right, void *call)
{
    const mr_element *a = left, *b = right;
    return a->count != b->count ? MR_ORDER(b->count, a->count) : MR_ORDER(a->place, b->place);
}

/* As in Spark, a count is an upper bound, and an item that may owe most of it to purges is left out. */
static bool most_frequent(const mr_summary *summary, mr_value *out)
{
    const mr_expr *call = summary->call;
    size_t count;
    const mr_element *elements = sorted_elements(summary, by_frequency, &count);
    count = MR_MIN(count, call->arg_count > 1 ? (size_t)call->args[1]->constant.integer : TOP_DEFAULT);
    int64_t offset = summary->slots[MR_PURGE_OFFSET].integer;
    while (count && elements[count - 1].count < offset)
        count--;
    mr_value *rows = mr_values_alloc(summary->eval->arena, 3 * count), *fields = rows + count;
    for (size_t i = 0; i < count; i++, fields += 2) {
        fields[0] = elements[i].value.list.items[0];
        fields[1] = MR_INTEGER(elements[i].count + offset);
        rows[i] = MR_LIST(fields, 2);
    }
    return mr_give(out, MR_LIST(rows, count));
}

/* The capacity of Spark's sketch: three quarters of a power of two. */
static uint32_t capacity_for(int64_t tracked)
{
    uint32_t capacity = 6;
    while (capacity < tracked)
        capacity *= 2;
    return capacity;
}

/* The element is a struct around the value, since null counts as an item. */
static bool bind_top_k(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    if (type->kind == MR_VOID || type->kind == MR_BINARY || type->kind > MR_TIMESTAMP_NTZ)
        return mr_bind_fail(binder, call->args[0]->where, "DATATYPE_MISMATCH.TYPE_CHECK_FAILURE_WITH_HINT",
                            "\"approx_top_k\" cannot count values of type %s", mr_type_sql(binder->arena, type));
    mr_value settings[] = { MR_INTEGER(TOP_DEFAULT), MR_INTEGER(TRACKED_DEFAULT) };
    for (uint32_t i = 1; i < call->arg_count; i++)
        if (!mr_accumulator_setting(binder, call, i, &settings[i - 1]))
            return false;
    int64_t k = settings[0].integer, tracked = settings[1].integer;
    if (k < 1 || tracked < k || tracked > TRACKED_MAX)
        return mr_bind_fail(binder, call->where,
                            k < 1         ? "APPROX_TOP_K_NON_POSITIVE_ARG"
                            : tracked < k ? "APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K"
                                          : "APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT",
                            "\"approx_top_k\" needs 1 <= k <= max_items_tracked <= %d", TRACKED_MAX);
    mr_field fields[] = { { "item", type }, { "count", &mr_type_bigint } };
    call->type = mr_type_array(binder->arena, mr_type_struct(binder->arena, fields, MR_COUNT(fields)));
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint, &mr_type_bigint);
    accumulator->holds = MR_HOLDS_BAG;
    accumulator->capacity = capacity_for(tracked);
    accumulator->result = most_frequent;
    accumulator->empty = MR_LIST(NULL, 0);
    mr_expr *name = mr_bind_constant(binder, &mr_type_string, MR_TEXT(MR_BYTES("item")), call->where);
    call->args[0] = MR_BIND(binder, "named_struct", call->where, name, call->args[0]);
    return call->args[0];
}

// clang-format off
static const mr_function functions[] = {
    { .name = "approx_top_k", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_INT, MR_P_INT),
      .optional = 2, .bind = bind_top_k, .usage = "approx_top_k(x[, k[, max_items_tracked]])",
      .summary = "The k most frequent values, by default 5, each as a struct of `item` and `count`. The counts are "
                 "exact for up to max_items_tracked different values, by default 10,000." },
};
// clang-format on

const mr_function_family mr_ordered_functions = { "Aggregates", functions, MR_COUNT(functions) };
