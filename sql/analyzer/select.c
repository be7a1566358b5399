/* One SELECT. Its clauses are all bound first, so that every aggregate is known, and then run in this order:
 *
 *   FROM  WHERE  GROUP BY  HAVING  generators  OVER  QUALIFY  DISTINCT ON  the select list  DISTINCT  ORDER BY  LIMIT
 */
#include <stdlib.h>

#include "base/text.h"
#include "sql/analyzer/reshape.h"
#include "sql/analyzer/temporal.h"

typedef struct {
    mr_sort_key *keys;
    uint32_t key_count;
    int64_t limit, offset;
} ordering;

typedef struct {
    mr_expr *having, *qualify;
    mr_exprs distinct_on, correlated;
    ordering order;
} clauses;

static mr_scope in_clause(const mr_scope *scope, const char *clause, uint32_t allows, mr_alias_rule aliases)
{
    mr_scope inner = *scope;
    inner.clause = clause;
    inner.allows = allows;
    inner.aliases = aliases;
    return inner;
}

static bool add_generator(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_block *block = scope->block;
    mr_expr *call = mr_analyze_generator(scope, ast);
    if (!call)
        return false;
    const mr_type *columns = call->type->element;
    if (ast->aliases.count && ast->aliases.count != columns->field_count)
        return mr_bind_fail(block->binder, ast->where, "UDTF_ALIAS_NUMBER_MISMATCH",
                            "\"%s\" gives %" PRIu32 " columns here, but %" PRIu32 " are named", ast->name,
                            columns->field_count, ast->aliases.count);
    mr_pending pending = { .kind = MR_PENDING_GENERATOR, .holds = mr_pending_kinds(block, call), .expr = call };
    mr_expr *row = mr_placeholder(block, pending, ast->name, columns, ast->where);
    for (uint32_t i = 0; row && i < columns->field_count; i++) {
        mr_select_item item = { ast->aliases.count ? ast->aliases.items[i].text : columns->fields[i].name,
                                mr_bind_field_at(block->binder, row, i, ast->where), true };
        if (!item.expr)
            return false;
        MR_ARENA_PUSH(block->analyzer->scratch, block->items.items, block->items.count, item);
    }
    return row != NULL;
}

bool mr_add_select_item(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_block *block = scope->block;
    if (ast->kind == MR_AST_STAR) {
        if (!block->select->from && block->outer && !block->outer->sealed && !block->from.count && !ast->aliases.count)
            return mr_refuse_correlation(block->analyzer, ast->where, "through \"*\"");
        if (ast->aliases.count || (!block->select->from && !ast->names.count))
            return mr_bind_fail(block->binder, ast->where, "INVALID_USAGE_OF_STAR_OR_REGEX",
                                ast->aliases.count ? "\"*\" cannot have an alias" : "\"*\" needs a FROM");
        return mr_expand_star(scope, ast, &block->items);
    }
    if (mr_is_generator(scope, ast))
        return add_generator(scope, ast);
    if (ast->aliases.count > 1)
        return mr_bind_fail(block->binder, ast->where, "MULTI_ALIAS_WITHOUT_GENERATOR",
                            "only a generator, such as explode, can have several aliases");
    mr_select_item item = { .expr = mr_analyze_expr(scope, ast),
                            .aliased = ast->aliases.count || mr_is_time_window(ast) };
    if (!item.expr)
        return false;
    item.name = mr_default_column_name(block->analyzer, ast);
    if (item.aliased)
        item.expr = mr_evaluate_once(block, item.name, item.expr);
    MR_ARENA_PUSH(block->analyzer->scratch, block->items.items, block->items.count, item);
    return item.expr && mr_analyzer_spend(block->analyzer, item.expr->size, ast->where);
}

