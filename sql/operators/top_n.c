/* TOP_N: a ranking, or ORDER BY … LIMIT, as a changing result. Its rows have the input's columns, then any ranks.
 * The analyzer makes an OVER or a SORT, and planning turns that into this. A filter on the rank gives the limit. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/ttl.h"

static const char *const rank_names[] = {
    [MR_RANK_ROW_NUMBER] = "row_number", [MR_RANK_RANK] = "rank", [MR_RANK_DENSE] = "dense_rank"
};

/* MR_RANK_KINDS if the call is of some other function. */
static mr_rank_kind rank_kind_of(const mr_node *over, uint32_t call)
{
    mr_rank_kind kind = 0;
    while (kind < MR_RANK_KINDS && !mr_expr_is_call(over->over.calls[call].aggregate.call, rank_names[kind]))
        kind++;
    return kind;
}

bool mr_plan_only_ranks(const mr_node *over)
{
    for (uint32_t i = 0; i < over->over.call_count; i++)
        if (rank_kind_of(over, i) == MR_RANK_KINDS)
            return false;
    return true;
}

static int column_under_casts(const mr_expr *expr)
{
    while (expr->kind == MR_EXPR_CAST && expr->type->kind == MR_BIGINT && expr->args[0]->type->kind == MR_INT)
        expr = expr->args[0];
    return mr_column_read_by(expr);
}

/* Notes that a filter drops every row of the node in which this column is null or exceeds the limit. */
static void limit_column(mr_node *node, int column, int64_t limit)
{
    if (column < 0 || node->input_count == 0)
        return;
    int first = (int)node->inputs[0]->schema->field_count;
    if (node->kind == MR_NODE_PROJECT) {
        limit_column(node->inputs[0], column_under_casts(node->project.exprs[column]), limit);
    } else if (node->kind == MR_NODE_FILTER || (node->kind == MR_NODE_JOIN && column < first)) {
        limit_column(node->inputs[0], column, limit);
    } else if (node->kind == MR_NODE_JOIN && node->join.kind <= MR_JOIN_FULL) {
        limit_column(node->inputs[1], column - first, limit);
    } else if (node->kind == MR_NODE_OVER && column >= first &&
               (!node->over.has_rank_limit || limit < node->over.rank_limit)) {
        node->over.has_rank_limit = true;
        node->over.limited_call = (uint32_t)(column - first);
        node->over.rank_limit = MR_MAX(limit, 0);
    }
}

/* Only columns from `first` on may be limited. */
static void limit_by_comparison(mr_node *node, int first, const mr_expr *less, const mr_expr *more, bool is_strict)
{
    if (more->kind == MR_EXPR_CONSTANT && mr_type_is_integer(more->type) && !more->constant.null &&
        column_under_casts(less) >= first)
        limit_column(node, column_under_casts(less), mr_add_saturating(more->constant.integer, -is_strict));
}

static void limit_by_condition(mr_node *node, int first, const mr_expr *condition)
{
    mr_expr **args = condition->args;
    bool is_equal = mr_expr_is_call(condition, "=");
    for (uint32_t i = 0; mr_expr_is_call(condition, "and") && i < condition->arg_count; i++)
        limit_by_condition(node, first, args[i]);
    if (is_equal || mr_expr_is_call(condition, "<=") || mr_expr_is_call(condition, "<"))
        limit_by_comparison(node, first, args[0], args[1], mr_expr_is_call(condition, "<"));
    if (is_equal || mr_expr_is_call(condition, ">=") || mr_expr_is_call(condition, ">"))
        limit_by_comparison(node, first, args[1], args[0], mr_expr_is_call(condition, ">"));
    if (mr_expr_is_call(condition, "between"))
        limit_by_comparison(node, first, args[0], args[2], false);
}

void mr_plan_rank_limits(mr_node *node)
{
    if (node->kind == MR_NODE_FILTER)
        limit_by_condition(node->inputs[0], 0, node->filter);
    if (node->kind == MR_NODE_JOIN && node->join.condition && node->join.kind <= MR_JOIN_LEFT)
        limit_by_condition(node, node->join.kind == MR_JOIN_LEFT ? (int)node->inputs[0]->schema->field_count : 0,
                           node->join.condition);
    for (uint32_t i = 0; i < node->input_count; i++)
        mr_plan_rank_limits(node->inputs[i]);
}

/* Rows of a partition may be retracted until it closes, so only the time that closes it stays an event time. */
static mr_time *times_of_partitions(mr_planner *planner, const mr_node *node, const mr_time *columns)
{
    mr_time *times = mr_plan_no_times(planner, node);
    for (uint32_t i = 0; node->top_n.expires && i < node->top_n.partition_count; i++) {
        int column = mr_column_read_by(node->top_n.partition[i]);
        if (mr_time_of(node->top_n.partition[i], columns).source != MR_EVENT_TIME)
            continue;
        if (column >= 0 && mr_time_is_binding(columns[column])) {
            times[column] = columns[column];
            times[column].punctual = true;
        }
        break;
    }
    return times;
}

