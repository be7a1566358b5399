#include "rt/parking.h"

#include <stdlib.h>

static mr_keyed_task **find(mr_parking *parking, uint64_t hash)
{
    mr_keyed_task **link = &parking->buckets[hash % MR_COUNT(parking->buckets)];
    while (*link && (*link)->hash != hash)
        link = &(*link)->same_bucket;
    return link;
}

void mr_parking_add(mr_parking *parking, mr_keyed_task *task, uint64_t hash, int64_t holds_us)
{
    task->parked = true;
    task->hash = hash;
    task->holds_us = holds_us;
    task->queue_end = &task->queue;
    task->same_bucket = task->newer = NULL;
    *find(parking, hash) = task;
    task->older = parking->newest;
    *(task->older ? &task->older->newer : &parking->oldest) = task;
    parking->newest = task;
    parking->count++;
}

void mr_parking_remove(mr_parking *parking, mr_keyed_task *task)
{
    while (task->queue)
        free(mr_parking_dequeue(parking, task));
    *find(parking, task->hash) = task->same_bucket;
    *(task->older ? &task->older->newer : &parking->oldest) = task->newer;
    *(task->newer ? &task->newer->older : &parking->newest) = task->older;
    task->parked = false;
    parking->count--;
}

bool mr_parking_enqueue(mr_parking *parking, const mr_envelope *envelope, size_t size, int64_t watermark_us)
{
    mr_keyed_task *task = parking->count ? *find(parking, envelope->hash) : NULL;
    if (!task)
        return false;
    mr_queued *queued = mr_malloc(sizeof *queued + size);
    *queued = (mr_queued){ .size = size, .watermark_us = watermark_us };
    memcpy((char *)queued + offsetof(mr_queued, envelope), envelope, size);
    *task->queue_end = queued;
    task->queue_end = &queued->next;
    parking->queued_bytes += size;
    return true;
}

mr_queued *mr_parking_dequeue(mr_parking *parking, mr_keyed_task *task)
{
    mr_queued *queued = task->queue;
    if (!queued)
        return NULL;
    if (!(task->queue = queued->next))
        task->queue_end = &task->queue;
    parking->queued_bytes -= queued->size;
    return queued;
}
