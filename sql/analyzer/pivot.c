/* PIVOT is an aggregate with a FILTER for each value, grouped by the columns that it does not name. UNPIVOT is stack().
 *
 *   t PIVOT (sum(x) FOR k IN ('a'))       SELECT id, sum(x) FILTER (WHERE k <=> 'a') AS a FROM t GROUP BY id
 *   t UNPIVOT (v FOR name IN (a, b))      SELECT id, stack(2, 'a', a, 'b', b) AS (name, v) FROM t, less its nulls */
#include "expr/convert.h"
#include "expr/types/type_rules.h"
#include "sql/analyzer/reshape.h"

static void mark_used(const mr_block *block, const mr_expr *expr, bool *used)
{
    const mr_pending *pending = expr ? mr_pending_of(block, expr) : NULL;
    if (pending && pending->kind == MR_PENDING_AGGREGATE) {
        mark_used(block, pending->aggregate.call, used);
        mark_used(block, pending->aggregate.filter, used);
    } else if (pending) {
        mark_used(block, pending->kind == MR_PENDING_HOSTED ? pending->expr : NULL, used);
    } else if (expr && expr->kind == MR_EXPR_COLUMN) {
        used[expr->index] = true;
    }
    for (uint32_t i = 0; expr && i < expr->arg_count; i++)
        mark_used(block, expr->args[i], used);
}

static mr_select_items unused_columns(const mr_block *block, const bool *used, mr_span where)
{
    mr_select_items items = { 0 };
    for (const mr_column *column = block->from.columns; column < block->from.columns + block->from.count; column++)
        if (column->visibility == MR_COLUMN_VISIBLE && !used[column->index])
            mr_select_items_add(block->analyzer, &items, column->name,
                                mr_relation_column(block->analyzer, &block->from, column, where));
    return items;
}

/* Gives the condition for the value's rows, under the value's name. */
static mr_select_item bind_value(const mr_scope *scope, mr_expr *column, mr_ast_expr *ast)
{
    mr_binder *binder = scope->block->binder;
    mr_expr *value = mr_analyze_expr(scope, ast);
    if (!value)
        return (mr_select_item){ 0 };
    if (value->kind != MR_EXPR_CONSTANT) {
        mr_bind_fail(binder, ast->where, "NON_LITERAL_PIVOT_VALUES", "the values of PIVOT must be constants");
        return (mr_select_item){ 0 };
    }
    mr_buf name = { .arena = binder->arena };
    if (ast->aliases.count || value->name || value->constant.null)
        mr_buf_text(&name, ast->aliases.count ? ast->aliases.items[0].text : value->name ? value->name : "null");
    else
        mr_value_format(&name, value->type, &value->constant, binder->session->zone);
    value = mr_bind_cast(binder, value, column->type, MR_CAST_EXPLICIT, ast->where);
    if (!value || value->kind != MR_EXPR_CONSTANT) {
        mr_bind_fail(binder, ast->where, "PIVOT_VALUE_DATA_TYPE_MISMATCH",
                     "this value does not fit the column's type, %s", mr_type_sql(binder->arena, column->type));
        return (mr_select_item){ 0 };
    }
    return (mr_select_item){ mr_buf_string(&name), MR_BIND(binder, "<=>", ast->where, column, value) };
}

static bool add_cells(const mr_scope *scope, const mr_ast_pivot *pivot, mr_select_item value)
{
    mr_block *block = scope->block;
    mr_scope filtered = *scope;
    filtered.allows = MR_PENDING_AGGREGATE;
    filtered.aggregate_filter = value.expr;
    for (uint32_t i = 0; i < pivot->aggregates.count; i++) {
        mr_ast_expr *ast = pivot->aggregates.items[i];
        mr_expr *cell = mr_analyze_expr(&filtered, ast);
        if (!cell)
            return false;
        if (!(mr_pending_kinds(block, cell) & MR_PENDING_AGGREGATE))
            return mr_bind_fail(block->binder, ast->where, NULL, "each expression of PIVOT must hold an aggregate");
        const char *name = pivot->aggregates.count == 1 ? value.name
                                                        : mr_arena_format(block->binder->arena, "%s_%s", value.name,
                                                                          mr_default_column_name(block->analyzer, ast));
        mr_select_items_add(block->analyzer, &block->items, name, cell);
    }
    return true;
}

