/* cli/test/scripted.h: the sources and sinks that stand in for a pipeline's own under `millrace test`.
 * A table is a log with one partition, which outlives restarts. A `table` step moves its beginning.
 * Threads: one feeds and collects, while any number of jobs run. */
#pragma once

#include "cli/test/script.h"
#include "rt/job.h"

typedef struct mr_scripted mr_scripted;

extern const mr_catalog mr_scripted_catalog;

mr_scripted *mr_scripted_create(mr_plan *plan, mr_error *err);
void mr_scripted_destroy(mr_scripted *scripted);
mr_endpoints *mr_scripted_endpoints(mr_scripted *scripted);

/* Takes a `send` or `table` step, which must outlive it, and gives its table. The caller wakes the jobs. */
const mr_table *mr_scripted_feed(mr_scripted *scripted, const mr_script_step *step, int64_t now_us, mr_error *err);

/* Moves the rows that sinks were given since the last call into the step, sorted by sink. */
void mr_scripted_collect(mr_scripted *scripted, mr_script_step *step);
