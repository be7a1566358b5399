/* rt/time/time_queue.h: a priority queue of times in whole milliseconds, for rt/time/record_times.h.
 *
 * Times go into a min-heap. When many have been added, the heap is sorted and packed into chunks of deltas, which take
 * one or two bytes for each time. A chunk returns to the heap when its first time is the least.
 * The queue also knows which times a checkpoint has yet to store. Zeroed, it is empty. */
#pragma once

#include "base/buf.h"

enum { MR_TIMES_IN_A_CHUNK = 1024 };

typedef struct {
    int64_t *heap; /* Empty only if the whole queue is. */
    size_t count, capacity;
    size_t added;                 /* Since the heap was last packed. */
    struct mr_time_chunk *chunks; /* In descending order of their first times. */
    size_t chunk_count, packed_bytes;
} mr_time_queue;

void mr_time_queue_free(mr_time_queue *self);

void mr_time_queue_push(mr_time_queue *self, int64_t time_us, bool is_stored);
int64_t mr_time_queue_first(const mr_time_queue *self); /* INT64_MAX if the queue is empty. */
void mr_time_queue_pop(mr_time_queue *self);

/* Copies up to MR_TIMES_IN_A_CHUNK times that are not stored, notes them as stored, and returns their number. Returns 0
 * when there are no more. `cursor` starts at 0, and the queue must not change between the calls. */
size_t mr_time_queue_take_unstored(mr_time_queue *self, size_t *cursor, int64_t *times_us);
