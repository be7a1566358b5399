/* A stage's outputs: they write rows and control messages into the rings of its edges. */
#include "rt/exchange/exchange.h"

static uint32_t worker_count_of(const mr_stage *stage)
{
    return stage->worker->job->config.worker_count;
}

uint32_t mr_empty_key_owner(uint32_t worker_count)
{
    return mr_key_group_owner(mr_key_group(mr_key_of(MR_BYTES("")).hash), worker_count);
}

void mr_outputs_create(mr_stage *stage)
{
    const mr_job *job = stage->worker->job;
    for (uint32_t edge = 0; edge < job->topology.edge_count; edge++) {
        if (job->topology.edges[edge].from != stage->plan->index)
            continue;
        mr_edge_output output = { .to = &job->topology.stages[job->topology.edges[edge].to],
                                  .watermark_us = MR_TIME_NONE };
        output.steps = output.to->heads[0]->steps;
        output.has_step_per_call = stage->plan->kind == MR_STAGE_KEYED && stage->plan->heads[0]->steps == MR_STEPS_NONE;
        output.progress_us = MR_TIME_NONE;
        output.tells_progress = mr_edge_carries_progress(&job->topology, &job->topology.edges[edge]);
        output.channels = MR_ARENA_ARRAY(&stage->arena, mr_channel_out, job->config.worker_count);
        for (uint32_t to = 0; to < job->config.worker_count; to++)
            output.channels[to] = (mr_channel_out){ *mr_job_ring(job, edge, stage->worker->index, to),
                                                    to == stage->worker->index ? NULL : job->loops[to], MR_TIME_NONE };
        MR_ARENA_PUSH(&stage->arena, stage->outputs, stage->output_count, output);
    }
}

mr_edge_output *mr_output_to(mr_stage *stage, const mr_stage_plan *to)
{
    for (uint32_t i = 0; i < stage->output_count; i++)
        if (stage->outputs[i].to == to)
            return &stage->outputs[i];
    return NULL;
}

void mr_output_set_watermark(mr_edge_output *output, int64_t watermark_us)
{
    if (output->to->kind == MR_STAGE_KEYED && watermark_us != output->watermark_us) {
        output->watermark_us = watermark_us;
        output->untold = true;
    }
}

/* Returns a message's place in the ring, which the caller fills in before it yields. Every message carries the
 * watermark, so a receiver judges each row by the record before it, at no extra cost. */
static inline mr_envelope *claim(mr_chain_fiber *fiber, mr_edge_output *output, mr_channel_out *channel, size_t size)
{
    mr_envelope *envelope;
    while (MR_UNLIKELY(!(envelope = mr_ring_claim(channel->ring, size)))) {
        fiber->stage->worker->waiting = true;
        mr_chain_fiber_yield(fiber);
    }
    envelope->watermark_us = channel->told_us = output->watermark_us;
    channel->unpublished = output->unpublished = true;
    fiber->stage->worker->progress++;
    return envelope;
}

static void send_control(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t receiver, mr_message_kind kind,
                         uint64_t epoch)
{
    if (!output->channels[receiver].ring)
        return;
    mr_envelope *envelope = claim(fiber, output, &output->channels[receiver], offsetof(mr_envelope, origin));
    envelope->kind = kind;
    envelope->port = 0;
    envelope->key_size = 0;
    envelope->hash = epoch;
}

static void enter_step(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t receiver)
{
    while (MR_UNLIKELY(output->step_owner && output->step_owner != fiber)) {
        fiber->stage->worker->waiting = true;
        mr_chain_fiber_yield(fiber);
    }
    output->step_owner = output->has_step_per_call ? fiber : NULL;
    output->channels[receiver].in_step = output->in_step = true;
}

void mr_output_send_row(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t receiver, uint32_t port,
                        size_t key_size, uint64_t hash)
{
    if (output->steps == MR_STEPS_EACH)
        enter_step(fiber, output, receiver);
    size_t body_size = fiber->message.size - MR_MESSAGE_GAP_BYTES;
    mr_envelope *envelope = claim(fiber, output, &output->channels[receiver], sizeof *envelope + body_size);
    envelope->kind = MR_MESSAGE_ROW;
    envelope->port = (uint16_t)port;
    envelope->key_size = (uint32_t)key_size;
    envelope->hash = hash;
    envelope->origin = fiber->ctx.origin;
    memcpy(envelope + 1, fiber->message.data + MR_MESSAGE_GAP_BYTES, body_size);
}

