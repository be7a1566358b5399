/* connectors/formats/key.c: which columns a table's key has, and whether its format can hold them. */
#include "connectors/formats/key.h"

#include <ctype.h>
#include <strings.h>

#include "connectors/formats/registry_options.h"

static mr_key_format format_of(const mr_table *table)
{
    static const char *const names[] = { "string", "json", "avro", "protobuf", "long", "int", "uuid" };
    mr_key_format format = 0;
    while (format < MR_KEY_TEXT && strcasecmp(mr_option_text(table, "keyFormat", ""), names[format]) != 0)
        format++;
    bool is_registered_avro =
        mr_is_debezium(table) && mr_format_of(table) == MR_FORMAT_AVRO && mr_registry_is_given(table);
    return format == MR_KEY_TEXT && is_registered_avro ? MR_KEY_AVRO : format;
}

/* NULL if the format can hold the columns. */
static const char *find_misfit(const mr_key_layout *key)
{
    const mr_type *first = key->type->fields[0].type;
    bool is_single = key->columns.count == 1;
    switch (key->format) {
    case MR_KEY_STRING:
        return is_single && first->kind < MR_VARIANT ? NULL : "needs a key of one column that is not nested";
    case MR_KEY_LONG:
    case MR_KEY_INT:
        return is_single && mr_type_is_integer(first) ? NULL : "needs a key of one integer column";
    case MR_KEY_UUID:
        return is_single && first->kind == MR_STRING ? NULL : "needs a key of one STRING column";
    default:
        return NULL;
    }
}

static bool check_format(const mr_key_layout *key, mr_error *err)
{
    const mr_table *table = key->table;
    if (!key->columns.count) {
        mr_option_refuse(table, "keyFormat", "has no columns to apply to", err);
        return mr_error_hint(err, "Name them in the option 'key', or in a PRIMARY KEY.");
    }
    if (find_misfit(key))
        return mr_option_refuse(table, "keyFormat", find_misfit(key), err);
    bool is_bare_text = key->format == MR_KEY_STRING || key->format == MR_KEY_UUID;
    bool is_text = is_bare_text || (key->format == MR_KEY_JSON && !mr_registry_is_given(table));
    if (!is_text && strcmp(table->connector, "kinesis") == 0)
        return mr_option_refuse(table, "keyFormat", "makes binary keys, and a Kinesis partition key is text", err);
    return is_bare_text || !mr_option_find(table, "partitionedBy") ||
           mr_option_refuse(table, "partitionedBy", "needs keys that are a column's text", err);
}

bool mr_key_layout_of(mr_plan *plan, const mr_table *table, const mr_type *row, mr_key_layout *out, mr_error *err)
{
    *out = (mr_key_layout){ table, format_of(table) };
    if (!mr_columns_of_key(table, row, &plan->arena, &out->columns, err))
        return false;
    mr_field *fields = MR_ARENA_ARRAY(&plan->arena, mr_field, out->columns.count);
    for (uint32_t i = 0; i < out->columns.count; i++)
        fields[i] = row->fields[out->columns.items[i]];
    out->type = mr_type_struct(&plan->arena, fields, out->columns.count);
    return out->format == MR_KEY_TEXT || check_format(out, err);
}

bool mr_is_uuid(mr_bytes text)
{
    static const char layout[] = "00000000-0000-0000-0000-000000000000";
    bool fits = text.size == sizeof layout - 1;
    for (size_t i = 0; fits && i < text.size; i++)
        fits = layout[i] == '-' ? text.data[i] == '-' : isxdigit((unsigned char)text.data[i]);
    return fits;
}
