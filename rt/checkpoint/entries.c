#include "rt/checkpoint/entries.h"

#include "connectors/two_phase/sink.h"

void mr_metadata_add(mr_metadata *metadata, const char *owner, const char *name, int64_t value)
{
    MR_ARENA_PUSH(&metadata->arena, metadata->items, metadata->count, (mr_metadata_entry){ owner, name, value });
}

const mr_metadata_entry *mr_metadata_find(const mr_manifest *manifest, const char *owner, const char *name)
{
    for (uint32_t i = 0; i < manifest->metadata_count; i++)
        if (strcmp(manifest->metadata[i].name, name) == 0 && strcmp(manifest->metadata[i].owner, owner) == 0)
            return &manifest->metadata[i];
    return NULL;
}

const char *mr_source_owner(mr_arena *arena, const mr_table *table)
{
    return mr_lower_case(mr_arena_format(arena, MR_SOURCE_PREFIX "%s", table->name));
}

const char *mr_sink_owner(mr_arena *arena, const mr_graph *graph, uint32_t query)
{
    const mr_table *table = graph->queries[query]->root->sink->table;
    uint32_t earlier = 0;
    for (uint32_t i = 0; i < query; i++)
        earlier += graph->queries[i]->root->sink->table == table;
    return mr_lower_case(mr_arena_format(arena, MR_SINK_PREFIX "%s#%u", table->name, earlier + 1));
}

const char *mr_node_owner(mr_arena *arena, const mr_node *node)
{
    return mr_arena_format(arena, "%s:%s", mr_node_is_keyed(node) ? "stage" : "watermark",
                           node->operator_id ? node->operator_id : "");
}

bool mr_entry_is_of_source(const mr_metadata_entry *entry)
{
    return strncmp(entry->owner, MR_SOURCE_PREFIX, strlen(MR_SOURCE_PREFIX)) == 0;
}

bool mr_entry_is_unpublished(const mr_metadata_entry *entry, const char *directory)
{
    return strncmp(entry->owner, MR_SINK_PREFIX, strlen(MR_SINK_PREFIX)) == 0 &&
           strcmp(entry->name, MR_TWO_PHASE_SEALED) == 0 &&
           mr_two_phase_has_unpublished(directory, entry->owner, entry->value);
}

bool mr_manifest_has_state(const mr_manifest *manifest, const mr_node *node)
{
    for (uint32_t i = 0; node->operator_id && i < manifest->operator_id_count; i++)
        if (strcmp(manifest->operator_ids[i], node->operator_id) == 0)
            return true;
    return false;
}
