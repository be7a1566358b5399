/* Opening and closing a source: connects, finds the partitions, and settles where each starts. */
#include "connectors/kafka/source/source.h"

#include <stdlib.h>
#include <strings.h>

#include "base/log.h"

typedef struct {
    mr_kafka_source *source;
    const mr_connector_env *env;
    mr_arena arena;
    mr_kafka_attempts attempts;
    mr_kafka_partition_offset *saved; /* The checkpoint's positions that are still subscribed to, sorted. */
    uint32_t saved_count;
    mr_kafka_listing listing; /* Its values become the starting positions. */
    int32_t *leader_epochs;   /* Of the offsets that were resolved last. */
    mr_error *err;
} opening;

static bool read_saved_positions(opening *at)
{
    for (uint32_t i = 0; i < at->env->position_count; i++) {
        mr_kafka_partition_offset entry;
        if (!mr_kafka_offset_of_position(&at->env->positions[i], &at->arena, &entry))
            continue;
        if (at->env->moved_to_us)
            continue; /* A mirror may have other names for its topics. */
        if (mr_kafka_subscribes_to_partition(&at->source->subscription, entry.topic, entry.partition)) {
            MR_ARENA_PUSH(&at->arena, at->saved, at->saved_count, entry);
        } else if (!at->env->may_drop_positions) {
            mr_error_set(at->err, MR_FAULT_USAGE, at->source->table->where,
                         "table \"%s\" no longer reads topic %s, partition %" PRId32, at->source->table->name,
                         entry.topic, entry.partition);
            mr_error_cause(at->err, "The checkpoint has a position there, which would be dropped.");
            return mr_error_hint(at->err, "Pass --allow-state-change to accept that.");
        }
    }
    mr_kafka_offsets_sort(at->saved, at->saved_count);
    return true;
}

/* A partition that is assigned to another task counts as listed. */
static bool is_listed(const opening *at, const mr_kafka_partition_offset *entry)
{
    return !mr_kafka_in_assignment(at->source, entry->partition) ||
           mr_kafka_offsets_find(at->listing.partitions, at->listing.count, entry->topic, entry->partition);
}

/* A missing topic that was read before is lost data, not a wrong name. With failOnDataLoss off, any missing topic is
 * taken for that. */
static bool may_be_missing(const opening *at, const char *topic)
{
    for (uint32_t i = 0; i < at->saved_count; i++)
        if (strcmp(at->saved[i].topic, topic) == 0)
            return true;
    return at->env->resuming && !at->source->fail_on_data_loss;
}

static bool list_partitions(opening *at)
{
    for (;;) {
        mr_kafka_code code = mr_kafka_list_with_ids(at->source, at->attempts.timeout_ms, &at->arena, &at->listing);
        const char *topic = at->listing.troubled_topic;
        bool missing = at->listing.trouble == MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        if (!code && (!topic || (missing && may_be_missing(at, topic))))
            return true;
        if (code ? !mr_kafka_try_again(&at->attempts, code, at->err)
                 : !mr_kafka_await_topic(&at->attempts, topic, at->listing.trouble, at->err))
            return false;
    }
}

static bool check_nothing_is_missing(opening *at)
{
    const mr_kafka_source *source = at->source;
    for (const mr_kafka_partition_offset *saved = at->saved; saved && saved < at->saved + at->saved_count; saved++)
        if (!is_listed(at, saved) && !mr_kafka_report_deleted(source, saved->topic, saved->partition, at->err))
            return false;
    for (uint32_t i = 0; i < source->subscription.assigned_count; i++) {
        const mr_kafka_partition_offset *assigned = &source->subscription.assigned[i];
        if (!is_listed(at, assigned) && !(at->env->resuming && !source->fail_on_data_loss))
            return mr_error_set(at->err, MR_FAULT_EXTERNAL, mr_option_find(source->table, "assign")->value_at,
                                "Kafka topic \"%s\" has no partition %" PRId32, assigned->topic, assigned->partition);
    }
    if (at->listing.most_partitions == 0 && source->subscription.pattern)
        mr_log(MR_LOG_NOTE, "no Kafka topic matches the pattern of table \"%s\" yet", source->table->name);
    return true;
}