static bool plan_top_n(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    mr_flow input = *flow;
    bool appends = input.rows != MR_ROWS_CHANGING, has_limit = node->top_n.limit != INT64_MAX;
    node->kind = MR_NODE_TOP_N;
    node->top_n.expires =
        mr_plan_expiry(planner, node->top_n.partition, node->top_n.partition_count, input.times, appends);
    if (node->top_n.expires)
        node->bound = "a partition is dropped when the watermark reaches its end";
    else if (!appends)
        node->bound = "the rows of its input";
    else if (has_limit && !node->top_n.partition_count)
        node->bound = "the rows within the limit";
    else if (!node->top_n.partition_count || !mr_plan_ttl(planner, node))
        mr_plan_warn_unbounded(planner, node, has_limit ? "the top of every partition" : "every row of this ranking",
                               "Filter on the rank. If keys keep coming, partition by a window over a column with a "
                               "WATERMARK.");
    mr_plan_gives_changes(planner, node, flow);
    flow->times = times_of_partitions(planner, node, input.times);
    flow->changes_once =
        input.fan == MR_FAN_ONE && node->top_n.limit == 1 && node->top_n.bounded_rank == MR_RANK_ROW_NUMBER;
    flow->fan = flow->changes_once && appends ? MR_FAN_ONE : MR_FAN_SCATTERED;
    return true;
}

bool mr_plan_ranking(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    mr_rank_kind *ranks = MR_ARENA_ARRAY(planner->arena, mr_rank_kind, node->over.call_count);
    for (uint32_t i = 0; i < node->over.call_count; i++)
        ranks[i] = rank_kind_of(node, i);
    const __typeof__(node->over) over = node->over;
    node->top_n = (__typeof__(node->top_n)){ over.partition,
                                             over.order,
                                             over.partition_count,
                                             over.order_count,
                                             ranks,
                                             .bounded_rank = ranks[over.limited_call],
                                             .limit = over.has_rank_limit ? over.rank_limit : INT64_MAX };
    return plan_top_n(planner, node, flow);
}

bool mr_plan_changing_sort(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    const __typeof__(node->sort) sort = node->sort;
    if (sort.limit < 0 && !sort.offset) { /* A table has no order. */
        uint32_t *inner_columns = MR_ARENA_ARRAY(planner->arena, uint32_t, node->schema->field_count);
        for (uint32_t i = 0; i < node->schema->field_count; i++)
            inner_columns[i] = i;
        mr_plan_replace_by_projection(planner, node, node->inputs[0], inner_columns);
        return true;
    }
    node->top_n =
        (__typeof__(node->top_n)){ .order = sort.keys,
                                   .order_count = sort.key_count,
                                   .offset = sort.offset,
                                   .limit = sort.limit < 0 ? INT64_MAX : mr_add_saturating(sort.offset, sort.limit) };
    return plan_top_n(planner, node, flow);
}

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_exprs(visitor, node->top_n.partition, node->top_n.partition_count);
    mr_visit_sort_keys(visitor, node->top_n.order, node->top_n.order_count);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->top_n.partition_count ? node->top_n.partition[index] : NULL;
}

static void add_limits(mr_buf *out, const mr_node *node)
{
    mr_buf_printf(out, ": %s", rank_names[node->top_n.bounded_rank]);
    if (node->top_n.offset)
        mr_buf_printf(out, " after %" PRId64, node->top_n.offset);
    if (node->top_n.limit != INT64_MAX)
        mr_buf_printf(out, " up to %" PRId64, node->top_n.limit);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " each ", node->top_n.partition, node->top_n.partition_count);
    mr_explain_sort_keys(out, " in order of ", node->top_n.order, node->top_n.order_count);
    add_limits(out, node);
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    uint32_t first = node->inputs[0]->schema->field_count;
    mr_describe_keys(tracer, out, node->top_n.partition, node->top_n.partition_count, own->columns);
    mr_describe_order(tracer, out, node->top_n.order, node->top_n.order_count, own->columns);
    add_limits(out, node);
    mr_buf_text(out, node->schema->field_count > first ? ", ranked" : "");
    mr_describe_live_columns(tracer, out, node->inputs[0], own->columns);
    for (uint32_t i = first; i < node->schema->field_count; i++)
        own->columns[i] = rank_names[node->top_n.ranks[i - first]];
    return node;
}

const mr_operator mr_top_n_operator = {
    .name = "top",
    .keyed = true,
    .passes_columns = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .explain = explain,
    .describe_state = describe_state,
};
