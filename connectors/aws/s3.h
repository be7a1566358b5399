/* connectors/aws/s3.h: one bucket of S3, or of a store that speaks its protocol. Objects are named by their URLs.
 *
 * Threads: any but a worker, since calls block.
 * Outages: until the store has answered once, a call gives up after some seconds. From then on it waits out outages
 *          and throttling. So any request may reach the store more than once. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "connectors/aws/signer.h"

typedef struct mr_s3 mr_s3;

/* `err` is filled in for all but MR_S3_OK. */
typedef enum {
    MR_S3_FAILED,
    MR_S3_OK,
    MR_S3_MISSING,
    MR_S3_CONFLICT, /* The condition does not hold, perhaps because an earlier attempt of this call succeeded. */
} mr_s3_result;

/* It finds the credentials, and asks nothing of the store. Once `stopping` is set, a failing call is tried for
 * `grace_ms` more. With a grace of 0, a request under way is ended too. `stopping` may be NULL. */
mr_s3 *mr_s3_open(const char *url, const _Atomic bool *stopping, int64_t grace_ms, mr_error *err);
void mr_s3_begin_grace(mr_s3 *s3); /* As if `stopping` were set. */
void mr_s3_close(mr_s3 *s3);

/* For a library that makes its own requests. */
typedef struct {
    const char *endpoint; /* NULL for AWS's own. */
    const char *region;
    mr_aws_keys keys;
} mr_s3_access;

MR_MUST_USE bool mr_s3_access_of(mr_s3 *s3, mr_arena *arena, mr_s3_access *out, mr_error *err);

enum { MR_S3_ETAG_BYTES = 128 };

typedef struct {
    char text[MR_S3_ETAG_BYTES];
} mr_s3_etag;

#define MR_S3_ABSENT (&(const mr_s3_etag){ "" }) /* As a condition: there is no such object. */

typedef struct {
    const char *url;
    int64_t size;
    mr_s3_etag etag;
} mr_s3_object;

typedef struct {
    mr_s3_object *items; /* In the order of their bytes. */
    size_t count;
} mr_s3_listing;

/* The objects whose URLs start with `prefix`: all of them, or with a `limit`, the first so many. */
MR_MUST_USE bool mr_s3_list(mr_s3 *s3, const char *prefix, size_t limit, mr_arena *arena, mr_s3_listing *out,
                            mr_error *err);
mr_s3_result mr_s3_find(mr_s3 *s3, const char *url, mr_s3_object *out, mr_error *err); /* It borrows the URL. */

/* Both replace what `out` holds. `etag` may be NULL. A range is a conflict if the object has been replaced. */
mr_s3_result mr_s3_get(mr_s3 *s3, const char *url, mr_buf *out, mr_s3_etag *etag, mr_error *err);
mr_s3_result mr_s3_get_range(mr_s3 *s3, const mr_s3_object *object, int64_t offset, mr_buf *out, mr_error *err);

/* `condition` is the tag that the object must have, MR_S3_ABSENT or NULL. `etag` may be NULL. */
mr_s3_result mr_s3_put(mr_s3 *s3, const char *url, mr_bytes body, const mr_s3_etag *condition, mr_s3_etag *etag,
                       mr_error *err);
MR_MUST_USE bool mr_s3_delete(mr_s3 *s3, const char *url, mr_error *err); /* It may be missing. */

/* An object of any size, which appears whole or not at all. Fill in the first part, and zero the rest. */
typedef struct {
    mr_s3 *s3;
    const char *url;
    const mr_s3_etag *condition;

    mr_buf part, parts; /* The bytes not yet sent, and the XML that lists the parts that were. */
    char *id;           /* Of the multipart upload, once there is one. */
    int part_count;
    int64_t size;
    struct XXH3_state_s *hash;
} mr_s3_upload;

MR_MUST_USE bool mr_s3_upload_append(mr_s3_upload *upload, mr_bytes data, mr_error *err);
mr_s3_result mr_s3_upload_finish(mr_s3_upload *upload, mr_error *err);
void mr_s3_upload_free(mr_s3_upload *upload); /* It aborts an unfinished one. */

/* A multipart upload that has been neither completed nor aborted, whoever began it. */
typedef struct {
    const char *url, *id;
    const char *initiated; /* As in 2026-01-31T08:00:00.000Z. */
} mr_s3_unfinished;

typedef struct {
    mr_s3_unfinished *items;
    size_t count;
} mr_s3_unfinished_list;

/* The first thousand whose URLs start with `prefix`. MinIO finds only those whose URL is all of it. */
MR_MUST_USE bool mr_s3_list_unfinished(mr_s3 *s3, const char *prefix, mr_arena *arena, mr_s3_unfinished_list *out,
                                       mr_error *err);
MR_MUST_USE bool mr_s3_abort(mr_s3 *s3, const mr_s3_unfinished *upload, mr_error *err); /* It may have ended. */

/* False only if the store says that the credentials may not write that object. It changes nothing in the bucket. */
MR_MUST_USE bool mr_s3_check_writable(mr_s3 *s3, const char *url, mr_error *err);
