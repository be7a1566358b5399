/* Small tools for reading and rearranging trees of nodes and expressions. */
#include "sql/planner/planning.h"

mr_node *mr_plan_node(mr_planner *planner, mr_node_kind kind, mr_node *input, const mr_type *schema)
{
    mr_node *node = MR_ARENA_NEW(planner->arena, mr_node);
    *node = (mr_node){ .kind = kind, .where = input->where, .schema = schema, .streaming = input->streaming };
    node->changes = input->changes;
    MR_ARENA_PUSH(planner->arena, node->inputs, node->input_count, input);
    return node;
}

mr_node *mr_plan_put_under(mr_planner *planner, mr_node *node, mr_node_kind kind)
{
    mr_node *inner = mr_arena_copy(planner->arena, node, sizeof *node);
    *node = *mr_plan_node(planner, kind, inner, inner->schema);
    return inner;
}

mr_node *mr_plan_project(mr_planner *planner, mr_node *input, mr_expr **exprs, uint32_t count)
{
    mr_field *fields = MR_ARENA_ARRAY(planner->arena, mr_field, count);
    for (uint32_t i = 0; i < count; i++) {
        bool is_named = exprs[i]->kind == MR_EXPR_COLUMN;
        fields[i].name = is_named ? exprs[i]->name : mr_arena_format(planner->arena, "_%u", i + 1);
        fields[i].type = exprs[i]->type;
    }
    mr_node *node = mr_plan_node(planner, MR_NODE_PROJECT, input, mr_type_struct(planner->arena, fields, count));
    node->project.exprs = exprs;
    node->project.row_count = 1;
    return node;
}

void mr_plan_replace_by_projection(mr_planner *planner, mr_node *node, mr_node *inner, const uint32_t *inner_columns)
{
    uint32_t count = node->schema->field_count;
    mr_expr **columns = MR_ARENA_ARRAY(planner->arena, mr_expr *, count);
    for (uint32_t i = 0; i < count; i++)
        columns[i] = mr_plan_column(planner, inner, inner_columns[i]);
    bool *live = node->live;
    *node = *mr_plan_project(planner, inner, columns, count);
    node->live = live;
}

mr_expr *mr_plan_column(mr_planner *planner, const mr_node *of, uint32_t index)
{
    const mr_field *field = &of->schema->fields[index];
    return mr_bind_column(planner->binder, index, field->name, field->type, of->where);
}

typedef struct {
    mr_arena *arena;
    int64_t by;
} column_move;

static mr_expr *move_column(const mr_expr *expr, void *context)
{
    const column_move *move = context;
    if (expr->kind != MR_EXPR_COLUMN)
        return NULL;
    mr_expr *moved = mr_arena_copy(move->arena, expr, sizeof *expr);
    moved->index = (uint32_t)(expr->index + move->by);
    return moved;
}

mr_expr *mr_plan_move_columns(mr_planner *planner, const mr_expr *expr, int64_t by)
{
    return mr_expr_rewrite(planner->arena, expr, move_column, &(column_move){ planner->arena, by });
}

bool mr_plan_split(mr_planner *planner, mr_expr *condition, mr_conjuncts *out)
{
    if (!condition)
        return false;
    mr_expr **args = condition->args;
    if (mr_expr_is_call(condition, "and")) {
        for (uint32_t i = 0; i < condition->arg_count; i++)
            if (!mr_plan_split(planner, args[i], out))
                return false;
        return true;
    }
    if (mr_expr_is_call(condition, "between") && !mr_expr_is_volatile(args[0]))
        return mr_plan_split(planner, MR_BIND(planner->binder, ">=", condition->where, args[0], args[1]), out) &&
               mr_plan_split(planner, MR_BIND(planner->binder, "<=", condition->where, args[0], args[2]), out);
    if (condition->kind != MR_EXPR_CONSTANT || condition->constant.null || !condition->constant.integer)
        MR_ARENA_PUSH(planner->arena, out->exprs, out->count, condition);
    return true;
}

unsigned mr_plan_sides_read(const mr_expr *expr, uint32_t left_count)
{
    if (expr->kind == MR_EXPR_COLUMN)
        return expr->index < left_count ? MR_READS_LEFT : MR_READS_RIGHT;
    unsigned sides = 0;
    for (uint32_t i = 0; i < expr->arg_count && sides != MR_READS_BOTH; i++)
        sides |= mr_plan_sides_read(expr->args[i], left_count);
    return sides;
}

bool mr_plan_any_scan(const mr_node *node, bool (*visit)(const mr_node *scan, void *context), void *context)
{
    if (node->kind == MR_NODE_SCAN)
        return visit(node, context);
    for (uint32_t i = 0; i < node->input_count; i++)
        if (mr_plan_any_scan(node->inputs[i], visit, context))
            return true;
    const mr_broadcast_side *broadcast = mr_broadcast_side_of(node);
    return broadcast && broadcast->graph.query_count &&
           mr_plan_any_scan(broadcast->graph.queries[0]->root, visit, context);
}

static bool scans_input(const mr_node *scan, void *input)
{
    return scan->scan == input;
}

static bool is_stream_of(const mr_node *scan, void *other)
{
    return scan->streaming && mr_plan_any_scan(other, scans_input, (void *)scan->scan);
}

bool mr_plan_share_an_input(const mr_node *a, const mr_node *b)
{
    return mr_plan_any_scan(a, is_stream_of, (void *)b);
}

static bool is_read_once(const mr_node *scan, void *unused)
{
    return scan->scan->once;
}

bool mr_plan_reads_a_pipe(const mr_node *node)
{
    return mr_plan_any_scan(node, is_read_once, NULL);
}

bool mr_plan_has_lag(const mr_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (mr_plan_has_lag(node->inputs[i]))
            return true;
    return node->lag_us != 0;
}

bool mr_plan_is_lookup_table(const mr_node *node)
{
    while (node->kind == MR_NODE_FILTER || node->kind == MR_NODE_PROJECT)
        node = node->inputs[0];
    return node->kind == MR_NODE_SCAN && node->scan->table->primary_key_count > 0 && !node->scan->streaming;
}

static void add_nodes(mr_planner *planner, mr_graph *graph, const mr_query *query, mr_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        add_nodes(planner, graph, query, node->inputs[i]);
    node->query = query;
    node->id = graph->node_count;
    MR_ARENA_PUSH(planner->arena, graph->nodes, graph->node_count, node);
}

void mr_plan_add_query(mr_planner *planner, mr_graph *graph, mr_query *query)
{
    MR_ARENA_PUSH(planner->arena, graph->queries, graph->query_count, query);
    add_nodes(planner, graph, query, query->root);
}

void mr_plan_warn_unbounded(mr_planner *planner, const mr_node *node, const char *what, const char *hint)
{
    mr_plan *plan = planner->plan;
    for (uint32_t i = 0; i < plan->warning_count; i++)
        if (plan->warnings[i].where.start == node->where.start && strstr(plan->warnings[i].what, what))
            return; /* The same text, reached again through a view. */
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_USAGE, node->where, "state is unbounded: query \"%s\" keeps %s for ever",
                 planner->query->name, what);
    mr_error_hint(&warning, "%s", hint);
    MR_ARENA_PUSH(planner->arena, plan->warnings, plan->warning_count, warning);
}
