/* expr/functions/number_text.c: to_char and to_number, which write and read a decimal by a format such as S$9,999.00.
 * to_char also writes times and binary values, and to_binary reads the latter. */
#include <ctype.h>

#include "base/encoding.h"
#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/numbers/decimal.h"
#include "expr/text/utf8.h"
#include "expr/time/cursor.h"
#include "expr/types/coerce.h"

#define DIGIT_PLACES "09,"

enum { FORMAT_BYTES_MAX = 1000 };

static const bool lenient = true; /* The `data` of the try_ forms. */

typedef struct {
    /* A character for each token: 0 9 , . $ S, M for MI, and < > around the rest for PR. All the digits of a run are
     * as its first. */
    const char *tokens;
    int precision, scale;
} number_format;

static char *tokenize(mr_arena *arena, mr_bytes text)
{
    mr_buf tokens = { .arena = arena };
    if (text.size >= 2 && mr_bytes_among(mr_bytes_from(text, text.size - 2), "PR"))
        mr_buf_byte(&tokens, '<');
    for (char before = 0; text.size; before = tokens.data[tokens.size - 1]) {
        char token = (char)toupper((unsigned char)*text.data);
        if (mr_cursor_word(&text, "MI") || mr_cursor_word(&text, "PR")) {
            mr_buf_byte(&tokens, token == 'M' ? 'M' : '>');
            continue;
        }
        mr_cursor_skip(&text, 1);
        if (token == 'G' || token == 'D')
            token = token == 'G' ? ',' : '.';
        if (!token || !strchr("09,.$S", token))
            token = '?';
        mr_buf_byte(&tokens, isdigit(token) && isdigit(before) ? before : token);
    }
    return mr_buf_string(&tokens);
}

static bool has_loose_comma(const char *tokens, const char *end)
{
    for (const char *at = tokens; at < end; at++)
        if (*at == ',' && (at == tokens || !isdigit(at[-1]) || !isdigit(at[1])))
            return true;
    return false;
}

static bool repeats_a_token(const char *tokens)
{
    for (const char *single = ".SM$>"; *single; single++)
        if (strchr(tokens, *single) != strrchr(tokens, *single))
            return true;
    return false;
}

static bool is_in_order(const char *at)
{
    at += *at == '<';
    at += *at == 'S' || *at == 'M';
    at += *at == '$';
    at += strspn(at, DIGIT_PLACES);
    at += *at == '.';
    at += strspn(at, DIGIT_PLACES);
    return !*at || (strchr("SM>", *at) && !at[1]);
}

static bool check_format(mr_binder *binder, const char *tokens, mr_span where)
{
    const char *digit = strpbrk(tokens, DIGIT_PLACES), *dollar = strchr(tokens, '$'), *point = strchrnul(tokens, '.');
    const struct {
        bool applies;
        const char *code, *problem;
    } faults[] = {
        { !*tokens, "INVALID_FORMAT.EMPTY", "is empty" },
        { !digit, "INVALID_FORMAT.WRONG_NUM_DIGIT", "has no digit" },
        { digit && dollar && digit < dollar, "INVALID_FORMAT.CUR_MUST_BEFORE_DIGIT", "has a digit before its $" },
        { dollar && point < dollar, "INVALID_FORMAT.CUR_MUST_BEFORE_DEC", "has its point before its $" },
        { has_loose_comma(tokens, point), "INVALID_FORMAT.CONT_THOUSANDS_SEPS", "needs digits around each comma" },
        { strchr(point, ',') != NULL, "INVALID_FORMAT.THOUSANDS_SEPS_MUST_BEFORE_DEC", "has a comma after its point" },
        { repeats_a_token(tokens), "INVALID_FORMAT.WRONG_NUM_TOKEN", "has a sign, a point or a $ twice" },
        { !is_in_order(tokens), "INVALID_FORMAT.UNEXPECTED_TOKEN", "has a character out of place" },
    };
    for (size_t i = 0; i < MR_COUNT(faults); i++) {
        if (faults[i].applies) {
            mr_bind_fail(binder, where, faults[i].code, "this number format %s", faults[i].problem);
            return mr_error_hint(binder->error, "Write it as in 'S$9,999.00'. The sign may also be MI, or come last.");
        }
    }
    return true;
}

