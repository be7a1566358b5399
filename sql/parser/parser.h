/* sql/parser/parser.h: what the parts of the recursive-descent parser share.
 * The first error moves the parser to the end of the text for good. So no caller checks for failure: every loop stops
 * by itself, and every function still returns a node, which is then thrown away.
 * A `phrase` is words and symbols with single spaces between; `choices` are single words with "|" between. */
#pragma once

#include "sql/parser/ast.h"
#include "sql/parser/lexer.h"

enum { MR_PARSER_TRIED_MAX = 96 };

typedef struct {
    mr_arena *scratch, *kept;
    mr_tokens tokens;
    uint32_t at, depth, type_depth;
    bool failed;
    mr_error *err;
    mr_error later_error;
    /* The phrases that were looked for at this token and the one before: what a typo may have meant. */
    struct {
        uint32_t at, count;
        const char *phrases[MR_PARSER_TRIED_MAX];
    } tried[2];
} mr_parser;

static inline mr_token *mr_peek(const mr_parser *parser, uint32_t ahead)
{
    return &parser->tokens.items[MR_MIN(parser->at + ahead, parser->tokens.count - 1)];
}

static inline bool mr_token_is_name(const mr_token *token)
{
    return token->kind == MR_TOKEN_WORD || token->kind == MR_TOKEN_QUOTED;
}

bool mr_token_among(const mr_token *token, const char *choices);
mr_token *mr_advance(mr_parser *parser); /* Returns the token that it passed. */
bool mr_sees(mr_parser *parser, const char *phrase);
bool mr_accept(mr_parser *parser, const char *phrase);
void mr_expect(mr_parser *parser, const char *phrase);
mr_span mr_span_since(const mr_parser *parser, mr_span start); /* To the end of the last token passed. */

/* Stops the parser, and returns the error to add a hint to. */
mr_error *mr_parser_fail(mr_parser *parser, mr_span where, const char *code, const char *format, ...) MR_PRINTF(4, 5);
void mr_parser_expected(mr_parser *parser, const char *what);
void mr_parser_refuse(mr_parser *parser, const char *phrase, const char *hint); /* If it comes next. */

/* After an error in the statement that begins at this token: if Flink's or ksqlDB's syntax caused it, says so instead.
 */
void mr_parser_explain_dialect(const mr_parser *parser, uint32_t statement);
void mr_parser_explain_unsupported(const mr_parser *parser, uint32_t statement); /* The same for Spark's. */
/* The number of tokens from `at` that make up the phrase, or 0. Each of its words is `choices`, or "_" for any. */
uint32_t mr_parser_phrase_length(const mr_parser *parser, uint32_t at, const char *phrase);

MR_MUST_USE bool mr_parser_expand_identifiers(mr_parser *parser); /* Before parsing. */

/* Around anything that recurses. */
void mr_parser_descend(mr_parser *parser);
void mr_parser_ascend(mr_parser *parser);

mr_ast_name mr_parser_name(mr_parser *parser, const char *what);
mr_ast_name mr_parser_dotted_name(mr_parser *parser, const char *what); /* a.b.c, as one text. */
mr_ast_names mr_parser_names(mr_parser *parser);                        /* (a, b) */
mr_token mr_parser_string(mr_parser *parser);                           /* Neighbouring strings are joined. */
void mr_parser_skip_comment(mr_parser *parser);                         /* COMMENT '…', if it is there. */

const mr_type *mr_parser_type(mr_parser *parser);
const mr_type *mr_parser_interval_range(mr_parser *parser);        /* DAY, or DAY TO SECOND. */
void mr_parser_column(mr_parser *parser, mr_ast_columns *columns); /* Appends `name type NOT NULL …`. */

mr_ast_expr *mr_ast_new(mr_parser *parser, mr_ast_kind kind, mr_span start);
void mr_ast_add(mr_parser *parser, mr_ast_exprs *list, mr_ast_expr *expr);
mr_ast_expr *mr_ast_operator(mr_parser *parser, const char *name, mr_span start, mr_ast_expr *first,
                             mr_ast_expr *second); /* `second` may be NULL. */
