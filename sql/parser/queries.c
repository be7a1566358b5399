/* Queries: WITH, SELECT and its clauses, VALUES, set operations, ORDER BY and LIMIT. */
#include "sql/parser/parser.h"

static mr_ast_query *new_query(mr_parser *parser, mr_ast_query_kind kind)
{
    mr_ast_query *query = MR_ARENA_NEW(parser->scratch, mr_ast_query);
    query->kind = kind;
    query->where = mr_peek(parser, 0)->where;
    return query;
}

/* A column or a table may be called `values`. */
bool mr_parser_sees_values(const mr_parser *parser, uint32_t ahead)
{
    const mr_token *next = mr_peek(parser, ahead + 1), *after = mr_peek(parser, ahead + 2);
    if (!mr_token_is(mr_peek(parser, ahead), "VALUES") || next->kind == MR_TOKEN_END)
        return false;
    if (mr_token_is_name(next))
        return mr_token_among(next, "NULL|TRUE|FALSE|INTERVAL|CASE") || after->kind == MR_TOKEN_STRING ||
               (mr_token_is(after, "(") && !mr_token_among(next, "IN|WHERE|JOIN"));
    return next->kind != MR_TOKEN_SYMBOL || mr_token_among(next, "(|-");
}

/* ((SELECT 1) UNION (SELECT 2)) is a query, but ((SELECT 1) + 2) is not. */
bool mr_parser_sees_subquery(const mr_parser *parser, uint32_t ahead)
{
    if (!mr_token_is(mr_peek(parser, ahead), "("))
        return false;
    const mr_token *first = mr_peek(parser, ahead + 1);
    if (mr_token_is(first, "("))
        return first->closing &&
               (mr_token_among(&parser->tokens.items[first->closing + 1],
                               ")|UNION|INTERSECT|EXCEPT|MINUS|ORDER|LIMIT") ||
                mr_token_is(&parser->tokens.items[first->closing + 1], "|>")) &&
               mr_parser_sees_subquery(parser, ahead + 1);
    return mr_token_is(first, "SELECT") || mr_parser_sees_values(parser, ahead + 1) ||
           (mr_token_among(first, "WITH|TABLE") && mr_token_is_name(mr_peek(parser, ahead + 2))) ||
           (mr_token_is(first, "FROM") &&
            (mr_token_is_name(mr_peek(parser, ahead + 2)) || mr_token_is(mr_peek(parser, ahead + 2), "(")) &&
            !mr_token_among(mr_peek(parser, ahead + 2), "IS|IN|NOT|LIKE|BETWEEN|AND|OR|AS"));
}

mr_ast_query *mr_parser_subquery(mr_parser *parser)
{
    mr_expect(parser, "(");
    mr_ast_query *query = mr_parser_query(parser);
    mr_expect(parser, ")");
    return query;
}

mr_ast_query *mr_parser_values(mr_parser *parser)
{
    mr_ast_query *query = new_query(parser, MR_AST_VALUES);
    mr_expect(parser, "VALUES");
    query->rows = mr_parser_expressions(parser);
    return query;
}

/* One expression, or any number in parentheses. */
static mr_ast_exprs parse_grouping_list(mr_parser *parser)
{
    mr_ast_exprs list = { 0 };
    if (mr_accept(parser, "( )"))
        return list;
    bool parenthesized = mr_sees(parser, "(");
    mr_ast_expr *expr = mr_parser_expression(parser);
    if (parenthesized && expr->kind == MR_AST_STRUCT)
        return expr->args;
    mr_ast_add(parser, &list, expr);
    return list;
}

