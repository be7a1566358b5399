/* Requests of the admin API. */
#include <stdio.h>

#include "connectors/kafka/librdkafka/handle.h"

enum { TIMEOUT_MS = 2000, CONTROLLER_TIMEOUT_MS = 3000, CREATE_TIMEOUT_MS = 30000 };

rd_kafka_event_t *mr_rdkafka_admin(mr_kafka_client *client, rd_kafka_admin_op_t kind, int32_t broker,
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

static void ask_settings(rd_kafka_t *handle, void *resource, rd_kafka_AdminOptions_t *options,
                         rd_kafka_queue_t *replies)
{
    rd_kafka_DescribeConfigs(handle, &(rd_kafka_ConfigResource_t *){ resource }, 1, options, replies);
}

/* Destroys the resource. */
static bool find_setting(mr_kafka_client *client, int32_t broker, rd_kafka_ConfigResource_t *resource, const char *name,
                         char value[MR_KAFKA_SETTING_BYTES])
{
    rd_kafka_event_t *reply =
        mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, broker, ask_settings, resource);
    rd_kafka_ConfigResource_destroy(resource);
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

bool mr_kafka_topic_setting(mr_kafka_client *client, int32_t broker, const char *topic, const char *name,
                            char value[MR_KAFKA_SETTING_BYTES])
{
    return find_setting(client, broker, rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic), name, value);
}

bool mr_kafka_broker_setting(mr_kafka_client *client, const char *name, char value[MR_KAFKA_SETTING_BYTES])
{
    int32_t broker = rd_kafka_controllerid(client->handle, CONTROLLER_TIMEOUT_MS);
    if (broker < 0)
        return false;
    char number[16];
    snprintf(number, sizeof number, "%" PRId32, broker);
    return find_setting(client, broker, rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_BROKER, number), name, value);
}

static void ask_topics(rd_kafka_t *handle, void *topics, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *replies)
{
    rd_kafka_DescribeTopics(handle, topics, options, replies);
}

mr_kafka_code mr_kafka_find_ids(mr_kafka_client *client, int32_t broker, const char **topics, uint32_t count,
                                mr_kafka_ids *ids)
{
    if (!count)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_TopicCollection_t *asked = rd_kafka_TopicCollection_of_topic_names(topics, count);
    rd_kafka_event_t *reply = mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, broker, ask_topics, asked);
    mr_kafka_code code = rd_kafka_event_error(reply);
    size_t found_count = 0;
    const rd_kafka_TopicDescription_t **found =
        code ? NULL : rd_kafka_DescribeTopics_result_topics(reply, &found_count);
    if (!code && found_count != count) /* They come in the order asked. */
        code = RD_KAFKA_RESP_ERR__BAD_MSG;
    char *cluster = rd_kafka_clusterid(client->handle, 0);
    for (uint32_t i = 0; !code && i < count; i++) {
        code = rd_kafka_error_code(rd_kafka_TopicDescription_error(found[i]));
        mr_kafka_topic_id_set(ids[i].topic, rd_kafka_Uuid_base64str(rd_kafka_TopicDescription_topic_id(found[i])));
        snprintf(ids[i].cluster, sizeof ids[i].cluster, "%s", cluster ? cluster : "");
    }
    rd_kafka_mem_free(client->handle, cluster);
    rd_kafka_event_destroy(reply);
    rd_kafka_TopicCollection_destroy(asked);
    return code;
}

static void ask_stable_ends(rd_kafka_t *handle, void *offsets, rd_kafka_AdminOptions_t *options,
                            rd_kafka_queue_t *replies)
{
    rd_kafka_error_destroy(rd_kafka_AdminOptions_set_isolation_level(options, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED));
    rd_kafka_ListOffsets(handle, offsets, options, replies);
}

mr_kafka_code mr_kafka_list_stable_ends(mr_kafka_client *client, const mr_kafka_partition_offset *entries,
                                        uint32_t count, int64_t *offsets)
{
    if (!count)
        return MR_KAFKA_OK;
    rd_kafka_topic_partition_list_t *list = mr_rdkafka_list_of(entries, count);
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = RD_KAFKA_OFFSET_SPEC_LATEST;
    rd_kafka_event_t *reply = mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_LISTOFFSETS, -1, ask_stable_ends, list);
    mr_kafka_code code = rd_kafka_event_error(reply);
    size_t end_count = 0;
    const rd_kafka_ListOffsetsResultInfo_t **ends = code ? NULL : rd_kafka_ListOffsets_result_infos(reply, &end_count);
    for (size_t i = 0; !code && i < end_count; i++) {
        const rd_kafka_topic_partition_t *end = rd_kafka_ListOffsetsResultInfo_topic_partition(ends[i]);
        code = end->err;
        rd_kafka_topic_partition_list_set_offset(list, end->topic, end->partition, end->offset);
    }
    for (int i = 0; !code && i < list->cnt; i++)
        code = (offsets[i] = list->elems[i].offset) < 0 ? MR_KAFKA_LEADER_NOT_AVAILABLE : code;
    rd_kafka_topic_partition_list_destroy(list);
    rd_kafka_event_destroy(reply);
    return code;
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
    rd_kafka_event_t *reply = mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, -1, ask_creation, wanted);
    mr_kafka_code code = rd_kafka_event_error(reply);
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

mr_kafka_code mr_kafka_delete_records(mr_kafka_client *client, const mr_kafka_partition_offset *before, uint32_t count)
{
    rd_kafka_topic_partition_list_t *offsets = mr_rdkafka_list_of(before, count);
    rd_kafka_event_t *reply = mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_DELETERECORDS, -1, ask_deletion, offsets);
    rd_kafka_topic_partition_list_destroy(offsets);
    mr_kafka_code code = rd_kafka_event_error(reply);
    const rd_kafka_topic_partition_list_t *results = code ? NULL : rd_kafka_DeleteRecords_result_offsets(reply);
    for (int i = 0; results && !code && i < results->cnt; i++)
        code = results->elems[i].err;
    rd_kafka_event_destroy(reply);
    return code;
}
