/* connectors/formats/format.c: builds the JSON or CSV codec that a table's options describe. */
#include "connectors/formats/format.h"

#include <stdatomic.h>
#include <strings.h>

#include "base/log.h"
#include "expr/json/scan.h"
#include "expr/time/time.h"

static const mr_option_spec common_options[] = {
    { MR_OPTION_TEXT, "timeZone" },
    { MR_OPTION_TEXT, "dateFormat" },
    { MR_OPTION_TEXT, "timestampFormat" },
    { MR_OPTION_TEXT, "timestampNTZFormat" },
    { MR_OPTION_CHOICE, "timestampUnit", "seconds|milliseconds|microseconds|nanoseconds|millis|micros|nanos|s|ms|us|ns",
      .excludes = "timestampFormat", .only = MR_FOR_READING },
    { 0 },
};

#define READING_SWITCH(name)                                                                                           \
    {                                                                                                                  \
        MR_OPTION_BOOLEAN, name, .only = MR_FOR_READING, .is_harmless = true                                           \
    }
#define WRITING_SWITCH(name)                                                                                           \
    {                                                                                                                  \
        MR_OPTION_BOOLEAN, name, .only = MR_FOR_WRITING, .is_harmless = true                                           \
    }

const mr_option_spec mr_json_format_options[] = {
    { MR_OPTION_INCLUDE, .included = common_options },
    { MR_OPTION_CHOICE, "decimalFormat", "numeric|base64", .only = MR_FOR_READING },
    WRITING_SWITCH("ignoreNullFields"),
    READING_SWITCH("allowComments"),
    READING_SWITCH("allowSingleQuotes"),
    READING_SWITCH("allowUnquotedFieldNames"),
    READING_SWITCH("allowNumericLeadingZeros"),
    READING_SWITCH("allowNonNumericNumbers"),
    READING_SWITCH("allowBackslashEscapingAnyCharacter"),
    READING_SWITCH("allowUnquotedControlChars"),
    { 0 },
};

const mr_option_spec mr_csv_format_options[] = {
    { MR_OPTION_INCLUDE, .included = common_options },
    { MR_OPTION_TEXT, "sep", .excludes = "delimiter" },
    { MR_OPTION_TEXT, "delimiter" },
    { MR_OPTION_TEXT, "quote" },
    { MR_OPTION_TEXT, "escape" },
    { MR_OPTION_TEXT, "nullValue" },
    { MR_OPTION_BOOLEAN, "ignoreLeadingWhiteSpace" },
    { MR_OPTION_BOOLEAN, "ignoreTrailingWhiteSpace" },
    WRITING_SWITCH("quoteAll"),
    WRITING_SWITCH("escapeFormulas"),
    { 0 },
};

static const char *get_option(const void *table, const char *name, mr_span *where)
{
    *where = mr_option_where(table, name);
    return mr_option_text(table, name, NULL);
}

static bool check_flat(mr_plan *plan, const mr_table *table, const mr_type *schema, mr_error *err)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const mr_field *column = &schema->fields[i];
        if (column->type->kind >= MR_VARIANT) {
            mr_error_raise(err, MR_FAULT_USAGE, table->where, "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                           "CSV cannot hold column \"%s\", which is %s", column->name,
                           mr_type_sql(&plan->arena, column->type));
            return mr_error_hint(err, "Use a column for each of its parts, or a STRING with to_json or from_json.");
        }
    }
    return true;
}

bool mr_codec_json_options(mr_plan *plan, const mr_table *table, bool reading, mr_json_options *options, mr_error *err)
{
    options->strict = true;
    options->base64_decimals = strcasecmp(mr_option_text(table, "decimalFormat", ""), "base64") == 0;
    return mr_json_options_read(&(mr_option_source){ get_option, table, &plan->arena, table->session, reading },
                                options, err);
}

void mr_json_options_keep_microseconds(mr_json_options *options, mr_arena *arena)
{
    mr_error unused;
    options->timestamp_pattern =
        mr_time_pattern_compile(arena, MR_BYTES("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"), false, &unused);
    options->timestamp_ntz_pattern =
        mr_time_pattern_compile(arena, MR_BYTES("yyyy-MM-dd'T'HH:mm:ss.SSSSSS"), false, &unused);
}

static bool configure(mr_plan *plan, mr_codec *codec, bool reading, mr_error *err)
{
    mr_option_source source = { get_option, codec->table, &plan->arena, codec->table->session, reading };
    codec->options.values.strict = true;
    if (codec->kind == MR_FORMAT_TEXT)
        return true;
    if (codec->kind == MR_FORMAT_JSON)
        return mr_codec_json_options(plan, codec->table, reading, &codec->options.values, err);
    return check_flat(plan, codec->table, codec->schema, err) && mr_csv_options_read(&source, &codec->options, err);
}

const mr_codec *mr_codec_for_reading(mr_plan *plan, const mr_table *table, mr_format_kind kind, mr_error *err)
{
    if (!table->declared) {
        mr_table_refuse_no_columns(table, err);
        return NULL;
    }
    mr_codec *codec = MR_ARENA_NEW(&plan->arena, mr_codec);
    *codec = (mr_codec){ .kind = kind, .table = table, .schema = table->declared };
    codec->options.values.unit_warning = MR_ARENA_NEW(&plan->arena, mr_unit_warning);
    codec->options.values.unit_warning->table = table->name;
    if (!configure(plan, codec, true, err))
        return NULL;
    for (uint32_t i = 0; table->not_null && i < codec->schema->field_count; i++)
        codec->has_not_null |= table->not_null[i];
    if (kind == MR_FORMAT_JSON)
        codec->json = mr_json_rows_create(plan, table, &codec->options.values);
    return codec;
}

