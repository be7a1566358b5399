/* AGGREGATE: GROUP BY. Its rows have the keys, then the aggregates. Planning decides when a group is emitted, and what
 * bounds the state. */
#include <stdlib.h>

#include "expr/aggregates/accumulator.h"
#include "sql/operators/aggregate.h"
#include "sql/planner/ttl.h"

#define MODE_CLASS "STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION"

static mr_time time_of_key(const mr_group_key *key, const mr_time *columns)
{
    return key->window ? mr_time_of_window(key->expr, key->window, columns) : mr_time_of(key->expr, columns);
}

/* A key such as window.start is complete only a while after the time that it holds. So the group closes by one more
 * key, which holds that later time, and the node becomes a projection that hides it. Returns the aggregate. */
static mr_node *add_closing_key(mr_planner *planner, mr_node *node, mr_expr *time)
{
    uint32_t key_count = node->aggregate.key_count, count = node->schema->field_count;
    mr_node *inner = mr_arena_copy(planner->arena, node, sizeof *node);
    inner->aggregate.keys = MR_ARENA_ARRAY(planner->arena, mr_group_key, key_count + 1);
    mr_copy(inner->aggregate.keys, node->aggregate.keys, key_count * sizeof(mr_group_key));
    inner->aggregate.keys[inner->aggregate.key_count++] = (mr_group_key){ .expr = time, .closes = true };

    mr_field *fields = MR_ARENA_ARRAY(planner->arena, mr_field, count + 1);
    uint32_t *inner_columns = MR_ARENA_ARRAY(planner->arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        inner_columns[i] = i + (i >= key_count);
        fields[inner_columns[i]] = node->schema->fields[i];
    }
    fields[key_count] = (mr_field){ "closes", time->type };
    inner->schema = mr_type_struct(planner->arena, fields, count + 1);
    mr_plan_replace_by_projection(planner, node, inner, inner_columns);
    return inner;
}

/* Marks the keys that close their group, and gives the times of all keys. Returns the aggregate, or NULL on error. */
static mr_node *choose_closing_keys(mr_planner *planner, mr_node *node, const mr_time *columns, bool must_close,
                                    mr_time *times)
{
    mr_time_source source = MR_TIMELESS;
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        mr_time time = time_of_key(key, columns);
        bool follows_clock = time.source == MR_CLOCK_TIME && key->window;
        if (!follows_clock && !(time.source == MR_EVENT_TIME && (must_close || mr_time_is_binding(time))))
            continue;
        times[i] = time;
        source = source == MR_EVENT_TIME ? source : time.source;
    }
    node->on_clock = source == MR_CLOCK_TIME;

    int trailing = -1;
    bool closes = false, closes_windows = false;
    for (uint32_t i = 0; source != MR_TIMELESS && i < node->aggregate.key_count; i++) {
        if (times[i].source == source && times[i].complete_after_us == 0)
            closes = node->aggregate.keys[i].closes = true;
        else if (times[i].source == source)
            trailing = (int)i;
        node->waits_for_ties |= times[i].may_tie;
        closes_windows |= times[i].source == source && !times[i].may_tie;
        times[i].punctual = true;
        if (times[i].source == MR_CLOCK_TIME)
            times[i] = (mr_time){ 0 }; /* The clock has passed this time when the row arrives downstream. */
    }
    node->lag_us = node->waits_for_ties && closes_windows;
    if (closes || trailing < 0)
        return node;
    mr_expr *time = mr_plan_shift(planner, node->aggregate.keys[trailing].expr, times[trailing].complete_after_us);
    return time ? add_closing_key(planner, node, time) : NULL;
}

static bool is_null_in_set(const mr_node *input, const mr_expr *key, uint32_t set)
{
    if (input->kind != MR_NODE_EXPAND || key->kind != MR_EXPR_COLUMN)
        return false;
    const mr_expr *value = input->project.exprs[(size_t)set * input->schema->field_count + key->index];
    return value->kind == MR_EXPR_CONSTANT && value->constant.null;
}

static bool has_closing_key(const mr_node *node)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        if (node->aggregate.keys[i].closes)
            return true;
    return false;
}

static bool every_group_closes(const mr_node *node)
{
    const mr_node *input = node->inputs[0];
    for (uint32_t set = 0; set < (input->kind == MR_NODE_EXPAND ? input->project.row_count : 1); set++) {
        bool closes = false;
        for (uint32_t i = 0; i < node->aggregate.key_count; i++)
            closes |= node->aggregate.keys[i].closes && !is_null_in_set(input, node->aggregate.keys[i].expr, set);
        if (!closes)
            return false;
    }
    return true;
}

