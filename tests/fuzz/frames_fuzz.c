/* The headers and the payload of a frame of AWS's event stream, whose payload is then taken for an aggregate of
 * records. The checksums are added here, since a fuzzer cannot guess them. */
#include <endian.h>
#include <openssl/evp.h>
#include <zlib.h>

#include "connectors/kinesis/frames.h"
#include "tests/fuzz/fuzz.h"

static void append_word(mr_buf *out, size_t word)
{
    mr_buf_append(out, &(uint32_t){ htobe32((uint32_t)word) }, sizeof(uint32_t));
}

static void split_aggregate(mr_bytes message, mr_arena *arena)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned digest_size;
    EVP_Digest(message.data, message.size, digest, &digest_size, EVP_md5(), NULL);
    mr_buf data = { .arena = arena };
    mr_buf_text(&data, "\xf3\x89\x9a\xc2");
    mr_buf_append(&data, message.data, message.size);
    mr_buf_append(&data, digest, digest_size);
    size_t count;
    const mr_user_record *records = mr_kpl_split((mr_user_record){ MR_BYTES("k"), mr_buf_bytes(&data) }, arena, &count);
    MR_ASSERT(count > 0);
    for (size_t i = 0; i < count; i++)
        MR_ASSERT(records[i].key.size <= data.size && records[i].data.size <= data.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    mr_event_frame frame;
    mr_event_frame_take(&(mr_bytes){ (const char *)data, size }, &frame);

    mr_bytes payload, headers = split_input(data, size, &arena, &payload);
    mr_buf whole = { .arena = &arena };
    append_word(&whole, 16 + headers.size + payload.size);
    append_word(&whole, headers.size);
    append_word(&whole, crc32_z(0, (const Bytef *)whole.data, whole.size));
    mr_buf_append(&whole, headers.data, headers.size);
    mr_buf_append(&whole, payload.data, payload.size);
    append_word(&whole, crc32_z(0, (const Bytef *)whole.data, whole.size));
    mr_bytes rest = { mr_arena_copy(&arena, whole.data, whole.size), whole.size };
    if (mr_event_frame_take(&rest, &frame) > 0)
        MR_ASSERT(rest.size == 0 && mr_bytes_equal(frame.payload, payload));
    split_aggregate(payload, &arena);
    mr_arena_free(&arena);
    return 0;
}
