/* Connects a sink's producers, and learns what its topic accepts. */
#include <stdio.h>
#include <stdlib.h>

#include "connectors/kafka/sink/sink.h"

enum {
    WRITER_BYTES = 4 << 20,
    BATCH_OVERHEAD_BYTES = 128, /* librdkafka leaves a batch's own header out of its size. */
};

#define MESSAGE_BYTES "1048576" /* Java's. */

/* librdkafka's threads run on their worker's CPU. They then find each run of messages complete and in the cache, and no
 * other CPU has to be woken. On another CPU they would wake at the first message, and send many small requests. */
mr_kafka_client *mr_kafka_sink_connect(const mr_kafka_sink *sink, uint32_t worker, mr_error *err)
{
    char batch_bytes[24];
    snprintf(batch_bytes, sizeof batch_bytes, "%" PRId64, sink->batch_bytes_max);
    const mr_kafka_default defaults[] = {
        { "linger.ms", sink->transactional_id ? "5" : "0" },
        { "acks", "all" },
        { "enable.idempotence", "true" },
        { "message.timeout.ms", sink->transactional_id ? NULL : "0" },
        { "partitioner", "murmur2_random" },
        { "sticky.partitioning.linger.ms", "10" },
        { "message.max.bytes", MESSAGE_BYTES },
        { "queue.buffering.max.messages",
          sink->transactional_id ? "100000" : "10000000" }, /* Or the outbox bounds it. */
        { "queue.buffering.max.kbytes", sink->transactional_id ? "65536" : "2147483647" },
        { "batch.size", sink->batch_bytes_max ? batch_bytes : NULL },
        { "transactional.id", sink->transactional_id },
        { 0 },
    };
    return mr_kafka_client_open(sink->table, MR_KAFKA_PRODUCER, defaults,
                                sink->cpus ? sink->cpus[worker] : MR_KAFKA_ANY_CPU, err);
}

bool mr_kafka_sink_choose_client(mr_kafka_sink *sink, mr_error *err)
{
    char batch_bytes[24];
    snprintf(batch_bytes, sizeof batch_bytes, "%" PRId64, sink->batch_bytes_max);
    const mr_kafka_default defaults[] = {
        { "linger.ms", "0" },
        { "enable.idempotence", "true" },
        { "message.max.bytes", MESSAGE_BYTES },
        { "batch.size", sink->batch_bytes_max ? batch_bytes : NULL },
        { 0 },
    };
    if (!mr_kafka_choose_client(sink->table, MR_KAFKA_PRODUCER, defaults, NULL, sink->stopping, &sink->native, err))
        return false;
    if (sink->native)
        mr_kafka_client_close(atomic_exchange(&sink->spare, NULL));
    return true;
}

size_t mr_kafka_writer_budget(const mr_kafka_sink *sink)
{
    int64_t budget = mr_option_int(sink->table, "kafka.buffer.memory", (int64_t)WRITER_BYTES * sink->worker_count);
    return MR_MAX((size_t)budget / sink->worker_count, 1);
}

size_t mr_kafka_message_bytes_max(const mr_kafka_client *producer)
{
    return (size_t)MR_MIN(mr_kafka_client_property(producer, "message.max.bytes"), MR_RECORD_BYTES_MAX);
}

/* Waits until the producer knows the topic, which a broker may create on being asked. Gives a broker's id. */
bool mr_kafka_sink_await_topic(const mr_kafka_sink *sink, mr_kafka_client *client, int32_t *broker, mr_error *err)
{
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(client, sink->stopping);
    for (;;) {
        mr_arena arena = { 0 };
        mr_kafka_metadata metadata;
        mr_kafka_code code = mr_kafka_describe(client, sink->topic, attempts.timeout_ms, &arena, &metadata);
        mr_kafka_code topic_code = !code && sink->topic ? metadata.topics->code : MR_KAFKA_OK;
        mr_arena_free(&arena);
        if (code) {
            if (!mr_kafka_try_again(&attempts, code, err))
                return false;
            continue;
        }
        *broker = metadata.broker;
        if (!topic_code) {
            /* A bootstrap connection is closed once it has answered. Without an answer from one of the cluster's own
             * brokers, the library waits half a second before it asks for a producer id. */
            mr_kafka_find_leaders(client, sink->topic);
            mr_kafka_client_forget_failure(client);
            return true;
        }
        if (!mr_kafka_await_topic(&attempts, sink->topic, topic_code, err))
            return false;
    }
}

/* Waits for the topic, and keeps batches within its max.message.bytes. A broker refuses an oversized batch as a whole.
 * Within the limit, it refuses only a message that is too large by itself, and the others keep their order. */
bool mr_kafka_sink_describe_topic(mr_kafka_sink *sink, mr_error *err)
{
    mr_kafka_client *client = mr_kafka_sink_connect(sink, 0, err);
    sink->spare = client;
    int32_t broker;
    if (!client || !mr_kafka_sink_await_topic(sink, client, &broker, err))
        return false;
    int64_t limit = INT64_MAX;
    char text[MR_KAFKA_SETTING_BYTES];
    if (sink->topic && mr_kafka_topic_setting(client, broker, sink->topic, "max.message.bytes", text))
        limit = strtoll(text, NULL, 10) - BATCH_OVERHEAD_BYTES;
    if (limit < mr_kafka_client_property(client, "batch.size")) {
        sink->batch_bytes_max = MR_MAX(limit, 1);
        mr_kafka_client_close(atomic_exchange(&sink->spare, NULL));
    }
    return true;
}
