/* expr/csv/split.c: cuts a record into fields. libcsv reads the standard's quoting. It knows neither an escape
 * character nor a long separator, and copies every field, so the other cases are cut here. */
#include "expr/csv/csv.h"

#include <csv.h>

typedef struct {
    const mr_csv_options *options;
    mr_arena *arena;
    mr_csv_fields *fields;
    const char *at, *end;
    bool has_line_end;
    mr_csv_outcome outcome;
} splitter;

static bool is_blank(char byte)
{
    return (unsigned char)byte <= ' ';
}

static bool holds_line_end(mr_bytes text)
{
    return text.size && (memchr(text.data, '\n', text.size) || memchr(text.data, '\r', text.size));
}

static void add_field(splitter *s, mr_bytes field)
{
    if (s->fields->count < MR_CSV_FIELDS_MAX)
        MR_ARENA_PUSH(s->arena, s->fields->items, s->fields->count, field);
    else
        s->outcome = MR_CSV_MALFORMED;
}

static void copy_field(void *data, size_t size, void *context)
{
    splitter *s = context;
    add_field(s, data ? (mr_bytes){ mr_arena_copy(s->arena, data, size), size } : s->options->null_value);
}

static int never(unsigned char byte)
{
    return 0;
}

static mr_csv_outcome split_standard(splitter s, bool *in_quotes)
{
    struct csv_parser parser;
    size_t size = s.end - s.at;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser, s.options->separator.data[0]);
    csv_set_quote(&parser, s.options->quote);
    csv_set_space_func(&parser, never);
    csv_set_term_func(&parser, never);
    /* With room for the whole record, it never calls realloc and has nothing to free. */
    parser.entry_size = size + 2;
    parser.entry_buf = mr_arena_alloc(s.arena, parser.entry_size);
    *s.fields = (mr_csv_fields){ 0 };
    bool parsed = csv_parse(&parser, s.at, size, copy_field, NULL, &s) == size;
    *in_quotes = parser.quoted;
    if (!parsed)
        return MR_CSV_MALFORMED;
    return csv_fini(&parser, copy_field, NULL, &s) == 0 ? s.outcome : MR_CSV_UNCLOSED;
}

static bool at_field_end(const splitter *s, const char *at)
{
    mr_bytes separator = s->options->separator;
    return at == s->end || ((size_t)(s->end - at) >= separator.size && memcmp(at, separator.data, separator.size) == 0);
}

static const char *past_blanks(const splitter *s, const char *at)
{
    while (!at_field_end(s, at) && is_blank(*at))
        at++;
    return at;
}

static mr_bytes read_bare(splitter *s)
{
    const char *stop = memmem(s->at, s->end - s->at, s->options->separator.data, s->options->separator.size);
    mr_bytes field = { s->at, (stop ? stop : s->end) - s->at };
    s->at += field.size;
    if (s->has_line_end && holds_line_end(field))
        s->outcome = MR_CSV_SEVERAL;
    while (s->options->trim_trailing && field.size && is_blank(field.data[field.size - 1]))
        field.size--;
    return field;
}

static mr_bytes read_quoted(splitter *s)
{
    char quote = s->options->quote, escape = s->options->escape;
    mr_buf field = { .arena = s->arena };
    mr_buf_byte(&field, *s->at++);
    for (; s->at < s->end; s->at++) {
        if (*s->at == escape && s->end - s->at > 1 && (s->at[1] == quote || s->at[1] == escape))
            s->at++;
        else if (*s->at == quote)
            break;
        mr_buf_byte(&field, *s->at);
    }
    const char *last_quote = s->at;
    while (s->end - last_quote > 1 && last_quote[1] == quote)
        last_quote++;
    if (last_quote > s->at && at_field_end(s, last_quote + 1)) { /* Of several quotes at the end, the last closes. */
        mr_buf_append(&field, s->at, last_quote - s->at);
        s->at = last_quote;
        s->outcome = MR_CSV_MALFORMED;
    }
    if (s->at == s->end) {
        s->outcome = MR_MAX(s->outcome, MR_CSV_UNCLOSED);
    } else if (at_field_end(s, past_blanks(s, s->at + 1))) {
        s->at = past_blanks(s, s->at + 1);
    } else {
        /* Spark takes a quote in the middle to mean that the field was not quoted after all. */
        mr_bytes rest = read_bare(s);
        mr_buf_append(&field, rest.data, rest.size);
        s->outcome = MR_CSV_MALFORMED;
        return mr_buf_bytes(&field);
    }
    return field.size > 1 ? (mr_bytes){ field.data + 1, field.size - 1 } : s->options->empty_value;
}

static mr_csv_outcome split_escaped(splitter s)
{
    const mr_csv_options *options = s.options;
    for (*s.fields = (mr_csv_fields){ 0 };; s.at += options->separator.size) {
        if (options->trim_leading)
            s.at = past_blanks(&s, s.at);
        bool quoted = options->quote && s.at < s.end && *s.at == options->quote;
        mr_bytes field = quoted ? read_quoted(&s) : read_bare(&s);
        add_field(&s, quoted || field.size ? field : options->null_value);
        if (s.at == s.end)
            return s.outcome;
    }
}

mr_csv_outcome mr_csv_split(const mr_csv_options *options, mr_bytes text, mr_arena *arena, mr_csv_fields *out)
{
    const char *first = text.size ? text.data : "";
    splitter s = { options, arena, out, first, first + text.size, options->values.strict && holds_line_end(text) };
    bool standard = options->values.strict && options->quote && options->escape == options->quote &&
                    options->separator.size == 1 && !options->trim_leading && !options->trim_trailing;
    if (!standard || !memchr(first, options->quote, text.size))
        return split_escaped(s);
    bool in_quotes;
    mr_csv_outcome outcome = split_standard(s, &in_quotes);
    if (outcome == MR_CSV_WHOLE) /* libcsv does not say which fields had quotes. */
        return s.has_line_end ? split_escaped(s) : outcome;
    mr_csv_options as_spark_writes = *options;
    as_spark_writes.escape = '\\';
    splitter spark = s;
    spark.options = &as_spark_writes;
    if (memmem(first, text.size, "\\\"", 2) && split_escaped(spark) == MR_CSV_WHOLE)
        return MR_CSV_WHOLE;
    /* A quote inside a bare field, as in 5" pipe, is only text. */
    return outcome == MR_CSV_MALFORMED && !in_quotes ? split_escaped(s) : outcome;
}

bool mr_csv_explain(mr_csv_outcome outcome, mr_error *err)
{
    if (outcome == MR_CSV_SEVERAL) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "malformed CSV: there is a line end outside quotes");
        return mr_error_hint(err, "Send each row as a record of its own.");
    }
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "malformed CSV: %s",
                 outcome == MR_CSV_UNCLOSED ? "a quote is never closed"
                                            : "text follows a closing quote, or there are over 20480 fields");
    return mr_error_hint(err, "Write a quote inside a quoted field twice. If quotes are only text, set 'quote' = ''.");
}
