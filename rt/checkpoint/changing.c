/* A changing result is right only if each of its operators has seen every change from the start. */
#include "rt/checkpoint/entries.h"
#include "rt/checkpoint/reconcile.h"

/* Whether the node has given changes before the checkpoint, which it will not give again. */
static bool goes_on_changing(const mr_manifest *manifest, const mr_node *node, mr_arena *arena)
{
    if (node->kind == MR_NODE_SCAN)
        return node->scan->is_changing && mr_metadata_find(manifest, mr_source_owner(arena, node->scan->table), "");
    bool found = node->changes == MR_RETRACTIONS && mr_manifest_has_state(manifest, node);
    for (uint32_t i = 0; !found && node->kind != MR_NODE_CHANGES && i < node->input_count; i++)
        found = goes_on_changing(manifest, node->inputs[i], arena);
    return found;
}

/* An operator that starts afresh would never take back the rows that it gave before. */
static const mr_node *find_fresh_sender(const mr_manifest *manifest, const mr_node *receiver)
{
    const mr_node *found = NULL;
    for (uint32_t i = 0; !found && i < receiver->input_count; i++) {
        const mr_node *input = receiver->inputs[i];
        if (input->changes == MR_RETRACTIONS && !mr_node_is_keyed(input))
            found = find_fresh_sender(manifest, input);
        else if (input->changes == MR_RETRACTIONS && !mr_manifest_has_state(manifest, input))
            found = input;
    }
    return found;
}

static const mr_node *find_latecomer(const mr_graph *graph, const mr_manifest *manifest, mr_arena *arena)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (!mr_node_is_keyed(node) || !node->operator_id)
            continue;
        bool is_kept = mr_manifest_has_state(manifest, node);
        const mr_node *sender = is_kept ? find_fresh_sender(manifest, node) : NULL;
        if (sender)
            return sender;
        for (uint32_t i = 0; !is_kept && i < node->input_count; i++)
            if (node->inputs[i]->changes != MR_APPENDS && goes_on_changing(manifest, node->inputs[i], arena))
                return node;
    }
    return NULL;
}

bool mr_metadata_check_changing(const mr_graph *graph, const mr_manifest *manifest, const char *directory,
                                mr_error *err)
{
    mr_arena arena = { 0 };
    const mr_node *latecomer = find_latecomer(graph, mr_manifest_reconcile(manifest, graph, &arena), &arena);
    mr_arena_free(&arena);
    if (!latecomer)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, latecomer->where, "changing query \"%s\" cannot go on from checkpoint \"%s\"",
                 latecomer->query->name, directory);
    mr_error_cause(err, "Its result would lack the rows that were read before, since this state is new: %s",
                   latecomer->operator_id);
    return mr_error_hint(err, "Use a new directory, so that its tables are read from their start, and an empty sink.%s",
                         latecomer->kind == MR_NODE_AGGREGATE
                             ? " An aggregate can gain a function in place only if that reads a column which the query "
                               "has never read before."
                             : "");
}
