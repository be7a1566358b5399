/* Reads Protobuf's descriptors, which are themselves Protobuf, and gives a message Spark's types. */
#include <stdlib.h>

#include "expr/binary/proto.h"
#include "expr/convert.h"

/* Field numbers in descriptor.proto. */
enum { NAME = 1, FILE_PACKAGE = 2, FILE_MESSAGE = 4, FILE_ENUM = 5, FILE_SYNTAX = 12 };
enum { MESSAGE_FIELD = 2, MESSAGE_MESSAGE = 3, MESSAGE_ENUM = 4, MESSAGE_OPTIONS = 7, OPTION_MAP_ENTRY = 7 };
enum { FIELD_NUMBER = 3, FIELD_LABEL, FIELD_TYPE, FIELD_TYPE_NAME, FIELD_DEFAULT, FIELD_OPTIONS, FIELD_ONEOF };
enum {
    OPTION_PACKED = 2,
    LABEL_REQUIRED = 2,
    LABEL_REPEATED = 3,
    ENUM_VALUE = 2,
    VALUE_NUMBER = 2,
    PATH_MAX_SIZE = 32
};

#define WELL_KNOWN ".google.protobuf."
#define REFUSE(c, format, ...)                                                                                         \
    mr_error_set((c)->err, MR_FAULT_USAGE, MR_NO_SPAN, "the Protobuf schema " format, ##__VA_ARGS__)

typedef struct {
    const char *name; /* In full, after a dot. */
    mr_bytes body;
    bool is_enum, is_proto3;
    size_t file;
    const int64_t *path;
    size_t path_size;
    int64_t open; /* How many of the messages being compiled are this one. */
} definition;

typedef struct {
    mr_arena *arena;
    const mr_proto_options *options;
    definition *definitions; /* By name. */
    size_t count, fields, depth;
    mr_error *err;
} compiler;

static const struct {
    const mr_type *type;
    mr_proto_wire wire;
    const char *wrapper;
} kinds[] = {
    [MR_PROTO_DOUBLE] = { &mr_type_double, MR_PROTO_FIXED64, "DoubleValue" },
    [MR_PROTO_FLOAT] = { &mr_type_float, MR_PROTO_FIXED32, "FloatValue" },
    [MR_PROTO_INT64] = { &mr_type_bigint, MR_PROTO_VARINT, "Int64Value" },
    [MR_PROTO_UINT64] = { &mr_type_bigint, MR_PROTO_VARINT, "UInt64Value" },
    [MR_PROTO_INT32] = { &mr_type_int, MR_PROTO_VARINT, "Int32Value" },
    [MR_PROTO_UFIXED64] = { &mr_type_bigint, MR_PROTO_FIXED64 },
    [MR_PROTO_UFIXED32] = { &mr_type_int, MR_PROTO_FIXED32 },
    [MR_PROTO_BOOL] = { &mr_type_boolean, MR_PROTO_VARINT, "BoolValue" },
    [MR_PROTO_STRING] = { &mr_type_string, MR_PROTO_SIZED, "StringValue" },
    [MR_PROTO_MESSAGE] = { &mr_type_binary, MR_PROTO_SIZED },
    [MR_PROTO_BYTES] = { &mr_type_binary, MR_PROTO_SIZED, "BytesValue" },
    [MR_PROTO_UINT32] = { &mr_type_int, MR_PROTO_VARINT, "UInt32Value" },
    [MR_PROTO_ENUM] = { &mr_type_int, MR_PROTO_VARINT },
    [MR_PROTO_SFIXED32] = { &mr_type_int, MR_PROTO_FIXED32 },
    [MR_PROTO_SFIXED64] = { &mr_type_bigint, MR_PROTO_FIXED64 },
    [MR_PROTO_SINT32] = { &mr_type_int, MR_PROTO_VARINT },
    [MR_PROTO_SINT64] = { &mr_type_bigint, MR_PROTO_VARINT },
};

static const char *text_in(const compiler *c, mr_bytes message, uint32_t number)
{
    return mr_arena_string(c->arena, mr_proto_last(message, number).bytes);
}

static bool collect(compiler *c, const definition *scope, uint32_t messages, uint32_t enums)
{
    mr_bytes rest = scope->body;
    int64_t index = 0;
    for (mr_proto_item item; mr_proto_take(&rest, &item);) {
        if (item.number != messages && item.number != enums)
            continue;
        if (scope->path_size == PATH_MAX_SIZE || c->count == MR_SCHEMA_FIELDS_MAX || strlen(scope->name) > 1000)
            return REFUSE(c, "has too many messages, or nests them too deeply");
        int64_t *path = MR_ARENA_ARRAY(c->arena, int64_t, scope->path_size + 1);
        mr_copy(path, scope->path, scope->path_size * sizeof *path);
        path[scope->path_size] = item.number == messages ? index++ : -1;
        definition found = { mr_arena_format(c->arena, "%s.%s", scope->name, text_in(c, item.bytes, NAME)),
                             item.bytes,
                             item.number == enums,
                             scope->is_proto3,
                             scope->file,
                             path,
                             scope->path_size + 1 };
        MR_ARENA_PUSH(c->arena, c->definitions, c->count, found);
        if (!found.is_enum && !collect(c, &found, MESSAGE_MESSAGE, MESSAGE_ENUM))
            return false;
    }
    return !rest.size || REFUSE(c, "is no valid descriptor");
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const definition *)a)->name, ((const definition *)b)->name);
}

