/* connectors/kafka/native/wire.h: the types of Kafka's protocol, as its flexible versions write them.
 * A reader that runs out of bytes turns bad and gives zeros from there on, so a parser checks once, at its end. */
#pragma once

#include <endian.h>

#include "base/varint.h"

typedef struct {
    mr_bytes rest;
    bool is_bad;
} mr_wire;

static inline int16_t mr_be16_load(const char *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return (int16_t)be16toh(value);
}

static inline int32_t mr_be32_load(const char *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return (int32_t)be32toh(value);
}

static inline int64_t mr_be64_load(const char *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return (int64_t)be64toh(value);
}

/* Stores the low `size` bytes. */
static inline void mr_be_store(char *at, size_t size, int64_t value)
{
    uint64_t bytes = htobe64((uint64_t)value << (64 - 8 * size));
    memcpy(at, &bytes, size);
}

static inline mr_bytes mr_wire_take(mr_wire *in, uint64_t size)
{
    mr_bytes taken = { "", 0 };
    if (!mr_bytes_read(&in->rest, size, &taken))
        *in = (mr_wire){ .rest = taken, .is_bad = true };
    return taken;
}

static inline int16_t mr_wire_int16(mr_wire *in)
{
    mr_bytes bytes = mr_wire_take(in, sizeof(int16_t));
    return (int16_t)(bytes.size ? mr_be16_load(bytes.data) : 0);
}

static inline int32_t mr_wire_int32(mr_wire *in)
{
    mr_bytes bytes = mr_wire_take(in, sizeof(int32_t));
    return bytes.size ? mr_be32_load(bytes.data) : 0;
}

static inline int64_t mr_wire_int64(mr_wire *in)
{
    mr_bytes bytes = mr_wire_take(in, sizeof(int64_t));
    return bytes.size ? mr_be64_load(bytes.data) : 0;
}

static inline uint64_t mr_wire_varint(mr_wire *in)
{
    uint64_t number;
    if (mr_varint_read(&in->rest, &number))
        return number;
    mr_wire_take(in, UINT64_MAX);
    return 0;
}

/* The length of an array whose elements take at least `element_bytes`, or of a string. Null gives 0. */
static inline uint32_t mr_wire_count(mr_wire *in, size_t element_bytes)
{
    uint64_t count = mr_wire_varint(in);
    count -= count > 0;
    if (count <= in->rest.size / element_bytes)
        return (uint32_t)count;
    mr_wire_take(in, UINT64_MAX);
    return 0;
}

static inline mr_bytes mr_wire_string(mr_wire *in)
{
    return mr_wire_take(in, mr_wire_count(in, 1));
}

/* Passes over the tagged fields that end a structure, and gives the one whose tag is 0, or no bytes. */
static inline mr_bytes mr_wire_tags(mr_wire *in)
{
    mr_bytes first = { 0 };
    for (uint64_t left = mr_wire_varint(in); left && !in->is_bad; left--) {
        uint64_t tag = mr_wire_varint(in);
        mr_bytes field = mr_wire_take(in, mr_wire_varint(in));
        first = tag ? first : field;
    }
    return first;
}

static inline void mr_wire_put(mr_buf *out, size_t size, int64_t value)
{
    mr_be_store(mr_buf_reserve(out, size), size, value);
    out->size += size;
}

static inline void mr_wire_put_count(mr_buf *out, size_t count)
{
    mr_varint_append(out, count + 1);
}

static inline void mr_wire_put_string(mr_buf *out, mr_bytes text)
{
    mr_wire_put_count(out, text.size);
    mr_buf_append(out, text.data, text.size);
}

static inline void mr_wire_put_no_tags(mr_buf *out)
{
    mr_buf_byte(out, 0);
}
