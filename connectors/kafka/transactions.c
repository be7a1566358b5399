/* A sink with 'delivery' = 'exactly-once': sends each parcel of a journal in one transaction. Where those take
 * longer than epochs, the parcels that have piled up share one.
 *
 * The transaction also commits the parcel's number, as an offset of a consumer group, so a restart can tell whether the
 * last parcel went through. The group and the producer are named after the journal, so a restart fences the run before.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/log.h"
#include "connectors/journal/journal.h"
#include "connectors/kafka/cloud.h"
#include "connectors/kafka/sink.h"
#include "connectors/kafka/subscription.h"

enum { STEP_MS = 3000, PAUSE_US = 100 * 1000 };

typedef enum { GOOD, SUSPECT, REFUSED } standing;
typedef enum { DONE, ABORTED, FAILED } outcome;

typedef struct {
    mr_journal journal;
    mr_kafka_sink sink;
    char *name;
    mr_kafka_client *producer;
    size_t message_bytes_max;
    int64_t published; /* The number that Kafka was last seen to have. */
    /* For the parcel under way: */
    mr_buf standings;
    size_t unreported;
    rd_kafka_resp_err_t failure;
    mr_arena scratch;
} publisher;

/* A row is the fields: topic, key, value, (partition, time in ms), and each header's name and value. */
static bool encode(mr_journal *journal, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    const publisher *self = (publisher *)journal;
    mr_message message;
    if (!mr_message_encode(self->sink.encoder, row, scratch, &message, err) ||
        !mr_kafka_check_message(self->sink.table, &message, self->message_bytes_max, err) ||
        (!self->sink.topic && !mr_kafka_check_row_topic(self->sink.table, message.topic, err)))
        return false;
    const uint64_t numbers[] = { htole64(message.partition),
                                 htole64(message.timestamp_type >= 0 ? message.timestamp_us / MR_US_PER_MS : 0) };
    mr_field_put(out, self->sink.topic ? mr_bytes_of(self->sink.topic) : message.topic);
    mr_field_put(out, message.key);
    mr_field_put(out, message.value);
    mr_field_put(out, (mr_bytes){ (const char *)numbers, sizeof numbers });
    for (size_t i = 0; i < message.header_count; i++) {
        mr_field_put(out, message.headers[i].name);
        mr_field_put(out, message.headers[i].value);
    }
    return true;
}

static outcome explain(publisher *self, rd_kafka_resp_err_t code, const char *reason, mr_error *err)
{
    const mr_table *table = self->sink.table;
    if (code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
        code == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH) {
        mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "Kafka has fenced this process off table \"%s\"",
                     table->name);
        mr_error_cause(err,
                       "Another process runs from a copy of this checkpoint, or this one stood still for too long.");
        mr_error_hint(err, "Nothing is lost or repeated. If no other process runs, start this one again.");
        return FAILED;
    }
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "could not write table \"%s\" in a Kafka transaction",
                 table->name);
    mr_error_cause(err, "%s.", reason);
    if (mr_kafka_is_event_hubs(table))
        mr_error_hint(err, "Event Hubs has transactions only in the Premium and Dedicated tiers.");
    else
        mr_error_hint(err, "It needs the right to write to the transactional id, and to read as the group, \"%s\".",
                      self->name);
    return FAILED;
}

/* Makes a call of the transaction API until it has an outcome. */
#define ATTEMPT(self, call, err)                                                                                       \
    ({                                                                                                                 \
        outcome result_;                                                                                               \
        while (!judge(self, call, &result_, err)) {                                                                    \
        }                                                                                                              \
        result_;                                                                                                       \
    })

static bool judge(publisher *self, rd_kafka_error_t *error, outcome *result, mr_error *err)
{
    *result = DONE;
    if (!error)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    bool is_barred = code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    bool again = rd_kafka_error_is_retriable(error) && !self->journal.closing;
    char reason[256];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(self->producer->handle, reason, sizeof reason);
    if (fatal)
        *result = explain(self, fatal, reason, err);
    else if (again)
        mr_kafka_outage_report(&self->sink.outage, self->producer, code);
    else if (rd_kafka_error_txn_requires_abort(error) && !is_barred)
        *result = ABORTED;
    else
        *result = explain(self, code, rd_kafka_error_string(error), err);
    rd_kafka_error_destroy(error);
    return fatal || !again;
}

