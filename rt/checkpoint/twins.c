#include "rt/checkpoint/twins.h"

#define PREFIX "twin:"

typedef struct {
    const char *identity;
    uint64_t kind, filters;
    bool is_taken;
} twin;

typedef struct {
    twin *saved;
    uint32_t saved_count;
    const char **found; /* By node: the identity of its saved state, or NULL. */
} pairing;

void mr_twins_save(mr_marks *marks, const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (!node->identity)
            continue;
        const char *owner = mr_arena_format(&marks->arena, PREFIX "%s", node->identity);
        mr_marks_add(marks, owner, "kind", (int64_t)node->twin.kind);
        mr_marks_add(marks, owner, "filters", (int64_t)node->twin.filters);
    }
}

static void read_saved(pairing *self, const mr_manifest *manifest, mr_arena *arena)
{
    for (uint32_t i = 0; i + 1 < manifest->mark_count; i++) {
        const mr_mark *mark = &manifest->marks[i];
        if (strncmp(mark->owner, PREFIX, strlen(PREFIX)) == 0 && strcmp(mark->name, "kind") == 0)
            MR_ARENA_PUSH(arena, self->saved, self->saved_count,
                          (twin){ mark->owner + strlen(PREFIX), (uint64_t)mark[0].value, (uint64_t)mark[1].value });
    }
}

static void pair_where(pairing *self, const mr_graph *graph, bool same_filters, bool same_identity)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        for (uint32_t i = 0; node->identity && !self->found[id] && i < self->saved_count; i++) {
            twin *saved = &self->saved[i];
            if (saved->is_taken || saved->kind != node->twin.kind ||
                (same_filters && saved->filters != node->twin.filters) ||
                (same_identity && strcmp(saved->identity, node->identity) != 0))
                continue;
            saved->is_taken = true;
            self->found[id] = saved->identity;
        }
    }
}

/* Those whose filters are unchanged go first. The filters of the rest have been edited. */
static pairing pair(const mr_graph *graph, const mr_manifest *manifest, mr_arena *arena)
{
    pairing self = { .found = MR_ARENA_ARRAY(arena, const char *, graph->node_count) };
    read_saved(&self, manifest, arena);
    pair_where(&self, graph, true, true);
    pair_where(&self, graph, true, false);
    pair_where(&self, graph, false, true);
    pair_where(&self, graph, false, false);
    return self;
}

static bool is_in_use(const pairing *self, const mr_graph *graph, const mr_node *node)
{
    for (uint32_t i = 0; i < self->saved_count; i++)
        if (strcmp(self->saved[i].identity, node->identity) == 0)
            return true;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (id != node->id && graph->nodes[id]->identity && strcmp(graph->nodes[id]->identity, node->identity) == 0)
            return true;
    return false;
}

void mr_twins_match(mr_plan *plan, const char *directory)
{
    const mr_graph *graph = mr_plan_streaming_graph(plan);
    mr_arena scratch = { 0 };
    mr_manifest manifest;
    if (mr_manifest_read(directory, &scratch, &manifest, &(mr_error){ 0 })) {
        pairing self = pair(graph, &manifest, &scratch);
        for (uint32_t id = 0; id < graph->node_count; id++)
            if (self.found[id])
                graph->nodes[id]->identity = mr_arena_string(&plan->arena, mr_bytes_of(self.found[id]));
        for (uint32_t id = 0; id < graph->node_count; id++) {
            mr_node *node = graph->nodes[id];
            const char *written = node->identity;
            for (uint32_t number = 2; written && !self.found[id] && is_in_use(&self, graph, node); number++)
                node->identity = mr_arena_format(&plan->arena, "%s #%u", written, number);
        }
    }
    mr_arena_free(&scratch);
}

const char *mr_twins_find_moved(const mr_graph *graph, const mr_manifest *manifest)
{
    mr_arena scratch = { 0 };
    pairing self = pair(graph, manifest, &scratch);
    const char *moved = NULL;
    for (uint32_t id = 0; !moved && id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (mr_node_is_keyed(node) && self.found[id] && strcmp(self.found[id], node->identity) != 0)
            moved = node->identity;
    }
    mr_arena_free(&scratch);
    return moved;
}