static const mr_group_key *window_key(const mr_node *node, bool session_only)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        if (key->window && (key->window->gap || !session_only))
            return key;
    }
    return NULL;
}

static bool has_sliding_window(const mr_node *node)
{
    const mr_group_key *key = window_key(node, false);
    return key && key->window->slide_us < key->window->size_us;
}

static bool refuse_open_groups(mr_planner *planner, const mr_node *node, bool is_inner, const mr_time *columns)
{
    mr_error *err = planner->binder->error;
    const mr_group_key *window = window_key(node, false);
    if (is_inner)
        mr_plan_refuse(planner, node, MODE_CLASS,
                       "cannot feed another stateful operator from an aggregate whose groups are never final");
    else
        mr_plan_refuse(planner, node, MODE_CLASS,
                       "cannot run in append mode an aggregate whose groups are never final");

    const char *remedy = "Add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream's name, and group by "
                         "window(ts, '1 minute')";
    if (window && mr_time_of(window->expr, columns).source != MR_TIMELESS) {
        mr_error_cause(err, "Its window is over a time that the watermark has passed when the row arrives.");
        remedy = "Window the earlier window itself, as in window(window, '1 hour')";
    } else if (window) {
        mr_error_cause(err, "Its window is not over a column that has a watermark.");
        remedy = "Add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream's name, and window that very column";
    } else {
        mr_error_cause(err, "No key of its GROUP BY is a window or an event time.");
    }
    const char *other = is_inner ? ", or use 'outputMode' = 'upsert'. To count distinct values, use count(DISTINCT x)"
                                 : ", or use 'outputMode' = 'update'";
    return mr_error_hint(err, "%s%s.", remedy, other);
}

static bool refuse_ordered_updates(mr_planner *planner, const mr_node *node)
{
    mr_plan_refuse(planner, node, MODE_CLASS, "cannot sort, limit or rank the groups of a stream in update mode");
    mr_error_cause(planner->binder->error, "An update to one group would change the places of the others.");
    return mr_error_hint(
        planner->binder->error,
        "Use 'outputMode' = 'upsert'; or write the whole table each time, as to CREATE TABLE out USING console "
        "OPTIONS ('outputMode' = 'complete'); or group by a window over a column with a WATERMARK, "
        "and rank with PARTITION BY window.");
}

static bool refuse_session_updates(mr_planner *planner, const mr_node *node)
{
    mr_plan_refuse(planner, node, MODE_CLASS, "cannot run session windows in update mode");
    mr_error_cause(planner->binder->error, "Sessions merge, and an update cannot take back the ones that it replaces.");
    return mr_error_hint(planner->binder->error, "Give the sink 'outputMode' = 'append', with a WATERMARK on the "
                                                 "stream, or 'outputMode' = 'complete'.");
}

static void emit_whole_table(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    node->emit = MR_EMIT_WHOLE;
    node->steps = MR_STEPS_ALWAYS;
    flow->rows = MR_ROWS_WHOLE;
    flow->fan = MR_FAN_SCATTERED;
    flow->times = mr_plan_no_times(planner, node);
}

static bool gathers_values(const mr_node *node)
{
    for (uint32_t i = 0; i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        const mr_accumulator *accumulator = mr_accumulator_of(call->call);
        if (accumulator->holds || (call->distinct && !accumulator->ignores_repeats))
            return true;
    }
    return false;
}

static void bound_open_groups(mr_planner *planner, mr_node *node)
{
    if (node->aggregate.key_count == 0 && !gathers_values(node))
        node->bound = "one group";
    else if (node->emit == MR_EMIT_CLOSED)
        mr_plan_warn_unbounded(planner, node, "the grouping sets that have no window",
                               "They are never final, so they are never emitted. Put the window in every set, as in "
                               "GROUP BY window(ts, '1 minute'), ROLLUP (a, b).");
    else if (node->emit == MR_EMIT_WHOLE)
        mr_plan_warn_unbounded(planner, node, "every group of this aggregate",
                               "Complete mode forgets nothing. If keys keep coming, use 'outputMode' = 'update' and "
                               "group by a window over a column with a WATERMARK.");
    else
        mr_plan_warn_unbounded(planner, node, "every group of this aggregate",
                               "If keys keep coming, group by a window over a column with a WATERMARK.");
}

