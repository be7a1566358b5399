/* expr/binary/wire.h: the numbers that Avro and Protobuf share, and Protobuf's tagged fields.
 * A function that takes something advances its input, and gives false if that is malformed or too short. */
#pragma once

#include "base/varint.h"

static inline int64_t mr_unzigzag(uint64_t number)
{
    return (int64_t)(number >> 1 ^ -(number & 1));
}

static inline bool mr_zigzag_take(mr_bytes *in, int64_t *out)
{
    uint64_t number;
    bool taken = mr_varint_read(in, &number);
    *out = mr_unzigzag(number);
    return taken;
}

static inline void mr_zigzag_put(mr_buf *out, int64_t number)
{
    mr_varint_append(out, (uint64_t)number << 1 ^ (uint64_t)(number >> 63));
}

/* Both are little-endian, and have 4 or 8 bytes. */
bool mr_fixed_take(mr_bytes *in, size_t size, uint64_t *out);
void mr_fixed_put(mr_buf *out, size_t size, uint64_t number);
double mr_real_of_bits(uint64_t bits, bool single);
uint64_t mr_bits_of_real(double number, bool single);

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
