/* Builds a join's mr_join_plan, for join.c and join_changing.c: takes its condition apart, and finishes it as a
 * TABLE_JOIN or as a keyed join that only appends. */
#include "sql/operators/join.h"
#include "sql/operators/operator.h"
#include "sql/planner/ttl.h"

const char *const mr_join_kind_names[] = {
    [MR_JOIN_INNER] = "an inner join",      [MR_JOIN_LEFT] = "a left join",
    [MR_JOIN_RIGHT] = "a right join",       [MR_JOIN_FULL] = "a full join",
    [MR_JOIN_SEMI] = "a semi join",         [MR_JOIN_ANTI] = "an anti join",
    [MR_JOIN_SINGLE] = "a scalar subquery", [MR_JOIN_MARK] = "an EXISTS or IN subquery",
};

bool mr_join_split_comparison(mr_planner *planner, const mr_expr *call, uint32_t left_count, mr_expr *operands[2])
{
    unsigned first = mr_plan_sides_read(call->args[0], left_count),
             second = mr_plan_sides_read(call->args[1], left_count);
    if (first + second != MR_READS_BOTH || !first || !second || mr_expr_is_volatile(call) ||
        !mr_type_same_shape(call->args[0]->type, call->args[1]->type))
        return false;
    operands[0] = call->args[first == MR_READS_RIGHT];
    operands[1] = mr_plan_move_columns(planner, call->args[first == MR_READS_LEFT], -(int64_t)left_count);
    return true;
}

static void add_conjunct(mr_planner *planner, mr_join_plan *join, mr_expr *conjunct)
{
    uint32_t left_count = join->sides[0].column_count;
    bool null_safe = mr_expr_is_call(conjunct, "<=>");
    mr_expr *operands[2];
    if ((null_safe || mr_expr_is_call(conjunct, "=")) &&
        mr_join_split_comparison(planner, conjunct, left_count, operands)) {
        join->null_safe[join->key_count] = null_safe;
        join->sides[0].keys[join->key_count] = operands[0];
        join->sides[1].keys[join->key_count++] = operands[1];
        return;
    }
    unsigned sides = mr_expr_is_volatile(conjunct) ? MR_READS_BOTH : mr_plan_sides_read(conjunct, left_count);
    mr_conjuncts *list = sides == MR_READS_BOTH ? &join->residual : &join->sides[sides == MR_READS_RIGHT].filter;
    if (sides == MR_READS_RIGHT)
        conjunct = mr_plan_move_columns(planner, conjunct, -(int64_t)left_count);
    MR_ARENA_PUSH(planner->arena, list->exprs, list->count, conjunct);
}

mr_join_plan *mr_join_take_apart(mr_planner *planner, const mr_node *node)
{
    mr_conjuncts conjuncts = { 0 };
    if (node->join.condition && !mr_plan_split(planner, node->join.condition, &conjuncts))
        return NULL;
    mr_join_kind kind = node->join.kind;
    mr_join_plan *join = MR_ARENA_NEW(planner->arena, mr_join_plan);
    join->null_safe = MR_ARENA_ARRAY(planner->arena, bool, conjuncts.count);
    for (uint32_t side = 0; side < 2; side++) {
        join->sides[side].schema = node->inputs[side]->schema;
        join->sides[side].column_count = node->inputs[side]->schema->field_count;
        join->sides[side].keys = MR_ARENA_ARRAY(planner->arena, mr_expr *, conjuncts.count);
    }
    join->sides[1].first_column = join->sides[0].column_count;
    join->sides[0].preserved = kind != MR_JOIN_INNER && kind != MR_JOIN_RIGHT && kind != MR_JOIN_SEMI;
    join->sides[1].preserved = kind == MR_JOIN_RIGHT || kind == MR_JOIN_FULL;
    for (uint32_t i = 0; i < conjuncts.count; i++)
        add_conjunct(planner, join, conjuncts.exprs[i]);
    return join;
}

