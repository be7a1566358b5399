/* Reads the JSON of an Avro schema. */
#include <search.h>

#include "base/text.h"
#include "expr/avro/avro.h"

enum { NAME_BYTES_MAX = 10000 };

typedef struct {
    mr_arena *arena;
    void *definitions;
    uint32_t depth, count;
    mr_error *err;
} parser;

static const struct {
    const char *name;
    const mr_type *type;
} kinds[] = { { "null", &mr_type_void },
              { "boolean", &mr_type_boolean },
              { "int", &mr_type_int },
              { "long", &mr_type_bigint },
              { "float", &mr_type_float },
              { "double", &mr_type_double },
              { "bytes", &mr_type_binary },
              { "string", &mr_type_string },
              { "fixed", &mr_type_binary },
              { "enum", &mr_type_string },
              { "array" },
              { "map" },
              { "record" },
              { "union" } };

static const struct {
    const char *name;
    mr_avro_kind kind;
    const mr_type *type;
    int64_t unit_ns;
} times[] = {
    { "date", MR_AVRO_INT, &mr_type_date, 0 },
    { "timestamp-millis", MR_AVRO_LONG, &mr_type_timestamp, 1000000 },
    { "timestamp-micros", MR_AVRO_LONG, &mr_type_timestamp, 1000 },
    { "timestamp-nanos", MR_AVRO_LONG, &mr_type_timestamp, 1 },
    { "local-timestamp-nanos", MR_AVRO_LONG, &mr_type_timestamp_ntz, 1 },
    { "local-timestamp-millis", MR_AVRO_LONG, &mr_type_timestamp_ntz, 1000000 },
    { "local-timestamp-micros", MR_AVRO_LONG, &mr_type_timestamp_ntz, 1000 },
};

#define REFUSE(p, format, ...)                                                                                         \
    mr_error_set((p)->err, MR_FAULT_USAGE, MR_NO_SPAN, "the Avro schema " format, ##__VA_ARGS__)

static const char *text_of(const mr_json *object, const char *name)
{
    const mr_json *member = mr_json_member(object, name);
    return member && member->kind == MR_JSON_STRING ? member->text.data : NULL;
}

static int64_t number_of(const mr_json *object, const char *name, int64_t otherwise)
{
    const mr_json *member = mr_json_member(object, name);
    int64_t number;
    return member && member->kind == MR_JSON_NUMBER && mr_parse_int(member->text.data, &number) ? number : otherwise;
}

static const mr_json *list_of(const mr_json *object, const char *name)
{
    const mr_json *member = mr_json_member(object, name);
    return member && member->kind == MR_JSON_ARRAY ? member : NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const mr_avro_node *)a)->name, ((const mr_avro_node *)b)->name);
}

static const char *full_name(const parser *p, const char *name, const char *space)
{
    return strchr(name, '.') || !*space ? name : mr_arena_format(p->arena, "%s.%s", space, name);
}

static mr_avro_node *refer(parser *p, const char *name, const char *space)
{
    mr_avro_node **found = tfind(&(mr_avro_node){ .name = full_name(p, name, space) }, &p->definitions, by_name);
    if (!found && !(found = tfind(&(mr_avro_node){ .name = name }, &p->definitions, by_name)))
        REFUSE(p, "names an unknown type, \"%s\"", name);
    return found ? *found : NULL;
}

static mr_avro_node *parse(parser *p, const mr_json *json, const char *space);

static bool adopt(parser *p, mr_avro_node *parent, const mr_json *json, const char *space)
{
    mr_avro_node *child = parse(p, json, space);
    if (child)
        MR_ARENA_PUSH(p->arena, parent->items, parent->count, child);
    return child && (++p->count <= MR_SCHEMA_FIELDS_MAX || REFUSE(p, "has over %d fields", MR_SCHEMA_FIELDS_MAX));
}

