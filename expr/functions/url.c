/* expr/functions/url.c: the parts of a URL, by the rules of java.net.URI (RFC 2396), and the encoding of forms. */
#include <arpa/inet.h>
#include <ctype.h>
#include <utf8proc.h>

#include "base/encoding.h"
#include "expr/eval.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"
#include "expr/time/cursor.h"

/* What each part may hold, beside letters, digits and escapes. */
#define USER_MARKS "_-!.~'()*;:&=+$,"
#define AUTHORITY_MARKS USER_MARKS "@"
#define PATH_MARKS AUTHORITY_MARKS "/"
#define QUERY_MARKS PATH_MARKS "?[]"

typedef enum { PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, REF, PATH_AND_QUERY, NO_PART, PART_COUNT } part;

static const char *const part_names[PART_COUNT] = { "PROTOCOL", "AUTHORITY", "USERINFO", "HOST",
                                                    "PATH",     "QUERY",     "REF",      "FILE" };

static const bool lenient = true; /* The `data` of the try_ forms. */

static bool is_among(char c, const char *marks)
{
    return c && strchr(marks, c);
}

static int escape_at(mr_bytes text, size_t at)
{
    int high = at + 2 < text.size ? mr_hex_value((unsigned char)text.data[at + 1]) : -1;
    int low = high < 0 ? -1 : mr_hex_value((unsigned char)text.data[at + 2]);
    return low < 0 ? -1 : high * 16 + low;
}

static bool holds_only(mr_bytes text, const char *marks)
{
    for (size_t at = 0; at < text.size;) {
        unsigned char c = text.data[at];
        if (c >= 0x80) {
            utf8proc_category_t category = utf8proc_category(mr_utf8_decode(text, &at));
            if (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CC)
                return false;
        } else if (c == '%' ? escape_at(text, at) >= 0 : isalnum(c) || is_among((char)c, marks)) {
            at++;
        } else {
            return false;
        }
    }
    return true;
}

/* Consumes what comes before any of the characters. The result is never a null pointer, which means "absent". */
static mr_bytes take_until(mr_bytes *rest, const char *stops)
{
    size_t size = 0;
    while (size < rest->size && !is_among(rest->data[size], stops))
        size++;
    mr_bytes taken = mr_bytes_slice(*rest, 0, size);
    mr_cursor_skip(rest, size);
    return taken;
}

static bool is_word(mr_bytes text, const char *marks)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) && !is_among(text.data[i], marks))
            return false;
    return text.size > 0;
}

static bool is_ipv4(mr_bytes rest)
{
    int64_t number;
    for (int i = 0; i < 4; i++)
        if ((i && !mr_cursor_char(&rest, '.')) || !mr_cursor_number(&rest, 1, 9, &number) || number > 255)
            return false;
    return !rest.size;
}

static bool is_ipv6(mr_bytes rest)
{
    mr_bytes address = take_until(&rest, "%");
    char text[INET6_ADDRSTRLEN] = { 0 };
    if (address.size >= sizeof text || !is_word(address, ":.") || (mr_cursor_char(&rest, '%') && !is_word(rest, "_.")))
        return false;
    mr_copy(text, address.data, address.size);
    return inet_pton(AF_INET6, text, &(struct in6_addr){ 0 }) == 1;
}

static bool is_host_name(mr_bytes rest)
{
    mr_bytes label;
    size_t count = 0;
    do {
        label = take_until(&rest, ".");
        if (!is_word(label, "-") || label.data[0] == '-' || label.data[label.size - 1] == '-')
            return false;
        count++;
    } while (mr_cursor_char(&rest, '.') && rest.size);
    return count == 1 || isalpha((unsigned char)label.data[0]);
}

/* [user@]host[:port]. An authority of another form may still be valid, but has neither user nor host. */
static bool read_server(mr_bytes rest, mr_bytes *parts)
{
    mr_bytes ahead = rest, user = take_until(&ahead, "@");
    if (mr_cursor_char(&ahead, '@'))
        rest = ahead;
    else
        user = (mr_bytes){ 0 };
    mr_bytes host = rest;
    bool valid;
    if (mr_cursor_char(&rest, '[')) {
        valid = is_ipv6(take_until(&rest, "]")) && mr_cursor_char(&rest, ']');
        host.size -= rest.size;
    } else {
        host = take_until(&rest, ":");
        valid = is_ipv4(host) || is_host_name(host);
    }
    int64_t port = 0;
    if (mr_cursor_char(&rest, ':'))
        mr_cursor_number(&rest, 0, 18, &port);
    if (!valid || rest.size || port > INT32_MAX || !holds_only(user, USER_MARKS))
        return false;
    parts[USERINFO] = user;
    parts[HOST] = host;
    return true;
}

static bool read_hierarchy(mr_bytes *rest, mr_bytes *parts)
{
    if (mr_cursor_word(rest, "//")) {
        mr_bytes authority = take_until(rest, "/?#");
        if (authority.size ? !read_server(authority, parts) && !holds_only(authority, AUTHORITY_MARKS) : !rest->size)
            return false;
        parts[AUTHORITY] = authority.size ? authority : (mr_bytes){ 0 };
    }
    mr_bytes from_path = *rest;
    parts[PATH] = take_until(rest, "?#");
    if (mr_cursor_char(rest, '?'))
        parts[QUERY] = take_until(rest, "#");
    parts[PATH_AND_QUERY] = mr_bytes_slice(from_path, 0, from_path.size - rest->size);
    return holds_only(parts[PATH], PATH_MARKS) && holds_only(parts[QUERY], QUERY_MARKS);
}

