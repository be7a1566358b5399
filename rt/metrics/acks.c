#include "rt/metrics/acks.h"

#include "rt/metrics/sampler.h"
#include "rt/worker.h"

static void add_range(mr_row_ranges *ranges, uint64_t end, int64_t value)
{
    if (ranges->count && ranges->items[ranges->count - 1].end >= end)
        return;
    if (ranges->count == MR_ROW_RANGES_MAX) {
        ranges->count /= 2;
        for (size_t i = 1; i < ranges->count; i++)
            ranges->items[i] = ranges->items[2 * i + 1];
    }
    ranges->items[ranges->count].end = end;
    ranges->items[ranges->count++].value = value;
}

static void drop_first_range(mr_row_ranges *ranges)
{
    memmove(ranges->items, ranges->items + 1, --ranges->count * sizeof *ranges->items);
}

/* The rows before a barrier go into the next committable, which is not sealed until this worker has ended the epoch. */
static uint64_t published_rows(mr_acks *acks, const mr_writer *writer, const mr_publishing *publishing)
{
    mr_row_ranges *waiting = &acks->committables;
    uint64_t end = acks->finished;
    if (writer->wanted > end)
        add_range(waiting, writer->wanted, atomic_load(&publishing->sealed) + 1);
    for (; waiting->count && waiting->items[0].value <= atomic_load(&publishing->published); drop_first_range(waiting))
        end = waiting->items[0].end;
    return end;
}

static void finish_up_to(mr_worker_output *output, uint64_t end)
{
    mr_acks *acks = &output->acks;
    uint64_t rows = end - acks->finished;
    uint64_t refused = MR_MIN(output->refused - (acks->finished - acks->written), rows);
    acks->finished = end;
    acks->written += rows - refused;
    mr_count(&output->worker->totals.written, rows - refused);
    if (output->sampler)
        mr_sampler_settle(output->sampler, end, refused == 0);
}

static uint64_t take_refusals(const mr_worker_output *output)
{
    return atomic_exchange(&output->worker->job->publish_refusals[output - output->worker->outputs], 0);
}

void mr_acks_count(mr_worker_output *output)
{
    if (!output->query->root->sink->by_epoch) {
        finish_up_to(output, output->writer->settled);
        return;
    }
    const mr_publishing *publishing = &output->worker->job->sinks[output - output->worker->outputs]->publishing;
    uint64_t end = published_rows(&output->acks, output->writer, publishing);
    if (end > output->acks.finished) {
        output->refused += take_refusals(output);
        finish_up_to(output, end);
    }
}

void mr_acks_count_last(mr_worker_output *output)
{
    output->refused += take_refusals(output);
    finish_up_to(output, output->writer->settled);
}

void mr_acks_note_refusal(mr_job *job, const mr_table *table)
{
    for (uint32_t i = 0; i < job->topology.graph->query_count; i++) {
        if (job->topology.graph->queries[i]->root->sink->table == table) {
            job->publish_refusals[i]++;
            return;
        }
    }
}

int64_t mr_acks_waiting_since_ns(mr_acks *acks, const mr_writer *writer, int64_t now_ns)
{
    mr_row_ranges *waiting = &acks->arrivals;
    add_range(waiting, writer->accepted, now_ns);
    while (waiting->count && waiting->items[0].end <= acks->finished)
        drop_first_range(waiting);
    return waiting->count ? waiting->items[0].value : 0;
}
