#include "connectors/postgres/values.h"

#include <stdlib.h>

#include "connectors/formats/format.h"
#include "expr/convert.h"
#include "expr/json/scalar.h"
#include "expr/numbers/decimal.h"
#include "expr/time/calendar.h"

enum {
    BOOL_OID = 16,
    BYTEA_OID = 17,
    TEXT_OID = 25,
    MONEY_OID = 790,
    BPCHAR_OID = 1042,
    VARCHAR_OID = 1043,
    TIMESTAMPTZ_OID = 1184,
    INTERVAL_OID = 1186,
    NUMERIC_OID = 1700,
};

const char *mr_pg_type_name(const mr_type *type, mr_arena *arena)
{
    static const char *const names[MR_STRUCT + 1] = {
        [MR_VOID] = "text",
        [MR_BOOLEAN] = "boolean",
        [MR_TINYINT] = "smallint",
        [MR_SMALLINT] = "smallint",
        [MR_INT] = "integer",
        [MR_BIGINT] = "bigint",
        [MR_FLOAT] = "real",
        [MR_DOUBLE] = "double precision",
        [MR_STRING] = "text",
        [MR_BINARY] = "bytea",
        [MR_DATE] = "date",
        [MR_TIMESTAMP] = "timestamptz",
        [MR_TIMESTAMP_NTZ] = "timestamp",
        [MR_TIME] = "time",
        [MR_YEAR_MONTH] = "interval",
        [MR_DAY_TIME] = "interval",
        [MR_CALENDAR] = "interval",
    };
    if (type->kind == MR_DECIMAL)
        return mr_arena_format(arena, "numeric(%d,%d)", type->precision, type->scale);
    return type->kind >= MR_VARIANT ? "jsonb" : names[type->kind];
}

