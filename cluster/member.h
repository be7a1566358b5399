/* cluster/member.h: a process and its tasks, as the files of cluster/ see them. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/lease.h"
#include "connectors/kafka/bookmark.h"
#include "connectors/kafka/control.h"
#include "connectors/kafka/sink/transactor.h"
#include "connectors/kafka/tail.h"
#include "rt/checkpoint/metadata.h"
#include "state/replica.h"

/* The checkpoint metadata that a task adds to its manifest. NAME is a repartition topic's. Stored format:
 *
 *   owner               name                   value
 *   cluster             tasks                  how many there are
 *                       instance               random, chosen at the task's first commit. A cache with another is
 * discarded changelog start, end   the offsets between which its state lies committed at           by the clock last 1
 * if its owner will commit no more columns:NAME/PORT   as rt/exchange/column_map.h says placement:NAME      what
 * decides which task has a key repartition:ID      the NAME for that operator id, which outlasts an edit of an
 * aggregate's functions topic:TOPIC         the id of each of the cluster's topics, if the broker gives one
 *   exchange:NAME       as cluster/input_gate/metadata.c says */
#define MR_CLUSTER_METADATA "cluster"
#define MR_MANIFEST_KEY MR_BYTES("manifest")

#define MR_CLUSTER_MESSAGE_BYTES "50331648" /* Room for a row as large as a record may be. */

enum { MR_CACHE_HOURS = 12 }; /* Half the time that the changelog keeps a deletion. */

typedef struct mr_cluster_task mr_cluster_task;

/* Rows that wait for a task's commit, as connectors/kafka/sink/transactor.h encodes them. */
typedef struct {
    mr_sink sink;
    mr_writer writer;
    mr_cluster_task *task;
    const struct mr_exactly_once_sink *destination; /* NULL for the batches of transactional shuffle edges. */
    mr_buf rows[2];                                 /* By the parity of their epoch. */
} mr_held_output;

typedef struct mr_exactly_once_sink {
    const mr_output *output;
    mr_kafka_sink kafka;
    size_t message_bytes_max;
} mr_exactly_once_sink;

/* The offsets of the changelog between which a task's committed state lies. */
typedef struct {
    int64_t instance, start, end;
} mr_changelog_range;

/* What an input gate leaves for others to read. */
typedef struct {
    mr_metadata metadata; /* As of the last barrier. */
    int64_t position;     /* As of the last barrier. */
    bool has_ended;       /* At the last barrier, every sender had sent its last row. */
    _Atomic int64_t committed, lag;
} mr_input_gate_progress;

/* What the process wants of a task. A request only ever rises, except that a revoked task may be assigned again. */
typedef enum {
    MR_REQUEST_RUN,
    MR_REQUEST_REVOKE,    /* Run on until the standby is ready, and then hand over. */
    MR_REQUEST_HAND_OVER, /* Commit once more, and then relay source rows. */
    MR_REQUEST_RELEASE,   /* Commit once more, and relay no longer. */
    MR_REQUEST_HALT,      /* End at once, with no commit. */
} mr_task_request;

/* What a task's thread waits for. Nothing slow happens under this lock, so a worker may take it. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic mr_task_request request;
    _Atomic bool stopping, halting; /* The request has reached HAND_OVER, or HALT. Calls that block watch these. */
    _Atomic bool job_ended;
} mr_task_control;

typedef struct {
    mr_kafka_client *consumer;
    mr_kafka_sink sink; /* The settings of the transactor's producer. */
    mr_transactor transactor;
    mr_kafka_topic *tasks_topic, *changelog_topic;
} mr_task_kafka;

/* Output that waits for the next commit: that of the shuffle edges, and then that of each exactly-once sink. */
typedef struct {
    mr_held_output *held;
    mr_txn_rows *loads;
    _Atomic size_t bytes;
} mr_task_output;

typedef struct {
    pthread_mutex_t lock; /* For the job and the totals. It is held while the job's worker is asked for a report. */
    mr_job *job;          /* While its worker runs. */
    mr_job_totals totals; /* Once it has no job. */
    mr_report report;     /* The last report that the worker answered. The cluster's thread owns it. */
} mr_task_job;

