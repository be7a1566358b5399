/* expr/json/scalar.h: what JSON and CSV have in common: their options for times, and single values as text. */
#pragma once

#include "expr/json/json.h"

#define MR_YEAR_10000_US INT64_C(253402300800000000) /* No table reads a count since 1970 that is so late. */

/* Where options come from: a table's OPTIONS, or a function's map. */
typedef struct {
    const char *(*get)(const void *owner, const char *name, mr_span *where); /* In any letter case; or NULL. */
    const void *owner;
    mr_arena *arena;
    const mr_session *session;
    bool reading; /* Otherwise they are for writing. */
} mr_option_source;

MR_MUST_USE bool mr_option_source_flag(const mr_option_source *source, const char *name, bool *flag, mr_error *err);

/* Reads the zone, the patterns and timestampUnit; the second reads JSON's own options too. Errors are USAGE faults. */
MR_MUST_USE bool mr_scalar_options_read(const mr_option_source *source, mr_json_options *options, mr_error *err);
MR_MUST_USE bool mr_json_options_read(const mr_option_source *source, mr_json_options *options, mr_error *err);

/* As a table reads text into a type that is not nested: what was plainly meant, and nothing that needs a guess. */
MR_MUST_USE bool mr_scalar_read_strictly(const mr_json_options *options, const mr_type *type, mr_bytes text,
                                         mr_arena *arena, mr_value *out);
/* The same for what JSON has as a number, and not as a string, in either kind of timestamp. */
MR_MUST_USE bool mr_scalar_read_timestamp_number(const mr_json_options *options, const mr_type *type, mr_bytes text,
                                                 mr_value *out);
/* A hint for text that those two refuse, or NULL. */
const char *mr_scalar_hint(const mr_json_options *options, const mr_type *type, mr_bytes text);

/* As from_json and from_csv read a date, a time or an interval; and a decimal, whose commas they ignore. */
MR_MUST_USE bool mr_scalar_read_time(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_value *out);
MR_MUST_USE bool mr_scalar_read_grouped(const mr_type *type, mr_bytes text, mr_arena *arena, mr_value *out);

void mr_scalar_write_time(const mr_json_options *options, const mr_type *type, const mr_value *value, mr_buf *out);

static inline bool mr_integer_fits(int64_t number, const mr_type *type)
{
    int64_t limit = type->kind == MR_INT ? INT32_MAX : type->kind == MR_SMALLINT ? INT16_MAX : INT8_MAX;
    return type->kind == MR_BIGINT || (number <= limit && number >= -limit - 1);
}
