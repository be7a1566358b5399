/* expr/csv/csv.h: one CSV record to and from values. Tables (`values.strict`) follow RFC 4180, as spreadsheets do;
 * from_csv, to_csv and the dialect `spark` follow Spark, whose quotes are escaped with a backslash. */
#pragma once

#include "expr/json/scalar.h"

typedef struct {
    mr_json_options values;
    mr_bytes separator, null_value;
    mr_bytes empty_value; /* What an empty string is written as, or "" is read as. */
    mr_bytes nan, infinity, negative_infinity;
    char quote, escape, comment; /* 0 for none. */
    bool trim_leading, trim_trailing;
    bool checks_utf8;   /* In a table, whatever its dialect. */
    bool decimal_comma; /* The file writes 12,5. */
    bool counts_time;   /* A timestampUnit is given, so any number in a timestamp is a count of it. */
    bool quote_all, quote_quotes, escape_formulas;
} mr_csv_options;

/* `values.strict` and `escape_formulas` hold their defaults on the way in. */
MR_MUST_USE bool mr_csv_options_read(const mr_option_source *source, mr_csv_options *options, mr_error *err);

typedef struct {
    mr_bytes *items; /* They borrow from the text and the arena. */
    size_t count;
} mr_csv_fields;

typedef enum {
    MR_CSV_WHOLE,
    MR_CSV_UNCLOSED,  /* The text ends inside quotes. */
    MR_CSV_MALFORMED, /* Text follows a closing quote, or there are too many fields. */
    MR_CSV_SEVERAL,   /* Only if strict: a line ends outside quotes. */
} mr_csv_outcome;

enum { MR_CSV_FIELDS_MAX = 20480 };

/* Splits a record that has no line end of its own. Unless strict, it takes stray quotes as Spark does. */
mr_csv_outcome mr_csv_split(const mr_csv_options *options, mr_bytes text, mr_arena *arena, mr_csv_fields *out);

/* Says what is wrong with the record, as a RECORD error. Returns false. */
bool mr_csv_explain(const mr_csv_options *options, mr_bytes text, mr_csv_outcome outcome, mr_error *err);
/* Adds a hint if the record seems to use Spark's backslash escape. */
void mr_csv_hint_escape(const mr_csv_options *options, mr_bytes text, mr_error *err);

/* False, with *out null, if the text does not fit. */
MR_MUST_USE bool mr_csv_read_value(const mr_csv_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                                   mr_value *out);

/* Appends a number such as 1,234.5 with no grouping and a decimal point. False for what is ambiguous, or no number. */
MR_MUST_USE bool mr_csv_number_to_plain(mr_bytes text, bool decimal_comma, mr_buf *out);
/* Whether the mark may either group digits or start a fraction, as in 1,234. */
bool mr_csv_number_is_ambiguous(mr_bytes text, char mark);

/* A hint for text that does not fit the type, or NULL. */
const char *mr_csv_hint(const mr_csv_options *options, const mr_type *type, mr_bytes text);

/* These write no line end. The first returns whether it marked any text so as not to be taken for a formula. */
bool mr_csv_write_row(const mr_csv_options *options, const mr_type *schema, const mr_value *row, mr_arena *scratch,
                      mr_buf *out);
void mr_csv_write_header(const mr_csv_options *options, const mr_type *schema, mr_buf *out);
