/* base/arena.h: memory that is handed out by moving a pointer and freed all at once.
 * A zeroed mr_arena is ready. Allocation never fails. Blocks are 8-byte aligned and never move.
 * Threads: one at a time. Under AddressSanitizer, memory is poisoned when it is given back. */
#pragma once

#include "base/base.h"

typedef struct mr_arena_chunk mr_arena_chunk;
typedef struct mr_arena_cleanup mr_arena_cleanup;

typedef struct {
    char *next, *end;
    mr_arena_chunk *chunk;      /* In use, newest first. */
    mr_arena_chunk *spare;      /* Kept from the last rewind, so that a steady load calls no malloc. */
    mr_arena_cleanup *cleanups; /* See mr_arena_defer. */
    size_t held;                /* Bytes of the chunks in use. */
} mr_arena;

typedef struct {
    mr_arena_chunk *chunk;
    char *next;
} mr_arena_mark;

void *mr_arena_alloc_slow(mr_arena *arena, size_t size) __attribute__((returns_nonnull));

/* Not zeroed. */
static inline void *mr_arena_alloc(mr_arena *arena, size_t size)
{
#ifndef __SANITIZE_ADDRESS__
    size_t rounded = (size + 7) & ~(size_t)7;
    if (MR_LIKELY(rounded < (size_t)(arena->end - arena->next))) {
        void *block = arena->next;
        arena->next += rounded;
        return block;
    }
#endif
    return mr_arena_alloc_slow(arena, size);
}

static inline void *mr_arena_zalloc(mr_arena *arena, size_t size)
{
    return memset(mr_arena_alloc(arena, size), 0, size);
}

static inline void *mr_arena_copy(mr_arena *arena, const void *from, size_t size)
{
    void *block = mr_arena_alloc(arena, size);
    mr_copy(block, from, size);
    return block;
}

#define MR_ARENA_NEW(arena, type) ((type *)mr_arena_zalloc(arena, sizeof(type)))
#define MR_ARENA_ARRAY(arena, type, count) ((type *)mr_arena_zalloc(arena, sizeof(type) * (count)))

/* Appends to an array that starts as NULL with a count of 0 and grows only through this macro. */
#define MR_ARENA_PUSH(arena, array, count, ...)                                                                        \
    do {                                                                                                               \
        (array) = mr_arena_grow(arena, (void *)(array), count, sizeof *(array));                                       \
        (array)[count] = (__VA_ARGS__);                                                                                \
        (count)++;                                                                                                     \
    } while (0)
void *mr_arena_grow(mr_arena *arena, void *array, size_t count, size_t item_size) __attribute__((returns_nonnull));

char *mr_arena_string(mr_arena *arena, mr_bytes text); /* A terminated copy. */
char *mr_arena_format(mr_arena *arena, const char *format, ...) MR_PRINTF(2, 3);

/* Rewinding frees what was allocated since the mark, so that a loop runs in constant memory. */
static inline mr_arena_mark mr_arena_here(const mr_arena *arena)
{
    return (mr_arena_mark){ arena->chunk, arena->next };
}
void mr_arena_rewind(mr_arena *arena, mr_arena_mark mark);
void mr_arena_reset(mr_arena *arena);

/* Has mr_arena_free call release(object), newest first: for a library's objects that live as long as a plan. */
void mr_arena_defer(mr_arena *arena, void (*release)(void *object), void *object);
void mr_arena_free(mr_arena *arena); /* Leaves it zeroed. */