static mr_ast_grouping parse_grouping(mr_parser *parser)
{
    mr_ast_grouping grouping = { .kind = mr_accept(parser, "ROLLUP (")          ? MR_AST_ROLLUP
                                         : mr_accept(parser, "CUBE (")          ? MR_AST_CUBE
                                         : mr_accept(parser, "GROUPING SETS (") ? MR_AST_SETS
                                                                                : MR_AST_KEYS };
    if (grouping.kind == MR_AST_KEYS) {
        grouping.keys = parse_grouping_list(parser);
        return grouping;
    }
    mr_parser_descend(parser);
    do {
        mr_ast_grouping part = grouping.kind == MR_AST_SETS ? parse_grouping(parser)
                                                            : (mr_ast_grouping){ .keys = parse_grouping_list(parser) };
        MR_ARENA_PUSH(parser->scratch, grouping.parts, grouping.part_count, part);
    } while (mr_accept(parser, ","));
    mr_parser_ascend(parser);
    mr_expect(parser, ")");
    return grouping;
}

/* The older forms, after a plain list: WITH ROLLUP, WITH CUBE and GROUPING SETS (…). */
static void parse_grouping_suffix(mr_parser *parser, mr_ast_select *select)
{
    mr_ast_grouping whole = { .parts = select->groupings, .part_count = select->grouping_count };
    if (mr_accept(parser, "WITH ROLLUP")) {
        whole.kind = MR_AST_ROLLUP;
    } else if (mr_accept(parser, "WITH CUBE")) {
        whole.kind = MR_AST_CUBE;
    } else if (mr_sees(parser, "GROUPING SETS (")) {
        for (uint32_t i = 0; i < whole.part_count; i++)
            for (uint32_t k = 0; k < whole.parts[i].keys.count; k++)
                mr_ast_add(parser, &select->listed_keys, whole.parts[i].keys.items[k]);
        whole = parse_grouping(parser);
    } else {
        return;
    }
    select->groupings = mr_arena_copy(parser->scratch, &whole, sizeof whole);
    select->grouping_count = 1;
    select->grouping_sets = true;
}

static void parse_group_by(mr_parser *parser, mr_ast_select *select)
{
    do {
        mr_ast_grouping grouping = parse_grouping(parser);
        select->grouping_sets |= grouping.kind != MR_AST_KEYS;
        MR_ARENA_PUSH(parser->scratch, select->groupings, select->grouping_count, grouping);
    } while (mr_accept(parser, ","));
    if (!select->grouping_sets)
        parse_grouping_suffix(parser, select);
}

static void parse_named_windows(mr_parser *parser, mr_ast_select *select)
{
    if (!mr_accept(parser, "WINDOW"))
        return;
    do {
        mr_ast_name name = mr_parser_name(parser, "a name for the window");
        mr_expect(parser, "AS");
        mr_ast_window window = mr_parser_window(parser);
        window.name = name;
        MR_ARENA_PUSH(parser->scratch, select->windows, select->window_count, window);
    } while (mr_accept(parser, ","));
}

static void parse_distinct(mr_parser *parser, mr_ast_select *select)
{
    mr_span start = mr_peek(parser, 0)->where;
    if (mr_token_among(mr_peek(parser, 1), ",|FROM") || mr_accept(parser, "ALL") || !mr_accept(parser, "DISTINCT"))
        return;
    select->distinct = true;
    if (mr_accept(parser, "ON (")) {
        select->distinct_on = mr_parser_expressions(parser);
        mr_expect(parser, ")");
    }
    select->within_watermark = mr_accept(parser, "WITHIN WATERMARK");
    mr_token_kind next = mr_peek(parser, 1)->kind; /* With these, WITHIN cannot be a column. */
    if (!select->within_watermark && mr_sees(parser, "WITHIN") &&
        (mr_sees(parser, "WITHIN INTERVAL") || next == MR_TOKEN_NUMBER || next == MR_TOKEN_STRING)) {
        mr_advance(parser);
        select->cool_down = mr_sees(parser, "INTERVAL") ? mr_parser_literal(parser) : NULL;
        if (!select->cool_down)
            mr_parser_expected(parser, "an interval, such as INTERVAL 30 MINUTES");
    }
    select->distinct_at = mr_span_since(parser, start);
}

