/* expr/binary/schema.h: an Avro or Protobuf schema, and translations between its bytes and a SQL type.
 *
 * A translation is a plan that is made once: it takes each of the writer's fields straight to its column, or past it.
 * Schemas and translations live in an arena. Translations are read-only, and may be used by all workers at once.
 * Failures while making either are USAGE errors. */
#pragma once

#include "expr/binary/fit.h"
#include "expr/binary/names.h"

/* Limits on a schema's fields (a named type counts at each use) and bytes, and on the values in one decoded record. */
enum { MR_SCHEMA_FIELDS_MAX = 100000, MR_SCHEMA_BYTES_MAX = 16 << 20, MR_RECORD_VALUES_MAX = 4 << 20 };

typedef struct mr_schema mr_schema;
typedef struct mr_translation mr_translation;

/* The columns that a schema gives, as Spark's options choose them. */
typedef struct {
    int64_t recursion_max;     /* How many times a record or message may hold itself. 0 refuses any. */
    const char *member_prefix; /* Avro: a union's members have this and their type's name. NULL numbers them. */
    bool nanos_as_timestamps;  /* Avro: Spark leaves timestamp-nanos a BIGINT. */
    bool emit_defaults, upcast_unsigned, enums_as_ints, unwrap_wrappers, retain_empty; /* Protobuf. */
} mr_schema_options;

typedef struct {
    const mr_schema *writer;
    const mr_schema *const *readers; /* The reader's schema, if any, and then earlier versions of it. */
    size_t reader_count;
    bool is_strict; /* The user chose the reader, so what it cannot resolve is an error. Otherwise it only guides. */
    const mr_type *type;
} mr_resolution;

/* Says which branch of an Avro union a column's numbered member, such as member0, was taken to mean. */
typedef struct {
    const mr_field *member;
    const char *column;
    const struct mr_avro_node *branch;
} mr_union_member;

/* Says that a column, or a field inside one, was looked for in one of the schema's records. */
typedef struct {
    const mr_field *column;
    bool is_found;
    const mr_name_index *candidates; /* The writer's fields there. */
} mr_column_search;

typedef struct {
    mr_bytes rest;
    mr_arena *arena;
    size_t values; /* Made or skipped so far. */
    mr_error *err;
} mr_decoding;

struct mr_translation {
    const void *plan;
    bool (*decode)(const void *plan, mr_decoding *in, mr_value *out);
    bool (*encode)(const void *plan, const mr_value *value, mr_buf *out, mr_arena *arena, mr_error *err);
    bool is_unrelated;           /* The type is a struct, and the schemas have none of its fields. */
    bool wants_earlier_versions; /* The type may have been declared for one. */
    mr_union_member *members;
    size_t member_count;
    mr_column_search *searches;
    size_t search_count;
};

static inline void mr_translation_note(mr_translation *translation, mr_arena *arena, const mr_field *column,
                                       bool is_found, const mr_name_index *candidates)
{
    MR_ARENA_PUSH(arena, translation->searches, translation->search_count,
                  (mr_column_search){ column, is_found, candidates });
}

struct mr_schema {
    const mr_type *(*type)(const mr_schema *schema, mr_arena *arena, mr_error *err); /* The one that Spark gives it. */
    bool (*plan_reading)(const mr_resolution *resolution, mr_arena *arena, mr_translation *out, mr_error *err);
    bool (*plan_writing)(const mr_schema *schema, const mr_type *type, mr_arena *arena, mr_translation *out,
                         mr_error *err);
    const void *root;
    mr_schema_options options;
    bool has_fields; /* It is a record, or a union with one. */
};

/* The last text is the schema. The others define names that it uses. */
const mr_schema *mr_avro_schema(mr_arena *arena, const mr_bytes *texts, size_t count, const mr_schema_options *options,
                                mr_error *err);

/* Adapts a translation to a registry's framing, behind which a value of the schema "bytes" has no length. */
void mr_avro_omit_length(const mr_schema *schema, mr_arena *arena, mr_translation *translation);

/* Fails if the two give one member different meanings. */
MR_MUST_USE bool mr_avro_check_members(const mr_union_member *a, const mr_union_member *b, mr_error *err);

typedef struct {
    const bool *not_null;      /* For each of the type's fields. Or NULL. */
    bool is_evolvable;         /* Null comes first in each union, and is each default. Otherwise it is as in Spark. */
    const mr_schema *existing; /* Records keep the names that they have there. Or NULL. */
} mr_avro_derivation;

MR_MUST_USE bool mr_avro_schema_of(const mr_type *type, const mr_avro_derivation *how, mr_buf *out, mr_error *err);

/* The files are serialized FileDescriptorProtos. The message is named, or else lies at `path` in the last file. */
typedef struct {
    mr_bytes *files;
    size_t file_count;
    const char *name;
    const int64_t *path;
    size_t path_size;
} mr_proto_source;

/* A path that leads to no message is a RECORD error, since records bring their own. */
const mr_schema *mr_proto_schema(mr_arena *arena, const mr_proto_source *source, const mr_schema_options *options,
                                 mr_error *err);
/* Sets the files, from a FileDescriptorSet. */
MR_MUST_USE bool mr_proto_split_set(mr_arena *arena, mr_bytes set, mr_proto_source *out, mr_error *err);
/* Sets `path`, and gives the index of the file that holds the named message. */
MR_MUST_USE bool mr_proto_locate(mr_arena *arena, mr_proto_source *source, size_t *file, mr_error *err);
/* From the text of a .proto file to its serialized descriptor. Its imports are not read. */
MR_MUST_USE bool mr_proto_parse_text(mr_arena *arena, mr_bytes text, mr_bytes *out, mr_error *err);
bool mr_proto_is_built_in(const char *import); /* Every client has the file, so no registry need hold it. */

/* Advances `bytes`. The value borrows from them and the arena. Bad bytes are a RECORD error. Good ones that the reader
 * cannot take, such as a union's new branch, are a USAGE error. */
static inline MR_MUST_USE bool mr_translation_decode(const mr_translation *translation, mr_bytes *bytes,
                                                     mr_arena *arena, mr_value *out, mr_error *err)
{
    mr_decoding in = { *bytes, arena, .err = err };
    bool decoded = translation->decode(translation->plan, &in, out);
    *bytes = in.rest;
    return decoded;
}

static inline MR_MUST_USE bool mr_translation_encode(const mr_translation *translation, mr_value value, mr_arena *arena,
                                                     mr_buf *out, mr_error *err)
{
    return translation->encode(translation->plan, &value, out, arena, err);
}

/* False, with the error, past the limit. */
static inline bool mr_decoding_count(mr_decoding *in, size_t count)
{
    return MR_LIKELY((in->values += count) <= MR_RECORD_VALUES_MAX) ||
           mr_error_set(in->err, MR_FAULT_RECORD, MR_NO_SPAN, "the record holds more than %d values",
                        MR_RECORD_VALUES_MAX);
}

static inline mr_value *mr_decoding_values(mr_decoding *in, size_t count)
{
    return mr_decoding_count(in, count) ? mr_values_alloc(in->arena, count) : NULL;
}
