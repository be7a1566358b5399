/* expr/json/decode.c: JSON straight into values of a known type. Strings borrow from the text where they can.
 *
 * A strict decoder stops at the first value that does not fit. A lenient one goes on as Spark does:
 *   {"a": "x", "b": 2}        a struct loses only that field                 {null, 2}
 *   [1, "x"], {"k": "x"}      an array or a map is lost whole                null
 *   [{"a": "x"}, {"a": 1}]    but not for a struct that has lost a field     [{null}, {1}]
 *
 * The loops over members and items keep their place in a local pointer, and try each value as plain (plain_value.h).
 * They bring the scanner up to date only for what is not. */
#include "expr/convert.h"
#include "expr/json/decoder.h"
#include "expr/json/plain_value.h"
#include "expr/numbers/decimal.h"
#include "expr/variant/variant.h"

typedef enum {
    FITS,
    MISFIT,  /* Lenient only. The value has been skipped, and its place left as it was. */
    STOPPED, /* Stopped by malformed text or, when strict, by a value that does not fit. */
} outcome;

typedef struct {
    mr_json_scan scan;
    const mr_json_options *options;
    const mr_type *wanted; /* By the last misfit; NULL while there is none. */
    mr_json_token found;
    const char *path[4]; /* Of the fields around it, innermost first. */
    uint32_t path_count;
    bool may_be_wrapper;
} decoding;

/* While its struct is being read, a null field tells in `integer` whether the object has named it. */
enum { NAMED, UNNAMED };

static outcome decode_token(decoding *d, const mr_json_shape *shape, const mr_json_token *token, mr_value *out);
static outcome decode_struct(decoding *d, const mr_json_shape *shape, mr_value *out);
static outcome decode_items(decoding *d, const mr_json_shape *shape, mr_value *out);

static __attribute__((cold)) outcome misfit(decoding *d, const mr_type *wanted, const mr_json_token *token)
{
    d->wanted = wanted;
    d->found = *token;
    return !d->options->strict && mr_json_skip_children(&d->scan, token) ? MISFIT : STOPPED;
}

static outcome decode_any_value(decoding *d, const mr_json_shape *shape, mr_value *out)
{
    mr_json_token token;
    d->scan.mended = false;
    if (!mr_json_read_token(&d->scan, &token))
        return STOPPED;
    if (MR_LIKELY(!shape->logical.kind) || !mr_logical_applies(shape->logical, shape->type, &token))
        return decode_token(d, shape, &token, out);
    return mr_logical_read(shape->logical, d->options, shape->type, &d->scan, &token, out)
               ? FITS
               : misfit(d, shape->type, &(mr_json_token){ .kind = token.kind });
}

/* Decodes a value inside an array or object that is no plain scalar. */
static outcome decode_other_value(decoding *d, const mr_json_shape *shape, const char *at, mr_value *out)
{
    mr_json_scan *scan = &d->scan;
    mr_kind kind = shape->plain_kind;
    if (kind >= MR_ARRAY && at < scan->end && *at == (kind == MR_ARRAY ? '[' : '{') &&
        scan->depth < MR_JSON_DEPTH_MAX) {
        scan->at = at + 1;
        scan->depth++;
        return (kind == MR_STRUCT ? decode_struct : decode_items)(d, shape, out);
    }
    const char *next = mr_json_plain_word(at, scan->end, MR_BYTES("null"));
    if (!next || kind == MR_VOID || kind == MR_VARIANT) {
        scan->at = at;
        return decode_any_value(d, shape, out);
    }
    scan->at = next;
    out->null = true;
    out->integer = NAMED;
    return FITS;
}

/* Moves *at past the value. */
MR_INLINE outcome decode_value(decoding *d, const mr_json_shape *shape, const char **at, const char *end, mr_value *out)
{
    const char *first = mr_json_past_one_space(*at, end);
    if (MR_LIKELY(*at = mr_json_plain_scalar(first, end, shape, d->options, out)))
        return FITS;
    outcome result = decode_other_value(d, shape, first, out);
    *at = d->scan.at;
    return result;
}

/* As mr_json_next, for an item after the first. */
MR_INLINE bool next_item(mr_json_scan *scan, const char **at, const char *end, char closing)
{
    if (MR_LIKELY(*at < end && **at == ',')) {
        ++*at;
        return true;
    }
    scan->at = *at;
    bool has_next = mr_json_next(scan, 1, closing);
    *at = scan->at;
    return has_next;
}

