/* The |> syntax. Each step gives a whole query, mostly SELECT * FROM a relation that holds the steps before it. The
 * next step takes that relation back out, so that the names of its tables stay in force:
 *
 *   FROM t |> EXTEND x + 1 AS y |> WHERE t.k > 0 |> SELECT y      SELECT y FROM (t EXTEND x + 1 AS y) WHERE t.k > 0 */
#include "sql/parser/parser.h"

mr_ast_relation *mr_ast_after(mr_parser *parser, mr_ast_relation_kind kind, mr_ast_relation *input)
{
    mr_ast_relation relation = { .kind = kind, .where = mr_peek(parser, 0)->where, .left = input };
    return mr_arena_copy(parser->scratch, &relation, sizeof relation);
}

mr_ast_query *mr_ast_select_all(mr_parser *parser, mr_ast_relation *from)
{
    mr_ast_query *query = MR_ARENA_NEW(parser->scratch, mr_ast_query);
    *query = (mr_ast_query){ MR_AST_SELECT, from->where, .select = MR_ARENA_NEW(parser->scratch, mr_ast_select) };
    query->select->from = from;
    query->select->group_at = from->where;
    mr_ast_expr star = { .kind = MR_AST_STAR, .where = from->where };
    mr_ast_add(parser, &query->select->items, mr_arena_copy(parser->scratch, &star, sizeof star));
    return query;
}

static bool selects_all(const mr_ast_query *query)
{
    const mr_ast_select *select = query->select;
    if (!select || !select->from || select->items.count != 1 || select->distinct || select->grouping_count ||
        select->having || select->qualify || select->window_count)
        return false;
    const mr_ast_expr *item = select->items.items[0];
    return item->kind == MR_AST_STAR && !item->names.count && !item->args.count && !item->aliases.count;
}

static bool is_ordered(const mr_ast_query *query)
{
    return query->order.count || query->limit || query->offset;
}

static mr_ast_relation *as_relation(mr_parser *parser, mr_ast_query *query)
{
    bool is_open = selects_all(query);
    if (is_open && !query->select->filter && !is_ordered(query))
        return query->select->from;
    mr_ast_relation *relation =
        mr_ast_after(parser, is_open ? MR_AST_ROWS : MR_AST_DERIVED, is_open ? query->select->from : NULL);
    relation->query = query;
    return relation;
}

/* The same rows, as a SELECT * that has at most a WHERE. */
static mr_ast_query *reopen(mr_parser *parser, mr_ast_query *query)
{
    return selects_all(query) && !is_ordered(query) ? query : mr_ast_select_all(parser, as_relation(parser, query));
}

static mr_ast_query *parse_where(mr_parser *parser, mr_ast_query *query)
{
    mr_ast_expr **filter = &query->select->filter, *condition = mr_parser_expression(parser);
    *filter = *filter ? mr_ast_operator(parser, "and", condition->where, *filter, condition) : condition;
    return query;
}

/* The keys are the first columns of the result. GROUP BY refers to each by its position, except that a call is repeated
 * there, because window() must be. */
