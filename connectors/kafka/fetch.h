/* connectors/kafka/fetch.h: reading records from partitions of one topic, by offset and with no consumer group.
 * A fetch comes from librdkafka, as below, or from native/fetcher.h.
 * Threads:   with librdkafka, one may take records while another starts and stops the fetch.
 * Ownership: a record borrows from the client until it is released. */
#pragma once

#include "connectors/formats/message.h"
#include "connectors/kafka/client.h"

typedef struct mr_kafka_fetch mr_kafka_fetch;

typedef enum {
    MR_FETCH_RECORD,
    MR_FETCH_NOTHING,       /* Nothing is queued. The waker is called when that changes. */
    MR_FETCH_END,           /* The partition ends at the record's offset, for now. */
    MR_FETCH_GAP,           /* No more records come before the record's offset. */
    MR_FETCH_OUT_OF_RANGE,  /* The broker lacks the next offset. Fetching has stopped. */
    MR_FETCH_TRUNCATED,     /* The log was cut at the record's offset, negative if unknown. Fetching has stopped. */
    MR_FETCH_UNKNOWN_TOPIC, /* Or partition. Fetching goes on. */
    MR_FETCH_DENIED,
    MR_FETCH_UNREADABLE,  /* A batch is corrupt or of an unknown kind. Reading on would skip its records. */
    MR_FETCH_UNSUPPORTED, /* The records are sound, but only the other client can read them. */
    MR_FETCH_RETRYING,
} mr_fetch_result;

/* Zeroed, it holds nothing. */
typedef struct {
    mr_bytes key, value;
    int64_t offset, timestamp_ms;
    int32_t timestamp_type; /* As mr_message has it. */
    int32_t leader_epoch;
    const char *problem; /* For the results that are errors. */
    void *held;          /* librdkafka's. */
    mr_bytes headers;    /* The native client's, as the batch has them. */
    uint32_t header_count;
} mr_consumer_record;

struct mr_kafka_fetch {
    /* Releases what `record` holds, and takes the next. Only librdkafka waits, and only with a timeout. */
    mr_fetch_result (*next)(mr_kafka_fetch *fetch, int timeout_ms, mr_consumer_record *record);
    void (*headers)(const mr_consumer_record *record, mr_arena *arena, mr_message *to);
    /* The partition's end, as the last response gave it. Does not wait. */
    int64_t (*high_watermark)(const mr_kafka_fetch *fetch, int32_t partition);
    void (*stop)(mr_kafka_fetch *fetch); /* Stops all its partitions, which may be started again. */
};

void mr_consumer_record_release(mr_consumer_record *record);

/* Borrows the topic's name. The waker may be zeroed. */
mr_kafka_fetch *mr_kafka_fetch_open(mr_kafka_client *consumer, const char *topic, mr_kafka_waker waker);

/* These two block, as does such a fetch's `stop`. The broker checks that the leader epoch reaches the offset, unless it
 * is MR_KAFKA_NO_EPOCH. */
mr_kafka_code mr_kafka_fetch_start(mr_kafka_fetch *fetch, int32_t partition, int64_t offset, int32_t leader_epoch);
void mr_kafka_fetch_close(mr_kafka_fetch *fetch); /* Accepts NULL. */

/* A thread of the client calls this before it fetches a topic by another id. The consumer's defaults must force
 * "debug" = "metadata" and "log_level" = "7". */
void mr_kafka_on_topic_id(mr_kafka_client *consumer,
                          void (*changed)(void *context, const char *topic, const char *base64), void *context);
