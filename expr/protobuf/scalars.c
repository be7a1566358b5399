/* The wire type of each of Protobuf's kinds of field, and Spark's type for it. */
#include "expr/protobuf/protobuf.h"

static const mr_type unsigned_bigint = { .kind = MR_DECIMAL, .precision = 20 };

static const struct {
    const mr_type *type;
    mr_proto_wire wire;
    const mr_type *upcast;
} kinds[] = {
    [MR_PROTO_DOUBLE] = { &mr_type_double, MR_PROTO_FIXED64 },
    [MR_PROTO_FLOAT] = { &mr_type_float, MR_PROTO_FIXED32 },
    [MR_PROTO_INT64] = { &mr_type_bigint, MR_PROTO_VARINT },
    [MR_PROTO_UINT64] = { &mr_type_bigint, MR_PROTO_VARINT, &unsigned_bigint },
    [MR_PROTO_INT32] = { &mr_type_int, MR_PROTO_VARINT },
    [MR_PROTO_UFIXED64] = { &mr_type_bigint, MR_PROTO_FIXED64, &unsigned_bigint },
    [MR_PROTO_UFIXED32] = { &mr_type_int, MR_PROTO_FIXED32, &mr_type_bigint },
    [MR_PROTO_BOOL] = { &mr_type_boolean, MR_PROTO_VARINT },
    [MR_PROTO_STRING] = { &mr_type_string, MR_PROTO_SIZED },
    [MR_PROTO_OLD_GROUP] = { &mr_type_binary, MR_PROTO_GROUP },
    [MR_PROTO_MESSAGE] = { &mr_type_binary, MR_PROTO_SIZED },
    [MR_PROTO_BYTES] = { &mr_type_binary, MR_PROTO_SIZED },
    [MR_PROTO_UINT32] = { &mr_type_int, MR_PROTO_VARINT, &mr_type_bigint },
    [MR_PROTO_ENUM] = { &mr_type_int, MR_PROTO_VARINT },
    [MR_PROTO_SFIXED32] = { &mr_type_int, MR_PROTO_FIXED32 },
    [MR_PROTO_SFIXED64] = { &mr_type_bigint, MR_PROTO_FIXED64 },
    [MR_PROTO_SINT32] = { &mr_type_int, MR_PROTO_VARINT },
    [MR_PROTO_SINT64] = { &mr_type_bigint, MR_PROTO_VARINT },
};

mr_proto_wire mr_proto_wire_of(mr_proto_kind kind)
{
    return kinds[kind].wire;
}

const mr_type *mr_proto_scalar_type(mr_proto_kind kind, const mr_schema_options *options)
{
    if (kind == MR_PROTO_ENUM && !options->enums_as_ints)
        return &mr_type_string;
    return options->upcast_unsigned && kinds[kind].upcast ? kinds[kind].upcast : kinds[kind].type;
}
