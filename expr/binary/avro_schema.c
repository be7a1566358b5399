/* Reads an Avro schema, and gives it Spark's types. */
#include <search.h>

#include "base/text.h"
#include "expr/binary/avro.h"
#include "expr/json/json.h"

typedef struct {
    const char *name;
    const mr_avro_node *node; /* NULL while it is being defined. */
} definition;

typedef struct {
    mr_arena *arena;
    void *definitions;
    uint32_t depth;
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
              { "record" } };

static const struct {
    const char *name;
    mr_avro_kind kind;
    const mr_type *type;
    int64_t factor;
} times[] = {
    { "date", MR_AVRO_INT, &mr_type_date, 1 },
    { "timestamp-millis", MR_AVRO_LONG, &mr_type_timestamp, 1000 },
    { "timestamp-micros", MR_AVRO_LONG, &mr_type_timestamp, 1 },
    { "local-timestamp-millis", MR_AVRO_LONG, &mr_type_timestamp_ntz, 1000 },
    { "local-timestamp-micros", MR_AVRO_LONG, &mr_type_timestamp_ntz, 1 },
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
    return strcmp(((const definition *)a)->name, ((const definition *)b)->name);
}

static const char *full_name(const parser *p, const char *name, const char *space)
{
    return strchr(name, '.') || !*space ? name : mr_arena_format(p->arena, "%s.%s", space, name);
}

static const mr_avro_node *refer(parser *p, const char *name, const char *space)
{
    definition **found = tfind(&(definition){ full_name(p, name, space) }, &p->definitions, by_name);
    if (!found && !(found = tfind(&(definition){ name }, &p->definitions, by_name)))
        REFUSE(p, "names an unknown type, \"%s\"", name);
    else if (!(*found)->node)
        REFUSE(p, "has a type that holds itself, \"%s\", which no column can", name);
    return found ? (*found)->node : NULL;
}

static const mr_avro_node *parse(parser *p, const mr_json *json, const char *space);

static bool adopt(parser *p, mr_avro_node *parent, const mr_json *json, const char *space)
{
    const mr_avro_node *child = parse(p, json, space);
    if (!child)
        return false;
    MR_ARENA_PUSH(p->arena, parent->items, parent->count, child);
    parent->depth = MR_MAX(parent->depth, child->depth + 1);
    parent->weight += child->weight;
    return (parent->depth < MR_TYPE_DEPTH_MAX && parent->weight <= MR_SCHEMA_FIELDS_MAX) ||
           REFUSE(p, "has over %d fields, or over %d levels", MR_SCHEMA_FIELDS_MAX, MR_TYPE_DEPTH_MAX);
}

static bool parse_union(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    mr_field *members = MR_ARENA_ARRAY(p->arena, mr_field, json->count);
    mr_fit_guide *guides = MR_ARENA_ARRAY(p->arena, mr_fit_guide, json->count + 1);
    uint32_t count = 0, seen = 0;
    for (size_t i = 0; i < json->count; i++) {
        if (!adopt(p, node, &json->items[i], space))
            return false;
        const mr_avro_node *branch = node->items[i];
        if (branch->kind == MR_AVRO_UNION || (branch->kind == MR_AVRO_NULL && node->null_branch >= 0))
            return REFUSE(p, "has a union that holds a union, or null twice");
        if (branch->kind == MR_AVRO_NULL) {
            node->null_branch = (int)i;
            continue;
        }
        members[count] = (mr_field){ mr_arena_format(p->arena, "member%u", count), branch->type };
        guides[count++].items = branch->guides;
        seen |= 1U << branch->type->kind;
    }
    if (count <= 1)
        node->type = count ? members[0].type : &mr_type_void;
    else if (count == 2 && seen == (1U << MR_INT | 1U << MR_BIGINT))
        node->type = &mr_type_bigint;
    else if (count == 2 && seen == (1U << MR_FLOAT | 1U << MR_DOUBLE))
        node->type = &mr_type_double;
    else
        node->has_members = (node->type = mr_type_struct(p->arena, members, count));
    node->guides = node->has_members ? guides : guides[0].items;
    return true;
}