static void note_failure(publisher *self, char *row_standing, rd_kafka_resp_err_t code)
{
    mr_kafka_blame blame = mr_kafka_blame_for(&self->sink, true, code);
    if (blame == MR_BLAME_MESSAGE || blame == MR_BLAME_BATCH)
        *row_standing = SUSPECT;
    if (!self->failure || blame != MR_BLAME_NOBODY)
        self->failure = code;
}

static void take_reports(publisher *self)
{
    rd_kafka_event_t *report = mr_kafka_client_wait(self->producer, STEP_MS);
    if (!report) {
        mr_kafka_outage_report(&self->sink.outage, self->producer, RD_KAFKA_RESP_ERR__TIMED_OUT);
        return;
    }
    for (const rd_kafka_message_t *result; (result = rd_kafka_event_message_next(report)); self->unreported--)
        if (result->err)
            note_failure(self, result->_private, result->err);
    rd_kafka_event_destroy(report);
}

static const char *take_topic(publisher *self, mr_bytes *row)
{
    mr_arena_reset(&self->scratch);
    return mr_arena_string(&self->scratch, mr_field_take(row));
}

static void produce(publisher *self, mr_bytes row, char *row_standing)
{
    const char *topic = take_topic(self, &row);
    mr_bytes key = mr_field_take(&row), value = mr_field_take(&row), packed = mr_field_take(&row);
    uint64_t numbers[2] = { 0 };
    mr_copy(numbers, packed.data, MR_MIN(packed.size, sizeof numbers));
    rd_kafka_headers_t *headers = row.size ? rd_kafka_headers_new(1) : NULL;
    while (row.size) {
        mr_bytes name = mr_field_take(&row), header = mr_field_take(&row);
        rd_kafka_header_add(headers, name.data, (ssize_t)name.size, header.data, (ssize_t)header.size);
    }
    rd_kafka_resp_err_t code;
    while ((code = rd_kafka_producev(
                self->producer->handle, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_KEY(key.data, key.size),
                RD_KAFKA_V_VALUE((void *)value.data, value.size), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                RD_KAFKA_V_PARTITION((int32_t)le64toh(numbers[0])), RD_KAFKA_V_TIMESTAMP((int64_t)le64toh(numbers[1])),
                RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(row_standing), RD_KAFKA_V_END)) ==
               RD_KAFKA_RESP_ERR__QUEUE_FULL &&
           !self->journal.closing)
        take_reports(self);
    self->unreported += !code;
    if (code)
        note_failure(self, row_standing, code);
    if (code && headers)
        rd_kafka_headers_destroy(headers);
}

static outcome flush(publisher *self, mr_error *err)
{
    rd_kafka_flush(self->producer->handle, 0); /* Ends the lingering. */
    while (self->unreported && !self->journal.closing)
        take_reports(self);
    char reason[256];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(self->producer->handle, reason, sizeof reason);
    if (fatal)
        return explain(self, fatal, reason, err);
    if (self->unreported || mr_kafka_blame_for(&self->sink, true, self->failure) == MR_BLAME_SETUP)
        return explain(self, self->failure, rd_kafka_err2str(self->failure), err);
    return self->failure ? ABORTED : DONE;
}

static outcome begin(publisher *self, mr_error *err)
{
    self->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    return ATTEMPT(self, rd_kafka_begin_transaction(self->producer->handle), err);
}

static bool abort_transaction(publisher *self, mr_error *err)
{
    return ATTEMPT(self, rd_kafka_abort_transaction(self->producer->handle, STEP_MS), err) != FAILED;
}

/* A broker refuses a whole batch for one message, so each suspect is tried alone, in a transaction that is aborted. */
static bool sift(publisher *self, const mr_parcel *parcel, mr_error *err)
{
    mr_parcel_rows rows = parcel->rows;
    char *row_standing = self->standings.data;
    for (mr_bytes row; mr_parcel_next(&rows, &row); row_standing++) {
        if (*row_standing != SUSPECT)
            continue;
        *row_standing = GOOD;
        if (begin(self, err) == FAILED)
            return false;
        produce(self, row, row_standing);
        if (flush(self, err) == FAILED || !abort_transaction(self, err))
            return false;
        if (*row_standing == GOOD)
            continue;
        *row_standing = REFUSED;
        mr_field_take(&row);
        mr_bytes key = mr_field_take(&row), value = mr_field_take(&row);
        mr_error why;
        mr_kafka_explain_refusal(self->sink.table, key, value, self->failure, &why);
        self->journal.job.refuse(self->journal.job.context, self->sink.table, value, &why);
    }
    return true;
}

