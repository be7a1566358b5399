/* connectors/kafka/native/brokers.h: what a fetcher or a producer knows of the cluster: its brokers, each with a
 * connection, and who leads its topics' partitions. Metadata has a connection of its own, since a broker answers in
 * turn and a fetch may wait. Nodes and topics live until the end, and do not move. */
#pragma once

#include "base/encoding.h"
#include "connectors/kafka/bookmark.h"
#include "connectors/kafka/native/connection.h"

typedef struct {
    mr_connection connection;
    void *own; /* The fetcher's or the producer's, here and below. */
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
    mr_kafka_turn turn;
    mr_arena arena;
    mr_kafka_node **nodes;
    mr_kafka_topic_view **topics;
    uint32_t node_count, topic_count;
    void *topic_tree; /* For tsearch. */
    int64_t patience_ms;

    mr_connection control;
    struct mr_kafka_address {
        const char *host;
        int32_t port;
    } * seeds;
    uint32_t seed_count, addresses_tried;
    bool is_stale, is_described;
    int64_t asked_ns, pause_ms;
} mr_kafka_brokers;

/* `patience_ms` is for the nodes' connections. It must stay where it is. */
void mr_kafka_brokers_init(mr_kafka_brokers *self, const mr_kafka_settings *settings, mr_loop *loop,
                           int64_t patience_ms);
void mr_kafka_brokers_free(mr_kafka_brokers *self);

/* Begins a turn. True if it has brought new metadata. */
bool mr_kafka_brokers_begin_turn(mr_kafka_brokers *self, int64_t now_ns);
void mr_kafka_brokers_end_turn(mr_kafka_brokers *self); /* Asks for metadata if that is due, as `is_stale` makes it. */

/* For a node that is needed: asks who leads while it does not answer. True if it has owed a response for seconds. */
bool mr_kafka_brokers_watch(mr_kafka_brokers *self, const mr_kafka_node *node);
bool mr_connection_keeps_failing(const mr_connection *connection);

mr_kafka_topic_view *mr_kafka_brokers_add_topic(mr_kafka_brokers *self, mr_bytes name);        /* Or finds it. */
mr_kafka_topic_view *mr_kafka_brokers_find_topic(const mr_kafka_brokers *self, mr_bytes name); /* Or NULL. */
mr_kafka_node *mr_kafka_brokers_find_node(const mr_kafka_brokers *self, int32_t id);           /* Or NULL. */

static inline mr_kafka_node *mr_kafka_leader_of(const mr_kafka_topic_view *topic, int32_t partition)
{
    return (uint32_t)partition < topic->partition_count ? topic->partitions[partition].leader : NULL;
}
