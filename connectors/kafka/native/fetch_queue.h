/* connectors/kafka/native/fetch_queue.h: the batches that have been fetched for one partition, read record by record. A
 * chunk is the partition's part of one Fetch response. Reading checks and decompresses each batch, and skips
 * transaction markers and aborted transactions. Threads: one. */
#pragma once

#include "connectors/kafka/native/records.h"
#include "connectors/kafka/native/settings.h"

/* Holds a response, or a batch that has been decompressed. */
typedef struct mr_fetch_buffer {
    struct mr_fetch_buffer *next;
    mr_buf bytes;
    mr_arena arena; /* For the chunks that lie in it. */
    uint32_t holders;
} mr_fetch_buffer;

/* What a fetcher's partitions share. Set `settings`, and zero the rest. */
typedef struct {
    const mr_kafka_settings *settings;
    mr_fetch_buffer *spare;
    uint32_t spare_count;
    size_t held_bytes;         /* Of responses. */
    size_t decompressed_bytes; /* Of the batches that are being read. */
    bool has_deferred;         /* A partition got MR_FETCH_NOTHING because `decompressed_bytes` was over its limit. */
    mr_kafka_codecs codecs;
} mr_fetch_pool;

mr_fetch_buffer *mr_fetch_buffer_take(mr_fetch_pool *pool);                 /* It is empty, and has one holder. */
void mr_fetch_buffer_count(mr_fetch_pool *pool, mr_fetch_buffer *response); /* Adds its size to `held_bytes`. */
void mr_fetch_buffer_release(mr_fetch_pool *pool, mr_fetch_buffer *response);
void mr_fetch_pool_free(mr_fetch_pool *pool);

/* Whether a partition may begin a batch. If not, the others must first finish theirs. */
static inline bool mr_fetch_pool_has_room(const mr_fetch_pool *pool)
{
    return pool->decompressed_bytes <= pool->settings->decompressed_bytes_max;
}

/* Set `pool` and `position`, and zero the rest. */
typedef struct {
    mr_record_batch batch; /* The one that is being read. */
    int64_t position;      /* Nothing before this offset is given. */
    mr_fetch_pool *pool;
    struct mr_chunk *first, *last;
    size_t queued_bytes; /* Of the batches that have yet to be begun. */
    mr_fetch_buffer *decompressed;
} mr_fetch_queue;

/* Keeps the whole batches among `batches`, which lie in `response`, with the list of aborted transactions as the
 * response has it. Gives the last batch's header. False if there is none. */
bool mr_fetch_queue_add(mr_fetch_queue *self, mr_fetch_buffer *response, mr_bytes batches, mr_wire aborted,
                        mr_record_batch *last);
void mr_fetch_queue_clear(mr_fetch_queue *self);

/* Gives RECORD, GAP, UNREADABLE, UNSUPPORTED or NOTHING. The record borrows until the next call. */
mr_fetch_result mr_fetch_queue_next(mr_fetch_queue *self, mr_consumer_record *record);
