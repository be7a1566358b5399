/* The native client's settings, read from a configuration of the library's, so that an option means the same to both.
 */
#include "connectors/kafka/native/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "connectors/kafka/librdkafka/handle.h"
#include "connectors/kafka/properties.h"

enum { DECOMPRESSED_BYTES_MAX = 64 << 20 };

/* Where the native client differs from the library, it follows Java or keeps its memory small. */
static const mr_kafka_default native_defaults[] = {
    { "socket.timeout.ms", "30000" },
    { "socket.connection.setup.timeout.ms", "10000" },
    { "fetch.max.bytes", "2097152" },
    { "acks", "all" },
    { 0 },
};

/* The properties that the native client supports, besides those with a rule in properties.c, under librdkafka's names.
 * Where a value is given, it is the only one supported. */
static const mr_kafka_default honoured[] = {
    { "acks" },
    { "allow.auto.create.topics" },
    { "bootstrap.servers" },
    { "check.crcs" },
    { "client.dns.lookup", "use_all_dns_ips" },
    { "client.id" },
    { "client.rack" },
    { "compression.codec" },
    { "compression.level" },
    { "compression.type" },
    { "enable.idempotence" },
    { "enable.metrics.push", "false" },
    { "enable.ssl.certificate.verification" },
    { "fetch.max.bytes" },
    { "fetch.message.max.bytes" },
    { "fetch.min.bytes" },
    { "fetch.wait.max.ms" },
    { "isolation.level" },
    { "linger.ms" },
    { "max.in.flight" },
    { "max.in.flight.requests.per.connection" },
    { "max.partition.fetch.bytes" },
    { "message.max.bytes" },
    { "partitioner", "murmur2_random" },
    { "queue.buffering.max.ms" },
    { "receive.message.max.bytes" },
    { "reconnect.backoff.max.ms" },
    { "reconnect.backoff.ms" },
    { "request.required.acks" },
    { "retry.backoff.max.ms" },
    { "retry.backoff.ms" },
    { "sasl.password" },
    { "sasl.username" },
    { "security.protocol" },
    { "socket.connection.setup.timeout.ms" },
    { "socket.keepalive.enable" },
    { "socket.nagle.disable", "true" },
    { "socket.receive.buffer.bytes" },
    { "socket.send.buffer.bytes" },
    { "socket.timeout.ms" },
    { "ssl.ca.location" },
    { "ssl.ca.pem" },
    { "ssl.certificate.location" },
    { "ssl.certificate.pem" },
    { "ssl.key.location" },
    { "ssl.key.password" },
    { "ssl.key.pem" },
    { "topic.metadata.refresh.interval.ms" },
    { "transaction.timeout.ms" },
};

static bool is_honoured(const char *name, const char *value)
{
    for (size_t i = 0; i < MR_COUNT(honoured); i++)
        if (strcasecmp(name, honoured[i].name) == 0)
            return !honoured[i].value || strcasecmp(value, honoured[i].value) == 0;
    return mr_kafka_property_has_rule(name);
}

const char *mr_kafka_option_needing_librdkafka(const mr_table *table, mr_kafka_role role)
{
    static const char prefix[] = "kafka.";
    mr_kafka_role other = role == MR_KAFKA_PRODUCER ? MR_KAFKA_CONSUMER : MR_KAFKA_PRODUCER;
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++)
        if (strncasecmp(option->name, prefix, strlen(prefix)) == 0 &&
            !is_honoured(option->name + strlen(prefix), option->value) &&
            !mr_kafka_property_is_only_for(option->name, other))
            return option->name;
    return NULL;
}

static bool holds(const rd_kafka_conf_t *conf, const char *name, const char *text, mr_arena *arena)
{
    return strstr(mr_kafka_conf_text(conf, name, arena), text);
}

static void read_connecting(const rd_kafka_conf_t *conf, mr_kafka_settings *to)
{
    to->servers = mr_option_text(to->table, "kafka.bootstrap.servers", "");
    to->client_id = mr_kafka_conf_text(conf, "client.id", &to->arena);
    to->setup_timeout_ms = mr_kafka_conf_int(conf, "socket.connection.setup.timeout.ms");
    to->response_timeout_ms = mr_kafka_conf_int(conf, "socket.timeout.ms");
    to->idle_ms_max = mr_kafka_conf_int(conf, "connections.max.idle.ms");
    to->reconnect_ms = mr_kafka_conf_int(conf, "reconnect.backoff.ms");
    to->reconnect_ms_max = mr_kafka_conf_int(conf, "reconnect.backoff.max.ms");
    to->retry_ms = mr_kafka_conf_int(conf, "retry.backoff.ms");
    to->retry_ms_max = mr_kafka_conf_int(conf, "retry.backoff.max.ms");
    to->metadata_age_ms = mr_kafka_conf_int(conf, "topic.metadata.refresh.interval.ms");
    to->send_buffer_bytes = mr_kafka_conf_int(conf, "socket.send.buffer.bytes");
    to->receive_buffer_bytes = mr_kafka_conf_int(conf, "socket.receive.buffer.bytes");
    to->response_bytes_max = mr_kafka_conf_int(conf, "receive.message.max.bytes");
    to->keeps_alive = holds(conf, "socket.keepalive.enable", "true", &to->arena);
}

