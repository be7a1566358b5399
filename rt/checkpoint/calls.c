#include "rt/checkpoint/calls.h"

#include <stdlib.h>

#include "expr/eval.h"
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/generations.h"
#include "rt/checkpoint/operator_ids.h"
#include "rt/ops/aggregate/added_calls.h"

#define CALL "call "
#define KEEPING "; keeping "

/* A call of the checkpoint. */
typedef struct {
    uint32_t number;
    const char *text;
    int64_t values_hash;
    bool is_kept;
} saved_call;

typedef struct {
    saved_call *calls;
    uint32_t count;
    mr_call_history history; /* Empty if a type cannot be read. */
} saved_calls;

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool may_be_edited(const mr_node *node)
{
    return node->kind == MR_NODE_AGGREGATE && node->operator_id && node->aggregate.call_count;
}

/* Whether the node's state may have to follow the edit of an aggregate before or after it. */
static bool may_follow_edits(const mr_node *node)
{
    return (node->kind == MR_NODE_LAST_ROW || node->kind == MR_NODE_CHANGES) && node->operator_id &&
           node->schema->field_count;
}

static saved_calls load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena)
{
    saved_calls saved = { .history = mr_generations_load(manifest, operator_id, arena) };
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, operator_id), *text;
    for (uint32_t i = 0; i < manifest->metadata_count; i++) {
        const mr_metadata_entry *entry = &manifest->metadata[i];
        if (strcmp(entry->owner, owner) == 0 && (text = after(entry->name, CALL))) {
            char *end;
            uint32_t number = (uint32_t)strtoul(text, &end, 10);
            MR_ARENA_PUSH(arena, saved.calls, saved.count, (saved_call){ number, end + (*end == ' '), entry->value });
        }
    }
    return saved;
}

static void add_generation(mr_edited_calls *calls, const mr_node *node, mr_arena *arena)
{
    if (node->kind == MR_NODE_AGGREGATE)
        mr_generations_add_calls(&calls->history, node, node->aggregate.calls, calls->numbers,
                                 node->aggregate.call_count, arena);
    else
        mr_generations_add_columns(&calls->history, node, arena);
}

static mr_edited_calls restore(const mr_manifest *manifest, const mr_node *node, mr_arena *arena)
{
    uint32_t count = node->kind == MR_NODE_AGGREGATE ? node->aggregate.call_count : 0;
    mr_edited_calls calls = { .numbers = MR_ARENA_ARRAY(arena, uint32_t, count),
                              MR_ARENA_ARRAY(arena, uint32_t, count) };
    for (uint32_t i = 0; i < count; i++)
        calls.numbers[i] = i;
    if (!may_be_edited(node) && !may_follow_edits(node))
        return calls;
    saved_calls saved = load(manifest, node->operator_id, arena);
    if (!mr_history_has_edits(&saved.history)) {
        add_generation(&calls, node, arena);
        return calls;
    }
    MR_ASSERT(saved.count == count);
    calls.history = saved.history;
    for (uint32_t i = 0; i < count; i++) {
        calls.numbers[i] = saved.calls[i].number;
        calls.added_below[i] = mr_history_added_below(&calls.history, calls.numbers[i]);
    }
    return calls;
}

mr_edited_calls mr_calls_restore(const mr_node *node, mr_arena *arena)
{
    return restore(mr_worker_current()->job->manifest, node, arena);
}

static int64_t hash_values(const mr_node *node, const mr_aggregate_call *call, const char *salt, mr_arena *arena)
{
    const mr_description *keys = &node->aggregate.description, *own = &call->description;
    if (strcmp(keys->hidden, keys->shown) == 0 && strcmp(own->hidden, own->shown) == 0)
        return 0;
    return mr_node_values_hash(&(mr_node){ .values = mr_arena_format(arena, "%s: %s", keys->shown, own->shown) },
                               salt ? salt : "");
}

static void write_entries(mr_metadata *metadata, const mr_node *node, const mr_edited_calls *calls, const char *salt)
{
    mr_arena *arena = &metadata->arena;
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, node->operator_id);
    for (uint32_t i = 0; may_be_edited(node) && i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        mr_metadata_add(metadata, owner,
                        mr_arena_format(arena, CALL "%u %s", calls->numbers[i], call->description.hidden),
                        hash_values(node, call, salt, arena));
    }
    mr_generations_save(metadata, node->operator_id, &calls->history);
}

