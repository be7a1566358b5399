/* expr/functions/encoding.c: Base64, hexadecimal and character sets. */
#include <ctype.h>
#include <utf8proc.h>

#include "base/encoding.h"
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"

enum { BASE64_LINE_BYTES = 57, BYTE_ORDER_MARK = 0xFEFF, HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00 };

static bool base64(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes data = args[0].bytes;
    mr_buf text = { .arena = eval->arena };
    for (size_t at = 0; at < data.size; at += BASE64_LINE_BYTES) {
        mr_buf_text(&text, at ? "\r\n" : "");
        mr_base64_encode(&text, mr_bytes_slice(data, at, MR_MIN(at + BASE64_LINE_BYTES, data.size)));
    }
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

/* As in MIME, characters outside the alphabet are skipped, and so is extra padding. */
static bool unbase64(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes;
    mr_buf kept = { .arena = eval->arena }, data = { .arena = eval->arena };
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool padded = kept.size && kept.size % 4 == 0 && kept.data[kept.size - 1] == '=';
        if (isalnum((unsigned char)c) || c == '+' || c == '/' || (c == '=' && !padded))
            mr_buf_byte(&kept, c);
    }
    if (!mr_base64_decode(&data, mr_buf_bytes(&kept)))
        return mr_eval_fail(eval, expr, "CONVERSION_INVALID_INPUT", "%s is cut short, or is not Base64",
                            mr_eval_quote(eval, &mr_type_string, &args[0]));
    return mr_give(out, MR_TEXT(mr_buf_bytes(&data)));
}

static bool hex(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (expr->args[0]->type->kind == MR_BIGINT)
        return mr_give(out, MR_TEXT(mr_bytes_of(mr_arena_format(eval->arena, "%" PRIX64, (uint64_t)args[0].integer))));
    return mr_eval_admit(eval, expr, 2 * args[0].bytes.size, 0) &&
           mr_give(out, MR_TEXT(mr_hex_encode(eval->arena, args[0].bytes, MR_HEX_CAPITALS)));
}

static bool bind_hex(mr_binder *binder, mr_expr *call)
{
    return mr_bind_param(binder, call, 0, mr_type_is_number(call->args[0]->type) ? MR_P_BIGINT : MR_P_STRING_OR_BINARY);
}

static bool unhex(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes;
    size_t odd = text.size % 2, size = text.size / 2 + odd;
    char *data = mr_arena_zalloc(eval->arena, size);
    for (size_t i = 0; i < text.size; i++) {
        int digit = mr_hex_value((unsigned char)text.data[i]);
        if (digit < 0)
            return mr_give(out, MR_NULL);
        data[(i + odd) / 2] = (char)(data[(i + odd) / 2] * 16 + digit);
    }
    return mr_give(out, MR_TEXT((mr_bytes){ data, size }));
}

typedef struct {
    const char *name;
    size_t unit_size; /* 0 for UTF-8. */
    int32_t highest;
    bool little_endian, reads_mark, writes_mark;
} charset;

static const void *find_charset(mr_arena *arena, mr_bytes name, mr_error *err)
{
    static const charset charsets[] = {
        { "UTF-8" },
        { "US-ASCII", 1, 0x7F },
        { "ISO-8859-1", 1, 0xFF },
        { "UTF-16BE", 2, 0x10FFFF },
        { "UTF-16LE", 2, 0x10FFFF, .little_endian = true },
        { "UTF-16", 2, 0x10FFFF, .reads_mark = true, .writes_mark = true },
        { "UTF-32", 4, 0x10FFFF, .reads_mark = true },
    };
    for (size_t i = 0; i < MR_COUNT(charsets); i++)
        if (mr_bytes_among(name, charsets[i].name))
            return &charsets[i];
    mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_PARAMETER_VALUE.CHARSET",
                   "the character set must be UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE, UTF-16LE or UTF-32");
    return NULL;
}

static bool bind_charset(mr_binder *binder, mr_expr *call)
{
    return mr_prepare_constant(binder, call, 1, find_charset);
}

static bool miscoded(const mr_expr *expr, mr_eval *eval, const charset *set)
{
    return mr_eval_fail(eval, expr, "MALFORMED_CHARACTER_CODING", "cannot %s this value as %s", expr->function->name,
                        set->name);
}

static size_t shift_of_byte(const charset *set, size_t index)
{
    return 8 * (set->little_endian ? index : set->unit_size - 1 - index);
}

static void put_unit(mr_buf *out, const charset *set, int32_t unit)
{
    for (size_t i = 0; i < set->unit_size; i++)
        mr_buf_byte(out, (char)(unit >> shift_of_byte(set, i)));
}

static int64_t unit_at(mr_bytes data, const charset *set, size_t at)
{
    if (data.size - at < set->unit_size)
        return -1;
    int64_t unit = 0;
    for (size_t i = 0; i < set->unit_size; i++)
        unit |= (int64_t)(unsigned char)data.data[at + i] << shift_of_byte(set, i);
    return unit;
}