static bool parse_union(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    if (json->count > MR_AVRO_BRANCHES_MAX)
        return REFUSE(p, "has a union of over %d types", MR_AVRO_BRANCHES_MAX);
    for (size_t i = 0; i < json->count; i++) {
        if (!adopt(p, node, &json->items[i], space))
            return false;
        mr_avro_kind kind = node->items[i]->kind;
        if (kind == MR_AVRO_UNION || (kind == MR_AVRO_NULL && node->null_branch >= 0))
            return REFUSE(p, "has a union that holds a union, or null twice");
        if (kind == MR_AVRO_NULL)
            node->null_branch = (int)i;
    }
    return true;
}

static void add_field_aliases(const parser *p, mr_avro_node *node, const mr_json *json, size_t index)
{
    const mr_json *list = list_of(json, "aliases");
    for (size_t i = 0; list && i < list->count; i++)
        if (list->items[i].kind == MR_JSON_STRING)
            mr_name_index_add(&node->field_aliases, p->arena, list->items[i].text.data, index);
}

static bool parse_fields(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    const mr_json *list = list_of(json, "fields");
    if (!list)
        return REFUSE(p, "has a record with no \"fields\"");
    node->fields = MR_ARENA_ARRAY(p->arena, mr_avro_field, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const mr_json *field = &list->items[i];
        if (!adopt(p, node, mr_json_member(field, "type"), space))
            return false;
        node->fields[i] = (mr_avro_field){ text_of(field, "name"), mr_json_member(field, "default") };
        if (!node->fields[i].name)
            return REFUSE(p, "has a field with no \"name\"");
        mr_name_index_add(&node->names, p->arena, node->fields[i].name, i);
        add_field_aliases(p, node, field, i);
    }
    mr_name_index_sort(&node->names);
    mr_name_index_sort(&node->field_aliases);
    return true;
}

static bool parse_symbols(parser *p, mr_avro_node *node, const mr_json *json)
{
    const mr_json *list = list_of(json, "symbols");
    while (list && node->count < list->count && list->items[node->count].kind == MR_JSON_STRING) {
        mr_bytes symbol = list->items[node->count].text;
        mr_name_index_add(&node->names, p->arena, symbol.data, node->count);
        MR_ARENA_PUSH(p->arena, node->symbols, node->count, symbol);
    }
    mr_name_index_sort(&node->names);
    node->default_symbol = text_of(json, "default");
    return (list && node->count == list->count) || REFUSE(p, "has an enum with no list of \"symbols\"");
}

static void parse_aliases(const parser *p, mr_avro_node *node, const mr_json *list, const char *space)
{
    for (size_t i = 0; list && i < list->count; i++) {
        if (list->items[i].kind != MR_JSON_STRING)
            continue;
        const char *alias = list->items[i].text.data, *dot = strrchr(alias, '.');
        mr_name_index_add(&node->aliases, p->arena, full_name(p, alias, space), i);
        mr_name_index_add(&node->short_aliases, p->arena, dot ? dot + 1 : alias, i);
    }
    mr_name_index_sort(&node->aliases);
    mr_name_index_sort(&node->short_aliases);
}

static bool parse_named(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    const char *name = text_of(json, "name"), *own_space = text_of(json, "namespace");
    if (!name)
        return REFUSE(p, "has a %s with no \"name\"", kinds[node->kind].name);
    node->name = name = full_name(p, name, own_space ? own_space : space);
    if (!tsearch(node, &p->definitions, by_name))
        mr_out_of_memory();
    if (strlen(name) > NAME_BYTES_MAX)
        return REFUSE(p, "has a name of over %d bytes", NAME_BYTES_MAX);
    const char *dot = strrchr(name, '.');
    space = mr_arena_string(p->arena, (mr_bytes){ name, dot ? (size_t)(dot - name) : 0 });
    node->short_name = dot ? dot + 1 : name;
    parse_aliases(p, node, list_of(json, "aliases"), space);
    if (node->kind == MR_AVRO_RECORD)
        return parse_fields(p, node, json, space);
    if (node->kind == MR_AVRO_ENUM)
        return parse_symbols(p, node, json);
    return (node->count = (size_t)number_of(json, "size", -1)) <= MR_SCHEMA_BYTES_MAX ||
           REFUSE(p, "has a fixed with no valid \"size\"");
}

