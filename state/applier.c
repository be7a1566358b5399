/* Brings RocksDB up to the last commit by reading the changelog back: at recovery, and then on a thread of its own.
 *
 * Much state is gone or rewritten within seconds, and sorting it into RocksDB would cost more than the query does. So
 * the thread lets an epoch wait, within limits that bound the time to recover, and skips what no longer matters:
 *
 *   - its values, once a committed epoch has changed or deleted every one of them
 *   - its deletions too, if they are all of values that were skipped
 *
 * Recovery skips nothing, and the changes that made a skip right lie after it in the changelog. */
#include "base/clock.h"
#include "base/thread.h"
#include "state/damaged.h"
#include "state/shared.h"

enum {
    STOP_CHECK_NS = 100 * 1000 * 1000,
    WAITING_EPOCHS_MAX = 32,
    WAITING_BYTES_MAX = 256 << 20, /* Or a quarter of the state's memory. */
    IMPATIENT_EPOCHS = 256,        /* After a large epoch has waited in vain, this many do not wait. */
};

_Static_assert(WAITING_EPOCHS_MAX + 2 < MR_EPOCHS_TRACKED, "the summaries reach back to the last applied epoch");

typedef enum { APPLY_NOTHING, APPLY_DELETIONS, APPLY_ALL } extent;

/* The thread's own. */
typedef struct {
    uint64_t epoch, end; /* The next to apply. */
    extent needed;
    uint64_t written_epoch; /* The last whose values were not skipped. */
    uint64_t impatient_until;
} progress;

