/* expr/functions/random.c: random numbers and identifiers. */
#include "expr/functions/random.h"

#include <endian.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/encoding.h"
#include "expr/eval.h"
#include "expr/functions/hash.h"
#include "expr/node.h"

enum { POOL_BYTES = 256 };

/* Spark's XORShiftRandom. A call with a seed has one of its own in `data`, which the workers share. */
typedef struct {
    _Atomic uint64_t state;
    _Atomic double spare; /* Normal numbers are drawn in pairs. This is the second, or NaN. */
} generator;

/* From the kernel, a pool at a time. */
static void draw_entropy(void *to, size_t size)
{
    static _Thread_local char pool[POOL_BYTES];
    static _Thread_local size_t left;
    while (left < size)
        left = getrandom(pool, sizeof pool, 0) == sizeof pool ? sizeof pool : 0;
    left -= size;
    memcpy(to, pool + left, size);
}

static generator *generator_of(const mr_expr *expr)
{
    static _Thread_local generator own = { .spare = NAN };
    while (!expr->data && !atomic_load_explicit(&own.state, memory_order_relaxed)) {
        uint64_t state;
        draw_entropy(&state, sizeof state);
        own.state = state;
    }
    return expr->data ? (generator *)expr->data : &own;
}

static uint64_t step(uint64_t state)
{
    state ^= state << 21;
    state ^= state >> 35;
    return state ^ state << 4;
}

/* Takes one step or two, and returns the state after the first. */
static uint64_t advance(const mr_expr *expr, bool twice)
{
    _Atomic uint64_t *state = &generator_of(expr)->state;
    for (uint64_t before = atomic_load_explicit(state, memory_order_relaxed);;) {
        uint64_t first = step(before), last = twice ? step(first) : first;
        if (!expr->data)
            atomic_store_explicit(state, last, memory_order_relaxed);
        if (!expr->data || atomic_compare_exchange_weak(state, &before, last))
            return first;
    }
}

/* In [0, 1). */
static double draw_uniform(const mr_expr *expr)
{
    uint64_t first = advance(expr, true);
    return (double)((first % (1 << 26)) << 27 | step(first) % (1 << 27)) * 0x1p-53;
}

static bool eval_rand(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_give(out, MR_REAL(draw_uniform(expr)));
}

/* Marsaglia's polar method. */
static bool eval_randn(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    _Atomic double *spare = &generator_of(expr)->spare;
    double drawn = atomic_exchange(spare, NAN);
    while (isnan(drawn)) {
        double x = 2 * draw_uniform(expr) - 1, y = 2 * draw_uniform(expr) - 1, square = x * x + y * y;
        if (square >= 1 || square == 0)
            continue;
        double factor = sqrt(-2 * log(square) / square);
        drawn = x * factor;
        *spare = y * factor;
    }
    return mr_give(out, MR_REAL(drawn));
}

/* The seed is the last parameter. */
static bool bind_seed(mr_binder *binder, mr_expr *call)
{
    enum { SCALA_ARRAY_SEED = 0x3C074A61 };
    if (call->function->params[call->arg_count] != MR_P_END)
        return true;
    if (!mr_node_need_constant(binder, call, call->arg_count - 1))
        return false;
    const mr_value *seed = &call->args[call->arg_count - 1]->constant;
    uint64_t big_endian = htobe64(seed->null ? 0 : (uint64_t)seed->integer);
    mr_bytes bytes = { (const char *)&big_endian, sizeof big_endian };
    uint32_t low = (uint32_t)mr_murmur3(bytes, SCALA_ARRAY_SEED);
    generator *seeded = MR_ARENA_NEW(binder->arena, generator);
    atomic_init(&seeded->state, mr_murmur3(bytes, low) << 32 | low);
    atomic_init(&seeded->spare, NAN);
    call->data = seeded;
    return true;
}

static const mr_type *type_of_range(mr_binder *binder, const mr_type *a, const mr_type *b)
{
    if (a->kind == MR_VOID || b->kind == MR_VOID || a->kind == MR_DOUBLE || b->kind == MR_DOUBLE)
        return &mr_type_double;
    if (a->kind == MR_FLOAT || b->kind == MR_FLOAT)
        return &mr_type_float;
    return a->kind == b->kind ? mr_bind_common_type(binder, a, b) : a->kind > b->kind ? a : b;
}

