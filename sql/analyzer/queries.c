/* Queries other than SELECT: WITH, views, VALUES and set operations. */
#include <strings.h>

#include "sql/analyzer/analyzer.h"

mr_node *mr_expand_view(mr_analyzer *analyzer, const mr_definition *view)
{
    const mr_session *session = analyzer->binder.session;
    analyzer->binder.session = view->session;
    view->uses->any = true;
    mr_node *node = mr_analyze_query((mr_context){ analyzer, view->earlier, view->outer }, view->view->query, NULL);
    analyzer->binder.session = session;
    mr_ast_names names = view->view->columns;
    if (!node || names.count == 0)
        return node;
    mr_span where = view->view->name.where;
    mr_select_items items = mr_columns_of(analyzer, node, where);
    if (names.count != items.count) {
        mr_analyzer_fail(analyzer, where, "ASSIGNMENT_ARITY_MISMATCH",
                         "\"%s\" names %" PRIu32 " columns, but its query has %" PRIu32, view->name, names.count,
                         items.count);
        return NULL;
    }
    for (uint32_t i = 0; i < items.count; i++)
        items.items[i].name = names.items[i].text;
    return mr_add_project(analyzer, node, items, where);
}

static bool bind_row(const mr_scope *scope, mr_ast_expr *row, mr_select_items *out)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_ast_exprs cells = row->kind == MR_AST_STRUCT ? row->args : (mr_ast_exprs){ &row, 1 };
    for (uint32_t i = 0; i < cells.count; i++) {
        mr_ast_expr *cell = cells.items[i];
        mr_expr *value = mr_analyze_expr(scope, cell);
        if (!value || !mr_analyzer_spend(analyzer, value->size, cell->where))
            return false;
        if (scope->block->pending_count)
            return mr_analyzer_fail(analyzer, cell->where,
                                    "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE",
                                    "VALUES can hold only constant expressions");
        mr_select_items_add(analyzer, out, cell->aliases.count ? cell->aliases.items[0].text : NULL, value);
    }
    return true;
}

/* Casts column `index` of every row to one type. */
static bool unify_column(mr_analyzer *analyzer, mr_select_items *rows, uint32_t count, uint32_t index, const char *code,
                         const char *what)
{
    const mr_type *type = rows[0].items[index].expr->type;
    for (uint32_t i = 1; i < count; i++) {
        const mr_expr *cell = rows[i].items[index].expr;
        const mr_type *common = mr_bind_common_type(&analyzer->binder, type, cell->type);
        if (!common) {
            mr_analyzer_fail(analyzer, cell->where, code, "column %" PRIu32 " of this %s is %s, but it was %s before",
                             index + 1, what, mr_type_sql(analyzer->scratch, cell->type),
                             mr_type_sql(analyzer->scratch, type));
            return mr_analyzer_hint(analyzer, "Cast them to one type.");
        }
        type = common;
    }
    for (uint32_t i = 0; i < count; i++) {
        mr_expr **cell = &rows[i].items[index].expr;
        *cell = mr_bind_cast(&analyzer->binder, *cell, type, MR_CAST_EXPLICIT, (*cell)->where);
        if (!*cell)
            return false;
    }
    return true;
}

static bool check_width(mr_analyzer *analyzer, const mr_select_items *rows, uint32_t index, mr_span where,
                        const char *code, const char *what)
{
    uint32_t width = rows[index].count;
    return width == rows[0].count ||
           mr_analyzer_fail(analyzer, where, code, "this %s has %" PRIu32 " column%s, but the first has %" PRIu32, what,
                            width, width == 1 ? "" : "s", rows[0].count);
}

static mr_node *analyze_values(mr_context context, const mr_ast_query *query)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, (mr_relation){ 0 }, "VALUES");
    uint32_t count = query->rows.count;
    mr_select_items *rows = MR_ARENA_ARRAY(analyzer->scratch, mr_select_items, count);
    for (uint32_t i = 0; i < count; i++)
        if (!bind_row(&scope, query->rows.items[i], &rows[i]) ||
            !check_width(analyzer, rows, i, query->rows.items[i]->where, "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH",
                         "row"))
            return NULL;
    uint32_t width = rows[0].count;
    mr_expr **cells = MR_ARENA_ARRAY(analyzer->binder.arena, mr_expr *, (size_t)count * width);
    for (uint32_t k = 0; k < width; k++) {
        if (!unify_column(analyzer, rows, count, k, "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE", "row"))
            return NULL;
        if (!rows[0].items[k].name)
            rows[0].items[k].name = mr_arena_format(analyzer->binder.arena, "col%" PRIu32, k + 1);
        for (uint32_t i = 0; i < count; i++)
            cells[(size_t)i * width + k] = rows[i].items[k].expr;
    }
    mr_node *values =
        mr_add_node(analyzer, MR_NODE_VALUES, NULL, 0, mr_select_items_type(analyzer, rows[0]), query->where);
    if (values) {
        values->project.exprs = cells;
        values->project.row_count = count;
    }
    return values;
}

/* The operands, with the same types. */
static mr_node **analyze_operands(mr_context context, const mr_ast_query *query)
{
    mr_analyzer *analyzer = context.analyzer;
    uint32_t count = query->operand_count;
    mr_node **nodes = MR_ARENA_ARRAY(analyzer->scratch, mr_node *, count);
    mr_select_items *rows = MR_ARENA_ARRAY(analyzer->scratch, mr_select_items, count);
    for (uint32_t i = 0; i < count; i++) {
        nodes[i] = mr_analyze_query(context, query->operands[i], NULL);
        if (!nodes[i])
            return NULL;
        rows[i] = mr_columns_of(analyzer, nodes[i], query->operands[i]->where);
        if (!check_width(analyzer, rows, i, query->operands[i]->where, "NUM_COLUMNS_MISMATCH", "query"))
            return NULL;
    }
    for (uint32_t k = 0; k < rows[0].count; k++)
        if (!unify_column(analyzer, rows, count, k, "INCOMPATIBLE_COLUMN_TYPE", "query"))
            return NULL;
    for (uint32_t i = 0; i < count; i++) {
        nodes[i] = mr_add_project(analyzer, nodes[i], rows[i], query->operands[i]->where);
        if (!nodes[i])
            return NULL;
    }
    return nodes;
}

