/* base/buf.h: a growing run of bytes. Zeroed, it lives on the heap and needs mr_buf_free. With `arena` set it lives
 * there, and needs nothing. Growing may move the data. */
#pragma once

#include "base/arena.h"

typedef struct {
    char *data;
    size_t size, capacity;
    mr_arena *arena;
} mr_buf;

void mr_buf_grow(mr_buf *buf, size_t extra);

/* Room for `extra` more bytes at the returned address. The caller adds what it used to `size`. */
static inline char *mr_buf_reserve(mr_buf *buf, size_t extra)
{
    if (MR_UNLIKELY(extra >= buf->capacity - buf->size))
        mr_buf_grow(buf, extra);
    return buf->data + buf->size;
}

static inline void mr_buf_append(mr_buf *buf, const void *data, size_t size)
{
    mr_copy(mr_buf_reserve(buf, size), data, size);
    buf->size += size;
}

static inline void mr_buf_byte(mr_buf *buf, char byte)
{
    *mr_buf_reserve(buf, 1) = byte;
    buf->size++;
}

static inline void mr_buf_text(mr_buf *buf, const char *text)
{
    mr_buf_append(buf, text, strlen(text));
}

static inline mr_bytes mr_buf_bytes(const mr_buf *buf)
{
    return (mr_bytes){ buf->data, buf->size };
}

/* The contents with a terminator after them, which `size` does not count. */
static inline char *mr_buf_string(mr_buf *buf)
{
    *mr_buf_reserve(buf, 1) = '\0';
    return buf->data;
}

void mr_buf_printf(mr_buf *buf, const char *format, ...) MR_PRINTF(2, 3);
void mr_buf_free(mr_buf *buf);
