/* rt/ops/aggregate/added_calls.h: the calls that edits have added to an aggregate over a changing input.
 *
 * Such a call starts empty, so a row from before the edit must not be taken out of it. Each group therefore counts the
 * rows that the call has had, by a hash of the arguments of all the calls that there were once the edit was made.
 * That cannot tell an earlier row from a later one with the same arguments, nor from itself after a rollback. So
 * rt/checkpoint/calls.c accepts only a call that ignores every earlier row. Stored format:
 *
 *   MR_SPACE_EMITTED   the call's number │ that hash → how many such rows it has */
#pragma once

#include "rt/op.h"
#include "rt/ops/aggregate/history.h"

/* What one change does to those counts. */
typedef struct {
    bool *skips; /* By call: it has not had the row that goes. */
    struct mr_counted_row *rows;
    uint32_t count;
} mr_added_change;

/* For an aggregate whose history has edits. Either row may be NULL. Nothing is written until the change is kept. */
mr_added_change mr_added_calls_begin(mr_op *op, const mr_edited_calls *calls, const mr_value *before,
                                     const mr_value *after, mr_ctx *ctx);
void mr_added_calls_keep(mr_op *op, const mr_added_change *change, mr_ctx *ctx);

/* Whether the call ignores every row in which these columns are null. False if that cannot be shown. */
bool mr_call_ignores_rows(const mr_aggregate_call *call, const bool *null_columns);

/* For `route`, which must let a row from before the edit pass even if it fails in such a call. This one is slow. */
bool mr_call_was_added(const mr_node *node, uint32_t call, mr_ctx *ctx);
