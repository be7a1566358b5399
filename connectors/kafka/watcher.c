/* A source's own thread, which asks the cluster all that a worker cannot wait for. */
#include "base/log.h"
#include "base/thread.h"
#include "connectors/kafka/source.h"

enum {
    TIMEOUT_MS = 2000,
    RETRY_MS = 100,
    SURVEY_INTERVAL_MS = 1000,
    PATTERN_SURVEY_INTERVAL_MS = 3000, /* A pattern has to fetch every topic of the cluster. */
    MISSES_WHEN_DELETED = 3,           /* A broker that has just started may not know a topic yet. */
};

typedef struct {
    mr_kafka_source *source;
    mr_arena scratch;
    mr_error error; /* Once set, the pipeline stops. */
} watcher;

static mr_kafka_entry entry_of(const mr_kafka_partition *partition, int64_t value)
{
    return (mr_kafka_entry){ partition->topic.data, partition->number, value };
}

static rd_kafka_resp_err_t look_up_one(const watcher *self, mr_kafka_entry entry, int64_t which_end, int64_t *offset)
{
    entry.value = which_end;
    return mr_kafka_resolve(self->source, &entry, 1, TIMEOUT_MS, offset);
}

/* The questions of one round of probes: which partitions, for which probe, and where they end. */
typedef struct {
    mr_kafka_partition **partitions;
    mr_kafka_entry *entries;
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
                          MR_ARENA_ARRAY(&self->scratch, mr_kafka_entry, source->partition_count),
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
        if (source->available_now || atomic_load(&partition->deleted)) {
            answer(partition, number, source->available_now ? partition->end : 0);
        } else {
            ask_end(&round, partition);
        }
    }
    return round;
}

static rd_kafka_resp_err_t answer_probes(watcher *self)
{
    mr_kafka_source *source = self->source;
    probe_round round = gather_probes(self);
    int64_t *ends = MR_ARENA_ARRAY(&self->scratch, int64_t, round.count);
    rd_kafka_resp_err_t code = mr_kafka_resolve(source, round.entries, round.count, TIMEOUT_MS, ends);
    if (code)
        return code;
    for (uint32_t i = 0; i < round.count; i++)
        answer(round.partitions[i], round.numbers[round.partitions[i]->reader - source->readers], ends[i]);
    for (uint32_t i = 0; i < source->reader_count; i++)
        if (source->readers[i].probe_answered != round.numbers[i]) {
            source->readers[i].probe_answered = round.numbers[i];
            mr_kafka_reader_tell(&source->readers[i]);
        }
    return code;
}

