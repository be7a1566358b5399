/* JOIN and TABLE_JOIN. Their rows have the left columns, then the right; SEMI and ANTI give the left only.
 * The analyzer makes only JOIN, which keeps both sides as keyed state. Planning takes the condition apart, and turns
 * the node into a TABLE_JOIN if one side can be broadcast. The other side is then its only input. */
#include "sql/operators/join.h"

#include "sql/operators/operator.h"
#include "sql/planner/lowering.h"
#include "sql/planner/ttl.h"

static bool refuse_preserved_table(mr_planner *planner, const mr_node *node)
{
    mr_error *err = planner->binder->error;
    mr_join_kind kind = node->join.kind;
    if (kind >= MR_JOIN_SEMI) {
        mr_plan_refuse(planner, node, NULL, "cannot run %s that looks for a table's rows in a stream",
                       mr_join_kind_names[kind]);
        return mr_error_hint(err, "Put the stream first and the table second. For the table's rows that the stream "
                                  "has matched, select DISTINCT from their inner join.");
    }
    mr_plan_refuse(planner, node, NULL, "cannot run %s that keeps a table's unmatched rows against a stream",
                   mr_join_kind_names[kind]);
    mr_error_cause(err, "A match may always still come, so no row of the table is ever known to have none.");
    return mr_error_hint(err, "Use an inner join, or keep the stream's rows instead: stream LEFT JOIN table.");
}

/* A table that is computed once from a lookup table would miss its changes. */
static bool refuses_lookup(const mr_node *scan, void *context)
{
    mr_planner *planner = context;
    if (!mr_plan_is_lookup_table(scan))
        return false;
    mr_plan_refuse(planner, scan, NULL, "cannot read lookup table \"%s\" except by joining a stream to it",
                   scan->scan->table->name);
    mr_error_cause(planner->binder->error, "Its PRIMARY KEY makes its rows change, and changes emit nothing.");
    return !mr_error_hint(planner->binder->error,
                          "Write the stream first, and join it to the table itself, filtered or not. For a result that "
                          "follows the table's changes, use 'outputMode' = 'upsert'.");
}

static bool plan_table(mr_planner *planner, const mr_node *join, mr_node *table)
{
    mr_flow flow;
    return mr_plan_is_lookup_table(table) || (!(join->streaming && mr_plan_any_scan(table, refuses_lookup, planner)) &&
                                              mr_plan_flow(planner, table, (mr_downstream){ 0 }, &flow));
}

static bool plan_table_join(mr_planner *planner, mr_node *node, mr_join_plan *join, uint32_t side,
                            mr_downstream downstream, mr_flow *out)
{
    if (!mr_join_can_broadcast(node, side))
        return refuse_preserved_table(planner, node);
    if (!plan_table(planner, node, node->inputs[side]) ||
        !mr_plan_flow(planner, node->inputs[1 - side], downstream, out))
        return false;
    mr_join_broadcast(planner, node, join, side, out);
    return true;
}

static bool plan_keyed_join(mr_planner *planner, mr_node *node, mr_join_plan *join, mr_flow *out)
{
    if (node->join.kind == MR_JOIN_SINGLE || node->join.kind == MR_JOIN_MARK) {
        mr_plan_refuse(planner, node, NULL, "cannot run %s over a stream here", mr_join_kind_names[node->join.kind]);
        return mr_error_hint(planner->binder->error, "Write it as a JOIN, LEFT JOIN, LEFT SEMI JOIN or LEFT ANTI JOIN "
                                                     "with a time range in ON, or read a static table.");
    }
    mr_flow inputs[2];
    for (uint32_t side = 0; side < 2; side++)
        if (!mr_plan_flow(planner, node->inputs[side], (mr_downstream){ .accumulates = true }, &inputs[side]))
            return false;
    mr_time *pair = MR_ARENA_ARRAY(planner->arena, mr_time, join->sides[0].column_count + join->sides[1].column_count);
    if (!node->streaming) {
        node->bound = "the input ends";
        join->sides[0].expires = join->sides[1].expires = true; /* A static input's watermark moves at its end. */
    } else if (!mr_plan_join_times(planner, node, join, inputs, pair)) {
        return false;
    }
    return mr_join_appends(planner, node, join, inputs, pair, out);
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *out)
{
    for (uint32_t side = 0; downstream.takes_changes && node->streaming && side < 2; side++)
        if (!node->inputs[side]->streaming && !mr_join_can_broadcast(node, side) &&
            !mr_lower_static_rows(planner, &node->inputs[side]))
            return false;
    mr_join_plan *join = mr_join_take_apart(planner, node);
    if (!join)
        return false;
    node->join.plan = join;
    const mr_node *left = node->inputs[0], *right = node->inputs[1];
    if (downstream.takes_changes && left->streaming && right->streaming)
        return mr_join_plan_for_changes(planner, node, join, out);
    if (!downstream.takes_changes) {
        mr_join_keep_as_lookup(node->inputs[0]);
        mr_join_keep_as_lookup(node->inputs[1]);
    }
    if (left->streaming != right->streaming)
        return plan_table_join(planner, node, join, left->streaming, downstream, out);
    /* A broadcast side is read by a job of its own, which standard input cannot feed as well. */
    bool reads_pipe_twice =
        node->join.kind < MR_JOIN_SINGLE && mr_plan_reads_a_pipe(left) && mr_plan_reads_a_pipe(right);
    if (node->streaming || node->join.kind == MR_JOIN_FULL || reads_pipe_twice)
        return plan_keyed_join(planner, node, join, out);
    bool broadcasts_left =
        node->join.kind == MR_JOIN_RIGHT || (node->join.kind == MR_JOIN_INNER && mr_plan_is_lookup_table(left));
    return plan_table_join(planner, node, join, !broadcasts_left, downstream, out);
}

