#include "expr/json/schema.h"

#include "expr/json/decoder.h"

enum { HOPS_MAX = 16, DEPTH_MAX = 32, FIELDS_MAX = 100000 };

/* NULL for a variant, which may be anything. */
static const char *json_type_of(const mr_type *type)
{
    switch (type->kind) {
    case MR_VOID:
    case MR_VARIANT:
        return NULL;
    case MR_BOOLEAN:
        return "boolean";
    case MR_TINYINT ... MR_BIGINT:
        return "integer";
    case MR_FLOAT ... MR_DECIMAL:
        return "number";
    case MR_ARRAY:
        return "array";
    case MR_MAP:
    case MR_STRUCT:
        return "object";
    default:
        return "string";
    }
}

static void write_value(mr_buf *out, const mr_type *type, bool is_nullable, const mr_json_options *options);

static void write_properties(mr_buf *out, const mr_type *type, const bool *not_null, const mr_json_options *options)
{
    mr_buf_text(out, ",\"additionalProperties\":false,\"properties\":{");
    for (uint32_t i = 0; i < type->field_count; i++) {
        mr_buf_text(out, i ? "," : "");
        mr_json_write_string(out, mr_bytes_of(type->fields[i].name));
        mr_buf_byte(out, ':');
        write_value(out, type->fields[i].type, !not_null || !not_null[i], options);
    }
    mr_buf_byte(out, '}');
    bool has_required = false;
    for (uint32_t i = 0; not_null && i < type->field_count; i++) {
        if (!not_null[i])
            continue;
        mr_buf_text(out, has_required ? "," : ",\"required\":[");
        mr_json_write_string(out, mr_bytes_of(type->fields[i].name));
        has_required = true;
    }
    mr_buf_text(out, has_required ? "]" : "");
}

static void write_keywords(mr_buf *out, const mr_type *type, const bool *not_null, const mr_json_options *options)
{
    mr_buf_printf(out, "\"type\":\"%s\"", json_type_of(type));
    if (type->kind == MR_TIMESTAMP && !options->timestamp_pattern) {
        mr_buf_text(out, ",\"format\":\"date-time\"");
    } else if (type->kind == MR_DATE && !options->date_pattern) {
        mr_buf_text(out, ",\"format\":\"date\"");
    } else if (type->kind == MR_BINARY) {
        mr_buf_text(out, ",\"contentEncoding\":\"base64\"");
    } else if (type->kind == MR_STRUCT) {
        write_properties(out, type, not_null, options);
    } else if (type->element) {
        mr_buf_text(out, type->kind == MR_MAP ? ",\"additionalProperties\":" : ",\"items\":");
        write_value(out, type->element, true, options);
    }
}

/* A nullable value is a oneOf, as Confluent's serializers and converter write and expect. */
static void write_value(mr_buf *out, const mr_type *type, bool is_nullable, const mr_json_options *options)
{
    if (!json_type_of(type)) {
        mr_buf_text(out, "{}");
        return;
    }
    mr_buf_text(out, is_nullable ? "{\"oneOf\":[{\"type\":\"null\"},{" : "{");
    write_keywords(out, type, NULL, options);
    mr_buf_text(out, is_nullable ? "}]}" : "}");
}

void mr_json_schema_write(mr_buf *out, const char *title, const mr_type *type, const bool *not_null,
                          const mr_json_options *options)
{
    mr_buf_text(out, "{\"$schema\":\"http://json-schema.org/draft-07/schema#\",\"title\":");
    mr_json_write_string(out, mr_bytes_of(title));
    mr_buf_byte(out, ',');
    write_keywords(out, type, not_null, options);
    mr_buf_byte(out, '}');
}

static bool is_text(const mr_json *node, const char *text)
{
    return node && node->kind == MR_JSON_STRING && strcmp(node->text.data, text) == 0;
}

/* "#/definitions/Address". NULL if it leads nowhere in this schema. */
static const mr_json *follow(const mr_json *root, mr_bytes reference)
{
    if (!reference.size || reference.data[0] != '#')
        return NULL;
    const mr_json *node = root;
    for (const char *at = reference.data + 1; node && *at == '/';) {
        mr_bytes step = { at + 1, strcspn(at + 1, "/") };
        const mr_json *parent = node;
        node = NULL;
        for (size_t i = 0; i < parent->count; i++)
            node = mr_bytes_equal(parent->items[i].name, step) ? &parent->items[i] : node;
        at = step.data + step.size;
    }
    return node;
}

