/* MATCH_RECOGNIZE. */
#include <stdlib.h>

#include "sql/parser/parser.h"

static mr_ast_pattern parse_alternatives(mr_parser *parser);

static uint32_t parse_count(mr_parser *parser)
{
    const mr_token *token = mr_peek(parser, 0);
    if (token->kind != MR_TOKEN_NUMBER || strspn(token->text.data, "0123456789") != token->text.size)
        mr_parser_expected(parser, "a number of rows");
    unsigned long count = strtoul(mr_advance(parser)->text.data, NULL, 10);
    return (uint32_t)MR_MIN(count, MR_AST_UNBOUNDED - 1);
}

/* {n}, {n,}, {n,m} or {,m}, after its "{". */
static void parse_range(mr_parser *parser, mr_ast_pattern *pattern)
{
    pattern->min = pattern->max = mr_sees(parser, ",") ? 0 : parse_count(parser);
    if (mr_accept(parser, ","))
        pattern->max = mr_sees(parser, "}") ? MR_AST_UNBOUNDED : parse_count(parser);
    mr_expect(parser, "}");
    if (pattern->max == 0 || pattern->max < pattern->min)
        mr_parser_fail(parser, mr_span_since(parser, pattern->where), "PARSE_SYNTAX_ERROR",
                       "a quantifier's upper bound must be at least 1, and at least its lower bound");
}

static void parse_quantifier(mr_parser *parser, mr_ast_pattern *pattern)
{
    if (mr_token_among(mr_peek(parser, 0), "*|+|?")) {
        const mr_token *sign = mr_advance(parser);
        pattern->min = mr_token_is(sign, "+");
        pattern->max = mr_token_is(sign, "?") ? 1 : MR_AST_UNBOUNDED;
    } else if (!mr_sees(parser, "{ -") && mr_accept(parser, "{")) {
        parse_range(parser, pattern);
    } else {
        return;
    }
    pattern->reluctant = mr_accept(parser, "?");
}

static mr_ast_pattern parse_factor(mr_parser *parser)
{
    mr_span start = mr_peek(parser, 0)->where;
    mr_ast_pattern pattern = { .kind = MR_AST_VARIABLE, .min = 1, .max = 1 };
    if (mr_sees(parser, "PERMUTE ("))
        mr_parser_refuse(parser, "PERMUTE", "List the orders as alternatives: (A B | B A).");
    mr_parser_refuse(parser, "{ -", "Leave the braces out. With ONE ROW PER MATCH they would change nothing.");
    mr_parser_refuse(parser, "^", "To match only a partition's first row, test PREV(ts) IS NULL.");
    if (mr_accept(parser, "(")) {
        pattern = parse_alternatives(parser);
        mr_expect(parser, ")");
    } else {
        pattern.name = mr_parser_name(parser, "a pattern variable");
    }
    pattern.where = start;
    parse_quantifier(parser, &pattern);
    pattern.where = mr_span_since(parser, start);
    return pattern;
}

static mr_ast_pattern parse_sequence(mr_parser *parser)
{
    mr_ast_pattern sequence = { .kind = MR_AST_SEQUENCE, .min = 1, .max = 1 };
    do
        MR_ARENA_PUSH(parser->scratch, sequence.parts, sequence.part_count, parse_factor(parser));
    while (mr_token_is_name(mr_peek(parser, 0)) || mr_token_among(mr_peek(parser, 0), "(|{"));
    return sequence;
}

static mr_ast_pattern parse_alternatives(mr_parser *parser)
{
    mr_ast_pattern choice = { .kind = MR_AST_ALTERNATIVES, .where = mr_peek(parser, 0)->where, .min = 1, .max = 1 };
    mr_parser_descend(parser);
    do
        MR_ARENA_PUSH(parser->scratch, choice.parts, choice.part_count, parse_sequence(parser));
    while (mr_accept(parser, "|"));
    mr_parser_ascend(parser);
    choice.where = mr_span_since(parser, choice.where);
    return choice;
}

