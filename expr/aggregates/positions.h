/* expr/aggregates/positions.h: the functions that need OVER, whose result follows from a row's place in its
 * partition. */
#pragma once

#include "expr/aggregates/accumulator.h"

typedef enum {
    MR_POSITION_NONE, /* An aggregate. */
    MR_POSITION_ROW_NUMBER,
    MR_POSITION_RANK,
    MR_POSITION_DENSE_RANK,
    MR_POSITION_PERCENT_RANK,
    MR_POSITION_CUME_DIST,
    MR_POSITION_NTILE,
    MR_POSITION_SHIFT, /* lag and lead. With IGNORE NULLS, their accumulator runs over all rows on that side. */
    MR_POSITION_NTH,   /* nth_value, whose accumulator runs over its frame as an aggregate's does. */
} mr_position_kind;

mr_position_kind mr_position_of(const mr_expr *call);

/* For lag and lead, how many rows ahead: negative is back. For ntile and nth_value, their n. */
int64_t mr_position_amount(const mr_expr *call);

/* Which of `tiles` nearly equal parts holds row `index` of `rows`, from 1. The larger parts come first. */
int64_t mr_position_tile(int64_t index, int64_t rows, int64_t tiles);
