/* expr/variant/cast.c: a variant's scalars convert as TRY_CAST would convert their own type, and its arrays and objects
 * part by part. */
#include "expr/variant/cast.h"

#include "expr/eval.h"
#include "expr/numbers/decimal.h"
#include "expr/types/type_rules.h"
#include "expr/variant/variant.h"

struct mr_variant_reader {
    const mr_type *to;
    bool lenient;
    mr_span where;
    mr_session *session;                        /* In ANSI mode, whatever the query's is. */
    const mr_expr *casts[MR_TIMESTAMP_NTZ + 1]; /* From each kind of scalar, where there is one. */
    const mr_variant_reader **inside;           /* For a struct's fields, or an array's or map's values. */
};

static const mr_expr *bind_scalar_cast(const mr_variant_reader *reader, const mr_type *from, mr_arena *arena,
                                       mr_error *err)
{
    mr_binder binder = { .arena = arena, .error = err, .session = reader->session };
    if (!mr_type_can_cast(from, reader->to, MR_CAST_TRY, true))
        return NULL;
    mr_expr *scalar = mr_bind_column(&binder, 0, "scalar", from, reader->where);
    return mr_bind_cast(&binder, scalar, reader->to, MR_CAST_TRY, reader->where);
}

const mr_variant_reader *mr_variant_reader_create(mr_binder *binder, const mr_type *to, bool lenient, mr_span where)
{
    static const mr_type *const scalars[] = { &mr_type_boolean, &mr_type_bigint,    &mr_type_float,
                                              &mr_type_double,  &mr_type_string,    &mr_type_binary,
                                              &mr_type_date,    &mr_type_timestamp, &mr_type_timestamp_ntz };
    mr_variant_reader *reader = MR_ARENA_NEW(binder->arena, mr_variant_reader);
    *reader = (mr_variant_reader){ to, lenient, where, MR_ARENA_NEW(binder->arena, mr_session) };
    *reader->session = (mr_session){ .ansi = true, .zone = binder->session->zone };
    for (size_t i = 0; to->kind < MR_VARIANT && i < MR_COUNT(scalars); i++)
        reader->casts[scalars[i]->kind] = bind_scalar_cast(reader, scalars[i], binder->arena, binder->error);
    uint32_t count = to->element ? 1 : to->field_count;
    reader->inside = MR_ARENA_ARRAY(binder->arena, const mr_variant_reader *, count);
    for (uint32_t i = 0; i < count; i++)
        reader->inside[i] =
            mr_variant_reader_create(binder, to->element ? to->element : to->fields[i].type, lenient, where);
    return reader;
}

static bool refuse(const mr_variant_reader *reader, mr_eval *eval, mr_kind kind, mr_value *out)
{
    if (reader->lenient)
        return mr_give(out, MR_NULL);
    const char *found = kind == MR_MAP       ? "object"
                        : kind == MR_ARRAY   ? "array"
                        : kind == MR_DECIMAL ? "decimal"
                                             : mr_type_name(eval->arena, &(mr_type){ .kind = kind });
    mr_eval_fail(eval, reader, "INVALID_VARIANT_CAST", "cannot cast the %s in a variant to %s", found,
                 mr_type_sql(eval->arena, reader->to));
    return mr_error_hint(eval->error, "Use try_variant_get or try_cast to get NULL for such values.");
}

static bool read_scalar(const mr_variant_reader *reader, mr_eval *eval, mr_bytes variant, mr_value *out)
{
    mr_type type;
    mr_value value = mr_variant_scalar(variant, &type);
    mr_arena_mark mark = mr_arena_here(eval->arena);
    /* A decimal's type is known only now. */
    const mr_expr *cast =
        type.kind == MR_DECIMAL ? bind_scalar_cast(reader, &type, eval->arena, eval->error) : reader->casts[type.kind];
    *out = MR_NULL;
    if (cast && !mr_eval_on(cast, eval, &value, out))
        return false;
    if (reader->to->kind != MR_STRING)
        mr_arena_rewind(eval->arena, mark);
    if (reader->to->kind == MR_TIMESTAMP && (type.kind == MR_BIGINT || type.kind == MR_DECIMAL)) {
        /* CAST lets too many seconds saturate or wrap. */
        mr_int128 seconds =
            type.kind == MR_BIGINT ? value.integer : value.decimal / mr_decimal_power_of_ten(type.scale);
        out->null |= seconds > INT64_MAX / 1000000 || seconds < INT64_MIN / 1000000;
    }
    return !out->null || refuse(reader, eval, type.kind, out);
}

