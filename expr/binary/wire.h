/* expr/binary/wire.h: the numbers that Avro and Protobuf share, and Protobuf's tagged fields.
 * A function that takes something advances its input, and gives false if that is malformed or too short. */
#pragma once

#include <endian.h>

#include "base/varint.h"
#include "expr/value.h"

typedef struct {
    uint64_t number;
    size_t size; /* 0 if it is malformed. */
} mr_varint;

mr_varint mr_varint_at(mr_bytes bytes) __attribute__((pure)); /* It reads as mr_varint_read does, a word at a time. */

/* Most numbers have one byte. */
static inline bool mr_varint_take(mr_bytes *in, uint64_t *out)
{
    if (MR_LIKELY(in->size && !(*in->data & 0x80))) {
        *out = (uint8_t)*in->data++;
        in->size--;
        return true;
    }
    mr_varint varint = mr_varint_at(*in);
    *out = varint.number;
    if (MR_UNLIKELY(!varint.size))
        return false;
    *in = (mr_bytes){ in->data + varint.size, in->size - varint.size };
    return true;
}

static inline bool mr_zigzag_take(mr_bytes *in, int64_t *out)
{
    uint64_t number;
    bool taken = mr_varint_take(in, &number);
    *out = mr_unzigzag(number);
    return taken;
}

static inline void mr_zigzag_put(mr_buf *out, int64_t number)
{
    mr_varint_append(out, mr_zigzag(number));
}

void mr_fixed_put(mr_buf *out, size_t size, uint64_t number); /* Little-endian, in 4 or 8 bytes. */

typedef union {
    uint32_t short_bits;
    float single;
    uint64_t bits;
    double real;
} mr_real_bits;

static inline double mr_real_of_bits(uint64_t bits, bool single)
{
    return single ? (mr_real_bits){ .short_bits = (uint32_t)bits }.single : (mr_real_bits){ .bits = bits }.real;
}

static inline uint64_t mr_bits_of_real(double number, bool single)
{
    return single ? (mr_real_bits){ .single = (float)number }.short_bits : (mr_real_bits){ .real = number }.bits;
}

/* A decimal's digits as Java's BigInteger has them: big-endian, with a sign. Reading fails past 128 bits. */
bool mr_unscaled_read(mr_bytes bytes, mr_int128 *out);
size_t mr_unscaled_size(mr_int128 number);
void mr_unscaled_put(mr_buf *out, size_t size, mr_int128 number);

typedef enum {
    MR_PROTO_VARINT,
    MR_PROTO_FIXED64,
    MR_PROTO_SIZED,
    MR_PROTO_GROUP,
    MR_PROTO_GROUP_END,
    MR_PROTO_FIXED32
} mr_proto_wire;

typedef struct {
    uint32_t number;
    mr_proto_wire wire;
    uint64_t integer;
    mr_bytes bytes;
} mr_proto_item;

/* A group is passed over whole. A failure consumes nothing, so a loop has read all if nothing is left. */
bool mr_proto_take(mr_bytes *in, mr_proto_item *out);
bool mr_proto_take_payload(mr_bytes *in, mr_proto_item *item);  /* Of its `wire`. */
mr_proto_item mr_proto_last(mr_bytes message, uint32_t number); /* Zeroed if there is none. */
