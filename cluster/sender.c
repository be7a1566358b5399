/* The sending end of a shuffle edge: sorts the edge's messages into a buffer for each task, and sends each buffer as a
 * batch. A buffer goes at once when the broker is quick, and grows while it is not. Every batch also carries the
 * sender's status: its watermark, its progress through a backlog, and the highest event times of its inputs. */
#include <stdlib.h>

#include "cluster/bridge.h"
#include "rt/time/watermark.h"

enum {
    BATCH_BYTES = 256 << 10,
    WHOLE_RECORD_BYTES_MAX = 2 << 20, /* A batch to forward grows to this, to keep a record's rows together. */
    WHOLE_STEP_BYTES_MAX = 16 << 20,  /* Any other grows to this. */
    UNACKNOWLEDGED_BYTES_MAX = 8 << 20,
    LITTLE_IN_FLIGHT = 3,
    LINGER_NS_MAX = 2 * 1000 * 1000, /* A distant broker's connection would otherwise stand idle. */
    PAUSE_FOR_QUEUEING = 3,          /* Times the delay that requests meet. */
    NS_FOR_EACH_BATCH = 250 * 1000,  /* Past the first few of a round, so that many tasks do not flood the broker. */
    LOOKS_IN_AN_INTERVAL = 4,
};

typedef struct {
    mr_buf items;
    int64_t watermark_us;          /* The last among its items. */
    const mr_partition *partition; /* Likewise. */
    int64_t offset;                /* Likewise. */
    bool in_step;
    uint64_t status_version; /* Of the status that it was last sent. */
    int64_t sent_ns;
} out_buffer;

typedef struct {
    int64_t watermark_us;
    uint64_t times; /* A sum that changes with any of them. */
    bool is_caught_up;
    int64_t progress_us;
    bool has_ended;
} status;

struct mr_sender {
    mr_bridge *bridge;
    const mr_repartition_topic *repartition_topic;
    const mr_shuffle_edge *shuffle_edge;
    mr_input_gate *input_gate;
    mr_ring *ring;        /* NULL in a forwarder, */
    const mr_stage *from; /* and so is this. */
    const char *topic;    /* Unless it is transactional, or uses none. */
    uint32_t id, task_count, index, empty_key_owner;
    uint64_t flags; /* Those that all its batches have. */
    uint64_t epoch;
    bool is_past_last_barrier, has_ended; /* The second is as of the last barrier. */

    out_buffer *buffers; /* By receiver. */
    uint32_t *stepped;   /* Those that are in a step. */
    uint32_t stepped_count;
    bool has_buffered;
    int64_t handed_ns, handed_count; /* Of the last round of buffers. */
    mr_origin last;                  /* Of the row before. */
    int64_t ordinal;

    int64_t watermark_us, progress_us;
    bool tells_progress;
    status status;
    uint64_t status_version;
    bool some_are_stale;
    int64_t looked_ns;
    mr_buf times;
    int64_t caught_up_ns; /* In a forwarder: when a batch last said that its sender has caught up, or 0. */
};

static bool writes_to_itself(const mr_sender *self)
{
    return self->flags & MR_BATCH_TO_FORWARD;
}

static void add_watermark(const mr_sender *self, out_buffer *to)
{
    if (to->watermark_us != self->watermark_us || !to->items.size)
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_WATERMARK, self->watermark_us });
    to->watermark_us = self->watermark_us;
}

static void add_progress(const mr_sender *self, out_buffer *to)
{
    if (self->tells_progress)
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_PROGRESS, .order_us = self->progress_us });
}

static bool is_caught_up(const mr_sender *self)
{
    const mr_bridge *bridge = self->bridge;
    const mr_routes *routes = bridge->task->cluster->routes;
    if (!self->from) {
        int64_t patience_ns =
            MR_HEARTBEATS_MISSED_MAX * bridge->heartbeat_ns +
            MR_COMMITS_MISSED_MAX * bridge->worker->job->config.settings->checkpoint_interval_us * 1000;
        return self->caught_up_ns && (!bridge->heartbeat_ns || bridge->now_ns - self->caught_up_ns <= patience_ns);
    }
    for (uint32_t i = 0; self->from->plan->kind == MR_STAGE_KEYED && i < routes->repartition_topic_count; i++)
        if (routes->repartition_topics[i].stage == self->shuffle_edge->from)
            return mr_input_gate_is_caught_up(bridge->input_gates[i]);
    return !self->from->in_backlog;
}

