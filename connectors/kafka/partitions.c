/* Which partitions a source has, where they start and end, and what to do when their data is gone. */
#include "base/log.h"
#include "connectors/kafka/source.h"

static void list_topic(const mr_kafka_source *source, const rd_kafka_metadata_topic_t *topic, mr_arena *arena,
                       mr_kafka_listing *out)
{
    const mr_kafka_subscription *subscription = &source->subscription;
    if (!mr_kafka_subscribes_to_topic(subscription, topic->topic))
        return;
    const char *name = mr_arena_string(arena, mr_bytes_of(topic->topic));
    /* Other trouble outranks a missing topic, since it leaves the listing incomplete. */
    if (topic->err && (!out->trouble || out->trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)) {
        out->troubled_topic = name;
        out->trouble = topic->err;
    }
    out->widest = MR_MAX(out->widest, (uint32_t)topic->partition_cnt);
    for (int i = 0; i < topic->partition_cnt; i++) {
        mr_kafka_entry entry = { name, topic->partitions[i].id };
        if (!mr_kafka_in_portion(source, entry.partition) ||
            (subscription->assigned && !mr_kafka_subscribes_to_partition(subscription, name, entry.partition)))
            continue;
        out->leaderless |= topic->partitions[i].leader < 0;
        MR_ARENA_PUSH(arena, out->partitions, out->count, entry);
    }
}

rd_kafka_resp_err_t mr_kafka_list(mr_kafka_source *source, int timeout_ms, mr_arena *arena, mr_kafka_listing *out)
{
    const mr_kafka_subscription *subscription = &source->subscription;
    *out = (mr_kafka_listing){ 0 };
    for (uint32_t i = 0; i < MR_MAX(subscription->topic_count, 1); i++) {
        const char *topic = subscription->pattern ? NULL : subscription->topics[i];
        const rd_kafka_metadata_t *metadata;
        rd_kafka_resp_err_t code = mr_kafka_describe(source->client, topic, timeout_ms, &metadata);
        if (code)
            return code;
        for (int t = 0; t < metadata->topic_cnt; t++)
            list_topic(source, &metadata->topics[t], arena, out);
        rd_kafka_metadata_destroy(metadata);
    }
    mr_kafka_entries_sort(out->partitions, out->count);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t mr_kafka_resolve(mr_kafka_source *source, const mr_kafka_entry *entries, uint32_t count,
                                     int timeout_ms, int64_t *offsets)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (uint32_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, entries[i].topic, entries[i].partition)->offset = entries[i].value;
    rd_kafka_resp_err_t code = mr_kafka_look_up(source->client, list, timeout_ms);
    for (uint32_t i = 0; !code && i < count; i++)
        offsets[i] = rd_kafka_topic_partition_list_find(list, entries[i].topic, entries[i].partition)->offset;
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

mr_kafka_partition *mr_kafka_add_partition(mr_kafka_source *source, const mr_kafka_entry *start, int64_t end)
{
    mr_arena *arena = &source->arena;
    mr_kafka_partition *partition = mr_calloc_aligned(1, sizeof *partition);
    partition->base = (mr_partition){
        .table = source->table,
        .name = mr_arena_format(arena, "%s/%" PRId32, start->topic, start->partition),
        .label = mr_arena_format(arena, "topic %s, partition %" PRId32 ", offset", start->topic, start->partition),
        .tells_end = true,
        .position = start->value,
    };
    partition->topic = mr_bytes_of(mr_arena_string(arena, mr_bytes_of(start->topic)));
    partition->number = start->partition;
    partition->end = end;
    partition->lost_at = MR_KAFKA_NOT_LOST;
    partition->reader = &source->readers[source->partition_count % source->reader_count];
    MR_ARENA_PUSH(arena, source->partitions, source->partition_count, partition);
    return partition;
}

static bool judge_loss(const mr_kafka_source *source, mr_error *loss)
{
    if (source->fail_on_data_loss)
        return mr_error_hint(loss, "To go on without those records, set the option 'failOnDataLoss' = 'false'.");
    loss->where = MR_NO_SPAN;
    mr_log_error(MR_LOG_WARNING, loss);
    return true;
}

bool mr_kafka_check_range(const mr_kafka_source *source, mr_kafka_entry *position, int64_t low, int64_t high,
                          mr_error *err)
{
    int64_t offset = position->value;
    if (offset >= low && offset <= high)
        return true;
    position->value = offset < low ? low : high;
    mr_error_set(err, MR_FAULT_EXTERNAL, source->table->where,
                 "data of table \"%s\" may be lost: offset %" PRId64 " of topic %s, partition %" PRId32
                 " is out of range",
                 source->table->name, offset, position->topic, position->partition);
    if (offset < low)
        mr_error_cause(err, "The partition now starts at offset %" PRId64 ": older records were deleted.", low);
    else
        mr_error_cause(err, "The partition ends at offset %" PRId64 ": it may have been truncated or made anew.", high);
    return judge_loss(source, err);
}

bool mr_kafka_report_deleted(const mr_kafka_source *source, const char *topic, int32_t partition, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, source->table->where,
                 "data of table \"%s\" may be lost: topic %s, partition %" PRId32 " has been deleted",
                 source->table->name, topic, partition);
    return judge_loss(source, err);
}
