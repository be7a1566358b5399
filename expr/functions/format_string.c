/* expr/functions/format_string.c: printf, as Java's Formatter has it. */
#include <ctype.h>
#include <math.h>
#include <utf8proc.h>

#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/text/casing.h"
#include "expr/text/digits.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"
#include "expr/time/cursor.h"

#define FLAGS "-#+ 0,(<"
enum { LEFT = 1, ALTERNATE = 2, PLUS = 4, SPACE = 8, ZEROS = 16, COMMAS = 32, PARENTHESES = 64, PREVIOUS = 128 };
enum { SIGNS = PLUS | SPACE | PARENTHESES, FORMAT_SIZE_MAX = 1 << 20 };

/* Some fixed text, and then a conversion, unless it is the last. */
typedef struct {
    mr_bytes text;
    char conversion; /* In lower case. */
    bool capitals;
    unsigned flags;
    int64_t argument;         /* From 1. */
    int64_t width, precision; /* -1 where there is none. */
} piece;

typedef struct {
    piece *pieces;
    size_t count;
} format;

static const struct {
    const char *letters;
    unsigned flags;
    bool takes_precision;
} conversions[] = {
    { "sSbB", LEFT, true },
    { "cC%", LEFT, false },
    { "n", 0, false },
    { "d", LEFT | ZEROS | SIGNS | COMMAS, false },
    { "oxX", LEFT | ZEROS | ALTERNATE, false },
    { "eE", LEFT | ZEROS | SIGNS | ALTERNATE, true },
    { "f", LEFT | ZEROS | SIGNS | ALTERNATE | COMMAS, true },
    { "gG", LEFT | ZEROS | SIGNS | COMMAS, true },
};

static bool is_sound(const piece *p, char letter)
{
    if (((p->flags & (LEFT | ZEROS)) && p->width < 0) || (p->flags & (LEFT | ZEROS)) == (LEFT | ZEROS) ||
        (p->flags & (PLUS | SPACE)) == (PLUS | SPACE))
        return false;
    for (size_t i = 0; letter && i < MR_COUNT(conversions); i++)
        if (strchr(conversions[i].letters, letter))
            return !(p->flags & ~(conversions[i].flags | PREVIOUS)) &&
                   (p->precision < 0 || conversions[i].takes_precision);
    return false;
}

/* After the percent sign: [argument$][flags][width][.precision]letter */
static bool read_conversion(mr_bytes *rest, piece *p)
{
    mr_bytes ahead = *rest;
    int64_t argument;
    if (mr_cursor_number(&ahead, 1, 9, &argument) && mr_cursor_char(&ahead, '$')) {
        *rest = ahead;
        p->argument = argument;
    }
    for (const char *flag; rest->size && *rest->data && (flag = strchr(FLAGS, *rest->data)); mr_cursor_skip(rest, 1)) {
        unsigned bit = 1U << (strlen(FLAGS) - strlen(flag));
        if (p->flags & bit)
            return false;
        p->flags |= bit;
    }
    mr_cursor_number(rest, 1, 9, &p->width);
    if ((mr_cursor_char(rest, '.') && !mr_cursor_number(rest, 1, 9, &p->precision)) || !rest->size)
        return false;
    unsigned char letter = *rest->data;
    mr_cursor_skip(rest, 1);
    p->conversion = (char)tolower(letter);
    p->capitals = isupper(letter);
    return p->argument != 0 && is_sound(p, (char)letter);
}

static bool takes_argument(const piece *p)
{
    return p->conversion && p->conversion != '%' && p->conversion != 'n';
}

