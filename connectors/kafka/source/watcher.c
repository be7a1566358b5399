/* A source's background thread. It makes the requests that would block a worker: partition discovery, end offsets for
 * probes, recovery from data loss, and offset commits. */
#include "base/log.h"
#include "base/thread.h"
#include "connectors/kafka/source/source.h"

enum {
    TIMEOUT_MS = 2000,
    RETRY_MS = 100,
    DISCOVERY_INTERVAL_MS = 1000,
    PATTERN_DISCOVERY_INTERVAL_MS = 3000, /* A pattern has to fetch every topic of the cluster. */
    PATTERN_LISTING_INTERVAL_MS = 100,
    /* A worker or task that had no partition has this long to take a new one on, and so hold the watermark back. */
    WORKER_ADOPTION_MS = 1000,
    TASK_ADOPTION_MS = 5000,
    MISSES_WHEN_DELETED = 3,         /* A broker that has just started may not know a topic yet. */
    DISCOVERIES_PER_END_LOOKUP = 10, /* When there is no status page to show the lag. */
    OPEN_TRANSACTION_WARNING_MS = 30000,
    PROBED_ENDS_PER_MS = 20, /* So a source with thousands of partitions is probed less often. */
};

typedef struct {
    mr_kafka_source *source;
    mr_arena scratch;
    uint32_t discovery_count;
    int64_t next_listing_ns, next_probe_ns;
    mr_error error; /* Once set, the pipeline stops. */
} watcher;

static mr_kafka_partition_offset entry_of(const mr_kafka_partition *partition, int64_t value)
{
    return (mr_kafka_partition_offset){ partition->topic.data, partition->number, value };
}

static mr_kafka_code look_up_one(const watcher *self, mr_kafka_partition_offset entry, int64_t which_end,
                                 int64_t *offset)
{
    entry.value = which_end;
    return mr_kafka_list_offsets(self->source->client, &entry, 1, TIMEOUT_MS, offset, NULL);
}

/* The questions of one round of probes: which partitions, for which probe, and where they end. */
typedef struct {
    mr_kafka_partition **partitions;
    mr_kafka_partition_offset *entries;
    uint64_t *numbers; /* By reader. */
    uint32_t count;
} probe_round;

static void answer(mr_kafka_partition *partition, uint64_t number, int64_t end)
{
    partition->probe_end = end;
    atomic_store(&partition->probe, number);
}

static probe_round empty_round(watcher *self)
{
    const mr_kafka_source *source = self->source;
    return (probe_round){ MR_ARENA_ARRAY(&self->scratch, mr_kafka_partition *, source->partition_count),
                          MR_ARENA_ARRAY(&self->scratch, mr_kafka_partition_offset, source->partition_count),
                          MR_ARENA_ARRAY(&self->scratch, uint64_t, source->reader_count) };
}

static void ask_end(probe_round *round, mr_kafka_partition *partition)
{
    round->partitions[round->count] = partition;
    round->entries[round->count++] = entry_of(partition, MR_KAFKA_LATEST);
}

static probe_round gather_probes(watcher *self)
{
    const mr_kafka_source *source = self->source;
    probe_round round = empty_round(self);
    for (uint32_t i = 0; i < source->reader_count; i++)
        round.numbers[i] = atomic_load(&source->readers[i].probe_asked);
    for (uint32_t i = 0; i < source->partition_count; i++) {
        mr_kafka_partition *partition = source->partitions[i];
        uint64_t number = round.numbers[partition->reader - source->readers];
        if (number == partition->reader->probe_answered || atomic_load(&partition->probe))
            continue;
        if (source->available_now && partition->base.open_transaction_ns)
            continue; /* This run never reads it to its end. */
        if (source->available_now || atomic_load(&partition->deleted)) {
            answer(partition, number, source->available_now ? partition->end : 0);
        } else {
            ask_end(&round, partition);
        }
    }
    return round;
}

/* Lowers *wake_ns if it is too soon to ask. */
static mr_kafka_code answer_probes(watcher *self, int64_t *wake_ns)
{
    mr_kafka_source *source = self->source;
    int64_t now_ns = mr_monotonic_ns();
    if (now_ns < self->next_probe_ns) {
        *wake_ns = MR_MIN(*wake_ns, self->next_probe_ns);
        return MR_KAFKA_OK;
    }
    probe_round round = gather_probes(self);
    self->next_probe_ns = now_ns + round.count / PROBED_ENDS_PER_MS * MR_NS_PER_MS;
    int64_t *ends = MR_ARENA_ARRAY(&self->scratch, int64_t, round.count);
    mr_kafka_code code = mr_kafka_list_offsets(source->client, round.entries, round.count, TIMEOUT_MS, ends, NULL);
    if (code)
        return code;
    for (uint32_t i = 0; i < round.count; i++)
        answer(round.partitions[i], round.numbers[round.partitions[i]->reader - source->readers], ends[i]);
    for (uint32_t i = 0; i < source->reader_count; i++)
        if (source->readers[i].probe_answered != round.numbers[i]) {
            source->readers[i].probe_answered = round.numbers[i];
            mr_kafka_reader_wake(&source->readers[i]);
        }
    return code;
}

