/* from_avro, to_avro, from_protobuf and to_protobuf. */
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "expr/binary/schema.h"
#include "expr/bind.h"
#include "expr/eval.h"
#include "expr/json/arguments.h"

typedef struct {
    mr_translation translation;
    bool permissive;
    const char *code; /* Of its errors. */
} call_plan;

static bool fn_from(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const call_plan *plan = expr->data;
    mr_bytes bytes = args[0].bytes;
    mr_error why;
    if (mr_translate_in(&plan->translation, &bytes, eval->arena, out, &why))
        return true;
    if (!plan->permissive)
        return mr_eval_fail(eval, expr, plan->code, "%s", why.what);
    *out = MR_NULL;
    if (expr->type->kind == MR_STRUCT && !plan->code) { /* As Spark does for Avro alone. */
        mr_value *fields = mr_values_alloc(eval->arena, expr->type->field_count);
        for (uint32_t i = 0; i < expr->type->field_count; i++)
            fields[i] = MR_NULL;
        *out = MR_LIST(fields, expr->type->field_count);
    }
    return true;
}

static bool fn_to(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf bytes = { .arena = eval->arena };
    mr_error why;
    mr_buf_reserve(&bytes, 1);
    if (!mr_translate_out(expr->data, args[0], eval->arena, &bytes, &why))
        return mr_eval_fail(eval, expr, NULL, "%s", why.what);
    return mr_eval_admit(eval, expr, bytes.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&bytes)));
}

static bool constant_at(mr_binder *binder, const mr_expr *call, uint32_t index, mr_bytes *out)
{
    const mr_expr *argument = call->args[index];
    if (argument->kind != MR_EXPR_CONSTANT || argument->constant.null)
        return mr_bind_wrong_type(binder, call, index, "a constant");
    *out = argument->constant.bytes;
    return true;
}

static bool at_call(mr_binder *binder, const mr_expr *call, bool bound)
{
    if (!bound && !binder->error->where.end)
        binder->error->where = call->where;
    return bound;
}

static const char *option_of(const mr_option_source *options, const char *name)
{
    mr_span where;
    return options->get(options->owner, name, &where);
}

static bool bind_from(mr_binder *binder, mr_expr *call, const mr_option_source *options, const mr_schema *writer,
                      const mr_schema *reader, const char *code)
{
    const char *mode = option_of(options, "mode");
    call_plan *plan = MR_ARENA_NEW(binder->arena, call_plan);
    *plan = (call_plan){ .permissive = mode && strcasecmp(mode, "PERMISSIVE") == 0, .code = code };
    if (mode && !plan->permissive && strcasecmp(mode, "FAILFAST") != 0)
        return mr_bind_fail(binder, call->where, "PARSE_MODE_UNSUPPORTED", "the mode must be PERMISSIVE or FAILFAST");
    call->type = (reader ? reader : writer)->type;
    call->data = plan;
    return mr_translation_for_reading(binder->arena, writer, reader, call->type, &plan->translation, binder->error);
}

static bool bind_to(mr_binder *binder, mr_expr *call, const mr_schema *schema)
{
    mr_translation *translation = MR_ARENA_NEW(binder->arena, mr_translation);
    call->data = translation;
    return at_call(
        binder, call,
        schema && mr_translation_for_writing(binder->arena, call->args[0]->type, schema, translation, binder->error));
}

static bool bind_from_avro(mr_binder *binder, mr_expr *call)
{
    mr_option_source options;
    mr_bytes text;
    if (!constant_at(binder, call, 1, &text) || !mr_bind_options_argument(binder, call, 2, true, &options))
        return false;
    const mr_schema *writer = mr_avro_schema(binder->arena, &text, 1, binder->error), *reader = NULL;
    const char *evolved = option_of(&options, "avroSchema");
    if (writer && evolved)
        reader = mr_avro_schema(binder->arena, &(mr_bytes){ evolved, strlen(evolved) }, 1, binder->error);
    return at_call(binder, call,
                   writer && (reader || !evolved) && bind_from(binder, call, &options, writer, reader, NULL));
}

static bool bind_to_avro(mr_binder *binder, mr_expr *call)
{
    mr_buf derived = { .arena = binder->arena };
    mr_bytes text = { 0 };
    if (call->arg_count > 1 ? !constant_at(binder, call, 1, &text)
                            : !mr_avro_schema_of(call->args[0]->type, NULL, false, &derived, binder->error))
        return at_call(binder, call, false);
    return bind_to(binder, call,
                   mr_avro_schema(binder->arena, derived.size ? &(mr_bytes){ derived.data, derived.size } : &text, 1,
                                  binder->error));
}

