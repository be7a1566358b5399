/* OVER: window functions. Its rows have the input's columns, then a column for each call.
 * On a stream it runs in one of three ways: over each whole result in complete mode; along the stream, when it is
 * ordered by time and looks only back; or over a partition at a time, when the watermark closes partitions. */
#include "base/clock.h"
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/lowering.h"
#include "sql/planner/ttl.h"

#define OVER_CLASS "NON_TIME_WINDOW_NOT_SUPPORTED_IN_STREAMING"
#define SECONDS_MAX (INT64_C(1) << 39) /* More than lies between any two times. */

static bool is_timestamp(const mr_type *type)
{
    return type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ;
}

static bool is_ordered_by_time(const mr_node *node, const mr_time *columns)
{
    if (node->over.order_count == 0 || node->over.order[0].descending)
        return false;
    const mr_expr *key = node->over.order[0].expr;
    return is_timestamp(key->type) || mr_time_of(key, columns).source == MR_EVENT_TIME;
}

static bool is_negative_constant(const mr_expr *expr)
{
    return expr->kind == MR_EXPR_CONSTANT && mr_type_is_integer(expr->type) && !expr->constant.null &&
           expr->constant.integer < 0;
}

static bool looks_only_back(const mr_over_call *over)
{
    const mr_expr *call = over->aggregate.call;
    if (mr_expr_is_call(call, "lag"))
        return call->arg_count < 2 || !is_negative_constant(call->args[1]);
    if (call->function->kind == MR_FN_WINDOW)
        return mr_expr_is_call(call, "row_number");
    if (over->to.unbounded)
        return false;
    if (!over->range)
        return over->to.rows <= 0;
    /* An interval of months has no length in microseconds. */
    return over->to.us <= 0 && (!over->to.key || over->to.us) && (!over->from.key || over->from.us);
}

static const mr_over_call *first_call_that_waits(const mr_node *node)
{
    for (uint32_t i = 0; i < node->over.call_count; i++)
        if (!looks_only_back(&node->over.calls[i]))
            return &node->over.calls[i];
    return NULL;
}

static bool reaches_back_a_fixed_time(const mr_node *node)
{
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        const mr_over_call *over = &node->over.calls[i];
        if (over->aggregate.call->function->kind == MR_FN_WINDOW || !over->range || over->from.unbounded)
            return false;
    }
    return true;
}

/* Holding rows until one time is complete can make them late by any finer time, so those stop being event times. */
static void keep_coarse_times(const mr_node *node, const mr_expr *held_by, mr_time *times)
{
    const mr_type *input = node->inputs[0]->schema;
    for (uint32_t i = 0; i < input->field_count; i++) {
        bool is_that_time = held_by->kind == MR_EXPR_COLUMN && held_by->index == i;
        bool is_coarse = input->fields[i].type->kind == MR_STRUCT || times[i].punctual;
        if (times[i].source != MR_EVENT_TIME || !(is_that_time || is_coarse))
            times[i] = (mr_time){ 0 };
    }
}

/* Moving the order key and the frames' bounds alike changes no result, and lets the watermark judge the key. */
static bool order_by_completion(mr_planner *planner, mr_node *node, int64_t by_us)
{
    mr_expr **key = &node->over.order[0].expr;
    *key = mr_plan_shift(planner, mr_plan_instant(planner, *key), by_us);
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        mr_expr **bounds[] = { &node->over.calls[i].from.key, &node->over.calls[i].to.key };
        for (size_t b = 0; b < MR_COUNT(bounds); b++)
            if (*bounds[b] && !(*bounds[b] = mr_plan_shift(planner, *bounds[b], by_us)))
                return false;
    }
    return *key != NULL;
}

/* PySpark's frames take only numbers, so its jobs order by CAST(ts AS BIGINT). That is the order of ts cut to seconds.
 */
static bool order_by_seconds_as_time(mr_planner *planner, mr_node *node)
{
    mr_expr **key = &node->over.order[0].expr;
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        mr_frame_bound *bounds[] = { &node->over.calls[i].from, &node->over.calls[i].to };
        for (size_t b = 0; b < MR_COUNT(bounds); b++) {
            if (!bounds[b]->key)
                continue;
            bounds[b]->us = MR_MAX(MR_MIN(bounds[b]->units, SECONDS_MAX), -SECONDS_MAX) * MR_US_PER_SECOND;
            mr_expr *second = MR_BIND(planner->binder, "timestamp_seconds", (*key)->where, *key);
            bounds[b]->key = bounds[b]->us ? mr_plan_shift(planner, second, bounds[b]->us) : NULL;
        }
    }
    return (*key = MR_BIND(planner->binder, "timestamp_seconds", (*key)->where, *key)) != NULL;
}