static mr_ast_query *parse_aggregate(mr_parser *parser, mr_ast_query *query)
{
    mr_ast_select *select = query->select;
    mr_ast_exprs aggregates = mr_sees(parser, "GROUP BY") ? (mr_ast_exprs){ 0 } : mr_parser_named_expressions(parser);
    select->step = MR_AST_AGGREGATE_STEP;
    select->items = (mr_ast_exprs){ 0 };
    select->group_at = mr_peek(parser, 0)->where;
    for (bool more = mr_accept(parser, "GROUP BY"); more; more = mr_accept(parser, ",")) {
        if (mr_sees(parser, "ROLLUP (") || mr_sees(parser, "CUBE (") || mr_sees(parser, "GROUPING SETS ("))
            mr_parser_fail(parser, mr_peek(parser, 0)->where,
                           "UNSUPPORTED_FEATURE.PIPE_OPERATOR_AGGREGATE_UNSUPPORTED_CASE",
                           "grouping sets are not supported in |> AGGREGATE");
        mr_ast_expr *key = mr_parser_named_expression(parser),
                    *position = mr_ast_new(parser, MR_AST_NUMBER, key->where);
        mr_ast_add(parser, &select->items, key);
        position->text = mr_bytes_of(mr_arena_format(parser->kept, "%" PRIu32, select->items.count));
        mr_ast_grouping grouping = { 0 };
        mr_ast_add(parser, &grouping.keys, key->kind == MR_AST_CALL && key->call ? key : position);
        MR_ARENA_PUSH(parser->scratch, select->groupings, select->grouping_count, grouping);
    }
    for (uint32_t i = 0; i < aggregates.count; i++)
        mr_ast_add(parser, &select->items, aggregates.items[i]);
    return query;
}

static mr_ast_exprs parse_assignments(mr_parser *parser)
{
    mr_ast_exprs values = { 0 };
    do {
        mr_ast_name name = mr_parser_name(parser, "a column");
        mr_expect(parser, "=");
        mr_ast_expr *value = mr_parser_expression(parser);
        value->aliases = (mr_ast_names){ mr_arena_copy(parser->scratch, &name, sizeof name), 1 };
        mr_ast_add(parser, &values, value);
    } while (mr_accept(parser, ","));
    return values;
}

static mr_ast_relation *parse_column_step(mr_parser *parser, mr_ast_relation *input)
{
    mr_ast_relation *step = mr_ast_after(parser, MR_AST_EXTEND, input);
    step->query = mr_ast_select_all(parser, input);
    if (mr_accept(parser, "EXTEND")) {
        step->query->select->items = mr_parser_named_expressions(parser);
    } else if (mr_accept(parser, "SET")) {
        step->kind = MR_AST_ASSIGN;
        step->query->select->items = parse_assignments(parser);
    } else if (mr_accept(parser, "DROP")) {
        step->kind = MR_AST_DROP;
        do
            MR_ARENA_PUSH(parser->scratch, step->using_columns.items, step->using_columns.count,
                          mr_parser_name(parser, "a column"));
        while (mr_accept(parser, ","));
    } else if (mr_accept(parser, "AS")) {
        step->kind = MR_AST_NESTED;
        step->alias = mr_parser_name(parser, "an alias");
    } else {
        mr_parser_expected(parser, "a step, such as SELECT, WHERE, EXTEND, AGGREGATE or JOIN");
    }
    return step;
}

mr_ast_query *mr_parser_pipe_step(mr_parser *parser, mr_ast_query *query)
{
    const mr_token *word = mr_peek(parser, 0);
    /* The caller reads these, as it does after any query. */
    if (mr_token_among(word, "UNION|INTERSECT|EXCEPT|MINUS"))
        return mr_ast_select_all(parser, as_relation(parser, query));
    if (mr_token_among(word, "LIMIT|OFFSET") && !query->limit && !query->offset)
        return query;
    if (mr_token_among(word, "ORDER|SORT|CLUSTER|DISTRIBUTE|LIMIT|OFFSET"))
        return reopen(parser, query);
    if (mr_accept(parser, "WHERE"))
        return parse_where(parser, reopen(parser, query));
    if (mr_accept(parser, "AGGREGATE"))
        return parse_aggregate(parser, reopen(parser, query));
    if (mr_accept(parser, "SELECT")) {
        query = reopen(parser, query);
        query->select->step = MR_AST_SELECT_STEP;
        mr_parser_select_list(parser, query->select);
        return query;
    }
    mr_ast_relation *input = as_relation(parser, query), *step = mr_parser_join(parser, input);
    step = step == input ? mr_parser_pivot(parser, input) : step;
    step = step == input ? mr_parser_sample(parser, input) : step;
    return mr_ast_select_all(parser, step == input ? parse_column_step(parser, input) : step);
}