static mr_node *match_whole_rows(mr_analyzer *analyzer, mr_join_kind kind, mr_node *left, mr_node *right, mr_span where)
{
    uint32_t width = left->schema->field_count;
    mr_exprs tests = { 0 };
    for (uint32_t i = 0; i < width; i++) {
        mr_expr *other = mr_column_of(analyzer, right, i, where);
        other->index += width;
        mr_exprs_add(analyzer, &tests,
                     MR_BIND(&analyzer->binder, "<=>", where, mr_column_of(analyzer, left, i, where), other));
    }
    mr_expr *condition = width ? mr_join_conditions(analyzer, "and", tests) : NULL;
    return condition || !width ? mr_add_join(analyzer, kind, left, right, condition, where) : NULL;
}

/* Adds a column that numbers the copies of each row, so that no two rows are the same. */
static mr_node *number_copies(mr_analyzer *analyzer, mr_node *input, mr_span where)
{
    mr_node *rows = mr_add_distinct(analyzer, input, where); /* Only for its keys, and its check of their types. */
    mr_field copy = { "copy", &mr_type_int };
    mr_node *node = rows ? mr_add_widening(analyzer, MR_NODE_OVER, input, &copy, 1, where) : NULL;
    if (!node)
        return NULL;
    node->over.partition = rows->dedup.keys;
    node->over.partition_count = rows->dedup.key_count;
    mr_over_call number = { .aggregate.call = mr_bind_call(&analyzer->binder, "row_number", NULL, 0, where),
                            .from.unbounded = true };
    MR_ARENA_PUSH(analyzer->binder.arena, node->over.calls, node->over.call_count, number);
    return node;
}

/* INTERSECT ALL and EXCEPT ALL. */
static mr_node *match_copies(mr_analyzer *analyzer, mr_join_kind kind, mr_node *left, mr_node *right, mr_span where)
{
    mr_select_items columns = mr_columns_of(analyzer, left, where);
    if (!(left = number_copies(analyzer, left, where)) || !(right = number_copies(analyzer, right, where)))
        return NULL;
    return mr_add_project(analyzer, match_whole_rows(analyzer, kind, left, right, where), columns, where);
}

static mr_node *analyze_operation(mr_context context, const mr_ast_query *query)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_node **operands = analyze_operands(context, query);
    if (!operands)
        return NULL;
    mr_node *node = operands[0];
    if (query->kind == MR_AST_UNION)
        node = mr_add_node(analyzer, MR_NODE_UNION, operands, query->operand_count, node->schema, query->where);
    for (uint32_t i = 1; node && query->kind != MR_AST_UNION && i < query->operand_count; i++)
        node = (query->all ? match_copies : match_whole_rows)(
            analyzer, query->kind == MR_AST_INTERSECT ? MR_JOIN_SEMI : MR_JOIN_ANTI, node, operands[i], query->where);
    return query->all ? node : mr_add_distinct(analyzer, node, query->where);
}

static mr_node *analyze_body(mr_context context, const mr_ast_query *query, mr_subquery *subquery)
{
    if (query->kind == MR_AST_SELECT)
        return mr_analyze_select(context, query, subquery);
    if (query->kind == MR_AST_VALUES)
        return mr_analyze_ordering(context, query, analyze_values(context, query));
    if (query->kind != MR_AST_PARENTHESES)
        return mr_analyze_ordering(context, query, analyze_operation(context, query));
    bool ordered = query->order.count || query->limit || query->offset;
    return mr_analyze_ordering(context, query,
                               mr_analyze_query(context, query->operands[0], ordered ? NULL : subquery));
}

static bool define_with(mr_context *context, const mr_ast_query *query)
{
    for (uint32_t i = 0; i < query->with_count; i++) {
        mr_ast_name name = query->with[i].name;
        if (!mr_analyzer_spend(context->analyzer, 1 + i / 64, name.where))
            return false;
        for (uint32_t k = 0; k < i; k++)
            if (strcasecmp(name.text, query->with[k].name.text) == 0)
                return mr_analyzer_fail(context->analyzer, name.where, "DUPLICATED_CTE_NAMES",
                                        "WITH names \"%s\" twice", name.text);
        mr_definition *view = mr_define(*context, name.text);
        view->view = &query->with[i];
        view->outer = context->outer;
        context->definitions = view;
    }
    return true;
}

mr_node *mr_analyze_query(mr_context context, const mr_ast_query *query, mr_subquery *subquery)
{
    mr_analyzer *analyzer = context.analyzer;
    const mr_definition *before = context.definitions;
    if (!define_with(&context, query) || !mr_analyzer_descend(analyzer, MR_QUERY_NESTING_COST / 2, query->where))
        return NULL;
    mr_node *node = analyze_body(context, query, subquery);
    /* A mistake in a WITH query counts even if nothing reads it. */
    for (const mr_definition *view = context.definitions; node && view != before; view = view->earlier)
        if (view->uses->any ? !mr_reuse_with_query(analyzer, view) : !mr_expand_view(analyzer, view))
            node = NULL;
    analyzer->depth -= MR_QUERY_NESTING_COST / 2;
    return node;
}
