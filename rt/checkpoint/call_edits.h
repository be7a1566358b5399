/* rt/checkpoint/call_edits.h: what the three files behind rt/checkpoint/calls.h share. */
#pragma once

#include "rt/checkpoint/calls.h"
#include "rt/checkpoint/operator_ids.h"

/* A call of the checkpoint. */
typedef struct {
    uint32_t number;
    const char *text;
    int64_t values_hash;
    bool is_kept;
} mr_saved_call;

typedef struct {
    mr_saved_call *calls;
    uint32_t count;
    mr_call_history history; /* Empty if a type cannot be read. */
} mr_saved_calls;

/* One attempt to let a node take over a saved operator's state. */
typedef struct {
    const mr_node *node;
    const mr_saved_operator *old;
    mr_saved_calls saved;
    mr_edited_calls calls; /* The node's. A call that is not kept has the number UINT32_MAX until the end. */
} mr_call_edit;

/* What follows the prefix, or NULL. */
static inline const char *mr_text_after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static inline bool mr_calls_may_be_edited(const mr_node *node)
{
    return node->kind == MR_NODE_AGGREGATE && node->operator_id && node->aggregate.call_count;
}

/* Whether the node's state may have to follow the edit of an aggregate before or after it. */
static inline bool mr_node_follows_call_edits(const mr_node *node)
{
    return (node->kind == MR_NODE_LAST_ROW || node->kind == MR_NODE_CHANGES) && node->operator_id &&
           node->schema->field_count;
}

/* calls.c */
mr_saved_calls mr_calls_load(const mr_manifest *manifest, const char *operator_id, mr_arena *arena);
void mr_calls_write_entries(mr_metadata *metadata, const mr_node *node, const mr_edited_calls *calls, const char *salt);
void mr_calls_add_generation(mr_edited_calls *calls, const mr_node *node,
                             mr_arena *arena); /* For the node as it is now. */
int64_t mr_call_values_hash(const mr_node *node, const mr_aggregate_call *call, const char *salt, mr_arena *arena);

/* match_calls.c. The first fills in an edit from its node and saved operator. It returns false if the node would keep
 * none of that operator's calls. */
bool mr_call_edit_match(mr_call_edit *self, const mr_manifest *manifest, mr_arena *arena);
bool mr_call_edit_adds(const mr_call_edit *self, uint32_t call);
bool mr_call_edit_keeps_filters(const mr_call_edit *self, const mr_manifest *manifest);