/* Moves *at to a member's name. False if it was there already. */
MR_INLINE bool skip_space(mr_json_scan *scan, const char **at, const char *end)
{
    if (MR_LIKELY(*at < end && **at == '"'))
        return false;
    if (end - *at >= 2 && memcmp(*at, " \"", 2) == 0) {
        ++*at;
        return true;
    }
    scan->at = *at;
    mr_json_peek_past_space(scan);
    *at = scan->at;
    return true;
}

MR_INLINE bool has_label(const char *at, const char *end, const mr_json_shape *field)
{
    size_t left = end - at, size = field->label.size;
    if (MR_LIKELY(left >= sizeof field->words)) {
        if (((mr_load_word(at) ^ field->words[0]) & field->masks[0]) ||
            ((mr_load_word(at + 8) ^ field->words[1]) & field->masks[1]))
            return false;
        if (MR_LIKELY(size <= sizeof field->words))
            return true;
    }
    return left >= size && memcmp(at, field->label.data, size) == 0;
}

static inline bool names_wrapper(mr_bytes name)
{
    return name.size >= 5 && (mr_bytes_equal(name, MR_BYTES("after")) || mr_bytes_equal(name, MR_BYTES("before")) ||
                              mr_bytes_equal(name, MR_BYTES("schema")) || mr_bytes_equal(name, MR_BYTES("payload")));
}

static inline void note_unknown_name(decoding *d, mr_bytes name)
{
    if (d->scan.depth == 1 && names_wrapper(name))
        d->may_be_wrapper = true;
}

static inline mr_value *null_fields(mr_arena *arena, const mr_type *type)
{
    mr_value *fields = mr_values_alloc(arena, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++) {
        fields[i].integer = UNNAMED;
        fields[i].null = true;
    }
    return fields;
}

static __attribute__((cold)) outcome stop_in(decoding *d, const mr_json_shape *field)
{
    if (d->path_count < MR_COUNT(d->path))
        d->path[d->path_count++] = field->name.data;
    return STOPPED;
}

/* A member whose name is a field's only in another letter case. It counts if no member has the exact name, which is
 * known at the object's end. */
typedef struct {
    uint32_t field;
    const char *value;
} other_case;

static outcome decode_other_cases(decoding *d, const mr_json_shape *shape, const mr_buf *members, mr_value *fields)
{
    const other_case *member = (const other_case *)members->data;
    const char *end = d->scan.at;
    d->scan.depth++;
    for (size_t count = members->size / sizeof *member; count--; member++) {
        mr_value *field = &fields[member->field];
        if (!field->null || field->integer == NAMED)
            continue;
        d->scan.at = member->value;
        if (decode_any_value(d, &shape->inside[member->field], field) == STOPPED)
            return stop_in(d, &shape->inside[member->field]);
        if (field->null)
            field->integer = UNNAMED;
    }
    d->scan.depth--;
    d->scan.at = end;
    return FITS;
}

/* Reads the name that the scanner is at, however it is spelt, and gives the field that has exactly that name. If there
 * is none it gives NULL, having skipped the value too. `name` is given if it has been read already, as plain ASCII. */
static const mr_json_shape *find_field(decoding *d, const mr_json_shape *shape, mr_bytes name, mr_buf *other_cases)
{
    mr_json_scan *scan = &d->scan;
    bool is_plain = name.data, exact = false;
    if (!is_plain && !mr_json_read_name(scan, &name))
        return NULL;
    int index =
        is_plain ? mr_json_shape_find_plain(shape, name, scan->end, &exact) : mr_json_shape_find(shape, name, &exact);
    if (exact)
        return &shape->inside[index];
    if (index < 0)
        note_unknown_name(d, name);
    else if (d->options->strict)
        mr_buf_append(other_cases, &(other_case){ index, scan->at }, sizeof(other_case));
    bool is_skipped = mr_json_skip_value(scan);
    MR_ASSERT_HOT(is_skipped || scan->problem);
    return NULL;
}

