/* base/varint.h: varints (unsigned LEB128) and zigzag, as Kafka, Avro, Protobuf and the state store write them; and
 * reading bytes and little-endian numbers from the front of a buffer. */
#pragma once

#include <endian.h>

#include "base/buf.h"

enum { MR_VARINT_SIZE_MAX = 10 };

static inline uint64_t mr_zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
}

static inline int64_t mr_unzigzag(uint64_t number)
{
    return (int64_t)(number >> 1 ^ -(number & 1));
}

/* Returns the address after the last byte written. */
static inline char *mr_varint_put(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

static inline void mr_varint_append(mr_buf *out, uint64_t number)
{
    char *start = mr_buf_reserve(out, MR_VARINT_SIZE_MAX);
    out->size += (size_t)(mr_varint_put(start, number) - start);
}

/* The readers advance `in`, and return false if it ends too soon. */
static inline bool mr_varint_read(mr_bytes *in, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; in->size && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*in->data++;
        in->size--;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static inline bool mr_bytes_read(mr_bytes *in, uint64_t size, mr_bytes *out)
{
    if (size > in->size)
        return false;
    *out = (mr_bytes){ in->data, size };
    *in = (mr_bytes){ in->data + size, in->size - size };
    return true;
}

/* A little-endian number of up to eight bytes. */
static inline bool mr_fixed_read(mr_bytes *in, size_t size, uint64_t *number)
{
    mr_bytes bytes;
    *number = 0;
    if (!mr_bytes_read(in, size, &bytes))
        return false;
    mr_copy(number, bytes.data, size);
    *number = le64toh(*number);
    return true;
}
