/* The first pass. It marks the nodes that are streams, and moves WHERE into the inner joins under it, so that
 * `FROM a, b WHERE a.k = b.k` finds its matches by key like `a JOIN b ON a.k = b.k`. Filters move nowhere else: one
 * that passed a watermark or a DISTINCT ON would change the answer. */
#include "sql/planner/planning.h"

static bool add_conjunct(mr_planner *planner, mr_expr **condition, mr_expr *conjunct)
{
    *condition = *condition ? MR_BIND(planner->binder, "and", conjunct->where, *condition, conjunct) : conjunct;
    return *condition != NULL;
}

/* The lowest inner join that has all the columns of the conjunct, which is rewritten for it. Or NULL. */
static mr_node *find_home(mr_planner *planner, mr_node *node, mr_expr **conjunct)
{
    if (node->kind != MR_NODE_JOIN)
        return NULL;
    mr_join_kind kind = node->join.kind;
    uint32_t left_count = node->inputs[0]->schema->field_count;
    unsigned sides = mr_plan_sides_read(*conjunct, left_count);
    mr_node *home = NULL;
    if (sides == MR_READS_LEFT && kind != MR_JOIN_RIGHT && kind != MR_JOIN_FULL) {
        home = find_home(planner, node->inputs[0], conjunct);
    } else if (sides == MR_READS_RIGHT && (kind == MR_JOIN_INNER || kind == MR_JOIN_RIGHT)) {
        mr_expr *moved = mr_plan_move_columns(planner, *conjunct, -(int64_t)left_count);
        home = find_home(planner, node->inputs[1], &moved);
        *conjunct = home ? moved : *conjunct;
    }
    return home || kind != MR_JOIN_INNER ? home : node;
}

/* Leaves in *condition what has no home in `join`: NULL if that is nothing. */
static bool move_conjuncts(mr_planner *planner, mr_expr **condition, mr_node *join)
{
    mr_conjuncts conjuncts = { 0 };
    if (!mr_plan_split(planner, *condition, &conjuncts))
        return false;
    *condition = NULL;
    for (uint32_t i = 0; i < conjuncts.count; i++) {
        mr_expr *conjunct = conjuncts.exprs[i];
        mr_node *home = mr_expr_is_volatile(conjunct) ? NULL : find_home(planner, join, &conjunct);
        if (!add_conjunct(planner, home ? &home->join.condition : condition, conjunct))
            return false;
    }
    return true;
}

bool mr_plan_prepare(mr_planner *planner, mr_node **link)
{
    mr_node *node = *link;
    node->streaming = node->kind == MR_NODE_SCAN && node->scan->streaming;
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!mr_plan_prepare(planner, &node->inputs[i]))
            return false;
        node->streaming |= node->inputs[i]->streaming;
    }
    bool is_idle = node->kind == MR_NODE_WATERMARK && !node->streaming;
    if (node->kind == MR_NODE_FILTER && node->inputs[0]->kind == MR_NODE_JOIN) {
        if (!move_conjuncts(planner, &node->filter, node->inputs[0]))
            return false;
        is_idle = !node->filter;
    }
    if (is_idle)
        *link = node->inputs[0];
    return true;
}
