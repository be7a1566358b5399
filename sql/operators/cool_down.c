/* COOL_DOWN: DISTINCT ON (…) WITHIN INTERVAL. A row that passes is unchanged, and final whatever its input is like. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/ttl.h"

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    mr_planner outer = *planner;
    mr_downstream after_input = { .takes_updates = true, .takes_changes = mr_plan_wants_changes(node) };
    planner->mode = outer.mode == MR_MODE_APPEND && !after_input.takes_changes ? MR_MODE_APPEND : MR_MODE_UPDATE;
    planner->in_changing_query |= after_input.takes_changes;
    if (!mr_plan_flow(planner, node->inputs[0], after_input, flow))
        return false;
    planner->mode = outer.mode;
    planner->in_changing_query = outer.in_changing_query;
    if (!node->streaming) {
        mr_plan_refuse(planner, node, NULL, "cannot run DISTINCT ON … WITHIN INTERVAL on a static table");
        return mr_error_hint(planner->binder->error,
                             "Read it as a stream, with STREAM before its name and a WATERMARK.");
    }
    int column = mr_time_declared_column(node->schema, flow->times);
    if (column >= 0 && flow->exchanged)
        node->timed.time = mr_plan_instant(planner, mr_plan_column(planner, node->inputs[0], (uint32_t)column));
    node->on_clock = !mr_plan_count_watermarks(node);
    node->emit = MR_EMIT_UPDATES;
    node->bound = mr_arena_format(planner->arena, "a key is dropped when the %s is %s past the row that it let through",
                                  node->on_clock ? "clock" : "watermark",
                                  mr_plan_duration(planner->arena, node->timed.interval_us));
    bool is_single = flow->fan == MR_FAN_ONE && flow->rows != MR_ROWS_CHANGING;
    *flow = (mr_flow){ flow->times, MR_ROWS_FINAL, is_single ? MR_FAN_ONE : MR_FAN_SCATTERED, true };
    return true;
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    mr_subexpressions_add(list, node->timed.keys, node->timed.key_count);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " on ", node->timed.keys, node->timed.key_count);
    mr_explain_duration(out, " for ", node->timed.interval_us);
}

/* The interval may change, and applies from each key's next row that passes. */
static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_describe_keys(tracer, out, node->timed.keys, node->timed.key_count, own->columns);
    mr_buf_text(out, node->on_clock ? " by the clock" : "");
    return node;
}

const mr_operator mr_cool_down_operator = {
    .name = "cool-down",
    .keyed = true,
    .passes_columns = true,
    .drops_rows = true,
    .takes_changes = true,
    .visit_exprs = mr_timed_visit_exprs,
    .key = mr_timed_key_part,
    .plan = plan,
    .depends_on_order = mr_always_depends_on_order,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .describe_state = describe_state,
};
