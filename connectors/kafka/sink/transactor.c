#include "connectors/kafka/sink/transactor.h"

#include <endian.h>

#include "base/stop.h"
#include "connectors/kafka/event_hubs.h"

enum { STEP_MS = 3000, ABORT_STEP_MS = 5, PAUSE_MS = 100 };

/* Whether the producer and the brokers disagree about its transaction, as a timeout or a broker's crash leaves them. */
static bool is_out_of_step(mr_kafka_code code)
{
    switch (code) {
    case MR_KAFKA_INVALID_TXN_STATE:
    case MR_KAFKA_INVALID_PRODUCER_ID_MAPPING:
    case MR_KAFKA_TRANSACTION_COORDINATOR_FENCED:
    case MR_KAFKA_UNKNOWN_PRODUCER_ID:
    case MR_KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
    case MR_KAFKA_UNKNOWN_SERVER_ERROR:
    case MR_KAFKA_LOCAL_INCONSISTENT:
    case MR_KAFKA_LOCAL_STATE:
        return true;
    default:
        return false;
    }
}

bool mr_transactor_explain(mr_transactor *self, mr_kafka_code code, const char *reason, mr_error *err)
{
    const mr_table *table = self->sink->table;
    self->is_fenced =
        code == MR_KAFKA_LOCAL_FENCED || code == MR_KAFKA_PRODUCER_FENCED || code == MR_KAFKA_INVALID_PRODUCER_EPOCH;
    self->lost_by = self->is_fenced || is_out_of_step(code) ? code : MR_KAFKA_OK;
    if (self->is_fenced) {
        mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "Kafka has fenced this process off %s", self->subject);
        mr_error_cause(err,
                       "Another process runs from a copy of this checkpoint, or this one stood still for too long.");
        return mr_error_hint(err, "Nothing is lost or repeated. If no other process runs, start this one again.");
    }
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "could not write %s in a Kafka transaction", self->subject);
    mr_error_cause(err, "%s.", reason);
    if (self->lost_by) {
        err->is_outage = true;
        return mr_error_hint(err, "Nothing is lost or repeated.");
    }
    if (code == MR_KAFKA_MESSAGE_TOO_LARGE)
        return mr_error_hint(err, "Raise max.message.bytes of the cluster's topics.");
    if (mr_kafka_is_event_hubs(table))
        return mr_error_hint(err, "Event Hubs has transactions only in the Premium and Dedicated tiers.");
    if (code != MR_KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED && code != MR_KAFKA_GROUP_AUTHORIZATION_FAILED &&
        code != MR_KAFKA_TOPIC_AUTHORIZATION_FAILED && code != MR_KAFKA_CLUSTER_AUTHORIZATION_FAILED)
        return false;
    return mr_error_hint(err, "It needs the right to write to the transactional id, and to read as the group, \"%s\".",
                         self->sink->transactional_id);
}

static mr_transaction_outcome fail(mr_transactor *self, mr_kafka_code code, const char *reason, mr_error *err)
{
    mr_transactor_explain(self, code, reason, err);
    return MR_TRANSACTION_FAILED;
}

/* Makes a call of the transaction API until it has an outcome. */
#define ATTEMPT(self, call, err)                                                                                       \
    ({                                                                                                                 \
        mr_transaction_outcome result_;                                                                                \
        while (!classify_result(self, call, &result_, err)) {                                                          \
        }                                                                                                              \
        result_;                                                                                                       \
    })

static bool classify_result(mr_transactor *self, mr_kafka_txn_result answer, mr_transaction_outcome *result,
                            mr_error *err)
{
    *result = MR_TRANSACTION_DONE;
    if (!answer.code)
        return true;
    mr_kafka_code code = answer.code;
    bool is_barred = code == MR_KAFKA_GROUP_AUTHORIZATION_FAILED;
    bool again = answer.is_retriable && !*self->closing;
    char reason[MR_KAFKA_FAILURE_BYTES];
    mr_kafka_code fatal = mr_kafka_producer_fatal_error(self->producer, reason);
    if (fatal)
        *result = fail(self, fatal, reason, err);
    else if (again)
        mr_kafka_outage_report(&self->sink->outage, self->producer, code);
    else if (answer.requires_abort && !is_barred)
        *result = MR_TRANSACTION_ABORTED;
    else
        *result = fail(self, code, answer.text, err);
    return fatal || !again;
}

