/* rt/time/record_times.h: lets recent() see a backlog's time pass as it did live: from record to record, and not
 * between.
 *
 * A row that ages between two records leaves with the second. If that record is of its own key, the two changes cancel,
 * and an alert neither resolves nor fires again. So each worker needs the times of all records, whatever their keys and
 * filters. A source stage that is behind sends them with its progress, and rt/time/reorder.h merges them.
 *
 * They go straight to recent(), past any keyed stages between. All workers hold the same times at a barrier, so only
 * one stores them, and it hands them to the others at a restart.
 * Threads: the stage's dispatcher. */
#pragma once

#include "rt/exchange/exchange.h"
#include "rt/time/time_queue.h"

typedef struct {
    mr_time_queue pending; /* The times that have yet to pass. */
    int64_t passed_us;
    int64_t
        lacking_until_us; /* A checkpoint may lack the times up to this one. Time then passes between records too. */
    int64_t idle_us;      /* A silence this long moves the time on. Or 0. */
    bool is_live;         /* No time is held, and the watermark tells `passed_us`. */
    bool is_stored, has_stopped;
    mr_buf restored; /* The times from the checkpoint, which the other workers copy. */
} mr_record_times;

void mr_record_times_init(mr_record_times *self, const mr_job *job);
void mr_record_times_free(mr_record_times *self);

/* The times are varints, in any order. False if more are pending than a worker may hold. */
MR_MUST_USE bool mr_record_times_add(mr_record_times *self, mr_bytes times, mr_error *err);

/* The stream's time just before a record of `time_us`. All earlier times must have been added. If the stream's time
 * reached `stop_us` at some earlier moment, this gives that moment's time, and sets `has_stopped`. */
int64_t mr_record_times_before(mr_record_times *self, int64_t time_us, int64_t stop_us);

/* Calls of the stage's dispatcher, which may yield. `number` differs from that of any earlier call, in any run. */
void mr_record_times_store(mr_record_times *self, mr_op *op, int64_t number, mr_ctx *ctx);
void mr_record_times_restore(mr_record_times *self, mr_op *op, mr_ctx *ctx);

/* Sends what the stage's trackers have collected. Call it before the progress that covers them. */
void mr_record_times_send(mr_chain_fiber *fiber);
