/* Finds the secrets in SQL text by the names that they are given. It works on tokens, so it needs no valid SQL. */
#include <fnmatch.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "sql/parser/lexer.h"

enum { URL_VALUE_BYTES_MIN = 8 };

static const char *const secret_words[] = {
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "jaas",
    "connectionstring",
    "key.pem",
    "keystore.key",
    "credential",
    "authorization",
    "apikey",
    "api.key",
    "api-key",
    "api_key",
    "accesskey",
    "access.key",
    "account.key",
    "privatekey",
    "user.info",
    "oauthbearer.config",
    "userinfo",
    "access_key",
    "account_key",
    "private_key",
    "connection_string",
    "cookie",
};

/* Such an option says where a secret is, or how it is used. */
static const char *const public_endings[] = { ".url", ".location", ".path", ".class", ".source", ".provider" };

/* The length of the secret word that the text starts with, or 0. */
static size_t secret_word_at(const char *text, size_t size)
{
    for (size_t i = 0; i < MR_COUNT(secret_words); i++) {
        size_t length = strlen(secret_words[i]);
        if (length <= size && strncasecmp(text, secret_words[i], length) == 0)
            return length;
    }
    return 0;
}

static bool is_secret_name(mr_bytes name)
{
    for (size_t i = 0; i < MR_COUNT(public_endings); i++) {
        size_t length = strlen(public_endings[i]);
        if (length <= name.size && strncasecmp(name.data + name.size - length, public_endings[i], length) == 0)
            return false;
    }
    for (size_t i = 0; i < name.size; i++)
        if (secret_word_at(name.data + i, name.size - i))
            return true;
    return false;
}

/* In the names of columns and options these words are common, and mean other things. */
bool mr_is_secret_variable(const char *name)
{
    static const char *const patterns[] = { "file:*", "?(*[_.-])@(salt|pepper|pass|pwd|pin)?([_.-]*)",
                                            "*@(aes|hmac|encryption|signing|master|license)?([_.-])key*" };
    for (size_t i = 0; i < MR_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD | FNM_EXTMATCH) == 0)
            return true;
    return is_secret_name(mr_bytes_of(name));
}

static void hide(const mr_token *token, bool text_too)
{
    mr_log_hide_span(token->where);
    if (text_too)
        mr_log_hide_text(token->text);
}

/* Messages quote a URL whole, or one of its parameters. A short value such as "true" says nothing by itself. */
static void hide_query(mr_bytes query)
{
    mr_log_hide_text(query);
    for (const char *at = query.data, *end; at < query.data + query.size; at = end + 1) {
        end = at + strcspn(at, "&;#");
        const char *equals = memchr(at, '=', (size_t)(end - at));
        if (equals && (end - equals > URL_VALUE_BYTES_MIN || is_secret_name((mr_bytes){ at, (size_t)(equals - at) })))
            mr_log_hide_text((mr_bytes){ equals + 1, (size_t)(end - equals - 1) });
    }
}

/* scheme://user:password@host/path?query. A query in an option is always hidden, and elsewhere if it names a secret. */
static void hide_in_url(mr_token *token, bool in_options)
{
    const char *scheme_end = strstr(token->text.data, "://");
    if (!scheme_end)
        return;
    const char *authority = scheme_end + 3, *mark = strchr(authority, '?');
    const char *at = memrchr(authority, '@', strcspn(authority, "/"));
    const char *colon = at ? memchr(authority, ':', (size_t)(at - authority)) : NULL;
    /* A user name with no password is often a token. */
    const char *password = colon ? colon + 1 : at && in_options ? authority : NULL;
    mr_bytes query = mr_bytes_of(mark && strncasecmp(token->text.data, "file:", strlen("file:")) != 0 ? mark + 1 : "");
    bool hides_query = query.size && (in_options || is_secret_name(query));
    if (password)
        mr_log_hide_text((mr_bytes){ password, (size_t)(at - password) });
    if (hides_query)
        hide_query(query);
    if (!password && !hides_query)
        return;
    mr_log_hide_span(token->where);
    token->secret = MR_SECRET;
}

/* A misspelt option is an error, whose message quotes its line. */
static bool is_nearly_secret(const char *option)
{
    const char *dot = strrchr(option, '.');
    mr_nearest nearest = { .wanted = dot ? dot + 1 : option };
    for (size_t i = 0; i < MR_COUNT(secret_words); i++)
        mr_nearest_offer(&nearest, secret_words[i]);
    return nearest.best != NULL;
}

/* A webhook's address and headers often hold a token. But they are no secret elsewhere, as in a message. */
static bool may_hold_secret(const char *option)
{
    return strcasecmp(option, "url") == 0 || strncasecmp(option, "header.", strlen("header.")) == 0 ||
           is_nearly_secret(option);
}

static bool ends_value(const mr_token *token)
{
    return token->kind == MR_TOKEN_END || mr_token_is(token, ",") || mr_token_is(token, ")") || mr_token_is(token, ";");
}

/* Reads a name that is quoted or dotted, and returns the token after it. */
static const mr_token *read_name(const mr_token *token, mr_buf *name)
{
    name->size = 0;
    for (;; token += 2) {
        mr_buf_append(name, token->text.data, token->text.size);
        if (!mr_token_is(token + 1, ".") || token[2].kind == MR_TOKEN_END)
            return token + 1;
        mr_buf_byte(name, '.');
    }
}

/* Among options and settings, whatever follows a secret's name is hidden. Elsewhere, which may be after a misspelled
 * OPTIONS, only a string that is paired with such a name. */
void mr_hide_secret_tokens(const mr_tokens *tokens)
{
    mr_buf name = { 0 };
    bool in_options = false;
    for (const mr_token *token = tokens->items; token->kind != MR_TOKEN_END;) {
        bool starts_statement = token == tokens->items || mr_token_is(token - 1, ";");
        if (mr_token_is(token, ";") || mr_token_is(token, ")"))
            in_options = false;
        else if (mr_token_is(token, "OPTIONS") ? mr_token_is(token + 1, "(")
                                               : starts_statement && mr_token_is(token, "SET"))
            in_options = true;
        if (token->kind == MR_TOKEN_STRING)
            hide_in_url(&tokens->items[token - tokens->items], in_options);
        token = read_name(token, &name);
        bool is_secret = is_secret_name(mr_buf_bytes(&name));
        if (!is_secret && !(in_options && may_hold_secret(mr_buf_string(&name))))
            continue;
        token += mr_token_is(token, "=");
        for (; in_options ? !ends_value(token) : token->kind == MR_TOKEN_STRING; token++) {
            if (token->kind == MR_TOKEN_STRING)
                hide_in_url(&tokens->items[token - tokens->items], in_options);
            hide(token, in_options && is_secret);
        }
    }
    mr_buf_free(&name);
    mr_hide_cipher_keys(tokens);
}

void mr_hide_secret_lines(mr_bytes text, mr_span part)
{
    text.size = part.end;
    for (size_t at = part.start; at < text.size; at++) {
        size_t length = secret_word_at(text.data + at, text.size - at);
        if (!length && text.size - at > 3 && memcmp(text.data + at, "://", 3) == 0)
            length = 3;
        if (!length)
            continue;
        const char *line_end = memchr(text.data + at, '\n', text.size - at);
        size_t end = line_end ? (size_t)(line_end - text.data) : text.size;
        mr_log_hide_span((mr_span){ (uint32_t)(at + length), (uint32_t)end });
        at = end;
    }
}
