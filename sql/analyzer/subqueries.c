/* IN, EXISTS and scalar subqueries, as joins. What ties one to the enclosing query becomes the join's condition:
 *
 *   (SELECT max(u.x) FROM u WHERE u.k = t.k)      t SINGLE JOIN (SELECT max(x), k FROM u GROUP BY k) u ON u.k = t.k */
#include "expr/aggregates/accumulator.h"
#include "expr/eval.h"
#include "sql/analyzer/analyzer.h"

bool mr_refuse_correlation(mr_analyzer *analyzer, mr_span where, const char *what)
{
    mr_analyzer_fail(analyzer, where,
                     "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED",
                     "a subquery cannot use a column of the enclosing query %s", what);
    return mr_analyzer_hint(analyzer, "Use it only in the subquery's own WHERE, or write a JOIN.");
}

static mr_expr *own_column(mr_binder *binder, const mr_node *node, uint32_t index, mr_span where)
{
    const mr_field *field = &node->schema->fields[index];
    return mr_bind_column(binder, MR_SUBQUERY_COLUMN + index, field->name, field->type, where);
}

static bool check_width(mr_binder *binder, const mr_ast_expr *ast, uint32_t width, uint32_t wanted)
{
    return width == wanted ||
           mr_bind_fail(binder, ast->where,
                        ast->kind == MR_AST_SUBQUERY
                            ? "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN"
                            : "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
                        "this subquery must have %" PRIu32 " column%s, but has %" PRIu32, wanted,
                        wanted == 1 ? "" : "s", width);
}

static bool bind_in(const mr_scope *scope, const mr_ast_expr *ast, mr_subquery *subquery)
{
    mr_block *block = scope->block;
    mr_ast_exprs values = ast->args;
    if (values.items[0]->kind == MR_AST_STRUCT && subquery->width > 1)
        values = values.items[0]->args;
    if (!check_width(block->binder, ast, subquery->width, values.count))
        return false;
    mr_exprs tests = { 0 };
    for (uint32_t i = 0; i < values.count; i++) {
        mr_expr *column = own_column(block->binder, subquery->node, i, ast->where);
        mr_exprs_add(block->analyzer, &tests,
                     MR_BIND(block->binder, "=", ast->where, mr_analyze_expr(scope, values.items[i]), column));
        if (!tests.items[i])
            return false;
    }
    subquery->mark = mr_join_conditions(block->analyzer, "and", tests);
    return subquery->mark != NULL;
}

/* (SELECT x + 1) is just x + 1. */
static mr_ast_expr *lone_expression(const mr_scope *scope, const mr_ast_query *query)
{
    const mr_ast_select *select = query->select;
    if (!select || query->with || query->order.count || query->limit || query->offset || select->from ||
        select->filter || select->having || select->qualify || select->grouping_count || select->items.count != 1)
        return NULL;
    return mr_is_generator(scope, select->items.items[0]) ? NULL : select->items.items[0];
}

mr_expr *mr_analyze_subquery(const mr_scope *scope, const mr_ast_expr *ast)
{
    mr_block *block = scope->block;
    bool scalar = ast->kind == MR_AST_SUBQUERY;
    mr_ast_expr *lone = scalar ? lone_expression(scope, ast->query) : NULL;
    if (lone) {
        mr_scope inner = *scope;
        inner.allows = 0;
        inner.clause = "a subquery that has no FROM";
        return mr_analyze_expr(&inner, lone);
    }
    mr_pending pending = { .kind = MR_PENDING_SUBQUERY, .subquery.kind = scalar ? MR_JOIN_SINGLE : MR_JOIN_MARK };
    mr_subquery *subquery = &pending.subquery;
    subquery->only_existence = ast->kind == MR_AST_EXISTS;
    subquery->node = mr_analyze_query((mr_context){ block->analyzer, scope->definitions, scope }, ast->query, subquery);
    if (!subquery->node)
        return NULL;
    if (subquery->conditions.count == 0)
        subquery->width = subquery->node->schema->field_count;
    if (scalar ? !check_width(block->binder, ast, subquery->width, 1)
               : ast->kind == MR_AST_IN_QUERY && !bind_in(scope, ast, subquery))
        return NULL;
    if (scalar && !subquery->value)
        subquery->value = own_column(block->binder, subquery->node, 0, ast->where);
    pending.holds = subquery->mark ? mr_pending_kinds(block, subquery->mark) : 0;
    for (uint32_t i = 0; i < subquery->conditions.count; i++)
        pending.holds |= mr_pending_kinds(block, subquery->conditions.items[i]);
    return mr_placeholder(block, pending, "subquery", scalar ? subquery->value->type : &mr_type_boolean, ast->where);
}

