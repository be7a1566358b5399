#include "connectors/kafka/native/fetch_queue.h"

#include <stdlib.h>

enum { SPARES_MAX = 4, SPARE_BYTES_MAX = 8 << 20, BUFFER_OVERHEAD_BYTES = 32 << 10, ABORTED_BYTES_MIN = 17 };

typedef struct {
    int64_t producer_id, first_offset;
    bool has_ended; /* Its marker has been passed. */
} aborted_transaction;

typedef struct mr_chunk {
    struct mr_chunk *next;
    mr_fetch_buffer *response;
    mr_bytes batches;
    aborted_transaction *aborted; /* By producer, and then by offset. */
    uint32_t aborted_count;
} chunk;

mr_fetch_buffer *mr_fetch_buffer_take(mr_fetch_pool *pool)
{
    mr_fetch_buffer *buffer = pool->spare ? pool->spare : MR_NEW(mr_fetch_buffer);
    pool->spare_count -= pool->spare != NULL;
    pool->spare = buffer->next;
    buffer->bytes.size = 0;
    buffer->holders = 1;
    return buffer;
}

static void free_buffer(mr_fetch_buffer *buffer)
{
    mr_buf_free(&buffer->bytes);
    mr_arena_free(&buffer->arena);
    free(buffer);
}

static void give_back(mr_fetch_pool *pool, mr_fetch_buffer *buffer)
{
    if (pool->spare_count == SPARES_MAX || buffer->bytes.capacity > SPARE_BYTES_MAX) {
        free_buffer(buffer);
        return;
    }
    mr_arena_reset(&buffer->arena);
    buffer->next = pool->spare;
    pool->spare = buffer;
    pool->spare_count++;
}

void mr_fetch_buffer_count(mr_fetch_pool *pool, mr_fetch_buffer *response)
{
    pool->held_bytes += response->bytes.size + BUFFER_OVERHEAD_BYTES;
}

void mr_fetch_buffer_release(mr_fetch_pool *pool, mr_fetch_buffer *response)
{
    if (--response->holders)
        return;
    pool->held_bytes -= response->bytes.size + BUFFER_OVERHEAD_BYTES;
    give_back(pool, response);
}

void mr_fetch_pool_free(mr_fetch_pool *pool)
{
    while (pool->spare)
        free_buffer(mr_fetch_buffer_take(pool));
    mr_kafka_codecs_free(&pool->codecs);
}

static int by_producer(const void *left, const void *right)
{
    const aborted_transaction *a = left, *b = right;
    if (a->producer_id != b->producer_id)
        return a->producer_id < b->producer_id ? -1 : 1;
    return MR_ORDER(a->first_offset, b->first_offset);
}

static void take_aborted(chunk *to, mr_wire in)
{
    if (!(to->aborted_count = mr_wire_count(&in, ABORTED_BYTES_MIN)))
        return;
    to->aborted = MR_ARENA_ARRAY(&to->response->arena, aborted_transaction, to->aborted_count);
    for (uint32_t i = 0; i < to->aborted_count; i++) {
        to->aborted[i].producer_id = mr_wire_int64(&in);
        to->aborted[i].first_offset = mr_wire_int64(&in);
        mr_wire_tags(&in);
    }
    qsort(to->aborted, to->aborted_count, sizeof *to->aborted, by_producer);
}

bool mr_fetch_queue_add(mr_fetch_queue *self, mr_fetch_buffer *response, mr_bytes batches, mr_wire aborted,
                        mr_record_batch *last)
{
    mr_bytes rest = batches;
    while (mr_record_batch_take(&rest, last)) {
    }
    if (!(batches.size -= rest.size))
        return false;
    chunk *added = MR_ARENA_NEW(&response->arena, chunk);
    *added = (chunk){ NULL, response, batches };
    if (self->pool->settings->reads_committed)
        take_aborted(added, aborted);
    response->holders++;
    *(self->first ? &self->last->next : &self->first) = added;
    self->last = added;
    self->queued_bytes += batches.size;
    return true;
}

static void drop_chunk(mr_fetch_queue *self)
{
    chunk *dropped = self->first;
    self->first = dropped->next;
    self->queued_bytes -= dropped->batches.size;
    mr_fetch_buffer_release(self->pool, dropped->response);
}

static void end_batch(mr_fetch_queue *self)
{
    self->batch.count = 0;
    self->batch.records.size = 0;
    if (!self->decompressed)
        return;
    self->pool->decompressed_bytes -= self->decompressed->bytes.size;
    give_back(self->pool, self->decompressed);
    self->decompressed = NULL;
}

void mr_fetch_queue_clear(mr_fetch_queue *self)
{
    end_batch(self);
    self->batch.next_offset = 0;
    while (self->first)
        drop_chunk(self);
}

