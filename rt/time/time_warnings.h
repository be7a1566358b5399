/* rt/time/time_warnings.h: warnings about rows that are dropped, or counted only in part, because of their event time.
 * Any worker may call these functions. */
#pragma once

#include "rt/op.h"

/* Warns of an operator's first late row, and then of each that needs twice the delay of the last that was named. */
void mr_warn_of_late_row(const mr_node *node, int64_t time_us, mr_ctx *ctx);

/* Stops the pipeline: a row came out of order and changed a result that an OVER has already given to an operator which
 * cannot take it back. */
_Noreturn void mr_stop_for_stale_results(const mr_node *node, mr_ctx *ctx);

/* Warns once for each operator. */
void mr_warn_of_null_time(const mr_node *node, const mr_expr *time, mr_ctx *ctx);
