/* Takes a shuffle edge's messages, and decides when the buffers are sent. */
#include "cluster/sender/sender.h"

#include "cluster/input_gate/gate.h"

enum {
    UNACKNOWLEDGED_BYTES_MAX = 8 << 20,
    LITTLE_IN_FLIGHT = 3,
    LINGER_NS_MAX = 2 * 1000 * 1000, /* With a longer wait, a distant broker's connection would stand idle. */
    PAUSE_FOR_QUEUEING = 3,          /* The pause between rounds, as a multiple of the time that requests queue. */
    NS_FOR_EACH_BATCH = 250 * 1000,  /* Past the first few of a round, so that many tasks do not flood the broker. */
};

static void number_row(mr_sender *self, const mr_origin *origin)
{
    bool same_record = origin->partition == self->last.partition && origin->offset == self->last.offset;
    self->ordinal = same_record ? self->ordinal + 1 : 0;
    self->last = *origin;
}

static bool is_for_others(const mr_sender *self, const mr_envelope *envelope)
{
    if (self->shuffle_edge->delivery_mode != MR_SEEDED)
        return false;
    return envelope->kind == MR_MESSAGE_ROW &&
           mr_key_group_owner(mr_key_group(envelope->hash), self->task_count) != self->index;
}

static bool has_finished(const mr_sender *self)
{
    return self->is_past_last_barrier &&
           (!self->from || !mr_shuffle_edge_is_relayed(self->shuffle_edge) || self->from->dropped_fatal_row);
}

bool mr_sender_take(mr_sender *self, mr_bytes message)
{
    const mr_envelope *envelope = (const mr_envelope *)message.data;
    bool stays = self->shuffle_edge->delivery_mode == MR_IN_PLACE || self->shuffle_edge->delivery_mode == MR_SEEDED;
    if (has_finished(self))
        return true;
    if (stays && !is_for_others(self, envelope) &&
        !mr_input_gate_take_local(self->input_gate,
                                  (uint32_t)(self->shuffle_edge - self->repartition_topic->shuffle_edges), message))
        return false;
    if (!stays && self->topic && self->shuffle->unacknowledged_bytes > UNACKNOWLEDGED_BYTES_MAX)
        return false;
    self->watermark_us = envelope->watermark_us;
    if (envelope->kind == MR_MESSAGE_BARRIER) {
        self->has_ended = self->from && mr_task_stage_has_ended(self->shuffle->task, self->from);
        mr_sender_update_status(self);
        if (!stays && mr_job_is_running(self->shuffle->worker->job))
            mr_sender_send_buffers(self, true);
        self->epoch = envelope->hash;
        self->is_past_last_barrier = self->epoch == atomic_load(&self->shuffle->worker->job->epochs.last);
    } else if (!stays && envelope->kind == MR_MESSAGE_ROW) {
        if (self->from)
            number_row(self, &envelope->origin);
        mr_sender_add_row(self, envelope, message.size);
    } else if (!stays && envelope->kind == MR_MESSAGE_STEP_END) {
        mr_sender_end_step(self);
    } else if (!stays && envelope->kind == MR_MESSAGE_PROGRESS && message.size > sizeof *envelope) {
        mr_sender_add_times(self, (mr_bytes){ (const char *)(envelope + 1), message.size - sizeof *envelope });
    } else if (!stays && envelope->kind == MR_MESSAGE_PROGRESS) {
        mr_sender_set_progress(self, (int64_t)envelope->hash);
    }
    return true;
}

/* Every task writes to every other, and a broker's cost is in requests. When requests queue at the broker,
 * sending fewer and larger batches lowers the latency. */
static int64_t send_due_ns(const mr_sender *self)
{
    const mr_shuffle *shuffle = self->shuffle;
    bool is_quiet = shuffle->unacknowledged[0] + shuffle->unacknowledged[1] < LITTLE_IN_FLIGHT;
    int64_t spacing_ns = (self->round_batch_count - LITTLE_IN_FLIGHT) * NS_FOR_EACH_BATCH;
    if (!self->from) /* A forwarder's rows have waited to form a batch already. */
        return self->round_ns + spacing_ns;
    int64_t pause_ns = MR_MAX(PAUSE_FOR_QUEUEING * shuffle->queueing_ns, spacing_ns);
    return self->round_ns + MR_MAX(is_quiet ? 0 : LINGER_NS_MAX, pause_ns);
}

/* Whether the buffers must wait because the last record may have more rows. A receiver that ends its step when it is
 * idle would otherwise end it in the middle of the record. */
static bool awaits_rest_of_record(const mr_sender *self, bool is_blocked)
{
    mr_steps steps = self->repartition_topic->stage->heads[0]->steps;
    if (!mr_sender_writes_to_itself(self) && (!self->has_buffered || steps == MR_STEPS_NONE || steps == MR_STEPS_EACH))
        return false;
    return self->from ? is_blocked || self->from->is_within_slice : mr_input_gate_is_forwarding(self->input_gate);
}

