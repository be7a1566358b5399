#include "rt/checkpoint/layouts.h"

#include "rt/checkpoint/generations.h"
#include "rt/ops/aggregate/grouping.h"
#include "sql/join_plan.h"
#include "sql/parser/ast.h"

#define OWNER "layout:%s"

static void add_column(mr_arena *arena, mr_type *schema, const char *name, const mr_type *type)
{
    mr_field *fields = (mr_field *)schema->fields;
    MR_ARENA_PUSH(arena, fields, schema->field_count, (mr_field){ name, type });
    schema->fields = fields;
}

static void add_keys(mr_arena *arena, mr_type *schema, const mr_node *node)
{
    const mr_expr *key;
    for (uint32_t i = 0; (key = mr_node_key(node, 0, i)); i++) {
        mr_buf name = { .arena = arena };
        mr_expr_print(&name, key);
        add_column(arena, schema, mr_buf_string(&name), key->type);
    }
}

/* A summary of one slot is named as its call. Those of several are numbered. */
static void add_slots(mr_arena *arena, mr_type *schema, const mr_aggregates *aggregates)
{
    for (uint32_t i = 0; i < aggregates->count; i++) {
        const mr_aggregate *member = &aggregates->members[i];
        uint32_t end = aggregates->slots.field_count;
        for (const mr_aggregate *other = aggregates->members; other < aggregates->members + aggregates->count; other++)
            end = other->slot > member->slot ? MR_MIN(end, other->slot) : end;
        mr_buf call = { .arena = arena };
        mr_expr_print(&call, member->spec->call);
        for (uint32_t slot = member->slot; slot < end; slot++)
            ((mr_field *)schema->fields)[slot].name =
                end - member->slot == 1 ? mr_buf_string(&call)
                                        : mr_arena_format(arena, "%s[%u]", mr_buf_string(&call), slot - member->slot);
    }
}

static void describe_groups(mr_arena *arena, const mr_grouping *grouping, mr_type *key, mr_type *subkey, mr_type *value)
{
    const mr_node *node = grouping->op.node;
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        if (&node->aggregate.keys[i] != grouping->inner)
            add_column(arena, grouping->whole ? subkey : key, node->schema->fields[i].name,
                       node->schema->fields[i].type);
    if (mr_op_own_class(node) != &mr_groups_class && mr_op_own_class(node) != &mr_whole_groups_class)
        return;
    if (grouping->inner)
        add_column(arena, subkey, "window", node->schema->fields[grouping->inner - node->aggregate.keys].type);
    const mr_type *slots = &grouping->aggregates.slots;
    for (uint32_t i = 0; i < slots->field_count; i++)
        add_column(arena, value, "", slots->fields[i].type);
    add_slots(arena, value, &grouping->aggregates);
}

/* The head of rt/ops/aggregate/changing.c starts with the group's results and its number of rows. */
static void describe_changing_groups(mr_arena *arena, const mr_node *node, mr_type *key, mr_type *value)
{
    for (uint32_t i = 0; i < node->schema->field_count; i++)
        add_column(arena, i < node->aggregate.key_count ? key : value, node->schema->fields[i].name,
                   node->schema->fields[i].type);
    add_column(arena, value, "_rows", &mr_type_bigint);
}

/* The rows in MR_SPACE_WAITING, as rt/ops/stored_columns.h packs them. */
static bool describe_waiting_rows(mr_arena *arena, const mr_node *node, mr_type *value)
{
    if (node->kind != MR_NODE_RECENT && node->kind != MR_NODE_AS_OF_JOIN)
        return false;
    const mr_type *schema = node->inputs[0]->schema;
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (node->kind == MR_NODE_RECENT ? node->live[i] : node->as_of.stored[0][i])
            add_column(arena, value, schema->fields[i].name, schema->fields[i].type);
    return true;
}

