/* rt/rejects/spill_queue.h: a queue of byte strings, for a reader that may start long after the writers. What does not
 * fit in a few megabytes waits in a temporary file, which a thread of its own writes and reads. Threads: any. No call
 * waits for the disk. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct mr_spill_queue mr_spill_queue;

mr_spill_queue *mr_spill_queue_create(mr_error *err);
void mr_spill_queue_destroy(mr_spill_queue *queue);

void mr_spill_queue_push(mr_spill_queue *queue, mr_bytes item); /* Takes a copy even when it is full. */
bool mr_spill_queue_is_full(const mr_spill_queue *queue);       /* Writers should hold back until it is not. */
bool mr_spill_queue_is_empty(const mr_spill_queue *queue);

/* Copies the oldest item into the arena. *item has no data if there is none, or if it is still being read from the
 * disk. False once the file has failed. */
MR_MUST_USE bool mr_spill_queue_take(mr_spill_queue *queue, mr_arena *arena, mr_bytes *item, mr_error *err);
