#include "connectors/kafka/blocking_client.h"

#include <stdlib.h>

#include "connectors/kafka/control.h"
#include "connectors/kafka/fetch.h"
#include "connectors/kafka/produce.h"

enum { WRITES_BETWEEN_CHECKS = 256, FULL_WAIT_MS = 1, FLUSH_STEP_MS = 100 };

struct mr_blocking_client {
    const char *name;
    mr_kafka_client *client;
    uint32_t partition_count;
    mr_kafka_topic *written;
    uint64_t writes;
    mr_kafka_fetch *fetch;
    mr_consumer_record record;
};

static mr_blocking_client *open_topic(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                                      mr_error *err)
{
    mr_blocking_client *self = MR_NEW(mr_blocking_client);
    self->name = table->name;
    if ((self->client = mr_kafka_client_open(table, role, defaults, MR_KAFKA_ANY_CPU, err))) {
        if (role == MR_KAFKA_PRODUCER)
            self->written = mr_kafka_producer_topic(self->client, self->name);
        if (mr_kafka_count_partitions(self->client, self->name, true, NULL, &self->partition_count, err))
            return self;
    }
    mr_blocking_client_close(self);
    return NULL;
}

mr_blocking_client *mr_blocking_client_open_writer(const mr_table *table, bool send_at_once, mr_error *err)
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
    return open_topic(table, MR_KAFKA_PRODUCER, defaults, err);
}

static bool fail(const mr_blocking_client *self, const char *verb, mr_kafka_code code, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not %s Kafka topic \"%s\"", verb, self->name);
    return mr_error_cause(err, "%s.", mr_kafka_code_text(code));
}

/* All ends are looked up first, since a look-up would wait behind a fetch. */
static bool start_at_ends(mr_blocking_client *self, mr_error *err)
{
    mr_arena arena = { 0 };
    uint32_t count = self->partition_count;
    mr_kafka_partition_offset *asked = MR_ARENA_ARRAY(&arena, mr_kafka_partition_offset, count);
    int64_t *ends = MR_ARENA_ARRAY(&arena, int64_t, count);
    for (uint32_t i = 0; i < count; i++)
        asked[i] = (mr_kafka_partition_offset){ self->name, (int32_t)i, MR_KAFKA_LATEST };
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(self->client, NULL);
    mr_kafka_code code;
    while ((code = mr_kafka_list_offsets(self->client, asked, count, attempts.timeout_ms, ends, NULL)) &&
           mr_kafka_try_again(&attempts, code, err)) {
    }
    for (uint32_t i = 0; !code && i < count; i++)
        if ((code = mr_kafka_fetch_start(self->fetch, (int32_t)i, ends[i], MR_KAFKA_NO_EPOCH)))
            fail(self, "read", code, err);
    mr_arena_free(&arena);
    return !code;
}

mr_blocking_client *mr_blocking_client_open_reader(const mr_table *table, mr_error *err)
{
    /* The queue is never full, because a full one stops the fetching for up to a second. */
    const mr_kafka_default defaults[] = {
        { "queued.min.messages", "10000000" },
        { "queued.max.messages.kbytes", "2097151" },
        { "fetch.wait.max.ms", "100" },
        { "auto.commit.enable", "false" },
        { 0 },
    };
    mr_blocking_client *self = open_topic(table, MR_KAFKA_CONSUMER, defaults, err);
    if (!self)
        return NULL;
    self->fetch = mr_kafka_fetch_open(self->client, self->name, (mr_kafka_waker){ 0 });
    if (start_at_ends(self, err))
        return self;
    mr_blocking_client_close(self);
    return NULL;
}

void mr_blocking_client_close(mr_blocking_client *self)
{
    if (!self)
        return;
    mr_consumer_record_release(&self->record);
    mr_kafka_fetch_close(self->fetch);
    mr_kafka_client_close(self->client);
    free(self);
}

/* Only failures are reported. */
static bool check_reports(mr_blocking_client *self, int timeout_ms, mr_error *err)
{
    mr_delivery_report report;
    while (mr_kafka_next_report(self->client, timeout_ms, &report))
        if (report.code)
            return fail(self, "write to", report.code, err);
    return true;
}

mr_written mr_blocking_client_write(mr_blocking_client *self, mr_bytes key, mr_bytes value, mr_error *err)
{
    if (self->writes++ % WRITES_BETWEEN_CHECKS == 0 && !check_reports(self, 0, err))
        return MR_WRITE_FAILED;
    mr_kafka_code code =
        mr_kafka_produce(self->written, &(mr_producer_record){ key, value, MR_KAFKA_ANY_PARTITION }, NULL);
    if (code == MR_KAFKA_LOCAL_QUEUE_FULL)
        return check_reports(self, FULL_WAIT_MS, err) ? MR_WRITE_FULL : MR_WRITE_FAILED;
    return !code || fail(self, "write to", code, err) ? MR_WRITE_OK : MR_WRITE_FAILED;
}

bool mr_blocking_client_flush(mr_blocking_client *self, int timeout_ms, mr_error *err)
{
    int64_t deadline_ns = mr_monotonic_ns() + timeout_ms * MR_NS_PER_MS;
    while (check_reports(self, 0, err)) {
        if (mr_kafka_flush(self->client, FLUSH_STEP_MS))
            return check_reports(self, 0, err);
        if (mr_monotonic_ns() > deadline_ns)
            return fail(self, "write to", MR_KAFKA_LOCAL_TIMED_OUT, err);
    }
    return false;
}

mr_read mr_blocking_client_read(mr_blocking_client *self, int timeout_ms, mr_bytes *value, mr_error *err)
{
    mr_fetch_result result = self->fetch->next(self->fetch, timeout_ms, &self->record);
    if (result == MR_FETCH_DENIED) {
        fail(self, "read", MR_KAFKA_TOPIC_AUTHORIZATION_FAILED, err);
        return MR_READ_FAILED;
    }
    *value = self->record.value;
    return result == MR_FETCH_RECORD ? MR_READ_ROW : MR_READ_EMPTY;
}
