/* rt/checkpoint/generations.h: the layouts of an operator's stored rows, as rt/ops/aggregate/history.h has them, for
 * the files of this folder. An aggregate has them, and so have the LAST_ROW and the CHANGES that store its columns. */
#pragma once

#include "rt/checkpoint/metadata.h"
#include "rt/ops/aggregate/history.h"

#define MR_CALLS_OWNER "calls:%s"

/* Empty if there is none, or a type cannot be read. */
mr_call_history mr_generations_load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena);
void mr_generations_save(mr_metadata *metadata, const char *operator_id, const mr_call_history *history);

/* Each adds a generation. The first is for an aggregate with these calls, which may be fewer than its own. */
void mr_generations_add_calls(mr_call_history *history, const mr_node *node, const mr_aggregate_call *calls,
                              const uint32_t *numbers, uint32_t count, mr_arena *arena);
void mr_generations_add_columns(mr_call_history *history, const mr_node *node, mr_arena *arena);

bool mr_generations_can_save(const mr_call_history *history, mr_arena *arena); /* The latest could be read back. */
