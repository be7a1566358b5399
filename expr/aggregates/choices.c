/* Aggregates that choose one row's value: the least, the greatest, the first or the last. */
#include "expr/aggregates/accumulator.h"
#include "expr/coerce.h"
#include "expr/eval.h"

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

static bool bind_extreme(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, call->type);
    accumulator->merge = merge_extremes;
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

static bool bind_by_ordering(mr_binder *binder, mr_expr *call)
{
    const mr_type *ordering = call->args[1]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint, call->args[0]->type, ordering);
    choose_by(call, accumulator);
    accumulator->arity = 2;
    accumulator->takes_nulls = true;
    accumulator->lift = lift_ordering;
    accumulator->merge = merge_by_ordering;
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
