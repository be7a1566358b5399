/* Function calls, those with a syntax of their own, and OVER. */
#include "sql/parser/parser.h"

#define TIMESTAMP_UNITS "YEAR|QUARTER|MONTH|WEEK|DAY|DAYOFYEAR|HOUR|MINUTE|SECOND|MILLISECOND|MICROSECOND"

static mr_ast_bound parse_bound(mr_parser *parser)
{
    if (mr_accept(parser, "CURRENT ROW"))
        return (mr_ast_bound){ 0 };
    mr_ast_bound bound = { .direction = -1, .offset = mr_accept(parser, "UNBOUNDED") ? NULL : mr_parser_value(parser) };
    if (mr_accept(parser, "FOLLOWING"))
        bound.direction = 1;
    else if (!mr_accept(parser, "PRECEDING"))
        mr_parser_expected(parser, "PRECEDING or FOLLOWING");
    return bound;
}

mr_ast_window mr_parser_window(mr_parser *parser)
{
    mr_ast_window window = { .where = mr_peek(parser, 0)->where };
    if (!mr_accept(parser, "(")) {
        window.base = mr_parser_name(parser, "a window");
        return window;
    }
    if (mr_token_is_name(mr_peek(parser, 0)) && mr_token_among(mr_peek(parser, 1), ")|ORDER|ROWS|RANGE"))
        window.base = mr_parser_name(parser, "a window");
    if (mr_accept(parser, "PARTITION BY") || mr_accept(parser, "DISTRIBUTE BY"))
        window.partition = mr_parser_expressions(parser);
    if (mr_accept(parser, "ORDER BY") || mr_accept(parser, "SORT BY"))
        window.order = mr_parser_order(parser);
    window.range = mr_accept(parser, "RANGE");
    window.framed = window.range || mr_accept(parser, "ROWS");
    if (window.framed) {
        bool between = mr_accept(parser, "BETWEEN");
        window.from = parse_bound(parser);
        if (between) {
            mr_expect(parser, "AND");
            window.to = parse_bound(parser);
        }
    }
    mr_expect(parser, ")");
    window.where = mr_span_since(parser, window.where);
    return window;
}

static mr_ast_expr *parse_argument(mr_parser *parser)
{
    mr_ast_name parameter = { 0 };
    if (mr_token_is(mr_peek(parser, 1), "=>")) {
        parameter = mr_parser_name(parser, "a parameter name");
        mr_advance(parser);
    }
    if (mr_sees(parser, "TABLE") && mr_parser_phrase_length(parser, parser->at, "TABLE _ ,|)|PARTITION|WATERMARK") &&
        mr_peek(parser, 1)->kind == MR_TOKEN_WORD)
        mr_error_hint(mr_parser_fail(parser, mr_peek(parser, 1)->where, "PARSE_SYNTAX_ERROR",
                                     "a table argument needs parentheses"),
                      "Write TABLE(name).");
    mr_ast_expr *argument =
        mr_sees(parser, "TABLE (") ? mr_parser_table_argument(parser) : mr_parser_expression(parser);
    argument->parameter = parameter;
    return argument;
}

/* trim([BOTH | LEADING | TRAILING] [characters] FROM text) */
static void parse_trim(mr_parser *parser, mr_ast_expr *call)
{
    const char *side = NULL;
    if (!mr_token_among(mr_peek(parser, 1), ")|,") && !mr_accept(parser, "BOTH"))
        side = mr_accept(parser, "LEADING") ? "ltrim" : mr_accept(parser, "TRAILING") ? "rtrim" : NULL;
    mr_ast_expr *characters = mr_sees(parser, "FROM") ? NULL : mr_parser_expression(parser);
    if (!mr_accept(parser, "FROM")) {
        if (side)
            mr_parser_expected(parser, "FROM");
        mr_ast_add(parser, &call->args, characters);
        return;
    }
    call->name = side ? side : characters ? "btrim" : "trim";
    if (characters && side)
        mr_ast_add(parser, &call->args, characters);
    mr_ast_add(parser, &call->args, mr_parser_expression(parser));
    if (characters && !side)
        mr_ast_add(parser, &call->args, characters);
}

static void add_word_as_string(mr_parser *parser, mr_ast_expr *call)
{
    const mr_token *word = mr_advance(parser);
    mr_ast_add(parser, &call->args, mr_ast_string(parser, word->text.data, word->where));
}

static void add_argument_after(mr_parser *parser, mr_ast_expr *call, const char *word)
{
    if (mr_accept(parser, word))
        mr_ast_add(parser, &call->args, mr_parser_value(parser));
}

