/* expr/protobuf/protobuf.h: Protobuf's messages and enums, from their descriptors. Messages can form cycles. */
#pragma once

#include "expr/binary/names.h"
#include "expr/binary/schema.h"
#include "expr/binary/wire.h"

/* As descriptor.proto numbers them. */
typedef enum {
    MR_PROTO_DOUBLE = 1,
    MR_PROTO_FLOAT,
    MR_PROTO_INT64,
    MR_PROTO_UINT64,
    MR_PROTO_INT32,
    MR_PROTO_UFIXED64,
    MR_PROTO_UFIXED32,
    MR_PROTO_BOOL,
    MR_PROTO_STRING,
    MR_PROTO_OLD_GROUP,
    MR_PROTO_MESSAGE,
    MR_PROTO_BYTES,
    MR_PROTO_UINT32,
    MR_PROTO_ENUM,
    MR_PROTO_SFIXED32,
    MR_PROTO_SFIXED64,
    MR_PROTO_SINT32,
    MR_PROTO_SINT64,
} mr_proto_kind;

/* What a message stands for, where its column is not a struct. */
typedef enum {
    MR_PROTO_STRUCT,
    MR_PROTO_MAP_ENTRY,
    MR_PROTO_TIMESTAMP,
    MR_PROTO_DURATION,
    MR_PROTO_WRAPPER,
    MR_PROTO_DATE,
    MR_PROTO_DECIMAL,
} mr_proto_role;

typedef struct mr_proto_type mr_proto_type;

typedef struct {
    const char *name;
    uint32_t number;
    mr_proto_kind kind;
    const mr_proto_type *type; /* Its message or enum. */
    bool repeated, packed, required;
    bool implicit;         /* The field is not written when it is zero. */
    uint32_t oneof;        /* From 1, or 0. */
    const char *otherwise; /* Its default, as the descriptor writes it. Or NULL. */
    const char *flaw;      /* Why no column can read it. Or NULL. */
} mr_proto_field;

typedef struct {
    mr_bytes name;
    int32_t number;
} mr_proto_symbol;

struct mr_proto_type {
    const char *name, *short_name; /* The first is in full, after a dot. */
    bool is_enum;
    mr_proto_role role;
    mr_proto_field *fields;           /* As they are declared. */
    const mr_proto_field **by_number; /* The same, sorted. */
    mr_proto_symbol *symbols;
    size_t count;        /* Of fields or symbols. */
    mr_name_index names; /* Likewise. */
};

/* descriptors.c. The first gives the root of an mr_schema, which is opaque, or NULL on failure. */
const void *mr_proto_link(mr_arena *arena, const mr_proto_source *source, mr_error *err);
const mr_proto_type *mr_proto_root(const mr_schema *schema);
const mr_proto_type *mr_proto_find_message(const mr_schema *schema, const char *full_name);   /* Or NULL. */
const mr_proto_field *mr_proto_field_numbered(const mr_proto_type *message, uint32_t number); /* Or NULL. */

/* built_in.c: the .proto text of the types that registries do not hold, ending with NULL. */
extern const char *const mr_proto_built_in_files[];
mr_proto_role mr_proto_role_of(const char *full_name);

/* scalars.c */
const mr_type *mr_proto_scalar_type(mr_proto_kind kind, const mr_schema_options *options);
mr_proto_wire mr_proto_wire_of(mr_proto_kind kind);

/* types.c */
#define MR_PROTO_DUMMY_FIELD "__dummy_field_in_empty_struct" /* Spark gives it to an empty message that it retains. */
const mr_type *mr_proto_sql_type(const mr_schema *schema, mr_arena *arena, mr_error *err);

/* plan.c */
bool mr_proto_plan_reading(const mr_resolution *resolution, mr_arena *arena, mr_translation *out, mr_error *err);
bool mr_proto_plan_writing(const mr_schema *schema, const mr_type *type, mr_arena *arena, mr_translation *out,
                           mr_error *err);

#define MR_PROTO_REFUSE(err, format, ...)                                                                              \
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the Protobuf schema " format, ##__VA_ARGS__)