/* The same for the member at *at, which it moves. Most names are told by their signature, with one comparison. */
MR_INLINE const mr_json_shape *guess_field(decoding *d, const mr_json_shape *shape, const char **at, const char *end,
                                           mr_buf *other_cases)
{
    const char *quote = *at < end && **at == '"' ? mr_json_skip_plain(*at + 1, end) : end;
    const mr_json_shape *field = NULL;
    if (MR_UNLIKELY(end - quote < 2 || memcmp(quote, "\":", 2) != 0)) {
        d->scan.at = *at;
        field = find_field(d, shape, (mr_bytes){ 0 }, other_cases);
        *at = d->scan.at;
        return field;
    }
    mr_bytes name = { *at + 1, quote - *at - 1 };
    uint32_t guess = shape->guesses[mr_json_name_signature(name) & shape->slot_mask];
    if (guess && has_label(*at, end, &shape->inside[guess - 1])) {
        *at = quote + 2;
        return &shape->inside[guess - 1];
    }
    d->scan.at = quote + 2;
    if (guess) {
        field = find_field(d, shape, name, other_cases);
    } else {
        note_unknown_name(d, name);
        if (!mr_json_skip_value(&d->scan))
            return NULL;
    }
    *at = d->scan.at;
    return field;
}

/* Records mostly list their fields in order, so the one after the last is tried first. */
static outcome decode_struct(decoding *d, const mr_json_shape *shape, mr_value *out)
{
    mr_json_scan *scan = &d->scan;
    uint32_t count = shape->type->field_count;
    const mr_json_shape *field = shape->inside, *past_fields = field + count;
    mr_value *fields = null_fields(scan->arena, shape->type), *value = fields;
    mr_buf other_cases = { .arena = scan->arena };
    bool has_next = mr_json_next(scan, 0, '}');
    for (const char *at = scan->at, *end = scan->end; has_next; has_next = next_item(scan, &at, end, '}')) {
        if (MR_LIKELY(field != past_fields && has_label(at, end, field)) ||
            (skip_space(scan, &at, end) && field != past_fields && has_label(at, end, field))) {
            at += field->label.size;
        } else {
            const mr_json_shape *found = guess_field(d, shape, &at, end, &other_cases);
            if (!found && scan->problem)
                return STOPPED;
            if (!found)
                continue;
            field = found;
            value = &fields[field - shape->inside];
        }
        if (MR_UNLIKELY(decode_value(d, field, &at, end, value) == STOPPED))
            return stop_in(d, field);
        field++;
        value++;
    }
    *out = MR_LIST(fields, count);
    if (scan->problem)
        return STOPPED;
    return other_cases.size ? decode_other_cases(d, shape, &other_cases, fields) : FITS;
}

static outcome decode_key(decoding *d, const mr_type *type, mr_value *out)
{
    const char *first = mr_json_past_one_space(d->scan.at, d->scan.end);
    const char *colon = type->kind == MR_STRING ? mr_json_plain_string(first, d->scan.end) : NULL;
    if (colon && colon < d->scan.end && *colon == ':') {
        *out = MR_TEXT((mr_bytes){ first + 1, colon - first - 2 });
        d->scan.at = colon + 1;
        return FITS;
    }
    mr_json_token name = { .kind = MR_JSON_STRING };
    d->scan.mended = false;
    if (!mr_json_read_name(&d->scan, &name.text))
        return STOPPED;
    if (d->scan.mended && d->options->strict)
        return misfit(d, &mr_type_string, &name);
    if (mr_scalar_read_strictly(d->options, type, name.text, d->scan.arena, out))
        return FITS;
    return misfit(d, type, &name);
}

/* An array or a map. */
static outcome decode_items(decoding *d, const mr_json_shape *shape, mr_value *out)
{
    mr_json_scan *scan = &d->scan;
    bool map = shape->type->kind == MR_MAP;
    char closing = map ? '}' : ']';
    mr_value *items = NULL, *item = NULL;
    size_t count = 0, room = 0;
    outcome worst = FITS;
    bool has_next = mr_json_next(scan, 0, closing);
    for (const char *at = scan->at, *end = scan->end; has_next; count++) {
        if (count == room) {
            if (count == MR_VALUE_ITEMS_MAX) {
                scan->at = at;
                mr_json_fail(scan, "an array or object has over 1048576 items");
                return STOPPED;
            }
            room = MR_MAX(2 * room, 4);
            mr_value *larger = mr_values_alloc(scan->arena, room << map);
            mr_copy(larger, items, (count << map) * sizeof *items);
            items = larger;
            item = items + (count << map);
        }
        if (map) {
            scan->at = at;
            outcome key = decode_key(d, shape->type->key, item++);
            if (key == STOPPED || scan->problem)
                return STOPPED;
            worst = MR_MAX(worst, key);
            at = scan->at;
        }
        outcome value = decode_value(d, shape->inside, &at, end, item++);
        if (value == STOPPED)
            return STOPPED;
        worst = MR_MAX(worst, value);
        has_next = next_item(scan, &at, end, closing);
    }
    if (scan->problem)
        return STOPPED;
    if (worst == FITS)
        *out = MR_LIST(items, count);
    return worst;
}

