/* The fibers of a keyed stage: how one calls the operator, is parked on a cold read, is woken, and is used again. */
#include <stdlib.h>

#include "rt/changes/change.h"
#include "rt/keyed/stage.h"

static void park(mr_keyed_fiber *fiber)
{
    mr_keyed_stage *self = mr_keyed_stage_of(fiber);
    if (fiber == self->fibers.dispatcher && !self->step.is_ending && !self->order.is_in_call) {
        mr_parking_add(&self->parking, fiber, fiber->chain.ctx.state.key.hash, fiber->chain.ctx.watermark_us);
        self->fibers.dispatcher = NULL;
    }
}

static void wait_for_read(mr_state_caller *caller)
{
    mr_keyed_fiber *fiber = MR_CONTAINER(caller, mr_keyed_fiber, chain.ctx.state);
    park(fiber);
    for (fiber->waiting = true; fiber->waiting;)
        mr_chain_fiber_yield(&fiber->chain);
}

static void add_woken(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    fiber->next = NULL;
    *self->fibers.woken_end = fiber;
    self->fibers.woken_end = &fiber->next;
}

static void wake_reader(mr_state_caller *caller)
{
    mr_keyed_fiber *fiber = MR_CONTAINER(caller, mr_keyed_fiber, chain.ctx.state);
    fiber->waiting = false;
    fiber->chain.stage->worker->progress++;
    if (fiber->parked)
        add_woken(mr_keyed_stage_of(fiber), fiber);
}

void mr_let_rows_gather(mr_ctx *ctx)
{
    mr_keyed_fiber *fiber = mr_keyed_fiber_of(ctx);
    if (fiber->parked)
        return;
    park(fiber);
    wake_reader(&ctx->state);
    mr_chain_fiber_yield(&fiber->chain);
}

const mr_value *mr_next_row_of_key(mr_ctx *ctx)
{
    mr_keyed_fiber *fiber = mr_keyed_fiber_of(ctx);
    const mr_envelope *next = fiber->parked && fiber->queue ? &fiber->queue->envelope : NULL;
    if (!next || next->kind != MR_MESSAGE_ROW || next->port != ctx->port ||
        !mr_bytes_equal((mr_bytes){ (const char *)(next + 1), next->key_size }, ctx->state.key.bytes))
        return NULL;
    mr_keyed_stage *self = mr_keyed_stage_of(fiber);
    mr_queued *queued = mr_parking_dequeue(&self->parking, fiber);
    size_t size = queued->size - sizeof *next - next->key_size;
    mr_bytes packed = { mr_arena_copy(&ctx->arena, (const char *)(next + 1) + next->key_size, size), size };
    ctx->origin = next->origin;
    ctx->watermark_us = queued->watermark_us;
    free(queued);
    return mr_unpack_row(&packed, self->node->inputs[ctx->port]->schema, &ctx->arena);
}

mr_bytes mr_keyed_load_message(mr_keyed_stage *self, mr_chain_fiber *fiber, const mr_envelope *envelope, size_t size,
                               int64_t watermark_us)
{
    mr_ctx *ctx = &fiber->ctx;
    size_t body_size = size - sizeof *envelope;
    mr_arena_reset(&ctx->arena);
    const char *key = mr_arena_copy(&ctx->arena, envelope + 1, body_size);
    ctx->state.key = (mr_key){ { key, envelope->key_size }, envelope->hash };
    ctx->origin = envelope->origin;
    if (envelope->kind == MR_MESSAGE_ROW && envelope->origin.partition && !self->node->on_clock &&
        watermark_us > envelope->origin.front_us)
        ctx->origin.front_us = watermark_us;
    ctx->eval.now_us = envelope->origin.arrival_us;
    ctx->port = envelope->port;
    ctx->watermark_us = watermark_us;
    return (mr_bytes){ key + envelope->key_size, body_size - envelope->key_size };
}

static void end_call(mr_keyed_stage *self, mr_chain_fiber *fiber)
{
    if (self->node->steps == MR_STEPS_NONE && self->stage.output_count)
        mr_outputs_end_step(fiber);
    mr_worker_did_work(self->stage.worker);
}

void mr_keyed_run_row(mr_keyed_stage *self, mr_chain_fiber *fiber, mr_bytes packed)
{
    mr_ctx *ctx = &fiber->ctx;
    if (MR_UNLIKELY(ctx->port > MR_PORT_INPUT))
        mr_run_change(self->op, packed, ctx);
    else
        self->op->on_row(self->op, mr_unpack_row(&packed, self->node->inputs[ctx->port]->schema, &ctx->arena), ctx);
    end_call(self, fiber);
}

void mr_keyed_run_timer(mr_keyed_stage *self, mr_chain_fiber *fiber, int64_t time_us)
{
    self->op->class->on_timer(self->op, time_us, &fiber->ctx);
    self->timers.running--;
    end_call(self, fiber);
}

void mr_keyed_finish_key(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    for (mr_queued *queued; (queued = mr_parking_dequeue(&self->parking, fiber));) {
        bool is_timer = queued->envelope.kind == MR_MESSAGE_TIMER;
        int64_t time_us = queued->envelope.watermark_us;
        mr_bytes packed =
            mr_keyed_load_message(self, &fiber->chain, &queued->envelope, queued->size, queued->watermark_us);
        free(queued);
        if (is_timer)
            mr_keyed_run_timer(self, &fiber->chain, time_us);
        else
            mr_keyed_run_row(self, &fiber->chain, packed);
        mr_pause(&fiber->chain.ctx);
    }
    mr_parking_remove(&self->parking, fiber);
    fiber->next = self->fibers.spare;
    self->fibers.spare = fiber;
}

mr_keyed_fiber *mr_keyed_take_fiber(mr_keyed_stage *self, void (*run)(void *fiber))
{
    mr_keyed_fiber *fiber = self->fibers.spare;
    if (fiber) {
        self->fibers.spare = fiber->next;
        return fiber;
    }
    fiber = MR_NEW(mr_keyed_fiber);
    mr_chain_fiber_init(&fiber->chain, &self->stage, run);
    fiber->chain.ctx.state.wait = wait_for_read;
    fiber->chain.ctx.state.wake = wake_reader;
    return fiber;
}

void mr_keyed_resume_woken(mr_keyed_stage *self)
{
    mr_keyed_fiber *fiber = self->fibers.woken;
    self->fibers.woken = NULL;
    self->fibers.woken_end = &self->fibers.woken;
    for (mr_keyed_fiber *next; fiber; fiber = next) {
        next = fiber->next;
        mr_fiber_resume(fiber->chain.stack);
        if (fiber->parked && !fiber->waiting)
            add_woken(self, fiber); /* It yielded because an output was full or its slice was over. */
    }
}

static void free_fiber(mr_keyed_fiber *fiber)
{
    mr_chain_fiber_free(&fiber->chain);
    free(fiber);
}

void mr_keyed_free_fibers(mr_keyed_stage *self)
{
    for (mr_keyed_fiber *fiber; (fiber = self->parking.oldest); free_fiber(fiber))
        mr_parking_remove(&self->parking, fiber);
    while (self->fibers.spare)
        free_fiber(mr_keyed_take_fiber(self, NULL));
    if (self->fibers.dispatcher)
        free_fiber(self->fibers.dispatcher);
}
