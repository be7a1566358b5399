#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void mr_buf_grow(mr_buf *buf, size_t extra)
{
    size_t capacity = MR_MAX(buf->size + extra + 64, buf->capacity * 2);
    if (buf->arena) {
        char *data = mr_arena_alloc(buf->arena, capacity);
        mr_copy(data, buf->data, buf->size);
        buf->data = data;
    } else {
        buf->data = mr_realloc(buf->data, capacity);
    }
    buf->capacity = capacity;
}

void mr_buf_printf(mr_buf *buf, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    vsnprintf(mr_buf_reserve(buf, size + 1), size + 1, format, again);
    buf->size += size;
    va_end(again);
    va_end(args);
}

void mr_buf_free(mr_buf *buf)
{
    if (!buf->arena)
        free(buf->data);
    *buf = (mr_buf){ .arena = buf->arena };
}
