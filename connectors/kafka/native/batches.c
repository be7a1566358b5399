/* A producer's batches: appending records, choosing their partitions, and splitting a batch that a broker has
 * refused. */
#include "connectors/kafka/native/batches.h"

#include <stdlib.h>

enum { STICKY_MS = 10, AVOID_FAILED_LEADER_MS = 5000 };

static size_t note_size(const mr_kafka_producer *self)
{
    return sizeof(int32_t) + self->config.note_bytes;
}

static size_t capacity_of(const mr_produce_batch *batch)
{
    return batch->bytes.capacity + batch->notes.capacity;
}

static mr_produce_batch *take_batch(mr_kafka_producer *self, uint64_t first_record)
{
    mr_produce_batch *batch = self->spare ? self->spare : MR_NEW(mr_produce_batch);
    self->spare = batch->next;
    self->spare_bytes -= capacity_of(batch);
    *batch = (mr_produce_batch){
        .bytes = batch->bytes, .notes = batch->notes, .first_record = first_record, .opened_ns = self->begun_ns
    };
    batch->bytes.size = batch->notes.size = 0;
    mr_buf_reserve(&batch->bytes, MR_BATCH_HEADER_BYTES);
    self->status.held_bytes += batch->bytes.size = MR_BATCH_HEADER_BYTES;
    return batch;
}

static void free_batch(mr_produce_batch *batch)
{
    mr_buf_free(&batch->bytes);
    mr_buf_free(&batch->notes);
    free(batch);
}

/* Keeps a batch for reuse, unless it is oversized. Otherwise, with many partitions, every batch would in time grow to
 * the largest size. */
static void give_back(mr_kafka_producer *self, mr_produce_batch *batch)
{
    self->status.held_bytes -= batch->bytes.size + batch->notes.size;
    size_t capacity = capacity_of(batch), share = self->bytes_max / MR_MAX(self->busy_count, 1);
    if (self->spare_bytes + capacity > 2 * self->bytes_max ||
        (capacity > share && capacity > 4 * (batch->bytes.size + batch->notes.size))) {
        free_batch(batch);
        return;
    }
    batch->next = self->spare;
    self->spare = batch;
    self->spare_bytes += capacity;
}

static __attribute__((noinline)) mr_produce_batch *open_batch(mr_produce_queue *queue, uint64_t first_record)
{
    mr_kafka_producer *self = queue->topic->producer;
    if (!queue->is_listed) {
        if (self->busy_count == self->busy_capacity)
            self->busy = mr_realloc(self->busy, (self->busy_capacity += self->busy_count + 1) * sizeof(void *));
        self->busy[self->busy_count++] = queue;
        queue->is_listed = true;
    }
    mr_produce_batch *batch = take_batch(self, first_record);
    if (queue->last)
        queue->last->is_closed = true;
    *(queue->last ? &queue->last->next : &queue->first) = batch;
    return queue->last = batch;
}

static inline void append_to(mr_kafka_producer *self, mr_produce_batch *batch, const mr_producer_record *record,
                             const void *note)
{
    size_t size_before = batch->bytes.size, size = note_size(self);
    mr_record_append(&batch->header, record, &batch->bytes);
    char *to = mr_buf_reserve(&batch->notes, size);
    memcpy(to, &record->partition, sizeof(int32_t));
    mr_copy(to + sizeof(int32_t), note, self->config.note_bytes);
    batch->notes.size += size;
    self->status.held_bytes += batch->bytes.size - size_before + size;
}

static inline void enqueue(mr_produce_queue *queue, const mr_producer_record *record, const void *note, uint64_t number)
{
    mr_produce_batch *batch = queue->last;
    if (MR_UNLIKELY(!batch || batch->is_closed ||
                    batch->bytes.size + mr_record_size_max(record) > queue->topic->batch_bytes_max))
        batch = open_batch(queue, number);
    append_to(queue->topic->producer, batch, record, note);
}

/* Records with no key stay with one partition for a while, which makes fewer and larger batches. */
static uint32_t sticky_partition(mr_producer_topic *topic)
{
    int64_t now_ns = topic->producer->begun_ns;
    if (now_ns < topic->sticky_until_ns && topic->sticky < topic->partition_count)
        return topic->sticky;
    topic->sticky = topic->sticky_until_ns ? topic->sticky : (uint32_t)(now_ns / 1000);
    topic->sticky_until_ns = now_ns + STICKY_MS * MR_NS_PER_MS;
    for (uint32_t tried = 0; tried < topic->partition_count; tried++) {
        topic->sticky = (topic->sticky + 1) % topic->partition_count;
        const mr_kafka_node *leader = mr_kafka_leader_of(topic->view, (int32_t)topic->sticky);
        if (leader && (!leader->connection.failure_count ||
                       now_ns >= leader->connection.paused_until_ns + AVOID_FAILED_LEADER_MS * MR_NS_PER_MS))
            break;
    }
    return topic->sticky;
}

static inline mr_produce_queue *queue_for(mr_producer_topic *topic, const mr_producer_record *record)
{
    uint32_t count = topic->partition_count;
    if (MR_UNLIKELY(!count || record->partition >= (int64_t)count))
        return &topic->unpartitioned;
    if (record->partition >= 0)
        return topic->queues[record->partition];
    return topic->queues[record->key.data ? (uint32_t)mr_kafka_partition_of_key(record->key, count, false)
                                          : sticky_partition(topic)];
}