/* Where all the cells are numbers or booleans, Spark gives null for one that has no rows, even for a count. */
static bool null_empty_cells(mr_block *block, uint32_t first, mr_expr *condition)
{
    mr_span where = condition->where;
    for (uint32_t i = first; i < block->items.count; i++)
        if (block->items.items[i].expr->type->kind > MR_DECIMAL)
            return true;
    mr_pending count = { .kind = MR_PENDING_AGGREGATE,
                         .aggregate = { mr_bind_call(block->binder, "count", NULL, 0, where), condition } };
    mr_buf name = { .arena = block->binder->arena };
    mr_buf_text(&name, "count() where ");
    mr_expr_print(&name, condition);
    mr_expr *rows = mr_placeholder(block, count, mr_buf_string(&name), &mr_type_bigint, where);
    mr_expr *any = MR_BIND(block->binder, ">", where, rows, mr_integer(block->analyzer, &mr_type_bigint, 0, where));
    for (mr_select_item *cell = &block->items.items[first]; cell < block->items.items + block->items.count; cell++)
        if (!(cell->expr = MR_BIND(block->binder, "when", where, any, cell->expr)))
            return false;
    return true;
}

bool mr_analyze_pivot(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    const mr_ast_pivot *pivot = ast->pivot;
    if (!mr_analyze_relation(context, ast->left, out))
        return false;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, *out, "PIVOT");
    block.select = &(mr_ast_select){ .group_at = ast->where };
    mr_expr *column = mr_analyze_expr(&scope, pivot->column);
    if (!column)
        return false;
    for (uint32_t i = 0; i < pivot->values.count; i++) {
        uint32_t first = block.items.count;
        mr_select_item value = bind_value(&scope, column, pivot->values.items[i]);
        if (!value.expr || !add_cells(&scope, pivot, value) || !null_empty_cells(&block, first, value.expr))
            return false;
    }
    bool *used = MR_ARENA_ARRAY(analyzer->scratch, bool, out->node->schema->field_count);
    for (uint32_t i = 0; i < block.items.count; i++)
        mark_used(&block, block.items.items[i].expr, used);
    mr_select_items row = unused_columns(&block, used, ast->where);
    for (uint32_t i = 0; i < row.count; i++) {
        if (mr_type_holds(row.items[i].expr->type, MR_VARIANT))
            return mr_analyzer_fail(analyzer, ast->where, "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE",
                                    "PIVOT would group by \"%s\", which holds a VARIANT", row.items[i].name);
        mr_add_key(&block, row.items[i].expr);
    }
    for (uint32_t i = 0; i < block.items.count; i++)
        mr_select_items_add(analyzer, &row, block.items.items[i].name, block.items.items[i].expr);
    if (!mr_place_aggregates(&block))
        return false;
    for (uint32_t i = 0; i < row.count; i++)
        if (!mr_lower_in_place(&block, &row.items[i].expr))
            return false;
    *out = mr_relation_of(analyzer, mr_add_project(analyzer, block.node, row, ast->where), NULL);
    return out->node != NULL;
}

