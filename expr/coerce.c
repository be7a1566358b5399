#include "expr/coerce.h"

#include <strings.h>

#include "expr/decimal.h"
#include "expr/variant/cast.h"

static bool is_atomic(const mr_type *type)
{
    return type->kind != MR_VOID && type->kind != MR_CALENDAR && !mr_type_is_nested(type);
}

static bool is_exact_number(const mr_type *type)
{
    return mr_type_is_integer(type) || type->kind == MR_DECIMAL;
}

const mr_type *mr_coerce_decimal(mr_arena *arena, const mr_type *number)
{
    static const uint8_t shapes[][2] = { [MR_TINYINT] = { 3, 0 }, [MR_SMALLINT] = { 5, 0 }, [MR_INT] = { 10, 0 },
                                         [MR_BIGINT] = { 20, 0 }, [MR_FLOAT] = { 14, 7 },   [MR_DOUBLE] = { 30, 15 } };
    return number->kind == MR_DECIMAL ? number
                                      : mr_type_decimal(arena, shapes[number->kind][0], shapes[number->kind][1]);
}

/* Past 38 digits, those after the point give way. */
static const mr_type *wider_decimal(mr_arena *arena, const mr_type *a, const mr_type *b)
{
    a = mr_coerce_decimal(arena, a);
    b = mr_coerce_decimal(arena, b);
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
        mr_type_is_integer(low) && high->precision - high->scale >= mr_coerce_decimal(binder->arena, low)->precision;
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
            (mr_field){ a->fields[i].name, mr_coerce_widen(binder, a->fields[i].type, b->fields[i].type, widening) };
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
    const mr_type *element = mr_coerce_widen(binder, a->element, b->element, widening);
    if (!element || a->kind == MR_ARRAY)
        return element ? mr_type_array(binder->arena, element) : NULL;
    const mr_type *key = mr_coerce_widen(binder, a->key, b->key, widening);
    if (!key || may_become_null(a->key, key) || may_become_null(b->key, key))
        return NULL;
    return mr_type_map(binder->arena, key, element);
}

const mr_type *mr_coerce_widen(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening)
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
    if (mr_type_is_ansi_interval(a))
        return mr_type_interval(binder->arena, MR_MIN(a->first_unit, b->first_unit),
                                MR_MAX(a->last_unit, b->last_unit));
    return a->kind == MR_STRUCT ? widen_structs(binder, a, b, widening) : widen_collections(binder, a, b, widening);
}

const mr_type *mr_bind_common_type(mr_binder *binder, const mr_type *a, const mr_type *b)
{
    return mr_coerce_widen(binder, a, b, MR_WIDEN_STRINGS);
}

static bool is_stringy(const mr_type *type)
{
    return type->kind == MR_STRING || (type->kind == MR_ARRAY && is_stringy(type->element));
}

const mr_type *mr_coerce_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_widening widening, mr_span where)
{
    const mr_type *common = &mr_type_void;
    for (uint32_t i = 0; i < count; i++) {
        if (!exprs[i])
            return NULL;
        /* In legacy mode a string takes in types that would not meet each other, so it goes first. */
        if (!binder->session->ansi && is_stringy(exprs[i]->type))
            common = exprs[i]->type;
    }
    for (uint32_t i = 0; i < count; i++) {
        const mr_type *wider = mr_coerce_widen(binder, common, exprs[i]->type, widening);
        if (!wider) {
            mr_bind_fail(binder, where, "DATATYPE_MISMATCH.DATA_DIFF_TYPES", "cannot mix %s and %s here",
                         mr_type_sql(binder->arena, common), mr_type_sql(binder->arena, exprs[i]->type));
            mr_error_hint(binder->error, "CAST the values to one type.");
            return NULL;
        }
        common = wider;
    }
    for (uint32_t i = 0; i < count; i++)
        if (!(exprs[i] = mr_bind_cast(binder, exprs[i], common, MR_CAST_IMPLICIT, exprs[i]->where)))
            return NULL;
    return common;
}

const mr_type *mr_bind_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_span where)
{
    return mr_coerce_unify(binder, exprs, count, MR_WIDEN_STRINGS, where);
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

const mr_type *mr_coerce_param(mr_binder *binder, const mr_type *from, mr_param param)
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
        [MR_P_VARIANT] = &mr_type_variant,
        [MR_P_ARRAY] = &any_array,
        [MR_P_MAP] = &any_map,
        [MR_P_STRUCT] = &any_struct,
    };
    if (param_accepts(param, from))
        return from;
    const mr_type *to = defaults[param];
    if (param == MR_P_INTEGER && from->kind != MR_VOID)
        return NULL;
    return mr_coerce_is_implicit(binder, from, to) ? to : NULL;
}

