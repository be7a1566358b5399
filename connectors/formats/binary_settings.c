#include "base/file.h"
#include "connectors/formats/binary.h"
#include "connectors/formats/format.h"

#define RECURSION "recursive.fields.max.depth"

const mr_option_spec mr_binary_format_options[] = {
    { MR_OPTION_TEXT, "avroSchema" },
    { MR_OPTION_TEXT, "avroSchemaUrl" },
    { MR_OPTION_TEXT, "descFilePath" },
    { MR_OPTION_TEXT, "messageName" },
    { MR_OPTION_INTEGER, RECURSION },
    { MR_OPTION_BOOLEAN, "enums.as.ints" },
    { MR_OPTION_TEXT, "schemaRegistryAddress" },
    { MR_OPTION_TEXT, "schemaRegistrySubject" },
    { MR_OPTION_TEXT, "schemaRegistryUserInfo" },
    { MR_OPTION_TEXT, "schemaRegistryToken" },
    { MR_OPTION_TEXT, "schemaRegistryCaFile" },
    { MR_OPTION_BOOLEAN, "schemaRegistryAutoRegister" },
    { 0 },
};

static bool read_local(mr_arena *arena, mr_binary_settings *settings, mr_error *err)
{
    const mr_table *table = settings->table;
    const char *option = settings->is_protobuf ? "descFilePath" : "avroSchemaUrl",
               *path = mr_option_text(table, option, NULL);
    mr_buf text = { .arena = arena };
    if (!path)
        mr_buf_text(&text, settings->is_protobuf ? "" : mr_option_text(table, "avroSchema", ""));
    else if (!mr_file_read(path + (strncmp(path, "file://", 7) == 0 ? 7 : 0), MR_SCHEMA_BYTES_MAX, &text, err))
        return false;
    if (!path && !text.size)
        return true;
    if (!settings->is_protobuf) {
        MR_ARENA_PUSH(arena, settings->local.parts, settings->local.count, mr_buf_bytes(&text));
        return true;
    }
    mr_proto_source source = { 0 };
    bool is_valid = mr_proto_split_set(arena, mr_buf_bytes(&text), &source, err);
    settings->local = (mr_registered){ source.files, source.file_count };
    return is_valid;
}

bool mr_binary_settings_read(mr_arena *arena, const mr_table *table, mr_binary_settings *out, mr_error *err)
{
    const char *address = mr_option_text(table, "schemaRegistryAddress", NULL);
    mr_option_hide(table, "schemaRegistryUserInfo");
    mr_option_hide(table, "schemaRegistryToken");
    *out = (mr_binary_settings){ table,
                                 mr_format_of(table) == MR_FORMAT_PROTOBUF,
                                 address,
                                 mr_option_text(table, "messageName", NULL),
                                 { .emit_defaults = true,
                                   .upcast_unsigned = true,
                                   .unwrap_wrappers = true,
                                   .enums_as_ints = mr_option_bool(table, "enums.as.ints", false),
                                   .recursion_max = mr_option_int(table, RECURSION, 0) } };
    if (address && !mr_web_is_url(address))
        return mr_option_refuse(table, "schemaRegistryAddress", "must start with http:// or https://", err);
    return mr_option_check_range(table, RECURSION, 1, 10, err) && read_local(arena, out, err);
}

const char *mr_binary_subject(const mr_binary_settings *settings, const char *topic_option, mr_arena *arena,
                              mr_error *err)
{
    const char *subject = mr_option_text(settings->table, "schemaRegistrySubject", NULL);
    const char *topic =
        mr_option_text(settings->table, topic_option, mr_option_text(settings->table, "streamName", NULL));
    if (subject || (topic && !strchr(topic, ',')))
        return subject ? subject : mr_arena_format(arena, "%s-value", topic);
    mr_option_refuse(settings->table, "schemaRegistrySubject", "is needed, since it does not name one topic", err);
    return NULL;
}

const mr_schema *mr_binary_compile(const mr_binary_settings *settings, const mr_registered *schema, const int64_t *path,
                                   size_t path_size, mr_arena *arena, mr_error *err)
{
    static const int64_t first;
    if (!settings->is_protobuf)
        return mr_avro_schema(arena, schema->parts, schema->count, err);
    mr_proto_source source = { schema->parts, schema->count, path ? NULL : settings->message_name, path ? path : &first,
                               path ? path_size : 1 };
    return mr_proto_schema(arena, &source, &settings->options, err);
}