/* An aborted transaction runs from its first offset to its producer's next marker. Those that have ended come first
 * among a producer's, so a search finds the one that may be open. */
static bool is_aborted(const chunk *in, const mr_record_batch *batch)
{
    uint32_t low = 0;
    for (uint32_t high = in->aborted_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const aborted_transaction *at = &in->aborted[middle];
        if (at->producer_id < batch->producer_id || (at->producer_id == batch->producer_id && at->has_ended))
            low = middle + 1;
        else
            high = middle;
    }
    bool is_within = false;
    for (; low < in->aborted_count && in->aborted[low].producer_id == batch->producer_id &&
           in->aborted[low].first_offset < batch->next_offset;
         low++) {
        is_within = true;
        in->aborted[low].has_ended = batch->attributes & MR_BATCH_CONTROL;
    }
    return is_within;
}

static mr_fetch_result refuse_batch(mr_fetch_queue *self, mr_fetch_result result, const char *problem,
                                    mr_consumer_record *record)
{
    end_batch(self);
    /* Its header cannot be trusted to say where it ends. */
    self->batch.next_offset = MR_MIN(self->batch.next_offset, mr_add_saturating(self->batch.base_offset, 1));
    *record = (mr_consumer_record){ .offset = self->position, .problem = problem };
    return result;
}

/* Gives RECORD if there may be some. */
static mr_fetch_result begin_batch(mr_fetch_queue *self, mr_consumer_record *record)
{
    mr_record_batch *batch = &self->batch;
    const mr_kafka_settings *settings = self->pool->settings;
    self->queued_bytes -= batch->whole.size;
    if (batch->whole.size >= MR_OLD_MESSAGE_BYTES_MIN && (batch->magic == 0 || batch->magic == 1))
        return refuse_batch(self, MR_FETCH_UNSUPPORTED,
                            "The records are in the format of Kafka 0.10 or older, which needs 'client' = 'librdkafka'",
                            record);
    if (batch->magic != MR_BATCH_MAGIC)
        return refuse_batch(self, MR_FETCH_UNREADABLE, "A batch's header is malformed", record);
    if (settings->checks_crcs && !mr_record_batch_is_intact(batch))
        return refuse_batch(self, MR_FETCH_UNREADABLE, "A batch failed CRC32C check", record);
    if (((batch->attributes & MR_BATCH_TRANSACTIONAL) && is_aborted(self->first, batch)) ||
        (batch->attributes & MR_BATCH_CONTROL) || !batch->count)
        end_batch(self);
    mr_kafka_codec codec = batch->attributes & MR_BATCH_CODEC;
    if (!codec || !batch->count)
        return MR_FETCH_RECORD;
    mr_buf *bytes = &(self->decompressed = mr_fetch_buffer_take(self->pool))->bytes;
    mr_decompressed result =
        mr_kafka_decompress(&self->pool->codecs, codec, batch->records, (size_t)settings->response_bytes_max, bytes);
    batch->records = mr_buf_bytes(bytes);
    self->pool->decompressed_bytes += bytes->size;
    if (result == MR_DECOMPRESS_TOO_LARGE)
        return refuse_batch(self, MR_FETCH_UNREADABLE,
                            "A batch decompresses to more than \"kafka.receive.message.max.bytes\"", record);
    return result == MR_DECOMPRESSED
               ? MR_FETCH_RECORD
               : refuse_batch(self, MR_FETCH_UNREADABLE, "A batch cannot be decompressed", record);
}

static __attribute__((noinline)) mr_fetch_result next_batch(mr_fetch_queue *self, mr_consumer_record *record)
{
    if (self->batch.count || self->batch.records.size)
        return refuse_batch(self, MR_FETCH_UNREADABLE, "A batch's records are malformed", record);
    end_batch(self);
    while (self->first) {
        if (self->first->batches.size && !mr_fetch_pool_has_room(self->pool)) {
            self->pool->has_deferred = true;
            return MR_FETCH_NOTHING;
        }
        if (mr_record_batch_take(&self->first->batches, &self->batch))
            return begin_batch(self, record);
        drop_chunk(self);
        if (self->batch.next_offset > self->position) {
            *record = (mr_consumer_record){ .offset = self->position = self->batch.next_offset };
            return MR_FETCH_GAP;
        }
    }
    return MR_FETCH_NOTHING;
}

mr_fetch_result mr_fetch_queue_next(mr_fetch_queue *self, mr_consumer_record *record)
{
    for (;;) {
        if (MR_UNLIKELY(self->batch.count <= 0 || !mr_record_take(&self->batch, record))) {
            mr_fetch_result result = next_batch(self, record);
            if (result != MR_FETCH_RECORD)
                return result;
        } else if (MR_LIKELY(record->offset >= self->position)) {
            self->position = record->offset + 1;
            return MR_FETCH_RECORD;
        }
    }
}