static const mr_schema *proto_arguments(mr_binder *binder, const mr_expr *call, mr_option_source *given)
{
    mr_bytes name = { 0 }, set = { 0 };
    mr_proto_options options = { 0 };
    mr_error *err = binder->error;
    if (!constant_at(binder, call, 1, &name) || !constant_at(binder, call, 2, &set) ||
        !mr_bind_options_argument(binder, call, 3, true, given) ||
        !mr_option_source_flag(given, "emit.default.values", &options.emit_defaults, err) ||
        !mr_option_source_flag(given, "upcast.unsigned.ints", &options.upcast_unsigned, err) ||
        !mr_option_source_flag(given, "enums.as.ints", &options.enums_as_ints, err) ||
        !mr_option_source_flag(given, "unwrap.primitive.wrapper.types", &options.unwrap_wrappers, err))
        return NULL;
    const char *depth = option_of(given, "recursive.fields.max.depth");
    if (depth && mr_parse_int(depth, &options.recursion_max))
        options.recursion_max = MR_MAX(options.recursion_max, 0);
    if (call->args[2]->type->kind == MR_STRING) {
        mr_buf file = { .arena = binder->arena };
        if (!mr_file_read(mr_arena_string(binder->arena, set), MR_SCHEMA_BYTES_MAX, &file, err))
            return NULL;
        set = mr_buf_bytes(&file);
    }
    mr_proto_source source = { .name = mr_arena_string(binder->arena, name) };
    return mr_proto_split_set(binder->arena, set, &source, err) ? mr_proto_schema(binder->arena, &source, &options, err)
                                                                : NULL;
}

static bool bind_from_protobuf(mr_binder *binder, mr_expr *call)
{
    mr_option_source options;
    const mr_schema *schema = proto_arguments(binder, call, &options);
    return at_call(binder, call,
                   schema && bind_from(binder, call, &options, schema, NULL, "MALFORMED_PROTOBUF_MESSAGE"));
}

static bool bind_to_protobuf(mr_binder *binder, mr_expr *call)
{
    mr_option_source options;
    return bind_to(binder, call, proto_arguments(binder, call, &options));
}

/* The descriptor set of: message M { optional int32 n = 1; } */
#define EXAMPLE_SET "X'0A10220E0A014D12090A016E180120012805'"

static const mr_function functions[] = {
    { .name = "from_avro",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_STRING, MR_P_ANY),
      .optional = 1,
      .call = fn_from,
      .bind = bind_from_avro,
      .usage = "from_avro(bytes, schema[, options])",
      .summary = "Reads Avro that was written with that schema.",
      .example = { "from_avro(X'0E', '\"int\"')", "7" } },
    { .name = "to_avro",
      .params = MR_PARAMS(MR_P_ANY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_binary,
      .call = fn_to,
      .bind = bind_to_avro,
      .usage = "to_avro(value[, schema])",
      .summary = "Writes a value as Avro. With no schema, every field and element is nullable.",
      .example = { "hex(to_avro(7, '\"int\"'))", "0E" } },
    { .name = "from_protobuf",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_STRING, MR_P_STRING_OR_BINARY, MR_P_ANY),
      .optional = 1,
      .call = fn_from,
      .bind = bind_from_protobuf,
      .usage = "from_protobuf(bytes, message, descriptors[, options])",
      .summary = "Reads a Protobuf message. The descriptors are a file's path, or its bytes.",
      .example = { "from_protobuf(X'0807', 'M', " EXAMPLE_SET ")", "{7}" } },
    { .name = "to_protobuf",
      .params = MR_PARAMS(MR_P_STRUCT, MR_P_STRING, MR_P_STRING_OR_BINARY, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_binary,
      .call = fn_to,
      .bind = bind_to_protobuf,
      .usage = "to_protobuf(struct, message, descriptors[, options])",
      .summary = "Writes a struct as a Protobuf message.",
      .example = { "hex(to_protobuf(named_struct('n', 7), 'M', " EXAMPLE_SET "))", "0807" } },
};

const mr_function_family mr_binary_functions = { "Avro and Protobuf", functions, MR_COUNT(functions) };
