/* Counts, sums, averages, and the aggregates of booleans and bits.
 * Exact sums are kept in 128 bits whatever their type, so a part of a frame may overflow where the whole does not. */
#include <math.h>

#include "expr/aggregates/accumulator.h"
#include "expr/aggregates/exact.h"
#include "expr/eval.h"
#include "expr/numbers/decimal.h"

enum { TOTAL, ROWS };
/* The slots for retraction: of exact numbers, and of FLOAT and DOUBLE values. */
enum { CARRIES = TOTAL + 1, EXACT_SLOTS };
enum { NANS = TOTAL + 1, INFINITIES, MINUS_INFINITIES, REAL_SLOTS };
enum { SUM_EXTRA_DIGITS = 10, AVERAGE_EXTRA_DIGITS = 4 };

/* Stands for a sum that has outgrown 128 bits. It fits no type. */
#define TOTAL_LOST ((mr_int128)((unsigned __int128)1 << 127))

static const mr_type exact_total = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS };
static const bool lenient = true;

static bool lift_one(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    return mr_give(summary->slots, MR_INTEGER(1));
}

static void merge_counts(const mr_summary *summary, const mr_value *later)
{
    summary->slots->integer += later->integer;
}

static void add_to_counter(mr_value *slot, int64_t change)
{
    *slot = MR_INTEGER((slot->null ? 0 : slot->integer) + change);
}

static void apply_nothing(const mr_summary *summary, const mr_element *element, bool is_gone)
{
}

static void summarize_rows(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    *usual = MR_INTEGER(rows);
}

static void apply_condition(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    add_to_counter(summary->slots, element->value.integer * element->count);
}

static void summarize_conditions(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    *usual = *summary->slots;
}

static mr_accumulator *attach_counter(mr_binder *binder, mr_expr *call)
{
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint);
    accumulator->arity = call->arg_count;
    accumulator->merge = merge_counts;
    accumulator->empty = MR_INTEGER(0);
    return accumulator;
}

static bool bind_count(mr_binder *binder, mr_expr *call)
{
    mr_accumulator *accumulator = attach_counter(binder, call);
    accumulator->lift = lift_one;
    accumulator->counts = true;
    accumulator->retraction = (mr_retraction){ apply_nothing, summarize_rows };
    return true;
}

static bool bind_count_if(mr_binder *binder, mr_expr *call)
{
    attach_counter(binder, call)->retraction =
        (mr_retraction){ apply_condition, summarize_conditions, &mr_type_bigint, 1 };
    return true;
}

static bool lift_integer(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    return mr_give(summary->slots, MR_UNSCALED(args->integer));
}

static void merge_exact(const mr_summary *summary, const mr_value *later)
{
    __int128 a = summary->slots[TOTAL].decimal, b = later[TOTAL].decimal, sum;
    bool lost = a == TOTAL_LOST || b == TOTAL_LOST || __builtin_add_overflow(a, b, &sum);
    summary->slots[TOTAL].decimal = lost ? TOTAL_LOST : sum;
}

static void merge_reals(const mr_summary *summary, const mr_value *later)
{
    summary->slots[TOTAL].real += later[TOTAL].real;
}

/* The total wraps at 128 bits and counts the wraps, so that a retraction can bring an overflowed sum back in range. */
static void apply_exact(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    mr_value *slots = summary->slots;
    if (slots[TOTAL].null)
        slots[TOTAL] = slots[CARRIES] = MR_UNSCALED(0);
    bool is_decimal = summary->call->args[0]->type->kind == MR_DECIMAL;
    __int128 addend = (is_decimal ? element->value.decimal : element->value.integer) * element->count, sum;
    if (__builtin_add_overflow(slots[TOTAL].decimal, addend, &sum))
        slots[CARRIES].decimal += addend < 0 ? -1 : 1;
    slots[TOTAL].decimal = sum;
}

static void give_total(const mr_summary *summary, mr_value total, int64_t rows, mr_value *usual)
{
    usual[TOTAL] = total;
    if (mr_accumulator_of(summary->call)->slot_count > ROWS)
        usual[ROWS] = MR_INTEGER(rows);
}

