/* RECENT: recent(TABLE(t), INTERVAL …), the changing table of a stream's latest rows. */
#include "sql/operators/aggregate.h"
#include "sql/planner/ttl.h"

static bool is_another_stream(const mr_node *scan, void *context)
{
    const mr_input **first = context;
    if (scan->streaming && !*first)
        *first = scan->scan;
    return scan->streaming && scan->scan != *first;
}

/* If so, as with two recent() of one table, no input can hold another's time back. `first` starts as NULL. */
static bool watermarks_read_one_input(const mr_node *node, const mr_input **first)
{
    if (node->kind == MR_NODE_WATERMARK && !node->watermark.follows)
        return !mr_plan_any_scan(node, is_another_stream, (void *)first);
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!watermarks_read_one_input(node->inputs[i], first))
            return false;
    return true;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    if (!mr_plan_flow(planner, node->inputs[0], (mr_downstream){ .accumulates = true }, flow))
        return false;
    int column = mr_time_declared_column(node->schema, flow->times);
    if (column < 0) {
        mr_plan_refuse(planner, node, NULL, "cannot run recent() on rows that have no event time");
        return mr_error_hint(
            planner->binder->error,
            "Give it a stream with a watermark, as in recent(TABLE(t WATERMARK ts DELAY OF INTERVAL 10 "
            "SECONDS), INTERVAL 5 MINUTES), and keep that column.");
    }
    node->timed.time = mr_plan_instant(planner, mr_plan_column(planner, node->inputs[0], (uint32_t)column));
    node->timed.delay_us = flow->times[column].delay_us;
    node->timed.takes_record_times = !planner->plan->settings.wait_for_backlog;
    node->timed.has_one_watermark = mr_plan_count_watermarks(planner->query->root) == 1;
    node->timed.follows_records =
        node->timed.takes_record_times &&
        (node->timed.has_one_watermark ||
         (!mr_plan_has_lag(node) && watermarks_read_one_input(planner->query->root, &(const mr_input *){ NULL })));
    node->bound = mr_arena_format(planner->arena, "a row is dropped when it is %s old",
                                  mr_plan_duration(planner->arena, node->timed.interval_us));
    mr_plan_gives_changes(planner, node, flow);
    return true;
}

typedef struct {
    mr_planner *planner;
    const mr_node *node;
    bool is_lost;
} descent;

static mr_expr *column_below(const mr_expr *expr, void *context)
{
    descent *self = context;
    if (expr->kind != MR_EXPR_COLUMN)
        return NULL;
    if (self->node->kind == MR_NODE_PROJECT)
        return self->node->project.exprs[expr->index];
    int column = mr_node_input_column(self->node, expr->index);
    self->is_lost |= column < 0;
    return column < 0 ? NULL : mr_plan_column(self->planner, self->node->inputs[0], (uint32_t)column);
}

/* The node whose rows pass through this one, which is not keyed. A broadcast side is still an input at this stage. */
static bool has_one_path(const mr_node *node)
{
    return !mr_node_is_keyed(node) &&
           (node->input_count == 1 || (node->kind == MR_NODE_TABLE_JOIN && node->join.plan->broadcast->side == 1));
}

bool mr_plan_partition_recent(mr_planner *planner, const mr_node *aggregate)
{
    mr_node *recent = aggregate->inputs[0];
    while (has_one_path(recent))
        recent = recent->inputs[0];
    if (recent->kind != MR_NODE_RECENT)
        return false;
    for (uint32_t i = 0; i < aggregate->aggregate.key_count; i++) {
        mr_expr *key = aggregate->aggregate.keys[i].expr;
        descent down = { planner, aggregate->inputs[0] };
        for (; down.node != recent && !down.is_lost; down.node = down.node->inputs[0])
            key = mr_expr_rewrite(planner->arena, key, column_below, &down);
        if (!down.is_lost && !mr_expr_calls_any(key, MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS))
            MR_ARENA_PUSH(planner->arena, recent->timed.keys, recent->timed.key_count, key);
    }
    return true;
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_duration(out, " ", node->timed.interval_us);
    mr_explain_expr(out, " of ", node->timed.time);
    mr_explain_exprs(out, " by ", node->timed.keys, node->timed.key_count);
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_describe_keys(tracer, out, node->timed.keys, node->timed.key_count, own->columns);
    mr_buf_printf(out, " for %s of %s", mr_plan_duration(&tracer->scratch, node->timed.interval_us),
                  mr_trace(tracer, node->timed.time, own->columns));
    mr_describe_stored(tracer, out, node->schema, node->live, own->columns);
    return node;
}

const mr_operator mr_recent_operator = {
    .name = "recent",
    .keyed = true,
    .passes_columns = true,
    .visit_exprs = mr_timed_visit_exprs,
    .key = mr_timed_key_part,
    .plan = plan,
    .depends_on_order = mr_always_depends_on_order,
    .explain = explain,
    .describe_state = describe_state,
};