static void read_security(const rd_kafka_conf_t *conf, mr_kafka_settings *to)
{
    mr_arena *arena = &to->arena;
    to->uses_tls = holds(conf, "security.protocol", "ssl", arena);
    to->verifies_certificate = holds(conf, "enable.ssl.certificate.verification", "true", arena);
    to->verifies_host = !holds(conf, "ssl.endpoint.identification.algorithm", "none", arena);
    to->authority_path = mr_kafka_conf_text(conf, "ssl.ca.location", arena);
    to->authority_pem = mr_kafka_conf_text(conf, "ssl.ca.pem", arena);
    to->certificate_path = mr_kafka_conf_text(conf, "ssl.certificate.location", arena);
    to->certificate_pem = mr_kafka_conf_text(conf, "ssl.certificate.pem", arena);
    to->key_path = mr_kafka_conf_text(conf, "ssl.key.location", arena);
    to->key_pem = mr_kafka_conf_text(conf, "ssl.key.pem", arena);
    to->key_password = mr_kafka_conf_text(conf, "ssl.key.password", arena);
    if (holds(conf, "security.protocol", "sasl", arena))
        to->mechanism = mr_kafka_conf_text(conf, "sasl.mechanisms", arena);
    to->user = mr_kafka_conf_text(conf, "sasl.username", arena);
    to->password = mr_kafka_conf_text(conf, "sasl.password", arena);
}

static void read_fetching(const rd_kafka_conf_t *conf, mr_kafka_settings *to)
{
    to->rack = mr_kafka_conf_text(conf, "client.rack", &to->arena);
    to->fetch_wait_ms = mr_kafka_conf_int(conf, "fetch.wait.max.ms");
    to->fetch_bytes_min = mr_kafka_conf_int(conf, "fetch.min.bytes");
    to->fetch_bytes_max = mr_kafka_conf_int(conf, "fetch.max.bytes");
    if (mr_option_find(to->table, "kafka.max.partition.fetch.bytes") ||
        mr_option_find(to->table, "kafka.fetch.message.max.bytes"))
        to->partition_bytes_max = mr_kafka_conf_int(conf, "fetch.message.max.bytes");
    if (!mr_option_find(to->table, "kafka.fetch.max.bytes"))
        to->fetch_bytes_max = MR_MAX(to->fetch_bytes_max, MR_MAX(to->partition_bytes_max, to->fetch_bytes_min));
    /* A response holds more than its records. */
    if (!mr_option_find(to->table, "kafka.receive.message.max.bytes"))
        to->response_bytes_max = MR_MAX(to->response_bytes_max, to->fetch_bytes_max + MR_RECORD_BYTES_MAX);
    to->decompressed_bytes_max = DECOMPRESSED_BYTES_MAX;
    to->reads_committed = holds(conf, "isolation.level", "read_committed", &to->arena);
    to->checks_crcs = holds(conf, "check.crcs", "true", &to->arena);
}

static void read_producing(const rd_kafka_conf_t *conf, mr_kafka_settings *to)
{
    static const char *const codecs[] = {
        [MR_KAFKA_GZIP] = "gzip", [MR_KAFKA_SNAPPY] = "snappy", [MR_KAFKA_LZ4] = "lz4", [MR_KAFKA_ZSTD] = "zstd"
    };
    to->is_idempotent = holds(conf, "enable.idempotence", "true", &to->arena);
    to->acks = mr_kafka_conf_int(conf, "request.required.acks");
    to->ack_timeout_ms = mr_kafka_conf_int(conf, "request.timeout.ms");
    to->requests_max = mr_kafka_conf_int(conf, "max.in.flight");
    to->linger_ns = (int64_t)(strtod(mr_kafka_conf_text(conf, "linger.ms", &to->arena), NULL) * MR_NS_PER_MS);
    to->batch_bytes_max = mr_kafka_conf_int(conf, "batch.size");
    to->message_bytes_max = MR_MIN(mr_kafka_conf_int(conf, "message.max.bytes"), MR_RECORD_BYTES_MAX);
    to->compression_level = mr_kafka_conf_int(conf, "compression.level");
    for (mr_kafka_codec codec = MR_KAFKA_GZIP; codec <= MR_KAFKA_ZSTD; codec++)
        if (holds(conf, "compression.codec", codecs[codec], &to->arena))
            to->codec = codec;
}

bool mr_kafka_settings_read(mr_kafka_settings *settings, mr_kafka_role role, const mr_kafka_default *defaults,
                            mr_error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    mr_rdkafka_set_defaults(conf, native_defaults, false);
    bool ok = mr_rdkafka_configure(settings->table, role, defaults, conf, err);
    settings->creates_topics =
        role == MR_KAFKA_PRODUCER && (!mr_option_find(settings->table, "kafka.allow.auto.create.topics") ||
                                      holds(conf, "allow.auto.create.topics", "true", &settings->arena));
    read_connecting(conf, settings);
    read_security(conf, settings);
    (role == MR_KAFKA_PRODUCER ? read_producing : read_fetching)(conf, settings);
    rd_kafka_conf_destroy(conf);
    return ok;
}
