/* connectors/kafka/tail.h: follows the committed records of one partition of a cluster's internal topics. Threads: one
 * at a time. */
#pragma once

#include "connectors/kafka/control.h"
#include "connectors/kafka/native/fetcher.h"

/* Set `client`, `topic`, `partition` and optionally `native`, and zero the rest. */
typedef struct {
    mr_kafka_client *client;
    const char *topic;
    int32_t partition;
    /* NULL for librdkafka. With the native client, start the tail with a loop, on that loop's thread. */
    const mr_kafka_settings *native;

    int64_t position;          /* After `record`, or after the markers that the partition ends in. */
    mr_consumer_record record; /* What mr_kafka_tail_next gave last. Its key is null if that was no record. */
    mr_kafka_fetch *fetch;     /* NULL unless it has been started. */
    mr_loop *loop;
    mr_kafka_fetcher *fetcher;
    int64_t due_ns; /* After EMPTY: when to ask again even if the loop is not woken, or 0. */
    _Atomic bool has_arrivals;
    mr_kafka_outage trouble, outage;
    bool has_fetched;
    bool was_overtaken; /* It failed because what it was reading has been deleted since it began. */
} mr_kafka_tail;

mr_kafka_client *mr_kafka_tail_connect(const mr_table *table, mr_error *err); /* Tails may share it. */

/* These three block. `which` is MR_KAFKA_EARLIEST or MR_KAFKA_LATEST. */
MR_MUST_USE bool mr_kafka_tail_find(mr_kafka_tail *tail, int64_t which, const _Atomic bool *stopping, int64_t *offset,
                                    mr_error *err);
MR_MUST_USE bool mr_kafka_tail_start(mr_kafka_tail *tail, int64_t offset, mr_loop *woken, mr_error *err);
void mr_kafka_tail_stop(mr_kafka_tail *tail); /* It may be started again, or never have been. */

/* Gives ROW, EMPTY or FAILED. With a loop it never waits, and without one it waits a moment. */
mr_read mr_kafka_tail_next(mr_kafka_tail *tail, mr_error *err);

int64_t mr_kafka_tail_lag(const mr_kafka_tail *tail); /* As of the last fetch. */
