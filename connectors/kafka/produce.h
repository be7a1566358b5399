/* connectors/kafka/produce.h: writing records. The producer retries through an outage, in order, and gives one delivery
 * report for each record that it accepts.
 * Threads: one at a time. Only mr_kafka_flush and a call with a timeout wait. */
#pragma once

#include "connectors/formats/message.h"
#include "connectors/kafka/client.h"

enum { MR_KAFKA_ANY_PARTITION = -1, MR_KAFKA_RECORDS_IN_A_CALL = 128 };

typedef struct mr_kafka_topic mr_kafka_topic;

typedef struct {
    mr_bytes key, value; /* Null data stands for null. */
    int32_t partition;   /* Or MR_KAFKA_ANY_PARTITION, for the partitioner's choice. */
    uint32_t header_count;
    const mr_header *headers;
    int64_t timestamp_ms; /* 0 for now. */
} mr_producer_record;

typedef struct {
    void *tag;
    mr_kafka_code code;
    int32_t partition; /* Or -1. */
    int64_t offset;    /* Negative if the broker did not say. */
    size_t value_size;
    size_t batch_count; /* How many records were reported together with this one. */
    const void *held;   /* The client's, until the next report. */
} mr_delivery_report;

/* The producer owns the result, and gives the same one for the same name. A name that cannot be used gives NULL, and
 * producing to that gives MR_KAFKA_INVALID_TOPIC. */
mr_kafka_topic *mr_kafka_producer_topic(mr_kafka_client *producer, const char *name);

/* Copies the record. If the code is 0, a report with that tag will follow. */
mr_kafka_code mr_kafka_produce(mr_kafka_topic *topic, const mr_producer_record *record, void *tag);

/* Borrows up to MR_KAFKA_RECORDS_IN_A_CALL records until their reports, whose tags are the records themselves. Returns
 * how many got a code, which is fewer than `count` only after a failure. */
uint32_t mr_kafka_produce_borrowed(mr_kafka_topic *topic, mr_producer_record *const *records, uint32_t count,
                                   mr_kafka_code *codes);

/* Calls the waker now, and whenever a report comes after mr_kafka_next_report has given false. */
void mr_kafka_producer_set_waker(mr_kafka_client *producer, mr_kafka_waker waker);
MR_MUST_USE bool mr_kafka_next_report(mr_kafka_client *producer, int timeout_ms, mr_delivery_report *report);
const char *mr_delivery_report_topic(const mr_delivery_report *report);
int64_t mr_delivery_report_latency_us(const mr_delivery_report *report);

/* Sends without waiting for linger.ms. True once every record has been delivered or reported. */
bool mr_kafka_flush(mr_kafka_client *producer, int timeout_ms);

/* Nonzero once the producer is of no further use. Some reports may then never come. */
mr_kafka_code mr_kafka_producer_fatal_error(mr_kafka_client *producer, char reason[MR_KAFKA_FAILURE_BYTES]);

/* Where Java's default partitioner puts a key, or with `by_crc32` librdkafka's. */
int32_t mr_kafka_partition_of_key(mr_bytes key, uint32_t partition_count, bool by_crc32);
