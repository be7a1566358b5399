/* The steps of |> that keep their input's columns under their tables' names, as no subquery would. */
#include "base/text.h"
#include "sql/analyzer/reshape.h"

static bool refuse_aggregate(mr_block *block, const mr_expr *item)
{
    if (!(mr_pending_kinds(block, item) & MR_PENDING_AGGREGATE))
        return true;
    mr_bind_fail(block->binder, item->where, "PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION",
                 "this step cannot hold an aggregate");
    return mr_analyzer_hint(block->analyzer, "Write |> AGGREGATE.");
}

/* In |> AGGREGATE, GROUP BY 2 means the second column of the input. */
static bool add_numbered_column(mr_block *block, const mr_ast_expr *ast, int64_t position)
{
    int64_t seen = 0;
    for (const mr_column *column = block->from.columns; column < block->from.columns + block->from.count; column++) {
        if (column->visibility == MR_COLUMN_VISIBLE && ++seen == position) {
            mr_select_items_add(block->analyzer, &block->items, ast->aliases.count ? mr_own_name(ast) : column->name,
                                mr_relation_column(block->analyzer, &block->from, column, ast->where));
            return true;
        }
    }
    return mr_bind_fail(block->binder, ast->where, "GROUP_BY_POS_OUT_OF_RANGE",
                        "GROUP BY names column %" PRId64 ", but the input has %" PRId64, position, seen);
}

bool mr_add_piped_item(const mr_scope *scope, uint32_t index)
{
    mr_block *block = scope->block;
    const mr_ast_select *select = block->select;
    mr_ast_expr *ast = select->items.items[index];
    bool is_key = index < select->grouping_count;
    int64_t position;
    if (is_key && ast->kind == MR_AST_NUMBER && mr_parse_int(ast->text.data, &position))
        return add_numbered_column(block, ast, position);
    uint32_t first = block->items.count;
    if (!mr_add_select_item(scope, ast))
        return false;
    for (uint32_t i = first; !is_key && i < block->items.count; i++) {
        const mr_expr *item = block->items.items[i].expr;
        if (select->step != MR_AST_AGGREGATE_STEP && !refuse_aggregate(block, item))
            return false;
        if (select->step == MR_AST_AGGREGATE_STEP && !(mr_pending_kinds(block, item) & MR_PENDING_AGGREGATE))
            return mr_bind_fail(
                block->binder, ast->where, "PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION",
                "each expression of |> AGGREGATE must hold an aggregate, and the keys come by themselves");
    }
    return true;
}

static bool extend(mr_context context, mr_ast_exprs items, mr_span where, mr_relation *relation)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, *relation, "EXTEND");
    scope.allows = MR_PENDING_AGGREGATE | MR_PENDING_OVER;
    scope.aliases = MR_ALIASES_LAST;
    block.select = &(mr_ast_select){ .items = items };
    for (uint32_t i = 0; i < items.count; i++)
        if (!mr_add_piped_item(&scope, i))
            return false;
    if (!mr_place_generators(&block))
        return false;
    mr_select_items row = mr_columns_of(analyzer, relation->node, where);
    for (mr_select_item *item = block.items.items; item < block.items.items + block.items.count; item++) {
        if (!mr_lower_in_place(&block, &item->expr))
            return false;
        MR_ARENA_PUSH(analyzer->scratch, relation->columns, relation->count,
                      (mr_column){ item->name, NULL, row.count });
        mr_select_items_add(analyzer, &row, item->name, item->expr);
    }
    relation->node = mr_add_project(analyzer, block.node, row, where);
    return relation->node != NULL;
}

/* The index among the relation's columns, or -1 after the error. */
static int find_column(mr_context context, const mr_relation *relation, mr_ast_name name)
{
    mr_block block;
    mr_scope scope = mr_block_begin(&block, (mr_context){ context.analyzer, context.definitions }, *relation, "|>");
    mr_ast_expr ast = { .kind = MR_AST_NAME, .where = name.where, .names = { &name, 1 } };
    const mr_expr *found = mr_analyze_name(&scope, &ast);
    for (uint32_t i = 0; found && i < relation->count; i++)
        if (found->kind == MR_EXPR_COLUMN && relation->columns[i].index == found->index)
            return (int)i;
    if (found)
        mr_bind_fail(block.binder, name.where, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "there is no column \"%s\"",
                     name.text);
    return -1;
}

/* Each expression has the name of its column as its alias. */
static bool set_columns(mr_context context, const mr_ast_relation *ast, mr_relation *relation)
{
    mr_ast_exprs items = ast->query->select->items;
    for (uint32_t i = 0; i < items.count; i++) {
        int index = find_column(context, relation, items.items[i]->aliases.items[0]);
        if (index < 0 || !extend(context, (mr_ast_exprs){ &items.items[i], 1 }, ast->where, relation))
            return false;
        relation->columns[index] = relation->columns[--relation->count];
    }
    return true;
}

static bool drop_columns(mr_context context, mr_ast_names names, mr_relation *relation)
{
    for (uint32_t i = 0; i < names.count; i++) {
        int index = find_column(context, relation, names.items[i]);
        if (index < 0)
            return false;
        mr_column *column = &relation->columns[index];
        memmove(column, column + 1, (--relation->count - index) * sizeof *column);
    }
    return true;
}

/* ORDER BY 1 counts the node's columns, so the visible ones are put first. */
static bool put_visible_first(mr_analyzer *analyzer, mr_relation *relation, mr_span where)
{
    mr_select_items row = { 0 };
    for (int visible = 1; visible >= 0; visible--) {
        for (mr_column *column = relation->columns; column < relation->columns + relation->count; column++) {
            if ((column->visibility == MR_COLUMN_VISIBLE) != visible)
                continue;
            mr_select_items_add(analyzer, &row, column->name, mr_relation_column(analyzer, relation, column, where));
            column->index = row.count - 1;
        }
    }
    relation->node = mr_add_project(analyzer, relation->node, row, where);
    return relation->node != NULL;
}

static bool pick_rows(mr_context context, const mr_ast_query *query, mr_relation *relation)
{
    if (query->select->filter) {
        mr_block block;
        mr_scope scope = mr_block_begin(&block, context, *relation, "WHERE");
        if (!mr_filter_block(&block, mr_analyze_condition(&scope, query->select->filter), NULL))
            return false;
        relation->node = block.node;
    }
    if (query->order.count && !put_visible_first(context.analyzer, relation, query->order_at))
        return false;
    relation->node = mr_order_relation(context, query, *relation);
    return relation->node != NULL;
}

bool mr_analyze_step(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    if (!mr_analyze_relation(context, ast->left, out))
        return false;
    if (ast->kind == MR_AST_ROWS)
        return pick_rows(context, ast->query, out);
    out->label = NULL;
    if (ast->kind == MR_AST_DROP)
        return drop_columns(context, ast->using_columns, out);
    return ast->kind == MR_AST_ASSIGN ? set_columns(context, ast, out)
                                      : extend(context, ast->query->select->items, ast->where, out);
}
