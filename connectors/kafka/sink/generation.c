#include "connectors/kafka/sink/generation.h"

#include <time.h>

#include "base/stop.h"

enum { STEP_MS = 3000, PAUSE_MS = 100 };

typedef struct {
    const mr_kafka_sink *sink;
    mr_arena arena;
    const char *name;
    mr_kafka_client *client;
    mr_kafka_partition_offset *partitions; /* The partitions whose offsets may hold a generation. */
    uint32_t partition_count;
    int64_t highest;
} owner_group;

static bool open_group(owner_group *group, const mr_kafka_sink *sink, mr_error *err)
{
    *group = (owner_group){ sink };
    group->name = mr_arena_format(&group->arena, "%s-owner", sink->transactional_id);
    const mr_kafka_default defaults[] = { { "group.id", group->name, true }, { 0 } };
    group->client = mr_kafka_client_open(sink->table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
    return group->client != NULL;
}

static void close_group(owner_group *group)
{
    mr_kafka_client_close(group->client);
    mr_arena_free(&group->arena);
}

/* An offset needs a topic that exists. Where rows name their own topics, any topic serves. */
static mr_kafka_code read_generations(owner_group *group, int timeout_ms)
{
    mr_arena *arena = &group->arena;
    mr_kafka_metadata metadata = { &(mr_kafka_topic_metadata){ group->sink->topic }, 1 };
    mr_kafka_code code =
        group->sink->topic ? MR_KAFKA_OK : mr_kafka_describe(group->client, NULL, timeout_ms, arena, &metadata);
    if (code || !metadata.topic_count)
        return code;
    group->partition_count = metadata.topic_count;
    group->partitions = MR_ARENA_ARRAY(arena, mr_kafka_partition_offset, group->partition_count);
    for (uint32_t i = 0; i < group->partition_count; i++)
        group->partitions[i] = (mr_kafka_partition_offset){ metadata.topics[i].name, 0, MR_KAFKA_LATEST };
    mr_kafka_committed *found = MR_ARENA_ARRAY(arena, mr_kafka_committed, group->partition_count);
    code = mr_kafka_fetch_committed(group->client, group->partitions, group->partition_count, timeout_ms, arena, found);
    for (uint32_t i = 0; !code && i < group->partition_count; i++)
        group->highest = MR_MAX(group->highest, found[i].offset);
    return code;
}

/* Commits the generation as an offset of the first topic that this user may read. */
static mr_kafka_code write_generation(owner_group *group, int64_t generation, int timeout_ms)
{
    mr_kafka_code code = MR_KAFKA_TOPIC_AUTHORIZATION_FAILED;
    for (uint32_t i = 0; code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED && i < group->partition_count; i++)
        code = mr_kafka_commit_offset(
            group->client, (mr_kafka_partition_offset){ group->partitions[i].topic, 0, generation }, timeout_ms);
    return code;
}

static bool is_denied(mr_kafka_code code)
{
    return code == MR_KAFKA_GROUP_AUTHORIZATION_FAILED || code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

bool mr_kafka_begin_generation(const mr_kafka_sink *sink, int64_t *generation, mr_error *err)
{
    owner_group group;
    bool ok = open_group(&group, sink, err);
    if (ok) {
        mr_kafka_attempts attempts = mr_kafka_attempts_begin(group.client, sink->stopping);
        mr_kafka_code code;
        while ((code = read_generations(&group, attempts.timeout_ms)) && !is_denied(code) &&
               (ok = mr_kafka_try_again(&attempts, code, err))) {
        }
        *generation = MR_MAX(time(NULL), group.highest + 1);
        while (ok && !is_denied(code) && (code = write_generation(&group, *generation, attempts.timeout_ms)) &&
               !is_denied(code))
            ok = mr_kafka_try_again(&attempts, code, err);
    }
    close_group(&group);
    return ok;
}

static bool explain(const owner_group *group, mr_kafka_code code, mr_error *err)
{
    const mr_table *table = group->sink->table;
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "Kafka has fenced this process off table \"%s\"", table->name);
    if (!code) {
        mr_error_cause(err, "A newer process has started from this checkpoint, or from a copy of it.");
        return mr_error_hint(err, "Nothing is lost or repeated. Let the newer one run.");
    }
    mr_error_cause(err, "Group \"%s\" would tell a timeout from a newer process, but could not be read (%s).",
                   group->name, mr_kafka_code_text(code));
    return mr_error_hint(err, "Nothing is lost or repeated. If no other process runs, start this one again.%s",
                         is_denied(code) ? " With the right to read as that group, it goes on by itself." : "");
}

bool mr_kafka_check_generation(mr_kafka_sink *sink, int64_t generation, const _Atomic bool *closing, mr_error *err)
{
    owner_group group;
    bool ok = open_group(&group, sink, err);
    if (ok) {
        mr_kafka_code code;
        while ((code = read_generations(&group, STEP_MS)) && !is_denied(code) && mr_sleep_unless(closing, PAUSE_MS)) {
            mr_kafka_client_poll(group.client);
            mr_kafka_outage_report(&sink->outage, group.client, code);
        }
        ok = (!code && group.highest <= generation) || explain(&group, code, err);
    }
    close_group(&group);
    return ok;
}