/* A record with no verdict is a cluster's own, not a user's row. */
static void note_failure(mr_transactor *self, char *row_verdict, mr_kafka_code code)
{
    mr_kafka_blame blame = mr_kafka_blame_for(self->sink, true, code);
    if (row_verdict && (blame == MR_BLAME_MESSAGE || blame == MR_BLAME_BATCH))
        *row_verdict = MR_ROW_SUSPECT;
    if (!self->failure || (blame != MR_BLAME_NOBODY && !self->failure_is_ours))
        self->failure = code;
    self->failure_is_ours |= !row_verdict && blame == MR_BLAME_BATCH;
}

/* Waits for one report, and takes all that have come. False if none did. */
static bool take_reports(mr_transactor *self, int timeout_ms)
{
    bool any = false;
    for (mr_delivery_report report; mr_kafka_next_report(self->producer, any ? 0 : timeout_ms, &report); any = true) {
        self->unreported--;
        if (report.code)
            note_failure(self, report.tag, report.code);
        else if (!report.tag && report.offset < 0) /* A broker need not say where a repeated batch went. */
            note_failure(self, NULL, MR_KAFKA_DUPLICATE_SEQUENCE_NUMBER);
        else if (!report.tag)
            self->record_end = report.offset + 1;
    }
    return any;
}

static void await_report(mr_transactor *self)
{
    if (!take_reports(self, STEP_MS))
        mr_kafka_outage_report(&self->sink->outage, self->producer, MR_KAFKA_LOCAL_TIMED_OUT);
}

/* Whether to offer the record again. */
static bool must_wait(mr_transactor *self, char *row_verdict, mr_kafka_code code)
{
    if (code == MR_KAFKA_LOCAL_QUEUE_FULL && !*self->closing) {
        await_report(self);
        return !self->failure;
    }
    self->unreported += !code;
    if (code)
        note_failure(self, row_verdict, code);
    return false;
}

static void produce(mr_transactor *self, mr_bytes row, char *row_verdict)
{
    mr_arena_reset(&self->scratch);
    mr_kafka_topic *topic =
        mr_kafka_producer_topic(self->producer, mr_arena_string(&self->scratch, mr_field_take(&row)));
    mr_bytes key = mr_field_take(&row), value = mr_field_take(&row), packed = mr_field_take(&row);
    uint64_t numbers[2] = { 0 };
    mr_copy(numbers, packed.data, MR_MIN(packed.size, sizeof numbers));
    mr_header *headers = NULL;
    uint32_t header_count = 0;
    while (row.size) {
        mr_bytes name = mr_field_take(&row), header = mr_field_take(&row);
        MR_ARENA_PUSH(&self->scratch, headers, header_count, (mr_header){ name, header });
    }
    const mr_producer_record record = { key,          value,   (int32_t)le64toh(numbers[0]),
                                        header_count, headers, (int64_t)le64toh(numbers[1]) };
    while (must_wait(self, row_verdict, mr_kafka_produce(topic, &record, row_verdict))) {
    }
}

void mr_transactor_send_rows(mr_transactor *self, mr_txn_rows *batch)
{
    mr_committable_rows rows = batch->rows;
    char *row_verdict = batch->verdicts.data;
    for (mr_bytes row; !self->failure && mr_committable_next(&rows, &row); row_verdict++)
        if (*row_verdict != MR_ROW_REFUSED)
            produce(self, row, row_verdict);
}

void mr_transactor_send_record(mr_transactor *self, mr_kafka_topic *topic, int32_t partition, mr_bytes key,
                               mr_bytes value)
{
    const mr_producer_record record = { key, value, partition };
    while (!self->failure && must_wait(self, NULL, mr_kafka_produce(topic, &record, NULL))) {
    }
}

