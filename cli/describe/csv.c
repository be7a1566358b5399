/* Each field is turned into the JSON value that it stands for, so that types are inferred in one way. */
#include "cli/describe/csv.h"

#include <ctype.h>
#include <fnmatch.h>

#include "cli/describe/infer.h"
#include "expr/convert.h"
#include "expr/csv/csv.h"
#include "expr/text/utf8.h"

enum { TITLES_MAX = 19, LINES_LOOKED_AT = 1000 };

typedef struct {
    mr_ddl *table;
    mr_csv_options options;
    mr_csv_fields *rows; /* Those that are not empty. */
    uint32_t row_count;
} csv_sample;

static const char *get_option(const void *table, const char *name, mr_span *where)
{
    *where = MR_NO_SPAN;
    return mr_ddl_get(table, name);
}

static bool read_options(const mr_ddl *table, mr_csv_options *options, mr_error *err)
{
    static const mr_session session = { 0 };
    *options = (mr_csv_options){ .values.strict = true };
    return mr_csv_options_read(&(mr_option_source){ get_option, table, table->arena, &session, true }, options, err);
}

static size_t filled_width(mr_csv_fields fields)
{
    while (fields.count && !mr_trim_blanks(fields.items[fields.count - 1]).size)
        fields.count--;
    return fields.count;
}

static void split_lines(csv_sample *self, mr_lines lines)
{
    mr_arena *arena = self->table->arena;
    const char *comment = mr_ddl_get(self->table, "comment");
    for (uint32_t i = 0; i < lines.count; i++) {
        mr_bytes line = lines.items[i];
        mr_csv_fields fields;
        if (line.size && !(comment && *comment == *line.data) &&
            !(i == 0 && line.size == 5 && !memcmp(line.data, "sep=", 4)) &&
            mr_csv_split(&self->options, line, arena, &fields) == MR_CSV_WHOLE && filled_width(fields))
            MR_ARENA_PUSH(arena, self->rows, self->row_count, fields);
    }
}

/* A space after each separator of the first row is padding, and a quote may follow it. */
static void split_unpadded(csv_sample *self, mr_lines lines)
{
    split_lines(self, lines);
    bool is_padded = self->row_count && self->rows->count > 1 && !mr_ddl_get(self->table, "ignoreLeadingWhiteSpace");
    for (size_t i = 1; is_padded && i < self->rows->count; i++)
        is_padded = self->rows->items[i].size && *self->rows->items[i].data == ' ';
    if (!is_padded)
        return;
    mr_ddl_set(self->table, "ignoreLeadingWhiteSpace", "true");
    self->options.trim_leading = true;
    self->rows = NULL;
    self->row_count = 0;
    split_lines(self, lines);
}

/* The number of fields that most of the first rows have, and the larger if two tie. */
static size_t usual_width(const csv_sample *self, uint32_t *most)
{
    uint32_t looked_at = MR_MIN(self->row_count, (uint32_t)LINES_LOOKED_AT);
    size_t usual = 0;
    *most = 0;
    for (uint32_t i = 0; i < looked_at; i++) {
        size_t width = self->rows[i].count;
        uint32_t count = 0;
        for (uint32_t other = i; width != usual && other < looked_at; other++)
            count += self->rows[other].count == width;
        if (count > *most || (count == *most && width > usual)) {
            *most = count;
            usual = width;
        }
    }
    return usual;
}

const char *mr_csv_find_separator(const mr_ddl *table, mr_lines lines, uint32_t *count)
{
    static const char *const separators[] = { "\t", ";", "|", "," };
    const char *best = NULL;
    size_t best_width = 0;
    *count = 0;
    lines.count = MR_MIN(lines.count, (uint32_t)LINES_LOOKED_AT);
    for (size_t i = 0; i < MR_COUNT(separators); i++) {
        mr_ddl trial = mr_ddl_copy(table);
        csv_sample sample = { &trial };
        uint32_t alike;
        mr_ddl_set(&trial, "sep", separators[i]);
        if (!read_options(&trial, &sample.options, &(mr_error){ 0 }))
            continue;
        split_unpadded(&sample, lines);
        size_t width = usual_width(&sample, &alike);
        if (width > 1 && (alike > *count || (alike == *count && width > best_width))) {
            best = separators[i];
            best_width = width;
            *count = alike;
        }
    }
    return best;
}

