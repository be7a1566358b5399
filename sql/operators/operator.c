#include "sql/operators/operator.h"

#define TABLE_ENTRY(kind, planning, class_of) [kind] = &(planning),

const mr_operator *mr_operator_of(const mr_node *node)
{
    static const mr_operator *const operators[] = { MR_NODE_KINDS(TABLE_ENTRY) };
    return operators[node->kind];
}

const char *mr_plan_operator_name(const mr_node *node)
{
    const mr_operator *hooks = mr_operator_of(node);
    return hooks->name_of ? hooks->name_of(node) : hooks->name;
}

bool mr_node_is_keyed(const mr_node *node)
{
    return mr_operator_of(node)->keyed;
}

const mr_expr *mr_node_key(const mr_node *node, uint32_t port, uint32_t index)
{
    const mr_operator *hooks = mr_operator_of(node);
    return hooks->key ? hooks->key(node, port, index) : NULL;
}

int mr_column_read_by(const mr_expr *expr)
{
    while (expr->kind == MR_EXPR_SHARED)
        expr = expr->args[0];
    return expr->kind == MR_EXPR_COLUMN ? (int)expr->index : -1;
}

int mr_node_input_column(const mr_node *node, uint32_t column)
{
    const mr_operator *hooks = mr_operator_of(node);
    if (hooks->input_column)
        return hooks->input_column(node, column);
    bool is_passed = hooks->passes_columns && node->input_count == 1 && column < node->inputs[0]->schema->field_count;
    return is_passed ? (int)column : -1;
}

void mr_node_visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    if (mr_operator_of(node)->visit_exprs)
        mr_operator_of(node)->visit_exprs(node, visitor);
}

typedef struct {
    uint32_t flags;
    bool found;
} call_search;

static void search_calls(const mr_expr *expr, void *context)
{
    call_search *search = context;
    search->found = search->found || mr_expr_calls_any(expr, search->flags);
}

bool mr_node_calls_any(const mr_node *node, uint32_t flags)
{
    call_search search = { flags };
    mr_node_visit_exprs(node, &(mr_expr_visitor){ search_calls, &search });
    return search.found;
}

void mr_visit_expr(const mr_expr_visitor *visitor, const mr_expr *expr)
{
    if (expr)
        visitor->visit(expr, visitor->context);
}

void mr_visit_exprs(const mr_expr_visitor *visitor, mr_expr *const *exprs, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        mr_visit_expr(visitor, exprs[i]);
}

void mr_visit_sort_keys(const mr_expr_visitor *visitor, const mr_sort_key *keys, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        mr_visit_expr(visitor, keys[i].expr);
}

void mr_visit_call(const mr_expr_visitor *visitor, const mr_aggregate_call *call)
{
    mr_visit_expr(visitor, call->call);
    mr_visit_expr(visitor, call->filter);
}

void mr_timed_visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_exprs(visitor, node->timed.keys, node->timed.key_count);
    mr_visit_expr(visitor, node->timed.time);
}

const mr_expr *mr_timed_key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->timed.key_count ? node->timed.keys[index] : NULL;
}

bool mr_always_depends_on_order(mr_planner *planner, const mr_node *node, bool updates_are_filtered)
{
    return true;
}