static definition *find(const compiler *c, const char *name)
{
    return c->count ? bsearch(&(definition){ name }, c->definitions, c->count, sizeof(definition), by_name) : NULL;
}

/* A name with no dot in front is looked for in each enclosing scope. */
static definition *resolve(const compiler *c, const char *scope, const char *name)
{
    definition *found = *name == '.' ? find(c, name) : NULL;
    for (const char *end = scope + strlen(scope); !found && *name != '.' && end;
         end = memrchr(scope, '.', (size_t)(end - scope)))
        found = find(c, mr_arena_format(c->arena, "%.*s.%s", (int)(end - scope), scope, name));
    return found;
}

static definition *find_root(compiler *c, const mr_proto_source *source)
{
    for (size_t i = 0; i < source->file_count; i++) {
        const char *package = text_in(c, source->files[i], FILE_PACKAGE);
        definition file = { *package ? mr_arena_format(c->arena, ".%s", package) : "", source->files[i],
                            .is_proto3 = strcmp(text_in(c, source->files[i], FILE_SYNTAX), "proto3") == 0, i };
        if (!collect(c, &file, FILE_MESSAGE, FILE_ENUM))
            return NULL;
    }
    if (c->count)
        qsort(c->definitions, c->count, sizeof(definition), by_name);
    definition *root = source->name ? resolve(c, "", source->name) : NULL;
    for (definition *at = c->definitions; !root && at && at < c->definitions + c->count; at++)
        if (source->name ? strcmp(strrchr(at->name, '.') + 1, source->name) == 0
                         : at->file + 1 == source->file_count && at->path_size == source->path_size &&
                               memcmp(at->path, source->path, at->path_size * sizeof *at->path) == 0)
            root = at;
    if (root && !root->is_enum)
        return root;
    REFUSE(c, "has no message \"%s\"", source->name ? source->name : "at that index");
    return NULL;
}

static void set_kind(const compiler *c, mr_proto_field *field, mr_proto_kind kind)
{
    field->kind = kind;
    field->wire = kinds[kind].wire;
    field->type = kinds[kind].type;
    if (c->options->upcast_unsigned && (kind == MR_PROTO_UINT32 || kind == MR_PROTO_UFIXED32))
        field->type = &mr_type_bigint;
    if (c->options->upcast_unsigned && (kind == MR_PROTO_UINT64 || kind == MR_PROTO_UFIXED64))
        field->type = mr_type_decimal(c->arena, 20, 0);
}

static mr_value zero_of(const mr_proto_field *field)
{
    if (field->kind == MR_PROTO_ENUM && field->count)
        return field->type->kind == MR_STRING ? MR_TEXT(field->symbols[0].name) : MR_INTEGER(field->symbols[0].number);
    return field->kind == MR_PROTO_MESSAGE ? MR_NULL
           : field->wire == MR_PROTO_SIZED ? MR_TEXT(MR_BYTES(""))
                                           : MR_UNSCALED(0);
}

static void add_plain_field(const compiler *c, mr_proto_field *message, const char *name, mr_proto_kind kind,
                            bool reads_zero)
{
    mr_proto_field field = { name, (uint32_t)message->count + 1, .implicit = true };
    set_kind(c, &field, kind);
    field.absent = reads_zero ? zero_of(&field) : MR_NULL;
    MR_ARENA_PUSH(c->arena, message->fields, message->count, field);
}