/* Leaves the format in the call's `data`, unless it is null. */
static bool bind_format(mr_binder *binder, mr_expr *call)
{
    const mr_expr *text = call->args[1];
    if (!mr_node_need_constant(binder, call, 1))
        return false;
    if (text->constant.null)
        return true;
    if (text->constant.bytes.size > FORMAT_BYTES_MAX)
        return mr_bind_fail(binder, text->where, MR_LIMIT_EXCEEDED, "a number format cannot be longer than %d bytes",
                            FORMAT_BYTES_MAX);
    number_format *format = MR_ARENA_NEW(binder->arena, number_format);
    format->tokens = tokenize(binder->arena, text->constant.bytes);
    const char *point = strchrnul(format->tokens, '.');
    for (const char *at = format->tokens; *at; at++) {
        format->precision += !!isdigit(*at);
        format->scale += isdigit(*at) && at > point;
    }
    call->data = format;
    return check_format(binder, format->tokens, text->where);
}

/* Reads the digits and commas that stand for the `count` places at `places`. Groups are compared from the right. */
static bool read_groups(mr_bytes *rest, const char *places, size_t count, bool is_fraction, mr_buf *number)
{
    size_t size = 0;
    for (; size < rest->size; size++) {
        unsigned char c = rest->data[size];
        if (isdigit(c))
            mr_buf_byte(number, (char)c);
        else if (c != ',' && !isspace(c))
            break;
    }
    const char *text = rest->data;
    mr_cursor_skip(rest, size);
    for (;; count--) {
        size_t wanted = 0, given = 0;
        for (; count && places[count - 1] != ','; count--)
            wanted++;
        for (; size && text[size - 1] != ','; size--)
            given += !!isdigit((unsigned char)text[size - 1]);
        if (given > wanted || (given < wanted && places[count] == '0' && !is_fraction))
            return false;
        if (!count)
            return !size;
        size -= size > 0;
    }
}

static bool read_number(const number_format *format, mr_bytes rest, const mr_type *type, mr_arena *arena,
                        mr_int128 *out)
{
    mr_buf number = { .arena = arena };
    bool negative = false, opened = false, closed = false, is_fraction = false, has_point = false;
    for (const char *at = format->tokens; *at; at++) {
        size_t places = strspn(at, DIGIT_PLACES);
        if (places) {
            if (!read_groups(&rest, at, places, is_fraction, &number))
                return false;
            at += places - 1;
        } else if (*at == '.') {
            is_fraction = true;
            if ((has_point = mr_cursor_char(&rest, '.')))
                mr_buf_byte(&number, '.');
        } else if (*at == '<' || *at == '>') {
            *(*at == '<' ? &opened : &closed) = mr_cursor_char(&rest, *at);
        } else if (*at == '$') {
            if (!mr_cursor_char(&rest, '$'))
                return false;
        } else if (*at == 'M' || !mr_cursor_char(&rest, '+')) {
            negative ^= mr_cursor_char(&rest, '-');
        }
    }
    if (rest.size || opened != closed || number.size == has_point ||
        !mr_decimal_parse(mr_buf_bytes(&number), type, out))
        return false;
    *out = negative != closed ? -*out : *out;
    return true;
}

static bool to_number(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_int128 unscaled;
    if (read_number(expr->data, args[0].bytes, expr->type, eval->arena, &unscaled))
        return mr_give(out, MR_UNSCALED(unscaled));
    if (expr->function->data == &lenient)
        return mr_give(out, MR_NULL);
    mr_eval_fail(eval, expr, "INVALID_FORMAT.MISMATCH_INPUT", "%s does not have the number format %s",
                 mr_eval_quote(eval, &mr_type_string, &args[0]), mr_eval_quote(eval, &mr_type_string, &args[1]));
    return mr_error_hint(eval->error, "Use try_to_number to get null instead.");
}

static bool bind_to_number(mr_binder *binder, mr_expr *call)
{
    if (!bind_format(binder, call))
        return false;
    const number_format *format = call->data ? call->data : &(number_format){ .precision = 10 };
    call->type = mr_type_decimal(binder->arena, format->precision, format->scale);
    return format->precision <= MR_DECIMAL_DIGITS ||
           mr_bind_fail(binder, call->args[1]->where, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
                        "a DECIMAL cannot have more than %d digits", MR_DECIMAL_DIGITS);
}

