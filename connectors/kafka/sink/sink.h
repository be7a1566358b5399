/* connectors/kafka/sink/sink.h: the parts of a Kafka sink. Each worker's writer has a producer of its own. With
 * librdkafka it also has an outbox:
 *
 *   write ─► outbox ─► poll hands over what has piled up ─► producer ─► broker
 *               ▲────────────── poll takes in the delivery reports ◄────┘
 *
 * Calls go one way, and every file may use producer_setup.c and refusals.c:
 *
 *   sink.c ─► native_writer.c                               at least once
 *        ├──► librdkafka_writer.c ─► delivery.c             at least once, with librdkafka
 *        └──► transactions.c ─► transactor.c, txn_rows.c    exactly once
 *                         └───► generation.c */
#pragma once

#include <pthread.h>

#include "connectors/kafka/control.h"
#include "connectors/kafka/native/settings.h"
#include "connectors/kafka/sink/outbox.h"

typedef struct {
    mr_sink base;
    const mr_table *table;
    const mr_message_encoder *encoder;
    const char *topic;            /* NULL when each row names its own. */
    const char *transactional_id; /* Or NULL. */
    mr_loop **loops;
    const int *cpus;
    uint32_t worker_count;
    int64_t batch_bytes_max; /* What the topic accepts, or 0 if that is no concern. */
    const _Atomic bool *stopping;
    mr_kafka_client *_Atomic spare; /* The producer that opened the sink, for worker 0. */
    mr_kafka_outage outage;
    mr_kafka_settings *native; /* NULL if librdkafka carries the rows. */
} mr_kafka_sink;

struct mr_outgoing_topic {
    mr_bytes name;          /* Terminated. */
    mr_kafka_topic *handle; /* The current producer's, or NULL until it is needed. */
    mr_outgoing_topic *next;
};

/* A thread that closes a broken producer and opens another, both of which block. */
typedef struct {
    pthread_t thread;
    bool has_run;            /* The thread has yet to be joined. */
    mr_kafka_client *client; /* The old producer, and then the new one or NULL. */
    mr_error error;
    _Atomic bool is_done;
} mr_producer_replacement;

typedef struct {
    mr_writer base;
    mr_kafka_sink *sink;
    uint32_t worker;
    mr_loop *loop;
    mr_kafka_client *client; /* NULL while it is being replaced. */
    mr_producer_replacement replacement;
    _Atomic bool has_events;
    size_t message_bytes_max;

    mr_arena arena;
    mr_outgoing_topic *topics, *last_topic;
    void *topic_tree; /* For tsearch. */
    uint32_t topic_count;

    mr_outbox outbox;
    mr_outgoing *unsent; /* No message before this one is WAITING. NULL if none is. */
    uint32_t in_flight;
    int64_t handed_ns, progress_ns;
    const mr_outgoing *timed; /* In flight since timed_ns. */
    int64_t timed_ns, round_trip_ns;

    bool must_resend, stalled;
    int64_t resend_ns;
    uint32_t window; /* After a batch was refused: how many messages may be in flight. Otherwise 0. */
    mr_error failure;
} mr_kafka_writer;

/* As mr_producer_record has it. */
static inline int64_t mr_kafka_timestamp_ms(const mr_message *message)
{
    return message->timestamp_type >= 0 ? message->timestamp_us / MR_US_PER_MS : 0;
}

/* sink.c */
mr_sink *mr_kafka_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);

/* producer_setup.c */
mr_kafka_client *mr_kafka_sink_connect(const mr_kafka_sink *sink, uint32_t worker, mr_error *err); /* Does not wait. */
MR_MUST_USE bool mr_kafka_sink_describe_topic(mr_kafka_sink *sink,
                                              mr_error *err); /* May leave a producer in `spare`. */
MR_MUST_USE bool mr_kafka_sink_await_topic(const mr_kafka_sink *sink, mr_kafka_client *client, int32_t *broker,
                                           mr_error *err); /* Gives a broker's id. */
/* After mr_kafka_sink_describe_topic. */
MR_MUST_USE bool mr_kafka_sink_choose_client(mr_kafka_sink *sink, mr_error *err);
size_t mr_kafka_writer_budget(const mr_kafka_sink *sink); /* The unacknowledged bytes that one writer may hold. */
size_t mr_kafka_message_bytes_max(const mr_kafka_client *producer);

/* transactions.c */
mr_sink *mr_kafka_transactions_open(const mr_output *output, const mr_connector_env *env, mr_error *err);

/* refusals.c: which rows cannot be written, and whose fault a failure is. */
typedef enum { MR_BLAME_NOBODY, MR_BLAME_MESSAGE, MR_BLAME_BATCH, MR_BLAME_SETUP } mr_kafka_blame;

mr_kafka_blame mr_kafka_blame_for(const mr_kafka_sink *sink, bool has_partition, mr_kafka_code code);
void mr_kafka_explain_refusal(const mr_table *table, mr_bytes key, mr_bytes value, mr_kafka_code code, mr_error *why);
/* `then` ends the message's first line. Returns false. */
bool mr_kafka_explain_write_failure(const mr_table *table, const char *topic, mr_kafka_code code, const char *then,
                                    mr_error *err);
MR_MUST_USE bool mr_kafka_check_message(const mr_table *table, const mr_message *message, size_t bytes_max,
                                        mr_error *err);
MR_MUST_USE bool mr_kafka_check_row_topic(const mr_table *table, mr_bytes name, mr_error *err);
MR_MUST_USE bool mr_kafka_check_new_topic(const mr_table *table, mr_bytes name, uint32_t topic_count, mr_error *err);
bool mr_kafka_refuse_producer(const mr_table *table, const char *reason, mr_error *err); /* Gives false. */
void mr_kafka_warn_of_new_producer(const mr_table *table, mr_kafka_code code);

/* native_writer.c */
mr_writer *mr_kafka_native_writer_open(mr_kafka_sink *sink, uint32_t worker);

/* librdkafka_writer.c: taking rows, and when to send them. */
mr_writer *mr_kafka_writer_open(mr_kafka_sink *sink, mr_kafka_client *client, uint32_t worker);

/* delivery.c: sending, and what becomes of what was sent. These set `failure` if the pipeline must stop. */
void mr_kafka_attach_producer(mr_kafka_writer *writer, mr_kafka_client *client);
void mr_kafka_close_producer(mr_kafka_writer *writer); /* Blocks. */
void mr_kafka_send(mr_kafka_writer *writer, uint32_t count_max);
void mr_kafka_take_reports(mr_kafka_writer *writer, int64_t now_ns);
void mr_kafka_prepare_resend(mr_kafka_writer *writer); /* Once nothing is in flight. */
