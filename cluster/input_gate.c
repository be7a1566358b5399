/* The receiving end of a repartition topic: turns this task's partition of its topic back into messages. Each sender of
 * each shuffle edge has a channel, and a shuffle edge's watermark is the least of its channels'.
 *
 * Its metadata entries are "position", "watermark EDGE SENDER", "progress EDGE SENDER", "ended EDGE SENDER",
 * "forwards EDGE" and those of cluster/origins.h. The origins of batches to forward are kept under the complement of
 * their edge's id. */
#include <stdio.h>

#include "cluster/bridge.h"
#include "cluster/origins.h"
#include "rt/changes/change.h"
#include "rt/exchange/column_map.h"
#include "rt/rejects/bad_rows.h"

enum { BATCHES_IN_A_SLICE = 64 };

typedef struct {
    int64_t watermark_us, progress_us;
    int64_t caught_up_ns; /* When the sender last said that it has caught up, or 0. */
    bool is_unnumbered;   /* Its offsets may go back, as when a topic is made again. */
    bool has_ended;
} channel;

typedef struct {
    const mr_shuffle_edge *shuffle_edge;
    mr_ring *ring;
    channel *channels; /* By sender. */
    int64_t watermark_us, told_us;
    uint64_t epoch;
    bool hears_progress;
    int64_t told_progress_us;
    bool forwards;
} edge_input;

typedef struct {
    uint32_t shuffle_edge_id;
    mr_sender *sender;
    int64_t watermark_us;
} forwarder;

struct mr_input_gate {
    mr_bridge *bridge;
    mr_job *job;
    const mr_repartition_topic *repartition_topic;
    mr_input_gate_progress *progress;
    const char *owner; /* Of its metadata entries. */
    uint32_t task_count, index;
    edge_input *edge_inputs; /* By shuffle edge. */
    forwarder *forwarders;
    uint32_t forwarder_count;
    mr_origins origins;
    mr_kafka_tail tail;
    int64_t first_new_offset; /* What lies before was written before this task started. */
    uint64_t epoch;
    bool is_past_last_barrier, is_caught_up;
    int64_t judged_ns;

    /* The batch under way, until its items are used up. */
    mr_shuffle_batch batch;
    edge_input *into;
    forwarder *forwarder; /* NULL unless it is a batch to forward. */
    bool is_unknown_edge; /* Its shuffle edge is one that only another version of the pipeline has. */
    mr_known_origin *origin;
    mr_shuffle_item order;        /* Of the next row. */
    const mr_column_map *maps[2]; /* By port. NULL if the sender's columns are ours. */
    mr_column_map **known_maps[2];
    uint32_t known_map_counts[2];
    mr_buf message;
    mr_arena scratch;
};

static void find_watermark(const mr_input_gate *self, edge_input *at)
{
    at->watermark_us = MR_TIME_END;
    for (uint32_t i = 0; i < self->task_count; i++)
        at->watermark_us = MR_MIN(at->watermark_us, at->channels[i].watermark_us);
}

/* A restarted sender's lower watermark is ignored. Only an idle channel (MR_TIME_ANY) may go back, when its task gains
 * a partition. */
static void hear_watermark(const mr_input_gate *self, edge_input *at, uint64_t sender, int64_t watermark_us)
{
    int64_t before_us = at->channels[sender].watermark_us;
    if (watermark_us == before_us || (watermark_us < before_us && before_us != MR_TIME_ANY))
        return;
    at->channels[sender].watermark_us = watermark_us;
    if (before_us == at->watermark_us || watermark_us < before_us)
        find_watermark(self, at);
}

static bool push(mr_input_gate *self, edge_input *at, mr_envelope *envelope, size_t size)
{
    envelope->watermark_us = at->watermark_us;
    if (!mr_ring_push(at->ring, (mr_bytes){ (const char *)envelope, size }))
        return false;
    at->told_us = at->watermark_us;
    self->bridge->worker->progress++;
    return true;
}

static bool push_control(mr_input_gate *self, edge_input *at, mr_message_kind kind, uint64_t epoch)
{
    return push(self, at, &(mr_envelope){ .kind = kind, .hash = epoch }, offsetof(mr_envelope, origin));
}

