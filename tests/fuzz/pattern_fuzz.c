/* A datetime pattern, and text to read with it. What the pattern writes is read too. */
#include "expr/time/time.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const mr_type *const types[] = { &mr_type_timestamp, &mr_type_timestamp_ntz, &mr_type_date };
    mr_arena arena = { 0 };
    mr_error err;
    mr_bytes text, pattern = split_input(data, size, &arena, &text);
    const mr_type *type = types[size % MR_COUNT(types)];
    const mr_zone *zone = mr_zone_find(MR_BYTES("America/St_Johns"));
    const mr_time_pattern *reading = mr_time_pattern_compile(&arena, pattern, true, &err),
                          *writing = mr_time_pattern_compile(&arena, pattern, false, &err);
    int64_t value = 0;
    mr_copy(&value, text.data, MR_MIN(text.size, type == &mr_type_date ? 3 : sizeof value));
    int64_t parsed;
    if (reading && mr_time_pattern_parse(reading, text, type, zone, &parsed))
        value = parsed;
    mr_buf written = { .arena = &arena };
    if (writing)
        mr_time_pattern_format(writing, &written, type, value, zone);
    if (reading && mr_time_pattern_parse(reading, mr_buf_bytes(&written), type, zone, &parsed))
        mr_time_format_iso(&written, type, parsed, zone);
    mr_arena_free(&arena);
    return 0;
}