/* After a failure the library sends nothing more, so the other reports come only with the abort. */
mr_transaction_outcome mr_transactor_flush(mr_transactor *self, mr_error *err)
{
    mr_kafka_flush(self->producer, 0);
    char reason[MR_KAFKA_FAILURE_BYTES];
    mr_kafka_code fatal; /* After a fatal error, some reports may never come. */
    while (!(fatal = mr_kafka_producer_fatal_error(self->producer, reason)) && self->unreported && !self->failure &&
           !*self->closing)
        await_report(self);
    if (fatal)
        return fail(self, fatal, reason, err);
    if (self->unreported && !self->failure)
        return fail(self, self->failure, "The pipeline stopped first", err);
    return self->failure ? MR_TRANSACTION_ABORTED : MR_TRANSACTION_DONE;
}

mr_transaction_outcome mr_transactor_send_offsets(mr_transactor *self, const mr_kafka_partition_offset *offsets,
                                                  uint32_t count, const char *metadata, mr_error *err)
{
    const char *group = self->sink->transactional_id;
    return ATTEMPT(self, mr_kafka_txn_send_offsets(self->producer, group, offsets, count, metadata, STEP_MS), err);
}

static mr_transaction_outcome begin(mr_transactor *self, mr_error *err)
{
    self->failure = MR_KAFKA_OK;
    return ATTEMPT(self, mr_kafka_txn_begin(self->producer), err);
}

/* The library's abort drops what is queued, and then waits until every report has been taken. */
static bool abort_transaction(mr_transactor *self, mr_error *err)
{
    for (bool may_pass = true; may_pass && self->unreported && !*self->closing;) {
        may_pass = mr_kafka_txn_abort(self->producer, ABORT_STEP_MS).is_retriable;
        take_reports(self, 0);
    }
    if (*self->closing)
        return mr_transactor_explain(self, self->failure, "The transaction was aborted", err);
    if (ATTEMPT(self, mr_kafka_txn_abort(self->producer, STEP_MS), err) == MR_TRANSACTION_FAILED)
        return false;
    return (!self->failure_is_ours && mr_kafka_blame_for(self->sink, true, self->failure) != MR_BLAME_SETUP) ||
           mr_transactor_explain(self, self->failure, mr_kafka_code_text(self->failure), err);
}

typedef struct {
    mr_bytes row;
    char *verdict;
} suspect;

static bool refuse(mr_transactor *self, const mr_txn_rows *batch, suspect culprit, mr_error *err)
{
    if (!batch->sink)
        return mr_transactor_explain(self, self->failure, mr_kafka_code_text(self->failure), err);
    *culprit.verdict = MR_ROW_REFUSED;
    mr_field_take(&culprit.row);
    mr_bytes key = mr_field_take(&culprit.row), value = mr_field_take(&culprit.row);
    mr_kafka_explain_refusal(batch->sink->table, key, value, self->failure, err);
    return self->job.refuse(self->job.context, batch->sink->table, value, err);
}

/* For a transaction that failed through no row's fault. The first such failure is retried at once: a refused row leaves
 * a gap in its partition's sequence numbers, and the next transaction fails on that gap and so resets them. */
static void pause_before_retry(mr_transactor *self, uint32_t *failures)
{
    if (++*failures == 1)
        return;
    if (self->failure)
        mr_kafka_outage_report(&self->sink->outage, self->producer, self->failure);
    mr_sleep_unless(self->closing, PAUSE_MS);
}

static bool is_a_rows_fault(const mr_transactor *self)
{
    return mr_kafka_blame_for(self->sink, true, self->failure) != MR_BLAME_NOBODY;
}

static bool send_and_abort(mr_transactor *self, const suspect *suspects, size_t count, mr_error *err)
{
    if (begin(self, err) == MR_TRANSACTION_FAILED)
        return false;
    for (size_t i = 0; i < count && !self->failure; i++)
        produce(self, suspects[i].row, suspects[i].verdict);
    return mr_transactor_flush(self, err) != MR_TRANSACTION_FAILED && abort_transaction(self, err);
}

