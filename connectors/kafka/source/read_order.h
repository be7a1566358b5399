/* connectors/kafka/source/read_order.h: the order in which a reader serves the partitions that have records. The one
 * that is furthest behind in event time goes first. Those at the same time, as all are without a watermark, take turns.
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
} mr_kafka_read_order;

void mr_kafka_read_order_grow(mr_kafka_read_order *self, mr_arena *arena); /* Makes room for one more partition. */

/* Adds the partition to the heap and sets its `has_records`, unless it has finished or paused. The reader clears that
 * flag. */
void mr_kafka_read_order_join(mr_kafka_read_order *self, struct mr_kafka_partition *partition);
struct mr_kafka_partition *mr_kafka_read_order_next(mr_kafka_read_order *self); /* NULL if none has records. */
