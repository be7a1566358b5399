/* rt/ops/aggregate/retractable.h: several aggregate calls over a group whose rows come and go.
 *
 *                      sum(x)                 max(y)               count(DISTINCT z)
 *   a group's slots  [ rows, total, carries | rows, greatest     | rows ]
 *   its entries                               y → how often        z → how often
 *
 * The operator loads and stores the slots. Entries can be undone until the call ends. A group
 * whose rows have all left has no entries. */
#pragma once

#include "expr/aggregates/accumulator.h"
#include "rt/op.h"

typedef struct {
    struct mr_retractable_call *calls;
    uint32_t count;
    mr_type slots;     /* As a STRUCT, for packing. */
    bool is_clearable; /* All entries are in ordered spaces, so that a group can be dropped with its rows in it. */
} mr_retractable_calls;

/* A call's entries are stored under its number, which is its index if `numbers` is NULL. */
void mr_retractable_calls_init(mr_retractable_calls *self, mr_arena *arena, const mr_aggregate_call *calls,
                               const uint32_t *numbers, uint32_t count, bool is_clearable);

/* The group of the context's key. */
typedef struct {
    const mr_retractable_calls *calls;
    mr_state *state;
    mr_ctx *ctx;
    mr_value *slots;
    struct mr_entry_change *changes; /* The latest first. */
    const bool *skips;               /* By call: a row that leaves is not taken out of it. Or NULL. */
    struct mr_bundle *bundle;        /* NULL until it is needed. */
} mr_retractable_group;

/* These three are false after an error. */
/* Evaluates what a call needs of the row for which ctx->eval has begun. */
MR_MUST_USE bool mr_retractable_try_call(const mr_aggregate_call *call, mr_ctx *ctx);
MR_MUST_USE bool mr_retractable_apply(mr_retractable_group *group, const mr_value *row, int sign);
/* With `out` NULL, only computes the results that can fail. */
MR_MUST_USE bool mr_retractable_results(mr_retractable_group *group, mr_value *out);

void mr_retractable_undo_entries(mr_retractable_group *group);
void mr_retractable_store_entries(const mr_retractable_group *group); /* Call when the slots are stored. */
