/* A worker's side of a sink on librdkafka: encodes rows into the outbox, and lets acknowledgements set the pace.
 *
 * A request costs the broker far more than a record. So with little in flight a message goes at once, and otherwise
 * messages pile up until what is in flight has been acknowledged. Batches thus grow with the load, and nobody waits for
 * a timer. Only a distant or slow broker is sent more in between, since its connection would otherwise stand idle. */
#include <search.h>
#include <stdlib.h>

#include "connectors/kafka/sink/sink.h"

enum {
    LITTLE_IN_FLIGHT = 3,
    DISTANT_NS = 2 * 1000 * 1000,
    SENDS_IN_A_ROUND_TRIP = 5, /* As many requests as an idempotent producer may have in flight. */
    STALL_MS = 3000,
    WINDOW_MAX = 1 << 16,
};

static int compare_topics(const void *a, const void *b)
{
    return mr_bytes_compare(((const mr_outgoing_topic *)a)->name, ((const mr_outgoing_topic *)b)->name);
}

static mr_outgoing_topic *add_topic(mr_kafka_writer *writer, mr_bytes name)
{
    mr_outgoing_topic *topic = MR_ARENA_NEW(&writer->arena, mr_outgoing_topic);
    *topic =
        (mr_outgoing_topic){ .name = { mr_arena_string(&writer->arena, name), name.size }, .next = writer->topics };
    if (!tsearch(topic, &writer->topic_tree, compare_topics))
        mr_out_of_memory();
    writer->topic_count++;
    return writer->topics = writer->last_topic = topic;
}

/* Makes it `last_topic`. */
static bool choose_topic(mr_kafka_writer *writer, mr_bytes name, mr_error *err)
{
    if (!name.data)
        return mr_kafka_check_row_topic(writer->sink->table, name, err);
    if (writer->last_topic && mr_bytes_equal(writer->last_topic->name, name))
        return true;
    mr_outgoing_topic **known = tfind(&(mr_outgoing_topic){ .name = name }, &writer->topic_tree, compare_topics);
    if (known) {
        writer->last_topic = *known;
        return true;
    }
    return mr_kafka_check_new_topic(writer->sink->table, name, writer->topic_count, err) && add_topic(writer, name);
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    mr_kafka_writer *writer = (mr_kafka_writer *)base;
    mr_message message;
    if (!mr_message_encode(writer->sink->encoder, row, arena, &message, err))
        return MR_WRITE_BAD;
    size_t size = mr_outbox_size_of(&message);
    if (!mr_kafka_check_message(writer->sink->table, &message, writer->message_bytes_max, err) ||
        (!writer->sink->topic && !choose_topic(writer, message.topic, err)))
        return MR_WRITE_BAD;
    mr_outgoing *outgoing = mr_outbox_push(&writer->outbox, &message, size);
    if (!outgoing)
        return MR_WRITE_FULL;
    outgoing->topic = writer->last_topic;
    outgoing->origin = *origin;
    outgoing->record.timestamp_ms = mr_kafka_timestamp_ms(&message);
    if (!writer->unsent)
        writer->unsent = outgoing;
    base->accepted++;
    return MR_WRITE_OK;
}

static void settle(mr_kafka_writer *writer)
{
    mr_outbox *outbox = &writer->outbox;
    while (outbox->oldest && outbox->oldest->state >= MR_OUTGOING_DELIVERED) {
        if (writer->unsent == outbox->oldest)
            writer->unsent = outbox->oldest->next;
        mr_outbox_pop(outbox);
        writer->base.settled++;
    }
}

/* When waiting messages are sent even though nothing has been acknowledged. A near broker gains nothing by that, and
 * librdkafka spins while it holds messages that it may not send yet. */
static int64_t send_due_ns(const mr_kafka_writer *writer)
{
    if (writer->round_trip_ns <= DISTANT_NS)
        return INT64_MAX;
    return writer->handed_ns + writer->round_trip_ns / SENDS_IN_A_ROUND_TRIP;
}

