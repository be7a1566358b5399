/* The first pass. It marks the nodes that are streams, and moves WHERE into the inner joins under it, so that
 * `FROM a, b WHERE a.k = b.k` finds its matches by key like `a JOIN b ON a.k = b.k`; and before an outer join, if it is
 * of the side that is kept, so that it guards the ON. Filters move nowhere else: one that passed a watermark or a
 * DISTINCT ON would change the answer. */
#include "sql/planner/planning.h"

static bool add_conjunct(mr_planner *planner, mr_expr **condition, mr_expr *conjunct)
{
    *condition = *condition ? MR_BIND(planner->binder, "and", conjunct->where, *condition, conjunct) : conjunct;
    return *condition != NULL;
}

static mr_expr **filter_before(mr_planner *planner, mr_node **input)
{
    if ((*input)->kind != MR_NODE_FILTER)
        *input = mr_plan_node(planner, MR_NODE_FILTER, *input, (*input)->schema);
    return &(*input)->filter;
}

/* The lowest condition that can take the conjunct, which is rewritten for it. Or NULL. */
static mr_expr **find_home(mr_planner *planner, mr_node *node, mr_expr **conjunct)
{
    if (node->kind != MR_NODE_JOIN)
        return NULL;
    mr_join_kind kind = node->join.kind;
    uint32_t left_count = node->inputs[0]->schema->field_count;
    unsigned sides = mr_plan_sides_read(*conjunct, left_count);
    mr_expr **home = NULL;
    if (sides == MR_READS_LEFT && kind != MR_JOIN_RIGHT && kind != MR_JOIN_FULL) {
        home = find_home(planner, node->inputs[0], conjunct);
        home = !home && kind == MR_JOIN_LEFT ? filter_before(planner, &node->inputs[0]) : home;
    } else if (sides == MR_READS_RIGHT && (kind == MR_JOIN_INNER || kind == MR_JOIN_RIGHT)) {
        mr_expr *moved = mr_plan_move_columns(planner, *conjunct, -(int64_t)left_count);
        home = find_home(planner, node->inputs[1], &moved);
        home = !home && kind == MR_JOIN_RIGHT ? filter_before(planner, &node->inputs[1]) : home;
        *conjunct = home ? moved : *conjunct;
    }
    return home || kind != MR_JOIN_INNER ? home : &node->join.condition;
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
        mr_expr **home = mr_expr_is_volatile(conjunct) ? NULL : find_home(planner, join, &conjunct);
        if (!add_conjunct(planner, home ? home : condition, conjunct))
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
