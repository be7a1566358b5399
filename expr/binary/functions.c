/* from_avro, to_avro, from_protobuf and to_protobuf. */
#include <stdatomic.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "expr/binary/schema.h"
#include "expr/binary/wire.h"
#include "expr/bind.h"
#include "expr/eval.h"
#include "expr/json/arguments.h"
#include "expr/json/shape.h"

enum { ID_BYTES = 4, GUID_BYTES = 16, RECURSION_MAX = 15 };

typedef struct {
    mr_translation translation;
    bool permissive, is_protobuf;
    atomic_bool has_warned;
} call_plan;

/* Whether bytes that did not decode to their end begin with a schema registry's framing: a zero and an id, or a one
 * and a GUID. Bare Avro may begin so too, so it takes more: the rest decodes to its end, or the id is a likely one. */
static bool is_framed(const call_plan *plan, mr_bytes bytes, mr_arena *arena)
{
    mr_bytes magic, id;
    if (!mr_bytes_read(&bytes, 1, &magic) || (uint8_t)*magic.data > 1 ||
        !mr_bytes_read(&bytes, *magic.data ? GUID_BYTES : ID_BYTES, &id) || memcmp(id.data, "\0\0\0", ID_BYTES) == 0)
        return false;
    if (plan->is_protobuf) /* Protobuf has no field 0, which either byte would name. */
        return true;
    return (!*magic.data && !*id.data) ||
           (mr_translation_decode(&plan->translation, &bytes, arena, &(mr_value){ 0 }, &(mr_error){ 0 }) &&
            !bytes.size);
}

#define FRAMED                                                                                                         \
    "the bytes seem to start with a schema registry's framing, which \"%s\" does not read: give the table the "        \
    "options 'format' = '%s' and 'schemaRegistryAddress'"