/* A number with a zero or a plus in front is a code, whose text matters. */
static bool is_plain_number(const char *text)
{
    return fnmatch("?(-)@(0|[1-9]*([0-9]))?(.+([0-9]))?([eE]?([+-])+([0-9]))", text, FNM_EXTMATCH) == 0;
}

static const mr_json *value_of(const csv_sample *self, mr_bytes field)
{
    enum { NUMBER_BYTES_MAX = 64 };
    mr_arena *arena = self->table->arena;
    mr_json *value = MR_ARENA_NEW(arena, mr_json);
    mr_buf plain = { .arena = arena };
    if (!field.size || mr_bytes_equal(field, self->options.null_value))
        return value;
    field = mr_trim_blanks(field);
    value->text = (mr_bytes){ mr_arena_string(arena, field), field.size };
    value->kind = mr_bytes_among(field, "true|false") ? MR_JSON_BOOLEAN : MR_JSON_STRING;
    if (!field.size || field.size > NUMBER_BYTES_MAX || !(isdigit((unsigned char)*field.data) || *field.data == '-'))
        return value;
    if (is_plain_number(value->text.data) && !(self->options.decimal_comma && mr_csv_number_is_ambiguous(field, '.'))) {
        value->kind = MR_JSON_NUMBER;
    } else if (strpbrk(value->text.data, ",.") && mr_csv_number_to_plain(field, self->options.decimal_comma, &plain) &&
               is_plain_number(mr_buf_string(&plain))) {
        value->kind = MR_JSON_NUMBER;
        value->text = mr_buf_bytes(&plain);
    }
    return value;
}

static bool has_decimal_commas(const csv_sample *self)
{
    if (mr_bytes_equal(self->options.separator, MR_BYTES(",")))
        return false;
    for (uint32_t i = 0; i < MR_MIN(self->row_count, (uint32_t)LINES_LOOKED_AT); i++) {
        for (size_t own = 0; own < self->rows[i].count; own++) {
            mr_bytes text = mr_trim_blanks(self->rows[i].items[own]);
            if (text.size && memchr(text.data, ',', text.size) && !mr_csv_number_is_ambiguous(text, ',') &&
                mr_csv_number_to_plain(text, true, &(mr_buf){ .arena = self->table->arena }))
                return true;
        }
    }
    return false;
}

/* Whether the word stands in a column with no numbers, where it may be a value, as NA is among countries. */
static bool is_among_words(const csv_sample *self, size_t width, mr_bytes word)
{
    for (size_t column = 0; column < width; column++) {
        bool has_word = false, has_number = false;
        for (uint32_t i = 0; i < self->row_count; i++) {
            mr_bytes field = column < self->rows[i].count ? self->rows[i].items[column] : MR_BYTES("");
            has_number |= field.size && isdigit((unsigned char)*field.data);
            has_word |= mr_bytes_equal(field, word);
        }
        if (has_word && !has_number)
            return true;
    }
    return false;
}

/* A word such as NULL is taken for null if it stands in a column that has numbers too. */
static void find_null_value(csv_sample *self, size_t width)
{
    for (size_t column = 0; column < width && !mr_ddl_get(self->table, "nullValue"); column++) {
        mr_bytes word = { 0 };
        bool has_number = false;
        for (uint32_t i = 0; i < self->row_count; i++) {
            mr_bytes field = column < self->rows[i].count ? self->rows[i].items[column] : MR_BYTES("");
            has_number |= field.size && isdigit((unsigned char)*field.data);
            word = field.size && mr_bytes_among(field, "null|\\N|NA|N/A|#N/A|none") ? field : word;
        }
        if (word.size && has_number && !(mr_bytes_among(word, "NA|none") && is_among_words(self, width, word))) {
            self->options.null_value = word;
            mr_ddl_set(self->table, "nullValue", mr_arena_string(self->table->arena, word));
        }
    }
}

/* A header's fields are mostly words, and none is a number or a time. */
static bool is_header(const csv_sample *self, mr_csv_fields fields)
{
    size_t words = 0;
    for (size_t i = 0; i < fields.count; i++) {
        const mr_json *value = value_of(self, fields.items[i]);
        if (value->kind != MR_JSON_NULL &&
            (value->kind != MR_JSON_STRING || !fnmatch("[0-9][0-9]*[-/:]*", value->text.data, 0)))
            return false;
        words += value->kind == MR_JSON_STRING;
    }
    return words > 0;
}