/* A tracker with no partition knows only what other tasks have told it, so its times are not sent. */
static bool has_partitions(const mr_sender *self, const mr_tracker *tracker)
{
    return !tracker->is_silent && tracker->node->query == self->repartition_topic->stage->heads[0]->query;
}

static void update_status(mr_sender *self)
{
    status now = { self->watermark_us, 0, is_caught_up(self), self->progress_us, self->has_ended };
    bool minds_idleness = self->bridge->worker->job->config.settings->advance_when_idle_us;
    mr_shuffle_batch_time time;
    for (mr_bytes times = mr_buf_bytes(&self->times); !self->from && mr_shuffle_batch_time_take(&times, &time);)
        now.times += (uint64_t)time.highest_us + (uint64_t)(minds_idleness ? time.last_record_us : 0);
    for (uint32_t i = 0; self->from && i < self->from->tracker_count; i++) {
        const mr_tracker *tracker = &self->from->trackers[i];
        if (has_partitions(self, tracker))
            now.times +=
                (uint64_t)tracker->input->highest_us + (uint64_t)(minds_idleness ? tracker->input->last_record_us : 0);
    }
    if (now.watermark_us == self->status.watermark_us && now.times == self->status.times &&
        now.is_caught_up == self->status.is_caught_up && now.progress_us == self->status.progress_us &&
        now.has_ended == self->status.has_ended)
        return;
    self->status = now;
    self->status_version++;
    self->some_are_stale = true;
}

static mr_shuffle_batch batch_of(mr_sender *self, const out_buffer *from)
{
    mr_shuffle_batch batch = { self->flags | (self->status.is_caught_up ? MR_BATCH_CAUGHT_UP : 0), self->id,
                               self->index, self->bridge->task->term, .items = mr_buf_bytes(&from->items) };
    batch.flags |= self->has_ended ? MR_BATCH_ENDED : 0;
    if (self->from)
        self->times.size = 0;
    for (uint32_t i = 0; self->from && i < self->from->tracker_count; i++) {
        const mr_tracker *tracker = &self->from->trackers[i];
        if (has_partitions(self, tracker))
            mr_shuffle_batch_time_append(
                &self->times, (mr_shuffle_batch_time){ self->bridge->time_ids[tracker->node->id],
                                                       tracker->input->highest_us, tracker->input->last_record_us });
    }
    batch.times = mr_buf_bytes(&self->times);
    return batch;
}

static void send_buffer(mr_sender *self, uint32_t receiver)
{
    mr_bridge *bridge = self->bridge;
    out_buffer *from = &self->buffers[receiver];
    bool may_have_rows = from->items.size > 0;
    add_watermark(self, from);
    add_progress(self, from);
    mr_shuffle_batch batch = batch_of(self, from);
    for (size_t port = 0; may_have_rows && port < MR_COUNT(batch.columns); port++)
        batch.columns[port] = mr_bytes_of(self->repartition_topic->columns[port]);
    mr_shuffle_batch_write(&bridge->scratch, &batch);
    from->items.size = 0;
    if (self->topic) {
        mr_bridge_produce(bridge, self->topic, receiver, mr_buf_bytes(&bridge->scratch), self->epoch + 1);
    } else {
        mr_txn_rows_append(&from->items, &(mr_message){ .value = mr_buf_bytes(&bridge->scratch),
                                                        .topic = mr_bytes_of(self->repartition_topic->topic),
                                                        .partition = (int32_t)receiver,
                                                        .timestamp_type = -1 });
        mr_held_add(&bridge->task->output.held[0], self->epoch + 1, mr_buf_bytes(&from->items));
    }
    if (from->items.capacity > 4 * BATCH_BYTES)
        mr_buf_free(&from->items);
    *from = (out_buffer){ .items = from->items,
                          .in_step = from->in_step,
                          .status_version = self->status_version,
                          .sent_ns = bridge->now_ns };
    from->items.size = 0;
}

static void add_origin(mr_sender *self, out_buffer *to, const mr_partition *partition)
{
    mr_buf *name = &self->bridge->scratch;
    name->size = 0;
    if (partition) {
        mr_buf_text(name, partition->table->name);
        mr_buf_byte(name, '\t');
        mr_buf_text(name, partition->label);
    }
    mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_ORIGIN, .origin = mr_buf_bytes(name) });
    to->partition = partition;
}

static void number_row(mr_sender *self, const mr_origin *origin)
{
    bool same_record = origin->partition == self->last.partition && origin->offset == self->last.offset;
    self->ordinal = same_record ? self->ordinal + 1 : 0;
    self->last = *origin;
}

