/* WATERMARK: makes a column the event time. Rows pass unchanged, and a checkpoint keeps the watermark. */
#include "sql/operators/operator.h"

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_expr(visitor,
                  &(mr_expr){ .kind = MR_EXPR_COLUMN, .type = &mr_type_timestamp, .index = node->watermark.column });
}

/* Whether nothing would use the watermark, as in complete mode, which closes no group. */
static bool goes_unused(const mr_planner *planner, mr_downstream downstream)
{
    if (downstream.dedups || downstream.takes_updates || downstream.takes_changes)
        return false;
    return planner->mode == MR_MODE_COMPLETE || !(downstream.accumulates || downstream.orders);
}

static void pass_rows_on(mr_planner *planner, mr_node *node)
{
    uint32_t *inner_columns = MR_ARENA_ARRAY(planner->arena, uint32_t, node->schema->field_count);
    for (uint32_t i = 0; i < node->schema->field_count; i++)
        inner_columns[i] = i;
    mr_plan_replace_by_projection(planner, node, node->inputs[0], inner_columns);
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    if (!mr_plan_flow(planner, node->inputs[0], downstream, flow))
        return false;
    mr_error *err = planner->binder->error;
    if (flow->exchanged && goes_unused(planner, downstream)) {
        pass_rows_on(planner, node);
        return true;
    }
    if (flow->exchanged) {
        mr_plan_refuse(planner, node, NULL, "cannot set a WATERMARK after an aggregate, DISTINCT, OVER or stream join");
        mr_error_cause(err, "A watermark follows the partitions of a source, and these rows have left theirs.");
        return mr_error_hint(err, "Put the WATERMARK clause on the stream that is read. It carries through to the "
                                  "windows made from it, and window_time(window) gives their event time.");
    }
    for (uint32_t i = 0; i < node->schema->field_count; i++)
        if (flow->times[i].source == MR_EVENT_TIME)
            flow->times[i] = (mr_time){ 0 };
    flow->times[node->watermark.column] = (mr_time){ .source = MR_EVENT_TIME,
                                                     .delay_us = node->watermark.delay_us,
                                                     .declared = true,
                                                     .may_tie = node->watermark.delay_us == 0 };
    return true;
}

static void explain(mr_buf *out, const mr_node *node)
{
    const mr_node *own = node->watermark.follows ? node->watermark.follows : node;
    mr_buf_printf(out, " %s %s", own == node ? "on" : "that follows", own->schema->fields[own->watermark.column].name);
    mr_explain_duration(out, ", delay ", node->watermark.delay_us);
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_buf_printf(out, " on %s", node->watermark.follows ? "the joined stream" : own->columns[node->watermark.column]);
    return node;
}

const mr_operator mr_watermark_operator = {
    .name = "watermark",
    .passes_columns = true,
    .visit_exprs = visit_exprs,
    .plan = plan,
    .explain = explain,
    .describe_state = describe_state,
};
