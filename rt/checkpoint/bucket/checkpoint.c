/* Opening a checkpoint in a bucket, taking it over and restoring it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"
#include "rt/checkpoint/bucket/shared.h"
#include "state/damaged.h"

enum { STOP_GRACE_MS = 10000, DOWNLOAD_ATTEMPTS = 5 };

mr_bucket_checkpoint *mr_bucket_checkpoint_open(const mr_bucket_config *config, mr_error *err)
{
    mr_bucket_checkpoint *self = MR_NEW(mr_bucket_checkpoint);
    *self = (mr_bucket_checkpoint){ { mr_bucket_commit, mr_bucket_stop_housekeeper },
                                    .stopping = config->stopping,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER };
    self->url = mr_without_last_slashes(config->url, &self->arena);
    self->manifest_url = mr_arena_format(&self->arena, "%s/manifest", self->url);
    if ((self->s3 = mr_s3_open(self->url, config->stopping, STOP_GRACE_MS, err)) &&
        (config->directory || mr_cache_directory_create(&self->cache, err))) {
        self->directory =
            config->directory ? config->directory : mr_arena_format(&self->arena, "%s/checkpoint", self->cache.path);
        return self;
    }
    mr_bucket_checkpoint_close(self);
    return NULL;
}

void mr_bucket_checkpoint_close(mr_bucket_checkpoint *self)
{
    if (!self)
        return;
    mr_cache_directory_remove(&self->cache);
    mr_s3_close(self->s3);
    mr_bucket_free_rejected(self);
    mr_bucket_index_free(&self->index);
    mr_buf_free(&self->garbage);
    mr_arena_free(&self->arena);
    free(self);
}

const char *mr_bucket_checkpoint_directory(const mr_bucket_checkpoint *self)
{
    return self->directory;
}

mr_remote_copy *mr_bucket_checkpoint_remote(mr_bucket_checkpoint *self)
{
    return &self->remote;
}

/* No object is uploaded before there is a manifest. Objects are looked for first, as another process may be making
 * both. */
static bool read_index(mr_bucket_checkpoint *self, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_buf stored = { 0 };
    mr_s3_listing data;
    mr_s3_result result = mr_s3_list(self->s3, mr_arena_format(&arena, "%s/data/", self->url), 1, &arena, &data, err)
                              ? mr_s3_get(self->s3, self->manifest_url, &stored, &self->etag, err)
                              : MR_S3_FAILED;
    bool is_read = result == MR_S3_OK && mr_bucket_index_decode(self->url, mr_buf_bytes(&stored), &self->index, err);
    if (result == MR_S3_MISSING && data.count) {
        mr_error_damaged(err, self->url);
        mr_error_cause(err, "It has objects in \"data/\", but no \"manifest\".");
    } else if (result == MR_S3_MISSING) {
        mr_bucket_index_free(&self->index);
        self->etag = *MR_S3_ABSENT;
        is_read = true;
    }
    mr_buf_free(&stored);
    mr_arena_free(&arena);
    return is_read;
}

static bool restore(mr_bucket_checkpoint *self, bool is_outline, bool *lacks_object, mr_error *err)
{
    mr_transfer transfer = mr_bucket_transfer(self, self->stopping);
    MR_FOR_EACH_EXTENT (extent, &self->index.extents) {
        mr_extent wanted = *extent;
        wanted.size = is_outline ? 0 : wanted.size;
        if (!is_outline || mr_extent_is_in(extent, MR_OUTPUT))
            mr_buf_append(&transfer.extents, &wanted, sizeof wanted);
    }
    mr_dir_remove(self->directory);
    const char *manifest = mr_arena_format(&transfer.arena, "%s/manifest", self->directory);
    bool restored = mr_dir_create_private(self->directory, err) && mr_transfer_download(&transfer, err) &&
                    (!self->index.manifest.size ||
                     mr_file_replace_private(manifest, mr_buf_bytes(&self->index.manifest), false, err));
    *lacks_object = transfer.lacks_object;
    mr_transfer_free(&transfer);
    return restored;
}