mr_ast_expr *mr_parser_table_argument(mr_parser *parser)
{
    mr_ast_expr *argument = mr_ast_new(parser, MR_AST_TABLE_ARGUMENT, mr_advance(parser)->where);
    if (mr_parser_sees_subquery(parser, 0)) {
        argument->query = mr_parser_subquery(parser);
    } else {
        mr_expect(parser, "(");
        argument->query = new_query(parser, MR_AST_SELECT);
        mr_ast_select *select = argument->query->select = MR_ARENA_NEW(parser->scratch, mr_ast_select);
        mr_ast_add(parser, &select->items, mr_ast_new(parser, MR_AST_STAR, argument->query->where));
        select->from = mr_parser_from(parser);
        mr_expect(parser, ")");
    }
    for (bool more = mr_accept(parser, "PARTITION BY"); more;
         more = !mr_token_is(mr_peek(parser, 1), "TABLE") && mr_accept(parser, ","))
        mr_ast_add(parser, &argument->args, mr_parser_expression(parser));
    if (argument->args.count == 1 && argument->args.items[0]->kind == MR_AST_STRUCT)
        argument->args = argument->args.items[0]->args;
    argument->where = mr_span_since(parser, argument->where);
    return argument;
}

void mr_parser_select_list(mr_parser *parser, mr_ast_select *select)
{
    parse_distinct(parser, select);
    select->items = mr_parser_named_expressions(parser);
}

static mr_ast_query *parse_select(mr_parser *parser)
{
    mr_ast_query *query = new_query(parser, MR_AST_SELECT);
    mr_ast_select *select = query->select = MR_ARENA_NEW(parser->scratch, mr_ast_select);
    if (mr_accept(parser, "TABLE")) {
        mr_ast_add(parser, &select->items, mr_ast_new(parser, MR_AST_STAR, query->where));
        select->from = mr_parser_table(parser);
        return query;
    }
    if (mr_accept(parser, "FROM")) {
        select->from = mr_parser_from(parser);
        if (mr_sees(parser, "INSERT"))
            mr_error_hint(mr_parser_fail(parser, query->where, "UNSUPPORTED_FEATURE", "FROM … INSERT is not supported"),
                          "Write an INSERT for each table. They share one read of the source.");
        if (!mr_sees(parser, "SELECT"))
            return mr_ast_select_all(parser, select->from);
    }
    mr_expect(parser, "SELECT");
    mr_parser_select_list(parser, select);
    if (!select->from && mr_accept(parser, "FROM"))
        select->from = mr_parser_from(parser);
    if (mr_accept(parser, "WHERE"))
        select->filter = mr_parser_expression(parser);
    mr_span start = mr_peek(parser, 0)->where;
    select->group_at = query->where;
    if (mr_accept(parser, "GROUP BY")) {
        parse_group_by(parser, select);
        select->group_at = mr_span_since(parser, start);
    }
    if (mr_accept(parser, "HAVING"))
        select->having = mr_parser_expression(parser);
    parse_named_windows(parser, select);
    if (mr_accept(parser, "QUALIFY"))
        select->qualify = mr_parser_expression(parser);
    return query;
}

static void add_operand(mr_parser *parser, mr_ast_query *query, mr_ast_query *operand)
{
    MR_ARENA_PUSH(parser->scratch, query->operands, query->operand_count, operand);
}

static mr_ast_query *parse_aliased_values(mr_parser *parser)
{
    mr_ast_relation *table = mr_ast_after(parser, MR_AST_DERIVED, NULL);
    table->query = mr_parser_values(parser);
    mr_parser_alias(parser, table);
    return table->alias.text ? mr_ast_select_all(parser, table) : table->query;
}

static mr_ast_query *parse_operand(mr_parser *parser)
{
    if (mr_sees(parser, "VALUES"))
        return parse_aliased_values(parser);
    if (!mr_sees(parser, "("))
        return parse_select(parser);
    mr_ast_query *query = new_query(parser, MR_AST_PARENTHESES);
    add_operand(parser, query, mr_parser_subquery(parser));
    return query;
}