/* A broker refuses a whole batch for one message. So suspects are tried in transactions that are aborted, in halves
 * until that message travels alone. */
static bool bisect(mr_transactor *self, const mr_txn_rows *batch, const suspect *suspects, size_t count, mr_error *err)
{
    uint32_t failures = 0;
    bool tried;
    while ((tried = send_and_abort(self, suspects, count, err)) && self->failure && !is_a_rows_fault(self))
        pause_before_retry(self, &failures);
    for (size_t i = 0; i < count; i++)
        *suspects[i].verdict = MR_ROW_GOOD;
    if (!tried || !self->failure)
        return tried;
    if (count == 1)
        return refuse(self, batch, *suspects, err);
    return bisect(self, batch, suspects, count / 2, err) &&
           bisect(self, batch, suspects + count / 2, count - count / 2, err);
}

static bool reject_bad_rows(mr_transactor *self, mr_txn_rows *batch, mr_error *err)
{
    if (!batch->verdicts.size || !memchr(batch->verdicts.data, MR_ROW_SUSPECT, batch->verdicts.size))
        return true;
    mr_buf suspects = { 0 };
    mr_committable_rows rows = batch->rows;
    char *row_verdict = batch->verdicts.data;
    for (mr_bytes row; mr_committable_next(&rows, &row); row_verdict++)
        if (*row_verdict == MR_ROW_SUSPECT)
            mr_buf_append(&suspects, &(suspect){ row, row_verdict }, sizeof(suspect));
    bool ok = bisect(self, batch, (const suspect *)suspects.data, suspects.size / sizeof(suspect), err);
    mr_buf_free(&suspects);
    return ok;
}

bool mr_transactor_run(mr_transactor *self, mr_txn_rows *batches, size_t batch_count,
                       mr_transaction_outcome (*fill)(void *context, mr_error *err), void *context, mr_error *err)
{
    for (uint32_t failures = 0;;) {
        for (size_t i = 0; i < batch_count; i++)
            if (!reject_bad_rows(self, &batches[i], err))
                return false;
        mr_transaction_outcome result = begin(self, err);
        if (result == MR_TRANSACTION_DONE)
            result = fill(context, err);
        if (result == MR_TRANSACTION_DONE)
            result = ATTEMPT(self, mr_kafka_txn_commit(self->producer, STEP_MS), err);
        if (result == MR_TRANSACTION_DONE)
            mr_kafka_outage_end(&self->sink->outage, self->producer);
        if (result != MR_TRANSACTION_ABORTED)
            return result == MR_TRANSACTION_DONE;
        if (!abort_transaction(self, err))
            return false;
        if (is_a_rows_fault(self))
            failures = 0;
        else
            pause_before_retry(self, &failures);
    }
}

bool mr_transactor_take_over(mr_transactor *self, mr_error *err)
{
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(self->producer, self->sink->stopping);
    for (mr_kafka_txn_result answer; (answer = mr_kafka_txn_init(self->producer, attempts.timeout_ms)).code;) {
        if (!answer.is_retriable)
            return mr_transactor_explain(self, answer.code, answer.text, err);
        if (!mr_kafka_try_again(&attempts, answer.code, err))
            return mr_error_hint(err, "Check that the cluster has transactions: on fewer than three brokers they need "
                                      "transaction.state.log.replication.factor lowered.");
    }
    return true;
}

bool mr_transactor_replace_producer(mr_transactor *self, mr_error *err)
{
    mr_transactor_close(self);
    *self = (mr_transactor){ mr_kafka_sink_connect(self->sink, 0, err), self->sink, self->subject, self->closing,
                             self->job };
    return self->producer && ATTEMPT(self, mr_kafka_txn_init(self->producer, STEP_MS), err) != MR_TRANSACTION_FAILED;
}

void mr_transactor_close(mr_transactor *self)
{
    mr_kafka_client_close(self->producer);
    mr_arena_free(&self->scratch);
}
