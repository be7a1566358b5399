/* connectors/kafka/native/producer.h: writing records over a worker's own connections.
 *
 *   append ─► the partition's open batch ─► one Produce for all of a broker's partitions ─► settled
 *
 * Acknowledgements set the pace. A request costs the broker far more than a record, so with little in flight a record
 * goes at once, and otherwise records pile up until the broker answers. It retries through any outage, in order.
 * Threads: the loop's. No call blocks. */
#pragma once

#include "connectors/kafka/native/brokers.h"
#include "connectors/kafka/produce.h"

typedef struct mr_kafka_producer mr_kafka_producer;
typedef struct mr_producer_topic mr_producer_topic;

/* Its pointers are valid only during the `refused` callback. */
typedef struct {
    const char *topic;
    const void *note;
    mr_bytes key, value;
    mr_kafka_code code;
} mr_refused_record;

typedef struct {
    size_t bytes_max;  /* The producer is full when it holds this much. */
    size_t note_bytes; /* Each record has a note of this size, a multiple of 4, which is kept for `refused`. */
    /* Refuses the records of a topic that stays missing for half a minute. Otherwise they wait. */
    bool refuses_unknown_topics;
    /* A record can never be written. Unless this gives true, the producer sends nothing more. */
    bool (*refused)(void *context, const mr_refused_record *record);
    void *context;
    /* While round trips are short, it buffers only enough to keep the brokers busy, even if `bytes_max` is more. */
    bool holds_less_when_near;
} mr_producer_config;

typedef struct mr_producer_status {
    uint64_t accepted, settled; /* The first `settled` records have been acknowledged or refused. */
    size_t held_bytes;
    int64_t progress_ns;   /* When a broker last took a batch, or the producer stopped being empty. */
    int64_t round_trip_ns; /* Of the last request. */
    uint64_t responses;
    mr_kafka_code trouble; /* The last error that is being retried, or 0. */
    uint32_t new_ids;      /* How often a broker has lost track of its sequence numbers, so that records may repeat. */
    mr_kafka_code new_id_cause;
    mr_kafka_code fatal;     /* The producer is of no further use. */
    const char *fatal_topic; /* Or NULL. */
    const mr_kafka_poll_state *poll;
} mr_producer_status;

mr_kafka_producer *mr_kafka_producer_create(const mr_kafka_settings *settings, mr_loop *loop,
                                            const mr_producer_config *config);
void mr_kafka_producer_destroy(mr_kafka_producer *self);                           /* Accepts NULL. */
const mr_producer_status *mr_kafka_producer_status(const mr_kafka_producer *self); /* It stays up to date. */

/* Gives the same result for the same name, which must be legal. It lives as long as the producer. */
mr_producer_topic *mr_kafka_producer_add_topic(mr_kafka_producer *self, mr_bytes name);
mr_producer_topic *mr_kafka_producer_find_topic(const mr_kafka_producer *self, mr_bytes name); /* Or NULL. */

/* Gives the record a timestamp if it has none, and copies it and its note. False if the producer is full. */
MR_MUST_USE bool mr_kafka_producer_append(mr_producer_topic *topic, mr_producer_record *record, const void *note);

/* Call it after appending, and when the status's poll state says that it is due. */
void mr_kafka_producer_poll(mr_kafka_producer *self, int64_t now_ns);