/* Kafka Connect writes a map whose keys are not strings as [[key, value], …]. */
static outcome decode_pairs(decoding *d, const mr_json_shape *shape, const mr_json_token *array, mr_value *out)
{
    mr_json_scan *scan = &d->scan;
    mr_json_shape key_shape = mr_json_shape_of(scan->arena, shape->type->key);
    mr_value *items = NULL;
    size_t item_count = 0, count = 0;
    for (; mr_json_next(scan, count, ']'); count++) {
        mr_json_token pair;
        mr_value key = MR_NULL, value = MR_NULL;
        if (count == MR_VALUE_ITEMS_MAX)
            mr_json_fail(scan, "an array or object has over 1048576 items");
        if (scan->problem || !mr_json_read_token(scan, &pair))
            return STOPPED;
        bool is_pair = pair.kind == MR_JSON_ARRAY && mr_json_next(scan, 0, ']') &&
                       decode_any_value(d, &key_shape, &key) == FITS && !key.null && mr_json_next(scan, 1, ']') &&
                       decode_any_value(d, shape->inside, &value) == FITS && !mr_json_next(scan, 2, ']');
        if (!is_pair)
            return d->wanted ? STOPPED : misfit(d, shape->type, array);
        MR_ARENA_PUSH(scan->arena, items, item_count, key);
        MR_ARENA_PUSH(scan->arena, items, item_count, value);
    }
    *out = MR_LIST(items, count);
    return scan->problem ? STOPPED : FITS;
}

/* Any value can be had as a string: strictly as it was written, or else as Spark rewrites it. */
static outcome decode_as_text(decoding *d, const mr_json_token *token, mr_value *out)
{
    if (!d->options->strict)
        return mr_json_as_text(&d->scan, token, out) ? FITS : STOPPED;
    if (!mr_json_skip_children(&d->scan, token))
        return STOPPED;
    if (d->scan.mended)
        return misfit(d, &mr_type_string, token);
    *out = MR_TEXT((mr_bytes){ token->text.data, d->scan.at - token->text.data });
    return FITS;
}

/* In whole groups of four, with any spaces between them. */
static bool is_padded_base64(mr_bytes text)
{
    size_t digits = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] > ' ')
            digits++;
        else if (digits % 4)
            return false;
    }
    return digits % 4 == 0;
}

static bool convert_string_leniently(decoding *d, const mr_type *type, mr_bytes text, mr_value *out)
{
    switch (type->kind) {
    case MR_FLOAT:
    case MR_DOUBLE:
        return d->scan.allow & MR_JSON_ALLOW_NON_NUMERIC && mr_json_non_numeric(text, &out->real);
    case MR_DECIMAL:
        return mr_scalar_read_grouped(type, text, d->scan.arena, out);
    case MR_BINARY:
        return is_padded_base64(text) && mr_scalar_read_strictly(d->options, type, text, d->scan.arena, out);
    case MR_DATE: /* Spark 1.5 wrote a date as its count of days, which is still read. */
        return mr_scalar_read_time(d->options, type, text, out) ||
               (!d->options->date_pattern && mr_value_parse(text, &mr_type_int, NULL, out));
    case MR_TIMESTAMP ... MR_CALENDAR:
        return mr_scalar_read_time(d->options, type, text, out);
    default:
        return false;
    }
}

static bool convert_number(decoding *d, const mr_type *type, const mr_json_token *token, mr_value *out)
{
    bool strict = d->options->strict;
    switch (type->kind) {
    case MR_TINYINT ... MR_BIGINT:
        if (!mr_json_token_integer(token, &out->integer))
            break;
        if (!strict && type->kind == MR_TINYINT && out->integer >= 0 && out->integer <= UINT8_MAX)
            out->integer -= out->integer > INT8_MAX ? 256 : 0; /* Spark takes a byte of either sign. */
        return mr_integer_fits(out->integer, type);
    case MR_FLOAT:
    case MR_DOUBLE:
        out->real = mr_json_token_real(token, type->kind == MR_FLOAT);
        if (token->whole && out->real == 0)
            out->real = 0; /* The integer -0 has no sign. */
        if (!strict || __builtin_isfinite(out->real))
            return true;
        break;
    case MR_DECIMAL:
        if (token->converted)
            return mr_decimal_rescale(token->unscaled, token->scale, type, &out->decimal);
        return mr_decimal_parse(token->text, type, &out->decimal);
    case MR_TIMESTAMP:
        if (strict || !mr_json_token_integer(token, &out->integer))
            break;
        out->integer = (int64_t)((uint64_t)out->integer * 1000000); /* Wraps, as in Spark. */
        return true;
    case MR_BINARY:
        return false;
    default:
        break;
    }
    if (strict && (type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ))
        return mr_scalar_read_timestamp_number(d->options, type, token->text, out);
    return strict && mr_scalar_read_strictly(d->options, type, token->text, d->scan.arena, out);
}