/* A registry does not serve these, so they are known by name. */
static bool compile_well_known(const compiler *c, mr_proto_field *field, const char *name)
{
    if (strcmp(name, "Timestamp") == 0 || strcmp(name, "Duration") == 0) {
        add_plain_field(c, field, "seconds", MR_PROTO_INT64, true);
        add_plain_field(c, field, "nanos", MR_PROTO_INT32, true);
        field->role = MR_PROTO_TIME;
        field->type = *name == 'T' ? &mr_type_timestamp : &mr_type_day_time;
    }
    for (mr_proto_kind kind = MR_PROTO_DOUBLE; kind < MR_COUNT(kinds); kind++) {
        if (!kinds[kind].wrapper || strcmp(name, kinds[kind].wrapper) != 0)
            continue;
        bool unwraps = c->options->unwrap_wrappers;
        add_plain_field(c, field, "value", kind, unwraps || c->options->emit_defaults);
        field->role = unwraps ? MR_PROTO_WRAPPER : MR_PROTO_STRUCT;
        field->type =
            unwraps ? field->fields->type : mr_type_struct(c->arena, &(mr_field){ "value", field->fields->type }, 1);
    }
    return field->count;
}

static void compile_enum(compiler *c, mr_proto_field *field, const definition *defined)
{
    set_kind(c, field, MR_PROTO_ENUM);
    field->type = c->options->enums_as_ints ? &mr_type_int : &mr_type_string;
    field->enum_name = mr_proto_last(defined->body, NAME).bytes;
    mr_bytes rest = defined->body;
    for (mr_proto_item item; mr_proto_take(&rest, &item);)
        if (item.number == ENUM_VALUE)
            MR_ARENA_PUSH(c->arena, field->symbols, field->count,
                          (mr_proto_symbol){ mr_bytes_of(text_in(c, item.bytes, NAME)),
                                             (int32_t)mr_proto_last(item.bytes, VALUE_NUMBER).integer });
    c->fields += field->count / 16;
}

static bool compile_message(compiler *c, mr_proto_field *message, definition *defined);

/* Leaves no type for a field that is dropped. */
static bool compile_named(compiler *c, mr_proto_field *field, const definition *scope, const char *name)
{
    const char *bare = name + (*name == '.');
    bool is_well_known = strncmp(bare, &WELL_KNOWN[1], strlen(WELL_KNOWN) - 1) == 0;
    set_kind(c, field, MR_PROTO_MESSAGE);
    if (is_well_known && compile_well_known(c, field, bare + strlen(WELL_KNOWN) - 1))
        return true;
    definition *defined = resolve(c, scope->name, name);
    if (!defined) {
        set_kind(c, field, MR_PROTO_BYTES);
        field->implicit = false;
        return is_well_known || REFUSE(c, "lacks the type \"%s\": give protoc --include_imports", bare);
    }
    if (defined->is_enum) {
        compile_enum(c, field, defined);
        return true;
    }
    if (defined->open && !c->options->recursion_max) {
        REFUSE(c, "has a message that holds itself, \"%s\"", defined->name + 1);
        return mr_error_hint(c->err, "Set the option 'recursive.fields.max.depth', from 1 to 10.");
    }
    field->type = NULL;
    return (defined->open && defined->open >= c->options->recursion_max) || compile_message(c, field, defined);
}

static bool compile_field(compiler *c, mr_proto_field *field, const definition *scope, mr_bytes body, bool in_map)
{
    uint64_t label = mr_proto_last(body, FIELD_LABEL).integer, kind = mr_proto_last(body, FIELD_TYPE).integer;
    mr_proto_item oneof = mr_proto_last(body, FIELD_ONEOF), given = mr_proto_last(body, FIELD_DEFAULT);
    mr_proto_item packed = mr_proto_last(mr_proto_last(body, FIELD_OPTIONS).bytes, OPTION_PACKED);
    const char *type_name = text_in(c, body, FIELD_TYPE_NAME);
    *field = (mr_proto_field){ text_in(c, body, NAME),
                               (uint32_t)mr_proto_last(body, FIELD_NUMBER).integer,
                               .repeated = label == LABEL_REPEATED,
                               .required = label == LABEL_REQUIRED,
                               .implicit = scope->is_proto3 && !oneof.number && !in_map,
                               .oneof = oneof.number ? (uint32_t)oneof.integer + 1 : 0 };
    if (++c->fields > MR_SCHEMA_FIELDS_MAX)
        return REFUSE(c, "has over %d fields", MR_SCHEMA_FIELDS_MAX);
    if (!field->number || field->number > UINT32_MAX >> 3)
        return REFUSE(c, "gives field \"%s\" no valid number", field->name);
    if (kind == MR_PROTO_OLD_GROUP || kind >= MR_COUNT(kinds) || (!*type_name && (!kind || kind == MR_PROTO_MESSAGE)))
        return REFUSE(c, "gives field \"%s\" a type that is not supported", field->name);
    if (!*type_name)
        set_kind(c, field, (mr_proto_kind)kind);
    else if (!compile_named(c, field, scope, type_name))
        return false;
    field->implicit &= field->kind != MR_PROTO_MESSAGE && !field->repeated;
    field->packed =
        field->repeated && field->wire != MR_PROTO_SIZED && (packed.number ? packed.integer : scope->is_proto3);
    if (!field->type)
        return true;
    if (field->repeated)
        field->absent = MR_LIST(NULL, 0);
    else if (!given.number || field->kind == MR_PROTO_MESSAGE ||
             !mr_value_parse(mr_bytes_of(text_in(c, body, FIELD_DEFAULT)), field->type, NULL, &field->absent))
        field->absent = in_map || (field->implicit && c->options->emit_defaults) ? zero_of(field) : MR_NULL;
    return field->role != MR_PROTO_MAP_ENTRY || field->repeated || REFUSE(c, "has a map entry outside a map");
}