void mr_calls_save(mr_metadata *metadata, const mr_manifest *restored, const mr_node *node)
{
    if (!may_be_edited(node) && !may_follow_edits(node))
        return;
    mr_edited_calls calls = restore(restored, node, &metadata->arena);
    write_entries(metadata, node, &calls, node->values ? mr_operator_ids_salt(metadata, node) : NULL);
}

/* One attempt to let a node take over a saved operator's state. */
typedef struct {
    const mr_node *node;
    const mr_saved_operator *old;
    saved_calls saved;
    mr_edited_calls calls; /* The node's. A call that is not kept has the number UINT32_MAX until the end. */
} edit;

static const char *as_saved(const mr_description *description, const mr_manifest *manifest)
{
    return manifest->version == 1 ? description->in_version_1 : description->hidden;
}

/* The calls in a saved operator's id, if it has the node's sink, sources and keys. Otherwise NULL. An id is the query's
 * name, ": ", the description, and perhaps " #NUMBER". The fingerprint tells the sink. Where there is
 * none, the query's name must be the same. */
static const char *find_call_list(const edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const char *start = mr_arena_format(arena, ": %s: ", as_saved(&self->node->aggregate.description, manifest));
    const char *found = strstr(self->old->operator_id, start);
    if (!found)
        return NULL;
    if (!self->old->fingerprint.state)
        return after(self->old->operator_id, self->node->query->name) == found ? found + strlen(start) : NULL;
    const char *sink = self->node->query->root->sink->table->name;
    char *whole = mr_arena_format(arena, "%s%s", sink, found), *list = whole + strlen(sink) + strlen(start);
    while (mr_key_of(mr_bytes_of(whole)).hash != self->old->fingerprint.state) {
        char *number = strrchr(list, '#');
        if (!number || number[-1] != ' ')
            return NULL;
        number[-1] = '\0';
    }
    return list;
}

/* For a checkpoint that has only the id. Calls are in the order of their texts there, as they are in the plan. */
static bool match_listed_calls(edit *self, const char *list, const mr_manifest *manifest, mr_arena *arena)
{
    mr_aggregate_call *calls = NULL;
    uint32_t count = 0, *numbers = MR_ARENA_ARRAY(arena, uint32_t, self->node->aggregate.call_count);
    for (uint32_t i = 0; i < self->node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &self->node->aggregate.calls[i];
        const char *rest = after(list, as_saved(&call->description, manifest));
        if (!rest || (*rest && !after(rest, ", ")))
            continue;
        list = *rest ? after(rest, ", ") : rest;
        self->calls.numbers[i] = numbers[count] = count;
        MR_ARENA_PUSH(arena, calls, count, *call);
    }
    if (*list || self->old->salt)
        return false;
    mr_generations_add_calls(&self->saved.history, self->node, calls, numbers, count, arena);
    return true;
}

/* A call that was added over a changing input knows its rows by the other calls' arguments, so it goes with them. */
static void drop_dependent_calls(edit *self)
{
    uint32_t least_gone = UINT32_MAX;
    for (uint32_t i = 0; i < self->saved.count; i++)
        if (!self->saved.calls[i].is_kept)
            least_gone = MR_MIN(least_gone, self->saved.calls[i].number);
    for (saved_call *call = self->saved.calls; call < self->saved.calls + self->saved.count; call++) {
        if (least_gone >= mr_history_added_below(&self->saved.history, call->number))
            continue;
        call->is_kept = false;
        for (uint32_t i = 0; i < self->node->aggregate.call_count; i++)
            if (self->calls.numbers[i] == call->number)
                self->calls.numbers[i] = UINT32_MAX;
    }
}

static bool match_saved_calls(edit *self, mr_arena *arena)
{
    uint32_t *numbers = self->calls.numbers;
    for (uint32_t i = 0; i < self->node->aggregate.call_count; i++) {
        const mr_aggregate_call *own = &self->node->aggregate.calls[i];
        int64_t values_hash = hash_values(self->node, own, self->old->salt, arena);
        for (saved_call *call = self->saved.calls;
             call < self->saved.calls + self->saved.count && numbers[i] == UINT32_MAX; call++) {
            if (!call->is_kept && call->values_hash == values_hash &&
                strcmp(call->text, own->description.hidden) == 0) {
                call->is_kept = true;
                numbers[i] = call->number;
            }
        }
    }
    if (self->node->emit == MR_EMIT_CHANGES)
        drop_dependent_calls(self);
    bool keeps_any = false;
    for (uint32_t i = 0; i < self->saved.count; i++)
        keeps_any |= self->saved.calls[i].is_kept;
    return keeps_any && self->saved.history.count;
}

