/* Rows to Avro or Protobuf, behind the registry's id for their schema if there is a registry. */
#include "connectors/formats/framing.h"
#include "connectors/formats/serde_settings.h"

struct mr_serializer {
    mr_serde_settings settings;
    const mr_type *columns;
    const bool *not_null;
    bool is_derived; /* The local schema comes from the columns. */
    mr_arena *arena;
    mr_translation translation;
    bool is_bare;
    mr_buf prefix;
};

static bool translate(mr_serializer *writer, const mr_registered *parts, mr_error *err)
{
    const mr_schema *schema = mr_serde_compile(&writer->settings, parts, NULL, 0, writer->arena, err);
    const mr_type *columns = writer->columns, *only = columns->field_count == 1 ? columns->fields[0].type : NULL;
    writer->is_bare = false;
    if (schema && schema->plan_writing(schema, columns, writer->arena, &writer->translation, err))
        return true;
    writer->is_bare = schema && only && (!schema->has_fields || only->kind == MR_STRUCT);
    if (writer->is_bare && schema->plan_writing(schema, only, writer->arena, &writer->translation,
                                                schema->has_fields ? &(mr_error){ 0 } : err)) {
        if (writer->settings.has_registry && !writer->settings.is_protobuf)
            mr_avro_omit_length(schema, writer->arena, &writer->translation);
        return true;
    }
    err->where = writer->settings.table->where;
    return false;
}

static bool derive(mr_serializer *writer, const mr_schema *existing, mr_error *err)
{
    mr_serde_settings *settings = &writer->settings;
    bool is_bare = settings->part == &mr_message_key && writer->columns->field_count == 1;
    mr_avro_derivation how = { is_bare ? NULL : writer->not_null, true, existing };
    mr_buf text = { .arena = writer->arena };
    if (!mr_avro_schema_of(is_bare ? writer->columns->fields[0].type : writer->columns, &how, &text, err)) {
        err->where = settings->table->where;
        return false;
    }
    settings->local = (mr_registered){ 0 };
    MR_ARENA_PUSH(writer->arena, settings->local.parts, settings->local.count, mr_buf_bytes(&text));
    return translate(writer, &settings->local, err);
}

mr_serializer *mr_serializer_create(mr_plan *plan, const mr_serde *serde, const mr_type *columns, mr_error *err)
{
    const mr_table *table = serde->table;
    mr_serializer *writer = MR_ARENA_NEW(&plan->arena, mr_serializer);
    *writer = (mr_serializer){
        .columns = columns, .not_null = serde->not_null, .arena = &plan->arena, .prefix.arena = &plan->arena
    };
    mr_serde_settings *settings = &writer->settings;
    if (!mr_serde_settings_read(&plan->arena, serde, settings, err) ||
        (settings->has_registry && !(settings->subject = mr_serde_subject(table, serde->part, &plan->arena, err))))
        return NULL;
    bool uses_latest = settings->is_protobuf || !mr_registry_may_register(table);
    if (!settings->local.count && uses_latest && settings->has_registry)
        return writer;
    if (!settings->local.count && settings->is_protobuf) {
        mr_option_refuse(table, serde->part->descriptor_file, "is missing, and so is \"schemaRegistryAddress\"", err);
        return NULL;
    }
    writer->is_derived = !settings->local.count;
    return (writer->is_derived ? derive(writer, NULL, err) : translate(writer, &settings->local, err)) ? writer : NULL;
}

/* A derived schema keeps the names in the subject's latest version, if there is one. A key uses that version itself. */
static bool follow_subject(mr_serializer *writer, mr_registry *registry)
{
    mr_serde_settings *settings = &writer->settings;
    mr_registered latest;
    if (!mr_registry_latest(registry, settings->subject, &latest))
        return registry->status == 404;
    if (settings->part == &mr_message_key && translate(writer, &latest, registry->err)) {
        settings->local = (mr_registered){ 0 };
        return true;
    }
    const mr_schema *existing = mr_serde_compile(settings, &latest, NULL, 0, writer->arena, registry->err);
    return existing && derive(writer, existing, registry->err);
}

static bool agree_on_schema(mr_serializer *writer, mr_registry *registry)
{
    const mr_serde_settings *settings = &writer->settings;
    if (writer->is_derived && !follow_subject(writer, registry))
        return false;
    mr_registered schema = settings->local;
    if (!schema.count &&
        !(mr_registry_latest(registry, settings->subject, &schema) && translate(writer, &schema, registry->err)))
        return false;
    mr_proto_source source = { schema.parts, schema.count, settings->message_name, &(int64_t){ 0 }, 1 };
    size_t file = schema.count - 1;
    if ((settings->is_protobuf && !mr_proto_locate(writer->arena, &source, &file, registry->err)) ||
        (settings->local.count && !mr_registry_put(registry, settings->subject, &schema, file)))
        return false;
    mr_frame_write(&writer->prefix, schema.id, source.path, settings->is_protobuf ? source.path_size : 0);
    return true;
}

bool mr_serializer_prepare(mr_serializer *writer, const _Atomic bool *stopping, mr_error *err)
{
    if (!writer->settings.has_registry || writer->prefix.size)
        return true;
    mr_registry registry = {
        writer->settings.table, writer->settings.format, writer->arena, { .stopping = stopping }, .err = err
    };
    bool agreed = agree_on_schema(writer, &registry);
    mr_registry_close(&registry);
    if (!agreed)
        err->fault = MR_FAULT_EXTERNAL;
    return agreed;
}

bool mr_serialize(const mr_serializer *writer, const mr_value *row, mr_arena *arena, mr_buf *out, mr_error *err)
{
    mr_buf_append(out, writer->prefix.data, writer->prefix.size);
    return mr_translation_encode(&writer->translation,
                                 writer->is_bare ? *row : MR_LIST(row, writer->columns->field_count), arena, out, err);
}