/* Finds the header or first record, below any title lines. A title fills fewer fields than the row after it. */
static uint32_t find_top(const csv_sample *self, size_t width)
{
    uint32_t top = 0;
    while (top < MR_MIN(self->row_count - 1, (uint32_t)TITLES_MAX) &&
           (filled_width(self->rows[top]) < MR_MIN(width, (size_t)2) || self->rows[top].count < width ||
            filled_width(self->rows[top]) * 2 <= filled_width(self->rows[top + 1])))
        top++;
    return top;
}

/* Columns that the header cannot name are taken in their order. */
static const char *name_column(csv_sample *self, const mr_csv_fields *header, size_t index)
{
    mr_arena *arena = self->table->arena;
    mr_bytes text = header && index < header->count ? mr_trim_blanks(header->items[index]) : MR_BYTES("");
    char *name = mr_arena_string(arena, text);
    for (char *at = name; (at = strpbrk(at, "\r\n\t"));)
        *at = ' ';
    if (mr_can_be_column_name((mr_bytes){ name, text.size }) && !mr_ddl_column(self->table, name))
        return name;
    if (header)
        mr_ddl_set(self->table, "enforceSchema", "true");
    return mr_arena_format(arena, "_c%zu", index);
}

static bool reorders_header(mr_csv_fields row, mr_csv_fields header)
{
    bool has_moved = false;
    for (size_t i = 0; row.count == header.count && i < row.count; i++) {
        size_t at = i;
        for (size_t tried = 1; !mr_bytes_equal(row.items[at], header.items[i]); tried++, at = (at + 1) % row.count)
            if (tried == row.count)
                return false;
        has_moved |= at != i;
    }
    return has_moved;
}

/* Columns that are taken in their order must have one order in every file. */
static bool check_order(const csv_sample *self, mr_csv_fields header, mr_error *err)
{
    for (uint32_t i = 0; i < self->row_count; i++) {
        if (!reorders_header(self->rows[i], header))
            continue;
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the files have their columns in different orders");
        return mr_error_hint(err, "Give each column a name of its own in the headers, or describe the files apart.");
    }
    return true;
}

bool mr_csv_infer_columns(mr_ddl *table, mr_lines lines, bool is_file, mr_error *err)
{
    csv_sample self = { table };
    uint32_t alike;
    if (!read_options(table, &self.options, err))
        return false;
    split_unpadded(&self, lines);
    if (!self.row_count)
        return true;
    size_t width = usual_width(&self, &alike);
    self.options.decimal_comma = is_file && has_decimal_commas(&self);
    uint32_t top = is_file ? find_top(&self, width) : 0;
    const char *given = mr_ddl_get(table, "header");
    bool has_header = given ? mr_bytes_among(mr_bytes_of(given), "true") : is_file && is_header(&self, self.rows[top]);
    const mr_csv_fields *header = has_header ? &self.rows[top] : NULL;
    if (is_file)
        mr_ddl_set(table, "header", has_header ? "true" : "false");
    if (header)
        width = filled_width(*header);
    find_null_value(&self, width);
    bool is_all_text = true, is_order_given = mr_ddl_get(table, "enforceSchema");
    for (size_t column = 0; column < width; column++) {
        mr_json_list values = { 0 };
        for (const mr_csv_fields *row = header ? header + 1 : self.rows; row < self.rows + self.row_count; row++) {
            bool repeats_header = header && mr_bytes_equal(row->items[0], header->items[0]) && is_header(&self, *row);
            if (row->count >= width && (header ? filled_width(*row) : row->count) <= width && !repeats_header)
                mr_json_list_add(&values, value_of(&self, row->items[column]), table->arena);
        }
        const char *name = name_column(&self, header, column);
        const mr_type *type = mr_infer_type(&(mr_column_inference){ table }, name, values);
        mr_ddl_add_column(table, name, type);
        is_all_text &= type->kind == MR_STRING;
    }
    if (header && !given && is_all_text)
        mr_ddl_remark(table, "The first line is taken for a header. If it is a record, pass --option header=false.");
    return !header || is_order_given || !mr_ddl_get(table, "enforceSchema") || check_order(&self, *header, err);
}