/* A character for each digit of the format: a space where the number has none, and all # if it does not fit. */
static const char *lay_out_digits(const number_format *format, mr_int128 unscaled, int scale, mr_arena *arena)
{
    mr_buf plain = { .arena = arena };
    mr_decimal_format(&plain, unscaled, scale);
    const char *whole = mr_buf_string(&plain);
    whole += strspn(whole, "-0");
    int whole_size = (int)strcspn(whole, "."), whole_places = format->precision - format->scale;
    const char *fraction = whole + whole_size + (scale > 0);
    int fraction_size = scale;
    while (fraction_size && fraction[fraction_size - 1] == '0')
        fraction_size--;
    char *digits = mr_arena_alloc(arena, format->precision);
    if (whole_size > whole_places || fraction_size > format->scale)
        return memset(digits, '#', format->precision);
    memset(digits, ' ', whole_places);
    memset(digits + whole_places, '0', format->scale);
    memcpy(digits + whole_places - whole_size, whole, whole_size);
    memcpy(digits + whole_places, fraction, fraction_size);
    return digits;
}

/* Appends `c`, but in front of any characters at the end of the text that are among `passed`. */
static void put_before(mr_buf *text, char c, const char *passed)
{
    size_t at = text->size;
    mr_buf_byte(text, c);
    for (; at && strchr(passed, text->data[at - 1]); at--) {
        text->data[at] = text->data[at - 1];
        text->data[at - 1] = c;
    }
}

static void blank_lone_point(mr_buf *text)
{
    size_t end = text->size;
    while (end && text->data[end - 1] == ' ')
        end--;
    if (end && text->data[end - 1] == '.')
        text->data[end - 1] = ' ';
}

static void put_sign(mr_buf *text, char token, bool negative)
{
    if (token == '<') {
        mr_buf_text(text, negative ? "<" : "");
    } else if (negative || token == 'S') {
        blank_lone_point(text);
        put_before(text, token == '>' ? '>' : negative ? '-' : '+', " ");
    } else {
        mr_buf_text(text, token == 'M' ? " " : "  ");
    }
}

static bool number_to_char(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const number_format *format = expr->data;
    const char *digit = lay_out_digits(format, args[0].decimal, expr->args[0]->type->scale, eval->arena);
    mr_buf text = { .arena = eval->arena };
    for (const char *at = format->tokens; *at; at++) {
        char last = text.size ? text.data[text.size - 1] : '\0', c = isdigit(*at) ? *digit++ : *at;
        if (strchr("SM<>", c)) {
            put_sign(&text, c, args[0].decimal < 0);
        } else if ((c == ' ' && *at == '9') || (c == ',' && !isdigit(last))) {
            put_before(&text, ' ', "+-<");
        } else {
            if (c == '.' && last == ' ')
                text.data[text.size - 1] = '0';
            mr_buf_byte(&text, c == ' ' ? '0' : c);
        }
    }
    blank_lone_point(&text);
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool bind_binary_to_char(mr_binder *binder, mr_expr *call)
{
    mr_expr *format = call->args[1];
    if (format->kind != MR_EXPR_CONSTANT || format->constant.null)
        return mr_bind_fail(binder, format->where, "NON_FOLDABLE_ARGUMENT",
                            "the format of a binary value must be a constant, and not null");
    mr_bytes name = mr_trim_blanks(format->constant.bytes);
    if (mr_bytes_among(name, "UTF-8"))
        return mr_node_become(call, MR_BIND(binder, "decode", call->where, call->args[0], format));
    if (mr_bytes_among(name, "BASE64|HEX"))
        return mr_node_become(call, MR_BIND(binder, mr_arena_string(binder->arena, name), call->where, call->args[0]));
    return mr_bind_fail(binder, format->where, "INVALID_PARAMETER_VALUE.BINARY_FORMAT",
                        "the format of a binary value must be 'base64', 'hex' or 'utf-8'");
}

static bool bind_to_char(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    if (mr_type_is_datetime(type))
        return mr_node_become(call, mr_bind_call(binder, "date_format", call->args, 2, call->where));
    if (type->kind == MR_BINARY)
        return bind_binary_to_char(binder, call);
    if (!mr_type_is_number(type) && type->kind != MR_STRING && type->kind != MR_VOID)
        return mr_bind_wrong_type(binder, call, 0, "a number, a date, a timestamp or binary");
    const mr_type *decimal = mr_type_is_number(type) ? mr_type_as_decimal(binder->arena, type)
                                                     : mr_type_decimal(binder->arena, MR_DECIMAL_DIGITS, 18);
    return mr_coerce_arg(binder, call, 0, decimal) && bind_format(binder, call);
}

static bool refuse_encoding(const mr_expr *expr, mr_eval *eval, const mr_value *text, const char *name, mr_value *out)
{
    if (expr->function->data == &lenient)
        return mr_give(out, MR_NULL);
    mr_eval_fail(eval, expr, "CONVERSION_INVALID_INPUT", "%s is not %s", mr_eval_quote(eval, &mr_type_string, text),
                 name);
    return mr_error_hint(eval->error, "Use try_to_binary to get null instead.");
}

/* `data` is unhex, over a row of the arguments. */
static bool from_hex(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_eval_on(expr->data, eval, args, out) &&
           (!out->null || refuse_encoding(expr, eval, &args[0], "hexadecimal", out));
}

static bool from_base64(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes;
    mr_buf data = { .arena = eval->arena };
    size_t padded = mr_bytes_find(text, 0, MR_BYTES("="));
    bool ends_well = padded == SIZE_MAX || mr_bytes_among(mr_bytes_from(text, padded), "=|==");
    return ends_well && mr_base64_decode(&data, text) ? mr_give(out, MR_TEXT(mr_buf_bytes(&data)))
                                                      : refuse_encoding(expr, eval, &args[0], "Base64", out);
}

static bool bind_to_binary(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 2 && !mr_node_need_constant(binder, call, 1))
        return false;
    mr_value format = call->arg_count == 2 ? call->args[1]->constant : MR_TEXT(MR_BYTES("hex"));
    if (!format.null && mr_bytes_among(format.bytes, "UTF-8|UTF8"))
        return mr_node_become(call, mr_bind_cast(binder, call->args[0], call->type, MR_CAST_EXPLICIT, call->where));
    if (!format.null && mr_bytes_among(format.bytes, "HEX|BASE64")) {
        call->call = mr_bytes_among(format.bytes, "HEX") ? from_hex : from_base64;
        call->data = MR_BIND(binder, "unhex", call->where, mr_node_stand_ins(binder, call)[0]);
        return call->data;
    }
    if (format.null || call->function->data == &lenient)
        return mr_node_become(call, mr_bind_constant(binder, call->type, MR_NULL, call->where));
    return mr_bind_fail(binder, call->args[1]->where, "DATATYPE_MISMATCH.INVALID_ARG_VALUE",
                        "the format of \"to_binary\" must be 'hex', 'base64' or 'utf-8'");
}

