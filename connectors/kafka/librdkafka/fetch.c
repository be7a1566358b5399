/* A fetch is a queue that the library's threads fill. */
#include "connectors/kafka/fetch.h"

#include <stdlib.h>

#include "connectors/kafka/librdkafka/handle.h"

typedef struct {
    mr_kafka_fetch base;
    mr_kafka_client *client;
    const char *topic;
    mr_kafka_waker waker;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t *handle; /* Made at the first start, since making it may call `on_topic_id`. */
    int32_t *started;
    uint32_t started_count;
} queued_fetch;

/* Has the broker check the leader epoch. librdkafka drops what it has fetched meanwhile, and reports any truncation in
 * the queue. */
static void validate(const queued_fetch *self, int32_t partition, int64_t offset, int32_t leader_epoch)
{
    rd_kafka_topic_partition_list_t *list =
        mr_rdkafka_list_of(&(mr_kafka_partition_offset){ self->topic, partition, offset }, 1);
    rd_kafka_topic_partition_set_leader_epoch(list->elems, leader_epoch);
    rd_kafka_error_destroy(rd_kafka_seek_partitions(self->client->handle, list, 0));
    rd_kafka_topic_partition_list_destroy(list);
}

mr_kafka_code mr_kafka_fetch_start(mr_kafka_fetch *fetch, int32_t partition, int64_t offset, int32_t leader_epoch)
{
    queued_fetch *self = (queued_fetch *)fetch;
    if (!self->handle && !(self->handle = rd_kafka_topic_new(self->client->handle, self->topic, NULL)))
        return rd_kafka_last_error();
    if (!self->started_count)
        mr_kafka_find_leaders(self->client, self->topic);
    if (rd_kafka_consume_start_queue(self->handle, partition, offset, self->queue) != 0)
        return rd_kafka_last_error();
    self->started = mr_realloc(self->started, (self->started_count + 1) * sizeof *self->started);
    self->started[self->started_count++] = partition;
    if (leader_epoch != MR_KAFKA_NO_EPOCH)
        validate(self, partition, offset, leader_epoch);
    return MR_KAFKA_OK;
}

static void stop(mr_kafka_fetch *fetch)
{
    queued_fetch *self = (queued_fetch *)fetch;
    while (self->started_count)
        rd_kafka_consume_stop(self->handle, self->started[--self->started_count]);
}

void mr_kafka_fetch_close(mr_kafka_fetch *fetch)
{
    queued_fetch *self = (queued_fetch *)fetch;
    if (!self)
        return;
    stop(fetch);
    rd_kafka_queue_cb_event_enable(self->queue, NULL, NULL);
    rd_kafka_queue_destroy(self->queue);
    if (self->handle)
        rd_kafka_topic_destroy(self->handle);
    free(self->started);
    free(self);
}

/* Only the text of librdkafka's error tells a truncation from an offset that is out of range, and gives the offset. */
static mr_fetch_result find_truncation(mr_consumer_record *record)
{
    static const char before_offset[] = "broker end offset is ";
    const char *found = strstr(record->problem, before_offset);
    if (!found)
        return MR_FETCH_OUT_OF_RANGE;
    record->offset = strtoll(found + strlen(before_offset), NULL, 10);
    return MR_FETCH_TRUNCATED;
}

static mr_fetch_result classify(const rd_kafka_message_t *message, mr_consumer_record *record)
{
    *record = (mr_consumer_record){ .offset = message->offset,
                                    .problem = rd_kafka_message_errstr(message),
                                    .held = record->held };
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        return MR_FETCH_END;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
        return find_truncation(record);
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID:
        return MR_FETCH_UNKNOWN_TOPIC;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return MR_FETCH_DENIED;
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        return MR_FETCH_UNREADABLE;
    default:
        return MR_FETCH_RETRYING;
    }
}

static mr_fetch_result next(mr_kafka_fetch *fetch, int timeout_ms, mr_consumer_record *record)
{
    queued_fetch *self = (queued_fetch *)fetch;
    if (record->held)
        rd_kafka_message_destroy(record->held);
    const rd_kafka_message_t *message = record->held = rd_kafka_consume_queue(self->queue, timeout_ms);
    if (!message) {
        /* Only an empty queue announces its next record. */
        if (self->waker.wake && rd_kafka_queue_length(self->queue) > 0)
            self->waker.wake(self->waker.context);
        return MR_FETCH_NOTHING;
    }
    if (MR_UNLIKELY(message->err))
        return classify(message, record);
    rd_kafka_timestamp_type_t type;
    record->key = (mr_bytes){ message->key, message->key_len };
    record->value = (mr_bytes){ message->payload, message->len };
    record->offset = message->offset;
    record->timestamp_ms = rd_kafka_message_timestamp(message, &type);
    record->timestamp_type = (int32_t)type - RD_KAFKA_TIMESTAMP_CREATE_TIME;
    record->leader_epoch = rd_kafka_message_leader_epoch(message);
    return MR_FETCH_RECORD;
}

static void take_headers(const mr_consumer_record *record, mr_arena *arena, mr_message *to)
{
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(record->held, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return;
    to->header_count = rd_kafka_header_cnt(headers);
    mr_header *copies = MR_ARENA_ARRAY(arena, mr_header, to->header_count);
    for (size_t i = 0; i < to->header_count; i++) {
        const char *name;
        const void *value;
        size_t size;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        copies[i] = (mr_header){ mr_bytes_of(name), { value, size } };
    }
    to->headers = copies;
}

void mr_consumer_record_release(mr_consumer_record *record)
{
    if (record->held)
        rd_kafka_message_destroy(record->held);
    record->held = NULL;
}

static int64_t high_watermark(const mr_kafka_fetch *fetch, int32_t partition)
{
    const queued_fetch *self = (const queued_fetch *)fetch;
    int64_t low, high = 0;
    rd_kafka_get_watermark_offsets(self->client->handle, self->topic, partition, &low, &high);
    return high;
}

mr_kafka_fetch *mr_kafka_fetch_open(mr_kafka_client *consumer, const char *topic, mr_kafka_waker waker)
{
    queued_fetch *fetch = MR_NEW(queued_fetch);
    *fetch = (queued_fetch){
        { next, take_headers, high_watermark, stop }, consumer, topic, waker, rd_kafka_queue_new(consumer->handle)
    };
    if (waker.wake)
        rd_kafka_queue_cb_event_enable(fetch->queue, mr_rdkafka_wake, &fetch->waker);
    return &fetch->base;
}

void mr_kafka_on_topic_id(mr_kafka_client *consumer,
                          void (*changed)(void *context, const char *topic, const char *base64), void *context)
{
    consumer->context = context;
    consumer->on_topic_id = changed;
}
