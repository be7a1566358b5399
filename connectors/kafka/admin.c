#include "connectors/kafka/admin.h"

#include <stdio.h>

enum { TIMEOUT_MS = 2000, CREATE_TIMEOUT_MS = 30000 };

rd_kafka_event_t *mr_kafka_admin(mr_kafka_client *client, rd_kafka_admin_op_t kind, int32_t broker,
                                 void (*ask)(rd_kafka_t *handle, void *subject, rd_kafka_AdminOptions_t *options,
                                             rd_kafka_queue_t *replies),
                                 void *subject)
{
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client->handle);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client->handle, kind);
    rd_kafka_AdminOptions_set_request_timeout(
        options, kind == RD_KAFKA_ADMIN_OP_CREATETOPICS ? CREATE_TIMEOUT_MS : TIMEOUT_MS, NULL, 0);
    if (broker >= 0)
        rd_kafka_AdminOptions_set_broker(options, broker, NULL, 0);
    ask(client->handle, subject, options, replies);
    rd_kafka_event_t *reply;
    while (!(reply = rd_kafka_queue_poll(replies, -1))) {
    }
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_queue_destroy(replies);
    return reply;
}

static void ask_settings(rd_kafka_t *handle, void *topic, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *replies)
{
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(handle, &resource, 1, options, replies);
    rd_kafka_ConfigResource_destroy(resource);
}

bool mr_kafka_topic_setting(mr_kafka_client *client, int32_t broker, const char *topic, const char *name,
                            char value[MR_KAFKA_SETTING_BYTES])
{
    rd_kafka_event_t *reply =
        mr_kafka_admin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, broker, ask_settings, (void *)topic);
    size_t resource_count = 0, entry_count = 0;
    const rd_kafka_ConfigResource_t **resources =
        rd_kafka_event_error(reply) ? NULL : rd_kafka_DescribeConfigs_result_resources(reply, &resource_count);
    const rd_kafka_ConfigEntry_t **entries =
        resource_count ? rd_kafka_ConfigResource_configs(resources[0], &entry_count) : NULL;
    *value = '\0';
    for (size_t i = 0; i < entry_count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0 && rd_kafka_ConfigEntry_value(entries[i]))
            snprintf(value, MR_KAFKA_SETTING_BYTES, "%s", rd_kafka_ConfigEntry_value(entries[i]));
    rd_kafka_event_destroy(reply);
    return *value;
}

bool mr_kafka_count_partitions(mr_kafka_client *client, const char *topic, bool awaited, const _Atomic bool *stopping,
                               uint32_t *count, mr_error *err)
{
    for (mr_kafka_attempts attempts = mr_kafka_attempts_begin(client, stopping);;) {
        rd_kafka_resp_err_t code = mr_kafka_partition_count(client, topic, attempts.timeout_ms, count);
        bool is_missing =
            code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        if (!code || (is_missing && !awaited))
            return true;
        if (!mr_kafka_await_topic(&attempts, topic, code, err))
            return false;
    }
}

static void ask_creation(rd_kafka_t *handle, void *topic, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *replies)
{
    rd_kafka_CreateTopics(handle, &(rd_kafka_NewTopic_t *){ topic }, 1, options, replies);
}

bool mr_kafka_create_topic(mr_kafka_client *client, const char *topic, uint32_t partition_count,
                           const mr_kafka_default *settings, mr_error *err)
{
    rd_kafka_NewTopic_t *wanted = rd_kafka_NewTopic_new(topic, (int)partition_count, -1, NULL, 0);
    for (; settings->name; settings++)
        rd_kafka_NewTopic_set_config(wanted, settings->name, settings->value);
    rd_kafka_event_t *reply = mr_kafka_admin(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, -1, ask_creation, wanted);
    rd_kafka_resp_err_t code = rd_kafka_event_error(reply);
    const char *reason = rd_kafka_event_error_string(reply);
    size_t count = 0;
    const rd_kafka_topic_result_t **results = code ? NULL : rd_kafka_CreateTopics_result_topics(reply, &count);
    if (count) {
        code = rd_kafka_topic_result_error(results[0]);
        reason = rd_kafka_topic_result_error_string(results[0]);
    }
    bool exists = !code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS;
    if (!exists) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not create Kafka topic \"%s\"", topic);
        mr_error_cause(err, "Kafka says: %s", reason ? reason : rd_kafka_err2str(code));
    }
    rd_kafka_event_destroy(reply);
    rd_kafka_NewTopic_destroy(wanted);
    return exists;
}

static void ask_deletion(rd_kafka_t *handle, void *offsets, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *replies)
{
    rd_kafka_DeleteRecords_t *deletion = rd_kafka_DeleteRecords_new(offsets);
    rd_kafka_DeleteRecords(handle, &deletion, 1, options, replies);
    rd_kafka_DeleteRecords_destroy(deletion);
}

rd_kafka_resp_err_t mr_kafka_trim(mr_kafka_client *client, const rd_kafka_topic_partition_list_t *offsets)
{
    rd_kafka_event_t *reply =
        mr_kafka_admin(client, RD_KAFKA_ADMIN_OP_DELETERECORDS, -1, ask_deletion, (void *)offsets);
    rd_kafka_resp_err_t code = rd_kafka_event_error(reply);
    const rd_kafka_topic_partition_list_t *results = code ? NULL : rd_kafka_DeleteRecords_result_offsets(reply);
    for (int i = 0; results && !code && i < results->cnt; i++)
        code = results->elems[i].err;
    rd_kafka_event_destroy(reply);
    return code;
}
