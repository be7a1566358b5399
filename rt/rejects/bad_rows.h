/* rt/rejects/bad_rows.h: the ways into system.rejected and system.late. mr_late, of rt/op.h, is here too. */
#pragma once

#include "rt/stage.h"

void mr_reject_record(mr_chain_fiber *fiber, const mr_record *record); /* For a record that could not be decoded. */
void mr_report_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx); /* mr_reject's last part. */

/* A writer's `refused` hook. It runs outside any fiber, so the report waits in the worker's list. */
void mr_writer_refused(mr_writer *writer, const mr_origin *origin, mr_bytes raw, const mr_error *why);

/* True while the dead-letter file is behind. The worker then looks again soon. */
bool mr_worker_awaits_dead_letters(mr_worker *worker);

/* The oldest in that list, as a packed row of system.rejected in the context's arena. */
mr_bytes mr_refusal_take(mr_worker *worker, mr_ctx *ctx);
void mr_refusals_free(mr_worker *worker);

/* An mr_job_link's `refuse`. The row has left the workers, so it goes to the dead-letter file alone. Blocks. */
bool mr_job_refuse(void *job, const mr_table *table, mr_bytes raw, const mr_error *why);

/* Sends a record that belongs to no stage to the dead-letter file. It does not block: the next commit syncs the file.
 */
void mr_worker_reject(mr_worker *worker, const char *source, mr_bytes raw, const mr_error *why);