static bool is_new(const edit *self, uint32_t call)
{
    return self->calls.numbers[call] >= mr_history_unused_number(&self->saved.history);
}

static bool have_same_filters(const edit *self, const mr_manifest *manifest)
{
    const mr_node *node = self->node;
    return self->old->fingerprint.filters ==
           (manifest->version == 1 ? node->version_1.fingerprint : node->fingerprint).filters;
}

/* An earlier row could fail in an expression that it has never met, and so never be retracted. */
static bool only_copies(const mr_node *node, uint32_t column)
{
    if (mr_node_is_keyed(node) || !node->input_count)
        return true;
    int below = node->kind == MR_NODE_UNION ? (int)column : mr_node_input_column(node, column);
    bool copies = below >= 0;
    for (uint32_t i = 0; copies && i < node->input_count; i++)
        copies = only_copies(node->inputs[i], (uint32_t)below);
    return copies;
}

/* What an operator remembers of the rows that it sent has the columns of that time: rt/changes/change.h. */
static bool is_fed_from_memory(const mr_node *node)
{
    bool is_fed = node->remembers;
    for (uint32_t i = 0; !mr_node_is_keyed(node) && i < node->input_count; i++)
        is_fed |= is_fed_from_memory(node->inputs[i]);
    return is_fed;
}

static bool can_retract_earlier_rows(const edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const mr_node *node = self->node, *input = node->inputs[0];
    bool *is_safe = MR_ARENA_ARRAY(arena, bool, input->schema->field_count);
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        mr_expr_mark_columns(node->aggregate.keys[i].expr, is_safe);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        if (is_new(self, i))
            continue;
        mr_expr_mark_columns(call->call, is_safe);
        if (call->filter)
            mr_expr_mark_columns(call->filter, is_safe);
    }
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        if (input->live[i] && !is_safe[i] && !only_copies(input, i))
            return false;
    return !node->remembers && !is_fed_from_memory(input) && have_same_filters(self, manifest);
}

