/* expr/functions/schema_of.c: the type of a sample of JSON or CSV, and of a variant. */

#include "expr/csv/csv.h"
#include "expr/json/arguments.h"
#include "expr/types/inference.h"
#include "expr/variant/variant.h"

typedef struct {
    mr_json_options values;
    bool primitives_as_string, prefers_decimal, drops_nulls, infers_timestamp;
} json_settings;

static const mr_type *type_of_scalar(const json_settings *settings, const mr_json_token *token, mr_arena *arena)
{
    if (token->kind == MR_JSON_NULL || (token->kind == MR_JSON_STRING && !token->text.size))
        return &mr_type_void;
    const mr_type *decimal = settings->prefers_decimal || token->whole ? mr_infer_decimal(arena, token->text) : NULL;
    if (token->kind == MR_JSON_STRING) {
        if (settings->prefers_decimal && decimal)
            return decimal;
        return settings->infers_timestamp ? mr_infer_time(&settings->values, token->text, false) : &mr_type_string;
    }
    if (settings->primitives_as_string)
        return &mr_type_string;
    if (token->kind == MR_JSON_BOOLEAN)
        return &mr_type_boolean;
    return mr_json_token_integer(token, &(int64_t){ 0 }) ? &mr_type_bigint : decimal ? decimal : &mr_type_double;
}

static const mr_type *type_of_json(const mr_inference *inference, mr_json_scan *scan)
{
    mr_json_token token = { 0 };
    if (!mr_json_read_token(scan, &token))
        return NULL;
    if (token.kind < MR_JSON_ARRAY)
        return type_of_scalar(inference->call->data, &token, scan->arena);
    if (token.kind == MR_JSON_ARRAY) {
        const mr_type *element = &mr_type_void;
        for (size_t i = 0; element && mr_json_next_element(scan, i); i++)
            element = mr_infer_common(inference, element, type_of_json(inference, scan));
        return element && !scan->problem ? mr_type_array(scan->arena, element) : NULL;
    }
    mr_field *fields = NULL;
    uint32_t count = 0;
    for (mr_bytes name; mr_json_next_member(scan, count, &name);) {
        mr_field field = { mr_arena_string(scan->arena, name), type_of_json(inference, scan) };
        if (!field.type)
            return NULL;
        MR_ARENA_PUSH(scan->arena, fields, count, field);
    }
    return scan->problem ? NULL : mr_infer_struct(inference, fields, count);
}

static bool schema_of_json(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const mr_type no_fields = { .kind = MR_STRUCT }, no_rows = { .kind = MR_ARRAY, .element = &no_fields };
    const json_settings *settings = expr->data;
    uint32_t allow = MR_JSON_ALLOW_SINGLE_QUOTES | MR_JSON_ALLOW_NON_NUMERIC | settings->values.allow;
    mr_json_scan scan = mr_json_scan_of(args[0].bytes, allow & ~settings->values.forbid, eval->arena);
    mr_inference inference = { expr, eval, &mr_type_string };
    const mr_type *type = mr_json_peek(&scan) < 0 ? &mr_type_void : type_of_json(&inference, &scan);
    if (scan.problem) {
        mr_json_explain(&scan, eval->error);
        eval->error->where = expr->where;
    }
    if (!type)
        return false;
    const mr_type *settled = mr_infer_settle(eval->arena, type, settings->drops_nulls);
    if (!settled && type->kind == MR_STRUCT)
        settled = &no_fields;
    else if (!settled)
        settled = type->element && type->element->kind == MR_STRUCT ? &no_rows : &mr_type_string;
    return mr_infer_give(&inference, settled, out);
}

static bool bind_schema_of_json(mr_binder *binder, mr_expr *call)
{
    mr_option_source source;
    json_settings *settings = MR_ARENA_NEW(binder->arena, json_settings);
    call->data = settings;
    return mr_bind_sample(binder, call) && mr_bind_options_argument(binder, call, 1, true, &source) &&
           mr_json_options_read(&source, &settings->values, binder->error) &&
           mr_option_source_flag(&source, "primitivesAsString", &settings->primitives_as_string, binder->error) &&
           mr_option_source_flag(&source, "prefersDecimal", &settings->prefers_decimal, binder->error) &&
           mr_option_source_flag(&source, "dropFieldIfAllNull", &settings->drops_nulls, binder->error) &&
           mr_option_source_flag(&source, "inferTimestamp", &settings->infers_timestamp, binder->error);
}

typedef struct {
    mr_csv_options options;
    bool prefers_date;
} csv_settings;

