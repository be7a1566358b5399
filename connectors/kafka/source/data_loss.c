/* What a source does when the log under a position is not the one that it was reading.
 *
 *   a new id, from discovery or the fetching client ──┐
 *   an offset out of range, or a truncation ──────────┴► the reader pauses and sets `lost_at`
 *        ─► the watcher stops the pipeline, or fetches from `resume_at` and clears `lost_at` ─► the reader goes on */
#include "base/log.h"
#include "connectors/kafka/source/source.h"

static bool fail_or_warn(const mr_kafka_source *source, const char *hint, mr_error *loss)
{
    if (source->fail_on_data_loss)
        return mr_error_hint(loss, "%s", hint);
    loss->where = MR_NO_SPAN;
    mr_log_error(MR_LOG_WARNING, loss);
    return true;
}

static const char without_them[] = "To go on without those records, set the option 'failOnDataLoss' = 'false'.";

static void describe_loss(const mr_kafka_source *source, const char *topic, int32_t partition, const char *event,
                          mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, source->table->where,
                 "data of table \"%s\" may be lost: topic %s, partition %" PRId32 " %s", source->table->name, topic,
                 partition, event);
}

bool mr_kafka_check_range(const mr_kafka_source *source, mr_kafka_partition_offset *position, int64_t low, int64_t high,
                          mr_error *err)
{
    int64_t offset = position->value;
    if (offset >= low && offset <= high)
        return true;
    position->value = offset < low ? low : high;
    mr_error_set(err, MR_FAULT_EXTERNAL, source->table->where,
                 "data of table \"%s\" may be lost: offset %" PRId64 " of topic %s, partition %" PRId32
                 " is out of range",
                 source->table->name, offset, position->topic, position->partition);
    if (offset < low)
        mr_error_cause(err, "The partition now starts at offset %" PRId64 ": older records were deleted.", low);
    else
        mr_error_cause(err, "The partition ends at offset %" PRId64 ": it may have been truncated or made anew.", high);
    return fail_or_warn(source, without_them, err);
}

bool mr_kafka_report_deleted(const mr_kafka_source *source, const char *topic, int32_t partition, mr_error *err)
{
    describe_loss(source, topic, partition, "has been deleted", err);
    return fail_or_warn(source, without_them, err);
}

bool mr_kafka_report_replaced(const mr_kafka_source *source, const mr_kafka_partition_offset *position,
                              const mr_kafka_ids *was, const mr_kafka_ids *is, mr_error *err)
{
    bool has_moved = mr_kafka_clusters_differ(was, is);
    describe_loss(source, position->topic, position->partition,
                  has_moved ? "is in another Kafka cluster" : "has been deleted and made again", err);
    mr_error_cause(err, "Offset %" PRId64 " belongs to the %s with the id %s, and this one's is %s.", position->value,
                   has_moved ? "cluster" : "topic", has_moved ? was->cluster : was->topic,
                   has_moved ? is->cluster : is->topic);
    return fail_or_warn(source,
                        source->assignment.count || !source->base.replayable
                            ? "To read it from its start, set the option 'failOnDataLoss' = 'false'."
                            : "To read it from its start, set the option 'failOnDataLoss' = 'false'. To move to a "
                              "mirror, see `millrace state --help` on rewind.",
                        err);
}

static bool report_truncated(const mr_kafka_partition *partition, int64_t read_to, mr_error *err)
{
    const mr_kafka_source *source = partition->reader->source;
    describe_loss(source, partition->topic.data, partition->number, "has been truncated", err);
    mr_error_cause(err,
                   "It had been read up to offset %" PRId64 ", and its leader has lost the records from offset %" PRId64
                   " on, as after an unclean election or a power failure.",
                   read_to, MR_MAX(partition->truncated_at, 0));
    return fail_or_warn(source, "To go on with the records that took their place, set 'failOnDataLoss' = 'false'.",
                        err);
}

