#include "rt/metrics/sampler.h"

static int64_t now_us(void)
{
    return mr_wall_clock_us();
}

static void add(mr_samples *samples, int64_t duration_us)
{
    if (samples->count < MR_SAMPLES_MAX)
        samples->us[samples->count++] = MR_MIN(MR_MAX(duration_us, 0), INT64_MAX / 1000);
}

void mr_sampler_take(mr_sampler *sampler, const mr_writer *writer, const mr_origin *origin)
{
    bool has_room = sampler->end - sampler->oldest < MR_SAMPLES_MAX && sampler->inside.count < MR_SAMPLES_MAX;
    sampler->next_row = has_room ? sampler->rows + sampler->gap : UINT64_MAX;
    if (!has_room || !origin->arrival_us)
        return;
    __auto_type sample = &sampler->unsettled[sampler->end++ % MR_SAMPLES_MAX];
    sample->number = writer->accepted;
    sample->began_us = origin->sent_us ? origin->sent_us : origin->arrival_us;
    sample->inside_us = now_us() - origin->arrival_us;
}

void mr_sampler_settle(mr_sampler *sampler, uint64_t end, bool all_written)
{
    for (int64_t settled_us = 0; sampler->oldest < sampler->end; sampler->oldest++) {
        __auto_type sample = &sampler->unsettled[sampler->oldest % MR_SAMPLES_MAX];
        if (sample->number > end)
            break;
        if (!all_written)
            continue;
        settled_us = settled_us ? settled_us : now_us();
        add(&sampler->inside, sample->inside_us);
        add(&sampler->overall, settled_us - sample->began_us);
    }
}

static void pour(mr_samples *samples, mr_histogram *into)
{
    while (samples->count)
        mr_histogram_add(into, samples->us[--samples->count] * 1000);
}

/* The gap is even, so the stride is odd, and the samples do not fall on the same rows of every slice. */
void mr_sampler_hand_over(mr_sampler *sampler, mr_latencies *latencies)
{
    pour(&sampler->inside, &latencies->inside);
    pour(&sampler->overall, &latencies->overall);
    sampler->gap = sampler->rows / MR_SAMPLES_WANTED & ~UINT64_C(1);
    sampler->rows = sampler->next_row = 0;
}