/* Whether a full buffer may go before this row. The receiver may emit between any two batches, so a record's rows stay
 * together. If they are to be forwarded and fit no batch, the sender becomes transactional. */
static bool may_split(mr_sender *self, const out_buffer *to, const mr_origin *origin, size_t size)
{
    bool is_same_record = origin->partition && to->partition == origin->partition && to->offset == origin->offset;
    if (!writes_to_itself(self))
        return size > WHOLE_STEP_BYTES_MAX || !(to->in_step || is_same_record);
    if (!self->ordinal)
        return true;
    if (size > WHOLE_RECORD_BYTES_MAX)
        self->topic = NULL;
    return !self->topic;
}

static void add_row(mr_sender *self, const mr_envelope *envelope, size_t size)
{
    const mr_origin *origin = &envelope->origin;
    uint32_t receiver =
        writes_to_itself(self) ? self->index : mr_key_group_owner(mr_key_group(envelope->hash), self->task_count);
    out_buffer *to = &self->buffers[receiver];
    if (to->items.size && to->items.size + size > BATCH_BYTES && may_split(self, to, origin, to->items.size + size))
        send_buffer(self, receiver);
    add_watermark(self, to);
    if (to->partition != origin->partition)
        add_origin(self, to, origin->partition);
    to->offset = origin->offset;
    mr_item_append_order(&to->items, origin);
    const char *key = (const char *)(envelope + 1);
    mr_item_append(&to->items,
                   &(mr_shuffle_item){ MR_ITEM_ROW,
                                       .port = envelope->port,
                                       origin->offset,
                                       self->ordinal,
                                       origin->arrival_us,
                                       origin->sent_us,
                                       origin->front_us,
                                       { key, envelope->key_size },
                                       { key + envelope->key_size, size - sizeof *envelope - envelope->key_size } });
    self->has_buffered = true;
    if (self->repartition_topic->stage->heads[0]->steps == MR_STEPS_EACH && !to->in_step) {
        to->in_step = true;
        self->stepped[self->stepped_count++] = receiver;
    }
}

static void end_step(mr_sender *self)
{
    if (self->repartition_topic->stage->heads[0]->steps == MR_STEPS_ALWAYS)
        self->stepped[self->stepped_count++] = self->empty_key_owner;
    while (self->stepped_count) {
        out_buffer *to = &self->buffers[self->stepped[--self->stepped_count]];
        add_watermark(self, to);
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_STEP_END });
        to->in_step = false;
        self->has_buffered = true;
    }
}

static void add_times(mr_sender *self, mr_bytes times)
{
    for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
        out_buffer *to = &self->buffers[receiver];
        if (writes_to_itself(self) && receiver != self->index)
            continue;
        if (to->items.size > BATCH_BYTES && !to->in_step)
            send_buffer(self, receiver);
        add_watermark(self, to);
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_TIMES, .times = times });
    }
    self->has_buffered = true;
}

static bool is_stale(const mr_sender *self, uint32_t receiver)
{
    const mr_bridge *bridge = self->bridge;
    const out_buffer *to = &self->buffers[receiver];
    if (self->shuffle_edge->delivery_mode == MR_IN_PLACE)
        return to->status_version != self->status_version && receiver != self->index;
    if (writes_to_itself(self) && receiver != self->index)
        return false;
    return to->status_version != self->status_version || (bridge->heartbeat_ns && self->shuffle_edge->carries_rows &&
                                                          bridge->now_ns - to->sent_ns >= bridge->heartbeat_ns);
}

/* A step's rows travel together if they can, so that the receiver ends it once. */
static void send_buffers(mr_sender *self, bool at_barrier)
{
    self->has_buffered = false;
    self->handed_ns = self->bridge->now_ns;
    self->handed_count = 0;
    for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
        const out_buffer *from = &self->buffers[receiver];
        self->handed_count += from->items.size > 0;
        if (from->in_step && !at_barrier)
            self->has_buffered = true;
        else if (from->items.size || (at_barrier && !self->topic && is_stale(self, receiver)))
            send_buffer(self, receiver);
    }
}