static bool may_send(const mr_kafka_writer *writer, int64_t now_ns)
{
    if (!writer->unsent || writer->must_resend)
        return false;
    if (writer->window)
        return writer->in_flight == 0;
    return writer->in_flight < LITTLE_IN_FLIGHT || now_ns >= send_due_ns(writer);
}

static void send_waiting(mr_kafka_writer *writer, int64_t now_ns)
{
    if (writer->in_flight == 0) {
        writer->timed = writer->unsent;
        writer->timed_ns = writer->progress_ns = now_ns;
    }
    writer->handed_ns = now_ns;
    uint32_t window = writer->window;
    if (window)
        writer->window = window < WINDOW_MAX ? window + window / 4 + 1 : 0;
    mr_kafka_send(writer, window ? window : UINT32_MAX);
}

static int64_t next_due_ns(const mr_kafka_writer *writer, int64_t now_ns)
{
    if (writer->in_flight == 0)
        return writer->must_resend ? MR_MAX(writer->resend_ns, now_ns) : writer->unsent ? now_ns : 0;
    int64_t stall_ns = writer->progress_ns + STALL_MS * MR_NS_PER_MS;
    return writer->unsent && !writer->window && !writer->must_resend ? MR_MIN(send_due_ns(writer), stall_ns) : stall_ns;
}

static bool poll_writer(mr_writer *base, mr_error *err)
{
    mr_kafka_writer *writer = (mr_kafka_writer *)base;
    if (!writer->outbox.oldest && !atomic_load(&writer->has_events))
        return true;
    int64_t now_ns = mr_monotonic_ns();
    if (atomic_load(&writer->has_events))
        mr_kafka_take_reports(writer, now_ns);
    if (MR_UNLIKELY(!writer->client) && !writer->failure.fault) {
        base->due_ns = 0; /* The new producer's thread will wake the worker. */
        return true;
    }
    if (!writer->failure.fault && writer->must_resend && writer->in_flight == 0 && now_ns >= writer->resend_ns)
        mr_kafka_prepare_resend(writer);
    if (!writer->failure.fault && may_send(writer, now_ns))
        send_waiting(writer, now_ns);
    if (MR_UNLIKELY(writer->failure.fault)) {
        *err = writer->failure;
        return false;
    }
    settle(writer);
    if (writer->in_flight && now_ns >= writer->progress_ns + STALL_MS * MR_NS_PER_MS) {
        writer->stalled = true;
        writer->progress_ns = now_ns;
        mr_kafka_outage_report(&writer->sink->outage, writer->client, MR_KAFKA_LOCAL_TIMED_OUT);
    }
    base->due_ns = next_due_ns(writer, now_ns);
    return true;
}

static void close_writer(mr_writer *base)
{
    mr_kafka_writer *writer = (mr_kafka_writer *)base;
    mr_kafka_close_producer(writer);
    mr_tree_free_nodes(writer->topic_tree);
    mr_arena_free(&writer->arena);
    free(writer->outbox.memory);
    free(writer);
}

mr_writer *mr_kafka_writer_open(mr_kafka_sink *sink, mr_kafka_client *client, uint32_t worker)
{
    mr_kafka_writer *writer = mr_calloc_aligned(1, sizeof *writer);
    writer->base = (mr_writer){ .write = write_row, .poll = poll_writer, .close = close_writer };
    writer->sink = sink;
    writer->worker = worker;
    writer->loop = sink->loops[worker];
    writer->message_bytes_max = mr_kafka_message_bytes_max(client);
    writer->outbox.capacity = MR_MAX(mr_kafka_writer_budget(sink), 2 * writer->message_bytes_max);
    writer->outbox.memory = mr_malloc(writer->outbox.capacity);
    if (sink->topic)
        add_topic(writer, mr_bytes_of(sink->topic));
    mr_kafka_attach_producer(writer, client);
    return &writer->base;
}
