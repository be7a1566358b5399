/* The operators that compute rows of expressions. PROJECT makes one row of each input row, and EXPAND one for each
 * grouping set. VALUES has no input; a SELECT with no FROM reads its one row of no columns. */
#include "sql/operators/operator.h"

static size_t expr_count(const mr_node *node)
{
    return (size_t)node->project.row_count * node->schema->field_count;
}

/* Once the live columns are known, the others are not computed. */
static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    for (size_t i = 0; i < expr_count(node); i++)
        if (!node->live || node->live[i % node->schema->field_count])
            mr_visit_expr(visitor, node->project.exprs[i]);
}

static int input_column(const mr_node *node, uint32_t column)
{
    return mr_column_read_by(node->project.exprs[column]);
}

/* Grouping sets leave a key null in some of their rows, and the key is still a time in the others. */
static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    if (!mr_plan_flow(planner, node->inputs[0], downstream, flow))
        return false;
    uint32_t count = node->schema->field_count;
    mr_time *times = mr_plan_no_times(planner, node);
    for (uint32_t column = 0; column < count; column++) {
        bool is_first = true;
        for (uint32_t row = 0; row < node->project.row_count; row++) {
            const mr_expr *expr = node->project.exprs[(size_t)row * count + column];
            if (expr->kind == MR_EXPR_CONSTANT && expr->constant.null)
                continue;
            mr_time time = mr_time_of(expr, flow->times);
            times[column] = is_first ? time : mr_time_of_either(times[column], time);
            is_first = false;
        }
    }
    flow->times = times;
    return true;
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    uint32_t count = node->schema->field_count;
    mr_expr **exprs = mr_arena_copy(list->planner->arena, node->project.exprs, expr_count(node) * sizeof(mr_expr *));
    for (size_t i = 0; i < expr_count(node); i++)
        if (!node->live[i % count])
            exprs[i] = mr_bind_constant(list->planner->binder, exprs[i]->type, MR_NULL, exprs[i]->where);
    node->project.exprs = exprs;
    for (size_t first = 0; first < expr_count(node); first += count) {
        mr_subexpressions_add(list, exprs + first, count);
        mr_subexpressions_flush(list);
    }
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_live_columns(out, " ", node);
}

static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    for (size_t i = 0; i < expr_count(node); i++) {
        const char **column = &own->columns[i % node->schema->field_count];
        *column = mr_trace_either(tracer, *column, mr_trace_operand(tracer, node->project.exprs[i], inputs[0].columns));
    }
}

static void trace_values(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    own->sources = "static rows";
}

const mr_operator mr_project_operator = {
    .name = "project",
    .reusable = true,
    .visit_exprs = visit_exprs,
    .input_column = input_column,
    .plan = plan,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .trace = trace,
};

const mr_operator mr_expand_operator = {
    .name = "grouping sets",
    .reusable = true,
    .visit_exprs = visit_exprs,
    .plan = plan,
    .list_subexpressions = list_subexpressions,
    .trace = trace,
};

const mr_operator mr_values_operator = {
    .name = "values",
    .visit_exprs = visit_exprs,
    .trace = trace_values,
};
