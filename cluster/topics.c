/* A cluster's topics: how many partitions they have, making them, and refusing those that would lose something. */
#include <stdlib.h>

#include "base/log.h"
#include "base/stop.h"
#include "cluster/member.h"
#include "connectors/kafka/control.h"
#include "connectors/kafka/source/source.h"

enum { DEFAULT_TASKS_MAX = 16 };

#define SIZES                                                                                                          \
    { "max.message.bytes", MR_CLUSTER_MESSAGE_BYTES },                                                                 \
    {                                                                                                                  \
        "segment.bytes", "134217728"                                                                                   \
    }

/* Compaction passes over the open segment, so its age and size bound the history that a restore has to read. */
static const mr_kafka_default compacted[] = {
    { "cleanup.policy", "compact" }, { "delete.retention.ms", "86400000" }, { "segment.ms", "600000" }, SIZES, { 0 },
};

static const mr_kafka_default trimmed[] = {
    { "cleanup.policy", "delete" }, { "retention.ms", "-1" }, { "retention.bytes", "-1" }, SIZES, { 0 },
};

typedef struct {
    const char *name;
    const mr_kafka_default *settings;
    uint32_t partition_count; /* 0 while it is missing. */
} topic;

typedef struct {
    mr_cluster *cluster;
    mr_arena arena;
    topic *topics; /* The tasks' own comes first. */
    uint32_t count;
} topic_list;

static bool add_topic(topic_list *self, const char *name, const mr_kafka_default *settings, mr_error *err)
{
    topic found = { name, settings };
    if (name && !mr_kafka_count_partitions(self->cluster->client, name, false, self->cluster->config.stopping,
                                           &found.partition_count, err))
        return false;
    if (name)
        MR_ARENA_PUSH(&self->arena, self->topics, self->count, found);
    return true;
}

static bool count_source_partitions(mr_cluster *cluster, bool all, mr_error *err)
{
    const mr_topology *topology = &cluster->routes->topology;
    cluster->partition_counts = MR_ARENA_ARRAY(&cluster->arena, uint32_t, topology->stage_count);
    for (const mr_stage_plan *stage = topology->stages; stage < topology->stages + topology->stage_count; stage++)
        if (stage->kind == MR_STAGE_SOURCE && stage->heads[0]->streaming &&
            (all || mr_routes_rely_on_partitioning(cluster->routes, stage->input)) &&
            !mr_kafka_source_partition_count(stage->input, cluster->config.stopping,
                                             &cluster->partition_counts[stage->index], err))
            return false;
    return true;
}

static bool check_joins_line_up(const mr_cluster *cluster, mr_error *err)
{
    const mr_routes *routes = cluster->routes;
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++) {
        if (!at->partitionings[0].input)
            continue;
        const mr_input *left = at->partitionings[0].input, *right = at->partitionings[1].input;
        if (mr_cluster_partition_count(cluster, left) == mr_cluster_partition_count(cluster, right))
            continue;
        mr_error_set(err, MR_FAULT_USAGE, mr_option_where(right->table, "partitionedBy"),
                     "tables \"%s\" and \"%s\" are not partitioned alike", left->table->name, right->table->name);
        mr_error_cause(err, "They are joined in place, and have %u and %u partitions.",
                       mr_cluster_partition_count(cluster, left), mr_cluster_partition_count(cluster, right));
        return mr_error_hint(err, "Remove \"partitionedBy\" from one of them.");
    }
    return true;
}

static bool count_tasks(mr_cluster *cluster, uint32_t existing, mr_error *err)
{
    uint32_t wanted = (uint32_t)cluster->settings.cluster_tasks, most_partitions = 1;
    if (!count_source_partitions(cluster, !existing, err) || !check_joins_line_up(cluster, err))
        return false;
    for (uint32_t i = 0; i < cluster->routes->topology.stage_count; i++)
        most_partitions = MR_MAX(most_partitions, cluster->partition_counts[i]);
    cluster->task_count = existing ? existing : wanted ? wanted : MR_MIN(most_partitions, DEFAULT_TASKS_MAX);
    if (existing <= MR_KEY_GROUPS && (!wanted || wanted == cluster->task_count))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "cluster \"%s\" cannot have %u tasks", cluster->routes->name,
                 wanted ? wanted : existing);
    mr_error_cause(err, "It has one for each partition of topic %s, which has %u, and %d at most.",
                   cluster->routes->tasks_topic, existing, MR_KEY_GROUPS);
    return mr_error_hint(err, "Leave cluster.tasks as it was, or start a cluster of another name.");
}

