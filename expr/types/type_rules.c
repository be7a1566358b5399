#include "expr/types/type_rules.h"

#include <strings.h>

static bool is_atomic(const mr_type *type)
{
    return type->kind != MR_VOID && type->kind != MR_CALENDAR && !mr_type_is_nested(type);
}

bool mr_type_is_exact_number(const mr_type *type)
{
    return mr_type_is_integer(type) || type->kind == MR_DECIMAL;
}

const mr_type *mr_type_as_decimal(mr_arena *arena, const mr_type *number)
{
    static const uint8_t shapes[][2] = { [MR_TINYINT] = { 3, 0 }, [MR_SMALLINT] = { 5, 0 }, [MR_INT] = { 10, 0 },
                                         [MR_BIGINT] = { 20, 0 }, [MR_FLOAT] = { 14, 7 },   [MR_DOUBLE] = { 30, 15 } };
    return number->kind == MR_DECIMAL ? number
                                      : mr_type_decimal(arena, shapes[number->kind][0], shapes[number->kind][1]);
}

/* Past 38 digits, the scale is reduced. */
static const mr_type *wider_decimal(mr_arena *arena, const mr_type *a, const mr_type *b)
{
    a = mr_type_as_decimal(arena, a);
    b = mr_type_as_decimal(arena, b);
    int whole = MR_MAX(a->precision - a->scale, b->precision - b->scale);
    int scale = MR_MIN(MR_MAX(a->scale, b->scale), MR_DECIMAL_DIGITS - whole);
    return mr_type_decimal(arena, whole + scale, scale);
}

/* `low` is the type whose kind comes first. */
static const mr_type *widen_numbers(mr_binder *binder, const mr_type *low, const mr_type *high, mr_widening widening)
{
    if (high->kind != MR_DECIMAL)
        return high->kind == MR_FLOAT && binder->session->ansi ? &mr_type_double : high;
    if (widening != MR_WIDEN_LOSSLESS)
        return mr_type_is_real(low) ? &mr_type_double : wider_decimal(binder->arena, low, high);
    bool holds =
        mr_type_is_integer(low) && high->precision - high->scale >= mr_type_as_decimal(binder->arena, low)->precision;
    return holds ? high : NULL;
}

static const mr_type *widen_with_string(mr_binder *binder, const mr_type *other)
{
    if (!is_atomic(other))
        return NULL;
    if (!binder->session->ansi)
        return other->kind == MR_BOOLEAN || other->kind == MR_BINARY ? NULL : &mr_type_string;
    if (mr_type_is_number(other))
        return mr_type_is_integer(other) ? &mr_type_bigint : &mr_type_double;
    return mr_type_is_ansi_interval(other) ? NULL : other;
}

static const mr_type *widen_structs(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening)
{
    if (a->field_count != b->field_count)
        return NULL;
    mr_field *fields = MR_ARENA_ARRAY(binder->arena, mr_field, a->field_count);
    for (uint32_t i = 0; i < a->field_count; i++) {
        fields[i] =
            (mr_field){ a->fields[i].name, mr_type_widen(binder, a->fields[i].type, b->fields[i].type, widening) };
        if (!fields[i].type || strcasecmp(a->fields[i].name, b->fields[i].name) != 0)
            return NULL;
    }
    return mr_type_struct(binder->arena, fields, a->field_count);
}

/* Spark keeps a cast away from a map's keys if the legacy form of that cast could give null. */
static bool may_become_null(const mr_type *from, const mr_type *to)
{
    if (from->kind == MR_STRING)
        return to->kind != MR_STRING && to->kind != MR_BINARY;
    return from->kind == MR_DECIMAL && to->kind == MR_DECIMAL &&
           to->precision - to->scale < from->precision - from->scale + (to->scale < from->scale);
}

