#include "connectors/kafka/native/records.h"

#include <isa-l/crc.h>

#include "connectors/kafka/bookmark.h"

/* Where the header's fields lie. The length counts from the leader epoch on, and the checksum from the attributes. */
enum {
    BASE_OFFSET = 0,
    LENGTH = 8,
    LEADER_EPOCH = 12,
    MAGIC = 16,
    CHECKSUM = 17,
    ATTRIBUTES = 21,
    LAST_OFFSET_DELTA = 23,
    BASE_TIMESTAMP = 27,
    MAX_TIMESTAMP = 35,
    PRODUCER_ID = 43,
    PRODUCER_EPOCH = 51,
    BASE_SEQUENCE = 53,
    COUNT = 57,
};

enum { LENGTH_BYTES_MAX = 5, RECORD_OVERHEAD_MAX = 1 + MR_VARINT_SIZE_MAX + 5 * LENGTH_BYTES_MAX };

static uint32_t checksum_of(const char *whole, size_t size)
{
    return ~crc32_iscsi((unsigned char *)whole + ATTRIBUTES, (int)(size - ATTRIBUTES), UINT32_MAX);
}

bool mr_record_batch_take(mr_bytes *in, mr_record_batch *batch)
{
    const char *at = in->data;
    mr_bytes whole;
    if (in->size <= MAGIC || !mr_bytes_read(in, LEADER_EPOCH + (uint64_t)MR_MAX(mr_be32_load(at + LENGTH), 0), &whole))
        return false;
    int64_t base_offset = mr_be64_load(at + BASE_OFFSET);
    if (at[MAGIC] != MR_BATCH_MAGIC || whole.size < MR_BATCH_HEADER_BYTES) {
        *batch = (mr_record_batch){ base_offset, mr_add_saturating(base_offset, 1), .leader_epoch = -1,
                                    .magic = (int8_t)(at[MAGIC] == MR_BATCH_MAGIC ? -1 : at[MAGIC]), .whole = whole };
        return true;
    }
    *batch = (mr_record_batch){
        .base_offset = base_offset,
        .next_offset = mr_add_saturating(base_offset, (int64_t)mr_be32_load(at + LAST_OFFSET_DELTA) + 1),
        .base_timestamp_ms = mr_be64_load(at + BASE_TIMESTAMP),
        .max_timestamp_ms = mr_be64_load(at + MAX_TIMESTAMP),
        .producer_id = mr_be64_load(at + PRODUCER_ID),
        .leader_epoch = mr_be32_load(at + LEADER_EPOCH),
        .base_sequence = mr_be32_load(at + BASE_SEQUENCE),
        .count = mr_be32_load(at + COUNT),
        .attributes = mr_be16_load(at + ATTRIBUTES),
        .producer_epoch = mr_be16_load(at + PRODUCER_EPOCH),
        .magic = MR_BATCH_MAGIC,
        .whole = whole,
        .records = { at + MR_BATCH_HEADER_BYTES, whole.size - MR_BATCH_HEADER_BYTES },
    };
    return true;
}

bool mr_record_batch_is_intact(const mr_record_batch *batch)
{
    return (uint32_t)mr_be32_load(batch->whole.data + CHECKSUM) == checksum_of(batch->whole.data, batch->whole.size);
}

void mr_record_batch_finish(const mr_record_batch *batch, char *whole, size_t size)
{
    mr_be_store(whole + BASE_OFFSET, 8, batch->base_offset);
    mr_be_store(whole + LENGTH, 4, (int64_t)size - LEADER_EPOCH);
    mr_be_store(whole + LEADER_EPOCH, 4, MR_KAFKA_NO_EPOCH);
    whole[MAGIC] = MR_BATCH_MAGIC;
    mr_be_store(whole + ATTRIBUTES, 2, batch->attributes);
    mr_be_store(whole + LAST_OFFSET_DELTA, 4, batch->count - 1);
    mr_be_store(whole + BASE_TIMESTAMP, 8, batch->base_timestamp_ms);
    mr_be_store(whole + MAX_TIMESTAMP, 8, batch->max_timestamp_ms);
    mr_be_store(whole + PRODUCER_ID, 8, batch->producer_id);
    mr_be_store(whole + PRODUCER_EPOCH, 2, batch->producer_epoch);
    mr_be_store(whole + BASE_SEQUENCE, 4, batch->base_sequence);
    mr_be_store(whole + COUNT, 4, batch->count);
    mr_be_store(whole + CHECKSUM, 4, checksum_of(whole, size));
}

static inline size_t size_of_varint(uint64_t number)
{
    return (size_t)((63 - __builtin_clzll(number | 1)) * 9 + 73) / 64;
}

static inline size_t size_of_bytes(mr_bytes bytes)
{
    return size_of_varint(bytes.size << 1) + bytes.size;
}

static inline char *put_bytes(char *at, mr_bytes bytes)
{
    if (!bytes.data)
        return mr_varint_put(at, mr_zigzag(-1));
    return mempcpy(mr_varint_put(at, bytes.size << 1), bytes.data, bytes.size);
}

