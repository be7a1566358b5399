#include "expr/types/type.h"

#include <ctype.h>
#include <strings.h>

const mr_type mr_type_void = { .kind = MR_VOID };
const mr_type mr_type_boolean = { .kind = MR_BOOLEAN };
const mr_type mr_type_tinyint = { .kind = MR_TINYINT };
const mr_type mr_type_smallint = { .kind = MR_SMALLINT };
const mr_type mr_type_int = { .kind = MR_INT };
const mr_type mr_type_bigint = { .kind = MR_BIGINT };
const mr_type mr_type_float = { .kind = MR_FLOAT };
const mr_type mr_type_double = { .kind = MR_DOUBLE };
const mr_type mr_type_string = { .kind = MR_STRING };
const mr_type mr_type_binary = { .kind = MR_BINARY };
const mr_type mr_type_date = { .kind = MR_DATE };
const mr_type mr_type_timestamp = { .kind = MR_TIMESTAMP };
const mr_type mr_type_timestamp_ntz = { .kind = MR_TIMESTAMP_NTZ };
const mr_type mr_type_time = { .kind = MR_TIME, .precision = MR_TIME_DIGITS };
const mr_type mr_type_year_month = { .kind = MR_YEAR_MONTH, .first_unit = MR_YEAR, .last_unit = MR_MONTH };
const mr_type mr_type_day_time = { .kind = MR_DAY_TIME, .first_unit = MR_DAY, .last_unit = MR_SECOND };
const mr_type mr_type_calendar = { .kind = MR_CALENDAR };
const mr_type mr_type_variant = { .kind = MR_VARIANT };

static const mr_field window_fields[] = { { "start", &mr_type_timestamp }, { "end", &mr_type_timestamp } };
const mr_type mr_type_window = { .kind = MR_STRUCT, .fields = window_fields, .field_count = 2 };

static const mr_type *keep(mr_arena *arena, mr_type type)
{
    return mr_arena_copy(arena, &type, sizeof type);
}

const mr_type *mr_type_decimal(mr_arena *arena, int precision, int scale)
{
    return keep(arena, (mr_type){ .kind = MR_DECIMAL, .precision = (uint8_t)precision, .scale = (uint8_t)scale });
}

const mr_type *mr_type_time_of(mr_arena *arena, int precision)
{
    return keep(arena, (mr_type){ .kind = MR_TIME, .precision = (uint8_t)precision });
}

const mr_type *mr_type_interval(mr_arena *arena, mr_interval_unit first, mr_interval_unit last)
{
    mr_kind kind = first <= MR_MONTH ? MR_YEAR_MONTH : MR_DAY_TIME;
    return keep(arena, (mr_type){ .kind = kind, .first_unit = first, .last_unit = last });
}

const mr_type *mr_type_array(mr_arena *arena, const mr_type *element)
{
    return keep(arena, (mr_type){ .kind = MR_ARRAY, .element = element });
}

const mr_type *mr_type_map(mr_arena *arena, const mr_type *key, const mr_type *value)
{
    return keep(arena, (mr_type){ .kind = MR_MAP, .key = key, .element = value });
}

const mr_type *mr_type_struct(mr_arena *arena, const mr_field *fields, uint32_t count)
{
    const mr_field *copy = mr_arena_copy(arena, fields, count * sizeof *fields);
    return keep(arena, (mr_type){ .kind = MR_STRUCT, .fields = copy, .field_count = count });
}

static bool matches(const mr_type *a, const mr_type *b, bool by_name)
{
    if (a == b)
        return true;
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case MR_DECIMAL:
    case MR_TIME:
        return a->precision == b->precision && a->scale == b->scale;
    case MR_YEAR_MONTH:
    case MR_DAY_TIME:
        return a->first_unit == b->first_unit && a->last_unit == b->last_unit;
    case MR_ARRAY:
        return matches(a->element, b->element, by_name);
    case MR_MAP:
        return matches(a->key, b->key, by_name) && matches(a->element, b->element, by_name);
    case MR_STRUCT:
        if (a->field_count != b->field_count)
            return false;
        for (uint32_t i = 0; i < a->field_count; i++)
            if ((by_name && strcasecmp(a->fields[i].name, b->fields[i].name) != 0) ||
                !matches(a->fields[i].type, b->fields[i].type, by_name))
                return false;
        return true;
    default:
        return true;
    }
}

