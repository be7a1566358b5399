/* Opening and closing a sink. */
#include "connectors/kafka/sink/sink.h"

#include <stdlib.h>

static mr_writer *open_writer(mr_sink *base, uint32_t worker, mr_error *err)
{
    mr_kafka_sink *sink = (mr_kafka_sink *)base;
    if (sink->native)
        return mr_kafka_native_writer_open(sink, worker);
    mr_kafka_client *client = worker == 0 ? atomic_exchange(&sink->spare, NULL) : NULL;
    if (!client) {
        int32_t broker;
        client = mr_kafka_sink_connect(sink, worker, err);
        if (!client || (sink->topic && !mr_kafka_sink_await_topic(sink, client, &broker, err))) {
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
    mr_kafka_settings_free(sink->native);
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
    if (mr_kafka_sink_describe_topic(sink, err) && mr_kafka_sink_choose_client(sink, err))
        return &sink->base;
    close_sink(&sink->base);
    return NULL;
}