/* Looks up the offsets for the listing's values, which are times, EARLIEST or LATEST. NULL on failure. */
static int64_t *resolve_values(opening *at)
{
    int64_t *offsets = MR_ARENA_ARRAY(&at->arena, int64_t, at->listing.count);
    at->leader_epochs = MR_ARENA_ARRAY(&at->arena, int32_t, at->listing.count);
    for (;;) {
        mr_kafka_code code = mr_kafka_list_offsets(at->source->client, at->listing.partitions, at->listing.count,
                                                   at->attempts.timeout_ms, offsets, at->leader_epochs);
        if (!code)
            return offsets;
        if (!mr_kafka_try_again(&at->attempts, code, at->err))
            return NULL;
    }
}

static int64_t *resolve_all(opening *at, int64_t which_end)
{
    for (uint32_t i = 0; i < at->listing.count; i++)
        at->listing.partitions[i].value = which_end;
    return resolve_values(at);
}

/* Where reading must stop for now, which an open transaction puts before the end. Or NULL. */
static const int64_t *resolve_stable_ends(opening *at, const int64_t *highs)
{
    if (!at->source->reads_committed)
        return highs;
    int64_t *ends = MR_ARENA_ARRAY(&at->arena, int64_t, at->listing.count);
    for (mr_kafka_code code;
         (code = mr_kafka_list_stable_ends(at->source->client, at->listing.partitions, at->listing.count, ends));)
        if (!mr_kafka_try_again(&at->attempts, code, at->err))
            return NULL;
    for (uint32_t i = 0; i < at->listing.count; i++)
        ends[i] = MR_MIN(ends[i], highs[i]);
    return ends;
}

static bool refuse_start(const opening *at, const mr_kafka_partition_offset *entry, const char *verb, const char *hint)
{
    const mr_option *option = at->source->subscription.start_option;
    mr_error_set(at->err, MR_FAULT_USAGE, option->value_at, "option \"%s\" %s topic %s, partition %" PRId32,
                 option->name, verb, entry->topic, entry->partition);
    return mr_error_hint(at->err, "%s", hint);
}

static bool take_starts_from_options(opening *at)
{
    int64_t time_us = at->env->moved_to_us ? at->env->moved_to_us : at->env->rewound_to_us;
    mr_kafka_subscription rewound = { .by_time = true, .latest_if_no_match = true, .start = time_us / MR_US_PER_MS };
    const mr_kafka_subscription *wanted = time_us ? &rewound : &at->source->subscription;
    for (uint32_t i = 0; i < wanted->start_count; i++)
        if (!is_listed(at, &wanted->starts[i]))
            return refuse_start(at, &wanted->starts[i], "cannot name", "Name only partitions that the table reads.");
    for (uint32_t i = 0; i < at->listing.count; i++) {
        mr_kafka_partition_offset *entry = &at->listing.partitions[i];
        const mr_kafka_partition_offset *own =
            mr_kafka_offsets_find(wanted->starts, wanted->start_count, entry->topic, entry->partition);
        if (wanted->starts && !own)
            return refuse_start(at, entry, "leaves out", "Name every partition; -2 is earliest and -1 is latest.");
        entry->value = own ? own->value : wanted->start;
    }
    if (!wanted->by_time)
        return true;
    const int64_t *offsets = resolve_values(at);
    for (uint32_t i = 0; offsets && i < at->listing.count; i++) {
        if (offsets[i] < 0 && !wanted->latest_if_no_match) {
            refuse_start(at, &at->listing.partitions[i], "is later than every record of",
                         "To start such a partition at its end, set 'startingOffsetsByTimestampStrategy' = 'latest'.");
            at->err->fault = MR_FAULT_EXTERNAL;
            return false;
        }
        at->listing.partitions[i].value = offsets[i];
    }
    return offsets;
}

/* A partition that the checkpoint does not know has appeared since, so none of it has been read. */
static bool take_starts_from_checkpoint(opening *at)
{
    for (uint32_t i = 0; i < at->listing.count; i++) {
        mr_kafka_partition_offset *entry = &at->listing.partitions[i];
        const mr_kafka_partition_offset *saved =
            mr_kafka_offsets_find(at->saved, at->saved_count, entry->topic, entry->partition);
        entry->value = saved ? saved->value : MR_KAFKA_EARLIEST;
        if (!saved || !saved->bookmark || at->env->moved)
            continue;
        const mr_kafka_ids *was = &saved->bookmark->ids, *is = &entry->bookmark->ids;
        if (mr_kafka_ids_differ(was, is)) {
            if (!mr_kafka_report_replaced(at->source, saved, was, is, at->err))
                return false;
            entry->value = MR_KAFKA_EARLIEST;
        } else if (*was->topic) {
            entry->bookmark = saved->bookmark;
        }
    }
    return true;
}

