/* connectors/kafka/bookmark.h: what a checkpoint keeps beside an offset, so as to know its log again. Stored format:
 *
 *   TOPIC/PARTITION@TOPIC_ID:LEADER_EPOCH:GAP:CLUSTER_ID
 *
 * Format version 1 has no bookmark, and a broker may give neither id. What is unknown is never taken for a change. */
#pragma once

#include "base/buf.h"

enum { MR_KAFKA_TOPIC_ID_BYTES = 23, MR_KAFKA_BOOKMARK_BYTES = 192, MR_KAFKA_NO_EPOCH = -1 };

/* Either is "" if it is unknown. */
typedef struct {
    char topic[MR_KAFKA_TOPIC_ID_BYTES]; /* As kafka-topics.sh shows it. */
    char cluster[128];
} mr_kafka_ids;

typedef struct {
    mr_kafka_ids ids;
    int32_t leader_epoch; /* Of the last record that was read. */
    int64_t gap;          /* How many offsets just before the position hold no record, such as transaction markers. */
} mr_kafka_bookmark;

/* From the plain Base64 that librdkafka writes. A topic with no id has all zeros there. */
void mr_kafka_topic_id_set(char id[MR_KAFKA_TOPIC_ID_BYTES], const char *base64);

/* Whether the ids name different topics, so that offsets cannot carry over. Without topic ids, the cluster ids
 * decide. */
bool mr_kafka_ids_differ(const mr_kafka_ids *a, const mr_kafka_ids *b);
bool mr_kafka_clusters_differ(const mr_kafka_ids *a, const mr_kafka_ids *b);

void mr_kafka_bookmark_format(const mr_kafka_bookmark *bookmark, char text[MR_KAFKA_BOOKMARK_BYTES]);
MR_MUST_USE bool mr_kafka_bookmark_parse(const char *text, mr_arena *arena, mr_kafka_bookmark *out);
