/* The store's directory: locking it, giving ids to state, committing and closing. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/stop.h"
#include "state/privacy.h"
#include "state/replica.h"
#include "state/shared.h"

enum { LOCK_RETRY_MS = 20, SEGMENT_SIZE = 8 << 20 };

/* The lock is polled, because a stop could not end a blocking flock: that takes a signal handler, which a library must
 * not install in its host. A stop ends the pause between tries at once. */
static bool lock_directory(mr_store *store, mr_error *err)
{
    static const _Atomic bool never;
    const _Atomic bool *stopping = store->config.stopping ? store->config.stopping : &never;
    const char *directory = store->config.directory;
    store->lock_fd = open(mr_arena_format(&store->arena, "%s/lock", directory), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (bool told = false; store->lock_fd < 0 || flock(store->lock_fd, LOCK_EX | LOCK_NB) != 0; told = true) {
        if (store->lock_fd < 0 || errno != EWOULDBLOCK) {
            mr_error_system(err, "could not lock checkpoint directory \"%s\"", directory);
            return mr_error_hint(err, "Pass --checkpoint a directory that you can write to.");
        }
        if (atomic_load(stopping))
            return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                                "checkpoint directory \"%s\" is in use by another process", directory);
        if (!told)
            mr_log(MR_LOG_NOTE, "checkpoint directory \"%s\" is in use by another process; waiting for it", directory);
        mr_sleep_unless(stopping, LOCK_RETRY_MS);
    }
    return true;
}

mr_store *mr_store_open(const mr_store_config *config, mr_error *err)
{
    mr_store *store = MR_NEW(mr_store);
    *store = (mr_store){
        .config = *config, .lock_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER
    };
    store->loops = MR_ARENA_ARRAY(&store->arena, mr_loop *, config->worker_count);
    store->config.no_sync |= config->remote != NULL;
    if (!config->segment_size)
        store->config.segment_size = SEGMENT_SIZE;
    const char *directory = config->directory ? mr_arena_string(&store->arena, mr_bytes_of(config->directory)) : NULL;
    store->config.directory = directory;
    /* The last process may have died before it synced its manifest, on which this one is about to act. */
    bool ok = !directory || (mr_checkpoint_create(directory, err) && lock_directory(store, err) &&
                             (store->config.no_sync || mr_dir_sync(directory, err)) &&
                             mr_manifest_load(directory, &store->arena, &store->found, err));
    if (ok && directory)
        mr_checkpoint_make_private(directory);
    mr_changelog_init(&store->changelog, directory, directory && !store->config.no_sync, store->found.changelog_end);
    if (ok)
        return store;
    mr_store_close(store);
    return NULL;
}

const mr_manifest *mr_store_manifest(const mr_store *store)
{
    return &store->found.shown;
}

void mr_store_rename_operator_ids(mr_store *store, const char *const *operator_ids)
{
    store->found.shown.operator_ids = operator_ids;
}

/* Operator ids that are alike are matched in order. */
static void assign_ids(mr_store *store, const char *const *operator_ids, uint32_t count)
{
    const mr_stored_manifest *found = &store->found;
    bool *taken = MR_ARENA_ARRAY(&store->arena, bool, found->shown.operator_id_count);
    uint32_t *ids = MR_ARENA_ARRAY(&store->arena, uint32_t, count), last_id = found->last_id;
    const char **copies = MR_ARENA_ARRAY(&store->arena, const char *, count);
    for (uint32_t i = 0; i < count; i++) {
        copies[i] = mr_arena_string(&store->arena, mr_bytes_of(operator_ids[i]));
        for (uint32_t old = 0; !ids[i] && old < found->shown.operator_id_count; old++) {
            if (!taken[old] && strcmp(operator_ids[i], found->shown.operator_ids[old]) == 0) {
                taken[old] = true;
                ids[i] = found->ids[old];
            }
        }
        if (!ids[i])
            ids[i] = ++last_id;
    }
    store->current = (mr_stored_manifest){ { .operator_ids = copies, .operator_id_count = count }, ids, last_id };
}

bool mr_store_start(mr_store *store, const char *const *operator_ids, uint32_t count, mr_error *err)
{
    if (count > UINT16_MAX)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "a pipeline cannot have more than %d stateful operators",
                            UINT16_MAX);
    assign_ids(store, operator_ids, count);
    store->holdings = MR_ARENA_ARRAY(&store->arena, mr_holdings, count);
    return count == 0 || ((!store->config.directory || mr_applier_recover(store, err)) && mr_applier_start(store, err));
}

mr_stored_manifest mr_store_next_manifest(mr_store *store, uint64_t epoch, const mr_metadata_entry *metadata,
                                          uint32_t count)
{
    mr_stored_manifest manifest = store->current;
    manifest.shown.epoch = epoch;
    manifest.shown.metadata = metadata;
    manifest.shown.metadata_count = count;
    manifest.changelog_end = mr_changelog_end(&store->changelog);
    return manifest;
}

bool mr_store_commit(mr_store *store, uint64_t epoch, const mr_metadata_entry *metadata, uint32_t count, mr_error *err)
{
    /* When RocksDB cannot keep up, epochs grow longer and the changelog does not, which bounds the time to recover. */
    mr_applier_await(store);
    if (atomic_load(&store->failed)) {
        *err = store->failure;
        return false;
    }
    mr_stored_manifest manifest = mr_store_next_manifest(store, epoch, metadata, count);
    mr_remote_copy *remote = store->config.remote;
    if (remote ? !remote->commit(remote, store, &manifest, err)
               : store->config.directory &&
                     !mr_manifest_save(store->config.directory, &manifest, store->changelog.sync, err))
        return false;
    if (!mr_changelog_rotate(&store->changelog, store->config.segment_size, err)) {
        mr_store_fail(store, err); /* A snapshot may be waiting for this epoch. */
        return false;
    }
    mr_applier_notify(store, epoch, manifest.changelog_end);
    return true;
}

void mr_store_close(mr_store *store)
{
    if (!store)
        return;
    if (store->config.remote)
        store->config.remote->detach(store->config.remote);
    mr_applier_stop(store);
    mr_disk_close(store->disk);
    if (!store->config.directory && store->changelog.directory)
        mr_dir_remove(store->changelog.directory);
    mr_changelog_free(&store->changelog);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    mr_arena_free(&store->arena);
    free(store);
}

void mr_store_sizes(mr_store *store, uint64_t *rocksdb_bytes, uint64_t *changelog_bytes)
{
    *rocksdb_bytes = atomic_load(&store->rocksdb_bytes);
    *changelog_bytes = mr_changelog_size(&store->changelog);
}