typedef struct {
    int64_t low, high, stable_end;
    int32_t leader_epoch; /* At the end. */
} log_range;

static bool add_partition(const opening *at, mr_kafka_partition_offset start, log_range range)
{
    mr_kafka_source *source = at->source;
    mr_kafka_bookmark bookmark = *start.bookmark;
    int64_t wanted = start.value;
    if (wanted == MR_KAFKA_EARLIEST) {
        start.value = range.low;
    } else if (wanted < 0) {
        start.value = bookmark.gap = range.stable_end;
        bookmark.leader_epoch = range.leader_epoch;
    } else if (!mr_kafka_check_range(source, &start, range.low, range.high, at->err)) {
        return false;
    } else if (start.value > wanted) {
        bookmark.leader_epoch = MR_KAFKA_NO_EPOCH;
    }
    start.bookmark = &bookmark;
    mr_kafka_partition *partition =
        mr_kafka_add_partition(source, &start, source->available_now ? range.stable_end : INT64_MAX);
    partition->base.known_end = range.high;
    partition->stable_end = range.stable_end;
    if (range.stable_end == range.high)
        return true;
    partition->base.open_transaction_ns = mr_monotonic_ns();
    if (source->available_now)
        mr_log(MR_LOG_WARNING, "an open transaction leaves the rest of table \"%s\" for the next run (%s %" PRId64 ")",
               source->table->name, partition->base.label, range.stable_end);
    return true;
}

static bool add_partitions(opening *at)
{
    uint32_t count = at->listing.count;
    bool resumes = (at->env->resuming && !at->env->moved_to_us) || at->source->table->primary_key_count;
    if (!(resumes ? take_starts_from_checkpoint(at) : take_starts_from_options(at)))
        return false;
    /* The ends are asked for last, so that no start lies beyond them merely because records keep coming. */
    mr_kafka_partition_offset *starts = mr_arena_copy(&at->arena, at->listing.partitions, count * sizeof *starts);
    const int64_t *lows = resolve_all(at, MR_KAFKA_EARLIEST), *highs = lows ? resolve_all(at, MR_KAFKA_LATEST) : NULL;
    const int64_t *stable_ends = highs ? resolve_stable_ends(at, highs) : NULL;
    for (uint32_t i = 0; stable_ends && i < count; i++)
        if (!add_partition(at, starts[i], (log_range){ lows[i], highs[i], stable_ends[i], at->leader_epochs[i] }))
            return false;
    return stable_ends;
}

static bool open_client(mr_kafka_source *source, mr_error *err)
{
    const char *group = mr_option_text(source->table, "kafka.group.id", "");
    bool commits = *group && source->base.replayable;
    const mr_kafka_default defaults[] = {
        { "enable.auto.commit", "false" },
        { "isolation.level", "read_uncommitted", true }, /* An open transaction leaves records unread. */
        { "session.timeout.ms", "2000" }, /* With no group joined, this only bounds a commit's wait for its broker. */
        { commits ? "group.id" : NULL, group },
        { 0 },
    };
    source->client = mr_kafka_client_open(source->table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err);
    if (source->client && commits)
        source->committer = mr_kafka_committer_open(source->client, group);
    return source->client;
}

static bool choose_client(const opening *at)
{
    mr_kafka_source *source = at->source;
    bool lacks_ids = source->partition_count && !*source->partitions[0]->bookmark.ids.topic;
    return mr_kafka_choose_client(source->table, MR_KAFKA_CONSUMER, &(mr_kafka_default){ 0 },
                                  lacks_ids ? "the brokers give no topic ids" : NULL, at->env->stopping,
                                  &source->native, at->err);
}

static bool find_partitions(mr_kafka_source *source, const mr_connector_env *env, mr_error *err)
{
    opening at = { source, env, .attempts = mr_kafka_attempts_begin(source->client, env->stopping), .err = err };
    bool ok = read_saved_positions(&at) && list_partitions(&at) &&
              mr_kafka_partitioning_check_count(source->table, env->assignment.declared_partitions,
                                                at.listing.most_partitions, err) &&
              check_nothing_is_missing(&at) && add_partitions(&at) && choose_client(&at);
    mr_arena_free(&at.arena);
    return ok;
}

