#include "expr/binary/wire.h"

#include <endian.h>

bool mr_fixed_take(mr_bytes *in, size_t size, uint64_t *out)
{
    mr_bytes bytes;
    if (!mr_bytes_read(in, size, &bytes))
        return false;
    *out = 0;
    memcpy(out, bytes.data, size);
    *out = le64toh(*out);
    return true;
}

void mr_fixed_put(mr_buf *out, size_t size, uint64_t number)
{
    mr_buf_append(out, &(uint64_t){ htole64(number) }, size);
}

typedef union {
    uint32_t short_bits;
    float single;
    uint64_t bits;
    double real;
} pun;

double mr_real_of_bits(uint64_t bits, bool single)
{
    return single ? (pun){ .short_bits = (uint32_t)bits }.single : (pun){ .bits = bits }.real;
}

uint64_t mr_bits_of_real(double number, bool single)
{
    return single ? (pun){ .single = (float)number }.short_bits : (pun){ .real = number }.bits;
}

bool mr_proto_take_payload(mr_bytes *in, mr_proto_item *item)
{
    uint64_t size;
    switch (item->wire) {
    case MR_PROTO_VARINT:
        return mr_varint_read(in, &item->integer);
    case MR_PROTO_FIXED64:
    case MR_PROTO_FIXED32:
        return mr_fixed_take(in, item->wire == MR_PROTO_FIXED64 ? 8 : 4, &item->integer);
    case MR_PROTO_SIZED:
        return mr_varint_read(in, &size) && mr_bytes_read(in, size, &item->bytes);
    default:
        return item->wire == MR_PROTO_GROUP || item->wire == MR_PROTO_GROUP_END;
    }
}

bool mr_proto_take(mr_bytes *in, mr_proto_item *out)
{
    mr_bytes rest = *in;
    int64_t depth = 0;
    do {
        uint64_t tag;
        if (!mr_varint_read(&rest, &tag) || tag < 8 || tag > UINT32_MAX)
            return false;
        *out = (mr_proto_item){ (uint32_t)(tag >> 3), (mr_proto_wire)(tag & 7) };
        depth += (out->wire == MR_PROTO_GROUP) - (out->wire == MR_PROTO_GROUP_END);
        if (depth < 0 || !mr_proto_take_payload(&rest, out))
            return false;
    } while (depth);
    *in = rest;
    return true;
}

mr_proto_item mr_proto_last(mr_bytes message, uint32_t number)
{
    mr_proto_item found = { 0 };
    for (mr_proto_item item; mr_proto_take(&message, &item);)
        if (item.number == number)
            found = item;
    return found;
}
