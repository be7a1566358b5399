/* Tells a topic's keyFormat from its keys. */
#include "cli/describe/infer.h"
#include "cli/describe/topic.h"
#include "connectors/formats/json_subject.h"
#include "expr/text/utf8.h"

typedef struct {
    uint32_t all, text, framed, longs, ints, uuids;
    mr_json_list json;
} key_counts;

static bool is_text(mr_bytes key)
{
    for (size_t i = 0; i < key.size; i++)
        if ((unsigned char)key.data[i] < '\t')
            return false;
    return mr_utf8_is_valid(key);
}

static key_counts count_keys(const mr_topic_sample *sample)
{
    mr_arena *arena = sample->table->arena;
    key_counts counts = { 0 };
    for (uint32_t i = 0; i < sample->count; i++) {
        mr_bytes key = sample->messages[i].key;
        if (!key.data)
            continue;
        counts.all++;
        counts.text += is_text(key);
        counts.framed += mr_has_schema_id(key) && (key.data[1] || key.data[2] || key.data[3] || key.data[4]);
        counts.longs += key.size == sizeof(int64_t);
        counts.ints += key.size == sizeof(int32_t);
        counts.uuids += key.size == 2 * sizeof(int64_t);
        key = key.size ? mr_json_unframed(key) : key;
        const mr_json *json =
            key.size && (*key.data == '{' || *key.data == '"') ? mr_json_parse(arena, key, &(mr_error){ 0 }) : NULL;
        if (json)
            mr_json_list_add(&counts.json, json, arena);
    }
    return counts;
}

/* The STRING or BIGINT column whose value the first keys repeat, or NULL. */
static const char *column_like_keys(const mr_topic_sample *sample)
{
    enum { KEYS_COMPARED = 100 };
    const mr_ddl *table = sample->table;
    const mr_json *values[KEYS_COMPARED];
    mr_bytes keys[KEYS_COMPARED];
    uint32_t count = 0;
    for (uint32_t i = 0; i < MR_MIN(sample->count, (uint32_t)KEYS_COMPARED); i++)
        if ((keys[count] = sample->messages[i].key).data &&
            (values[count] = mr_json_parse(table->arena, sample->messages[i].value, &(mr_error){ 0 })))
            count++;
    for (const mr_field *column = table->columns; count && column < table->columns + table->column_count; column++) {
        bool is_alike = column->type->kind == MR_STRING || column->type->kind == MR_BIGINT;
        for (uint32_t i = 0; is_alike && i < count; i++) {
            const mr_json *value = mr_json_member(values[i], column->name);
            is_alike = value && mr_bytes_equal(value->text, keys[i]);
        }
        if (is_alike)
            return column->name;
    }
    return NULL;
}

static const char *free_name(const mr_ddl *table)
{
    const char *name = "key";
    while (mr_ddl_column(table, name))
        name = mr_arena_format(table->arena, "message_%s", name);
    return name;
}

static bool add_json_columns(mr_ddl *key, mr_json_list values, const char *bare_name)
{
    const mr_column_inference inference = { key, mr_json_list_unwrap(&values), .keeps_numbers = true };
    uint32_t objects = 0;
    for (uint32_t i = 0; i < values.count; i++)
        objects += values.items[i]->kind == MR_JSON_OBJECT;
    if (objects == values.count)
        mr_infer_columns(&inference, values);
    else if (!objects)
        mr_ddl_add_column(key, bare_name, mr_infer_type(&inference, bare_name, values));
    for (uint32_t i = 0; i < key->column_count; i++)
        if (mr_type_is_nested(key->columns[i].type) || strchr(key->columns[i].name, ','))
            key->column_count = 0;
    return key->column_count;
}

/* A schema that is no record gives one column, which is named as the value's would be. */
static const char *add_registered_columns(const mr_topic_sample *sample, mr_ddl *key, const char *format)
{
    const mr_ddl *table = sample->table;
    const char *subject = mr_ddl_get(table, "keySchemaRegistrySubject");
    subject = subject ? subject : mr_arena_format(table->arena, "%s-key", mr_ddl_get(table, "subscribe"));
    const mr_type *columns = mr_registered_columns(table, subject, &format, &(mr_error){ 0 });
    if (columns && columns->field_count == 1 && strcmp(columns->fields[0].name, "value") == 0)
        mr_ddl_add_column(key, free_name(table), columns->fields[0].type);
    else if (columns)
        mr_ddl_add_columns(key, columns, columns->field_count);
    return columns ? format : NULL;
}

/* Returns the keyFormat, or NULL if none reads these keys. */
static const char *add_key_columns(const mr_topic_sample *sample, const key_counts *counts, mr_ddl *key)
{
    const char *name = free_name(sample->table), *format;
    if (counts->framed == counts->all && sample->has_registry && (format = add_registered_columns(sample, key, NULL)))
        return format;
    if (counts->json.count == counts->all && add_json_columns(key, counts->json, name))
        return "json";
    if (counts->text == counts->all) {
        const char *alike = column_like_keys(sample);
        mr_ddl_add_column(key, alike ? alike : name, &mr_type_string);
        return "string";
    }
    format = counts->longs == counts->all ? "long" : counts->ints == counts->all ? "int" : NULL;
    if (!format && (counts->uuids != counts->all || counts->framed == counts->all))
        return NULL;
    mr_ddl_add_column(key, name, !format ? &mr_type_string : *format == 'l' ? &mr_type_bigint : &mr_type_int);
    return format ? format : "uuid";
}

mr_strings mr_infer_key_format(const mr_topic_sample *sample)
{
    mr_ddl *table = sample->table, key = { table->arena, .connector = "kafka" };
    key_counts counts = count_keys(sample);
    mr_strings names = { 0 };
    const char *format = counts.all ? add_key_columns(sample, &counts, &key) : NULL;
    if (counts.all && !format)
        mr_ddl_remark(table, "The keys are binary, and are in _metadata.key.%s",
                      counts.framed == counts.all ? " They seem to name a schema in a registry." : "");
    if (!format)
        return names;
    mr_ddl_set(table, "keyFormat", format);
    for (uint32_t i = 0; i < key.column_count; i++) {
        mr_ddl_add_column(table, key.columns[i].name, key.columns[i].type);
        MR_ARENA_PUSH(table->arena, names.items, names.count, key.columns[i].name);
    }
    return names;
}
