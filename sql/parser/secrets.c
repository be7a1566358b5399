/* Finds the secrets in SQL text by the names that they are given. It works on tokens, so it needs no valid SQL. */
#include <strings.h>

#include "base/log.h"
#include "sql/parser/lexer.h"

static const char *const secret_words[] = {
    "password", "passwd",       "passphrase", "secret",        "token",      "jaas",      "connectionstring",
    "key.pem",  "keystore.key", "credential", "authorization", "apikey",     "api.key",   "api-key",
    "api_key",  "accesskey",    "access.key", "account.key",   "privatekey", "user.info", "oauthbearer.config",
    "userinfo",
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

bool mr_is_secret_name(mr_bytes name)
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

static void hide(const mr_token *token, bool text_too)
{
    mr_log_hide_span(token->where);
    if (text_too)
        mr_log_hide_text(token->text);
}

/* scheme://user:password@host */
static void hide_password_in_url(const mr_token *token)
{
    const char *scheme_end = strstr(token->text.data, "://");
    if (!scheme_end)
        return;
    const char *authority = scheme_end + 3;
    const char *at = memrchr(authority, '@', strcspn(authority, "/"));
    const char *colon = at ? memchr(authority, ':', (size_t)(at - authority)) : NULL;
    if (colon) {
        mr_log_hide_span(token->where);
        mr_log_hide_text((mr_bytes){ colon + 1, (size_t)(at - colon - 1) });
    }
}

/* A webhook's address and headers often hold a token. But they are no secret elsewhere, as in a message. */
static bool may_hold_secret(const char *option)
{
    return strcasecmp(option, "url") == 0 || strncasecmp(option, "header.", strlen("header.")) == 0;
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

/* The strings in the second argument of the call whose "(" is at `open`. */
static void hide_key(const mr_tokens *tokens, uint32_t open)
{
    uint32_t argument = 0, depth = 0;
    for (uint32_t i = open + 1; i < tokens->items[open].closing && argument <= 1; i++) {
        mr_token *token = &tokens->items[i];
        depth += (uint32_t)(mr_token_is(token, "(") - mr_token_is(token, ")"));
        argument += depth == 0 && mr_token_is(token, ",");
        if (argument == 1 && (token->kind == MR_TOKEN_STRING || token->kind == MR_TOKEN_BINARY)) {
            token->secret = !token->variable;
            mr_log_hide_span(token->where);
        }
    }
}

static void hide_keys(const mr_tokens *tokens)
{
    static const char *const ciphers[] = { "aes_encrypt", "aes_decrypt", "try_aes_decrypt", "hmac" };
    for (uint32_t i = 1; i < tokens->count; i++)
        for (size_t k = 0; tokens->items[i].closing && k < MR_COUNT(ciphers); k++)
            if (mr_token_is(&tokens->items[i - 1], ciphers[k]))
                hide_key(tokens, i);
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
            hide_password_in_url(token);
        token = read_name(token, &name);
        bool is_secret = mr_is_secret_name(mr_buf_bytes(&name));
        if (!is_secret && !(in_options && may_hold_secret(mr_buf_string(&name))))
            continue;
        token += mr_token_is(token, "=");
        for (; in_options ? !ends_value(token) : token->kind == MR_TOKEN_STRING; token++)
            hide(token, in_options && is_secret);
    }
    mr_buf_free(&name);
    hide_keys(tokens);
}

void mr_hide_secret_lines(mr_bytes text)
{
    for (size_t at = 0; at < text.size; at++) {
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
