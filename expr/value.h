/* expr/value.h: one SQL value. Its type is known from the plan. A row is an array of values, one for each column.
 * Ownership: a value borrows its bytes and items, from a record, an arena or the plan, and nobody changes them. */
#pragma once

#include "expr/types/type.h"

typedef __int128 mr_int128 __attribute__((aligned(8)));

/* No string, binary or variant that a function builds is larger, and no array or map is longer. */
enum { MR_VALUE_BYTES_MAX = 64 << 20, MR_VALUE_ITEMS_MAX = 1 << 20 };

typedef struct mr_value mr_value;
struct mr_value {
    union {
        /* BOOLEAN as 0 or 1; the integers; DATE in days since 1970; both timestamps in microseconds since 1970;
         * TIME in microseconds since midnight; YEAR_MONTH in months; DAY_TIME in microseconds. */
        int64_t integer;
        double real;       /* DOUBLE; and FLOAT, widened exactly. */
        mr_int128 decimal; /* Unscaled. */
        mr_bytes bytes;    /* STRING, BINARY, VARIANT. A STRING is meant as UTF-8, but may hold anything. */
        struct {
            const mr_value *items; /* ARRAY: elements. STRUCT: fields. MAP: key, value, key, value… */
            size_t count;          /* Of elements, fields or entries. */
        } list;
        struct {
            int32_t months, days;
            int64_t us;
        } calendar;
    };
    bool null; /* If set, the other fields mean nothing. */
};

#define MR_NULL ((mr_value){ .null = true })
#define MR_INTEGER(x) ((mr_value){ .integer = (x) })
#define MR_REAL(x) ((mr_value){ .real = (x) })
#define MR_UNSCALED(x) ((mr_value){ .decimal = (x) })
#define MR_TEXT(...) ((mr_value){ .bytes = (__VA_ARGS__) })
#define MR_LIST(first, how_many) ((mr_value){ .list = { (first), (how_many) } })

/* `*to = value`, a word at a time. A value is mostly read just after it was written in words, and the 16-byte load of
 * a plain copy would then stall the processor for longer than an operator takes. */
static inline void mr_value_store(mr_value *to, mr_value value)
{
    int64_t first_word = value.integer;
    __asm__("" : "+r"(first_word)); /* Keeps the compiler from joining the words again. */
    to->integer = first_word;
    to->list.count = value.list.count;
    to->null = value.null;
}

/* Not initialised. */
static inline mr_value *mr_values_alloc(mr_arena *arena, size_t count)
{
    return (mr_value *)mr_arena_alloc(arena, count * sizeof(mr_value));
}

static inline int mr_real_compare(double a, double b)
{
    return __builtin_isunordered(a, b) ? !!__builtin_isnan(a) - !!__builtin_isnan(b) : MR_ORDER(a, b);
}

/* As Java's (long): cuts toward zero and saturates, and NaN is 0. */
static inline int64_t mr_real_to_bigint(double number)
{
    if (__builtin_isnan(number))
        return 0;
    return number >= 0x1p63 ? INT64_MAX : number <= -0x1p63 ? INT64_MIN : (int64_t)number;
}

/* Spark's order, for an orderable type: null first, NaN last and equal to itself, -0.0 equal to 0.0. */
int mr_value_compare(const mr_type *type, const mr_value *a, const mr_value *b);

/* The first that is greatest (`side` 1) or least (-1), skipping nulls. Null if there is none. */
mr_value mr_values_extreme(const mr_type *type, const mr_value *values, size_t count, int side);

/* A copy that borrows only from the arena. */
mr_value mr_value_copy(const mr_type *type, const mr_value *value, mr_arena *arena);
