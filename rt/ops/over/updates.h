/* rt/ops/over/updates.h: OVER along a stream in update mode. A row is emitted at once, and stays in MR_SPACE_EMITTED,
 * with the results that it was given, until the watermark has passed it. A row that comes out of order emits again
 * those whose results it changes:
 *
 *     count(*) of the last minute     12:00:00 → 1                  12:00:50 → 2
 *     12:00:30 comes                                12:00:30 → 2    12:00:50 → 3
 *
 * A backlog's rows that tie (rt/time/reorder.h) wait for the last of them, so that each is emitted once. */
#pragma once

#include "rt/ops/over/partition.h"

/* Each rejects the rows that it cannot evaluate. `time` is the row's first order key. */
void mr_over_update(mr_over_partition *self, const mr_value *record, mr_value time);
void mr_over_wait_for_peers(mr_over_partition *self, const mr_value *record, mr_value time);
void mr_over_emit_peers(mr_over_partition *self);

/* An OVER upstream has emitted this row before, with other results. */
void mr_over_correct(mr_over_partition *self, const mr_value *record, mr_value time);