/* A lookup table holds rows that the log has lost, so only loading it again can mend it. */
static bool ask_for_reload(const mr_kafka_source *source, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, source->table->where, "the topic of table \"%s\" changed while it was read",
                 source->table->name);
    err->is_outage = true;
    return false;
}

bool mr_kafka_stop_deleted(mr_kafka_partition *partition, mr_error *err)
{
    const mr_kafka_source *source = partition->reader->source;
    if (!source->base.replayable && source->subscription.pattern)
        return ask_for_reload(source, err);
    mr_kafka_partition_stop(partition);
    atomic_store(&partition->deleted, true);
    mr_kafka_reader_wake(partition->reader);
    return true;
}

/* Moves the position to the start of a topic that is not the one that was read. */
static bool settle_replacement(mr_kafka_partition *partition, mr_kafka_partition_offset *position, int64_t low,
                               mr_error *err)
{
    mr_kafka_source *source = partition->reader->source;
    mr_kafka_ids was = partition->bookmark.ids;
    pthread_mutex_lock(&source->lock);
    mr_kafka_ids is = partition->found_ids;
    pthread_mutex_unlock(&source->lock);
    bool differ = mr_kafka_ids_differ(&was, &is), was_deleted = atomic_load(&partition->deleted);
    if (differ && !was_deleted && !mr_kafka_report_replaced(source, position, &was, &is, err))
        return false;
    bool is_new = differ || !*is.topic;
    if (is_new && !source->base.replayable)
        return ask_for_reload(source, err);
    if (source->available_now)
        return mr_kafka_stop_deleted(partition, err);
    pthread_mutex_lock(&source->lock);
    if (is_new) {
        memcpy(partition->former_topic_id, was.topic, sizeof was.topic);
        partition->bookmark = (mr_kafka_bookmark){ is, MR_KAFKA_NO_EPOCH };
        position->value = low;
    }
    atomic_store(&partition->may_be_replaced, mr_kafka_ids_differ(&is, &partition->found_ids));
    pthread_mutex_unlock(&source->lock);
    atomic_store(&partition->deleted, false);
    return true;
}

/* A truncation that took no record that was read is no loss. */
static bool settle_truncation(mr_kafka_partition *partition, mr_kafka_partition_offset *position, int64_t low,
                              mr_error *err)
{
    const mr_kafka_source *source = partition->reader->source;
    int64_t read_to = position->value - partition->bookmark.gap;
    if (MR_MAX(partition->truncated_at, 0) < read_to) {
        if (!report_truncated(partition, read_to, err))
            return false;
        if (!source->base.replayable)
            return ask_for_reload(source, err);
    }
    if (read_to || partition->truncated_at >= 0)
        position->value = MR_MIN(position->value, MR_MAX(partition->truncated_at, low));
    partition->bookmark.leader_epoch = MR_KAFKA_NO_EPOCH;
    partition->bookmark.gap = 0;
    return true;
}

bool mr_kafka_recover(mr_kafka_partition *partition, int64_t low, int64_t high, mr_error *err)
{
    mr_kafka_source *source = partition->reader->source;
    mr_kafka_partition_offset position = { partition->topic.data, partition->number, atomic_load(&partition->lost_at) };
    mr_kafka_partition_stop(partition);
    if (atomic_load(&partition->may_be_replaced)
            ? !settle_replacement(partition, &position, low, err)
            : partition->is_truncated && !settle_truncation(partition, &position, low, err))
        return false;
    if (atomic_load(&partition->deleted))
        return true;
    int64_t wanted = position.value;
    if (!mr_kafka_check_range(source, &position, low, high, err))
        return false;
    if (position.value < wanted && !source->base.replayable)
        return ask_for_reload(source, err);
    if (position.value != wanted)
        partition->bookmark.leader_epoch = MR_KAFKA_NO_EPOCH;
    partition->resume_at = position.value;
    if (!mr_kafka_partition_start(partition, position.value, MR_KAFKA_NO_EPOCH, err))
        return false;
    atomic_store(&partition->lost_at, MR_KAFKA_NOT_LOST);
    mr_kafka_reader_wake(partition->reader);
    return true;
}
