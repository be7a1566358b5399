/* A worker's side of a sink on the native client: encodes each row into its partition's batch, and tells the user what
 * the producer meets. */
#include <stdlib.h>

#include "connectors/kafka/native/producer.h"
#include "connectors/kafka/sink/sink.h"

typedef struct {
    mr_writer base;
    mr_kafka_sink *sink;
    mr_kafka_producer *producer;
    const mr_producer_status *status;
    mr_producer_topic *topic; /* The last row's. */
    mr_buf topic_name;
    uint32_t topic_count, new_ids;
    uint64_t polled; /* How many rows had been accepted at the last poll. */
    bool is_stalled;
} native_writer;

static bool choose_topic(native_writer *self, mr_bytes name, mr_error *err)
{
    if (self->topic && name.data && mr_bytes_equal(mr_buf_bytes(&self->topic_name), name))
        return true;
    mr_producer_topic *topic = name.data ? mr_kafka_producer_find_topic(self->producer, name) : NULL;
    if (!topic && !mr_kafka_check_new_topic(self->sink->table, name, self->topic_count, err))
        return false;
    self->topic_count += !topic;
    self->topic = topic ? topic : mr_kafka_producer_add_topic(self->producer, name);
    self->topic_name.size = 0;
    mr_buf_append(&self->topic_name, name.data, name.size);
    return true;
}

static mr_written write_row(mr_writer *base, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    native_writer *self = (native_writer *)base;
    const mr_kafka_sink *sink = self->sink;
    mr_message message;
    if (!mr_message_encode(sink->encoder, row, arena, &message, err) ||
        !mr_kafka_check_message(sink->table, &message, (size_t)sink->native->message_bytes_max, err) ||
        (!sink->topic && !choose_topic(self, message.topic, err)))
        return MR_WRITE_BAD;
    mr_producer_record record = { message.key,       message.value,
                                  message.partition, (uint32_t)message.header_count,
                                  message.headers,   mr_kafka_timestamp_ms(&message) };
    if (!mr_kafka_producer_append(self->topic, &record, origin))
        return MR_WRITE_FULL;
    base->accepted++;
    return MR_WRITE_OK;
}

static bool on_refused(void *context, const mr_refused_record *record)
{
    native_writer *self = context;
    if (mr_kafka_blame_for(self->sink, true, record->code) == MR_BLAME_SETUP)
        return false;
    mr_origin origin;
    mr_error why;
    memcpy(&origin, record->note, sizeof origin);
    mr_kafka_explain_refusal(self->sink->table, record->key, record->value, record->code, &why);
    self->base.refused(&self->base, &origin, record->value, &why);
    return true;
}

static bool explain_failure(const native_writer *self, mr_error *err)
{
    const mr_table *table = self->sink->table;
    const mr_producer_status *status = self->status;
    if (status->fatal == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED)
        return mr_kafka_refuse_topic(table, status->fatal_topic, err);
    if (!status->fatal_topic)
        return mr_kafka_refuse_producer(table, mr_kafka_code_text(status->fatal), err);
    return mr_kafka_explain_write_failure(table, status->fatal_topic, status->fatal, "", err);
}

static bool poll_writer(mr_writer *base, mr_error *err)
{
    native_writer *self = (native_writer *)base;
    const mr_producer_status *status = self->status;
    int64_t now_ns = mr_monotonic_ns();
    if (self->polled == base->accepted && !status->poll->has_events && now_ns < base->due_ns)
        return true;
    self->polled = base->accepted;
    mr_kafka_producer_poll(self->producer, now_ns);
    if (MR_UNLIKELY(status->fatal))
        return explain_failure(self, err);
    if (MR_UNLIKELY(self->new_ids != status->new_ids)) {
        self->new_ids = status->new_ids;
        mr_kafka_warn_of_new_producer(self->sink->table, status->new_id_cause);
    }
    base->settled = status->settled;
    base->due_ns = mr_kafka_outage_check_producer(&self->sink->outage, status, &self->is_stalled);
    return true;
}

static void close_writer(mr_writer *base)
{
    native_writer *self = (native_writer *)base;
    mr_kafka_producer_destroy(self->producer);
    mr_buf_free(&self->topic_name);
    free(self);
}

mr_writer *mr_kafka_native_writer_open(mr_kafka_sink *sink, uint32_t worker)
{
    native_writer *self = mr_calloc_aligned(1, sizeof *self);
    self->base = (mr_writer){ .write = write_row, .poll = poll_writer, .close = close_writer };
    self->sink = sink;
    mr_producer_config config = { mr_kafka_writer_budget(sink),
                                  sizeof(mr_origin),
                                  !sink->topic,
                                  on_refused,
                                  self,
                                  .holds_less_when_near = !mr_option_find(sink->table, "kafka.buffer.memory") };
    self->producer = mr_kafka_producer_create(sink->native, sink->loops[worker], &config);
    self->status = mr_kafka_producer_status(self->producer);
    if (sink->topic)
        self->topic = mr_kafka_producer_add_topic(self->producer, mr_bytes_of(sink->topic));
    return &self->base;
}