mr_expr *mr_analyze_key(const mr_scope *scope, mr_ast_expr *ast, const char *out_of_range_code)
{
    const mr_block *block = scope->block;
    int64_t position;
    if (ast->kind != MR_AST_NUMBER || !mr_parse_int(ast->text.data, &position))
        return mr_analyze_expr(scope, ast);
    if (position >= 1 && position <= block->items.count)
        return block->items.items[position - 1].expr;
    mr_bind_fail(block->binder, ast->where, out_of_range_code,
                 "%s names column %" PRId64 ", but the query has %" PRIu32, scope->clause, position,
                 block->items.count);
    return NULL;
}

static bool bind_count(const mr_scope *scope, mr_ast_expr *ast, const char *clause, int64_t *count)
{
    if (!ast)
        return true;
    mr_scope inner = in_clause(scope, clause, 0, MR_ALIASES_NONE);
    mr_expr *expr = mr_analyze_expr(&inner, ast);
    if (!mr_need_constant(scope->block->analyzer, expr, "INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE", clause))
        return false;
    bool whole = mr_type_is_integer(expr->type);
    *count = expr->constant.integer;
    return (whole && *count >= 0 && *count <= INT32_MAX) ||
           mr_bind_fail(scope->block->binder, ast->where,
                        whole && *count < 0 ? "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE"
                                            : "INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE",
                        "%s must be a whole number from 0 to %d", clause, INT32_MAX);
}

/* Whether a name was taken to mean a value that has no such field or element. */
static bool lacks_part(const mr_error *err)
{
    return err->code &&
           (strcmp(err->code, "INVALID_EXTRACT_BASE_FIELD_TYPE") == 0 || strcmp(err->code, "FIELD_NOT_FOUND") == 0);
}

/* The key of a grouping set that has this default column name, as in ORDER BY `(a + 1)`. Or NULL. */
static mr_ast_expr *find_key_by_default_name(mr_analyzer *analyzer, const mr_ast_grouping *groupings, uint32_t count,
                                             const char *name)
{
    mr_ast_expr *found = NULL;
    for (const mr_ast_grouping *grouping = groupings; !found && count > 0; grouping++, count--) {
        for (uint32_t i = 0; i < grouping->keys.count; i++)
            if (strcmp(mr_default_column_name(analyzer, grouping->keys.items[i]), name) == 0)
                return grouping->keys.items[i];
        found = find_key_by_default_name(analyzer, grouping->parts, grouping->part_count, name);
    }
    return found;
}

/* If the selected columns leave a name ambiguous or lack a part, Spark reads the key against the columns of FROM. */
static mr_expr *bind_sort_key(const mr_scope *scope, mr_ast_expr *ast)
{
    mr_expr *key = mr_analyze_key(scope, ast, "ORDER_BY_POS_OUT_OF_RANGE");
    const mr_ast_select *select = scope->block->select;
    mr_ast_expr *titled = !key && select && select->grouping_sets && ast->kind == MR_AST_NAME && ast->names.count == 1
                              ? find_key_by_default_name(scope->block->analyzer, select->groupings,
                                                         select->grouping_count, ast->names.items[0].text)
                              : NULL;
    if (titled && titled->kind == MR_AST_CALL)
        return mr_analyze_expr(scope, titled);
    mr_error *err = scope->block->binder->error;
    if (key || !err->code || (strcmp(err->code, "AMBIGUOUS_REFERENCE") != 0 && !lacks_part(err)))
        return key;
    mr_error ambiguous = *err;
    mr_scope columns_first = in_clause(scope, scope->clause, scope->allows, MR_ALIASES_DEFAULT_NAMES_LAST);
    if (!(key = mr_analyze_expr(&columns_first, ast)))
        *err = ambiguous;
    return key;
}

