/* tests/protocol/cluster.h: three Kafka brokers with one topic, and the network to them, in memory.
 *
 * They speak the requests that the native client sends, as the protocol guide has them, and a seed decides all that
 * goes wrong. A partition has one log, which its replicas share and an election may cut. */
#pragma once

#include "connectors/kafka/native/network.h"
#include "connectors/kafka/native/records.h"
#include "tests/simulator/rng.h"

enum { BROKER_COUNT = 3, PARTITIONS_MAX = 4, BATCHES_MAX = 4096, ELECTIONS_MAX = 1024, NONE = -1 };

#define TOPIC "events"
#define POISON MR_BYTES("poison") /* The brokers refuse a batch in which a record has this key. */
#define MS MR_NS_PER_MS

typedef struct {
    mr_record_batch header; /* It points into the cluster's arena, and its records are not compressed. */
    int64_t aborted_from;   /* For a marker that aborts: where its transaction began. Otherwise NONE. */
    bool is_aborted;
} stored_batch;

typedef struct {
    stored_batch batches[BATCHES_MAX];
    uint32_t count, committed; /* The high watermark follows the first `committed`. */
    int64_t open_from;         /* Where the oldest open transaction began, or NONE. */
    bool has_overshot;         /* A response has just gone beyond the high watermark that it told. */
    int32_t leader, epoch, former_leader;
    int64_t epoch_starts[ELECTIONS_MAX];
} partition_log;

/* What a fetch session knows of a partition. */
typedef struct {
    bool is_present;
    int32_t leader_epoch, last_epoch, bytes_max;
    int64_t offset, told_end;
} session_entry;

typedef struct {
    int32_t id, epoch, rotation;
    session_entry entries[PARTITIONS_MAX];
} fetch_session;

/* What a connection's broker is working on. It takes one request at a time. */
typedef struct {
    int16_t api; /* Or NONE. */
    int32_t id;
    int64_t deadline_ns;
    struct {
        bool is_asked;
        int16_t code;
        int32_t epoch;
        uint32_t awaited; /* How many batches must be committed. */
    } produced[PARTITIONS_MAX];
    fetch_session fetch;
    int16_t fetch_code;
    int32_t bytes_max;
    bool is_full, reads_committed, has_rack;
} request;

typedef struct {
    uint64_t rng;
    int64_t now_ns;
    int64_t calm; /* Each kind of fault comes about once in this many chances, or never if it is 0. */
    mr_arena arena;
    mr_kafka_codecs codecs;
    int32_t partition_count;
    size_t batch_bytes_max;
    partition_log logs[PARTITIONS_MAX];
    fetch_session sessions[BROKER_COUNT];
    int64_t down_until_ns[BROKER_COUNT];
    int64_t last_id; /* Of a session or a producer. */
    mr_kafka_stream *streams;
} simulated_cluster;

extern simulated_cluster cluster;

static inline int64_t below(int64_t bound)
{
    return pick(&cluster.rng, bound);
}

static inline bool goes_wrong(int64_t rarity)
{
    return cluster.calm && !below(cluster.calm * rarity);
}

/* logs.c */
int64_t log_end(const partition_log *log, uint32_t batch_count);
stored_batch *log_append(partition_log *log, mr_bytes whole, int64_t gap); /* `gap` offsets before it stay unused. */
void log_elect(partition_log *log, uint32_t kept_batches);

/* broker.c. The second gives false while the response must wait. */
void broker_take(int32_t broker, mr_wire in, request *taken);
bool broker_answer(int32_t broker, request *taken, mr_buf *out);

/* network.c. A step lets bytes travel and brokers work. */
extern const mr_kafka_network simulated_network;
void network_step(void);
void network_free(void);