/* Adds the label and the columns of one row to the arguments of stack(). */
static bool add_stacked_row(const mr_scope *scope, const mr_ast_pivot *pivot, mr_ast_expr *ast, mr_exprs *args)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_ast_exprs columns = ast->kind == MR_AST_STRUCT ? ast->args : (mr_ast_exprs){ &ast, 1 };
    if (columns.count != pivot->value_names.count)
        return mr_analyzer_fail(analyzer, ast->where, "UNPIVOT_VALUE_SIZE_MISMATCH",
                                "UNPIVOT names %" PRIu32 " value columns, but this has %" PRIu32,
                                pivot->value_names.count, columns.count);
    mr_buf label = { .arena = analyzer->binder.arena };
    uint32_t label_at = args->count;
    mr_exprs_add(analyzer, args, NULL);
    for (uint32_t i = 0; i < columns.count; i++) {
        mr_expr *column = mr_analyze_expr(scope, columns.items[i]);
        if (!column)
            return false;
        if (columns.items[i]->kind != MR_AST_NAME || scope->block->pending_count)
            return mr_analyzer_fail(analyzer, column->where, "PARSE_SYNTAX_ERROR", "UNPIVOT takes names of columns");
        mr_buf_printf(&label, "%s%s", i ? "_" : "", mr_own_name(columns.items[i]));
        mr_exprs_add(analyzer, args, column);
    }
    args->items[label_at] =
        mr_string(analyzer, ast->aliases.count ? ast->aliases.items[0].text : mr_buf_string(&label), ast->where);
    return true;
}

/* Casts the arguments from `first` on, at every `width`, to one type. */
static bool unify_stacked(mr_binder *binder, mr_exprs args, uint32_t first, uint32_t width)
{
    const mr_type *type = &mr_type_void;
    for (uint32_t i = first; i < args.count; i += width) {
        const mr_type *wider = mr_type_widen(binder, type, args.items[i]->type, MR_WIDEN_NUMBERS);
        if (!wider)
            return mr_bind_fail(binder, args.items[i]->where, "UNPIVOT_VALUE_DATA_TYPE_MISMATCH",
                                "UNPIVOT cannot put %s in one column with %s",
                                mr_type_sql(binder->arena, args.items[i]->type), mr_type_sql(binder->arena, type));
        type = wider;
    }
    for (uint32_t i = first; i < args.count; i += width)
        if (!(args.items[i] = mr_bind_cast(binder, args.items[i], type, MR_CAST_IMPLICIT, args.items[i]->where)))
            return false;
    return true;
}

bool mr_analyze_unpivot(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_binder *binder = &analyzer->binder;
    const mr_ast_pivot *pivot = ast->pivot;
    if (!mr_analyze_relation(context, ast->left, out))
        return false;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, *out, "UNPIVOT");
    mr_exprs args = { 0 }, present = { 0 };
    mr_exprs_add(analyzer, &args, mr_integer(analyzer, &mr_type_int, pivot->values.count, ast->where));
    for (uint32_t i = 0; i < pivot->values.count; i++)
        if (!add_stacked_row(&scope, pivot, pivot->values.items[i], &args))
            return false;
    uint32_t first = out->node->schema->field_count, width = 1 + pivot->value_names.count;
    bool *used = MR_ARENA_ARRAY(analyzer->scratch, bool, first);
    for (uint32_t i = 0; i < args.count; i++)
        if (args.items[i]->kind == MR_EXPR_COLUMN)
            used[args.items[i]->index] = true;
    for (uint32_t i = 1; i < width; i++)
        if (!unify_stacked(binder, args, 1 + i, width))
            return false;
    mr_node *node =
        mr_add_generate(analyzer, out->node, mr_bind_call(binder, "stack", args.items, args.count, ast->where), false);
    if (!node)
        return false;
    mr_select_items row = unused_columns(&block, used, ast->where);
    for (uint32_t i = 0; i < width; i++) {
        mr_expr *column = mr_column_of(analyzer, node, first + i, ast->where);
        mr_select_items_add(analyzer, &row, i ? pivot->value_names.items[i - 1].text : pivot->label.text, column);
        if (i)
            mr_exprs_add(analyzer, &present, MR_BIND(binder, "isnotnull", ast->where, column));
    }
    if (!pivot->includes_nulls)
        node = mr_add_filter(analyzer, node, mr_join_conditions(analyzer, "or", present));
    *out = mr_relation_of(analyzer, mr_add_project(analyzer, node, row, ast->where), NULL);
    return out->node != NULL;
}