static bool find_leftover(const topic_list *self, const char **leftover, mr_error *err)
{
    const mr_cluster *cluster = self->cluster;
    for (const topic *at = self->topics; at < self->topics + self->count; at++) {
        for (uint32_t i = 0; at->settings == trimmed && !*leftover && i < at->partition_count; i++) {
            int64_t end;
            if (!mr_kafka_tail_find(&(mr_kafka_tail){ cluster->client, at->name, (int32_t)i }, MR_KAFKA_LATEST,
                                    cluster->config.stopping, &end, err))
                return false;
            *leftover = end > 0 ? at->name : NULL;
        }
    }
    return true;
}

/* A task commits before it sends anything. So batches with no manifest are of an earlier cluster of this name, and
 * would have this one's rows taken for repeats. The batches are looked for first, as another process may be starting
 * too. */
static bool check_history(const topic_list *self, bool may_look_again, mr_error *err)
{
    const mr_cluster *cluster = self->cluster;
    const char *leftover = NULL;
    uint32_t partition_count;
    bool has_begun = false;
    if (!find_leftover(self, &leftover, err) ||
        !mr_kafka_count_partitions(cluster->client, self->topics[0].name, false, cluster->config.stopping,
                                   &partition_count, err) ||
        (partition_count >= cluster->task_count && !mr_cluster_check_fit(cluster, &has_begun, err)))
        return false;
    if (has_begun || !leftover)
        return true;
    if (may_look_again) { /* A commit becomes visible a moment after it is acknowledged. */
        mr_sleep_unless(cluster->config.stopping, 1000);
        return check_history(self, false, err);
    }
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka topic \"%s\" is left over from an earlier cluster",
                 leftover);
    return mr_error_hint(err, "Delete every topic whose name begins with \"%s-\", or choose another name.",
                         cluster->routes->group);
}

static void print_commands(topic_list *self)
{
    mr_buf text = { .arena = &self->arena };
    for (const topic *at = self->topics; at < self->topics + self->count; at++) {
        if (at->partition_count)
            continue;
        mr_buf_printf(&text, "kafka-topics.sh --bootstrap-server BROKER --create --topic %s --partitions %u", at->name,
                      self->cluster->task_count);
        for (const mr_kafka_default *setting = at->settings; setting->name; setting++)
            mr_buf_printf(&text, " --config %s=%s", setting->name, setting->value);
        mr_log(MR_LOG_NOTE, "to create: %s", mr_buf_string(&text));
        text.size = 0;
    }
}

/* Only what could lose data matters. A broker that will not say is trusted. */
static bool check_settings(const mr_cluster *cluster, const topic *existing, mr_error *err)
{
    const char *name = compacted[1].name;
    char value[MR_KAFKA_SETTING_BYTES];
    if (!mr_kafka_topic_setting(cluster->client, -1, existing->name, "cleanup.policy", value))
        return true;
    if (strcmp(value, existing->settings[0].value) != 0) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka topic \"%s\" has cleanup.policy=%s", existing->name,
                     value);
        return mr_error_hint(err, "Set it to %s.", existing->settings[0].value);
    }
    if (existing->settings != compacted || !mr_kafka_topic_setting(cluster->client, -1, existing->name, name, value) ||
        strtoll(value, NULL, 10) >= strtoll(compacted[1].value, NULL, 10))
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka topic \"%s\" has %s=%s", existing->name, name, value);
    return mr_error_hint(err, "Set it to %s or more, so that a cache misses no deletion.", compacted[1].value);
}

