/* Opening a sink: connects, and learns what its topic accepts. */
#include "connectors/kafka/sink.h"

#include <stdio.h>
#include <stdlib.h>

#include "connectors/kafka/admin.h"
#include "connectors/kafka/subscription.h"

enum {
    BATCH_OVERHEAD_BYTES = 128, /* librdkafka leaves a batch's own header out of its size. */
};

/* The producer's threads share their worker's CPU. There they find a hand-over whole and in the cache, and nobody has
 * to wake another CPU. Elsewhere they would wake at its first message and cut it into many small requests. */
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
        { "message.max.bytes", "1048576" }, /* Java's. */
        { "queue.buffering.max.messages",
          sink->transactional_id ? "100000" : "10000000" }, /* Or the outbox bounds it. */
        { "queue.buffering.max.kbytes", sink->transactional_id ? "65536" : "2147483647" },
        { "batch.size", sink->batch_bytes_max ? batch_bytes : NULL },
        { "transactional.id", sink->transactional_id },
        { 0 },
    };
    return mr_kafka_client_open(sink->table, RD_KAFKA_PRODUCER, defaults,
                                sink->cpus ? sink->cpus[worker] : MR_KAFKA_ANY_CPU, err);
}

size_t mr_kafka_message_bytes_max(const mr_kafka_client *producer)
{
    return (size_t)MR_MIN(mr_kafka_conf_int(rd_kafka_conf(producer->handle), "message.max.bytes"), MR_RECORD_BYTES_MAX);
}

/* Waits until the producer knows the topic, which a broker may create on being asked. Gives a broker's id. */
static bool reach_topic(const mr_kafka_sink *sink, mr_kafka_client *client, int32_t *broker, mr_error *err)
{
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(client, sink->stopping);
    for (;;) {
        const rd_kafka_metadata_t *metadata;
        rd_kafka_resp_err_t code = mr_kafka_describe(client, sink->topic, attempts.timeout_ms, &metadata);
        if (code) {
            if (!mr_kafka_try_again(&attempts, code, err))
                return false;
            continue;
        }
        *broker = metadata->broker_cnt ? metadata->brokers[0].id : -1;
        code = sink->topic ? metadata->topics[0].err : code;
        rd_kafka_metadata_destroy(metadata);
        if (!code) {
            mr_kafka_client_forget_failure(client);
            return true;
        }
        if (!mr_kafka_await_topic(&attempts, sink->topic, code, err))
            return false;
    }
}

/* A broker refuses a batch that is too large as a whole. Within the topic's limit, only a message that is too large by
 * itself is refused, and the others keep their order. */
bool mr_kafka_sink_reach(mr_kafka_sink *sink, mr_error *err)
{
    mr_kafka_client *client = mr_kafka_sink_connect(sink, 0, err);
    sink->spare = client;
    int32_t broker;
    if (!client || !reach_topic(sink, client, &broker, err))
        return false;
    int64_t limit = INT64_MAX;
    char text[MR_KAFKA_SETTING_BYTES];
    if (sink->topic && mr_kafka_topic_setting(client, broker, sink->topic, "max.message.bytes", text))
        limit = strtoll(text, NULL, 10) - BATCH_OVERHEAD_BYTES;
    if (limit < mr_kafka_conf_int(rd_kafka_conf(client->handle), "batch.size")) {
        sink->batch_bytes_max = MR_MAX(limit, 1);
        mr_kafka_client_close(atomic_exchange(&sink->spare, NULL));
    }
    return true;
}

static mr_writer *open_writer(mr_sink *base, uint32_t worker, mr_error *err)
{
    mr_kafka_sink *sink = (mr_kafka_sink *)base;
    mr_kafka_client *client = worker == 0 ? atomic_exchange(&sink->spare, NULL) : NULL;
    if (!client) {
        int32_t broker;
        client = mr_kafka_sink_connect(sink, worker, err);
        if (!client || (sink->topic && !reach_topic(sink, client, &broker, err))) {
            mr_kafka_client_close(client);
            return NULL;
        }
    }
    return mr_kafka_writer_open(sink, client, worker);
}

static void close_sink(mr_sink *base)
{
    mr_kafka_sink *sink = (mr_kafka_sink *)base;
    mr_kafka_client_close(sink->spare);
    free(sink->loops);
    free(sink);
}

mr_sink *mr_kafka_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_option *topic = mr_option_find(output->table, "topic");
    if (topic && !mr_kafka_check_topic_name(topic, topic->value, err))
        return NULL;
    if (!mr_message_encoder_prepare(output->connector_data, env->stopping, err))
        return NULL;
    if (output->by_epoch)
        return mr_kafka_transactions_open(output, env, err);
    mr_kafka_sink *sink = MR_NEW(mr_kafka_sink);
    *sink = (mr_kafka_sink){
        .base = { .open_writer = open_writer, .close = close_sink },
        .table = output->table,
        .encoder = output->connector_data,
        .topic = topic ? topic->value : NULL,
        .loops = mr_calloc(env->worker_count, sizeof *sink->loops),
        .cpus = env->cpus,
        .worker_count = env->worker_count,
        .stopping = env->stopping,
    };
    memcpy(sink->loops, env->loops, env->worker_count * sizeof *sink->loops);
    if (mr_kafka_sink_reach(sink, err))
        return &sink->base;
    close_sink(&sink->base);
    return NULL;
}
