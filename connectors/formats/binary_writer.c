/* Rows to Avro or Protobuf, behind the registry's id for their schema if there is a registry. */
#include <endian.h>

#include "connectors/formats/binary.h"
#include "expr/binary/wire.h"

struct mr_binary_writer {
    mr_binary_settings settings;
    const mr_type *columns;
    const char *subject;
    mr_arena *arena;
    mr_translation translation;
    mr_buf prefix;
};

static bool translate(mr_binary_writer *writer, const mr_registered *parts, mr_error *err)
{
    const mr_schema *schema = mr_binary_compile(&writer->settings, parts, NULL, 0, writer->arena, err);
    if (schema && mr_translation_for_writing(writer->arena, writer->columns, schema, &writer->translation, err))
        return true;
    err->where = writer->settings.table->where;
    return false;
}

mr_binary_writer *mr_binary_writer_create(mr_plan *plan, const mr_table *table, const mr_type *columns, mr_error *err)
{
    mr_binary_writer *writer = MR_ARENA_NEW(&plan->arena, mr_binary_writer);
    *writer = (mr_binary_writer){ .columns = columns, .arena = &plan->arena, .prefix.arena = &plan->arena };
    mr_binary_settings *settings = &writer->settings;
    if (!mr_binary_settings_read(&plan->arena, table, settings, err) ||
        (settings->has_registry && !(writer->subject = mr_binary_subject(settings, "topic", &plan->arena, err))))
        return NULL;
    bool uses_latest = settings->is_protobuf || !mr_option_bool(table, "schemaRegistryAutoRegister", true);
    if (!settings->local.count && uses_latest && settings->has_registry)
        return writer;
    if (!settings->local.count && settings->is_protobuf) {
        mr_option_refuse(table, "descFilePath", "is missing, and so is \"schemaRegistryAddress\"", err);
        return NULL;
    }
    if (!settings->local.count) {
        mr_buf derived = { .arena = &plan->arena };
        if (!mr_avro_schema_of(columns, table->declared ? table->not_null : NULL, true, &derived, err)) {
            err->where = table->where;
            return NULL;
        }
        MR_ARENA_PUSH(&plan->arena, settings->local.parts, settings->local.count, mr_buf_bytes(&derived));
    }
    return translate(writer, &settings->local, err) ? writer : NULL;
}

static bool agree_on_schema(mr_binary_writer *writer, mr_registry *registry)
{
    const mr_binary_settings *settings = &writer->settings;
    mr_registered schema = settings->local;
    if (!schema.count &&
        !(mr_registry_latest(registry, writer->subject, &schema) && translate(writer, &schema, registry->err)))
        return false;
    mr_proto_source source = { schema.parts, schema.count, settings->message_name, &(int64_t){ 0 }, 1 };
    size_t file = schema.count - 1;
    if ((settings->is_protobuf && !mr_proto_locate(writer->arena, &source, &file, registry->err)) ||
        (settings->local.count && !mr_registry_put(registry, writer->subject, &schema, file)))
        return false;
    mr_buf_byte(&writer->prefix, 0);
    mr_buf_append(&writer->prefix, &(uint32_t){ htobe32((uint32_t)schema.id) }, sizeof(uint32_t));
    if (!settings->is_protobuf)
        return true;
    size_t steps = source.path_size == 1 && source.path[0] == 0 ? 0 : source.path_size;
    mr_zigzag_put(&writer->prefix, (int64_t)steps);
    for (size_t i = 0; i < steps; i++)
        mr_zigzag_put(&writer->prefix, source.path[i]);
    return true;
}

bool mr_binary_writer_prepare(mr_binary_writer *writer, const _Atomic bool *stopping, mr_error *err)
{
    if (!writer->settings.has_registry || writer->prefix.size)
        return true;
    mr_registry registry = {
        writer->settings.table, writer->settings.is_protobuf, writer->arena, { .stopping = stopping }, .err = err
    };
    bool agreed = agree_on_schema(writer, &registry);
    mr_web_close(&registry.web);
    if (!agreed)
        err->fault = MR_FAULT_EXTERNAL;
    return agreed;
}

bool mr_binary_write(const mr_binary_writer *writer, const mr_value *row, mr_arena *arena, mr_buf *out, mr_error *err)
{
    mr_buf_append(out, writer->prefix.data, writer->prefix.size);
    return mr_translate_out(&writer->translation, MR_LIST(row, writer->columns->field_count), arena, out, err);
}