/* Other threads read it once the task is done. */
typedef struct {
    bool failed;
    _Atomic bool may_start_again; /* It failed through no fault of this process. */
    mr_error error;
} mr_task_outcome;

struct mr_cluster_task {
    mr_job_hooks hooks;
    mr_endpoints endpoints;
    mr_cluster *cluster;
    mr_arena arena;
    const char *directory;
    pthread_t thread;

    _Atomic mr_task_phase phase; /* Only its own thread changes it, and only forward. */
    mr_task_control control;
    mr_task_kafka kafka;
    mr_task_output output;
    mr_task_job running;
    mr_task_outcome outcome;
    struct {
        _Atomic int64_t restored, to_restore; /* In offsets of the changelog. */
    } restore;
    struct {
        int64_t started_ns;
        _Atomic int64_t revoked_ns; /* Or 0. */
    } ownership;

    mr_changelog_range changelog;
    uint64_t term;                       /* The epoch that it started from. */
    mr_metadata unread_positions;        /* Positions in tables that only another version of the pipeline reads. */
    mr_input_gate_progress *input_gates; /* By repartition topic. */
    struct mr_shuffle *shuffle;          /* Its worker's. */
};

struct mr_cluster {
    mr_arena arena;
    const mr_routes *routes;
    mr_job_config config;
    mr_settings settings; /* With one task's share of the memory. */
    const char *directory;
    char *temporary; /* The directory, if it is to be removed. */
    mr_store *directory_lock;
    mr_table table; /* The options that reach its Kafka. */
    mr_kafka_client *client;
    mr_kafka_settings *fetching, *producing; /* For the workers' native clients. NULL for librdkafka. */
    uint32_t task_count;
    uint32_t *partition_counts; /* By stage: a source's partitions, where they matter. */
    mr_metadata contract;
    mr_exactly_once_sink *exactly_once_sinks;
    uint32_t exactly_once_sink_count;
    struct mr_side_tables *side_tables;
    const char **topics;     /* The topics that the cluster owns. */
    mr_kafka_ids *topic_ids; /* When this process joined. */
    uint32_t topic_count;
    mr_lease lease;

    /* These belong to the thread that calls mr_cluster_poll. */
    mr_kafka_member member;
    mr_cluster_task **tasks; /* By index, or NULL. */
    int64_t *retry_ns;       /* By index: when a failed task may be started again. */
    int64_t housekeeping_ns;
    mr_kafka_outage trim_outage;
    mr_report ended_tasks; /* The counts of the tasks that have ended. */

    pthread_mutex_t lock;   /* Any thread may fail the cluster. */
    pthread_cond_t changed; /* It has failed, or a task has entered another phase. */
    _Atomic bool failed;
    mr_error error;
};

static inline int64_t mr_cluster_metadata(const mr_manifest *manifest, const char *name)
{
    const mr_metadata_entry *entry = mr_metadata_find(manifest, MR_CLUSTER_METADATA, name);
    return entry ? entry->value : 0;
}

static inline uint32_t mr_cluster_partition_count(const mr_cluster *cluster, const mr_input *input)
{
    uint32_t stage = 0;
    while (cluster->routes->topology.stages[stage].input != input)
        stage++;
    return cluster->partition_counts[stage];
}

static inline char *mr_task_directory(const char *cache, uint32_t index, mr_arena *arena)
{
    return mr_arena_format(arena, "%s/task-%u", cache, index);
}

/* manifests.c. Each leaves `manifest` as it was if it reads none. The first takes one record, if one comes soon. The
 * last starts the tail, and leaves it running at the partition's end. */
MR_MUST_USE bool mr_read_next_manifest(mr_kafka_tail *tail, mr_arena *arena, mr_stored_manifest *manifest,
                                       mr_error *err);
MR_MUST_USE bool mr_read_manifests_up_to(mr_kafka_tail *tail, int64_t end, const _Atomic bool *stopping,
                                         mr_arena *arena, mr_stored_manifest *manifest, mr_error *err);