/* One that is unknown or invalid is ignored, as Avro says. */
static void apply_logical_type(const parser *p, mr_avro_node *node, const mr_json *json)
{
    const char *name = text_of(json, "logicalType");
    node->connect_type = mr_logical_type_named(mr_json_member(json, "connect.name"), NULL);
    for (size_t i = 0; name && i < MR_COUNT(times); i++) {
        if (node->kind == times[i].kind && strcmp(name, times[i].name) == 0) {
            node->type = times[i].type;
            node->unit_ns = times[i].unit_ns;
        }
    }
    int64_t precision = number_of(json, "precision", 0), scale = number_of(json, "scale", 0);
    if (name && strcmp(name, "decimal") == 0 && node->type == &mr_type_binary && precision > 0 && scale >= 0 &&
        scale <= MR_MIN(precision, MR_DECIMAL_DIGITS))
        node->type = mr_type_decimal(p->arena, (int)MR_MIN(precision, MR_DECIMAL_DIGITS), (int)scale);
}

static bool parse_kind(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    if (node->kind == MR_AVRO_UNION)
        return parse_union(p, node, json, space);
    node->type = kinds[node->kind].type;
    if (node->kind != MR_AVRO_ARRAY && node->kind != MR_AVRO_MAP)
        return node->kind < MR_AVRO_FIXED || parse_named(p, node, json, space);
    return adopt(p, node, mr_json_member(json, node->kind == MR_AVRO_MAP ? "values" : "items"), space);
}

static mr_avro_node *parse(parser *p, const mr_json *json, const char *space)
{
    const char *name = !json ? NULL : json->kind == MR_JSON_STRING ? json->text.data : text_of(json, "type");
    if (!name && (!json || json->kind != MR_JSON_ARRAY)) {
        REFUSE(p, "lacks a type");
        return NULL;
    }
    mr_avro_kind kind = name ? MR_AVRO_NULL : MR_AVRO_UNION;
    while (kind < MR_AVRO_UNION && strcmp(name, kinds[kind].name) != 0)
        kind++;
    if (name && kind == MR_AVRO_UNION)
        return refer(p, name, space);
    mr_avro_node *node = MR_ARENA_NEW(p->arena, mr_avro_node);
    *node =
        (mr_avro_node){ kind, kinds[kind].name, kinds[kind].name, .plain_type = kinds[kind].type, .null_branch = -1 };
    bool parsed = (++p->depth <= MR_TYPE_DEPTH_MAX || REFUSE(p, "has over %d levels", MR_TYPE_DEPTH_MAX)) &&
                  parse_kind(p, node, json, space);
    p->depth--;
    if (parsed)
        apply_logical_type(p, node, json);
    return parsed ? node : NULL;
}

const mr_schema *mr_avro_schema(mr_arena *arena, const mr_bytes *texts, size_t count, const mr_schema_options *options,
                                mr_error *err)
{
    parser p = { arena, .err = err };
    const mr_avro_node *root = NULL;
    for (size_t i = 0; i < count && (root || i == 0); i++) {
        mr_error why;
        const mr_json *json = mr_json_parse(arena, texts[i], &why);
        root = json ? parse(&p, json, "") : NULL;
        if (!json)
            REFUSE(&p, "is not JSON: %s", why.what);
    }
    mr_tree_free_nodes(p.definitions);
    if (!root)
        return NULL;
    mr_schema schema = { mr_avro_type, mr_avro_plan_reading, mr_avro_plan_writing, root, *options };
    for (size_t i = 0; i < mr_avro_branch_count(root); i++)
        schema.has_fields |= mr_avro_branch(root, i)->kind == MR_AVRO_RECORD;
    return mr_arena_copy(arena, &schema, sizeof schema);
}