/* The metadata of its offset. Two copies of a checkpoint give one number to different parcels. */
static char *fingerprint_of(const mr_parcel *parcel)
{
    return mr_format("%016" PRIx64, (uint64_t)XXH3_64bits(parcel->mapped.data, parcel->mapped.size));
}

/* The first partition of each topic that its rows go to. */
static rd_kafka_topic_partition_list_t *topics_of(publisher *self, const mr_parcel *parcel)
{
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    mr_parcel_rows rows = parcel->rows;
    const char *row_standing = self->standings.data;
    for (mr_bytes row; mr_parcel_next(&rows, &row); row_standing++) {
        const char *topic = take_topic(self, &row);
        if (*row_standing != REFUSED && !rd_kafka_topic_partition_list_find(topics, topic, 0))
            rd_kafka_topic_partition_list_add(topics, topic, 0);
    }
    return topics;
}

static outcome record_number(publisher *self, const mr_parcel *parcel, mr_error *err)
{
    rd_kafka_topic_partition_list_t *offsets = topics_of(self, parcel);
    for (rd_kafka_topic_partition_t *entry = offsets->elems; entry < offsets->elems + offsets->cnt; entry++) {
        entry->offset = parcel->number;
        entry->metadata = fingerprint_of(parcel);
        entry->metadata_size = strlen(entry->metadata);
    }
    rd_kafka_consumer_group_metadata_t *group = rd_kafka_consumer_group_metadata_new(self->name);
    outcome result =
        ATTEMPT(self, rd_kafka_send_offsets_to_transaction(self->producer->handle, offsets, group, STEP_MS), err);
    rd_kafka_consumer_group_metadata_destroy(group);
    rd_kafka_topic_partition_list_destroy(offsets);
    return result;
}

static outcome send_all(publisher *self, const mr_parcel *parcel, mr_error *err)
{
    outcome result = begin(self, err);
    mr_parcel_rows rows = parcel->rows;
    bool has_sent = false;
    char *row_standing = self->standings.data;
    for (mr_bytes row; result == DONE && !self->failure && mr_parcel_next(&rows, &row); row_standing++)
        if (*row_standing != REFUSED) {
            produce(self, row, row_standing);
            has_sent = true;
        }
    result = result == DONE ? flush(self, err) : result;
    result = result == DONE && has_sent ? record_number(self, parcel, err) : result;
    result = result == DONE ? ATTEMPT(self, rd_kafka_commit_transaction(self->producer->handle, STEP_MS), err) : result;
    self->journal.merges |= result == DONE && has_sent; /* All that follow are new to Kafka. */
    return result;
}

