/* A worker's side of a source: takes records from its partitions' fetches, the partition furthest behind first. */
#include "base/log.h"
#include "connectors/kafka/source/source.h"

enum { UNTIMED_TURN_RECORDS = 64, PROBE_PATIENCE_MS = 10 };

static mr_kafka_partition *partition_at(const mr_kafka_reader *reader, uint32_t index)
{
    return (mr_kafka_partition *)reader->base.partitions[index];
}

/* The last record may still be in use, so its fetch is stopped later, among the changes. */
static void finish(mr_kafka_partition *partition)
{
    if (!partition->finished) {
        partition->reader->finished_count++;
        atomic_store(&partition->reader->has_changes, true);
    }
    partition->finished = true;
    partition->has_records = false;
    partition->reader->turn_left = 0;
}

/* Whether the partition has been read up to the end that this probe found. If not, it is reviewed again there. */
static bool answer_probe(mr_kafka_partition *partition, uint64_t number, int64_t end)
{
    if (partition->base.position < end && !partition->finished && !atomic_load(&partition->deleted)) {
        partition->review_at = MR_MIN(partition->review_at, end);
        return false;
    }
    partition->base.probed = MR_MAX(partition->base.probed, number);
    return true;
}

static void review_progress(mr_kafka_partition *partition)
{
    if (partition->base.position >= partition->end)
        finish(partition);
    partition->review_at = partition->end;
    uint64_t probe = atomic_load_explicit(&partition->probe, memory_order_acquire);
    if (probe && answer_probe(partition, probe, partition->probe_end))
        atomic_store(&partition->probe, 0);
    if (partition->fetched_probe && answer_probe(partition, partition->fetched_probe, partition->fetched_end))
        partition->fetched_probe = 0;
}

/* The native fetcher calls this, on the worker. */
static void on_fetched(void *context)
{
    mr_kafka_partition *partition = context;
    mr_kafka_read_order_join(&partition->reader->read_order, partition);
    int64_t end;
    uint64_t probe = mr_kafka_fetcher_probed(partition->fetch, &end);
    if (probe > partition->base.probed && !partition->fetched_probe) {
        partition->fetched_probe = probe;
        partition->fetched_end = end;
        review_progress(partition);
    }
}

static void start_fetch(mr_kafka_partition *partition, int32_t leader_epoch)
{
    if (partition->reader->fetcher && partition->base.position < partition->end)
        mr_kafka_fetcher_start(partition->fetch, partition->bookmark.ids.topic, partition->base.position, leader_epoch);
}

static void stop_fetch(mr_kafka_partition *partition)
{
    if (partition->reader->fetcher)
        partition->fetch->stop(partition->fetch);
}

void mr_kafka_reader_take_new_partitions(mr_kafka_reader *reader)
{
    for (mr_kafka_partition *given; (given = atomic_load(reader->unseen)); reader->unseen = &given->next) {
        given->index = reader->base.partition_count;
        mr_kafka_read_order_grow(&reader->read_order, &reader->arena);
        MR_ARENA_PUSH(&reader->arena, reader->base.partitions, reader->base.partition_count, &given->base);
        if (!reader->source->native)
            continue;
        if (!reader->fetcher)
            reader->fetcher = mr_kafka_fetcher_create(reader->source->native, reader->loop);
        reader->poll = mr_kafka_fetcher_poll_state(reader->fetcher);
        given->fetch = mr_kafka_fetcher_add(reader->fetcher, given->topic.data, given->number,
                                            (mr_kafka_waker){ on_fetched, given });
        start_fetch(given, given->first_epoch);
    }
}

static void pause_for_watcher(mr_kafka_partition *partition)
{
    partition->is_paused = true;
    partition->has_records = false;
    partition->reader->turn_left = 0;
    atomic_store(&partition->probe, 0); /* The probe's end offset may no longer exist. */
    partition->fetched_probe = 0;
    stop_fetch(partition);
    atomic_store(&partition->lost_at, partition->base.position);
    mr_kafka_watcher_wake(partition->reader->source);
}

static void resume(mr_kafka_partition *partition)
{
    partition->is_paused = partition->is_truncated = false;
    mr_kafka_read_order_join(&partition->reader->read_order, partition);
    partition->base.position = partition->resume_at;
    mr_kafka_bookmark_format(&partition->bookmark, partition->bookmark_text);
    start_fetch(partition, MR_KAFKA_NO_EPOCH);
}

