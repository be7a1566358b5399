/* Reads Protobuf's descriptors, which are themselves Protobuf, and links their messages to each other. */
#include <stdlib.h>

#include "expr/protobuf/protobuf.h"
#include "expr/protobuf/text.h"

/* Field numbers and values in descriptor.proto. */
enum { NAME = 1, FILE_PACKAGE = 2, FILE_MESSAGE = 4, FILE_ENUM = 5, FILE_OPTIONS = 8, FILE_SYNTAX = 12 };
enum {
    MESSAGE_FIELD = 2,
    MESSAGE_MESSAGE = 3,
    MESSAGE_ENUM = 4,
    MESSAGE_OPTIONS = 7,
    ENUM_VALUE = 2,
    VALUE_NUMBER = 2
};
enum { FIELD_NUMBER = 3, FIELD_LABEL, FIELD_TYPE, FIELD_TYPE_NAME, FIELD_DEFAULT, FIELD_OPTIONS, FIELD_ONEOF };
enum { OPTION_PACKED = 2, OPTION_MAP_ENTRY = 7, OPTION_FIELD_FEATURES = 21, OPTION_FILE_FEATURES = 50 };
enum { FEATURE_PRESENCE = 1, FEATURE_REPEATED = 3, FEATURE_MESSAGE = 5 };
enum { LABEL_REQUIRED = 2, LABEL_REPEATED = 3, PRESENCE_IMPLICIT = 2, PRESENCE_REQUIRED = 3 };
enum { REPEATED_PACKED = 1, MESSAGE_DELIMITED = 2 };

enum { NESTING_MAX = 32, NAME_BYTES_MAX = 1000 };

/* What an edition lets a file or field choose, and proto2 and proto3 fix. */
typedef struct {
    bool implicit, required, packed, delimited;
} features;

typedef struct {
    mr_proto_type type;
    mr_bytes body;
    features features;
    size_t file;
    const int64_t *path;
    size_t path_size;
} definition;

typedef struct {
    definition *items; /* By name. */
    size_t count;
} definitions;

typedef struct {
    definitions own, built_in; /* The second is read only if a name is missing from the first. */
    const definition *root;
    mr_arena *arena;
    size_t field_count;
    mr_error *err;
} catalog;

static const char *text_in(const catalog *c, mr_bytes message, uint32_t number)
{
    return mr_arena_string(c->arena, mr_proto_last(message, number).bytes);
}

static features apply_features(features to, mr_bytes options, uint32_t number)
{
    mr_bytes set = mr_proto_last(options, number).bytes;
    uint64_t presence = mr_proto_last(set, FEATURE_PRESENCE).integer,
             repeated = mr_proto_last(set, FEATURE_REPEATED).integer,
             message = mr_proto_last(set, FEATURE_MESSAGE).integer;
    return (features){ presence ? presence == PRESENCE_IMPLICIT : to.implicit, presence == PRESENCE_REQUIRED,
                       repeated ? repeated == REPEATED_PACKED : to.packed,
                       message ? message == MESSAGE_DELIMITED : to.delimited };
}

static bool collect(catalog *c, definitions *into, const definition *scope, uint32_t messages, uint32_t enums)
{
    mr_bytes rest = scope->body;
    int64_t index = 0;
    for (mr_proto_item item; mr_proto_take(&rest, &item);) {
        if (item.number != messages && item.number != enums)
            continue;
        if (scope->path_size == NESTING_MAX || into->count == MR_SCHEMA_FIELDS_MAX ||
            strlen(scope->type.name) > NAME_BYTES_MAX)
            return MR_PROTO_REFUSE(c->err, "has too many messages, or nests them too deeply");
        int64_t *path = MR_ARENA_ARRAY(c->arena, int64_t, scope->path_size + 1);
        mr_copy(path, scope->path, scope->path_size * sizeof *path);
        path[scope->path_size] = item.number == messages ? index++ : -1;
        const char *name = text_in(c, item.bytes, NAME);
        mr_proto_type type = { mr_arena_format(c->arena, "%s.%s", scope->type.name, name), name, item.number == enums };
        definition found = { type, item.bytes, scope->features, scope->file, path, scope->path_size + 1 };
        MR_ARENA_PUSH(c->arena, into->items, into->count, found);
        if (!type.is_enum && !collect(c, into, &found, MESSAGE_MESSAGE, MESSAGE_ENUM))
            return false;
    }
    return !rest.size || MR_PROTO_REFUSE(c->err, "is no valid descriptor");
}

