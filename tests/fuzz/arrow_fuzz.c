/* A column that Python sends for a Parquet or Delta table. The first byte picks the type that it is read as. */
#include "connectors/lake/arrow.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    mr_arena arena = { 0 };
    const mr_field fields[] = { { "b", &mr_type_boolean }, { "floats", mr_type_array(&arena, &mr_type_float) } };
    const mr_type *types[] = { &mr_type_bigint, &mr_type_string, mr_type_decimal(&arena, 10, 2),
                               mr_type_struct(&arena, fields, MR_COUNT(fields)),
                               mr_type_map(&arena, &mr_type_tinyint, &mr_type_void) };
    const mr_type *type = types[data[0] % MR_COUNT(types)];
    size_t count, count_again;
    const mr_value *values =
        mr_arrow_take_column(&(mr_marshal_reader){ { (const char *)data + 1, size - 1 } }, type, &arena, &count);
    if (values) {
        mr_buf again = { 0 };
        mr_arrow_put_column(&again, type, values, count, &arena);
        mr_marshal_reader in = { mr_buf_bytes(&again) };
        mr_arrow_take_column(&in, type, &arena, &count_again);
        MR_ASSERT(!in.broken && !in.rest.size && count_again == count);
        mr_buf_free(&again);
    }
    mr_arena_free(&arena);
    return 0;
}
