/* A WITH query is expanded at each use. If it calls rand(), uuid() or a user's function, the copies of each operator
 * that makes such a call are given one mr_reuse, so that the first to meet a row computes it for the others. */
#include "sql/analyzer/analyzer.h"
#include "sql/operators/operator.h"
#include "sql/reuse.h"

static bool is_reusable_and_calls(const mr_node *node, uint32_t flags)
{
    return mr_operator_of(node)->reusable && mr_node_calls_any(node, flags);
}

typedef struct {
    bool draws;                     /* A reusable node draws random values. */
    const mr_node *draws_elsewhere; /* A node that draws random values but cannot be reused, or NULL. */
    bool calls_users_code;
    bool streams, reads_changing_table;
} contents;

static void survey(const mr_node *node, contents *found)
{
    found->draws |= is_reusable_and_calls(node, MR_FN_VOLATILE);
    if (!mr_operator_of(node)->reusable && mr_node_calls_any(node, MR_FN_VOLATILE))
        found->draws_elsewhere = node;
    found->calls_users_code |= is_reusable_and_calls(node, MR_FN_USERS);
    if (node->kind == MR_NODE_SCAN) {
        const mr_input *input = node->scan;
        found->streams |= input->streaming;
        found->reads_changing_table |= !input->streaming && (input->refresh_us || input->table->primary_key_count);
    }
    for (uint32_t i = 0; i < node->input_count; i++)
        survey(node->inputs[i], found);
}

static mr_node *under_fences(mr_node *node)
{
    while (node->is_fence)
        node = node->inputs[0];
    return node;
}

/* `first` and `other` are the same place in two expansions. */
static bool link_copies(mr_analyzer *analyzer, const mr_definition *view, mr_node *first, mr_node *other)
{
    first = under_fences(first);
    other = under_fences(other);
    if (is_reusable_and_calls(first, MR_FN_VOLATILE | MR_FN_USERS)) {
        /* Each use of a table that changes loads it by itself, and keeps it for as long as the pipeline runs. */
        contents below = { 0 };
        survey(first, &below);
        if (below.streams || !below.reads_changing_table) {
            mr_reuse_join(analyzer->binder.arena, view->name, &first->reuse, &other->reuse);
        } else if (is_reusable_and_calls(first, MR_FN_VOLATILE)) {
            mr_analyzer_fail(analyzer, first->where, "UNSUPPORTED_FEATURE",
                             "WITH query \"%s\" is used more than once, so it cannot draw random values for the rows "
                             "of a table that changes",
                             view->name);
            return mr_analyzer_hint(analyzer, "Draw them after the join, or use hash() of the table's key.");
        }
    }
    for (uint32_t i = 0; i < first->input_count; i++)
        if (!link_copies(analyzer, view, first->inputs[i], other->inputs[i]))
            return false;
    return true;
}

/* Turns the node into a fence over what it was. */
static bool add_fence(mr_analyzer *analyzer, mr_node *node)
{
    mr_node *fence = mr_add_node(analyzer, MR_NODE_PROJECT, &node, 1, node->schema, node->where);
    if (!fence)
        return false;
    mr_node *below = fence->inputs[0] = mr_arena_copy(analyzer->binder.arena, node, sizeof *node);
    fence->is_fence = true;
    fence->project.row_count = 1;
    fence->project.exprs = MR_ARENA_ARRAY(analyzer->binder.arena, mr_expr *, node->schema->field_count);
    for (uint32_t i = 0; i < node->schema->field_count; i++)
        fence->project.exprs[i] = mr_column_of(analyzer, below, i, node->where);
    *node = *fence;
    return true;
}

bool mr_reuse_with_query(mr_analyzer *analyzer, const mr_definition *view)
{
    mr_node **uses = view->uses->expansions;
    uint32_t count = view->uses->expansion_count;
    contents found = { 0 };
    if (count > 1)
        survey(uses[0], &found);
    if (found.draws_elsewhere) {
        mr_analyzer_fail(analyzer, found.draws_elsewhere->where, "UNSUPPORTED_FEATURE",
                         "WITH query \"%s\" is used more than once, so it can draw random values only in a select "
                         "list or a WHERE",
                         view->name);
        return mr_analyzer_hint(analyzer, "Select the value in a subquery first, and use that column here.");
    }
    if (!found.draws && !found.calls_users_code)
        return true;
    for (uint32_t i = 1; i < count; i++)
        if (!link_copies(analyzer, view, uses[0], uses[i]))
            return false;
    for (uint32_t i = 0; i < count; i++)
        if (!add_fence(analyzer, uses[i]))
            return false;
    return true;
}
