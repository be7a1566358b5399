/* connectors/kafka/subscription.h: which partitions a table reads and where a new query starts, from Spark's options.
 */
#pragma once

#include "connectors/kafka/bookmark.h"
#include "connectors/options.h"

enum { MR_KAFKA_LATEST = -1, MR_KAFKA_EARLIEST = -2 }; /* As Spark, Kafka and librdkafka all write them. */

typedef struct {
    const char *topic;
    int32_t partition;
    int64_t value;
    const mr_kafka_bookmark *bookmark; /* Or NULL. */
} mr_kafka_partition_offset;

typedef struct {
    const char **topics; /* Of subscribe or assign, each once. */
    mr_kafka_partition_offset *assigned;
    void *pattern;
    uint32_t topic_count, assigned_count;

    /* A start is an offset, EARLIEST or LATEST; or with `by_time` a time in milliseconds. */
    const mr_option *start_option; /* Or NULL. */
    bool by_time, latest_if_no_match;
    int64_t start;                     /* For every partition, unless there are `starts`. */
    mr_kafka_partition_offset *starts; /* Sorted. */
    uint32_t start_count;
} mr_kafka_subscription;

/* The result lives in the arena. `lenient` passes over options whose variables have no value. */
MR_MUST_USE bool mr_kafka_subscription_parse(const mr_table *table, bool lenient, mr_arena *arena,
                                             mr_kafka_subscription *out, mr_error *err);

bool mr_kafka_subscribes_to_topic(const mr_kafka_subscription *subscription, const char *topic);
bool mr_kafka_subscribes_to_partition(const mr_kafka_subscription *subscription, const char *topic, int32_t partition);

/* Entries sort by topic, then partition. */
void mr_kafka_offsets_sort(mr_kafka_partition_offset *entries, uint32_t count);
const mr_kafka_partition_offset *mr_kafka_offsets_find(const mr_kafka_partition_offset *sorted, uint32_t count,
                                                       const char *topic, int32_t partition);

/* Reads a checkpoint's "topic/partition", and its bookmark if it has one. */
MR_MUST_USE bool mr_kafka_offset_of_position(const mr_position *position, mr_arena *arena,
                                             mr_kafka_partition_offset *out);

MR_MUST_USE bool mr_kafka_check_topic_name(const mr_option *option, const char *name, mr_error *err);
