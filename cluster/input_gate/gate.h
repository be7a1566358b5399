/* cluster/input_gate/gate.h: the receiving end of a repartition topic. It turns this task's partition of the topic back
 * into messages. Each sender of each shuffle edge has a channel, and a shuffle edge's watermark is the least of its
 * channels'. */
#pragma once

#include "cluster/input_gate/origins.h"
#include "cluster/shuffle.h"
#include "rt/exchange/column_map.h"

typedef struct {
    int64_t watermark_us, progress_us;
    int64_t caught_up_ns; /* When the sender last said that it has caught up, or 0. */
    bool is_unnumbered;   /* The sender's offsets may go back, as when a topic is made again. */
    bool has_ended;
} mr_gate_channel;

typedef struct {
    const mr_shuffle_edge *shuffle_edge;
    mr_ring *ring;
    mr_gate_channel *channels; /* By sender. */
    int64_t watermark_us, pushed_watermark_us;
    uint64_t epoch;
    bool takes_progress;
    int64_t pushed_progress_us;
    bool forwards;
} mr_gate_edge;

typedef struct {
    uint32_t shuffle_edge_id;
    mr_sender *sender;
    int64_t watermark_us;
} mr_gate_forwarder;

struct mr_input_gate {
    mr_shuffle *shuffle;
    mr_job *job;
    const mr_repartition_topic *repartition_topic;
    mr_input_gate_progress *progress;
    const char *owner; /* Of its metadata entries. */
    uint32_t task_count, index;
    mr_gate_edge *edges; /* By shuffle edge. */
    mr_gate_forwarder *forwarders;
    uint32_t forwarder_count;
    mr_origins origins;
    mr_kafka_tail tail;
    int64_t first_new_offset; /* Earlier batches were written before this task started. */
    uint64_t epoch;
    bool is_past_last_barrier, is_caught_up;
    int64_t backlog_updated_ns;

    /* The batch under way, until its items are used up. */
    mr_shuffle_batch batch;
    mr_gate_edge *into;
    mr_gate_forwarder *forwarder; /* NULL unless it is a batch to forward. */
    bool is_unknown_edge;         /* Its shuffle edge is one that only another version of the pipeline has. */
    mr_known_origin *origin;
    mr_shuffle_item order;        /* The MR_ITEM_ORDER for the next row. */
    const mr_column_map *maps[2]; /* By port. NULL if the sender's columns are ours. */
    mr_column_map **known_maps[2];
    uint32_t known_map_counts[2];
    mr_buf message;
    mr_arena scratch;
};

/* gate.c */
mr_input_gate *mr_input_gate_create(mr_shuffle *shuffle, uint32_t repartition_topic);
MR_MUST_USE bool mr_input_gate_start(mr_input_gate *self, mr_error *err); /* Blocks. */
void mr_input_gate_poll(mr_input_gate *self);
void mr_input_gate_destroy(mr_input_gate *self);

/* Whether the gate has paused within a batch to forward. */
static inline bool mr_input_gate_is_forwarding(const mr_input_gate *self)
{
    return self->batch.items.size && self->forwarder;
}

/* channels.c. Those that return a bool give false if the ring has no room. */
bool mr_input_gate_take_local(mr_input_gate *self, uint32_t shuffle_edge, mr_bytes message); /* From a sender here. */
void mr_gate_note_watermark(const mr_input_gate *self, mr_gate_edge *at, uint64_t sender, int64_t watermark_us);
bool mr_gate_push(mr_input_gate *self, mr_gate_edge *at, mr_envelope *envelope, size_t size);
bool mr_gate_push_control(mr_input_gate *self, mr_gate_edge *at, mr_message_kind kind, uint64_t epoch);
bool mr_gate_push_progress(mr_input_gate *self, mr_gate_edge *at); /* Only if it has changed. */

/* batches.c. The last two give false if they must be called again, once there is room. */
void mr_gate_begin_batch(mr_input_gate *self); /* Of the tail's record. */
bool mr_gate_finish_batch(mr_input_gate *self);
bool mr_gate_forward_control(const mr_gate_forwarder *to, mr_message_kind kind, uint64_t number);

/* metadata.c */
void mr_gate_save(mr_input_gate *self);
void mr_gate_restore(mr_input_gate *self);
bool mr_gate_must_forward(const mr_input_gate *self, const mr_shuffle_edge *shuffle_edge);