static void notice_absence(watcher *self, mr_kafka_partition *partition)
{
    mr_error loss;
    if (!atomic_load(&partition->deleted) && ++partition->times_missed >= MISSES_WHEN_DELETED &&
        !(mr_kafka_report_deleted(self->source, partition->topic.data, partition->number, &loss) &&
          mr_kafka_stop_deleted(partition, &loss)))
        self->error = loss;
}

static void notice_presence(mr_kafka_partition *partition, const mr_kafka_partition_offset *found)
{
    partition->times_missed = 0;
    mr_kafka_notice_ids(partition, &found->bookmark->ids, atomic_load(&partition->deleted));
}

/* A client stops fetching a partition whose next offset the broker does not have. That may be for a topic made
 * anew, so its id is asked for first. */
static mr_kafka_code recover_lost(watcher *self)
{
    mr_kafka_source *source = self->source;
    mr_kafka_listing listing = { 0 };
    mr_kafka_code last_failure = MR_KAFKA_OK;
    for (uint32_t i = 0; i < source->partition_count && !self->error.fault; i++) {
        mr_kafka_partition *partition = source->partitions[i];
        if (atomic_load(&partition->lost_at) == MR_KAFKA_NOT_LOST ||
            (atomic_load(&partition->deleted) && (source->available_now || !atomic_load(&partition->may_be_replaced))))
            continue;
        mr_kafka_code code = MR_KAFKA_OK;
        if (!listing.count && (code = mr_kafka_list_with_ids(source, TIMEOUT_MS, &self->scratch, &listing)))
            return code;
        const mr_kafka_partition_offset *found =
            mr_kafka_offsets_find(listing.partitions, listing.count, partition->topic.data, partition->number);
        if (!found)
            continue; /* discover_partitions decides whether it has been deleted. */
        notice_presence(partition, found);
        int64_t low, high;
        mr_error problem;
        if ((code = look_up_one(self, *found, MR_KAFKA_EARLIEST, &low)) ||
            (code = look_up_one(self, *found, MR_KAFKA_LATEST, &high)))
            last_failure = code;
        else if (!mr_kafka_recover(partition, low, high, &problem))
            self->error = problem;
    }
    return last_failure;
}

static mr_kafka_code add_new(watcher *self, mr_kafka_partition_offset *entries, uint32_t count)
{
    mr_kafka_source *source = self->source;
    int64_t *starts = MR_ARENA_ARRAY(&self->scratch, int64_t, count);
    mr_kafka_code code = mr_kafka_list_offsets(source->client, entries, count, TIMEOUT_MS, starts, NULL);
    if (code)
        return code;
    uint32_t first = source->partition_count;
    for (uint32_t i = 0; i < count; i++) {
        entries[i].value = starts[i];
        mr_kafka_add_partition(source, &entries[i], INT64_MAX);
    }
    for (uint32_t i = 0; i < count; i++)
        if (!mr_kafka_partition_start(source->partitions[first + i], starts[i], MR_KAFKA_NO_EPOCH, &self->error))
            return code;
    if (count)
        mr_log(MR_LOG_NOTE, "table \"%s\" now reads %" PRIu32 " partitions", source->table->name, first + count);
    return code;
}

/* Compares the cluster's partitions with ours. */
static mr_kafka_code discover_partitions(watcher *self)
{
    mr_kafka_source *source = self->source;
    mr_kafka_listing listing;
    mr_kafka_code code = mr_kafka_list_with_ids(source, TIMEOUT_MS, &self->scratch, &listing);
    if (code || (listing.trouble && listing.trouble != MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION))
        return code ? code : listing.trouble;
    if (!mr_kafka_partitioning_check_count(source->table, source->assignment.declared_partitions,
                                           listing.most_partitions, &self->error))
        return code;
    bool *known = MR_ARENA_ARRAY(&self->scratch, bool, listing.count);
    for (uint32_t i = 0; i < source->partition_count; i++) {
        mr_kafka_partition *partition = source->partitions[i];
        const mr_kafka_partition_offset *found =
            mr_kafka_offsets_find(listing.partitions, listing.count, partition->topic.data, partition->number);
        if (found) {
            known[found - listing.partitions] = true;
            notice_presence(partition, found);
        } else {
            notice_absence(self, partition);
        }
    }
    uint32_t new_count = 0;
    for (uint32_t i = 0; i < listing.count && !source->available_now; i++)
        if (!known[i]) {
            listing.partitions[new_count] = listing.partitions[i];
            listing.partitions[new_count++].value = MR_KAFKA_EARLIEST;
        }
    code = add_new(self, listing.partitions, new_count);
    return !code && listing.leaderless ? MR_KAFKA_LEADER_NOT_AVAILABLE : code;
}