static const char *name_of(const mr_node *node)
{
    static const char *const names[] = {
        [MR_JOIN_INNER] = "inner join",       [MR_JOIN_LEFT] = "left join",     [MR_JOIN_RIGHT] = "right join",
        [MR_JOIN_FULL] = "full join",         [MR_JOIN_SEMI] = "semi join",     [MR_JOIN_ANTI] = "anti join",
        [MR_JOIN_SINGLE] = "scalar subquery", [MR_JOIN_MARK] = "subquery test",
    };
    return names[node->join.kind];
}

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_expr(visitor, node->join.condition);
    mr_visit_expr(visitor, node->join.mark);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->join.plan->key_count ? node->join.plan->sides[port].keys[index] : NULL;
}

static bool plan_liveness(mr_planner *planner, mr_node *node)
{
    mr_join_plan *join = (mr_join_plan *)node->join.plan;
    bool *pair = MR_ARENA_ARRAY(planner->arena, bool, join->sides[0].column_count + join->sides[1].column_count);
    mr_copy(pair, node->live, node->schema->field_count - (node->join.kind == MR_JOIN_MARK));
    const mr_expr_visitor in_pair = { mr_plan_mark_columns, pair };
    mr_visit_exprs(&in_pair, join->residual.exprs, join->residual.count);
    if (join->broadcast && join->broadcast->by_value)
        mr_visit_expr(&in_pair, join->broadcast->by_value);
    else
        mr_visit_expr(&in_pair, node->join.mark);

    for (uint32_t index = 0; index < 2; index++) {
        mr_join_side *side = &join->sides[index];
        bool *used = pair + side->first_column;
        for (uint32_t i = 0; i < side->column_count; i++)
            if (used[i])
                MR_ARENA_PUSH(planner->arena, side->stored, side->stored_count, i);
        if (join->broadcast && join->broadcast->side == index)
            continue;
        const mr_expr_visitor in_side = { mr_plan_mark_columns, used };
        mr_visit_exprs(&in_side, side->filter.exprs, side->filter.count);
        mr_visit_exprs(&in_side, side->keys, join->key_count);
        mr_visit_expr(&in_side, side->order);
        mr_visit_expr(&in_side, side->late.expr);
        mr_visit_expr(&in_side, join->sides[1 - index].earliest.expr);
        mr_visit_expr(&in_side, join->sides[1 - index].latest.expr);
        mr_plan_mark_for_late_rows(planner, node, index, used);
        if (!mr_plan_liveness(planner, node->inputs[index], used))
            return false;
    }
    return !join->broadcast || mr_plan_broadcast_side(planner, node, join);
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    mr_join_plan *join = (mr_join_plan *)node->join.plan;
    for (uint32_t index = 0; index < 2; index++) {
        mr_join_side *side = &join->sides[index];
        mr_subexpressions_add(list, side->filter.exprs, side->filter.count);
        mr_subexpressions_add(list, side->keys, join->key_count);
        mr_subexpressions_flush(list);
    }
    mr_subexpressions_add(list, join->residual.exprs, join->residual.count);
    mr_subexpressions_add(list, &node->join.mark, 1);
    if (join->broadcast)
        mr_plan_subexpressions(list->planner, &join->broadcast->graph);
}

