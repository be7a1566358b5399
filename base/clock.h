/* base/clock.h: the processing clock, which tests replace, and the monotonic one, which they do not. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "base/base.h"

#define MR_NS_PER_MS INT64_C(1000000)
#define MR_NS_PER_SECOND INT64_C(1000000000)
#define MR_US_PER_MS INT64_C(1000)
#define MR_US_PER_SECOND INT64_C(1000000)

/* Zeroed, it follows the system's time. Any thread may read it. */
typedef struct {
    bool manual;
    _Atomic int64_t manual_us;
} mr_clock;

/* The system's time, in microseconds since 1970. */
static inline int64_t mr_wall_clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * MR_US_PER_SECOND + now.tv_nsec / 1000;
}

static inline int64_t mr_clock_now_us(const mr_clock *clock)
{
    return clock->manual ? atomic_load(&clock->manual_us) : mr_wall_clock_us();
}

/* For timeouts and time slices. */
static inline int64_t mr_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * MR_NS_PER_SECOND + now.tv_nsec;
}
