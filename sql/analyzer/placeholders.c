/* Placeholders, and lowering: from an expression as it was bound to one that reads the block's topmost node. */
#include "expr/eval.h"
#include "sql/analyzer/analyzer.h"

mr_scope mr_block_begin(mr_block *block, mr_context context, mr_relation from, const char *clause)
{
    *block = (mr_block){
        .analyzer = context.analyzer,
        .binder = &context.analyzer->binder,
        .outer = context.outer,
        .from = from,
        .node = from.node,
    };
    return (mr_scope){ .block = block, .definitions = context.definitions, .clause = clause };
}

mr_pending *mr_pending_of(const mr_block *block, const mr_expr *expr)
{
    bool is_placeholder =
        expr->kind == MR_EXPR_COLUMN && expr->index >= MR_PLACEHOLDER_COLUMN && expr->index < MR_SUBQUERY_COLUMN;
    return is_placeholder ? block->pending[expr->index - MR_PLACEHOLDER_COLUMN] : NULL;
}

uint32_t mr_pending_kinds(const mr_block *block, const mr_expr *expr)
{
    const mr_pending *pending = mr_pending_of(block, expr);
    uint32_t kinds = pending ? pending->holds : 0;
    block->analyzer->steps += expr->arg_count > 0;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        kinds |= mr_pending_kinds(block, expr->args[i]);
    return kinds;
}

static bool same_window(const mr_window *a, const mr_window *b)
{
    if (a->gap || b->gap)
        return a->gap && b->gap && mr_expr_equal(a->gap, b->gap);
    return a->size_us == b->size_us && a->slide_us == b->slide_us && a->offset_us == b->offset_us;
}

static bool same_pending(const mr_pending *a, const mr_pending *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == MR_PENDING_AGGREGATE)
        return mr_same_aggregate(&a->aggregate, &b->aggregate);
    if (a->kind == MR_PENDING_HOSTED)
        return mr_expr_equal(a->expr, b->expr) && !mr_expr_is_volatile(a->expr);
    if (a->kind == MR_PENDING_OVER)
        return mr_same_over(&a->over, &b->over);
    return a->kind == MR_PENDING_WINDOW && mr_expr_equal(a->expr, b->expr) && same_window(&a->window, &b->window);
}

mr_expr *mr_placeholder(mr_block *block, mr_pending pending, const char *name, const mr_type *type, mr_span where)
{
    if (!mr_analyzer_spend(block->analyzer, block->pending_count / 32, where))
        return NULL;
    uint32_t index = 0;
    while (index < block->pending_count && !same_pending(block->pending[index], &pending))
        index++;
    mr_expr *placeholder = mr_bind_column(block->binder, MR_PLACEHOLDER_COLUMN + index, name, type, where);
    if (index == block->pending_count) {
        pending.holds |= pending.kind;
        pending.placeholder = placeholder;
        mr_pending *kept = mr_arena_copy(block->analyzer->scratch, &pending, sizeof pending);
        MR_ARENA_PUSH(block->analyzer->scratch, block->pending, block->pending_count, kept);
    }
    return placeholder;
}

mr_expr *mr_evaluate_once(mr_block *block, const char *name, mr_expr *expr)
{
    if (!expr || !mr_expr_is_volatile(expr) || !mr_expr_is_closed(expr))
        return expr;
    mr_pending once = { .kind = MR_PENDING_ONCE, .holds = mr_pending_kinds(block, expr), .expr = expr };
    return mr_placeholder(block, once, name, expr->type, expr->where);
}

static bool place_once(mr_block *block, mr_pending *pending)
{
    mr_expr *value = mr_lower(block, pending->expr);
    block->node = mr_add_column(block->analyzer, block->node, pending->placeholder->name, value);
    if (block->node)
        pending->placed =
            mr_column_of(block->analyzer, block->node, block->node->schema->field_count - 1, value->where);
    return block->node != NULL;
}

/* `placed` is its first column. */
static bool place_generator(mr_block *block, mr_pending *pending)
{
    mr_expr *call = mr_lower(block, pending->expr);
    if (!call)
        return false;
    const mr_expr *placeholder = pending->placeholder;
    pending->placed = mr_bind_column(block->binder, block->node->schema->field_count, placeholder->name,
                                     placeholder->type, call->where);
    block->node = mr_add_generate(block->analyzer, block->node, call, false);
    return block->node != NULL;
}

