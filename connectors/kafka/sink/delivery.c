/* Hands a writer's messages to its producer, and decides what each delivery report means.
 *
 * The producer retries through an outage by itself, in order. What it gives up on is refused if the message is to
 * blame, and otherwise sent again from the outbox. A broker refuses a batch as a whole for one bad message, so such a
 * batch is sent again in halves until that message travels alone. */
#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "connectors/kafka/sink/sink.h"

enum { RESEND_PAUSE_MS = 250 };

static void on_event(void *context)
{
    mr_kafka_writer *writer = context;
    atomic_store(&writer->has_events, true);
    mr_loop_wake(writer->loop);
}

void mr_kafka_attach_producer(mr_kafka_writer *writer, mr_kafka_client *client)
{
    writer->client = client;
    mr_kafka_producer_set_waker(client, (mr_kafka_waker){ on_event, writer });
}

void mr_kafka_close_producer(mr_kafka_writer *writer)
{
    if (writer->replacement.has_run)
        pthread_join(writer->replacement.thread, NULL);
    mr_kafka_client_close(writer->replacement.client);
    mr_kafka_client_close(writer->client);
}

static void refuse(mr_kafka_writer *writer, mr_outgoing *message, mr_kafka_code code)
{
    mr_error why;
    mr_kafka_explain_refusal(writer->sink->table, message->record.key, message->record.value, code, &why);
    message->state = MR_OUTGOING_REFUSED;
    writer->base.refused(&writer->base, &message->origin, message->record.value, &why);
}

static void take_failure(mr_kafka_writer *writer, mr_outgoing *message, mr_kafka_code code, size_t batch_count)
{
    mr_kafka_blame verdict = mr_kafka_blame_for(writer->sink, message->record.partition >= 0, code);
    if (verdict == MR_BLAME_MESSAGE || (verdict == MR_BLAME_BATCH && batch_count == 1)) {
        refuse(writer, message, code);
        return;
    }
    message->state = MR_OUTGOING_FAILED;
    writer->must_resend = true;
    if (verdict == MR_BLAME_BATCH) {
        writer->window = (uint32_t)(batch_count / 2);
    } else if (code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED) {
        mr_kafka_refuse_topic(writer->sink->table, message->topic->name.data, &writer->failure);
    } else if (verdict == MR_BLAME_SETUP) {
        mr_kafka_explain_write_failure(writer->sink->table, message->topic->name.data, code, "", &writer->failure);
    } else {
        writer->resend_ns = mr_monotonic_ns() + RESEND_PAUSE_MS * MR_NS_PER_MS;
        writer->stalled = true;
        if (mr_kafka_outage_should_warn(&writer->sink->outage)) {
            mr_error warning;
            mr_kafka_explain_write_failure(writer->sink->table, message->topic->name.data, code, "; retrying",
                                           &warning);
            mr_log_warning(MR_WARNING_RETRY, &warning);
        }
    }
}

static void note_handed_over(mr_kafka_writer *writer, mr_outgoing *message, mr_kafka_code code)
{
    message->sent_to = -1;
    if (MR_LIKELY(!code)) {
        message->state = MR_OUTGOING_SENT;
        writer->in_flight++;
    } else {
        take_failure(writer, message, code, 1);
    }
}

/* Sends the first unsent message and those after it that have the same topic. Returns how many. */
static uint32_t send_run(mr_kafka_writer *writer, uint32_t count_max)
{
    mr_producer_record *run[MR_KAFKA_RECORDS_IN_A_CALL];
    mr_kafka_code codes[MR_KAFKA_RECORDS_IN_A_CALL];
    mr_outgoing_topic *topic = writer->unsent->topic;
    uint32_t count = 0, limit = MR_MIN(count_max, MR_KAFKA_RECORDS_IN_A_CALL);
    for (mr_outgoing *message = writer->unsent;
         message && count < limit && message->state == MR_OUTGOING_WAITING && message->topic == topic;
         message = message->next)
        run[count++] = &message->record;
    if (!topic->handle)
        topic->handle = mr_kafka_producer_topic(writer->client, topic->name.data);
    count = mr_kafka_produce_borrowed(topic->handle, run, count, codes);
    mr_outgoing *message = writer->unsent;
    for (uint32_t i = 0; i < count; i++, message = message->next)
        note_handed_over(writer, message, codes[i]);
    writer->unsent = message;
    return count;
}

void mr_kafka_send(mr_kafka_writer *writer, uint32_t count_max)
{
    while (writer->unsent && count_max && !writer->must_resend) {
        if (writer->unsent->state == MR_OUTGOING_WAITING)
            count_max -= send_run(writer, count_max);
        else
            writer->unsent = writer->unsent->next;
    }
}

/* The estimate follows the quickest round trips, which reflect the broker's distance and not its load. */
static void note_round_trip(mr_kafka_writer *writer, int64_t now_ns)
{
    int64_t sample_ns = now_ns - writer->timed_ns, known_ns = writer->round_trip_ns;
    writer->round_trip_ns = known_ns ? MR_MIN(sample_ns, known_ns + known_ns / 64) : sample_ns;
    writer->timed = NULL;
}

