#include "cluster/routes.h"

#include "cluster/batch.h"
#include "rt/exchange/column_map.h"
#include "rt/time/record_times.h"
#include "sql/planner.h"

static uint32_t id_of(const mr_repartition_topic *repartition_topic, const mr_stage_plan *from, mr_arena *arena)
{
    if (!from->input) {
        uint32_t earlier = 0;
        for (uint32_t i = 0; i < repartition_topic->shuffle_edge_count; i++)
            earlier += !repartition_topic->shuffle_edges[i].from->input;
        return mr_shuffle_batch_id(mr_arena_format(arena, "operator %u", earlier));
    }
    char *name = mr_arena_format(arena, "table %d %s", from->input->stream_keyword, from->input->table->name);
    return mr_shuffle_batch_id(mr_lower_case(name));
}

static bool has_watermark(const mr_graph *graph, const mr_query *query)
{
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->query == query)
            return true;
    return false;
}

static mr_shuffle_edge plan_shuffle_edge(mr_topology *topology, const mr_repartition_topic *repartition_topic,
                                         uint32_t edge)
{
    const mr_node *keyed = repartition_topic->stage->heads[0];
    const mr_stage_plan *from = &topology->stages[topology->edges[edge].from];
    mr_shuffle_edge shuffle_edge = {
        edge,      id_of(repartition_topic, from, &topology->arena),   from,
        MR_DIRECT, .carries_rows = topology->edges[edge].carries_rows, .uses_topic = true
    };
    if (!from->heads[0]->streaming) {
        shuffle_edge.delivery_mode = MR_SEEDED;
        shuffle_edge.uses_topic = false;
    } else if (shuffle_edge.carries_rows && keyed->emit == MR_EMIT_WHOLE && keyed->steps == MR_STEPS_EACH) {
        shuffle_edge.delivery_mode = MR_IN_PLACE;
        shuffle_edge.reason = "one task makes the whole result";
        shuffle_edge.uses_topic = false;
    } else if (shuffle_edge.carries_rows && repartition_topic->partitionings[0].input) {
        shuffle_edge.delivery_mode = MR_IN_PLACE;
        shuffle_edge.reason = "the source is partitioned by the key";
        shuffle_edge.uses_topic = has_watermark(topology->graph, keyed->query);
    } else if (shuffle_edge.carries_rows) {
        shuffle_edge.delivery_mode = mr_choose_delivery_mode(topology, from, keyed, &shuffle_edge.reason);
    }
    return shuffle_edge;
}

/* Topics are named as in format version 1. An operator that holds no state is known by its place in its query. */
static const char *name_of(mr_routes *routes, const mr_node *keyed)
{
    mr_arena *arena = &routes->topology.arena;
    uint32_t earlier = 0;
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++) {
        const mr_node *other = routes->repartition_topics[i].stage->heads[0];
        earlier += !other->operator_id && other->query == keyed->query;
    }
    const char *operator_id = keyed->operator_id ? keyed->version_1.operator_id
                                                 : mr_arena_format(arena, "%s#%u", keyed->query->name, earlier);
    return mr_arena_format(arena, "%08x", mr_shuffle_batch_id(operator_id));
}