bool mr_type_equal(const mr_type *a, const mr_type *b)
{
    return matches(a, b, true);
}

bool mr_type_same_shape(const mr_type *a, const mr_type *b)
{
    return matches(a, b, false);
}

bool mr_type_holds(const mr_type *type, mr_kind kind)
{
    if (type->kind == kind || (type->key && mr_type_holds(type->key, kind)) ||
        (type->element && mr_type_holds(type->element, kind)))
        return true;
    for (uint32_t i = 0; i < type->field_count; i++)
        if (mr_type_holds(type->fields[i].type, kind))
            return true;
    return false;
}

bool mr_type_is_orderable(const mr_type *type)
{
    return !mr_type_holds(type, MR_MAP) && !mr_type_holds(type, MR_VARIANT) && !mr_type_holds(type, MR_CALENDAR);
}

int mr_type_field_index(const mr_type *type, const char *name)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (strcasecmp(type->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

typedef enum { AS_TYPEOF, AS_SQL, AS_QUOTED_SQL } name_style;

static void append_name(mr_buf *out, const char *name, name_style how)
{
    const char *quote = how == AS_QUOTED_SQL ? "`" : "";
    mr_buf_text(out, quote);
    for (; *name; name++) {
        mr_buf_byte(out, *name);
        if (*name == *quote)
            mr_buf_byte(out, *name);
    }
    mr_buf_printf(out, "%s:%s", quote, how ? " " : "");
}

static void append_word(mr_buf *out, const char *word, name_style how)
{
    for (; *word; word++)
        mr_buf_byte(out, (char)(how ? toupper(*word) : *word));
}

static void append_type(mr_buf *out, const mr_type *type, name_style how)
{
    static const char *const kinds[] = {
        "void",      "boolean",  "tinyint", "smallint", "int",       "bigint",        "float", "double",
        "decimal",   "string",   "binary",  "date",     "timestamp", "timestamp_ntz", "time",  "interval ",
        "interval ", "interval", "variant", "array<",   "map<",      "struct<",
    };
    static const char *const units[] = { "year", "month", "day", "hour", "minute", "second" };
    const char *comma = how ? ", " : ",";

    append_word(out, kinds[type->kind], how);
    if (type->kind == MR_DECIMAL)
        mr_buf_printf(out, "(%d,%d)", type->precision, type->scale);
    if (type->kind == MR_TIME)
        mr_buf_printf(out, "(%d)", type->precision);
    if (type->kind == MR_YEAR_MONTH || type->kind == MR_DAY_TIME) {
        append_word(out, units[type->first_unit], how);
        if (type->last_unit != type->first_unit) {
            append_word(out, " to ", how);
            append_word(out, units[type->last_unit], how);
        }
    }
    if (type->key) {
        append_type(out, type->key, how);
        mr_buf_text(out, comma);
    }
    if (type->element)
        append_type(out, type->element, how);
    for (uint32_t i = 0; i < type->field_count; i++) {
        mr_buf_text(out, i ? comma : "");
        append_name(out, type->fields[i].name, how);
        append_type(out, type->fields[i].type, how);
    }
    if (type->kind >= MR_ARRAY)
        mr_buf_byte(out, '>');
}

static const char *describe(mr_arena *arena, const mr_type *type, name_style how)
{
    mr_buf out = { .arena = arena };
    append_type(&out, type, how);
    return mr_buf_string(&out);
}

const char *mr_type_name(mr_arena *arena, const mr_type *type)
{
    return describe(arena, type, AS_TYPEOF);
}

const char *mr_type_sql(mr_arena *arena, const mr_type *type)
{
    return describe(arena, type, AS_SQL);
}

const char *mr_type_ddl(mr_arena *arena, const mr_type *type)
{
    return describe(arena, type, AS_QUOTED_SQL);
}
