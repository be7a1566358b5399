/* rt/checkpoint/calls.h: an aggregate's calls in a checkpoint, so that its state outlasts an edit of some of them.
 * These entries of the owner "calls:OPERATOR_ID" are stored format:
 *
 *   call NUMBER TEXT   for each call, in order. If its text or the keys' hides values, their hash, and otherwise 0.
 *                      The salt is that of rt/checkpoint/operator_ids.h
 *   slots TYPE         for each generation of rt/ops/aggregate/history.h, in order: how many are accumulators
 *   partial TYPE       follows each of those: 0
 *
 * A LAST_ROW or a CHANGES has the last two as well, since its columns follow those of an aggregate beside it.
 * Format version 1 has none. Its calls are known from the operator id, but not the types of one that is gone. */
#pragma once

#include "rt/checkpoint/metadata.h"
#include "rt/ops/aggregate/history.h"

/* The owner of entries that are never stored. Each names a call that an edit adds, with the value 1, or removes. */
#define MR_EDITED_CALLS "edited calls"

/* Call it once the operator ids are saved. `restored` is the job's manifest. */
void mr_calls_save(mr_metadata *metadata, const mr_manifest *restored, const mr_node *node);

/* Gives the manifest as it would be if the plan's edited aggregates had written it. It borrows from the original. */
const mr_manifest *mr_calls_carry_over(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena);

/* On a worker: what its job's checkpoint says of the node. */
mr_edited_calls mr_calls_restore(const mr_node *node, mr_arena *arena);
