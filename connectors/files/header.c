/* connectors/files/header.c: matches a CSV file's header to the declared columns, or says why it cannot. */
#include "connectors/files/header.h"

#include <stdatomic.h>

#include "base/log.h"
#include "connectors/files/framing.h"
#include "expr/convert.h"
#include "expr/json/shape.h"

enum { TITLES_MAX = 20, SAMPLED_ROWS = 1000 };

#define NOWHERE UINT32_MAX

/* A record, seen as a header. */
typedef struct {
    mr_bytes separator;
    mr_csv_fields fields;
    uint32_t width; /* With the empty fields at its end. */
    uint32_t *places;
    uint32_t matched;
    const char *missing, *repeated; /* A column of each kind, if any. */
} candidate;

/* "Unit Price", "unit-price" and "unitPrice" all name unit_price. */
static mr_bytes simplified(mr_bytes name, mr_arena *arena)
{
    mr_buf kept = { .arena = arena };
    for (size_t i = 0; i < name.size; i++) {
        if (i + 1 < name.size && memcmp(name.data + i, "\u00A0", 2) == 0)
            i++;
        else if (!strchr(" \t\r\n_-", name.data[i]))
            mr_buf_byte(&kept, name.data[i]);
    }
    return mr_buf_bytes(&kept);
}

/* A field fills only one column. */
static uint32_t take_field(const mr_bytes *names, bool *taken, size_t count, mr_bytes name, bool *repeated)
{
    uint32_t place = NOWHERE;
    for (uint32_t i = 0; i < count; i++) {
        if (!taken[i] && mr_names_match(names[i], name)) {
            taken[i] = true;
            *repeated |= place != NOWHERE;
            place = i;
        }
    }
    return place;
}

static candidate consider(const mr_type *schema, const mr_csv_options *options, mr_bytes record, mr_arena *arena)
{
    candidate c = { options->separator, .places = MR_ARENA_ARRAY(arena, uint32_t, schema->field_count) };
    if (mr_csv_split(options, record, arena, &c.fields) != MR_CSV_WHOLE)
        c.fields.count = 0;
    c.width = (uint32_t)c.fields.count;
    while (c.fields.count && mr_bytes_equal(c.fields.items[c.fields.count - 1], options->null_value))
        c.fields.count--;
    mr_bytes *simple = MR_ARENA_ARRAY(arena, mr_bytes, c.fields.count);
    for (size_t i = 0; i < c.fields.count; i++)
        simple[i] = simplified(c.fields.items[i], arena);
    bool *repeated = MR_ARENA_ARRAY(arena, bool, schema->field_count),
         *taken = MR_ARENA_ARRAY(arena, bool, c.fields.count);
    for (uint32_t i = 0; i < schema->field_count; i++)
        c.places[i] =
            take_field(c.fields.items, taken, c.fields.count, mr_bytes_of(schema->fields[i].name), &repeated[i]);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        mr_bytes name = mr_bytes_of(schema->fields[i].name);
        if (c.places[i] == NOWHERE)
            c.places[i] = take_field(simple, taken, c.fields.count, simplified(name, arena), &repeated[i]);
        c.matched += c.places[i] != NOWHERE;
        c.missing = c.missing || c.places[i] != NOWHERE ? c.missing : name.data;
        c.repeated = repeated[i] ? name.data : c.repeated;
    }
    return c;
}

/* Spark's dialect takes a file as it is, and infers nothing from it. */
static bool infers(const mr_codec *codec)
{
    return codec->options.values.strict;
}

static bool infers_separator(const mr_codec *codec)
{
    return infers(codec) && !mr_option_find(codec->table, "sep") && !mr_option_find(codec->table, "delimiter");
}

/* The option `header`, or else the dialect's default. */
static bool has_header(const mr_codec *codec, bool otherwise)
{
    return mr_option_bool(codec->table, "header", otherwise && infers(codec));
}

static bool names_half(const mr_codec *codec, const candidate *c)
{
    return c->matched * 2 >= codec->schema->field_count;
}

