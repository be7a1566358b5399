/* Gathers a job's positions and watermarks for the manifest of an epoch. */
#include "rt/checkpoint/calls.h"
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/layouts.h"
#include "rt/checkpoint/operator_ids.h"
#include "rt/exchange/exchange.h"
#include "rt/limits.h"
#include "rt/time/watermark.h"

static uint32_t gather_positions(const mr_job *job, uint32_t stage, mr_arena *arena, mr_position **positions)
{
    uint32_t count = 0;
    *positions = NULL;
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++) {
        const mr_stage *part = job->workers[worker].stages[stage];
        for (uint32_t i = 0; i < part->position_count; i++)
            MR_ARENA_PUSH(arena, *positions, count, part->positions[i]);
    }
    return count;
}

static void collect_positions(mr_metadata *metadata, const mr_job *job, const mr_stage_plan *stage)
{
    const char *owner = mr_source_owner(&metadata->arena, stage->input->table);
    mr_position *positions;
    uint32_t count = gather_positions(job, stage->index, &metadata->arena, &positions);
    mr_metadata_add(metadata, owner, "", 0);
    for (uint32_t i = 0; i < count; i++)
        mr_metadata_add(metadata, owner, positions[i].partition, positions[i].position);
}

static void collect_tracker(mr_metadata *metadata, const mr_job *job, uint32_t stage, uint32_t index)
{
    const mr_tracker *first = &job->workers[0].stages[stage]->trackers[index];
    int64_t lowest_us = MR_TIME_ANY;
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++)
        lowest_us = MR_MIN(lowest_us, job->workers[worker].stages[stage]->trackers[index].saved_us);
    const char *owner = mr_node_owner(&metadata->arena, first->node);
    mr_metadata_add(metadata, owner, "lowest", lowest_us == MR_TIME_ANY ? first->input->restored_us : lowest_us);
    mr_metadata_add(metadata, owner, "highest", atomic_load(&first->input->highest_us));
    mr_metadata_add(metadata, owner, "last record", atomic_load(&first->input->last_record_us));
}

static void collect_watermark(mr_metadata *metadata, const mr_job *job, const mr_stage_plan *stage)
{
    int64_t watermark_us = MR_TIME_NONE;
    bool holds_rows = false;
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++) {
        watermark_us = MR_MAX(watermark_us, job->workers[worker].stages[stage->index]->saved_watermark_us);
        holds_rows |= job->workers[worker].stages[stage->index]->saved_held_rows;
    }
    mr_metadata_add(metadata, mr_node_owner(&metadata->arena, stage->heads[0]), "watermark", watermark_us);
    if (holds_rows)
        mr_metadata_add(metadata, mr_node_owner(&metadata->arena, stage->heads[0]), "holds rows", 1);
    mr_layout_save(metadata, job->workers[0].stages[stage->index]->chains[0]);
}

void mr_metadata_collect(mr_metadata *metadata, const mr_job *job)
{
    for (uint32_t i = 0; job->config.checkpoint && i < job->topology.stage_count; i++) {
        const mr_stage_plan *stage = &job->topology.stages[i];
        if (job->stages[i].source && job->stages[i].source->replayable)
            collect_positions(metadata, job, stage);
        if (stage->kind == MR_STAGE_KEYED && stage->heads[0]->operator_id)
            collect_watermark(metadata, job, stage);
        for (uint32_t tracker = 0; tracker < job->workers[0].stages[i]->tracker_count; tracker++)
            collect_tracker(metadata, job, i, tracker);
    }
    if (job->config.checkpoint) {
        mr_operator_ids_save(metadata, job->topology.graph);
        mr_limits_save(metadata, job);
    }
    for (uint32_t i = 0; job->config.checkpoint && i < job->topology.stage_count; i++)
        if (job->topology.stages[i].kind == MR_STAGE_KEYED)
            mr_calls_save(metadata, job->manifest, job->topology.stages[i].heads[0]);
    for (uint32_t i = 0; job->config.checkpoint && i < job->topology.graph->query_count; i++) {
        const mr_publishing *publishing = &job->sinks[i]->publishing;
        for (uint32_t j = 0; j < publishing->metadata_count; j++)
            mr_metadata_add(metadata, mr_sink_owner(&metadata->arena, job->topology.graph, i),
                            publishing->metadata[j].partition, publishing->metadata[j].position);
    }
}

void mr_metadata_tell_sources(const mr_job *job, mr_arena *scratch)
{
    for (uint32_t i = 0; i < job->topology.stage_count; i++) {
        mr_source *source = job->stages[i].source;
        if (!source || !source->committed)
            continue;
        mr_position *positions;
        uint32_t count = gather_positions(job, i, scratch, &positions);
        source->committed(source, positions, count);
    }
}