static void concatenate_times(mr_planner *planner, const mr_node *node, const mr_time *pair, mr_flow *out)
{
    uint32_t count = node->schema->field_count;
    out->times = MR_ARENA_ARRAY(planner->arena, mr_time, count);
    mr_copy(out->times, pair, (node->join.kind == MR_JOIN_MARK ? count - 1 : count) * sizeof *pair);
}

bool mr_join_can_broadcast(const mr_node *node, uint32_t side)
{
    mr_join_kind kind = node->join.kind;
    return side == 0 ? kind == MR_JOIN_INNER || kind == MR_JOIN_RIGHT : kind != MR_JOIN_RIGHT && kind != MR_JOIN_FULL;
}

void mr_join_broadcast(mr_planner *planner, mr_node *node, mr_join_plan *join, uint32_t side, mr_flow *out)
{
    mr_join_kind kind = node->join.kind;
    node->kind = MR_NODE_TABLE_JOIN;
    join->broadcast = MR_ARENA_NEW(planner->arena, mr_broadcast_side);
    join->broadcast->side = side;
    mr_expr *operands[2];
    if (node->join.mark && mr_expr_is_call(node->join.mark, "=") &&
        mr_join_split_comparison(planner, node->join.mark, join->sides[0].column_count, operands)) {
        join->broadcast->by_value = operands[0];
        node->join.mark = operands[1]; /* Until join_broadcast.c moves it into the table's graph. */
    }
    const mr_join_side *probe = &join->sides[1 - side];
    mr_time *pair = MR_ARENA_ARRAY(planner->arena, mr_time, probe->column_count + join->sides[side].column_count);
    mr_copy(pair + probe->first_column, out->times, probe->column_count * sizeof *pair);
    concatenate_times(planner, node, pair, out);
    if (kind <= MR_JOIN_FULL)
        out->fan = MR_MAX(out->fan, MR_FAN_ONE_CALL);
}

static bool check_bounds(mr_planner *planner, mr_node *node, const mr_join_plan *join)
{
    mr_error *err = planner->binder->error;
    for (uint32_t side = 0; side < 2; side++) {
        if (!join->sides[side].preserved || join->sides[side].expires)
            continue;
        mr_plan_refuse(planner, node, NULL,
                       "cannot run %s between streams unless time bounds the matches of its %s rows",
                       mr_join_kind_names[node->join.kind], side ? "right" : "left");
        mr_error_cause(err, "A match may always still come, so no row is ever known to have none.");
        return mr_error_hint(err, "Give both streams a WATERMARK, and add to ON a range such as b.ts BETWEEN a.ts AND "
                                  "a.ts + INTERVAL 1 HOUR, or an equality of their windows. Or use 'outputMode' = "
                                  "'upsert', which can take a row back.");
    }
    if (!node->bound && !(join->key_count && mr_plan_ttl(planner, node)))
        mr_plan_warn_unbounded(planner, node,
                               join->sides[0].expires   ? "every right row of this join"
                               : join->sides[1].expires ? "every left row of this join"
                                                        : "every row of this join",
                               "Give both streams a WATERMARK, and add to ON a range such as b.ts BETWEEN a.ts AND "
                               "a.ts + INTERVAL 1 HOUR.");
    return true;
}

bool mr_join_appends(mr_planner *planner, mr_node *node, mr_join_plan *join, const mr_flow inputs[2], mr_time *pair,
                     mr_flow *out)
{
    node->emit = MR_EMIT_UPDATES;
    if (node->streaming && !check_bounds(planner, node, join))
        return false;
    bool in_one_call = inputs[0].fan == MR_FAN_ONE && inputs[1].fan == MR_FAN_ONE && !join->sides[0].preserved &&
                       !join->sides[1].preserved && !mr_plan_share_an_input(node->inputs[0], node->inputs[1]);
    *out = (mr_flow){ .fan = in_one_call ? MR_FAN_ONE_CALL : MR_FAN_SCATTERED, .exchanged = true };
    concatenate_times(planner, node, pair, out);
    return true;
}
