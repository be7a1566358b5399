#include "rt/checkpoint/reconcile.h"

#include "rt/checkpoint/calls.h"
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/operator_ids.h"

typedef struct {
    mr_saved_operators saved;
    const mr_graph *graph;
    const char **in_version_1; /* By node id: the saved operator id, if the manifest has secrets in those. Or NULL. */
    const mr_manifest *manifest;
    mr_arena *arena;
} reconciler;

/* A top-N can go on from a ranking that has held all of its rows. */
static bool takes_over_ranking(const reconciler *self, const mr_node *node, const char *saved)
{
    if (node->kind != MR_NODE_OVER || !node->operator_id || !node->over.is_top_n)
        return false;
    const char *own = self->saved.is_version_1 ? node->version_1.operator_id : node->operator_id,
               *mark = strstr(own, MR_OVER_TOP_N_MARK);
    return strncmp(saved, own, (size_t)(mark - own)) == 0 &&
           strcmp(saved + (mark - own), mark + strlen(MR_OVER_TOP_N_MARK)) == 0 &&
           !mr_saved_values_differ(&self->saved, saved, node) && !mr_manifest_has_state(self->manifest, node);
}

static const char *new_name(const reconciler *self, const char *saved)
{
    const mr_graph *graph = self->graph;
    for (uint32_t id = 0; self->in_version_1 && id < graph->node_count; id++)
        if (self->in_version_1[id] && strcmp(self->in_version_1[id], saved) == 0)
            return graph->nodes[id]->operator_id;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (!node->operator_id || strcmp(node->operator_id, saved) != 0)
            continue;
        if (self->in_version_1)
            return mr_arena_format(self->arena, "%s, of a query that is gone", saved);
        if (mr_saved_values_differ(&self->saved, saved, node))
            return mr_arena_format(self->arena, "%s, whose variables, keys or time zone had other values", saved);
        return saved;
    }
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (takes_over_ranking(self, graph->nodes[id], saved))
            return graph->nodes[id]->operator_id;
    return saved;
}

/* The owner of an operator's entry is "KIND:OPERATOR_ID". */
static const char *new_owner(const reconciler *self, const char *owner)
{
    const char *colon = strchr(owner, ':');
    const char *name = colon && strchr(colon + 1, ':') ? new_name(self, colon + 1) : NULL;
    return name && name != colon + 1 ? mr_arena_format(self->arena, "%.*s:%s", (int)(colon - owner), owner, name)
                                     : owner;
}

static const mr_manifest *rename_operators(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena)
{
    reconciler self = { mr_operator_ids_load(manifest, arena), graph, .manifest = manifest, arena };
    if (mr_saved_ids_show_secrets(&self.saved, graph))
        self.in_version_1 = mr_saved_ids_by_node(&self.saved, graph, arena);
    const char **operator_ids = MR_ARENA_ARRAY(arena, const char *, manifest->operator_id_count);
    for (uint32_t i = 0; i < manifest->operator_id_count; i++)
        operator_ids[i] = new_name(&self, manifest->operator_ids[i]);
    mr_metadata_entry *metadata = MR_ARENA_ARRAY(arena, mr_metadata_entry, manifest->metadata_count);
    for (uint32_t i = 0; i < manifest->metadata_count; i++) {
        metadata[i] = manifest->metadata[i];
        metadata[i].owner = new_owner(&self, metadata[i].owner);
    }
    mr_manifest *copy = mr_arena_copy(arena, manifest, sizeof *manifest);
    copy->operator_ids = operator_ids;
    copy->metadata = metadata;
    return copy;
}

const mr_manifest *mr_manifest_reconcile(const mr_manifest *manifest, const mr_graph *graph, mr_arena *arena)
{
    return mr_calls_carry_over(rename_operators(manifest, graph, arena), graph, arena);
}
