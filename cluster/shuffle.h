/* cluster/shuffle.h: carries rows between a task's stages and those of other tasks. All of it runs on the task's
 * worker.
 *
 *   stage ─► edge's ring ─► sender ─► a partition for each task ─► that task's input gate ─► ring ─► keyed stage
 *                              └────────────── rows that stay in place ──────►┘
 *
 * Barriers stay within the task: a sender stops one, and an input gate puts one between two batches.
 *
 * Rows that a replay may not repeat, since a joined table has changed, are forwarded:
 *
 *   sender ─► the task's own partition ─► its input gate ─► forwarder ─► a partition for each task
 *
 * The sender writes all of a record's rows in one batch, or in one transaction. The gate takes the first rows that the
 * partition has for each record, and skips those of a replay. So what it hands the forwarder depends only on the
 * partition, and receivers can skip the forwarder's repeats as they do a direct sender's. */
#pragma once

#include "cluster/batch.h"
#include "cluster/member.h"
#include "connectors/kafka/native/producer.h"
#include "rt/exchange/exchange.h"

enum { MR_HEARTBEATS_MISSED_MAX = 6, MR_COMMITS_MISSED_MAX = 2 }; /* Then a sender counts as being away. */

typedef struct mr_sender mr_sender;
typedef struct mr_input_gate mr_input_gate;

typedef struct mr_shuffle {
    mr_helper helper;
    mr_cluster_task *task;
    mr_worker *worker;
    mr_arena arena;
    mr_input_gate **input_gates; /* By repartition topic. */
    mr_sender **senders;
    uint32_t input_gate_count, sender_count;
    uint32_t *time_ids; /* By node id: the id that batches know a WATERMARK node by. */
    int64_t now_ns;
    int64_t status_interval_ns; /* The least time between two batches that are sent only to say how far a sender is. */
    int64_t heartbeat_ns;       /* The longest time with no batch, if the graph has timers on the clock. Otherwise 0. */
    uint64_t asked_in_epoch;    /* When it last asked for a commit to free held output. */

    /* For the shuffle edges that are not transactional. */
    mr_kafka_producer *native; /* NULL if librdkafka's `producer` is used. */
    mr_kafka_client *producer;
    uint64_t sent[2]; /* By epoch parity: how many records the native producer had accepted after the last batch. */
    uint64_t polled, responses; /* Its counts of accepted records and of responses, at its last poll. */
    int64_t due_ns;
    bool is_stalled;
    _Atomic bool has_reports;
    uint32_t unacknowledged[2]; /* Batches, by the parity of their epoch. */
    size_t unacknowledged_bytes;
    int64_t progress_ns;
    int64_t round_trip_min_ns, queueing_ns; /* The shortest recent round trip, and the mean excess over it. */
    mr_kafka_outage outage;
    mr_buf scratch;
    mr_error failure;
} mr_shuffle;

/* shuffle.c: the hooks of mr_job_hooks. */
MR_MUST_USE bool mr_shuffle_attach(mr_job_hooks *hooks, mr_worker *worker, mr_error *err);
bool mr_shuffle_has_passed(const mr_job_hooks *hooks, uint64_t epoch);
void mr_shuffle_begin_relaying(const mr_job_hooks *hooks, mr_stage *stage); /* relay.c */

/* shuffle_producer.c */
MR_MUST_USE bool mr_shuffle_connect_producer(mr_shuffle *shuffle, mr_error *err);
void mr_shuffle_open_topic(mr_shuffle *shuffle, const char *topic);
void mr_shuffle_produce(mr_shuffle *shuffle, const char *topic, uint32_t receiver, mr_bytes batch, uint64_t epoch);
void mr_shuffle_poll_native(mr_shuffle *shuffle);
void mr_shuffle_take_reports(mr_shuffle *shuffle); /* This and the next are for librdkafka. */
void mr_shuffle_watch_for_stall(mr_shuffle *shuffle);

static inline bool mr_shuffle_edge_is_relayed(const mr_shuffle_edge *shuffle_edge)
{
    return shuffle_edge->delivery_mode == MR_DIRECT && shuffle_edge->carries_rows;
}

/* Whether the edge's batches carry its progress. If its rows stay in place, the progress stays with them. */
static inline bool mr_shuffle_edge_tells_progress(const mr_topology *topology, const mr_shuffle_edge *shuffle_edge)
{
    return shuffle_edge->delivery_mode != MR_IN_PLACE &&
           mr_edge_carries_progress(topology, &topology->edges[shuffle_edge->edge]);
}
