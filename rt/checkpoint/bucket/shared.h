/* rt/checkpoint/bucket/shared.h: what the parts of a checkpoint in a bucket share. */
#pragma once

#include <pthread.h>

#include "rt/checkpoint/bucket/cache.h"
#include "rt/checkpoint/bucket/checkpoint.h"
#include "rt/checkpoint/bucket/transfer.h"
#include "state/replica.h"

#define MR_OUTPUT "output/"
#define MR_CHANGELOG "changelog-"
#define MR_ROCKSDB "rocksdb/"

struct mr_bucket_checkpoint {
    mr_remote_copy remote;
    mr_endpoints endpoints;
    mr_arena arena;
    const char *url, *manifest_url, *directory;
    const _Atomic bool *stopping;
    mr_cache_directory cache;
    mr_s3 *s3;
    int64_t taken_over_ns;        /* Or 0. */
    _Atomic int64_t confirmed_ns; /* When the last request began that showed the checkpoint to be this process's. */

    /* The dead-letter file's thread owns these. */
    struct {
        int64_t keep_bytes, bytes;
        bool is_listed;
        mr_buf objects; /* An mr_s3_object for each, oldest first, with a URL on the heap. */
    } rejected;

    /* The first commit sets these, and starts the housekeeper. */
    mr_store *store;
    pthread_t housekeeper;

    pthread_mutex_t lock; /* For the rest. It is held while the manifest is written. */
    pthread_cond_t changed;
    mr_bucket_index index; /* Between writes it is the bucket's, unless one has failed. */
    mr_s3_etag etag;
    mr_buf garbage; /* Extents that the index has lost. */
    uint64_t epoch, changelog_end;
    int64_t written_ns;
    bool closing, failed;
    mr_error failure;
};

/* Each file calls only those above it here. checkpoint.c and lease.c come last. */

/* manifest.c */
mr_transfer mr_bucket_transfer(const mr_bucket_checkpoint *self, const _Atomic bool *stopping);
void mr_bucket_confirm(mr_bucket_checkpoint *self, int64_t asked_ns);
/* Replaces the manifest with the index, unless another process has replaced it: that is a conflict. */
mr_s3_result mr_bucket_replace_manifest(mr_bucket_checkpoint *self, mr_error *err);
bool mr_bucket_explain_fenced(const mr_bucket_checkpoint *self, mr_error *err); /* Returns false. */

/* The caller of these three holds the lock. The first moves the extents that `is_needed` rejects to the garbage, asking
 * of the last first, and is false if there are none. */
bool mr_bucket_sift(mr_bucket_checkpoint *self, bool (*is_needed)(const mr_extent *extent, const void *context),
                    const void *context);
bool mr_bucket_drop_published(mr_bucket_checkpoint *self);
MR_MUST_USE bool mr_bucket_write_index(mr_bucket_checkpoint *self, mr_error *err); /* A failure is for good. */

/* housekeeper.c */
void *mr_bucket_keep_house(void *checkpoint);
void mr_bucket_stop_housekeeper(mr_remote_copy *remote);

/* commit.c */
MR_MUST_USE bool mr_bucket_commit(mr_remote_copy *remote, mr_store *store, const mr_stored_manifest *manifest,
                                  mr_error *err);

/* rejected.c */
void mr_bucket_free_rejected(mr_bucket_checkpoint *self);