static void summarize_exact(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    give_total(summary, summary->slots[CARRIES].decimal ? MR_UNSCALED(TOTAL_LOST) : summary->slots[TOTAL], rows, usual);
}

/* Values that are not finite are counted apart, so that they too can leave. */
static void apply_real(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    mr_arena *arena = summary->eval->arena;
    double value = element->value.real;
    int slot = isfinite(value) ? TOTAL : isnan(value) ? NANS : value > 0 ? INFINITIES : MINUS_INFINITIES;
    mr_exact addend = mr_exact_of(arena, slot == TOTAL ? value : 1);
    mr_exact_add_to_slot(arena, &summary->slots[slot], mr_exact_scale(arena, addend, element->count));
}

static void summarize_reals(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    const mr_value *slots = summary->slots;
    double total;
    if (!slots[NANS].null || (!slots[INFINITIES].null && !slots[MINUS_INFINITIES].null))
        total = NAN;
    else if (!slots[INFINITIES].null || !slots[MINUS_INFINITIES].null)
        total = slots[INFINITIES].null ? -INFINITY : INFINITY;
    else
        total = mr_exact_divide(mr_exact_load(summary->eval->arena, &slots[TOTAL]), 1);
    give_total(summary, MR_REAL(total), rows, usual);
}

static const mr_retraction exact_retraction = { apply_exact, summarize_exact, &exact_total, EXACT_SLOTS };
static const mr_retraction real_retraction = { apply_real, summarize_reals, &mr_type_binary, REAL_SLOTS };

/* Spark's sums start from 0.0, so none is -0.0. */
static double real_total(const mr_summary *summary)
{
    return 0.0 + summary->slots[TOTAL].real;
}

static bool real_sum(const mr_summary *summary, mr_value *out)
{
    return mr_give(out, MR_REAL(real_total(summary)));
}

static bool is_lenient(const mr_expr *call)
{
    return call->function->data == &lenient;
}

/* Intervals overflow with an error even outside ANSI mode. */
static bool overflowed(const mr_summary *summary, mr_value *out)
{
    const mr_expr *call = summary->call;
    bool interval = !mr_type_is_number(call->type);
    if (is_lenient(call) || (!call->session->ansi && !interval))
        return mr_give(out, MR_NULL);
    mr_eval_fail(summary->eval, call, interval ? "INTERVAL_ARITHMETIC_OVERFLOW" : "ARITHMETIC_OVERFLOW",
                 "the result of \"%s\" overflows %s", call->function->name,
                 mr_type_sql(summary->eval->arena, call->type));
    return mr_error_hint(summary->eval->error, "Use try_%s to get NULL instead.", call->function->name);
}

static bool fits_integer(const mr_type *type, mr_int128 total)
{
    return type->kind == MR_YEAR_MONTH ? total == (int32_t)total : total == (int64_t)total;
}

static bool fits_digits(mr_int128 total, int digits)
{
    mr_int128 limit = mr_decimal_power_of_ten(MR_MIN(digits, MR_DECIMAL_DIGITS));
    return total > -limit && total < limit;
}

static bool integer_sum(const mr_summary *summary, mr_value *out)
{
    const mr_expr *call = summary->call;
    mr_int128 total = summary->slots[TOTAL].decimal;
    if (MR_LIKELY(fits_integer(call->type, total)) ||
        (call->type->kind == MR_BIGINT && !call->session->ansi && !is_lenient(call)))
        return mr_give(out, MR_INTEGER((int64_t)total));
    return overflowed(summary, out);
}

static bool decimal_sum(const mr_summary *summary, mr_value *out)
{
    *out = summary->slots[TOTAL];
    return fits_digits(out->decimal, summary->call->type->precision) || overflowed(summary, out);
}

static const mr_type *widen_decimal(mr_binder *binder, const mr_type *type, int digits, int scale)
{
    return mr_type_decimal(binder->arena, MR_MIN(type->precision + digits, MR_DECIMAL_DIGITS),
                           MR_MIN(type->scale + scale, MR_DECIMAL_DIGITS));
}