static bool bind_ordering(const mr_scope *scope, const mr_ast_query *query, uint32_t allows, ordering *order)
{
    mr_block *block = scope->block;
    mr_scope inner = in_clause(scope, "ORDER BY", allows, MR_ALIASES_FIRST);
    bool all = query->order.count == 1 && mr_is_bare_all(query->order.items[0].expr) &&
               !mr_name_exists(&inner, query->order.items[0].expr);
    *order = (ordering){ .limit = -1 };
    for (uint32_t i = 0; i < (all ? block->items.count : query->order.count); i++) {
        const mr_ast_sort_key *ast = &query->order.items[all ? 0 : i];
        mr_sort_key key = { all ? block->items.items[i].expr : bind_sort_key(&inner, ast->expr), ast->descending,
                            ast->nulls_first };
        if (!mr_need_orderable(block->analyzer, key.expr))
            return false;
        MR_ARENA_PUSH(block->binder->arena, order->keys, order->key_count, key);
    }
    return bind_count(scope, query->limit, "LIMIT", &order->limit) &&
           bind_count(scope, query->offset, "OFFSET", &order->offset);
}

typedef struct {
    mr_block *block;
    bool missing; /* It reads something that was not selected. */
} item_search;

static mr_expr *selected_column(const mr_expr *node, void *context)
{
    item_search *search = context;
    const mr_select_items *items = &search->block->items;
    for (uint32_t i = 0; node->kind != MR_EXPR_CONSTANT && i < items->count; i++)
        if (mr_equivalent(items->items[i].expr, node))
            return mr_bind_column(search->block->binder, i, items->items[i].name, node->type, node->where);
    search->missing |= node->kind == MR_EXPR_COLUMN;
    return NULL;
}

/* Rewrites the sort keys to read the selected columns. A key that needs others becomes one more item, which is dropped
 * after the sort. */
static bool select_sort_keys(mr_block *block, ordering *order, bool distinct)
{
    for (uint32_t i = 0; i < order->key_count; i++) {
        mr_expr *key = order->keys[i].expr;
        item_search search = { block };
        if (!mr_analyzer_spend(block->analyzer, (size_t)(key->size + 1) * (1 + block->items.count / 32), key->where))
            return false;
        order->keys[i].expr = mr_expr_rewrite(block->binder->arena, key, selected_column, &search);
        if (!search.missing && (distinct || !mr_expr_is_volatile(order->keys[i].expr)))
            continue;
        if (distinct)
            return mr_bind_fail(block->binder, key->where, "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                                "with DISTINCT, ORDER BY can use only the columns that are selected");
        const char *name = key->kind == MR_EXPR_COLUMN ? key->name : "sort_key";
        order->keys[i].expr = mr_bind_column(block->binder, block->items.count, name, key->type, key->where);
        mr_select_items_add(block->analyzer, &block->items, name, key);
    }
    return true;
}

static mr_node *add_sort(mr_analyzer *analyzer, mr_node *input, const ordering *order, mr_span where)
{
    mr_node *node = mr_add_node(analyzer, MR_NODE_SORT, &input, 1, input->schema, where);
    if (!node)
        return NULL;
    node->sort.keys = order->keys;
    node->sort.key_count = order->key_count;
    node->sort.limit = order->limit;
    node->sort.offset = order->offset;
    return node;
}

static mr_node *project_and_sort(mr_block *block, const mr_ast_query *query, ordering *order, bool distinct)
{
    mr_analyzer *analyzer = block->analyzer;
    uint32_t width = block->items.count;
    if (!select_sort_keys(block, order, distinct))
        return NULL;
    for (uint32_t i = 0; i < block->items.count; i++)
        if (!mr_lower_in_place(block, &block->items.items[i].expr))
            return NULL;
    mr_node *node = mr_add_project(analyzer, block->node, block->items, query->where);
    if (distinct)
        node = mr_add_distinct(analyzer, node, block->select->distinct_at);
    if (!node || (order->key_count == 0 && order->limit < 0 && order->offset == 0))
        return node;
    node = add_sort(analyzer, node, order, query->order_at);
    if (!node)
        return NULL;
    return mr_add_project(analyzer, node, (mr_select_items){ mr_columns_of(analyzer, node, query->where).items, width },
                          query->where);
}

mr_node *mr_order_relation(mr_context context, const mr_ast_query *query, mr_relation input)
{
    if (!input.node || (!query->order.count && !query->limit && !query->offset))
        return input.node;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, input, NULL);
    block.items = mr_columns_of(context.analyzer, input.node, query->order_at);
    ordering order;
    return bind_ordering(&scope, query, MR_PENDING_OVER, &order) ? project_and_sort(&block, query, &order, false)
                                                                 : NULL;
}

