/* JOIN, with ON, USING or NATURAL; and LATERAL generators. */
#include <strings.h>

#include "sql/analyzer/analyzer.h"
#include "sql/analyzer/temporal.h"

/* The two sides as a condition sees them. */
typedef struct {
    mr_relation both;
    uint32_t left_count;
    mr_node *left, *right;
} sides;

static bool keeps_right(mr_join_kind kind)
{
    return kind != MR_JOIN_SEMI && kind != MR_JOIN_ANTI;
}

static void add_column(mr_analyzer *analyzer, mr_relation *relation, mr_column column)
{
    MR_ARENA_PUSH(analyzer->scratch, relation->columns, relation->count, column);
}

static bool filter_relation(mr_context context, mr_ast_expr *condition, mr_relation *relation)
{
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, *relation, "ON");
    bool filtered = mr_filter_block(&block, mr_analyze_condition(&scope, condition), NULL);
    relation->node = block.node;
    return filtered;
}

static bool join_generator(mr_context context, const mr_ast_relation *ast, mr_relation *relation)
{
    bool always = !ast->expr || (ast->expr->kind == MR_AST_BOOLEAN && ast->expr->flag);
    if (ast->natural || ast->using_columns.count || ast->right->event_time ||
        (ast->join != MR_JOIN_INNER && (ast->join != MR_JOIN_LEFT || !always))) {
        mr_analyzer_fail(context.analyzer, ast->where, "UNSUPPORTED_FEATURE",
                         "a LATERAL generator takes only an inner join, or LEFT JOIN … ON true");
        return mr_analyzer_hint(context.analyzer, "To keep rows with no match, apply filter() to the array first.");
    }
    return mr_generate(context, ast->right, ast->join == MR_JOIN_LEFT, relation) &&
           (always || filter_relation(context, ast->expr, relation));
}

static bool analyze_on(mr_context context, const mr_ast_relation *ast, const sides *pair, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, pair->both, "ON");
    mr_exprs conjuncts = { 0 }, plain = { 0 }, later = { 0 };
    mr_expr *condition = ast->expr ? mr_analyze_condition(&scope, ast->expr) : NULL;
    if (ast->expr && (!condition || !mr_analyzer_spend(analyzer, condition->size, ast->where)))
        return false;
    if (block.pending_count) {
        mr_split_conjuncts(analyzer, condition, &conjuncts);
        for (uint32_t i = 0; i < conjuncts.count; i++)
            mr_exprs_add(analyzer, mr_pending_kinds(&block, conjuncts.items[i]) ? &later : &plain, conjuncts.items[i]);
        condition = plain.count ? mr_join_conditions(analyzer, "and", plain) : NULL;
        if (plain.count && !condition)
            return false;
    }
    if (later.count && ast->join != MR_JOIN_INNER) {
        mr_analyzer_fail(analyzer, later.items[0]->where, "UNSUPPORTED_FEATURE",
                         "only an inner join can have a subquery, window() or a Python or Java function in ON");
        return mr_analyzer_hint(analyzer, "Compute it as a column of one side, in a view.");
    }
    block.node = mr_add_join(analyzer, ast->join, pair->left, pair->right, condition, ast->where);
    if (!block.node || (later.count && !mr_filter_block(&block, mr_join_conditions(analyzer, "and", later), NULL)))
        return false;
    *out = (mr_relation){ block.node };
    for (uint32_t i = 0; i < (keeps_right(ast->join) ? pair->both.count : pair->left_count); i++)
        add_column(analyzer, out, pair->both.columns[i]);
    return true;
}

static uint32_t find_on_side(const sides *pair, bool right, const char *name, mr_column **found)
{
    uint32_t matches = 0;
    for (uint32_t i = right ? pair->left_count : 0; i < (right ? pair->both.count : pair->left_count); i++) {
        mr_column *column = &pair->both.columns[i];
        if (column->visibility == MR_COLUMN_VISIBLE && strcasecmp(column->name, name) == 0 && matches++ == 0)
            *found = column;
    }
    return matches;
}

static mr_ast_names shared_names(mr_analyzer *analyzer, const sides *pair, mr_span where)
{
    mr_ast_names names = { 0 };
    for (uint32_t i = 0; i < pair->left_count; i++) {
        mr_column *column = &pair->both.columns[i], *other;
        if (column->visibility == MR_COLUMN_VISIBLE && find_on_side(pair, true, column->name, &other))
            MR_ARENA_PUSH(analyzer->scratch, names.items, names.count, (mr_ast_name){ column->name, where });
    }
    return names;
}

