/* rt/replay/merge.h: Kafka sources whose records come in the order of their timestamps, with the clock set to each.
 * The job has one worker, and the clock moves only when that has nothing left to do. Past the last record, the clock
 * goes on to where it stood at the start, and the sources end. */
#pragma once

#include "rt/job.h"

/* It starts zeroed but for the first three fields. */
typedef struct {
    mr_clock *clock;
    int64_t end_us;
    const _Atomic uint32_t *tables_open; /* No record comes until this is 0. */
    struct mr_merged_source *sources;
    bool has_begun, is_delivering, has_ended;
    int64_t last_record_us;
    uint64_t progress; /* The worker's, at the last look. */
    uint32_t quiet_passes;
} mr_merge;

mr_source *mr_merge_open_source(mr_merge *merge, const mr_input *input, const mr_connector_env *env, mr_error *err);