static int compare_numbers(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint32_t));
}

static bool check_numbers(const compiler *c, const mr_proto_field *message)
{
    uint32_t *numbers = MR_ARENA_ARRAY(c->arena, uint32_t, message->count + 1);
    for (size_t i = 0; i < message->count; i++)
        numbers[i] = message->fields[i].number;
    qsort(numbers, message->count, sizeof *numbers, compare_numbers);
    for (size_t i = 1; i < message->count; i++)
        if (numbers[i] == numbers[i - 1])
            return REFUSE(c, "gives the number %u to two fields", numbers[i]);
    return true;
}

static bool compile_message(compiler *c, mr_proto_field *message, definition *defined)
{
    bool is_entry =
        mr_proto_last(mr_proto_last(defined->body, MESSAGE_OPTIONS).bytes, OPTION_MAP_ENTRY).integer && c->depth;
    if ((c->depth += 2) > MR_TYPE_DEPTH_MAX)
        return REFUSE(c, "has over %d levels", MR_TYPE_DEPTH_MAX / 2);
    defined->open++;
    mr_field *columns = NULL;
    uint32_t count = 0;
    mr_bytes rest = defined->body;
    for (mr_proto_item item; mr_proto_take(&rest, &item);) {
        mr_proto_field field = { 0 };
        if (item.number == MESSAGE_FIELD && !compile_field(c, &field, defined, item.bytes, is_entry))
            return false;
        if (!field.type)
            continue;
        MR_ARENA_PUSH(c->arena, message->fields, message->count, field);
        bool is_array = field.repeated && field.role != MR_PROTO_MAP_ENTRY;
        MR_ARENA_PUSH(c->arena, columns, count,
                      (mr_field){ field.name, is_array ? mr_type_array(c->arena, field.type) : field.type });
    }
    defined->open--;
    c->depth -= 2;
    message->role = is_entry ? MR_PROTO_MAP_ENTRY : MR_PROTO_STRUCT;
    if (is_entry)
        message->type = count == 2 && message->fields[0].kind != MR_PROTO_MESSAGE
                            ? mr_type_map(c->arena, columns[0].type, columns[1].type)
                            : NULL;
    else
        message->type = count || !c->depth ? mr_type_struct(c->arena, columns, count) : NULL;
    return check_numbers(c, message);
}

const mr_schema *mr_proto_schema(mr_arena *arena, const mr_proto_source *source, const mr_proto_options *options,
                                 mr_error *err)
{
    compiler c = { arena, options, .err = err };
    definition *defined = find_root(&c, source);
    mr_proto_field *root = MR_ARENA_NEW(arena, mr_proto_field);
    root->name = "value";
    if (!defined || !compile_message(&c, root, defined))
        return NULL;
    return mr_arena_copy(arena, &(mr_schema){ root->type, NULL, mr_proto_decode, mr_proto_encode, root },
                         sizeof(mr_schema));
}

bool mr_proto_locate(mr_arena *arena, mr_proto_source *source, size_t *file, mr_error *err)
{
    const definition *defined = find_root(&(compiler){ arena, .err = err }, source);
    if (!defined)
        return false;
    source->path = defined->path;
    source->path_size = defined->path_size;
    *file = defined->file;
    return true;
}

bool mr_proto_split_set(mr_arena *arena, mr_bytes set, mr_proto_source *out, mr_error *err)
{
    for (mr_proto_item item; mr_proto_take(&set, &item);)
        if (item.number == 1)
            MR_ARENA_PUSH(arena, out->files, out->file_count, item.bytes);
    if (!set.size && out->file_count)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the Protobuf descriptor file is not valid");
    return mr_error_hint(err, "Make one with: protoc --include_imports --descriptor_set_out=FILE.desc FILE.proto");
}