static bool has_new_partitions(const mr_kafka_source *source, const mr_kafka_listing *listing)
{
    uint32_t known_count = 0;
    for (uint32_t i = 0; i < source->partition_count; i++)
        known_count += mr_kafka_offsets_find(listing->partitions, listing->count, source->partitions[i]->topic.data,
                                             source->partitions[i]->number) != NULL;
    return known_count < listing->count;
}

/* Answers the readers' listings: the watermark waits for confirmation that there is no new partition. Lowers *wake_ns
 * if it is too soon to ask. */
static mr_kafka_code answer_listings(watcher *self, int64_t *wake_ns)
{
    mr_kafka_source *source = self->source;
    uint64_t *numbers = MR_ARENA_ARRAY(&self->scratch, uint64_t, source->reader_count);
    bool is_asked = false;
    for (uint32_t i = 0; i < source->reader_count; i++)
        is_asked |= (numbers[i] = source->readers[i].listing_asked) != source->readers[i].listing_answered;
    if (!is_asked || mr_monotonic_ns() < self->next_listing_ns) {
        *wake_ns = is_asked ? MR_MIN(*wake_ns, self->next_listing_ns) : *wake_ns;
        return MR_KAFKA_OK;
    }
    mr_kafka_listing listing;
    mr_kafka_code code = mr_kafka_list(source, TIMEOUT_MS, &self->scratch, &listing);
    if (!code && has_new_partitions(source, &listing))
        code = discover_partitions(self);
    if (source->subscription.pattern)
        self->next_listing_ns = mr_monotonic_ns() + PATTERN_LISTING_INTERVAL_MS * MR_NS_PER_MS;
    int64_t adopted_ns =
        source->grown_ns + (source->assignment.count ? TASK_ADOPTION_MS : WORKER_ADOPTION_MS) * MR_NS_PER_MS;
    if (source->grown_ns && mr_monotonic_ns() < adopted_ns) {
        self->next_listing_ns = adopted_ns;
        *wake_ns = MR_MIN(*wake_ns, adopted_ns);
        return code;
    }
    for (uint32_t i = 0; !code && !self->error.fault && i < source->reader_count; i++)
        if (atomic_exchange(&source->readers[i].listing_answered, numbers[i]) != numbers[i])
            mr_kafka_reader_wake(&source->readers[i]);
    return code;
}

/* A transaction is open for as long as the stable end stands still short of the end. */
static void note_stable_end(mr_kafka_partition *partition, int64_t stable_end)
{
    mr_kafka_source *source = partition->reader->source;
    int64_t now_ns = mr_monotonic_ns(), since_ns = partition->base.open_transaction_ns;
    if (!since_ns || stable_end != partition->stable_end)
        since_ns = now_ns;
    partition->stable_end = stable_end;
    partition->base.open_transaction_ns = stable_end < partition->base.known_end ? since_ns : 0;
    if (partition->base.open_transaction_ns && now_ns - since_ns >= OPEN_TRANSACTION_WARNING_MS * MR_NS_PER_MS &&
        mr_kafka_outage_should_warn(&source->open_transaction))
        mr_log(MR_LOG_WARNING,
               "table \"%s\" waits for a transaction that has been open for %" PRId64 " s (%s %" PRId64 ")",
               source->table->name, (now_ns - since_ns) / MR_NS_PER_MS / 1000, partition->base.label, stable_end);
}

/* Looks up the end offsets, for the lag on the status page and to detect open transactions. */
static void note_ends(watcher *self)
{
    mr_kafka_source *source = self->source;
    probe_round round = empty_round(self);
    for (uint32_t i = 0; i < source->partition_count; i++) {
        if (atomic_load(&source->partitions[i]->deleted))
            source->partitions[i]->base.known_end = source->partitions[i]->base.open_transaction_ns = 0;
        else
            ask_end(&round, source->partitions[i]);
    }
    int64_t *ends = MR_ARENA_ARRAY(&self->scratch, int64_t, round.count);
    if (mr_kafka_list_offsets(source->client, round.entries, round.count, TIMEOUT_MS, ends, NULL))
        return;
    for (uint32_t i = 0; i < round.count; i++)
        round.partitions[i]->base.known_end = ends[i];
    if (source->reads_committed && !mr_kafka_list_stable_ends(source->client, round.entries, round.count, ends))
        for (uint32_t i = 0; i < round.count; i++)
            note_stable_end(round.partitions[i], ends[i]);
}

