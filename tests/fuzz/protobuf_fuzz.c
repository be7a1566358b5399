/* A serialized file descriptor, and a record of its first message. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    mr_bytes record, file = split_input(data, size, &arena, &record);
    mr_proto_source source = { &file, 1, .path = &(int64_t){ 0 }, 1 };
    mr_proto_options options = { size & 1, size & 2, size & 4, size & 8, (int64_t)(size % 3) };
    decode_and_encode(mr_proto_schema(&arena, &source, &options, &(mr_error){ 0 }), record, &arena);
    mr_arena_free(&arena);
    return 0;
}