static void take_changes(mr_kafka_reader *reader)
{
    atomic_store(&reader->has_changes, false);
    mr_kafka_reader_take_new_partitions(reader);
    for (uint32_t i = 0; i < reader->base.partition_count; i++) {
        mr_kafka_partition *partition = partition_at(reader, i);
        if (atomic_load(&partition->arrived) && atomic_exchange(&partition->arrived, false))
            mr_kafka_read_order_join(&reader->read_order, partition);
        if (partition->is_paused && atomic_load(&partition->lost_at) == MR_KAFKA_NOT_LOST)
            resume(partition);
        if (!partition->is_paused && !partition->finished && atomic_load(&partition->may_be_replaced))
            pause_for_watcher(partition);
        if (reader->source->available_now && atomic_load(&partition->deleted))
            finish(partition);
        review_progress(partition);
        if (partition->finished || atomic_load(&partition->deleted))
            stop_fetch(partition);
    }
}

static void ask_watcher(mr_kafka_reader *reader)
{
    reader->probe_due_ns = 0;
    atomic_store(&reader->probe_asked, reader->last_probe);
    mr_kafka_watcher_wake(reader->source);
}

static void follow_up_probe(mr_kafka_reader *reader)
{
    reader->probe_due_ns = 0;
    for (uint32_t i = 0; i < reader->base.partition_count; i++) {
        const mr_kafka_partition *partition = partition_at(reader, i);
        if (partition->base.probed < reader->last_probe && !partition->fetched_probe &&
            !atomic_load(&partition->probe)) {
            ask_watcher(reader);
            return;
        }
    }
}

static void poll_fetcher(mr_kafka_reader *reader, bool is_idle)
{
    int64_t now_ns = mr_monotonic_ns();
    if (reader->poll->has_events || now_ns >= reader->poll->due_ns) {
        mr_kafka_fetcher_poll(reader->fetcher, now_ns, is_idle);
        mr_kafka_outage_notice_throttle(&reader->source->outage, reader->poll);
        bool is_failing = mr_kafka_fetcher_is_failing(reader->fetcher);
        if (MR_UNLIKELY(is_failing || atomic_load(&reader->is_failing))) {
            pthread_mutex_lock(&reader->source->lock);
            reader->failure = reader->poll->failure;
            pthread_mutex_unlock(&reader->source->lock);
            atomic_store(&reader->is_failing, is_failing);
        }
    }
    if (reader->probe_due_ns && now_ns >= reader->probe_due_ns)
        follow_up_probe(reader);
    reader->base.due_ns = MR_MIN(reader->poll->due_ns, reader->probe_due_ns ? reader->probe_due_ns : INT64_MAX);
}

/* Picks the partition to read next, and how many records to take from it: enough to pay for the choice. False if no
 * partition has a record. */
static bool choose_partition(mr_kafka_reader *reader)
{
    const mr_kafka_partition *chosen = mr_kafka_read_order_next(&reader->read_order);
    if (!chosen)
        return false;
    reader->current = chosen->index;
    reader->turn_left =
        chosen->base.time_us == MR_TIME_NONE ? UNTIMED_TURN_RECORDS : 1 + reader->base.partition_count / 2;
    return true;
}

static bool begin_turn(mr_kafka_reader *reader)
{
    bool has_records = choose_partition(reader);
    if (!reader->fetcher || (has_records && !reader->poll->has_events))
        return has_records;
    poll_fetcher(reader, !has_records);
    return has_records || choose_partition(reader);
}

static int64_t timestamp_us_of(const mr_consumer_record *from)
{
    int64_t time_us;
    if (__builtin_mul_overflow(from->timestamp_ms, MR_US_PER_MS, &time_us))
        return from->timestamp_ms < 0 ? INT64_MIN : INT64_MAX;
    return time_us;
}

static void set_bookmark(mr_kafka_partition *partition, int32_t leader_epoch, int64_t gap)
{
    partition->bookmark.leader_epoch = leader_epoch;
    partition->bookmark.gap = gap;
    mr_kafka_bookmark_format(&partition->bookmark, partition->bookmark_text);
}

static inline void pass_record(mr_kafka_partition *partition, const mr_consumer_record *record)
{
    int32_t leader_epoch = record->leader_epoch;
    if (MR_UNLIKELY(leader_epoch != partition->bookmark.leader_epoch || partition->bookmark.gap))
        set_bookmark(partition, leader_epoch, 0);
    partition->base.position = record->offset + 1;
}