/* False if there is no room. */
static bool tell_progress(mr_input_gate *self, edge_input *at)
{
    int64_t progress_us = MR_TIME_END;
    for (uint32_t i = 0; i < self->task_count; i++)
        progress_us = MR_MIN(progress_us, at->channels[i].progress_us);
    if (progress_us != at->told_progress_us && !push_control(self, at, MR_MESSAGE_PROGRESS, (uint64_t)progress_us))
        return false;
    at->told_progress_us = progress_us;
    return true;
}

bool mr_input_gate_take_local(mr_input_gate *self, uint32_t shuffle_edge, mr_bytes message)
{
    edge_input *at = &self->edge_inputs[shuffle_edge];
    mr_envelope *envelope = (mr_envelope *)message.data;
    int64_t own_us = envelope->watermark_us;
    hear_watermark(self, at, self->index, own_us);
    bool taken = push(self, at, envelope, message.size);
    envelope->watermark_us = own_us;
    return taken;
}

static bool forward(const forwarder *to, mr_envelope *envelope, size_t size)
{
    envelope->watermark_us = to->watermark_us;
    return mr_sender_take(to->sender, (mr_bytes){ (const char *)envelope, size });
}

static bool forward_control(const forwarder *to, mr_message_kind kind, uint64_t number)
{
    return forward(to, &(mr_envelope){ .kind = kind, .hash = number }, offsetof(mr_envelope, origin));
}

static bool deliver_message(mr_input_gate *self)
{
    mr_envelope *envelope = (mr_envelope *)self->message.data;
    return self->forwarder ? forward(self->forwarder, envelope, self->message.size)
                           : push(self, self->into, envelope, self->message.size);
}

/* A replay of a record to forward may have other rows, and more of them. So its first row ends the record. */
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

/* False if there is no room. The message repeats the progress. */
static bool take_times(mr_input_gate *self, mr_bytes times)
{
    mr_buf *message = &self->message;
    message->size = 0;
    mr_envelope envelope = { MR_MESSAGE_PROGRESS, .hash = (uint64_t)self->into->told_progress_us };
    mr_buf_append(message, &envelope, sizeof envelope);
    mr_buf_append(message, times.data, times.size);
    return deliver_message(self);
}

static uint32_t numbering_of(const mr_input_gate *self)
{
    return self->forwarder ? ~(uint32_t)self->batch.shuffle_edge : (uint32_t)self->batch.shuffle_edge;
}

/* False if there is no room. */
static bool take_item(mr_input_gate *self, const mr_shuffle_item *item)
{
    switch (item->kind) {
    case MR_ITEM_WATERMARK:
        if (!self->is_unknown_edge)
            hear_watermark(self, self->into, self->batch.sender, item->watermark_us);
        return true;
    case MR_ITEM_ORIGIN:
        self->origin = item->origin.size ? mr_origins_find(&self->origins, numbering_of(self), item->origin) : NULL;
        return true;
    case MR_ITEM_PROGRESS:
        if (self->is_unknown_edge || !self->into->hears_progress)
            return true;
        self->into->channels[self->batch.sender].progress_us = item->order_us;
        return tell_progress(self, self->into);
    case MR_ITEM_TIMES:
        return !self->into->hears_progress || take_times(self, item->times);
    case MR_ITEM_ORDER:
        self->order = *item;
        return true;
    case MR_ITEM_ROW:
        return !mr_takes_port(self->repartition_topic->stage->heads[0], (uint64_t)item->port) || take_row(self, item);
    default:
        return push_control(self, self->into, MR_MESSAGE_STEP_END, 0);
    }
}

/* False if the forwarder must wait. */
static bool forward_item(mr_input_gate *self, const mr_shuffle_item *item)
{
    switch (item->kind) {
    case MR_ITEM_WATERMARK:
        self->forwarder->watermark_us = item->watermark_us;
        return forward_control(self->forwarder, MR_MESSAGE_WATERMARK, 0);
    case MR_ITEM_PROGRESS:
        return forward_control(self->forwarder, MR_MESSAGE_PROGRESS, (uint64_t)item->order_us);
    case MR_ITEM_STEP_END:
        return forward_control(self->forwarder, MR_MESSAGE_STEP_END, 0);
    case MR_ITEM_ROW:
        mr_forwarder_set_ordinal(self->forwarder->sender, item->ordinal);
        return take_row(self, item);
    default:
        return take_item(self, item);
    }
}

