#include "expr/types/inference.h"

#include <ctype.h>
#include <stdlib.h>

#include "expr/eval.h"
#include "expr/json/arguments.h"
#include "expr/types/type_rules.h"

static const mr_type *common_number(mr_arena *arena, const mr_type *a, const mr_type *b)
{
    if (a->kind == b->kind && a->kind != MR_DECIMAL)
        return a;
    if (mr_type_is_real(a) || mr_type_is_real(b))
        return &mr_type_double;
    a = mr_type_as_decimal(arena, a);
    b = mr_type_as_decimal(arena, b);
    int scale = MR_MAX(a->scale, b->scale), whole = MR_MAX(a->precision - a->scale, b->precision - b->scale);
    return whole + scale > MR_DECIMAL_DIGITS ? &mr_type_double : mr_type_decimal(arena, whole + scale, scale);
}

static const mr_type *common_struct(const mr_inference *inference, const mr_type *a, const mr_type *b)
{
    size_t bytes = ((size_t)a->field_count + b->field_count) * sizeof(mr_field);
    if (!mr_eval_admit(inference->eval, inference->call, bytes, 0))
        return NULL;
    mr_field *fields = mr_arena_alloc(inference->eval->arena, bytes);
    uint32_t count = 0;
    for (uint32_t i = 0, k = 0; i < a->field_count || k < b->field_count; count++) {
        int order = i == a->field_count ? 1 : k == b->field_count ? -1 : strcmp(a->fields[i].name, b->fields[k].name);
        fields[count] = order <= 0 ? a->fields[i++] : b->fields[k++];
        if (order == 0 && !(fields[count].type = mr_infer_common(inference, fields[count].type, b->fields[k++].type)))
            return NULL;
    }
    return mr_type_struct(inference->eval->arena, fields, count);
}

const mr_type *mr_infer_common(const mr_inference *inference, const mr_type *a, const mr_type *b)
{
    if (!a || !b)
        return NULL;
    if (a->kind == MR_VOID || b->kind == MR_VOID)
        return a->kind == MR_VOID ? b : a;
    if (mr_type_is_number(a) && mr_type_is_number(b))
        return common_number(inference->eval->arena, a, b);
    if (mr_type_is_datetime(a) && mr_type_is_datetime(b))
        return a->kind == b->kind || b->kind == MR_DATE ? a : a->kind == MR_DATE ? b : &mr_type_timestamp;
    if (a->kind != b->kind && !(inference->repeats && (a->element || b->element)))
        return inference->mixed;
    if (!a->element && !b->element)
        return a->kind == MR_STRUCT ? common_struct(inference, a, b) : a;
    const mr_type *element = mr_infer_common(inference, a->element ? a->element : a, b->element ? b->element : b);
    return element ? mr_type_array(inference->eval->arena, element) : NULL;
}

static int compare_fields(const void *a, const void *b)
{
    return strcmp(((const mr_field *)a)->name, ((const mr_field *)b)->name);
}

const mr_type *mr_infer_struct(const mr_inference *inference, mr_field *fields, uint32_t count)
{
    mr_arena *arena = inference->eval->arena;
    if (count)
        qsort(fields, count, sizeof *fields, compare_fields);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!inference->repeats || !kept || compare_fields(&fields[kept - 1], &fields[i]) != 0) {
            fields[kept++] = fields[i];
            continue;
        }
        const mr_type **type = &fields[kept - 1].type;
        if (!(*type = mr_infer_common(inference, *type, mr_type_array(arena, fields[i].type))))
            return NULL;
    }
    return mr_type_struct(arena, fields, kept);
}

const mr_type *mr_infer_settle(mr_arena *arena, const mr_type *type, bool drops_nulls)
{
    if (type->kind == MR_VOID)
        return drops_nulls ? NULL : &mr_type_string;
    if (type->kind == MR_ARRAY) {
        const mr_type *element = mr_infer_settle(arena, type->element, drops_nulls);
        return element ? mr_type_array(arena, element) : NULL;
    }
    if (type->kind != MR_STRUCT)
        return type;
    mr_field *fields = MR_ARENA_ARRAY(arena, mr_field, type->field_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < type->field_count; i++) {
        fields[count] = (mr_field){ type->fields[i].name, mr_infer_settle(arena, type->fields[i].type, drops_nulls) };
        count += fields[count].type && *fields[count].name;
    }
    return count ? mr_type_struct(arena, fields, count) : NULL;
}

static void write_name(mr_buf *out, const char *name)
{
    bool plain = *name && !isdigit((unsigned char)*name);
    for (const char *at = name; *at; at++)
        plain &= isalnum((unsigned char)*at) || *at == '_';
    mr_buf_text(out, plain ? "" : "`");
    for (; *name; name++) {
        mr_buf_text(out, *name == '`' ? "`" : "");
        mr_buf_byte(out, *name);
    }
    mr_buf_text(out, plain ? ": " : "`: ");
}

static void write_type(mr_buf *out, const mr_type *type, const char *struct_opening)
{
    if (!mr_type_is_nested(type)) {
        mr_buf_text(out, mr_type_sql(out->arena, type));
        return;
    }
    mr_buf_text(out, type->element ? "ARRAY<" : struct_opening);
    if (type->element)
        write_type(out, type->element, struct_opening);
    for (uint32_t i = 0; i < type->field_count; i++) {
        mr_buf_text(out, i ? ", " : "");
        write_name(out, type->fields[i].name);
        write_type(out, type->fields[i].type, struct_opening);
    }
    mr_buf_byte(out, '>');
}

bool mr_infer_give(const mr_inference *inference, const mr_type *type, mr_value *out)
{
    if (!type)
        return false;
    mr_buf text = { .arena = inference->eval->arena };
    write_type(&text, type, inference->mixed->kind == MR_VARIANT ? "OBJECT<" : "STRUCT<");
    return mr_eval_admit(inference->eval, inference->call, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

const mr_type *mr_infer_decimal(mr_arena *arena, mr_bytes text)
{
    size_t digits = 0, scale = 0;
    bool has_point = false, has_digit = false;
    for (size_t i = text.size && (text.data[0] == '-' || text.data[0] == '+'); i < text.size; i++) {
        if (text.data[i] == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (!isdigit((unsigned char)text.data[i]))
            return NULL;
        has_digit = true;
        digits += digits || text.data[i] != '0';
        scale += has_point;
    }
    digits = MR_MAX(digits, scale + (digits < scale || !digits));
    return has_digit && digits <= MR_DECIMAL_DIGITS ? mr_type_decimal(arena, (int)digits, (int)scale) : NULL;
}

const mr_type *mr_infer_time(const mr_json_options *options, mr_bytes text, bool prefers_date)
{
    mr_value value;
    bool may_be_date = prefers_date && (options->date_pattern || text.size == strlen("2024-01-31"));
    if (may_be_date && mr_scalar_read_time(options, &mr_type_date, text, &value))
        return &mr_type_date;
    return mr_scalar_read_time(options, &mr_type_timestamp, text, &value) ? &mr_type_timestamp : &mr_type_string;
}

bool mr_bind_sample(mr_binder *binder, mr_expr *call)
{
    return mr_node_need_constant(binder, call, 0) &&
           (!call->args[0]->constant.null ||
            mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.UNEXPECTED_NULL",
                         "the sample of \"%s\" cannot be null", call->function->name)) &&
           mr_bind_text_argument(binder, call, 0);
}