static void announce_compaction(void *context)
{
    mr_store *store = context;
    pthread_mutex_lock(&store->lock);
    store->compactions++;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

bool mr_applier_open_disk(mr_store *store, mr_error *err)
{
    if (store->disk)
        return true;
    store->disk = mr_disk_open(store->changelog.directory, store->config.memory, store->config.segment_size / 4,
                               announce_compaction, store, err);
    return store->disk && mr_disk_position(store->disk, &store->applied_end, err);
}

static void keep_only_deletions(mr_buf *changes)
{
    mr_bytes rest = mr_buf_bytes(changes);
    changes->size = 0;
    mr_logged_change change;
    for (const char *start = rest.data; mr_change_read(&rest, &change); start = rest.data) {
        if (change.deleted) {
            memmove(changes->data + changes->size, start, (size_t)(rest.data - start));
            changes->size += (size_t)(rest.data - start);
        }
    }
}

/* Stops short if the store is closing. */
static bool apply_up_to(mr_store *store, uint64_t end, extent needed, mr_error *err)
{
    bool ok = end == 0 || mr_applier_open_disk(store, err);
    mr_buf changes = { 0 };
    while (ok && store->applied_end < end && !atomic_load(&store->closing)) {
        if (needed == APPLY_NOTHING)
            store->applied_end = end;
        else
            ok = mr_changelog_read(&store->changelog, &store->applied_end, end, &changes, err);
        if (ok && needed == APPLY_DELETIONS)
            keep_only_deletions(&changes);
        ok = ok && mr_disk_apply(store->disk, mr_buf_bytes(&changes), store->applied_end, err);
    }
    mr_buf_free(&changes);
    return ok;
}

/* Finds the first stored key at or after the request's, of those that share `prefix_size` bytes with it. */
static bool find_first(mr_store *store, mr_disk_read *request, size_t prefix_size, mr_logged_change *row, mr_error *err)
{
    request->kind = MR_DISK_READ_FORWARD;
    request->prefix_size = prefix_size;
    request->rows_max = 1;
    bool ok = mr_disk_fetch(store->disk, request, err);
    mr_bytes rows = mr_buf_bytes(&request->rows);
    *row = (mr_logged_change){ 0 };
    mr_change_read(&rows, row);
    request->key.size = 0;
    return ok;
}

static bool survey(mr_store *store, uint32_t id, mr_holdings *holdings, mr_error *err)
{
    mr_disk_read request = { 0 };
    mr_logged_change row;
    mr_stored_id(&request.key, id);
    bool ok = find_first(store, &request, MR_ID_SIZE, &row, err);
    holdings->has_values = row.key.size && row.key.data[0] != MR_SPACE_TIMERS;
    for (uint32_t group = 0; ok && row.key.size && group < MR_KEY_GROUPS; group++) {
        mr_stored_timer(&request.key, id, group, INT64_MIN, MR_NO_SUBKEY);
        ok = find_first(store, &request, MR_TIMER_PREFIX_SIZE - 1, &row, err);
        if (row.key.size) {
            group = (uint8_t)row.key.data[0];
            holdings->has_timers[group] = true;
            holdings->first_timer_us[group] = mr_key_read_int(&(mr_bytes){ row.key.data + 1, row.key.size - 1 });
        }
    }
    mr_disk_read_free(&request);
    return ok;
}

bool mr_applier_recover(mr_store *store, mr_error *err)
{
    uint64_t end = store->found.changelog_end;
    /* State that was restored from elsewhere is in RocksDB without having passed through the changelog. */
    if (mr_disk_exists(store->changelog.directory) && !mr_applier_open_disk(store, err))
        return false;
    if (!mr_changelog_find_segments(&store->changelog, err) || !apply_up_to(store, end, APPLY_ALL, err))
        return false;
    if (store->applied_end > end) {
        mr_error_damaged(err, store->changelog.directory);
        return mr_error_cause(err, "Its manifest is older than its RocksDB files.");
    }
    for (uint32_t i = 0; store->disk && i < store->current.shown.operator_id_count; i++)
        if (!survey(store, store->current.ids[i], &store->holdings[i], err))
            return false;
    return mr_changelog_resume(&store->changelog, err);
}

/* The caller of these three holds the lock. */
static const mr_epoch_summary *summary_of(const mr_store *store, uint64_t epoch)
{
    return &store->summaries[epoch % MR_EPOCHS_TRACKED];
}

static bool is_too_far_behind(const mr_store *store)
{
    uint64_t applied = atomic_load(&store->applied_epoch);
    return store->committed_epoch - applied > WAITING_EPOCHS_MAX ||
           summary_of(store, store->committed_epoch)->end - summary_of(store, applied)->end >
               (uint64_t)MR_MIN(store->config.memory / 4, WAITING_BYTES_MAX);
}

/* False if the next epoch is to wait. */
static bool choose_extent(const mr_store *store, progress *self)
{
    if (self->epoch > store->committed_epoch)
        return false;
    const mr_epoch_summary *next = summary_of(store, self->epoch);
    self->end = next->end;
    uint64_t size = next->end - summary_of(store, self->epoch - 1)->end;
    if (!size ||
        !(summary_of(store, store->committed_epoch)->live_epochs >> (store->committed_epoch - self->epoch) & 1)) {
        bool deletes_written = next->deleted_age && self->epoch - next->deleted_age <= self->written_epoch;
        self->needed = deletes_written ? APPLY_DELETIONS : APPLY_NOTHING;
        return true;
    }
    if (self->epoch > MR_MAX(store->hurried_epoch, self->impatient_until)) {
        if (!is_too_far_behind(store))
            return false;
        if (size >= store->config.segment_size / 4)
            self->impatient_until = store->committed_epoch + IMPATIENT_EPOCHS;
    }
    self->needed = APPLY_ALL;
    self->written_epoch = self->epoch;
    return true;
}

static bool await_next(mr_store *store, progress *self)
{
    self->epoch++;
    pthread_mutex_lock(&store->lock);
    while (!atomic_load(&store->closing) && !choose_extent(store, self))
        pthread_cond_wait(&store->changed, &store->lock);
    pthread_mutex_unlock(&store->lock);
    return !atomic_load(&store->closing);
}

static bool trim_changelog(mr_store *store, mr_error *err)
{
    if (!mr_changelog_can_trim(&store->changelog, store->applied_end))
        return true;
    if (!mr_disk_flush(store->disk, err))
        return false;
    mr_changelog_trim(&store->changelog, store->applied_end);
    return true;
}

void mr_applier_await_compaction(mr_store *store, const _Atomic bool *stopping)
{
    while (store->disk) {
        /* RocksDB is asked outside the lock, which workers take too. */
        uint64_t compactions = atomic_load(&store->compactions);
        if (!mr_disk_is_behind(store->disk) || atomic_load(stopping))
            return;
        pthread_mutex_lock(&store->lock);
        if (compactions == atomic_load(&store->compactions) && !atomic_load(stopping))
            mr_cond_wait_until(&store->changed, &store->lock, mr_monotonic_ns() + STOP_CHECK_NS);
        pthread_mutex_unlock(&store->lock);
    }
}

static void *run(void *argument)
{
    mr_store *store = argument;
    const mr_stored_manifest *current = &store->current;
    mr_thread_yield_to_workers();
    mr_error err;
    bool ok = true, may_hold_dropped = store->disk && current->last_id > current->shown.operator_id_count;
    progress self = { .epoch = store->found.shown.epoch, .written_epoch = store->found.shown.epoch };
    while (ok && await_next(store, &self)) {
        mr_applier_await_compaction(store, &store->closing);
        ok = apply_up_to(store, self.end, self.needed, &err);
        if (!ok || store->applied_end < self.end)
            break;
        atomic_store(&store->applied_epoch, self.epoch);
        mr_store_announce(store);
        /* Each run does this after its first commit, since an earlier one may have ended before its flush. */
        if (may_hold_dropped)
            ok = mr_disk_keep_only(store->disk, current->ids, current->shown.operator_id_count, &err);
        may_hold_dropped = false;
        ok = ok && trim_changelog(store, &err);
        atomic_store(&store->rocksdb_bytes, store->disk ? mr_disk_fit_cache(store->disk) : 0);
    }
    if (!ok)
        mr_store_fail(store, &err);
    return NULL;
}

bool mr_applier_start(mr_store *store, mr_error *err)
{
    store->committed_epoch = store->found.shown.epoch;
    store->hurried_epoch = store->disk ? store->committed_epoch + 1 : 0; /* So that dropped state is soon deleted. */
    store->summaries[store->committed_epoch % MR_EPOCHS_TRACKED].end = store->found.changelog_end;
    atomic_store(&store->applied_epoch, store->committed_epoch);
    store->has_applier = mr_thread_start(&store->applier, "mr-applier", run, store, err);
    return store->has_applier;
}

void mr_applier_await(mr_store *store)
{
    pthread_mutex_lock(&store->lock);
    while (store->has_applier && is_too_far_behind(store) && !atomic_load(&store->failed))
        pthread_cond_wait(&store->changed, &store->lock);
    pthread_mutex_unlock(&store->lock);
}

void mr_applier_summarize(mr_store *store, mr_epoch_summary part)
{
    pthread_mutex_lock(&store->lock);
    store->sealing.live_epochs |= part.live_epochs;
    store->sealing.deleted_age = MR_MAX(store->sealing.deleted_age, part.deleted_age);
    pthread_mutex_unlock(&store->lock);
}

void mr_applier_hurry(mr_store *store, uint64_t epoch)
{
    pthread_mutex_lock(&store->lock);
    store->hurried_epoch = MR_MAX(store->hurried_epoch, epoch);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

void mr_applier_notify(mr_store *store, uint64_t epoch, uint64_t changelog_end)
{
    pthread_mutex_lock(&store->lock);
    store->committed_epoch = epoch;
    store->committed_end = store->sealing.end = changelog_end;
    store->summaries[epoch % MR_EPOCHS_TRACKED] = store->sealing;
    store->sealing = (mr_epoch_summary){ 0 };
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

void mr_applier_stop(mr_store *store)
{
    pthread_mutex_lock(&store->lock);
    atomic_store(&store->closing, true);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    if (store->has_applier)
        pthread_join(store->applier, NULL);
}
