/* base/base.h: assertions, allocation and borrowed bytes, for every other file. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MR_MUST_USE __attribute__((warn_unused_result))
#define MR_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define MR_LIKELY(x) __builtin_expect(!!(x), 1)
#define MR_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define MR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MR_ORDER(a, b) (((a) > (b)) - ((a) < (b))) /* -1, 0 or 1, as qsort wants. */
#define MR_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define MR_CACHE_LINE 64

/* Assertions are for bugs, never for bad input. MR_ASSERT is always on, MR_ASSERT_HOT only in test builds. */
__attribute__((noreturn)) void mr_assert_failed(const char *condition, const char *file, int line);
#define MR_ASSERT(condition) (MR_LIKELY(condition) ? (void)0 : mr_assert_failed(#condition, __FILE__, __LINE__))
#define MR_UNREACHABLE() mr_assert_failed("unreachable", __FILE__, __LINE__)
#ifdef MR_CHECKED
#define MR_ASSERT_HOT(condition) MR_ASSERT(condition)
#else
#define MR_ASSERT_HOT(condition) ((void)sizeof(!(condition)))
#endif

/* These never return NULL: with no memory left the process says so and exits with status 1, and the last checkpoint
 * stands. So check any size that comes from input against a limit first. Release with free(). */
void *mr_malloc(size_t size) __attribute__((returns_nonnull));
void *mr_calloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *mr_calloc_aligned(size_t count, size_t size) __attribute__((returns_nonnull)); /* To MR_CACHE_LINE. */
void *mr_realloc(void *old, size_t size) __attribute__((returns_nonnull));
char *mr_strdup(const char *text) __attribute__((returns_nonnull));
char *mr_format(const char *format, ...) MR_PRINTF(1, 2) __attribute__((returns_nonnull));
__attribute__((noreturn)) void mr_out_of_memory(void);
#define MR_NEW(type) ((type *)mr_calloc(1, sizeof(type)))

void mr_tree_free_nodes(void *root); /* Frees a tree that tsearch built, but not the items in it. */
char *mr_lower_case(char *text);     /* ASCII only, in place. Returns `text`. */

/* Borrowed bytes, not terminated. data may be NULL when size is 0. */
typedef struct {
    const char *data;
    size_t size;
} mr_bytes;

#define MR_BYTES(literal) ((mr_bytes){ "" literal, sizeof(literal) - 1 })

static inline mr_bytes mr_bytes_of(const char *text)
{
    return (mr_bytes){ text, strlen(text) };
}

static inline bool mr_bytes_equal(mr_bytes a, mr_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Unsigned, byte by byte; a prefix sorts first. */
static inline int mr_bytes_compare(mr_bytes a, mr_bytes b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MR_MIN(a.size, b.size)) : 0;
    return order ? order : MR_ORDER(a.size, b.size);
}

/* memcpy that accepts NULL when size is 0. */
static inline void mr_copy(void *to, const void *from, size_t size)
{
    if (size)
        memcpy(to, from, size);
}

static inline int64_t mr_floor_mod(int64_t a, int64_t positive)
{
    int64_t rest = a % positive;
    return rest < 0 ? rest + positive : rest;
}

static inline int64_t mr_floor_div(int64_t a, int64_t positive)
{
    return a / positive - (a % positive < 0);
}

static inline int64_t mr_add_saturating(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}
