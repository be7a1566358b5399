/* What the processes of a cluster must agree on, as its manifests say it. */
#include <dirent.h>
#include <fnmatch.h>

#include "cluster/batch.h"
#include "cluster/member.h"
#include "rt/checkpoint/operator_ids.h"
#include "rt/checkpoint/reconcile.h"
#include "rt/exchange/column_map.h"

#define NAME_OWNER "repartition:%s"

static const char *columns_owner(const mr_repartition_topic *repartition_topic, uint32_t port, mr_arena *arena)
{
    return mr_arena_format(arena, "columns:%s/%u", repartition_topic->name, port);
}

static const char *placement_of(const mr_cluster *cluster, const mr_repartition_topic *repartition_topic,
                                mr_arena *arena)
{
    const mr_kafka_partitioning *partitioning = &repartition_topic->partitionings[0];
    if (!partitioning->input)
        return "by the hash of the whole key";
    return mr_arena_format(arena, "by column %s, which %s spreads over %u partitions",
                           partitioning->input->schema->fields[partitioning->column].name,
                           partitioning->by_crc32 ? "crc32" : "murmur2",
                           mr_cluster_partition_count(cluster, partitioning->input));
}

void mr_contract_build(mr_cluster *cluster)
{
    const mr_routes *routes = cluster->routes;
    mr_metadata *metadata = &cluster->contract;
    mr_metadata_add(metadata, MR_CLUSTER_METADATA, "tasks", cluster->task_count);
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++) {
        mr_metadata_add(metadata, mr_arena_format(&metadata->arena, "placement:%s", at->name),
                        placement_of(cluster, at, &metadata->arena), 0);
        if (at->stage->heads[0]->operator_id)
            mr_metadata_add(metadata, mr_arena_format(&metadata->arena, NAME_OWNER, at->stage->heads[0]->operator_id),
                            at->name, 0);
        for (uint32_t port = 0;
             !at->partitionings[0].input && at->stage->heads[0]->operator_id && port < MR_COUNT(at->columns); port++)
            if (*at->columns[port])
                mr_metadata_add(metadata, columns_owner(at, port, &metadata->arena), at->columns[port], 0);
    }
}

const char *mr_name_of_entry(const mr_manifest *manifest, const char *owner)
{
    for (uint32_t i = 0; i < manifest->metadata_count; i++)
        if (strcmp(manifest->metadata[i].owner, owner) == 0)
            return manifest->metadata[i].name;
    return NULL;
}

/* A column that one version's receivers need and the other's senders lack. */
static const char *find_changed_column(const mr_repartition_topic *repartition_topic, const mr_manifest *manifest,
                                       mr_arena *arena)
{
    for (uint32_t port = 0; port < MR_COUNT(repartition_topic->columns); port++) {
        const char *theirs = mr_name_of_entry(manifest, columns_owner(repartition_topic, port, arena)),
                   *ours = repartition_topic->columns[port];
        const char *missing = theirs ? mr_columns_missing(theirs, ours, arena) : NULL;
        if (missing || (theirs && (missing = mr_columns_missing(ours, theirs, arena))))
            return missing;
    }
    return NULL;
}

static const char *describe_repartition_topic(const mr_repartition_topic *repartition_topic)
{
    const mr_node *keyed = repartition_topic->stage->heads[0];
    return keyed->operator_id ? keyed->operator_id : keyed->query->name;
}

