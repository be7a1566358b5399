/* expr/csv/values.c: the text of fields to values, and rows to records. */
#include <math.h>
#include <strings.h>

#include "base/encoding.h"
#include "expr/convert.h"
#include "expr/csv/csv.h"
#include "expr/json/scan.h"
#include "expr/numbers/decimal.h"
#include "expr/time/cursor.h"

static bool is_word(mr_bytes text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* Whether the text is the table's word for NaN or an infinity. */
static bool read_named_real(const mr_csv_options *options, mr_bytes text, mr_value *out)
{
    *out = MR_REAL(mr_bytes_equal(text, options->nan)                 ? NAN
                   : mr_bytes_equal(text, options->infinity)          ? INFINITY
                   : mr_bytes_equal(text, options->negative_infinity) ? -INFINITY
                                                                      : 0);
    return !isfinite(out->real);
}

static bool read_real(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_value *out)
{
    mr_bytes word = mr_trim_blanks(text);
    if (read_named_real(options, text, out))
        return true;
    if (!mr_value_parse(word, type, NULL, out))
        return false;
    return isfinite(out->real) || word.data[word.size - 1] <= '9' || mr_json_non_numeric(word, &out->real);
}

/* Java's own parsers, which are narrower than CAST. */
static bool read_as_spark(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                          mr_value *out)
{
    switch (type->kind) {
    case MR_BOOLEAN:
        *out = MR_INTEGER(is_word(text, "true"));
        return out->integer || is_word(text, "false");
    case MR_TINYINT ... MR_BIGINT:
        return mr_trim_blanks(text).size == text.size && mr_value_parse(text, type, NULL, out);
    case MR_FLOAT:
    case MR_DOUBLE:
        return read_real(options, type, text, out);
    case MR_DECIMAL:
        return mr_scalar_read_grouped(type, text, arena, out);
    case MR_DATE ... MR_CALENDAR:
        return mr_scalar_read_time(&options->values, type, text, out);
    case MR_STRING:
        *out = MR_TEXT(text);
        return !options->checks_utf8 || mr_scalar_read_strictly(&options->values, type, text, arena, out);
    default:
        return mr_value_parse(text, type, NULL, out);
    }
}

/* Such a number is refused as a count since 1970: it is more likely a year, yyyyMMdd or a spreadsheet's day. */
static bool is_date_as_number(const mr_csv_options *options, const mr_type *type, mr_bytes text)
{
    static const struct {
        double low, high;
    } ranges[] = { { 1900, 2200 }, { 10000, 80000 }, { 19000101, 22000101 } }; /* The days are from 1927 to 2119. */
    mr_value number;
    if ((type->kind != MR_TIMESTAMP && type->kind != MR_TIMESTAMP_NTZ) || options->counts_time ||
        options->values.timestamp_pattern ||
        (type->kind == MR_TIMESTAMP_NTZ && options->values.timestamp_ntz_pattern) ||
        (text.size && memchr(text.data, '-', text.size)) || !mr_value_parse(text, &mr_type_double, NULL, &number))
        return false;
    for (size_t i = 0; i < MR_COUNT(ranges); i++)
        if (number.real >= ranges[i].low && number.real < ranges[i].high)
            return true;
    return false;
}

static bool read_shown_number(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                              mr_value *out)
{
    mr_buf plain = { .arena = arena };
    if ((type->kind == MR_FLOAT || type->kind == MR_DOUBLE) && read_named_real(options, text, out))
        return true;
    return mr_type_is_number(type) && mr_csv_number_to_plain(mr_trim_blanks(text), options->decimal_comma, &plain) &&
           mr_scalar_read_strictly(&options->values, type, mr_buf_bytes(&plain), arena, out);
}

static bool is_ambiguous_number(const mr_csv_options *options, const mr_type *type, mr_bytes text)
{
    return options->decimal_comma && mr_type_is_number(type) && mr_csv_number_is_ambiguous(mr_trim_blanks(text), '.');
}

/* A spreadsheet saves a whole number of 12 digits or more as it shows it, such as 1.23457E+15, and the rest is lost. */
static bool is_rounded_by_spreadsheet(const mr_type *type, mr_bytes text)
{
    enum { SHOWN_BYTES_MAX = sizeof "-1.23457E+15" - 1, EXPONENT_MIN = 11 };
    if (text.size < strlen("1.2E+15") || text.data[text.size - 3] != '+' || text.size > SHOWN_BYTES_MAX)
        return false;
    mr_bytes exponent = { text.data + text.size - 2, 2 };
    int64_t power = 0;
    return (mr_type_is_integer(type) || (type->kind == MR_DECIMAL && !type->scale)) &&
           text.data[text.size - 4] == 'E' && mr_cursor_number(&exponent, 2, 2, &power) && power >= EXPONENT_MIN;
}

static bool read_as_meant(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                          mr_value *out)
{
    return !is_date_as_number(options, type, text) && !is_ambiguous_number(options, type, text) &&
           !is_rounded_by_spreadsheet(type, text) &&
           (mr_scalar_read_strictly(&options->values, type, text, arena, out) ||
            read_shown_number(options, type, text, arena, out));
}

const char *mr_csv_hint(const mr_csv_options *options, const mr_type *type, mr_bytes text)
{
    if (is_date_as_number(options, type, text))
        return "It looks like a year, a date or a spreadsheet's day. Set an option like 'timestampFormat' = "
               "'yyyyMMdd'; or 'timestampUnit' = 'seconds', if it does count from 1970.";
    if (is_ambiguous_number(options, type, text))
        return "The file has decimal commas, so this point may group thousands. Save the numbers with no grouping, or "
               "declare a STRING and convert it.";
    if (is_rounded_by_spreadsheet(type, text))
        return "It looks like a long number that a spreadsheet has rounded. Save it with all its digits, or declare a "
               "DOUBLE.";
    const char *hint = mr_scalar_hint(&options->values, type, text);
    return hint || !mr_type_is_number(type) ? hint
                                            : "It is out of range, or has a unit, brackets or other text. Set "
                                              "'nullValue' for a word that means null, or declare a STRING.";
}

bool mr_csv_read_value(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                       mr_value *out)
{
    bool strict = options->values.strict;
    bool absent =
        mr_bytes_equal(text, options->null_value) || (strict && type->kind != MR_STRING && !mr_trim_blanks(text).size);
    bool fits = absent || (strict ? read_as_meant : read_as_spark)(options, type, text, arena, out);
    out->null = absent || !fits;
    return fits;
}

/* What a spreadsheet would run. A signed number is only a number. */
static bool looks_like_formula(mr_bytes text)
{
    mr_value number;
    size_t at = 0;
    while (at < text.size && (unsigned char)text.data[at] <= ' ')
        at++;
    return at < text.size && strchr("=+-@", text.data[at]) && !mr_value_parse(text, &mr_type_double, NULL, &number);
}

static bool needs_quotes(const mr_csv_options *options, mr_bytes text, bool first)
{
    if (!options->quote || options->quote_all)
        return options->quote;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '\n' || byte == '\r' || (byte == options->quote && (options->quote_quotes || i == 0)))
            return true;
    }
    if (first && text.data[0] == (options->comment ? options->comment : '#'))
        return true;
    return memmem(text.data, text.size, options->separator.data, options->separator.size);
}

