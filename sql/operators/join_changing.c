/* Picks the cheapest join that is right when what follows takes changes:
 *
 *     a stream and a table with a primary key     the table is a lookup table, unless its unmatched rows are wanted
 *     two streams                                 a join that appends, unless a row's lack of a match may yet end
 *     anything else                               a changing join: rt/ops/changing/join.c */
#include "sql/operators/join.h"
#include "sql/planner/changing.h"
#include "sql/planner/ttl.h"

void mr_join_keep_as_lookup(mr_node *side)
{
    if (!mr_plan_is_lookup_table(side))
        return;
    side->streaming = false;
    if (side->input_count)
        mr_join_keep_as_lookup(side->inputs[0]);
}

static bool add_conjunct(mr_planner *planner, mr_expr **condition, mr_expr *conjunct)
{
    *condition = *condition ? MR_BIND(planner->binder, "and", conjunct->where, *condition, conjunct) : conjunct;
    return *condition != NULL;
}

/* An inner join leaves all but its keys and its sides' filters to a FILTER after it. A failure there rejects an update
 * whole, and rand() and users' functions are remembered: rt/changes/change.h. */
static bool plan_inner(mr_planner *planner, mr_node *node, mr_expr **later)
{
    mr_conjuncts conjuncts = { 0 };
    if (node->join.condition && !mr_plan_split(planner, node->join.condition, &conjuncts))
        return false;
    mr_expr *kept = NULL;
    for (uint32_t i = 0; i < conjuncts.count; i++) {
        node->join.condition = conjuncts.exprs[i];
        const mr_join_plan *alone = mr_join_take_apart(planner, node);
        bool is_later = !alone || alone->residual.count ||
                        mr_expr_calls_any(conjuncts.exprs[i], MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS);
        if (!add_conjunct(planner, is_later ? later : &kept, conjuncts.exprs[i]))
            return false;
    }
    node->join.condition = kept;
    return true;
}

static bool check_single(mr_planner *planner, mr_node *node, const mr_join_plan *join)
{
    if (mr_plan_uniqueness(planner, node->inputs[1], join->sides[1].keys, join->key_count) != MR_NOT_UNIQUE)
        return true;
    mr_plan_refuse(planner, node, NULL, "cannot use a changing subquery as a value unless it has at most one row");
    return mr_error_hint(planner->binder->error, "Aggregate it, as with max(), or compare all of its primary key.");
}

static bool reads_table(const mr_node *node, const mr_table *table)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (reads_table(node->inputs[i], table))
            return true;
    return node->kind == MR_NODE_SCAN && node->scan->table == table;
}

static bool share_a_table(const mr_node *one, const mr_node *other)
{
    for (uint32_t i = 0; i < one->input_count; i++)
        if (share_a_table(one->inputs[i], other))
            return true;
    return one->kind == MR_NODE_SCAN && reads_table(other, one->scan->table);
}

static bool plan_changing(mr_planner *planner, mr_node *node, bool has_stream, mr_flow *out)
{
    mr_expr *later = NULL, *operands[2];
    mr_join_plan *join = node->join.kind != MR_JOIN_INNER || plan_inner(planner, node, &later)
                             ? mr_join_take_apart(planner, node)
                             : NULL;
    if (!join || (node->join.kind == MR_JOIN_SINGLE && !check_single(planner, node, join)))
        return false;
    node->join.plan = join;
    node->lag_us = 0;
    node->waits_for_ties = false;
    if (node->join.mark && mr_expr_is_call(node->join.mark, "=") &&
        mr_join_split_comparison(planner, node->join.mark, join->sides[0].column_count, operands)) {
        join->sides[0].order = operands[0];
        join->sides[1].order = operands[1];
    }
    node->bound = has_stream ? NULL : "the rows of its inputs";
    if (has_stream && join->key_count && mr_plan_ttl(planner, node))
        node->bound = mr_arena_format(planner->arena, "of a stream's rows, %s", node->bound);
    else if (has_stream)
        mr_plan_warn_unbounded(planner, node, "every row of a stream in this join",
                               "A row of the other side may always still change. Aggregate the stream first, or read "
                               "it with recent(TABLE(name), INTERVAL 1 HOUR).");
    mr_plan_gives_changes(planner, node, out);
    if (!mr_plan_check_repeatable(planner, node))
        return false;
    if (later) {
        mr_plan_put_under(planner, node, MR_NODE_FILTER);
        node->filter = later;
    }
    return true;
}

bool mr_join_plan_for_changes(mr_planner *planner, mr_node *node, mr_join_plan *join, mr_flow *out)
{
    const mr_downstream downstream = { .accumulates = true, .takes_changes = true };
    uint32_t second = !mr_plan_is_lookup_table(node->inputs[0]), first = 1 - second;
    mr_flow inputs[2];
    if (!mr_plan_flow(planner, node->inputs[first], downstream, &inputs[first]))
        return false;
    if (inputs[first].rows != MR_ROWS_CHANGING && mr_plan_is_lookup_table(node->inputs[second]) &&
        mr_join_can_broadcast(node, second)) {
        mr_join_keep_as_lookup(node->inputs[second]);
        *out = inputs[first];
        mr_join_broadcast(planner, node, join, second, out);
        return true;
    }
    if (!mr_plan_flow(planner, node->inputs[second], downstream, &inputs[second]))
        return false;
    uint32_t stream_count = (inputs[0].rows != MR_ROWS_CHANGING) + (inputs[1].rows != MR_ROWS_CHANGING);
    if (stream_count == 2 && node->join.kind < MR_JOIN_SINGLE) {
        const mr_join_side *sides = join->sides;
        mr_time *pair = MR_ARENA_ARRAY(planner->arena, mr_time, sides[0].column_count + sides[1].column_count);
        if (!mr_plan_join_times(planner, node, join, inputs, pair))
            return false;
        if ((!sides[0].preserved || sides[0].expires) && (!sides[1].preserved || sides[1].expires))
            return mr_join_appends(planner, node, join, inputs, pair, out);
    }
    /* If the sides share no input, a record changes only one of them. sql/planner/join_dependencies.c decides whether
     * each change then stays in one piece. */
    bool changes_once =
        inputs[0].changes_once && inputs[1].changes_once && !share_a_table(node->inputs[0], node->inputs[1]);
    if (!plan_changing(planner, node, stream_count > 0, out))
        return false;
    out->changes_once = changes_once;
    return true;
}
