/* Walks a query from its scans to its sink, calling each operator's `plan` hook, and has the steps that hooks share. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"

void mr_plan_widen_times(mr_planner *planner, const mr_node *node, mr_flow *flow)
{
    mr_time *times = mr_plan_no_times(planner, node);
    mr_copy(times, flow->times, node->inputs[0]->schema->field_count * sizeof *times);
    flow->times = times;
}

bool mr_plan_static(mr_planner *planner, mr_node *node, mr_emit_when emit, mr_flow *flow)
{
    node->emit = emit;
    node->steps = emit == MR_EMIT_WHOLE ? MR_STEPS_END : MR_STEPS_NONE;
    node->bound = "the input ends";
    flow->times = mr_plan_no_times(planner, node);
    return true;
}

bool mr_plan_each_whole_result(mr_node *node)
{
    node->emit = MR_EMIT_WHOLE;
    node->steps = MR_STEPS_EACH;
    node->bound = "one result at a time";
    return true;
}

static bool plan_without_hook(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *out)
{
    MR_ASSERT(!mr_node_is_keyed(node) && node->input_count <= 1);
    *out = (mr_flow){ 0 };
    if (node->input_count && !mr_plan_flow(planner, node->inputs[0], downstream, out))
        return false;
    if (node->input_count && mr_operator_of(node)->passes_columns)
        mr_plan_widen_times(planner, node, out);
    else
        out->times = mr_plan_no_times(planner, node);
    return true;
}

bool mr_plan_flow(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *out)
{
    const mr_operator *hooks = mr_operator_of(node);
    bool is_aggregate = node->kind == MR_NODE_AGGREGATE;
    if (!(hooks->plan ? hooks->plan : plan_without_hook)(planner, node, mr_plan_downstream_for(node, downstream), out))
        return false;
    if (is_aggregate && downstream.takes_changes && out->rows == MR_ROWS_UPDATES &&
        !mr_plan_updates_as_changes(planner, node, out))
        return false;
    node->steps_by_epoch |= out->rows == MR_ROWS_WHOLE && planner->query->root->sink->in_batches;
    out->exchanged |= mr_node_is_keyed(node);
    return mr_plan_check_changes(planner, node, downstream, out);
}