bool mr_plan_streaming_aggregate(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    bool is_complete = planner->mode == MR_MODE_COMPLETE;
    bool is_inner = downstream.accumulates || (is_complete ? downstream.dedups : downstream.orders);
    if (is_complete && !is_inner) {
        emit_whole_table(planner, node, flow);
        bound_open_groups(planner, node);
        return true;
    }
    bool must_close = is_inner || planner->mode == MR_MODE_APPEND;
    mr_time *times = mr_plan_no_times(planner, node);
    node = choose_closing_keys(planner, node, flow->times, must_close, times);
    if (!node)
        return false;
    bool closes = has_closing_key(node);
    must_close &= closes || is_inner || !downstream.takes_updates;
    if (must_close && !closes && downstream.orders && !downstream.accumulates && planner->mode == MR_MODE_UPDATE)
        return refuse_ordered_updates(planner, node);
    if (must_close && !closes)
        return refuse_open_groups(planner, node, is_inner, flow->times);
    /* Sessions have no updates, so a sink that names no mode gets them as they close. */
    must_close |=
        closes && (downstream.dedups_results || (window_key(node, true) && !planner->query->root->sink->mode_given));
    if (!must_close && window_key(node, true))
        return refuse_session_updates(planner, node);

    node->emit = must_close ? MR_EMIT_CLOSED : MR_EMIT_UPDATES;
    bool has_ttl = !closes && node->aggregate.key_count && mr_plan_ttl(planner, node);
    /* As a plain key, each sliding window is idle by itself. */
    if (has_ttl && has_sliding_window(node) && !mr_plan_assign_windows(planner, node, flow))
        return false;
    node->steps_by_epoch =
        !must_close && !downstream.takes_updates && !downstream.takes_changes && planner->query->root->sink->in_batches;
    if (node->steps_by_epoch)
        node->steps = MR_STEPS_SETTLED;
    else if (!must_close && flow->fan != MR_FAN_ONE)
        node->steps = flow->fan == MR_FAN_ONE_CALL ? MR_STEPS_EACH : MR_STEPS_SETTLED;
    if (every_group_closes(node))
        node->bound = node->on_clock ? "a group is dropped when the clock reaches its end"
                                     : "a group is dropped when the watermark reaches its end";
    else if (!has_ttl)
        bound_open_groups(planner, node);
    *flow = (mr_flow){ times, must_close ? MR_ROWS_FINAL : MR_ROWS_UPDATES, MR_FAN_SCATTERED, true };
    return true;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    mr_downstream after_input = downstream;
    after_input.accumulates = true;
    if (!mr_plan_flow(planner, node->inputs[0], after_input, flow))
        return false;
    if (!node->streaming)
        return mr_plan_static(planner, node, MR_EMIT_WHOLE, flow);
    if (flow->rows == MR_ROWS_CHANGING)
        return mr_plan_changing_aggregate(planner, node, flow);
    return mr_plan_streaming_aggregate(planner, node, downstream, flow);
}

/* Unread aggregates are computed all the same, so that the state stays as it is when a query's SELECT list changes. */
static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        mr_visit_expr(visitor, key->expr);
        mr_visit_expr(visitor, key->window ? key->window->gap : NULL);
    }
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        mr_visit_call(visitor, &node->aggregate.calls[i]);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->aggregate.key_count ? node->aggregate.keys[index].expr : NULL;
}

static int input_column(const mr_node *node, uint32_t column)
{
    return column < node->aggregate.key_count ? mr_column_read_by(node->aggregate.keys[column].expr) : -1;
}

static bool follows_arrival(const mr_expr *call)
{
    static const char *const names[] = { "any_value", "array_agg",  "collect_list", "first",     "first_value",
                                         "last",      "last_value", "listagg",      "string_agg" };
    for (size_t i = 0; i < MR_COUNT(names); i++)
        if (mr_expr_is_call(call, names[i]))
            return true;
    return false;
}

/* A lone count(*) goes through the same values whatever the order of the rows, though not at the same times. */
static bool depends_on_order(mr_planner *planner, const mr_node *node, bool updates_are_filtered)
{
    for (uint32_t i = 0; i < node->aggregate.call_count && node->emit != MR_EMIT_CHANGES; i++) {
        const mr_expr *call = node->aggregate.calls[i].call;
        bool only_counts = node->aggregate.call_count == 1 && mr_expr_is_call(call, "count") && !node->feeds_reordering;
        if (follows_arrival(call) || (node->emit == MR_EMIT_UPDATES && updates_are_filtered && !only_counts))
            return true;
    }
    return false;
}

static void list_subexpressions(mr_subexpressions *list, mr_node *node)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        mr_subexpressions_add(list, &node->aggregate.keys[i].expr, 1);
    mr_subexpressions_flush(list);
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        mr_subexpressions_add_call(list, &node->aggregate.calls[i]);
}

static void explain(mr_buf *out, const mr_node *node)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        if (key->window)
            mr_explain_window(out, i ? ", " : " by ", key->expr, key->window);
        else
            mr_explain_expr(out, i ? ", " : " by ", key->expr);
    }
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        mr_explain_call(out, i ? ", " : ": ", &node->aggregate.calls[i]);
}

