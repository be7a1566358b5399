/* Taking a task over: fills the cache while its last owner runs on, lets that one finish, fences it, and reads the
 * rest. */
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "cluster/member.h"

enum {
    WARM_UP_MS = 100, /* A round of catching up that is this quick is the last. */
    WARM_UP_ROUNDS_MAX = 8,
    CHANGES_BYTES = 16 << 20,
};

typedef struct {
    mr_cluster_task *task;
    mr_arena arena;
    mr_kafka_tail manifests, changes;
    mr_stored_manifest last;
    mr_store *cache;
    bool from_cache;
    int64_t applied; /* The offset that the cache has come to. */
    mr_buf pending;
    mr_standby standby;
} restoring;

/* A cache that is old may have missed a deletion that compaction has since removed. */
static bool is_usable(const restoring *self, const mr_manifest *cached)
{
    const mr_manifest *last = &self->last.shown;
    int64_t age_us = mr_clock_now_us(self->task->cluster->config.clock) - mr_cluster_metadata(cached, "committed at");
    return cached->epoch && cached->epoch <= last->epoch &&
           mr_cluster_metadata(cached, "instance") == mr_cluster_metadata(last, "instance") &&
           (mr_cluster_metadata(cached, "changelog end") == mr_cluster_metadata(last, "changelog end") ||
            age_us < MR_US_PER_SECOND * 3600 * MR_CACHE_HOURS);
}

static bool open_cache(restoring *self, mr_error *err)
{
    mr_cluster_task *task = self->task;
    if (self->cache)
        return true;
    const mr_store_config config = { task->directory, task->cluster->settings.state_memory, 1, &task->control.stopping,
                                     .no_sync = true };
    self->cache = mr_replica_open(&config, err);
    self->from_cache = self->cache && is_usable(self, mr_store_manifest(self->cache));
    if (self->from_cache) {
        self->applied = mr_cluster_metadata(mr_store_manifest(self->cache), "changelog end");
        return true;
    }
    if (!self->cache)
        mr_log(MR_LOG_NOTE, "discarding the cache of task %u, which is unfinished or damaged. %s", task->hooks.index,
               err->cause);
    mr_store_close(self->cache);
    mr_dir_remove(task->directory);
    return (self->cache = mr_replica_open(&config, err)) != NULL;
}

static bool has_owner(const restoring *self)
{
    return self->last.shown.epoch && !mr_cluster_metadata(&self->last.shown, "last");
}

/* If the last owner is alive, the group has revoked its task by now. It makes its last commit, or says that it will. */
static bool await_last_commit(restoring *self, mr_error *err)
{
    int64_t heard_ns = mr_monotonic_ns(), limit_ns = heard_ns + 2 * MR_NS_PER_MS * 1000 * MR_DRAIN_SECONDS;
    while (has_owner(self) && mr_monotonic_ns() < MR_MIN(heard_ns + MR_HAND_OVER_MS * MR_NS_PER_MS, limit_ns)) {
        mr_standby_send(&self->standby, MR_READY_KEY);
        if (self->task->control.stopping ? !mr_error_restore_stopped(err)
                                         : !mr_read_next_manifest(&self->manifests, &self->arena, &self->last, err))
            return false;
        if (mr_bytes_equal(self->manifests.record.key, MR_HAND_OVER_KEY))
            heard_ns = mr_monotonic_ns();
    }
    return true;
}

static bool read_manifests(restoring *self, mr_error *err)
{
    const _Atomic bool *stopping = &self->task->control.stopping;
    int64_t end;
    return mr_kafka_tail_find(&self->manifests, MR_KAFKA_LATEST, stopping, &end, err) &&
           mr_read_manifests_up_to(&self->manifests, end, stopping, &self->arena, &self->last, err);
}

/* Once the last owner is fenced, it can add no manifest. */
static bool fence(restoring *self, mr_error *err)
{
    mr_cluster_task *task = self->task;
    return (!task->control.stopping || mr_error_restore_stopped(err)) &&
           mr_transactor_take_over(&task->kafka.transactor, err) && read_manifests(self, err);
}

static bool apply_pending(restoring *self, mr_error *err)
{
    bool applied = !self->pending.size || mr_replica_apply(self->cache, mr_buf_bytes(&self->pending), err);
    self->pending.size = 0;
    return applied;
}

