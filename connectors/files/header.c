/* connectors/files/header.c: matches a CSV file's header to the declared columns, or says why it cannot. */
#include "connectors/files/header.h"

#include "base/log.h"
#include "connectors/files/framing.h"
#include "expr/json/shape.h"

enum { TITLES_MAX = 20 };

#define NOWHERE UINT32_MAX

/* A record, seen as a header. */
typedef struct {
    mr_csv_fields fields;
    uint32_t width; /* With the empty fields at its end. */
    uint32_t *places;
    uint32_t matched, misplaced;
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
static uint32_t claim_field(const mr_bytes *names, bool *taken, size_t count, mr_bytes name, bool *repeated)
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
    candidate c = { .places = MR_ARENA_ARRAY(arena, uint32_t, schema->field_count) };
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
            claim_field(c.fields.items, taken, c.fields.count, mr_bytes_of(schema->fields[i].name), &repeated[i]);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        mr_bytes name = mr_bytes_of(schema->fields[i].name);
        if (c.places[i] == NOWHERE)
            c.places[i] = claim_field(simple, taken, c.fields.count, simplified(name, arena), &repeated[i]);
        c.matched += c.places[i] != NOWHERE;
        c.misplaced += c.places[i] != NOWHERE && c.places[i] != i;
        c.missing = c.missing || c.places[i] != NOWHERE ? c.missing : name.data;
        c.repeated = repeated[i] ? name.data : c.repeated;
    }
    return c;
}

static mr_error *fail(mr_csv_header *header, const mr_codec *codec, const char *file, mr_arena *arena)
{
    header->settled = true;
    header->problem = MR_ARENA_NEW(arena, mr_error);
    mr_error_set(header->problem, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the header of \"%s\" does not fit table \"%s\"", file,
                 codec->table->name);
    return header->problem;
}

static bool is_padded(const mr_csv_fields *names)
{
    for (size_t i = 1; i < names->count; i++)
        if (!names->items[i].size || names->items[i].data[0] != ' ')
            return false;
    return names->count > 1;
}

static void adopt(mr_csv_header *header, const mr_codec *codec, const candidate *c, bool by_name, mr_bytes record,
                  mr_arena *arena)
{
    header->settled = true;
    header->text = (mr_bytes){ mr_arena_copy(arena, record.data, record.size), record.size };
    header->field_count = by_name ? (uint32_t)c->fields.count : codec->schema->field_count;
    header->width = header->field_count + c->width - (uint32_t)c->fields.count;
    if (by_name)
        header->places = mr_arena_copy(arena, c->places, codec->schema->field_count * sizeof *header->places);
    if (by_name && is_padded(&c->fields) && mr_option_bool(codec->table, "ignoreLeadingWhiteSpace", true)) {
        header->padded = mr_arena_copy(arena, &codec->options, sizeof codec->options);
        header->padded->trim_leading = true;
    }
}

/* Spark takes columns by position, whatever the header calls them. That is safe if nothing speaks against it. */
static bool is_renamed(const mr_codec *codec, const candidate *c, mr_arena *scratch)
{
    mr_error ignored;
    bool typed = false, named = c->fields.count == codec->schema->field_count && !c->misplaced;
    for (uint32_t i = 0; named && i < c->fields.count; i++) {
        named = c->fields.items[i].size > 0;
        typed |= codec->schema->fields[i].type->kind != MR_STRING;
    }
    /* One column of anything could as well be a title, or a header with another separator. */
    return named && c->fields.count > 1 && !(typed && mr_codec_convert(codec, &c->fields, NULL, scratch, &ignored));
}

static char better_separator(const mr_codec *codec, const candidate *c, mr_bytes record, mr_arena *scratch)
{
    mr_csv_options other = codec->options;
    for (const char *separator = MR_COMMON_SEPARATORS; *separator; separator++) {
        other.separator = (mr_bytes){ separator, 1 };
        uint32_t matched = consider(codec->schema, &other, record, scratch).matched;
        if (matched > c->matched && matched * 2 >= codec->schema->field_count)
            return *separator;
    }
    return 0;
}

/* A title may look like a header with other names, or with some missing. The real one is what tells. */
static bool has_header_below(const mr_csv_header *header, const mr_codec *codec, mr_bytes below, mr_arena *scratch)
{
    mr_framing framing = mr_framing_for(codec);
    mr_frame frame;
    for (uint32_t n = header->titles + 1; n < TITLES_MAX && mr_framing_next(&framing, &below, true, &frame); n++)
        if (!consider(codec->schema, &codec->options, frame.text, scratch).missing)
            return true;
    return false;
}

