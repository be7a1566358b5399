/* expr/variant/functions.c: the SQL functions that make variants and look inside them. */
#include "expr/eval.h"
#include "expr/json/arguments.h"
#include "expr/json/path.h"
#include "expr/types/type_rules.h"
#include "expr/variant/cast.h"
#include "expr/variant/variant.h"

static const bool lenient = true; /* The `data` of the try_ forms. */

static bool fn_parse_json(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_json_scan scan = mr_json_scan_of(args[0].bytes, 0, eval->arena);
    mr_buf variant = { .arena = eval->arena };
    mr_json_token root;
    if (mr_json_read_token(&scan, &root) && mr_variant_from_json(&scan, &root, &variant))
        return mr_eval_admit(eval, expr, variant.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&variant)));
    if (expr->function->data)
        return mr_give(out, MR_NULL);
    mr_json_explain(&scan, eval->error);
    eval->error->code = MR_MALFORMED_RECORD;
    eval->error->where = expr->where;
    return mr_error_hint(eval->error, "Use try_parse_json to get NULL for such text.");
}

static bool bind_parse_json(mr_binder *binder, mr_expr *call)
{
    return mr_bind_text_argument(binder, call, 0);
}

typedef struct {
    const mr_path_step *path; /* NULL unless it is a valid constant. */
    const mr_variant_reader *reader;
} getter;

static bool fn_variant_get(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const getter *get = expr->data;
    const mr_path_step *step = get->path ? get->path : mr_path_parse(eval->arena, args[1].bytes, MR_PATH_OF_VARIANT);
    if (!step) {
        mr_eval_fail(eval, expr, "INVALID_VARIANT_GET_PATH", "the path given to \"%s\" is malformed",
                     expr->function->name);
        return mr_error_hint(eval->error, "A path is $ followed by any of .name, ['name'] and [0].");
    }
    mr_bytes part = args[0].bytes;
    for (; part.size && step->kind != MR_PATH_END; step++)
        part = step->kind == MR_PATH_NAME ? mr_variant_field(part, step->name) : mr_variant_element(part, step->index);
    return mr_variant_read(get->reader, eval, part, out);
}

static bool bind_variant_get(mr_binder *binder, mr_expr *call)
{
    call->type = call->arg_count > 2 ? mr_bind_schema_argument(binder, call, 2) : &mr_type_variant;
    if (!call->type || !mr_bind_text_argument(binder, call, 1))
        return false;
    if (!mr_type_fits_variant(call->type, true))
        return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
                            "cannot cast VARIANT to %s", mr_type_sql(binder->arena, call->type));
    const mr_expr *path = call->args[1];
    getter *get = MR_ARENA_NEW(binder->arena, getter);
    if (path->kind == MR_EXPR_CONSTANT && !path->constant.null)
        get->path = mr_path_parse(binder->arena, path->constant.bytes, MR_PATH_OF_VARIANT);
    get->reader = mr_variant_reader_create(binder, call->type, call->function->data != NULL, call->where);
    call->data = get;
    return true;
}

static bool fn_is_variant_null(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(!args[0].null && mr_variant_kind(args[0].bytes) == MR_VOID));
}

static bool bind_to_variant_object(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    return (type->kind > MR_VARIANT && mr_type_fits_variant(type, true)) ||
           mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
                        "cannot make a variant object or array of %s", mr_type_sql(binder->arena, type));
}

static const mr_field exploded_columns[] = { { "pos", &mr_type_int },
                                             { "key", &mr_type_string },
                                             { "value", &mr_type_variant } };
static const mr_type exploded_row = { .kind = MR_STRUCT, .fields = exploded_columns, .field_count = 3 };
static const mr_type exploded = { .kind = MR_ARRAY, .element = &exploded_row };