/* Bytes are written as a string of the code points 0 to 255. Reading them back gives a decimal its value too. */
static bool bytes_default(const parser *p, const mr_avro_node *node, mr_bytes text, mr_value *out)
{
    mr_buf bytes = { .arena = p->arena };
    mr_buf_reserve(&bytes, text.size);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t first = (uint8_t)text.data[i];
        mr_buf_byte(&bytes, (char)(first < 0x80 ? first : first << 6 | (text.data[++i] & 0x3f)));
    }
    mr_avro_node fixed = { MR_AVRO_FIXED, node->type, .count = bytes.size };
    return mr_avro_decode(&(mr_schema){ .root = &fixed },
                          &(mr_decoding){ mr_buf_bytes(&bytes), p->arena, .err = p->err }, out);
}

/* Null for one that does not fit, since Avro's own libraries let those pass. */
static mr_value default_of(const parser *p, const mr_avro_node *node, const mr_json *json)
{
    mr_value value = MR_NULL;
    if (!json || json->kind == MR_JSON_NULL || node->has_members)
        return value;
    if (node->kind == MR_AVRO_UNION)
        return node->count > (node->null_branch == 0) ? default_of(p, node->items[node->null_branch == 0], json)
                                                      : value;
    if (node->kind == MR_AVRO_BYTES || node->kind == MR_AVRO_FIXED)
        return json->kind == MR_JSON_STRING && bytes_default(p, node, json->text, &value) ? value : MR_NULL;
    if (node->kind == MR_AVRO_INT || node->kind == MR_AVRO_LONG) {
        value.null = json->kind != MR_JSON_NUMBER || !mr_parse_int(json->text.data, &value.integer) ||
                     __builtin_mul_overflow(value.integer, node->factor, &value.integer) ||
                     (node->kind == MR_AVRO_INT && value.integer != (int32_t)value.integer);
        return value;
    }
    const mr_json_decoder *decoder = mr_json_decoder_create(p->arena, node->type, &(mr_json_options){ .strict = true });
    mr_bytes text = { mr_arena_string(p->arena, json->raw), json->raw.size };
    return node->kind != MR_AVRO_NULL && mr_json_decode(decoder, text, p->arena, &value, p->err) ? value : MR_NULL;
}

static bool parse_fields(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    const mr_json *list = list_of(json, "fields");
    if (!list)
        return REFUSE(p, "has a record with no \"fields\"");
    mr_field *fields = MR_ARENA_ARRAY(p->arena, mr_field, list->count);
    mr_fit_guide *guides = MR_ARENA_ARRAY(p->arena, mr_fit_guide, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const mr_json *field = &list->items[i], *aliases = list_of(field, "aliases");
        if (!adopt(p, node, mr_json_member(field, "type"), space))
            return false;
        fields[i] = (mr_field){ text_of(field, "name"), node->items[i]->type };
        if (!fields[i].name)
            return REFUSE(p, "has a field with no \"name\"");
        mr_value otherwise = default_of(p, node->items[i], mr_json_member(field, "default"));
        guides[i] =
            (mr_fit_guide){ mr_arena_copy(p->arena, &otherwise, sizeof otherwise), .items = node->items[i]->guides };
        for (size_t k = 0; aliases && k < aliases->count; k++)
            if (aliases->items[k].kind == MR_JSON_STRING)
                MR_ARENA_PUSH(p->arena, guides[i].aliases, guides[i].alias_count, aliases->items[k].text.data);
    }
    node->type = mr_type_struct(p->arena, fields, (uint32_t)list->count);
    node->guides = guides;
    return true;
}