const mr_codec *mr_codec_for_writing(mr_plan *plan, const mr_table *table, const mr_type *schema, mr_format_kind kind,
                                     bool for_people, mr_error *err)
{
    mr_codec *codec = MR_ARENA_NEW(&plan->arena, mr_codec);
    *codec = (mr_codec){ .kind = kind, .table = table, .schema = schema, .options.escape_formulas = for_people };
    if (!configure(plan, codec, false, err))
        return NULL;
    if (kind == MR_FORMAT_JSON)
        codec->encoder = mr_json_encoder_create(&plan->arena, schema, &codec->options.values);
    return codec;
}

const mr_value *mr_row_check_not_null(const mr_table *table, const mr_value *row, mr_error *err)
{
    for (uint32_t i = 0; table->declared && table->not_null && i < table->declared->field_count; i++) {
        if (table->not_null[i] && row[i].null) {
            mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" is missing or null, but is declared NOT NULL",
                         table->declared->fields[i].name);
            return NULL;
        }
    }
    return row;
}

static const mr_value *check_not_null(const mr_codec *codec, const mr_value *row, mr_error *err)
{
    return codec->has_not_null ? mr_row_check_not_null(codec->table, row, err) : row;
}

static void explain_misfit(const mr_codec *codec, const mr_field *column, mr_bytes text, mr_arena *arena, mr_error *err)
{
    const char *hint = mr_csv_hint(&codec->options, column->type, text);
    if (column->type->kind == MR_STRING)
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" holds text that is not UTF-8", column->name);
    else
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" holds text that does not fit %s", column->name,
                     mr_type_sql(arena, column->type));
    if (hint)
        mr_error_hint(err, "%s", hint);
}

const mr_value *mr_codec_convert(const mr_codec *codec, const mr_csv_fields *fields, const uint32_t *places,
                                 mr_arena *arena, mr_error *err)
{
    mr_value *row = mr_values_alloc(arena, codec->schema->field_count);
    for (uint32_t i = 0; i < codec->schema->field_count; i++) {
        const mr_field *column = &codec->schema->fields[i];
        uint32_t place = places ? places[i] : i;
        row[i] = MR_NULL;
        if (place < fields->count &&
            !mr_csv_read_value(&codec->options, column->type, fields->items[place], arena, &row[i])) {
            explain_misfit(codec, column, fields->items[place], arena, err);
            return NULL;
        }
    }
    return check_not_null(codec, row, err);
}

bool mr_hint_separator(mr_error *err, char separator)
{
    return mr_error_hint(err, "Set the option 'sep' = '%s'.", separator == '\t' ? "\\t" : (char[]){ separator, 0 });
}

void mr_codec_explain_width(const mr_codec *codec, const mr_csv_fields *fields, const char *whose, uint32_t width,
                            mr_error *err)
{
    for (const char *other = MR_COMMON_SEPARATORS; fields->count == 1 && *other; other++) {
        if (*other != codec->options.separator.data[0] &&
            memchr(fields->items[0].data, *other, fields->items[0].size)) {
            mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the record seems to use another separator");
            mr_hint_separator(err, *other);
            return;
        }
    }
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the row has %zu %s, but the %s has %u", fields->count,
                 fields->count == 1 ? "field" : "fields", whose, width);
    if (fields->count > width)
        mr_error_hint(err, "A value that holds the separator needs quotes around it.");
}

static const mr_value *decode_csv(const mr_codec *codec, mr_bytes text, mr_arena *arena, mr_error *err)
{
    text = mr_without_byte_order_mark(text);
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    mr_csv_fields fields;
    mr_csv_outcome outcome = mr_csv_split(&codec->options, text, arena, &fields);
    if (outcome != MR_CSV_WHOLE) {
        mr_csv_explain(&codec->options, text, outcome, err);
        return NULL;
    }
    if (fields.count == codec->schema->field_count)
        return mr_codec_convert(codec, &fields, NULL, arena, err);
    mr_codec_explain_width(codec, &fields, "table", codec->schema->field_count, err);
    mr_csv_hint_escape(&codec->options, text, err);
    return NULL;
}

const mr_value *mr_codec_decode(const mr_codec *codec, mr_bytes text, mr_arena *arena, mr_error *err)
{
    if (!text.size) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the record is empty");
        return NULL;
    }
    if (codec->kind == MR_FORMAT_CSV)
        return decode_csv(codec, text, arena, err);
    const mr_value *row = mr_json_rows_read(&codec->json, codec->json.decoder, text, arena, err);
    return row ? check_not_null(codec, row, err) : NULL;
}

void mr_codec_encode(const mr_codec *codec, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (codec->kind == MR_FORMAT_JSON)
        mr_json_encode(codec->encoder, &MR_LIST(row, codec->schema->field_count), out);
    else if (mr_csv_write_row(&codec->options, codec->schema, row, scratch, out) && !atomic_flag_test_and_set(&told))
        mr_log(MR_LOG_WARNING,
               "text in table \"%s\" starts with = + - or @, so it gets an apostrophe in front, or a spreadsheet "
               "would run it as a formula. Set 'escapeFormulas' = 'false' to write it unchanged.",
               codec->table->name);
}

mr_format_kind mr_format_of(const mr_table *table)
{
    static const char *const names[] = { "json", "csv", "avro", "protobuf" };
    const char *format = mr_option_text(table, "format", ""), *dash = strchr(format, '-');
    mr_format_kind kind = MR_FORMAT_PROTOBUF;
    while (kind > MR_FORMAT_JSON && strcasecmp(dash ? dash + 1 : format, names[kind]) != 0)
        kind--;
    return kind;
}

bool mr_is_debezium(const mr_table *table)
{
    return strncasecmp(mr_option_text(table, "format", ""), "debezium-", strlen("debezium-")) == 0;
}
