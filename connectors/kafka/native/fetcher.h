/* connectors/kafka/native/fetcher.h: fetch.h on a worker's own connections.
 *
 *   broker ─► a response's buffer ─► a chunk of batches for each partition ─► records, where they lie
 *
 * Each broker has one Fetch in flight, in a session that sends only what has changed. A partition is left out while it
 * holds half a fetch's worth, and a buffer is used again once all its chunks have been read. A poll spends nothing on
 * the partitions that are quiet.
 * Threads: the loop's, for the fetcher and its fetches. No call blocks. */
#pragma once

#include "connectors/kafka/fetch.h"
#include "connectors/kafka/native/connection.h"

typedef struct mr_kafka_fetcher mr_kafka_fetcher;

mr_kafka_fetcher *mr_kafka_fetcher_create(const mr_kafka_settings *settings, mr_loop *loop);
void mr_kafka_fetcher_destroy(mr_kafka_fetcher *self); /* With its fetches. Accepts NULL. */

/* Call mr_kafka_fetcher_poll when this says so, whenever the loop has been woken, and between runs of records.
 * `is_idle` says that all records have been taken. */
const mr_kafka_turn *mr_kafka_fetcher_turn(const mr_kafka_fetcher *self);
void mr_kafka_fetcher_poll(mr_kafka_fetcher *self, int64_t now_ns, bool is_idle);
bool mr_kafka_fetcher_is_failing(const mr_kafka_fetcher *self); /* The turn's failure says how. */

/* A fetch of one partition, which is stopped. Polling calls the waker. */
mr_kafka_fetch *mr_kafka_fetcher_add(mr_kafka_fetcher *self, const char *topic, int32_t number, mr_kafka_waker waker);

/* Reads only the topic with that id or, if it is "", the first that has the name. The broker checks that the leader
 * epoch reaches the offset, unless it is MR_KAFKA_NO_EPOCH. */
void mr_kafka_fetcher_start(mr_kafka_fetch *fetch, const char *topic_id, int64_t offset, int32_t leader_epoch);

/* Gives a number to the fetches that are sent from here on. True if all brokers have been answering so often that such
 * fetches will soon be back. */
bool mr_kafka_fetcher_probe(mr_kafka_fetcher *self, uint64_t number, int64_t now_ns);
/* The highest number whose fetch has told where the partition ends, or 0; and that end. */
uint64_t mr_kafka_fetcher_probed(const mr_kafka_fetch *fetch, int64_t *end);
