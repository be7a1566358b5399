/* Turns a batch back into messages, for the keyed stage or a forwarder, and skips the rows that have come before. */
#include "cluster/input_gate/gate.h"
#include "cluster/sender/sender.h"
#include "rt/changes/change.h"
#include "rt/rejects/bad_rows.h"

static bool forward(const mr_gate_forwarder *to, mr_envelope *envelope, size_t size)
{
    envelope->watermark_us = to->watermark_us;
    return mr_sender_take(to->sender, (mr_bytes){ (const char *)envelope, size });
}

bool mr_gate_forward_control(const mr_gate_forwarder *to, mr_message_kind kind, uint64_t number)
{
    return forward(to, &(mr_envelope){ .kind = kind, .hash = number }, offsetof(mr_envelope, origin));
}

static bool deliver_message(mr_input_gate *self)
{
    mr_envelope *envelope = (mr_envelope *)self->message.data;
    return self->forwarder ? forward(self->forwarder, envelope, self->message.size)
                           : mr_gate_push(self, self->into, envelope, self->message.size);
}

/* Whether the row has come before. A record to forward may give other rows when it is replayed, and more of them. So
 * once a replay's first row is seen, no further row of that record is taken. */
static bool skip_repeat(const mr_input_gate *self, const mr_shuffle_item *item)
{
    mr_known_origin *origin = self->origin;
    if (!self->forwarder)
        return item->offset < origin->offset || (item->offset == origin->offset && item->ordinal <= origin->ordinal);
    if (item->ordinal)
        return item->offset != origin->offset || item->ordinal - 1 != origin->ordinal;
    if (item->offset == origin->offset)
        origin->ordinal = INT64_MAX;
    return item->offset <= origin->offset;
}

static bool take_row(mr_input_gate *self, const mr_shuffle_item *item)
{
    mr_known_origin *origin = self->origin;
    bool is_numbered = origin && self->batch.flags & MR_BATCH_MAY_REPEAT;
    if (is_numbered && skip_repeat(self, item))
        return true;
    mr_buf *message = &self->message;
    message->size = 0;
    mr_envelope envelope = { MR_MESSAGE_ROW,
                             item->port,
                             item->key.size,
                             .hash = mr_key_of(item->key).hash,
                             { origin ? &origin->partition : NULL, item->offset, item->arrival_us, item->sent_us,
                               item->front_us } };
    mr_item_read_order(&self->order, &envelope.origin);
    mr_buf_append(message, &envelope, sizeof envelope);
    mr_buf_append(message, item->key.data, item->key.size);
    if (MR_UNLIKELY(self->maps[item->port & MR_PORT_INPUT])) {
        mr_column_map_repack(self->maps[item->port & MR_PORT_INPUT], item->row, message, &self->scratch);
        mr_arena_reset(&self->scratch);
    } else {
        mr_buf_append(message, item->row.data, item->row.size);
    }
    if (!deliver_message(self))
        return false;
    if (is_numbered) {
        origin->offset = item->offset;
        origin->ordinal = item->ordinal;
    }
    return true;
}

/* False if there is no room. The times go in a progress message, which repeats the last progress. */
static bool take_times(mr_input_gate *self, mr_bytes times)
{
    mr_buf *message = &self->message;
    message->size = 0;
    mr_envelope envelope = { MR_MESSAGE_PROGRESS, .hash = (uint64_t)self->into->pushed_progress_us };
    mr_buf_append(message, &envelope, sizeof envelope);
    mr_buf_append(message, times.data, times.size);
    return deliver_message(self);
}

/* The id under which the batch's origins are remembered. */
static uint32_t origins_id_of(const mr_input_gate *self)
{
    return self->forwarder ? ~(uint32_t)self->batch.shuffle_edge : (uint32_t)self->batch.shuffle_edge;
}

