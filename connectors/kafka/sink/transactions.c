/* A sink with 'delivery' = 'exactly-once': sends each committable of a two-phase sink in one transaction. Where those
 * take longer than epochs, the committables that have piled up share one.
 *
 * The transaction also commits the committable's number, as an offset of a consumer group, so a restart can tell
 * whether the last committable went through. The group and the producer are named after the two-phase sink, so a
 * restart fences the run before.
 *
 * A transaction that times out costs the producer too. The sink then does what a restart would, unless a newer process
 * has taken it over.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/stop.h"
#include "connectors/kafka/control.h"
#include "connectors/kafka/sink/generation.h"
#include "connectors/kafka/sink/transactor.h"
#include "connectors/two_phase/sink.h"

enum { STEP_MS = 3000, PAUSE_MS = 100 };
enum { ASSUMED_RETENTION_MINUTES = 24 * 60 }; /* The shortest default that Kafka has had. */

typedef struct {
    mr_two_phase_sink two_phase;
    mr_kafka_sink sink;
    mr_transactor transactor;
    char *name, *subject;
    size_t message_bytes_max;
    int64_t generation;
    int64_t sent;                      /* The last number that this process has sent. */
    int64_t published;                 /* The number that Kafka was last seen to have. */
    const mr_committable *committable; /* Under way. */
    mr_txn_rows rows;
    bool may_repeat; /* The user accepts that for a committable that Kafka has forgotten. */
    bool has_sent;   /* Not all of its rows were refused. */
} publisher;

static bool encode(mr_two_phase_sink *two_phase, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    const publisher *self = (publisher *)two_phase;
    return mr_txn_rows_encode(&self->sink, self->message_bytes_max, row, scratch, out, err);
}

/* The fingerprint is stored as the metadata of the committable's offset, because two copies of a checkpoint can give
 * the same number to different committables. */
static char *fingerprint_of(const mr_committable *committable, mr_arena *arena)
{
    return mr_arena_format(arena, "%016" PRIx64,
                           (uint64_t)XXH3_64bits(committable->mapped.data, committable->mapped.size));
}

static mr_transaction_outcome fill(void *context, mr_error *err)
{
    publisher *self = context;
    mr_transactor_send_rows(&self->transactor, &self->rows);
    mr_transaction_outcome result = mr_transactor_flush(&self->transactor, err);
    mr_arena arena = { 0 };
    uint32_t count;
    const mr_kafka_partition_offset *offsets =
        mr_txn_rows_topics(&self->rows, self->committable->number, &arena, &count);
    self->has_sent = count > 0;
    if (result == MR_TRANSACTION_DONE && self->has_sent)
        result = mr_transactor_send_offsets(&self->transactor, offsets, count,
                                            fingerprint_of(self->committable, &arena), err);
    mr_arena_free(&arena);
    return result;
}

/* The highest number that any of the committable's topics has. INT64_MAX if its own number went to another committable.
 * A number that the user has set has no fingerprint. */
static bool ask_published(publisher *self, const mr_committable *committable, int64_t *number, mr_error *err)
{
    const mr_kafka_default defaults[] = { { "isolation.level", "read_committed", true },
                                          { "group.id", self->name, true },
                                          { 0 } };
    mr_kafka_client *client =
        mr_kafka_client_open(self->sink.table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
    if (!client)
        return false;
    mr_arena arena = { 0 };
    uint32_t count;
    const mr_kafka_partition_offset *topics = mr_txn_rows_topics(&self->rows, MR_KAFKA_LATEST, &arena, &count);
    mr_kafka_committed *found = MR_ARENA_ARRAY(&arena, mr_kafka_committed, count);
    mr_kafka_code code = MR_KAFKA_OK;
    while (count && (code = mr_kafka_fetch_committed(client, topics, count, STEP_MS, &arena, found)) &&
           !self->two_phase.closing && code != MR_KAFKA_GROUP_AUTHORIZATION_FAILED)
        mr_sleep_unless(&self->two_phase.closing, PAUSE_MS);
    mr_bytes own = mr_bytes_of(fingerprint_of(committable, &arena));
    for (uint32_t i = 0; !code && i < count; i++) {
        bool is_other =
            found[i].offset == committable->number && found[i].metadata.size && !mr_bytes_equal(found[i].metadata, own);
        *number = is_other ? INT64_MAX : MR_MAX(*number, found[i].offset);
    }
    mr_kafka_client_close(client);
    mr_arena_free(&arena);
    return !code || mr_transactor_explain(&self->transactor, code, mr_kafka_code_text(code), err);
}

/* Whether Kafka would still have a number that was committed at any time since the committable was sealed. */
static bool is_within_retention(publisher *self, const mr_committable *committable)
{
    char text[MR_KAFKA_SETTING_BYTES];
    int64_t minutes = mr_kafka_broker_setting(self->transactor.producer, "offsets.retention.minutes", text)
                          ? strtoll(text, NULL, 10)
                          : ASSUMED_RETENTION_MINUTES;
    struct stat file;
    return stat(committable->path, &file) == 0 && (time(NULL) - file.st_mtime) / 60 < minutes;
}

/* Decides whether to send a committable that an earlier run may have published, when the group has no offset at all. A
 * sink with one fixed topic must have committed the previous number there, so in that case Kafka has lost the
 * offset. */
static bool check_never_published(publisher *self, const mr_committable *committable, mr_error *err)
{
    if (self->may_repeat || ((committable->number == 1 || !self->sink.topic) && is_within_retention(self, committable)))
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, self->sink.table->where, "cannot tell whether Kafka has the last output of %s",
                 self->subject);
    mr_error_cause(err, "Group \"%s\" has no offset: it has expired, or the topic or the cluster is another.",
                   self->name);
    return mr_error_hint(err,
                         "If the topic has those rows, set that group's offset in its partition 0 to %" PRId64
                         ". To write them, and any after them, run once with --allow-state-change.",
                         committable->number);
}

