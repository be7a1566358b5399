/* MATCH_RECOGNIZE: its clauses, and the node whose rows have the partition's keys and then the measures. */
#include "sql/analyzer/match.h"

static int find_variable(mr_analyzer *analyzer, const mr_match_plan *plan, mr_ast_name name)
{
    int index = mr_match_variable_index(plan, name.text);
    if (index < 0)
        mr_analyzer_fail(analyzer, name.where, NULL, "pattern %s has no variable \"%s\"", plan->text, name.text);
    return index;
}

static bool bind_keys(mr_scope *scope, const mr_ast_match *ast, mr_match_plan *plan, mr_select_items *result)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    scope->clause = "PARTITION BY";
    for (uint32_t i = 0; i < ast->partition.count; i++) {
        mr_expr *key = mr_analyze_expr(scope, ast->partition.items[i]);
        if (!mr_need_orderable(analyzer, key))
            return false;
        MR_ARENA_PUSH(analyzer->binder.arena, plan->partition, plan->partition_count, key);
        mr_select_items_add(analyzer, result, mr_default_column_name(analyzer, ast->partition.items[i]), key);
    }
    scope->clause = "ORDER BY";
    for (const mr_ast_sort_key *item = ast->order.items; item < ast->order.items + ast->order.count; item++) {
        mr_sort_key key = { mr_analyze_expr(scope, item->expr), item->descending, item->nulls_first };
        if (!mr_need_orderable(analyzer, key.expr))
            return false;
        MR_ARENA_PUSH(analyzer->binder.arena, plan->order, plan->order_count, key);
    }
    return true;
}

/* VOID unless the rows are in ascending order of a timestamp. */
static const mr_type *time_type(const mr_match_plan *plan)
{
    const mr_type *type = plan->order[0].expr->type;
    bool is_time = type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ;
    return is_time && !plan->order[0].descending ? type : &mr_type_void;
}

static bool begin_wide_row(mr_analyzer *analyzer, mr_match_plan *plan, const mr_type *input, mr_span where)
{
    mr_field *fields = NULL;
    for (uint32_t i = 0; i < input->field_count; i++)
        MR_ARENA_PUSH(analyzer->binder.arena, fields, plan->input_count, input->fields[i]);
    plan->row = (mr_type){ .kind = MR_STRUCT, .fields = fields, .field_count = plan->input_count };
    return mr_match_column_of(analyzer, plan, (mr_match_column){ MR_MATCH_CLASSIFIER }, &mr_type_string, where) &&
           mr_match_column_of(analyzer, plan, (mr_match_column){ MR_MATCH_ROWTIME }, time_type(plan), where);
}

static bool bind_within(const mr_scope *scope, mr_ast_expr *within, mr_match_plan *plan)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    if (!within)
        return true;
    if (!mr_analyze_duration(analyzer, mr_analyze_expr(scope, within), "WITHIN", &plan->within_us))
        return false;
    if (plan->within_us <= 0)
        return mr_analyzer_fail(analyzer, within->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                                "WITHIN must be more than zero");
    return time_type(plan)->kind != MR_VOID ||
           mr_analyzer_fail(analyzer, within->where, NULL, "WITHIN needs rows in ascending order of a timestamp");
}

/* Whether the row to skip to is the first of every match. */
static bool skips_to_own_start(const mr_match_plan *plan)
{
    for (uint32_t from = 0; from < (plan->skip == MR_SKIP_TO_LAST ? plan->position_count : 1); from++)
        for (uint32_t i = 0; i < plan->positions[from].edge_count; i++)
            if ((plan->positions[plan->positions[from].edges[i].to].variable == plan->skip_variable) != (from == 0))
                return false;
    return true;
}

static bool bind_skip(mr_analyzer *analyzer, const mr_ast_match *ast, mr_match_plan *plan)
{
    plan->skip = ast->skip;
    if (!ast->skip_to.text)
        return true;
    int variable = find_variable(analyzer, plan, ast->skip_to);
    plan->skip_variable = (uint32_t)variable;
    if (variable < 0 || !skips_to_own_start(plan))
        return variable >= 0;
    mr_analyzer_fail(analyzer, ast->skip_to.where, NULL, "cannot skip to the row at which the match began");
    return mr_analyzer_hint(analyzer, "Write AFTER MATCH SKIP TO NEXT ROW, or name a later variable.");
}

static bool reads_added_column(const mr_match_plan *plan, const mr_expr *expr)
{
    for (uint32_t i = 0; i < expr->arg_count; i++)
        if (reads_added_column(plan, expr->args[i]))
            return true;
    return expr->kind == MR_EXPR_COLUMN && expr->index >= plan->input_count;
}

/* A condition that looks back is evaluated again when a match is emitted, and must then give the same answer. */
static bool check_repeatable(mr_analyzer *analyzer, const mr_expr *expr)
{
    if (!expr || !mr_expr_calls_any(expr, MR_FN_VOLATILE | MR_FN_CLOCK))
        return true;
    mr_analyzer_fail(analyzer, expr->where, "INVALID_NON_DETERMINISTIC_EXPRESSIONS",
                     "a condition that looks at other rows cannot use the clock or a random value");
    return mr_analyzer_hint(analyzer, "Compute that as a column, in a view that MATCH_RECOGNIZE reads.");
}

