/* connectors/kafka/source/turns.h: the order in which a reader serves the partitions that have records. The one that is
 * furthest behind in event time goes first. Those at the same time, as all are without a watermark, take turns.
 *
 * It is a binary heap, so a partition with no records costs nothing. A partition's time only rises, and its entry
 * learns of that, or that the records have run out, when it comes to the top. */
#pragma once

#include "base/arena.h"

struct mr_kafka_partition;

typedef struct {
    struct mr_kafka_waiter {
        int64_t time_us;
        uint64_t ticket;
        struct mr_kafka_partition *partition;
    } * heap;
    uint32_t count, capacity;
    uint64_t tickets;
} mr_kafka_turns;

void mr_kafka_turns_grow(mr_kafka_turns *self, mr_arena *arena); /* Makes room for one more partition. */

/* Sets the partition's `has_records`, unless it has finished or paused. Its reader clears that. */
void mr_kafka_turns_join(mr_kafka_turns *self, struct mr_kafka_partition *partition);
struct mr_kafka_partition *mr_kafka_turns_next(mr_kafka_turns *self); /* NULL if none has records. */
