/* expr/json/json.h: JSON to and from values, compiled against a type. The `json` format, from_json and to_json all run
 * on these. A decoder or encoder lives in the plan's arena, is read-only, and may be used by all workers at once. */
#pragma once

#include "expr/expr.h"

#define MR_MALFORMED_RECORD "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION"

enum { MR_UNIT_NANOSECONDS = -1 }; /* For timestamp_unit_us. */

/* What may be read beyond standard JSON. */
enum {
    MR_JSON_ALLOW_SINGLE_QUOTES = 1 << 0,
    MR_JSON_ALLOW_NON_NUMERIC = 1 << 1, /* NaN and Infinity. */
    MR_JSON_ALLOW_COMMENTS = 1 << 2,
    MR_JSON_ALLOW_BARE_NAMES = 1 << 3,
    MR_JSON_ALLOW_LEADING_ZEROS = 1 << 4,
    MR_JSON_ALLOW_ANY_ESCAPE = 1 << 5,
    MR_JSON_ALLOW_CONTROL_CHARACTERS = 1 << 6,
};

/* Lets a table warn once that its timestamps seem to be in a unit other than its timestampUnit. */
typedef struct {
    const char *table;
    _Atomic bool is_given;
} mr_unit_warning;

typedef struct {
    /* As a table's `format`: what does not fit is an error; quoted numbers and names in another letter case are read.
     * Otherwise as from_json, with Spark's silent nulls. */
    bool strict;
    bool write_nulls;              /* Spark's ignoreNullFields = false. */
    int64_t timestamp_unit_us;     /* What a number in a timestamp counts. 0 if not said, and then seconds. */
    mr_unit_warning *unit_warning; /* Or NULL. */
    bool base64_decimals;          /* A string in a DECIMAL is Kafka Connect's Base64, with the column's scale. */
    const mr_zone *zone;           /* NULL means UTC. */
    const struct mr_time_pattern *date_pattern, *timestamp_pattern, *timestamp_ntz_pattern; /* NULL: Spark's. */
    uint32_t allow, forbid;     /* Changes to the default, which is NaN and, unless strict, single quotes. */
    bool fail_fast;             /* When not strict: bad text is an error all the same. */
    const char *corrupt_column; /* When not strict: the STRING field that gets bad text. */
} mr_json_options;

typedef struct mr_json_decoder mr_json_decoder;
typedef struct mr_json_encoder mr_json_encoder;

const mr_json_decoder *mr_json_decoder_create(mr_arena *arena, const mr_type *type, const mr_json_options *options);

/* The result borrows from the text and the arena. Failure is a RECORD error that names the field. */
MR_MUST_USE bool mr_json_decode(const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena, mr_value *out,
                                mr_error *err);

/* The same, for a strict decoder of a struct. It also tells whether the object may only be wrapped around the row: it
 * has a member "schema", "payload", "before" or "after" that the struct lacks. */
MR_MUST_USE bool mr_json_decode_row(const mr_json_decoder *decoder, mr_bytes text, mr_arena *arena, mr_value *out,
                                    bool *may_be_wrapper, mr_error *err);

const mr_json_encoder *mr_json_encoder_create(mr_arena *arena, const mr_type *type, const mr_json_options *options);
void mr_json_encode(const mr_json_encoder *encoder, const mr_value *value, mr_buf *out); /* Rows go as MR_LIST. */

void mr_json_write_string(mr_buf *out, mr_bytes text);            /* Quoted and escaped. */
void mr_json_write_real(mr_buf *out, double number, bool single); /* NaN and the infinities are quoted. */
void mr_json_write_type(mr_buf *out, const mr_type *type);        /* As Spark's DataType.json(). */

/* Any JSON, as a tree in an arena: for options, manifests and test scripts. */
typedef enum {
    MR_JSON_NULL,
    MR_JSON_BOOLEAN,
    MR_JSON_NUMBER,
    MR_JSON_STRING,
    MR_JSON_ARRAY,
    MR_JSON_OBJECT,
} mr_json_kind;

typedef struct mr_json mr_json;
struct mr_json {
    mr_json_kind kind;
    mr_bytes name; /* In its parent object. Unescaped, and followed by a terminator. */
    mr_bytes text; /* A string unescaped, a number or boolean as written. Followed by a terminator. */
    mr_bytes raw;  /* The whole value as written, borrowed from the input. */
    const mr_json *items;
    size_t count;
};

const mr_json *mr_json_parse(mr_arena *arena, mr_bytes text, mr_error *err);
const mr_json *mr_json_member(const mr_json *object, const char *name); /* NULL if absent, or not an object. */
