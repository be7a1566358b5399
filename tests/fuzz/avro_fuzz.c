/* An Avro schema, and a record. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    mr_bytes record, text = split_input(data, size, &arena, &record);
    decode_and_encode(mr_avro_schema(&arena, &text, 1, &(mr_error){ 0 }), record, &arena);
    mr_arena_free(&arena);
    return 0;
}
