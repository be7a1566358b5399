#include "rt/checkpoint/generations.h"

#include "rt/ops/aggregate/aggregates.h"
#include "rt/ops/aggregate/changing.h"
#include "rt/ops/aggregate/retractable.h"
#include "sql/parser/ast.h"

#define SLOTS "slots "
#define PARTIAL "partial "

static const mr_type *parse_type(const char *text, mr_arena *arena)
{
    return mr_sql_parse_type(&(mr_binder){ arena, &(mr_error){ 0 } }, mr_bytes_of(text), MR_NO_SPAN);
}

mr_call_history mr_generations_load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena)
{
    mr_call_history history = { 0 };
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, operator_id);
    for (uint32_t i = 0; i + 1 < manifest->metadata_count; i++) {
        const mr_metadata_entry *entry = &manifest->metadata[i];
        if (strcmp(entry->owner, owner) != 0 || strncmp(entry->name, SLOTS, strlen(SLOTS)) != 0 ||
            strncmp(entry[1].name, PARTIAL, strlen(PARTIAL)) != 0)
            continue;
        const mr_type *slots = parse_type(entry->name + strlen(SLOTS), arena),
                      *partial = parse_type(entry[1].name + strlen(PARTIAL), arena);
        if (!slots || !partial || (uint64_t)entry->value > slots->field_count)
            return (mr_call_history){ 0 };
        mr_history_add(&history, arena, slots, (uint32_t)entry->value, partial);
    }
    return history;
}

void mr_generations_save(mr_metadata *metadata, const char *operator_id, const mr_call_history *history)
{
    mr_arena *arena = &metadata->arena;
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, operator_id);
    for (uint32_t i = 0; i < history->count; i++) {
        const mr_type *schemas = history->generations[i].schemas;
        mr_metadata_add(metadata, owner,
                        mr_arena_format(arena, SLOTS "%s", mr_type_ddl(arena, &schemas[MR_ROW_OF_SLOTS])),
                        schemas[MR_ROW_OF_ACCUMULATORS].field_count);
        mr_metadata_add(metadata, owner,
                        mr_arena_format(arena, PARTIAL "%s", mr_type_ddl(arena, &schemas[MR_ROW_OF_PARTIAL])), 0);
    }
}

bool mr_generations_can_save(const mr_call_history *history, mr_arena *arena)
{
    const mr_type *schemas = history->generations[history->count - 1].schemas;
    return parse_type(mr_type_ddl(arena, &schemas[MR_ROW_OF_SLOTS]), arena) &&
           parse_type(mr_type_ddl(arena, &schemas[MR_ROW_OF_PARTIAL]), arena);
}

static const mr_type *name_fields(const mr_aggregates *aggregates, const uint32_t *numbers, bool is_partial,
                                  mr_arena *arena)
{
    const mr_type *schema = is_partial ? &aggregates->partial : &aggregates->slots;
    mr_field *fields = mr_arena_copy(arena, schema->fields, schema->field_count * sizeof *fields);
    for (uint32_t i = 0; i < aggregates->count; i++) {
        const mr_aggregate *member = &aggregates->members[i];
        uint32_t count = member->accumulator->slot_count;
        if (member->holds)
            count = is_partial ? MR_PARTIAL_WEIGHT + 1 : MR_ELEMENTS_SLOTS + count;
        for (uint32_t index = 0; index < count; index++)
            fields[(is_partial ? member->partial : member->slot) + index].name =
                mr_arena_format(arena, "c%u_%u", numbers[i], index);
    }
    return mr_type_struct(arena, fields, schema->field_count);
}

/* A generation that has one kind of row. */
static void add_row(mr_call_history *history, const mr_field *fields, uint32_t count, mr_arena *arena)
{
    mr_history_add(history, arena, mr_type_struct(arena, fields, count), count, mr_type_struct(arena, NULL, 0));
}

/* The head of a group in rt/ops/aggregate/changing.c. */
static void add_changing_head(mr_call_history *history, const mr_aggregate_call *calls, const uint32_t *numbers,
                              uint32_t count, mr_arena *arena)
{
    mr_field *fields = NULL;
    uint32_t size = 0;
    for (uint32_t i = 0; i < count; i++)
        MR_ARENA_PUSH(arena, fields, size,
                      (mr_field){ mr_arena_format(arena, "c%u_result", numbers[i]), calls[i].call->type });
    for (uint32_t i = 0; i < MR_CHANGING_GROUP_COUNTS; i++)
        MR_ARENA_PUSH(arena, fields, size, (mr_field){ mr_arena_format(arena, "n_%u", i), &mr_type_bigint });
    for (uint32_t i = 0; i < count; i++) {
        mr_retractable_calls alone;
        mr_retractable_calls_init(&alone, arena, &calls[i], NULL, 1, false);
        for (uint32_t k = 0; k < alone.slots.field_count; k++)
            MR_ARENA_PUSH(arena, fields, size,
                          (mr_field){ mr_arena_format(arena, "c%u_%u", numbers[i], k), alone.slots.fields[k].type });
    }
    add_row(history, fields, size, arena);
}

void mr_generations_add_calls(mr_call_history *history, const mr_node *node, const mr_aggregate_call *calls,
                              const uint32_t *numbers, uint32_t count, mr_arena *arena)
{
    if (node->emit == MR_EMIT_CHANGES) {
        add_changing_head(history, calls, numbers, count, arena);
        return;
    }
    mr_aggregates aggregates;
    mr_aggregates_init(&aggregates, arena, calls, count);
    mr_history_add(history, arena, name_fields(&aggregates, numbers, false, arena), aggregates.accumulators.field_count,
                   name_fields(&aggregates, numbers, true, arena));
}

/* A column is named by a hash of its lineage, its type and how many columns before it have the same two. Columns that
 * nothing reads are all null. */
void mr_generations_add_columns(mr_call_history *history, const mr_node *node, mr_arena *arena)
{
    const mr_node *stored = node->kind == MR_NODE_CHANGES ? node->inputs[0] : node;
    uint32_t count = stored->schema->field_count;
    mr_field *fields = MR_ARENA_ARRAY(arena, mr_field, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t repeats = 0;
        for (uint32_t k = 0; k < i; k++)
            repeats += stored->live[k] && strcmp(node->lineage[0][k], node->lineage[0][i]) == 0;
        const mr_type *type = stored->schema->fields[i].type;
        const char *text = mr_arena_format(arena, "%s %s %u", node->lineage[0][i], mr_type_sql(arena, type), repeats);
        fields[i] = stored->live[i]
                        ? (mr_field){ mr_arena_format(arena, "h%016" PRIx64, mr_key_of(mr_bytes_of(text)).hash), type }
                        : (mr_field){ mr_arena_format(arena, "unread_%u", i), &mr_type_boolean };
    }
    add_row(history, fields, count, arena);
}
