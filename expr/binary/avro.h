/* expr/binary/avro.h: a parsed Avro schema, as its decoder and encoder see it. */
#pragma once

#include "expr/binary/schema.h"

typedef enum {
    MR_AVRO_NULL,
    MR_AVRO_BOOLEAN,
    MR_AVRO_INT,
    MR_AVRO_LONG,
    MR_AVRO_FLOAT,
    MR_AVRO_DOUBLE,
    MR_AVRO_BYTES,
    MR_AVRO_STRING,
    MR_AVRO_FIXED,
    MR_AVRO_ENUM,
    MR_AVRO_ARRAY,
    MR_AVRO_MAP,
    MR_AVRO_RECORD,
    MR_AVRO_UNION,
} mr_avro_kind;

typedef struct mr_avro_node mr_avro_node;
struct mr_avro_node {
    mr_avro_kind kind;
    const mr_type *type;
    const mr_avro_node **items; /* Fields, branches, or the one element. */
    const mr_bytes *symbols;
    size_t count;     /* Of those; or a fixed's bytes. */
    int64_t factor;   /* A long times this is its value: 1000 for milliseconds. */
    int null_branch;  /* Or -1. */
    bool has_members; /* A union that Spark shows as a struct, with a field for each branch but null. */
    const mr_fit_guide *guides;
    uint32_t depth;
    size_t weight;
};

bool mr_avro_decode(const mr_schema *schema, mr_decoding *in, mr_value *out);
bool mr_avro_encode(const mr_schema *schema, const mr_value *value, mr_buf *out, mr_error *err);
