/* expr/types/type.h: Spark's data types. A type never changes once made, and any value of any type may be null. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef enum {
    MR_VOID, /* Of the literal NULL. */
    MR_BOOLEAN,
    MR_TINYINT,
    MR_SMALLINT,
    MR_INT,
    MR_BIGINT,
    MR_FLOAT,
    MR_DOUBLE,
    MR_DECIMAL,
    MR_STRING,
    MR_BINARY,
    MR_DATE,
    MR_TIMESTAMP,
    MR_TIMESTAMP_NTZ,
    MR_TIME,       /* A time of day. */
    MR_YEAR_MONTH, /* INTERVAL YEAR TO MONTH and its parts. */
    MR_DAY_TIME,   /* INTERVAL DAY TO SECOND and its parts. */
    MR_CALENDAR,   /* INTERVAL, as make_interval gives. */
    MR_VARIANT,
    MR_ARRAY,
    MR_MAP,
    MR_STRUCT,
} mr_kind;

typedef enum { MR_YEAR, MR_MONTH, MR_DAY, MR_HOUR, MR_MINUTE, MR_SECOND } mr_interval_unit;

enum { MR_DECIMAL_DIGITS = 38, MR_TIME_DIGITS = 6, MR_TYPE_DEPTH_MAX = 100 };

typedef struct mr_type mr_type;

typedef struct {
    const char *name;
    const mr_type *type;
} mr_field;

struct mr_type {
    mr_kind kind;
    uint8_t precision, scale;               /* DECIMAL. The precision of a TIME is its digits after the point. */
    mr_interval_unit first_unit, last_unit; /* YEAR_MONTH and DAY_TIME. */
    const mr_type *key;                     /* MAP. */
    const mr_type *element;                 /* ARRAY, and a MAP's values. */
    const mr_field *fields;                 /* STRUCT, which also describes a row. */
    uint32_t field_count;
};

extern const mr_type mr_type_void, mr_type_boolean, mr_type_tinyint, mr_type_smallint, mr_type_int, mr_type_bigint,
    mr_type_float, mr_type_double, mr_type_string, mr_type_binary, mr_type_date, mr_type_timestamp,
    mr_type_timestamp_ntz, mr_type_time, mr_type_year_month, mr_type_day_time, mr_type_calendar, mr_type_variant;
extern const mr_type mr_type_window; /* struct<start:timestamp,end:timestamp> */

const mr_type *mr_type_decimal(mr_arena *arena, int precision, int scale);
const mr_type *mr_type_time_of(mr_arena *arena, int precision);
const mr_type *mr_type_interval(mr_arena *arena, mr_interval_unit first, mr_interval_unit last);
const mr_type *mr_type_array(mr_arena *arena, const mr_type *element);
const mr_type *mr_type_map(mr_arena *arena, const mr_type *key, const mr_type *value);
const mr_type *mr_type_struct(mr_arena *arena, const mr_field *fields, uint32_t count); /* Copies the array. */

bool mr_type_equal(const mr_type *a, const mr_type *b);         /* Field names count, in any letter case. */
bool mr_type_same_shape(const mr_type *a, const mr_type *b);    /* Field names do not count. */
bool mr_type_is_orderable(const mr_type *type);                 /* No map, variant or calendar interval inside. */
bool mr_type_holds(const mr_type *type, mr_kind kind);          /* It is of that kind, or has one inside. */
int mr_type_field_index(const mr_type *type, const char *name); /* The first in any letter case, or -1. */

const char *mr_type_name(mr_arena *arena, const mr_type *type); /* As typeof: decimal(10,2), array<int>. */
const char *mr_type_sql(mr_arena *arena, const mr_type *type);  /* As messages: DECIMAL(10,2), ARRAY<INT>. */
const char *mr_type_ddl(mr_arena *arena, const mr_type *type);  /* With quoted names, to be parsed again. */

static inline bool mr_type_is_integer(const mr_type *type)
{
    return type->kind >= MR_TINYINT && type->kind <= MR_BIGINT;
}

static inline bool mr_type_is_number(const mr_type *type)
{
    return type->kind >= MR_TINYINT && type->kind <= MR_DECIMAL;
}

static inline bool mr_type_is_real(const mr_type *type)
{
    return type->kind == MR_FLOAT || type->kind == MR_DOUBLE;
}

static inline bool mr_type_is_datetime(const mr_type *type)
{
    return type->kind >= MR_DATE && type->kind <= MR_TIMESTAMP_NTZ;
}

/* Year-month or day-time: the intervals that have units and an order. */
static inline bool mr_type_is_ansi_interval(const mr_type *type)
{
    return type->kind == MR_YEAR_MONTH || type->kind == MR_DAY_TIME;
}

static inline bool mr_type_is_nested(const mr_type *type)
{
    return type->kind >= MR_ARRAY;
}

/* The low bits of a number as an integer type, with their sign. It fits if that changes nothing. */
static inline int64_t mr_type_wrap(const mr_type *integer_type, int64_t number)
{
    int unused_bits = 64 - (8 << (integer_type->kind - MR_TINYINT));
    return (int64_t)((uint64_t)number << unused_bits) >> unused_bits;
}

/* The type of item `index` in a value of a nested type: an element, a field, or a map's keys and values in turn. */
static inline const mr_type *mr_type_item(const mr_type *type, size_t index)
{
    if (type->kind == MR_STRUCT)
        return type->fields[index].type;
    return type->kind == MR_MAP && index % 2 == 0 ? type->key : type->element;
}
