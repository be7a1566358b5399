/* The lexer reads on after an error, so that a secret later on the same line is still found and hidden.
 *
 * Inside quotes, a variable's value joins the token as data. Outside, the run of word characters around it is expanded
 * and lexed by itself, and each token that comes of it takes the run's span:
 *
 *   FROM events_${ENV} LIMIT ${N}      FROM | events_prod | LIMIT | 10 */
#include "sql/parser/lexer.h"

#include <ctype.h>
#include <strings.h>
#include <utf8proc.h>

typedef struct {
    mr_arena *scratch, *kept;
    mr_tokens *tokens;
    mr_error *err;
    mr_error later_error;
    bool failed, unpaired_quote, spaced;
    size_t expanded_bytes;
    uint32_t open[MR_SQL_NESTING_MAX], depth;
    uint32_t options_depth; /* Of the OPTIONS ( that is open, or 0. */
} output;

typedef struct {
    output *out;
    const mr_sql_request *request; /* NULL where ${…} means nothing. */
    mr_bytes text;
    size_t at, plain_until;
    const char *variable; /* Set while lexing a value, whose tokens all lie at `origin`. */
    mr_span origin;
    bool is_secret; /* The variable's value is a secret. */
} lexer;

static void lex_all(lexer *lex);

static unsigned char peek(const lexer *lex, size_t ahead)
{
    return lex->at + ahead < lex->text.size ? (unsigned char)lex->text.data[lex->at + ahead] : 0;
}

static bool looking_at(const lexer *lex, const char *text)
{
    size_t size = strlen(text);
    return lex->text.size - lex->at >= size && memcmp(lex->text.data + lex->at, text, size) == 0;
}

static mr_span span_from(const lexer *lex, size_t start)
{
    return lex->variable ? lex->origin : (mr_span){ (uint32_t)start, (uint32_t)lex->at };
}

/* Where to put an error: only the first is reported. */
static mr_error *failure(lexer *lex)
{
    bool first = !lex->out->failed;
    lex->out->failed = true;
    return first ? lex->out->err : &lex->out->later_error;
}

static void fail_unclosed(lexer *lex, size_t start, const char *code, const char *what)
{
    mr_span where = lex->variable ? lex->origin : (mr_span){ (uint32_t)start, (uint32_t)start + 1 };
    mr_error_raise(failure(lex), MR_FAULT_USAGE, where, code, "this %s is never closed", what);
}

static void track_parentheses(lexer *lex, uint32_t index)
{
    output *out = lex->out;
    mr_token *tokens = out->tokens->items;
    if (mr_token_is(&tokens[index], "(")) {
        if (out->depth == MR_SQL_NESTING_MAX) {
            mr_error_set(failure(lex), MR_FAULT_USAGE, tokens[index].where, "the SQL is nested more than %d deep",
                         MR_SQL_NESTING_MAX);
            return;
        }
        out->open[out->depth++] = index;
        if (index > 0 && mr_token_is(&tokens[index - 1], "OPTIONS"))
            out->options_depth = out->depth;
    } else if (mr_token_is(&tokens[index], ")") && out->depth > 0) {
        if (out->depth == out->options_depth)
            out->options_depth = 0;
        tokens[out->open[--out->depth]].closing = index;
    }
}

static void emit(lexer *lex, mr_token_kind kind, size_t start, mr_bytes text, const char *variable)
{
    output *out = lex->out;
    mr_token token = {
        .kind = kind,
        .spaced = out->spaced,
        .secret = lex->is_secret ? MR_SECRET : MR_PUBLIC,
        .where = span_from(lex, start),
        .text = { mr_arena_string(out->kept, text), text.size },
        .variable = variable ? variable : lex->variable,
    };
    out->spaced = false;
    MR_ARENA_PUSH(out->scratch, out->tokens->items, out->tokens->count, token);
    if (kind == MR_TOKEN_SYMBOL)
        track_parentheses(lex, out->tokens->count - 1);
}

static void emit_as_written(lexer *lex, mr_token_kind kind, size_t start)
{
    emit(lex, kind, start, (mr_bytes){ lex->text.data + start, lex->at - start }, NULL);
}

