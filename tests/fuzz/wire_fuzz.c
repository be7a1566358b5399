/* A value that a Python or Java host sends. The first byte picks the type that it is read as. */
#include "host/marshal.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    mr_arena arena = { 0 };
    const mr_field fields[] = { { "n", &mr_type_int }, { "texts", mr_type_array(&arena, &mr_type_string) } };
    const mr_type *types[] = { &mr_type_bigint,
                               &mr_type_string,
                               mr_type_decimal(&arena, 10, 2),
                               mr_type_struct(&arena, fields, MR_COUNT(fields)),
                               mr_type_map(&arena, &mr_type_string, &mr_type_double),
                               &mr_type_binary,
                               &mr_type_boolean,
                               &mr_type_date,
                               &mr_type_timestamp };
    const mr_type *type = types[data[0] % MR_COUNT(types)];
    mr_bytes sent = { (const char *)data + 1, size - 1 };
    MR_ASSERT(mr_marshal_skip(&(mr_marshal_reader){ sent }).size <= sent.size);
    mr_marshal_reader in = { sent };
    mr_value value = mr_marshal_take_value(&in, type, &arena);
    if (!in.broken) {
        mr_buf again = { .arena = &arena };
        mr_marshal_put_value(&again, type, &value);
        in = (mr_marshal_reader){ mr_buf_bytes(&again) };
        mr_marshal_take_value(&in, type, &arena);
        MR_ASSERT(!in.broken && in.rest.size == 0);
    }
    mr_arena_free(&arena);
    return 0;
}