static bool add_operator(mr_block *block, mr_pending *pending)
{
    switch (pending->kind) {
    case MR_PENDING_GROUPING:
        return mr_place_grouping(block, pending);
    case MR_PENDING_OVER:
        return mr_place_over(block, pending);
    case MR_PENDING_GENERATOR:
    case MR_PENDING_HOSTED:
        return place_generator(block, pending);
    case MR_PENDING_WINDOW:
        return mr_place_time_window(block, pending);
    case MR_PENDING_SUBQUERY:
        return mr_place_subquery(block, pending);
    case MR_PENDING_ONCE:
        return place_once(block, pending);
    case MR_PENDING_OUTER:
        return mr_refuse_correlation(block->analyzer, pending->placeholder->where, "here");
    case MR_PENDING_AGGREGATE:
        break;
    }
    return mr_analyzer_fail(block->analyzer, pending->placeholder->where, "UNSUPPORTED_EXPR_FOR_OPERATOR",
                            "an aggregate cannot be used before the rows are grouped");
}

static bool place(mr_block *block, mr_pending *pending)
{
    if (pending->placed)
        return true;
    if (!mr_analyzer_descend(block->analyzer, MR_QUERY_NESTING_COST, pending->placeholder->where))
        return false;
    bool placed = add_operator(block, pending);
    block->analyzer->depth -= MR_QUERY_NESTING_COST;
    return placed;
}

bool mr_place_generators(mr_block *block)
{
    for (uint32_t i = 0; i < block->pending_count; i++)
        if (block->pending[i]->kind == MR_PENDING_GENERATOR && !place(block, block->pending[i]))
            return false;
    return true;
}

static bool fail_ungrouped(mr_block *block, const mr_expr *column)
{
    bool has_keys = block->keys.count > 0;
    const char *code = has_keys               ? "MISSING_AGGREGATION"
                       : block->groups_by_all ? "UNRESOLVED_ALL_IN_GROUP_BY"
                                              : "MISSING_GROUP_BY";
    mr_analyzer_fail(block->analyzer, column->where, code, "column \"%s\" is neither grouped nor aggregated",
                     column->name);
    return mr_analyzer_hint(block->analyzer, "%s, or write any_value(%s) if any value will do.",
                            has_keys ? "Add it to GROUP BY" : "Group by it", column->name);
}

/* The operators go in before the rewrite, which then cannot fail. */
static bool prepare(mr_block *block, const mr_expr *expr)
{
    if (block->grouped && mr_key_index(block, expr) >= 0)
        return true;
    mr_pending *pending = mr_pending_of(block, expr);
    if (pending)
        return place(block, pending);
    if (block->grouped && expr->kind == MR_EXPR_COLUMN && expr->index < MR_PLACEHOLDER_COLUMN)
        return fail_ungrouped(block, expr);
    if (!mr_analyzer_descend(block->analyzer, 1, expr->where))
        return false;
    bool prepared = true;
    for (uint32_t i = 0; prepared && i < expr->arg_count; i++)
        prepared = prepare(block, expr->args[i]);
    block->analyzer->depth--;
    return prepared;
}

static mr_expr *stand_in(const mr_expr *node, void *context)
{
    mr_block *block = context;
    int key = block->grouped ? mr_key_index(block, node) : -1;
    if (key >= 0)
        return mr_column_of(block->analyzer, block->node, (uint32_t)key, node->where);
    const mr_pending *pending = mr_pending_of(block, node->kind == MR_EXPR_FIELD ? node->args[0] : node);
    if (pending && pending->kind == MR_PENDING_GENERATOR)
        return mr_column_of(block->analyzer, block->node, pending->placed->index + node->index, node->where);
    if (!pending || node->kind == MR_EXPR_FIELD)
        return NULL;
    mr_expr *placed = mr_arena_copy(block->binder->arena, pending->placed, sizeof(mr_expr));
    placed->where = node->where;
    return placed;
}

mr_expr *mr_lower(mr_block *block, mr_expr *expr)
{
    if (!expr || !mr_analyzer_spend(block->analyzer, (size_t)expr->size * (1 + block->keys.count / 32), expr->where))
        return NULL;
    if (!mr_expr_is_closed(expr)) {
        mr_analyzer_fail(block->analyzer, expr->where, "UNSUPPORTED_FEATURE",
                         "an aggregate, window or subquery cannot use the variable of a lambda around it");
        return NULL;
    }
    if (!block->grouped && block->pending_count == 0)
        return expr;
    return prepare(block, expr) ? mr_expr_rewrite(block->binder->arena, expr, stand_in, block) : NULL;
}

bool mr_lower_in_place(mr_block *block, mr_expr **expr)
{
    if (!*expr)
        return true;
    *expr = mr_lower(block, *expr);
    return *expr != NULL;
}

bool mr_lower_all(mr_block *block, mr_exprs exprs, mr_exprs *out)
{
    *out = (mr_exprs){ 0 };
    for (uint32_t i = 0; i < exprs.count; i++) {
        mr_exprs_add(block->analyzer, out, mr_lower(block, exprs.items[i]));
        if (!out->items[i])
            return false;
    }
    return true;
}

bool mr_lower_aggregate(mr_block *block, mr_aggregate_call *call)
{
    return mr_lower_in_place(block, &call->call) && mr_lower_in_place(block, &call->filter);
}
