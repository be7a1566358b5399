#include "expr/binary/wire.h"

#include "expr/numbers/numerals.h"

typedef unsigned __int128 uint128;

mr_varint mr_varint_at(mr_bytes bytes)
{
    uint64_t word = 0;
    if (bytes.size >= 8) {
        word = mr_load_word(bytes.data);
    } else if (bytes.size >= 4) {
        uint32_t head, tail;
        memcpy(&head, bytes.data, 4);
        memcpy(&tail, bytes.data + bytes.size - 4, 4);
        word = head | (uint64_t)tail << 8 * (bytes.size - 4);
    } else {
        for (size_t i = 0; i < bytes.size; i++)
            word |= (uint64_t)(uint8_t)bytes.data[i] << 8 * i;
    }
    uint64_t ends = ~word & MR_EACH_BYTE(0x80);
    /* Each step closes the gaps between neighbours: 7 bits become 14, then 28 and then 56. */
    word &= (ends ^ (ends - 1)) & MR_EACH_BYTE(0x7F);
    word -= (word & UINT64_C(0x7F007F007F007F00)) >> 1;
    word -= 3 * ((word & UINT64_C(0x3FFF00003FFF0000)) >> 2);
    word = (uint32_t)word | word >> 32 << 28;
    if (MR_LIKELY(ends)) {
        size_t size = (unsigned)__builtin_ctzll(ends) / 8 + 1;
        return (mr_varint){ word, size <= bytes.size ? size : 0 };
    }
    for (size_t i = 8; i < MR_MIN(bytes.size, (size_t)MR_VARINT_SIZE_MAX); i++) {
        word |= (uint64_t)(bytes.data[i] & 0x7F) << 7 * i;
        if (!(bytes.data[i] & 0x80))
            return (mr_varint){ word, i + 1 };
    }
    return (mr_varint){ 0 };
}

void mr_fixed_put(mr_buf *out, size_t size, uint64_t number)
{
    mr_buf_append(out, &(uint64_t){ htole64(number) }, size);
}

bool mr_unscaled_read(mr_bytes bytes, mr_int128 *out)
{
    if (bytes.size && bytes.size <= sizeof(int64_t)) {
        int64_t number = bytes.data[0] & 0x80 ? -1 : 0;
        for (size_t i = 0; i < bytes.size; i++)
            number = number * 256 + (uint8_t)bytes.data[i];
        *out = number;
        return true;
    }
    uint128 bits = bytes.size && (bytes.data[0] & 0x80) ? ~(uint128)0 : 0;
    for (size_t i = 0; i < bytes.size; i++) {
        if ((mr_int128)(bits << 8) >> 8 != (mr_int128)bits)
            return false;
        bits = bits << 8 | (uint8_t)bytes.data[i];
    }
    *out = (mr_int128)bits;
    return true;
}

size_t mr_unscaled_size(mr_int128 number)
{
    size_t size = 1;
    while (size < sizeof number && (uint128)((number >> (8 * size - 1)) + 1) > 1)
        size++;
    return size;
}

void mr_unscaled_put(mr_buf *out, size_t size, mr_int128 number)
{
    while (size-- > 0)
        mr_buf_byte(out, (char)(number >> MR_MIN(8 * size, 127)));
}

bool mr_proto_take_payload(mr_bytes *in, mr_proto_item *item)
{
    uint64_t size;
    switch (item->wire) {
    case MR_PROTO_VARINT:
        return mr_varint_take(in, &item->integer);
    case MR_PROTO_FIXED64:
        return mr_fixed_read(in, 8, &item->integer);
    case MR_PROTO_FIXED32:
        return mr_fixed_read(in, 4, &item->integer);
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