static bool parse_symbols(parser *p, mr_avro_node *node, const mr_json *json)
{
    const mr_json *list = list_of(json, "symbols");
    while (list && node->count < list->count && list->items[node->count].kind == MR_JSON_STRING) {
        mr_bytes symbol = list->items[node->count].text, *symbols = (mr_bytes *)node->symbols;
        MR_ARENA_PUSH(p->arena, symbols, node->count, symbol);
        node->symbols = symbols;
    }
    return (list && node->count == list->count) || REFUSE(p, "has an enum with no list of \"symbols\"");
}

static bool parse_named(parser *p, mr_avro_node *node, const mr_json *json, const char *space)
{
    const char *name = text_of(json, "name"), *own_space = text_of(json, "namespace");
    if (!name)
        return REFUSE(p, "has a %s with no \"name\"", kinds[node->kind].name);
    definition *defined = MR_ARENA_NEW(p->arena, definition);
    defined->name = name = full_name(p, name, own_space ? own_space : space);
    if (!tsearch(defined, &p->definitions, by_name))
        mr_out_of_memory();
    const char *dot = strrchr(name, '.');
    bool parsed;
    if (node->kind == MR_AVRO_RECORD)
        parsed =
            parse_fields(p, node, json, mr_arena_string(p->arena, (mr_bytes){ name, dot ? (size_t)(dot - name) : 0 }));
    else if (node->kind == MR_AVRO_ENUM)
        parsed = parse_symbols(p, node, json);
    else
        parsed = (node->count = (size_t)number_of(json, "size", -1)) <= MR_SCHEMA_BYTES_MAX ||
                 REFUSE(p, "has a fixed with no valid \"size\"");
    defined->node = node;
    return parsed;
}

/* One that is unknown or invalid is ignored, as Avro says. */
static void apply_logical_type(const parser *p, mr_avro_node *node, const mr_json *json)
{
    const char *name = text_of(json, "logicalType");
    for (size_t i = 0; name && i < MR_COUNT(times); i++) {
        if (node->kind == times[i].kind && strcmp(name, times[i].name) == 0) {
            node->type = times[i].type;
            node->factor = times[i].factor;
        }
    }
    int64_t precision = number_of(json, "precision", 0), scale = number_of(json, "scale", 0);
    if (name && strcmp(name, "decimal") == 0 && node->type->kind == MR_BINARY && precision > 0 && scale >= 0 &&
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
    bool is_map = node->kind == MR_AVRO_MAP;
    if (!adopt(p, node, mr_json_member(json, is_map ? "values" : "items"), space))
        return false;
    const mr_type *element = node->items[0]->type;
    node->type = is_map ? mr_type_map(p->arena, &mr_type_string, element) : mr_type_array(p->arena, element);
    node->guides = mr_arena_copy(p->arena, &(mr_fit_guide){ .items = node->items[0]->guides }, sizeof(mr_fit_guide));
    return true;
}

static const mr_avro_node *parse(parser *p, const mr_json *json, const char *space)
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
    *node = (mr_avro_node){ kind, .factor = 1, .null_branch = -1, .weight = 1 };
    bool parsed = (++p->depth <= MR_TYPE_DEPTH_MAX || REFUSE(p, "has over %d levels", MR_TYPE_DEPTH_MAX)) &&
                  parse_kind(p, node, json, space);
    p->depth--;
    if (parsed)
        apply_logical_type(p, node, json);
    return parsed ? node : NULL;
}

static void keep(void *definition_in_arena)
{
}

const mr_schema *mr_avro_schema(mr_arena *arena, const mr_bytes *texts, size_t count, mr_error *err)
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
    tdestroy(p.definitions, keep);
    if (!root)
        return NULL;
    mr_fit_guide *guide = MR_ARENA_NEW(arena, mr_fit_guide);
    guide->items = root->guides;
    return mr_arena_copy(arena, &(mr_schema){ root->type, guide, mr_avro_decode, mr_avro_encode, root },
                         sizeof(mr_schema));
}
