/* rt/keyed/stage.h: a stage behind an exchange, as the files of this folder see it. It keeps three rules:
 *
 *   - A key's rows and timers run in order, one at a time (rt/keyed/parking.h).
 *   - A row is judged by the watermark at its arrival. Timers and the output's watermark wait for the rows that arrived
 *     before that watermark. Later rows need not wait for them.
 *   - No row overtakes a barrier, and a barrier overtakes no row.
 *
 * A row that is held to be put in order (rt/time/reorder.h) arrives when it is released.
 * The files are listed below from the bottom up, and each calls only those before it. stage.c is on top. */
#pragma once

#include "rt/exchange/inbox.h"
#include "rt/keyed/parking.h"
#include "rt/rejects/deferred_rejects.h"
#include "rt/time/reorder.h"

enum { MR_STEP_OPEN_MAX_US = 100 * 1000 }; /* A step stays open at most this long under constant load. */

enum { MR_SETTLE_POLL_NS = 100 * 1000 }; /* How often a stage that waits for those upstream to be idle looks again. */

typedef struct {
    mr_keyed_fiber *dispatcher;         /* NULL from when it is parked until another takes its place. */
    mr_keyed_fiber *woken, **woken_end; /* Parked fibers that can run. */
    mr_keyed_fiber *spare;
} mr_keyed_fibers;

typedef struct {
    int64_t fired_up_to_us;
    int64_t passed_us;    /* The time that the output's watermark was last set from. */
    int64_t firing_to_us; /* How far timers have been let fire since then. */
    uint32_t running;     /* Timers that were taken from the store and have not finished. */
    bool are_due;         /* The store may have more timers up to `fired_up_to_us`. */
    /* Timers on the clock, and state.ttl, wait until the last rows of a backlog have come through the exchange. */
    bool await_backlog;
    /* The first epoch whose barrier follows the backlog's last rows. 0 while some of them are unread. */
    uint64_t epoch_after_backlog;
} mr_keyed_timers;

typedef struct {
    bool is_open, must_end, is_ending;
    bool input_ended; /* For MR_STEPS_END, whose one step ends with the input. */
    int64_t opened_us, open_max_us;
    int64_t opened_ns, held_ns, hold_after_ns; /* For MR_STEPS_WHOLE. `held_ns` is 0 unless the sources are held. */
    mr_origin record, timer;                   /* The origins of the open step's rows, or zero. */
    /* The origin of the step's last row, kept if a later operator reorders. The dispatcher's context may not have it,
     * since a parked fiber may have run that row. */
    mr_origin last_row;
    mr_repeated_rejects repeated_rejects;
    /* Under MR_STEPS_NONE only deferred rejects open a step. It then ends as under MR_STEPS_WHOLE. */
    mr_deferred_rejects deferred_rejects;
} mr_keyed_step;

typedef struct {
    mr_reorder *buffer; /* NULL if the operator takes rows in any order. */
    bool is_restored;
    bool has_stopped;              /* Time has stopped at a record, so that timers fire: mr_reorder_time_limit_us. */
    bool is_releasing;             /* The message last peeked came from the buffer. */
    bool is_in_call;               /* The dispatcher is in the buffer's code or a hook, and must not be parked. */
    int64_t trail_us, progress_us; /* For a later operator that reorders. */
} mr_keyed_order;

/* For rt/keyed/lockstep.h. A turn of timers has no partition. */
typedef struct {
    mr_origin own, next;           /* The stage's last turn, and the turn that it waits for. */
    int64_t time_us, next_time_us; /* How far timers may fire in each of those turns. */
} mr_keyed_turn;

typedef struct {
    mr_stage stage;
    mr_inbox inbox;
    mr_parking parking;
    mr_op *op;
    const mr_node *node;
    bool between_slices; /* The dispatcher yielded at the end of a slice, and not within a call. */
    uint32_t slice_left;
    int64_t time_us;       /* The watermark, or the clock, that rows are compared with. */
    bool trails_watermark; /* `time_us` may be held behind the inbox's watermark. */
    mr_keyed_fibers fibers;
    mr_keyed_timers timers;
    mr_keyed_step step;
    mr_keyed_order order;
    mr_keyed_turn turn;
} mr_keyed_stage;

static inline mr_keyed_stage *mr_keyed_stage_of(const mr_keyed_fiber *fiber)
{
    return (mr_keyed_stage *)fiber->chain.stage;
}

static inline mr_keyed_fiber *mr_keyed_fiber_of(mr_ctx *ctx)
{
    return MR_CONTAINER(ctx, mr_keyed_fiber, chain.ctx);
}

static inline int64_t mr_keyed_clock_us(const mr_keyed_stage *self)
{
    return mr_clock_now_us(self->stage.worker->job->config.clock);
}

/* Whether this fiber may take another key. It may not if it was parked during its last call. */
static inline bool mr_keyed_may_dispatch(const mr_keyed_stage *self, const mr_keyed_fiber *fiber)
{
    return !fiber->parked && !mr_parking_is_full(&self->parking);
}

