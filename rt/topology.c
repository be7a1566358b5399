#include "rt/topology.h"

static mr_stage_kind kind_of(const mr_node *head)
{
    if (mr_node_is_keyed(head))
        return MR_STAGE_KEYED;
    return head->kind == MR_NODE_SCAN && head->scan->table->kind != MR_TABLE_USER ? MR_STAGE_SYSTEM : MR_STAGE_SOURCE;
}

/* Stages are numbered rank by rank, so that every edge leads to a higher number. */
static int rank_of(const mr_node *head)
{
    switch (kind_of(head)) {
    case MR_STAGE_SOURCE:
        return 0;
    case MR_STAGE_SYSTEM:
        return 2;
    default:
        return head->query->reads_system ? 3 : 1;
    }
}

static void add_head(mr_topology *topology, const mr_node *head)
{
    const mr_input *input = head->kind == MR_NODE_SCAN ? head->scan : NULL;
    mr_stage_plan *stage = NULL;
    for (uint32_t i = 0; input && i < topology->stage_count; i++) {
        const mr_input *read = topology->stages[i].input;
        if (read == input || (read && input->table->kind != MR_TABLE_USER && read->table->kind == input->table->kind))
            stage = &topology->stages[i];
    }
    if (!stage) {
        stage = &topology->stages[topology->stage_count];
        *stage = (mr_stage_plan){ .index = topology->stage_count++, .kind = kind_of(head), .input = input };
    }
    MR_ARENA_PUSH(&topology->arena, stage->heads, stage->head_count, head);

    if (stage->kind == MR_STAGE_SYSTEM && input)
        *(input->table->kind == MR_TABLE_LATE ? &topology->late : &topology->rejected) = stage;
    if (stage->kind == MR_STAGE_KEYED) {
        stage->state_index = topology->operator_id_count;
        const char *operator_id = head->operator_id
                                      ? head->operator_id
                                      : mr_arena_format(&topology->arena, "%c%u", MR_STATELESS_OPERATOR_ID, head->id);
        MR_ARENA_PUSH(&topology->arena, topology->operator_ids, topology->operator_id_count, operator_id);
        topology->has_clock_timers |= head->on_clock;
    }
}

uint32_t mr_topology_stage_of(const mr_topology *topology, const mr_node *keyed)
{
    uint32_t index = 0;
    while (topology->stages[index].heads[0] != keyed)
        index++;
    return index;
}

/* `edges` holds the stage's edges so far, by the stage that they lead to. */
static void connect(mr_edge *edges, const mr_stage_plan *from, const mr_stage_plan *to, bool carries_rows)
{
    mr_edge *edge = &edges[to->index];
    *edge = (mr_edge){ from->index, to->index, edge->carries_rows || carries_rows, to->kind == MR_STAGE_SYSTEM };
}

static void connect_chain(const mr_topology *topology, const mr_stage_plan *stage, const mr_node *head, mr_edge *edges)
{
    bool has_watermark = false;
    const mr_node *node = topology->consumers[head->id];
    for (; node && !mr_node_is_keyed(node); node = topology->consumers[node->id])
        has_watermark |= node->kind == MR_NODE_WATERMARK;
    if (node)
        connect(edges, stage, &topology->stages[mr_topology_stage_of(topology, node)], true);

    /* A query has one watermark, so each of its keyed operators needs an edge from each of its inputs. */
    for (uint32_t i = stage->index + 1; node && stage->kind != MR_STAGE_KEYED && i < topology->stage_count; i++) {
        const mr_stage_plan *other = &topology->stages[i];
        const mr_node *keyed = other->heads[0];
        if (other->kind == MR_STAGE_KEYED && keyed->query == head->query &&
            (has_watermark || keyed->steps == MR_STEPS_ALWAYS))
            connect(edges, stage, other, false);
    }
}

static void connect_stage(mr_topology *topology, const mr_stage_plan *stage)
{
    mr_edge *edges = MR_ARENA_ARRAY(&topology->arena, mr_edge, topology->stage_count);
    for (uint32_t i = 0; i < stage->head_count; i++)
        connect_chain(topology, stage, stage->heads[i], edges);
    int rank = rank_of(stage->heads[0]);
    if (topology->rejected && rank < 2)
        connect(edges, stage, topology->rejected, true);
    if (topology->late && rank == 1)
        connect(edges, stage, topology->late, true);

    for (uint32_t to = stage->index + 1; to < topology->stage_count; to++) {
        if (!edges[to].to)
            continue;
        mr_stage_plan *receiver = &topology->stages[to];
        MR_ARENA_PUSH(&topology->arena, receiver->edges_in, receiver->edge_in_count, topology->edge_count);
        MR_ARENA_PUSH(&topology->arena, topology->edges, topology->edge_count, edges[to]);
        for (uint32_t i = 0; i <= stage->index; i++)
            receiver->upstream[i] |= i == stage->index || stage->upstream[i];
    }
}

void mr_topology_build(mr_topology *topology, const mr_graph *graph)
{
    *topology = (mr_topology){ .graph = graph };
    topology->consumers = MR_ARENA_ARRAY(&topology->arena, const mr_node *, graph->node_count);
    topology->stages = MR_ARENA_ARRAY(&topology->arena, mr_stage_plan, graph->node_count);
    for (uint32_t id = 0; id < graph->node_count; id++)
        for (uint32_t i = 0; i < graph->nodes[id]->input_count; i++)
            topology->consumers[graph->nodes[id]->inputs[i]->id] = graph->nodes[id];

    for (int rank = 0; rank < 4; rank++)
        for (uint32_t id = 0; id < graph->node_count; id++) {
            const mr_node *node = graph->nodes[id];
            if ((node->input_count == 0 || mr_node_is_keyed(node)) && rank_of(node) == rank)
                add_head(topology, node);
        }
    for (uint32_t i = 0; i < topology->stage_count; i++)
        topology->stages[i].upstream = MR_ARENA_ARRAY(&topology->arena, bool, i);
    for (uint32_t i = 0; i < topology->stage_count; i++)
        connect_stage(topology, &topology->stages[i]);
}

void mr_topology_free(mr_topology *topology)
{
    mr_arena_free(&topology->arena);
}

bool mr_takes_record_times(const mr_node *node)
{
    return node->kind == MR_NODE_RECENT && node->reorders && node->timed.takes_record_times;
}

bool mr_edge_carries_progress(const mr_topology *topology, const mr_edge *edge)
{
    const mr_stage_plan *from = &topology->stages[edge->from], *to = &topology->stages[edge->to];
    return (edge->carries_rows || mr_takes_record_times(to->heads[0])) && from->heads[0]->streaming &&
           to->kind == MR_STAGE_KEYED && (to->heads[0]->reorders || to->heads[0]->feeds_reordering) &&
           !to->heads[0]->query->reads_system;
}
