/* expr/json/scan.c: the tokens of JSON, and of the extensions that Spark's options allow. */
#include "expr/json/scan.h"

#include <ctype.h>
#include <math.h>
#include <utf8proc.h>

#include "expr/numbers/real.h"

bool mr_json_fail(mr_json_scan *scan, const char *problem)
{
    if (!scan->problem)
        scan->problem = scan->at < scan->end ? problem : "the text ends too soon";
    return false;
}

bool mr_json_explain(const mr_json_scan *scan, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "malformed JSON at byte %td: %s", scan->at - scan->start + 1,
                        scan->problem);
}

static bool skip_comment(mr_json_scan *scan)
{
    if (!(scan->allow & MR_JSON_ALLOW_COMMENTS) || scan->end - scan->at < 2)
        return false;
    const char *body = scan->at + 2;
    if (scan->at[1] == '/') {
        const char *line_end = memchr(body, '\n', scan->end - body);
        scan->at = line_end ? line_end : scan->end;
        return true;
    }
    const char *closing = scan->at[1] == '*' ? memmem(body, scan->end - body, "*/", 2) : NULL;
    if (closing)
        scan->at = closing + 2;
    return closing != NULL;
}

int mr_json_peek_past_space(mr_json_scan *scan)
{
    while (scan->at < scan->end) {
        unsigned char byte = *scan->at;
        if (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r')
            scan->at++;
        else if (byte != '/' || !skip_comment(scan))
            return byte;
    }
    return -1;
}

/* The UTF-16 unit that \uXXXX at `at` stands for, or -1. */
static int32_t escaped_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        unsigned char digit = at[i];
        if (!isxdigit(digit))
            return -1;
        unit = unit * 16 + (digit <= '9' ? digit - '0' : (digit | ' ') - 'a' + 10);
    }
    return unit;
}

static bool read_unicode_escape(mr_json_scan *scan, mr_buf *out)
{
    int32_t code = escaped_unit(scan->at, scan->end);
    if (code < 0)
        return mr_json_fail(scan, "\\u needs four hexadecimal digits");
    scan->at += 6;
    if (code >= 0xD800 && code <= 0xDFFF) {
        int32_t low = code < 0xDC00 ? escaped_unit(scan->at, scan->end) : -1;
        if (low >= 0xDC00 && low <= 0xDFFF) {
            code = 0x10000 + (code - 0xD800) * 0x400 + (low - 0xDC00);
            scan->at += 6;
        } else {
            code = '?'; /* As Java writes half a pair. */
        }
    }
    char *room = mr_buf_reserve(out, 4);
    out->size += utf8proc_encode_char(code, (utf8proc_uint8_t *)room);
    return true;
}

static bool read_escape(mr_json_scan *scan, mr_buf *out)
{
    static const char meanings[256] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'
    };
    if (scan->end - scan->at < 2)
        return mr_json_fail(scan, "a string is not closed");
    unsigned char letter = scan->at[1];
    if (letter == 'u')
        return read_unicode_escape(scan, out);
    if (meanings[letter]) {
        mr_buf_byte(out, meanings[letter]);
        scan->at += 2;
        return true;
    }
    bool quote = letter == '\'' && scan->allow & MR_JSON_ALLOW_SINGLE_QUOTES;
    if (!quote && !(scan->allow & MR_JSON_ALLOW_ANY_ESCAPE))
        return mr_json_fail(scan, "a backslash starts no known escape");
    scan->at++;
    if (letter < 0x80)
        mr_buf_byte(out, *scan->at++);
    return true;
}

/* A string is copied only if some byte must change. */
static bool read_string_slowly(mr_json_scan *scan, mr_bytes *text)
{
    char quote = *scan->at++;
    mr_buf out = { .arena = scan->arena };
    const char *first = scan->at, *uncopied = first;
    while (scan->at < scan->end && *scan->at != quote) {
        unsigned char byte = *scan->at;
        if (byte < ' ' && !(scan->allow & MR_JSON_ALLOW_CONTROL_CHARACTERS))
            return mr_json_fail(scan, "a string holds a line break or control character");
        size_t size = byte < 0x80 ? byte != '\\' : mr_json_character_size(scan->at, scan->end);
        if (size) {
            scan->at = quote == '"' ? mr_json_skip_unescaped(scan->at + size, scan->end) : scan->at + size;
            continue;
        }
        mr_buf_append(&out, uncopied, scan->at - uncopied);
        if (byte != '\\') {
            mr_buf_text(&out, MR_REPLACEMENT_UTF8);
            scan->mended = true;
            scan->at++;
        } else if (!read_escape(scan, &out)) {
            return false;
        }
        uncopied = scan->at;
    }
    if (scan->at == scan->end)
        return mr_json_fail(scan, "a string is not closed");
    *text = (mr_bytes){ uncopied, scan->at++ - uncopied };
    if (uncopied != first) {
        mr_buf_append(&out, text->data, text->size);
        *text = mr_buf_bytes(&out);
    }
    return true;
}