static void explain(mr_buf *out, const mr_node *node)
{
    if (!node->join.condition)
        return;
    const mr_join_side *sides = node->join.plan->sides;
    mr_arena scratch = { 0 };
    const char **names = MR_ARENA_ARRAY(&scratch, const char *, sides[0].column_count + sides[1].column_count);
    for (uint32_t side = 0; side < 2; side++)
        for (uint32_t i = 0; i < sides[side].column_count; i++)
            names[sides[side].first_column + i] =
                mr_arena_format(&scratch, "%s.%s", side ? "right" : "left", sides[side].schema->fields[i].name);
    mr_buf_text(out, " on ");
    mr_plan_print_renamed(out, &scratch, node->join.condition, names);
    mr_arena_free(&scratch);
}

static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_trace_inputs(node, inputs, 0, own);
    for (uint32_t side = 0; side < 2; side++) {
        const mr_conjuncts *filter = &node->join.plan->sides[side].filter;
        for (uint32_t i = 0; i < filter->count; i++)
            own->filters +=
                (side ? 1 : MR_FILTERS_HASH_FACTOR) * mr_trace_hash(tracer, filter->exprs[i], inputs[side].columns);
    }
}

static const char **pair_columns(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs)
{
    const mr_join_side *sides = node->join.plan->sides;
    const char **columns =
        MR_ARENA_ARRAY(&tracer->scratch, const char *, sides[0].column_count + sides[1].column_count);
    for (uint32_t side = 0; side < 2; side++)
        mr_copy(columns + sides[side].first_column, inputs[side].columns, sides[side].column_count * sizeof *columns);
    return columns;
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    const mr_join_plan *join = node->join.plan;
    for (uint32_t index = 0; index < 2; index++) {
        const mr_join_side *side = &join->sides[index];
        const char **columns = inputs[index].columns;
        mr_buf_text(out, index ? "; right" : "; left");
        mr_describe_keys(tracer, out, side->keys, join->key_count, columns);
        if (side->order)
            mr_buf_printf(out, " in order of %s", mr_trace(tracer, side->order, columns));
        if (side->expires)
            mr_buf_printf(out, " for %s", mr_plan_duration(&tracer->scratch, side->keep_us));
        for (uint32_t i = 0; i < side->stored_count; i++)
            mr_describe_typed(tracer, out, i ? ", " : " keeping ", columns[side->stored[i]],
                              node->inputs[index]->schema->fields[side->stored[i]].type);
    }
    /* A changing join's state counts each row's matches. */
    for (uint32_t i = 0; node->emit == MR_EMIT_CHANGES && i < join->residual.count; i++)
        mr_buf_printf(out, "; if %s", mr_trace(tracer, join->residual.exprs[i], pair_columns(tracer, node, inputs)));
    if (node->emit == MR_EMIT_CHANGES && node->join.mark)
        mr_buf_printf(out, "; testing %s", mr_trace(tracer, node->join.mark, pair_columns(tracer, node, inputs)));
    return node;
}

const mr_operator mr_join_operator = {
    .name = "join",
    .name_of = name_of,
    .keyed = true,
    .passes_columns = true,
    .delays_rows = true,
    .takes_changes = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .plan = plan,
    .plan_liveness = plan_liveness,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .trace = trace,
    .describe_state = describe_state,
};

/* Where the columns of a TABLE_JOIN's input start among its own. */
static uint32_t first_input_column(const mr_node *node)
{
    return node->join.plan->sides[1 - node->join.plan->broadcast->side].first_column;
}

static int table_join_input_column(const mr_node *node, uint32_t column)
{
    uint32_t first = first_input_column(node);
    return column >= first && column - first < node->inputs[0]->schema->field_count ? (int)(column - first) : -1;
}

static void trace_table_join(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_trace_inputs(node, inputs, first_input_column(node), own);
    mr_trace_new_columns(tracer, node, node->join.plan->broadcast->graph.queries[0]->root->sink->table->name, own);
}

const mr_operator mr_table_join_operator = {
    .name = "join",
    .name_of = name_of,
    .drops_rows = true,
    .visit_exprs = visit_exprs,
    .input_column = table_join_input_column,
    .plan_liveness = plan_liveness,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .trace = trace_table_join,
};
