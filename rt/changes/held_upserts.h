/* rt/changes/held_upserts.h: keeps an at-least-once upsert sink equal to its result, when the next run may be on
 * another machine.
 *
 * The notes of rt/changes/undo_log.h would not be there. So each key's newest row is held, goes into the next
 * checkpoint, and is written once that has committed. It leaves the state in the checkpoint after. The sink thus has
 * only committed rows, and a restart writes again those that may be missing. */
#pragma once

#include "rt/worker.h"

typedef struct mr_held_upserts mr_held_upserts;

bool mr_holds_upserts(const mr_job *job, const mr_query *query);
bool mr_job_holds_upserts(const mr_job *job);                           /* Of any query. */
bool mr_explain_edit_after_crash(const mr_query *query, mr_error *err); /* Returns false. */

mr_held_upserts *mr_held_upserts_open(mr_op *op); /* In `start` of a CHANGES. NULL if it holds none. */
void mr_held_upserts_add(mr_held_upserts *self, const mr_value *before, const mr_value *after, mr_ctx *ctx);
void mr_held_upserts_pass_barrier(mr_held_upserts *self, uint64_t store_epoch, mr_ctx *ctx);
void mr_held_upserts_write_committed(mr_held_upserts *self, mr_ctx *ctx);
void mr_held_upserts_close(mr_held_upserts *self);