/* The one schema in a list that is not null's, or the one name that is not "null". Otherwise NULL. */
static const mr_json *only_choice(const mr_json *choices)
{
    const mr_json *only = NULL;
    for (const mr_json *choice = choices->items; choices->count && choice < choices->items + choices->count; choice++) {
        if (is_text(choice, "null") || is_text(mr_json_member(choice, "type"), "null"))
            continue;
        if (only)
            return NULL;
        only = choice;
    }
    return only;
}

/* The schema that tells a value's type, past references and nullable choices. NULL if there is no single one. */
static const mr_json *resolve(const mr_json *root, const mr_json *node)
{
    for (int hops = 0; node && hops < HOPS_MAX; hops++) {
        const mr_json *reference = mr_json_member(node, "$ref"), *choices = mr_json_member(node, "oneOf");
        choices = choices ? choices : mr_json_member(node, "anyOf");
        choices = choices ? choices : mr_json_member(node, "allOf");
        if (!reference && (!choices || mr_json_member(node, "type")))
            return node;
        node = reference ? follow(root, reference->text) : only_choice(choices);
    }
    return NULL;
}

/* Returns the "type" of a resolved schema, or "" if the schema does not say. */
static const char *json_type_in(const mr_json *node)
{
    const mr_json *type = mr_json_member(node, "type"), *values = mr_json_member(node, "enum");
    if (type && type->kind == MR_JSON_ARRAY)
        type = only_choice(type);
    else if (!type && mr_json_member(node, "properties"))
        return "object";
    else if (!type && values && values->count && values->items[0].kind == MR_JSON_STRING)
        return "string";
    return type ? type->text.data : "";
}

bool mr_json_schema_is_object(const mr_json *schema)
{
    return strcmp(json_type_in(resolve(schema, schema)), "object") == 0;
}

static mr_logical_type logical_type_in(const mr_json *node)
{
    return mr_logical_type_named(mr_json_member(node, "title"), mr_json_member(node, "connect.parameters"));
}

typedef struct {
    const mr_json *root;
    mr_arena *arena;
    const mr_json *open[DEPTH_MAX]; /* The schemas that enclose the current one. */
    uint32_t depth, field_count;
} conversion;

static const mr_type *type_of(conversion *self, const mr_json *node);

static const mr_type *scalar_type_of(const mr_json *node, const char *name, mr_arena *arena)
{
    mr_logical_type logical = logical_type_in(node);
    const mr_json *format = mr_json_member(node, "format");
    if (logical.kind == MR_LOGICAL_DECIMAL && logical.scale >= 0 && logical.scale <= MR_DECIMAL_DIGITS)
        return mr_type_decimal(arena, MR_DECIMAL_DIGITS, logical.scale);
    if (logical.kind == MR_LOGICAL_TIMESTAMP || (is_text(format, "date-time") && strcmp(name, "string") == 0))
        return &mr_type_timestamp;
    if (logical.kind == MR_LOGICAL_DATE || (is_text(format, "date") && strcmp(name, "string") == 0))
        return &mr_type_date;
    if (strcmp(name, "string") == 0)
        return is_text(mr_json_member(node, "contentEncoding"), "base64") ? &mr_type_binary : &mr_type_string;
    return strcmp(name, "integer") == 0   ? &mr_type_bigint
           : strcmp(name, "number") == 0  ? &mr_type_double
           : strcmp(name, "boolean") == 0 ? &mr_type_boolean
                                          : &mr_type_variant;
}

static const mr_type *object_type_of(conversion *self, const mr_json *node)
{
    const mr_json *properties = mr_json_member(node, "properties"),
                  *rest = mr_json_member(node, "additionalProperties");
    if (!properties || !properties->count)
        return rest && rest->count ? mr_type_map(self->arena, &mr_type_string, type_of(self, rest)) : &mr_type_variant;
    mr_field *fields = MR_ARENA_ARRAY(self->arena, mr_field, properties->count);
    for (size_t i = 0; i < properties->count; i++)
        fields[i] = (mr_field){ properties->items[i].name.data, type_of(self, &properties->items[i]) };
    return mr_type_struct(self->arena, fields, (uint32_t)properties->count);
}

static const mr_type *type_of(conversion *self, const mr_json *node)
{
    node = resolve(self->root, node);
    bool is_usable = self->depth < DEPTH_MAX && ++self->field_count < FIELDS_MAX;
    for (uint32_t i = 0; i < self->depth; i++)
        is_usable &= self->open[i] != node;
    if (!node || !is_usable)
        return &mr_type_variant;
    const char *name = json_type_in(node);
    self->open[self->depth++] = node;
    const mr_type *type = strcmp(name, "object") == 0 ? object_type_of(self, node)
                          : strcmp(name, "array") == 0
                              ? mr_type_array(self->arena, type_of(self, mr_json_member(node, "items")))
                              : scalar_type_of(node, name, self->arena);
    self->depth--;
    return type;
}