/* A newer process may start between the check and the takeover. The second check then stops this process, and the newer
 * one takes the sink back. */
static bool replace_producer(publisher *self, mr_error *err)
{
    const _Atomic bool *closing = &self->two_phase.closing;
    do {
        mr_kafka_code code = self->transactor.lost_by;
        if (!code || !mr_sleep_unless(closing, PAUSE_MS) ||
            !mr_kafka_check_generation(&self->sink, self->generation, closing, err))
            return false;
        mr_log(MR_LOG_WARNING,
               "starting a new Kafka producer for %s, whose transaction was lost to an outage or outlasted "
               "\"kafka.transaction.timeout.ms\" (%s)",
               self->subject, self->transactor.is_fenced ? "Kafka has fenced the old one" : mr_kafka_code_text(code));
    } while (!mr_transactor_replace_producer(&self->transactor, err));
    return mr_kafka_check_generation(&self->sink, self->generation, closing, err);
}

/* A producer that is lost may have committed first, so the next one asks before it sends. */
static bool send_once(publisher *self, const mr_committable *committable, mr_error *err)
{
    int64_t before = self->two_phase.merges ? self->sent : committable->number - 1;
    while (!mr_transactor_run(&self->transactor, &self->rows, 1, fill, self, err)) {
        int64_t found = 0;
        if (!replace_producer(self, err) || !ask_published(self, committable, &found, err))
            return false;
        if (found == committable->number)
            return true;
        if (found > before)
            return mr_two_phase_refuse_old_copy(self->sink.table, err);
        if (!found && !is_within_retention(self, committable) && !check_never_published(self, committable, err))
            return false;
    }
    return true;
}

static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    publisher *self = (publisher *)two_phase;
    self->committable = committable;
    mr_txn_rows_set(&self->rows, committable->rows);
    if (!two_phase->merges && self->published <= committable->number &&
        !ask_published(self, committable, &self->published, err))
        return false;
    if (!two_phase->merges && !self->published && committable->number <= committable->last_recovered &&
        !check_never_published(self, committable, err))
        return false;
    if (self->published >= committable->number)
        return self->published <= committable->last_recovered || mr_two_phase_refuse_old_copy(self->sink.table, err);
    bool sent = send_once(self, committable, err);
    self->sent = committable->number;
    two_phase->merges |= sent && self->has_sent; /* All that follow are new to Kafka. */
    return sent;
}

static void release(mr_two_phase_sink *two_phase)
{
    publisher *self = (publisher *)two_phase;
    mr_kafka_client_close(self->sink.spare);
    mr_transactor_close(&self->transactor);
    mr_buf_free(&self->rows.verdicts);
    free(self->name);
    free(self->subject);
    free(self);
}

static bool connect_producer(publisher *self, bool resuming, mr_error *err)
{
    const mr_table *table = self->sink.table;
    self->name = mr_format("%s-%s", mr_option_text(table, "kafka.transactional.id", "millrace"), self->two_phase.id);
    self->subject = mr_format("table \"%s\"", table->name);
    self->sink.transactional_id = self->name;
    self->rows.sink = &self->sink;
    if (!mr_kafka_sink_describe_topic(&self->sink, err) ||
        (resuming && !mr_kafka_begin_generation(&self->sink, &self->generation, err)))
        return false;
    mr_kafka_client *producer = atomic_exchange(&self->sink.spare, NULL);
    if (!producer && !(producer = mr_kafka_sink_connect(&self->sink, 0, err)))
        return false;
    self->transactor =
        (mr_transactor){ producer, &self->sink, self->subject, &self->two_phase.closing, self->two_phase.job };
    self->message_bytes_max = mr_kafka_message_bytes_max(producer);
    return mr_transactor_take_over(&self->transactor, err);
}

mr_sink *mr_kafka_transactions_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_table *table = output->table;
    if (!mr_two_phase_require_checkpoint(table, env, err))
        return NULL;
    publisher *self = MR_NEW(publisher);
    self->two_phase = (mr_two_phase_sink){ .encode = encode, .publish = publish, .release = release };
    self->sink = (mr_kafka_sink){ .table = table,
                                  .encoder = output->connector_data,
                                  .topic = mr_option_text(table, "topic", NULL),
                                  .stopping = env->stopping };
    self->may_repeat = env->may_drop_positions;
    self->two_phase.merges = !env->resuming;
    if (!mr_two_phase_open(&self->two_phase, env, err))
        return NULL;
    if (connect_producer(self, env->resuming, err))
        return mr_two_phase_start(&self->two_phase, err);
    self->two_phase.sink.close(&self->two_phase.sink);
    return NULL;
}
