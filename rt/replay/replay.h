/* rt/replay/replay.h: reads what a plan's sources hold, so that its queries give what a live run would have given.
 *
 * Most queries go by event time alone. They read history as any backlog, on all workers, while the clock stands still.
 * A query whose result depends on when records come gets them one after another instead (rt/replay/merge.h).
 * Either way, the silence from the last record until now counts for watermark.advanceWhenIdle. */
#pragma once

#include "rt/job.h"

typedef struct mr_replay mr_replay;

/* With `since_us` 0, each source starts at its oldest record. It takes the consumer groups out of the plan's tables.
 * NULL if a query reads the clock and a source cannot set it. */
mr_replay *mr_replay_create(mr_plan *plan, int64_t since_us, mr_error *err);
void mr_replay_destroy(mr_replay *replay); /* After its jobs. */

/* The streaming job needs `available_now`, this clock, and one worker if the replay moves the clock. */
const mr_clock *mr_replay_clock(const mr_replay *replay);
bool mr_replay_moves_clock(const mr_replay *replay);

bool mr_replay_is_complete(const mr_replay *replay); /* After the job: whether it read all of history. */

mr_source *mr_replay_open_source(mr_replay *replay, const mr_input *input, const mr_connector_env *env, mr_error *err);