/* The record under the separator that makes it name the most columns. */
static candidate consider_separators(const mr_codec *codec, mr_bytes record, mr_arena *scratch)
{
    mr_csv_options options = codec->options;
    candidate best = consider(codec->schema, &options, record, scratch);
    for (const char *separator = MR_COMMON_SEPARATORS; best.missing && infers(codec) && *separator; separator++) {
        options.separator = (mr_bytes){ separator, 1 };
        candidate other = consider(codec->schema, &options, record, scratch);
        if (other.matched > best.matched && names_half(codec, &other))
            best = other;
    }
    return best;
}

static mr_csv_options *own_options(mr_csv_header *header, mr_arena *arena)
{
    mr_codec *copy = mr_arena_copy(arena, header->codec, sizeof *copy);
    header->codec = copy;
    return &copy->options;
}

static mr_error *fail(mr_csv_header *header, const char *file, mr_arena *arena)
{
    header->settled = true;
    header->problem = MR_ARENA_NEW(arena, mr_error);
    mr_error_set(header->problem, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the header of \"%s\" does not fit table \"%s\"", file,
                 header->codec->table->name);
    return header->problem;
}

static bool is_padded(const mr_csv_fields *names)
{
    for (size_t i = 1; i < names->count; i++)
        if (!names->items[i].size || names->items[i].data[0] != ' ')
            return false;
    return names->count > 1;
}

static bool shows_decimal_comma(const mr_csv_header *header, mr_bytes record, mr_arena *scratch)
{
    const mr_type *schema = header->codec->schema;
    mr_csv_fields fields;
    if (mr_csv_split(&header->codec->options, record, scratch, &fields) != MR_CSV_WHOLE)
        return false;
    for (uint32_t i = 0; fields.count >= header->field_count && i < schema->field_count; i++) {
        mr_bytes text = mr_trim_blanks(fields.items[header->places ? header->places[i] : i]);
        mr_buf plain = { .arena = scratch };
        if (mr_type_is_number(schema->fields[i].type) && text.size && memchr(text.data, ',', text.size) &&
            !mr_csv_number_is_ambiguous(text, ',') && mr_csv_number_to_plain(text, true, &plain))
            return true;
    }
    return false;
}

/* Only a file that is not separated by commas can have decimal commas as a rule. In another, one is likely a slip. */
static void infer_decimal_mark(mr_csv_header *header, mr_bytes rows, mr_arena *arena, mr_arena *scratch)
{
    if (!infers(header->codec) || mr_bytes_equal(header->codec->options.separator, MR_BYTES(",")))
        return;
    mr_framing framing = mr_framing_for(header->codec);
    mr_frame frame;
    for (uint32_t n = 0; n < SAMPLED_ROWS && mr_framing_next(&framing, &rows, true, &frame); n++) {
        if (shows_decimal_comma(header, frame.text, scratch)) {
            own_options(header, arena)->decimal_comma = true;
            return;
        }
    }
}

static void adopt(mr_csv_header *header, const candidate *c, bool by_name, mr_bytes record, mr_arena *arena)
{
    const mr_codec *codec = header->codec;
    header->settled = true;
    header->text = (mr_bytes){ mr_arena_copy(arena, record.data, record.size), record.size };
    header->field_count = by_name ? (uint32_t)c->fields.count : codec->schema->field_count;
    header->width = header->field_count + c->width - (uint32_t)c->fields.count;
    if (by_name)
        header->places = mr_arena_copy(arena, c->places, codec->schema->field_count * sizeof *header->places);
    if (!mr_bytes_equal(c->separator, codec->options.separator))
        own_options(header, arena)->separator = c->separator;
    if (by_name && is_padded(&c->fields) && mr_option_bool(codec->table, "ignoreLeadingWhiteSpace", infers(codec)))
        own_options(header, arena)->trim_leading = true;
}

/* A title may look like a header with some names missing. It is a title if a better header follows. */
static bool has_header_below(const mr_csv_header *header, mr_bytes below, mr_arena *scratch)
{
    mr_framing framing = mr_framing_for(header->codec);
    mr_frame frame;
    for (uint32_t n = header->titles + 1; n < TITLES_MAX && mr_framing_next(&framing, &below, true, &frame); n++)
        if (!consider_separators(header->codec, frame.text, scratch).missing)
            return true;
    return false;
}

