/* LAST_ROW: turns upserts into retractions. Its input is a table with a primary key, an aggregate's updates, or the
 * row that sql/planner/lowering.c joins to static rows. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/ttl.h"

bool mr_plan_changing_table(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    const mr_table *table = node->scan->table;
    mr_node *upserts = mr_plan_upserts_of(planner, node);
    if (!upserts)
        return false;
    bool has_change_events = mr_plan_changing_input(planner, node)->mark_column != 0;
    *node = *mr_plan_node(planner, MR_NODE_LAST_ROW, upserts, node->schema);
    for (uint32_t i = 0; i < table->primary_key_count; i++)
        MR_ARENA_PUSH(planner->arena, node->by_key.keys, node->by_key.key_count,
                      mr_plan_column(planner, upserts, table->primary_key[i]));
    node->by_key.mark_column = (int)node->schema->field_count;
    node->bound = "the table's rows";
    mr_plan_gives_changes(planner, node, flow);
    flow->fan = has_change_events ? MR_FAN_SCATTERED : MR_FAN_ONE; /* An event that changes a key changes two rows. */
    flow->changes_once = true;
    return true;
}

static mr_value result_over_no_rows(const mr_expr *call)
{
    static const char *const counts[] = { "count", "count_if", "approx_count_distinct", "regr_count" };
    static const char *const lists[] = { "collect_list", "collect_set", "array_agg" };
    for (size_t i = 0; i < MR_COUNT(counts); i++)
        if (mr_expr_is_call(call, counts[i]))
            return MR_INTEGER(0);
    for (size_t i = 0; i < MR_COUNT(lists); i++)
        if (mr_expr_is_call(call, lists[i]))
            return MR_LIST(NULL, 0);
    return MR_NULL;
}

static const mr_value *row_over_no_rows(mr_planner *planner, const mr_node *aggregate)
{
    mr_value *row = mr_values_alloc(planner->arena, aggregate->aggregate.call_count);
    for (uint32_t i = 0; i < aggregate->aggregate.call_count; i++)
        row[i] = result_over_no_rows(aggregate->aggregate.calls[i].call);
    return row;
}

bool mr_plan_updates_as_changes(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    mr_node *updates = mr_plan_put_under(planner, node, MR_NODE_LAST_ROW);
    /* A projection hides the last key, if that was added to close the groups. */
    mr_node *aggregate = updates->kind == MR_NODE_AGGREGATE ? updates : updates->inputs[0];
    uint32_t key_count = aggregate->aggregate.key_count - (aggregate != updates);
    uint32_t *columns = MR_ARENA_ARRAY(planner->arena, uint32_t, key_count);
    for (uint32_t i = 0; i < key_count; i++) {
        columns[i] = i;
        MR_ARENA_PUSH(planner->arena, node->by_key.keys, node->by_key.key_count, mr_plan_column(planner, updates, i));
    }
    updates->changes = aggregate->changes = MR_UPSERTS;
    updates->unique_key = mr_arena_copy(planner->arena, &(mr_unique_key){ columns, key_count }, sizeof(mr_unique_key));
    node->by_key.mark_column = -1;
    node->by_key.expires = mr_plan_expiry(planner, node->by_key.keys, key_count, flow->times, false);
    if (key_count == 0) {
        node->by_key.empty = row_over_no_rows(planner, aggregate);
        node->steps = MR_STEPS_ALWAYS;
    }
    if (aggregate->ttl_us)
        mr_plan_ttl(planner, node);
    else if (aggregate->on_clock)
        mr_plan_warn_unbounded(planner, node, "the last result of every window",
                               "Group by a window over a column with a WATERMARK, instead of the clock.");
    else
        node->bound =
            node->by_key.expires ? "a row is dropped when the watermark closes its group" : "a row for each group";

    mr_time *times = flow->times;
    mr_plan_gives_changes(planner, node, flow);
    flow->times = times;
    flow->changes_once = aggregate->steps == MR_STEPS_NONE;
    aggregate->steps = MR_STEPS_NONE; /* An update that waited could be overtaken by the watermark that ends its key. */
    return true;
}

/* Only the LAST_ROW that lowering.c makes for static rows gets here. The others are made from inputs that are planned
 * already. */
static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    node->bound = "the static rows";
    mr_plan_gives_changes(planner, node, flow);
    return true;
}

const mr_expr *mr_by_key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->by_key.key_count ? node->by_key.keys[index] : NULL;
}

static bool plan_liveness(mr_planner *planner, mr_node *node)
{
    bool *used = MR_ARENA_ARRAY(planner->arena, bool, node->inputs[0]->schema->field_count);
    mr_copy(used, node->live, node->schema->field_count);
    mr_visit_exprs(&(mr_expr_visitor){ mr_plan_mark_columns, used }, node->by_key.keys, node->by_key.key_count);
    if (node->by_key.mark_column >= 0)
        used[node->by_key.mark_column] = true;
    return mr_plan_liveness(planner, node->inputs[0], used);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " of each ", node->by_key.keys, node->by_key.key_count);
}

/* A table's columns go by their own names, whether a key is read from a message's value or from its key. */
static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    if (node->by_key.mark_column >= 0)
        mr_trace_new_columns(tracer, node, inputs[0].sources, own);
    else
        mr_trace_inputs(node, inputs, 0, own);
    own->filters = 0; /* A filter of the stream may be edited, since none of its rows is taken back. */
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_describe_keys(tracer, out, node->by_key.keys, node->by_key.key_count, own->columns);
    mr_describe_live_columns(tracer, out, node, own->columns);
    return node;
}

const mr_operator mr_last_row_operator = {
    .name = "last row",
    .keyed = true,
    .passes_columns = true,
    .key = mr_by_key_part,
    .plan = plan,
    .plan_liveness = plan_liveness,
    .explain = explain,
    .trace = trace,
    .describe_state = describe_state,
};