static bool bind_sum(mr_binder *binder, mr_expr *call)
{
    if (!mr_accumulator_amount(binder, call))
        return false;
    const mr_type *type = call->args[0]->type;
    if (type->kind == MR_FLOAT || type->kind == MR_DOUBLE) {
        call->type = &mr_type_double;
        mr_accumulator *reals = MR_ACCUMULATOR(binder, call, &mr_type_double);
        reals->merge = merge_reals;
        reals->result = real_sum;
        reals->retraction = real_retraction;
        return true;
    }
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &exact_total);
    accumulator->merge = merge_exact;
    accumulator->retraction = exact_retraction;
    accumulator->overflows = true;
    if (type->kind == MR_DECIMAL) {
        call->type = widen_decimal(binder, type, SUM_EXTRA_DIGITS, 0);
        accumulator->result = decimal_sum;
    } else {
        call->type = mr_type_is_integer(type) ? &mr_type_bigint : type;
        accumulator->lift = lift_integer;
        accumulator->result = integer_sum;
    }
    return true;
}

static bool lift_average(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    mr_kind kind = summary->call->args[0]->type->kind;
    bool as_it_is = kind == MR_DECIMAL || kind == MR_FLOAT || kind == MR_DOUBLE;
    summary->slots[TOTAL] = as_it_is ? *args : MR_UNSCALED(args->integer);
    return mr_give(&summary->slots[ROWS], MR_INTEGER(1));
}

static void merge_exact_averages(const mr_summary *summary, const mr_value *later)
{
    merge_exact(summary, later);
    summary->slots[ROWS].integer += later[ROWS].integer;
}

static void merge_real_averages(const mr_summary *summary, const mr_value *later)
{
    merge_reals(summary, later);
    summary->slots[ROWS].integer += later[ROWS].integer;
}

static bool real_average(const mr_summary *summary, mr_value *out)
{
    return mr_give(out, MR_REAL(real_total(summary) / (double)summary->slots[ROWS].integer));
}

static bool integer_average(const mr_summary *summary, mr_value *out)
{
    return mr_give(out, MR_REAL((double)summary->slots[TOTAL].decimal / (double)summary->slots[ROWS].integer));
}

/* For decimals, and for intervals, which round half up as they do. */
static bool exact_average(const mr_summary *summary, mr_value *out)
{
    const mr_type *from = summary->call->args[0]->type, *to = summary->call->type;
    mr_int128 total = summary->slots[TOTAL].decimal, mean;
    bool decimal = to->kind == MR_DECIMAL;
    bool fits = decimal ? fits_digits(total, from->precision + SUM_EXTRA_DIGITS) : fits_integer(to, total);
    if (!fits || !mr_decimal_divide(total, decimal ? from->scale : 0, summary->slots[ROWS].integer, 0,
                                    decimal ? to : &exact_total, &mean))
        return overflowed(summary, out);
    return mr_give(out, decimal ? MR_UNSCALED(mean) : MR_INTEGER((int64_t)mean));
}

static bool bind_average(mr_binder *binder, mr_expr *call)
{
    if (!mr_accumulator_amount(binder, call))
        return false;
    const mr_type *type = call->args[0]->type, *interval = mr_accumulator_widest_interval(type);
    bool real = type->kind == MR_FLOAT || type->kind == MR_DOUBLE;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, real ? &mr_type_double : &exact_total, &mr_type_bigint);
    accumulator->lift = lift_average;
    accumulator->merge = real ? merge_real_averages : merge_exact_averages;
    accumulator->retraction = real ? real_retraction : exact_retraction;
    if (interval || type->kind == MR_DECIMAL) {
        call->type = interval ? interval : widen_decimal(binder, type, AVERAGE_EXTRA_DIGITS, AVERAGE_EXTRA_DIGITS);
        accumulator->result = exact_average;
        accumulator->overflows = interval || type->precision + SUM_EXTRA_DIGITS > MR_DECIMAL_DIGITS;
    } else {
        call->type = &mr_type_double;
        accumulator->result = real ? real_average : integer_average;
    }
    return true;
}

