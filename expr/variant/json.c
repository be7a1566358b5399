/* expr/variant/json.c: variants to and from JSON text. */
#include "base/encoding.h"
#include "expr/convert.h"
#include "expr/numbers/decimal.h"
#include "expr/time/time.h"
#include "expr/variant/variant.h"

/* A number with no exponent keeps its digits, if a decimal can hold them. */
static bool read_decimal(mr_bytes text, mr_type *type, mr_value *value)
{
    const char *point = memchr(text.data, '.', text.size);
    size_t scale = point ? (size_t)(text.data + text.size - point - 1) : 0;
    if (scale > MR_DECIMAL_DIGITS || memchr(text.data, 'e', text.size) || memchr(text.data, 'E', text.size))
        return false;
    *type = (mr_type){ .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS, .scale = (uint8_t)scale };
    return mr_decimal_parse(text, type, &value->decimal);
}

static void append_number(const mr_json_token *token, mr_buf *out)
{
    mr_value value = { .null = false };
    mr_type decimal;
    if (mr_json_token_integer(token, &value.integer))
        mr_variant_append_scalar(out, &mr_type_bigint, &value);
    else if (read_decimal(token->text, &decimal, &value))
        mr_variant_append_scalar(out, &decimal, &value);
    else
        mr_variant_append_scalar(out, &mr_type_double, &MR_REAL(mr_json_token_real(token, false)));
}

static bool append_container(mr_json_scan *scan, bool object, mr_buf *out)
{
    size_t begun = mr_variant_begin(out, object ? MR_MAP : MR_ARRAY);
    for (size_t i = 0; mr_json_next(scan, i, object ? '}' : ']'); i++) {
        mr_json_token item;
        if (object) {
            if (!mr_json_read_name(scan, &item.text))
                return false;
            mr_variant_append_scalar(out, &mr_type_string, &MR_TEXT(item.text));
        }
        if (!mr_json_read_token(scan, &item) || !mr_variant_from_json(scan, &item, out))
            return false;
        if (out->size > MR_VALUE_BYTES_MAX)
            return mr_json_fail(scan, "it needs over 64 MiB as a VARIANT");
    }
    if (!scan->problem && !mr_variant_end(out, begun, scan->arena))
        scan->problem = "an object repeats a name, which a VARIANT cannot hold";
    return !scan->problem;
}

bool mr_variant_from_json(mr_json_scan *scan, const mr_json_token *token, mr_buf *out)
{
    switch (token->kind) {
    case MR_JSON_NULL:
        mr_variant_append_scalar(out, &mr_type_void, &MR_NULL);
        return true;
    case MR_JSON_BOOLEAN:
        mr_variant_append_scalar(out, &mr_type_boolean, &MR_INTEGER(token->text.data[0] == 't'));
        return true;
    case MR_JSON_NUMBER:
        append_number(token, out);
        return true;
    case MR_JSON_STRING:
        mr_variant_append_scalar(out, &mr_type_string, &MR_TEXT(token->text));
        return true;
    default:
        return append_container(scan, token->kind == MR_JSON_OBJECT, out);
    }
}

/* 2024-08-17 10:20:30.5+02:00 */
static void write_timestamp(mr_buf *out, int64_t instant_us, const mr_zone *zone)
{
    int64_t local_us = mr_zone_to_local(zone, instant_us), minutes = (local_us - instant_us) / 60000000;
    mr_time_format(out, &mr_type_timestamp_ntz, &MR_INTEGER(local_us), zone);
    mr_buf_printf(out, "%c%02d:%02d", minutes < 0 ? '-' : '+', (int)imaxabs(minutes / 60), (int)imaxabs(minutes % 60));
}

static void write_scalar(mr_buf *out, mr_bytes variant, const mr_zone *zone)
{
    mr_type type;
    mr_value value = mr_variant_scalar(variant, &type);
    if (type.kind == MR_STRING) {
        mr_json_write_string(out, value.bytes);
    } else if (type.kind == MR_FLOAT || type.kind == MR_DOUBLE) {
        mr_json_write_real(out, value.real, type.kind == MR_FLOAT);
    } else if (type.kind == MR_BOOLEAN) {
        mr_buf_text(out, value.integer ? "true" : "false");
    } else if (type.kind == MR_DECIMAL) {
        mr_decimal_format(out, value.decimal, type.scale);
    } else if (mr_type_is_integer(&type)) {
        mr_format_integer(out, value.integer);
    } else {
        mr_buf_byte(out, '"');
        if (type.kind == MR_BINARY)
            mr_base64_encode(out, value.bytes);
        else if (type.kind == MR_TIMESTAMP)
            write_timestamp(out, value.integer, zone);
        else
            mr_time_format(out, &type, &value, zone);
        mr_buf_byte(out, '"');
    }
}

void mr_variant_write_json(mr_buf *out, mr_bytes variant, const mr_zone *zone)
{
    mr_kind kind = mr_variant_kind(variant);
    if (kind == MR_VOID) {
        mr_buf_text(out, "null");
        return;
    }
    if (kind < MR_ARRAY) {
        write_scalar(out, variant, zone);
        return;
    }
    mr_bytes items = mr_variant_items(variant);
    mr_buf_byte(out, kind == MR_MAP ? '{' : '[');
    for (size_t i = 0; items.size; i++) {
        if (i)
            mr_buf_byte(out, kind == MR_MAP && i % 2 ? ':' : ',');
        mr_variant_write_json(out, mr_variant_take(&items), zone);
    }
    mr_buf_byte(out, kind == MR_MAP ? '}' : ']');
}
