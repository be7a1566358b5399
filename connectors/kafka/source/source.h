/* connectors/kafka/source/source.h: the parts of a Kafka source.
 *
 *   broker ─► a fetcher for each worker ─► a fetch for each partition ─► that worker's reader
 *      └────► the watcher's client: new and deleted partitions, end offsets, lost data, the group's offsets
 *
 * A reader only takes records from fetches. It drives a native fetcher itself, where librdkafka has threads. All that
 * can block happens while opening, or on the watcher's thread, whose client is separate because a broker answers one
 * connection's requests in turn. The two talk through atomics.
 *
 * Calls go one way: source.c ─► watcher.c ─► data_loss.c ─► consumers.c ─► wakeups.c ◄─ reader.c. */
#pragma once

#include <pthread.h>

#include "connectors/formats/message.h"
#include "connectors/kafka/control.h"
#include "connectors/kafka/fetch.h"
#include "connectors/kafka/native/fetcher.h"
#include "connectors/kafka/partitioning.h"
#include "connectors/kafka/source/read_order.h"
#include "connectors/kafka/subscription.h"

enum { MR_KAFKA_NOT_LOST = -1 };

typedef struct mr_kafka_source mr_kafka_source;
typedef struct mr_kafka_reader mr_kafka_reader;
typedef struct mr_kafka_partition mr_kafka_partition;

struct mr_kafka_partition {
    mr_partition base;
    mr_bytes topic; /* Terminated. */
    int32_t number;
    int64_t end; /* Where --available-now stops, or INT64_MAX. */
    mr_kafka_reader *reader;
    mr_kafka_fetch *fetch;
    const struct mr_kafka_consumer *consumer; /* With librdkafka: the consumer that `fetch` belongs to. */
    int32_t first_epoch;                      /* For the native client to start with. */
    bool is_given;                            /* The partition has been given to its reader. */

    mr_kafka_partition *_Atomic next; /* The same reader's next partition. */
    _Atomic bool arrived;             /* The queue has stopped being empty. */
    _Atomic bool deleted;
    _Atomic bool may_be_replaced; /* What is fetched may be of another topic, which has `found_ids`. */
    _Atomic int64_t lost_at;      /* From the reader: it has paused here, until the watcher clears this. */
    _Atomic uint64_t probe;       /* The watcher sets probe_end and then this, if it is 0. The reader clears it. */
    int64_t probe_end;

    /* The reader's, and the watcher's while the reader has paused. */
    mr_kafka_bookmark bookmark; /* Its ids change under the source's lock. */
    bool is_truncated;
    int64_t truncated_at, resume_at; /* The first is negative if the broker cannot say. */

    /* Under the source's lock. */
    mr_kafka_ids found_ids;
    char former_topic_id[MR_KAFKA_TOPIC_ID_BYTES];

    /* The reader's. */
    int64_t review_at;      /* The position at which it ends, or a probe is answered. */
    uint64_t fetched_probe; /* A probe that a fetch has answered, and whose end has not been read yet; or 0. */
    int64_t fetched_end;
    int64_t listed_end; /* The records before this are older than the last listing. */
    uint32_t index;     /* Among its reader's. */
    bool has_records, finished, is_paused;
    bool is_waiting; /* In its reader's `read_order`. */
    char bookmark_text[MR_KAFKA_BOOKMARK_BYTES];

    /* The watcher's. */
    uint32_t times_missed;
    int64_t stable_end;
};

/* A librdkafka client that fetches for a reader. A topic that was made again gets one of its own, because the library
 * would keep the old topic's leader epochs, and so ignore the new leaders. */
typedef struct mr_kafka_consumer {
    struct mr_kafka_consumer *next;
    mr_kafka_client *client;
    char replaced_topic_id[MR_KAFKA_TOPIC_ID_BYTES]; /* Or "". */
} mr_kafka_consumer;

struct mr_kafka_reader {
    mr_reader base;
    mr_kafka_source *source;
    mr_loop *loop;
    mr_kafka_consumer *consumers; /* With librdkafka, once it has a partition. */
    _Atomic bool is_failing;      /* Its native fetcher cannot reach a broker. */
    mr_kafka_failure failure;     /* Why it is failing. Under the source's lock. */
    mr_kafka_partition *_Atomic first;
    _Atomic bool has_changes; /* Some atomic above or in a partition has changed. */
    _Atomic uint64_t probe_asked, listing_asked, listing_answered;

    /* The worker's. */
    mr_arena arena;
    mr_kafka_partition *_Atomic *unseen; /* The link after the last partition that it has adopted. */
    size_t next_row;                     /* Of the message. */
    mr_consumer_record record;           /* What the last row borrows from. */
    mr_kafka_read_order read_order;
    uint32_t current, turn_left, finished_count;
    bool needs_headers, awaits_schema;
    mr_kafka_fetcher *fetcher;       /* Or NULL, with librdkafka. */
    const mr_kafka_poll_state *poll; /* The fetcher's. */
    uint64_t last_probe;
    int64_t probe_due_ns; /* When to ask the watcher for the end offsets that fetches have not given, or 0. */

    /* The watcher's. */
    mr_kafka_partition *_Atomic *last;
    uint64_t probe_answered;
} __attribute__((aligned(MR_CACHE_LINE)));