/* The column of each side that USING names. From now on they go by their qualified names. */
static bool take_using_columns(mr_analyzer *analyzer, const sides *pair, mr_ast_name name, mr_column taken[2])
{
    for (int right = 0; right < 2; right++) {
        mr_column *column = NULL;
        uint32_t matches = find_on_side(pair, right, name.text, &column);
        if (matches != 1)
            return mr_analyzer_fail(analyzer, name.where,
                                    matches ? "AMBIGUOUS_REFERENCE" : "UNRESOLVED_USING_COLUMN_FOR_JOIN",
                                    "the %s side of this join has %s column \"%s\"", right ? "right" : "left",
                                    matches ? "more than one" : "no", name.text);
        taken[right] = *column;
        taken[right].visibility = MR_COLUMN_QUALIFIED;
        column->name = NULL;
        column->visibility = MR_COLUMN_HIDDEN;
    }
    return true;
}

/* Lists the USING columns first, once each: from the side whose rows are all kept, or whichever is not null. */
static bool merge_columns(mr_analyzer *analyzer, const mr_ast_relation *ast, mr_column (*keys)[2], uint32_t count,
                          mr_relation *out)
{
    mr_select_items row = mr_columns_of(analyzer, out->node, ast->where);
    for (uint32_t i = 0; i < count; i++) {
        mr_column merged = keys[i][ast->join == MR_JOIN_RIGHT];
        if (ast->join == MR_JOIN_FULL) {
            merged = (mr_column){ merged.name, NULL, row.count };
            mr_select_items_add(analyzer, &row, merged.name,
                                MR_BIND(&analyzer->binder, "coalesce", ast->where, row.items[keys[i][0].index].expr,
                                        row.items[keys[i][1].index].expr));
        }
        merged.visibility = MR_COLUMN_VISIBLE;
        add_column(analyzer, out, merged);
        for (int right = 0; right <= keeps_right(ast->join); right++)
            if (keys[i][right].index != merged.index)
                add_column(analyzer, out, keys[i][right]);
    }
    out->node = mr_add_project(analyzer, out->node, row, ast->where);
    return out->node != NULL;
}

static bool analyze_using(mr_analyzer *analyzer, const mr_ast_relation *ast, const sides *pair, mr_relation *out)
{
    mr_ast_names names = ast->natural ? shared_names(analyzer, pair, ast->where) : ast->using_columns;
    mr_column(*keys)[2] = mr_arena_zalloc(analyzer->scratch, names.count * sizeof *keys);
    mr_exprs tests = { 0 };
    for (uint32_t i = 0; i < names.count; i++) {
        mr_span where = names.items[i].where;
        if (!mr_analyzer_spend(analyzer, pair->both.count / 64, where) ||
            !take_using_columns(analyzer, pair, names.items[i], keys[i]))
            return false;
        mr_exprs_add(analyzer, &tests,
                     MR_BIND(&analyzer->binder, "=", where,
                             mr_relation_column(analyzer, &pair->both, &keys[i][0], where),
                             mr_relation_column(analyzer, &pair->both, &keys[i][1], where)));
    }
    mr_expr *condition = names.count ? mr_join_conditions(analyzer, "and", tests) : NULL;
    if (names.count && !condition)
        return false;
    *out = (mr_relation){ mr_add_join(analyzer, ast->join, pair->left, pair->right, condition, ast->where) };
    if (!out->node || !merge_columns(analyzer, ast, keys, names.count, out))
        return false;
    for (uint32_t i = 0; i < (keeps_right(ast->join) ? pair->both.count : pair->left_count); i++)
        if (pair->both.columns[i].name)
            add_column(analyzer, out, pair->both.columns[i]);
    return true;
}

bool mr_analyze_join(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    if (!mr_analyze_relation(context, ast->left, out))
        return false;
    mr_block block;
    mr_scope left = mr_block_begin(&block, context, *out, "FROM");
    if (ast->right->lateral && !ast->right->as_of && ast->right->kind == MR_AST_FUNCTION &&
        mr_is_generator(&left, ast->right->expr))
        return join_generator(context, ast, out);
    mr_relation right;
    mr_context beside = { analyzer, context.definitions, ast->right->lateral ? &left : context.outer };
    if (!mr_analyze_relation(beside, ast->right, &right))
        return false;
    sides pair = { *out, out->count, out->node, right.node };
    pair.both.label = NULL;
    pair.both.node = mr_add_join(analyzer, MR_JOIN_INNER, pair.left, pair.right, NULL, ast->where);
    if (!pair.both.node)
        return false;
    for (uint32_t i = 0; i < right.count; i++) {
        right.columns[i].index += pair.left->schema->field_count;
        add_column(analyzer, &pair.both, right.columns[i]);
    }
    bool is_joined = ast->natural || ast->using_columns.count ? analyze_using(analyzer, ast, &pair, out)
                                                              : analyze_on(context, ast, &pair, out);
    return is_joined && (!ast->right->as_of || mr_make_as_of_join(context, ast, block.from, right.node, out->node));
}