static bool write_field(const mr_csv_options *options, mr_bytes text, bool is_string, bool first, mr_buf *out)
{
    while (options->trim_leading && text.size && (unsigned char)text.data[0] <= ' ')
        text = (mr_bytes){ text.data + 1, text.size - 1 };
    while (options->trim_trailing && text.size && (unsigned char)text.data[text.size - 1] <= ' ')
        text.size--;
    if (!text.size) {
        mr_buf_append(out, options->empty_value.data, options->empty_value.size);
        return false;
    }
    bool marked = is_string && options->escape_formulas && looks_like_formula(text);
    bool quoted = needs_quotes(options, text, first);
    if (quoted)
        mr_buf_byte(out, options->quote);
    if (marked)
        mr_buf_byte(out, '\'');
    for (size_t i = 0; i < text.size; i++) {
        if (quoted && options->escape && (text.data[i] == options->quote || text.data[i] == options->escape))
            mr_buf_byte(out, options->escape);
        mr_buf_byte(out, text.data[i]);
    }
    if (quoted)
        mr_buf_byte(out, options->quote);
    return marked;
}

static void format_value(const mr_csv_options *options, const mr_type *type, const mr_value *value, mr_buf *out);

/* [1, 2], {a -> 1} and {1, x}, where a null leaves a gap. */
static void format_nested(const mr_csv_options *options, const mr_type *type, const mr_value *value, mr_buf *out)
{
    bool map = type->kind == MR_MAP;
    mr_buf_byte(out, type->kind == MR_ARRAY ? '[' : '{');
    for (size_t i = 0; i < value->list.count * (map ? 2 : 1); i++) {
        const mr_value *item = &value->list.items[i];
        if (i)
            mr_buf_text(out, map && i % 2 ? " ->" : ",");
        if (item->null ? options->null_value.size : i)
            mr_buf_byte(out, ' ');
        if (item->null)
            mr_buf_append(out, options->null_value.data, options->null_value.size);
        else
            format_value(options, mr_type_item(type, i), item, out);
    }
    mr_buf_byte(out, type->kind == MR_ARRAY ? ']' : '}');
}

static void format_value(const mr_csv_options *options, const mr_type *type, const mr_value *value, mr_buf *out)
{
    bool strict = options->values.strict;
    if (type->kind >= MR_ARRAY) {
        format_nested(options, type, value, out);
    } else if (type->kind >= MR_DATE && type->kind <= MR_CALENDAR) {
        mr_scalar_write_time(&options->values, type, value, out);
    } else if (type->kind == MR_DECIMAL && !strict) {
        mr_decimal_format_as_java(out, value->decimal, type->scale);
    } else if (type->kind == MR_BINARY && strict) {
        mr_base64_encode(out, value->bytes);
    } else if (type->kind == MR_BINARY) {
        mr_buf_byte(out, '[');
        for (size_t i = 0; i < value->bytes.size; i++)
            mr_buf_printf(out, "%s%02X", i ? " " : "", (unsigned char)value->bytes.data[i]);
        mr_buf_byte(out, ']');
    } else {
        mr_value_format(out, type, value, options->values.zone);
    }
}

bool mr_csv_write_row(const mr_csv_options *options, const mr_type *schema, const mr_value *row, mr_arena *scratch,
                      mr_buf *out)
{
    mr_buf text = { .arena = scratch };
    bool marked = false;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const mr_type *type = schema->fields[i].type;
        if (i)
            mr_buf_append(out, options->separator.data, options->separator.size);
        if (row[i].null) {
            if (options->null_value.size || options->quote_all)
                write_field(options, options->null_value, false, !i, out);
        } else if (type->kind == MR_STRING) {
            marked |= write_field(options, row[i].bytes, true, !i, out);
        } else {
            text.size = 0;
            format_value(options, type, &row[i], &text);
            write_field(options, mr_buf_bytes(&text), false, !i, out);
        }
    }
    return marked;
}

void mr_csv_write_header(const mr_csv_options *options, const mr_type *schema, mr_buf *out)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (i)
            mr_buf_append(out, options->separator.data, options->separator.size);
        write_field(options, mr_bytes_of(schema->fields[i].name), true, !i, out);
    }
}