bool mr_coerce_is_implicit(const mr_binder *binder, const mr_type *from, const mr_type *to)
{
    if (from->kind == MR_STRING && is_atomic(to))
        return to->kind != MR_VARIANT && (binder->session->ansi || to->kind != MR_BOOLEAN);
    return mr_coerce_can_cast(from, to, MR_CAST_STORE, true);
}

bool mr_coerce_arg(mr_binder *binder, mr_expr *call, uint32_t index, const mr_type *to)
{
    mr_expr *cast = mr_bind_cast(binder, call->args[index], to, MR_CAST_IMPLICIT, call->args[index]->where);
    if (cast)
        call->args[index] = cast;
    return cast != NULL;
}

bool mr_coerce_fail_operands(mr_binder *binder, const mr_expr *call)
{
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    bool agree =
        mr_type_same_shape(a, b) || (MR_MIN(a->kind, b->kind) == MR_VOID && MR_MAX(a->kind, b->kind) == MR_STRING);
    return mr_bind_fail(binder, call->where,
                        agree ? "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE" : "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                        "cannot apply \"%s\" to %s and %s", call->function->name, mr_type_sql(binder->arena, a),
                        mr_type_sql(binder->arena, b));
}

bool mr_coerce_check_order(mr_binder *binder, const mr_expr *call, const mr_type *type)
{
    return mr_type_is_orderable(type) || mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
                                                      "\"%s\" cannot compare values of type %s", call->function->name,
                                                      mr_type_sql(binder->arena, type));
}

static const mr_type *decimal_operand_type(mr_arena *arena, const mr_expr *operand)
{
    bool by_digits = operand->literal && !operand->constant.null && operand->type->kind >= MR_SMALLINT &&
                     operand->type->kind <= MR_BIGINT;
    return by_digits ? mr_type_decimal(arena, mr_decimal_digits(operand->constant.integer), 0)
                     : mr_coerce_decimal(arena, operand->type);
}

bool mr_coerce_operands(mr_binder *binder, mr_expr *call)
{
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if ((a->kind == MR_DECIMAL || b->kind == MR_DECIMAL) && is_exact_number(a) && is_exact_number(b))
        return mr_coerce_arg(binder, call, 0, decimal_operand_type(binder->arena, call->args[0])) &&
               mr_coerce_arg(binder, call, 1, decimal_operand_type(binder->arena, call->args[1]));
    if (mr_type_same_shape(a, b))
        return true;
    const mr_type *common = mr_coerce_widen(binder, a, b, mr_type_is_nested(a) ? MR_WIDEN_LOSSLESS : MR_WIDEN_STRINGS);
    if (!common)
        return mr_coerce_fail_operands(binder, call);
    return mr_coerce_arg(binder, call, 0, common) && mr_coerce_arg(binder, call, 1, common);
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
    const mr_type *other = mr_type_is_number(from) ? to : from, *number = other == to ? from : to;
    return mr_type_is_number(number) && (other->kind == MR_BOOLEAN || other->kind == MR_TIMESTAMP ||
                                         (mr_type_is_ansi_interval(other) && is_exact_number(number)));
}

static bool can_cast_legacy(const mr_type *from, const mr_type *to)
{
    return (mr_type_is_integer(from) && to->kind == MR_BINARY) ||
           (from->kind == MR_DATE && (to->kind == MR_BOOLEAN || mr_type_is_number(to))) ||
           (from->kind == MR_TIMESTAMP && to->kind == MR_BOOLEAN) ||
           (from->kind == MR_BOOLEAN && to->kind == MR_TIMESTAMP);
}

static bool can_cast_items(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi)
{
    if (from->kind == MR_MAP && mode != MR_CAST_STORE && (mode == MR_CAST_TRY || !ansi) &&
        may_become_null(from->key, to->key))
        return false;
    size_t count = from->kind == MR_STRUCT ? from->field_count : from->kind == MR_MAP ? 2 : 1;
    bool can = from->field_count == to->field_count;
    for (size_t i = 0; can && i < count; i++)
        can = mr_coerce_can_cast(mr_type_item(from, i), mr_type_item(to, i), mode, ansi);
    return can;
}

bool mr_coerce_can_cast(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi)
{
    if (from->kind == MR_VOID)
        return true;
    if (from->kind == to->kind && mr_type_is_nested(from))
        return can_cast_items(from, to, mode, ansi);
    if (mode == MR_CAST_STORE)
        return can_store(from, to);
    if (from->kind == MR_VARIANT || to->kind == MR_VARIANT)
        return from->kind == MR_VARIANT ? mr_variant_can_hold(to, true) : mr_variant_can_hold(from, false);
    return can_cast_ansi(from, to) || (!ansi && mode != MR_CAST_TRY && can_cast_legacy(from, to));
}
