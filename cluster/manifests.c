/* Reads a task's manifests from its partition of the tasks' topic. */
#include "cluster/member.h"

enum { FIRST_LOOK_BACK = 4 }; /* Offsets, of which a commit takes two. */

bool mr_error_restore_stopped(mr_error *err)
{
    return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped before a task had been restored");
}

bool mr_read_next_manifest(mr_kafka_tail *tail, mr_arena *arena, mr_stored_manifest *manifest, mr_error *err)
{
    mr_read result = mr_kafka_tail_next(tail, err);
    if (result != MR_READ_ROW)
        return result == MR_READ_EMPTY;
    const mr_consumer_record *record = &tail->record;
    if (!mr_bytes_equal(record->key, MR_MANIFEST_KEY))
        return true;
    *manifest = (mr_stored_manifest){ 0 };
    if (mr_manifest_decode(tail->topic, record->value, arena, manifest, err))
        return true;
    bool is_newer = err->fault == MR_FAULT_USAGE;
    return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                        "the record at topic %s, partition %" PRId32 ", offset %" PRId64 " %s", tail->topic,
                        tail->partition, record->offset, is_newer ? "was written by a newer millrace" : "is damaged");
}

bool mr_read_manifests_up_to(mr_kafka_tail *tail, int64_t end, const _Atomic bool *stopping, mr_arena *arena,
                             mr_stored_manifest *manifest, mr_error *err)
{
    while (tail->position < end)
        if (atomic_load(stopping) ? !mr_error_restore_stopped(err) : !mr_read_next_manifest(tail, arena, manifest, err))
            return false;
    return true;
}

bool mr_read_last_manifest(mr_kafka_tail *tail, const _Atomic bool *stopping, mr_arena *arena,
                           mr_stored_manifest *manifest, mr_error *err)
{
    int64_t low, end;
    if (!mr_kafka_tail_find(tail, MR_KAFKA_EARLIEST, stopping, &low, err) ||
        !mr_kafka_tail_find(tail, MR_KAFKA_LATEST, stopping, &end, err))
        return false;
    for (int64_t back = FIRST_LOOK_BACK;; back *= 8) {
        mr_kafka_tail_stop(tail);
        if (!mr_kafka_tail_start(tail, MR_MAX(end - back, low), NULL, err) ||
            !mr_read_manifests_up_to(tail, end, stopping, arena, manifest, err))
            return false;
        if (manifest->shown.epoch || end - back <= low)
            return true;
    }
}