/* How far timers may fire. */
static inline int64_t mr_keyed_timer_limit_us(const mr_keyed_stage *self)
{
    /* Timers on the clock wait for the whole backlog. Event-time timers of state.ttl wait only while the backlog's last
     * rows are in the exchange, so that those rows refresh their keys first. */
    if (self->timers.await_backlog && (self->node->on_clock || self->timers.epoch_after_backlog))
        return self->timers.fired_up_to_us; /* A key's next record may still be unread. */
    return self->parking.oldest ? self->parking.oldest->holds_us : self->time_us;
}

static inline bool mr_keyed_has_due_rows(const mr_keyed_stage *self)
{
    return self->order.buffer && (self->stage.awaits_turn || self->order.has_stopped ||
                                  mr_reorder_has_due(self->order.buffer, self->inbox.progress_us));
}

static inline bool mr_keyed_has_finished_calls(const mr_keyed_stage *self)
{
    return !self->parking.count && !self->timers.are_due &&
           mr_keyed_timer_limit_us(self) <= self->timers.fired_up_to_us;
}

static inline bool mr_keyed_is_quiet(const mr_keyed_stage *self)
{
    return mr_keyed_has_finished_calls(self) && !mr_keyed_has_due_rows(self);
}

static inline void mr_keyed_open_step(mr_keyed_stage *self)
{
    if (!self->step.is_open && self->node->steps != MR_STEPS_EACH)
        self->step.opened_us = mr_keyed_clock_us(self);
    self->step.is_open = true;
}

/* fibers.c */
/* Sets the fiber's context for a row or a timer, and copies its key and packed columns into the fiber's arena. Returns
 * the columns. The message may then go. */
mr_bytes mr_keyed_load_message(mr_keyed_stage *self, mr_chain_fiber *fiber, const mr_envelope *envelope, size_t size,
                               int64_t watermark_us);
/* These call the operator, once the context is set. */
void mr_keyed_run_row(mr_keyed_stage *self, mr_chain_fiber *fiber, mr_bytes packed);
void mr_keyed_run_timer(mr_keyed_stage *self, mr_chain_fiber *fiber, int64_t time_us);
/* A parked fiber has finished the call that missed. It runs what has queued for its key, and becomes a spare. */
void mr_keyed_finish_key(mr_keyed_stage *self, mr_keyed_fiber *fiber);
mr_keyed_fiber *mr_keyed_take_fiber(mr_keyed_stage *self, void (*run)(void *fiber)); /* A spare, or a new one. */
void mr_keyed_resume_woken(mr_keyed_stage *self);
void mr_keyed_free_fibers(mr_keyed_stage *self);

/* lockstep.c, for a stage that is in lockstep. The last two are for one that reorders. */
bool mr_keyed_turn_is_over(const mr_keyed_stage *self); /* Whether the stage has run all of this turn's effects. */
/* Returns how far towards `time_us` the stage's time may move in this turn. */
int64_t mr_keyed_time_in_turn(mr_keyed_stage *self, int64_t time_us);
bool mr_keyed_takes_turn(mr_keyed_stage *self, const mr_envelope *envelope); /* False if the message must wait. */

/* Whether the stage has run every effect of the records that have been read so far. */
static inline bool mr_keyed_is_settled(const mr_keyed_stage *self)
{
    return self->stage.in_lockstep ? mr_keyed_turn_is_over(self)
                                   : mr_keyed_is_quiet(self) && mr_inbox_is_settled(&self->inbox);
}

/* timers.c */
void mr_keyed_advance_time(mr_keyed_stage *self, bool by_clock); /* An operator on the clock needs `by_clock`. */
void mr_keyed_review_backlog(mr_keyed_stage *self);              /* For an operator on the clock. */
void mr_keyed_fire_timers(mr_keyed_stage *self, mr_keyed_fiber *fiber);
/* Sets the outputs' watermark to the time up to which the operator has emitted everything. The timers that one move of
 * the input's watermark makes due all fire before the output's moves, unless the input's moves again first. */
void mr_keyed_forward_watermark(mr_keyed_stage *self);
void mr_keyed_wake_for_next_timer(mr_keyed_stage *self);

/* steps.c */
/* Whether a row belongs to the open step. A step holds the rows of one record, and those of the timers that one move of
 * the watermark fired, so rows that have piled up give the same updates as rows that come singly. */
bool mr_keyed_joins_step(mr_keyed_stage *self, const mr_origin *origin);
void mr_keyed_review_step(mr_keyed_stage *self); /* Sets `must_end` if the step is due to end. */
void mr_keyed_end_step(mr_keyed_stage *self, mr_chain_fiber *fiber);

/* False if the step is due to end but must wait for parked keys. */
static inline bool mr_keyed_end_step_if_due(mr_keyed_stage *self, mr_keyed_fiber *fiber)
{
    if (self->step.must_end && !self->parking.count)
        mr_keyed_end_step(self, &fiber->chain);
    return !self->step.must_end;
}

/* barriers.c */
void mr_keyed_pass_barrier_if_ready(mr_keyed_stage *self, mr_chain_fiber *fiber);

/* dispatcher.c */
void mr_keyed_run_dispatcher(void *argument);