/* The highest number that any of the parcel's topics has. INT64_MAX if its own number went to another parcel. */
static bool ask_published(publisher *self, const mr_parcel *parcel, int64_t *number, mr_error *err)
{
    const mr_kafka_default defaults[] = { { "isolation.level", "read_committed" }, { "group.id", self->name }, { 0 } };
    mr_kafka_client *client =
        mr_kafka_client_open(self->sink.table, RD_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
    if (!client)
        return false;
    rd_kafka_topic_partition_list_t *offsets = topics_of(self, parcel);
    char *own = fingerprint_of(parcel);
    rd_kafka_resp_err_t code;
    for (;; usleep(PAUSE_US)) {
        code = rd_kafka_committed(client->handle, offsets, STEP_MS);
        for (int i = 0; !code && i < offsets->cnt; i++) {
            const rd_kafka_topic_partition_t *found = &offsets->elems[i];
            bool is_other = found->offset == parcel->number &&
                            !mr_bytes_equal((mr_bytes){ found->metadata, found->metadata_size }, mr_bytes_of(own));
            *number = is_other ? INT64_MAX : MR_MAX(*number, found->offset);
            code = found->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? code : found->err;
        }
        if (!code || self->journal.closing || code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
            break;
    }
    rd_kafka_topic_partition_list_destroy(offsets);
    mr_kafka_client_close(client);
    free(own);
    return !code || explain(self, code, rd_kafka_err2str(code), err) == DONE;
}

static bool refuse_old_copy(const mr_table *table, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "table \"%s\" already has output that this checkpoint lacks",
                 table->name);
    mr_error_cause(err, "The checkpoint is an older copy of one that has gone on.");
    return mr_error_hint(err, "Run from the newer one, or start over with `millrace state DIR rewind`.");
}

static bool publish(mr_journal *journal, const mr_parcel *parcel, mr_error *err)
{
    publisher *self = (publisher *)journal;
    self->standings.size = 0;
    mr_parcel_rows rows = parcel->rows;
    for (mr_bytes row; mr_parcel_next(&rows, &row);)
        mr_buf_byte(&self->standings, GOOD);
    if (!journal->merges && self->published <= parcel->number && !ask_published(self, parcel, &self->published, err))
        return false;
    if (self->published >= parcel->number)
        return self->published <= parcel->last_recovered || refuse_old_copy(self->sink.table, err);
    outcome result;
    for (; (result = send_all(self, parcel, err)) == ABORTED; usleep(PAUSE_US)) {
        if (self->failure && mr_kafka_blame_for(&self->sink, true, self->failure) == MR_BLAME_NOBODY)
            mr_kafka_outage_report(&self->sink.outage, self->producer, self->failure);
        if (!abort_transaction(self, err) || !sift(self, parcel, err))
            return false;
    }
    mr_kafka_outage_end(&self->sink.outage, self->producer);
    return result == DONE;
}

static void release(mr_journal *journal)
{
    publisher *self = (publisher *)journal;
    mr_kafka_client_close(self->sink.spare);
    if (self->producer)
        rd_kafka_purge(self->producer->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    for (rd_kafka_event_t *report; self->producer && (report = mr_kafka_client_poll(self->producer));)
        rd_kafka_event_destroy(report);
    mr_kafka_client_close(self->producer);
    mr_buf_free(&self->standings);
    mr_arena_free(&self->scratch);
    free(self->name);
    free(self);
}

static bool take_over(publisher *self, mr_error *err)
{
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(self->producer, self->sink.stopping);
    for (rd_kafka_error_t *error; (error = rd_kafka_init_transactions(self->producer->handle, attempts.timeout_ms));) {
        rd_kafka_resp_err_t code = rd_kafka_error_code(error);
        bool again =
            rd_kafka_error_is_retriable(error) || explain(self, code, rd_kafka_error_string(error), err) == DONE;
        rd_kafka_error_destroy(error);
        if (!again)
            return false;
        if (!mr_kafka_try_again(&attempts, code, err))
            return mr_error_hint(err, "Check that the cluster has transactions: on fewer than three brokers they need "
                                      "transaction.state.log.replication.factor lowered.");
    }
    return true;
}

static bool connect_producer(publisher *self, mr_error *err)
{
    const mr_table *table = self->sink.table;
    self->name = mr_format("%s-%s", mr_option_text(table, "kafka.transactional.id", "millrace"), self->journal.id);
    self->sink.transactional_id = self->name;
    if (!mr_kafka_sink_reach(&self->sink, err))
        return false;
    self->producer = atomic_exchange(&self->sink.spare, NULL);
    if (!self->producer && !(self->producer = mr_kafka_sink_connect(&self->sink, 0, err)))
        return false;
    int64_t limit = mr_kafka_conf_int(rd_kafka_conf(self->producer->handle), "message.max.bytes");
    self->message_bytes_max = (size_t)MR_MIN(limit, MR_RECORD_BYTES_MAX);
    return take_over(self, err);
}

mr_sink *mr_kafka_transactions_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_table *table = output->table;
    if (env->streaming && !env->checkpoint) {
        mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, "delivery"),
                     "exactly-once delivery needs a checkpoint");
        mr_error_hint(err, "Pass --checkpoint DIR.");
        return NULL;
    }
    publisher *self = MR_NEW(publisher);
    self->journal = (mr_journal){ .encode = encode, .publish = publish, .release = release };
    self->sink = (mr_kafka_sink){ .table = table,
                                  .encoder = output->connector_data,
                                  .topic = mr_option_text(table, "topic", NULL),
                                  .stopping = env->stopping };
    self->journal.merges = !env->resuming;
    if (!mr_journal_open(&self->journal, env, err))
        return NULL;
    if (connect_producer(self, err))
        return mr_journal_start(&self->journal, err);
    self->journal.sink.close(&self->journal.sink);
    return NULL;
}