static bool bind_uniform(mr_binder *binder, mr_expr *call)
{
    mr_span where = call->where;
    mr_expr *ends[2];
    for (uint32_t i = 0; i < 2; i++) {
        if (!mr_type_is_number(call->args[i]->type) && call->args[i]->type->kind != MR_VOID)
            return mr_bind_wrong_type(binder, call, i, "a number");
        if (!mr_node_need_constant(binder, call, i))
            return false;
        ends[i] = mr_bind_cast(binder, call->args[i], &mr_type_double, MR_CAST_EXPLICIT, where);
    }
    mr_expr *share = mr_bind_call(binder, "rand", call->args + 2, call->arg_count - 2, where);
    mr_expr *distance = MR_BIND(binder, "*", where, MR_BIND(binder, "-", where, ends[1], ends[0]), share);
    const mr_type *type = type_of_range(binder, call->args[0]->type, call->args[1]->type);
    return mr_node_become(
        call, mr_bind_cast(binder, MR_BIND(binder, "+", where, ends[0], distance), type, MR_CAST_EXPLICIT, where));
}

static bool eval_randstr(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    static const char alphabet[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const mr_value *length = &expr->args[0]->constant;
    size_t size = length->null ? 0 : (size_t)length->integer;
    if (!mr_eval_admit(eval, expr, size, 0))
        return false;
    char *text = mr_arena_alloc(eval->arena, size);
    for (size_t i = 0; i < size; i++)
        text[i] = alphabet[abs((int32_t)advance(expr, false) % (int)(sizeof alphabet - 1))];
    return mr_give(out, MR_TEXT((mr_bytes){ text, size }));
}

static bool bind_randstr(mr_binder *binder, mr_expr *call)
{
    if (!mr_node_need_constant(binder, call, 0))
        return false;
    if (!call->args[0]->constant.null && call->args[0]->constant.integer < 0)
        return mr_bind_fail(binder, call->where, "INVALID_PARAMETER_VALUE.LENGTH",
                            "the length of \"randstr\" cannot be negative");
    return bind_seed(binder, call);
}

void mr_random_reseed(const mr_expr *expr, void *unused)
{
    if (expr->kind == MR_EXPR_CALL && expr->data &&
        (expr->function->bind == bind_seed || expr->function->bind == bind_randstr)) {
        uint64_t state;
        draw_entropy(&state, sizeof state);
        generator_of(expr)->state = state | 1; /* A state of 0 never changes. */
    }
    for (uint32_t i = 0; i < expr->arg_count; i++)
        mr_random_reseed(expr->args[i], unused);
}

static bool eval_uuid(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    uint8_t bits[MR_UUID_BYTES];
    draw_entropy(bits, sizeof bits);
    bits[6] = (bits[6] & 0x0F) | 0x40; /* The version. */
    bits[8] = (bits[8] & 0x3F) | 0x80; /* The variant. */
    return mr_give(out, MR_TEXT(mr_uuid_format(eval->arena, bits)));
}

#define DRAWS(fn)                                                                                                      \
    .params = MR_PARAMS(MR_P_INTEGER), .optional = 1, .result = &mr_type_double, .eval = (fn), .bind = bind_seed,      \
    .flags = MR_FN_VOLATILE | MR_FN_TAKES_NULLS

static const mr_function functions[] = {
    { .name = "rand",
      .aliases = MR_ALIASES("random"),
      DRAWS(eval_rand),
      .usage = "rand([seed])",
      .summary = "A random number from 0 up to 1.",
      .example = { "rand() < 1", "true" } },
    { .name = "randn",
      DRAWS(eval_randn),
      .usage = "randn([seed])",
      .summary = "A random number from the standard normal distribution.",
      .example = { "abs(randn()) < 10", "true" } },
    { .name = "uniform",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_INTEGER),
      .optional = 1,
      .bind = bind_uniform,
      .flags = MR_FN_VOLATILE,
      .usage = "uniform(from, to[, seed])",
      .summary = "A random number from one constant up to another, of their type.",
      .example = { "uniform(10, 20, 0)", "17" } },
    { .name = "randstr",
      .params = MR_PARAMS(MR_P_INT, MR_P_INTEGER),
      .optional = 1,
      .result = &mr_type_string,
      .eval = eval_randstr,
      .bind = bind_randstr,
      .flags = MR_FN_VOLATILE,
      .usage = "randstr(length[, seed])",
      .summary = "Random letters and digits. They can be guessed, so they make no password.",
      .example = { "randstr(5, 0)", "ceV0P" } },
    { .name = "uuid",
      .result = &mr_type_string,
      .eval = eval_uuid,
      .flags = MR_FN_VOLATILE,
      .usage = "uuid()",
      .summary = "A random identifier, of version 4.",
      .example = { "length(uuid())", "36" } },
};

const mr_function_family mr_random_functions = { "Random values", functions, MR_COUNT(functions) };