enum { SCHEMA_WAIT_MS = 2 };

/* The fetcher has just written these a word at a time, and the 16-byte load of a plain copy would stall on that. */
static inline mr_bytes load_bytes(const mr_bytes *bytes)
{
    const char *data = bytes->data;
    __asm__("" : "+r"(data));
    return (mr_bytes){ data, bytes->size };
}

static mr_read decode(mr_kafka_reader *reader, mr_kafka_partition *partition, mr_arena *arena, mr_record *record,
                      mr_error *err)
{
    const mr_consumer_record *from = &reader->record;
    mr_message message = { .key = load_bytes(&from->key),
                           .value = load_bytes(&from->value),
                           .topic = partition->topic,
                           .partition = partition->number,
                           .timestamp_type = from->timestamp_type,
                           .timestamp_us = timestamp_us_of(from),
                           .offset = from->offset,
                           .next_row = reader->next_row };
    if (reader->needs_headers)
        partition->fetch->headers(from, arena, &message);
    record->partition = reader->current;
    record->offset = from->offset;
    record->sent_us = MR_MIN(MR_MAX(message.timestamp_us, 0), INT64_MAX / 2);
    mr_read outcome = mr_message_decode(reader->source->decoder, &message, arena, record, err);
    if (MR_UNLIKELY(outcome != MR_READ_ROW)) {
        record->key = message.key;
        if (outcome == MR_READ_EMPTY || outcome == MR_READ_FAILED) {
            reader->awaits_schema = true;
            reader->base.due_ns = mr_monotonic_ns() + SCHEMA_WAIT_MS * MR_NS_PER_MS;
            return outcome;
        }
    }
    reader->next_row = message.next_row;
    reader->base.is_within_message = message.next_row;
    if (MR_LIKELY(!message.next_row)) {
        pass_record(partition, from);
        if (MR_UNLIKELY(partition->base.position >= partition->review_at))
            review_progress(partition);
    }
    const mr_kafka_source *source = reader->source;
    if (MR_UNLIKELY(source->assignment.declared_partitions) && outcome == MR_READ_ROW &&
        !mr_kafka_partitioning_holds(&source->partitioning, record->row, partition->number,
                                     source->assignment.declared_partitions, arena, err))
        return MR_READ_BAD;
    return outcome;
}

/* Offsets up to here hold no record: they were transactions' markers, or were aborted or compacted away. */
static void skip_to(mr_kafka_partition *partition, int64_t offset, bool is_end)
{
    int64_t skipped = MR_MIN(offset, partition->end) - partition->base.position;
    if (skipped > 0) {
        partition->base.position += skipped;
        set_bookmark(partition, partition->bookmark.leader_epoch, partition->bookmark.gap + skipped);
    }
    if (is_end && partition->reader->source->available_now)
        finish(partition);
    review_progress(partition);
}

/* False for an error that fetching again will not cure. */
static bool take_error(mr_kafka_partition *partition, mr_fetch_result result, mr_error *err)
{
    mr_kafka_source *source = partition->reader->source;
    const mr_consumer_record *record = &partition->reader->record;
    switch (result) {
    case MR_FETCH_OUT_OF_RANGE:
    case MR_FETCH_TRUNCATED:
        if ((partition->is_truncated = result == MR_FETCH_TRUNCATED))
            partition->truncated_at = record->offset;
        pause_for_watcher(partition);
        return true;
    case MR_FETCH_UNKNOWN_TOPIC:
        return true; /* The watcher decides whether it has been deleted. */
    case MR_FETCH_DENIED:
        return mr_kafka_refuse_topic(source->table, partition->topic.data, err);
    default:
        break;
    }
    bool unreadable = result == MR_FETCH_UNREADABLE || result == MR_FETCH_UNSUPPORTED;
    bool stops = result == MR_FETCH_UNSUPPORTED || (unreadable && source->fail_on_data_loss);
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not read table \"%s\" (%s %" PRId64 ")%s",
                 source->table->name, partition->base.label, partition->base.position, unreadable ? "" : "; retrying");
    mr_error_cause(err, "%s.", record->problem);
    if (!stops && mr_kafka_outage_should_warn(&source->fetch_trouble))
        mr_log_warning(unreadable ? MR_WARNING_OUTAGE : MR_WARNING_FETCH_RETRY, err);
    return !stops;
}