static void add_repartition_topic(mr_routes *routes, const mr_stage_plan *stage)
{
    mr_topology *topology = &routes->topology;
    mr_arena *arena = &topology->arena;
    const mr_node *keyed = stage->heads[0];
    mr_repartition_topic repartition_topic = { stage, name_of(routes, keyed) };
    /* recent() needs the times of every task's records, in order with its rows. With several watermarks it has its own
     * task's only, since which task holds a key's state is stored format. */
    if (!mr_takes_record_times(keyed) || !keyed->timed.has_one_watermark)
        mr_find_declared_partitionings(keyed, repartition_topic.partitionings);
    for (uint32_t port = 0; port < MR_COUNT(repartition_topic.columns); port++)
        repartition_topic.columns[port] =
            port < keyed->input_count && keyed->inputs[port]->streaming ? mr_columns_describe(keyed, port, arena) : "";
    for (uint32_t edge = 0; edge < topology->edge_count; edge++) {
        if (topology->edges[edge].to != stage->index)
            continue;
        mr_shuffle_edge shuffle_edge = plan_shuffle_edge(topology, &repartition_topic, edge);
        MR_ARENA_PUSH(arena, repartition_topic.shuffle_edges, repartition_topic.shuffle_edge_count, shuffle_edge);
        if (shuffle_edge.uses_topic)
            repartition_topic.topic = mr_arena_format(arena, "%s-exchange-%s", routes->group, repartition_topic.name);
    }
    MR_ARENA_PUSH(arena, routes->repartition_topics, routes->repartition_topic_count, repartition_topic);
}

bool mr_routes_plan(mr_routes *routes, const mr_plan *plan, const char *name, mr_error *err)
{
    *routes = (mr_routes){ .name = name };
    mr_topology *topology = &routes->topology;
    mr_topology_build(topology, mr_plan_streaming_graph(plan));
    if (!mr_cluster_check_eligible(topology, name, &routes->home, err))
        return false;
    routes->group = mr_arena_format(&topology->arena, "millrace-%s", name);
    routes->tasks_topic = mr_arena_format(&topology->arena, "%s-tasks", routes->group);
    if (topology->operator_id_count)
        routes->changelog_topic = mr_arena_format(&topology->arena, "%s-changelog", routes->group);
    for (uint32_t i = 0; i < topology->stage_count; i++)
        if (topology->stages[i].kind == MR_STAGE_KEYED)
            add_repartition_topic(routes, &topology->stages[i]);
    return true;
}

void mr_routes_free(mr_routes *routes)
{
    mr_topology_free(&routes->topology);
}

bool mr_routes_rely_on_partitioning(const mr_routes *routes, const mr_input *input)
{
    for (uint32_t i = 0; i < routes->repartition_topic_count; i++)
        if (routes->repartition_topics[i].partitionings[0].input == input ||
            routes->repartition_topics[i].partitionings[1].input == input)
            return true;
    return false;
}

static void explain_shuffle_edge(mr_buf *out, const mr_shuffle_edge *shuffle_edge)
{
    static const char *const delivery_modes[] = {
        [MR_DIRECT] = "direct",
        [MR_FORWARDED] = "forwarded, one trip through Kafka later, since ",
        [MR_TRANSACTIONAL] = "in transactions, a checkpoint later, since ",
        [MR_IN_PLACE] = "in place, since ",
        [MR_SEEDED] = "read by every task",
    };
    const mr_stage_plan *from = shuffle_edge->from;
    mr_buf_printf(out, "    from %s: %s%s\n",
                  from->input ? from->input->table->name : mr_plan_operator_name(from->heads[0]),
                  delivery_modes[shuffle_edge->delivery_mode], shuffle_edge->reason ? shuffle_edge->reason : "");
}

void mr_routes_explain(mr_buf *out, const mr_routes *routes)
{
    mr_buf_printf(out, "\ncluster %s: group %s, in the Kafka of table %s\n  positions: topic %s\n", routes->name,
                  routes->group, routes->home->name, routes->tasks_topic);
    if (routes->changelog_topic)
        mr_buf_printf(out, "  state: topic %s\n", routes->changelog_topic);
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++) {
        const mr_node *keyed = at->stage->heads[0];
        mr_buf_printf(out, "  %s of query %s: %s%s\n", mr_plan_operator_name(keyed), keyed->query->name,
                      at->topic ? "topic " : "no topic", at->topic ? at->topic : "");
        for (uint32_t i = 0; i < at->shuffle_edge_count; i++)
            if (at->shuffle_edges[i].carries_rows)
                explain_shuffle_edge(out, &at->shuffle_edges[i]);
    }
}
