/* connectors/kafka/codes.h: how a request to Kafka ended. Positive codes are the protocol's, and negative ones arise in
 * the client. The list names those that millrace acts on. A client may give any other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int32_t mr_kafka_code;

/* Our name, its number, and librdkafka's name, by which librdkafka/client.c checks the number. */
#define MR_KAFKA_CODES(X)                                                                                              \
    X(UNKNOWN_SERVER_ERROR, -1, UNKNOWN)                                                                               \
    X(OK, 0, NO_ERROR)                                                                                                 \
    X(OFFSET_OUT_OF_RANGE, 1, OFFSET_OUT_OF_RANGE)                                                                     \
    X(CORRUPT_MESSAGE, 2, INVALID_MSG)                                                                                 \
    X(UNKNOWN_TOPIC_OR_PARTITION, 3, UNKNOWN_TOPIC_OR_PART)                                                            \
    X(LEADER_NOT_AVAILABLE, 5, LEADER_NOT_AVAILABLE)                                                                   \
    X(NOT_LEADER_OR_FOLLOWER, 6, NOT_LEADER_FOR_PARTITION)                                                             \
    X(REPLICA_NOT_AVAILABLE, 9, REPLICA_NOT_AVAILABLE)                                                                 \
    X(MESSAGE_TOO_LARGE, 10, MSG_SIZE_TOO_LARGE)                                                                       \
    X(INVALID_TOPIC, 17, TOPIC_EXCEPTION)                                                                              \
    X(RECORD_LIST_TOO_LARGE, 18, RECORD_LIST_TOO_LARGE)                                                                \
    X(INVALID_REQUIRED_ACKS, 21, INVALID_REQUIRED_ACKS)                                                                \
    X(TOPIC_AUTHORIZATION_FAILED, 29, TOPIC_AUTHORIZATION_FAILED)                                                      \
    X(GROUP_AUTHORIZATION_FAILED, 30, GROUP_AUTHORIZATION_FAILED)                                                      \
    X(CLUSTER_AUTHORIZATION_FAILED, 31, CLUSTER_AUTHORIZATION_FAILED)                                                  \
    X(INVALID_TIMESTAMP, 32, INVALID_TIMESTAMP)                                                                        \
    X(UNSUPPORTED_FOR_MESSAGE_FORMAT, 43, UNSUPPORTED_FOR_MESSAGE_FORMAT)                                              \
    X(POLICY_VIOLATION, 44, POLICY_VIOLATION)                                                                          \
    X(OUT_OF_ORDER_SEQUENCE_NUMBER, 45, OUT_OF_ORDER_SEQUENCE_NUMBER)                                                  \
    X(DUPLICATE_SEQUENCE_NUMBER, 46, DUPLICATE_SEQUENCE_NUMBER)                                                        \
    X(INVALID_PRODUCER_EPOCH, 47, INVALID_PRODUCER_EPOCH)                                                              \
    X(INVALID_TXN_STATE, 48, INVALID_TXN_STATE)                                                                        \
    X(INVALID_PRODUCER_ID_MAPPING, 49, INVALID_PRODUCER_ID_MAPPING)                                                    \
    X(TRANSACTION_COORDINATOR_FENCED, 52, TRANSACTION_COORDINATOR_FENCED)                                              \
    X(TRANSACTIONAL_ID_AUTHORIZATION_FAILED, 53, TRANSACTIONAL_ID_AUTHORIZATION_FAILED)                                \
    X(UNKNOWN_PRODUCER_ID, 59, UNKNOWN_PRODUCER_ID)                                                                    \
    X(FENCED_LEADER_EPOCH, 74, FENCED_LEADER_EPOCH)                                                                    \
    X(UNKNOWN_LEADER_EPOCH, 75, UNKNOWN_LEADER_EPOCH)                                                                  \
    X(UNSUPPORTED_COMPRESSION_TYPE, 76, UNSUPPORTED_COMPRESSION_TYPE)                                                  \
    X(OFFSET_NOT_AVAILABLE, 78, OFFSET_NOT_AVAILABLE)                                                                  \
    X(INVALID_RECORD, 87, INVALID_RECORD)                                                                              \
    X(PRODUCER_FENCED, 90, PRODUCER_FENCED)                                                                            \
    X(UNKNOWN_TOPIC_ID, 100, UNKNOWN_TOPIC_ID)                                                                         \
    X(LOCAL_TRANSPORT, -195, _TRANSPORT)                                                                               \
    X(LOCAL_UNKNOWN_PARTITION, -190, _UNKNOWN_PARTITION)                                                               \
    X(LOCAL_UNKNOWN_TOPIC, -188, _UNKNOWN_TOPIC)                                                                       \
    X(LOCAL_TIMED_OUT, -185, _TIMED_OUT)                                                                               \
    X(LOCAL_QUEUE_FULL, -184, _QUEUE_FULL)                                                                             \
    X(LOCAL_TLS, -181, _SSL)                                                                                           \
    X(LOCAL_STATE, -172, _STATE)                                                                                       \
    X(LOCAL_AUTHENTICATION, -169, _AUTHENTICATION)                                                                     \
    X(LOCAL_UNSUPPORTED_FEATURE, -165, _UNSUPPORTED_FEATURE)                                                           \
    X(LOCAL_INCONSISTENT, -149, _INCONSISTENT)                                                                         \
    X(LOCAL_FENCED, -144, _FENCED)

#define MR_KAFKA_DECLARE_CODE(name, number, alias) MR_KAFKA_##name = (number),
enum { MR_KAFKA_CODES(MR_KAFKA_DECLARE_CODE) };
enum { MR_KAFKA_INCONSISTENT_TOPIC_ID = 103 }; /* librdkafka has no name for it. */

const char *mr_kafka_code_text(mr_kafka_code code);

/* Whether a broker has refused a batch for its size or for some record in it. */
static inline bool mr_kafka_code_blames_batch(mr_kafka_code code)
{
    return code == MR_KAFKA_MESSAGE_TOO_LARGE || code == MR_KAFKA_RECORD_LIST_TOO_LARGE ||
           code == MR_KAFKA_CORRUPT_MESSAGE || code == MR_KAFKA_INVALID_RECORD || code == MR_KAFKA_INVALID_TIMESTAMP;
}

/* Whether the broker will refuse every batch until the producer's options or permissions change. */
static inline bool mr_kafka_code_blames_setup(mr_kafka_code code)
{
    return code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED || code == MR_KAFKA_CLUSTER_AUTHORIZATION_FAILED ||
           code == MR_KAFKA_INVALID_REQUIRED_ACKS || code == MR_KAFKA_UNSUPPORTED_COMPRESSION_TYPE ||
           code == MR_KAFKA_UNSUPPORTED_FOR_MESSAGE_FORMAT;
}
