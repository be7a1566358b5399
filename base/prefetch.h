/* base/prefetch.h: a hint that memory is about to be read. The address need not be valid. */
#pragma once

#include "base/base.h"

/* GCC takes a function that only reads and prefetches for one with no effect, and removes the calls to it. With
 * link-time optimization it does that across files. The empty statement is an effect. */
static inline void mr_prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* Prefetches for a walk along a linked list. Members that were allocated in order mostly lie at equal distances, so two
 * neighbours predict the address of a later member. */
static inline void mr_prefetch_ahead(const void *member, const void *next)
{
    enum { STEPS = 12 };
    uintptr_t guess = (uintptr_t)next + STEPS * ((uintptr_t)next - (uintptr_t)member);
    mr_prefetch((const void *)guess);
    mr_prefetch((const void *)(guess + MR_CACHE_LINE));
}