void mr_output_send_packed(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t port, mr_bytes key, mr_bytes first,
                           mr_bytes second)
{
    mr_buf *message = mr_output_begin_row(fiber);
    mr_buf_append(message, key.data, key.size);
    mr_buf_append(message, first.data, first.size);
    mr_buf_append(message, second.data, second.size);
    uint64_t hash = mr_key_of(key).hash;
    mr_output_send_row(fiber, output, mr_key_group_owner(mr_key_group(hash), worker_count_of(fiber->stage)), port,
                       key.size, hash);
}

void mr_output_send_local(mr_chain_fiber *fiber, mr_edge_output *output, const mr_value *row)
{
    mr_pack_row(mr_output_begin_row(fiber), output->to->input->schema, NULL, row);
    mr_output_send_row(fiber, output, fiber->stage->worker->index, 0, 0, 0);
}

void mr_outputs_end_step(mr_chain_fiber *fiber)
{
    mr_stage *stage = fiber->stage;
    for (uint32_t i = 0; i < stage->output_count; i++) {
        mr_edge_output *output = &stage->outputs[i];
        if (!output->in_step || (output->step_owner && output->step_owner != fiber))
            continue;
        output->in_step = false;
        for (uint32_t to = 0; to < worker_count_of(stage); to++)
            if (output->channels[to].in_step) {
                output->channels[to].in_step = false;
                send_control(fiber, output, to, MR_MESSAGE_STEP_END, 0);
            }
        output->step_owner = NULL;
    }
}

void mr_outputs_report_records(mr_chain_fiber *fiber)
{
    mr_stage *stage = fiber->stage;
    for (uint32_t i = 0; i < stage->output_count; i++)
        if (stage->outputs[i].steps == MR_STEPS_ALWAYS)
            send_control(fiber, &stage->outputs[i], mr_empty_key_owner(worker_count_of(stage)), MR_MESSAGE_STEP_END, 0);
}

void mr_outputs_send_watermarks(mr_chain_fiber *fiber)
{
    mr_stage *stage = fiber->stage;
    for (uint32_t i = 0; i < stage->output_count; i++) {
        mr_edge_output *output = &stage->outputs[i];
        for (uint32_t to = 0; output->untold && to < worker_count_of(stage); to++)
            if (output->channels[to].told_us != output->watermark_us)
                send_control(fiber, output, to, MR_MESSAGE_WATERMARK, 0);
        stage->worker->changed |= output->untold;
        output->untold = false;
    }
}

void mr_output_send_progress(mr_chain_fiber *fiber, mr_edge_output *output, int64_t progress_us)
{
    const mr_node *receiver = output->to->heads[0];
    if (receiver->kind == MR_NODE_OVER && progress_us != MR_TIME_END)
        progress_us = mr_add_saturating(progress_us, -receiver->over.join_lag_us);
    if (!output->tells_progress || progress_us == output->progress_us)
        return;
    output->progress_us = progress_us;
    for (uint32_t to = 0; to < worker_count_of(fiber->stage); to++)
        send_control(fiber, output, to, MR_MESSAGE_PROGRESS, (uint64_t)progress_us);
}

void mr_output_send_times(mr_chain_fiber *fiber, mr_edge_output *output, mr_bytes times)
{
    mr_buf *message = mr_output_begin_row(fiber); /* The fiber may yield below, so it sends a copy of its own. */
    mr_buf_append(message, times.data, times.size);
    for (uint32_t to = 0; to < worker_count_of(fiber->stage); to++) {
        mr_envelope *envelope = claim(fiber, output, &output->channels[to], sizeof *envelope + times.size);
        *envelope = (mr_envelope){ .kind = MR_MESSAGE_PROGRESS,
                                   .watermark_us = output->watermark_us,
                                   .hash = (uint64_t)output->progress_us };
        mr_copy(envelope + 1, message->data + MR_MESSAGE_GAP_BYTES, times.size);
    }
}

void mr_outputs_send_barrier(mr_chain_fiber *fiber, uint64_t epoch)
{
    for (uint32_t i = 0; i < fiber->stage->output_count; i++)
        for (uint32_t to = 0; to < worker_count_of(fiber->stage); to++)
            send_control(fiber, &fiber->stage->outputs[i], to, MR_MESSAGE_BARRIER, epoch);
}

void mr_outputs_publish(mr_stage *stage)
{
    for (uint32_t i = 0; i < stage->output_count; i++) {
        mr_edge_output *output = &stage->outputs[i];
        for (uint32_t to = 0; output->unpublished && to < worker_count_of(stage); to++) {
            mr_channel_out *channel = &output->channels[to];
            if (!channel->unpublished)
                continue;
            channel->unpublished = false;
            mr_ring_publish(channel->ring);
            if (channel->receiver)
                mr_loop_wake(channel->receiver);
        }
        output->unpublished = false;
    }
}