static bool fn_variant_explode(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_kind kind = mr_variant_kind(args[0].bytes);
    if (kind < MR_ARRAY)
        return mr_give(out, MR_NULL);
    size_t count = mr_variant_count(args[0].bytes), width = exploded_row.field_count;
    if (!mr_eval_admit(eval, expr, 0, count))
        return false;
    mr_bytes items = mr_variant_items(args[0].bytes);
    mr_value *rows = mr_values_alloc(eval->arena, count * (1 + width)), *columns = rows + count;
    for (size_t i = 0; i < count; i++, columns += width) {
        columns[0] = MR_INTEGER((int64_t)i);
        columns[1] = kind == MR_MAP ? MR_TEXT(mr_variant_items(mr_variant_take(&items))) : MR_NULL;
        columns[2] = MR_TEXT(mr_variant_take(&items));
        rows[i] = MR_LIST(columns, width);
    }
    return mr_give(out, MR_LIST(rows, count));
}

static const mr_function functions[] = {
    { .name = "parse_json",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_variant,
      .call = fn_parse_json,
      .bind = bind_parse_json,
      .usage = "parse_json(json)",
      .summary = "Reads any JSON as a variant.",
      .example = { "parse_json('{\"z\": 1.50, \"a\": null}')", "{\"a\":null,\"z\":1.5}" } },
    { .name = "try_parse_json",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_variant,
      .call = fn_parse_json,
      .bind = bind_parse_json,
      .data = &lenient,
      .usage = "try_parse_json(json)",
      .summary = "As parse_json, but null for malformed text.",
      .example = { "try_parse_json('{') IS NULL", "true" } },
    { .name = "variant_get",
      .params = MR_PARAMS(MR_P_VARIANT, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .call = fn_variant_get,
      .bind = bind_variant_get,
      .usage = "variant_get(variant, path[, type])",
      .summary = "The part that a path names, cast to a type. Also written v:a.b[0]::type.",
      .example = { "variant_get(parse_json('{\"a\": [1, 2]}'), '$.a[1]', 'int')", "2" } },
    { .name = "try_variant_get",
      .params = MR_PARAMS(MR_P_VARIANT, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .call = fn_variant_get,
      .bind = bind_variant_get,
      .data = &lenient,
      .usage = "try_variant_get(variant, path[, type])",
      .summary = "As variant_get, but null for what does not fit.",
      .example = { "try_variant_get(parse_json('[1, \"x\"]'), '$', 'array<int>')", "[1, null]" } },
    { .name = "is_variant_null",
      .flags = MR_FN_TAKES_NULLS,
      .params = MR_PARAMS(MR_P_VARIANT),
      .result = &mr_type_boolean,
      .call = fn_is_variant_null,
      .usage = "is_variant_null(variant)",
      .summary = "Whether it is JSON's null, which SQL's NULL is not.",
      .example = { "is_variant_null(parse_json('null'))", "true" } },
    { .name = "to_variant_object",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_variant,
      .call = mr_variant_cast_to,
      .bind = bind_to_variant_object,
      .usage = "to_variant_object(value)",
      .summary = "Makes a variant of a struct, a map or an array.",
      .example = { "to_variant_object(named_struct('b', 1, 'a', 2))", "{\"a\":2,\"b\":1}" } },
    { .name = "variant_explode",
      .kind = MR_FN_GENERATOR,
      .params = MR_PARAMS(MR_P_VARIANT),
      .result = &exploded,
      .call = fn_variant_explode,
      .usage = "variant_explode(variant)",
      .summary = "A row (pos, key, value) for each element of an array or field of an object." },
    { .name = "variant_explode_outer",
      .kind = MR_FN_GENERATOR,
      .flags = MR_FN_OUTER,
      .params = MR_PARAMS(MR_P_VARIANT),
      .result = &exploded,
      .call = fn_variant_explode,
      .usage = "variant_explode_outer(variant)",
      .summary = "As variant_explode, but a row of nulls where that gives none." },
};

const mr_function_family mr_variant_functions = { "VARIANT", functions, MR_COUNT(functions) };
