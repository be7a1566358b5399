/* rt/changes/rollback.h: an update of a changing table that fails in a later stage is taken back, with all of its
 * effects.
 *
 *     table ─► join ─► aggregate ─► sink      The stage that rejects a row blames the row's record. The table finds
 *       ▲                  │                  that record in its update log, and restores the key's earlier row.
 *       └───── blame ──────┘                  That is a change like any other, so no operator knows of rollbacks.
 *
 * The operator in front of the sink ends no step while a blame is unanswered, so the two changes cancel out there.
 *
 * An update log is not in a checkpoint. So the sources pause before each barrier, until all that they have read has had
 * its effects and its rollbacks. They also pause when a record is blamed, and now and then so that the logs stay short.
 * Jobs that share a graph cannot pause each other, so they tell their owner of such a failure (rt/hooks.h). */
#pragma once

#include "rt/stage.h"

typedef struct mr_rollbacks mr_rollbacks;
typedef struct mr_update_log mr_update_log;

void mr_rollbacks_create(mr_job *job); /* job->rollbacks stays NULL if the job needs none. */
void mr_rollbacks_destroy(mr_job *job);

bool mr_node_is_table(const mr_node *node); /* The LAST_ROW that holds a table with a primary key. */

/* Call in `start` of a LAST_ROW. Returns NULL if the operator needs no log. */
mr_update_log *mr_update_log_of(const mr_op *op);
/* The record in `ctx` is about to replace or delete its key's packed row. The data of `old` is NULL for none.
 * It sets the origin's id. */
void mr_update_log_add(mr_update_log *log, mr_bytes old, bool deletes, mr_ctx *ctx);

/* The packed row of the context's key, with the columns that the table has in this run. NULL data stands for none. */
typedef struct {
    mr_bytes (*get)(mr_op *op, mr_ctx *ctx);
    void (*set)(mr_op *op, mr_bytes row, mr_ctx *ctx); /* Stores, logs and emits it. */
} mr_table_rows;

/* In `on_poll`: takes back the records that have been blamed, and applies their keys' later records again. */
void mr_update_log_roll_back(mr_update_log *log, mr_op *op, const mr_table_rows *rows, mr_ctx *ctx);

/* Call when the stage has rejected a row of a changing result. If the row came from a table's update, the table will
 * take that update back. */
void mr_blame(mr_stage *stage, const mr_origin *origin, const mr_error *why);
void mr_blame_for_sink(mr_worker *worker, const mr_query *query, const mr_origin *origin, const mr_error *why);

/* How many blames the whole job has made, and how many of them its tables have rolled back. */
uint64_t mr_blames_made(const mr_job *job);
uint64_t mr_blames_answered(const mr_job *job);
/* Call in `start` of a CHANGES. Returns whether the operator may get one part of an update before the other parts are
 * known to succeed. */
bool mr_parts_may_be_rolled_back(const mr_op *changes);

/* What a source stage knows of the pauses. Zeroed, it takes no part in them. */
typedef struct {
    bool takes_part, forbids_reading;
    uint64_t awaited; /* The number of the pause that it is in, or 0. */
} mr_source_pause;

bool mr_source_takes_part_in_pauses(const mr_stage *source);
/* Call between messages, with the job's current epoch. Returns the last epoch whose barrier the source may pass. */
uint64_t mr_source_review_pause(mr_stage *source, mr_source_pause *pause, uint64_t epoch);