static bool convert_scalar(decoding *d, const mr_type *type, const mr_json_token *token, mr_value *out)
{
    switch (token->kind) {
    case MR_JSON_NUMBER:
        return convert_number(d, type, token, out);
    case MR_JSON_STRING:
        if (d->options->strict)
            return mr_scalar_read_strictly(d->options, type, token->text, d->scan.arena, out);
        return convert_string_leniently(d, type, token->text, out);
    case MR_JSON_BOOLEAN:
        out->integer = token->text.data[0] == 't';
        return type->kind == MR_BOOLEAN;
    default:
        return false;
    }
}

static outcome decode_variant(decoding *d, const mr_json_token *token, mr_value *out)
{
    mr_buf variant = { .arena = d->scan.arena };
    mr_json_scan before = d->scan;
    if (mr_variant_from_json(&d->scan, token, &variant)) {
        *out = MR_TEXT(mr_buf_bytes(&variant));
        return d->scan.mended && d->options->strict ? misfit(d, &mr_type_string, token) : FITS;
    }
    if (d->options->strict)
        return STOPPED;
    d->scan = before;
    return misfit(d, &mr_type_variant, token);
}

static outcome decode_token(decoding *d, const mr_json_shape *shape, const mr_json_token *token, mr_value *out)
{
    const mr_type *type = shape->type;
    if (token->kind == MR_JSON_NULL && type->kind != MR_VARIANT) {
        out->null = true;
        out->integer = NAMED;
        return FITS;
    }
    mr_value value = { .null = false };
    switch (type->kind) {
    case MR_STRING:
        if (token->kind != MR_JSON_STRING)
            return decode_as_text(d, token, out);
        if (MR_UNLIKELY(d->scan.mended) && d->options->strict)
            return misfit(d, type, token);
        *out = MR_TEXT(token->text);
        return FITS;
    case MR_STRUCT:
        return token->kind == MR_JSON_OBJECT ? decode_struct(d, shape, out) : misfit(d, type, token);
    case MR_MAP:
        if (token->kind == MR_JSON_ARRAY && d->options->strict)
            return decode_pairs(d, shape, token, out);
        return token->kind == MR_JSON_OBJECT ? decode_items(d, shape, out) : misfit(d, type, token);
    case MR_ARRAY:
        return token->kind == MR_JSON_ARRAY ? decode_items(d, shape, out) : misfit(d, type, token);
    case MR_VARIANT:
        return decode_variant(d, token, out);
    default:
        if (!convert_scalar(d, type, token, &value))
            return misfit(d, type, token);
        *out = value;
        return FITS;
    }
}

static __attribute__((cold)) bool explain(decoding *d, mr_error *err)
{
    static const char *const kinds[] = { "null", "a boolean", "a number", "a string", "an array", "an object" };
    if (d->scan.problem)
        return mr_json_explain(&d->scan, err);
    const char *found = kinds[d->found.kind];
    if (!d->path_count && d->wanted->kind == MR_STRUCT)
        return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "expected a JSON object, but found %s", found);
    mr_buf place = { .arena = d->scan.arena };
    for (uint32_t i = d->path_count; i-- > 0;)
        mr_buf_printf(&place, "%s%s%s", place.size ? "." : "field \"", d->path[i], i ? "" : "\"");
    const char *subject = place.size ? mr_buf_string(&place) : "the JSON";
    if (d->wanted->kind == MR_STRING)
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "%s holds text that is not UTF-8", subject);
    else
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "%s holds %s that does not fit %s", subject, found,
                     mr_type_sql(d->scan.arena, d->wanted));
    const char *hint =
        d->options->strict && d->found.text.data ? mr_scalar_hint(d->options, d->wanted, d->found.text) : NULL;
    return hint && mr_error_hint(err, "%s", hint);
}