static bool plan_along_stream(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    const mr_expr *key = node->over.order[0].expr;
    mr_time time = mr_time_of(key, flow->times);
    node->over.watermarked = time.source == MR_EVENT_TIME;
    node->over.by_seconds = node->over.watermarked && mr_expr_is_call(key, "timestamp_seconds");
    node->waits_for_ties = time.may_tie;
    node->emit = planner->mode == MR_MODE_APPEND ? MR_EMIT_CLOSED : MR_EMIT_UPDATES;
    if (node->emit == MR_EMIT_CLOSED && !node->over.watermarked) {
        mr_plan_refuse(planner, node, OVER_CLASS,
                       "cannot run OVER in append mode unless it is ordered by the event time");
        mr_error_cause(planner->binder->error, "Without a watermark, an earlier row may always still come.");
        return mr_error_hint(planner->binder->error, "Add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream's "
                                                     "name and order by that column, or use 'outputMode' = 'update'.");
    }
    if (node->over.watermarked && !order_by_completion(planner, node, time.complete_after_us))
        return false;
    if (node->emit == MR_EMIT_CLOSED)
        keep_coarse_times(node, key, flow->times);
    if (node->emit == MR_EMIT_CLOSED || flow->fan != MR_FAN_ONE)
        flow->fan = MR_FAN_SCATTERED;

    bool is_bounded = node->over.watermarked && reaches_back_a_fixed_time(node);
    if (!is_bounded && node->over.partition_count && mr_plan_ttl(planner, node))
        return true;
    if (!node->over.watermarked)
        mr_plan_warn_unbounded(planner, node, "every row of this OVER",
                               "Add a WATERMARK on the column that it is ordered by.");
    else if (reaches_back_a_fixed_time(node))
        node->bound = "a row is dropped when the watermark passes the last frame that can hold it";
    else if (node->over.partition_count == 0)
        node->bound = "one partition, and the rows that the watermark has not passed";
    else
        mr_plan_warn_unbounded(planner, node, "something of every partition of this OVER",
                               "If keys keep coming, use a frame such as RANGE BETWEEN INTERVAL 1 HOUR PRECEDING AND "
                               "CURRENT ROW.");
    return true;
}

/* Whether a filter wants only the top rows. A limit on dense_rank does not count, since any number of rows may be
 * within it. */
static bool wants_only_the_top(const mr_node *node)
{
    bool wants = node->over.has_rank_limit && node->over.rank_limit <= MR_OVER_TOP_N && mr_plan_only_ranks(node);
    for (uint32_t i = 0; i < node->over.call_count; i++)
        wants &= !mr_expr_is_call(node->over.calls[i].aggregate.call, "dense_rank");
    return wants;
}

static bool plan_by_partition(mr_planner *planner, mr_node *node, mr_expr *key, mr_flow *flow)
{
    mr_time time = mr_time_of(key, flow->times);
    node->waits_for_ties = time.may_tie;
    node->over.closes = mr_plan_shift(planner, mr_plan_instant(planner, key), time.complete_after_us);
    node->over.is_top_n = wants_only_the_top(node);
    node->emit = MR_EMIT_CLOSED;
    node->bound = "a partition is dropped when the watermark reaches its end";
    keep_coarse_times(node, key, flow->times);
    flow->fan = MR_FAN_SCATTERED;
    return node->over.closes != NULL;
}

static bool refuse(mr_planner *planner, const mr_node *node, const mr_over_call *waits)
{
    mr_error *err = planner->binder->error;
    if (waits) {
        mr_bind_fail(planner->binder, waits->aggregate.call->where, OVER_CLASS,
                     "cannot run %s() OVER this frame along a stream", waits->aggregate.call->function->name);
        mr_error_cause(err, "Along a stream there are lag, row_number, and aggregates over frames that reach back from "
                            "the current row by rows or by a fixed time.");
    } else {
        mr_plan_refuse(planner, node, OVER_CLASS,
                       "cannot run OVER on a stream unless it is ordered by a timestamp, ascending");
        mr_error_cause(err, "Any later row could change the results of the rows before it.");
    }
    return mr_error_hint(err,
                         "Write ORDER BY ts with a frame that ends at CURRENT ROW; or PARTITION BY a window over a "
                         "column with a WATERMARK, which allows every function; or, to rank, use 'outputMode' = "
                         "'upsert' or 'complete'.");
}

/* The input was refused because it would change. This replaces that error's hint, to use upsert mode, which the query
 * already does. */
static bool refuse_changing_input(mr_planner *planner, const mr_node *node)
{
    mr_error *err = planner->binder->error;
    if (!err->code || strcmp(err->code, "STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION") != 0)
        return false;
    mr_plan_refuse(planner, node, OVER_CLASS, "cannot run this OVER on rows that change");
    mr_error_cause(err, "Only row_number, rank and dense_rank can take a row back, and aggregates with no ORDER BY.");
    return mr_error_hint(err,
                         "Join the rows to their own GROUP BY. For each key's last few rows, filter on row_number() "
                         "and then aggregate.");
}

