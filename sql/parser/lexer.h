/* sql/parser/lexer.h: SQL text to tokens, with ${NAME} expanded and secrets hidden from messages. */
#pragma once

#include <strings.h>

#include "sql/sql.h"

enum {
    MR_SQL_BYTES_MAX = 4 << 20,
    MR_SQL_NESTING_MAX = 200, /* Of parentheses, calls, CASE and subqueries, as written. */
};

typedef enum {
    MR_TOKEN_END,
    MR_TOKEN_WORD,   /* A keyword or a name: no word is reserved everywhere. */
    MR_TOKEN_QUOTED, /* `name` */
    MR_TOKEN_STRING,
    MR_TOKEN_BINARY, /* X'…', still as digits. */
    MR_TOKEN_NUMBER,
    MR_TOKEN_SYMBOL,
} mr_token_kind;

typedef struct {
    mr_token_kind kind;
    bool spaced; /* White space or a comment comes before it. */
    mr_secrecy secret;
    uint32_t closing; /* For "(": the index of its ")", or 0. */
    mr_span where;
    mr_bytes text;        /* Without quotes or escapes, and terminated. */
    const char *variable; /* The first ${NAME} that went into it, or NULL. */
} mr_token;

typedef struct {
    mr_token *items; /* The last is END. */
    uint32_t count;
} mr_tokens;

/* The tokens go in `scratch` and their texts in `kept`. With no request, the text is not the user's file but a schema
 * from a string: nothing is expanded or hidden. */
MR_MUST_USE bool mr_lex(mr_bytes text, const mr_sql_request *request, mr_arena *scratch, mr_arena *kept, mr_tokens *out,
                        mr_error *err);

/* It is this word, in any letter case, or this symbol. */
static inline bool mr_token_is(const mr_token *token, const char *text)
{
    return (token->kind == MR_TOKEN_WORD || token->kind == MR_TOKEN_SYMBOL) && strcasecmp(token->text.data, text) == 0;
}

/* Appends the value of the ${reference}: NAME, NAME:-default or file:PATH. Returns the name, or NULL on failure.
 * With `lenient`, what has no value stands for itself. */
const char *mr_variable_expand(const mr_sql_request *request, mr_bytes reference, bool lenient, mr_span where,
                               mr_buf *out, mr_error *err);

bool mr_is_secret_variable(const char *name); /* As mr_variable_expand returns it. */

/* Tells the log which tokens are secrets. */
void mr_hide_secret_tokens(const mr_tokens *tokens);
void mr_hide_cipher_keys(const mr_tokens *tokens); /* Part of that. */
/* For a comment, or text whose quotes do not pair, so that its tokens mean nothing: hides each line of that part from a
 * secret's name on. */
void mr_hide_secret_lines(mr_bytes text, mr_span part);