static const mr_type *widen_collections(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening)
{
    const mr_type *element = mr_type_widen(binder, a->element, b->element, widening);
    if (!element || a->kind == MR_ARRAY)
        return element ? mr_type_array(binder->arena, element) : NULL;
    const mr_type *key = mr_type_widen(binder, a->key, b->key, widening);
    if (!key || may_become_null(a->key, key) || may_become_null(b->key, key))
        return NULL;
    return mr_type_map(binder->arena, key, element);
}

const mr_type *mr_type_widen(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening)
{
    const mr_type *low = a->kind <= b->kind ? a : b, *high = a->kind <= b->kind ? b : a;
    if (mr_type_equal(a, b))
        return a;
    if (low->kind == MR_VOID)
        return high;
    if (mr_type_is_number(a) && mr_type_is_number(b))
        return widen_numbers(binder, low, high, widening);
    if (mr_type_is_datetime(a) && mr_type_is_datetime(b))
        return low->kind == MR_DATE ? high : &mr_type_timestamp;
    if (a->kind == MR_STRING || b->kind == MR_STRING)
        return widening == MR_WIDEN_STRINGS ? widen_with_string(binder, a->kind == MR_STRING ? b : a) : NULL;
    if (a->kind != b->kind)
        return NULL;
    if (a->kind == MR_TIME)
        return a->precision > b->precision ? a : b;
    if (mr_type_is_ansi_interval(a))
        return mr_type_interval(binder->arena, MR_MIN(a->first_unit, b->first_unit),
                                MR_MAX(a->last_unit, b->last_unit));
    return a->kind == MR_STRUCT ? widen_structs(binder, a, b, widening) : widen_collections(binder, a, b, widening);
}

static bool param_accepts(mr_param param, const mr_type *type)
{
    switch (param) {
    case MR_P_INTEGER:
        return mr_type_is_integer(type);
    case MR_P_NUMBER:
        return mr_type_is_number(type);
    case MR_P_STRING_OR_BINARY:
        return type->kind == MR_BINARY;
    case MR_P_ANY_TIMESTAMP:
        return type->kind == MR_TIMESTAMP_NTZ;
    case MR_P_TIME:
        return type->kind == MR_TIME;
    case MR_P_ARRAY:
        return type->kind == MR_ARRAY;
    case MR_P_MAP:
        return type->kind == MR_MAP;
    case MR_P_STRUCT:
        return type->kind == MR_STRUCT;
    default:
        return param == MR_P_ANY || param == MR_P_LAMBDA;
    }
}

const mr_type *mr_type_for_param(mr_binder *binder, const mr_type *from, mr_param param)
{
    static const mr_type any_array = { .kind = MR_ARRAY, .element = &mr_type_void };
    static const mr_type any_map = { .kind = MR_MAP, .key = &mr_type_void, .element = &mr_type_void };
    static const mr_type any_struct = { .kind = MR_STRUCT };
    static const mr_type *const defaults[] = {
        [MR_P_BOOLEAN] = &mr_type_boolean,
        [MR_P_INT] = &mr_type_int,
        [MR_P_BIGINT] = &mr_type_bigint,
        [MR_P_DOUBLE] = &mr_type_double,
        [MR_P_INTEGER] = &mr_type_int,
        [MR_P_NUMBER] = &mr_type_double,
        [MR_P_STRING] = &mr_type_string,
        [MR_P_BINARY] = &mr_type_binary,
        [MR_P_STRING_OR_BINARY] = &mr_type_string,
        [MR_P_DATE] = &mr_type_date,
        [MR_P_TIMESTAMP] = &mr_type_timestamp,
        [MR_P_ANY_TIMESTAMP] = &mr_type_timestamp,
        [MR_P_TIME] = &mr_type_time,
        [MR_P_VARIANT] = &mr_type_variant,
        [MR_P_ARRAY] = &any_array,
        [MR_P_MAP] = &any_map,
        [MR_P_STRUCT] = &any_struct,
    };
    if (param_accepts(param, from))
        return from;
    const mr_type *to = defaults[param];
    if ((param == MR_P_INTEGER || param == MR_P_TIME) && from->kind != MR_VOID)
        return NULL;
    return mr_type_casts_implicitly(binder, from, to) ? to : NULL;
}

