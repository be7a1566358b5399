/* Which partitions a source has, whose they are, and where they start and end. */
#include "connectors/kafka/source/source.h"

static void list_topic(const mr_kafka_source *source, const mr_kafka_topic_metadata *topic, mr_arena *arena,
                       mr_kafka_listing *out)
{
    const mr_kafka_subscription *subscription = &source->subscription;
    if (!mr_kafka_subscribes_to_topic(subscription, topic->name))
        return;
    const char *name = topic->name;
    /* Any other error takes precedence over a missing topic, since it leaves the listing incomplete. */
    if (topic->code && (!out->trouble || out->trouble == MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION)) {
        out->troubled_topic = name;
        out->trouble = topic->code;
    }
    out->count_in_any_assignment += topic->partition_count;
    out->most_partitions = MR_MAX(out->most_partitions, topic->partition_count);
    for (uint32_t i = 0; i < topic->partition_count; i++) {
        mr_kafka_partition_offset entry = { name, topic->partitions[i].number };
        if (!mr_kafka_in_assignment(source, entry.partition) ||
            (subscription->assigned && !mr_kafka_subscribes_to_partition(subscription, name, entry.partition)))
            continue;
        out->leaderless |= !topic->partitions[i].has_leader;
        MR_ARENA_PUSH(arena, out->partitions, out->count, entry);
    }
}

static mr_kafka_code add_ids(const mr_kafka_source *source, mr_arena *arena, mr_kafka_listing *listing)
{
    const char **topics = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < listing->count; i++)
        if (!count || topics[count - 1] != listing->partitions[i].topic)
            MR_ARENA_PUSH(arena, topics, count, listing->partitions[i].topic);
    mr_kafka_ids *ids = MR_ARENA_ARRAY(arena, mr_kafka_ids, count);
    mr_kafka_code code = mr_kafka_find_ids(source->client, listing->broker, topics, count, ids);
    mr_kafka_partition_offset *entry = listing->partitions;
    for (uint32_t i = 0; i < count; i++) {
        mr_kafka_bookmark *bookmark = MR_ARENA_NEW(arena, mr_kafka_bookmark);
        *bookmark = (mr_kafka_bookmark){ ids[i], MR_KAFKA_NO_EPOCH };
        for (; entry < listing->partitions + listing->count && entry->topic == topics[i]; entry++)
            entry->bookmark = bookmark;
    }
    return code;
}

mr_kafka_code mr_kafka_list(mr_kafka_source *source, int timeout_ms, mr_arena *arena, mr_kafka_listing *out)
{
    const mr_kafka_subscription *subscription = &source->subscription;
    *out = (mr_kafka_listing){ 0 };
    for (uint32_t i = 0; i < MR_MAX(subscription->topic_count, 1); i++) {
        const char *topic = subscription->pattern ? NULL : subscription->topics[i];
        mr_kafka_metadata metadata;
        mr_kafka_code code = mr_kafka_describe(source->client, topic, timeout_ms, arena, &metadata);
        if (code)
            return code;
        for (uint32_t t = 0; t < metadata.topic_count; t++)
            list_topic(source, &metadata.topics[t], arena, out);
        out->broker = metadata.broker;
    }
    mr_kafka_offsets_sort(out->partitions, out->count);
    if (out->count_in_any_assignment > source->listed_count && atomic_load(&source->readers_open))
        source->grown_ns = mr_monotonic_ns();
    if (!out->trouble || out->count_in_any_assignment > source->listed_count)
        source->listed_count = out->count_in_any_assignment;
    return MR_KAFKA_OK;
}

mr_kafka_code mr_kafka_list_with_ids(mr_kafka_source *source, int timeout_ms, mr_arena *arena, mr_kafka_listing *out)
{
    mr_kafka_code code = mr_kafka_list(source, timeout_ms, arena, out);
    return code ? code : add_ids(source, arena, out);
}

mr_kafka_partition *mr_kafka_add_partition(mr_kafka_source *source, const mr_kafka_partition_offset *start, int64_t end)
{
    mr_arena *arena = &source->arena;
    mr_kafka_partition *partition = mr_calloc_aligned(1, sizeof *partition);
    partition->base = (mr_partition){
        .table = source->table,
        .name = mr_arena_format(arena, "%s/%" PRId32, start->topic, start->partition),
        .label = mr_arena_format(arena, "topic %s, partition %" PRId32 ", offset", start->topic, start->partition),
        .tells_end = true,
        .position = start->value,
        .time_us = MR_TIME_NONE,
        .bookmark = partition->bookmark_text,
    };
    partition->bookmark = *start->bookmark;
    mr_kafka_bookmark_format(&partition->bookmark, partition->bookmark_text);
    partition->topic = mr_bytes_of(mr_arena_string(arena, mr_bytes_of(start->topic)));
    partition->number = start->partition;
    partition->end = end;
    partition->lost_at = MR_KAFKA_NOT_LOST;
    partition->reader = &source->readers[source->partition_count % source->reader_count];
    MR_ARENA_PUSH(arena, source->partitions, source->partition_count, partition);
    return partition;
}