static bool collect_file(catalog *c, definitions *into, mr_bytes body, size_t index)
{
    const char *package = text_in(c, body, FILE_PACKAGE), *syntax = text_in(c, body, FILE_SYNTAX);
    bool is_proto3 = strcmp(syntax, "proto3") == 0;
    features usual = { .implicit = is_proto3, .packed = is_proto3 || strcmp(syntax, "editions") == 0 };
    definition file = { { *package ? mr_arena_format(c->arena, ".%s", package) : "" },
                        body,
                        apply_features(usual, mr_proto_last(body, FILE_OPTIONS).bytes, OPTION_FILE_FEATURES),
                        index };
    return collect(c, into, &file, FILE_MESSAGE, FILE_ENUM);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const definition *)a)->type.name, ((const definition *)b)->type.name);
}

static void sort(definitions *all)
{
    if (all->count)
        qsort(all->items, all->count, sizeof(definition), by_name);
}

static definition *find(const definitions *all, const char *name)
{
    return all->count ? bsearch(&(definition){ { name } }, all->items, all->count, sizeof(definition), by_name) : NULL;
}

/* A name with no dot in front is looked for in each enclosing scope. */
static definition *find_from(const catalog *c, const definitions *all, const char *scope, const char *name)
{
    definition *found = *name == '.' ? find(all, name) : NULL;
    mr_arena_mark mark = mr_arena_here(c->arena);
    for (const char *end = scope + strlen(scope); !found && *name != '.' && end;
         end = memrchr(scope, '.', (size_t)(end - scope)))
        found = find(all, mr_arena_format(c->arena, "%.*s.%s", (int)(end - scope), scope, name));
    mr_arena_rewind(c->arena, mark);
    return found;
}

static const definition *resolve(catalog *c, const char *scope, const char *name)
{
    const definition *found = find_from(c, &c->own, scope, name);
    if (!found && !c->built_in.count) {
        mr_bytes file = { 0 };
        for (const char *const *text = mr_proto_built_in_files; *text; text++)
            MR_ASSERT(mr_proto_parse_text(c->arena, mr_bytes_of(*text), &file, c->err) &&
                      collect_file(c, &c->built_in, file, 0));
        sort(&c->built_in);
    }
    return found ? found : find_from(c, &c->built_in, scope, name);
}

static void link_type(catalog *c, mr_proto_field *field, const char *scope, const char *name)
{
    const definition *found = resolve(c, scope, name);
    const char *bare = name + (*name == '.');
    field->type = found ? &found->type : NULL;
    field->kind = !found ? MR_PROTO_BYTES : found->type.is_enum ? MR_PROTO_ENUM : MR_PROTO_MESSAGE;
    field->implicit &= field->kind == MR_PROTO_ENUM;
    /* Google's other messages, such as Any and Struct, stay as bytes. */
    if (!found && strncmp(bare, "google.protobuf.", strlen("google.protobuf.")) != 0)
        field->flaw = mr_arena_format(c->arena, "lacks the type \"%s\": give protoc --include_imports", bare);
}

