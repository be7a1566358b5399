/* Percentiles, from a bag of every value. Each percentage keeps a bookmark in the bag: a value, and how many lie
 * below it. One more row moves the answer by at most one element, so a running percentile never scans.
 *
 *   bag 10×2 55×1 100×1     bookmark (55, 2 below)     add 7 → (55, 3 below); the median is now one step back */
#include <math.h>

#include "expr/aggregates/accumulator.h"
#include "expr/eval.h"
#include "expr/numbers/decimal.h"
#include "expr/types/coerce.h"

enum { MARKED, BELOW, BOOKMARK_SLOTS };
enum { PERCENTAGES_MAX = 10000, DEFAULT_ACCURACY = 10000 };

typedef struct {
    const mr_value *percentages;
    size_t count;
    bool array;
    double error; /* Of percentile_approx, which gives a value from the bag. 0 for those that interpolate. */
    bool discrete, descending; /* Of percentile_disc. */
} percentile_plan;

static const percentile_plan *plan_of(const mr_summary *summary)
{
    return mr_accumulator_of(summary->call)->data;
}

static void move_bookmarks(const mr_summary *summary, const mr_value *element, int64_t change)
{
    for (size_t i = 0; i < plan_of(summary)->count; i++) {
        mr_value *bookmark = summary->slots + i * BOOKMARK_SLOTS;
        if (mr_value_compare(summary->call->args[0]->type, element, &bookmark[MARKED]) < 0)
            bookmark[BELOW].integer += change;
    }
}

/* The value that has `rank` others before it, found from the bookmark, which is left there. */
static mr_value find_rank(mr_elements *elements, mr_value *bookmark, int64_t rank)
{
    int64_t below = bookmark[MARKED].null ? 0 : bookmark[BELOW].integer;
    mr_element element = { MR_NULL, 0 };
    elements->seek(elements, bookmark[MARKED].null ? NULL : &bookmark[MARKED], &element);
    while (rank < below && elements->step(elements, false, &element))
        below -= element.count;
    for (int64_t next; rank >= (next = below + element.count) && elements->step(elements, true, &element);)
        below = next;
    bookmark[MARKED] = element.value;
    bookmark[BELOW] = MR_INTEGER(below);
    return element.value;
}

static double to_double(const mr_type *type, mr_value value)
{
    if (type->kind == MR_DECIMAL)
        return mr_decimal_to_double(value.decimal, type->scale);
    return type->kind == MR_FLOAT || type->kind == MR_DOUBLE ? value.real : (double)value.integer;
}

/* Doubles round, so near 2^63 a rank or an interval can come out too large. */
static int64_t at_most(double number, int64_t limit)
{
    return number >= (double)limit ? limit : (int64_t)number;
}

static mr_value interpolate(const mr_summary *summary, mr_value *bookmark, double percentage)
{
    const mr_type *type = summary->call->args[0]->type;
    int64_t last = summary->elements->size - 1;
    double position = (double)last * percentage, lower = floor(position), higher = ceil(position);
    double result = to_double(type, find_rank(summary->elements, bookmark, at_most(lower, last)));
    if (higher != lower) {
        double above = to_double(type, find_rank(summary->elements, bookmark, at_most(higher, last)));
        if (above != result)
            result = (higher - position) * result + (position - lower) * above;
    }
    return mr_type_is_number(type) ? MR_REAL(result) : MR_INTEGER(at_most(result, INT64_MAX));
}

static mr_value nearest_rank(const mr_summary *summary, mr_value *bookmark, double percentage)
{
    int64_t size = summary->elements->size, rank = at_most(ceil(percentage * (double)size), size);
    double error = plan_of(summary)->error;
    if (percentage <= error)
        rank = 1;
    else if (percentage >= 1 - error)
        rank = size;
    return find_rank(summary->elements, bookmark, rank - 1);
}

static mr_value discrete(const mr_summary *summary, mr_value *bookmark, double percentage)
{
    const mr_type *type = summary->call->args[0]->type;
    int64_t size = summary->elements->size, rank = MR_MAX(at_most(ceil(percentage * (double)size), size), 1);
    mr_value found = find_rank(summary->elements, bookmark, plan_of(summary)->descending ? size - rank : rank - 1);
    return mr_type_is_number(type) ? MR_REAL(to_double(type, found)) : found;
}

static bool percentiles(const mr_summary *summary, mr_value *out)
{
    const percentile_plan *plan = plan_of(summary);
    mr_value *results = mr_values_alloc(summary->eval->arena, plan->count);
    for (size_t i = 0; i < plan->count; i++) {
        mr_value *bookmark = summary->slots + i * BOOKMARK_SLOTS;
        results[i] = (plan->discrete    ? discrete
                      : plan->error > 0 ? nearest_rank
                                        : interpolate)(summary, bookmark, plan->percentages[i].real);
    }
    if (!plan->count)
        return mr_give(out, MR_NULL);
    return mr_give(out, plan->array ? MR_LIST(results, plan->count) : results[0]);
}