static bool reads_own_rows(const mr_block *block, const mr_expr *expr)
{
    const mr_pending *pending = mr_pending_of(block, expr);
    bool reads = expr->kind == MR_EXPR_COLUMN && !(pending && pending->kind == MR_PENDING_OUTER);
    for (uint32_t i = 0; !reads && i < expr->arg_count; i++)
        reads = reads_own_rows(block, expr->args[i]);
    return reads;
}

static bool is_correlated(const mr_block *block, const mr_expr *expr)
{
    return mr_pending_kinds(block, expr) & MR_PENDING_OUTER;
}

static mr_expr *select_for_join(mr_block *block, mr_expr *expr)
{
    const char *name = expr->kind == MR_EXPR_COLUMN ? expr->name : "key";
    mr_select_items_add(block->analyzer, &block->items, name, expr);
    return mr_bind_column(block->binder, MR_SUBQUERY_COLUMN + block->items.count - 1, name, expr->type, expr->where);
}

static mr_expr *restate_part(const mr_expr *node, void *context)
{
    mr_block *block = context;
    const mr_pending *pending = mr_pending_of(block, node);
    if (pending && pending->kind == MR_PENDING_OUTER)
        return pending->expr;
    if (!pending && (node->kind == MR_EXPR_LAMBDA || !reads_own_rows(block, node) || is_correlated(block, node) ||
                     !mr_expr_is_closed(node)))
        return NULL;
    return select_for_join(block, mr_arena_copy(block->binder->arena, node, sizeof *node));
}

/* Whether the subquery's rows can be grouped before the outer row that they are compared with is known. */
static bool can_group_by(const mr_block *block, const mr_expr *conjunct)
{
    if (!reads_own_rows(block, conjunct))
        return true;
    if (!mr_expr_is_call(conjunct, "=") && !mr_expr_is_call(conjunct, "<=>"))
        return false;
    bool outer_side = is_correlated(block, conjunct->args[1]);
    return !is_correlated(block, conjunct->args[!outer_side]) && !reads_own_rows(block, conjunct->args[outer_side]);
}

/* An aggregate with no GROUP BY has a row even when nothing matches. */
static mr_expr *over_no_rows(const mr_expr *node, void *context)
{
    mr_block *block = context;
    if (node->kind != MR_EXPR_COLUMN)
        return NULL;
    const mr_pending *pending = mr_pending_of(block, node);
    const mr_expr *call = pending && pending->kind == MR_PENDING_AGGREGATE ? pending->aggregate.call : node;
    if (call != node && !(call->function->flags & MR_FN_USERS))
        return mr_bind_constant(block->binder, node->type, mr_accumulator_of(call)->empty, node->where);
    return mr_null(block->analyzer, node->type, node->where);
}

static bool default_when_unmatched(mr_block *block, mr_subquery *subquery)
{
    mr_select_item item = block->items.items[0];
    mr_span where = item.expr->where;
    if (subquery->kind != MR_JOIN_SINGLE || block->select->having ||
        (mr_pending_kinds(block, item.expr) & ~(uint32_t)MR_PENDING_AGGREGATE))
        return mr_refuse_correlation(block->analyzer, where, "together with this kind of aggregation");
    mr_expr *matched = select_for_join(block, mr_integer(block->analyzer, &mr_type_boolean, true, where));
    subquery->value = MR_BIND(block->binder, "when", where, matched,
                              mr_bind_column(block->binder, MR_SUBQUERY_COLUMN, item.name, item.expr->type, where),
                              mr_expr_rewrite(block->binder->arena, item.expr, over_no_rows, block));
    return subquery->value != NULL;
}

bool mr_decorrelate(mr_block *block, mr_exprs correlated, bool aggregates, mr_subquery *subquery)
{
    subquery->width = block->items.count;
    if (block->sets || block->select->distinct_on.count)
        return mr_refuse_correlation(block->analyzer, correlated.items[0]->where,
                                     "together with grouping sets or DISTINCT ON");
    for (uint32_t i = 0; i < block->pending_count; i++)
        if (block->pending[i]->kind == MR_PENDING_OVER)
            return mr_refuse_correlation(block->analyzer, correlated.items[0]->where, "together with OVER");
    if (aggregates && block->keys.count == 0 && block->items.count > 0 && !default_when_unmatched(block, subquery))
        return false;
    uint32_t first_key = block->items.count;
    bool groups = aggregates || (block->select->distinct && subquery->kind == MR_JOIN_SINGLE);
    for (uint32_t i = 0; i < correlated.count; i++) {
        mr_expr *conjunct = correlated.items[i];
        if (groups && !can_group_by(block, conjunct))
            return mr_refuse_correlation(block->analyzer, conjunct->where, "other than with \"=\" when it aggregates");
        if (!mr_analyzer_spend(block->analyzer, (size_t)conjunct->size * conjunct->depth, conjunct->where))
            return false;
        mr_exprs_add(block->analyzer, &subquery->conditions,
                     mr_expr_rewrite(block->binder->arena, conjunct, restate_part, block));
    }
    for (uint32_t i = first_key; aggregates && i < block->items.count; i++)
        mr_add_key(block, block->items.items[i].expr);
    return true;
}

