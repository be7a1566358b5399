/* DEDUP: DISTINCT and DISTINCT ON. The first row of each key passes unchanged. */
#include "sql/operators/aggregate.h"
#include "sql/planner/ttl.h"

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_exprs(visitor, node->dedup.keys, node->dedup.key_count);
    mr_visit_expr(visitor, node->dedup.time);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->dedup.key_count ? node->dedup.keys[index] : NULL;
}

static bool is_on_every_column(mr_planner *planner, const mr_node *dedup)
{
    bool *is_key = MR_ARENA_ARRAY(planner->arena, bool, dedup->schema->field_count);
    for (uint32_t i = 0; i < dedup->dedup.key_count; i++)
        if (dedup->dedup.keys[i]->kind == MR_EXPR_COLUMN)
            is_key[dedup->dedup.keys[i]->index] = true;
    return !memchr(is_key, false, dedup->schema->field_count);
}

/* As in Spark, DISTINCT ON (card) takes each card's first update, whatever its window. */
static bool wants_final_results(mr_planner *planner, const mr_node *dedup)
{
    for (uint32_t i = 0; i < dedup->dedup.key_count; i++)
        if (mr_type_holds(dedup->dedup.keys[i]->type, MR_TIMESTAMP))
            return true;
    return dedup->dedup.within_watermark || is_on_every_column(planner, dedup);
}

/* To list every distinct row each time, or to keep those of a changing table, is to GROUP BY all columns. */
static void turn_into_grouping(mr_planner *planner, mr_node *node)
{
    uint32_t count = node->schema->field_count;
    mr_group_key *keys = MR_ARENA_ARRAY(planner->arena, mr_group_key, count);
    for (uint32_t i = 0; i < count; i++)
        keys[i].expr = mr_plan_column(planner, node->inputs[0], i);
    node->kind = MR_NODE_AGGREGATE;
    node->aggregate = (__typeof__(node->aggregate)){ .keys = keys, .key_count = count };
}

static bool plan_dedup_time(mr_planner *planner, mr_node *node, const mr_time *columns)
{
    int column = mr_time_declared_column(node->schema, columns);
    mr_expr *time = column < 0 ? NULL : mr_plan_column(planner, node->inputs[0], (uint32_t)column);
    for (uint32_t i = 0; i < node->dedup.key_count && !node->dedup.within_watermark && !node->dedup.expires; i++) {
        node->dedup.expires = mr_time_is_binding(mr_time_of(node->dedup.keys[i], columns));
        time = node->dedup.expires ? node->dedup.keys[i] : time;
    }
    if (!time && node->dedup.within_watermark) {
        mr_plan_refuse(planner, node, NULL,
                       "cannot run DISTINCT ON … WITHIN WATERMARK on rows that have no event time");
        return mr_error_hint(planner->binder->error,
                             "Add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream's name.");
    }
    if (!time)
        return true;
    mr_time known = mr_time_of(time, columns);
    node->dedup.time = mr_plan_shift(planner, mr_plan_instant(planner, time), known.complete_after_us);
    node->waits_for_ties = known.may_tie;
    node->dedup.expires |= node->dedup.within_watermark;
    node->dedup.expires_by_front = node->dedup.within_watermark && !mr_plan_has_lag(node);
    node->dedup.delay_us = node->dedup.within_watermark ? known.delay_us : 0;
    return node->dedup.time != NULL;
}

static bool plan_over_changes(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    if (node->dedup.within_watermark || !is_on_every_column(planner, node)) {
        mr_plan_refuse(planner, node, NULL, "cannot run DISTINCT %s over a changing table",
                       node->dedup.within_watermark ? "… WITHIN WATERMARK" : "ON");
        mr_error_cause(planner->binder->error, "It keeps the row that came first, and a table's rows have no order.");
        return mr_error_hint(planner->binder->error,
                             "Say which row to keep, with QUALIFY row_number() OVER (PARTITION BY "
                             "key ORDER BY …) = 1, or write a plain SELECT DISTINCT.");
    }
    turn_into_grouping(planner, node);
    return mr_plan_changing_aggregate(planner, node, flow);
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    mr_downstream after_input = downstream;
    after_input.dedups = true;
    after_input.dedups_results |= wants_final_results(planner, node);
    if (!mr_plan_flow(planner, node->inputs[0], after_input, flow))
        return false;
    if (!node->streaming) {
        node->dedup.within_watermark = false;
        return mr_plan_static(planner, node, MR_EMIT_UPDATES, flow);
    }
    if (flow->rows == MR_ROWS_CHANGING)
        return plan_over_changes(planner, node, flow);
    if (planner->mode == MR_MODE_COMPLETE && !downstream.accumulates && !downstream.dedups &&
        !node->dedup.within_watermark && is_on_every_column(planner, node)) {
        turn_into_grouping(planner, node);
        return mr_plan_streaming_aggregate(planner, node, downstream, flow);
    }
    if (!plan_dedup_time(planner, node, flow->times))
        return false;
    node->emit = MR_EMIT_UPDATES;
    if (node->dedup.within_watermark)
        node->bound = mr_arena_format(planner->arena, "a key is dropped when the watermark is %s past its first row",
                                      mr_plan_duration(planner->arena, node->dedup.delay_us));
    else if (node->dedup.expires)
        node->bound = "a key is dropped when the watermark reaches its time";
    else if (!mr_plan_ttl(planner, node))
        mr_plan_warn_unbounded(planner, node, "every key of this DISTINCT",
                               "If repeats come close together, write DISTINCT ON (…) WITHIN WATERMARK, with a "
                               "WATERMARK on the stream.");
    flow->fan = flow->fan == MR_FAN_ONE ? MR_FAN_ONE : MR_FAN_SCATTERED;
    return true;
}

static bool depends_on_order(mr_planner *planner, const mr_node *node, bool updates_are_filtered)
{
    return node->dedup.within_watermark || !is_on_every_column(planner, node);
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    mr_subexpressions_add(list, node->dedup.keys, node->dedup.key_count);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " on ", node->dedup.keys, node->dedup.key_count);
    mr_buf_text(out, node->dedup.within_watermark ? " within watermark" : "");
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_describe_keys(tracer, out, node->dedup.keys, node->dedup.key_count, own->columns);
    mr_buf_text(out, node->dedup.within_watermark ? " within watermark" : node->dedup.expires ? " closing" : "");
    return node;
}

const mr_operator mr_dedup_operator = {
    .name = "distinct",
    .keyed = true,
    .passes_columns = true,
    .drops_rows = true,
    .takes_changes = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .plan = plan,
    .depends_on_order = depends_on_order,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .describe_state = describe_state,
};