static const void *compile(mr_arena *arena, mr_bytes text, mr_error *err)
{
    format *f = MR_ARENA_NEW(arena, format);
    mr_bytes rest = text;
    int64_t next_argument = 1, last_argument = 0;
    for (size_t at; (at = mr_bytes_find(rest, 0, MR_BYTES("%"))) != SIZE_MAX;) {
        piece p = { .text = mr_bytes_slice(rest, 0, at), .argument = -1, .width = -1, .precision = -1 };
        mr_cursor_skip(&rest, at + 1);
        if (text.size > FORMAT_SIZE_MAX || !read_conversion(&rest, &p) || ((p.flags & PREVIOUS) && !last_argument)) {
            mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN,
                           p.argument ? "INVALID_FORMAT" : "INVALID_PARAMETER_VALUE.ZERO_INDEX",
                           "conversion %zu of this format is malformed or not supported", f->count + 1);
            mr_error_hint(err, "Use %%s, %%b, %%c, %%d, %%o, %%x, %%e, %%f, %%g or %%n, and %%%% for a percent sign.");
            return NULL;
        }
        if (takes_argument(&p))
            last_argument = p.argument = p.flags & PREVIOUS ? last_argument
                                         : p.argument > 0   ? p.argument
                                                            : next_argument++;
        MR_ARENA_PUSH(arena, f->pieces, f->count, p);
    }
    MR_ARENA_PUSH(arena, f->pieces, f->count, (piece){ .text = rest });
    return f;
}

static void put_copies(mr_buf *out, char c, int64_t count)
{
    if (count > 0) {
        memset(mr_buf_reserve(out, count), c, count);
        out->size += count;
    }
}

static void put_signed(mr_buf *out, const piece *p, bool negative, const char *prefix, mr_bytes body, bool zeros)
{
    bool bracketed = negative && (p->flags & PARENTHESES);
    mr_buf_text(out, bracketed ? "(" : negative ? "-" : p->flags & PLUS ? "+" : p->flags & SPACE ? " " : "");
    mr_buf_text(out, prefix);
    put_copies(out, '0', zeros && (p->flags & ZEROS) ? p->width - (int64_t)(out->size + body.size + bracketed) : 0);
    mr_buf_append(out, body.data, body.size);
    mr_buf_text(out, bracketed ? ")" : "");
}

static void put_plain(mr_buf *out, const piece *p, mr_digits number, int places)
{
    mr_digits_round(&number, number.point + places, MR_TIE_UP);
    mr_digits_put_whole(out, &number, MR_MAX(number.point, 1), p->flags & COMMAS ? 3 : 0);
    if (places || (p->flags & ALTERNATE))
        mr_buf_byte(out, '.');
    mr_digits_put_fraction(out, &number, places);
}

static void put_finite(mr_buf *out, const piece *p, mr_digits number)
{
    int precision = p->conversion == 'd' ? 0 : p->precision < 0 ? 6 : (int)p->precision;
    if (p->conversion == 'd' || p->conversion == 'f') {
        put_plain(out, p, number, precision);
        return;
    }
    int significant = p->conversion == 'e' ? precision + 1 : MR_MAX(precision, 1);
    mr_digits_round(&number, significant, MR_TIE_UP);
    int exponent = number.count ? number.point - 1 : 0;
    if (p->conversion == 'g' && exponent >= -4 && exponent < significant) {
        put_plain(out, p, number, significant - exponent - 1);
        return;
    }
    number.point = 1;
    put_plain(out, p, number, significant - 1);
    mr_buf_printf(out, "e%+03d", exponent);
}

static void put_decimal_number(mr_buf *out, const piece *p, const mr_type *type, const mr_value *value)
{
    if ((type->kind == MR_FLOAT || type->kind == MR_DOUBLE) && !isfinite(value->real)) {
        if (isnan(value->real))
            mr_buf_text(out, "NaN");
        else
            put_signed(out, p, value->real < 0, "", MR_BYTES("Infinity"), false);
        return;
    }
    mr_digits number = mr_digits_of(type, value);
    mr_buf body = { .arena = out->arena };
    put_finite(&body, p, number);
    put_signed(out, p, number.negative, "", mr_buf_bytes(&body), true);
}

static void put_bits(mr_buf *out, const piece *p, const mr_type *type, int64_t integer)
{
    uint64_t bits = (uint64_t)integer & (UINT64_MAX >> (64 - (8 << (type->kind - MR_TINYINT))));
    bool octal = p->conversion == 'o';
    put_signed(out, p, false,
               !(p->flags & ALTERNATE) ? ""
               : octal                 ? "0"
                                       : "0x",
               mr_bytes_of(mr_arena_format(out->arena, octal ? "%" PRIo64 : "%" PRIx64, bits)), true);
}