/* Each of the names has a space on both sides. */
static bool is_among(const char *name, const char *names)
{
    for (const char *found = names; *name && (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[strlen(name)] == ' ')
            return true;
    return false;
}

bool mr_pg_type_holds(const char *name, char category, const mr_type *type)
{
    bool is_text = category == 'S';
    if (is_among(name, " name char ")) /* These cut text off without an error. */
        return false;
    if (category == 'A' && type->kind == MR_ARRAY) {
        /* An array type is named after its elements'. */
        const char *element = name + (*name == '_');
        char kind = is_among(element, " text varchar bpchar ") ? 'S' : 'U';
        return type->element->kind < MR_VARIANT && mr_pg_type_holds(element, kind, type->element);
    }
    switch (type->kind) {
    case MR_VOID:
        return true;
    case MR_BOOLEAN:
        return is_text || is_among(name, " bool ");
    case MR_TINYINT ... MR_DECIMAL:
        return is_text || is_among(name, " numeric float4 float8 ") ||
               (!mr_type_is_real(type) && !type->scale && is_among(name, " int2 int4 int8 "));
    case MR_STRING:
        return category != 'A' &&
               !is_among(name, " bool int2 int4 int8 numeric float4 float8 bytea date timestamp timestamptz ");
    case MR_BINARY:
        return is_among(name, " bytea ");
    case MR_DATE:
        return is_text || is_among(name, " date timestamp ");
    case MR_TIMESTAMP:
        return is_text || is_among(name, " timestamptz timestamp ");
    case MR_TIMESTAMP_NTZ:
        return is_text || is_among(name, " timestamp ");
    case MR_TIME:
        return is_text || is_among(name, " time ");
    case MR_YEAR_MONTH ... MR_CALENDAR:
        return is_text || is_among(name, " interval ");
    default:
        return is_text || is_among(name, " jsonb json ");
    }
}

mr_pg_printer mr_pg_printer_of(const mr_type *type, const mr_zone *zone, bool is_array, mr_arena *arena)
{
    mr_pg_printer printer = { type, zone };
    if (type->kind < MR_VARIANT || is_array)
        return printer;
    mr_json_options options = { .zone = zone, .write_nulls = true };
    mr_json_options_keep_microseconds(&options, arena);
    printer.json = mr_json_encoder_create(arena, type, &options);
    return printer;
}

static void print_clock(int64_t us, mr_buf *out)
{
    int64_t size_us = us < 0 ? -us : us, seconds = size_us / MR_US_PER_SECOND;
    mr_buf_printf(out, " %s%02d:%02d:%02d.%06d", us < 0 ? "-" : "", (int)(seconds / 3600), (int)(seconds / 60 % 60),
                  (int)(seconds % 60), (int)(size_us % MR_US_PER_SECOND));
}

/* A TIMESTAMP is written in the session's zone, which is the time that a column without a zone then has. */
static void print_time(const mr_type *type, int64_t value, const mr_zone *zone, mr_buf *out)
{
    int32_t offset_s = type->kind == MR_TIMESTAMP ? mr_zone_offset_s(zone, value) : 0;
    mr_wall_time wall = type->kind == MR_DATE ? (mr_wall_time){ value } : mr_wall_time_at_offset(value, offset_s);
    mr_date date = mr_date_of_days(wall.days);
    mr_buf_printf(out, "%04" PRId64 "-%02d-%02d", date.year > 0 ? date.year : 1 - date.year, date.month, date.day);
    if (type->kind != MR_DATE)
        print_clock(wall.day_us, out);
    if (type->kind == MR_TIMESTAMP)
        mr_zone_format_offset(out, offset_s);
    if (date.year <= 0)
        mr_buf_text(out, " BC");
}

static void print_interval(int64_t months, int64_t days, int64_t us, mr_buf *out)
{
    mr_buf_printf(out, "%" PRId64 " months %+" PRId64 " days", months, days + us / MR_US_PER_DAY);
    print_clock(us % MR_US_PER_DAY, out);
}

static void print_array(const mr_pg_printer *printer, const mr_value *array, mr_arena *scratch, mr_buf *out)
{
    mr_buf item = { .arena = scratch };
    mr_buf_byte(out, '{');
    for (size_t i = 0; i < array->list.count; i++) {
        mr_buf_text(out, i ? "," : "");
        if (array->list.items[i].null) {
            mr_buf_text(out, "NULL");
            continue;
        }
        item.size = 0;
        mr_pg_print(&(mr_pg_printer){ printer->type->element, printer->zone }, &array->list.items[i], scratch, &item);
        mr_buf_byte(out, '"');
        for (size_t at = 0; at < item.size; at++) {
            if (item.data[at] == '"' || item.data[at] == '\\')
                mr_buf_byte(out, '\\');
            mr_buf_byte(out, item.data[at]);
        }
        mr_buf_byte(out, '"');
    }
    mr_buf_byte(out, '}');
}

void mr_pg_print(const mr_pg_printer *printer, const mr_value *value, mr_arena *scratch, mr_buf *out)
{
    const mr_type *type = printer->type;
    if (printer->json) {
        mr_json_encode(printer->json, value, out);
    } else if (type->kind == MR_ARRAY) {
        print_array(printer, value, scratch, out);
    } else if (type->kind == MR_BINARY) {
        mr_buf_text(out, "\\x");
        for (size_t i = 0; i < value->bytes.size * 2; i++)
            mr_buf_byte(out, "0123456789abcdef"[(uint8_t)value->bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 0xF]);
    } else if (mr_type_is_datetime(type)) {
        print_time(type, value->integer, printer->zone, out);
    } else if (type->kind == MR_CALENDAR) {
        print_interval(value->calendar.months, value->calendar.days, value->calendar.us, out);
    } else if (mr_type_is_ansi_interval(type)) {
        print_interval(type->kind == MR_YEAR_MONTH ? value->integer : 0, 0,
                       type->kind == MR_DAY_TIME ? value->integer : 0, out);
    } else {
        mr_value_format(out, type, value, printer->zone);
    }
}

/* The scale is 11 bits with a sign. A type that is too wide keeps as much of its scale as one with no limits gets. */
static const mr_type *decimal_of(int modifier, mr_arena *arena)
{
    enum { HEADER_BYTES = 4, DEFAULT_SCALE = 18 };
    if (modifier < HEADER_BYTES)
        return mr_type_decimal(arena, MR_DECIMAL_DIGITS, DEFAULT_SCALE);
    int precision = (modifier - HEADER_BYTES) >> 16, scale = (((modifier - HEADER_BYTES) & 0x7FF) ^ 0x400) - 0x400;
    int whole_digits = MR_MAX(precision - scale, 0), room = MR_MAX(MR_DECIMAL_DIGITS - whole_digits, DEFAULT_SCALE);
    scale = MR_MAX(scale, 0);
    scale = MR_MIN(scale, room);
    return mr_type_decimal(arena, MR_MIN(whole_digits + scale, MR_DECIMAL_DIGITS), scale);
}

const mr_type *mr_pg_type_of(unsigned oid, int modifier, mr_arena *arena)
{
    static const struct {
        unsigned oid, array_oid;
        const mr_type *type;
    } known[] = {
        { BOOL_OID, 1000, &mr_type_boolean },
        { BYTEA_OID, 0, &mr_type_binary },
        { 21, 1005, &mr_type_smallint },
        { 23, 1007, &mr_type_int },
        { 20, 1016, &mr_type_bigint },
        { 700, 1021, &mr_type_float },
        { 701, 1022, &mr_type_double },
        { MONEY_OID, 0, &mr_type_double },
        { NUMERIC_OID, 1231 },
        { TEXT_OID, 1009, &mr_type_string },
        { VARCHAR_OID, 1015, &mr_type_string },
        { BPCHAR_OID, 1014, &mr_type_string },
        { 2950, 2951, &mr_type_string },
        { 1082, 1182, &mr_type_date },
        { 1114, 1115, &mr_type_timestamp },
        { TIMESTAMPTZ_OID, 1185, &mr_type_timestamp },
    };
    for (size_t i = 0; i < MR_COUNT(known); i++) {
        if (oid != known[i].oid && oid != known[i].array_oid)
            continue;
        const mr_type *type = known[i].type ? known[i].type : decimal_of(modifier, arena);
        return oid == known[i].oid ? type : mr_type_array(arena, type);
    }
    return &mr_type_string;
}

static bool is_interval(const mr_type *type)
{
    return type->kind >= MR_YEAR_MONTH && type->kind <= MR_CALENDAR;
}

mr_pg_parser mr_pg_parser_of(const mr_type *type, const mr_zone *zone, const char *quoted_name, unsigned oid,
                             mr_arena *arena)
{
    mr_pg_parser parser = { type, zone, oid, .selected = quoted_name };
    if (type->kind >= MR_VARIANT) {
        parser.json = mr_json_decoder_create(arena, type, &(mr_json_options){ .strict = true, .zone = zone });
        if (oid != TEXT_OID && oid != VARCHAR_OID)
            parser.selected = mr_arena_format(arena, "pg_catalog.to_jsonb(%s)", quoted_name);
    } else if (oid == MONEY_OID && type->kind != MR_STRING) {
        parser.selected = mr_arena_format(arena, "%s::numeric", quoted_name);
    } else if (oid == INTERVAL_OID && is_interval(type)) {
        parser.selected =
            mr_arena_format(arena,
                            "(extract(year FROM %1$s) * 12 + extract(month FROM %1$s))::bigint || ' ' || extract(day "
                            "FROM %1$s)::bigint "
                            "|| ' ' || (extract(epoch FROM %1$s - date_trunc('day', %1$s)) * 1000000)::bigint",
                            quoted_name);
    }
    return parser;
}

/* Months, days and microseconds. */
static bool parse_interval(const mr_type *type, const char *text, mr_value *out)
{
    char *rest;
    int64_t months = strtoll(text, &rest, 10), days = strtoll(rest, &rest, 10), us = strtoll(rest, &rest, 10);
    *out = (mr_value){ .calendar = { (int32_t)months, (int32_t)days, us } };
    if (type->kind == MR_CALENDAR)
        return true;
    *out = MR_INTEGER(months);
    if (type->kind == MR_YEAR_MONTH)
        return !days && !us;
    return !months && !__builtin_mul_overflow(days, MR_US_PER_DAY, &days) &&
           !__builtin_add_overflow(days, us, &out->integer);
}

static bool parse_time(const mr_pg_parser *parser, const char *text, mr_arena *arena, mr_value *out)
{
    const mr_type *type = parser->type;
    const char *era = strstr(text, " BC");
    char *rest;
    int64_t year = strtoll(text, &rest, 10);
    if (era && rest < era && year > 0)
        text = mr_arena_format(arena, "-%04" PRId64 "%.*s", year - 1, (int)(era - rest), rest);
    if (parser->oid != TIMESTAMPTZ_OID || type->kind == MR_TIMESTAMP)
        return mr_value_parse(mr_bytes_of(text), type, parser->zone, out);
    if (!mr_value_parse(mr_bytes_of(text), &mr_type_timestamp, parser->zone, out))
        return false;
    out->integer = type->kind == MR_DATE ? mr_wall_time_at(parser->zone, out->integer).days
                                         : mr_zone_to_local(parser->zone, out->integer);
    return true;
}

static mr_bytes parse_bytes(const char *hex, mr_arena *arena)
{
    size_t size = strlen(hex) / 2;
    char *bytes = mr_arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)strtol((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
    return (mr_bytes){ bytes, size };
}

bool mr_pg_parse(const mr_pg_parser *parser, const char *text, mr_arena *arena, mr_value *out)
{
    const mr_type *type = parser->type;
    mr_error misfit;
    if (parser->json)
        return mr_json_decode(parser->json, mr_bytes_of(text), arena, out, &misfit);
    if (type->kind == MR_STRING || type->kind == MR_BINARY) {
        if (parser->oid == BOOL_OID)
            text = *text == 't' ? "true" : "false";
        bool is_hex = parser->oid == BYTEA_OID && strncmp(text, "\\x", 2) == 0;
        *out = MR_TEXT(is_hex ? parse_bytes(text + 2, arena) : mr_bytes_of(text));
        return true;
    }
    if (parser->oid == INTERVAL_OID && is_interval(type))
        return parse_interval(type, text, out);
    if (mr_type_is_datetime(type))
        return parse_time(parser, text, arena, out);
    return mr_scalar_read_strictly(&(mr_json_options){ .strict = true, .zone = parser->zone }, type, mr_bytes_of(text),
                                   arena, out);
}