static bool at_variable(const lexer *lex)
{
    return lex->request && looking_at(lex, "${") && (isalpha(peek(lex, 2)) || peek(lex, 2) == '_');
}

/* Appends the value of the ${…} here, and sets *first to its name unless that is set. True if it is a secret. */
static bool expand_variable(lexer *lex, mr_buf *value, const char **first)
{
    output *out = lex->out;
    size_t start = lex->at, size_before = value->size;
    while (peek(lex, 0) && !strchr("}\n", peek(lex, 0)))
        lex->at++;
    if (peek(lex, 0) != '}') {
        lex->at = start + 2;
        fail_unclosed(lex, start, "PARSE_SYNTAX_ERROR", "\"${\"");
        lex->request = NULL;
        return false;
    }
    mr_bytes reference = { lex->text.data + start + 2, lex->at - start - 2 };
    lex->at++;
    if (out->failed)
        return false;
    bool lenient = lex->request->scripted && out->options_depth > 0;
    const char *name = mr_variable_expand(lex->request, reference, lenient, span_from(lex, start), value, out->err);
    out->failed = !name;
    if (name && !*first)
        *first = mr_arena_string(out->kept, mr_bytes_of(name));
    out->expanded_bytes += value->size - size_before;
    if (out->expanded_bytes > MR_SQL_BYTES_MAX)
        mr_error_set(failure(lex), MR_FAULT_USAGE, span_from(lex, start), "variables expand to more than %d MB",
                     MR_SQL_BYTES_MAX >> 20);
    return name && mr_is_secret_variable(name);
}

/* The number that `count` digits spell, starting `ahead` of here; or -1. */
static int64_t digits_ahead(const lexer *lex, size_t ahead, size_t count, int base)
{
    int64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        int c = tolower(peek(lex, ahead + i));
        int digit = isdigit(c) ? c - '0' : c - 'a' + 10;
        if (!isxdigit(c) || digit >= base)
            return -1;
        number = number * base + digit;
    }
    return number;
}

static bool read_unicode_escape(lexer *lex, mr_buf *value)
{
    size_t digits = peek(lex, 1) == 'u' ? 4 : 8;
    int64_t point = digits_ahead(lex, 2, digits, 16);
    if (point < 0)
        return false;
    lex->at += 2 + digits;
    int64_t low = looking_at(lex, "\\u") ? digits_ahead(lex, 2, 4, 16) : -1;
    if (point >= 0xD800 && point < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
        point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
        lex->at += 6;
    }
    if (point > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)point))
        point = '?';
    value->size += (size_t)utf8proc_encode_char((int32_t)point, (uint8_t *)mr_buf_reserve(value, 4));
    return true;
}

static void read_escape(lexer *lex, mr_buf *value)
{
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\x1A";
    unsigned char c = peek(lex, 1);
    if (tolower(c) == 'u' && read_unicode_escape(lex, value))
        return;
    int64_t octal = digits_ahead(lex, 1, 3, 8);
    if (octal >= 0 && octal < 0200) {
        mr_buf_byte(value, (char)octal);
        lex->at += 4;
        return;
    }
    if (c == '%' || c == '_')
        mr_buf_byte(value, '\\'); /* Kept for LIKE. */
    const char *letter = c ? strchr(letters, c) : NULL;
    mr_buf_byte(value, letter ? meanings[letter - letters] : (char)c);
    lex->at += 2;
}

