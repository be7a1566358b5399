/* connectors/kafka/native/brokers.h: a fetcher's or producer's cluster metadata: the brokers, each with a connection,
 * and the leaders of its topics' partitions. Metadata requests have their own connection, since a broker answers a
 * connection's requests in order and a Fetch may wait. Nodes and topics are never moved, and are freed with the
 * whole. */
#pragma once

#include "base/encoding.h"
#include "connectors/kafka/bookmark.h"
#include "connectors/kafka/native/connection.h"

typedef struct {
    mr_connection connection;
    void *own; /* The fetcher's or producer's state for this node. */
} mr_kafka_node;

typedef struct {
    mr_kafka_node *leader; /* Or NULL. */
    int32_t epoch;
    int64_t elected_ns;   /* When the epoch was seen to change, or 0. */
    int64_t regressed_ns; /* Since when the metadata has given an older epoch, or 0. */
} mr_kafka_leadership;

typedef struct {
    mr_bytes name; /* Terminated. */
    char uuid[MR_UUID_BYTES], id[MR_KAFKA_TOPIC_ID_BYTES];
    mr_kafka_code code;       /* Of the last metadata. */
    int64_t missing_ns;       /* Since when the cluster has not had it, or 0. */
    uint32_t partition_count; /* 0 until it has been described. A topic that goes missing keeps it, with no leaders. */
    mr_kafka_leadership *partitions;
    void *own;
} mr_kafka_topic_view;

typedef struct {
    mr_kafka_poll_state poll;
    mr_arena arena;
    mr_kafka_node **nodes;
    mr_kafka_topic_view **topics;
    uint32_t node_count, topic_count;
    void *topic_tree; /* For tsearch. */
    int64_t timeout_ms;

    mr_connection metadata;
    struct mr_kafka_address {
        const char *host;
        int32_t port;
    } * bootstrap;
    uint32_t bootstrap_count, addresses_tried;
    bool is_stale, is_described;
    int64_t asked_ns, pause_ms;
} mr_kafka_brokers;

/* `timeout_ms` is the response timeout of the nodes' connections. `self` must not move afterwards. */
void mr_kafka_brokers_init(mr_kafka_brokers *self, const mr_kafka_settings *settings, mr_loop *loop,
                           int64_t timeout_ms);
void mr_kafka_brokers_free(mr_kafka_brokers *self);

/* Begins a poll. True if new metadata has arrived. */
bool mr_kafka_brokers_begin_poll(mr_kafka_brokers *self, int64_t now_ns);
void mr_kafka_brokers_end_poll(mr_kafka_brokers *self); /* Ends a poll, and asks for metadata if it is stale. */

/* Call it for each node that is in use. It marks the metadata stale while the node does not answer, since the leader
 * may have moved. True if a response is seconds overdue. */
bool mr_kafka_brokers_check_node(mr_kafka_brokers *self, const mr_kafka_node *node);

mr_kafka_topic_view *mr_kafka_brokers_add_topic(mr_kafka_brokers *self, mr_bytes name);        /* Or finds it. */
mr_kafka_topic_view *mr_kafka_brokers_find_topic(const mr_kafka_brokers *self, mr_bytes name); /* Or NULL. */
mr_kafka_node *mr_kafka_brokers_find_node(const mr_kafka_brokers *self, int32_t id);           /* Or NULL. */

static inline mr_kafka_node *mr_kafka_leader_of(const mr_kafka_topic_view *topic, int32_t partition)
{
    return (uint32_t)partition < topic->partition_count ? topic->partitions[partition].leader : NULL;
}
