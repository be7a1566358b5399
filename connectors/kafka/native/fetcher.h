/* connectors/kafka/native/fetcher.h: fetch.h on a worker's own connections.
 *
 *   broker ─► a response's buffer ─► a chunk of batches for each partition ─► records, where they lie
 *
 * Each broker has one Fetch in flight, in a session that sends only what has changed. A partition is left out of the
 * Fetch while its queue holds over half of its fetch size. A buffer is used again once all its chunks have been read. A
 * poll does no work for partitions that have no new records. Threads: the loop's, for the fetcher and its fetches. No
 * call blocks. */
#pragma once

#include "connectors/kafka/fetch.h"
#include "connectors/kafka/native/connection.h"

typedef struct mr_kafka_fetcher mr_kafka_fetcher;

mr_kafka_fetcher *mr_kafka_fetcher_create(const mr_kafka_settings *settings, mr_loop *loop);
void mr_kafka_fetcher_destroy(mr_kafka_fetcher *self); /* With its fetches. Accepts NULL. */

/* Call mr_kafka_fetcher_poll when the poll state says that it is due, whenever the loop has been woken, and between
 * runs of records. `is_idle` says that all records have been taken. */
const mr_kafka_poll_state *mr_kafka_fetcher_poll_state(const mr_kafka_fetcher *self);
void mr_kafka_fetcher_poll(mr_kafka_fetcher *self, int64_t now_ns, bool is_idle);
bool mr_kafka_fetcher_is_failing(const mr_kafka_fetcher *self); /* The poll state has the failure. */

/* A fetch of one partition, which is stopped. Polling calls the waker. */
mr_kafka_fetch *mr_kafka_fetcher_add(mr_kafka_fetcher *self, const char *topic, int32_t number, mr_kafka_waker waker);

/* Reads only the topic with that id or, if it is "", the first that has the name. The broker checks that the leader
 * epoch reaches the offset, unless it is MR_KAFKA_NO_EPOCH. */
void mr_kafka_fetcher_start(mr_kafka_fetch *fetch, const char *topic_id, int64_t offset, int32_t leader_epoch);

/* Tags the Fetch requests from now on with a probe's number. True if every broker has answered so recently that their
 * responses can be expected soon. */
bool mr_kafka_fetcher_probe(mr_kafka_fetcher *self, uint64_t number, int64_t now_ns);
/* Returns the highest probe number for which a response has given the partition's end offset, or 0. Sets *end to that
 * offset. */
uint64_t mr_kafka_fetcher_probed(const mr_kafka_fetch *fetch, int64_t *end);