bool mr_bucket_checkpoint_peek(mr_bucket_checkpoint *self, mr_error *err)
{
    return read_index(self, err) && restore(self, true, &(bool){ false }, err);
}

/* A running pipeline deletes objects as it goes on. */
bool mr_bucket_checkpoint_download(mr_bucket_checkpoint *self, mr_error *err)
{
    for (int attempt = 0; attempt < DOWNLOAD_ATTEMPTS; attempt++) {
        mr_s3_etag before = self->etag;
        bool lacks_object = false;
        if (!read_index(self, err) || (attempt && strcmp(before.text, self->etag.text) == 0))
            return false;
        bool restored = restore(self, false, &lacks_object, err);
        if (restored || !lacks_object)
            return restored;
    }
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "checkpoint \"%s\" changes faster than it can be read", self->url);
    return mr_error_hint(err, "Stop the pipeline first.");
}

static bool check_conditions(mr_bucket_checkpoint *self, mr_error *err)
{
    static const mr_s3_etag wrong = { "\"00000000000000000000000000000000\"" };
    const char *url = mr_arena_format(&self->arena, "%s/millrace-probe", self->url);
    mr_bytes body = MR_BYTES("millrace tries conditional writes on this object.\n");
    if (mr_s3_put(self->s3, url, body, NULL, NULL, err) != MR_S3_OK)
        return false;
    mr_s3_result result = mr_s3_put(self->s3, url, body, MR_S3_ABSENT, NULL, err);
    if (result == MR_S3_CONFLICT && (result = mr_s3_put(self->s3, url, body, &wrong, NULL, err)) == MR_S3_CONFLICT)
        return true;
    if (result != MR_S3_OK && err->is_outage)
        return false;
    mr_error refusal = *err;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                 "cannot keep a checkpoint in \"%s\": the store %s conditional writes", self->url,
                 result == MR_S3_OK ? "ignores" : "refuses");
    mr_error_cause(err, "%s", result == MR_S3_OK ? "Two processes could then both commit." : refusal.cause);
    return mr_error_hint(err, "Use a store that obeys If-Match and If-None-Match on PUT, or a directory.");
}

/* The older process is fenced first, so that it deletes nothing that is about to be downloaded. */
bool mr_bucket_checkpoint_take_over(mr_bucket_checkpoint *self, mr_error *err)
{
    if (!check_conditions(self, err))
        return false;
    mr_s3_result result = MR_S3_CONFLICT;
    while (result == MR_S3_CONFLICT && !(self->stopping && *self->stopping) && read_index(self, err)) {
        self->index.generation++;
        result = mr_bucket_replace_manifest(self, err);
    }
    self->taken_over_ns = result == MR_S3_OK ? mr_monotonic_ns() : 0;
    return self->taken_over_ns && restore(self, false, &(bool){ false }, err);
}

/* A process that is fenced while it starts finds objects deleted, or output that is ahead of its checkpoint. */
static bool is_fenced(mr_bucket_checkpoint *self)
{
    uint64_t own = self->index.generation;
    mr_s3_begin_grace(self->s3);
    return self->taken_over_ns && read_index(self, &(mr_error){ 0 }) && self->index.generation > own;
}

bool mr_bucket_checkpoint_explain(mr_bucket_checkpoint *self, mr_error *err)
{
    if (self && err->fault == MR_FAULT_EXTERNAL && !err->is_outage && is_fenced(self))
        return mr_bucket_explain_fenced(self, err);
    /* A refusal is about the checkpoint, while the system's complaint about a file is about the cache. */
    mr_error was = *err;
    const char *name = self && was.fault == MR_FAULT_USAGE ? strstr(was.what, self->directory) : NULL;
    if (name)
        snprintf(err->what, sizeof err->what, "%.*s%s%s", (int)(name - was.what), was.what, self->url,
                 name + strlen(self->directory));
    return false;
}