/* False if there is no room. */
static bool take_item(mr_input_gate *self, const mr_shuffle_item *item)
{
    switch (item->kind) {
    case MR_ITEM_WATERMARK:
        if (!self->is_unknown_edge)
            mr_gate_note_watermark(self, self->into, self->batch.sender, item->watermark_us);
        return true;
    case MR_ITEM_ORIGIN:
        self->origin = item->origin.size ? mr_origins_find(&self->origins, origins_id_of(self), item->origin) : NULL;
        return true;
    case MR_ITEM_PROGRESS:
        if (self->is_unknown_edge || !self->into->takes_progress)
            return true;
        self->into->channels[self->batch.sender].progress_us = item->order_us;
        return mr_gate_push_progress(self, self->into);
    case MR_ITEM_TIMES:
        return !self->into->takes_progress || take_times(self, item->times);
    case MR_ITEM_ORDER:
        self->order = *item;
        return true;
    case MR_ITEM_ROW:
        return !mr_takes_port(self->repartition_topic->stage->heads[0], (uint64_t)item->port) || take_row(self, item);
    default:
        return mr_gate_push_control(self, self->into, MR_MESSAGE_STEP_END, 0);
    }
}

/* False if the forwarder must wait. */
static bool forward_item(mr_input_gate *self, const mr_shuffle_item *item)
{
    switch (item->kind) {
    case MR_ITEM_WATERMARK:
        self->forwarder->watermark_us = item->watermark_us;
        return mr_gate_forward_control(self->forwarder, MR_MESSAGE_WATERMARK, 0);
    case MR_ITEM_PROGRESS:
        return mr_gate_forward_control(self->forwarder, MR_MESSAGE_PROGRESS, (uint64_t)item->order_us);
    case MR_ITEM_STEP_END:
        return mr_gate_forward_control(self->forwarder, MR_MESSAGE_STEP_END, 0);
    case MR_ITEM_ROW:
        self->forwarder->sender->ordinal = item->ordinal;
        return take_row(self, item);
    default:
        return take_item(self, item);
    }
}

bool mr_gate_finish_batch(mr_input_gate *self)
{
    mr_shuffle_item item;
    for (mr_bytes rest = self->batch.items; mr_item_take(&rest, &item); self->batch.items = rest) {
        if (!(self->forwarder ? forward_item(self, &item) : take_item(self, &item)))
            return false;
        if (item.kind == MR_ITEM_ROW)
            self->order.order_us = self->order.order_flags = 0;
    }
    self->batch.items.size = 0;
    return true;
}

static void raise_time(_Atomic int64_t *time_us, int64_t to_us)
{
    if (to_us > atomic_load(time_us))
        atomic_store(time_us, to_us);
}

/* Other tasks' highest event times let this task's idle partitions advance. */
static void note_times(mr_input_gate *self)
{
    const mr_graph *graph = self->job->topology.graph;
    for (mr_shuffle_batch_time time; mr_shuffle_batch_time_take(&self->batch.times, &time);) {
        for (uint32_t id = 0; id < graph->node_count; id++) {
            if (self->shuffle->time_ids[id] != time.id)
                continue;
            raise_time(&self->job->input_times[id].highest_us, time.highest_us);
            raise_time(&self->job->input_times[id].last_record_us, time.last_record_us);
        }
    }
}

static void describe_record(const mr_input_gate *self, mr_fault fault, const char *problem, mr_error *err)
{
    mr_error_set(err, fault, MR_NO_SPAN, "the record at topic %s, partition %u, offset %" PRId64 " %s",
                 self->tail.topic, self->index, self->tail.record.offset, problem);
}

static bool choose_map(mr_input_gate *self, uint32_t port)
{
    mr_bytes sent = self->batch.columns[port];
    const mr_node *keyed = self->repartition_topic->stage->heads[0];
    self->maps[port] = NULL;
    if (!sent.size || port >= keyed->input_count ||
        mr_bytes_equal(sent, mr_bytes_of(self->repartition_topic->columns[port])))
        return true;
    for (uint32_t i = 0; i < self->known_map_counts[port]; i++)
        if (mr_bytes_equal(sent, mr_bytes_of(self->known_maps[port][i]->sent)))
            return (self->maps[port] = self->known_maps[port][i]) != NULL;
    mr_arena *arena = &self->shuffle->arena;
    mr_column_map *map = MR_ARENA_NEW(arena, mr_column_map);
    MR_ARENA_PUSH(arena, self->known_maps[port], self->known_map_counts[port], map);
    self->maps[port] = map;
    return mr_column_map_init(map, sent, self->repartition_topic->columns[port], keyed->inputs[port]->schema, arena);
}

