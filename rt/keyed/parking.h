/* rt/keyed/parking.h: lets a keyed stage go on with other keys while one waits, for a cold read or a processor.
 *
 * One fiber, the dispatcher, takes rows and timers. When a read misses, that fiber keeps its key and is parked, and
 * another becomes the dispatcher. What comes for the key meanwhile queues behind the parked fiber, in order:
 *
 *     oldest ─► [fiber: key a, waiting] ─ row a ─ row a
 *               [fiber: key f, woken  ] ─ timer f
 *
 * Keys are told apart by their hash alone: two that collide merely wait for each other.
 * Rows of different keys may finish out of order, so a source stage never parks; see rt/lookahead.h. */
#pragma once

#include "rt/exchange/exchange.h"

/* A row or timer that is waiting its turn. */
typedef struct mr_queued mr_queued;
struct mr_queued {
    mr_queued *next;
    size_t size;
    int64_t watermark_us; /* The watermark when the message arrived. */
    mr_envelope envelope; /* The key and the columns follow. */
};

typedef struct mr_keyed_fiber mr_keyed_fiber;
struct mr_keyed_fiber {
    mr_chain_fiber chain;
    bool parked, waiting;
    uint64_t hash;
    int64_t holds_us; /* Neither timers nor the watermark pass this until it is unparked. */
    mr_queued *queue, **queue_end;
    mr_keyed_fiber *older, *newer, *same_bucket;
    mr_keyed_fiber *next; /* The next fiber in the list of woken or spare ones. */
};

enum { MR_PARKED_MAX = 256, MR_PARKED_BYTES_MAX = 4 << 20 };

typedef struct {
    mr_keyed_fiber *oldest, *newest, *buckets[2 * MR_PARKED_MAX];
    uint32_t count;
    size_t queued_bytes;
} mr_parking;

static inline bool mr_parking_is_full(const mr_parking *parking)
{
    return parking->count >= MR_PARKED_MAX || parking->queued_bytes >= MR_PARKED_BYTES_MAX;
}

void mr_parking_add(mr_parking *parking, mr_keyed_fiber *fiber, uint64_t hash, int64_t holds_us);
void mr_parking_remove(mr_parking *parking, mr_keyed_fiber *fiber); /* Drops the fiber's queue too. */

/* Copies the message into the queue of the fiber that holds its key. False if none does. */
bool mr_parking_enqueue(mr_parking *parking, const mr_envelope *envelope, size_t size, int64_t watermark_us);

mr_queued *mr_parking_dequeue(mr_parking *parking, mr_keyed_fiber *fiber); /* The caller frees it. Or NULL. */
