#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK_FIRST = 4096, CHUNK_KEPT_MAX = 1 << 20 };

#ifdef __SANITIZE_ADDRESS__
enum { RED_ZONE = 8 };
#else
enum { RED_ZONE = 0 };
#endif

struct mr_arena_chunk {
    mr_arena_chunk *older;
    size_t size;
    char data[];
};

struct mr_arena_cleanup {
    mr_arena_cleanup *older;
    void (*release)(void *object);
    void *object;
};

static void add_chunk(mr_arena *arena, size_t needed)
{
    mr_arena_chunk *chunk = arena->spare;
    if (chunk && chunk->size > needed) {
        arena->spare = NULL;
    } else {
        size_t size = MR_MAX(needed + 8, MR_MIN(arena->held + CHUNK_FIRST, (size_t)CHUNK_KEPT_MAX));
        chunk = mr_malloc(sizeof *chunk + size);
        chunk->size = size;
        ASAN_POISON_MEMORY_REGION(chunk->data, size);
    }
    chunk->older = arena->chunk;
    arena->chunk = chunk;
    arena->held += chunk->size;
    arena->next = chunk->data;
    arena->end = chunk->data + chunk->size;
}

void *mr_arena_alloc_slow(mr_arena *arena, size_t size)
{
    size_t rounded = ((size + 7) & ~(size_t)7) + RED_ZONE;
    if (!arena->chunk || rounded >= (size_t)(arena->end - arena->next))
        add_chunk(arena, rounded);
    void *block = arena->next;
    arena->next += rounded;
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void *mr_arena_grow(mr_arena *arena, void *array, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return array; /* The capacity is the count, rounded up to a power of two. */
    void *grown = mr_arena_alloc(arena, MR_MAX(count * 2, 1) * item_size);
    mr_copy(grown, array, count * item_size);
    return grown;
}

char *mr_arena_string(mr_arena *arena, mr_bytes text)
{
    char *copy = mr_arena_alloc(arena, text.size + 1);
    mr_copy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

char *mr_arena_format(mr_arena *arena, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *text = mr_arena_alloc(arena, size);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(args);
    return text;
}

/* Keeps the largest chunk of a reasonable size for the next overflow. */
__attribute__((noinline)) static void drop_chunk(mr_arena *arena)
{
    mr_arena_chunk *chunk = arena->chunk;
    arena->chunk = chunk->older;
    arena->held -= chunk->size;
    if (chunk->size > CHUNK_KEPT_MAX || (arena->spare && arena->spare->size >= chunk->size)) {
        free(chunk);
        return;
    }
    free(arena->spare);
    arena->spare = chunk;
    ASAN_POISON_MEMORY_REGION(chunk->data, chunk->size);
}

void mr_arena_rewind(mr_arena *arena, mr_arena_mark mark)
{
    while (arena->chunk != mark.chunk)
        drop_chunk(arena);
    arena->next = mark.next;
    arena->end = mark.chunk ? mark.chunk->data + mark.chunk->size : NULL;
    ASAN_POISON_MEMORY_REGION(arena->next, (size_t)(arena->end - arena->next));
}

void mr_arena_reset(mr_arena *arena)
{
    mr_arena_chunk *chunk = arena->chunk;
    if (MR_UNLIKELY(!chunk || chunk->older || chunk->size > CHUNK_KEPT_MAX)) {
        mr_arena_rewind(arena, (mr_arena_mark){ 0 });
        return;
    }
    arena->next = chunk->data;
    ASAN_POISON_MEMORY_REGION(chunk->data, chunk->size);
}

void mr_arena_defer(mr_arena *arena, void (*release)(void *object), void *object)
{
    mr_arena_cleanup *cleanup = MR_NEW(mr_arena_cleanup);
    *cleanup = (mr_arena_cleanup){ arena->cleanups, release, object };
    arena->cleanups = cleanup;
}

void mr_arena_free(mr_arena *arena)
{
    while (arena->cleanups) {
        mr_arena_cleanup *cleanup = arena->cleanups;
        arena->cleanups = cleanup->older;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
    mr_arena_rewind(arena, (mr_arena_mark){ 0 });
    free(arena->spare);
    *arena = (mr_arena){ 0 };
}
