/* expr/aggregates/window_functions.h: row_number, rank, lag and the other functions that need OVER. */
#pragma once

#include "expr/aggregates/accumulator.h"

typedef enum {
    MR_WINDOW_FN_NONE, /* An aggregate. */
    MR_WINDOW_FN_ROW_NUMBER,
    MR_WINDOW_FN_RANK,
    MR_WINDOW_FN_DENSE_RANK,
    MR_WINDOW_FN_PERCENT_RANK,
    MR_WINDOW_FN_CUME_DIST,
    MR_WINDOW_FN_NTILE,
    MR_WINDOW_FN_SHIFT, /* lag and lead. With IGNORE NULLS, their accumulator runs over all rows on that side. */
    MR_WINDOW_FN_NTH,   /* nth_value, whose accumulator runs over its frame as an aggregate's does. */
} mr_window_fn;

mr_window_fn mr_window_fn_of(const mr_expr *call);

/* For lag and lead, how many rows ahead: negative is back. For ntile and nth_value, their n. */
int64_t mr_window_fn_amount(const mr_expr *call);

/* Which of `tiles` nearly equal parts holds row `index` of `rows`, from 1. The larger parts come first. */
int64_t mr_ntile(int64_t index, int64_t rows, int64_t tiles);
