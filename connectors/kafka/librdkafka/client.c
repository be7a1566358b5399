#include "connectors/kafka/client.h"

#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "connectors/kafka/event_hubs.h"
#include "connectors/kafka/librdkafka/handle.h"

enum { TOPIC_NAME_BYTES_MAX = 249 };

#define CHECK_CODE(name, number, alias) _Static_assert(RD_KAFKA_RESP_ERR_##alias == (number), #name);
MR_KAFKA_CODES(CHECK_CODE)

static const mr_kafka_default common_defaults[] = {
    { "client.id", "millrace" },
    { "socket.keepalive.enable", "true" },
    { "check.crcs", "true" }, /* These four are Java's. */
    { "reconnect.backoff.ms", "50" },
    { "reconnect.backoff.max.ms", "1000" },
    { "isolation.level", "read_committed" },
    { "topic.metadata.refresh.interval.ms", "30000" },
    { "enable.metrics.push", "false" },
    { "log.thread.name", "false" },
    { 0 },
};

static void remember_failure(mr_kafka_client *client, mr_kafka_code code, const char *text)
{
    pthread_mutex_lock(&client->lock);
    client->failure.code = code;
    snprintf(client->failure.text, sizeof client->failure.text, "%s", text);
    pthread_mutex_unlock(&client->lock);
}

/* librdkafka carries an offset over to a topic that was made again, and says so only in its log. */
static void look_for_topic_id(const mr_kafka_client *client, const char *text)
{
    char topic[TOPIC_NAME_BYTES_MAX + 1], id[32];
    if (sscanf(text, "Topic %249s changed id from %*s to %31s", topic, id) == 2 && client->on_topic_id)
        client->on_topic_id(client->context, topic, id);
}

/* Some failures, such as a broker that hangs up on the first request, are only logged. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    mr_kafka_client *client = rd_kafka_opaque(handle);
    if (strcmp(facility, "FAIL") == 0)
        remember_failure(client, RD_KAFKA_RESP_ERR__TRANSPORT, text);
    else
        look_for_topic_id(client, text);
    if (mr_option_find(client->table, "kafka.debug"))
        mr_log(MR_LOG_NOTE, "%s: %s: %s", rd_kafka_name(handle), facility, text);
}

static bool renew_token(const mr_kafka_client *client, rd_kafka_t *handle, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_kafka_token token;
    char reason[256];
    bool is_set = mr_kafka_tokens_get(client->tokens, &arena, &token, err) &&
                  (!rd_kafka_oauthbearer_set_token(handle, token.text, token.expiry * 1000, "millrace",
                                                   token.extensions, token.extension_count, reason, sizeof reason) ||
                   mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot use the token for table \"%s\": %s",
                                client->table->name, reason));
    mr_arena_free(&arena);
    return is_set;
}

/* On a thread of the library's, which asks again when four fifths of a token's life have passed. */
static void on_token_due(rd_kafka_t *handle, const char *unused, void *opaque)
{
    mr_kafka_client *client = opaque;
    mr_error why;
    if (renew_token(client, handle, &why))
        return;
    mr_log_warning(MR_WARNING_OUTAGE, &why);
    rd_kafka_oauthbearer_set_token_failure(handle, why.what);
}

/* A null value is passed over. */
void mr_rdkafka_set_defaults(rd_kafka_conf_t *conf, const mr_kafka_default *defaults, bool only_forced)
{
    for (; defaults->name; defaults++)
        if (defaults->value && (defaults->is_forced || !only_forced))
            rd_kafka_conf_set(conf, defaults->name, defaults->value, NULL, 0);
}

bool mr_rdkafka_configure(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                          rd_kafka_conf_t *conf, mr_error *err)
{
    mr_rdkafka_set_defaults(conf, common_defaults, false);
    mr_rdkafka_set_defaults(conf, defaults, false);
    if (mr_kafka_is_event_hubs(table))
        mr_rdkafka_set_defaults(conf, mr_event_hubs_defaults, false);
    if (!mr_kafka_properties_apply(table, role, conf, err))
        return false;
    mr_rdkafka_set_defaults(conf, defaults, true);
    return true;
}

