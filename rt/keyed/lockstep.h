/* rt/keyed/lockstep.h: runs a query record by record, so that changes() shows each record's outcome even on a backlog.
 *
 * A node with MR_STEPS_WHOLE gives its rows when the stages before it are idle, which would merge the records that have
 * piled up. So where every change counts, those stages begin new work only in turns. A turn is one of these:
 *
 *   - a source reads one record;
 *   - a stage releases the held rows (rt/time/reorder.h) of one record;
 *   - such a stage fires the timers that are due before its next row.
 *
 * The next turn begins when all of the stages are at rest. Held rows and timers go first, in order of time.
 * Only a job with one worker runs in lockstep, so a turn costs no message between threads. */
#pragma once

#include "sql/plan.h"

struct mr_stage;
struct mr_worker;

/* Whether the graph needs lockstep. In a dry run an upsert sink must show every change too. */
bool mr_needs_lockstep(const mr_graph *graph, bool is_dry_run);

void mr_lockstep_start(struct mr_worker *worker); /* Sets `in_lockstep` in the worker and its stages. */
void mr_lockstep_poll(struct mr_worker *worker);  /* Polls those stages, for a slice of turns. */
