#include "connectors/kafka/plain.h"

#include <stdlib.h>

#include "connectors/kafka/outage.h"

enum { WRITES_BETWEEN_CHECKS = 256, FULL_WAIT_NS = 1000 * 1000 };

struct mr_plain_topic {
    mr_kafka_client *client;
    rd_kafka_topic_t *handle;
    int32_t partition_count, partitions_started;
    rd_kafka_queue_t *queue;
    rd_kafka_message_t *message;
    uint64_t writes;
};

static bool await_partitions(mr_plain_topic *self, mr_error *err)
{
    const char *name = self->client->table->name;
    for (mr_kafka_attempts attempts = mr_kafka_attempts_begin(self->client, NULL);;) {
        const rd_kafka_metadata_t *metadata;
        rd_kafka_resp_err_t code = mr_kafka_describe(self->client, name, attempts.timeout_ms, &metadata);
        if (!code) {
            code = metadata->topics[0].err;
            self->partition_count = metadata->topics[0].partition_cnt;
            rd_kafka_metadata_destroy(metadata);
        }
        if (!code)
            return true;
        if (!mr_kafka_await_topic(&attempts, name, code, err))
            return false;
    }
}

static mr_plain_topic *open_topic(const mr_table *table, rd_kafka_type_t role, const mr_kafka_default *defaults,
                                  mr_error *err)
{
    mr_plain_topic *self = MR_NEW(mr_plain_topic);
    if ((self->client = mr_kafka_client_open(table, role, defaults, MR_KAFKA_ANY_CPU, err))) {
        self->handle = rd_kafka_topic_new(self->client->handle, table->name, NULL);
        if (await_partitions(self, err))
            return self;
    }
    mr_plain_close(self);
    return NULL;
}

mr_plain_topic *mr_plain_open_writer(const mr_table *table, bool send_at_once, mr_error *err)
{
    const mr_kafka_default defaults[] = {
        { "linger.ms", send_at_once ? "0" : "0.1" },
        { "acks", "all" },
        { "enable.idempotence", "true" },
        { "partitioner", "murmur2_random" },
        { "delivery.report.only.error", "true" },
        { "allow.auto.create.topics", "false" },
        { 0 },
    };
    return open_topic(table, RD_KAFKA_PRODUCER, defaults, err);
}

static bool fail(const mr_plain_topic *self, const char *verb, rd_kafka_resp_err_t code, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not %s Kafka topic \"%s\"", verb,
                 self->client->table->name);
    return mr_error_cause(err, "%s.", rd_kafka_err2str(code));
}

/* All ends are looked up first, since a look-up would wait behind a fetch. */
static bool start_at_ends(mr_plain_topic *self, mr_error *err)
{
    for (mr_kafka_attempts attempts = mr_kafka_attempts_begin(self->client, NULL);;) {
        rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(self->partition_count);
        for (int32_t i = 0; i < self->partition_count; i++)
            rd_kafka_topic_partition_list_add(ends, self->client->table->name, i)->offset = RD_KAFKA_OFFSET_END;
        rd_kafka_resp_err_t code = mr_kafka_look_up(self->client, ends, attempts.timeout_ms);
        for (int32_t *i = &self->partitions_started; !code && *i < self->partition_count; *i += !code)
            if (rd_kafka_consume_start_queue(self->handle, *i, ends->elems[*i].offset, self->queue) != 0)
                code = rd_kafka_last_error();
        rd_kafka_topic_partition_list_destroy(ends);
        if (!code || !mr_kafka_try_again(&attempts, code, err))
            return !code;
    }
}

mr_plain_topic *mr_plain_open_reader(const mr_table *table, mr_error *err)
{
    /* The queue is never full, because a full one stops the fetching for up to a second. */
    const mr_kafka_default defaults[] = {
        { "queued.min.messages", "10000000" },
        { "queued.max.messages.kbytes", "2097151" },
        { "fetch.wait.max.ms", "100" },
        { "auto.commit.enable", "false" },
        { 0 },
    };
    mr_plain_topic *self = open_topic(table, RD_KAFKA_CONSUMER, defaults, err);
    if (!self)
        return NULL;
    self->queue = rd_kafka_queue_new(self->client->handle);
    if (start_at_ends(self, err))
        return self;
    mr_plain_close(self);
    return NULL;
}

static void release_message(mr_plain_topic *self)
{
    if (self->message)
        rd_kafka_message_destroy(self->message);
    self->message = NULL;
}

void mr_plain_close(mr_plain_topic *topic)
{
    if (!topic)
        return;
    release_message(topic);
    for (int32_t i = 0; i < topic->partitions_started; i++)
        rd_kafka_consume_stop(topic->handle, i);
    if (topic->queue)
        rd_kafka_queue_destroy(topic->queue);
    if (topic->handle)
        rd_kafka_topic_destroy(topic->handle);
    mr_kafka_client_close(topic->client);
    free(topic);
}

/* Only failures are reported. */
static bool check_reports(mr_plain_topic *self, mr_error *err)
{
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (rd_kafka_event_t *report; (report = mr_kafka_client_poll(self->client)); rd_kafka_event_destroy(report))
        for (const rd_kafka_message_t *result; (result = rd_kafka_event_message_next(report));)
            code = result->err ? result->err : code;
    return !code || fail(self, "write to", code, err);
}

mr_written mr_plain_write(mr_plain_topic *topic, mr_bytes key, mr_bytes value, mr_error *err)
{
    if (topic->writes++ % WRITES_BETWEEN_CHECKS == 0 && !check_reports(topic, err))
        return MR_WRITE_FAILED;
    if (rd_kafka_produce(topic->handle, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, (void *)value.data, value.size,
                         key.data, key.size, NULL) == 0)
        return MR_WRITE_OK;
    if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        fail(topic, "write to", rd_kafka_last_error(), err);
        return MR_WRITE_FAILED;
    }
    nanosleep(&(struct timespec){ .tv_nsec = FULL_WAIT_NS }, NULL);
    return MR_WRITE_FULL;
}

bool mr_plain_flush(mr_plain_topic *topic, int timeout_ms, mr_error *err)
{
    int64_t deadline_ns = mr_monotonic_ns() + timeout_ms * MR_KAFKA_NS_PER_MS;
    while (check_reports(topic, err)) {
        if (rd_kafka_outq_len(topic->client->handle) == 0)
            return true;
        if (mr_monotonic_ns() > deadline_ns)
            return fail(topic, "write to", RD_KAFKA_RESP_ERR__TIMED_OUT, err);
        nanosleep(&(struct timespec){ .tv_nsec = FULL_WAIT_NS }, NULL);
    }
    return false;
}

mr_read mr_plain_read(mr_plain_topic *topic, int timeout_ms, mr_bytes *value, mr_error *err)
{
    release_message(topic);
    const rd_kafka_message_t *message = topic->message = rd_kafka_consume_queue(topic->queue, timeout_ms);
    if (message && message->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        fail(topic, "read", message->err, err);
        return MR_READ_FAILED;
    }
    if (!message || message->err)
        return MR_READ_EMPTY;
    *value = (mr_bytes){ message->payload, message->len };
    return MR_READ_ROW;
}
