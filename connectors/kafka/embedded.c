#include "connectors/kafka/embedded.h"

#include <librdkafka/rdkafka.h>
/* Needs the header above. */
#include <librdkafka/rdkafka_mock.h>
#include <stdlib.h>

enum { TIMEOUT_MS = 5000 };

typedef struct {
    const char *name;
    int32_t partition_count;
    rd_kafka_topic_t *reading;
    rd_kafka_queue_t *queue; /* NULL until it is first read. */
} embedded_topic;

struct mr_embedded_kafka {
    mr_arena arena;
    rd_kafka_t *host, *producer, *consumer;
    rd_kafka_mock_cluster_t *cluster;
    embedded_topic *topics;
    uint32_t topic_count;
};

static bool fail(mr_error *err, const char *action, const char *reason)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not %s the embedded Kafka broker", action);
    return mr_error_cause(err, "%s.", reason);
}

static rd_kafka_t *open_client(rd_kafka_type_t role, const char *address, mr_error *err)
{
    const char *const settings[][2] = {
        { "bootstrap.servers", address },    { "linger.ms", "0" },
        { "fetch.wait.max.ms", "10" },       { "socket.nagle.disable", "true" },
        { "partitioner", "murmur2_random" }, { "log_level", "0" },
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < MR_COUNT(settings); i++)
        rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0);
    char reason[256];
    rd_kafka_t *client = rd_kafka_new(role, conf, reason, sizeof reason);
    if (!client) {
        rd_kafka_conf_destroy(conf);
        fail(err, "make a client for", reason);
    }
    return client;
}

static bool start(mr_embedded_kafka *kafka, mr_error *err)
{
    kafka->host = open_client(RD_KAFKA_PRODUCER, NULL, err);
    if (!kafka->host)
        return false;
    kafka->cluster = rd_kafka_mock_cluster_new(kafka->host, 1);
    if (!kafka->cluster)
        return fail(err, "start", "It found no loopback port to listen on");
    kafka->producer = open_client(RD_KAFKA_PRODUCER, mr_embedded_kafka_address(kafka), err);
    kafka->consumer = open_client(RD_KAFKA_CONSUMER, mr_embedded_kafka_address(kafka), err);
    return kafka->producer && kafka->consumer;
}

mr_embedded_kafka *mr_embedded_kafka_start(mr_error *err)
{
    mr_embedded_kafka *kafka = MR_NEW(mr_embedded_kafka);
    if (start(kafka, err))
        return kafka;
    mr_embedded_kafka_stop(kafka);
    return NULL;
}

void mr_embedded_kafka_stop(mr_embedded_kafka *kafka)
{
    for (uint32_t i = 0; i < kafka->topic_count; i++) {
        embedded_topic *topic = &kafka->topics[i];
        for (int32_t partition = 0; topic->queue && partition < topic->partition_count; partition++)
            rd_kafka_consume_stop(topic->reading, partition);
        if (topic->queue)
            rd_kafka_queue_destroy(topic->queue);
        rd_kafka_topic_destroy(topic->reading);
    }
    if (kafka->consumer)
        rd_kafka_destroy(kafka->consumer);
    if (kafka->producer)
        rd_kafka_destroy(kafka->producer);
    if (kafka->cluster)
        rd_kafka_mock_cluster_destroy(kafka->cluster);
    if (kafka->host)
        rd_kafka_destroy(kafka->host);
    mr_arena_free(&kafka->arena);
    free(kafka);
}

const char *mr_embedded_kafka_address(const mr_embedded_kafka *kafka)
{
    return rd_kafka_mock_cluster_bootstraps(kafka->cluster);
}

/* A client left to find a new topic by itself may take a second. */
static rd_kafka_resp_err_t introduce(rd_kafka_t *client, const char *name)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    if (!topic)
        return rd_kafka_last_error();
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client, 0, topic, &metadata, TIMEOUT_MS);
    if (!code)
        rd_kafka_metadata_destroy(metadata);
    rd_kafka_topic_destroy(topic);
    return code;
}

bool mr_embedded_kafka_create_topic(mr_embedded_kafka *kafka, const char *topic, int32_t partition_count, mr_error *err)
{
    rd_kafka_resp_err_t code = rd_kafka_mock_topic_create(kafka->cluster, topic, partition_count, 1);
    if (!code)
        code = introduce(kafka->producer, topic);
    if (!code)
        code = introduce(kafka->consumer, topic);
    if (code)
        return fail(err, "create a topic on", rd_kafka_err2str(code));
    embedded_topic created = { mr_arena_string(&kafka->arena, mr_bytes_of(topic)), partition_count,
                               rd_kafka_topic_new(kafka->consumer, topic, NULL) };
    MR_ARENA_PUSH(&kafka->arena, kafka->topics, kafka->topic_count, created);
    return true;
}

bool mr_embedded_kafka_produce(mr_embedded_kafka *kafka, const char *topic, mr_bytes key, mr_bytes value, mr_error *err)
{
    rd_kafka_resp_err_t code = rd_kafka_producev(
        kafka->producer, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(key.data, key.size), RD_KAFKA_V_VALUE((void *)value.data, value.size), RD_KAFKA_V_END);
    return !code || fail(err, "write to", rd_kafka_err2str(code));
}

static rd_kafka_queue_t *queue_of(mr_embedded_kafka *kafka, const char *name)
{
    uint32_t index = 0;
    while (index < kafka->topic_count && strcmp(kafka->topics[index].name, name) != 0)
        index++;
    MR_ASSERT(index < kafka->topic_count);
    embedded_topic *topic = &kafka->topics[index];
    if (!topic->queue) {
        topic->queue = rd_kafka_queue_new(kafka->consumer);
        for (int32_t partition = 0; partition < topic->partition_count; partition++)
            rd_kafka_consume_start_queue(topic->reading, partition, 0, topic->queue);
    }
    return topic->queue;
}

bool mr_embedded_kafka_consume(mr_embedded_kafka *kafka, const char *topic, int timeout_ms, mr_buf *value)
{
    rd_kafka_message_t *message = rd_kafka_consume_queue(queue_of(kafka, topic), timeout_ms);
    if (!message)
        return false;
    bool is_record = !message->err;
    if (is_record) {
        value->size = 0;
        mr_buf_append(value, message->payload, message->len);
    }
    rd_kafka_message_destroy(message);
    return is_record;
}
