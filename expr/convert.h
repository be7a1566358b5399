/* expr/convert.h: values to and from text, as Spark's casts have it. */
#pragma once

#include "expr/expr.h"

/* CAST(value AS STRING), for a value that is not null. */
void mr_value_format(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone);

/* The same with ANSI mode off, where a small decimal has an exponent: 1E-8. */
void mr_value_format_legacy(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone);

/* CAST(text AS type) in ANSI mode, for a type that is not nested. False if it is malformed or does not fit. */
MR_MUST_USE bool mr_value_parse(mr_bytes text, const mr_type *type, const mr_zone *zone, mr_value *out);

/* expr/text/blanks.c */
mr_bytes mr_trim_blanks(mr_bytes text); /* Spaces and control characters, from both ends, as casts do. */

/* expr/numbers/format.c */
void mr_format_integer(mr_buf *out, int64_t number);
void mr_format_double(mr_buf *out, double number); /* As Java: 1.0, 1.0E10, NaN. */
void mr_format_float(mr_buf *out, float number);
