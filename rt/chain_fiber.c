/* The fiber on which a stage runs a chain of operators, and how an operator gives it up. */
#include "rt/stage.h"

enum { TURNS_IN_A_SLICE = 128 };

void mr_chain_fiber_init(mr_chain_fiber *fiber, mr_stage *stage, void (*run)(void *fiber))
{
    fiber->stage = stage;
    fiber->stack = mr_fiber_create(run, fiber);
    fiber->turns_until_yield = TURNS_IN_A_SLICE;
    fiber->ctx.eval.arena = fiber->ctx.state.arena = &fiber->ctx.arena;
    fiber->ctx.eval.error = &fiber->ctx.error;
}

void mr_chain_fiber_free(mr_chain_fiber *fiber)
{
    mr_fiber_destroy(fiber->stack);
    mr_buf_free(&fiber->message);
    mr_buf_free(&fiber->collected);
    mr_buf_free(&fiber->ctx.staged);
    mr_arena_free(&fiber->ctx.arena);
}

void mr_pause(mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    if (--fiber->turns_until_yield > 0)
        return;
    fiber->turns_until_yield = TURNS_IN_A_SLICE;
    fiber->stage->worker->progress++;
    mr_chain_fiber_yield(fiber);
}

void mr_abort(mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_job_fail(fiber->stage->worker->job, &ctx->error);
    for (;;)
        mr_chain_fiber_yield(fiber);
}

mr_fiber *mr_fiber_of(mr_ctx *ctx)
{
    return mr_chain_fiber_of(ctx)->stack;
}

mr_lookahead_round mr_lookahead_round_of(mr_ctx *ctx)
{
    mr_chain_fiber *chain = mr_chain_fiber_of(ctx);
    return (mr_lookahead_round){ chain->batch, chain->round, &chain->awaited };
}
