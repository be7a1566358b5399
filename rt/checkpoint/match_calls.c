/* Decides whether an edited aggregate may take over a saved operator's state, and which of its calls keep theirs. */
#include "expr/eval.h"
#include "rt/checkpoint/call_edits.h"
#include "rt/checkpoint/generations.h"

static const char *as_saved(const mr_description *description, const mr_manifest *manifest)
{
    return manifest->version == 1 ? description->in_version_1 : description->hidden;
}

/* The calls in a saved operator's id, if it has the node's sink, sources and keys. Otherwise NULL. An id is the query's
 * name, ": ", the description, and perhaps " #NUMBER". The fingerprint tells the sink. Where there is
 * none, the query's name must be the same. */
static const char *find_call_list(const mr_call_edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const char *start = mr_arena_format(arena, ": %s: ", as_saved(&self->node->aggregate.description, manifest));
    const char *found = strstr(self->old->operator_id, start);
    if (!found)
        return NULL;
    if (!self->old->fingerprint.state)
        return mr_text_after(self->old->operator_id, self->node->query->name) == found ? found + strlen(start) : NULL;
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
static bool match_listed_calls(mr_call_edit *self, const char *list, const mr_manifest *manifest, mr_arena *arena)
{
    mr_aggregate_call *calls = NULL;
    uint32_t count = 0, *numbers = MR_ARENA_ARRAY(arena, uint32_t, self->node->aggregate.call_count);
    for (uint32_t i = 0; i < self->node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &self->node->aggregate.calls[i];
        const char *rest = mr_text_after(list, as_saved(&call->description, manifest));
        if (!rest || (*rest && !mr_text_after(rest, ", ")))
            continue;
        list = *rest ? mr_text_after(rest, ", ") : rest;
        self->calls.numbers[i] = numbers[count] = count;
        MR_ARENA_PUSH(arena, calls, count, *call);
    }
    if (*list || self->old->salt)
        return false;
    mr_generations_add_calls(&self->saved.history, self->node, calls, numbers, count, arena);
    return true;
}

/* A call that was added over a changing input identifies its rows by the older calls' arguments. So it starts again if
 * one of those calls is removed. */
static void drop_dependent_calls(mr_call_edit *self)
{
    uint32_t least_gone = UINT32_MAX;
    for (uint32_t i = 0; i < self->saved.count; i++)
        if (!self->saved.calls[i].is_kept)
            least_gone = MR_MIN(least_gone, self->saved.calls[i].number);
    for (mr_saved_call *call = self->saved.calls; call < self->saved.calls + self->saved.count; call++) {
        if (least_gone >= mr_history_added_below(&self->saved.history, call->number))
            continue;
        call->is_kept = false;
        for (uint32_t i = 0; i < self->node->aggregate.call_count; i++)
            if (self->calls.numbers[i] == call->number)
                self->calls.numbers[i] = UINT32_MAX;
    }
}

static bool match_saved_calls(mr_call_edit *self, mr_arena *arena)
{
    uint32_t *numbers = self->calls.numbers;
    for (uint32_t i = 0; i < self->node->aggregate.call_count; i++) {
        const mr_aggregate_call *own = &self->node->aggregate.calls[i];
        int64_t values_hash = mr_call_values_hash(self->node, own, self->old->salt, arena);
        for (mr_saved_call *call = self->saved.calls;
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

bool mr_call_edit_adds(const mr_call_edit *self, uint32_t call)
{
    return self->calls.numbers[call] >= mr_history_unused_number(&self->saved.history);
}

bool mr_call_edit_keeps_filters(const mr_call_edit *self, const mr_manifest *manifest)
{
    const mr_node *node = self->node;
    return self->old->fingerprint.filters ==
           (manifest->version == 1 ? node->version_1.fingerprint : node->fingerprint).filters;
}

/* Whether the column is copied from the last keyed operator with no expression on the way. An earlier row could fail in
 * a new expression, and then it would never be retracted. */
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

/* An operator that remembers the rows it sent (rt/changes/change.h) retracts them with the columns that they had then.
 */
static bool is_fed_from_memory(const mr_node *node)
{
    bool is_fed = node->remembers;
    for (uint32_t i = 0; !mr_node_is_keyed(node) && i < node->input_count; i++)
        is_fed |= is_fed_from_memory(node->inputs[i]);
    return is_fed;
}

static bool can_retract_earlier_rows(const mr_call_edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const mr_node *node = self->node, *input = node->inputs[0];
    bool *is_safe = MR_ARENA_ARRAY(arena, bool, input->schema->field_count);
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        mr_expr_mark_columns(node->aggregate.keys[i].expr, is_safe);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        if (mr_call_edit_adds(self, i))
            continue;
        mr_expr_mark_columns(call->call, is_safe);
        if (call->filter)
            mr_expr_mark_columns(call->filter, is_safe);
    }
    for (uint32_t i = 0; i < input->schema->field_count; i++)
        if (input->live[i] && !is_safe[i] && !only_copies(input, i))
            return false;
    return !node->remembers && !is_fed_from_memory(input) && mr_call_edit_keeps_filters(self, manifest);
}

bool mr_call_edit_match(mr_call_edit *self, const mr_manifest *manifest, mr_arena *arena)
{
    const char *list = find_call_list(self, manifest, arena);
    if (!list)
        return false;
    uint32_t count = self->node->aggregate.call_count, *numbers = MR_ARENA_ARRAY(arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = UINT32_MAX;
    self->calls.numbers = numbers;
    self->saved = mr_calls_load(manifest, self->old->operator_id, arena);
    if (!(self->saved.count ? match_saved_calls(self, arena) : match_listed_calls(self, list, manifest, arena)))
        return false;
    uint32_t unused = mr_history_unused_number(&self->saved.history);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = numbers[i] == UINT32_MAX ? unused++ : numbers[i];
    self->calls.history = self->saved.history;
    mr_calls_add_generation(&self->calls, self->node, arena);
    return mr_generations_can_save(&self->calls.history, arena) &&
           (self->node->emit != MR_EMIT_CHANGES || can_retract_earlier_rows(self, manifest, arena));
}