/* Describes a change after which state would be in the wrong task. NULL if there is none. */
static const char *find_move(const mr_cluster *cluster, const mr_manifest *manifest, mr_arena *arena)
{
    const mr_routes *routes = cluster->routes;
    if (mr_cluster_metadata(manifest, "tasks") != cluster->task_count)
        return mr_arena_format(arena, "It has %" PRId64 " tasks, and topic %s has %u partitions.",
                               mr_cluster_metadata(manifest, "tasks"), routes->tasks_topic, cluster->task_count);
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++) {
        const char *theirs = mr_name_of_entry(manifest, mr_arena_format(arena, "placement:%s", at->name));
        const char *ours = placement_of(cluster, at, arena);
        if (theirs && strcmp(theirs, ours) != 0)
            return mr_arena_format(arena, "Keys are placed %s, and would be placed %s, for the state of %s.", theirs,
                                   ours, describe_repartition_topic(at));
    }
    mr_saved_operators saved = mr_operator_ids_load(manifest, arena);
    const char *moved = mr_saved_find_moved(&saved, routes->topology.graph);
    return moved
               ? mr_arena_format(arena, "Queries into one sink must keep their places, and this has moved: %s.", moved)
               : NULL;
}

static const char *find_change(const mr_routes *routes, const mr_manifest *manifest, bool joining, mr_arena *arena)
{
    const char *change = mr_metadata_misfit(&routes->topology, manifest, joining, arena);
    for (uint32_t i = 0; joining && !change && i < routes->repartition_topic_count; i++) {
        const char *column = find_changed_column(&routes->repartition_topics[i], manifest, arena);
        if (column)
            change = mr_arena_format(
                arena, "Column \"%s\" would be null in rows that pass between the two versions, on their way to %s.",
                column, describe_repartition_topic(&routes->repartition_topics[i]));
    }
    return change;
}

bool mr_contract_check(const mr_cluster *cluster, const mr_manifest *manifest, bool joining, mr_error *err)
{
    if (!manifest->epoch)
        return true;
    mr_arena arena = { 0 };
    const char *move = find_move(cluster, manifest, &arena);
    const char *change =
        cluster->config.allow_state_change ? NULL : find_change(cluster->routes, manifest, joining, &arena);
    if (move || change) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the pipeline does not fit cluster \"%s\"",
                     cluster->routes->name);
        mr_error_cause(err, "%s", move ? move : change);
        mr_error_hint(err,
                      move ? "Start a cluster of another name."
                           : "`millrace check --cluster --checkpoint` lists every change. Pass --allow-state-change "
                             "to accept them, or start a cluster of another name.");
    }
    mr_arena_free(&arena);
    return !move && !change;
}

/* Reads the manifest of the first task that has committed. */
static bool read_any_manifest(const mr_cluster *cluster, uint32_t task_count, mr_arena *arena,
                              mr_stored_manifest *manifest, mr_error *err)
{
    bool ok = true;
    for (uint32_t index = 0; ok && !manifest->shown.epoch && index < task_count; index++) {
        mr_kafka_tail tail = { cluster->client, cluster->routes->tasks_topic, (int32_t)index };
        ok = mr_read_last_manifest(&tail, cluster->config.stopping, arena, manifest, err);
        mr_kafka_tail_stop(&tail);
    }
    return ok;
}

/* The name of an operator's repartition topic. Format version 1 has no entry for that, and names a topic
 * by its operator's id. */
static const char *saved_name(const mr_manifest *saved, const mr_manifest *reconciled, const char *operator_id,
                              mr_arena *arena)
{
    for (uint32_t i = 0; saved->version == 1 && i < saved->operator_id_count; i++)
        if (strcmp(reconciled->operator_ids[i], operator_id) == 0)
            return mr_arena_format(arena, "%08x", mr_shuffle_batch_id(saved->operator_ids[i]));
    return mr_name_of_entry(reconciled, mr_arena_format(arena, NAME_OWNER, operator_id));
}

static bool is_name_of_another(const mr_routes *routes, const mr_repartition_topic *own)
{
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (&routes->repartition_topics[i] != own && strcmp(routes->repartition_topics[i].name, own->name) == 0)
            return true;
    return false;
}