static bool read_struct(const mr_variant_reader *reader, mr_eval *eval, mr_bytes object, mr_value *out)
{
    const mr_type *type = reader->to;
    mr_value *fields = mr_values_alloc(eval->arena, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++)
        if (!mr_variant_read(reader->inside[i], eval, mr_variant_field(object, mr_bytes_of(type->fields[i].name)),
                             &fields[i]))
            return false;
    return mr_give(out, MR_LIST(fields, type->field_count));
}

static bool read_items(const mr_variant_reader *reader, mr_eval *eval, mr_bytes container, mr_value *out)
{
    size_t count = mr_variant_count(container), width = reader->to->kind == MR_MAP ? 2 : 1;
    if (!mr_eval_admit(eval, &(mr_expr){ .kind = MR_EXPR_CAST, .type = reader->to, .where = reader->where }, 0, count))
        return false;
    mr_value *items = mr_values_alloc(eval->arena, count * width), *item = items;
    for (mr_bytes rest = mr_variant_items(container); rest.size;) {
        if (width == 2)
            *item++ = MR_TEXT(mr_variant_items(mr_variant_take(&rest)));
        if (!mr_variant_read(reader->inside[0], eval, mr_variant_take(&rest), item++))
            return false;
    }
    return mr_give(out, MR_LIST(items, count));
}

bool mr_variant_read(const mr_variant_reader *reader, mr_eval *eval, mr_bytes variant, mr_value *out)
{
    mr_kind to = reader->to->kind, kind = variant.size ? mr_variant_kind(variant) : MR_VOID;
    if (to == MR_VARIANT && variant.size)
        return mr_give(out, MR_TEXT(variant));
    if (kind == MR_VOID)
        return mr_give(out, MR_NULL);
    if (kind < MR_ARRAY)
        return read_scalar(reader, eval, variant, out);
    if (to == MR_STRING) {
        mr_buf text = { .arena = eval->arena };
        mr_variant_write_json(&text, variant, reader->session->zone);
        return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
    }
    if (to == MR_STRUCT && kind == MR_MAP)
        return read_struct(reader, eval, variant, out);
    return to == kind ? read_items(reader, eval, variant, out) : refuse(reader, eval, kind, out);
}

bool mr_variant_cast_from(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_variant_read(expr->data, eval, args[0].bytes, out);
}

/* False if an object would repeat a name. */
static bool append_value(mr_buf *out, const mr_type *type, const mr_value *value)
{
    if (value->null || type->kind < MR_VARIANT) {
        mr_variant_append_scalar(out, type, value);
        return true;
    }
    if (type->kind == MR_VARIANT) {
        mr_buf_append(out, value->bytes.data, value->bytes.size);
        return true;
    }
    size_t begun = mr_variant_begin(out, type->kind == MR_ARRAY ? MR_ARRAY : MR_MAP);
    for (size_t i = 0; i < value->list.count * (type->kind == MR_MAP ? 2 : 1); i++) {
        if (type->kind == MR_STRUCT)
            mr_variant_append_scalar(out, &mr_type_string, &MR_TEXT(mr_bytes_of(type->fields[i].name)));
        if (!append_value(out, mr_type_item(type, i), &value->list.items[i]))
            return false;
    }
    return mr_variant_end(out, begun, out->arena);
}

bool mr_variant_cast_to(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf variant = { .arena = eval->arena };
    if (!append_value(&variant, expr->args[0]->type, &args[0]))
        return mr_eval_fail(eval, expr, "VARIANT_DUPLICATE_KEY", "an object in a variant cannot repeat a name");
    return mr_eval_admit(eval, expr, variant.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&variant)));
}
