/* Rewrites a manifest for the aggregates whose calls were edited, and for the operators that store their columns. */
#include "rt/checkpoint/call_edits.h"

#include "expr/eval.h"
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/generations.h"
#include "rt/ops/aggregate/added_calls.h"

#define KEEPING "; keeping "

static void note_call(mr_metadata *metadata, const mr_node *node, const char *text, bool is_added)
{
    mr_metadata_add(metadata, MR_EDITED_CALLS, mr_arena_format(&metadata->arena, "%s in %s", text, node->operator_id),
                    is_added);
}

/* The owner of an operator's entry is "KIND:OPERATOR_ID". */
static const mr_manifest *apply_edit(const mr_call_edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const char *old_id = self->old->operator_id, *new_id = self->node->operator_id;
    const char *old_calls = mr_arena_format(arena, MR_CALLS_OWNER, old_id);
    const char **operator_ids = MR_ARENA_ARRAY(arena, const char *, manifest->operator_id_count);
    for (uint32_t i = 0; i < manifest->operator_id_count; i++)
        operator_ids[i] = strcmp(manifest->operator_ids[i], old_id) == 0 ? new_id : manifest->operator_ids[i];
    mr_metadata metadata = { *arena };
    for (const mr_metadata_entry *entry = manifest->metadata; entry != manifest->metadata + manifest->metadata_count;
         entry++) {
        const char *owner = entry->owner, *colon = strchr(owner, ':');
        if (colon && strcmp(colon + 1, old_id) == 0)
            owner = mr_arena_format(&metadata.arena, "%.*s:%s", (int)(colon - owner), owner, new_id);
        if (strcmp(entry->owner, old_calls) != 0)
            mr_metadata_add(&metadata, owner, entry->name, entry->value);
    }
    mr_calls_write_entries(&metadata, self->node, &self->calls, self->old->salt);
    for (uint32_t i = 0; mr_calls_may_be_edited(self->node) && i < self->node->aggregate.call_count; i++)
        if (mr_call_edit_adds(self, i))
            note_call(&metadata, self->node, self->node->aggregate.calls[i].description.hidden, true);
    for (uint32_t i = 0; i < self->saved.count; i++)
        if (!self->saved.calls[i].is_kept)
            note_call(&metadata, self->node, self->saved.calls[i].text, false);
    *arena = metadata.arena;
    mr_manifest *copy = mr_arena_copy(arena, manifest, sizeof *manifest);
    copy->operator_ids = operator_ids;
    copy->metadata = metadata.items;
    copy->metadata_count = metadata.count;
    return copy;
}

static bool is_in_plan(const mr_graph *graph, const char *operator_id)
{
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->operator_id && strcmp(graph->nodes[id]->operator_id, operator_id) == 0)
            return true;
    return false;
}

/* An edit is applied only if no other edit matches its node, or its saved operator, as well or better. */
static bool is_unambiguous(const mr_call_edit *self, const mr_call_edit *edits, uint32_t count,
                           const mr_manifest *manifest)
{
    for (const mr_call_edit *other = edits; other < edits + count; other++)
        if (other != self && (other->node == self->node || other->old == self->old) &&
            mr_call_edit_keeps_filters(other, manifest) >= mr_call_edit_keeps_filters(self, manifest))
            return false;
    return true;
}

/* The earliest checkpoints have no fingerprints. */
static mr_saved_operators load_operators(const mr_manifest *manifest, mr_arena *arena)
{
    mr_saved_operators saved = mr_operator_ids_load(manifest, arena);
    uint32_t missing = saved.count ? 0 : manifest->operator_id_count;
    for (uint32_t i = 0; i < missing; i++)
        MR_ARENA_PUSH(arena, saved.items, saved.count, (mr_saved_operator){ manifest->operator_ids[i] });
    return saved;
}

/* Lets the operators around an edited aggregate keep their state, though they store other columns. */
typedef struct {
    const mr_call_edit *edit;
    const mr_saved_operators *saved;
    const mr_graph *graph;
    mr_arena *arena;
} neighbours;

/* The id without its list of columns. */
static const char *outline_of(const char *operator_id, mr_arena *arena)
{
    const char *columns = strstr(operator_id, KEEPING);
    return columns ? mr_arena_format(arena, "%.*s", (int)(columns - operator_id), operator_id) : operator_id;
}

static bool reads_new_call(const neighbours *self, const mr_node *node, uint32_t column)
{
    if (node == self->edit->node)
        return column >= node->aggregate.key_count && mr_call_edit_adds(self->edit, column - node->aggregate.key_count);
    if (!node->input_count)
        return false;
    uint32_t count = node->inputs[0]->schema->field_count;
    bool *read = MR_ARENA_ARRAY(self->arena, bool, count), found = false;
    int below = mr_node_input_column(node, column);
    if (node->kind == MR_NODE_PROJECT)
        mr_expr_mark_columns(node->project.exprs[column], read);
    for (uint32_t i = 0; !found && i < count; i++)
        found = (read[i] || (int)i == below) && reads_new_call(self, node->inputs[0], i);
    return found;
}

/* Whether every new column comes from a new call. In any other new column, the sink's earlier rows would be wrong. */
static bool adds_only_new_calls(const neighbours *self, const mr_node *changes, const mr_call_history *history)
{
    const mr_generation *last = &history->generations[history->count - 2];
    bool *is_old = MR_ARENA_ARRAY(self->arena, bool, changes->inputs[0]->schema->field_count);
    for (uint32_t i = 0; i < last->schemas[MR_ROW_OF_SLOTS].field_count; i++)
        if (last->latest_indexes[MR_ROW_OF_SLOTS][i] != UINT32_MAX)
            is_old[last->latest_indexes[MR_ROW_OF_SLOTS][i]] = true;
    for (uint32_t i = 0; i < changes->inputs[0]->schema->field_count; i++)
        if (!is_old[i] && !reads_new_call(self, changes->inputs[0], i))
            return false;
    return true;
}

