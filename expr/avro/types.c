/* Spark's types for an Avro schema, and the struct that shows a union. */
#include <strings.h>

#include "base/text.h"
#include "expr/avro/avro.h"

typedef struct {
    mr_arena *arena;
    const mr_schema_options *options;
    const mr_avro_node *open[MR_TYPE_DEPTH_MAX]; /* The nodes that enclose the current one. */
    size_t depth, count;
    mr_error *err;
} typer;

static bool type_of(typer *t, const mr_avro_node *node, const mr_type **out);

static bool type_of_union(typer *t, const mr_avro_node *node, const mr_type **out)
{
    uint32_t count = (uint32_t)mr_avro_member_count(node), seen = 0;
    mr_field *members = MR_ARENA_ARRAY(t->arena, mr_field, count);
    const char *prefix = t->options->member_prefix;
    for (uint32_t i = 0; i < count; i++) {
        const mr_avro_node *branch = node->items[mr_avro_branch_of_member(node, i)];
        if (!type_of(t, branch, &members[i].type))
            return false;
        if (!members[i].type)
            return true;
        members[i].name = prefix ? mr_arena_format(t->arena, "%s%s", prefix, branch->short_name)
                                 : mr_arena_format(t->arena, "member%u", i);
        seen |= 1U << members[i].type->kind;
        for (uint32_t k = 0; prefix && k < i; k++)
            if (strcasecmp(members[k].name, members[i].name) == 0)
                return mr_error_set(t->err, MR_FAULT_USAGE, MR_NO_SPAN,
                                    "the Avro schema has a union of two types that would both be named \"%s\"",
                                    members[i].name);
    }
    if (count <= 1)
        *out = count ? members[0].type : &mr_type_void;
    else if (count == 2 && seen == (1U << MR_INT | 1U << MR_BIGINT))
        *out = &mr_type_bigint;
    else if (count == 2 && seen == (1U << MR_FLOAT | 1U << MR_DOUBLE))
        *out = &mr_type_double;
    else
        *out = mr_type_struct(t->arena, members, count);
    return true;
}

static bool type_of_record(typer *t, const mr_avro_node *node, const mr_type **out)
{
    int64_t holders = 0;
    for (size_t i = 0; i + 1 < t->depth; i++)
        holders += t->open[i] == node;
    if (holders && !t->options->recursion_max) {
        mr_error_set(t->err, MR_FAULT_USAGE, MR_NO_SPAN, "the Avro schema has a record that holds itself, \"%s\"",
                     node->name);
        return mr_error_hint(t->err, "Set the option 'recursiveFieldMaxDepth', or declare the table's columns.");
    }
    if (holders && holders >= t->options->recursion_max)
        return true;
    mr_field *fields = MR_ARENA_ARRAY(t->arena, mr_field, node->count);
    uint32_t count = 0;
    for (size_t i = 0; i < node->count; i++) {
        fields[count].name = node->fields[i].name;
        if (!type_of(t, node->items[i], &fields[count].type))
            return false;
        count += fields[count].type != NULL;
    }
    *out = mr_type_struct(t->arena, fields, count);
    return true;
}

static bool type_of_items(typer *t, const mr_avro_node *node, const mr_type **out)
{
    const mr_type *item;
    if (!type_of(t, node->items[0], &item))
        return false;
    if (item)
        *out = node->kind == MR_AVRO_MAP ? mr_type_map(t->arena, &mr_type_string, item) : mr_type_array(t->arena, item);
    return true;
}

/* Gives no type where the limit on recursion drops the field. */
static bool type_of(typer *t, const mr_avro_node *node, const mr_type **out)
{
    *out = node->unit_ns == 1 && !t->options->nanos_as_timestamps ? node->plain_type : node->type;
    if (++t->count > MR_SCHEMA_FIELDS_MAX || t->depth == MR_TYPE_DEPTH_MAX)
        return mr_error_set(t->err, MR_FAULT_USAGE, MR_NO_SPAN, "the Avro schema has over %d fields, or over %d levels",
                            MR_SCHEMA_FIELDS_MAX, MR_TYPE_DEPTH_MAX);
    if (*out)
        return true;
    t->open[t->depth++] = node;
    bool typed = node->kind == MR_AVRO_UNION    ? type_of_union(t, node, out)
                 : node->kind == MR_AVRO_RECORD ? type_of_record(t, node, out)
                                                : type_of_items(t, node, out);
    t->depth--;
    return typed;
}

const mr_type *mr_avro_type(const mr_schema *schema, mr_arena *arena, mr_error *err)
{
    const mr_type *type;
    return type_of(&(typer){ arena, &schema->options, .err = err }, schema->root, &type) ? type : NULL;
}

static const char *after(const char *name, const char *prefix)
{
    return strncasecmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

int64_t mr_avro_member_number(const char *name)
{
    int64_t number;
    const char *digits = after(name, "member");
    return digits != name && *digits >= '0' && mr_parse_int(digits, &number) ? number : -1;
}

int mr_avro_branch_named(const mr_avro_node *node, const char *name, const mr_schema_options *options)
{
    int64_t number = mr_avro_member_number(name);
    if (number >= 0)
        return (size_t)number < mr_avro_member_count(node) ? (int)mr_avro_branch_of_member(node, (size_t)number) : -1;
    const char *bare = after(name, options->member_prefix ? options->member_prefix : "member_");
    for (size_t i = 0; i < mr_avro_branch_count(node); i++)
        if (mr_avro_branch(node, i)->kind != MR_AVRO_NULL && strcasecmp(mr_avro_branch(node, i)->short_name, bare) == 0)
            return (int)i;
    /* A type that was renamed still answers to its old name. */
    for (size_t i = 0; i < mr_avro_branch_count(node); i++)
        if (mr_name_index_find(&mr_avro_branch(node, i)->short_aliases, bare) >= 0)
            return (int)i;
    return -1;
}

static bool is_field_of_a_branch(const mr_avro_node *node, const char *name)
{
    for (size_t i = 0; i < mr_avro_branch_count(node); i++)
        if (mr_avro_branch(node, i)->kind == MR_AVRO_RECORD &&
            mr_name_index_find(&mr_avro_branch(node, i)->names, name) >= 0)
            return true;
    return false;
}

bool mr_avro_shows_members(const mr_avro_node *node, const mr_type *column, const mr_schema_options *options)
{
    if (column->kind != MR_STRUCT || column->field_count > MR_AVRO_BRANCHES_MAX)
        return false;
    size_t members = 0, fields = 0;
    for (uint32_t i = 0; i < column->field_count; i++) {
        const mr_field *field = &column->fields[i];
        int branch = mr_avro_branch_named(node, field->name, options);
        members += branch >= 0 ? (mr_avro_branch(node, (size_t)branch)->kind == MR_AVRO_RECORD) <=
                                     (field->type->kind == MR_STRUCT)
                               : mr_avro_member_number(field->name) >= 0;
        fields += is_field_of_a_branch(node, field->name);
    }
    return members && (!fields || (members > 1 && members == column->field_count && node->kind == MR_AVRO_UNION &&
                                   mr_avro_member_count(node) > 1));
}

const char *mr_avro_describe(const mr_avro_node *node, mr_arena *arena)
{
    if (node->type)
        return mr_type_sql(arena, node->type);
    return node->kind == MR_AVRO_RECORD  ? mr_arena_format(arena, "the record \"%s\"", node->name)
           : node->kind == MR_AVRO_ARRAY ? "an array"
           : node->kind == MR_AVRO_MAP   ? "a map"
                                         : "a union";
}
