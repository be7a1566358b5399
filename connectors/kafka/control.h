/* connectors/kafka/control.h: every request that carries no records: metadata, offsets, admin, groups and transactions.
 * These calls block, for their timeout or a few seconds, unless they say otherwise. */
#pragma once

#include "connectors/kafka/outage.h"
#include "connectors/kafka/produce.h"
#include "connectors/kafka/subscription.h"

/* Metadata and offsets. */

typedef struct {
    const char *name;
    mr_kafka_code code;
    uint32_t partition_count;
    struct mr_kafka_partition_metadata {
        int32_t number;
        bool has_leader;
    } * partitions;
} mr_kafka_topic_metadata;

typedef struct {
    mr_kafka_topic_metadata *topics;
    uint32_t topic_count;
    int32_t broker; /* A broker that can take further requests, or -1. */
} mr_kafka_metadata;

/* Asks about one topic, or about all if it is NULL. */
mr_kafka_code mr_kafka_describe(mr_kafka_client *client, const char *topic, int timeout_ms, mr_arena *arena,
                                mr_kafka_metadata *out);
mr_kafka_code mr_kafka_partition_count(mr_kafka_client *client, const char *topic, int timeout_ms, uint32_t *count);

/* Fetches a topic's leaders now. The client would do so by itself, but up to a second later. */
void mr_kafka_find_leaders(mr_kafka_client *client, const char *topic);
/* Calls mr_kafka_producer_topic and then mr_kafka_find_leaders. */
mr_kafka_topic *mr_kafka_open_topic(mr_kafka_client *producer, const char *topic);

/* Fills in the ids of each topic, as far as the broker has them. Here and below, a `broker` of -1 is any. */
mr_kafka_code mr_kafka_find_ids(mr_kafka_client *client, int32_t broker, const char **topics, uint32_t count,
                                mr_kafka_ids *ids);

/* Gives the offset for each entry's value, which is a time in milliseconds, MR_KAFKA_EARLIEST or MR_KAFKA_LATEST. A
 * time after the last record gives MR_KAFKA_LATEST. `leader_epochs` may be NULL. */
mr_kafka_code mr_kafka_list_offsets(mr_kafka_client *client, const mr_kafka_partition_offset *entries, uint32_t count,
                                    int timeout_ms, int64_t *offsets, int32_t *leader_epochs);

/* Gives where a read_committed reader must stop: at the first offset of an open transaction, or else at the end. */
mr_kafka_code mr_kafka_list_stable_ends(mr_kafka_client *client, const mr_kafka_partition_offset *entries,
                                        uint32_t count, int64_t *offsets);

/* Admin. */

enum { MR_KAFKA_SETTING_BYTES = 64 };

/* Both return false if the broker does not give the setting. mr_kafka_broker_setting asks the controller. */
bool mr_kafka_broker_setting(mr_kafka_client *client, const char *name, char value[MR_KAFKA_SETTING_BYTES]);
bool mr_kafka_topic_setting(mr_kafka_client *client, int32_t broker, const char *topic, const char *name,
                            char value[MR_KAFKA_SETTING_BYTES]);

/* Uses the broker's own replication factor. That the topic exists is no error. */
MR_MUST_USE bool mr_kafka_create_topic(mr_kafka_client *client, const char *topic, uint32_t partition_count,
                                       const mr_kafka_default *settings, mr_error *err);

mr_kafka_code mr_kafka_delete_records(mr_kafka_client *client, const mr_kafka_partition_offset *before, uint32_t count);

/* A group's offsets. The client's "group.id" names the group. */

typedef struct {
    int64_t offset; /* Negative if the group has none. */
    mr_bytes metadata;
} mr_kafka_committed;

mr_kafka_code mr_kafka_fetch_committed(mr_kafka_client *client, const mr_kafka_partition_offset *entries,
                                       uint32_t count, int timeout_ms, mr_arena *arena, mr_kafka_committed *out);
/* After a timeout, the offset may yet be committed. */
mr_kafka_code mr_kafka_commit_offset(mr_kafka_client *client, mr_kafka_partition_offset entry, int timeout_ms);

/* A committer copies checkpointed positions to a consumer group, for tools that watch its lag. Only closing blocks, to
 * wait for the last reply. */
typedef struct mr_kafka_committer mr_kafka_committer;
mr_kafka_committer *mr_kafka_committer_open(mr_kafka_client *client, const char *name);
void mr_kafka_committer_offer(mr_kafka_committer *self, const mr_position *positions, uint32_t count); /* Any thread. */
void mr_kafka_committer_poll(mr_kafka_committer *self);
void mr_kafka_committer_close(mr_kafka_committer *self);

/* A member of a group, which learns which partitions of one topic are its own and reads none. One thread at a time. */

typedef struct {
    /* The caller sets these. */
    const char *group, *topic, *name;
    uint32_t partition_count;
    bool *assigned; /* By partition. While an eager group rebalances, it keeps the last assignment. */
    bool was_lost;  /* The group has gone on without this member. The caller clears it. */

    bool cooperative;
    mr_kafka_client *client;
    mr_kafka_outage trouble;
} mr_kafka_member;

/* Does not wait. */
MR_MUST_USE bool mr_kafka_member_join(mr_kafka_member *member, const mr_table *table, int64_t session_timeout_us,
                                      bool cooperative, mr_error *err);
MR_MUST_USE bool mr_kafka_member_poll(mr_kafka_member *member, int timeout_ms, mr_error *err); /* For one event. */
void mr_kafka_member_leave(mr_kafka_member *member); /* Safe for a member that never joined. */

/* Sets owners[partition] to the client id of its member, where it has one. Returns the number of members, or -1 if the
 * broker does not say. */
int mr_kafka_describe_group(const mr_kafka_member *member, mr_kafka_client *client, mr_arena *arena,
                            const char **owners);

/* Transactions, on a producer that has a "transactional.id". sink/transactor.h adds the retries. */

typedef struct {
    mr_kafka_code code;
    bool is_retriable, requires_abort;
    char text[MR_KAFKA_FAILURE_BYTES];
} mr_kafka_txn_result;

mr_kafka_txn_result mr_kafka_txn_init(mr_kafka_client *producer, int timeout_ms);
mr_kafka_txn_result mr_kafka_txn_begin(mr_kafka_client *producer);
mr_kafka_txn_result mr_kafka_txn_send_offsets(mr_kafka_client *producer, const char *group,
                                              const mr_kafka_partition_offset *offsets, uint32_t count,
                                              const char *metadata, int timeout_ms);
mr_kafka_txn_result mr_kafka_txn_commit(mr_kafka_client *producer, int timeout_ms);
/* Drops what is queued, and completes only when every delivery report has been taken. */
mr_kafka_txn_result mr_kafka_txn_abort(mr_kafka_client *producer, int timeout_ms);
