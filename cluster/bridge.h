/* cluster/bridge.h: what joins a task's stages to those of the others. All of it runs on the task's worker.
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

enum { MR_HEARTBEATS_MISSED_MAX = 6, MR_COMMITS_MISSED_MAX = 2 }; /* Before a sender counts as being away. */

typedef struct mr_sender mr_sender;
typedef struct mr_input_gate mr_input_gate;

typedef struct mr_bridge {
    mr_helper helper;
    mr_cluster_task *task;
    mr_worker *worker;
    mr_arena arena;
    mr_input_gate **input_gates; /* By repartition topic. */
    mr_sender **senders;
    uint32_t input_gate_count, sender_count;
    uint32_t *time_ids; /* By node id, of WATERMARK nodes. */
    int64_t now_ns;
    int64_t status_interval_ns; /* The least time between two batches that are sent only to say how far a sender is. */
    int64_t heartbeat_ns;       /* The most between any two, if the graph has timers on the clock. Otherwise 0. */
    uint64_t asked_in_epoch;

    /* For the shuffle edges that are not transactional. */
    mr_kafka_producer *native; /* Or else the next. */
    mr_kafka_client *producer;
    uint64_t sent[2], polled,
        responses; /* The native producer's counts: after each parity's last batch, and at its poll. */
    int64_t due_ns;
    bool is_stalled;
    _Atomic bool has_reports;
    uint32_t unacknowledged[2]; /* Batches, by the parity of their epoch. */
    size_t unacknowledged_bytes;
    int64_t progress_ns;
    int64_t quickest_ns, queueing_ns; /* The least round trip of late, and the mean of what others took beyond it. */
    mr_kafka_outage outage;
    mr_buf scratch;
    mr_error failure;
} mr_bridge;

/* bridge.c: the hooks of mr_job_hooks, and the producer. */
MR_MUST_USE bool mr_bridge_attach(mr_job_hooks *hooks, mr_worker *worker, mr_error *err);
bool mr_bridge_has_passed(const mr_job_hooks *hooks, uint64_t epoch);
void mr_bridge_begin_relaying(const mr_job_hooks *hooks, mr_stage *stage); /* relay.c */
void mr_bridge_open_topic(mr_bridge *bridge, const char *topic);
void mr_bridge_produce(mr_bridge *bridge, const char *topic, uint32_t receiver, mr_bytes batch, uint64_t epoch);

static inline bool mr_shuffle_edge_is_relayed(const mr_shuffle_edge *shuffle_edge)
{
    return shuffle_edge->delivery_mode == MR_DIRECT && shuffle_edge->carries_rows;
}

/* Through its topic. The progress of rows that stay in place comes with them. */
static inline bool mr_shuffle_edge_tells_progress(const mr_topology *topology, const mr_shuffle_edge *shuffle_edge)
{
    return shuffle_edge->delivery_mode != MR_IN_PLACE &&
           mr_edge_carries_progress(topology, &topology->edges[shuffle_edge->edge]);
}

/* sender.c: one for each shuffle edge. */
mr_sender *mr_sender_create(mr_bridge *bridge, uint32_t repartition_topic, uint32_t shuffle_edge);
/* A forwarder is a sender that an input gate feeds. It begins in the gate's epoch, and the bridge polls it. */
mr_sender *mr_forwarder_create(mr_bridge *bridge, uint32_t repartition_topic, uint32_t shuffle_edge, uint32_t id);
void mr_forwarder_begin_batch(mr_sender *self, const mr_shuffle_batch *batch, bool is_recent);
void mr_forwarder_set_ordinal(mr_sender *self, int64_t ordinal); /* Of its next row. */
bool mr_sender_take(mr_sender *self, mr_bytes message);          /* False if it must wait. */
void mr_sender_poll(mr_sender *self);
uint64_t mr_sender_epoch(const mr_sender *self); /* Whose barrier it met last. */
void mr_sender_destroy(mr_sender *self);

/* input_gate.c: one for each repartition topic. */
mr_input_gate *mr_input_gate_create(mr_bridge *bridge, uint32_t repartition_topic);
MR_MUST_USE bool mr_input_gate_start(mr_input_gate *self, mr_error *err); /* Blocks. */
void mr_input_gate_poll(mr_input_gate *self);
bool mr_input_gate_take_local(mr_input_gate *self, uint32_t shuffle_edge,
                              mr_bytes message); /* False if there is no room. */
bool mr_input_gate_forwards(const mr_input_gate *self, uint32_t shuffle_edge);
bool mr_input_gate_is_forwarding(const mr_input_gate *self); /* It has paused within a batch to forward. */
bool mr_input_gate_is_caught_up(const mr_input_gate *self);
uint64_t mr_input_gate_epoch(const mr_input_gate *self);
void mr_input_gate_destroy(mr_input_gate *self);
