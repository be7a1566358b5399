/* Names with values: the list after OPTIONS, and SET. */
#include "sql/parser/parser.h"

/* Tokens as they were written, up to one of `stops`: America/New_York, 30 seconds, -1. */
static mr_token parse_unquoted(mr_parser *parser, const char *stops, bool spaces, const char *what)
{
    mr_token joined = *mr_peek(parser, 0);
    mr_buf text = { .arena = parser->kept };
    for (const mr_token *token = mr_peek(parser, 0);
         token->kind != MR_TOKEN_END && token->kind != MR_TOKEN_STRING && !mr_token_among(token, stops) &&
         (spaces || !token->spaced || text.size == 0);
         token = mr_peek(parser, 0)) {
        if (token->spaced && text.size > 0)
            mr_buf_byte(&text, ' ');
        mr_buf_append(&text, token->text.data, token->text.size);
        joined.variable = joined.variable ? joined.variable : token->variable;
        mr_advance(parser);
    }
    if (text.size == 0)
        mr_parser_expected(parser, what);
    joined.text = (mr_bytes){ mr_buf_string(&text), text.size };
    joined.where = mr_span_since(parser, joined.where);
    return joined;
}

void mr_parser_add_option(mr_parser *parser, mr_ast_statement *statement, mr_ast_name name, mr_token value)
{
    if (strlen(value.text.data) != value.text.size)
        mr_parser_fail(parser, value.where, NULL, "the value of \"%s\" cannot hold a zero byte", name.text);
    if (statement->option_count == MR_COLUMNS_MAX)
        mr_parser_fail(parser, name.where, NULL, "a table cannot have more than %d options", MR_COLUMNS_MAX);
    mr_option option = { name.text, value.text.data, name.where, value.where, value.variable };
    MR_ARENA_PUSH(parser->kept, statement->options, statement->option_count, option);
}

/* One string, or else unquoted text. */
static mr_token parse_text(mr_parser *parser, const char *stops, bool spaces, const char *what)
{
    return mr_peek(parser, 0)->kind == MR_TOKEN_STRING ? *mr_advance(parser)
                                                       : parse_unquoted(parser, stops, spaces, what);
}

/* With no "=", two strings are a name and its value. After one, they are the parts of a long value. */
static void parse_option(mr_parser *parser, mr_ast_statement *statement, const char *stops, bool spaces)
{
    mr_token name = parse_text(parser, "=|,|)|;", false, "a name");
    mr_accept(parser, "=");
    mr_token value = mr_peek(parser, 0)->kind == MR_TOKEN_STRING ? mr_parser_string(parser)
                                                                 : parse_unquoted(parser, stops, spaces, "a value");
    mr_parser_add_option(parser, statement, (mr_ast_name){ name.text.data, name.where }, value);
}

void mr_parser_set(mr_parser *parser, mr_ast_statement *statement)
{
    statement->kind = MR_AST_SET;
    mr_span start = mr_peek(parser, 0)->where;
    if (mr_accept(parser, "TIME ZONE")) {
        mr_ast_name name = { "spark.sql.session.timeZone", mr_span_since(parser, start) };
        mr_parser_add_option(parser, statement, name, mr_parser_string(parser));
    } else {
        parse_option(parser, statement, ";|=", true);
    }
}

void mr_parser_options(mr_parser *parser, mr_ast_statement *statement)
{
    mr_expect(parser, "(");
    for (bool more = true; more && !mr_sees(parser, ")"); more = mr_accept(parser, ","))
        parse_option(parser, statement, "=|,|)|;", false);
    if (!mr_accept(parser, ")"))
        mr_parser_expected(parser, "\",\" or \")\"");
}
