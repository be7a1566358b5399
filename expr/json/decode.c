/* expr/json/decode.c: JSON straight into values of a known type. Strings borrow from the text where they can.
 *
 * A strict decoder stops at the first value that does not fit. A lenient one goes on as Spark does:
 *   {"a": "x", "b": 2}        a struct loses only that field                 {null, 2}
 *   [1, "x"], {"k": "x"}      an array or a map is lost whole                null
 *   [{"a": "x"}, {"a": 1}]    but not for a struct that has lost a field     [{null}, {1}] */
#include "expr/convert.h"
#include "expr/decimal.h"
#include "expr/json/scalar.h"
#include "expr/json/scan.h"
#include "expr/json/shape.h"
#include "expr/variant/variant.h"

struct mr_json_decoder {
    mr_json_shape root;
    mr_json_options options;
    uint32_t allow;
    int corrupt_index; /* Or -1. */
};

typedef enum {
    FITS,
    MISFIT,  /* Lenient only. The value has been skipped, and its place left as it was. */
    STOPPED, /* By malformed text, or strictly by a misfit. */
} outcome;

typedef struct {
    mr_json_scan scan;
    const mr_json_options *options;
    const mr_type *wanted; /* By the last misfit; NULL while there is none. */
    mr_json_token found;
    const char *path[4]; /* Of the fields around it, innermost first. */
    uint32_t path_count;
} decoding;

static outcome decode_token(decoding *d, const mr_json_shape *shape, const mr_json_token *token, mr_value *out);

static __attribute__((cold)) outcome misfit(decoding *d, const mr_type *wanted, const mr_json_token *token)
{
    d->wanted = wanted;
    d->found = *token;
    return !d->options->strict && mr_json_skip_children(&d->scan, token) ? MISFIT : STOPPED;
}

static inline outcome decode_value(decoding *d, const mr_json_shape *shape, mr_value *out)
{
    mr_json_token token;
    if (shape->type->kind == MR_STRING && mr_json_read_plain_string(&d->scan, &out->bytes)) {
        out->null = false;
        return FITS;
    }
    d->scan.mended = false;
    return mr_json_read_token(&d->scan, &token) ? decode_token(d, shape, &token, out) : STOPPED;
}

/* Reads a name and gives its field, or -1. Records mostly list their fields in order, so `likely` is tried first. */
static inline int find_field(decoding *d, const mr_json_shape *shape, uint32_t likely, const mr_value *fields)
{
    mr_json_scan *scan = &d->scan;
    if (likely < shape->type->field_count && mr_json_peek(scan) == '"') {
        mr_bytes label = shape->inside[likely].label;
        if ((size_t)(scan->end - scan->at) > label.size && memcmp(scan->at, label.data, label.size) == 0) {
            scan->at += label.size;
            return (int)likely;
        }
    }
    mr_bytes name;
    bool exact = false;
    int index = mr_json_read_name(scan, &name) ? mr_json_shape_find(shape, name, &exact) : -1;
    return exact || (index >= 0 && d->options->strict && fields[index].null) ? index : -1;
}

static mr_value *null_fields(mr_arena *arena, const mr_type *type)
{
    mr_value *fields = mr_values_alloc(arena, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++)
        fields[i].null = true;
    return fields;
}

static outcome decode_struct(decoding *d, const mr_json_shape *shape, mr_value *out)
{
    mr_json_scan *scan = &d->scan;
    mr_value *fields = null_fields(scan->arena, shape->type);
    uint32_t likely = 0;
    for (size_t i = 0; mr_json_next(scan, i, '}'); i++) {
        int index = find_field(d, shape, likely, fields);
        if (index < 0) {
            if (scan->problem || !mr_json_skip_value(scan))
                return STOPPED;
            continue;
        }
        likely = index + 1;
        if (MR_UNLIKELY(decode_value(d, &shape->inside[index], &fields[index]) == STOPPED)) {
            if (d->path_count < MR_COUNT(d->path))
                d->path[d->path_count++] = shape->inside[index].name.data;
            return STOPPED;
        }
    }
    *out = MR_LIST(fields, shape->type->field_count);
    return scan->problem ? STOPPED : FITS;
}

static outcome decode_key(decoding *d, const mr_type *type, mr_value *out)
{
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
    mr_value *items = NULL, item = MR_NULL;
    size_t item_count = 0, count = 0;
    outcome worst = FITS;
    for (; worst != STOPPED && mr_json_next(scan, count, map ? '}' : ']'); count++) {
        if (count == MR_VALUE_ITEMS_MAX)
            mr_json_fail(scan, "an array or object has over 1048576 items");
        outcome key = map ? decode_key(d, shape->type->key, &item) : FITS;
        if (key == STOPPED || scan->problem)
            return STOPPED;
        if (map)
            MR_ARENA_PUSH(scan->arena, items, item_count, item);
        outcome value = decode_value(d, shape->inside, &item);
        MR_ARENA_PUSH(scan->arena, items, item_count, item);
        worst = MR_MAX(worst, MR_MAX(key, value));
    }
    if (scan->problem)
        return STOPPED;
    if (worst == FITS)
        *out = MR_LIST(items, count);
    return worst;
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
    const char *hint = d->options->strict ? mr_scalar_hint(d->options, d->wanted, d->found.text) : NULL;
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

bool mr_json_decode(const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena, mr_value *out, mr_error *err)
{
    bool strict = decoder->options.strict;
    decoding d;
    d.scan = mr_json_scan_of(strict ? mr_without_byte_order_mark(text) : text, decoder->allow, arena);
    d.options = &decoder->options;
    d.wanted = NULL;
    d.path_count = 0;
    if (!strict)
        return decode_leniently(decoder, &d, text, out, err);
    return (decode_value(&d, &decoder->root, out) == FITS && mr_json_expect_end(&d.scan)) || explain(&d, err);
}

const mr_json_decoder *mr_json_decoder_create(mr_arena *arena, const mr_type *type, const mr_json_options *options)
{
    mr_json_decoder *decoder = MR_ARENA_NEW(arena, mr_json_decoder);
    uint32_t usual = MR_JSON_ALLOW_NON_NUMERIC | (options->strict ? 0 : MR_JSON_ALLOW_SINGLE_QUOTES);
    decoder->root = mr_json_shape_of(arena, type);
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
