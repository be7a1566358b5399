/* rt/checkpoint/bucket/checkpoint.h: a checkpoint at an s3:// URL. The store and the sinks work in a local directory as
 * ever, and the bucket is a replica of what they commit there.
 *
 *   a commit     uploads the epoch's changelog and committables, then replaces the manifest if nobody else has
 *   a thread     now and then uploads RocksDB's new files in place of that changelog, and deletes what is not needed
 *
 * Calls block. */
#pragma once

#include "rt/job.h"
#include "rt/rejects/dead_letter_file.h"
#include "state/store.h"

typedef struct mr_bucket_checkpoint mr_bucket_checkpoint;

typedef struct {
    const char *url;
    const _Atomic bool *stopping; /* Or NULL. */
    const char *directory;        /* For tests: an empty one, in place of a new one under TMPDIR. */
} mr_bucket_config;

/* Asks nothing of the bucket yet. */
mr_bucket_checkpoint *mr_bucket_checkpoint_open(const mr_bucket_config *config, mr_error *err);
void mr_bucket_checkpoint_close(mr_bucket_checkpoint *self); /* After the store and the dead-letter file. Or NULL. */

const char *mr_bucket_checkpoint_directory(const mr_bucket_checkpoint *self);
mr_remote_copy *mr_bucket_checkpoint_remote(mr_bucket_checkpoint *self); /* For the store, after a take-over. */
/* For the job, after a take-over: the tables' own connectors, with a lease on sinks whose rows overwrite others. */
mr_endpoints *mr_bucket_checkpoint_endpoints(mr_bucket_checkpoint *self);

/* Each of these three replaces what the directory holds. The first two change nothing in the bucket. */
/* Only the manifest, and an empty file for each committable. */
MR_MUST_USE bool mr_bucket_checkpoint_peek(mr_bucket_checkpoint *self, mr_error *err);
MR_MUST_USE bool mr_bucket_checkpoint_download(mr_bucket_checkpoint *self, mr_error *err);
/* Fences the process that has the checkpoint, and then downloads it. */
MR_MUST_USE bool mr_bucket_checkpoint_take_over(mr_bucket_checkpoint *self, mr_error *err);

/* Has rejected records go to objects under the URL. The configuration then borrows from the checkpoint. */
void mr_bucket_checkpoint_keep_rejected(mr_bucket_checkpoint *self, mr_dead_letter_config *config);

/* Once the store is closed: a refusal that names the cache names the URL instead, and a failure that follows another
 * process's take-over says so. `self` may be NULL. Returns false. */
bool mr_bucket_checkpoint_explain(mr_bucket_checkpoint *self, mr_error *err);