static bool start(mr_kafka_client *client, mr_kafka_role role, rd_kafka_conf_t *conf, int cpu, mr_error *err)
{
    if (!mr_kafka_tokens_create(client->table, &client->tokens, err))
        return false;
    if (client->tokens) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_due);
        rd_kafka_conf_enable_sasl_queue(conf, true);
    }
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR |
                                       (role == MR_KAFKA_PRODUCER ? RD_KAFKA_EVENT_DR : RD_KAFKA_EVENT_REBALANCE));
    char reason[320];
    mr_thread_placement before = mr_thread_begin_spawning(cpu);
    client->handle =
        rd_kafka_new(role == MR_KAFKA_PRODUCER ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
    if (client->handle && client->tokens)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(client->handle));
    mr_thread_end_spawning(&before);
    if (!client->handle) {
        mr_error_set(err, MR_FAULT_USAGE, client->table->where, "cannot make a Kafka client for table \"%s\"",
                     client->table->name);
        if (strstr(reason, "kerberos"))
            mr_error_hint(err, "Set \"kafka.sasl.mechanism\", whose default is Kerberos.");
        return mr_error_cause(err, "librdkafka %s says: %s.", rd_kafka_version_str(), reason);
    }
    client->events = rd_kafka_queue_get_main(client->handle);
    return true;
}

mr_kafka_client *mr_kafka_client_open(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                                      int cpu, mr_error *err)
{
    mr_kafka_client *client = MR_NEW(mr_kafka_client);
    *client = (mr_kafka_client){ .table = table, .lock = PTHREAD_MUTEX_INITIALIZER };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    if (mr_rdkafka_configure(table, role, defaults, conf, err) && start(client, role, conf, cpu, err))
        return client;
    rd_kafka_conf_destroy(conf);
    mr_kafka_tokens_free(client->tokens);
    free(client);
    return NULL;
}

static void close_topic(void *topic)
{
    rd_kafka_topic_destroy(((mr_kafka_topic *)topic)->handle);
    free(topic);
}

void mr_kafka_client_close(mr_kafka_client *client)
{
    if (!client)
        return;
    if (rd_kafka_type(client->handle) == RD_KAFKA_PRODUCER) {
        rd_kafka_event_destroy(client->reports);
        rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        mr_kafka_client_poll(client);
        tdestroy(client->topics, close_topic);
    }
    rd_kafka_queue_cb_event_enable(client->events, NULL, NULL);
    rd_kafka_queue_destroy(client->events);
    rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    mr_kafka_tokens_free(client->tokens);
    free(client);
}

rd_kafka_event_t *mr_rdkafka_next_reports(mr_kafka_client *client, int timeout_ms)
{
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(client->events, timeout_ms));
         rd_kafka_event_destroy(event)) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR)
            return event;
        mr_kafka_code code = rd_kafka_event_error(event);
        if (code && code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
            remember_failure(client, code, rd_kafka_event_error_string(event));
    }
    return NULL;
}

void mr_kafka_client_poll(mr_kafka_client *client)
{
    for (rd_kafka_event_t *reports; (reports = mr_rdkafka_next_reports(client, 0));)
        rd_kafka_event_destroy(reports);
}

mr_kafka_failure mr_kafka_client_failure(mr_kafka_client *client)
{
    pthread_mutex_lock(&client->lock);
    mr_kafka_failure failure = client->failure;
    pthread_mutex_unlock(&client->lock);
    return failure;
}

void mr_kafka_client_forget_failure(mr_kafka_client *client)
{
    remember_failure(client, RD_KAFKA_RESP_ERR_NO_ERROR, "");
}

const mr_table *mr_kafka_client_table(const mr_kafka_client *client)
{
    return client->table;
}

int64_t mr_kafka_client_property(const mr_kafka_client *client, const char *name)
{
    return mr_kafka_conf_int(rd_kafka_conf(client->handle), name);
}

void mr_rdkafka_wake(rd_kafka_t *handle, void *waker)
{
    const mr_kafka_waker *self = waker;
    self->wake(self->context);
}

rd_kafka_topic_partition_list_t *mr_rdkafka_list_of(const mr_kafka_partition_offset *entries, uint32_t count)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (uint32_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, entries[i].topic, entries[i].partition)->offset = entries[i].value;
    return list;
}

const char *mr_kafka_code_text(mr_kafka_code code)
{
    return rd_kafka_err2str(code);
}

const char *mr_kafka_library_version(void)
{
    return rd_kafka_version_str();
}

bool mr_kafka_topic_name_is_legal(mr_bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '.' && name.data[i] != '_' && name.data[i] != '-')
            return false;
    return name.size > 0 && name.size <= TOPIC_NAME_BYTES_MAX && !mr_bytes_equal(name, MR_BYTES(".")) &&
           !mr_bytes_equal(name, MR_BYTES(".."));
}
