/* The branches of a static UNION ALL run one after another, as in Spark (rt/source_stage.c). But scans of one input
 * share a reader, which would interleave their rows. So where the order of the rows changes the result, this pass gives
 * each scan an input of its own, and the table is read once for each branch. A pipe can be read only once. */
#include "sql/operators/operator.h"

static bool result_depends_on_order(mr_planner *planner, const mr_node *node)
{
    const mr_operator *hooks = mr_operator_of(node);
    return node->kind == MR_NODE_SORT || node->kind == MR_NODE_OVER || node->kind == MR_NODE_MATCH ||
           (hooks->depends_on_order && hooks->depends_on_order(planner, node, false));
}

static void separate_scans(mr_planner *planner, mr_node *node, bool order_matters, bool is_in_union)
{
    if (node->kind == MR_NODE_SCAN && is_in_union && !node->scan->once) {
        mr_input *own = mr_arena_copy(planner->arena, node->scan, sizeof *own);
        MR_ARENA_PUSH(planner->arena, planner->plan->inputs, planner->plan->input_count, own);
        node->scan = own;
    }
    order_matters |= !node->streaming && result_depends_on_order(planner, node);
    is_in_union |= order_matters && node->kind == MR_NODE_UNION;
    for (uint32_t i = 0; i < node->input_count; i++)
        separate_scans(planner, node->inputs[i], order_matters, is_in_union);
    const mr_broadcast_side *broadcast = mr_broadcast_side_of(node);
    if (broadcast && broadcast->graph.query_count)
        separate_scans(planner, broadcast->graph.queries[0]->root, order_matters, false);
}

void mr_plan_static_order(mr_planner *planner, mr_node *sink)
{
    separate_scans(planner, sink, false, false);
}
