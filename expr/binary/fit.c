#include "expr/binary/fit.h"

#include "expr/convert.h"
#include "expr/decimal.h"
#include "expr/time/time.h"

typedef struct {
    const mr_fit *fit;
    int source; /* The field that it comes from, or -1. */
    mr_value otherwise;
} fit_item;

struct mr_fit {
    const mr_type *from, *to;
    const char *name;
    fit_item *items; /* Fields; an array's element; or a map's key and value. */
};

typedef struct {
    mr_arena *arena;
    bool keeps_all;
    mr_error *err;
} fitter;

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

static bool can_convert(const mr_type *from, const mr_type *to)
{
    if (mr_type_is_nested(from) || mr_type_is_nested(to))
        return from->kind == to->kind;
    if (from->kind == MR_VARIANT || to->kind == MR_VARIANT || to->kind == MR_VOID)
        return false;
    return from->kind == MR_STRING || to->kind == MR_STRING || (mr_type_is_number(from) && mr_type_is_number(to));
}

/* Its exact name comes first, since a schema may have two that differ only in case. */
static int source_of(const mr_type *from, uint32_t likely, const char *name, const mr_fit_guide *guide)
{
    for (uint32_t i = 0; i < from->field_count; i++)
        if (strcmp(from->fields[(likely + i) % from->field_count].name, name) == 0)
            return (int)((likely + i) % from->field_count);
    int index = mr_type_field_index(from, name);
    for (size_t i = 0; index < 0 && guide && i < guide->alias_count; i++)
        index = mr_type_field_index(from, guide->aliases[i]);
    return index;
}

static bool compile(const fitter *f, const char *name, const mr_type *from, const mr_type *to,
                    const mr_fit_guide *guide, const mr_fit **out);

static bool compile_fields(const fitter *f, mr_fit *fit, const mr_fit_guide *guides)
{
    bool *used = MR_ARENA_ARRAY(f->arena, bool, fit->from->field_count);
    for (uint32_t i = 0; i < fit->to->field_count; i++) {
        const mr_field *field = &fit->to->fields[i];
        const mr_fit_guide *guide = guides ? &guides[i] : NULL;
        fit_item *item = &fit->items[i];
        item->source = source_of(fit->from, i, field->name, guide);
        item->otherwise = guide && guide->otherwise ? *guide->otherwise : MR_NULL;
        if (item->source < 0)
            continue;
        used[item->source] = true;
        if (!compile(f, field->name, fit->from->fields[item->source].type, field->type, guide, &item->fit))
            return false;
    }
    for (uint32_t i = 0; f->keeps_all && i < fit->from->field_count; i++)
        if (!used[i])
            return mr_error_set(f->err, MR_FAULT_USAGE, MR_NO_SPAN, "the schema has no field \"%s\"",
                                fit->from->fields[i].name);
    return true;
}

static bool compile(const fitter *f, const char *name, const mr_type *from, const mr_type *to,
                    const mr_fit_guide *guide, const mr_fit **out)
{
    *out = NULL;
    if (is_held_alike(from, to))
        return true;
    if (!can_convert(from, to)) {
        mr_error_set(f->err, MR_FAULT_USAGE, MR_NO_SPAN, "field \"%s\" is %s, which does not convert to %s", name,
                     mr_type_sql(f->arena, from), mr_type_sql(f->arena, to));
        return mr_error_hint(f->err, "Give the column the schema's type, and convert it in the query.");
    }
    mr_fit *fit = MR_ARENA_NEW(f->arena, mr_fit);
    *fit = (mr_fit){ from, to, name, MR_ARENA_ARRAY(f->arena, fit_item, MR_MAX(to->field_count, 2)) };
    *out = fit;
    const mr_fit_guide *inner = guide ? guide->items : NULL;
    if (to->kind == MR_STRUCT)
        return compile_fields(f, fit, inner);
    return (to->kind != MR_MAP || compile(f, name, from->key, to->key, NULL, &fit->items[0].fit)) &&
           (!mr_type_is_nested(to) || compile(f, name, from->element, to->element, inner, &fit->items[1].fit));
}

bool mr_fit_create(mr_arena *arena, const mr_type *from, const mr_type *to, const mr_fit_guide *guide, bool keeps_all,
                   const mr_fit **out, mr_error *err)
{
    return compile(&(fitter){ arena, keeps_all, err }, "value", from, to, guide, out);
}

static bool convert(const mr_type *from, const mr_type *to, mr_value *value, mr_arena *arena)
{
    if (mr_type_is_integer(from) && mr_type_is_integer(to))
        return mr_type_wrap(to, value->integer) == value->integer;
    if (from->kind == MR_DECIMAL && to->kind == MR_DECIMAL)
        return mr_decimal_rescale(value->decimal, from->scale, to, &value->decimal);
    /* The rarer pairs go by way of text, which a fraction cannot pass as an integer. */
    mr_bytes text = value->bytes;
    if (from->kind != MR_STRING) {
        mr_buf printed = { .arena = arena };
        mr_value_format(&printed, from, value, mr_zone_utc());
        text = mr_buf_bytes(&printed);
    }
    return mr_value_parse(text, to, mr_zone_utc(), value);
}

bool mr_fit_apply(const mr_fit *fit, mr_value *value, mr_arena *arena, mr_error *err)
{
    if (!fit || value->null)
        return true;
    const mr_type *to = fit->to;
    if (!mr_type_is_nested(to))
        return convert(fit->from, to, value, arena) ||
               mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "field \"%s\" holds a value that does not fit %s",
                            fit->name, mr_type_sql(arena, to));
    bool is_struct = to->kind == MR_STRUCT, is_map = to->kind == MR_MAP;
    size_t count = is_struct ? to->field_count : value->list.count << is_map;
    mr_value *items = mr_values_alloc(arena, count);
    for (size_t i = 0; i < count; i++) {
        const fit_item *item = &fit->items[is_struct ? i : is_map ? i % 2 : 1];
        items[i] = !is_struct         ? value->list.items[i]
                   : item->source < 0 ? item->otherwise
                                      : value->list.items[item->source];
        if (!mr_fit_apply(item->fit, &items[i], arena, err))
            return false;
    }
    *value = MR_LIST(items, count >> is_map);
    return true;
}
