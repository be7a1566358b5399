#include "expr/binary/fit.h"

#include "expr/convert.h"
#include "expr/numbers/decimal.h"
#include "expr/time/time.h"

struct mr_fit {
    const mr_type *from, *to;
    const char *name;
};

static bool is_bytes(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_BINARY;
}

static bool is_timestamp(const mr_type *type)
{
    return type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ;
}

static bool is_held_alike(const mr_type *from, const mr_type *to)
{
    return from->kind == MR_VOID || mr_type_equal(from, to) || (is_bytes(from) && is_bytes(to)) ||
           (is_timestamp(from) && is_timestamp(to)) || (mr_type_is_ansi_interval(from) && from->kind == to->kind) ||
           (mr_type_is_integer(from) && mr_type_is_integer(to) && from->kind < to->kind) ||
           (from->kind == MR_FLOAT && to->kind == MR_DOUBLE);
}

static bool is_possible(const mr_type *from, const mr_type *to)
{
    if (from->kind >= MR_VARIANT || to->kind >= MR_VARIANT || to->kind == MR_VOID)
        return from->kind == MR_VOID;
    return is_held_alike(from, to) || from->kind == MR_STRING || to->kind == MR_STRING ||
           (mr_type_is_number(from) && mr_type_is_number(to));
}

bool mr_fit_refuse(const char *name, const char *from, const char *to, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "field \"%s\" is %s, which does not convert to %s", name, from, to);
    return mr_error_hint(err, "Give the column the schema's type, and convert it in the query.");
}

bool mr_fit_create(mr_arena *arena, const char *name, const mr_type *from, const mr_type *to, const mr_fit **out,
                   mr_error *err)
{
    if (!is_possible(from, to))
        return mr_fit_refuse(name, mr_type_sql(arena, from), mr_type_sql(arena, to), err);
    *out = is_held_alike(from, to) ? NULL : mr_arena_copy(arena, &(mr_fit){ from, to, name }, sizeof(mr_fit));
    return true;
}

static bool convert(const mr_type *from, const mr_type *to, mr_value *value, mr_arena *arena)
{
    if (mr_type_is_integer(from) && mr_type_is_integer(to))
        return mr_type_wrap(to, value->integer) == value->integer;
    if (mr_type_is_integer(from) && mr_type_is_real(to)) {
        value->real = to->kind == MR_FLOAT ? (float)value->integer : (double)value->integer;
        return true;
    }
    if (to->kind == MR_DECIMAL && (from->kind == MR_DECIMAL || mr_type_is_integer(from)))
        return mr_decimal_rescale(from->kind == MR_DECIMAL ? value->decimal : value->integer, from->scale, to,
                                  &value->decimal);
    /* The rarer pairs of types are converted through text, so a fraction fails to parse as an integer instead of being
     * cut. */
    mr_bytes text = value->bytes;
    if (from->kind != MR_STRING) {
        mr_buf printed = { .arena = arena };
        mr_value_format(&printed, from, value, mr_zone_utc());
        text = mr_buf_bytes(&printed);
    }
    bool was_finite = from->kind == MR_DOUBLE && __builtin_isfinite(value->real);
    return mr_value_parse(text, to, mr_zone_utc(), value) &&
           !(was_finite && to->kind == MR_FLOAT && __builtin_isinf(value->real));
}

bool mr_fit_apply(const mr_fit *fit, mr_value *value, mr_arena *arena, mr_error *err)
{
    return convert(fit->from, fit->to, value, arena) ||
           mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" holds a value that does not fit %s", fit->name,
                        mr_type_sql(arena, fit->to));
}
