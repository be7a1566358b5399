/* cluster/sender/sender.h: the sending end of a shuffle edge. It sorts the edge's messages into a buffer for each task,
 * and sends each buffer as a batch. A buffer goes at once when the broker is quick, and grows while it is not. */
#pragma once

#include "cluster/shuffle.h"

typedef struct {
    mr_buf items;
    /* The last watermark, partition and offset among the items. */
    int64_t watermark_us;
    const mr_partition *partition;
    int64_t offset;
    bool in_step;
    uint64_t status_version; /* The version that its receiver was last sent. */
    int64_t sent_ns;
} mr_sender_buffer;

typedef struct {
    int64_t watermark_us;
    uint64_t times; /* The sum of the inputs' times, which changes when any of them does. */
    bool is_caught_up;
    int64_t progress_us;
    bool has_ended;
} mr_sender_status;

struct mr_sender {
    mr_shuffle *shuffle;
    const mr_repartition_topic *repartition_topic;
    const mr_shuffle_edge *shuffle_edge;
    mr_input_gate *input_gate;
    mr_ring *ring;        /* NULL in a forwarder. */
    const mr_stage *from; /* NULL in a forwarder. */
    const char *topic;    /* NULL if the edge is transactional, or uses no topic. */
    uint32_t id, task_count, index, empty_key_owner;
    uint64_t flags;                       /* The flags that all its batches have. */
    uint64_t epoch;                       /* Of the last barrier that it met. */
    bool is_past_last_barrier, has_ended; /* The second is as of the last barrier. */

    mr_sender_buffer *buffers; /* By receiver. */
    uint32_t *stepped;         /* The receivers whose buffers are within a step. */
    uint32_t stepped_count;
    bool has_buffered;
    int64_t round_ns, round_batch_count; /* Of the last round of buffers. */
    mr_origin last;                      /* The origin of the previous row. */
    int64_t ordinal;                     /* Of the row among those of its record. The input gate sets a forwarder's. */

    int64_t watermark_us, progress_us;
    bool tells_progress;
    mr_sender_status status;
    uint64_t status_version;
    bool some_are_stale;
    int64_t looked_ns;
    mr_buf times;
    int64_t caught_up_ns; /* In a forwarder: when a batch last said that its sender has caught up, or 0. */
};

static inline bool mr_sender_writes_to_itself(const mr_sender *self)
{
    return self->flags & MR_BATCH_TO_FORWARD;
}

/* sender.c */
mr_sender *mr_sender_create(mr_shuffle *shuffle, uint32_t repartition_topic, uint32_t shuffle_edge);
/* A forwarder is a sender that an input gate feeds. It begins in the gate's epoch, and the shuffle polls it. */
mr_sender *mr_forwarder_create(mr_shuffle *shuffle, uint32_t repartition_topic, uint32_t shuffle_edge, uint32_t id);
void mr_forwarder_begin_batch(mr_sender *self, const mr_shuffle_batch *batch, bool is_recent);
bool mr_sender_take(mr_sender *self, mr_bytes message); /* False if it must wait. */
void mr_sender_poll(mr_sender *self);
void mr_sender_destroy(mr_sender *self);

/* status.c */
void mr_sender_update_status(mr_sender *self);
bool mr_sender_is_stale(const mr_sender *self,
                        uint32_t receiver); /* Whether the receiver is due a status or a heartbeat. */
mr_shuffle_batch mr_sender_batch_of(mr_sender *self,
                                    const mr_sender_buffer *from); /* The buffer's items, with the status. */

/* buffers.c */
void mr_sender_add_row(mr_sender *self, const mr_envelope *envelope, size_t size);
void mr_sender_set_progress(mr_sender *self, int64_t progress_us);
void mr_sender_add_times(mr_sender *self, mr_bytes times);
void mr_sender_end_step(mr_sender *self);
void mr_sender_send_buffer(mr_sender *self, uint32_t receiver);
void mr_sender_send_buffers(mr_sender *self, bool at_barrier);
void mr_sender_send_status(mr_sender *self); /* To the stale receivers whose interval has passed. */
