/* connectors/kafka/native/batches.h: a producer as its two files see it. batches.c fills, divides and frees batches,
 * and producer.c sends them. */
#pragma once

#include "connectors/kafka/native/producer.h"
#include "connectors/kafka/native/records.h"

typedef struct mr_produce_batch {
    struct mr_produce_batch *next;
    mr_buf bytes; /* Room for the header, and the records. */
    mr_buf notes; /* For each record: the partition that it names, and its note. */
    mr_record_batch header;
    uint64_t first_record; /* No record of this batch or of those after it has a lower number. */
    int64_t opened_ns;
    bool is_closed;      /* It takes no more records. */
    bool has_sequence;   /* The header has the sequence numbers that every retry must repeat. */
    bool may_be_written; /* An attempt ended with no definite refusal, so the broker may have the batch. */
    bool is_in_flight;
    uint32_t corruptions; /* How often the broker has called it corrupt. */
    uint32_t request;     /* Its id, while it is in flight. */
} mr_produce_batch;

/* A partition's batches, oldest first. */
typedef struct {
    mr_produce_batch *first, *last;
    mr_producer_topic *topic;
    int32_t number; /* Or MR_KAFKA_ANY_PARTITION, for the records that wait for their topic's metadata. */
    bool is_listed; /* In the producer's `busy`. */

    mr_kafka_node *node; /* The node that the batches in flight were sent to. */
    uint32_t in_flight;
    bool is_draining; /* A batch has failed, so none is sent until all in flight are answered. */
    int64_t paused_until_ns, acknowledged_ns;
    int64_t producer_id, former_producer_id;
    int16_t producer_epoch;
    int32_t next_sequence;
} mr_produce_queue;

struct mr_producer_topic {
    mr_kafka_producer *producer;
    mr_kafka_topic_view *view;
    mr_produce_queue **queues, unpartitioned;
    uint32_t queue_count, partition_count; /* A topic that was made again may have fewer partitions than queues. */
    size_t batch_bytes_max;
    uint32_t sticky; /* The partition for records with no key, until the next time. */
    int64_t sticky_until_ns;
};

struct mr_kafka_producer {
    mr_producer_status status;
    mr_producer_config config;
    size_t bytes_max; /* In effect. */
    int64_t wall_ms;  /* For records that have no timestamp, or 0 after a poll. */
    int64_t begun_ns; /* The monotonic time when `wall_ms` was read. */
    mr_kafka_brokers brokers;
    mr_produce_queue **busy; /* Every queue that has batches, and some that have just emptied. */
    uint32_t busy_count, busy_capacity;
    mr_produce_batch *spare;
    size_t spare_bytes;
    bool was_empty; /* At the last poll. */

    int64_t id; /* Or -1. */
    int16_t epoch;
    mr_kafka_node *id_node; /* The node that has been asked for a producer id, or NULL. */
    int64_t id_due_ns;
    uint32_t rotation;
    mr_buf chosen, compressed; /* For the request that is being written. */
    mr_kafka_codecs codecs;
};

/* These take the queue's first batch, which is not in flight. */
void mr_produce_queue_pop(mr_produce_queue *queue);
/* Reports each record as refused, and pops the batch. */
void mr_produce_queue_refuse(mr_produce_queue *queue, mr_kafka_code code);
void mr_produce_queue_split(mr_produce_queue *queue);

/* Once the topic has been described: moves the records that have no partition, or whose partition is gone. */
void mr_producer_topic_assign_partitions(mr_producer_topic *topic);
void mr_producer_free_batches(mr_kafka_producer *self);