static void take_report(mr_kafka_writer *writer, const mr_delivery_report *report, int64_t now_ns)
{
    mr_outgoing *message = report->tag;
    writer->in_flight--;
    writer->progress_ns = now_ns;
    message->sent_to = report->partition;
    if (MR_UNLIKELY(report->code)) {
        take_failure(writer, message, report->code, report->batch_count);
        return;
    }
    message->state = MR_OUTGOING_DELIVERED;
    if (message == writer->timed)
        note_round_trip(writer, now_ns);
    if (MR_UNLIKELY(writer->stalled)) {
        writer->stalled = false;
        mr_kafka_outage_end(&writer->sink->outage, writer->client);
    }
}

typedef struct {
    mr_kafka_writer *writer;
    mr_producer_replacement earlier; /* The worker may not wait for its thread, so the next one joins it. */
} replacer;

/* The old producer may read the outbox until it is closed. Its messages stay there, since none is settled meanwhile. */
static void *run_replacement(void *argument)
{
    replacer *self = argument;
    mr_kafka_writer *writer = self->writer;
    mr_producer_replacement *replacement = &writer->replacement;
    if (self->earlier.has_run)
        pthread_join(self->earlier.thread, NULL);
    free(self);
    mr_kafka_client_close(replacement->client);
    replacement->client = mr_kafka_sink_connect(writer->sink, writer->worker, &replacement->error);
    atomic_store(&replacement->is_done, true);
    on_event(writer);
    return NULL;
}

static void begin_replacement(mr_kafka_writer *writer)
{
    mr_producer_replacement *replacement = &writer->replacement;
    replacer *argument = MR_NEW(replacer);
    *argument = (replacer){ writer, *replacement };
    replacement->client = writer->client;
    writer->client = NULL;
    pthread_t thread;
    if (!mr_thread_start(&thread, "kafka-producer", run_replacement, argument, &writer->failure)) {
        free(argument);
        return;
    }
    replacement->thread = thread;
    replacement->has_run = true;
}

static void finish_replacement(mr_kafka_writer *writer)
{
    mr_producer_replacement *replacement = &writer->replacement;
    if (!atomic_exchange(&replacement->is_done, false))
        return;
    if (replacement->client)
        mr_kafka_attach_producer(writer, replacement->client);
    else
        writer->failure = replacement->error;
    replacement->client = NULL;
}

/* An idempotent producer that loses track of its sequence numbers is of no further use, but a new one will do. */
static void replace_broken_producer(mr_kafka_writer *writer, mr_kafka_code code, const char *reason)
{
    const mr_table *table = writer->sink->table;
    if (code != MR_KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER && code != MR_KAFKA_UNKNOWN_PRODUCER_ID &&
        code != MR_KAFKA_INVALID_PRODUCER_EPOCH && code != MR_KAFKA_LOCAL_INCONSISTENT) {
        mr_kafka_refuse_producer(table, reason, &writer->failure);
        return;
    }
    mr_kafka_warn_of_new_producer(table, code);
    for (mr_outgoing_topic *topic = writer->topics; topic; topic = topic->next)
        topic->handle = NULL;
    for (mr_outgoing *message = writer->outbox.oldest; message; message = message->next)
        if (message->state == MR_OUTGOING_SENT)
            message->state = MR_OUTGOING_FAILED;
    writer->in_flight = 0;
    writer->must_resend = true;
    begin_replacement(writer);
}

void mr_kafka_take_reports(mr_kafka_writer *writer, int64_t now_ns)
{
    atomic_store(&writer->has_events, false);
    if (MR_UNLIKELY(!writer->client)) {
        finish_replacement(writer);
        return;
    }
    for (mr_delivery_report report; mr_kafka_next_report(writer->client, 0, &report);)
        take_report(writer, &report, now_ns);
    char reason[MR_KAFKA_FAILURE_BYTES];
    mr_kafka_code fatal = mr_kafka_producer_fatal_error(writer->client, reason);
    if (MR_UNLIKELY(fatal) && !writer->failure.fault)
        replace_broken_producer(writer, fatal, reason);
}

/* A message that overtook a failed one in the same partition is sent again too, so that each key's last value is the
 * right one. Partitions share the bits of a mask, which at worst repeats a few more. */
void mr_kafka_prepare_resend(mr_kafka_writer *writer)
{
    uint64_t disturbed = 0;
    for (mr_outgoing *message = writer->outbox.oldest; message; message = message->next) {
        uint64_t bit = message->sent_to < 0 ? UINT64_MAX : UINT64_C(1) << message->sent_to % 64;
        if (message->state == MR_OUTGOING_FAILED)
            disturbed |= bit;
        if (message->state != MR_OUTGOING_REFUSED && (disturbed & bit))
            message->state = MR_OUTGOING_WAITING;
    }
    writer->unsent = writer->outbox.oldest;
    writer->must_resend = false;
}