static bool encode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const charset *set = mr_prepared(expr, eval, args[1].bytes, find_charset);
    if (!set)
        return false;
    mr_bytes text = mr_utf8_repair(eval->arena, args[0].bytes);
    if (!set->unit_size || !text.size)
        return mr_give(out, MR_TEXT(text));
    mr_buf data = { .arena = eval->arena };
    if (set->writes_mark)
        put_unit(&data, set, BYTE_ORDER_MARK);
    for (size_t at = 0; at < text.size;) {
        int32_t c = mr_utf8_decode(text, &at);
        if (c > set->highest)
            return miscoded(expr, eval, set);
        if (set->unit_size == 2 && c > 0xFFFF) {
            put_unit(&data, set, HIGH_SURROGATE + ((c - 0x10000) >> 10));
            c = LOW_SURROGATE + (c & 0x3FF);
        }
        put_unit(&data, set, c);
    }
    return mr_eval_admit(eval, expr, data.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&data)));
}

static bool decode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const charset *named = mr_prepared(expr, eval, args[1].bytes, find_charset);
    if (!named)
        return false;
    mr_bytes data = args[0].bytes;
    if (!named->unit_size)
        return mr_utf8_is_valid(data) ? mr_give(out, args[0]) : miscoded(expr, eval, named);
    charset set = *named, reversed = { .unit_size = set.unit_size, .little_endian = true };
    set.little_endian |= set.reads_mark && unit_at(data, &reversed, 0) == BYTE_ORDER_MARK;
    mr_buf text = { .arena = eval->arena };
    size_t at = set.reads_mark && unit_at(data, &set, 0) == BYTE_ORDER_MARK ? set.unit_size : 0;
    for (; at < data.size; at += set.unit_size) {
        int64_t c = unit_at(data, &set, at);
        if (set.unit_size == 2 && (c & ~0x3FF) == HIGH_SURROGATE &&
            (unit_at(data, &set, at + 2) & ~0x3FF) == LOW_SURROGATE) {
            at += 2;
            c = 0x10000 + ((c & 0x3FF) << 10) + (unit_at(data, &set, at) & 0x3FF);
        }
        if (c > set.highest || !utf8proc_codepoint_valid((int32_t)c))
            return miscoded(expr, eval, named);
        mr_utf8_append(&text, (int32_t)c);
    }
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

/* With more than two arguments, decode is another function altogether: a CASE in which null matches null. */
static bool bind_decode(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 2)
        return mr_bind_param(binder, call, 0, MR_P_BINARY) && mr_bind_param(binder, call, 1, MR_P_STRING) &&
               bind_charset(binder, call);
    mr_expr **branches = mr_arena_copy(binder->arena, call->args + 1, (call->arg_count - 1) * sizeof *branches);
    for (uint32_t i = 0; i + 2 < call->arg_count; i += 2)
        branches[i] = MR_BIND(binder, "<=>", call->where, call->args[0], branches[i]);
    return mr_node_become(call, mr_bind_call(binder, "when", branches, call->arg_count - 1, call->where));
}

static const mr_function functions[] = {
    { .name = "base64",
      .params = MR_PARAMS(MR_P_BINARY),
      .result = &mr_type_string,
      .call = base64,
      .usage = "base64(data)",
      .summary = "As Base64, in lines of 76 characters.",
      .example = { "base64('mill')", "bWlsbA==" } },
    { .name = "unbase64",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_binary,
      .call = unbase64,
      .usage = "unbase64(str)",
      .summary = "Reads Base64.",
      .example = { "unbase64('bWlsbA==')", "mill" } },
    { .name = "hex",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_string,
      .call = hex,
      .bind = bind_hex,
      .usage = "hex(x)",
      .summary = "An integer, or the bytes of a string, in hexadecimal.",
      .example = { "hex(255)", "FF" } },
    { .name = "unhex",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_binary,
      .call = unhex,
      .usage = "unhex(str)",
      .summary = "Reads hexadecimal as bytes. Null if it is not hexadecimal.",
      .example = { "unhex('6D696C6C')", "mill" } },
    { .name = "encode",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_binary,
      .call = encode,
      .bind = bind_charset,
      .usage = "encode(str, charset)",
      .summary = "The bytes in UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE, UTF-16LE or UTF-32.",
      .example = { "hex(encode('é', 'ISO-8859-1'))", "E9" } },
    { .name = "decode",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .result = &mr_type_string,
      .call = decode,
      .bind = bind_decode,
      .flags = MR_FN_VARIADIC,
      .usage = "decode(data, charset)",
      .summary = "Undoes `encode`. `decode(x, a, then, b, then…[, else])` is a CASE on x.",
      .example = { "decode(X'E9', 'ISO-8859-1')", "é" } },
};

const mr_function_family mr_encoding_functions = { "Encodings and URLs", functions, MR_COUNT(functions) };
