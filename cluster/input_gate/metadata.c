/* An input gate's checkpoint metadata. Its entries are stored format: "position", "watermark EDGE SENDER",
 * "progress EDGE SENDER", "ended EDGE SENDER", "forwards EDGE" and those of origins.h. The origins of batches to
 * forward are kept under the complement of their edge's id. */
#include <stdio.h>

#include "cluster/input_gate/gate.h"

static const char *forwarding_entry(const mr_shuffle_edge *shuffle_edge, mr_arena *arena)
{
    return mr_arena_format(arena, "forwards %08x", shuffle_edge->id);
}

void mr_gate_save(mr_input_gate *self)
{
    mr_metadata *metadata = &self->progress->metadata;
    mr_arena_reset(&metadata->arena);
    *metadata = (mr_metadata){ metadata->arena };
    self->progress->has_ended = self->repartition_topic->topic;
    if (!self->repartition_topic->topic)
        return;
    const char *owner = mr_arena_string(&metadata->arena, mr_bytes_of(self->owner));
    self->progress->position = self->tail.position;
    self->progress->lag = mr_kafka_tail_lag(&self->tail);
    mr_metadata_add(metadata, owner, "position", self->tail.position);
    for (const mr_gate_edge *at = self->edges; at < self->edges + self->repartition_topic->shuffle_edge_count; at++) {
        /* If rows stay in place, this task's own channel may be past the barrier already, so it is not saved. */
        for (uint32_t i = 0; at->shuffle_edge->uses_topic && i < self->task_count; i++)
            if (at->channels[i].watermark_us != MR_TIME_NONE &&
                (at->shuffle_edge->delivery_mode != MR_IN_PLACE || i != self->index))
                mr_metadata_add(metadata, owner,
                                mr_arena_format(&metadata->arena, "watermark %08x %u", at->shuffle_edge->id, i),
                                at->channels[i].watermark_us);
        for (uint32_t i = 0; at->shuffle_edge->carries_rows && i < self->task_count; i++) {
            self->progress->has_ended &= at->channels[i].has_ended;
            if (at->channels[i].has_ended)
                mr_metadata_add(metadata, owner,
                                mr_arena_format(&metadata->arena, "ended %08x %u", at->shuffle_edge->id, i), 1);
        }
        if (at->forwards)
            mr_metadata_add(metadata, owner, forwarding_entry(at->shuffle_edge, &metadata->arena), 1);
        for (uint32_t i = 0; at->takes_progress && i < self->task_count; i++)
            mr_metadata_add(metadata, owner,
                            mr_arena_format(&metadata->arena, "progress %08x %u", at->shuffle_edge->id, i),
                            at->channels[i].progress_us);
    }
    mr_origins_save(&self->origins, metadata, owner);
}

static void restore_channel(mr_input_gate *self, const mr_metadata_entry *entry)
{
    unsigned id, sender;
    bool is_progress = sscanf(entry->name, "progress %x %u", &id, &sender) == 2;
    bool is_end = sscanf(entry->name, "ended %x %u", &id, &sender) == 2;
    if ((!is_progress && !is_end && sscanf(entry->name, "watermark %x %u", &id, &sender) != 2) ||
        sender >= self->task_count)
        return;
    for (mr_gate_edge *at = self->edges; at < self->edges + self->repartition_topic->shuffle_edge_count; at++)
        if (at->shuffle_edge->id == id && is_progress)
            at->channels[sender].progress_us = entry->value;
        else if (at->shuffle_edge->id == id && is_end)
            at->channels[sender].has_ended = true;
        else if (at->shuffle_edge->id == id && at->shuffle_edge->uses_topic)
            mr_gate_note_watermark(self, at, sender, entry->value);
}

void mr_gate_restore(mr_input_gate *self)
{
    const mr_manifest *manifest = self->job->manifest;
    for (const mr_metadata_entry *entry = manifest->metadata; entry != manifest->metadata + manifest->metadata_count;
         entry++) {
        if (strcmp(entry->owner, self->owner) == 0) {
            restore_channel(self, entry);
            mr_origins_restore(&self->origins, entry);
        }
    }
}

/* An edge that was forwarded stays so after an edit, or its new rows would pass those that wait. */
bool mr_gate_must_forward(const mr_input_gate *self, const mr_shuffle_edge *shuffle_edge)
{
    return shuffle_edge->delivery_mode == MR_FORWARDED ||
           (shuffle_edge->carries_rows &&
            mr_metadata_find(self->job->manifest, self->owner, forwarding_entry(shuffle_edge, &self->shuffle->arena)));
}
