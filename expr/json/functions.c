/* expr/json/functions.c: the SQL functions over JSON text. */
#include "expr/eval.h"
#include "expr/json/arguments.h"
#include "expr/json/path.h"

enum { USUAL_JSON_BYTES = 250 };

static bool fn_from_json(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value text;
    if (!mr_expr_eval(expr->args[0], eval, &text))
        return false;
    if (text.null)
        return mr_give(out, MR_NULL);
    if (!mr_eval_admit(eval, expr, text.bytes.size, 0))
        return false;
    if (mr_json_decode(expr->data, text.bytes, eval->arena, out, eval->error))
        return true;
    eval->error->where = expr->where;
    return false;
}

static bool has_only_string_keys(const mr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (!has_only_string_keys(type->fields[i].type))
            return false;
    return !type->element ||
           ((type->kind != MR_MAP || type->key->kind == MR_STRING) && has_only_string_keys(type->element));
}

static bool bind_from_json(mr_binder *binder, mr_expr *call)
{
    mr_option_source source;
    mr_json_options options = { 0 };
    if (!(call->type = mr_bind_schema_argument(binder, call, 1)) ||
        !mr_bind_options_argument(binder, call, 2, true, &source) || !mr_bind_text_argument(binder, call, 0))
        return false;
    if (call->type->kind < MR_VARIANT)
        return mr_bind_fail(binder, call->args[1]->where, "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
                            "the schema of \"from_json\" must be a struct, an array, a map or a variant");
    if (!has_only_string_keys(call->type))
        return mr_bind_fail(binder, call->args[1]->where, "DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE",
                            "the keys of a map read from JSON must be strings");
    if (!mr_json_options_read(&source, &options, binder->error) || !mr_bind_parse_mode(binder, call, &source, &options))
        return false;
    call->data = mr_json_decoder_create(binder->arena, call->type, &options);
    return true;
}

static void new_line(mr_buf *out, int depth)
{
    mr_buf_printf(out, "\n%*s", depth * 2, "");
}

/* Objects get a line for each field, and arrays stay on theirs. */
static void write_pretty(mr_bytes compact, mr_buf *out)
{
    mr_buf open = { .arena = out->arena };
    int depth = 0;
    bool quoted = false;
    for (const char *at = compact.data; at < compact.data + compact.size && out->size <= MR_VALUE_BYTES_MAX; at++) {
        if (quoted || !strchr("{}[],:", *at)) {
            quoted ^= *at == '"';
            if (*at == '\\')
                mr_buf_byte(out, *at++);
            mr_buf_byte(out, *at);
        } else if (*at == ':') {
            mr_buf_text(out, " : ");
        } else if ((*at == '{' && at[1] == '}') || (*at == '[' && at[1] == ']')) {
            mr_buf_text(out, *at++ == '{' ? "{ }" : "[ ]");
        } else {
            bool closing = *at == '}' || *at == ']';
            if (!closing)
                mr_buf_byte(out, *at);
            if (*at == '{' || *at == '[')
                mr_buf_byte(&open, *at);
            depth += (*at == '{') - (*at == '}');
            if (open.data[open.size - 1] == '{')
                new_line(out, depth);
            else
                mr_buf_byte(out, ' ');
            if (closing)
                mr_buf_byte(out, *at);
            open.size -= closing;
        }
    }
}