static bool link_field(catalog *c, const definition *scope, mr_bytes body, mr_proto_field *field)
{
    uint64_t label = mr_proto_last(body, FIELD_LABEL).integer, kind = mr_proto_last(body, FIELD_TYPE).integer;
    mr_bytes options = mr_proto_last(body, FIELD_OPTIONS).bytes;
    mr_proto_item oneof = mr_proto_last(body, FIELD_ONEOF), packed = mr_proto_last(options, OPTION_PACKED);
    features chosen = apply_features(scope->features, options, OPTION_FIELD_FEATURES);
    const char *type_name = text_in(c, body, FIELD_TYPE_NAME);
    *field = (mr_proto_field){
        text_in(c, body, NAME),
        (uint32_t)mr_proto_last(body, FIELD_NUMBER).integer,
        (mr_proto_kind)kind,
        .repeated = label == LABEL_REPEATED,
        .required = label == LABEL_REQUIRED || chosen.required,
        .implicit = chosen.implicit && !oneof.number && label != LABEL_REPEATED,
        .oneof = oneof.number ? (uint32_t)oneof.integer + 1 : 0,
        .otherwise = mr_proto_last(body, FIELD_DEFAULT).number ? text_in(c, body, FIELD_DEFAULT) : NULL,
    };
    if (++c->field_count > MR_SCHEMA_FIELDS_MAX)
        return MR_PROTO_REFUSE(c->err, "has over %d fields", MR_SCHEMA_FIELDS_MAX);
    if (!field->number || field->number > UINT32_MAX >> 3)
        return MR_PROTO_REFUSE(c->err, "gives field \"%s\" no valid number", field->name);
    if (kind > MR_PROTO_SINT64 || (!*type_name && (!kind || kind == MR_PROTO_MESSAGE || kind == MR_PROTO_ENUM)))
        return MR_PROTO_REFUSE(c->err, "gives field \"%s\" no valid type", field->name);
    if (*type_name)
        link_type(c, field, scope->type.name, type_name);
    if (kind == MR_PROTO_OLD_GROUP || (chosen.delimited && field->kind == MR_PROTO_MESSAGE))
        field->flaw = mr_arena_format(c->arena, "makes field \"%s\" a group, which is not supported", field->name);
    field->packed = field->repeated && mr_proto_wire_of(field->kind) != MR_PROTO_SIZED &&
                    (packed.number ? packed.integer : chosen.packed);
    return true;
}

static int by_number(const void *a, const void *b)
{
    return MR_ORDER((*(const mr_proto_field *const *)a)->number, (*(const mr_proto_field *const *)b)->number);
}

/* proto3's `optional` is a oneof of one field, which clears no other. A oneof's fields are declared together. */
static void drop_lone_oneofs(mr_proto_type *message)
{
    for (size_t i = 0; i < message->count; i++) {
        mr_proto_field *field = &message->fields[i];
        if ((i == 0 || field[-1].oneof != field->oneof) && (i + 1 == message->count || field[1].oneof != field->oneof))
            field->oneof = 0;
    }
}

static bool link_message(catalog *c, definition *defined)
{
    mr_proto_type *message = &defined->type;
    mr_bytes rest = defined->body;
    for (mr_proto_item item; mr_proto_take(&rest, &item);) {
        mr_proto_field field;
        if (item.number != MESSAGE_FIELD)
            continue;
        if (!link_field(c, defined, item.bytes, &field))
            return false;
        mr_name_index_add(&message->names, c->arena, field.name, message->count);
        MR_ARENA_PUSH(c->arena, message->fields, message->count, field);
    }
    drop_lone_oneofs(message);
    mr_name_index_sort(&message->names);
    message->by_number = MR_ARENA_ARRAY(c->arena, const mr_proto_field *, message->count);
    for (size_t i = 0; i < message->count; i++)
        message->by_number[i] = &message->fields[i];
    qsort(message->by_number, message->count, sizeof(mr_proto_field *), by_number);
    for (size_t i = 1; i < message->count; i++)
        if (message->by_number[i]->number == message->by_number[i - 1]->number)
            return MR_PROTO_REFUSE(c->err, "gives the number %u to two fields", message->by_number[i]->number);
    bool is_entry = mr_proto_last(mr_proto_last(defined->body, MESSAGE_OPTIONS).bytes, OPTION_MAP_ENTRY).integer;
    message->role = is_entry ? MR_PROTO_MAP_ENTRY : mr_proto_role_of(message->name);
    return !is_entry ||
           (message->count == 2 && !message->fields[0].type && !message->fields[0].repeated &&
            !message->fields[1].repeated) ||
           MR_PROTO_REFUSE(c->err, "has a map that is not valid, \"%s\"", message->name + 1);
}

