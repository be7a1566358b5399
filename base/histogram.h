/* base/histogram.h: counts of durations, from which percentiles are read to within 0.4%. Zeroed, it is empty.
 * Threads: one adds, while any may read. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

/* Each power of two is split into equal buckets. What is past 2^44 ns, nearly five hours, shares the last. */
enum { MR_HISTOGRAM_SPLIT_BITS = 7, MR_HISTOGRAM_BITS = 44 };
enum { MR_HISTOGRAM_BUCKETS = (MR_HISTOGRAM_BITS - MR_HISTOGRAM_SPLIT_BITS + 1) << MR_HISTOGRAM_SPLIT_BITS };

typedef struct {
    _Atomic uint64_t count, sum_ns, max_ns;
    _Atomic uint64_t buckets[MR_HISTOGRAM_BUCKETS];
} mr_histogram;

/* Adds to a counter that only this thread changes, at the cost of a plain addition. */
static inline void mr_count(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount, memory_order_relaxed);
}

void mr_histogram_add(mr_histogram *histogram, int64_t duration_ns); /* A negative one counts as 0. */
void mr_histogram_merge(mr_histogram *into, const mr_histogram *from);

/* The smallest duration that `percent` of the samples do not exceed, or 0 if there are no samples. */
int64_t mr_histogram_percentile_ns(const mr_histogram *histogram, double percent);
