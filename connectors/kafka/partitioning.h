/* connectors/kafka/partitioning.h: 'partitionedBy', by which a table says that one column decides each record's
 * partition. */
#pragma once

#include "connectors/kafka/subscription.h"

typedef struct {
    const mr_input *input;
    int column; /* Or -1, if the table declares none. */
    bool by_crc32;
} mr_kafka_partitioning;

MR_MUST_USE bool mr_kafka_partitioning_check(const mr_input *input, const mr_kafka_subscription *subscription,
                                             mr_error *err);
mr_kafka_partitioning mr_kafka_partitioning_of(const mr_input *input);

/* Whether the row belongs in the partition that it came from. Otherwise a RECORD error. */
MR_MUST_USE bool mr_kafka_partitioning_holds(const mr_kafka_partitioning *partitioning, const mr_value *row,
                                             int32_t partition, uint32_t partition_count, mr_arena *arena,
                                             mr_error *err);

/* Fails if the topic's number of partitions has changed, since that moves keys to other partitions. A count of 0 is not
 * checked. */
MR_MUST_USE bool mr_kafka_partitioning_check_count(const mr_table *table, uint32_t declared_partitions, uint32_t found,
                                                   mr_error *err);
