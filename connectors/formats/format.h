/* connectors/formats/format.h: a table's columns to and from the text of one record, as JSON or CSV.
 * A codec lives in the plan, is read-only, and may be used by all workers at once. */
#pragma once

#include "connectors/formats/json_rows.h"
#include "connectors/options.h"
#include "expr/csv/csv.h"

typedef enum { MR_FORMAT_JSON, MR_FORMAT_CSV, MR_FORMAT_AVRO, MR_FORMAT_PROTOBUF, MR_FORMAT_TEXT } mr_format_kind;

typedef struct {
    mr_format_kind kind;
    const mr_table *table;
    const mr_type *schema;
    bool has_not_null;
    mr_csv_options options; /* JSON uses only its `values`. */
    mr_json_rows json;
    const mr_json_encoder *encoder;
} mr_codec;

extern const mr_option_spec mr_json_format_options[], mr_csv_format_options[];

/* The first reads the declared columns. With `for_people`, CSV is by default made safe to open in a spreadsheet. */
const mr_codec *mr_codec_for_reading(mr_plan *plan, const mr_table *table, mr_format_kind kind, mr_error *err);
const mr_codec *mr_codec_for_writing(mr_plan *plan, const mr_table *table, const mr_type *schema, mr_format_kind kind,
                                     bool for_people, mr_error *err);

/* Reads the table's JSON options into `options`, for JSON that needs no codec. */
MR_MUST_USE bool mr_codec_json_options(mr_plan *plan, const mr_table *table, bool reading, mr_json_options *options,
                                       mr_error *err);

void mr_json_options_keep_microseconds(mr_json_options *options, mr_arena *arena); /* In the times that are written. */

/* Rows borrow from the text and the arena. Failure gives NULL and a RECORD error, which never quotes the text. */
const mr_value *mr_codec_decode(const mr_codec *codec, mr_bytes text, mr_arena *arena, mr_error *err);

/* From CSV that has been split. `places` gives each column's field, or is NULL if they are in order. */
const mr_value *mr_codec_convert(const mr_codec *codec, const mr_csv_fields *fields, const uint32_t *places,
                                 mr_arena *arena, mr_error *err);

/* The RECORD error for a row with the wrong number of fields. `whose` is what has `width` of them, such as "table". */
void mr_codec_explain_width(const mr_codec *codec, const mr_csv_fields *fields, const char *whose, uint32_t width,
                            mr_error *err);

void mr_codec_encode(const mr_codec *codec, const mr_value *row, mr_arena *scratch, mr_buf *out);

/* The separators that files are commonly saved with. */
#define MR_COMMON_SEPARATORS ",;\t|"
bool mr_hint_separator(mr_error *err, char separator); /* Returns false. */

mr_format_kind mr_format_of(const mr_table *table); /* Its `format`, or what its change events are in. */
bool mr_is_debezium(const mr_table *table);

/* NULL, with a RECORD error, if a column that is declared NOT NULL is null. */
const mr_value *mr_row_check_not_null(const mr_table *table, const mr_value *row, mr_error *err);
