/* approx_count_distinct: HyperLogLog, with Spark's hash and number of registers. The first bits of a value's hash
 * pick a register, which keeps the longest run of zeros seen in the rest. A single row is summarised by its hash alone.
 *
 * Small counts come from the fraction of empty registers and large ones from the harmonic mean, both as in Spark. In
 * between, Spark corrects a bias from measured tables, and this uses Ertl's formula (2017). */
#include <math.h>

#include "expr/aggregates/accumulator.h"
#include "expr/eval.h"

enum { HASH, REGISTERS };
enum { INDEX_BITS_MIN = 4, INDEX_BITS_MAX = 18, RUN_MAX = 64 };

typedef struct {
    const mr_expr *hash;
    int index_bits;
} sketch_plan;

static const sketch_plan *plan_of(const mr_summary *summary)
{
    return mr_accumulator_of(summary->call)->data;
}

static bool lift_hash(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    return mr_eval_on(plan_of(summary)->hash, summary->eval, args, &summary->slots[HASH]);
}

typedef struct {
    int64_t index;
    uint8_t run;
} register_run;

static register_run run_of(int64_t signed_hash, int index_bits)
{
    uint64_t hash = (uint64_t)signed_hash;
    return (register_run){ (int64_t)(hash >> (64 - index_bits)),
                           (uint8_t)(__builtin_clzll(hash << index_bits | UINT64_C(1) << (index_bits - 1)) + 1) };
}

static void add_to_registers(uint8_t *registers, int index_bits, const mr_value *slots)
{
    if (slots[REGISTERS].null) {
        register_run seen = run_of(slots[HASH].integer, index_bits);
        registers[seen.index] = MR_MAX(registers[seen.index], seen.run);
        return;
    }
    const uint8_t *others = (const uint8_t *)slots[REGISTERS].bytes.data;
    for (size_t i = 0; i < slots[REGISTERS].bytes.size; i++)
        registers[i] = MR_MAX(registers[i], others[i]);
}

static void merge_sketches(const mr_summary *summary, const mr_value *later)
{
    int index_bits = plan_of(summary)->index_bits;
    size_t size = (size_t)1 << index_bits;
    mr_value *own = &summary->slots[REGISTERS];
    uint8_t *registers = own->null ? mr_arena_zalloc(summary->eval->arena, size)
                                   : mr_arena_copy(summary->eval->arena, own->bytes.data, size);
    if (own->null)
        add_to_registers(registers, index_bits, summary->slots);
    add_to_registers(registers, index_bits, later);
    *own = MR_TEXT((mr_bytes){ (const char *)registers, size });
}

/* Over a changing table, a bag counts the rows of each register and run, as one number that sorts by both. */
static bool element_of_row(const mr_summary *summary, const mr_value *args, mr_value *element)
{
    if (!mr_eval_on(plan_of(summary)->hash, summary->eval, args, element))
        return false;
    register_run seen = run_of(element->integer, plan_of(summary)->index_bits);
    return mr_give(element, MR_INTEGER(seen.index << 8 | seen.run));
}

static void apply_run(const mr_summary *summary, const mr_element *element, bool is_gone)
{
    size_t size = (size_t)1 << plan_of(summary)->index_bits;
    int64_t index = element->value.integer >> 8;
    uint8_t run = (uint8_t)element->value.integer;
    uint8_t longest = summary->slots->null ? 0 : (uint8_t)summary->slots->bytes.data[index];
    if (element->count > 0 ? run <= longest : !is_gone || run < longest)
        return;
    if (element->count < 0) {
        mr_element before;
        bool has_shorter =
            summary->elements->step(summary->elements, false, &before) && before.value.integer >> 8 == index;
        run = has_shorter ? (uint8_t)before.value.integer : 0;
    }
    uint8_t *registers = summary->slots->null ? mr_arena_zalloc(summary->eval->arena, size)
                                              : mr_arena_copy(summary->eval->arena, summary->slots->bytes.data, size);
    registers[index] = run;
    *summary->slots = MR_TEXT((mr_bytes){ (const char *)registers, size });
}

