/* connectors/kafka/sink/transactor.h: a producer that sends one transaction at a time, and retries it until it commits.
 * Every call blocks, through any outage, until `closing` is set. Threads: one at a time. */
#pragma once

#include "connectors/kafka/sink/txn_rows.h"

typedef enum { MR_TRANSACTION_DONE, MR_TRANSACTION_ABORTED, MR_TRANSACTION_FAILED } mr_transaction_outcome;

/* The owner sets the first five fields. */
typedef struct {
    mr_kafka_client *producer;
    mr_kafka_sink *sink; /* The sink that the producer was connected for. */
    const char *subject; /* What it writes, for messages. */
    const _Atomic bool *closing;
    mr_job_link job;

    bool is_fenced;
    mr_kafka_code
        /* The error that made the producer unusable, if a new producer could go on. Its last commit is in doubt. */
        lost_by;
    int64_t record_end; /* The offset after the last record of mr_transactor_send_record that was delivered. */
    size_t unreported;
    mr_kafka_code failure;
    bool failure_is_ours;
    mr_arena scratch;
} mr_transactor;

/* Fences whoever had its transactional id, and settles their open transaction. */
MR_MUST_USE bool mr_transactor_take_over(mr_transactor *self, mr_error *err);
/* As mr_transactor_take_over, with a new producer. Call it once `lost_by` is set. It retries through an outage. */
MR_MUST_USE bool mr_transactor_replace_producer(mr_transactor *self, mr_error *err);
void mr_transactor_close(mr_transactor *self); /* With its producer, if it has one. */

/* Runs one transaction. `fill` is called in each attempt: it sends the rows and any other records, and ends with a
 * flush. */
MR_MUST_USE bool mr_transactor_run(mr_transactor *self, mr_txn_rows *batches, size_t batch_count,
                                   mr_transaction_outcome (*fill)(void *context, mr_error *err), void *context,
                                   mr_error *err);
void mr_transactor_send_rows(mr_transactor *self, mr_txn_rows *batch);
void mr_transactor_send_record(mr_transactor *self, mr_kafka_topic *topic, int32_t partition, mr_bytes key,
                               mr_bytes value);
mr_transaction_outcome mr_transactor_flush(mr_transactor *self, mr_error *err);
/* Adds offsets to the transaction, for the group whose name is the transactional id. */
mr_transaction_outcome mr_transactor_send_offsets(mr_transactor *self, const mr_kafka_partition_offset *offsets,
                                                  uint32_t count, const char *metadata, mr_error *err);

/* Returns false. */
bool mr_transactor_explain(mr_transactor *self, mr_kafka_code code, const char *reason, mr_error *err);
