#include "base/histogram.h"

#include <math.h>

enum { SPLIT = 1 << MR_HISTOGRAM_SPLIT_BITS };

void mr_histogram_add(mr_histogram *histogram, int64_t duration_ns)
{
    uint64_t value = (uint64_t)MR_MAX(duration_ns, 0);
    uint64_t capped = MR_MIN(value, (UINT64_C(1) << MR_HISTOGRAM_BITS) - 1);
    int dropped_bits = 63 - __builtin_clzll(capped | SPLIT) - MR_HISTOGRAM_SPLIT_BITS;
    mr_count(&histogram->buckets[(uint64_t)dropped_bits * SPLIT + (capped >> dropped_bits)], 1);
    mr_count(&histogram->count, 1);
    mr_count(&histogram->sum_ns, value);
    if (value > histogram->max_ns)
        histogram->max_ns = value;
}

void mr_histogram_merge(mr_histogram *into, const mr_histogram *from)
{
    for (size_t i = 0; i < MR_HISTOGRAM_BUCKETS; i++) {
        uint64_t count = from->buckets[i];
        mr_count(&into->buckets[i], count);
        mr_count(&into->count, count);
    }
    mr_count(&into->sum_ns, from->sum_ns);
    uint64_t max_ns = from->max_ns;
    if (max_ns > into->max_ns)
        into->max_ns = max_ns;
}

static uint64_t middle_of(size_t bucket)
{
    int dropped_bits = MR_MAX((int)(bucket / SPLIT) - 1, 0);
    return ((bucket - (size_t)dropped_bits * SPLIT) << dropped_bits) + (UINT64_C(1) << dropped_bits) / 2;
}

int64_t mr_histogram_percentile_ns(const mr_histogram *histogram, double percent)
{
    uint64_t count = histogram->count, max_ns = histogram->max_ns, seen = 0;
    uint64_t rank = (uint64_t)fmax(ceil((double)count * percent / 100 - 1e-6), 1);
    for (size_t i = 0; i < MR_HISTOGRAM_BUCKETS && rank < count; i++)
        if ((seen += histogram->buckets[i]) >= rank)
            return (int64_t)MR_MIN(middle_of(i), max_ns);
    return (int64_t)max_ns;
}
