/* Aggregates that choose one row's value: the least, the greatest, the first or the last. */
#include "expr/aggregates/accumulator.h"
#include "expr/encode.h"
#include "expr/eval.h"
#include "expr/types/coerce.h"

enum { ARRIVAL, CHOSEN, ORDERING };

static const int least = -1, greatest = 1;

static int direction_of(const mr_summary *summary)
{
    return *(const int *)summary->call->function->data;
}

static void merge_extremes(const mr_summary *summary, const mr_value *later)
{
    if (mr_value_compare(summary->call->type, later, summary->slots) * direction_of(summary) > 0)
        *summary->slots = *later;
}

/* `key` is the chosen element's value or place. When that element leaves, its neighbour takes over. */
static void follow_choice(const mr_summary *summary, mr_value key, bool has_come, bool is_gone)
{
    const mr_retraction *retraction = &mr_accumulator_of(summary->call)->retraction;
    int direction = direction_of(summary);
    int order = summary->slots->null ? 1 : mr_value_compare(retraction->slot_type, &key, summary->slots) * direction;
    mr_element next;
    if (has_come && order > 0)
        *summary->slots = key;
    else if (is_gone && order == 0 && summary->elements->step(summary->elements, direction == least, &next))
        *summary->slots = retraction->holds == MR_HOLDS_LIST ? MR_INTEGER(next.place) : next.value;
}

static void apply_by_value(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    follow_choice(summary, element->value, element->count > 0, is_gone);
}

static void summarize_extreme(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    *usual = *summary->slots;
}

static bool bind_extreme(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, call->type);
    accumulator->merge = merge_extremes;
    accumulator->retraction = (mr_retraction){ apply_by_value, summarize_extreme, call->type, 1, MR_HOLDS_BAG };
    accumulator->ignores_repeats = true;
    return mr_coerce_check_order(binder, call, call->type);
}

static bool lift_arrival(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    summary->slots[ARRIVAL] = MR_INTEGER(arrival);
    return mr_give(&summary->slots[CHOSEN], args[0]);
}

static bool arrived_later(const mr_summary *summary, const mr_value *later)
{
    return later[ARRIVAL].integer >= summary->slots[ARRIVAL].integer;
}

static bool chosen(const mr_summary *summary, mr_value *out)
{
    return mr_give(out, summary->slots[CHOSEN]);
}

static void choose_by(mr_expr *call, mr_accumulator *accumulator)
{
    call->type = call->args[0]->type;
    accumulator->result = chosen;
    accumulator->ignores_repeats = true;
}

static void merge_by_arrival(const mr_summary *summary, const mr_value *later)
{
    if (arrived_later(summary, later) == (direction_of(summary) == greatest))
        memcpy(summary->slots, later, (CHOSEN + 1) * sizeof *later);
}

static void apply_by_place(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    follow_choice(summary, MR_INTEGER(element->place), element->count > 0, element->count < 0);
}

static void summarize_by_arrival(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    mr_element element = { MR_NULL };
    summary->elements->seek(summary->elements, summary->slots, &element);
    usual[ARRIVAL] = *summary->slots;
    usual[CHOSEN] = element.value;
}

static bool bind_by_arrival(mr_binder *binder, mr_expr *call)
{
    mr_value ignore_nulls = MR_INTEGER(false);
    if (call->arg_count > 1 && !mr_accumulator_setting(binder, call, 1, &ignore_nulls))
        return false;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint, call->args[0]->type);
    choose_by(call, accumulator);
    accumulator->takes_nulls = !ignore_nulls.integer;
    accumulator->lift = lift_arrival;
    accumulator->merge = merge_by_arrival;
    accumulator->retraction =
        (mr_retraction){ apply_by_place, summarize_by_arrival, &mr_type_bigint, 1, MR_HOLDS_LIST };
    return true;
}

static bool lift_ordering(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    summary->slots[ORDERING] = args[1];
    return args[1].null || lift_arrival(summary, args, arrival);
}