size_t mr_record_size_max(const mr_producer_record *record)
{
    size_t size = RECORD_OVERHEAD_MAX + record->key.size + record->value.size;
    for (uint32_t i = 0; i < record->header_count; i++)
        size += size_of_bytes(record->headers[i].name) + size_of_bytes(record->headers[i].value);
    return size;
}

void mr_record_append(mr_record_batch *batch, const mr_producer_record *record, mr_buf *out)
{
    if (!batch->count)
        batch->base_timestamp_ms = batch->max_timestamp_ms = record->timestamp_ms;
    batch->max_timestamp_ms = MR_MAX(batch->max_timestamp_ms, record->timestamp_ms);
    uint64_t time_delta = mr_zigzag(record->timestamp_ms - batch->base_timestamp_ms);
    uint64_t offset_delta = mr_zigzag(batch->count++), header_count = mr_zigzag(record->header_count);
    size_t size = 1 + size_of_varint(time_delta) + size_of_varint(offset_delta) + size_of_bytes(record->key) +
                  size_of_bytes(record->value) + size_of_varint(header_count);
    for (uint32_t i = 0; i < record->header_count; i++)
        size += size_of_bytes(record->headers[i].name) + size_of_bytes(record->headers[i].value);
    char *at = mr_varint_put(mr_buf_reserve(out, LENGTH_BYTES_MAX + size), size << 1);
    *at++ = 0;
    at = mr_varint_put(mr_varint_put(at, time_delta), offset_delta);
    at = mr_varint_put(put_bytes(put_bytes(at, record->key), record->value), header_count);
    for (uint32_t i = 0; i < record->header_count; i++)
        at = put_bytes(put_bytes(at, record->headers[i].name), record->headers[i].value);
    out->size = (size_t)(at - out->data);
}

/* Most numbers take one byte or two. */
static inline bool take_number(mr_bytes *in, int64_t *number)
{
    const uint8_t *at = (const uint8_t *)in->data;
    uint64_t bits;
    if (MR_LIKELY(in->size && at[0] < 0x80)) {
        bits = at[0];
        *in = (mr_bytes){ in->data + 1, in->size - 1 };
    } else if (MR_LIKELY(in->size > 1 && at[1] < 0x80)) {
        bits = (at[0] & 0x7fU) | (uint64_t)at[1] << 7;
        *in = (mr_bytes){ in->data + 2, in->size - 2 };
    } else if (!mr_varint_read(in, &bits)) {
        return false;
    }
    *number = mr_unzigzag(bits);
    return true;
}

static inline bool take_bytes(mr_bytes *in, mr_bytes *bytes)
{
    int64_t size;
    if (!take_number(in, &size))
        return false;
    *bytes = (mr_bytes){ 0 };
    return size < 0 || mr_bytes_read(in, (uint64_t)size, bytes);
}

static bool take_header(mr_bytes *in, mr_header *header)
{
    return take_bytes(in, &header->name) && header->name.data && take_bytes(in, &header->value);
}

static bool has_headers(mr_bytes in, int64_t count)
{
    for (mr_header header; count > 0 && take_header(&in, &header);)
        count--;
    return !count && !in.size;
}

bool mr_record_take(mr_record_batch *batch, mr_consumer_record *record)
{
    mr_bytes rest = batch->records, in, attributes;
    int64_t time_delta, offset_delta, header_count;
    if (!take_bytes(&rest, &in) || !mr_bytes_read(&in, 1, &attributes) || !take_number(&in, &time_delta) ||
        !take_number(&in, &offset_delta) || !take_bytes(&in, &record->key) || !take_bytes(&in, &record->value) ||
        !take_number(&in, &header_count) || (MR_UNLIKELY(header_count || in.size) && !has_headers(in, header_count)) ||
        __builtin_add_overflow(batch->base_offset, offset_delta, &record->offset) ||
        record->offset >= batch->next_offset)
        return false;
    batch->records = rest;
    batch->count--;
    bool has_append_time = batch->attributes & MR_BATCH_LOG_APPEND_TIME;
    record->timestamp_type = has_append_time;
    record->timestamp_ms = has_append_time ? batch->max_timestamp_ms
                                           : (int64_t)((uint64_t)batch->base_timestamp_ms + (uint64_t)time_delta);
    record->leader_epoch = batch->leader_epoch;
    record->headers = in;
    record->header_count = (uint32_t)header_count;
    return true;
}

void mr_record_headers(const mr_consumer_record *record, mr_arena *arena, mr_message *to)
{
    if (!record->header_count)
        return;
    mr_header *headers = MR_ARENA_ARRAY(arena, mr_header, record->header_count);
    mr_bytes in = record->headers;
    for (uint32_t i = 0; i < record->header_count; i++)
        take_header(&in, &headers[i]);
    to->headers = headers;
    to->header_count = record->header_count;
}
