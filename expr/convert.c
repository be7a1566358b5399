#include "expr/convert.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "expr/numbers/decimal.h"
#include "expr/numbers/numerals.h"
#include "expr/numbers/real.h"
#include "expr/time/time.h"
#include "expr/variant/variant.h"

typedef void formatter(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone);

static void format_list(mr_buf *out, const mr_type *type, const mr_value *list, const mr_zone *zone,
                        formatter *format_item)
{
    bool is_map = type->kind == MR_MAP;
    mr_buf_byte(out, type->kind == MR_ARRAY ? '[' : '{');
    for (size_t i = 0; i < list->list.count * (is_map ? 2 : 1); i++) {
        if (i)
            mr_buf_text(out, is_map && i % 2 ? " -> " : ", ");
        if (list->list.items[i].null)
            mr_buf_text(out, "null");
        else
            format_item(out, mr_type_item(type, i), &list->list.items[i], zone);
    }
    mr_buf_byte(out, type->kind == MR_ARRAY ? ']' : '}');
}

void mr_value_format(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    switch (type->kind) {
    case MR_BOOLEAN:
        mr_buf_text(out, value->integer ? "true" : "false");
        break;
    case MR_TINYINT ... MR_BIGINT:
        mr_format_integer(out, value->integer);
        break;
    case MR_FLOAT:
        mr_format_float(out, (float)value->real);
        break;
    case MR_DOUBLE:
        mr_format_double(out, value->real);
        break;
    case MR_DECIMAL:
        mr_decimal_format(out, value->decimal, type->scale);
        break;
    case MR_DATE ... MR_CALENDAR:
        mr_time_format(out, type, value, zone);
        break;
    case MR_VARIANT:
        mr_variant_write_json(out, value->bytes, zone);
        break;
    case MR_ARRAY ... MR_STRUCT:
        format_list(out, type, value, zone, mr_value_format);
        break;
    default:
        mr_buf_append(out, value->bytes.data, value->bytes.size);
    }
}

void mr_value_format_legacy(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    if (type->kind == MR_DECIMAL)
        mr_decimal_format_as_java(out, value->decimal, type->scale);
    else if (mr_type_is_nested(type))
        format_list(out, type, value, zone, mr_value_format_legacy);
    else
        mr_value_format(out, type, value, zone);
}

/* Each of the words is followed by a space. */
static bool is_one_of(mr_bytes text, const char *words)
{
    for (size_t size; *words; words += size + 1) {
        size = strcspn(words, " ");
        if (size == text.size && strncasecmp(words, text.data, size) == 0)
            return true;
    }
    return false;
}

static bool parse_boolean(mr_bytes text, mr_value *out)
{
    *out = MR_INTEGER(is_one_of(text, "true t yes y 1 "));
    return out->integer || is_one_of(text, "false f no n 0 ");
}

/* Takes the sign off, and returns whether it was a minus. */
static bool take_sign(mr_bytes *text)
{
    bool negative = text->size && text->data[0] == '-';
    if (negative || (text->size && text->data[0] == '+'))
        *text = (mr_bytes){ text->data + 1, text->size - 1 };
    return negative;
}

static bool parse_integer(mr_bytes text, const mr_type *type, mr_value *out)
{
    int sign = take_sign(&text) ? -1 : 1;
    int64_t number = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!isdigit((unsigned char)text.data[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, sign * (text.data[i] - '0'), &number))
            return false;
    *out = MR_INTEGER(number);
    return text.size && mr_type_wrap(type, number) == number;
}

/* Java reads 0x1.8p1, but only with its exponent. */
static bool parse_hexadecimal_real(mr_bytes text, bool single, double *out)
{
    char terminated[128], *end;
    if (text.size >= sizeof terminated)
        return false;
    memcpy(terminated, text.data, text.size);
    terminated[text.size] = '\0';
    *out = single ? strtof(terminated, &end) : strtod(terminated, &end);
    return end == terminated + text.size && strpbrk(terminated, "pP");
}

static bool parse_unsigned_real(mr_bytes text, bool single, double *out)
{
    if (!text.size || !(isdigit((unsigned char)text.data[0]) || text.data[0] == '.')) {
        *out = INFINITY;
        return is_one_of(text, "inf infinity ");
    }
    int suffix = tolower((unsigned char)text.data[text.size - 1]);
    text.size -= suffix == 'd' || suffix == 'f';
    if (text.size > 2 && strncasecmp(text.data, "0x", 2) == 0)
        return parse_hexadecimal_real(text, single, out);
    return mr_real_parse(text.data, text.size, single, out);
}

static bool parse_real(mr_bytes text, bool single, mr_value *out)
{
    mr_bytes digits = text;
    bool negative = take_sign(&digits);
    double number;
    if (parse_unsigned_real(digits, single, &number)) {
        *out = MR_REAL(negative ? -number : number);
        return true;
    }
    *out = MR_REAL(NAN);
    return is_one_of(text, "nan ") || mr_bytes_equal(digits, MR_BYTES("NaN"));
}

bool mr_value_parse(mr_bytes text, const mr_type *type, const mr_zone *zone, mr_value *out)
{
    switch (type->kind) {
    case MR_BOOLEAN:
        return parse_boolean(mr_trim_blanks(text), out);
    case MR_TINYINT ... MR_BIGINT:
        return parse_integer(mr_trim_blanks(text), type, out);
    case MR_FLOAT:
    case MR_DOUBLE:
        return parse_real(mr_trim_blanks(text), type->kind == MR_FLOAT, out);
    case MR_DECIMAL:
        out->null = false;
        return mr_decimal_parse(mr_trim_blanks(text), type, &out->decimal);
    case MR_STRING:
    case MR_BINARY:
        *out = MR_TEXT(text);
        return true;
    case MR_DATE ... MR_CALENDAR:
        return mr_time_parse(text, type, zone, out);
    default:
        return false;
    }
}