const mr_type *mr_json_schema_type(const mr_json *schema, mr_arena *arena)
{
    return type_of(&(conversion){ schema, arena }, schema);
}

/* The schema of an array's or a map's values. */
static const mr_json *element_of(const mr_json *node, const mr_type *type)
{
    return mr_json_member(node, type->kind == MR_MAP ? "additionalProperties" : "items");
}

static void adapt(mr_json_shape *shape, const mr_json *root, const mr_json *node, mr_arena *arena)
{
    node = resolve(root, node);
    if (logical_type_in(node).kind)
        mr_json_shape_set_logical(shape, logical_type_in(node));
    if (!node || !shape->inside)
        return;
    mr_json_shape *inside = mr_json_shape_copy_inside(shape, arena);
    const mr_json *properties = mr_json_member(node, "properties");
    if (shape->type->kind != MR_STRUCT)
        adapt(inside, root, element_of(node, shape->type), arena);
    for (uint32_t i = 0; properties && i < shape->type->field_count; i++) {
        const mr_json *property = mr_json_member(properties, inside[i].name.data);
        for (size_t other = 0; !property && other < properties->count; other++)
            property = mr_names_match(properties->items[other].name, inside[i].name) ? &properties->items[other] : NULL;
        adapt(&inside[i], root, property, arena);
    }
}

const mr_json_decoder *mr_json_schema_decoder(const mr_json_decoder *decoder, const mr_json *schema, mr_arena *arena)
{
    mr_json_decoder *adapted = mr_arena_copy(arena, decoder, sizeof *decoder);
    adapt(&adapted->root, schema, schema, arena);
    return adapted;
}

static bool admits(const mr_json *root, const mr_json *node, const mr_type *type, const char *subject, mr_arena *arena,
                   mr_error *err);

static bool admits_fields(const mr_json *root, const mr_json *node, const mr_type *type, bool *is_required,
                          mr_arena *arena, mr_error *err)
{
    const mr_json *required = mr_json_member(node, "required"), *rest = mr_json_member(node, "additionalProperties");
    bool is_closed = rest && mr_bytes_equal(rest->raw, MR_BYTES("false")) && !mr_json_member(node, "patternProperties");
    for (size_t i = 0; required && i < required->count; i++) {
        const char *name = required->items[i].text.data;
        int index = mr_type_field_index(type, name);
        if (index < 0 || strcmp(type->fields[index].name, name) != 0)
            return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the schema requires a field \"%s\"", name);
        if (is_required)
            is_required[index] = true;
    }
    for (uint32_t i = 0; i < type->field_count; i++) {
        const mr_field *field = &type->fields[i];
        const mr_json *property = mr_json_member(mr_json_member(node, "properties"), field->name);
        if (!property && is_closed)
            return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the schema allows no field \"%s\"", field->name);
        if (!admits(root, property, field->type, mr_arena_format(arena, "field \"%s\"", field->name), arena, err))
            return false;
    }
    return true;
}

static bool admits_type(const mr_json *node, const mr_type *type, const char *subject, mr_arena *arena, mr_error *err)
{
    const char *wanted = json_type_in(node), *written = json_type_of(type);
    return !*wanted || !written || strcmp(wanted, written) == 0 ||
           (strcmp(wanted, "number") == 0 && mr_type_is_integer(type)) ||
           mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the schema wants type \"%s\" for %s, which is %s", wanted,
                        subject, mr_type_sql(arena, type));
}

static bool admits(const mr_json *root, const mr_json *node, const mr_type *type, const char *subject, mr_arena *arena,
                   mr_error *err)
{
    node = resolve(root, node);
    return admits_type(node, type, subject, arena, err) &&
           (type->kind == MR_STRUCT
                ? admits_fields(root, node, type, NULL, arena, err)
                : !type->element || admits(root, element_of(node, type), type->element, subject, arena, err));
}

bool mr_json_schema_admits(const mr_json *schema, const mr_type *type, bool *required, mr_arena *arena, mr_error *err)
{
    const mr_json *node = resolve(schema, schema);
    if (type->kind != MR_STRUCT)
        return admits(schema, node, type, "the column", arena, err);
    return admits_type(node, type, "the row", arena, err) && admits_fields(schema, node, type, required, arena, err);
}
