/* rt/limits.h: ends a streaming job once a LIMIT has ended each of its queries, as if its inputs had ended.
 * A job with hooks goes on until its owner stops it. So does the job of a test script, which may have more steps. */
#pragma once

#include "rt/checkpoint/metadata.h"
#include "rt/op.h"

bool mr_node_is_limit(const mr_node *node); /* A LIMIT over a stream. */

bool mr_node_ends_with_input(const mr_node *node); /* False if it may emit after its input ends, as by timers. */

/* How many rows a LIMIT takes in before it is reached. INT64_MAX for a node that has only an OFFSET. */
static inline int64_t mr_limit_rows(const mr_node *limit)
{
    return limit->sort.limit < 0 ? INT64_MAX : mr_add_saturating(limit->sort.limit, limit->sort.offset);
}

/* For the operator of a streaming LIMIT that has taken in its last row. Further calls do nothing. */
void mr_limit_note_reached(mr_ctx *ctx);

struct mr_job;

/* The manifest says which are reached, so that a restart need not wait for a row to find that out. */
void mr_limits_save(struct mr_metadata *metadata, const struct mr_job *job);
bool mr_limit_was_reached(const mr_node *limit, const mr_manifest *manifest, mr_arena *arena);
void mr_limits_restore(struct mr_job *job);