static bool fn_to_json(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    mr_buf_reserve(&text, USUAL_JSON_BYTES);
    mr_json_encode(expr->data, &args[0], &text);
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool fn_to_pretty_json(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    if (!fn_to_json(expr, eval, args, out))
        return false;
    if (expr->args[0]->type->kind == MR_VARIANT)
        return true;
    write_pretty(out->bytes, &text);
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool bind_to_json(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    mr_option_source source;
    mr_json_options options = { 0 };
    bool pretty = false;
    if (type->kind < MR_VARIANT && type->kind != MR_VOID) {
        mr_bind_wrong_type(binder, call, 0, "a struct, an array, a map or a variant");
        binder->error->code = "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA";
        return false;
    }
    if (!mr_bind_options_argument(binder, call, 1, false, &source) ||
        !mr_json_options_read(&source, &options, binder->error) ||
        !mr_option_source_flag(&source, "pretty", &pretty, binder->error))
        return false;
    call->data = mr_json_encoder_create(binder->arena, type, &options);
    call->call = pretty ? fn_to_pretty_json : fn_to_json;
    return true;
}

/* The functions that take no options read what Hive's did. */
static mr_json_scan scan_of(mr_eval *eval, const mr_value *text)
{
    return mr_json_scan_of(text->bytes, MR_JSON_ALLOW_SINGLE_QUOTES | MR_JSON_ALLOW_CONTROL_CHARACTERS, eval->arena);
}

static bool starts_as(mr_json_scan *scan, mr_json_kind kind)
{
    mr_json_token root;
    return mr_json_read_token(scan, &root) && root.kind == kind;
}

static bool fn_get_json_object(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_path_step *path = expr->data ? expr->data : mr_path_parse(eval->arena, args[1].bytes, MR_PATH_OF_JSON);
    mr_json_scan scan = scan_of(eval, &args[0]);
    out->null = !path || !mr_json_extract(&scan, path, &out->bytes);
    return out->null || mr_eval_admit(eval, expr, out->bytes.size, 0);
}

static bool bind_text(mr_binder *binder, mr_expr *call)
{
    return mr_bind_text_argument(binder, call, 0);
}

static bool bind_get_json_object(mr_binder *binder, mr_expr *call)
{
    if (!mr_bind_text_argument(binder, call, 0) || !mr_bind_text_argument(binder, call, 1))
        return false;
    const mr_expr *path = call->args[1];
    if (path->kind == MR_EXPR_CONSTANT && !path->constant.null)
        call->data = mr_path_parse(binder->arena, path->constant.bytes, MR_PATH_OF_JSON);
    return true;
}

static bool fn_json_array_length(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_json_scan scan = scan_of(eval, &args[0]);
    size_t count = 0;
    if (!starts_as(&scan, MR_JSON_ARRAY))
        return mr_give(out, MR_NULL);
    while (mr_json_next_element(&scan, count) && mr_json_skip_value(&scan))
        count++;
    return mr_give(out, scan.problem ? MR_NULL : MR_INTEGER((int64_t)count));
}

static bool fn_json_object_keys(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_json_scan scan = scan_of(eval, &args[0]);
    mr_value *keys = NULL;
    size_t count = 0;
    if (!starts_as(&scan, MR_JSON_OBJECT))
        return mr_give(out, MR_NULL);
    for (mr_bytes name;
         count <= MR_VALUE_ITEMS_MAX && mr_json_next_member(&scan, count, &name) && mr_json_skip_value(&scan);)
        MR_ARENA_PUSH(eval->arena, keys, count, MR_TEXT(name));
    return mr_eval_admit(eval, expr, 0, count) && mr_give(out, scan.problem ? MR_NULL : MR_LIST(keys, count));
}

static bool pick_fields(mr_json_scan *scan, const mr_value *names, mr_value *fields, uint32_t count)
{
    mr_bytes name;
    mr_json_token token;
    for (size_t member = 0; mr_json_next_member(scan, member, &name) && mr_json_read_token(scan, &token); member++) {
        mr_value value = MR_NULL;
        for (uint32_t i = 0; token.kind != MR_JSON_NULL && i < count; i++) {
            if (names[i].null || !mr_bytes_equal(names[i].bytes, name))
                continue;
            if (value.null && !mr_json_as_text(scan, &token, &value))
                return false;
            fields[i] = value;
        }
        if (value.null && !mr_json_skip_children(scan, &token))
            return false;
    }
    return !scan->problem;
}

static bool fn_json_tuple(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    uint32_t count = expr->arg_count - 1;
    mr_value *row = mr_values_alloc(eval->arena, 1 + count), *fields = row + 1;
    mr_json_scan scan = scan_of(eval, args[0].null ? &MR_TEXT(MR_BYTES("")) : &args[0]);
    for (uint32_t i = 0; i < count; i++)
        fields[i] = MR_NULL;
    if (starts_as(&scan, MR_JSON_OBJECT) && !pick_fields(&scan, args + 1, fields, count))
        for (uint32_t i = 0; i < count; i++)
            fields[i] = MR_NULL;
    *row = MR_LIST(fields, count);
    return mr_give(out, MR_LIST(row, 1));
}

static bool bind_json_tuple(mr_binder *binder, mr_expr *call)
{
    mr_field *columns = MR_ARENA_ARRAY(binder->arena, mr_field, call->arg_count);
    for (uint32_t i = 0; i < call->arg_count; i++) {
        if (call->args[i]->type->kind != MR_STRING) {
            mr_bind_wrong_type(binder, call, i, "a string");
            binder->error->code = "DATATYPE_MISMATCH.NON_STRING_TYPE";
            return false;
        }
        columns[i] = (mr_field){ mr_arena_format(binder->arena, "c%" PRIu32, i), &mr_type_string };
    }
    call->type = mr_type_array(binder->arena, mr_type_struct(binder->arena, columns, call->arg_count - 1));
    return true;
}

static const mr_type array_of_strings = { .kind = MR_ARRAY, .element = &mr_type_string };

static const mr_function functions[] = {
    { .name = "from_json",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .eval = fn_from_json,
      .bind = bind_from_json,
      .usage = "from_json(json, schema[, options])",
      .summary = "Reads JSON as a struct, array, map or variant. What does not fit becomes null.",
      .example = { "from_json('{\"a\": 1, \"b\": \"x\"}', 'a INT, b INT')", "{1, null}" } },
    { .name = "to_json",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_string,
      .bind = bind_to_json,
      .usage = "to_json(value[, options])",
      .summary = "Writes a struct, array, map or variant as JSON, leaving out null fields.",
      .example = { "to_json(named_struct('a', 1, 'b', NULL))", "{\"a\":1}" } },
    { .name = "get_json_object",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .result = &mr_type_string,
      .call = fn_get_json_object,
      .bind = bind_get_json_object,
      .usage = "get_json_object(json, path)",
      .summary = "The text of the part that a path names, or null.",
      .example = { "get_json_object('{\"a\": [10, 20]}', '$.a[1]')", "20" } },
    { .name = "json_array_length",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &mr_type_int,
      .call = fn_json_array_length,
      .bind = bind_text,
      .usage = "json_array_length(json)",
      .summary = "How many elements a JSON array has.",
      .example = { "json_array_length('[1, [2, 3]]')", "2" } },
    { .name = "json_object_keys",
      .params = MR_PARAMS(MR_P_ANY),
      .result = &array_of_strings,
      .call = fn_json_object_keys,
      .bind = bind_text,
      .usage = "json_object_keys(json)",
      .summary = "The names in a JSON object, as they are written.",
      .example = { "json_object_keys('{\"z\": 1, \"a\": 2}')", "[z, a]" } },
    { .name = "json_tuple",
      .kind = MR_FN_GENERATOR,
      .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .call = fn_json_tuple,
      .bind = bind_json_tuple,
      .usage = "json_tuple(json, name, ...)",
      .summary = "One row, with the text of each named field of a JSON object." },
};

const mr_function_family mr_json_functions = { "JSON", functions, MR_COUNT(functions) };