/* The opening quote is here, and any prefix starts at `start`. */
static void lex_quoted(lexer *lex, mr_token_kind kind, size_t start, bool raw)
{
    char quote = lex->text.data[lex->at++];
    mr_buf value = { .arena = lex->out->scratch };
    const char *variable = NULL;
    bool is_secret = false;
    for (;;) {
        if (lex->at >= lex->text.size) {
            fail_unclosed(lex, start, "PARSE_SYNTAX_ERROR", kind == MR_TOKEN_QUOTED ? "quoted name" : "string");
            lex->out->unpaired_quote = true;
            break;
        }
        char c = lex->text.data[lex->at];
        if (at_variable(lex)) {
            is_secret |= expand_variable(lex, &value, &variable);
        } else if (c == '\\' && !raw && kind == MR_TOKEN_STRING && lex->at + 1 < lex->text.size) {
            read_escape(lex, &value);
        } else {
            lex->at++;
            if (c == quote && (raw || peek(lex, 0) != (unsigned char)quote))
                break;
            lex->at += c == quote;
            mr_buf_byte(&value, c);
        }
    }
    emit(lex, kind, start, mr_buf_bytes(&value), variable);
    if (is_secret)
        lex->out->tokens->items[lex->out->tokens->count - 1].secret = MR_SECRET;
}

/* $$…$$, in which nothing is special. */
static void lex_dollar_quoted(lexer *lex)
{
    size_t start = lex->at;
    const char *body = lex->text.data + start + 2;
    const char *end = memmem(body, lex->text.size - start - 2, "$$", 2);
    lex->at = end ? (size_t)(end - lex->text.data) + 2 : lex->text.size;
    if (end)
        emit(lex, MR_TOKEN_STRING, start, (mr_bytes){ body, (size_t)(end - body) }, NULL);
    else
        fail_unclosed(lex, start, "PARSE_SYNTAX_ERROR", "string");
}

static void skip_block_comment(lexer *lex)
{
    size_t start = lex->at, depth = 0;
    do {
        int step = looking_at(lex, "/*") - looking_at(lex, "*/");
        depth += (size_t)step;
        lex->at += step ? 2 : 1;
    } while (depth > 0 && lex->at < lex->text.size);
    if (depth > 0)
        fail_unclosed(lex, start, "UNCLOSED_BRACKETED_COMMENT", "comment");
}

/* The bytes of the character here, and its Unicode category. */
static size_t character_here(const lexer *lex, utf8proc_category_t *category)
{
    int32_t point;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)lex->text.data + lex->at,
                                             (utf8proc_ssize_t)(lex->text.size - lex->at), &point);
    *category = size > 0 ? utf8proc_category(point) : UTF8PROC_CATEGORY_CN;
    return size > 0 ? (size_t)size : 1;
}

static bool skip_word_character(lexer *lex)
{
    utf8proc_category_t category;
    size_t size = character_here(lex, &category);
    bool is_word = peek(lex, 0) == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND);
    lex->at += is_word ? size : 0;
    return is_word;
}

static bool skip_blank(lexer *lex)
{
    utf8proc_category_t category;
    size_t start = lex->at, size = character_here(lex, &category);
    if (isspace(peek(lex, 0)) || category == UTF8PROC_CATEGORY_ZS || looking_at(lex, "\xEF\xBB\xBF")) {
        lex->at += size;
    } else if (looking_at(lex, "--")) {
        while (lex->at < lex->text.size && peek(lex, 0) != '\n' && peek(lex, 0) != '\r')
            lex->at++;
    } else if (looking_at(lex, "/*")) {
        skip_block_comment(lex);
    } else {
        return false;
    }
    if (lex->request && lex->at - start > size)
        mr_hide_secret_lines(lex->text, span_from(lex, start));
    lex->out->spaced = true;
    return true;
}

static void skip_digits(lexer *lex)
{
    while (isdigit(peek(lex, 0)))
        lex->at++;
}

/* False, having moved nowhere, for a name that starts with digits. */
static bool lex_number(lexer *lex)
{
    size_t start = lex->at;
    skip_digits(lex);
    if (peek(lex, 0) == '.') {
        lex->at++;
        skip_digits(lex);
    }
    size_t sign = peek(lex, 1) == '+' || peek(lex, 1) == '-';
    if (tolower(peek(lex, 0)) == 'e' && isdigit(peek(lex, 1 + sign))) {
        lex->at += 1 + sign;
        skip_digits(lex);
    }
    if (tolower(peek(lex, 0)) == 'b' && tolower(peek(lex, 1)) == 'd')
        lex->at += 2;
    else if (peek(lex, 0) && strchr("lsydf", tolower(peek(lex, 0))))
        lex->at++;
    if (skip_word_character(lex)) {
        lex->at = start;
        return false;
    }
    emit_as_written(lex, MR_TOKEN_NUMBER, start);
    return true;
}