/* The library stops fetching a partition whose next offset the broker does not have. */
static rd_kafka_resp_err_t restart_lost(watcher *self)
{
    for (uint32_t i = 0; i < self->source->partition_count; i++) {
        mr_kafka_partition *partition = self->source->partitions[i];
        mr_kafka_entry position = entry_of(partition, atomic_load(&partition->lost_at));
        if (position.value == MR_KAFKA_NOT_LOST || atomic_load(&partition->deleted))
            continue;
        int64_t low, high;
        rd_kafka_resp_err_t code = look_up_one(self, position, MR_KAFKA_EARLIEST, &low);
        if (!code)
            code = look_up_one(self, position, MR_KAFKA_LATEST, &high);
        if (code)
            return code;
        mr_kafka_fetch_stop(partition);
        atomic_store(&partition->lost_at, MR_KAFKA_NOT_LOST);
        mr_error problem;
        if (!mr_kafka_check_range(self->source, &position, low, high, &problem) ||
            !mr_kafka_fetch_start(partition, MR_MIN(position.value, partition->end - 1), &problem))
            self->error = problem;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void notice_absence(watcher *self, mr_kafka_partition *partition)
{
    if (atomic_load(&partition->deleted) || ++partition->times_missed < MISSES_WHEN_DELETED)
        return;
    mr_error loss;
    if (!mr_kafka_report_deleted(self->source, partition->topic.data, partition->number, &loss)) {
        self->error = loss;
        return;
    }
    mr_kafka_fetch_stop(partition);
    atomic_store(&partition->deleted, true);
    mr_kafka_reader_tell(partition->reader);
}

/* A topic made anew under an old name is read from its start. */
static void notice_presence(watcher *self, mr_kafka_partition *partition)
{
    partition->times_missed = 0;
    if (!atomic_load(&partition->deleted) || self->source->available_now)
        return;
    atomic_store(&partition->lost_at, MR_KAFKA_NOT_LOST);
    atomic_store(&partition->deleted, false);
    mr_error problem;
    if (!mr_kafka_fetch_start(partition, RD_KAFKA_OFFSET_BEGINNING, &problem))
        self->error = problem;
}

static rd_kafka_resp_err_t add_new(watcher *self, mr_kafka_entry *entries, uint32_t count)
{
    mr_kafka_source *source = self->source;
    int64_t *starts = MR_ARENA_ARRAY(&self->scratch, int64_t, count);
    rd_kafka_resp_err_t code = mr_kafka_resolve(source, entries, count, TIMEOUT_MS, starts);
    if (code)
        return code;
    uint32_t first = source->partition_count;
    for (uint32_t i = 0; i < count; i++) {
        entries[i].value = starts[i];
        mr_kafka_add_partition(source, &entries[i], INT64_MAX);
    }
    for (uint32_t i = 0; i < count && mr_kafka_fetch_start(source->partitions[first + i], starts[i], &self->error); i++)
        mr_kafka_reader_give(source->partitions[first + i]);
    if (count)
        mr_log(MR_LOG_NOTE, "table \"%s\" now reads %" PRIu32 " partitions", source->table->name, first + count);
    return code;
}

/* Compares the cluster's partitions with ours. */
static rd_kafka_resp_err_t survey(watcher *self)
{
    mr_kafka_source *source = self->source;
    mr_kafka_listing listing;
    rd_kafka_resp_err_t code = mr_kafka_list(source, TIMEOUT_MS, &self->scratch, &listing);
    if (code || (listing.trouble && listing.trouble != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART))
        return code ? code : listing.trouble;
    if (!mr_kafka_claim_check_width(source->table, source->portion.claimed, listing.widest, &self->error))
        return code;
    bool *known = MR_ARENA_ARRAY(&self->scratch, bool, listing.count);
    for (uint32_t i = 0; i < source->partition_count; i++) {
        mr_kafka_partition *partition = source->partitions[i];
        const mr_kafka_entry *found =
            mr_kafka_entries_find(listing.partitions, listing.count, partition->topic.data, partition->number);
        if (found) {
            known[found - listing.partitions] = true;
            notice_presence(self, partition);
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
    return !code && listing.leaderless ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE : code;
}

/* For the lag that the status shows. */
static void note_ends(watcher *self)
{
    mr_kafka_source *source = self->source;
    probe_round round = empty_round(self);
    for (uint32_t i = 0; i < source->partition_count; i++) {
        if (atomic_load(&source->partitions[i]->deleted))
            source->partitions[i]->base.known_end = 0;
        else
            ask_end(&round, source->partitions[i]);
    }
    int64_t *ends = MR_ARENA_ARRAY(&self->scratch, int64_t, round.count);
    if (!mr_kafka_resolve(source, round.entries, round.count, TIMEOUT_MS, ends))
        for (uint32_t i = 0; i < round.count; i++)
            round.partitions[i]->base.known_end = ends[i];
}

static void survey_and_report(watcher *self, uint32_t *failures)
{
    mr_kafka_source *source = self->source;
    rd_kafka_resp_err_t code = survey(self);
    if (!code && source->follows_ends)
        note_ends(self);
    mr_kafka_client_poll(source->client);
    for (uint32_t i = 0; i < source->reader_count; i++)
        if (source->readers[i].client)
            mr_kafka_client_poll(source->readers[i].client);
    *failures = code ? *failures + 1 : 0;
    if (*failures > 1) /* One may be no more than a connection that was being replaced. */
        mr_kafka_outage_report(&source->outage, source->client, code);
    else if (!code)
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
    int64_t interval_ms = source->subscription.pattern ? PATTERN_SURVEY_INTERVAL_MS : SURVEY_INTERVAL_MS;
    int64_t age_ms = mr_option_int(source->table, "kafka.metadata.max.age.ms", interval_ms);
    int64_t interval_ns = MR_MAX(MR_MIN(interval_ms, age_ms), RETRY_MS) * MR_KAFKA_NS_PER_MS;
    int64_t survey_ns = mr_monotonic_ns() + interval_ns, wake_ns = survey_ns;
    uint32_t failures = 0;
    bool backing_off = false;
    while (!self.error.fault && wait_for_work(source, wake_ns, backing_off)) {
        mr_arena_reset(&self.scratch);
        if (source->group)
            mr_kafka_group_poll(source->group);
        if (mr_monotonic_ns() >= survey_ns) {
            survey_and_report(&self, &failures);
            survey_ns = mr_monotonic_ns() + (failures ? RETRY_MS * MR_KAFKA_NS_PER_MS : interval_ns);
            backing_off = true;
            wake_ns = 0;
            continue;
        }
        backing_off = restart_lost(&self) || answer_probes(&self);
        wake_ns = backing_off ? mr_monotonic_ns() + RETRY_MS * MR_KAFKA_NS_PER_MS : survey_ns;
    }
    if (self.error.fault) {
        source->failure = self.error;
        atomic_store(&source->failed, true);
        for (uint32_t i = 0; i < source->reader_count; i++)
            mr_kafka_reader_tell(&source->readers[i]);
    }
    mr_arena_free(&self.scratch);
    return NULL;
}

bool mr_kafka_watcher_start(mr_kafka_source *source, mr_error *err)
{
    source->watching = mr_thread_start(&source->watcher, "kafka-watcher", watch, source, err);
    return source->watching;
}

static void raise_flag(mr_kafka_source *source, bool *flag)
{
    pthread_mutex_lock(&source->lock);
    *flag = true;
    pthread_mutex_unlock(&source->lock);
    pthread_cond_signal(&source->changed);
}

void mr_kafka_watcher_wake(mr_kafka_source *source)
{
    raise_flag(source, &source->has_work);
}

void mr_kafka_watcher_stop(mr_kafka_source *source)
{
    raise_flag(source, &source->closing);
    if (source->watching)
        pthread_join(source->watcher, NULL);
}