/* A run of one operator makes one node, so that a long UNION ALL is not deep. The operator's word comes next. */
static mr_ast_query *parse_operation(mr_parser *parser, mr_ast_query_kind kind, mr_ast_query *left,
                                     mr_ast_query *(*operand_of)(mr_parser *))
{
    mr_ast_query *query = new_query(parser, kind);
    mr_advance(parser);
    query->all = !mr_accept(parser, "DISTINCT") && mr_accept(parser, "ALL");
    query->where = mr_span_since(parser, query->where);
    if (left->kind == kind && left->all == query->all)
        query = left;
    else
        add_operand(parser, query, left);
    add_operand(parser, query, operand_of(parser));
    return query;
}

static mr_ast_query *parse_intersections_of(mr_parser *parser, mr_ast_query *query)
{
    while (mr_sees(parser, "INTERSECT"))
        query = parse_operation(parser, MR_AST_INTERSECT, query, parse_operand);
    return query;
}

static mr_ast_query *parse_intersection(mr_parser *parser)
{
    return parse_intersections_of(parser, parse_operand(parser));
}

/* SORT BY and CLUSTER BY promise less than ORDER BY, and DISTRIBUTE BY nothing that can be seen. */
static void parse_order_and_limit(mr_parser *parser, mr_ast_query *query)
{
    if (mr_accept(parser, "DISTRIBUTE BY"))
        mr_parser_expressions(parser);
    mr_span start = mr_peek(parser, 0)->where;
    bool is_sorted = query->order.count > 0; /* By the step of a pipe before this one. */
    if (mr_accept(parser, "ORDER BY") || mr_accept(parser, "SORT BY") || mr_accept(parser, "CLUSTER BY"))
        query->order = mr_parser_order(parser);
    if (!is_sorted)
        query->order_at = mr_span_since(parser, start);
    if (query->select)
        parse_named_windows(parser, query->select);
    if (mr_accept(parser, "LIMIT") && !mr_accept(parser, "ALL"))
        query->limit = mr_parser_expression(parser);
    if (mr_accept(parser, "OFFSET"))
        query->offset = mr_parser_expression(parser);
    if (query->order.count == 0)
        query->order_at = mr_span_since(parser, start);
}

void mr_parser_with(mr_parser *parser, mr_ast_query *query)
{
    mr_parser_refuse(parser, "WITH RECURSIVE", "To count through a range, use range() or explode(sequence(…)).");
    if (!mr_accept(parser, "WITH"))
        return;
    do {
        mr_ast_view view = { .name = mr_parser_name(parser, "a name for the query") };
        if (mr_sees(parser, "(") && !mr_parser_sees_subquery(parser, 0))
            view.columns = mr_parser_names(parser);
        mr_accept(parser, "AS");
        view.query = mr_parser_subquery(parser);
        if (query->with_count == MR_COLUMNS_MAX)
            mr_parser_fail(parser, view.name.where, NULL, "WITH cannot name more than %d queries", MR_COLUMNS_MAX);
        MR_ARENA_PUSH(parser->scratch, query->with, query->with_count, view);
    } while (mr_accept(parser, ","));
}

/* Whatever may follow a query's first operand, or a step of a pipe. */
static mr_ast_query *parse_rest(mr_parser *parser, mr_ast_query *query)
{
    query = parse_intersections_of(parser, query);
    while (mr_sees(parser, "UNION") || mr_sees(parser, "EXCEPT") || mr_sees(parser, "MINUS"))
        query =
            parse_operation(parser, mr_sees(parser, "UNION") ? MR_AST_UNION : MR_AST_EXCEPT, query, parse_intersection);
    parse_order_and_limit(parser, query);
    return query;
}

mr_ast_query *mr_parser_query(mr_parser *parser)
{
    mr_parser_descend(parser);
    mr_ast_query head = { 0 };
    mr_parser_with(parser, &head);
    mr_ast_query *query = parse_rest(parser, parse_operand(parser));
    while (mr_accept(parser, "|>"))
        query = parse_rest(parser, mr_parser_pipe_step(parser, query));
    query->with = head.with;
    query->with_count = head.with_count;
    mr_parser_ascend(parser);
    return query;
}
