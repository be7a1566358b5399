/* expr/functions/generator.c: functions that turn a collection into rows. Each gives an array of its rows. */
#include "expr/functions/collection.h"

/* The entry's `data` is true if each row starts with its position. A row without one is a view of the collection. */
static bool fn_explode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    bool numbered = *(const bool *)expr->function->data;
    size_t count = args[0].list.count, width = expr->type->element->field_count, items = width - numbered;
    mr_value *rows = mr_values_alloc(eval->arena, count);
    for (size_t i = 0; i < count; i++) {
        rows[i] = MR_LIST(&args[0].list.items[i * items], width);
        if (numbered) {
            mr_value *row = mr_values_alloc(eval->arena, width);
            row[0] = MR_INTEGER((int64_t)i);
            memcpy(row + 1, rows[i].list.items, items * sizeof *row);
            rows[i].list.items = row;
        }
    }
    return mr_give(out, MR_LIST(rows, count));
}

static bool bind_explode(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    if (type->kind != MR_ARRAY && type->kind != MR_MAP)
        return mr_bind_wrong_type(binder, call, 0, "an array or a map");
    mr_field fields[3];
    uint32_t count = 0;
    if (*(const bool *)call->function->data)
        fields[count++] = (mr_field){ "pos", &mr_type_int };
    if (type->kind == MR_MAP)
        fields[count++] = (mr_field){ "key", type->key };
    fields[count++] = (mr_field){ type->kind == MR_MAP ? "value" : "col", type->element };
    call->type = mr_type_array(binder->arena, mr_type_struct(binder->arena, fields, count));
    return true;
}

static const mr_value *nulls(mr_arena *arena, size_t count)
{
    mr_value *values = mr_values_alloc(arena, count);
    for (size_t i = 0; i < count; i++)
        values[i] = MR_NULL;
    return values;
}

/* `data` is the row of nulls that a null struct gives. */
static bool fn_inline(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_value *rows = mr_values_alloc(eval->arena, args[0].list.count);
    for (size_t i = 0; i < args[0].list.count; i++)
        rows[i] =
            args[0].list.items[i].null ? MR_LIST(expr->data, expr->type->element->field_count) : args[0].list.items[i];
    return mr_give(out, MR_LIST(rows, args[0].list.count));
}

static bool bind_inline(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    if (call->type->element->kind != MR_STRUCT)
        return mr_bind_wrong_type(binder, call, 0, "an array of structs");
    call->data = nulls(binder->arena, call->type->element->field_count);
    return true;
}

static bool fn_stack(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    size_t count = (size_t)args[0].integer, width = expr->type->element->field_count;
    if (!mr_eval_admit(eval, expr, count * width * sizeof(mr_value), count))
        return false;
    mr_value *rows = mr_values_alloc(eval->arena, count), *cells = mr_values_alloc(eval->arena, count * width);
    for (size_t i = 0; i < count * width; i++)
        cells[i] = i + 1 < expr->arg_count ? args[i + 1] : MR_NULL;
    for (size_t i = 0; i < count; i++)
        rows[i] = MR_LIST(&cells[i * width], width);
    return mr_give(out, MR_LIST(rows, count));
}

static bool bind_stack(mr_binder *binder, mr_expr *call)
{
    const mr_expr *rows = call->args[0];
    if (!mr_node_need_constant(binder, call, 0))
        return false;
    if (rows->constant.null || rows->constant.integer < 1)
        return mr_bind_fail(binder, rows->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                            "\"stack\" needs at least one row");
    uint32_t width = (uint32_t)((call->arg_count - 2) / rows->constant.integer) + 1;
    mr_field *fields = MR_ARENA_ARRAY(binder->arena, mr_field, width);
    for (uint32_t i = 0; i + 1 < call->arg_count; i++) {
        mr_field *column = &fields[i % width];
        const mr_type *type = call->args[i + 1]->type;
        if (i < width || column->type->kind == MR_VOID)
            *column = (mr_field){ mr_arena_format(binder->arena, "col%" PRIu32, i % width), type };
        else if (type->kind != MR_VOID && !mr_type_equal(type, column->type))
            return mr_bind_fail(binder, call->args[i + 1]->where, "DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES",
                                "cannot stack %s under %s", mr_type_sql(binder->arena, type),
                                mr_type_sql(binder->arena, column->type));
    }
    call->type = mr_type_array(binder->arena, mr_type_struct(binder->arena, fields, width));
    return true;
}

#define EXPLODES(numbered)                                                                                             \
    .kind = MR_FN_GENERATOR, .params = MR_PARAMS(MR_P_ANY), .call = fn_explode, .bind = bind_explode,                  \
    .data = &(const bool)                                                                                              \
    {                                                                                                                  \
        numbered                                                                                                       \
    }
#define INLINES .kind = MR_FN_GENERATOR, .params = MR_PARAMS(MR_P_ARRAY), .call = fn_inline, .bind = bind_inline

static const mr_function functions[] = {
    { .name = "explode",
      EXPLODES(false),
      .usage = "explode(array or map)",
      .summary = "A row for each element (`col`) or entry (`key`, `value`).",
      .example = { "explode(array(1, 2))" } },
    { .name = "explode_outer",
      EXPLODES(false),
      .flags = MR_FN_OUTER,
      .usage = "explode_outer(array or map)",
      .summary = "As `explode`, with a row of nulls where that gives none.",
      .example = { "explode_outer(tags)" } },
    { .name = "posexplode",
      EXPLODES(true),
      .usage = "posexplode(array or map)",
      .summary = "As `explode`, after a column `pos` that counts from 0.",
      .example = { "posexplode(tags)" } },
    { .name = "posexplode_outer",
      EXPLODES(true),
      .flags = MR_FN_OUTER,
      .usage = "posexplode_outer(array or map)",
      .summary = "As `posexplode`, with a row of nulls where that gives none.",
      .example = { "posexplode_outer(tags)" } },
    { .name = "inline",
      INLINES,
      .usage = "inline(structs)",
      .summary = "A row for each struct, with a column for each field.",
      .example = { "inline(items)" } },
    { .name = "inline_outer",
      INLINES,
      .flags = MR_FN_OUTER,
      .usage = "inline_outer(structs)",
      .summary = "As `inline`, with a row of nulls where that gives none.",
      .example = { "inline_outer(items)" } },
    { .name = "stack",
      .kind = MR_FN_GENERATOR,
      .params = MR_PARAMS(MR_P_INT, MR_P_ANY),
      .call = fn_stack,
      .bind = bind_stack,
      .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "stack(n, a, ...)",
      .summary = "Lays the values out in n rows of `col0`, `col1` and so on.",
      .example = { "stack(2, 'in', rx, 'out', tx)" } },
};

const mr_function_family mr_generator_functions = { "Generators", functions, MR_COUNT(functions) };
