#include "state/replica.h"

#include "state/shared.h"

bool mr_store_next_changes(mr_store *store, uint64_t *position, mr_buf *changes, mr_error *err)
{
    uint64_t committed = MR_MAX(store->found.changelog_end, store->committed_end);
    uint64_t end = mr_changelog_end(&store->changelog);
    *position = MR_MAX(*position, committed);
    changes->size = 0;
    return *position == end || mr_changelog_read(&store->changelog, position, end, changes, err);
}

mr_changelog_blocks mr_store_next_blocks(mr_store *store, mr_arena *arena)
{
    mr_changelog_blocks range = { MR_MAX(store->found.changelog_end, store->committed_end) };
    range.size = mr_changelog_end(&store->changelog) - range.position;
    if (range.size)
        range.path = mr_changelog_locate(&store->changelog, range.position, arena, &range.offset);
    return range;
}

uint64_t mr_store_segment_size(const mr_store *store)
{
    return store->config.segment_size;
}

bool mr_store_snapshot(mr_store *store, uint64_t epoch, const char *directory, mr_error *err)
{
    mr_applier_hurry(store, epoch);
    pthread_mutex_lock(&store->lock);
    while (atomic_load(&store->applied_epoch) < epoch && !atomic_load(&store->failed))
        pthread_cond_wait(&store->changed, &store->lock);
    pthread_mutex_unlock(&store->lock);
    if (!atomic_load(&store->failed))
        return mr_disk_snapshot(store->disk, directory, err);
    *err = store->failure;
    return false;
}

mr_store *mr_replica_open(const mr_store_config *config, mr_error *err)
{
    mr_store *store = mr_store_open(config, err);
    if (!store || mr_applier_recover(store, err))
        return store;
    mr_store_close(store);
    return NULL;
}

bool mr_replica_apply(mr_store *store, mr_bytes changes, mr_error *err)
{
    mr_applier_await_compaction(store, store->config.stopping);
    return mr_applier_open_disk(store, err) && mr_disk_apply(store->disk, changes, store->applied_end, err);
}

bool mr_replica_adopt(mr_store *store, const mr_stored_manifest *manifest, mr_error *err)
{
    mr_stored_manifest local = *manifest;
    local.changelog_end = store->found.changelog_end;
    return (!store->disk || mr_disk_flush(store->disk, err)) &&
           mr_manifest_save(store->config.directory, &local, store->changelog.sync, err);
}