static bool bind_conditions(mr_scope *scope, const mr_ast_match *ast, mr_match_plan *plan)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    scope->clause = "DEFINE";
    for (uint32_t i = 0; i < ast->defined.count; i++) {
        mr_ast_name name = ast->defined.items[i];
        if ((scope->match->defining = find_variable(analyzer, plan, name)) < 0)
            return false;
        mr_match_variable *variable = &plan->variables[scope->match->defining];
        if (variable->condition)
            return mr_analyzer_fail(analyzer, name.where, NULL, "variable \"%s\" is defined twice", name.text);
        if (!(variable->condition = mr_analyze_condition(scope, ast->conditions.items[i])))
            return false;
        variable->looks_back = reads_added_column(plan, variable->condition);
        if (variable->looks_back && !check_repeatable(analyzer, variable->condition))
            return false;
    }
    for (const mr_match_column *column = plan->columns; column < plan->columns + plan->column_count; column++)
        if (column->in_define &&
            !(check_repeatable(analyzer, column->value) && check_repeatable(analyzer, column->call.call) &&
              check_repeatable(analyzer, column->call.filter)))
            return false;
    return true;
}

/* In a plain pattern, the row after a greedy variable must not fit it, and every row fits one that is not defined. */
static bool check_can_end(mr_analyzer *analyzer, const mr_ast_match *ast, const mr_match_plan *plan)
{
    const mr_ast_pattern *parts = ast->pattern.parts[0].parts;
    for (uint32_t i = 0; plan->is_plain && i < plan->variable_count; i++) {
        if (plan->variables[i].condition || !mr_ast_keeps_rows(&parts[i]))
            continue;
        const char *name = plan->variables[i].name;
        mr_analyzer_fail(analyzer, parts[i].where, NULL,
                         "this pattern can never match: %s is greedy and not defined, so it takes every row", name);
        return mr_analyzer_hint(analyzer,
                                "Add \"?\" after its quantifier to take as few rows as possible, or DEFINE %s.", name);
    }
    return true;
}

static bool bind_measures(mr_scope *scope, const mr_ast_match *ast, mr_match_plan *plan, mr_select_items *result)
{
    mr_analyzer *analyzer = scope->block->analyzer;
    scope->clause = "MEASURES";
    scope->match->defining = -1;
    for (uint32_t i = 0; i < ast->measures.count; i++) {
        mr_expr *measure = mr_analyze_expr(scope, ast->measures.items[i]);
        if (!measure)
            return false;
        MR_ARENA_PUSH(analyzer->binder.arena, plan->measures, plan->measure_count, measure);
        mr_select_items_add(analyzer, result, ast->measures.items[i]->aliases.items[0].text, measure);
    }
    return true;
}

static bool check_nothing_pending(const mr_block *block)
{
    if (block->pending_count == 0)
        return true;
    mr_analyzer_fail(block->analyzer, block->pending[0]->placeholder->where, "UNSUPPORTED_EXPR_FOR_OPERATOR",
                     "MATCH_RECOGNIZE cannot hold a subquery, a window, or a function in Python or Java");
    return mr_analyzer_hint(block->analyzer, "Compute that as a column, in a view that MATCH_RECOGNIZE reads.");
}

bool mr_analyze_match(mr_context context, const mr_ast_relation *relation, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    const mr_ast_match *ast = relation->match;
    mr_relation input;
    if (!mr_analyze_relation(context, relation->left, &input))
        return false;
    mr_match_plan *plan = MR_ARENA_NEW(analyzer->binder.arena, mr_match_plan);
    mr_match_scope match = { plan };
    mr_select_items result = { 0 };
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, input, NULL);
    if (!bind_keys(&scope, ast, plan, &result) || !mr_compile_pattern(analyzer, &ast->pattern, &match) ||
        !bind_within(&scope, ast->within, plan) || !bind_skip(analyzer, ast, plan) ||
        !begin_wide_row(analyzer, plan, input.node->schema, relation->where))
        return false;
    scope.match = &match;
    if (!bind_conditions(&scope, ast, plan) || !check_can_end(analyzer, ast, plan) ||
        !bind_measures(&scope, ast, plan, &result) || !check_nothing_pending(&block))
        return false;
    if (result.count == 0)
        return mr_analyzer_fail(analyzer, relation->where, NULL,
                                "MATCH_RECOGNIZE needs PARTITION BY or MEASURES, or its rows have no columns");
    mr_node *node =
        mr_add_node(analyzer, MR_NODE_MATCH, &input.node, 1, mr_select_items_type(analyzer, result), relation->where);
    if (node)
        node->match = plan;
    *out = mr_relation_of(analyzer, node, NULL);
    return node != NULL;
}
