/* rt/rejects.h: the ledger of bad records. It counts every one, logs the first of each kind, and keeps those that no
 * query reads in rejected.jsonl. Threads: any. */
#pragma once

#include "base/error.h"

typedef struct mr_rejects mr_rejects;

typedef struct {
    const char *source;   /* The table that it came from; for a row that a timer made, its query. */
    const char *position; /* In that table, or NULL. */
    const char *error;    /* In full. */
    mr_bytes raw;
    const mr_error *why;
    bool read_by_query;
    bool keep; /* In the file. */
} mr_rejection;

mr_rejects *mr_rejects_create(const char *directory, bool quiet); /* With no directory, nothing is kept. */
void mr_rejects_destroy(mr_rejects *rejects);

MR_MUST_USE bool mr_rejects_add(mr_rejects *rejects, const mr_rejection *rejection, mr_error *err);
MR_MUST_USE bool mr_rejects_sync(mr_rejects *rejects, mr_error *err); /* Blocks until all that was added is on disk. */
uint64_t mr_rejects_count(mr_rejects *rejects);

void mr_rejection_describe(const mr_rejection *rejection, const char *verb, mr_error *out); /* Without its bytes. */