static void choose_edge(mr_input_gate *self)
{
    self->into = self->edges;
    for (uint32_t i = 0; i < self->repartition_topic->shuffle_edge_count; i++)
        if (self->edges[i].shuffle_edge->id == self->batch.shuffle_edge)
            self->into = &self->edges[i];
    self->is_unknown_edge = self->into->shuffle_edge->id != self->batch.shuffle_edge;
}

/* A sender with failOnDataLoss off may go back in its offsets. Its remembered offsets are dropped, or new rows would
 * later be taken for repeats. */
static void review_numbering(mr_input_gate *self)
{
    const mr_shuffle_batch *batch = &self->batch;
    mr_gate_channel *from = &self->into->channels[batch->sender];
    bool is_unnumbered = (batch->flags & (MR_BATCH_FROM_SOURCE | MR_BATCH_MAY_REPEAT)) == MR_BATCH_FROM_SOURCE;
    if (is_unnumbered && !from->is_unnumbered)
        mr_origins_forget(&self->origins, (uint32_t)batch->shuffle_edge, (uint32_t)batch->sender, self->task_count);
    from->is_unnumbered = is_unnumbered;
}

static void begin_forwarding(mr_input_gate *self)
{
    mr_shuffle *shuffle = self->shuffle;
    const mr_shuffle_batch *batch = &self->batch;
    uint32_t id = (uint32_t)batch->shuffle_edge, at = 0;
    while (at < self->forwarder_count && self->forwarders[at].shuffle_edge_id != id)
        at++;
    if (at == self->forwarder_count) {
        uint32_t topic = (uint32_t)(self->repartition_topic - shuffle->task->cluster->routes->repartition_topics);
        mr_gate_forwarder added = { id, mr_forwarder_create(shuffle, topic, (uint32_t)(self->into - self->edges), id),
                                    MR_TIME_NONE };
        MR_ARENA_PUSH(&shuffle->arena, self->forwarders, self->forwarder_count, added);
    }
    self->forwarder = &self->forwarders[at];
    if (!(batch->flags & MR_BATCH_MAY_REPEAT))
        mr_origins_forget(&self->origins, origins_id_of(self), self->index, self->task_count);
    mr_forwarder_begin_batch(self->forwarder->sender, batch, self->tail.record.offset >= self->first_new_offset);
}

void mr_gate_begin_batch(mr_input_gate *self)
{
    const mr_consumer_record *record = &self->tail.record;
    mr_bytes value = record->value;
    mr_shuffle_batch *batch = &self->batch;
    mr_shuffle_batch_verdict verdict = mr_shuffle_batch_read(value, batch);
    if (verdict == MR_BATCH_FOREIGN || (verdict == MR_BATCH_OK && batch->sender >= self->task_count)) {
        mr_error why;
        describe_record(self, MR_FAULT_RECORD, "was not written by this cluster", &why);
        mr_worker_reject(self->shuffle->worker, self->tail.topic, value, &why);
        batch->items.size = 0;
        return;
    }
    if (verdict == MR_BATCH_NEWER || !choose_map(self, 0) || !choose_map(self, 1)) {
        describe_record(self, MR_FAULT_EXTERNAL, "was written by a newer millrace", &self->shuffle->failure);
        batch->items.size = 0;
        return;
    }
    self->origin = NULL;
    self->forwarder = NULL;
    choose_edge(self);
    if (batch->flags & MR_BATCH_TO_FORWARD) {
        begin_forwarding(self);
        return;
    }
    if (!self->is_unknown_edge) {
        review_numbering(self);
        self->into->channels[batch->sender].has_ended = batch->flags & MR_BATCH_ENDED;
    }
    note_times(self);
    if (!self->is_unknown_edge && record->offset >= self->first_new_offset)
        self->into->channels[batch->sender].caught_up_ns =
            batch->flags & MR_BATCH_CAUGHT_UP ? self->shuffle->now_ns : 0;
}
