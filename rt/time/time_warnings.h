/* rt/time/time_warnings.h: warnings of rows that their event time keeps from counting in full. Any worker may call. */
#pragma once

#include "rt/op.h"

/* Warns of an operator's first late row, and then of each that needs twice the delay of the last that was named. */
void mr_warn_of_late_row(const mr_node *node, int64_t time_us, mr_ctx *ctx);

/* For a row out of order that changes what an OVER has given to an operator that cannot take it back. */
_Noreturn void mr_stop_for_stale_results(const mr_node *node, mr_ctx *ctx);

/* Warns once for each operator. */
void mr_warn_of_null_time(const mr_node *node, const mr_expr *time, mr_ctx *ctx);