static const mr_type *type_of_field(const csv_settings *settings, mr_bytes text, mr_arena *arena)
{
    if (!text.size || mr_bytes_equal(text, settings->options.null_value))
        return &mr_type_string;
    const mr_type *decimal = mr_infer_decimal(arena, text);
    const mr_type *tried[] = { &mr_type_int, &mr_type_bigint, decimal && !decimal->scale ? decimal : &mr_type_double,
                               &mr_type_boolean };
    for (size_t i = 0; i < MR_COUNT(tried); i++)
        if (mr_csv_read_value(&settings->options, tried[i], text, arena, &(mr_value){ 0 }))
            return tried[i];
    return mr_infer_time(&settings->options.values, text, settings->prefers_date);
}

static bool schema_of_csv(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const csv_settings *settings = expr->data;
    mr_csv_fields texts = { 0 };
    mr_csv_split(&settings->options, args[0].bytes, eval->arena, &texts);
    mr_field *fields = MR_ARENA_ARRAY(eval->arena, mr_field, texts.count);
    for (size_t i = 0; i < texts.count; i++)
        fields[i] = (mr_field){ mr_arena_format(eval->arena, "_c%zu", i),
                                type_of_field(settings, texts.items[i], eval->arena) };
    return mr_infer_give(&(mr_inference){ expr, eval, &mr_type_string },
                         mr_type_struct(eval->arena, fields, (uint32_t)texts.count), out);
}

static bool bind_schema_of_csv(mr_binder *binder, mr_expr *call)
{
    mr_option_source source;
    csv_settings *settings = MR_ARENA_NEW(binder->arena, csv_settings);
    settings->prefers_date = true;
    call->data = settings;
    return mr_bind_sample(binder, call) && mr_bind_options_argument(binder, call, 1, true, &source) &&
           mr_csv_options_read(&source, &settings->options, binder->error) &&
           mr_option_source_flag(&source, "preferDate", &settings->prefers_date, binder->error);
}

static const mr_type *type_of_variant(const mr_inference *inference, mr_bytes variant)
{
    mr_arena *arena = inference->eval->arena;
    mr_kind kind = mr_variant_kind(variant);
    if (kind == MR_VOID)
        return &mr_type_void;
    if (kind < MR_ARRAY) {
        mr_type *type = MR_ARENA_NEW(arena, mr_type);
        mr_variant_scalar(variant, type);
        return type;
    }
    const mr_type *element = &mr_type_void;
    mr_field *fields = NULL;
    uint32_t count = 0;
    for (mr_bytes items = mr_variant_items(variant); element && items.size;) {
        if (kind == MR_ARRAY) {
            element = mr_infer_common(inference, element, type_of_variant(inference, mr_variant_take(&items)));
            continue;
        }
        const char *name = mr_arena_string(arena, mr_variant_items(mr_variant_take(&items)));
        element = type_of_variant(inference, mr_variant_take(&items));
        MR_ARENA_PUSH(arena, fields, count, (mr_field){ name, element });
    }
    if (!element)
        return NULL;
    return kind == MR_ARRAY ? mr_type_array(arena, element) : mr_infer_struct(inference, fields, count);
}

static bool schema_of_variant(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_inference inference = { expr, eval, &mr_type_variant };
    return mr_infer_give(&inference, type_of_variant(&inference, args[0].bytes), out);
}

// clang-format off
static const mr_function functions[] = {
    { .name = "schema_of_json", .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .optional = 1, .result = &mr_type_string,
      .call = schema_of_json, .bind = bind_schema_of_json, .usage = "schema_of_json(json[, options])",
      .summary = "The type of a constant sample, to give to `from_json`.",
      .example = { "schema_of_json('{\"a\": [1, 2.5]}')", "STRUCT<a: ARRAY<DOUBLE>>" } },
    { .name = "schema_of_csv", .params = MR_PARAMS(MR_P_ANY, MR_P_ANY), .optional = 1, .result = &mr_type_string,
      .call = schema_of_csv, .bind = bind_schema_of_csv, .usage = "schema_of_csv(csv[, options])",
      .summary = "The type of a constant sample, to give to `from_csv`.",
      .example = { "schema_of_csv('1,abc')", "STRUCT<_c0: INT, _c1: STRING>" } },
    { .name = "schema_of_variant", .params = MR_PARAMS(MR_P_VARIANT), .result = &mr_type_string,
      .call = schema_of_variant, .usage = "schema_of_variant(variant)", .summary = "The type of what a variant holds.",
      .example = { "schema_of_variant(parse_json('{\"a\": true}'))", "OBJECT<a: BOOLEAN>" } },
};
// clang-format on

const mr_function_family mr_schema_of_functions = { "Schemas of samples", functions, MR_COUNT(functions) };