static bool fn_from(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const call_plan *plan = expr->data;
    const char *code = plan->is_protobuf ? "MALFORMED_PROTOBUF_MESSAGE" : NULL;
    mr_bytes whole = args[0].bytes, rest = whole;
    mr_error why;
    bool decoded = mr_translation_decode(&plan->translation, &rest, eval->arena, out, &why);
    if (decoded && !rest.size)
        return true;
    bool framed = is_framed(plan, whole, eval->arena);
    if (decoded && !framed) /* Spark takes no notice of what follows a value. */
        return true;
    const char *format = plan->is_protobuf ? "protobuf" : "avro";
    if (!plan->permissive && framed)
        return mr_eval_fail(eval, expr, code, FRAMED, expr->function->name, format);
    if (framed && !atomic_exchange(&((call_plan *)plan)->has_warned, true))
        mr_log(MR_LOG_WARNING, FRAMED ". In PERMISSIVE mode such bytes give nulls.", expr->function->name, format);
    if (!plan->permissive)
        return mr_eval_fail(eval, expr, code, "%s", why.what);
    *out = MR_NULL;
    if (expr->type->kind == MR_STRUCT && !plan->is_protobuf) { /* Spark does this for Avro, but not for Protobuf. */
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
    if (!mr_translation_encode(expr->data, args[0], eval->arena, &bytes, &why))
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

/* Refuses an option that is none of these, and one of Spark's whose other values millrace does not have. */
static bool check_options(mr_binder *binder, const mr_expr *call, uint32_t index, const char *const *known)
{
    static const char *const fixed[][2] = { { "datetimeRebaseMode", "CORRECTED" },
                                            { "positionalFieldMatching", "false" },
                                            { "convert.any.fields.to.json", "false" } };
    const mr_expr *map = index < call->arg_count ? call->args[index] : NULL;
    for (size_t i = 0; map && i < map->constant.list.count; i++) {
        const mr_value *entry = &map->constant.list.items[2 * i];
        mr_nearest nearest = { .wanted = mr_arena_string(binder->arena, entry[0].bytes) };
        bool is_known = entry[1].null;
        for (const char *const *name = known; *name; name++) {
            is_known |= strcasecmp(*name, nearest.wanted) == 0;
            mr_nearest_offer(&nearest, *name);
        }
        for (size_t k = 0; !is_known && k < MR_COUNT(fixed); k++)
            if (strcasecmp(fixed[k][0], nearest.wanted) == 0 &&
                !(is_known = mr_names_match(entry[1].bytes, mr_bytes_of(fixed[k][1]))))
                return mr_bind_fail(binder, map->where, NULL, "option \"%s\" can only be %s", fixed[k][0], fixed[k][1]);
        if (is_known)
            continue;
        mr_bind_fail(binder, map->where, NULL, "\"%s\" has no option \"%s\"", call->function->name, nearest.wanted);
        if (strcasestr(nearest.wanted, "registry"))
            return mr_error_hint(binder->error, "Give the table the options 'format' and 'schemaRegistryAddress'.");
        return nearest.best && mr_error_hint(binder->error, "Did you mean \"%s\"?", nearest.best);
    }
    return true;
}

static bool read_depth(mr_binder *binder, const mr_expr *call, const mr_option_source *given, const char *name,
                       int64_t *out)
{
    const char *text = option_of(given, name);
    if (text && (!mr_parse_int(text, out) || *out > RECURSION_MAX))
        return mr_bind_fail(binder, call->where, NULL, "option \"%s\" must be a number up to %d", name, RECURSION_MAX);
    *out = MR_MAX(*out, 0);
    return true;
}

static bool bind_from(mr_binder *binder, mr_expr *call, const mr_option_source *options, const mr_schema *writer,
                      const mr_schema *reader, bool is_protobuf)
{
    const char *mode = option_of(options, "mode");
    call_plan *plan = MR_ARENA_NEW(binder->arena, call_plan);
    *plan = (call_plan){ .permissive = mode && strcasecmp(mode, "PERMISSIVE") == 0, is_protobuf };
    if (mode && !plan->permissive && strcasecmp(mode, "FAILFAST") != 0)
        return mr_bind_fail(binder, call->where, "PARSE_MODE_UNSUPPORTED", "the mode must be PERMISSIVE or FAILFAST");
    mr_resolution resolution = { writer, &reader, 1, true, reader->type(reader, binder->arena, binder->error) };
    if (!resolution.type)
        return false;
    call->type = resolution.type;
    call->data = plan;
    return writer->plan_reading(&resolution, binder->arena, &plan->translation, binder->error);
}

static bool bind_to(mr_binder *binder, mr_expr *call, const mr_schema *schema)
{
    mr_translation *translation = MR_ARENA_NEW(binder->arena, mr_translation);
    call->data = translation;
    return at_call(binder, call,
                   schema &&
                       schema->plan_writing(schema, call->args[0]->type, binder->arena, translation, binder->error));
}

static bool bind_from_avro(mr_binder *binder, mr_expr *call)
{
    static const char *const known[] = { "mode",
                                         "avroSchema",
                                         "recursiveFieldMaxDepth",
                                         "enableStableIdentifiersForUnionType",
                                         "stableIdentifierPrefixForUnionType",
                                         NULL };
    mr_option_source given;
    mr_schema_options options = { 0 };
    mr_bytes text;
    bool names_members = false;
    if (!constant_at(binder, call, 1, &text) || !mr_bind_options_argument(binder, call, 2, true, &given) ||
        !check_options(binder, call, 2, known) ||
        !read_depth(binder, call, &given, "recursiveFieldMaxDepth", &options.recursion_max) ||
        !mr_option_source_flag(&given, "enableStableIdentifiersForUnionType", &names_members, binder->error))
        return false;
    const char *evolved = option_of(&given, "avroSchema"),
               *prefix = option_of(&given, "stableIdentifierPrefixForUnionType");
    if (prefix && !names_members)
        return mr_bind_fail(
            binder, call->where, NULL,
            "option \"stableIdentifierPrefixForUnionType\" needs \"enableStableIdentifiersForUnionType\"");
    if (names_members)
        options.member_prefix = prefix ? prefix : "member_";
    const mr_schema *writer = mr_avro_schema(binder->arena, &text, 1, &options, binder->error), *reader = writer;
    if (writer && evolved)
        reader = mr_avro_schema(binder->arena, &(mr_bytes){ evolved, strlen(evolved) }, 1, &options, binder->error);
    return at_call(binder, call, reader && bind_from(binder, call, &given, writer, reader, false));
}

static bool bind_to_avro(mr_binder *binder, mr_expr *call)
{
    mr_buf derived = { .arena = binder->arena };
    mr_bytes text = { 0 };
    if (call->arg_count > 1
            ? !constant_at(binder, call, 1, &text)
            : !mr_avro_schema_of(call->args[0]->type, &(mr_avro_derivation){ 0 }, &derived, binder->error))
        return at_call(binder, call, false);
    return bind_to(binder, call,
                   mr_avro_schema(binder->arena, derived.size ? &(mr_bytes){ derived.data, derived.size } : &text, 1,
                                  &(mr_schema_options){ 0 }, binder->error));
}

static const mr_schema *proto_arguments(mr_binder *binder, const mr_expr *call, mr_option_source *given)
{
    static const char *const known[] = { "mode",
                                         "emit.default.values",
                                         "upcast.unsigned.ints",
                                         "enums.as.ints",
                                         "unwrap.primitive.wrapper.types",
                                         "retain.empty.message.types",
                                         "recursive.fields.max.depth",
                                         NULL };
    mr_bytes name = { 0 }, set = { 0 };
    mr_schema_options options = { 0 };
    mr_error *err = binder->error;
    if (!constant_at(binder, call, 1, &name) || !constant_at(binder, call, 2, &set) ||
        !mr_bind_options_argument(binder, call, 3, true, given) || !check_options(binder, call, 3, known) ||
        !read_depth(binder, call, given, "recursive.fields.max.depth", &options.recursion_max) ||
        !mr_option_source_flag(given, "retain.empty.message.types", &options.retain_empty, err) ||
        !mr_option_source_flag(given, "emit.default.values", &options.emit_defaults, err) ||
        !mr_option_source_flag(given, "upcast.unsigned.ints", &options.upcast_unsigned, err) ||
        !mr_option_source_flag(given, "enums.as.ints", &options.enums_as_ints, err) ||
        !mr_option_source_flag(given, "unwrap.primitive.wrapper.types", &options.unwrap_wrappers, err))
        return NULL;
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
    return at_call(binder, call, schema && bind_from(binder, call, &options, schema, schema, true));
}

static bool bind_to_protobuf(mr_binder *binder, mr_expr *call)
{
    mr_option_source options;
    const mr_schema *schema = proto_arguments(binder, call, &options);
    if (schema && (option_of(&options, "mode") || option_of(&options, "emit.default.values")))
        return mr_bind_fail(binder, call->where, NULL,
                            "options \"mode\" and \"emit.default.values\" are only for \"from_protobuf\"");
    return bind_to(binder, call, schema);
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
