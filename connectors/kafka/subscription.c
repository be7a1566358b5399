#include "connectors/kafka/subscription.h"

#include "connectors/kafka/properties.h"
#include "expr/convert.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "connectors/kafka/client.h"
#include "expr/json/json.h"

static int compare_entries(const void *left, const void *right)
{
    const mr_kafka_partition_offset *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    return order ? order : MR_ORDER(a->partition, b->partition);
}

void mr_kafka_offsets_sort(mr_kafka_partition_offset *entries, uint32_t count)
{
    if (count)
        qsort(entries, count, sizeof *entries, compare_entries);
}

const mr_kafka_partition_offset *mr_kafka_offsets_find(const mr_kafka_partition_offset *sorted, uint32_t count,
                                                       const char *topic, int32_t partition)
{
    mr_kafka_partition_offset wanted = { topic, partition };
    return count ? bsearch(&wanted, sorted, count, sizeof *sorted, compare_entries) : NULL;
}

static bool parse_partition(const char *text, int32_t *out)
{
    int64_t number;
    if (!mr_parse_int(text, &number) || number < 0 || number > INT32_MAX)
        return false;
    *out = (int32_t)number;
    return true;
}

bool mr_kafka_offset_of_position(const mr_position *position, mr_arena *arena, mr_kafka_partition_offset *out)
{
    char *rest = mr_arena_string(arena, mr_bytes_of(position->partition));
    const char *topic = strsep(&rest, "/"), *number = strsep(&rest, "@");
    mr_kafka_bookmark *bookmark = rest ? MR_ARENA_NEW(arena, mr_kafka_bookmark) : NULL;
    *out = (mr_kafka_partition_offset){ topic, 0, position->position, bookmark };
    return number && parse_partition(number, &out->partition) && out->value >= 0 &&
           (!rest || mr_kafka_bookmark_parse(rest, arena, bookmark));
}

bool mr_kafka_check_topic_name(const mr_option *option, const char *name, mr_error *err)
{
    if (mr_kafka_topic_name_is_legal(mr_bytes_of(name)))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, option->value_at, "\"%s\" cannot be the name of a Kafka topic", name);
    return mr_error_cause(err, "A name has 1 to 249 letters, digits, dots, underscores and hyphens.");
}

static const char *trimmed(mr_arena *arena, const char *text, size_t size)
{
    return mr_arena_string(arena, mr_trim_blanks((mr_bytes){ text, size }));
}

static bool add_topic(mr_kafka_subscription *out, const mr_option *option, const char *name, mr_arena *arena,
                      mr_error *err)
{
    if (!mr_kafka_subscribes_to_topic(out, name))
        MR_ARENA_PUSH(arena, out->topics, out->topic_count, name);
    return mr_kafka_check_topic_name(option, name, err);
}

static bool refuse_shape(const mr_option *option, const char *shape, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_USAGE, option->value_at, "option \"%s\" must be %s", option->name, shape);
}

static bool parse_list(mr_kafka_subscription *out, const mr_option *option, mr_arena *arena, mr_error *err)
{
    for (const char *rest = option->value; *rest; rest += *rest == ',') {
        size_t size = strcspn(rest, ",");
        const char *name = trimmed(arena, rest, size);
        if (*name && !add_topic(out, option, name, arena, err))
            return false;
        rest += size;
    }
    return out->topic_count || refuse_shape(option, "one or more topics, with commas between", err);
}

static void free_pattern(void *pattern)
{
    pcre2_code_free(pattern);
}

static bool parse_pattern(mr_kafka_subscription *out, const mr_option *option, mr_arena *arena, mr_error *err)
{
    const char *text = trimmed(arena, option->value, strlen(option->value));
    if (!*text)
        return refuse_shape(option, "a regular expression", err);
    int code;
    PCRE2_SIZE offset;
    out->pattern = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED | PCRE2_ENDANCHORED, &code,
                                 &offset, NULL);
    if (!out->pattern) {
        PCRE2_UCHAR reason[160];
        pcre2_get_error_message(code, reason, sizeof reason);
        refuse_shape(option, "a regular expression", err);
        return mr_error_cause(err, "At character %zu: %s.", offset + 1, (const char *)reason);
    }
    mr_arena_defer(arena, free_pattern, out->pattern);
    return true;
}

/* An object with at least one member, or NULL. */
static const mr_json *parse_topics(const mr_option *option, mr_arena *arena)
{
    mr_error ignored;
    const mr_json *topics = mr_json_parse(arena, mr_bytes_of(option->value), &ignored);
    return topics && topics->kind == MR_JSON_OBJECT && topics->count ? topics : NULL;
}

static bool parse_assignment(mr_kafka_subscription *out, const mr_option *option, mr_arena *arena, mr_error *err)
{
    static const char shape[] = "JSON such as {\"topicA\":[0,1],\"topicB\":[2]}";
    const mr_json *topics = parse_topics(option, arena);
    if (!topics)
        return refuse_shape(option, shape, err);
    for (const mr_json *topic = topics->items; topic < topics->items + topics->count; topic++) {
        if (topic->kind != MR_JSON_ARRAY || !topic->count)
            return refuse_shape(option, shape, err);
        if (!add_topic(out, option, topic->name.data, arena, err))
            return false;
        for (size_t i = 0; i < topic->count; i++) {
            mr_kafka_partition_offset entry = { topic->name.data };
            if (topic->items[i].kind != MR_JSON_NUMBER || !parse_partition(topic->items[i].text.data, &entry.partition))
                return refuse_shape(option, shape, err);
            MR_ARENA_PUSH(arena, out->assigned, out->assigned_count, entry);
        }
    }
    mr_kafka_offsets_sort(out->assigned, out->assigned_count);
    return true;
}