MR_MUST_USE bool mr_read_last_manifest(mr_kafka_tail *tail, const _Atomic bool *stopping, mr_arena *arena,
                                       mr_stored_manifest *manifest, mr_error *err);
bool mr_error_restore_stopped(mr_error *err); /* Returns false. */

/* topics.c: settles the number of tasks, and makes or checks the topics. */
MR_MUST_USE bool mr_cluster_prepare_topics(mr_cluster *cluster, mr_error *err);
/* Refuses a topic that has been deleted and made again since the manifest. With NULL, it asks Kafka whether one has
 * been since this process joined, and blocks. */
MR_MUST_USE bool mr_cluster_check_topic_ids(const mr_cluster *cluster, const mr_manifest *manifest, mr_error *err);

/* contract.c: what the processes of a cluster must agree on. The check is stricter for a process that is joining. */
void mr_contract_build(mr_cluster *cluster);
const char *mr_name_of_entry(const mr_manifest *manifest, const char *owner); /* The owner's first, or NULL. */
MR_MUST_USE bool mr_contract_check(const mr_cluster *cluster, const mr_manifest *manifest, bool joining, mr_error *err);
/* Names the repartition topics as the cluster has them. `partition_count` is that of the tasks' topic. */
MR_MUST_USE bool mr_cluster_adopt_topic_names(mr_cluster *cluster, uint32_t partition_count, mr_error *err);
MR_MUST_USE bool mr_cluster_check_fit(const mr_cluster *cluster, bool *has_begun,
                                      mr_error *err); /* Checks a manifest from Kafka. */

/* limits.c. Call the first two between a stage's barrier and that epoch's commit. */
bool mr_task_stage_has_ended(const mr_cluster_task *task, const struct mr_stage *stage);
void mr_task_save_end(const mr_cluster_task *task, const mr_job *job, mr_metadata *metadata);
bool mr_cluster_has_reached_limits(const mr_cluster *cluster); /* It may ask Kafka. */

/* restore.c: takes the task over and fills its cache. */
MR_MUST_USE bool mr_task_restore(mr_cluster_task *task, mr_error *err);

/* standby.c: the records by which a task's owner and its standby arrange a hand-over. mr_task_await_standby also
 * returns if the task is assigned here again, or must end for another reason. */
#define MR_READY_KEY MR_BYTES("ready")
#define MR_HAND_OVER_KEY MR_BYTES("parting")

typedef struct {
    mr_kafka_client *producer;
    mr_kafka_topic *topic;
    int32_t partition;
    int64_t due_ns;
} mr_standby;
void mr_standby_open(mr_standby *standby, const mr_cluster_task *task);
void mr_standby_send(mr_standby *standby, mr_bytes key); /* Calls that come too soon after the last do nothing. */
void mr_standby_close(mr_standby *standby);              /* It may be zeroed. */
void mr_task_await_last_commit(mr_cluster_task *task);
void mr_task_await_standby(mr_cluster_task *task);

/* commit.c */
void mr_held_outputs_create(mr_cluster_task *task);
void mr_held_outputs_free(mr_cluster_task *task);
void mr_held_add(mr_held_output *held, uint64_t epoch, mr_bytes row);
MR_MUST_USE bool mr_task_commit(mr_job_hooks *hooks, mr_job *job, mr_metadata *metadata, mr_error *err);

/* task_requests.c */
void mr_task_ask(mr_cluster_task *task, mr_task_request request); /* Any thread may. */
void mr_task_revoke(mr_cluster_task *task);
void mr_task_reinstate(mr_cluster_task *task);

/* task.c. A task runs on a thread of its own, and is freed once it is done. */
mr_cluster_task *mr_task_start(mr_cluster *cluster, uint32_t index, mr_error *err);
void mr_task_destroy(mr_cluster_task *task);

/* metrics.c */
void mr_cluster_keep_counts(mr_cluster *cluster, const mr_cluster_task *done);