typedef struct {
    const char *text;
    uint32_t index;
} listed;

static int compare_listed(const void *a, const void *b)
{
    const listed *first = a, *second = b;
    int order = strcmp(first->text, second->text);
    return order ? order : MR_ORDER(first->index, second->index);
}

/* The calls come in the order of the SELECT list, which may change. So they are kept in the order of their texts, and
 * a projection puts them back. Returns the aggregate. */
static mr_node *sort_calls(mr_tracer *tracer, mr_node *node, const listed *calls)
{
    mr_arena *arena = tracer->planner->arena;
    uint32_t key_count = node->aggregate.key_count, count = node->schema->field_count;
    mr_node *inner = mr_arena_copy(arena, node, sizeof *node);
    mr_field *fields = MR_ARENA_ARRAY(&tracer->scratch, mr_field, count);
    uint32_t *inner_columns = MR_ARENA_ARRAY(&tracer->scratch, uint32_t, count);
    inner->aggregate.calls = MR_ARENA_ARRAY(arena, mr_aggregate_call, count - key_count);
    inner->live = MR_ARENA_ARRAY(arena, bool, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t was = i < key_count ? i : key_count + calls[i - key_count].index;
        if (i >= key_count)
            inner->aggregate.calls[i - key_count] = node->aggregate.calls[was - key_count];
        fields[i] = node->schema->fields[was];
        inner->live[i] = node->live[was];
        inner_columns[was] = i;
    }
    inner->schema = mr_type_struct(arena, fields, count);
    mr_plan_replace_by_projection(tracer->planner, node, inner, inner_columns);
    return inner;
}

/* Under state.ttl, DISTINCT values are stored where they can be listed, and each sliding window under its own key. */
static bool is_stored_for_ttl(const mr_node *node)
{
    bool differs = node->inputs[0]->kind == MR_NODE_WINDOW;
    for (uint32_t i = 0; i < node->aggregate.call_count; i++) {
        const mr_accumulator *accumulator = mr_accumulator_of(node->aggregate.calls[i].call);
        differs |= node->aggregate.calls[i].distinct && !accumulator->holds && !accumulator->ignores_repeats;
    }
    return differs && node->ttl_us;
}

/* Keeps what has been written from `start` on, for rt/checkpoint/calls.h. */
static void keep_description(const mr_tracer *tracer, const mr_buf *out, size_t start, mr_description *kept)
{
    const char **by_style[] = { &kept->in_version_1, &kept->hidden, &kept->shown };
    *by_style[tracer->secrets] =
        mr_arena_string(tracer->planner->arena, (mr_bytes){ out->data + start, out->size - start });
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    const char **input = inputs[0].columns, **columns = own->columns;
    uint32_t key_count = node->aggregate.key_count, call_count = node->aggregate.call_count;
    for (uint32_t i = 0; i < key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        columns[i] = key->window ? mr_trace_window(tracer, key->expr, key->window, input)
                                 : mr_trace_operand(tracer, key->expr, input);
        mr_describe_typed(tracer, out, i ? ", " : " by ", columns[i], key->expr->type);
        mr_buf_text(out, !key->closes ? "" : node->on_clock ? " closing by the clock" : " closing");
    }
    mr_buf_text(out, node->aggregate.expires ? " closing" : "");
    mr_buf_text(out, node->emit == MR_EMIT_CHANGES ? " retracting" : is_stored_for_ttl(node) ? " expiring" : "");
    listed *calls = MR_ARENA_ARRAY(&tracer->scratch, listed, call_count);
    for (uint32_t i = 0; i < call_count; i++) {
        columns[key_count + i] = mr_trace_call(tracer, &node->aggregate.calls[i], input);
        calls[i] = (listed){ columns[key_count + i], i };
    }
    bool sorts = tracer->secrets == MR_SECRETS_AS_IN_VERSION_1; /* The first pass settles the stored order. */
    if (sorts)
        qsort(calls, call_count, sizeof *calls, compare_listed);
    keep_description(tracer, out, 0, &node->aggregate.description);
    for (uint32_t i = 0; i < call_count; i++) {
        mr_aggregate_call *call = &node->aggregate.calls[calls[i].index];
        size_t start = out->size + strlen(", ");
        mr_describe_call(tracer, out, i ? ", " : ": ", calls[i].text, call->call);
        keep_description(tracer, out, start, &call->description);
    }
    return sorts ? sort_calls(tracer, node, calls) : node;
}

const mr_operator mr_aggregate_operator = {
    .name = "aggregate",
    .keyed = true,
    .takes_changes = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .input_column = input_column,
    .plan = plan,
    .depends_on_order = depends_on_order,
    .list_subexpressions = list_subexpressions,
    .explain = explain,
    .describe_state = describe_state,
};
