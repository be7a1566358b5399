/* expr/avro/avro.h: a parsed Avro schema. A record may hold itself, so the nodes can form cycles. */
#pragma once

#include "expr/binary/names.h"
#include "expr/binary/schema.h"
#include "expr/json/json.h"
#include "expr/json/logical.h"

enum { MR_AVRO_BRANCHES_MAX = 1000 };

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

typedef struct {
    const char *name;
    const mr_json *otherwise; /* Its default, or NULL. */
} mr_avro_field;

typedef struct mr_avro_node mr_avro_node;
struct mr_avro_node {
    mr_avro_kind kind;
    const char *name, *short_name;    /* With and without the namespace. A type with no name has its kind's. */
    const mr_type *type, *plain_type; /* A scalar's, with and without its logical type. NULL for the other kinds. */
    int64_t unit_ns;                  /* A timestamp's. */
    mr_logical_type connect_type;     /* What Kafka Connect's "connect.name" says of it. */
    mr_avro_node **items;             /* The types of its fields, its branches, or the one element. */
    size_t count;                     /* Of those, of its symbols, or of a fixed's bytes. */
    int null_branch;                  /* Or -1. */
    mr_avro_field *fields;
    mr_bytes *symbols;
    const char *default_symbol;
    mr_name_index names; /* Of fields or symbols. */
    mr_name_index field_aliases, aliases, short_aliases;
};

/* A type that is not a union is treated as a union with one branch. */
static inline size_t mr_avro_branch_count(const mr_avro_node *node)
{
    return node->kind == MR_AVRO_UNION ? node->count : 1;
}

static inline const mr_avro_node *mr_avro_branch(const mr_avro_node *node, size_t index)
{
    return node->kind == MR_AVRO_UNION ? node->items[index] : node;
}

/* A union's members are its branches but null. Spark shows them as a struct's fields: member0, member1 and so on. */
static inline size_t mr_avro_member_count(const mr_avro_node *node)
{
    return mr_avro_branch_count(node) - (node->null_branch >= 0 || node->kind == MR_AVRO_NULL);
}

static inline size_t mr_avro_branch_of_member(const mr_avro_node *node, size_t member)
{
    return member + (node->null_branch >= 0 && member >= (size_t)node->null_branch);
}

/* types.c */
const mr_type *mr_avro_type(const mr_schema *schema, mr_arena *arena, mr_error *err);
int64_t mr_avro_member_number(const char *name); /* The N of memberN, or -1. */
/* The branch that a struct's field stands for, by its number or by the name of its type. Or -1. */
int mr_avro_branch_named(const mr_avro_node *node, const char *name, const mr_schema_options *options);
/* Whether a column has a field for each of a union's members, and is not a record's own fields. */
bool mr_avro_shows_members(const mr_avro_node *node, const mr_type *column, const mr_schema_options *options);
const char *mr_avro_describe(const mr_avro_node *node, mr_arena *arena); /* For messages. */

/* defaults.c: a field's default in Avro's binary encoding. False if it has none that is valid. */
bool mr_avro_encode_default(const mr_avro_node *record, size_t field, mr_arena *arena, mr_bytes *out);

/* resolve.c and encode.c */
bool mr_avro_plan_reading(const mr_resolution *resolution, mr_arena *arena, mr_translation *out, mr_error *err);
bool mr_avro_plan_writing(const mr_schema *schema, const mr_type *type, mr_arena *arena, mr_translation *out,
                          mr_error *err);