static void save_part(mr_metadata *metadata, const mr_node *node, const char *part, const mr_type *type, int64_t number)
{
    mr_metadata_entry entry = { mr_arena_format(&metadata->arena, OWNER, node->operator_id),
                                mr_arena_format(&metadata->arena, "%s %s", part, mr_type_ddl(&metadata->arena, type)),
                                number };
    if (type->field_count)
        MR_ARENA_PUSH(&metadata->arena, metadata->items, metadata->count, entry);
}

static void save_rows(mr_metadata *metadata, const mr_node *node)
{
    if (node->kind == MR_NODE_TOP_N || node->kind == MR_NODE_CHANGES)
        save_part(metadata, node, "rows", node->inputs[0]->schema,
                  node->kind == MR_NODE_TOP_N ? MR_SPACE_GROUPS : MR_SPACE_HEADS);
    for (uint32_t port = 0; node->kind == MR_NODE_JOIN && node->emit == MR_EMIT_CHANGES && port < 2; port++) {
        const mr_join_side *side = &node->join.plan->sides[port];
        mr_type stored = { MR_STRUCT };
        for (uint32_t i = 0; i < side->stored_count; i++)
            add_column(&metadata->arena, &stored, side->schema->fields[side->stored[i]].name,
                       side->schema->fields[side->stored[i]].type);
        save_part(metadata, node, port ? "right_rows" : "rows", &stored, port ? MR_SPACE_ELEMENTS : MR_SPACE_GROUPS);
    }
}

void mr_layout_save(mr_metadata *metadata, const mr_op *keyed)
{
    const mr_node *node = keyed->node;
    mr_arena *arena = &metadata->arena;
    mr_type key = { MR_STRUCT }, subkey = { MR_STRUCT }, value = { MR_STRUCT };
    if (node->kind == MR_NODE_AGGREGATE && node->emit == MR_EMIT_CHANGES)
        describe_changing_groups(arena, node, &key, &value);
    else if (node->kind == MR_NODE_AGGREGATE)
        describe_groups(arena, (const mr_grouping *)keyed, &key, &subkey, &value);
    else
        add_keys(arena, &key, node);
    if (node->kind == MR_NODE_LAST_ROW)
        value = *node->schema;
    if (node->kind == MR_NODE_COOL_DOWN)
        add_column(arena, &value, "until", &mr_type_timestamp);
    save_part(metadata, node, "key", &key, node->kind == MR_NODE_JOIN);
    save_rows(metadata, node);
    save_part(metadata, node, "subkey", &subkey, 0);
    bool holds_rows = describe_waiting_rows(arena, node, &value);
    save_part(metadata, node, "value", &value,
              holds_rows ? 1 << MR_SPACE_WAITING : 1 << MR_SPACE_HEADS | 1 << MR_SPACE_GROUPS);
}

mr_layout mr_layout_load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena)
{
    mr_layout layout = { .history = mr_generations_load(manifest, operator_id, arena) };
    const char *owner = mr_arena_format(arena, OWNER, operator_id);
    for (uint32_t i = 0; i < manifest->metadata_count; i++) {
        const mr_metadata_entry *entry = &manifest->metadata[i];
        const char *text = strchr(entry->name, ' ');
        if (!text || strcmp(entry->owner, owner) != 0)
            continue;
        const mr_type *type = mr_sql_parse_type(&(mr_binder){ arena, &(mr_error){ 0 } }, mr_bytes_of(text), MR_NO_SPAN);
        if (*entry->name == 'k') {
            layout.key = type;
            layout.key_start = (size_t)entry->value;
        } else if (*entry->name == 'r') {
            layout.rows[(uint64_t)entry->value % MR_SPACES] = type;
        } else if (*entry->name == 's') {
            layout.subkey = type;
        } else {
            layout.value = type;
            layout.spaces = (uint64_t)entry->value;
        }
    }
    return layout;
}

mr_value *mr_layout_unpack_value(const mr_layout *layout, mr_bytes *packed, mr_arena *arena)
{
    return mr_history_has_edits(&layout->history) ? mr_history_unpack(&layout->history, MR_ROW_OF_SLOTS, packed, arena)
                                                  : mr_unpack_row(packed, layout->value, arena);
}