/* Rows may be waiting in the topic of an operator whose id an edit has changed. */
bool mr_cluster_adopt_topic_names(mr_cluster *cluster, uint32_t partition_count, mr_error *err)
{
    mr_routes *routes = (mr_routes *)cluster->routes;
    mr_arena scratch = { 0 }, *arena = &routes->topology.arena;
    mr_stored_manifest saved = { 0 };
    bool ok = read_any_manifest(cluster, partition_count, &scratch, &saved, err);
    const mr_manifest *reconciled = ok ? mr_manifest_reconcile(&saved.shown, routes->topology.graph, &scratch) : NULL;
    mr_repartition_topic *topics = routes->repartition_topics;
    bool *is_adopted = MR_ARENA_ARRAY(&scratch, bool, routes->repartition_topic_count);
    for (uint32_t i = 0; ok && i < routes->repartition_topic_count; i++) {
        const char *operator_id = topics[i].stage->heads[0]->operator_id;
        const char *name = operator_id ? saved_name(&saved.shown, reconciled, operator_id, &scratch) : NULL;
        is_adopted[i] = name;
        topics[i].name = name ? mr_arena_string(arena, mr_bytes_of(name)) : topics[i].name;
    }
    for (uint32_t i = 0; ok && i < routes->repartition_topic_count; i++) {
        while (!is_adopted[i] && is_name_of_another(routes, &topics[i]))
            topics[i].name = mr_arena_format(arena, "%08x", mr_shuffle_batch_id(topics[i].name));
        if (topics[i].topic)
            topics[i].topic = mr_arena_format(arena, "%s-exchange-%s", routes->group, topics[i].name);
    }
    mr_arena_free(&scratch);
    return ok;
}

bool mr_cluster_check_fit(const mr_cluster *cluster, bool *has_begun, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_stored_manifest manifest = { 0 };
    bool ok = read_any_manifest(cluster, cluster->task_count, &arena, &manifest, err) &&
              mr_contract_check(cluster, &manifest.shown, true, err);
    *has_begun = manifest.shown.epoch > 0;
    mr_arena_free(&arena);
    return ok;
}

/* The caches of tasks that have moved away may be of an older version. */
static const char *find_newest_cache(const char *directory, mr_arena *arena, mr_manifest *newest)
{
    const char *found = NULL;
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (fnmatch("task-[0-9]*", entry->d_name, 0) != 0)
            continue;
        const char *path = mr_arena_format(arena, "%s/%s", directory, entry->d_name);
        mr_manifest manifest;
        if (mr_manifest_read(path, arena, &manifest, &(mr_error){ 0 }) &&
            mr_cluster_metadata(&manifest, "committed at") > mr_cluster_metadata(newest, "committed at")) {
            *newest = manifest;
            found = path;
        }
    }
    if (listing)
        closedir(listing);
    return found;
}

bool mr_cluster_check_no_cache(const char *directory, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_manifest own = { 0 };
    bool is_cache = find_newest_cache(directory, &arena, &(mr_manifest){ 0 }) ||
                    (mr_manifest_read(directory, &arena, &own, err) && mr_cluster_metadata(&own, "tasks"));
    mr_arena_free(&arena);
    if (!is_cache)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "\"%s\" is a cluster's cache, not a checkpoint", directory);
    mr_error_cause(err, "The cluster's positions and state are in Kafka.");
    return mr_error_hint(err, "Run with --cluster to go on, or with another directory to start afresh.");
}

bool mr_cluster_compare(mr_buf *out, const mr_routes *routes, const char *directory, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_manifest manifest = { 0 };
    const char *cache = find_newest_cache(directory, &arena, &manifest);
    bool ok = cache ? mr_metadata_compare(out, routes->topology.graph, cache, err)
                    : mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "\"%s\" holds no task of a cluster", directory);
    for (uint32_t i = 0; ok && i < routes->repartition_topic_count; i++) {
        const char *column = find_changed_column(&routes->repartition_topics[i], &manifest, &arena);
        if (column)
            mr_buf_printf(out, "  changed  column \"%s\", on its way to %s\n", column,
                          describe_repartition_topic(&routes->repartition_topics[i]));
    }
    mr_arena_free(&arena);
    return ok;
}