static void seek_header(mr_csv_header *header, const mr_codec *codec, const char *file, mr_bytes record, mr_bytes below,
                        mr_arena *arena, mr_arena *scratch)
{
    const mr_table *table = codec->table;
    bool promised = mr_option_bool(table, "header", false), ruled_out = !mr_option_bool(table, "header", true);
    candidate c = consider(codec->schema, &codec->options, record, scratch);
    char separator = c.missing && !ruled_out ? better_separator(codec, &c, record, scratch) : 0;
    if (promised && mr_option_bool(table, "enforceSchema", false)) {
        adopt(header, codec, &c, false, record, arena);
    } else if (!ruled_out && !c.missing && !c.repeated) {
        adopt(header, codec, &c, true, record, arena);
        if (header->titles)
            mr_log(MR_LOG_NOTE, "passed over %u %s above the header of \"%s\"", header->titles,
                   header->titles == 1 ? "line" : "lines", file);
    } else if (separator) {
        mr_error_cause(fail(header, codec, file, arena), "It uses another separator.");
        mr_hint_separator(header->problem, separator);
    } else if (!promised) {
        *header = (mr_csv_header){ .settled = true, .field_count = codec->schema->field_count };
    } else if (c.repeated) {
        mr_error_cause(fail(header, codec, file, arena), "It has column \"%s\" more than once.", c.repeated);
    } else if (has_header_below(header, codec, below, scratch)) {
        header->titles++;
    } else if (!header->titles && mr_option_bool(table, "enforceSchema", true) && is_renamed(codec, &c, scratch)) {
        adopt(header, codec, &c, false, record, arena);
        mr_log(MR_LOG_WARNING, "the header of \"%s\" has no column \"%s\", so the columns are taken in their order",
               file, c.missing);
    } else if (c.matched * 2 >= codec->schema->field_count) {
        mr_error_cause(fail(header, codec, file, arena), "It has no column \"%s\".", c.missing);
        mr_error_hint(header->problem, "To take the columns in their order, set 'enforceSchema' = 'true'.");
    } else if (++header->titles == TITLES_MAX) {
        mr_csv_header_end(header, codec, file, arena);
    }
}

void mr_csv_header_end(mr_csv_header *header, const mr_codec *codec, const char *file, mr_arena *arena)
{
    if (header->settled || !header->titles)
        return;
    mr_error_cause(fail(header, codec, file, arena), "No line near the top names the columns, such as \"%s\".",
                   codec->schema->fields[0].name);
    mr_error_hint(header->problem, "If the file has no header, set 'header' = 'false'. If it calls the columns "
                                   "something else, set 'enforceSchema' = 'true'.");
}

/* A spreadsheet saves an empty row as its separators, perhaps with empty quotes between them. */
static bool is_empty_row(const mr_csv_options *options, mr_bytes record)
{
    for (size_t i = 0; i < record.size; i++) {
        char byte = record.data[i];
        bool filler = byte == ' ' || byte == '\t' || byte == '\x1A'; /* The last ends a file from MS-DOS. */
        if (byte == options->quote && i + 1 < record.size && record.data[i + 1] == byte)
            i++;
        else if (!filler && !memchr(options->separator.data, byte, options->separator.size))
            return false;
    }
    return true;
}

bool mr_csv_header_offer(mr_csv_header *header, const mr_codec *codec, const char *file, mr_bytes record,
                         mr_bytes below, mr_arena *arena)
{
    if (is_empty_row(&codec->options, record) || (codec->options.comment && record.data[0] == codec->options.comment))
        return false;
    if (!header->settled) {
        mr_arena scratch = { 0 };
        seek_header(header, codec, file, record, below, arena, &scratch);
        mr_arena_free(&scratch);
    }
    return header->settled && !mr_bytes_equal(record, header->text);
}

const mr_value *mr_csv_header_decode(const mr_csv_header *header, const mr_codec *codec, mr_bytes record,
                                     mr_arena *arena, mr_error *err)
{
    mr_csv_fields fields;
    mr_csv_outcome outcome = mr_csv_split(header->padded ? header->padded : &codec->options, record, arena, &fields);
    if (outcome != MR_CSV_WHOLE) {
        mr_csv_explain(outcome, err);
        return NULL;
    }
    while (fields.count > header->field_count && fields.count <= header->width &&
           mr_bytes_equal(fields.items[fields.count - 1], codec->options.null_value))
        fields.count--;
    if (fields.count == header->field_count)
        return mr_codec_convert(codec, &fields, header->places, arena, err);
    if (!mr_codec_check_separator(codec, &fields, err))
        return NULL;
    uint32_t expected = fields.count > header->width ? MR_MAX(header->width, header->field_count) : header->field_count;
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the row has %zu %s, but the %s has %u", fields.count,
                 fields.count == 1 ? "field" : "fields", header->text.size ? "header" : "table", expected);
    if (fields.count > header->field_count)
        mr_error_hint(err, "A value that holds the separator needs quotes around it.");
    return NULL;
}
