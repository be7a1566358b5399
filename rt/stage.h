/* rt/stage.h: one stage on one worker: its chains of operators, its outputs, and the fibers that run them. */
#pragma once

#include "base/fiber.h"
#include "rt/op.h"
#include "rt/rejects/repeated_rejects.h"
#include "rt/worker.h"

typedef struct mr_edge_output mr_edge_output;
typedef struct mr_tracker mr_tracker;

/* A fiber, and the call chain that is running on it. */
typedef struct {
    mr_ctx ctx;
    mr_stage *stage;
    mr_fiber *stack;
    mr_buf message;             /* The message that it is sending. */
    mr_buf collected;           /* What an operator whose results are reused has emitted for one row. */
    const mr_value *source_row; /* The record that the chain began with, if any. */
    uint32_t partition;         /* Of that record, in its reader. */
    uint32_t turns_until_yield;
    /* For rt/lookahead.h. The round is 0 outside a lookahead. */
    uint64_t batch;
    uint32_t round, awaited;
} mr_chain_fiber;

struct mr_stage {
    void (*poll)(mr_stage *stage); /* Runs its fibers for one slice. */
    void (*destroy)(mr_stage *stage);
    const mr_stage_plan *plan;
    mr_worker *worker;
    mr_reader *reader; /* Of a source stage, unless this worker reads nothing of the source. Otherwise NULL. */
    mr_op **chains;    /* The first operator of each. */
    mr_edge_output *outputs;
    mr_tracker *trackers;
    mr_writer **writers;
    uint32_t output_count, tracker_count, writer_count;
    uint32_t asking_rounds; /* The most calls to other processes that one of its chains makes. */
    bool times_moved;       /* A tracker's watermark may have changed. */
    bool in_backlog;        /* A source stage has yet to read all that its source held at the start. */
    bool awaits_listing;    /* It asked for a listing (rt/time/listings.h) at `listing_ns`. */
    int64_t listing_ns;
    bool is_within_slice;       /* A source stage is suspended, and its last record may have more rows. */
    bool drops_bad_rows;        /* It does not record them, because a later run will meet them again. */
    bool dropped_fatal_row;     /* One of those would have stopped the pipeline. */
    bool in_lockstep;           /* See rt/keyed/lockstep.h. */
    bool awaits_turn;           /* Likewise. */
    bool has_stopped;           /* It is past the last barrier. What time would make due is for the next run. */
    uint64_t epoch;             /* The epoch of the last barrier that it passed. */
    uint64_t rows, undecodable; /* Counts of its input's records. */
    mr_arena arena;
    mr_repeated_rejects *repeated_rejects; /* While a whole table is being made again. Otherwise NULL. */

    /* What the checkpoint keeps, as of the last barrier. */
    mr_position *positions;
    uint32_t position_count;
    int64_t saved_watermark_us;
    bool saved_held_rows; /* Of rt/time/reorder.h. */

    /* The stage has unfinished rows or unpublished output. Other workers read this. */
    _Alignas(MR_CACHE_LINE) _Atomic bool busy;
};

/* These give NULL on failure. The stage is freed by its `destroy`. */
mr_stage *mr_source_stage_create(mr_worker *worker, const mr_stage_plan *plan, mr_error *err);
mr_stage *mr_keyed_stage_create(mr_worker *worker, const mr_stage_plan *plan);
mr_stage *mr_system_stage_create(mr_worker *worker, const mr_stage_plan *plan);

/* What the three kinds of stage have in common. */
void mr_stage_init(mr_stage *stage, mr_worker *worker, const mr_stage_plan *plan);
MR_MUST_USE bool mr_stage_start(mr_stage *stage, mr_error *err); /* Starts its operators. */
void mr_stage_free(mr_stage *stage);
void mr_stage_run_row(mr_chain_fiber *fiber, const mr_value *row); /* Runs an input row through every chain. */
void mr_stage_pass_barrier(mr_chain_fiber *fiber, uint64_t epoch);

static inline void mr_stage_set_busy(mr_stage *stage, bool busy)
{
    if (atomic_load_explicit(&stage->busy, memory_order_relaxed) != busy)
        atomic_store(&stage->busy, busy);
}

/* `run` never returns. */
void mr_chain_fiber_init(mr_chain_fiber *fiber, mr_stage *stage, void (*run)(void *fiber));
void mr_chain_fiber_free(mr_chain_fiber *fiber);

/* Lets the worker do other things, and returns in its next pass. The caller must see to it that there is one. */
static inline void mr_chain_fiber_yield(mr_chain_fiber *fiber)
{
    mr_fiber_suspend(fiber->stack);
}

static inline mr_chain_fiber *mr_chain_fiber_of(mr_ctx *ctx)
{
    return MR_CONTAINER(ctx, mr_chain_fiber, ctx);
}

mr_op *mr_sink_op_create(mr_stage *stage, const mr_node *sink);
/* Puts an operator whose results are reused at *link, and returns the link for the one after it. */
mr_op **mr_reuse_op_link(mr_stage *stage, mr_op *inner, mr_op **link);
mr_source *mr_values_source(const mr_node *values, const mr_clock *clock);