/* Of rows that tie, the latest wins, as in Spark. */
static void merge_by_ordering(const mr_summary *summary, const mr_value *later)
{
    int order = mr_value_compare(summary->call->args[1]->type, &later[ORDERING], &summary->slots[ORDERING]);
    if (order ? order * direction_of(summary) > 0 : arrived_later(summary, later))
        memcpy(summary->slots, later, (ORDERING + 1) * sizeof *later);
}

/* The value is packed, since its type may have no order. */
static bool pair_with_ordering(const mr_summary *summary, const mr_value *args, mr_value *element)
{
    mr_buf packed = { .arena = summary->eval->arena };
    mr_pack_value(&packed, summary->call->type, &args[0]);
    mr_value *pair = mr_values_alloc(packed.arena, 2);
    pair[0] = args[1];
    pair[1] = MR_TEXT(mr_buf_bytes(&packed));
    return mr_give(element, args[1].null ? MR_NULL : MR_LIST(pair, 2));
}

static void summarize_by_ordering(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    mr_bytes packed = summary->slots->list.items[1].bytes;
    usual[ARRIVAL] = MR_INTEGER(0);
    usual[CHOSEN] = mr_unpack_value(&packed, summary->call->type, summary->eval->arena);
    usual[ORDERING] = summary->slots->list.items[0];
}

static bool bind_by_ordering(mr_binder *binder, mr_expr *call)
{
    const mr_type *ordering = call->args[1]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint, call->args[0]->type, ordering);
    choose_by(call, accumulator);
    accumulator->arity = 2;
    accumulator->takes_nulls = true;
    accumulator->lift = lift_ordering;
    accumulator->merge = merge_by_ordering;
    const mr_type *pair =
        mr_type_struct(binder->arena, (mr_field[]){ { "ordering", ordering }, { "value", &mr_type_binary } }, 2);
    accumulator->retraction =
        (mr_retraction){ apply_by_value, summarize_by_ordering, pair, 1, MR_HOLDS_BAG, pair_with_ordering, pair };
    return mr_coerce_check_order(binder, call, ordering);
}

// clang-format off
static const mr_function functions[] = {
    { .name = "min", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_extreme, .data = &least,
      .usage = "min(x)", .summary = "The least value." },
    { .name = "max", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_extreme, .data = &greatest,
      .usage = "max(x)", .summary = "The greatest value. NaN is greater than any number." },
    { .name = "min_by", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .bind = bind_by_ordering,
      .data = &least, .usage = "min_by(x, ordering)", .summary = "x from the row with the least ordering." },
    { .name = "max_by", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .bind = bind_by_ordering,
      .data = &greatest, .usage = "max_by(x, ordering)", .summary = "x from the row with the greatest ordering." },
    { .name = "first", .aliases = MR_ALIASES("first_value"), .kind = MR_FN_AGGREGATE,
      .params = MR_PARAMS(MR_P_ANY, MR_P_BOOLEAN), .optional = 1, .bind = bind_by_arrival, .data = &least,
      .usage = "first(x[, ignore_nulls])", .summary = "x from the first row to arrive, or the first of a frame." },
    { .name = "last", .aliases = MR_ALIASES("last_value"), .kind = MR_FN_AGGREGATE,
      .params = MR_PARAMS(MR_P_ANY, MR_P_BOOLEAN), .optional = 1, .bind = bind_by_arrival, .data = &greatest,
      .usage = "last(x[, ignore_nulls])", .summary = "x from the last row to arrive, or the last of a frame." },
    { .name = "any_value", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_BOOLEAN), .optional = 1,
      .bind = bind_by_arrival, .data = &least, .usage = "any_value(x[, ignore_nulls])",
      .summary = "x from one of the rows." },
};
// clang-format on

const mr_function_family mr_choice_functions = { "Aggregates", functions, MR_COUNT(functions) };
