/* rt/changes/undo_log.h: keeps an upsert sink that writes at once equal to its result, across a crash.
 *
 * The sink may hold rows from after the last checkpoint. Reading the input again does not always rewrite them, since
 * inputs interleave differently, and changes that pile up cancel out. So each write first notes the key's previous row,
 * in a mapped file that outlives the process. After a crash, once the backlog is read, each noted key that has not been
 * written again gets that row back, or a tombstone. A sync would cost each row more than its whole latency, so the
 * files are synced only at the end, and a start is refused if the machine went down before that. With a checkpoint that
 * other machines may take, rt/changes/held_upserts.h does the job instead. */
#pragma once

#include "rt/op.h"

typedef struct mr_undo_log mr_undo_log;
struct mr_job;

/* Before the workers start: gathers what the last run noted after its checkpoint. */
MR_MUST_USE bool mr_undo_logs_recover(struct mr_job *job, mr_error *err);

/* In `start` of the CHANGES in front of a sink. *out stays NULL if the sink needs none. */
MR_MUST_USE bool mr_undo_log_open(mr_op *op, mr_undo_log **out, mr_error *err);
/* The key in ctx->state is about to be written. `row` is its previous one if it had any, and else its new one. */
void mr_undo_log_add(mr_undo_log *log, const mr_value *row, bool had_row, mr_ctx *ctx);
void mr_undo_log_pass_barrier(mr_undo_log *log, uint64_t store_epoch, mr_ctx *ctx); /* It may emit. */
void mr_undo_log_close(mr_undo_log *log);
