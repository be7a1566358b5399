/* tests/fuzz/fuzz.h: what the fuzzers of binary formats share. */
#pragma once

#include "expr/binary/schema.h"
#include "expr/json/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An input of two parts has "||" between them. Each is copied, so that a read past its end is caught. */
static inline mr_bytes split_input(const uint8_t *data, size_t size, mr_arena *arena, mr_bytes *second)
{
    const uint8_t *mark = memmem(data, size, "||", 2);
    size_t first = mark ? (size_t)(mark - data) : size, skipped = mark ? first + 2 : size;
    *second = (mr_bytes){ mr_arena_copy(arena, data + skipped, size - skipped), size - skipped };
    return (mr_bytes){ mr_arena_copy(arena, data, first), first };
}

/* What was decoded must be fit to print. */
static inline void resolve_and_print(const mr_schema *writer, const mr_schema *reader, bool is_strict, mr_bytes record,
                                     mr_arena *arena)
{
    mr_error err;
    mr_translation reading;
    mr_value value;
    mr_resolution resolution = { writer, &reader, 1, is_strict, reader->type(reader, arena, &err) };
    if (resolution.type && writer->plan_reading(&resolution, arena, &reading, &err) &&
        mr_translation_decode(&reading, &record, arena, &value, &err))
        mr_json_encode(mr_json_encoder_create(arena, resolution.type, &(mr_json_options){ 0 }), &value,
                       &(mr_buf){ .arena = arena });
}

/* So too here, and what is encoded from it must decode again. */
static inline void decode_and_encode(const mr_schema *schema, mr_bytes record, mr_arena *arena)
{
    mr_error err;
    mr_translation reading, writing;
    mr_value value;
    const mr_type *type = schema ? schema->type(schema, arena, &err) : NULL;
    if (!type || !schema->plan_reading(&(mr_resolution){ schema, &schema, 1, true, type }, arena, &reading, &err) ||
        !mr_translation_decode(&reading, &record, arena, &value, &err))
        return;
    mr_buf text = { .arena = arena }, again = { .arena = arena };
    mr_json_encode(mr_json_encoder_create(arena, type, &(mr_json_options){ 0 }), &value, &text);
    if (schema->plan_writing(schema, type, arena, &writing, &err) &&
        mr_translation_encode(&writing, value, arena, &again, &err)) {
        record = (mr_bytes){ mr_buf_string(&again), again.size };
        MR_ASSERT(mr_translation_decode(&reading, &record, arena, &value, &err) && record.size == 0);
    }
}