static void close_reader(mr_reader *base)
{
    mr_kafka_reader *reader = (mr_kafka_reader *)base;
    mr_consumer_record_release(&reader->record);
    mr_kafka_fetcher_destroy(reader->fetcher);
    reader->fetcher = NULL;
}

static mr_read next(mr_reader *base, mr_arena *arena, mr_record *record, mr_error *err)
{
    mr_kafka_reader *reader = (mr_kafka_reader *)base;
    const mr_kafka_source *source = reader->source;
    if (MR_UNLIKELY(reader->awaits_schema | reader->next_row)) { /* The last message is offered again. */
        reader->awaits_schema = false;
        base->due_ns = 0;
        return decode(reader, partition_at(reader, reader->current), arena, record, err);
    }
    for (;;) {
        if (reader->turn_left == 0) {
            if (atomic_load(&reader->has_changes))
                take_changes(reader);
            if (MR_UNLIKELY(atomic_load(&source->failed))) {
                *err = source->failure;
                return MR_READ_FAILED;
            }
            if (!begin_turn(reader))
                return source->available_now && reader->finished_count == base->partition_count ? MR_READ_END
                                                                                                : MR_READ_EMPTY;
        }
        reader->turn_left--;
        mr_kafka_partition *partition = partition_at(reader, reader->current);
        mr_fetch_result result = partition->fetch->next(partition->fetch, 0, &reader->record);
        if (result == MR_FETCH_NOTHING) {
            partition->has_records = false;
            reader->turn_left = 0;
        } else if (MR_UNLIKELY(atomic_load(&partition->may_be_replaced))) {
            pause_for_watcher(partition);
        } else if (MR_LIKELY(result == MR_FETCH_RECORD && reader->record.offset < partition->end)) {
            return decode(reader, partition, arena, record, err);
        } else if (result == MR_FETCH_RECORD || result == MR_FETCH_END || result == MR_FETCH_GAP) {
            skip_to(partition, reader->record.offset, result != MR_FETCH_GAP);
        } else if (!take_error(partition, result, err)) {
            return MR_READ_FAILED;
        }
    }
}

/* While records keep coming, the next fetches tell where the partitions end, and the watcher need not ask. */
static void probe(mr_reader *base, uint64_t number)
{
    mr_kafka_reader *reader = (mr_kafka_reader *)base;
    int64_t now_ns = mr_monotonic_ns();
    reader->last_probe = number;
    if (!reader->fetcher || reader->source->available_now || !mr_kafka_fetcher_probe(reader->fetcher, number, now_ns) ||
        reader->probe_due_ns) {
        ask_watcher(reader);
        return;
    }
    reader->probe_due_ns = now_ns + PROBE_PATIENCE_MS * MR_NS_PER_MS;
    mr_loop_wake(reader->loop); /* The next call of `next` sets `due_ns`. */
}

static void list_partitions(mr_reader *base)
{
    mr_kafka_reader *reader = (mr_kafka_reader *)base;
    for (uint32_t i = 0; i < base->partition_count; i++) {
        mr_kafka_partition *partition = partition_at(reader, i);
        int64_t fetched_end =
            partition->is_paused ? 0 : partition->fetch->high_watermark(partition->fetch, partition->number);
        partition->listed_end = MR_MAX(fetched_end, partition->base.position);
    }
    atomic_fetch_add(&reader->listing_asked, 1);
    mr_kafka_watcher_wake(reader->source);
}

static mr_listed listed(mr_reader *base)
{
    mr_kafka_reader *reader = (mr_kafka_reader *)base;
    if (atomic_load(&reader->listing_answered) != atomic_load(&reader->listing_asked) || atomic_load(reader->unseen))
        return MR_LISTED_NOT_YET;
    for (uint32_t i = 0; i < base->partition_count; i++)
        if (base->partitions[i]->position > partition_at(reader, i)->listed_end)
            return MR_LISTED;
    return MR_LISTED_AFTER_ALL_READ;
}

void mr_kafka_reader_init(mr_kafka_reader *reader, mr_kafka_source *source, mr_loop *loop)
{
    reader->base = (mr_reader){ .next = next, .probe = probe, .listed = listed, .close = close_reader };
    if (!source->available_now && !mr_option_find(source->table, "assign"))
        reader->base.list_partitions = list_partitions;
    reader->source = source;
    reader->loop = loop;
    reader->unseen = reader->last = &reader->first;
    reader->needs_headers = mr_message_needs_headers(source->decoder);
}