static inline bool read_string(mr_json_scan *scan, mr_bytes *text)
{
    const char *next = mr_json_plain_string(scan->at, scan->end);
    if (!next)
        return read_string_slowly(scan, text);
    *text = (mr_bytes){ scan->at + 1, next - scan->at - 2 };
    scan->at = next;
    return true;
}

static bool read_single_quoted(mr_json_scan *scan, mr_bytes *text)
{
    if (!(scan->allow & MR_JSON_ALLOW_SINGLE_QUOTES))
        return mr_json_fail(scan, "strings need double quotes");
    return read_string_slowly(scan, text);
}

static mr_bytes word_at(const char *first, const char *end, const char *punctuation)
{
    const char *at = first;
    while (at < end && (isalnum((unsigned char)*at) || *at & 0x80 || (*at && strchr(punctuation, *at))))
        at++;
    return (mr_bytes){ first, at - first };
}

bool mr_json_non_numeric(mr_bytes text, double *out)
{
    static const struct {
        const char *text;
        double value;
    } words[] = { { "NaN", NAN },       { "Infinity", INFINITY },   { "+Infinity", INFINITY },
                  { "+INF", INFINITY }, { "-Infinity", -INFINITY }, { "-INF", -INFINITY } };
    for (size_t i = 0; i < MR_COUNT(words); i++) {
        if (mr_bytes_equal(text, mr_bytes_of(words[i].text))) {
            *out = words[i].value;
            return true;
        }
    }
    return false;
}

static bool read_word(mr_json_scan *scan, mr_json_token *token)
{
    double ignored;
    mr_bytes word = word_at(scan->at, scan->end, "_$+-");
    if (mr_bytes_equal(word, MR_BYTES("null")))
        token->kind = MR_JSON_NULL;
    else if (mr_bytes_equal(word, MR_BYTES("true")) || mr_bytes_equal(word, MR_BYTES("false")))
        token->kind = MR_JSON_BOOLEAN;
    else if (scan->allow & MR_JSON_ALLOW_NON_NUMERIC && mr_json_non_numeric(word, &ignored))
        token->kind = MR_JSON_NUMBER;
    else
        return mr_json_fail(scan, "a value is missing or misspelt");
    token->text = word;
    scan->at += word.size;
    return true;
}

static bool read_number(mr_json_scan *scan, mr_json_token *token)
{
    bool negative = *scan->at == '-';
    uint64_t magnitude = 0, exponent = 0;
    const char *end = scan->end, *first = scan->at + negative, *point = mr_read_digits(first, end, &magnitude);
    if (point == first)
        return read_word(scan, token);
    for (; *first == '0' && point - first > 1; first++)
        if (!(scan->allow & MR_JSON_ALLOW_LEADING_ZEROS))
            return mr_json_fail(scan, "a number starts with a zero");
    const char *digits = first, *at = point;
    if (at < end && *at == '.')
        at = mr_read_digits(digits = at + 1, end, &magnitude);
    token->scale = (uint8_t)(at > point ? at - digits : 0);
    token->unscaled = (int64_t)(negative ? -magnitude : magnitude);
    token->converted = at - first <= MR_WORD_DIGITS_MAX && magnitude <= (uint64_t)INT64_MAX + negative;
    if (at > digits && at < end && (*at | ' ') == 'e') {
        digits = at + 1 + (end - at > 1 && (at[1] == '+' || at[1] == '-'));
        at = mr_read_digits(digits, end, &exponent);
        token->converted = false;
    }
    if (at == digits || (scan->depth == 0 && at < end && !isspace((unsigned char)*at)))
        return mr_json_fail(scan, "a number is malformed");
    if (at - scan->at > MR_JSON_NUMBER_BYTES_MAX)
        return mr_json_fail(scan, "a number has over 1000 digits");
    token->kind = MR_JSON_NUMBER;
    token->whole = at == point;
    token->text = (mr_bytes){ scan->at, at - scan->at };
    scan->at = at;
    return true;
}