static outcome decode_root_leniently(decoding *d, const mr_json_shape *root, mr_value *out)
{
    mr_json_token token;
    if (!mr_json_read_token(&d->scan, &token))
        return STOPPED;
    if (token.kind == MR_JSON_NULL)
        return misfit(d, root->type, &token);
    if (token.kind != MR_JSON_OBJECT || root->type->kind != MR_ARRAY || root->type->element->kind != MR_STRUCT)
        return decode_token(d, root, &token, out);
    mr_value *only = mr_values_alloc(d->scan.arena, 1);
    *out = MR_LIST(only, 1);
    return decode_struct(d, root->inside, only);
}

static bool decode_leniently(const mr_json_decoder *decoder, decoding *d, mr_bytes text, mr_value *out, mr_error *err)
{
    const mr_type *type = decoder->root.type;
    *out = MR_NULL;
    if (mr_json_peek(&d->scan) < 0)
        return true;
    outcome result = decode_root_leniently(d, &decoder->root, out);
    bool bad = result != FITS || d->wanted;
    if (bad && decoder->options.fail_fast) {
        explain(d, err);
        err->code = MR_MALFORMED_RECORD;
        return false;
    }
    if (result != FITS)
        *out = type->kind == MR_STRUCT ? MR_LIST(null_fields(d->scan.arena, type), type->field_count) : MR_NULL;
    if (decoder->corrupt_index >= 0)
        ((mr_value *)out->list.items)[decoder->corrupt_index] = bad ? MR_TEXT(text) : MR_NULL;
    return true;
}

static inline void begin(decoding *d, const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena)
{
    /* A copy of mr_json_scan_of's result would be loaded in wider pieces than it was stored in, which stalls. */
    d->scan.start = d->scan.at = text.size ? text.data : "";
    d->scan.end = d->scan.start + text.size;
    d->scan.arena = arena;
    d->scan.allow = decoder->allow;
    d->scan.depth = 0;
    d->scan.mended = false;
    d->scan.problem = NULL;
    d->options = &decoder->options;
    d->wanted = NULL;
    d->path_count = 0;
    d->may_be_wrapper = false;
}

bool mr_json_decode_row(const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena, mr_value *out,
                        bool *may_be_wrapper, mr_error *err)
{
    decoding d;
    begin(&d, decoder, mr_without_byte_order_mark(text), arena);
    bool is_object = decoder->root.plain_kind == MR_STRUCT && mr_json_peek(&d.scan) == '{';
    d.scan.at += is_object;
    d.scan.depth = is_object;
    bool fits = (is_object ? decode_struct : decode_any_value)(&d, &decoder->root, out) == FITS &&
                (d.scan.at == d.scan.end || mr_json_expect_end(&d.scan));
    *may_be_wrapper = d.may_be_wrapper;
    return fits || explain(&d, err);
}

bool mr_json_decode(const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena, mr_value *out, mr_error *err)
{
    if (decoder->options.strict)
        return mr_json_decode_row(decoder, text, arena, out, &(bool){ false }, err);
    decoding d;
    begin(&d, decoder, text, arena);
    return decode_leniently(decoder, &d, text, out, err);
}

/* The shapes have just been made, so they may still be changed. */
static void expect_base64_decimals(mr_json_shape *shape)
{
    const mr_type *type = shape->type;
    if (type->kind == MR_DECIMAL)
        mr_json_shape_set_logical(shape, (mr_logical_type){ MR_LOGICAL_DECIMAL, type->scale });
    for (uint32_t i = 0; i < (type->element ? 1 : type->field_count); i++)
        expect_base64_decimals((mr_json_shape *)&shape->inside[i]);
}

const mr_json_decoder *mr_json_decoder_create(mr_arena *arena, const mr_type *type, const mr_json_options *options)
{
    mr_json_decoder *decoder = MR_ARENA_NEW(arena, mr_json_decoder);
    uint32_t usual = MR_JSON_ALLOW_NON_NUMERIC | (options->strict ? 0 : MR_JSON_ALLOW_SINGLE_QUOTES);
    decoder->root = mr_json_shape_of(arena, type);
    if (options->base64_decimals)
        expect_base64_decimals(&decoder->root);
    decoder->options = *options;
    decoder->allow = (usual | options->allow) & ~options->forbid;
    decoder->corrupt_index = -1;
    if (options->corrupt_column && type->kind == MR_STRUCT) {
        bool exact = false;
        int index = mr_json_shape_find(&decoder->root, mr_bytes_of(options->corrupt_column), &exact);
        decoder->corrupt_index = exact ? index : -1;
    }
    return decoder;
}
