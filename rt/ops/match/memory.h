/* rt/ops/match/memory.h: what DEFINE remembers of the rows that a thread has taken. It keeps no more than a later row
 * can need, so that threads with different pasts often become equal. */
#pragma once

#include "rt/ops/match/match.h"

void mr_match_memory_init(mr_match *match); /* Lays out match->memory for match->defined. */

/* Empty bytes open an empty memory. */
mr_value *mr_match_memory_open(const mr_match *match, mr_ctx *ctx, mr_bytes packed);

/* Both are false after an error. The first takes in a wide row, and the second fills in that row's summaries. */
MR_MUST_USE bool mr_match_remember(const mr_match *match, mr_ctx *ctx, mr_value *memory, uint32_t variable,
                                   const mr_value *row);
MR_MUST_USE bool mr_match_recall(const mr_match *match, mr_ctx *ctx, mr_value *memory, mr_value *row);
