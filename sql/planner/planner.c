/* Runs the passes over each query, and sorts the queries into graphs. */
#include "sql/planner/changing.h"
#include "sql/planner/silence.h"

static bool is_system_table(const mr_node *scan, void *unused)
{
    return scan->scan->table->kind != MR_TABLE_USER;
}

static bool plan_query(mr_planner *planner, mr_query *query)
{
    planner->query = query;
    planner->in_changing_query = false;
    mr_plan_choose_mode(planner, query->root);
    mr_plan_rank_limits(query->root);
    planner->binder->session = query->session;
    mr_flow flow;
    if (!mr_plan_prepare(planner, &query->root) || !mr_plan_flow(planner, query->root, (mr_downstream){ 0 }, &flow))
        return false;
    mr_plan_unique_keys(planner, query->root);
    if (!mr_plan_liveness(planner, query->root, NULL))
        return false;
    query->reads_system = mr_plan_any_scan(query->root, is_system_table, NULL);
    if (query->root->streaming)
        mr_plan_operator_ids(planner, query->root);
    mr_plan_tidy(planner, &query->root);
    mr_plan_order(planner, query->root);
    mr_plan_static_order(planner, query->root);
    mr_plan_note_silence(planner, query->root);
    return true;
}

/* Static queries run one after another, except those that have to share the one reading of a pipe. */
static void build_graphs(mr_planner *planner)
{
    mr_plan *plan = planner->plan;
    plan->graphs = MR_ARENA_ARRAY(planner->arena, mr_graph, plan->query_count);
    mr_graph streams = { .streaming = true }, *reads_pipe = NULL;
    for (uint32_t i = 0; i < plan->query_count; i++) {
        mr_query *query = plan->queries[i];
        bool once = mr_plan_reads_a_pipe(query->root);
        mr_graph *graph = &streams;
        if (!query->root->streaming) {
            graph = once && reads_pipe ? reads_pipe : &plan->graphs[plan->graph_count++];
            reads_pipe = once ? graph : reads_pipe;
        }
        mr_plan_add_query(planner, graph, query);
    }
    if (streams.query_count)
        plan->graphs[plan->graph_count++] = streams;
}

/* *reader is the first scan found of an input that can be read only once, and *home is its graph. */
static bool check_read_once(mr_planner *planner, const mr_graph *graph, const mr_node **reader, const mr_graph **home)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const mr_node *node = graph->nodes[id];
        if (node->kind == MR_NODE_TABLE_JOIN &&
            !check_read_once(planner, &node->join.plan->broadcast->graph, reader, home))
            return false;
        if (node->kind != MR_NODE_SCAN || !node->scan->once)
            continue;
        if (*reader && (*home != graph || (*reader)->scan != node->scan)) {
            mr_plan_refuse(planner, node, NULL, "cannot read standard input or a pipe a second time, for table \"%s\"",
                           node->scan->table->name);
            return mr_error_hint(planner->binder->error, "Save it to a file, and give the table that file's path.");
        }
        *reader = node;
        *home = graph;
    }
    return true;
}

bool mr_plan_queries(mr_plan *plan, const struct mr_catalog *catalog, mr_binder *binder)
{
    mr_planner planner = { plan, binder, &plan->arena, .catalog = catalog };
    for (uint32_t i = 0; i < plan->input_count; i++)
        plan->inputs[i]->live = MR_ARENA_ARRAY(&plan->arena, bool, plan->inputs[i]->schema->field_count);
    for (uint32_t i = 0; i < plan->query_count; i++)
        if (!plan_query(&planner, plan->queries[i]))
            return false;
    mr_plan_drop_unread_lookups(plan);
    build_graphs(&planner);

    const mr_node *reader = NULL;
    const mr_graph *home = NULL;
    for (uint32_t i = 0; i < plan->graph_count; i++) {
        if (!check_read_once(&planner, &plan->graphs[i], &reader, &home))
            return false;
        mr_plan_subexpressions(&planner, &plan->graphs[i]);
    }
    return !planner.has_constant_fault;
}
