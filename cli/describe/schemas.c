/* Finds the columns of a topic's keys or values from their schema, which is in a registry or in a file. */
#include <strings.h>

#include "cli/describe/topic.h"
#include "connectors/formats/serde_settings.h"
#include "expr/text/utf8.h"

static const char *const format_names[] = {
    [MR_FORMAT_JSON] = "json", [MR_FORMAT_CSV] = "csv", [MR_FORMAT_AVRO] = "avro", [MR_FORMAT_PROTOBUF] = "protobuf"
};

static bool is_for_client(const char *option)
{
    return strncasecmp(option, "kafka.", strlen("kafka.")) == 0
               ? strcasecmp(option, "kafka.group.id") != 0
               : mr_bytes_among(mr_bytes_of(option), "subscribe|client|connectionString");
}

static bool is_for_registry(const char *option)
{
    for (const mr_option_spec *setting = mr_registry_options; setting->included; setting++)
        for (const mr_option_spec *spec = setting->included; spec->name; spec++)
            if (strcasecmp(spec->name, option) == 0)
                return true;
    return false;
}

static bool is_for_values(const char *option)
{
    return !mr_bytes_among(mr_bytes_of(option), "format|key|keyFormat") && strncasecmp(option, "key", 3) != 0;
}

static mr_ddl with_options(const mr_ddl *table, bool (*is_wanted)(const char *option))
{
    mr_ddl bare = { table->arena, table->name, table->connector };
    for (uint32_t i = 0; i < table->option_count; i++)
        if (is_for_client(table->options[i].name) || (is_wanted && is_wanted(table->options[i].name)))
            mr_ddl_set(&bare, table->options[i].name, table->options[i].value);
    return bare;
}

mr_ddl mr_ddl_for_client(const mr_ddl *table)
{
    return with_options(table, NULL);
}

bool mr_ddl_has_registry(const mr_ddl *table)
{
    for (uint32_t i = 0; i < table->option_count; i++)
        if (is_for_registry(table->options[i].name))
            return true;
    return false;
}

static const char *ask_registry_for_format(const mr_ddl *ddl, mr_error *err)
{
    mr_table table = { .name = ddl->name, .connector = ddl->connector };
    for (uint32_t i = 0; i < ddl->option_count; i++)
        MR_ARENA_PUSH(ddl->arena, table.options, table.option_count,
                      (mr_option){ ddl->options[i].name, ddl->options[i].value });
    if (!mr_registry_check_options(&table, err))
        return NULL;
    const char *subject = mr_serde_subject(&table, &mr_message_value, ddl->arena, err);
    mr_registry registry = { .table = &table, .arena = ddl->arena, .err = err };
    bool is_found = subject && mr_registry_find_format(&registry, subject);
    mr_registry_close(&registry);
    return is_found ? format_names[registry.format] : NULL;
}

/* For a Debezium format, returns the format of its events. NULL on error. */
static const char *find_format(const mr_ddl *ddl, const char *given, mr_error *err)
{
    for (size_t i = 0; given && i < MR_COUNT(format_names); i++)
        if (strcasestr(given, format_names[i]))
            return format_names[i];
    if (given)
        return given;
    if (mr_ddl_get(ddl, "avroSchema") || mr_ddl_get(ddl, "avroSchemaUrl"))
        return "avro";
    return mr_ddl_get(ddl, "descFilePath") ? "protobuf" : ask_registry_for_format(ddl, err);
}

const mr_type *mr_registered_columns(const mr_ddl *table, const char *subject, const char **format, mr_error *err)
{
    mr_ddl reader = with_options(table, subject ? is_for_registry : is_for_values);
    if (subject)
        mr_ddl_set(&reader, "schemaRegistrySubject", subject);
    if (!(*format = find_format(&reader, *format, err)))
        return NULL;
    mr_ddl_set(&reader, "format", *format);
    const mr_input *input = mr_ddl_compile(&reader, err);
    return input ? mr_type_struct(table->arena, input->schema->fields, input->visible_count) : NULL;
}