bool mr_type_casts_implicitly(const mr_binder *binder, const mr_type *from, const mr_type *to)
{
    if (from->kind == MR_STRING && is_atomic(to))
        return to->kind != MR_VARIANT && (binder->session->ansi || to->kind != MR_BOOLEAN);
    return mr_type_can_cast(from, to, MR_CAST_STORE, true);
}

static bool can_store(const mr_type *from, const mr_type *to)
{
    return from->kind == to->kind || (mr_type_is_number(from) && mr_type_is_number(to)) ||
           (mr_type_is_datetime(from) && mr_type_is_datetime(to)) ||
           (to->kind == MR_STRING && !mr_type_is_nested(from));
}

static bool can_cast_ansi(const mr_type *from, const mr_type *to)
{
    if (can_store(from, to) || to->kind == MR_STRING)
        return true;
    if (from->kind == MR_STRING)
        return to->kind != MR_VOID && !mr_type_is_nested(to);
    if (from->kind == MR_TIME)
        return mr_type_is_exact_number(to);
    const mr_type *other = mr_type_is_number(from) ? to : from, *number = other == to ? from : to;
    return mr_type_is_number(number) && (other->kind == MR_BOOLEAN || other->kind == MR_TIMESTAMP ||
                                         (mr_type_is_ansi_interval(other) && mr_type_is_exact_number(number)));
}

static bool can_cast_legacy(const mr_type *from, const mr_type *to)
{
    return (mr_type_is_integer(from) && to->kind == MR_BINARY) ||
           (from->kind == MR_DATE && (to->kind == MR_BOOLEAN || mr_type_is_number(to))) ||
           (from->kind == MR_TIMESTAMP && to->kind == MR_BOOLEAN) ||
           (from->kind == MR_BOOLEAN && to->kind == MR_TIMESTAMP);
}

bool mr_type_fits_variant(const mr_type *type, bool objects)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (!mr_type_fits_variant(type->fields[i].type, objects))
            return false;
    if (type->kind == MR_MAP || type->kind == MR_STRUCT)
        return objects &&
               (type->kind == MR_STRUCT || (type->key->kind == MR_STRING && mr_type_fits_variant(type->element, true)));
    if (type->kind == MR_ARRAY)
        return mr_type_fits_variant(type->element, objects);
    return (type->kind > MR_VOID && type->kind <= MR_TIMESTAMP_NTZ) || type->kind == MR_VARIANT;
}

static bool can_cast_items(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi)
{
    if (from->kind == MR_MAP && mode != MR_CAST_STORE && (mode == MR_CAST_TRY || !ansi) &&
        may_become_null(from->key, to->key))
        return false;
    size_t count = from->kind == MR_STRUCT ? from->field_count : from->kind == MR_MAP ? 2 : 1;
    bool can = from->field_count == to->field_count;
    for (size_t i = 0; can && i < count; i++)
        can = mr_type_can_cast(mr_type_item(from, i), mr_type_item(to, i), mode, ansi);
    return can;
}

bool mr_type_can_cast(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi)
{
    if (from->kind == MR_VOID)
        return true;
    if (from->kind == to->kind && mr_type_is_nested(from))
        return can_cast_items(from, to, mode, ansi);
    if (mode == MR_CAST_STORE)
        return can_store(from, to);
    if (from->kind == MR_VARIANT || to->kind == MR_VARIANT)
        return from->kind == MR_VARIANT ? mr_type_fits_variant(to, true) : mr_type_fits_variant(from, false);
    return can_cast_ansi(from, to) || (!ansi && mode != MR_CAST_TRY && can_cast_legacy(from, to));
}
