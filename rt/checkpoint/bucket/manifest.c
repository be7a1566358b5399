/* Changes the index, and writes it as the bucket's manifest. The take-over, the commits and the housekeeper all do. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "rt/checkpoint/bucket/shared.h"

mr_transfer mr_bucket_transfer(const mr_bucket_checkpoint *self, const _Atomic bool *stopping)
{
    return (mr_transfer){ self->s3, self->url, self->directory, stopping, self->index.generation };
}

void mr_bucket_confirm(mr_bucket_checkpoint *self, int64_t asked_ns)
{
    int64_t known_ns = self->confirmed_ns;
    while (known_ns < asked_ns && !atomic_compare_exchange_weak(&self->confirmed_ns, &known_ns, asked_ns))
        continue;
}

/* The store may answer that the condition failed because an earlier attempt of this very write succeeded. */
mr_s3_result mr_bucket_replace_manifest(mr_bucket_checkpoint *self, mr_error *err)
{
    mr_buf own = { 0 }, found = { 0 };
    mr_s3_etag etag = { "" };
    mr_bucket_index_encode(&self->index, &own);
    int64_t asked_ns = mr_monotonic_ns();
    mr_s3_result result = mr_s3_put(self->s3, self->manifest_url, mr_buf_bytes(&own), &self->etag, &etag, err);
    if (result == MR_S3_CONFLICT &&
        (result = mr_s3_get(self->s3, self->manifest_url, &found, &etag, err)) == MR_S3_OK &&
        !mr_bytes_equal(mr_buf_bytes(&own), mr_buf_bytes(&found)))
        result = MR_S3_CONFLICT;
    if (result == MR_S3_OK) {
        self->etag = etag;
        mr_bucket_confirm(self, asked_ns);
    }
    mr_buf_free(&own);
    mr_buf_free(&found);
    return result;
}

bool mr_bucket_explain_fenced(const mr_bucket_checkpoint *self, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "another process has taken over checkpoint \"%s\"", self->url);
    mr_error_cause(err, "It goes on from the last commit, and this one can commit no more.");
    return mr_error_hint(err, "Run one process for each checkpoint.");
}

bool mr_bucket_sift(mr_bucket_checkpoint *self, bool (*is_needed)(const mr_extent *extent, const void *context),
                    const void *context)
{
    mr_buf *extents = &self->index.extents;
    mr_extent *all = (mr_extent *)extents->data;
    size_t count = extents->size / sizeof *all, first_kept = count;
    for (size_t i = count; i-- > 0;) {
        if (is_needed(&all[i], context))
            all[--first_kept] = all[i];
        else
            mr_buf_append(&self->garbage, &all[i], sizeof *all);
    }
    if (first_kept)
        memmove(all, all + first_kept, extents->size -= first_kept * sizeof *all);
    return first_kept > 0;
}

static bool is_unpublished(const mr_extent *extent, const void *directory)
{
    if (!mr_extent_is_in(extent, MR_OUTPUT))
        return true;
    char *path = mr_format("%s/%s", (const char *)directory, extent->path);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return !is_gone;
}

/* A sink removes its committables in order, perhaps at this moment. They are looked for from the last back, so those
 * that stay in the index have no gap. */
bool mr_bucket_drop_published(mr_bucket_checkpoint *self)
{
    return mr_bucket_sift(self, is_unpublished, self->directory);
}

bool mr_bucket_write_index(mr_bucket_checkpoint *self, mr_error *err)
{
    if (!self->failed) {
        mr_s3_result result = mr_bucket_replace_manifest(self, &self->failure);
        if (result == MR_S3_CONFLICT)
            mr_bucket_explain_fenced(self, &self->failure);
        else if (result == MR_S3_MISSING)
            mr_error_set(&self->failure, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                         "checkpoint \"%s\" was deleted while the pipeline ran", self->url);
        self->failed = result != MR_S3_OK;
        self->written_ns = mr_monotonic_ns();
        pthread_cond_broadcast(&self->changed);
    }
    if (self->failed)
        *err = self->failure;
    return !self->failed;
}
