/* rt/source_stage.h: a source stage, as source_stage.c and source_progress.c see it. */
#pragma once

#include "rt/changes/rollback.h"
#include "rt/lookahead.h"
#include "rt/time/watermark.h"

typedef struct {
    mr_stage stage;
    mr_chain_fiber fiber;
    uint32_t partition_count;
    uint64_t *credited; /* By partition: the number of the last probe that it was credited for. */
    uint64_t probe;
    int64_t probed_ns, looked_ns;

    /* For rt/time/reorder.h: */
    bool tells_progress, is_behind;
    uint64_t catch_up_probe, new_backlogs;
    int64_t last_record_us, fell_behind_ns;

    mr_source_pause pause;
    mr_lookahead ahead;
    bool ended, is_idle;
    bool has_sent_all;              /* Its input has ended, and it has told its outputs. */
    const mr_stage_shared **tables; /* The changing tables whose backlogs it must wait for before it reads. */
    uint32_t table_count;
    bool is_seed;       /* It reads a processor's initial state, before any stream is read. */
    mr_arena bookmarks; /* Holds the names of the saved positions. */
} mr_source_stage;

static inline mr_stage_shared *mr_source_shared(const mr_source_stage *self)
{
    return &self->stage.worker->job->stages[self->stage.plan->index];
}

/* The reader needs each partition's time to serve the one that is furthest behind. */
static inline void mr_source_update_partition_time(mr_source_stage *self, uint32_t partition)
{
    if (self->stage.tracker_count)
        self->stage.reader->partitions[partition]->time_us = self->stage.trackers[0].times_us[partition];
}

/* source_progress.c */
void mr_source_send_progress(mr_source_stage *self);
void mr_source_announce_backlog(mr_source_stage *self); /* This reader has found a new backlog. */
void mr_source_fall_behind(mr_source_stage *self);      /* Some reader of the source has announced one. */
void mr_source_leave_backlog(mr_source_stage *self);    /* It has read all that the source held at the start. */
void mr_source_collect_probes(mr_source_stage *self);
void mr_source_probe_if_due(mr_source_stage *self, int64_t now_us);
void mr_source_schedule_wake_up(mr_source_stage *self, int64_t now_us);
void mr_source_credit_read_partitions(mr_source_stage *self); /* For a reader that has ended, or cannot probe. */