static bool parse_starts(mr_kafka_subscription *out, mr_arena *arena)
{
    const mr_json *topics = parse_topics(out->start_option, arena);
    for (size_t t = 0; topics && t < topics->count; t++) {
        const mr_json *topic = &topics->items[t];
        if (topic->kind != MR_JSON_OBJECT)
            return false;
        for (size_t i = 0; i < topic->count; i++) {
            const mr_json *start = &topic->items[i];
            mr_kafka_partition_offset entry = { topic->name.data };
            if (start->kind != MR_JSON_NUMBER || !parse_partition(start->name.data, &entry.partition) ||
                !mr_parse_int(start->text.data, &entry.value) || entry.value < MR_KAFKA_EARLIEST)
                return false;
            MR_ARENA_PUSH(arena, out->starts, out->start_count, entry);
        }
    }
    mr_kafka_offsets_sort(out->starts, out->start_count);
    return out->start_count > 0;
}

static bool parse_start(mr_kafka_subscription *out, const mr_table *table, bool lenient, mr_arena *arena, mr_error *err)
{
    const mr_option *time = mr_option_find(table, "startingTimestamp");
    const mr_option *times = mr_option_find(table, "startingOffsetsByTimestamp");
    const mr_option *option = time ? time : times ? times : mr_option_find(table, "startingOffsets");
    out->start = MR_KAFKA_LATEST;
    if (!option || (lenient && mr_kafka_option_is_blank(option)))
        return true;
    out->start_option = option;
    out->by_time = time || times;
    out->latest_if_no_match =
        strcasecmp(mr_option_text(table, "startingOffsetsByTimestampStrategy", ""), "latest") == 0;
    const char *text = trimmed(arena, option->value, strlen(option->value));
    if (time)
        return (mr_parse_int(text, &out->start) && out->start >= 0) ||
               refuse_shape(option, "a time in milliseconds since 1970", err);
    if (times)
        return parse_starts(out, arena) ||
               refuse_shape(option, "JSON such as {\"topicA\":{\"0\":1700000000000}}, in milliseconds since 1970", err);
    if (strcasecmp(text, "earliest") == 0)
        out->start = MR_KAFKA_EARLIEST;
    else if (strcasecmp(text, "latest") != 0 && !parse_starts(out, arena))
        return refuse_shape(option, "\"earliest\", \"latest\" or JSON such as {\"topicA\":{\"0\":23,\"1\":-2}}", err);
    return true;
}

bool mr_kafka_subscription_parse(const mr_table *table, bool lenient, mr_arena *arena, mr_kafka_subscription *out,
                                 mr_error *err)
{
    static const struct {
        const char *name;
        bool (*parse)(mr_kafka_subscription *out, const mr_option *option, mr_arena *arena, mr_error *err);
    } ways[] = { { "subscribe", parse_list }, { "subscribePattern", parse_pattern }, { "assign", parse_assignment } };
    *out = (mr_kafka_subscription){ 0 };
    const mr_option *chosen = NULL;
    for (size_t i = 0; i < MR_COUNT(ways); i++) {
        const mr_option *option = mr_option_find(table, ways[i].name);
        if (!option)
            continue;
        if (chosen)
            return mr_error_set(err, MR_FAULT_USAGE, option->name_at, "table \"%s\" cannot have both \"%s\" and \"%s\"",
                                table->name, chosen->name, option->name);
        chosen = option;
        if (!(lenient && mr_kafka_option_is_blank(option)) && !ways[i].parse(out, option, arena, err))
            return false;
    }
    if (!chosen) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" does not say which Kafka topics to read",
                     table->name);
        return mr_error_hint(err, "Add one of the options \"subscribe\", \"subscribePattern\" and \"assign\".");
    }
    return parse_start(out, table, lenient, arena, err);
}

static bool matches(const pcre2_code *pattern, const char *topic)
{
    static const char *const internal[] = { "__consumer_offsets", "__transaction_state", "__share_group_state" };
    for (size_t i = 0; i < MR_COUNT(internal); i++)
        if (strcmp(topic, internal[i]) == 0)
            return false;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool found = pcre2_match(pattern, (PCRE2_SPTR)topic, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) >= 0;
    pcre2_match_data_free(match);
    return found;
}

bool mr_kafka_subscribes_to_topic(const mr_kafka_subscription *subscription, const char *topic)
{
    for (uint32_t i = 0; i < subscription->topic_count; i++)
        if (strcmp(subscription->topics[i], topic) == 0)
            return true;
    return subscription->pattern && matches(subscription->pattern, topic);
}

bool mr_kafka_subscribes_to_partition(const mr_kafka_subscription *subscription, const char *topic, int32_t partition)
{
    if (subscription->assigned)
        return mr_kafka_offsets_find(subscription->assigned, subscription->assigned_count, topic, partition);
    return mr_kafka_subscribes_to_topic(subscription, topic);
}
