/* rt/exchange/inbox.h: the receiving end of a stage's edges. It takes the least of the senders' watermarks, and aligns
 * their barriers: a channel that has delivered one is not read again until all have, and the stage has passed it. */
#pragma once

#include "rt/exchange/exchange.h"

typedef struct {
    mr_ring *ring;
    mr_loop *sender;
    int64_t watermark_us, progress_us;
    uint32_t prefetched_count; /* Of the rows that it has next. */
    bool at_barrier, in_step;
} mr_channel_in;

typedef struct {
    mr_stage *stage;
    mr_channel_in *channels;
    uint32_t channel_count, current, at_barrier;
    int64_t watermark_us; /* Never goes back. */
    int64_t progress_us;  /* The least of the senders', as of the last pop. */
    uint64_t barrier;
    uint32_t in_step; /* How many channels have delivered part of a step. */
    bool has_overrun; /* The current channel's slice is over, but its step is not. */
    const mr_envelope *peeked;
} mr_inbox;

void mr_inbox_init(mr_inbox *inbox, mr_stage *stage, int64_t watermark_us);

/* The next message of any kind, borrowed until the pop, with its watermark already counted. NULL if there is none. */
const mr_envelope *mr_inbox_peek(mr_inbox *inbox, size_t *size);
void mr_inbox_pop(mr_inbox *inbox);

/* For MR_STEPS_EACH: the peeked row is part of a step, so its channel is read first until that ends. */
static inline void mr_inbox_enter_step(mr_inbox *inbox)
{
    inbox->in_step += !inbox->channels[inbox->current].in_step;
    inbox->channels[inbox->current].in_step = true;
}

/* False if another sender has paused within a step. Waiting for it could deadlock, so the two steps end together. */
bool mr_inbox_pop_step_end(mr_inbox *inbox);

void mr_inbox_prefetch_rows(mr_inbox *inbox, const mr_state *state);

/* Call when a row has been peeked and is about to run. Now and then it prefetches the state of the rows behind it. */
static inline void mr_inbox_prefetch(mr_inbox *inbox, const mr_state *state)
{
    mr_channel_in *channel = &inbox->channels[inbox->current];
    if (!channel->prefetched_count)
        mr_inbox_prefetch_rows(inbox, state);
    channel->prefetched_count--;
}

/* Ends a slice: gives the room back, and moves on to the next channel, so that no sender starves the others. */
void mr_inbox_release(mr_inbox *inbox);

static inline bool mr_inbox_is_aligned(const mr_inbox *inbox)
{
    return inbox->at_barrier == inbox->channel_count;
}

void mr_inbox_reopen(mr_inbox *inbox); /* After the stage has passed the barrier. */

/* Whether this stage has received all that will come of the records read so far, on any worker. */
bool mr_inbox_is_settled(const mr_inbox *inbox);
bool mr_stage_is_idle_everywhere(const mr_job *job, uint32_t stage); /* On every worker, with nothing in its rings. */
