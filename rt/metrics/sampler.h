/* rt/metrics/sampler.h: times some of the rows that one worker writes for one query: all of them while they are few,
 * and about 500 between two reports otherwise. Threads: that worker's. */
#pragma once

#include "rt/metrics/report.h"

enum { MR_SAMPLES_WANTED = 512, MR_SAMPLES_MAX = 2 * MR_SAMPLES_WANTED };

typedef struct {
    int64_t us[MR_SAMPLES_MAX];
    uint32_t count;
} mr_samples;

/* Zeroed, it is ready. */
typedef struct mr_sampler {
    uint64_t rows, gap, next_row; /* Since the last report. */
    mr_samples inside, overall;
    struct {
        uint64_t number; /* Among the writer's rows. */
        int64_t began_us, inside_us;
    } unsettled[MR_SAMPLES_MAX];
    uint64_t oldest, end;
} mr_sampler;

void mr_sampler_take(mr_sampler *sampler, const mr_writer *writer, const mr_origin *origin);
/* The first `end` rows are finished. Only rows that were written count, so none does if any may have been refused. */
void mr_sampler_settle(mr_sampler *sampler, uint64_t end, bool all_written);
void mr_sampler_hand_over(mr_sampler *sampler, mr_latencies *latencies);

/* The writer has just accepted a row. */
static inline void mr_sampler_count(mr_sampler *sampler, const mr_writer *writer, const mr_origin *origin)
{
    if (sampler->rows++ >= sampler->next_row)
        mr_sampler_take(sampler, writer, origin);
}