static void put_text(mr_buf *out, const piece *p, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    if (p->conversion == 'b')
        mr_buf_text(out, !value->null && (type->kind != MR_BOOLEAN || value->integer) ? "true" : "false");
    else if (value->null)
        mr_buf_text(out, "null");
    else
        mr_value_format(out, type, value, zone);
    if (p->precision >= 0)
        out->size = mr_utf8_skip(mr_buf_bytes(out), 0, p->precision);
}

/* Into an empty buffer. False if the conversion does not take this value. */
static bool convert(mr_buf *out, const piece *p, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    if (value->null || p->conversion == 's' || p->conversion == 'b') {
        put_text(out, p, type, value, zone);
        return true;
    }
    if (!mr_type_is_number(type) || mr_type_is_integer(type) == (strchr("efg", p->conversion) != NULL))
        return false;
    if (p->conversion == 'c') {
        if (type->kind == MR_BIGINT || !utf8proc_codepoint_valid((int32_t)value->integer))
            return false;
        mr_utf8_append(out, (int32_t)value->integer);
    } else if (p->conversion == 'o' || p->conversion == 'x') {
        put_bits(out, p, type, value->integer);
    } else {
        put_decimal_number(out, p, type, value);
    }
    return true;
}

static bool put_conversion(const mr_expr *expr, mr_eval *eval, const mr_value *args, const piece *p, mr_buf *out)
{
    mr_buf converted = { .arena = eval->arena };
    bool cuts = p->conversion == 's' || p->conversion == 'b';
    if (!mr_eval_admit(eval, expr, MR_MAX(MR_MAX(p->width, cuts ? 0 : p->precision), 0), 0))
        return false;
    if (!takes_argument(p))
        mr_buf_byte(&converted, p->conversion == 'n' ? '\n' : '%');
    else if (p->argument >= expr->arg_count)
        return mr_eval_fail(eval, expr, "INVALID_FORMAT", "the format needs %" PRId64 " values, but has %" PRIu32,
                            p->argument, expr->arg_count - 1);
    else if (!convert(&converted, p, expr->args[p->argument]->type, &args[p->argument], expr->session->zone))
        return mr_eval_fail(eval, expr, "INVALID_FORMAT", "%%%c cannot format this value of type %s", p->conversion,
                            mr_type_sql(eval->arena, expr->args[p->argument]->type));
    mr_bytes text = mr_buf_bytes(&converted);
    text = p->capitals ? mr_change_case(eval->arena, text, MR_CASE_UPPER) : text;
    int64_t spaces = p->width > 0 ? p->width - (int64_t)mr_utf8_count(text) : 0;
    put_copies(out, ' ', p->flags & LEFT ? 0 : spaces);
    mr_buf_append(out, text.data, text.size);
    put_copies(out, ' ', p->flags & LEFT ? spaces : 0);
    return mr_eval_admit(eval, expr, out->size > MR_VALUE_BYTES_MAX ? out->size : converted.capacity, 0);
}

static bool format_string(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (args[0].null)
        return mr_give(out, MR_NULL);
    const format *f = mr_prepared(expr, eval, args[0].bytes, compile);
    if (!f)
        return false;
    mr_buf text = { .arena = eval->arena };
    for (const piece *p = f->pieces; p < f->pieces + f->count; p++) {
        mr_buf_append(&text, p->text.data, p->text.size);
        if (p->conversion && !put_conversion(expr, eval, args, p, &text))
            return false;
    }
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool bind_format_string(mr_binder *binder, mr_expr *call)
{
    return mr_prepare_constant(binder, call, 0, compile);
}

static const mr_function functions[] = {
    { .name = "format_string",
      .aliases = MR_ALIASES("printf"),
      .params = MR_PARAMS(MR_P_STRING, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_string,
      .call = format_string,
      .bind = bind_format_string,
      .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "format_string(format, x…)",
      .summary = "Writes values by a format, as Java's printf does.",
      .example = { "format_string('%s: %,.1f', 'total', 1234.56D)", "total: 1,234.6" } },
};

const mr_function_family mr_format_string_functions = { "Strings", functions, MR_COUNT(functions) };