static void parse_measures(mr_parser *parser, mr_ast_match *match)
{
    do {
        /* With one row for each match, both words mean the same. */
        if (mr_token_among(mr_peek(parser, 0), "FINAL|RUNNING") && mr_token_is_name(mr_peek(parser, 1)) &&
            mr_token_is(mr_peek(parser, 2), "("))
            mr_advance(parser);
        mr_ast_expr *measure = mr_parser_expression(parser);
        if (!mr_accept(parser, "AS") && (mr_sees(parser, "PATTERN (") || mr_sees(parser, "ONE ROW") ||
                                         mr_sees(parser, "AFTER MATCH") || mr_sees(parser, ",")))
            mr_parser_expected(parser, "AS and a name for the measure");
        measure->aliases = (mr_ast_names){ 0 };
        MR_ARENA_PUSH(parser->scratch, measure->aliases.items, measure->aliases.count,
                      mr_parser_name(parser, "a name for the measure"));
        mr_ast_add(parser, &match->measures, measure);
    } while (mr_accept(parser, ","));
}

static void parse_skip(mr_parser *parser, mr_ast_match *match)
{
    mr_expect(parser, "SKIP");
    if (mr_accept(parser, "PAST LAST ROW")) {
        match->skip = MR_SKIP_PAST_LAST_ROW;
    } else if (mr_accept(parser, "TO NEXT ROW")) {
        match->skip = MR_SKIP_TO_NEXT_ROW;
    } else if (mr_accept(parser, "TO")) {
        match->skip = mr_accept(parser, "FIRST") ? MR_SKIP_TO_FIRST : MR_SKIP_TO_LAST;
        if (match->skip == MR_SKIP_TO_LAST)
            mr_accept(parser, "LAST");
        match->skip_to = mr_parser_name(parser, "a pattern variable");
    } else {
        mr_parser_expected(parser, "PAST LAST ROW, TO NEXT ROW, TO FIRST or TO LAST");
    }
}

static void parse_definitions(mr_parser *parser, mr_ast_match *match)
{
    do {
        mr_ast_name name = mr_parser_name(parser, "a pattern variable");
        MR_ARENA_PUSH(parser->scratch, match->defined.items, match->defined.count, name);
        mr_expect(parser, "AS");
        mr_ast_add(parser, &match->conditions, mr_parser_expression(parser));
    } while (mr_accept(parser, ","));
}

mr_ast_match *mr_parser_match(mr_parser *parser)
{
    mr_ast_match *match = MR_ARENA_NEW(parser->scratch, mr_ast_match);
    mr_expect(parser, "MATCH_RECOGNIZE (");
    if (mr_accept(parser, "PARTITION BY"))
        match->partition = mr_parser_expressions(parser);
    mr_expect(parser, "ORDER BY");
    match->order = mr_parser_order(parser);
    if (mr_accept(parser, "MEASURES"))
        parse_measures(parser, match);
    mr_parser_refuse(parser, "ALL ROWS PER MATCH",
                     "Gather the rows with collect_list(struct(…)) in MEASURES, and explode that.");
    mr_accept(parser, "ONE ROW PER MATCH");
    if (mr_accept(parser, "AFTER MATCH"))
        parse_skip(parser, match);
    mr_expect(parser, "PATTERN");
    mr_expect(parser, "(");
    match->pattern = parse_alternatives(parser);
    mr_expect(parser, ")");
    if (mr_accept(parser, "WITHIN")) {
        match->within = mr_sees(parser, "INTERVAL") ? mr_parser_literal(parser) : NULL;
        if (!match->within)
            mr_parser_expected(parser, "an interval, such as INTERVAL 5 MINUTES");
    }
    mr_parser_refuse(parser, "SUBSET", "Test the variable instead: sum(x) FILTER (WHERE CLASSIFIER() IN ('A', 'B')).");
    if (mr_accept(parser, "DEFINE"))
        parse_definitions(parser, match);
    if (mr_sees(parser, "WITHIN"))
        mr_error_hint(mr_parser_fail(parser, mr_peek(parser, 0)->where, "PARSE_SYNTAX_ERROR", "WITHIN is out of place"),
                      "Write it once, between PATTERN (…) and DEFINE.");
    mr_expect(parser, ")");
    return match;
}