static bool read_changes(restoring *self, int64_t from, int64_t to, mr_error *err)
{
    mr_cluster_task *task = self->task;
    mr_kafka_tail *tail = &self->changes;
    int64_t before = task->restore.to_restore;
    task->restore.to_restore = before + to - from;
    if (!tail->fetch && !mr_kafka_tail_start(tail, from, NULL, err))
        return false;
    while (tail->position < to) {
        mr_read result = mr_kafka_tail_next(tail, err);
        if (result == MR_READ_FAILED || (task->control.stopping && !mr_error_restore_stopped(err)))
            return false;
        const mr_consumer_record *record = &tail->record;
        if (result == MR_READ_ROW && record->key.size > MR_ID_SIZE)
            mr_change_append(&self->pending, (mr_logged_change){ record->key, record->value, !record->value.data });
        atomic_store_explicit(&task->restore.restored, before + MR_MIN(tail->position, to) - from,
                              memory_order_relaxed);
        if (self->pending.size >= CHANGES_BYTES && !apply_pending(self, err))
            return false;
    }
    self->applied = to;
    return apply_pending(self, err);
}

static bool catch_up(restoring *self, mr_error *err)
{
    mr_cluster_task *task = self->task;
    const mr_manifest *last = &self->last.shown;
    mr_changelog_range *range = &task->changelog;
    *range = (mr_changelog_range){ mr_cluster_metadata(last, "instance"), mr_cluster_metadata(last, "changelog start"),
                                   mr_cluster_metadata(last, "changelog end") };
    if (!last->epoch)
        arc4random_buf(&range->instance, sizeof range->instance);
    if (!self->changes.topic)
        return true;
    int64_t end;
    if (!mr_kafka_tail_find(&self->changes, MR_KAFKA_LATEST, &task->control.stopping, &end, err))
        return false;
    if (end < range->end) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the state of task %u is missing from topic %s",
                     task->hooks.index, self->changes.topic);
        mr_error_cause(err, "Its partition ends at offset %" PRId64 ", and %" PRId64 " was committed.", end,
                       range->end);
        return mr_error_hint(err, "Start a cluster of another name.");
    }
    if (range->start == range->end) {
        range->start = range->end = end; /* The task has committed none of the records there. */
        return true;
    }
    int64_t from = MR_MAX(self->applied, range->start);
    return from >= range->end || read_changes(self, from, range->end, err);
}

static bool warm_up(restoring *self, mr_error *err)
{
    if (!self->changes.topic || !has_owner(self))
        return true;
    mr_standby_open(&self->standby, self->task);
    for (int i = 0; i < WARM_UP_ROUNDS_MAX && has_owner(self); i++) {
        int64_t began_ns = mr_monotonic_ns();
        if (!open_cache(self, err) || !catch_up(self, err))
            return false;
        if (mr_monotonic_ns() - began_ns < WARM_UP_MS * MR_NS_PER_MS)
            break;
        if (!read_manifests(self, err))
            return false;
    }
    return true;
}

static void announce(const restoring *self, int64_t began_ns)
{
    const mr_cluster_task *task = self->task;
    const char *how = self->from_cache ? "from its cache and" : "from";
    if (!self->last.shown.epoch || !self->changes.topic)
        mr_log(MR_LOG_NOTE, "took task %u%s", task->hooks.index, self->last.shown.epoch ? "" : ", which is new");
    else
        mr_log(MR_LOG_NOTE, "took task %u %s %" PRId64 " changes, in %" PRId64 " ms", task->hooks.index, how,
               (int64_t)task->restore.to_restore, (mr_monotonic_ns() - began_ns) / MR_NS_PER_MS);
}

bool mr_task_restore(mr_cluster_task *task, mr_error *err)
{
    const mr_cluster *cluster = task->cluster;
    int32_t partition = (int32_t)task->hooks.index;
    int64_t began_ns = mr_monotonic_ns();
    restoring self = { task,
                       .manifests = { task->kafka.consumer, cluster->routes->tasks_topic, partition },
                       { task->kafka.consumer, cluster->routes->changelog_topic, partition } };
    const mr_manifest *last = &self.last.shown;
    bool ok = mr_read_last_manifest(&self.manifests, &task->control.stopping, &self.arena, &self.last, err) &&
              mr_cluster_check_topic_ids(cluster, NULL, err) && mr_cluster_check_topic_ids(cluster, last, err) &&
              mr_contract_check(cluster, last, false, err) && warm_up(&self, err) && await_last_commit(&self, err) &&
              fence(&self, err);
    mr_kafka_tail_stop(&self.manifests);
    ok = ok && mr_contract_check(cluster, last, false, err) && open_cache(&self, err) && catch_up(&self, err) &&
         (!last->epoch || mr_replica_adopt(self.cache, &self.last, err));
    if (ok) {
        task->term = last->epoch;
        if (!cluster->config.allow_state_change)
            mr_metadata_add_unread(&task->unread_positions, &cluster->routes->topology, last);
        announce(&self, began_ns);
    }
    mr_kafka_tail_stop(&self.changes);
    mr_standby_close(&self.standby);
    mr_store_close(self.cache);
    mr_buf_free(&self.pending);
    mr_arena_free(&self.arena);
    return ok;
}