static void link_enum(const catalog *c, definition *defined)
{
    mr_proto_type *type = &defined->type;
    mr_bytes rest = defined->body;
    for (mr_proto_item item; mr_proto_take(&rest, &item);) {
        if (item.number != ENUM_VALUE)
            continue;
        const char *name = text_in(c, item.bytes, NAME);
        mr_name_index_add(&type->names, c->arena, name, type->count);
        MR_ARENA_PUSH(c->arena, type->symbols, type->count,
                      (mr_proto_symbol){ mr_bytes_of(name), (int32_t)mr_proto_last(item.bytes, VALUE_NUMBER).integer });
    }
    mr_name_index_sort(&type->names);
}

static bool link_all(catalog *c, const definitions *all)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i].type.is_enum)
            link_enum(c, &all->items[i]);
        else if (!link_message(c, &all->items[i]))
            return false;
    }
    return true;
}

static bool find_root(catalog *c, const mr_proto_source *source)
{
    for (size_t i = 0; i < source->file_count; i++)
        if (!collect_file(c, &c->own, source->files[i], i))
            return false;
    sort(&c->own);
    const definition *exact = source->name ? find_from(c, &c->own, "", source->name) : NULL;
    for (size_t i = 0; !exact && i < c->own.count; i++) {
        const definition *at = &c->own.items[i];
        bool is_it = source->name ? strcmp(at->type.short_name, source->name) == 0
                                  : at->file + 1 == source->file_count && at->path_size == source->path_size &&
                                        memcmp(at->path, source->path, at->path_size * sizeof *at->path) == 0;
        if (!is_it || at->type.is_enum)
            continue;
        if (c->root && source->name && by_name(c->root, at) != 0)
            return MR_PROTO_REFUSE(c->err, "has both \"%s\" and \"%s\", so name the message in full",
                                   c->root->type.name + 1, at->type.name + 1);
        c->root = at;
    }
    if (exact && !exact->type.is_enum)
        c->root = exact;
    if (c->root || source->name)
        return c->root || MR_PROTO_REFUSE(c->err, "has no message \"%s\"", source->name);
    return mr_error_set(c->err, MR_FAULT_RECORD, MR_NO_SPAN, "the Protobuf schema has no message at that index");
}

const void *mr_proto_link(mr_arena *arena, const mr_proto_source *source, mr_error *err)
{
    catalog *c = mr_arena_copy(arena, &(catalog){ .arena = arena, .err = err }, sizeof *c);
    return find_root(c, source) && link_all(c, &c->own) && link_all(c, &c->built_in) ? c : NULL;
}

const mr_proto_type *mr_proto_root(const mr_schema *schema)
{
    return &((const catalog *)schema->root)->root->type;
}

const mr_proto_type *mr_proto_find_message(const mr_schema *schema, const char *full_name)
{
    const definition *found = find(&((const catalog *)schema->root)->own, full_name);
    return found && !found->type.is_enum ? &found->type : NULL;
}

const mr_proto_field *mr_proto_field_numbered(const mr_proto_type *message, uint32_t number)
{
    const mr_proto_field *wanted = &(mr_proto_field){ .number = number };
    const mr_proto_field **found =
        bsearch(&wanted, message->by_number, message->count, sizeof(mr_proto_field *), by_number);
    return found ? *found : NULL;
}

bool mr_proto_locate(mr_arena *arena, mr_proto_source *source, size_t *file, mr_error *err)
{
    catalog c = { .arena = arena, .err = err };
    if (!find_root(&c, source))
        return false;
    source->path = c.root->path;
    source->path_size = c.root->path_size;
    *file = c.root->file;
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

static void append_to(void *buffer, const char *data, size_t size)
{
    mr_buf_append(buffer, data, size);
}

bool mr_proto_parse_text(mr_arena *arena, mr_bytes text, mr_bytes *out, mr_error *err)
{
    mr_buf result = { .arena = arena };
    if (text.size > MR_SCHEMA_BYTES_MAX)
        return MR_PROTO_REFUSE(err, "has over %d bytes", MR_SCHEMA_BYTES_MAX);
    bool parsed = mr_proto_text_parse(text.data, text.size, append_to, &result);
    *out = (mr_bytes){ mr_buf_string(&result), result.size };
    if (parsed)
        return true;
    MR_PROTO_REFUSE(err, "is not valid proto2 or proto3");
    return mr_error_cause(err, "In %s", out->data);
}