// clang-format off
static const mr_function functions[] = {
    { .name = "to_char", .aliases = MR_ALIASES("to_varchar"), .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .result = &mr_type_string, .call = number_to_char, .bind = bind_to_char, .usage = "to_char(x, format)",
      .summary = "Writes a number by a format of `0 9 , . $ S MI PR`, with # for digits if it does not fit; a date or "
                 "timestamp by a pattern; or a binary value as `hex`, `base64` or `utf-8`.",
      .example = { "to_char(-1234.5, '$9,999.00S')", "$1,234.50-" } },
    { .name = "to_number", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .call = to_number, .bind = bind_to_number,
      .usage = "to_number(str, format)", .summary = "Reads a decimal by a number format, as `to_char` takes it.",
      .example = { "to_number('$1,234.5', '$9,999.99')", "1234.50" } },
    { .name = "try_to_number", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .call = to_number,
      .bind = bind_to_number, .data = &lenient, .usage = "try_to_number(str, format)",
      .summary = "As `to_number`, but null for text that does not fit.",
      .example = { "try_to_number('12', '9') IS NULL", "true" } },
    { .name = "to_binary", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .optional = 1, .result = &mr_type_binary,
      .bind = bind_to_binary, .usage = "to_binary(str[, format])",
      .summary = "Reads `hex`, which is the default, `base64` or `utf-8`.",
      .example = { "to_binary('bWlsbA==', 'base64')", "mill" } },
    { .name = "try_to_binary", .params = MR_PARAMS(MR_P_STRING, MR_P_STRING), .optional = 1,
      .result = &mr_type_binary, .bind = bind_to_binary, .data = &lenient, .usage = "try_to_binary(str[, format])",
      .summary = "As `to_binary`, but null for text that does not fit.",
      .example = { "try_to_binary('xy') IS NULL", "true" } },
};
// clang-format on

const mr_function_family mr_number_text_functions = { "Strings", functions, MR_COUNT(functions) };