static void lex_symbol(lexer *lex)
{
    static const char *const long_symbols[] = { "<=>", ">>>", "<=", ">=", "<>", "!=", "==", "!<",
                                                "!>",  "<<",  ">>", "||", "::", "->", "=>", "|>" };
    utf8proc_category_t category;
    size_t start = lex->at, size = character_here(lex, &category);
    for (size_t i = 0; i < MR_COUNT(long_symbols) && size == 1; i++)
        if (looking_at(lex, long_symbols[i]))
            size = strlen(long_symbols[i]);
    lex->at += size;
    emit_as_written(lex, MR_TOKEN_SYMBOL, start);
}

static bool skip_run_character(lexer *lex)
{
    if (peek(lex, 0) != '.')
        return skip_word_character(lex);
    lex->at++;
    return true;
}

static bool lex_run_with_variable(lexer *lex)
{
    size_t start = lex->at;
    if (!lex->request || start < lex->plain_until)
        return false;
    while (skip_run_character(lex)) {
    }
    if (!at_variable(lex)) {
        lex->plain_until = lex->at;
        lex->at = start;
        return false;
    }
    mr_buf value = { .arena = lex->out->scratch };
    lexer inner = { .out = lex->out };
    for (size_t copied = start;; copied = lex->at) {
        while (skip_run_character(lex)) {
        }
        mr_buf_append(&value, lex->text.data + copied, lex->at - copied);
        if (!at_variable(lex))
            break;
        inner.is_secret |= expand_variable(lex, &value, &inner.variable);
    }
    inner.text = mr_buf_bytes(&value);
    inner.origin = span_from(lex, start);
    if (!lex->out->failed)
        lex_all(&inner);
    return true;
}

static void lex_token(lexer *lex)
{
    size_t start = lex->at;
    int c = tolower(peek(lex, 0));
    if (c == '\'' || c == '"' || c == '`') {
        lex_quoted(lex, c == '`' ? MR_TOKEN_QUOTED : MR_TOKEN_STRING, start, false);
    } else if ((c == 'r' || c == 'x') && (peek(lex, 1) == '\'' || peek(lex, 1) == '"')) {
        lex->at++;
        lex_quoted(lex, c == 'r' ? MR_TOKEN_STRING : MR_TOKEN_BINARY, start, true);
    } else if (looking_at(lex, "$$")) {
        lex_dollar_quoted(lex);
    } else if ((isdigit(c) || (c == '.' && isdigit(peek(lex, 1)))) && lex_number(lex)) {
        return;
    } else if (skip_word_character(lex)) {
        while (skip_word_character(lex)) {
        }
        emit_as_written(lex, MR_TOKEN_WORD, start);
    } else {
        lex_symbol(lex);
    }
}

static void lex_all(lexer *lex)
{
    while (lex->at < lex->text.size)
        if (!skip_blank(lex) && !lex_run_with_variable(lex))
            lex_token(lex);
}

bool mr_lex(mr_bytes text, const mr_sql_request *request, mr_arena *scratch, mr_arena *kept, mr_tokens *out,
            mr_error *err)
{
    *out = (mr_tokens){ 0 };
    if (text.size > MR_SQL_BYTES_MAX)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the SQL is longer than %d MB", MR_SQL_BYTES_MAX >> 20);
    output state = { .scratch = scratch, .kept = kept, .tokens = out, .err = err };
    lexer lex = { .out = &state, .request = request, .text = text };
    lex_all(&lex);
    mr_token end = { .kind = MR_TOKEN_END, .text = MR_BYTES("") };
    if (out->count > 0)
        end.where = out->items[out->count - 1].where;
    MR_ARENA_PUSH(scratch, out->items, out->count, end);
    if (request)
        mr_hide_secret_tokens(out);
    if (request && state.unpaired_quote)
        mr_hide_secret_lines(text, (mr_span){ 0, (uint32_t)text.size });
    return !state.failed;
}
