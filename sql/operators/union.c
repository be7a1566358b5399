/* UNION: the rows of all of its inputs, which have the same types. */
#include "sql/operators/operator.h"
#include "sql/planner/lowering.h"

static bool check_union_branch(mr_planner *planner, const mr_node *node, const mr_node *branch, const mr_flow *flow)
{
    mr_error *err = planner->binder->error;
    if (branch->streaming != node->streaming) {
        mr_plan_refuse(planner, node, NULL, "cannot take the union of a stream and static rows");
        return mr_error_hint(err, "Read a file table as a stream with FROM STREAM name, or write two INSERT "
                                  "statements into the same sink.");
    }
    /* Each branch gives its table by itself, and only a batch makes one table of them. */
    if (flow->rows == MR_ROWS_WHOLE && !planner->query->root->sink->in_batches) {
        mr_plan_refuse(planner, node, "STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION",
                       "cannot take the union of an aggregate in complete mode");
        return mr_error_hint(err, "Aggregate the union instead, with a column that tells its branches apart, or use "
                                  "'outputMode' = 'update'.");
    }
    return true;
}

static bool branches_share_an_input(const mr_node *node)
{
    enum { COMPARED_MAX = 32 }; /* Beyond this, assuming that they do costs less than finding out. */
    for (uint32_t i = 0; i < node->input_count; i++)
        for (uint32_t j = 0; j < i; j++)
            if (i >= COMPARED_MAX || mr_plan_share_an_input(node->inputs[i], node->inputs[j]))
                return true;
    return false;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *out)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        mr_flow branch;
        if (downstream.takes_changes && node->streaming && !node->inputs[i]->streaming &&
            !mr_lower_static_rows(planner, &node->inputs[i]))
            return false;
        if (!mr_plan_flow(planner, node->inputs[i], downstream, &branch) ||
            !check_union_branch(planner, node, node->inputs[i], &branch))
            return false;
        if (i == 0) {
            *out = branch;
            continue;
        }
        /* As in Spark, the first branch's event time is the union's, even if a later one has no watermark. */
        for (uint32_t column = 0; column < node->schema->field_count; column++) {
            mr_time *time = &out->times[column];
            if (time->source == MR_EVENT_TIME && time->declared && !mr_time_is_binding(branch.times[column]))
                *time = (mr_time){ MR_EVENT_TIME, time->complete_after_us, time->delay_us, .declared = true,
                                   .may_tie = time->may_tie };
            else
                *time = mr_time_of_either(*time, branch.times[column]);
        }
        out->rows = MR_MAX(out->rows, branch.rows);
        out->fan = MR_MAX(out->fan, branch.fan);
        out->exchanged |= branch.exchanged;
    }
    if (node->streaming && out->fan != MR_FAN_SCATTERED && branches_share_an_input(node))
        out->fan = out->exchanged ? MR_FAN_SCATTERED : MR_FAN_ONE_CALL;
    return true;
}

static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    for (uint32_t input = 0; input < node->input_count; input++)
        for (uint32_t i = 0; i < node->schema->field_count; i++)
            own->columns[i] = mr_trace_either(tracer, own->columns[i], inputs[input].columns[i]);
}

const mr_operator mr_union_operator = {
    .name = "union",
    .passes_columns = true,
    .plan = plan,
    .trace = trace,
};