/* The cluster may answer the watcher while a reader cannot reach its leader. False if all can. */
static bool report_readers(mr_kafka_source *source)
{
    for (uint32_t i = 0; i < source->reader_count; i++) {
        if (!atomic_load(&source->readers[i].is_failing))
            continue;
        pthread_mutex_lock(&source->lock);
        mr_kafka_failure failure = source->readers[i].failure;
        pthread_mutex_unlock(&source->lock);
        mr_kafka_outage_report_failure(&source->outage, source->table, MR_KAFKA_LOCAL_TRANSPORT, failure);
        return true;
    }
    return false;
}

static void discover_and_report(watcher *self, uint32_t *failures)
{
    mr_kafka_source *source = self->source;
    mr_kafka_code code = discover_partitions(self);
    if (!code && !source->available_now &&
        (source->follows_ends || ++self->discovery_count % DISCOVERIES_PER_END_LOOKUP == 0))
        note_ends(self);
    mr_kafka_client_poll(source->client);
    for (uint32_t i = 0; i < source->reader_count; i++)
        for (const mr_kafka_consumer *at = source->readers[i].consumers; at; at = at->next)
            mr_kafka_client_poll(at->client);
    *failures = code ? *failures + 1 : 0;
    if (*failures > 1) /* A single failure may only be a connection that was being replaced. */
        mr_kafka_outage_report(&source->outage, source->client, code);
    else if (!code && !report_readers(source))
        mr_kafka_outage_end(&source->outage, source->client);
}

/* False when it is time to close. After a failure, new work does not cut the wait short. */
static bool wait_for_work(mr_kafka_source *source, int64_t deadline_ns, bool backing_off)
{
    pthread_mutex_lock(&source->lock);
    while (!source->closing && (backing_off || !source->has_work) &&
           mr_cond_wait_until(&source->changed, &source->lock, deadline_ns)) {
    }
    source->has_work = false;
    bool goes_on = !source->closing;
    pthread_mutex_unlock(&source->lock);
    return goes_on;
}

static void *watch(void *argument)
{
    watcher self = { argument };
    mr_kafka_source *source = self.source;
    int64_t interval_ms = source->subscription.pattern ? PATTERN_DISCOVERY_INTERVAL_MS : DISCOVERY_INTERVAL_MS;
    int64_t age_ms = mr_option_int(source->table, "kafka.metadata.max.age.ms", interval_ms);
    int64_t interval_ns = MR_MAX(MR_MIN(interval_ms, age_ms), RETRY_MS) * MR_NS_PER_MS;
    int64_t discovery_ns = mr_monotonic_ns() + interval_ns, wake_ns = discovery_ns;
    uint32_t failures = 0;
    bool backing_off = false;
    while (!self.error.fault && wait_for_work(source, wake_ns, backing_off)) {
        mr_arena_reset(&self.scratch);
        if (source->committer)
            mr_kafka_committer_poll(source->committer);
        if (mr_monotonic_ns() >= discovery_ns) {
            discover_and_report(&self, &failures);
            discovery_ns = mr_monotonic_ns() + (failures ? RETRY_MS * MR_NS_PER_MS : interval_ns);
            backing_off = true;
            wake_ns = 0;
            continue;
        }
        wake_ns = discovery_ns;
        backing_off = answer_listings(&self, &wake_ns) || recover_lost(&self) || answer_probes(&self, &wake_ns);
        if (backing_off)
            wake_ns = mr_monotonic_ns() + RETRY_MS * MR_NS_PER_MS;
    }
    if (self.error.fault) {
        source->failure = self.error;
        atomic_store(&source->failed, true);
        for (uint32_t i = 0; i < source->reader_count; i++)
            mr_kafka_reader_wake(&source->readers[i]);
    }
    mr_arena_free(&self.scratch);
    return NULL;
}

bool mr_kafka_watcher_start(mr_kafka_source *source, mr_error *err)
{
    source->watching = mr_thread_start(&source->watcher, "kafka-watcher", watch, source, err);
    return source->watching;
}

void mr_kafka_watcher_stop(mr_kafka_source *source)
{
    pthread_mutex_lock(&source->lock);
    source->closing = true;
    pthread_mutex_unlock(&source->lock);
    pthread_cond_signal(&source->changed);
    if (source->watching)
        pthread_join(source->watcher, NULL);
}
