/* rt/changes/rollback_state.h: what the three files behind rt/changes/rollback.h share.
 *
 *     source_pause.c   stops the sources until all that they have read has had its effects
 *     update_log.c     notes a table's recent updates, and takes back those that are blamed
 *     rollback.c       finds the tables that need a log, and passes each blame to them */
#pragma once

#include "rt/changes/rollback.h"
#include "rt/ops/changing/touched.h"

typedef struct {
    const mr_partition *partition;
    int64_t offset, arrival_us;
    uint64_t id; /* Tells the rows of one message apart. In a blame, 0 stands for all of them. */
} mr_record_id;

struct mr_update_log {
    _Alignas(MR_CACHE_LINE) mr_job *job;
    bool gives_row_ids, is_restoring;
    bool marks_replays, is_replaying; /* A record that is applied again gets `is_part`, for rt/ops/changing/queued.h. */
    mr_buf older, newer;        /* The older half also serves a sink that refuses a row after the checkpoint's pause. */
    uint64_t pause_after_older; /* The older half is needed until this pause has ended. */
    mr_touched keys;            /* The keys that are being rolled back. */
    _Atomic bool is_blamed;
    mr_buf blamed; /* An mr_record_id for each blame. The job's lock guards it. */
};

struct mr_rollbacks {
    /* By stage: the CHANGES or COOL_DOWN at which a keyed stage's changes end, if a table's changes end there too. */
    const mr_node **ends;
    bool *is_awaited;      /* By stage: it is such an end, or is upstream of one. */
    mr_update_log *logs;   /* By stage and worker. A stage that is no table has logs with no `job`. */
    uint32_t source_count; /* How many awaited source stages there are, on all workers. */

    _Atomic uint64_t blames_made, blames_answered;
    _Atomic uint64_t pauses_wanted, pauses_ended;
    _Atomic uint64_t settled_epoch; /* The job's epoch when the last pause ended. */
    _Atomic uint32_t paused_count;
};

/* Asks the sources to pause. Returns the number of the pause that is under way, or else of the next. */
uint64_t mr_request_source_pause(mr_job *job);
