#include "connectors/kafka/bookmark.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/text.h"

void mr_kafka_topic_id_set(char id[MR_KAFKA_TOPIC_ID_BYTES], const char *base64)
{
    snprintf(id, MR_KAFKA_TOPIC_ID_BYTES, "%s", base64);
    mr_base64_make_url_safe(id);
    if (!id[strspn(id, "A")])
        *id = '\0';
}

bool mr_kafka_clusters_differ(const mr_kafka_ids *a, const mr_kafka_ids *b)
{
    return *a->cluster && *b->cluster && strcmp(a->cluster, b->cluster) != 0;
}

bool mr_kafka_ids_differ(const mr_kafka_ids *a, const mr_kafka_ids *b)
{
    return *a->topic && *b->topic ? strcmp(a->topic, b->topic) != 0 : mr_kafka_clusters_differ(a, b);
}

void mr_kafka_bookmark_format(const mr_kafka_bookmark *bookmark, char text[MR_KAFKA_BOOKMARK_BYTES])
{
    snprintf(text, MR_KAFKA_BOOKMARK_BYTES, "%s:%" PRId32 ":%" PRId64 ":%s", bookmark->ids.topic,
             bookmark->leader_epoch, bookmark->gap, bookmark->ids.cluster);
}

bool mr_kafka_bookmark_parse(const char *text, mr_arena *arena, mr_kafka_bookmark *out)
{
    char *rest = mr_arena_string(arena, mr_bytes_of(text));
    const char *topic = strsep(&rest, ":"), *epoch = strsep(&rest, ":"), *gap = strsep(&rest, ":");
    int64_t number;
    if (!rest || !mr_parse_int(epoch, &number) || !mr_parse_int(gap, &out->gap) || out->gap < 0)
        return false;
    out->leader_epoch = (int32_t)number;
    snprintf(out->ids.topic, sizeof out->ids.topic, "%s", topic);
    snprintf(out->ids.cluster, sizeof out->ids.cluster, "%s", rest);
    return true;
}
