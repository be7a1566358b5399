#include "base/base.h"

#include <ctype.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void mr_assert_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "internal error: %s does not hold at %s:%d. Please report this.\n", condition, file, line);
    abort();
}

void mr_out_of_memory(void)
{
    fputs("error: out of memory\n  hint: Lower state.memory or --workers, or give the process more.\n", stderr);
    _exit(1);
}

static void *checked(void *memory)
{
    if (!memory)
        mr_out_of_memory();
    return memory;
}

void *mr_malloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *mr_calloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mr_calloc_aligned(size_t count, size_t size)
{
    size_t total = (count * size / MR_CACHE_LINE + 1) * MR_CACHE_LINE;
    return memset(checked(aligned_alloc(MR_CACHE_LINE, total)), 0, total);
}

void *mr_realloc(void *old, size_t size)
{
    return checked(realloc(old, size ? size : 1));
}

char *mr_strdup(const char *text)
{
    return checked(strdup(text));
}

char *mr_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = NULL;
    int size = vasprintf(&text, format, args);
    va_end(args);
    return checked(size < 0 ? NULL : text);
}

static void keep_item(void *item)
{
}

void mr_tree_free_nodes(void *root)
{
    tdestroy(root, keep_item);
}

char *mr_lower_case(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}
