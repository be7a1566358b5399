#include "rt/exchange/inbox.h"

void mr_inbox_init(mr_inbox *inbox, mr_stage *stage, int64_t watermark_us)
{
    const mr_job *job = stage->worker->job;
    *inbox = (mr_inbox){ .stage = stage, .watermark_us = watermark_us, .progress_us = MR_TIME_END };
    for (uint32_t i = 0; i < stage->plan->edge_in_count; i++)
        for (uint32_t edge = stage->plan->edges_in[i], from = 0; from < job->config.worker_count; from++) {
            mr_channel_in channel = { *mr_job_ring(job, edge, from, stage->worker->index), job->loops[from],
                                      MR_TIME_NONE };
            channel.progress_us = MR_TIME_END;
            if (mr_edge_carries_progress(&job->topology, &job->topology.edges[edge]))
                inbox->progress_us = channel.progress_us = MR_TIME_NONE;
            if (job->arrivals[edge])
                channel.ring = job->arrivals[edge];
            if (channel.ring)
                MR_ARENA_PUSH(&stage->arena, inbox->channels, inbox->channel_count, channel);
        }
}

static void hear_watermark(mr_inbox *inbox, mr_channel_in *channel, int64_t watermark_us)
{
    channel->watermark_us = watermark_us;
    if (MR_UNLIKELY(inbox->stage->has_stopped))
        return;
    for (uint32_t i = 0; i < inbox->channel_count && watermark_us > inbox->watermark_us; i++)
        watermark_us = MR_MIN(watermark_us, inbox->channels[i].watermark_us);
    if (watermark_us != MR_TIME_ANY && watermark_us > inbox->watermark_us)
        inbox->watermark_us = watermark_us;
}

static void hear_progress(mr_inbox *inbox, mr_channel_in *channel, int64_t progress_us)
{
    if (inbox->stage->has_stopped)
        return;
    channel->progress_us = inbox->progress_us = progress_us;
    for (uint32_t i = 0; i < inbox->channel_count; i++)
        inbox->progress_us = MR_MIN(inbox->progress_us, inbox->channels[i].progress_us);
}

static void next_channel(mr_inbox *inbox)
{
    if (++inbox->current >= inbox->channel_count)
        inbox->current = 0;
}

const mr_envelope *mr_inbox_peek(mr_inbox *inbox, size_t *size)
{
    for (uint32_t tried = 0; tried < inbox->channel_count; tried++, next_channel(inbox)) {
        mr_channel_in *channel = &inbox->channels[inbox->current];
        mr_bytes message;
        if (channel->at_barrier || !mr_ring_peek(channel->ring, &message))
            continue;
        const mr_envelope *envelope = (const mr_envelope *)message.data;
        mr_stage_set_busy(inbox->stage, true);
        if (envelope->watermark_us != channel->watermark_us)
            hear_watermark(inbox, channel, envelope->watermark_us);
        *size = message.size;
        return inbox->peeked = envelope;
    }
    return NULL;
}

void mr_inbox_prefetch_rows(mr_inbox *inbox, const mr_state *state)
{
    mr_channel_in *channel = &inbox->channels[inbox->current];
    const void *messages[MR_PREFETCH_KEYS];
    uint64_t hashes[MR_PREFETCH_KEYS];
    size_t message_count = mr_ring_look_ahead(channel->ring, messages, MR_COUNT(messages));
    uint32_t count = 0;
    for (size_t i = 0; i < message_count; i++) {
        const mr_envelope *envelope = messages[i];
        hashes[count] = envelope->hash;
        count += envelope->kind == MR_MESSAGE_ROW;
    }
    if (count > 1)
        mr_state_prefetch(state, hashes, count);
    channel->prefetched_count = count;
}

void mr_inbox_pop(mr_inbox *inbox)
{
    mr_channel_in *channel = &inbox->channels[inbox->current];
    const mr_envelope *envelope = inbox->peeked;
    if (MR_UNLIKELY(envelope->kind == MR_MESSAGE_PROGRESS)) {
        hear_progress(inbox, channel, (int64_t)envelope->hash);
    } else if (envelope->kind == MR_MESSAGE_BARRIER) {
        channel->at_barrier = true;
        inbox->at_barrier++;
        inbox->barrier = envelope->hash;
    }
    mr_ring_pop(channel->ring);
    inbox->stage->worker->progress++;
}

bool mr_inbox_pop_step_end(mr_inbox *inbox)
{
    inbox->in_step -= inbox->channels[inbox->current].in_step;
    inbox->channels[inbox->current].in_step = false;
    mr_inbox_pop(inbox);
    if (inbox->has_overrun)
        next_channel(inbox);
    inbox->has_overrun = false;
    while (inbox->in_step && !inbox->channels[inbox->current].in_step)
        next_channel(inbox);
    return !inbox->in_step;
}

void mr_inbox_release(mr_inbox *inbox)
{
    for (uint32_t i = 0; i < inbox->channel_count; i++)
        if (mr_ring_release(inbox->channels[i].ring))
            mr_loop_wake(inbox->channels[i].sender);
    inbox->has_overrun = inbox->in_step && inbox->channels[inbox->current].in_step;
    if (!inbox->has_overrun)
        next_channel(inbox);
}

void mr_inbox_reopen(mr_inbox *inbox)
{
    for (uint32_t i = 0; i < inbox->channel_count; i++)
        inbox->channels[i].at_barrier = false;
    inbox->at_barrier = 0;
}

static bool channels_are_drained(const mr_job *job, uint32_t stage)
{
    uint32_t count = job->config.worker_count;
    const mr_stage_plan *plan = &job->topology.stages[stage];
    for (uint32_t edge = 0; edge < plan->edge_in_count; edge++)
        for (uint32_t i = 0; i < count * count; i++) {
            const mr_ring *ring = *mr_job_ring(job, plan->edges_in[edge], i / count, i % count);
            if (ring && !mr_ring_is_drained(ring))
                return false;
        }
    return true;
}

bool mr_stage_is_idle_everywhere(const mr_job *job, uint32_t stage)
{
    if (!channels_are_drained(job, stage))
        return false;
    for (uint32_t worker = 0; worker < job->config.worker_count; worker++)
        if (atomic_load(&job->workers[worker].stages[stage]->busy))
            return false;
    return true;
}

/* Checks the stages in the order in which rows pass through them. A stage is busy from before it releases a message
 * until it has published the results, so a row cannot move from a place not yet checked to one already checked. */
bool mr_inbox_is_settled(const mr_inbox *inbox)
{
    const mr_job *job = inbox->stage->worker->job;
    const mr_stage_plan *plan = inbox->stage->plan;
    for (uint32_t stage = 0; stage < plan->index; stage++)
        if (plan->upstream[stage] && !mr_stage_is_idle_everywhere(job, stage))
            return false;
    for (uint32_t i = 0; i < inbox->channel_count; i++)
        if (!mr_ring_is_drained(inbox->channels[i].ring))
            return false;
    return !job->stages[plan->index].is_within_batch;
}