static void merge_bits(const mr_summary *summary, const mr_value *later)
{
    int64_t *bits = &summary->slots->integer;
    char operation = *(const char *)summary->call->function->data;
    if (operation == '^')
        *bits ^= later->integer;
    else
        *bits = operation == '&' ? *bits & later->integer : *bits | later->integer;
}

/* Each slot counts the values that have its bit set. */
static void apply_bits(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    for (uint64_t bits = (uint64_t)element->value.integer; bits; bits &= bits - 1)
        add_to_counter(&summary->slots[__builtin_ctzll(bits)], element->count);
}

static void summarize_bits(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    char operation = *(const char *)summary->call->function->data;
    uint64_t bits = 0;
    for (uint32_t i = 0; i < mr_accumulator_of(summary->call)->retraction.slot_count; i++) {
        int64_t set = summary->slots[i].null ? 0 : summary->slots[i].integer;
        bits |= (uint64_t)(operation == '^' ? set % 2 : operation == '&' ? set == rows : set > 0) << i;
    }
    *usual = MR_INTEGER((int64_t)bits);
}

static bool bind_bits(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, call->type);
    accumulator->merge = merge_bits;
    accumulator->retraction =
        (mr_retraction){ apply_bits, summarize_bits, &mr_type_bigint, call->type->kind == MR_BOOLEAN ? 1 : 64 };
    accumulator->ignores_repeats = *(const char *)call->function->data != '^';
    return true;
}

// clang-format off
static const mr_function functions[] = {
    { .name = "count", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .optional = 1, .flags = MR_FN_VARIADIC,
      .result = &mr_type_bigint, .bind = bind_count, .usage = "count(*), count(x, …)",
      .summary = "The number of rows, or of those in which no argument is null." },
    { .name = "count_if", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_BOOLEAN), .result = &mr_type_bigint,
      .bind = bind_count_if, .usage = "count_if(condition)", .summary = "The number of rows for which it is true." },
    { .name = "sum", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_sum, .usage = "sum(x)",
      .summary = "The total of numbers or intervals. Integers give a BIGINT, and a decimal gains ten digits." },
    { .name = "try_sum", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_sum, .data = &lenient,
      .usage = "try_sum(x)", .summary = "As sum, but null if the total overflows." },
    { .name = "avg", .aliases = MR_ALIASES("mean"), .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY),
      .bind = bind_average, .usage = "avg(x)",
      .summary = "The mean of numbers or intervals. A decimal gains four places, and other numbers give a DOUBLE." },
    { .name = "try_avg", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY), .bind = bind_average,
      .data = &lenient, .usage = "try_avg(x)", .summary = "As avg, but null if the total overflows." },
    { .name = "bool_and", .aliases = MR_ALIASES("every"), .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_BOOLEAN),
      .bind = bind_bits, .data = "&", .usage = "bool_and(condition)", .summary = "Whether no value is false." },
    { .name = "bool_or", .aliases = MR_ALIASES("any", "some"), .kind = MR_FN_AGGREGATE,
      .params = MR_PARAMS(MR_P_BOOLEAN), .bind = bind_bits, .data = "|", .usage = "bool_or(condition)",
      .summary = "Whether any value is true." },
    { .name = "bit_and", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_INTEGER), .bind = bind_bits, .data = "&",
      .usage = "bit_and(n)", .summary = "The bits that are set in every value." },
    { .name = "bit_or", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_INTEGER), .bind = bind_bits, .data = "|",
      .usage = "bit_or(n)", .summary = "The bits that are set in any value." },
    { .name = "bit_xor", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_INTEGER), .bind = bind_bits, .data = "^",
      .usage = "bit_xor(n)", .summary = "The bits that are set in an odd number of values." },
};
// clang-format on

const mr_function_family mr_total_functions = { "Aggregates", functions, MR_COUNT(functions) };