static void summarize_runs(const mr_summary *summary, int64_t rows, mr_value *usual)
{
    usual[HASH] = MR_INTEGER(0);
    usual[REGISTERS] = *summary->slots;
}

/* What the empty registers, a fraction of all that is below 1, should weigh in the harmonic mean: Ertl's sigma. */
static double weight_of_empty(double fraction)
{
    double sum = fraction, before, factor = 1;
    do {
        before = sum;
        fraction *= fraction;
        sum += fraction * factor;
        factor *= 2;
    } while (sum != before);
    return sum;
}

static bool estimate(const mr_summary *summary, mr_value *out)
{
    /* Up to these counts, linear counting of the empty registers is more accurate than the harmonic mean (Heule,
     * Nunkesser and Hall, 2013). */
    static const double small_counts[] = { 10,   20,   40,    80,    220,   400,    900,   1800,
                                           3100, 6500, 11500, 20000, 50000, 120000, 350000 };
    static const double small_alphas[] = { 0.673, 0.697, 0.709 };
    const mr_value *registers = &summary->slots[REGISTERS];
    if (registers->null)
        return mr_give(out, MR_INTEGER(1));
    uint32_t runs[RUN_MAX + 1] = { 0 };
    for (size_t i = 0; i < registers->bytes.size; i++)
        runs[(uint8_t)registers->bytes.data[i]]++;
    size_t level = (size_t)plan_of(summary)->index_bits - INDEX_BITS_MIN;
    double size = (double)registers->bytes.size, empty = runs[0], weight = 0;
    double count = runs[0] ? size * log(size / empty) : INFINITY;
    if (count > small_counts[level]) {
        for (int run = RUN_MAX; run > 0; run--)
            weight = (weight + runs[run]) / 2;
        double alpha = level < MR_COUNT(small_alphas) ? small_alphas[level] : 0.7213 / (1 + 1.079 / size);
        count = alpha * size * size / (weight + empty);
        if (count < 5 * size)
            count = alpha * size * size / (weight + size * weight_of_empty(empty / size));
    }
    return mr_give(out, MR_INTEGER(llround(fmin(count, 0x1p62))));
}

static bool bind_sketch(mr_binder *binder, mr_expr *call)
{
    mr_value deviation = MR_REAL(0.05);
    if (call->arg_count > 1 && !mr_accumulator_setting(binder, call, 1, &deviation))
        return false;
    double index_bits = ceil(2 * log(1.106 / deviation.real) / log(2));
    if (!(index_bits >= INDEX_BITS_MIN && index_bits <= INDEX_BITS_MAX))
        return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                            "the relative error of \"%s\" must be between 0.0022 and 0.39", call->function->name);
    sketch_plan *plan = MR_ARENA_NEW(binder->arena, sketch_plan);
    plan->index_bits = (int)index_bits;
    plan->hash =
        MR_BIND(binder, "xxhash64", call->where, mr_bind_column(binder, 0, "x", call->args[0]->type, call->where));
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_bigint, &mr_type_binary);
    accumulator->ignores_repeats = true;
    accumulator->empty = MR_INTEGER(0);
    accumulator->lift = lift_hash;
    accumulator->merge = merge_sketches;
    accumulator->result = estimate;
    accumulator->retraction =
        (mr_retraction){ apply_run, summarize_runs, &mr_type_binary, 1, MR_HOLDS_BAG, element_of_row, &mr_type_bigint };
    accumulator->data = plan;
    return plan->hash;
}

// clang-format off
static const mr_function functions[] = {
    { .name = "approx_count_distinct", .kind = MR_FN_AGGREGATE, .params = MR_PARAMS(MR_P_ANY, MR_P_DOUBLE),
      .optional = 1, .result = &mr_type_bigint, .bind = bind_sketch,
      .usage = "approx_count_distinct(x[, relative_error])",
      .summary = "An estimate of the number of different values, by default within about 5%, from 512 bytes." },
};
// clang-format on

const mr_function_family mr_sketch_functions = { "Aggregates", functions, MR_COUNT(functions) };