static void send_status(mr_sender *self)
{
    mr_bridge *bridge = self->bridge;
    int64_t look_ns = bridge->status_interval_ns / LOOKS_IN_AN_INTERVAL;
    if (bridge->now_ns >= self->looked_ns + look_ns) {
        self->looked_ns = bridge->now_ns;
        self->some_are_stale = false;
        for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
            if (!is_stale(self, receiver))
                continue;
            if (!self->topic)
                bridge->worker->changed = true; /* This asks for a commit, whose barrier sends the status. */
            else if (!self->buffers[receiver].in_step &&
                     bridge->now_ns - self->buffers[receiver].sent_ns >= bridge->status_interval_ns)
                send_buffer(self, receiver);
            else
                self->some_are_stale = true;
        }
    }
    if (self->some_are_stale || bridge->heartbeat_ns)
        mr_worker_wake_at(bridge->worker, self->looked_ns + (self->some_are_stale ? look_ns : bridge->heartbeat_ns));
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
    if (!stays && self->topic && self->bridge->unacknowledged_bytes > UNACKNOWLEDGED_BYTES_MAX)
        return false;
    self->watermark_us = envelope->watermark_us;
    if (envelope->kind == MR_MESSAGE_BARRIER) {
        self->has_ended = self->from && mr_task_stage_has_ended(self->bridge->task, self->from);
        update_status(self);
        if (!stays && mr_job_is_running(self->bridge->worker->job))
            send_buffers(self, true);
        self->epoch = envelope->hash;
        self->is_past_last_barrier = self->epoch == atomic_load(&self->bridge->worker->job->epochs.last);
    } else if (!stays && envelope->kind == MR_MESSAGE_ROW) {
        if (self->from)
            number_row(self, &envelope->origin);
        add_row(self, envelope, message.size);
    } else if (!stays && envelope->kind == MR_MESSAGE_STEP_END) {
        end_step(self);
    } else if (!stays && envelope->kind == MR_MESSAGE_PROGRESS && message.size > sizeof *envelope) {
        add_times(self, (mr_bytes){ (const char *)(envelope + 1), message.size - sizeof *envelope });
    } else if (!stays && envelope->kind == MR_MESSAGE_PROGRESS) {
        bool goes_back = (int64_t)envelope->hash < self->progress_us;
        self->progress_us = (int64_t)envelope->hash;
        for (uint32_t receiver = 0; goes_back && receiver < self->task_count; receiver++)
            if (!writes_to_itself(self) || receiver == self->index)
                add_progress(self, &self->buffers[receiver]);
        self->has_buffered |= goes_back;
    }
    return true;
}

/* Every task writes to every other, and a broker's cost is in requests. When requests queue at the broker,
 * sending fewer and larger batches lowers the latency. */
static int64_t send_due_ns(const mr_sender *self)
{
    const mr_bridge *bridge = self->bridge;
    bool is_quiet = bridge->unacknowledged[0] + bridge->unacknowledged[1] < LITTLE_IN_FLIGHT;
    int64_t spacing_ns = (self->handed_count - LITTLE_IN_FLIGHT) * NS_FOR_EACH_BATCH;
    if (!self->from) /* A forwarder's rows have waited to form a batch already. */
        return self->handed_ns + spacing_ns;
    int64_t pause_ns = MR_MAX(PAUSE_FOR_QUEUEING * bridge->queueing_ns, spacing_ns);
    return self->handed_ns + MR_MAX(is_quiet ? 0 : LINGER_NS_MAX, pause_ns);
}

/* Whether the last record may have more rows, without which a receiver must not get those that are buffered. One that
 * ends its steps when it is idle would end this one early. */
static bool awaits_rest_of_record(const mr_sender *self, bool is_blocked)
{
    mr_steps steps = self->repartition_topic->stage->heads[0]->steps;
    if (!writes_to_itself(self) && (!self->has_buffered || steps == MR_STEPS_NONE || steps == MR_STEPS_EACH))
        return false;
    return self->from ? is_blocked || self->from->is_within_slice : mr_input_gate_is_forwarding(self->input_gate);
}

void mr_sender_poll(mr_sender *self)
{
    mr_bridge *bridge = self->bridge;
    mr_bytes message;
    bool is_blocked = false;
    while (self->ring && mr_ring_peek(self->ring, &message) && !(is_blocked = !mr_sender_take(self, message))) {
        mr_ring_pop(self->ring);
        bridge->worker->progress++;
    }
    if (self->ring)
        mr_ring_release(self->ring);
    if (awaits_rest_of_record(self, is_blocked))
        return;
    /* Nothing is written before the task's first commit. */
    if (!self->shuffle_edge->uses_topic || !mr_job_is_running(bridge->worker->job) || has_finished(self))
        return;
    if (!is_blocked)
        update_status(self);
    if (self->has_buffered && self->topic) {
        int64_t due_ns = send_due_ns(self);
        if (bridge->now_ns >= due_ns)
            send_buffers(self, false);
        else
            mr_worker_wake_at(bridge->worker, due_ns);
    }
    if ((self->some_are_stale || bridge->heartbeat_ns) && bridge->unacknowledged_bytes <= UNACKNOWLEDGED_BYTES_MAX)
        send_status(self);
}