/* Only the analyzer makes a ranking with no order, to number the copies of each row. */
static bool refuse_copies(mr_planner *planner, const mr_node *node)
{
    mr_plan_refuse(planner, node, "UNSUPPORTED_FEATURE",
                   "INTERSECT ALL and EXCEPT ALL are not supported here on a stream or a table that changes");
    return mr_plan_explain_refused_changes(planner, "Their rows come and go");
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    bool gives_changes = downstream.takes_changes;
    if (gives_changes && mr_can_lower_over(node))
        return mr_lower_over(planner, node) && mr_plan_flow(planner, node, downstream, flow);
    if (!gives_changes && node->streaming && !node->over.order_count && mr_plan_only_ranks(node))
        return refuse_copies(planner, node);
    downstream.orders = true;
    downstream.takes_changes &= mr_plan_only_ranks(node);
    if (!mr_plan_flow(planner, node->inputs[0], downstream, flow))
        return gives_changes && !downstream.takes_changes && refuse_changing_input(planner, node);
    if (!node->streaming)
        return mr_plan_static(planner, node, MR_EMIT_WHOLE, flow);
    if (downstream.takes_changes)
        return mr_plan_ranking(planner, node, flow);
    mr_plan_widen_times(planner, node, flow);
    const mr_time *times = flow->times;
    if (flow->rows == MR_ROWS_WHOLE)
        return mr_plan_each_whole_result(node);
    mr_expr *closing = NULL;
    for (uint32_t i = 0; i < node->over.partition_count && !closing; i++)
        if (mr_time_of(node->over.partition[i], times).source == MR_EVENT_TIME)
            closing = node->over.partition[i];
    if (!closing && node->over.order_count && mr_plan_counts_seconds(node->over.order[0].expr) &&
        !order_by_seconds_as_time(planner, node))
        return false;
    bool by_time = is_ordered_by_time(node, times);
    const mr_over_call *waits = by_time ? first_call_that_waits(node) : NULL;
    /* Over closed windows the rows come all at once anyway, and a closed partition leaves nothing behind. */
    bool prefers_partitions = closing && (mr_time_of(closing, times).punctual ||
                                          (by_time && planner->mode == MR_MODE_APPEND &&
                                           mr_time_of(node->over.order[0].expr, times).source != MR_EVENT_TIME));
    if (!by_time || waits || prefers_partitions)
        return closing ? plan_by_partition(planner, node, closing, flow) : refuse(planner, node, waits);
    if (!plan_along_stream(planner, node, flow))
        return false;
    if (gives_changes) { /* A row that comes out of order retracts the results that it changes. */
        mr_plan_gives_changes(planner, node, flow);
        node->emit = MR_EMIT_UPDATES;
    }
    return true;
}

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_exprs(visitor, node->over.partition, node->over.partition_count);
    mr_visit_sort_keys(visitor, node->over.order, node->over.order_count);
    for (uint32_t i = 0; i < node->over.call_count; i++)
        mr_visit_call(visitor, &node->over.calls[i].aggregate);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->over.partition_count ? node->over.partition[index] : NULL;
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    for (uint32_t i = 0; i < node->over.call_count; i++)
        mr_subexpressions_add_call(list, &node->over.calls[i].aggregate);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " each ", node->over.partition, node->over.partition_count);
    mr_explain_sort_keys(out, " in order of ", node->over.order, node->over.order_count);
    for (uint32_t i = 0; i < node->over.call_count; i++)
        mr_explain_call(out, i ? ", " : ": ", &node->over.calls[i].aggregate);
    if (node->over.is_top_n)
        mr_buf_printf(out, ", of the first %d", MR_OVER_TOP_N);
}

static void add_frame_bound(mr_buf *out, const mr_frame_bound *bound, bool range)
{
    if (bound->unbounded)
        mr_buf_text(out, " unbounded");
    else
        mr_buf_printf(out, " %" PRId64 "%s", range ? bound->us : bound->rows, range ? "us" : "");
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    const char **columns = own->columns;
    const mr_node *input = node->inputs[0];
    uint32_t count = input->schema->field_count;
    mr_describe_keys(tracer, out, node->over.partition, node->over.partition_count, columns);
    mr_describe_order(tracer, out, node->over.order, node->over.order_count, columns);
    mr_buf_text(out, node->over.closes ? " closing" : node->over.watermarked ? " watermarked" : "");
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        const mr_over_call *over = &node->over.calls[i];
        columns[count + i] = mr_trace_call(tracer, &over->aggregate, columns);
        mr_describe_call(tracer, out, i ? ", " : ": ", columns[count + i], over->aggregate.call);
        add_frame_bound(out, &over->from, over->range);
        add_frame_bound(out, &over->to, over->range);
    }
    mr_describe_live_columns(tracer, out, input, columns);
    mr_buf_text(out, node->changes == MR_RETRACTIONS ? " retracting" : "");
    mr_buf_text(out, node->over.is_top_n ? MR_OVER_TOP_N_MARK : "");
    return node->emit == MR_EMIT_WHOLE ? NULL : node;
}

/* sql/planner/order.c decides whether an OVER sorts a backlog, and whether it corrects its rows. */
const mr_operator mr_over_operator = {
    .name = "over",
    .keyed = true,
    .passes_columns = true,
    .takes_changes = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .plan = plan,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .describe_state = describe_state,
};
