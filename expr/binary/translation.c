#include "expr/binary/schema.h"

mr_value *mr_decoding_values(mr_decoding *in, size_t count)
{
    if (count <= MR_RECORD_VALUES_MAX && (in->values += count) <= MR_RECORD_VALUES_MAX)
        return mr_values_alloc(in->arena, count);
    mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN, "the record holds more than %d values", MR_RECORD_VALUES_MAX);
    return NULL;
}

bool mr_translation_for_reading(mr_arena *arena, const mr_schema *writer, const mr_schema *reader, const mr_type *type,
                                mr_translation *out, mr_error *err)
{
    *out = (mr_translation){ writer };
    return (!reader || mr_fit_create(arena, writer->type, reader->type, reader->guide, false, &out->fits[0], err)) &&
           mr_fit_create(arena, (reader ? reader : writer)->type, type, NULL, false, &out->fits[1], err);
}

bool mr_translation_for_writing(mr_arena *arena, const mr_type *type, const mr_schema *schema, mr_translation *out,
                                mr_error *err)
{
    *out = (mr_translation){ schema };
    return mr_fit_create(arena, type, schema->type, schema->guide, true, &out->fits[0], err);
}

bool mr_translate_in(const mr_translation *translation, mr_bytes *bytes, mr_arena *arena, mr_value *out, mr_error *err)
{
    mr_decoding in = { *bytes, arena, .err = err };
    bool decoded = translation->schema->decode(translation->schema, &in, out);
    *bytes = in.rest;
    return decoded && mr_fit_apply(translation->fits[0], out, arena, err) &&
           mr_fit_apply(translation->fits[1], out, arena, err);
}

bool mr_translate_out(const mr_translation *translation, mr_value value, mr_arena *arena, mr_buf *out, mr_error *err)
{
    return mr_fit_apply(translation->fits[0], &value, arena, err) &&
           translation->schema->encode(translation->schema, &value, out, err);
}