static bool prepare_topic(topic_list *self, topic *wanted, mr_error *err)
{
    const mr_cluster *cluster = self->cluster;
    if (wanted->partition_count && !check_settings(cluster, wanted, err))
        return false;
    if (!wanted->partition_count &&
        !mr_kafka_create_topic(cluster->client, wanted->name, cluster->task_count, wanted->settings, err)) {
        print_commands(self);
        return mr_error_hint(
            err, "Have the topics above created, and grant this user Describe, Read, Write and Delete on them.");
    }
    if (!mr_kafka_count_partitions(cluster->client, wanted->name, true, cluster->config.stopping,
                                   &wanted->partition_count, err))
        return false;
    if (wanted->partition_count == cluster->task_count)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka topic \"%s\" has %u partitions", wanted->name,
                 wanted->partition_count);
    return mr_error_cause(err, "It needs one for each of the cluster's %u tasks.", cluster->task_count);
}

static const char *owner_of(const char *name, mr_arena *arena)
{
    return mr_arena_format(arena, "topic:%s", name);
}

static bool note_ids(const topic_list *self, mr_error *err)
{
    mr_cluster *cluster = self->cluster;
    for (const topic *at = self->topics; at < self->topics + self->count; at++)
        MR_ARENA_PUSH(&cluster->arena, cluster->topics, cluster->topic_count, at->name);
    cluster->topic_ids = MR_ARENA_ARRAY(&cluster->arena, mr_kafka_ids, self->count);
    mr_kafka_attempts attempts = mr_kafka_attempts_begin(cluster->client, cluster->config.stopping);
    for (mr_kafka_code code;
         (code = mr_kafka_find_ids(cluster->client, -1, cluster->topics, self->count, cluster->topic_ids));)
        if (!mr_kafka_try_again(&attempts, code, err))
            return false;
    for (uint32_t i = 0; i < self->count; i++)
        if (*cluster->topic_ids[i].topic)
            mr_metadata_add(&cluster->contract, owner_of(cluster->topics[i], &cluster->arena),
                            cluster->topic_ids[i].topic, 0);
    return true;
}

/* A topic whose id the broker does not give is not checked. */
bool mr_cluster_check_topic_ids(const mr_cluster *cluster, const mr_manifest *manifest, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_kafka_ids *others = MR_ARENA_ARRAY(&arena, mr_kafka_ids, cluster->topic_count);
    if (!manifest)
        mr_kafka_find_ids(cluster->client, -1, cluster->topics, cluster->topic_count, others);
    const char *replaced = NULL;
    for (uint32_t i = 0; i < cluster->topic_count; i++) {
        const char *saved = manifest ? mr_name_of_entry(manifest, owner_of(cluster->topics[i], &arena)) : NULL;
        if (saved)
            mr_kafka_topic_id_set(others[i].topic, saved);
        replaced = mr_kafka_ids_differ(&others[i], &cluster->topic_ids[i]) ? cluster->topics[i] : replaced;
    }
    mr_arena_free(&arena);
    if (!replaced)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka topic \"%s\" is not the one that cluster \"%s\" has used",
                 replaced, cluster->routes->name);
    mr_error_cause(err, "It has another id, so it was deleted and made again, or is a mirror's.");
    return mr_error_hint(err, "Start a cluster of another name, and choose its start with \"startingTimestamp\".");
}

bool mr_cluster_prepare_topics(mr_cluster *cluster, mr_error *err)
{
    const mr_routes *routes = cluster->routes;
    topic_list self = { cluster };
    bool ok = add_topic(&self, routes->tasks_topic, compacted, err) &&
              add_topic(&self, routes->changelog_topic, compacted, err) &&
              mr_cluster_adopt_topic_names(cluster, self.topics[0].partition_count, err);
    for (uint32_t i = 0; ok && i < routes->repartition_topic_count; i++)
        ok = add_topic(&self, routes->repartition_topics[i].topic, trimmed, err);
    ok = ok && count_tasks(cluster, self.topics[0].partition_count, err);
    /* A pipeline that is refused leaves no topic behind. */
    if (ok)
        mr_contract_build(cluster);
    ok = ok && check_history(&self, true, err);
    for (uint32_t i = 0; ok && i < self.count; i++)
        ok = prepare_topic(&self, &self.topics[i], err);
    ok = ok && note_ids(&self, err);
    mr_arena_free(&self.arena);
    return ok;
}
