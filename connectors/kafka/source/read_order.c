#include "connectors/kafka/source/source.h"

typedef struct mr_kafka_waiter waiter;

static bool is_before(const waiter *a, const waiter *b)
{
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->ticket < b->ticket;
}

void mr_kafka_read_order_grow(mr_kafka_read_order *self, mr_arena *arena)
{
    MR_ARENA_PUSH(arena, self->heap, self->capacity, (waiter){ 0 });
}

void mr_kafka_read_order_join(mr_kafka_read_order *self, mr_kafka_partition *partition)
{
    partition->has_records = !partition->finished && !partition->is_paused;
    if (partition->is_waiting)
        return;
    partition->is_waiting = true;
    waiter added = { partition->base.time_us, self->tickets++, partition };
    uint32_t index = self->count++;
    for (; index && is_before(&added, &self->heap[(index - 1) / 2]); index = (index - 1) / 2)
        self->heap[index] = self->heap[(index - 1) / 2];
    self->heap[index] = added;
}

static void replace_top(mr_kafka_read_order *self, waiter with)
{
    uint32_t index = 0;
    for (uint32_t child; (child = 2 * index + 1) < self->count; index = child) {
        child += child + 1 < self->count && is_before(&self->heap[child + 1], &self->heap[child]);
        if (!is_before(&self->heap[child], &with))
            break;
        self->heap[index] = self->heap[child];
    }
    self->heap[index] = with;
}

mr_kafka_partition *mr_kafka_read_order_next(mr_kafka_read_order *self)
{
    while (self->count) {
        waiter top = self->heap[0];
        mr_kafka_partition *partition = top.partition;
        if (!partition->has_records) {
            partition->is_waiting = false;
            replace_top(self, self->heap[--self->count]);
            continue;
        }
        if (self->count == 1)
            return partition;
        bool is_first = top.time_us == partition->base.time_us;
        replace_top(self, (waiter){ partition->base.time_us, is_first ? self->tickets++ : top.ticket, partition });
        if (is_first)
            return partition;
    }
    return NULL;
}