static __attribute__((noinline)) void read_clocks(mr_kafka_producer *self)
{
    self->wall_ms = mr_wall_clock_us() / MR_US_PER_MS;
    self->begun_ns = mr_monotonic_ns();
}

bool mr_kafka_producer_append(mr_producer_topic *topic, mr_producer_record *record, const void *note)
{
    mr_kafka_producer *self = topic->producer;
    if (MR_UNLIKELY(self->status.held_bytes >= self->bytes_max))
        return false;
    if (MR_UNLIKELY(!self->wall_ms))
        read_clocks(self);
    if (!record->timestamp_ms)
        record->timestamp_ms = self->wall_ms;
    enqueue(queue_for(topic, record), record, note, self->status.accepted++);
    return true;
}

/* Reads back the records of a batch that has left its queue. */
typedef struct {
    mr_kafka_producer *producer;
    mr_produce_batch *batch;
    mr_record_batch rest;
    const char *next_note, *note;
    mr_producer_record record;
    mr_arena arena;
} batch_reader;

static batch_reader open_first_batch(mr_produce_queue *queue)
{
    mr_produce_batch *batch = queue->first;
    if (!(queue->first = batch->next))
        queue->last = NULL;
    batch_reader at = { queue->topic->producer, batch, batch->header, batch->notes.data };
    at.rest.next_offset = at.rest.count;
    at.rest.records =
        (mr_bytes){ batch->bytes.data + MR_BATCH_HEADER_BYTES, batch->bytes.size - MR_BATCH_HEADER_BYTES };
    return at;
}

/* After the last record, it frees the batch. */
static bool read_next(batch_reader *at)
{
    mr_consumer_record read;
    if (!mr_record_take(&at->rest, &read)) {
        mr_arena_free(&at->arena);
        give_back(at->producer, at->batch);
        return false;
    }
    mr_message message = { 0 };
    mr_arena_reset(&at->arena);
    mr_record_headers(&read, &at->arena, &message);
    at->record = (mr_producer_record){ read.key, read.value, 0, read.header_count, message.headers, read.timestamp_ms };
    memcpy(&at->record.partition, at->next_note, sizeof(int32_t));
    at->note = at->next_note + sizeof(int32_t);
    at->next_note += note_size(at->producer);
    return true;
}

void mr_produce_queue_pop(mr_produce_queue *queue)
{
    give_back(queue->topic->producer, open_first_batch(queue).batch);
}

static void refuse(const mr_producer_topic *topic, const batch_reader *at, mr_kafka_code code)
{
    mr_kafka_producer *self = topic->producer;
    mr_refused_record refused = { topic->view->name.data, at->note, at->record.key, at->record.value, code };
    self->status.progress_ns = self->brokers.poll.now_ns;
    if (!self->status.fatal && !self->config.refused(self->config.context, &refused)) {
        self->status.fatal = code;
        self->status.fatal_topic = refused.topic;
    }
}

void mr_produce_queue_refuse(mr_produce_queue *queue, mr_kafka_code code)
{
    for (batch_reader at = open_first_batch(queue); read_next(&at);)
        refuse(queue->topic, &at, code);
}

void mr_produce_queue_split(mr_produce_queue *queue)
{
    mr_kafka_producer *self = queue->topic->producer;
    batch_reader at = open_first_batch(queue);
    mr_produce_batch *halves[] = { take_batch(self, at.batch->first_record), take_batch(self, at.batch->first_record) };
    for (int32_t half = at.rest.count / 2; read_next(&at);)
        append_to(self, halves[halves[0]->header.count == half], &at.record, at.note);
    halves[0]->is_closed = halves[1]->is_closed = true;
    halves[0]->next = halves[1];
    halves[1]->next = queue->first;
    queue->first = halves[0];
    queue->last = queue->last ? queue->last : halves[1];
}

static void partition_records(mr_produce_queue *from)
{
    while (from->first) {
        uint64_t number = from->first->first_record;
        for (batch_reader at = open_first_batch(from); read_next(&at);) {
            mr_produce_queue *to = queue_for(from->topic, &at.record);
            if (to == &from->topic->unpartitioned) {
                refuse(from->topic, &at, MR_KAFKA_LOCAL_UNKNOWN_PARTITION);
                continue;
            }
            enqueue(to, &at.record, at.note, number);
            for (mr_produce_batch *batch = to->first; batch; batch = batch->next)
                batch->first_record = MR_MIN(batch->first_record, number);
        }
    }
}

void mr_producer_topic_assign_partitions(mr_producer_topic *topic)
{
    mr_arena *arena = &topic->producer->brokers.arena;
    topic->partition_count = topic->view->partition_count;
    while (topic->queue_count < topic->partition_count) {
        mr_produce_queue *queue = MR_ARENA_NEW(arena, mr_produce_queue);
        *queue = (mr_produce_queue){
            .topic = topic, .number = (int32_t)topic->queue_count, .producer_id = -1, .former_producer_id = -1
        };
        MR_ARENA_PUSH(arena, topic->queues, topic->queue_count, queue);
    }
    for (uint32_t i = topic->partition_count; i < topic->queue_count; i++)
        if (!topic->queues[i]->in_flight)
            partition_records(topic->queues[i]);
    partition_records(&topic->unpartitioned);
}

void mr_producer_free_batches(mr_kafka_producer *self)
{
    for (uint32_t i = 0; i < self->busy_count; i++)
        while (self->busy[i]->first)
            mr_produce_queue_pop(self->busy[i]);
    while (self->spare)
        free_batch(take_batch(self, 0));
    free(self->busy);
}