/* False if the node would keep none of the saved operator's calls. */
static bool try_edit(edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const char *list = find_call_list(self, manifest, arena);
    if (!list)
        return false;
    uint32_t count = self->node->aggregate.call_count, *numbers = MR_ARENA_ARRAY(arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = UINT32_MAX;
    self->calls.numbers = numbers;
    self->saved = load(manifest, self->old->operator_id, arena);
    if (!(self->saved.count ? match_saved_calls(self, arena) : match_listed_calls(self, list, manifest, arena)))
        return false;
    uint32_t unused = mr_history_unused_number(&self->saved.history);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = numbers[i] == UINT32_MAX ? unused++ : numbers[i];
    self->calls.history = self->saved.history;
    add_generation(&self->calls, self->node, arena);
    return mr_generations_can_save(&self->calls.history, arena) &&
           (self->node->emit != MR_EMIT_CHANGES || can_retract_earlier_rows(self, manifest, arena));
}

static void note_call(mr_metadata *metadata, const mr_node *node, const char *text, bool is_added)
{
    mr_metadata_add(metadata, MR_EDITED_CALLS, mr_arena_format(&metadata->arena, "%s in %s", text, node->operator_id),
                    is_added);
}

/* The owner of an operator's entry is "KIND:OPERATOR_ID". */
static const mr_manifest *apply_edit(const edit *self, const mr_manifest *manifest, mr_arena *arena)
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
    write_entries(&metadata, self->node, &self->calls, self->old->salt);
    for (uint32_t i = 0; may_be_edited(self->node) && i < self->node->aggregate.call_count; i++)
        if (is_new(self, i))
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

/* Nothing is guessed: an edit counts only if no other that is as likely concerns its node or its saved operator. */
static bool is_certain(const edit *self, const edit *edits, uint32_t count, const mr_manifest *manifest)
{
    for (const edit *other = edits; other < edits + count; other++)
        if (other != self && (other->node == self->node || other->old == self->old) &&
            have_same_filters(other, manifest) >= have_same_filters(self, manifest))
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
    const edit *edit;
    const mr_saved_operators *saved;
    const mr_graph *graph;
    mr_arena *arena;
} follower;

/* The id without its list of columns. */
static const char *outline_of(const char *operator_id, mr_arena *arena)
{
    const char *columns = strstr(operator_id, KEEPING);
    return columns ? mr_arena_format(arena, "%.*s", (int)(columns - operator_id), operator_id) : operator_id;
}

static bool reads_new_call(const follower *self, const mr_node *node, uint32_t column)
{
    if (node == self->edit->node)
        return column >= node->aggregate.key_count && is_new(self->edit, column - node->aggregate.key_count);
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

/* The sink's rows would be wrong in any other new column. */
static bool adds_only_new_calls(const follower *self, const mr_node *changes, const mr_call_history *history)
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

static const mr_manifest *carry_rows(const follower *self, const mr_node *node, const mr_manifest *manifest)
{
    mr_arena *arena = self->arena;
    if (!may_follow_edits(node) || node->remembers || mr_manifest_has_state(manifest, node))
        return manifest;
    edit attempt = { node };
    uint32_t candidates = 0;
    for (const mr_saved_operator *item = self->saved->items; item != self->saved->items + self->saved->count; item++) {
        if (!is_in_plan(self->graph, item->operator_id) && have_same_filters(&(edit){ node, item }, manifest) &&
            strcmp(outline_of(item->operator_id, arena), outline_of(node->operator_id, arena)) == 0) {
            attempt.old = item;
            candidates++;
        }
    }
    if (candidates != 1 ||
        !(attempt.calls.history = mr_generations_load(manifest, attempt.old->operator_id, arena)).count)
        return manifest;
    add_generation(&attempt.calls, node, arena);
    bool fits = mr_generations_can_save(&attempt.calls.history, arena) &&
                (node->kind != MR_NODE_CHANGES || adds_only_new_calls(self, node, &attempt.calls.history));
    return fits ? apply_edit(&attempt, manifest, arena) : manifest;
}

/* A column that a table has not kept is null in its earlier rows, which the new calls never count. */
static const mr_manifest *carry_inputs(const follower *self, const mr_node *node, const mr_manifest *manifest)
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

static const mr_manifest *follow_edit(const follower *self, const mr_manifest *manifest)
{
    const mr_node *node = self->edit->node;
    if (node->emit == MR_EMIT_CHANGES)
        manifest = carry_inputs(self, node->inputs[0], manifest);
    while (node->changes != MR_APPENDS && (node = consumer_of(self->graph, node)) &&
           (!mr_node_is_keyed(node) || may_follow_edits(node)))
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
static bool new_calls_ignore_earlier_rows(const edit *self, const mr_manifest *before, const mr_manifest *after,
                                          mr_arena *arena)
{
    const mr_node *node = self->node, *input = node->inputs[0];
    bool *null_columns = MR_ARENA_ARRAY(arena, bool, input->schema->field_count);
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        null_columns[i] = is_newly_kept(input, i, before, after, arena);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        if (is_new(self, i) && !mr_call_ignores_rows(&node->aggregate.calls[i], null_columns))
            return false;
    return true;
}

const mr_manifest *mr_calls_carry_over(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena)
{
    if (!manifest->operator_id_count)
        return manifest;
    mr_saved_operators saved = load_operators(manifest, arena);
    edit *edits = NULL;
    uint32_t count = 0;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (!may_be_edited(node) || mr_manifest_has_state(manifest, node))
            continue;
        for (const mr_saved_operator *item = saved.items; item != saved.items + saved.count; item++) {
            edit attempt = { node, item };
            if (!is_in_plan(graph, item->operator_id) && try_edit(&attempt, manifest, arena))
                MR_ARENA_PUSH(arena, edits, count, attempt);
        }
    }
    for (const edit *at = edits; at != edits + count; at++) {
        if (!is_certain(at, edits, count, manifest))
            continue;
        const mr_manifest *edited =
            follow_edit(&(follower){ at, &saved, graph, arena }, apply_edit(at, manifest, arena));
        if (at->node->emit != MR_EMIT_CHANGES || new_calls_ignore_earlier_rows(at, manifest, edited, arena))
            manifest = edited;
    }
    return manifest;
}
