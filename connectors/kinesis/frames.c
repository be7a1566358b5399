#include "connectors/kinesis/frames.h"

#include <openssl/evp.h>
#include <zlib.h>

#include "expr/binary/wire.h"

enum { PRELUDE_BYTES = 12, CRC_BYTES = 4, FRAME_BYTES_MAX = 64 << 20, HEADER_BYTES = 6, HEADER_STRING = 7 };
enum { MD5_BYTES = 16, KPL_KEY = 1, KPL_RECORD = 3, RECORD_KEY_INDEX = 1, RECORD_DATA = 3 };

static uint32_t big_endian(const char *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

static bool ends_with_crc(const char *bytes, size_t size)
{
    return crc32_z(0, (const Bytef *)bytes, size - CRC_BYTES) == big_endian(bytes + size - CRC_BYTES, CRC_BYTES);
}

static bool take_counted(mr_bytes *in, size_t count_size, mr_bytes *out)
{
    return mr_bytes_read(in, count_size, out) && mr_bytes_read(in, big_endian(out->data, count_size), out);
}

static bool take_header(mr_bytes *in, mr_event_frame *frame)
{
    static const uint8_t sizes[] = { 0, 0, 1, 2, 4, 8, 0, 0, 8, 16 };
    mr_bytes name, value;
    uint64_t type;
    if (!take_counted(in, 1, &name) || !mr_fixed_read(in, 1, &type) || type >= MR_COUNT(sizes) ||
        !(type == HEADER_BYTES || type == HEADER_STRING ? take_counted(in, 2, &value)
                                                        : mr_bytes_read(in, sizes[type], &value)))
        return false;
    if (mr_bytes_equal(name, MR_BYTES(":event-type")))
        frame->event = value;
    if (mr_bytes_equal(name, MR_BYTES(":exception-type")) || mr_bytes_equal(name, MR_BYTES(":error-code")))
        frame->exception = value;
    return true;
}

int mr_event_frame_take(mr_bytes *in, mr_event_frame *out)
{
    if (in->size < PRELUDE_BYTES)
        return 0;
    size_t size = big_endian(in->data, 4), headers_size = big_endian(in->data + 4, 4);
    if (!ends_with_crc(in->data, PRELUDE_BYTES) || size > FRAME_BYTES_MAX ||
        size < PRELUDE_BYTES + headers_size + CRC_BYTES)
        return -1;
    mr_bytes whole;
    if (!mr_bytes_read(in, size, &whole))
        return 0;
    mr_bytes headers = { whole.data + PRELUDE_BYTES, headers_size };
    *out =
        (mr_event_frame){ .payload = { headers.data + headers_size, size - PRELUDE_BYTES - headers_size - CRC_BYTES } };
    while (headers.size)
        if (!take_header(&headers, out))
            return -1;
    return ends_with_crc(whole.data, size) ? 1 : -1;
}

static bool find_aggregate(mr_bytes data, mr_bytes *out)
{
    static const char magic[4] = { '\xf3', '\x89', '\x9a', '\xc2' };
    unsigned char digest[EVP_MAX_MD_SIZE];
    if (data.size <= sizeof magic + MD5_BYTES || memcmp(data.data, magic, sizeof magic) != 0)
        return false;
    *out = (mr_bytes){ data.data + sizeof magic, data.size - sizeof magic - MD5_BYTES };
    return EVP_Digest(out->data, out->size, digest, NULL, EVP_md5(), NULL) &&
           memcmp(digest, out->data + out->size, MD5_BYTES) == 0;
}

mr_user_record *mr_kpl_split(mr_user_record outer, mr_arena *arena, size_t *count)
{
    mr_bytes message = { 0 }, *keys = NULL;
    mr_user_record *records = NULL;
    size_t key_count = 0;
    bool is_sound = find_aggregate(outer.data, &message);
    mr_proto_item item;
    for (mr_bytes rest = message; is_sound && mr_proto_take(&rest, &item);)
        if (item.number == KPL_KEY)
            MR_ARENA_PUSH(arena, keys, key_count, item.bytes);
    for (*count = 0; is_sound && mr_proto_take(&message, &item);) {
        if (item.number != KPL_RECORD)
            continue;
        uint64_t key = mr_proto_last(item.bytes, RECORD_KEY_INDEX).integer;
        if ((is_sound = key < key_count))
            MR_ARENA_PUSH(arena, records, *count,
                          (mr_user_record){ keys[key], mr_proto_last(item.bytes, RECORD_DATA).bytes });
    }
    if (is_sound && !message.size && *count)
        return records;
    *count = 1;
    return mr_arena_copy(arena, &outer, sizeof outer);
}