mr_node *mr_analyze_ordering(mr_context context, const mr_ast_query *query, mr_node *input)
{
    return mr_order_relation(context, query, mr_relation_of(context.analyzer, input, NULL));
}

static bool has_aggregates(const mr_block *block)
{
    const mr_ast_select *select = block->select;
    bool found = select->grouping_count || select->having;
    for (uint32_t i = 0; !found && i < block->pending_count; i++)
        found = block->pending[i]->kind == MR_PENDING_AGGREGATE;
    return found;
}

static bool bind_items_and_keys(const mr_scope *scope)
{
    const mr_ast_select *select = scope->block->select;
    mr_scope keys = in_clause(scope, "GROUP BY", 0, MR_ALIASES_DEFAULT_NAMES_LAST);
    mr_scope items = in_clause(scope, "SELECT", MR_PENDING_AGGREGATE | MR_PENDING_OVER, MR_ALIASES_LAST);
    if (!mr_analyze_group_windows(&keys))
        return false;
    for (uint32_t i = 0; i < select->items.count; i++)
        if (select->step ? !mr_add_piped_item(&items, i) : !mr_add_select_item(&items, select->items.items[i]))
            return false;
    return mr_analyze_group_by(&keys);
}

static bool bind_filter(const mr_scope *scope, mr_ast_expr *ast, const char *clause, uint32_t allows, mr_expr **out)
{
    mr_scope inner =
        in_clause(scope, clause, allows, has_aggregates(scope->block) ? MR_ALIASES_UNGROUPED : MR_ALIASES_LAST);
    inner.tries_keys = ast && scope->block->keys.count && mr_aliases_hide_a_column(scope->block);
    *out = ast ? mr_analyze_condition(&inner, ast) : NULL;
    return !ast || *out;
}

static bool bind_clauses(const mr_scope *scope, const mr_ast_query *query, clauses *bound)
{
    mr_block *block = scope->block;
    const mr_ast_select *select = query->select;
    if (!bind_items_and_keys(scope))
        return false;
    uint32_t allows = MR_PENDING_OVER | (has_aggregates(block) ? MR_PENDING_AGGREGATE : 0);
    if (!bind_filter(scope, select->having, "HAVING", MR_PENDING_AGGREGATE, &bound->having) ||
        !bind_filter(scope, select->qualify, "QUALIFY", allows, &bound->qualify))
        return false;
    mr_scope distinct = in_clause(scope, "DISTINCT ON", allows, MR_ALIASES_FIRST);
    for (uint32_t i = 0; i < select->distinct_on.count; i++) {
        mr_expr *key = mr_analyze_key(&distinct, select->distinct_on.items[i], NULL);
        if (!key)
            return false;
        mr_exprs_add(block->analyzer, &bound->distinct_on, key);
    }
    bool is_timed = select->within_watermark || select->cool_down;
    for (uint32_t i = 0; is_timed && !select->distinct_on.count && i < block->items.count; i++)
        mr_exprs_add(block->analyzer, &bound->distinct_on, block->items.items[i].expr);
    return bind_ordering(scope, query, allows, &bound->order);
}

/* Every OVER must see the rows as they are before QUALIFY or DISTINCT ON removes any. */
static bool place_every_over(mr_block *block)
{
    for (uint32_t i = 0; i < block->pending_count; i++)
        if (block->pending[i]->kind == MR_PENDING_OVER && !mr_lower(block, block->pending[i]->placeholder))
            return false;
    return true;
}

static bool is_among(const mr_expr *expr, mr_exprs list)
{
    for (uint32_t i = 0; i < list.count; i++)
        if (mr_equivalent(list.items[i], expr))
            return true;
    return false;
}

