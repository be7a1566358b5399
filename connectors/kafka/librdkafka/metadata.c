/* Which topics and partitions a cluster has, and their offsets. */
#include "connectors/kafka/librdkafka/handle.h"

enum {
    LEADERS_TIMEOUT_MS = 1000,
    OFFSETS_AT_ONCE = 256, /* The library's work grows with the square of this. */
};

static void copy_metadata(const rd_kafka_metadata_t *from, mr_arena *arena, mr_kafka_metadata *to)
{
    to->topic_count = (uint32_t)from->topic_cnt;
    to->topics = MR_ARENA_ARRAY(arena, mr_kafka_topic_metadata, to->topic_count);
    /* The broker that answered is up, but has no number if it is known only by a bootstrap address. */
    to->broker = from->orig_broker_id < 0 && from->broker_cnt ? from->brokers[0].id : from->orig_broker_id;
    for (uint32_t t = 0; t < to->topic_count; t++) {
        const rd_kafka_metadata_topic_t *topic = &from->topics[t];
        uint32_t count = (uint32_t)topic->partition_cnt;
        struct mr_kafka_partition_metadata *partitions =
            MR_ARENA_ARRAY(arena, struct mr_kafka_partition_metadata, count);
        for (uint32_t i = 0; i < count; i++)
            partitions[i] =
                (struct mr_kafka_partition_metadata){ topic->partitions[i].id, topic->partitions[i].leader >= 0 };
        to->topics[t] = (mr_kafka_topic_metadata){ mr_arena_string(arena, mr_bytes_of(topic->topic)), topic->err, count,
                                                   partitions };
    }
}

mr_kafka_code mr_kafka_describe(mr_kafka_client *client, const char *topic, int timeout_ms, mr_arena *arena,
                                mr_kafka_metadata *out)
{
    rd_kafka_topic_t *handle = topic ? rd_kafka_topic_new(client->handle, topic, NULL) : NULL;
    if (topic && !handle)
        return rd_kafka_last_error();
    const rd_kafka_metadata_t *metadata;
    mr_kafka_code code = rd_kafka_metadata(client->handle, !topic, handle, &metadata, timeout_ms);
    if (handle)
        rd_kafka_topic_destroy(handle);
    if (code)
        return code;
    copy_metadata(metadata, arena, out);
    rd_kafka_metadata_destroy(metadata);
    return topic && out->topic_count != 1 ? RD_KAFKA_RESP_ERR__BAD_MSG : RD_KAFKA_RESP_ERR_NO_ERROR;
}

mr_kafka_code mr_kafka_partition_count(mr_kafka_client *client, const char *topic, int timeout_ms, uint32_t *count)
{
    mr_arena arena = { 0 };
    mr_kafka_metadata metadata = { 0 };
    mr_kafka_code code = mr_kafka_describe(client, topic, timeout_ms, &arena, &metadata);
    if (!code && metadata.topics)
        code = metadata.topics->code;
    *count = !code && metadata.topics ? metadata.topics->partition_count : 0;
    mr_arena_free(&arena);
    return code;
}

void mr_kafka_find_leaders(mr_kafka_client *client, const char *topic)
{
    mr_kafka_partition_count(client, topic, LEADERS_TIMEOUT_MS, &(uint32_t){ 0 });
}

/* Kafka's protocol takes the two ends as the times -2 and -1, so one request to each leader answers for them all. */
static mr_kafka_code list_some_offsets(mr_kafka_client *client, const mr_kafka_partition_offset *entries,
                                       uint32_t count, int timeout_ms, int64_t *offsets, int32_t *leader_epochs)
{
    rd_kafka_topic_partition_list_t *list = mr_rdkafka_list_of(entries, count);
    mr_kafka_code code = rd_kafka_offsets_for_times(client->handle, list, timeout_ms);
    for (uint32_t i = 0; !code && i < count; i++) {
        const rd_kafka_topic_partition_t *found =
            rd_kafka_topic_partition_list_find(list, entries[i].topic, entries[i].partition);
        code = found->err;
        if (!code && entries[i].value < 0 && found->offset < 0)
            code = MR_KAFKA_LEADER_NOT_AVAILABLE;
        offsets[i] = found->offset;
        if (leader_epochs)
            leader_epochs[i] = rd_kafka_topic_partition_get_leader_epoch(found);
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

mr_kafka_code mr_kafka_list_offsets(mr_kafka_client *client, const mr_kafka_partition_offset *entries, uint32_t count,
                                    int timeout_ms, int64_t *offsets, int32_t *leader_epochs)
{
    mr_kafka_code code = MR_KAFKA_OK;
    for (uint32_t done = 0; !code && done < count; done += OFFSETS_AT_ONCE)
        code = list_some_offsets(client, entries + done, MR_MIN(count - done, OFFSETS_AT_ONCE), timeout_ms,
                                 offsets + done, leader_epochs ? leader_epochs + done : NULL);
    return code;
}

/* Where the group is denied, a request for its offsets just times out. The reason comes once, as the consumer's event.
 */
static bool is_group_denied(mr_kafka_client *client)
{
    bool is_denied = false;
    rd_kafka_queue_t *events = rd_kafka_queue_get_consumer(client->handle);
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(events, 0)); rd_kafka_event_destroy(event))
        is_denied |= rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    rd_kafka_queue_destroy(events);
    return is_denied;
}

mr_kafka_code mr_kafka_fetch_committed(mr_kafka_client *client, const mr_kafka_partition_offset *entries,
                                       uint32_t count, int timeout_ms, mr_arena *arena, mr_kafka_committed *out)
{
    rd_kafka_topic_partition_list_t *list = mr_rdkafka_list_of(entries, count);
    mr_kafka_code code = rd_kafka_committed(client->handle, list, timeout_ms);
    if (code && is_group_denied(client))
        code = RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    for (uint32_t i = 0; !code && i < count; i++) {
        const rd_kafka_topic_partition_t *found = &list->elems[i];
        mr_bytes metadata = { found->metadata, found->metadata_size };
        out[i] = (mr_kafka_committed){ found->offset, { mr_arena_string(arena, metadata), metadata.size } };
        code = found->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? RD_KAFKA_RESP_ERR_NO_ERROR : found->err;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}