/* Workers connect side by side, each for its own partitions. Only then may the watcher add any. */
static bool open_reader(mr_source *base, uint32_t worker, mr_reader **out, mr_error *err)
{
    mr_kafka_source *source = (mr_kafka_source *)base;
    mr_kafka_reader *reader = &source->readers[worker];
    for (uint32_t i = worker; i < source->partition_count; i += source->reader_count) {
        mr_kafka_partition *partition = source->partitions[i];
        /* The leader epochs of a broker that has no topic ids cannot be trusted. */
        int32_t leader_epoch = *partition->bookmark.ids.topic ? partition->bookmark.leader_epoch : MR_KAFKA_NO_EPOCH;
        if (!mr_kafka_partition_start(partition, partition->base.position, leader_epoch, err))
            return false;
    }
    mr_kafka_reader_take_new_partitions(reader);
    if (atomic_fetch_add(&source->readers_open, 1) + 1 == source->reader_count && !mr_kafka_watcher_start(source, err))
        return false;
    *out = &reader->base;
    return true;
}

static void committed(mr_source *base, const mr_position *positions, uint32_t count)
{
    mr_kafka_source *source = (mr_kafka_source *)base;
    if (!source->committer)
        return;
    mr_kafka_committer_offer(source->committer, positions, count);
    mr_kafka_watcher_wake(source);
}

static void close_source(mr_source *base)
{
    mr_kafka_source *source = (mr_kafka_source *)base;
    mr_kafka_watcher_stop(source);
    if (source->committer)
        mr_kafka_committer_close(source->committer);
    for (uint32_t i = 0; i < source->partition_count; i++)
        if (source->partitions[i]->consumer)
            mr_kafka_fetch_close(source->partitions[i]->fetch);
    for (uint32_t i = 0; i < source->reader_count; i++) {
        for (mr_kafka_consumer *consumer = source->readers[i].consumers, *next; consumer; consumer = next) {
            next = consumer->next;
            mr_kafka_client_close(consumer->client);
            free(consumer);
        }
        mr_kafka_fetcher_destroy(source->readers[i].fetcher);
        mr_arena_free(&source->readers[i].arena);
    }
    for (uint32_t i = 0; i < source->partition_count; i++)
        free(source->partitions[i]);
    mr_kafka_client_close(source->client);
    mr_kafka_settings_free(source->native);
    mr_arena_free(&source->arena);
    free(source->readers);
    free(source);
}

static mr_kafka_source *create_source(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    const mr_table *table = input->table;
    mr_kafka_source *source = MR_NEW(mr_kafka_source);
    *source = (mr_kafka_source){
        .base = { open_reader, committed, close_source, .starts_by_time = true, .replayable = input->streaming },
        .table = table,
        .decoder = input->connector_data,
        .assignment = env->assignment,
        .partitioning = mr_kafka_partitioning_of(input),
        .available_now = env->available_now,
        .follows_ends = env->watched && !env->available_now,
        .fail_on_data_loss = mr_option_bool(table, "failOnDataLoss", true),
        .reads_committed = strcasecmp(mr_option_text(table, "kafka.isolation.level", ""), "read_uncommitted") != 0,
        .readers = mr_calloc_aligned(env->worker_count, sizeof *source->readers),
        .reader_count = env->worker_count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    for (uint32_t i = 0; i < env->worker_count; i++)
        mr_kafka_reader_init(&source->readers[i], source, env->loops[i]);
    if (mr_kafka_subscription_parse(table, false, &source->arena, &source->subscription, err) &&
        open_client(source, err))
        return source;
    close_source(&source->base);
    return NULL;
}

mr_source *mr_kafka_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    mr_kafka_source *source = create_source(input, env, err);
    if (!source || find_partitions(source, env, err))
        return (mr_source *)source;
    close_source(&source->base);
    return NULL;
}

bool mr_kafka_source_partition_count(const mr_input *input, const _Atomic bool *stopping, uint32_t *count,
                                     mr_error *err)
{
    const mr_connector_env env = { .stopping = stopping };
    mr_kafka_source *source = create_source(input, &env, err);
    if (!source)
        return false;
    opening at = { source, &env, .attempts = mr_kafka_attempts_begin(source->client, stopping), .err = err };
    bool ok = list_partitions(&at);
    *count = at.listing.most_partitions;
    mr_arena_free(&at.arena);
    close_source(&source->base);
    return ok;
}
