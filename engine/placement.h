/* engine/placement.h: how many workers there are, and on which CPUs. */
#pragma once

#include "engine/pipeline.h"

typedef struct {
    uint32_t worker_count;
    bool pinned;
    int cpus[MR_WORKERS_MAX];
} mr_placement;

MR_MUST_USE bool mr_place_workers(const mr_pipeline_options *options, mr_placement *out, mr_error *err);
