/* Commits an epoch to the bucket. */
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "rt/checkpoint/bucket/shared.h"

static bool has_file(const mr_bucket_index *index, const char *path)
{
    MR_FOR_EACH_EXTENT (extent, &index->extents)
        if (strcmp(extent->path, path) == 0)
            return true;
    return false;
}

static int by_number(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

/* A sink's directory is recorded even when it is empty, since it proves that what it lacks has been published. */
static bool add_new_outputs(const mr_bucket_checkpoint *self, mr_transfer *transfer, mr_error *err)
{
    char *top = mr_arena_format(&transfer->arena, "%s/output", self->directory);
    FTS *walk = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, by_number);
    bool listed = walk != NULL;
    for (const FTSENT *entry; listed && (entry = fts_read(walk));) {
        bool is_sink = entry->fts_info == FTS_D && entry->fts_level == 1;
        bool is_committable = entry->fts_info == FTS_F && !entry->fts_name[strspn(entry->fts_name, "0123456789")];
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
            listed = (errno = entry->fts_errno) == ENOENT;
        if (!is_sink && !is_committable)
            continue;
        mr_extent file = { .size = is_sink ? 0 : entry->fts_statp->st_size,
                           .modified_seconds = is_sink ? 0 : entry->fts_statp->st_mtime };
        snprintf(file.path, sizeof file.path, "%s%s", entry->fts_path + strlen(self->directory) + 1,
                 is_sink ? "/" : "");
        if (!has_file(&self->index, file.path))
            mr_transfer_add_file(transfer, &file, entry->fts_path, 0);
    }
    if (!listed)
        mr_error_system(err, "could not list \"%s\"", top);
    if (walk)
        fts_close(walk);
    return listed;
}

/* Each epoch's changes are restored as a segment of their own. */
static void add_changelog(const mr_bucket_checkpoint *self, mr_store *store, mr_transfer *transfer)
{
    mr_changelog_blocks range = mr_store_next_blocks(store, &transfer->arena);
    mr_extent file = { .size = (int64_t)range.size };
    snprintf(file.path, sizeof file.path, MR_CHANGELOG "%016" PRIx64, range.position);
    if (range.size)
        mr_transfer_add_file(transfer, &file, range.path, (int64_t)range.offset);
}

static bool is_state(const mr_extent *extent, const void *context)
{
    return !mr_extent_is_in(extent, MR_OUTPUT);
}

static bool is_output(const mr_extent *extent, const void *context)
{
    return mr_extent_is_in(extent, MR_OUTPUT);
}

static bool write_epoch(mr_bucket_checkpoint *self, const mr_stored_manifest *manifest, const mr_buf *uploaded,
                        mr_error *err)
{
    mr_stored_manifest stored = *manifest;
    if (!stored.shown.operator_id_count) { /* No state is left, and the next run begins a new changelog. */
        mr_bucket_sift(self, is_output, NULL);
        stored.changelog_end = 0;
    }
    mr_buf_append(&self->index.extents, uploaded->data, uploaded->size);
    mr_bucket_drop_published(self);
    mr_manifest_encode(&stored, &self->index.manifest);
    self->epoch = stored.shown.epoch;
    self->changelog_end = stored.changelog_end;
    return mr_bucket_write_index(self, err);
}

bool mr_bucket_commit(mr_remote_copy *remote, mr_store *store, const mr_stored_manifest *manifest, mr_error *err)
{
    mr_bucket_checkpoint *self = MR_CONTAINER(remote, mr_bucket_checkpoint, remote);
    bool is_first = !self->store;
    pthread_mutex_lock(&self->lock);
    mr_transfer transfer = mr_bucket_transfer(self, NULL);
    /* A sink that starts afresh numbers its committables from 1 again, so the restored ones prove nothing by name. */
    if (is_first)
        mr_bucket_sift(self, is_state, NULL);
    add_changelog(self, store, &transfer);
    bool committed = add_new_outputs(self, &transfer, err);
    pthread_mutex_unlock(&self->lock);

    committed = committed && mr_transfer_upload(&transfer, err);
    pthread_mutex_lock(&self->lock);
    committed = committed && write_epoch(self, manifest, &transfer.extents, err);
    pthread_mutex_unlock(&self->lock);
    mr_transfer_free(&transfer);
    if (!committed || !is_first)
        return committed;
    self->store = store;
    if (!mr_thread_start(&self->housekeeper, "mr-housekeeper", mr_bucket_keep_house, self, err))
        self->store = NULL;
    return self->store != NULL;
}