struct mr_kafka_source {
    mr_source base;
    const mr_table *table;
    const mr_message_decoder *decoder;
    mr_kafka_subscription subscription;
    mr_assignment assignment;
    mr_kafka_partitioning partitioning; /* If the assignment relies on it. */
    bool available_now, follows_ends, fail_on_data_loss, reads_committed;
    mr_kafka_settings *native; /* NULL if librdkafka carries the records. */
    mr_kafka_reader *readers;
    uint32_t reader_count;
    _Atomic uint32_t readers_open;
    mr_kafka_outage outage, fetch_trouble, open_transaction;
    _Atomic bool failed;
    mr_error failure;

    /* The opening thread's, then the watcher's. */
    mr_arena arena;
    mr_kafka_client *client;
    mr_kafka_partition **partitions;
    uint32_t partition_count;
    mr_kafka_committer *committer; /* Or NULL. */
    uint32_t listed_count; /* The partitions in all tasks' assignments. `grown_ns` is when their number last rose. */
    int64_t grown_ns;

    pthread_t watcher;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool watching, has_work, closing; /* The last two under the lock. */
};

/* source.c */
mr_source *mr_kafka_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err);
/* The most partitions that one of the table's topics has. Blocks. */
MR_MUST_USE bool mr_kafka_source_partition_count(const mr_input *input, const _Atomic bool *stopping, uint32_t *count,
                                                 mr_error *err);

static inline bool mr_kafka_in_assignment(const mr_kafka_source *source, int32_t partition)
{
    return !source->assignment.count || (uint32_t)partition % source->assignment.count == source->assignment.index;
}

/* partitions.c: finding partitions and their offsets. These block. */
typedef struct {
    mr_kafka_partition_offset *partitions; /* The subscribed ones, sorted. */
    uint32_t count, count_in_any_assignment;
    uint32_t most_partitions;   /* The most partitions that a topic has, in any assignment. */
    const char *troubled_topic; /* A named topic that the broker does not describe, with the reason. */
    mr_kafka_code trouble;
    bool leaderless; /* Some partition has no leader. */
    int32_t broker;  /* A broker that can take further requests. */
} mr_kafka_listing;

mr_kafka_code mr_kafka_list(mr_kafka_source *source, int timeout_ms, mr_arena *arena, mr_kafka_listing *out);
/* Also gives each partition a bookmark with its ids, which takes one more request. */
mr_kafka_code mr_kafka_list_with_ids(mr_kafka_source *source, int timeout_ms, mr_arena *arena, mr_kafka_listing *out);

mr_kafka_partition *mr_kafka_add_partition(mr_kafka_source *source, const mr_kafka_partition_offset *start,
                                           int64_t end);

/* data_loss.c. The first three are an error under failOnDataLoss, and otherwise a warning. The first moves the position
 * into the range. */
MR_MUST_USE bool mr_kafka_check_range(const mr_kafka_source *source, mr_kafka_partition_offset *position, int64_t low,
                                      int64_t high, mr_error *err);
MR_MUST_USE bool mr_kafka_report_deleted(const mr_kafka_source *source, const char *topic, int32_t partition,
                                         mr_error *err);
MR_MUST_USE bool mr_kafka_report_replaced(const mr_kafka_source *source, const mr_kafka_partition_offset *position,
                                          const mr_kafka_ids *was, const mr_kafka_ids *is, mr_error *err);

/* On the watcher's thread. The first stops reading a deleted partition, and the second restarts one whose reader has
 * paused. An error with `is_outage` set asks for a lookup table to be loaded again. */
MR_MUST_USE bool mr_kafka_stop_deleted(mr_kafka_partition *partition, mr_error *err);
MR_MUST_USE bool mr_kafka_recover(mr_kafka_partition *partition, int64_t low, int64_t high, mr_error *err);

/* consumers.c. Gives a new partition to its reader, and starts its fetch, as mr_kafka_fetch_start does. Both block.
 * With the native client, the reader starts and stops fetches itself. */
MR_MUST_USE bool mr_kafka_partition_start(mr_kafka_partition *partition, int64_t offset, int32_t leader_epoch,
                                          mr_error *err);
void mr_kafka_partition_stop(mr_kafka_partition *partition);

/* reader.c */
void mr_kafka_reader_init(mr_kafka_reader *reader, mr_kafka_source *source, mr_loop *loop);
void mr_kafka_reader_take_new_partitions(
    mr_kafka_reader *reader); /* On its worker: takes on the partitions that it was given. */

/* watcher.c */
MR_MUST_USE bool mr_kafka_watcher_start(mr_kafka_source *source, mr_error *err);
void mr_kafka_watcher_stop(mr_kafka_source *source);

/* wakeups.c: how the threads tell each other that there is work. Any thread may call these. */
void mr_kafka_reader_wake(mr_kafka_reader *reader);
void mr_kafka_watcher_wake(mr_kafka_source *source);
/* Has the reader pause if these ids are another topic's, or if a deleted partition `is_back`. */
void mr_kafka_notice_ids(mr_kafka_partition *partition, const mr_kafka_ids *ids, bool is_back);
