/* rt/exchange/exchange.h: how stages talk. An edge has a ring, or channel, for each sender and receiver, which carries
 * rows, watermarks, the ends of steps and barriers in the order they were sent. Sending yields while a channel is full.
 * Nothing sent is seen before mr_outputs_publish. */
#pragma once

#include "rt/stage.h"

/* The watermark of a sender that does not hold back its receivers' watermark. */
#define MR_TIME_ANY (MR_TIME_END - 1)

typedef enum {
    MR_MESSAGE_ROW,
    MR_MESSAGE_WATERMARK,
    MR_MESSAGE_STEP_END,
    MR_MESSAGE_BARRIER,
    MR_MESSAGE_TIMER,
    MR_MESSAGE_PROGRESS, /* See rt/time/reorder.h. */
} mr_message_kind;

/* A row's key and its packed columns follow. Other messages end before `origin`. */
typedef struct {
    uint16_t kind, port;
    uint32_t key_size;
    int64_t watermark_us; /* The sender's, before this message's record raised it. In a timer, its time. */
    uint64_t hash;        /* The key's hash. In a barrier, the epoch. In a progress message, the progress. */
    mr_origin origin;
} mr_envelope;

typedef struct {
    mr_ring *ring; /* NULL to other workers on a local edge. */
    mr_loop *receiver;
    int64_t told_us; /* The last watermark sent on this channel. */
    bool unpublished, in_step;
} mr_channel_out;

struct mr_edge_output {
    const mr_stage_plan *to;
    mr_steps steps; /* Of the receiver. */
    int64_t watermark_us, progress_us;
    bool unpublished, in_step, untold, tells_progress;
    mr_channel_out *channels;         /* By receiver. */
    bool has_step_per_call;           /* Each call of the stage's operator is a step, and calls may overlap. */
    const mr_chain_fiber *step_owner; /* Then: the call whose step is open. Others wait to send. */
};

/* exchange.c. The last operator of a chain that leads from `input` into `keyed`. */
mr_op *mr_exchange_op_create(mr_stage *stage, const mr_node *keyed, const mr_node *input, const mr_op_class *class);

/* The rest is in output.c. */
void mr_outputs_create(mr_stage *stage);
mr_edge_output *mr_output_to(mr_stage *stage, const mr_stage_plan *to); /* Or NULL. */
void mr_output_set_watermark(mr_edge_output *output, int64_t watermark_us);

enum { MR_MESSAGE_GAP_BYTES = 8 };

/* Returns the buffer to append a row's key and columns to. It starts with a gap, so a begun message is never empty. */
static inline mr_buf *mr_output_begin_row(mr_chain_fiber *fiber)
{
    enum { MESSAGE_BUFFER_KEPT_MAX = 1 << 20 };
    if (MR_UNLIKELY(fiber->message.capacity > MESSAGE_BUFFER_KEPT_MAX))
        mr_buf_free(&fiber->message);
    fiber->message.size = 0;
    mr_buf_reserve(&fiber->message, MR_MESSAGE_GAP_BYTES);
    fiber->message.size = MR_MESSAGE_GAP_BYTES;
    return &fiber->message;
}

/* Sends the row that has been begun. */
void mr_output_send_row(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t receiver, uint32_t port,
                        size_t key_size, uint64_t hash);
/* Sends a row, or an update's two rows, that are packed already: rt/changes/change.h. */
void mr_output_send_packed(mr_chain_fiber *fiber, mr_edge_output *output, uint32_t port, mr_bytes key, mr_bytes first,
                           mr_bytes second);
void mr_output_send_local(mr_chain_fiber *fiber, mr_edge_output *output, const mr_value *row);

/* Sends the end of a step to the receivers that got rows in it and work in steps. */
void mr_outputs_end_step(mr_chain_fiber *fiber);
/* Tells the operators that answer every record, even one that was filtered out, that records were read. */
void mr_outputs_report_records(mr_chain_fiber *fiber);
/* Sends the watermark on each channel where no row has carried it. */
void mr_outputs_send_watermarks(mr_chain_fiber *fiber);
void mr_output_send_progress(mr_chain_fiber *fiber, mr_edge_output *output,
                             int64_t progress_us); /* Only if it has changed. */
/* Sends the progress again, followed by times for rt/time/record_times.h. */
void mr_output_send_times(mr_chain_fiber *fiber, mr_edge_output *output, mr_bytes times);
void mr_outputs_send_barrier(mr_chain_fiber *fiber, uint64_t epoch);
void mr_outputs_publish(mr_stage *stage);

uint32_t mr_empty_key_owner(uint32_t worker_count);
