/* expr/binary/proto.h: a Protobuf message's description, as its decoder and encoder see it. */
#pragma once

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

/* What a message stands for. */
typedef enum { MR_PROTO_STRUCT, MR_PROTO_MAP_ENTRY, MR_PROTO_TIME, MR_PROTO_WRAPPER } mr_proto_role;

typedef struct {
    mr_bytes name;
    int32_t number;
} mr_proto_symbol;

typedef struct mr_proto_field mr_proto_field;
struct mr_proto_field {
    const char *name;
    uint32_t number;
    mr_proto_kind kind;
    mr_proto_wire wire;
    const mr_type *type; /* Of one item. */
    bool repeated, packed, required;
    bool implicit;   /* Its zero is not written. */
    uint32_t oneof;  /* From 1, or 0. */
    mr_value absent; /* What it reads as then. */
    mr_proto_role role;
    mr_proto_field *fields;
    mr_proto_symbol *symbols;
    mr_bytes enum_name;
    size_t count; /* Of fields or symbols. */
};

bool mr_proto_decode(const mr_schema *schema, mr_decoding *in, mr_value *out);
bool mr_proto_encode(const mr_schema *schema, const mr_value *value, mr_buf *out, mr_error *err);
