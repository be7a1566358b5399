/* expr/time/interval.h: intervals as text. The parsers return NULL, or else Spark's class for the error. */
#pragma once

#include "expr/time/time.h"

/* "1 day 2 hours", to a CALENDAR value. `units` gains the bit of each mr_interval_unit that is named. */
const char *mr_interval_parse_units(mr_bytes text, mr_value *out, unsigned *units);

/* "-1 02:03" for the units from `first` to `last`, to months or microseconds. */
const char *mr_interval_parse_range(mr_bytes text, bool negate, mr_interval_unit first, mr_interval_unit last,
                                    int64_t *out);

/* As a cast reads a YEAR_MONTH or DAY_TIME interval: the text above, or a whole literal of that type. */
const char *mr_interval_parse_as(mr_bytes text, const mr_type *type, int64_t *out);

void mr_interval_format(mr_buf *out, const mr_type *type, const mr_value *value);