typedef struct {
    mr_binder *binder;
    uint32_t left_width;
} join_row;

static mr_expr *after_left(const mr_expr *node, void *context)
{
    const join_row *row = context;
    if (node->kind != MR_EXPR_COLUMN || node->index < MR_SUBQUERY_COLUMN)
        return NULL;
    return mr_bind_column(row->binder, node->index - MR_SUBQUERY_COLUMN + row->left_width, node->name, node->type,
                          node->where);
}

static mr_expr *for_join_row(join_row *row, const mr_expr *expr)
{
    return expr ? mr_expr_rewrite(row->binder->arena, expr, after_left, row) : NULL;
}

static bool join_subquery(mr_block *block, mr_pending *pending, mr_join_kind kind)
{
    mr_subquery *subquery = &pending->subquery;
    mr_span where = pending->placeholder->where;
    if (subquery->joined)
        return mr_bind_fail(block->binder, where, "UNSUPPORTED_FEATURE",
                            "one subquery cannot be used both before and after grouping");
    subquery->joined = true;
    mr_exprs conditions;
    mr_expr *mark = subquery->mark, *condition = NULL;
    if (!mr_lower_all(block, subquery->conditions, &conditions) || !mr_lower_in_place(block, &mark))
        return false;
    if (mark && kind != MR_JOIN_MARK) {
        mr_exprs_add(block->analyzer, &conditions, mark);
        mark = NULL;
    }
    if (conditions.count) {
        condition = mr_join_conditions(block->analyzer, "and", conditions);
        if (!condition)
            return false;
    }
    join_row row = { block->binder, block->node->schema->field_count };
    block->node = mr_add_join(block->analyzer, kind, block->node, subquery->node, for_join_row(&row, condition), where);
    if (!block->node)
        return false;
    block->node->join.mark = for_join_row(&row, mark);
    if (kind == MR_JOIN_MARK)
        pending->placed = mr_column_of(block->analyzer, block->node, row.left_width, where);
    else
        pending->placed = kind == MR_JOIN_SINGLE
                              ? for_join_row(&row, subquery->value)
                              : mr_integer(block->analyzer, &mr_type_boolean, kind == MR_JOIN_SEMI, where);
    return true;
}

bool mr_place_subquery(mr_block *block, mr_pending *pending)
{
    return join_subquery(block, pending, pending->subquery.kind);
}

static bool keep_rows(mr_block *block, mr_expr *condition)
{
    condition = mr_lower(block, condition);
    block->node = mr_add_filter(block->analyzer, block->node, condition);
    return block->node != NULL;
}

/* A semi or anti join can run on two streams, and MR_JOIN_MARK cannot. NOT IN needs MR_JOIN_MARK, for its nulls. */
static bool keep_rows_by_subquery(mr_block *block, mr_expr *conjunct)
{
    bool negated = mr_expr_is_call(conjunct, "not");
    mr_pending *pending = mr_pending_of(block, negated ? conjunct->args[0] : conjunct);
    if (!pending || pending->kind != MR_PENDING_SUBQUERY || pending->subquery.joined ||
        pending->subquery.kind != MR_JOIN_MARK || (negated && pending->subquery.mark))
        return keep_rows(block, conjunct);
    return join_subquery(block, pending, negated ? MR_JOIN_ANTI : MR_JOIN_SEMI);
}

bool mr_filter_block(mr_block *block, mr_expr *condition, mr_exprs *correlated)
{
    if (!condition)
        return false;
    if (!(mr_pending_kinds(block, condition) & (MR_PENDING_SUBQUERY | MR_PENDING_OUTER)))
        return keep_rows(block, condition);
    mr_exprs conjuncts = { 0 }, plain = { 0 }, joined = { 0 };
    mr_split_conjuncts(block->analyzer, condition, &conjuncts);
    for (uint32_t i = 0; i < conjuncts.count; i++) {
        uint32_t kinds = mr_pending_kinds(block, conjuncts.items[i]);
        mr_exprs *list = kinds & MR_PENDING_SUBQUERY ? &joined : &plain;
        mr_exprs_add(block->analyzer, correlated && (kinds & MR_PENDING_OUTER) ? correlated : list, conjuncts.items[i]);
    }
    if (plain.count && !keep_rows(block, mr_join_conditions(block->analyzer, "and", plain)))
        return false;
    for (uint32_t i = 0; i < joined.count; i++)
        if (!keep_rows_by_subquery(block, joined.items[i]))
            return false;
    return true;
}