/* Whether the record has a number, a time or a truth value where the table does, as no header or title would. */
static bool is_plainly_a_row(const mr_csv_header *header, mr_bytes record, mr_arena *scratch)
{
    const mr_type *schema = header->codec->schema;
    mr_csv_header none = { header->codec, .field_count = schema->field_count };
    const mr_value *row = mr_csv_header_decode(&none, record, scratch, &(mr_error){ 0 });
    for (uint32_t i = 0; row && i < schema->field_count; i++)
        if (!row[i].null && schema->fields[i].type->kind != MR_STRING && schema->fields[i].type->kind != MR_BINARY)
            return true;
    return false;
}

/* Excel's way to say the separator is a first line such as sep=; */
static bool take_separator_line(mr_csv_header *header, mr_bytes record, mr_arena *arena)
{
    size_t size = strlen("sep=");
    const char *separator = record.size == size + 1 && memcmp(record.data, "sep=", size) == 0 && record.data[size]
                                ? strchr(MR_COMMON_SEPARATORS, record.data[size])
                                : NULL;
    if (separator && infers_separator(header->codec))
        own_options(header, arena)->separator = (mr_bytes){ separator, 1 };
    return separator && infers(header->codec);
}

static void refuse_names(mr_csv_header *header, const candidate *c, const char *file, mr_arena *arena)
{
    mr_error *problem = fail(header, file, arena);
    mr_error_cause(problem, "It has no column \"%s\".", c->missing);
    mr_error_hint(problem, "To take the columns in their order, set 'enforceSchema' = 'true'.%s",
                  has_header(header->codec, false) ? "" : " If that line is a row, set 'header' = 'false'.");
}

static void seek_header(mr_csv_header *header, const char *file, mr_bytes record, mr_bytes below, mr_arena *arena,
                        mr_arena *scratch)
{
    const mr_codec *codec = header->codec;
    uint32_t count = codec->schema->field_count;
    bool promised = has_header(codec, false), possible = has_header(codec, true);
    bool in_order = mr_option_bool(codec->table, "enforceSchema", !infers(codec));
    candidate c = consider_separators(codec, record, scratch);
    bool may_be_row = !promised && is_plainly_a_row(header, record, scratch);
    bool is_named = c.matched * 2 > count || (names_half(codec, &c) && !may_be_row);
    /* Unless the options say that there is a header, a line that fills every column is a row and not a title. */
    bool may_be_title = promised ? !in_order : count > 1 && c.fields.count != count && !may_be_row;
    if (possible && c.missing && may_be_title && has_header_below(header, below, scratch)) {
        header->titles++;
    } else if (!possible || (!promised && !is_named && !header->titles)) {
        header->settled = true;
        header->field_count = count;
    } else if (!mr_bytes_equal(c.separator, codec->options.separator) && !infers_separator(codec)) {
        mr_error_cause(fail(header, file, arena), "It uses another separator.");
        mr_hint_separator(header->problem, c.separator.data[0]);
    } else if (c.repeated && !in_order) {
        mr_error_cause(fail(header, file, arena), "It has column \"%s\" more than once.", c.repeated);
    } else if (!c.missing || (in_order && !header->titles)) {
        adopt(header, &c, !in_order, record, arena);
        if (header->titles)
            mr_log(MR_LOG_NOTE, "passed over %u %s above the header of \"%s\"", header->titles,
                   header->titles == 1 ? "line" : "lines", file);
    } else if (is_named && !has_header_below(header, below, scratch)) {
        refuse_names(header, &c, file, arena);
    } else if (++header->titles == TITLES_MAX) {
        mr_csv_header_end(header, file, arena);
    }
}

void mr_csv_header_end(mr_csv_header *header, const char *file, mr_arena *arena)
{
    if (header->settled || !header->titles)
        return;
    mr_error_cause(fail(header, file, arena), "No line near the top names the columns, such as \"%s\".",
                   header->codec->schema->fields[0].name);
    mr_error_hint(header->problem, "If the file has no header, set 'header' = 'false'. If it calls the columns "
                                   "something else, set 'enforceSchema' = 'true'.");
}