/* As in PostgreSQL, ORDER BY chooses which of a key's rows DISTINCT ON keeps. */
static bool sort_before_distinct_on(mr_block *block, const clauses *bound, mr_span where)
{
    mr_analyzer *analyzer = block->analyzer;
    const ordering *order = &bound->order;
    if (!mr_analyzer_spend(analyzer, (size_t)order->key_count * (1 + bound->distinct_on.count / 32), where))
        return false;
    ordering within_key = { .limit = -1 };
    for (uint32_t i = 0; i < order->key_count; i++) {
        mr_sort_key key = order->keys[i];
        if (is_among(key.expr, bound->distinct_on))
            continue;
        if (!mr_lower_in_place(block, &key.expr))
            return false;
        MR_ARENA_PUSH(block->binder->arena, within_key.keys, within_key.key_count, key);
    }
    if (!within_key.key_count)
        return true;
    if (mr_reads_a_stream(block->node)) {
        mr_analyzer_fail(analyzer, where, "UNSUPPORTED_FEATURE",
                         "on a stream, DISTINCT ON keeps each key's first row, so ORDER BY cannot choose another");
        return mr_analyzer_hint(
            analyzer, "To choose, write QUALIFY row_number() OVER (PARTITION BY … ORDER BY …) = 1, with 'outputMode' "
                      "= 'upsert'. To sort the first rows, put DISTINCT ON in a subquery.");
    }
    block->node = add_sort(analyzer, block->node, &within_key, where);
    return block->node != NULL;
}

/* DISTINCT ON runs before the select list, which may leave out the event time. */
static bool place_distinct_on(mr_block *block, const clauses *bound, mr_span order_at)
{
    mr_exprs keys;
    if (!mr_lower_all(block, bound->distinct_on, &keys) || !sort_before_distinct_on(block, bound, order_at))
        return false;
    block->node =
        mr_add_dedup(block->analyzer, block->node, keys, block->select->within_watermark, block->select->distinct_at);
    if (block->select->cool_down)
        block->node = mr_make_cool_down(block->analyzer, block->node, block->select->cool_down);
    return block->node != NULL;
}

static bool correlate(mr_block *block, const mr_ast_query *query, clauses *bound, mr_subquery *subquery)
{
    ordering *order = &bound->order;
    if (order->offset > 0 || order->limit == 0 || (order->limit > 0 && !subquery->only_existence))
        return mr_refuse_correlation(block->analyzer, query->order_at, "together with LIMIT or OFFSET");
    *order = (ordering){ .limit = -1 };
    return mr_decorrelate(block, bound->correlated, has_aggregates(block), subquery);
}

mr_node *mr_analyze_select(mr_context context, const mr_ast_query *query, mr_subquery *subquery)
{
    const mr_ast_select *select = query->select;
    mr_relation from = { .node = select->from ? NULL : mr_add_one_row(context.analyzer, query->where) };
    if (select->from ? !mr_analyze_relation(context, select->from, &from) : !from.node)
        return NULL;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, from, "WHERE");
    block.select = select;
    clauses bound = { 0 };
    if (select->filter &&
        !mr_filter_block(&block, mr_analyze_condition(&scope, select->filter), subquery ? &bound.correlated : NULL))
        return NULL;
    if (!bind_clauses(&scope, query, &bound) || (bound.correlated.count && !correlate(&block, query, &bound, subquery)))
        return NULL;
    if (has_aggregates(&block) && !mr_place_aggregates(&block))
        return NULL;
    if ((bound.having && !mr_filter_block(&block, bound.having, NULL)) || !mr_place_generators(&block) ||
        !place_every_over(&block) || (bound.qualify && !mr_filter_block(&block, bound.qualify, NULL)))
        return NULL;
    if (bound.distinct_on.count && !place_distinct_on(&block, &bound, query->order_at))
        return NULL;
    return project_and_sort(&block, query, &bound.order, select->distinct && !bound.distinct_on.count);
}