static bool bind_percentages(mr_binder *binder, mr_expr *call, percentile_plan *plan)
{
    static const mr_value half = { .real = 0.5 };
    *plan = (percentile_plan){ .percentages = &half, .count = 1 };
    if (call->arg_count == 1)
        return true;
    plan->array = call->args[1]->type->kind == MR_ARRAY;
    mr_value *given = mr_values_alloc(binder->arena, 1);
    bool cast = plan->array ? mr_coerce_arg(binder, call, 1, mr_type_array(binder->arena, &mr_type_double))
                            : mr_bind_param(binder, call, 1, MR_P_DOUBLE);
    if (!cast || !mr_accumulator_setting(binder, call, 1, given))
        return false;
    plan->percentages = plan->array ? given->list.items : given;
    plan->count = plan->array ? given->list.count : 1;
    if (plan->count > PERCENTAGES_MAX)
        return mr_bind_fail(binder, call->where, MR_LIMIT_EXCEEDED, "\"%s\" takes at most %d percentages",
                            call->function->name, PERCENTAGES_MAX);
    for (size_t i = 0; i < plan->count; i++)
        if (plan->percentages[i].null || !(plan->percentages[i].real >= 0 && plan->percentages[i].real <= 1))
            return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                                "the percentage of \"%s\" must be between 0.0 and 1.0", call->function->name);
    return true;
}

static mr_accumulator *attach_bag(mr_binder *binder, mr_expr *call, const mr_type *result, double error)
{
    percentile_plan *plan = MR_ARENA_NEW(binder->arena, percentile_plan);
    if (!bind_percentages(binder, call, plan))
        return NULL;
    plan->error = error;
    call->type = plan->array ? mr_type_array(binder->arena, result) : result;
    uint32_t slot_count = (uint32_t)plan->count * BOOKMARK_SLOTS;
    const mr_type **slots = MR_ARENA_ARRAY(binder->arena, const mr_type *, slot_count);
    for (uint32_t i = 0; i < slot_count; i++)
        slots[i] = i % BOOKMARK_SLOTS == MARKED ? call->args[0]->type : &mr_type_bigint;
    mr_accumulator *accumulator = mr_accumulator_attach(binder, call, slots, slot_count);
    accumulator->holds = MR_HOLDS_BAG;
    accumulator->note = move_bookmarks;
    accumulator->result = percentiles;
    accumulator->data = plan;
    return accumulator;
}

static bool bind_percentile(mr_binder *binder, mr_expr *call)
{
    if (!mr_accumulator_amount(binder, call))
        return false;
    const mr_type *interval = mr_accumulator_widest_interval(call->args[0]->type);
    mr_accumulator *accumulator = attach_bag(binder, call, interval ? interval : &mr_type_double, 0);
    if (accumulator && call->arg_count == 3 && mr_type_is_integer(call->args[2]->type))
        accumulator->weight_arg = 2;
    return accumulator;
}

/* The analyzer gives it the sort key, the percentage, and whether the order is descending. */
static bool bind_percentile_disc(mr_binder *binder, mr_expr *call)
{
    if (!bind_percentile(binder, call))
        return false;
    percentile_plan *plan = (percentile_plan *)mr_accumulator_of(call)->data;
    plan->discrete = true;
    plan->descending = call->args[2]->constant.integer;
    return true;
}

static bool bind_percentile_approx(mr_binder *binder, mr_expr *call)
{
    mr_kind kind = call->args[0]->type->kind;
    bool time = kind == MR_DATE || kind == MR_TIMESTAMP || kind == MR_TIMESTAMP_NTZ;
    mr_value accuracy = MR_INTEGER(DEFAULT_ACCURACY);
    if ((!time && !mr_accumulator_amount(binder, call)) ||
        (call->arg_count == 3 && !mr_accumulator_setting(binder, call, 2, &accuracy)))
        return false;
    if (accuracy.integer <= 0 || accuracy.integer > INT32_MAX)
        return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                            "the accuracy of \"%s\" must be between 1 and %d", call->function->name, INT32_MAX);
    return attach_bag(binder, call, call->args[0]->type, 1 / (double)accuracy.integer);
}

// clang-format off
static const mr_function functions[] = {
    { .name = "percentile", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_INTEGER),
      .optional = 1, .bind = bind_percentile, .usage = "percentile(x, percentage[, frequency])",
      .summary = "The exact percentile, from 0.0 to 1.0, interpolated. An array of percentages gives an array." },
    { .name = "median", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_percentile,
      .usage = "median(x)", .summary = "percentile(x, 0.5)." },
    { .name = "percentile_disc", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_BOOLEAN),
      .bind = bind_percentile_disc, .usage = "percentile_disc(percentage) WITHIN GROUP (ORDER BY x)",
      .summary = "The first value at or past that share of the rows. `percentile_cont` interpolates instead." },
    { .name = "percentile_approx", .aliases = MR_ALIASES("approx_percentile"), .kind = MR_FN_AGGREGATE,
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_INTEGER), .optional = 1, .bind = bind_percentile_approx,
      .usage = "percentile_approx(x, percentage[, accuracy])",
      .summary = "The least value that at least that share of the values do not exceed." },
};
// clang-format on

const mr_function_family mr_percentile_functions = { "Aggregates", functions, MR_COUNT(functions) };
