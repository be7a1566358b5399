/* connectors/kafka/embedded.h: a Kafka broker inside the process, on a loopback port, with a small client for it.
 *
 * It is librdkafka's mock cluster: it keeps only the last 5 MiB of a partition, cannot look offsets up by time, and
 * answers an empty fetch only when the fetch's wait is over. So it suits a demonstration, and no measurement.
 * Threads: one may produce while another consumes. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct mr_embedded_kafka mr_embedded_kafka;

mr_embedded_kafka *mr_embedded_kafka_start(mr_error *err);
void mr_embedded_kafka_stop(mr_embedded_kafka *kafka);
const char *mr_embedded_kafka_address(const mr_embedded_kafka *kafka); /* For kafka.bootstrap.servers. */

MR_MUST_USE bool mr_embedded_kafka_create_topic(mr_embedded_kafka *kafka, const char *topic, int32_t partition_count,
                                                mr_error *err);

/* Copies the message and sends it in the background. key.data is NULL for no key. */
MR_MUST_USE bool mr_embedded_kafka_produce(mr_embedded_kafka *kafka, const char *topic, mr_bytes key, mr_bytes value,
                                           mr_error *err);

/* Replaces the contents of `value` with the topic's next message, starting from its first. False if none came in time.
 * The topic is one made by mr_embedded_kafka_create_topic. */
MR_MUST_USE bool mr_embedded_kafka_consume(mr_embedded_kafka *kafka, const char *topic, int timeout_ms, mr_buf *value);