/* Reads the first argument, and any more that keywords set apart. */
static void parse_first_arguments(mr_parser *parser, const mr_token *name, mr_ast_expr *call)
{
    bool adds = mr_token_among(name, "timestampadd|dateadd|date_add");
    if (mr_token_is(name, "trim")) {
        parse_trim(parser, call);
    } else if (mr_token_is(name, "extract") && mr_token_is(mr_peek(parser, 1), "FROM")) {
        add_word_as_string(parser, call);
        add_argument_after(parser, call, "FROM");
    } else if (mr_token_is(name, "position")) {
        mr_ast_add(parser, &call->args, mr_parser_value(parser));
        add_argument_after(parser, call, "IN");
    } else if ((adds || mr_token_among(name, "timestampdiff|datediff|date_diff|timediff")) &&
               mr_token_among(mr_peek(parser, 0), TIMESTAMP_UNITS) && mr_token_is(mr_peek(parser, 1), ",")) {
        add_word_as_string(parser, call);
        add_argument_after(parser, call, ",");
        if (mr_sees(parser, ",")) {
            call->name = adds ? "timestampadd" : "timestampdiff";
        } else { /* date_add(day, 1) names a column. */
            mr_ast_expr *column = call->args.items[0];
            column->kind = MR_AST_NAME;
            MR_ARENA_PUSH(parser->scratch, column->names.items, column->names.count,
                          (mr_ast_name){ column->text.data, column->where });
        }
    } else {
        mr_ast_add(parser, &call->args, parse_argument(parser));
        if (mr_token_among(name, "substring|substr|overlay")) {
            add_argument_after(parser, call, "PLACING");
            add_argument_after(parser, call, "FROM");
            add_argument_after(parser, call, "FOR");
        }
    }
}

static void parse_null_treatment(mr_parser *parser, mr_ast_call *call)
{
    if (!mr_accept(parser, "RESPECT NULLS") && mr_accept(parser, "IGNORE NULLS"))
        call->ignore_nulls = true;
}

static void parse_suffixes(mr_parser *parser, mr_ast_call *call)
{
    if (mr_accept(parser, "WITHIN GROUP")) {
        mr_expect(parser, "(");
        mr_expect(parser, "ORDER BY");
        call->within_group = mr_parser_order(parser);
        mr_expect(parser, ")");
    }
    if (mr_accept(parser, "FILTER (")) {
        mr_expect(parser, "WHERE");
        call->filter = mr_parser_expression(parser);
        mr_expect(parser, ")");
    }
    parse_null_treatment(parser, call);
    if (mr_accept(parser, "OVER")) {
        call->over = MR_ARENA_NEW(parser->scratch, mr_ast_window);
        *call->over = mr_parser_window(parser);
    }
}

static void parse_function(mr_parser *parser, const mr_token *name, mr_ast_expr *expr)
{
    expr->call = MR_ARENA_NEW(parser->scratch, mr_ast_call);
    expr->call->name_at = name->where;
    if (!mr_token_among(mr_peek(parser, 1), ")|,") && !mr_accept(parser, "ALL"))
        expr->call->distinct = mr_accept(parser, "DISTINCT");
    if (!mr_sees(parser, ")")) {
        parse_first_arguments(parser, name, expr);
        while (mr_accept(parser, ","))
            mr_ast_add(parser, &expr->args, parse_argument(parser));
        parse_null_treatment(parser, expr->call);
    }
    mr_expect(parser, ")");
    parse_suffixes(parser, expr->call);
    if (mr_token_among(name, "TRANSFORM|MAP|REDUCE") && mr_sees(parser, "USING") &&
        mr_peek(parser, 1)->kind == MR_TOKEN_STRING)
        mr_parser_fail(parser, name->where, "UNSUPPORTED_FEATURE", "TRANSFORM … USING a script is not supported");
    if (mr_token_is(name, "IDENTIFIER") && mr_sees(parser, "(") && !mr_parser_sees_subquery(parser, 0))
        mr_parser_fail(parser, name->where, "UNSUPPORTED_FEATURE",
                       "IDENTIFIER of anything but strings is not supported for a function");
}

mr_ast_expr *mr_parser_call(mr_parser *parser)
{
    const mr_token *name = mr_peek(parser, 0);
    mr_ast_expr *expr = mr_ast_new(parser, MR_AST_CALL, name->where);
    expr->name = mr_parser_name(parser, "a function").text;
    mr_expect(parser, "(");
    if (mr_token_among(name, "CAST|TRY_CAST")) {
        expr->kind = MR_AST_CAST;
        expr->flag = mr_token_is(name, "TRY_CAST");
        mr_ast_add(parser, &expr->args, mr_parser_expression(parser));
        mr_expect(parser, "AS");
        expr->type = mr_parser_type(parser);
        mr_expect(parser, ")");
    } else if (mr_token_is(name, "STRUCT")) {
        expr->kind = MR_AST_STRUCT;
        for (bool more = !mr_sees(parser, ")"); more; more = mr_accept(parser, ","))
            mr_ast_add(parser, &expr->args, mr_parser_named_expression(parser));
        mr_expect(parser, ")");
    } else {
        parse_function(parser, name, expr);
    }
    expr->where = mr_span_since(parser, name->where);
    return expr;
}
