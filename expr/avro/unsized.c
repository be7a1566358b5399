/* Confluent's serializers write a value of the schema "bytes" as it stands, without the length that Avro puts first. */
#include "expr/avro/avro.h"
#include "expr/binary/wire.h"

static bool decode_unsized(const void *plan, mr_decoding *in, mr_value *out)
{
    const mr_translation *sized = plan;
    mr_buf bytes = { .arena = in->arena };
    mr_zigzag_put(&bytes, (int64_t)in->rest.size);
    mr_buf_append(&bytes, in->rest.data, in->rest.size);
    in->rest = mr_buf_bytes(&bytes);
    return sized->decode(sized->plan, in, out);
}

static bool encode_unsized(const void *plan, const mr_value *value, mr_buf *out, mr_arena *arena, mr_error *err)
{
    mr_buf sized = { .arena = arena };
    if (!mr_translation_encode(plan, *value, arena, &sized, err))
        return false;
    mr_bytes bytes = mr_buf_bytes(&sized);
    MR_ASSERT(mr_zigzag_take(&bytes, &(int64_t){ 0 }));
    mr_buf_append(out, bytes.data, bytes.size);
    return true;
}

void mr_avro_omit_length(const mr_schema *schema, mr_arena *arena, mr_translation *translation)
{
    if (((const mr_avro_node *)schema->root)->kind != MR_AVRO_BYTES)
        return;
    translation->plan = mr_arena_copy(arena, translation, sizeof *translation);
    translation->decode = decode_unsized;
    translation->encode = encode_unsized;
}