static bool read_url(mr_bytes rest, mr_bytes *parts)
{
    mr_bytes ahead = rest, scheme = take_until(&ahead, ":/?#");
    if (mr_cursor_char(&ahead, ':')) {
        if (!is_word(scheme, "+-.") || !isalpha((unsigned char)scheme.data[0]))
            return false;
        parts[PROTOCOL] = scheme;
        rest = ahead;
    }
    if (parts[PROTOCOL].data && (!rest.size || rest.data[0] != '/')) {
        mr_bytes opaque = take_until(&rest, "#");
        if (!opaque.size || !holds_only(opaque, QUERY_MARKS))
            return false;
    } else if (!read_hierarchy(&rest, parts)) {
        return false;
    }
    if (mr_cursor_char(&rest, '#'))
        parts[REF] = take_until(&rest, "");
    return holds_only(parts[REF], QUERY_MARKS);
}

static mr_bytes query_value(mr_bytes rest, mr_bytes key)
{
    do {
        mr_bytes pair = take_until(&rest, "&");
        if (pair.size > key.size && pair.data[key.size] == '=' &&
            mr_bytes_equal(mr_bytes_slice(pair, 0, key.size), key))
            return mr_bytes_from(pair, key.size + 1);
    } while (mr_cursor_char(&rest, '&'));
    return (mr_bytes){ 0 };
}

static const void *find_part(mr_arena *arena, mr_bytes name, mr_error *err)
{
    const char *const *found = part_names;
    while (*found && !mr_bytes_equal(name, mr_bytes_of(*found)))
        found++;
    return found;
}

static bool parse_url(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    part wanted = (const char *const *)mr_prepared(expr, eval, args[1].bytes, find_part) - part_names;
    if (expr->arg_count == 3 && wanted != QUERY)
        return mr_give(out, MR_NULL);
    mr_bytes parts[PART_COUNT] = { 0 };
    if (!read_url(mr_utf8_repair(eval->arena, args[0].bytes), parts)) {
        if (expr->function->data == &lenient || !expr->session->ansi)
            return mr_give(out, MR_NULL);
        /* Not quoted, since a URL may hold a password. */
        mr_eval_fail(eval, expr, "INVALID_URL", "\"parse_url\" was given text that is not a valid URL");
        return mr_error_hint(eval->error, "Use try_parse_url to get null instead.");
    }
    mr_bytes found = expr->arg_count == 3 ? query_value(parts[QUERY], args[2].bytes) : parts[wanted];
    return mr_give(out, found.data ? MR_TEXT(found) : MR_NULL);
}

static bool bind_parse_url(mr_binder *binder, mr_expr *call)
{
    return mr_prepare_constant(binder, call, 1, find_part);
}

static bool url_encode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = mr_utf8_repair(eval->arena, args[0].bytes);
    mr_buf encoded = { .arena = eval->arena };
    for (size_t i = 0; i < text.size && encoded.size <= MR_VALUE_BYTES_MAX; i++) {
        unsigned char c = text.data[i];
        if (isalnum(c) || is_among((char)c, "-_.* "))
            mr_buf_byte(&encoded, (char)(c == ' ' ? '+' : c));
        else
            mr_buf_append(&encoded, (char[]){ '%', MR_HEX_CAPITALS[c >> 4], MR_HEX_CAPITALS[c & 15] }, 3);
    }
    return mr_eval_admit(eval, expr, encoded.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&encoded)));
}

static bool url_decode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes;
    char *decoded = mr_arena_alloc(eval->arena, text.size);
    size_t size = 0;
    for (size_t at = 0; at < text.size; at += text.data[at] == '%' ? 3 : 1) {
        int byte = text.data[at] == '%'   ? escape_at(text, at)
                   : text.data[at] == '+' ? ' '
                                          : (unsigned char)text.data[at];
        if (byte < 0 && expr->function->data == &lenient)
            return mr_give(out, MR_NULL);
        if (byte < 0) {
            mr_eval_fail(eval, expr, "CANNOT_DECODE_URL",
                         "the %% at byte %zu is not followed by two hexadecimal digits", at + 1);
            return mr_error_hint(eval->error, "Use try_url_decode to get null instead.");
        }
        decoded[size++] = (char)byte;
    }
    return mr_give(out, MR_TEXT(mr_utf8_repair(eval->arena, (mr_bytes){ decoded, size })));
}

static const mr_function functions[] = {
    { .name = "parse_url",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = parse_url,
      .bind = bind_parse_url,
      .usage = "parse_url(url, part[, key])",
      .summary = "The 'PROTOCOL', 'AUTHORITY', 'USERINFO', 'HOST', 'PATH', 'QUERY', 'REF' or 'FILE' of a URL, or one "
                 "value of its query. Nothing is decoded.",
      .example = { "parse_url('https://example.com/cart?id=9', 'QUERY', 'id')", "9" } },
    { .name = "try_parse_url",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = parse_url,
      .bind = bind_parse_url,
      .data = &lenient,
      .usage = "try_parse_url(url, part[, key])",
      .summary = "As `parse_url`, but null for a URL that is not valid.",
      .example = { "try_parse_url('a b', 'PATH') IS NULL", "true" } },
    { .name = "url_encode",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = url_encode,
      .usage = "url_encode(str)",
      .summary = "Encodes text as a form does.",
      .example = { "url_encode('a b&c')", "a+b%26c" } },
    { .name = "url_decode",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = url_decode,
      .usage = "url_decode(str)",
      .summary = "Undoes `url_encode`.",
      .example = { "url_decode('a+b%26c')", "a b&c" } },
    { .name = "try_url_decode",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = url_decode,
      .data = &lenient,
      .usage = "try_url_decode(str)",
      .summary = "As `url_decode`, but null for a malformed escape.",
      .example = { "try_url_decode('100%') IS NULL", "true" } },
};

const mr_function_family mr_url_functions = { "Encodings and URLs", functions, MR_COUNT(functions) };