void mr_sender_poll(mr_sender *self)
{
    mr_shuffle *shuffle = self->shuffle;
    mr_bytes message;
    bool is_blocked = false;
    while (self->ring && mr_ring_peek(self->ring, &message) && !(is_blocked = !mr_sender_take(self, message))) {
        mr_ring_pop(self->ring);
        shuffle->worker->progress++;
    }
    if (self->ring)
        mr_ring_release(self->ring);
    if (awaits_rest_of_record(self, is_blocked))
        return;
    /* Nothing is written before the task's first commit. */
    if (!self->shuffle_edge->uses_topic || !mr_job_is_running(shuffle->worker->job) || has_finished(self))
        return;
    if (!is_blocked)
        mr_sender_update_status(self);
    if (self->has_buffered && self->topic) {
        int64_t due_ns = send_due_ns(self);
        if (shuffle->now_ns >= due_ns)
            mr_sender_send_buffers(self, false);
        else
            mr_worker_wake_at(shuffle->worker, due_ns);
    }
    if ((self->some_are_stale || shuffle->heartbeat_ns) && shuffle->unacknowledged_bytes <= UNACKNOWLEDGED_BYTES_MAX)
        mr_sender_send_status(self);
}

static mr_sender *create(mr_shuffle *shuffle, uint32_t repartition_topic, uint32_t shuffle_edge)
{
    const mr_cluster *cluster = shuffle->task->cluster;
    mr_sender *self = MR_ARENA_NEW(&shuffle->arena, mr_sender);
    self->shuffle = shuffle;
    self->repartition_topic = &cluster->routes->repartition_topics[repartition_topic];
    self->shuffle_edge = &self->repartition_topic->shuffle_edges[shuffle_edge];
    self->input_gate = shuffle->input_gates[repartition_topic];
    self->id = self->shuffle_edge->id;
    self->task_count = cluster->task_count;
    self->index = shuffle->task->hooks.index;
    self->empty_key_owner = mr_empty_key_owner(self->task_count);
    self->buffers = MR_ARENA_ARRAY(&shuffle->arena, mr_sender_buffer, self->task_count);
    self->stepped = MR_ARENA_ARRAY(&shuffle->arena, uint32_t, self->task_count);
    self->watermark_us = self->progress_us = MR_TIME_NONE;
    self->tells_progress = mr_shuffle_edge_tells_progress(&cluster->routes->topology, self->shuffle_edge);
    self->status_version = 1;
    self->some_are_stale = true;
    if (self->shuffle_edge->uses_topic && self->shuffle_edge->delivery_mode != MR_TRANSACTIONAL)
        self->topic = self->repartition_topic->topic;
    return self;
}

mr_sender *mr_sender_create(mr_shuffle *shuffle, uint32_t repartition_topic, uint32_t shuffle_edge)
{
    mr_sender *self = create(shuffle, repartition_topic, shuffle_edge);
    self->ring = *mr_job_ring(shuffle->worker->job, self->shuffle_edge->edge, 0, 0);
    self->from = shuffle->worker->stages[self->shuffle_edge->from->index];
    if (self->topic)
        mr_shuffle_open_topic(shuffle, self->topic);
    const mr_input *input = self->from->plan->input; /* VALUES and range() have none. */
    if (input && self->from->plan->kind == MR_STAGE_SOURCE && self->shuffle_edge->carries_rows)
        self->flags =
            MR_BATCH_FROM_SOURCE | (mr_option_bool(input->table, "failOnDataLoss", true) ? MR_BATCH_MAY_REPEAT : 0);
    if (self->input_gate->edges[shuffle_edge].forwards) {
        self->flags |= MR_BATCH_TO_FORWARD;
        self->empty_key_owner = self->index;
    }
    return self;
}

mr_sender *mr_forwarder_create(mr_shuffle *shuffle, uint32_t repartition_topic, uint32_t shuffle_edge, uint32_t id)
{
    mr_sender *self = create(shuffle, repartition_topic, shuffle_edge);
    self->id = id;
    self->epoch = self->input_gate->epoch;
    MR_ARENA_PUSH(&shuffle->arena, shuffle->senders, shuffle->sender_count, self);
    return self;
}

/* Rows whose repeats a receiver cannot tell go in transactions, and so do all that follow, to keep their order. */
void mr_forwarder_begin_batch(mr_sender *self, const mr_shuffle_batch *batch, bool is_recent)
{
    uint64_t flags = batch->flags & (MR_BATCH_FROM_SOURCE | MR_BATCH_MAY_REPEAT);
    for (uint32_t receiver = 0; flags != self->flags && receiver < self->task_count; receiver++)
        if (self->buffers[receiver].items.size)
            mr_sender_send_buffer(self, receiver);
    self->flags = flags;
    if (!(flags & MR_BATCH_MAY_REPEAT))
        self->topic = NULL;
    self->caught_up_ns = is_recent && batch->flags & MR_BATCH_CAUGHT_UP ? self->shuffle->now_ns : 0;
    self->times.size = 0;
    mr_buf_append(&self->times, batch->times.data, batch->times.size);
}

void mr_sender_destroy(mr_sender *self)
{
    for (uint32_t i = 0; i < self->task_count; i++)
        mr_buf_free(&self->buffers[i].items);
    mr_buf_free(&self->times);
}