/* A spreadsheet saves an empty row as its separators, perhaps with empty quotes between them. */
static bool is_empty_row(const mr_csv_options *options, mr_bytes record)
{
    for (size_t i = 0; i < record.size; i++) {
        char byte = record.data[i];
        /* The last of these bytes ends a file from MS-DOS. */
        bool filler = byte == ' ' || byte == '\t' || byte == '\x1A';
        if (byte == options->quote && i + 1 < record.size && record.data[i + 1] == byte)
            i++;
        else if (!filler && !memchr(options->separator.data, byte, options->separator.size))
            return false;
    }
    return true;
}

/* The user is told, since a row that is passed over as empty may have been meant as a row of nulls. */
static void tell_of_empty_row(const char *file)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&told))
        mr_log(MR_LOG_NOTE,
               "rows of empty fields are passed over, as in \"%s\"; 'dialect' = 'spark' reads them as nulls", file);
}

static bool is_spaces(mr_bytes record)
{
    for (size_t i = 0; i < record.size; i++)
        if ((unsigned char)record.data[i] > ' ')
            return false;
    return true;
}

bool mr_csv_header_offer(mr_csv_header *header, const char *file, mr_bytes record, mr_bytes below, mr_arena *arena)
{
    const mr_codec *codec = header->codec;
    if (is_spaces(record) || (codec->options.comment && record.data[0] == codec->options.comment))
        return false;
    if (infers(codec) && is_empty_row(&codec->options, record)) {
        tell_of_empty_row(file);
        return false;
    }
    if (header->settled)
        return !mr_bytes_equal(record, header->text) || !infers(codec);
    if (take_separator_line(header, record, arena))
        return false;
    mr_arena scratch = { 0 };
    seek_header(header, file, record, below, arena, &scratch);
    if (header->settled && !header->problem)
        infer_decimal_mark(header, (mr_bytes){ record.data, below.data + below.size - record.data }, arena, &scratch);
    mr_arena_free(&scratch);
    return header->settled && !header->text.size;
}

const mr_value *mr_csv_header_decode(const mr_csv_header *header, mr_bytes record, mr_arena *arena, mr_error *err)
{
    const mr_codec *codec = header->codec;
    mr_csv_fields fields;
    mr_csv_outcome outcome = mr_csv_split(&codec->options, record, arena, &fields);
    if (outcome != MR_CSV_WHOLE) {
        mr_csv_explain(&codec->options, record, outcome, err);
        return NULL;
    }
    while (fields.count > header->field_count && fields.count <= header->width &&
           mr_bytes_equal(fields.items[fields.count - 1], codec->options.null_value))
        fields.count--;
    if (fields.count == header->field_count)
        return mr_codec_convert(codec, &fields, header->places, arena, err);
    uint32_t expected = fields.count > header->width ? MR_MAX(header->width, header->field_count) : header->field_count;
    mr_codec_explain_width(codec, &fields, header->text.size ? "header" : "table", expected, err);
    mr_csv_hint_escape(&codec->options, record, err);
    return NULL;
}

mr_bytes mr_csv_header_line(const mr_codec *codec, mr_arena *arena)
{
    mr_buf header = { .arena = arena };
    if (mr_option_bool(codec->table, "header", false)) {
        mr_csv_write_header(&codec->options, codec->schema, &header);
        mr_buf_byte(&header, '\n');
    }
    return mr_buf_bytes(&header);
}

bool mr_file_check_header(const char *path, mr_bytes header, mr_bytes start, mr_error *err)
{
    if (!header.size || (start.size >= header.size - 1 && memcmp(start.data, header.data, header.size - 1) == 0 &&
                         (start.size < header.size || strchr("\r\n", start.data[header.size - 1]))))
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot add rows to \"%s\", which has another header", path);
    return mr_error_hint(err, "Write to a new file, or use INSERT OVERWRITE.");
}
