/* A sender's buffers: adding items to them, and sending them as batches. */
#include "cluster/sender/sender.h"

enum {
    BATCH_BYTES = 256 << 10,
    WHOLE_RECORD_BYTES_MAX = 2 << 20, /* A batch to forward grows to this, to keep a record's rows together. */
    WHOLE_STEP_BYTES_MAX = 16 << 20,  /* Any other batch grows to this, to keep a step's rows together. */
    LOOKS_IN_AN_INTERVAL = 4,
};

static void add_watermark(const mr_sender *self, mr_sender_buffer *to)
{
    if (to->watermark_us != self->watermark_us || !to->items.size)
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_WATERMARK, self->watermark_us });
    to->watermark_us = self->watermark_us;
}

static void add_progress(const mr_sender *self, mr_sender_buffer *to)
{
    if (self->tells_progress)
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_PROGRESS, .order_us = self->progress_us });
}

void mr_sender_send_buffer(mr_sender *self, uint32_t receiver)
{
    mr_shuffle *shuffle = self->shuffle;
    mr_sender_buffer *from = &self->buffers[receiver];
    bool may_have_rows = from->items.size > 0;
    add_watermark(self, from);
    add_progress(self, from);
    mr_shuffle_batch batch = mr_sender_batch_of(self, from);
    for (size_t port = 0; may_have_rows && port < MR_COUNT(batch.columns); port++)
        batch.columns[port] = mr_bytes_of(self->repartition_topic->columns[port]);
    mr_shuffle_batch_write(&shuffle->scratch, &batch);
    from->items.size = 0;
    if (self->topic) {
        mr_shuffle_produce(shuffle, self->topic, receiver, mr_buf_bytes(&shuffle->scratch), self->epoch + 1);
    } else {
        mr_txn_rows_append(&from->items, &(mr_message){ .value = mr_buf_bytes(&shuffle->scratch),
                                                        .topic = mr_bytes_of(self->repartition_topic->topic),
                                                        .partition = (int32_t)receiver,
                                                        .timestamp_type = -1 });
        mr_held_add(&shuffle->task->output.held[0], self->epoch + 1, mr_buf_bytes(&from->items));
    }
    if (from->items.capacity > 4 * BATCH_BYTES)
        mr_buf_free(&from->items);
    *from = (mr_sender_buffer){ .items = from->items,
                                .in_step = from->in_step,
                                .status_version = self->status_version,
                                .sent_ns = shuffle->now_ns };
    from->items.size = 0;
}

static void add_origin(mr_sender *self, mr_sender_buffer *to, const mr_partition *partition)
{
    mr_buf *name = &self->shuffle->scratch;
    name->size = 0;
    if (partition) {
        mr_buf_text(name, partition->table->name);
        mr_buf_byte(name, '\t');
        mr_buf_text(name, partition->label);
    }
    mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_ORIGIN, .origin = mr_buf_bytes(name) });
    to->partition = partition;
}

/* Whether a full buffer may go before this row. The receiver may emit between any two batches, so a record's rows stay
 * together. If they are to be forwarded and fit no batch, the sender becomes transactional. */
static bool may_split(mr_sender *self, const mr_sender_buffer *to, const mr_origin *origin, size_t size)
{
    bool is_same_record = origin->partition && to->partition == origin->partition && to->offset == origin->offset;
    if (!mr_sender_writes_to_itself(self))
        return size > WHOLE_STEP_BYTES_MAX || !(to->in_step || is_same_record);
    if (!self->ordinal)
        return true;
    if (size > WHOLE_RECORD_BYTES_MAX)
        self->topic = NULL;
    return !self->topic;
}

void mr_sender_add_row(mr_sender *self, const mr_envelope *envelope, size_t size)
{
    const mr_origin *origin = &envelope->origin;
    uint32_t receiver = mr_sender_writes_to_itself(self)
                            ? self->index
                            : mr_key_group_owner(mr_key_group(envelope->hash), self->task_count);
    mr_sender_buffer *to = &self->buffers[receiver];
    if (to->items.size && to->items.size + size > BATCH_BYTES && may_split(self, to, origin, to->items.size + size))
        mr_sender_send_buffer(self, receiver);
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

void mr_sender_end_step(mr_sender *self)
{
    if (self->repartition_topic->stage->heads[0]->steps == MR_STEPS_ALWAYS)
        self->stepped[self->stepped_count++] = self->empty_key_owner;
    while (self->stepped_count) {
        mr_sender_buffer *to = &self->buffers[self->stepped[--self->stepped_count]];
        add_watermark(self, to);
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_STEP_END });
        to->in_step = false;
        self->has_buffered = true;
    }
}

void mr_sender_add_times(mr_sender *self, mr_bytes times)
{
    for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
        mr_sender_buffer *to = &self->buffers[receiver];
        if (mr_sender_writes_to_itself(self) && receiver != self->index)
            continue;
        if (to->items.size > BATCH_BYTES && !to->in_step)
            mr_sender_send_buffer(self, receiver);
        add_watermark(self, to);
        mr_item_append(&to->items, &(mr_shuffle_item){ MR_ITEM_TIMES, .times = times });
    }
    self->has_buffered = true;
}

/* A step's rows travel together if they can, so that the receiver ends it once. */
void mr_sender_send_buffers(mr_sender *self, bool at_barrier)
{
    self->has_buffered = false;
    self->round_ns = self->shuffle->now_ns;
    self->round_batch_count = 0;
    for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
        const mr_sender_buffer *from = &self->buffers[receiver];
        self->round_batch_count += from->items.size > 0;
        if (from->in_step && !at_barrier)
            self->has_buffered = true;
        else if (from->items.size || (at_barrier && !self->topic && mr_sender_is_stale(self, receiver)))
            mr_sender_send_buffer(self, receiver);
    }
}

void mr_sender_send_status(mr_sender *self)
{
    mr_shuffle *shuffle = self->shuffle;
    int64_t look_ns = shuffle->status_interval_ns / LOOKS_IN_AN_INTERVAL;
    if (shuffle->now_ns >= self->looked_ns + look_ns) {
        self->looked_ns = shuffle->now_ns;
        self->some_are_stale = false;
        for (uint32_t receiver = 0; receiver < self->task_count; receiver++) {
            if (!mr_sender_is_stale(self, receiver))
                continue;
            if (!self->topic)
                shuffle->worker->changed = true; /* This asks for a commit, whose barrier sends the status. */
            else if (!self->buffers[receiver].in_step &&
                     shuffle->now_ns - self->buffers[receiver].sent_ns >= shuffle->status_interval_ns)
                mr_sender_send_buffer(self, receiver);
            else
                self->some_are_stale = true;
        }
    }
    if (self->some_are_stale || shuffle->heartbeat_ns)
        mr_worker_wake_at(shuffle->worker, self->looked_ns + (self->some_are_stale ? look_ns : shuffle->heartbeat_ns));
}

/* Progress goes at the end of each batch. But a receiver must know at which row a backlog begins or ends. */
void mr_sender_set_progress(mr_sender *self, int64_t progress_us)
{
    bool is_boundary =
        progress_us < self->progress_us || (progress_us == MR_TIME_END && self->progress_us != MR_TIME_END);
    self->progress_us = progress_us;
    for (uint32_t receiver = 0; is_boundary && receiver < self->task_count; receiver++) {
        if (mr_sender_writes_to_itself(self) && receiver != self->index)
            continue;
        add_watermark(self, &self->buffers[receiver]);
        add_progress(self, &self->buffers[receiver]);
    }
    self->has_buffered |= is_boundary;
}