uint64_t mr_sender_epoch(const mr_sender *self)
{
    return self->epoch;
}

static mr_sender *create(mr_bridge *bridge, uint32_t repartition_topic, uint32_t shuffle_edge)
{
    const mr_cluster *cluster = bridge->task->cluster;
    mr_sender *self = MR_ARENA_NEW(&bridge->arena, mr_sender);
    self->bridge = bridge;
    self->repartition_topic = &cluster->routes->repartition_topics[repartition_topic];
    self->shuffle_edge = &self->repartition_topic->shuffle_edges[shuffle_edge];
    self->input_gate = bridge->input_gates[repartition_topic];
    self->id = self->shuffle_edge->id;
    self->task_count = cluster->task_count;
    self->index = bridge->task->hooks.index;
    self->empty_key_owner = mr_empty_key_owner(self->task_count);
    self->buffers = MR_ARENA_ARRAY(&bridge->arena, out_buffer, self->task_count);
    self->stepped = MR_ARENA_ARRAY(&bridge->arena, uint32_t, self->task_count);
    self->watermark_us = self->progress_us = MR_TIME_NONE;
    self->tells_progress = mr_shuffle_edge_tells_progress(&cluster->routes->topology, self->shuffle_edge);
    self->status_version = 1;
    self->some_are_stale = true;
    if (self->shuffle_edge->uses_topic && self->shuffle_edge->delivery_mode != MR_TRANSACTIONAL)
        self->topic = self->repartition_topic->topic;
    return self;
}

mr_sender *mr_sender_create(mr_bridge *bridge, uint32_t repartition_topic, uint32_t shuffle_edge)
{
    mr_sender *self = create(bridge, repartition_topic, shuffle_edge);
    self->ring = *mr_job_ring(bridge->worker->job, self->shuffle_edge->edge, 0, 0);
    self->from = bridge->worker->stages[self->shuffle_edge->from->index];
    if (self->topic)
        mr_bridge_open_topic(bridge, self->topic);
    const mr_input *input = self->from->plan->input; /* VALUES and range() have none. */
    if (input && self->from->plan->kind == MR_STAGE_SOURCE && self->shuffle_edge->carries_rows)
        self->flags =
            MR_BATCH_FROM_SOURCE | (mr_option_bool(input->table, "failOnDataLoss", true) ? MR_BATCH_MAY_REPEAT : 0);
    if (mr_input_gate_forwards(self->input_gate, shuffle_edge)) {
        self->flags |= MR_BATCH_TO_FORWARD;
        self->empty_key_owner = self->index;
    }
    return self;
}

mr_sender *mr_forwarder_create(mr_bridge *bridge, uint32_t repartition_topic, uint32_t shuffle_edge, uint32_t id)
{
    mr_sender *self = create(bridge, repartition_topic, shuffle_edge);
    self->id = id;
    self->epoch = mr_input_gate_epoch(self->input_gate);
    MR_ARENA_PUSH(&bridge->arena, bridge->senders, bridge->sender_count, self);
    return self;
}

void mr_forwarder_set_ordinal(mr_sender *self, int64_t ordinal)
{
    self->ordinal = ordinal;
}

/* Rows whose repeats a receiver cannot tell go in transactions, and so do all that follow, to keep their order. */
void mr_forwarder_begin_batch(mr_sender *self, const mr_shuffle_batch *batch, bool is_recent)
{
    uint64_t flags = batch->flags & (MR_BATCH_FROM_SOURCE | MR_BATCH_MAY_REPEAT);
    for (uint32_t receiver = 0; flags != self->flags && receiver < self->task_count; receiver++)
        if (self->buffers[receiver].items.size)
            send_buffer(self, receiver);
    self->flags = flags;
    if (!(flags & MR_BATCH_MAY_REPEAT))
        self->topic = NULL;
    self->caught_up_ns = is_recent && batch->flags & MR_BATCH_CAUGHT_UP ? self->bridge->now_ns : 0;
    self->times.size = 0;
    mr_buf_append(&self->times, batch->times.data, batch->times.size);
}

void mr_sender_destroy(mr_sender *self)
{
    for (uint32_t i = 0; i < self->task_count; i++)
        mr_buf_free(&self->buffers[i].items);
    mr_buf_free(&self->times);
}
