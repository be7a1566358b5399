/* rt/rejects/rejects.h: where a pipeline's bad records go. It counts every one, logs the first of each kind, and hands
 * those that are to be kept to the dead-letter file. Threads: any. Only mr_rejects_sync waits for the disk. */
#pragma once

#include "rt/rejects/dead_letter_file.h"
#include "rt/rejects/spill_queue.h"
#include "sql/plan.h"

typedef struct mr_rejects mr_rejects;

typedef struct {
    const char *source;   /* The table that it came from; for a row that a timer made, its query. */
    const char *position; /* In that table, or NULL. */
    const char *error;    /* In full. */
    mr_bytes raw, key;    /* The key is that of a message that could not be decoded. */
    const mr_error *why;
    bool read_by_query;
    bool keep; /* In the file. */
} mr_rejection;

mr_rejects *mr_rejects_create(mr_dead_letter_file *file, bool quiet); /* Owns the file. With none, nothing is kept. */
void mr_rejects_destroy(mr_rejects *rejects);
const char *mr_rejects_path(const mr_rejects *rejects); /* Of the file, which may not exist yet. Or NULL. */

/* Static queries and joined tables run in jobs of their own. If the plan has such jobs and reads system.rejected, this
 * makes the queue that takes their rejections to it, as packed rows. Call it before any job starts. */
MR_MUST_USE bool mr_rejects_connect_jobs(mr_rejects *rejects, const mr_plan *plan, mr_error *err);
mr_spill_queue *mr_rejects_queue(const mr_rejects *rejects); /* Or NULL. */
void mr_rejects_enqueue(mr_rejects *rejects, mr_bytes packed);
void mr_rejects_mute_queue(mr_rejects *rejects, bool muted); /* For test scripts, whose restarts must not show. */

bool mr_rejects_are_backed_up(const mr_rejects *rejects); /* The disk is behind, so add no more for now. */

MR_MUST_USE bool mr_rejects_add(mr_rejects *rejects, const mr_rejection *rejection, mr_error *err);
MR_MUST_USE bool mr_rejects_sync(mr_rejects *rejects, mr_error *err); /* Blocks until all that was added is on disk. */
uint64_t mr_rejects_count(mr_rejects *rejects);

void mr_rejection_describe(const mr_rejection *rejection, const char *verb, mr_error *out); /* Without its bytes. */