bool mr_json_read_token(mr_json_scan *scan, mr_json_token *token)
{
    int byte = mr_json_peek(scan);
    *token = (mr_json_token){ .kind = MR_JSON_STRING };
    if (byte == '"')
        return read_string(scan, &token->text);
    if ((unsigned)(byte - '0') <= 9 || byte == '-')
        return read_number(scan, token);
    if (byte == '{' || byte == '[') {
        if (++scan->depth > MR_JSON_DEPTH_MAX)
            return mr_json_fail(scan, "it is nested over 1000 deep");
        token->kind = byte == '{' ? MR_JSON_OBJECT : MR_JSON_ARRAY;
        token->text = (mr_bytes){ scan->at++, 1 };
        return true;
    }
    return byte == '\'' ? read_single_quoted(scan, &token->text) : read_word(scan, token);
}

static bool read_bare_name(mr_json_scan *scan, mr_bytes *name)
{
    *name = word_at(scan->at, scan->end, "_$@#*+-");
    if (!name->size || !(scan->allow & MR_JSON_ALLOW_BARE_NAMES))
        return mr_json_fail(scan, "a field name in double quotes is missing");
    scan->at += name->size;
    return true;
}

bool mr_json_read_name(mr_json_scan *scan, mr_bytes *name)
{
    int byte = mr_json_peek(scan);
    if (!(byte == '"'    ? read_string(scan, name)
          : byte == '\'' ? read_single_quoted(scan, name)
                         : read_bare_name(scan, name)))
        return false;
    return mr_json_read_colon(scan);
}

static bool skip_token(mr_json_scan *scan)
{
    mr_json_token token;
    return mr_json_read_token(scan, &token) && (token.kind < MR_JSON_ARRAY || mr_json_skip_children(scan, &token));
}

/* Skips a value inside an array or object. */
MR_INLINE bool skip_item(mr_json_scan *scan)
{
    const char *end = scan->end, *at = mr_json_past_one_space(scan->at, end), *next;
    switch (at < end ? *at : 0) {
    case '"':
        next = mr_json_plain_string(at, end);
        break;
    case 'n':
        next = mr_json_plain_word(at, end, MR_BYTES("null"));
        break;
    case 't':
        next = mr_json_plain_word(at, end, MR_BYTES("true"));
        break;
    case 'f':
        next = mr_json_plain_word(at, end, MR_BYTES("false"));
        break;
    default:
        next = mr_json_plain_number(at, end, &(mr_json_number){ 0 });
    }
    if (!next)
        return skip_token(scan);
    scan->at = next;
    return true;
}

MR_INLINE bool skip_name(mr_json_scan *scan)
{
    mr_bytes name;
    const char *colon = mr_json_plain_string(mr_json_past_one_space(scan->at, scan->end), scan->end);
    if (!colon || colon == scan->end || *colon != ':')
        return mr_json_read_name(scan, &name);
    scan->at = colon + 1;
    return true;
}

bool mr_json_skip_children(mr_json_scan *scan, const mr_json_token *token)
{
    if (token->kind == MR_JSON_OBJECT) {
        for (size_t i = 0; mr_json_next(scan, i, '}') && skip_name(scan) && skip_item(scan); i++)
            continue;
    } else if (token->kind == MR_JSON_ARRAY) {
        for (size_t i = 0; mr_json_next_element(scan, i) && skip_item(scan); i++)
            continue;
    }
    return !scan->problem;
}

bool mr_json_skip_value(mr_json_scan *scan)
{
    return scan->depth ? skip_item(scan) : skip_token(scan);
}

bool mr_json_take_value(mr_json_scan *scan, mr_bytes *raw)
{
    mr_json_peek(scan);
    const char *first = scan->at;
    bool is_whole = mr_json_skip_value(scan);
    *raw = (mr_bytes){ first, scan->at - first };
    return is_whole;
}

bool mr_json_expect_end(mr_json_scan *scan)
{
    return mr_json_peek(scan) < 0 || mr_json_fail(scan, "more text follows the value");
}

double mr_json_token_real(const mr_json_token *token, bool single)
{
    double number = NAN;
    if (token->converted && token->unscaled && mr_json_exact_real(token->unscaled, token->scale, single, &number))
        return number;
    bool numeric = token->text.data[token->text.size - 1] <= '9';
    bool valid = numeric ? mr_real_parse(token->text.data, token->text.size, single, &number)
                         : mr_json_non_numeric(token->text, &number);
    MR_ASSERT(valid);
    return number;
}