mr_ast_expr *mr_ast_string(mr_parser *parser, const char *text, mr_span start);

mr_ast_expr *mr_parser_expression(mr_parser *parser);
mr_ast_expr *mr_parser_value(mr_parser *parser);            /* An expression with no AND, OR, NOT, IN or IS on top. */
mr_ast_expr *mr_parser_named_expression(mr_parser *parser); /* With its aliases. */
mr_ast_exprs mr_parser_expressions(mr_parser *parser);
mr_ast_exprs mr_parser_named_expressions(mr_parser *parser);
mr_ast_expr *mr_parser_primary(mr_parser *parser);
mr_ast_expr *mr_parser_literal(mr_parser *parser); /* NULL if none comes next. */
mr_ast_expr *mr_parser_call(mr_parser *parser);
mr_ast_order mr_parser_order(mr_parser *parser);
mr_ast_window mr_parser_window(mr_parser *parser);

bool mr_parser_sees_subquery(const mr_parser *parser, uint32_t ahead); /* A "(" that opens a query. */
mr_ast_query *mr_parser_subquery(mr_parser *parser);                   /* With its parentheses. */
mr_ast_query *mr_parser_query(mr_parser *parser);
void mr_parser_with(mr_parser *parser, mr_ast_query *query);
bool mr_parser_sees_values(const mr_parser *parser, uint32_t ahead);
mr_ast_query *mr_parser_values(mr_parser *parser);
mr_ast_relation *mr_parser_from(mr_parser *parser);
mr_ast_relation *mr_parser_table(mr_parser *parser);
mr_ast_match *mr_parser_match(mr_parser *parser);         /* MATCH_RECOGNIZE (…) */
mr_ast_expr *mr_parser_table_argument(mr_parser *parser); /* TABLE(…) PARTITION BY … */

mr_ast_query *mr_ast_select_all(mr_parser *parser, mr_ast_relation *from);
mr_ast_relation *mr_ast_after(mr_parser *parser, mr_ast_relation_kind kind, mr_ast_relation *input);
mr_ast_query *mr_parser_pipe_step(mr_parser *parser, mr_ast_query *query); /* After |>. */
void mr_parser_select_list(mr_parser *parser, mr_ast_select *select);      /* After SELECT, with any DISTINCT. */
void mr_parser_alias(mr_parser *parser, mr_ast_relation *relation);        /* If it is there. */
/* Each of these returns `input` unless its clause comes next. */
mr_ast_relation *mr_parser_join(mr_parser *parser, mr_ast_relation *input);
mr_ast_relation *mr_parser_pivot(mr_parser *parser, mr_ast_relation *input); /* Or UNPIVOT. */
mr_ast_relation *mr_parser_sample(mr_parser *parser, mr_ast_relation *input);

void mr_parser_options(mr_parser *parser, mr_ast_statement *statement); /* The list after OPTIONS. */
void mr_parser_set(mr_parser *parser, mr_ast_statement *statement);     /* After SET. */
void mr_parser_add_option(mr_parser *parser, mr_ast_statement *statement, mr_ast_name name, mr_token value);

void mr_parser_function(mr_parser *parser, mr_ast_statement *function);

#define MR_COLLATE_HINT "Strings compare by their bytes. Use lower() to ignore letter case."

/* Words that start a clause of a query, and so are no alias unless AS comes first. */
#define MR_CLAUSE_WORDS                                                                                                \
    "FROM|WHERE|GROUP|HAVING|WINDOW|QUALIFY|ORDER|SORT|CLUSTER|DISTRIBUTE|LIMIT|OFFSET|UNION|INTERSECT|EXCEPT|MINUS|"  \
    "LATERAL|SELECT|INSERT|CREATE"