static const mr_manifest *carry_rows(const neighbours *self, const mr_node *node, const mr_manifest *manifest)
{
    mr_arena *arena = self->arena;
    if (!mr_node_follows_call_edits(node) || node->remembers || mr_manifest_has_state(manifest, node))
        return manifest;
    mr_call_edit attempt = { node };
    uint32_t candidates = 0;
    for (const mr_saved_operator *item = self->saved->items; item != self->saved->items + self->saved->count; item++) {
        if (!is_in_plan(self->graph, item->operator_id) &&
            mr_call_edit_keeps_filters(&(mr_call_edit){ node, item }, manifest) &&
            strcmp(outline_of(item->operator_id, arena), outline_of(node->operator_id, arena)) == 0) {
            attempt.old = item;
            candidates++;
        }
    }
    if (candidates != 1 ||
        !(attempt.calls.history = mr_generations_load(manifest, attempt.old->operator_id, arena)).count)
        return manifest;
    mr_calls_add_generation(&attempt.calls, node, arena);
    bool fits = mr_generations_can_save(&attempt.calls.history, arena) &&
                (node->kind != MR_NODE_CHANGES || adds_only_new_calls(self, node, &attempt.calls.history));
    return fits ? apply_edit(&attempt, manifest, arena) : manifest;
}

/* A column that a table has not kept is null in its earlier rows, which the new calls never count. */
static const mr_manifest *carry_inputs(const neighbours *self, const mr_node *node, const mr_manifest *manifest)
{
    if (mr_node_is_keyed(node))
        return node->kind == MR_NODE_LAST_ROW ? carry_rows(self, node, manifest) : manifest;
    for (uint32_t i = 0; i < node->input_count; i++)
        manifest = carry_inputs(self, node->inputs[i], manifest);
    return manifest;
}

static const mr_node *consumer_of(const mr_graph *graph, const mr_node *node)
{
    for (uint32_t id = node->id + 1; id < graph->node_count; id++)
        for (uint32_t i = 0; i < graph->nodes[id]->input_count; i++)
            if (graph->nodes[id]->inputs[i] == node)
                return graph->nodes[id];
    return NULL;
}

static const mr_manifest *follow_edit(const neighbours *self, const mr_manifest *manifest)
{
    const mr_node *node = self->edit->node;
    if (node->emit == MR_EMIT_CHANGES)
        manifest = carry_inputs(self, node->inputs[0], manifest);
    while (node->changes != MR_APPENDS && (node = consumer_of(self->graph, node)) &&
           (!mr_node_is_keyed(node) || mr_node_follows_call_edits(node)))
        manifest = carry_rows(self, node, manifest);
    return manifest;
}

/* Whether the column is null in every row from before the edit that may yet be retracted, because its table begins to
 * keep it only now. `before` and `after` are the manifest without the edit and with it. */
static bool is_newly_kept(const mr_node *node, uint32_t column, const mr_manifest *before, const mr_manifest *after,
                          mr_arena *arena)
{
    if (node->changes == MR_APPENDS)
        return true;
    if (node->kind == MR_NODE_LAST_ROW && !mr_manifest_has_state(before, node)) {
        mr_call_history history = mr_generations_load(after, node->operator_id, arena);
        return mr_history_has_edits(&history) && mr_history_is_new_slot(&history, column);
    }
    if (mr_node_is_keyed(node) || !node->input_count)
        return false;
    int below = node->kind == MR_NODE_UNION ? (int)column : mr_node_input_column(node, column);
    bool is_new = below >= 0;
    for (uint32_t i = 0; is_new && i < node->input_count; i++)
        is_new = is_newly_kept(node->inputs[i], (uint32_t)below, before, after, arena);
    return is_new;
}

/* Over a changing input, any other new call could not be kept exact: rt/ops/aggregate/added_calls.h. */
static bool new_calls_ignore_earlier_rows(const mr_call_edit *self, const mr_manifest *before, const mr_manifest *after,
                                          mr_arena *arena)
{
    const mr_node *node = self->node, *input = node->inputs[0];
    bool *null_columns = MR_ARENA_ARRAY(arena, bool, input->schema->field_count);
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        null_columns[i] = is_newly_kept(input, i, before, after, arena);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        if (mr_call_edit_adds(self, i) && !mr_call_ignores_rows(&node->aggregate.calls[i], null_columns))
            return false;
    return true;
}

const mr_manifest *mr_calls_carry_over(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena)
{
    if (!manifest->operator_id_count)
        return manifest;
    mr_saved_operators saved = load_operators(manifest, arena);
    mr_call_edit *edits = NULL;
    uint32_t count = 0;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (!mr_calls_may_be_edited(node) || mr_manifest_has_state(manifest, node))
            continue;
        for (const mr_saved_operator *item = saved.items; item != saved.items + saved.count; item++) {
            mr_call_edit attempt = { node, item };
            if (!is_in_plan(graph, item->operator_id) && mr_call_edit_match(&attempt, manifest, arena))
                MR_ARENA_PUSH(arena, edits, count, attempt);
        }
    }
    for (const mr_call_edit *at = edits; at != edits + count; at++) {
        if (!is_unambiguous(at, edits, count, manifest))
            continue;
        const mr_manifest *edited =
            follow_edit(&(neighbours){ at, &saved, graph, arena }, apply_edit(at, manifest, arena));
        if (at->node->emit != MR_EMIT_CHANGES || new_calls_ignore_earlier_rows(at, manifest, edited, arena))
            manifest = edited;
    }
    return manifest;
}
