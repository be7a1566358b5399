/* Which operators give a result that depends on the order of their rows, and so take a backlog in order of time
 * (rt/time/reorder.h); and which OVER may emit a row again when another comes out of order. */
#include "expr/text/utf8.h"
#include "sql/operators/operator.h"

/* What comes between a node and its sink. */
typedef struct {
    bool reorders;
    bool filters_updates; /* An operator drops some of an aggregate's updates, so the last one may not arrive. */
    bool takes_corrections;
} order_needs;

static bool has_watermark(const mr_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (has_watermark(node->inputs[i]))
            return true;
    return node->kind == MR_NODE_WATERMARK;
}

static bool is_over_updates(const mr_node *node)
{
    return node->kind == MR_NODE_OVER && node->emit == MR_EMIT_UPDATES;
}

static bool reorders(mr_planner *planner, const mr_node *node, order_needs downstream)
{
    /* With no watermark, OVER would hold the whole backlog, and that of standard input may never end. */
    if (is_over_updates(node))
        return node->over.watermarked || !mr_plan_reads_a_pipe(node);
    const mr_operator *hooks = mr_operator_of(node);
    return hooks->depends_on_order && !node->on_clock && node->inputs[0]->changes != MR_RETRACTIONS &&
           has_watermark(node) && hooks->depends_on_order(planner, node, downstream.filters_updates);
}

static bool is_revisable(const mr_expr *expr, const bool *columns)
{
    for (uint32_t i = 0; i < expr->arg_count; i++)
        if (is_revisable(expr->args[i], columns))
            return true;
    return expr->kind == MR_EXPR_COLUMN && columns[expr->index];
}

static bool keeps_rows_recognisable(const mr_node *node)
{
    return node->kind == MR_NODE_FILTER || node->kind == MR_NODE_PROJECT;
}

/* The columns that may differ when a row is emitted again. */
static const bool *revisable_columns(mr_planner *planner, const mr_node *node)
{
    bool *columns = MR_ARENA_ARRAY(planner->arena, bool, node->schema->field_count);
    if (!keeps_rows_recognisable(node) && !is_over_updates(node))
        return columns;
    const bool *input = revisable_columns(planner, node->inputs[0]);
    for (uint32_t i = 0; i < node->schema->field_count; i++) {
        if (node->kind != MR_NODE_PROJECT)
            columns[i] = i >= node->inputs[0]->schema->field_count || input[i];
        else if (node->live[i])
            columns[i] = is_revisable(node->project.exprs[i], input) ||
                         mr_expr_calls_any(node->project.exprs[i], MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS);
    }
    return columns;
}

/* Returns whether the OVER can take corrected rows from an OVER upstream. It can if it may pass corrections on, and
 * they never change a row's partition or order. */
static bool plan_corrections(mr_planner *planner, mr_node *node, order_needs downstream)
{
    const mr_node *before = node->inputs[0];
    while (keeps_rows_recognisable(before))
        before = before->inputs[0];
    node->over.corrects = downstream.takes_corrections || node->changes == MR_RETRACTIONS;
    if (!node->over.corrects || !is_over_updates(before))
        return false;
    const bool *columns = revisable_columns(planner, node->inputs[0]);
    for (uint32_t i = 0; i < node->over.partition_count; i++)
        if (is_revisable(node->over.partition[i], columns))
            return false;
    for (uint32_t i = 0; i < node->over.order_count; i++)
        if (is_revisable(node->over.order[i].expr, columns))
            return false;
    node->over.revisable = columns;
    return true;
}

/* Whether a correction can only raise an expression over the node's rows, or else only lower it. */
static bool moves_one_way(mr_planner *planner, const mr_node *node, const mr_expr *expr, bool rises)
{
    if (!is_revisable(expr, revisable_columns(planner, node)))
        return true;
    if (mr_expr_is_call(expr, ">") || mr_expr_is_call(expr, ">="))
        return moves_one_way(planner, node, expr->args[0], rises) &&
               moves_one_way(planner, node, expr->args[1], !rises);
    if (expr->kind != MR_EXPR_COLUMN)
        return expr->kind == MR_EXPR_CAST && expr->type->kind != MR_STRING &&
               moves_one_way(planner, node, expr->args[0], rises);
    const mr_node *input = node->inputs[0];
    if (node->kind == MR_NODE_PROJECT)
        return moves_one_way(planner, input, node->project.exprs[expr->index], rises);
    if (expr->index < input->schema->field_count)
        return moves_one_way(planner, input, expr, rises);
    const mr_over_call *over = &node->over.calls[expr->index - input->schema->field_count];
    bool only_gains_rows = over->range || over->from.unbounded;
    const mr_expr *call = over->aggregate.call;
    /* A sum falls if it gains a negative value, which rt/ops/over/updates.c notices. */
    return only_gains_rows &&
           mr_bytes_among(mr_bytes_of(call->function->name), rises ? "count|count_if|max|row_number|sum" : "min") &&
           (!call->arg_count || moves_one_way(planner, input, call->args[0], rises)) &&
           (!over->aggregate.filter || moves_one_way(planner, input, over->aggregate.filter, true));
}

/* Whether every call is a max or a min whose argument a correction can only move further out. Such an aggregate may get
 * a corrected row again, since the new value supersedes the old. */
static bool keeps_only_extremes(mr_planner *planner, const mr_node *node)
{
    for (uint32_t i = 0; node->kind == MR_NODE_AGGREGATE && i < node->aggregate.call_count; i++) {
        const mr_expr *call = node->aggregate.calls[i].call;
        mr_bytes name = mr_bytes_of(call->function->name);
        bool rises = mr_bytes_among(name, "max|max_by|bool_or");
        if (!(rises || mr_bytes_among(name, "min|min_by|bool_and")) ||
            !moves_one_way(planner, node->inputs[0], call->args[call->arg_count - 1], rises))
            return false;
    }
    return node->kind == MR_NODE_AGGREGATE;
}

static int64_t join_lag_us(const mr_node *node)
{
    int64_t lag_us = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        lag_us = MR_MAX(lag_us, join_lag_us(node->inputs[i]));
    return node->kind == MR_NODE_JOIN ? mr_add_saturating(lag_us, node->lag_us) : lag_us;
}

static void plan_node(mr_planner *planner, mr_node *node, order_needs downstream)
{
    if (!node->streaming)
        return;
    node->feeds_reordering = downstream.reorders;
    node->reorders = reorders(planner, node, downstream);
    order_needs after_input = { downstream.reorders || node->reorders,
                                downstream.filters_updates || mr_operator_of(node)->drops_rows,
                                downstream.takes_corrections &&
                                    (!mr_node_is_keyed(node) || node->kind == MR_NODE_DEDUP ||
                                     (keeps_only_extremes(planner, node) && !downstream.reorders)) };
    if (is_over_updates(node) && node->over.watermarked)
        node->over.join_lag_us = join_lag_us(node);
    if (is_over_updates(node))
        after_input.takes_corrections = plan_corrections(planner, node, downstream);
    for (uint32_t i = 0; i < node->input_count; i++)
        plan_node(planner, node->inputs[i], after_input);
}

void mr_plan_order(mr_planner *planner, mr_node *sink)
{
    plan_node(planner, sink, (order_needs){ .takes_corrections = true });
}
