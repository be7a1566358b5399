#include "rt/checkpoint/calls.h"

#include <stdlib.h>

#include "rt/checkpoint/call_edits.h"
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/generations.h"
#include "rt/checkpoint/operator_ids.h"

#define CALL "call "

mr_saved_calls mr_calls_load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena)
{
    mr_saved_calls saved = { .history = mr_generations_load(manifest, operator_id, arena) };
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, operator_id), *text;
    for (uint32_t i = 0; i < manifest->metadata_count; i++) {
        const mr_metadata_entry *entry = &manifest->metadata[i];
        if (strcmp(entry->owner, owner) == 0 && (text = mr_text_after(entry->name, CALL))) {
            char *end;
            uint32_t number = (uint32_t)strtoul(text, &end, 10);
            MR_ARENA_PUSH(arena, saved.calls, saved.count,
                          (mr_saved_call){ number, end + (*end == ' '), entry->value });
        }
    }
    return saved;
}

void mr_calls_add_generation(mr_edited_calls *calls, const mr_node *node, mr_arena *arena)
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
    if (!mr_calls_may_be_edited(node) && !mr_node_follows_call_edits(node))
        return calls;
    mr_saved_calls saved = mr_calls_load(manifest, node->operator_id, arena);
    if (!mr_history_has_edits(&saved.history)) {
        mr_calls_add_generation(&calls, node, arena);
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

int64_t mr_call_values_hash(const mr_node *node, const mr_aggregate_call *call, const char *salt, mr_arena *arena)
{
    const mr_description *keys = &node->aggregate.description, *own = &call->description;
    if (strcmp(keys->hidden, keys->shown) == 0 && strcmp(own->hidden, own->shown) == 0)
        return 0;
    return mr_node_values_hash(&(mr_node){ .values = mr_arena_format(arena, "%s: %s", keys->shown, own->shown) },
                               salt ? salt : "");
}

void mr_calls_write_entries(mr_metadata *metadata, const mr_node *node, const mr_edited_calls *calls, const char *salt)
{
    mr_arena *arena = &metadata->arena;
    const char *owner = mr_arena_format(arena, MR_CALLS_OWNER, node->operator_id);
    for (uint32_t i = 0; mr_calls_may_be_edited(node) && i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        mr_metadata_add(metadata, owner,
                        mr_arena_format(arena, CALL "%u %s", calls->numbers[i], call->description.hidden),
                        mr_call_values_hash(node, call, salt, arena));
    }
    mr_generations_save(metadata, node->operator_id, &calls->history);
}

void mr_calls_save(mr_metadata *metadata, const mr_manifest *restored, const mr_node *node)
{
    if (!mr_calls_may_be_edited(node) && !mr_node_follows_call_edits(node))
        return;
    mr_edited_calls calls = restore(restored, node, &metadata->arena);
    mr_calls_write_entries(metadata, node, &calls, node->values ? mr_operator_ids_salt(metadata, node) : NULL);
}
