/* expr/binary/schema.h: an Avro or Protobuf schema, compiled. It reads and writes values of the type that Spark gives
 * it. Schemas and translations live in an arena, are read-only, and may be used by all workers at once. */
#pragma once

#include "expr/binary/fit.h"

/* A schema, with each named type counted wherever it is used; and the values that one record may stand for. */
enum { MR_SCHEMA_FIELDS_MAX = 100000, MR_SCHEMA_BYTES_MAX = 16 << 20, MR_RECORD_VALUES_MAX = 4 << 20 };

typedef struct {
    mr_bytes rest;
    mr_arena *arena;
    size_t values; /* Made so far. */
    mr_error *err;
} mr_decoding;

typedef struct mr_schema mr_schema;
struct mr_schema {
    const mr_type *type;
    const mr_fit_guide *guide;                                               /* Or NULL. */
    bool (*decode)(const mr_schema *schema, mr_decoding *in, mr_value *out); /* Failures are RECORD errors. */
    bool (*encode)(const mr_schema *schema, const mr_value *value, mr_buf *out, mr_error *err);
    const void *root;
};

/* The last text is the schema. The others define names that it uses. Failures here are USAGE errors. */
const mr_schema *mr_avro_schema(mr_arena *arena, const mr_bytes *texts, size_t count, mr_error *err);

/* As Spark derives it; or, if `evolvable`, with null first in each union and as each default. Unset `not_null` for
 * none. */
MR_MUST_USE bool mr_avro_schema_of(const mr_type *type, const bool *not_null, bool evolvable, mr_buf *out,
                                   mr_error *err);

typedef struct {
    bool emit_defaults, upcast_unsigned, enums_as_ints, unwrap_wrappers;
    int64_t recursion_max; /* How many times a message may hold itself. 0 refuses any. */
} mr_proto_options;

/* The files are serialized FileDescriptorProtos. The message is named, or else lies at `path` in the last file. */
typedef struct {
    mr_bytes *files;
    size_t file_count;
    const char *name;
    const int64_t *path;
    size_t path_size;
} mr_proto_source;

const mr_schema *mr_proto_schema(mr_arena *arena, const mr_proto_source *source, const mr_proto_options *options,
                                 mr_error *err);
MR_MUST_USE bool mr_proto_split_set(mr_arena *arena, mr_bytes set, mr_proto_source *out,
                                    mr_error *err); /* Sets its files. */
/* Sets `path`, and gives the index of the file that holds the named message. */
MR_MUST_USE bool mr_proto_locate(mr_arena *arena, mr_proto_source *source, size_t *file, mr_error *err);

/* Between a schema's bytes and some other type. */
typedef struct {
    const mr_schema *schema;
    const mr_fit *fits[2];
} mr_translation;

/* From what `writer` wrote, by way of `reader` if that is not NULL, to `type`. */
MR_MUST_USE bool mr_translation_for_reading(mr_arena *arena, const mr_schema *writer, const mr_schema *reader,
                                            const mr_type *type, mr_translation *out, mr_error *err);
MR_MUST_USE bool mr_translation_for_writing(mr_arena *arena, const mr_type *type, const mr_schema *schema,
                                            mr_translation *out, mr_error *err);
/* Advances `bytes`. The value borrows from them and the arena. */
MR_MUST_USE bool mr_translate_in(const mr_translation *translation, mr_bytes *bytes, mr_arena *arena, mr_value *out,
                                 mr_error *err);
MR_MUST_USE bool mr_translate_out(const mr_translation *translation, mr_value value, mr_arena *arena, mr_buf *out,
                                  mr_error *err);

mr_value *mr_decoding_values(mr_decoding *in, size_t count); /* NULL, with the error, past the limit. */