static bool finish_batch(mr_input_gate *self)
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
static void hear_times(mr_input_gate *self)
{
    const mr_graph *graph = self->job->topology.graph;
    for (mr_shuffle_batch_time time; mr_shuffle_batch_time_take(&self->batch.times, &time);) {
        for (uint32_t id = 0; id < graph->node_count; id++) {
            if (self->bridge->time_ids[id] != time.id)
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
    mr_arena *arena = &self->bridge->arena;
    mr_column_map *map = MR_ARENA_NEW(arena, mr_column_map);
    MR_ARENA_PUSH(arena, self->known_maps[port], self->known_map_counts[port], map);
    self->maps[port] = map;
    return mr_column_map_init(map, sent, self->repartition_topic->columns[port], keyed->inputs[port]->schema, arena);
}

static void choose_edge_input(mr_input_gate *self)
{
    self->into = self->edge_inputs;
    for (uint32_t i = 0; i < self->repartition_topic->shuffle_edge_count; i++)
        if (self->edge_inputs[i].shuffle_edge->id == self->batch.shuffle_edge)
            self->into = &self->edge_inputs[i];
    self->is_unknown_edge = self->into->shuffle_edge->id != self->batch.shuffle_edge;
}

/* A sender with failOnDataLoss off may go back in its offsets. Its remembered offsets are dropped, or new rows would
 * later be taken for repeats. */
static void review_numbering(mr_input_gate *self)
{
    const mr_shuffle_batch *batch = &self->batch;
    channel *from = &self->into->channels[batch->sender];
    bool is_unnumbered = (batch->flags & (MR_BATCH_FROM_SOURCE | MR_BATCH_MAY_REPEAT)) == MR_BATCH_FROM_SOURCE;
    if (is_unnumbered && !from->is_unnumbered)
        mr_origins_forget(&self->origins, (uint32_t)batch->shuffle_edge, (uint32_t)batch->sender, self->task_count);
    from->is_unnumbered = is_unnumbered;
}

static void begin_forwarding(mr_input_gate *self)
{
    mr_bridge *bridge = self->bridge;
    const mr_shuffle_batch *batch = &self->batch;
    uint32_t id = (uint32_t)batch->shuffle_edge, at = 0;
    while (at < self->forwarder_count && self->forwarders[at].shuffle_edge_id != id)
        at++;
    if (at == self->forwarder_count) {
        uint32_t topic = (uint32_t)(self->repartition_topic - bridge->task->cluster->routes->repartition_topics);
        forwarder added = { id, mr_forwarder_create(bridge, topic, (uint32_t)(self->into - self->edge_inputs), id),
                            MR_TIME_NONE };
        MR_ARENA_PUSH(&bridge->arena, self->forwarders, self->forwarder_count, added);
    }
    self->forwarder = &self->forwarders[at];
    if (!(batch->flags & MR_BATCH_MAY_REPEAT))
        mr_origins_forget(&self->origins, numbering_of(self), self->index, self->task_count);
    mr_forwarder_begin_batch(self->forwarder->sender, batch, self->tail.record.offset >= self->first_new_offset);
}

static void begin_batch(mr_input_gate *self)
{
    const mr_consumer_record *record = &self->tail.record;
    mr_bytes value = record->value;
    mr_shuffle_batch *batch = &self->batch;
    mr_shuffle_batch_verdict verdict = mr_shuffle_batch_read(value, batch);
    if (verdict == MR_BATCH_FOREIGN || (verdict == MR_BATCH_OK && batch->sender >= self->task_count)) {
        mr_error why;
        describe_record(self, MR_FAULT_RECORD, "was not written by this cluster", &why);
        mr_worker_reject(self->bridge->worker, self->tail.topic, value, &why);
        batch->items.size = 0;
        return;
    }
    if (verdict == MR_BATCH_NEWER || !choose_map(self, 0) || !choose_map(self, 1)) {
        describe_record(self, MR_FAULT_EXTERNAL, "was written by a newer millrace", &self->bridge->failure);
        batch->items.size = 0;
        return;
    }
    self->origin = NULL;
    self->forwarder = NULL;
    choose_edge_input(self);
    if (batch->flags & MR_BATCH_TO_FORWARD) {
        begin_forwarding(self);
        return;
    }
    if (!self->is_unknown_edge) {
        review_numbering(self);
        self->into->channels[batch->sender].has_ended = batch->flags & MR_BATCH_ENDED;
    }
    hear_times(self);
    if (!self->is_unknown_edge && record->offset >= self->first_new_offset)
        self->into->channels[batch->sender].caught_up_ns = batch->flags & MR_BATCH_CAUGHT_UP ? self->bridge->now_ns : 0;
}

/* Relaying ends once a batch shows that this task's next owner has caught up with the sources. */
static void look_for_next_owner(mr_input_gate *self)
{
    const uint64_t flags = MR_BATCH_FROM_SOURCE | MR_BATCH_CAUGHT_UP;
    mr_cluster_task *task = self->bridge->task;
    mr_shuffle_batch batch;
    if (mr_shuffle_batch_read(self->tail.record.value, &batch) == MR_BATCH_OK && batch.sender == self->index &&
        batch.term > task->term && (batch.flags & flags) == flags)
        mr_task_ask(task, MR_REQUEST_RELEASE);
}

static const char *forwarding_entry(const mr_shuffle_edge *shuffle_edge, mr_arena *arena)
{
    return mr_arena_format(arena, "forwards %08x", shuffle_edge->id);
}

static void save(mr_input_gate *self)
{
    mr_metadata *metadata = &self->progress->metadata;
    mr_arena_reset(&metadata->arena);
    *metadata = (mr_metadata){ metadata->arena };
    self->progress->has_ended = self->repartition_topic->topic;
    if (!self->repartition_topic->topic)
        return;
    const char *owner = mr_arena_string(&metadata->arena, mr_bytes_of(self->owner));
    self->progress->position = self->tail.position;
    self->progress->lag = mr_kafka_tail_lag(&self->tail);
    mr_metadata_add(metadata, owner, "position", self->tail.position);
    for (const edge_input *at = self->edge_inputs; at < self->edge_inputs + self->repartition_topic->shuffle_edge_count;
         at++) {
        /* The own channel of rows that stay in place may be past the barrier already. */
        for (uint32_t i = 0; at->shuffle_edge->uses_topic && i < self->task_count; i++)
            if (at->channels[i].watermark_us != MR_TIME_NONE &&
                (at->shuffle_edge->delivery_mode != MR_IN_PLACE || i != self->index))
                mr_metadata_add(metadata, owner,
                                mr_arena_format(&metadata->arena, "watermark %08x %u", at->shuffle_edge->id, i),
                                at->channels[i].watermark_us);
        for (uint32_t i = 0; at->shuffle_edge->carries_rows && i < self->task_count; i++) {
            self->progress->has_ended &= at->channels[i].has_ended;
            if (at->channels[i].has_ended)
                mr_metadata_add(metadata, owner,
                                mr_arena_format(&metadata->arena, "ended %08x %u", at->shuffle_edge->id, i), 1);
        }
        if (at->forwards)
            mr_metadata_add(metadata, owner, forwarding_entry(at->shuffle_edge, &metadata->arena), 1);
        for (uint32_t i = 0; at->hears_progress && i < self->task_count; i++)
            mr_metadata_add(metadata, owner,
                            mr_arena_format(&metadata->arena, "progress %08x %u", at->shuffle_edge->id, i),
                            at->channels[i].progress_us);
    }
    mr_origins_save(&self->origins, metadata, owner);
}

/* False while a barrier is due and has no room. The barrier of rows that stay in place comes with them. */
static bool pass_barrier(mr_input_gate *self)
{
    uint64_t epoch = atomic_load(&self->job->epochs.current);
    if (MR_LIKELY(epoch == self->epoch))
        return true;
    for (edge_input *at = self->edge_inputs; at < self->edge_inputs + self->repartition_topic->shuffle_edge_count;
         at++) {
        bool is_ours = at->shuffle_edge->delivery_mode != MR_IN_PLACE && at->shuffle_edge->delivery_mode != MR_SEEDED;
        if (is_ours && at->epoch != epoch && !push_control(self, at, MR_MESSAGE_BARRIER, epoch))
            return false;
        at->epoch = epoch;
    }
    for (const forwarder *at = self->forwarders; at != self->forwarders + self->forwarder_count; at++)
        if (mr_sender_epoch(at->sender) != epoch && !forward_control(at, MR_MESSAGE_BARRIER, epoch))
            return false;
    save(self);
    self->epoch = epoch;
    self->is_past_last_barrier = epoch == atomic_load(&self->job->epochs.last);
    return true;
}

static void read_batches(mr_input_gate *self)
{
    mr_worker *worker = self->bridge->worker;
    for (int i = 0; finish_batch(self) && pass_barrier(self) && i < BATCHES_IN_A_SLICE; i++) {
        if (!self->repartition_topic->topic || !mr_job_is_running(self->job) || worker->pressured ||
            self->bridge->failure.fault)
            return;
        mr_error err;
        mr_read result = mr_kafka_tail_next(&self->tail, &err);
        if (result == MR_READ_FAILED && !self->is_past_last_barrier) {
            self->bridge->failure = err;
            self->bridge->task->outcome.may_start_again =
                self->tail.was_overtaken; /* A real loss shows at the next start. */
        }
        if (result != MR_READ_ROW) {
            mr_worker_wake_at(worker, self->tail.due_ns);
            return;
        }
        mr_worker_did_work(worker);
        if (self->is_past_last_barrier)
            look_for_next_owner(self);
        else
            begin_batch(self);
    }
}

static bool has_heard_from_all(const mr_input_gate *self)
{
    const mr_bridge *bridge = self->bridge;
    for (const edge_input *at = self->edge_inputs; at < self->edge_inputs + self->repartition_topic->shuffle_edge_count;
         at++) {
        int64_t patience_ns = MR_HEARTBEATS_MISSED_MAX * bridge->heartbeat_ns;
        if (at->shuffle_edge->delivery_mode == MR_TRANSACTIONAL)
            patience_ns += MR_COMMITS_MISSED_MAX * self->job->config.settings->checkpoint_interval_us * 1000;
        else if (!at->forwards && !mr_shuffle_edge_is_relayed(at->shuffle_edge))
            continue;
        for (uint32_t i = 0; i < self->task_count; i++)
            if (!at->channels[i].caught_up_ns || bridge->now_ns - at->channels[i].caught_up_ns > patience_ns)
                return false;
    }
    return true;
}

/* While a sender is away or behind, silence proves nothing, so timers on the clock wait as they do in a backlog. */
static void judge_backlog(mr_input_gate *self)
{
    mr_bridge *bridge = self->bridge;
    if (self->is_caught_up && bridge->now_ns < self->judged_ns + bridge->heartbeat_ns)
        return;
    self->judged_ns = bridge->now_ns;
    bool has_rows_to_push = self->batch.items.size > 0;
    if (has_heard_from_all(self) == self->is_caught_up || (has_rows_to_push && !self->is_caught_up))
        return;
    self->is_caught_up = !self->is_caught_up;
    atomic_fetch_add(&self->job->backlogs, self->is_caught_up ? UINT32_MAX : 1);
    bridge->worker->progress++;
}

void mr_input_gate_poll(mr_input_gate *self)
{
    read_batches(self);
    self->job->stages[self->repartition_topic->stage->index].is_within_batch =
        self->batch.items.size && !self->forwarder;
    for (edge_input *at = self->edge_inputs; at < self->edge_inputs + self->repartition_topic->shuffle_edge_count;
         at++) {
        if (at->told_us != at->watermark_us && !self->is_past_last_barrier)
            push_control(self, at, MR_MESSAGE_WATERMARK, 0);
        if (at->hears_progress && !self->is_past_last_barrier)
            tell_progress(self, at);
        mr_ring_publish(at->ring);
    }
    if (self->bridge->heartbeat_ns)
        judge_backlog(self);
}

bool mr_input_gate_forwards(const mr_input_gate *self, uint32_t shuffle_edge)
{
    return self->edge_inputs[shuffle_edge].forwards;
}

bool mr_input_gate_is_forwarding(const mr_input_gate *self)
{
    return self->batch.items.size && self->forwarder;
}

bool mr_input_gate_is_caught_up(const mr_input_gate *self)
{
    return self->is_caught_up;
}

uint64_t mr_input_gate_epoch(const mr_input_gate *self)
{
    return self->epoch;
}

static void restore_channel(mr_input_gate *self, const mr_metadata_entry *entry)
{
    unsigned id, sender;
    bool is_progress = sscanf(entry->name, "progress %x %u", &id, &sender) == 2;
    bool is_end = sscanf(entry->name, "ended %x %u", &id, &sender) == 2;
    if ((!is_progress && !is_end && sscanf(entry->name, "watermark %x %u", &id, &sender) != 2) ||
        sender >= self->task_count)
        return;
    for (edge_input *at = self->edge_inputs; at < self->edge_inputs + self->repartition_topic->shuffle_edge_count; at++)
        if (at->shuffle_edge->id == id && is_progress)
            at->channels[sender].progress_us = entry->value;
        else if (at->shuffle_edge->id == id && is_end)
            at->channels[sender].has_ended = true;
        else if (at->shuffle_edge->id == id && at->shuffle_edge->uses_topic)
            hear_watermark(self, at, sender, entry->value);
}

mr_input_gate *mr_input_gate_create(mr_bridge *bridge, uint32_t repartition_topic)
{
    mr_cluster_task *task = bridge->task;
    mr_input_gate *self = MR_ARENA_NEW(&bridge->arena, mr_input_gate);
    *self = (mr_input_gate){ bridge,
                             bridge->worker->job,
                             &task->cluster->routes->repartition_topics[repartition_topic],
                             &task->input_gates[repartition_topic],
                             .task_count = task->cluster->task_count,
                             task->hooks.index,
                             .is_caught_up = !bridge->heartbeat_ns };
    self->owner = mr_arena_format(&bridge->arena, "exchange:%s", self->repartition_topic->name);
    self->tail = (mr_kafka_tail){ task->kafka.consumer, self->repartition_topic->topic, (int32_t)self->index,
                                  task->cluster->fetching };
    self->edge_inputs = MR_ARENA_ARRAY(&bridge->arena, edge_input, self->repartition_topic->shuffle_edge_count);
    for (uint32_t i = 0; i < self->repartition_topic->shuffle_edge_count; i++) {
        const mr_shuffle_edge *shuffle_edge = &self->repartition_topic->shuffle_edges[i];
        channel *channels = MR_ARENA_ARRAY(&bridge->arena, channel, self->task_count);
        for (uint32_t sender = 0; sender < self->task_count; sender++)
            channels[sender] =
                (channel){ shuffle_edge->uses_topic || sender == self->index ? MR_TIME_NONE : MR_TIME_ANY,
                           MR_TIME_NONE };
        self->edge_inputs[i] = (edge_input){
            shuffle_edge, self->job->arrivals[shuffle_edge->edge],
            channels,     MR_TIME_NONE,
            MR_TIME_NONE, .hears_progress = mr_shuffle_edge_tells_progress(&self->job->topology, shuffle_edge),
            MR_TIME_NONE
        };
        /* An edge that was forwarded stays so after an edit, or its new rows would pass those that wait. */
        self->edge_inputs[i].forwards =
            shuffle_edge->delivery_mode == MR_FORWARDED ||
            (shuffle_edge->carries_rows &&
             mr_metadata_find(self->job->manifest, self->owner, forwarding_entry(shuffle_edge, &bridge->arena)));
    }
    atomic_fetch_add(&self->job->backlogs, !self->is_caught_up);
    return self;
}

bool mr_input_gate_start(mr_input_gate *self, mr_error *err)
{
    if (!self->repartition_topic->topic)
        return true;
    const mr_manifest *manifest = self->job->manifest;
    for (const mr_metadata_entry *entry = manifest->metadata; entry != manifest->metadata + manifest->metadata_count;
         entry++) {
        if (strcmp(entry->owner, self->owner) == 0) {
            restore_channel(self, entry);
            mr_origins_restore(&self->origins, entry);
        }
    }
    const mr_metadata_entry *saved = mr_metadata_find(manifest, self->owner, "position");
    const _Atomic bool *stopping = self->job->config.stopping;
    int64_t position = saved ? saved->value : 0;
    return (saved || mr_kafka_tail_find(&self->tail, MR_KAFKA_EARLIEST, stopping, &position, err)) &&
           (!self->bridge->heartbeat_ns ||
            mr_kafka_tail_find(&self->tail, MR_KAFKA_LATEST, stopping, &self->first_new_offset, err)) &&
           mr_kafka_tail_start(&self->tail, position, self->bridge->worker->loop, err);
}

void mr_input_gate_destroy(mr_input_gate *self)
{
    mr_kafka_tail_stop(&self->tail);
    mr_origins_free(&self->origins);
    mr_buf_free(&self->message);
    mr_arena_free(&self->scratch);
}
