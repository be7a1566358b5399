/* rt/checkpoint/reconcile.h: a manifest in a pipeline's terms, so that equal operator ids mean the same state. */
#pragma once

#include "sql/plan.h"
#include "state/store.h"

/* A copy in which some operator ids are renamed, with their entries. One that format version 1 wrote with a
 * secret in it gets its operator's. One whose variables or keys had other values gets a name that no operator has.
 * A ranking that has become a top-N gets the top-N's, and rt/checkpoint/calls.h renames edited aggregates. */
const mr_manifest *mr_manifest_reconcile(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena);
