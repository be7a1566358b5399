/* PROCESS: a user's stateful processor. A second input is its initial state. */
#include "sql/operators/operator.h"

static bool plan_initial_state(mr_planner *planner, mr_node *node)
{
    mr_flow flow;
    if (!mr_plan_flow(planner, node->inputs[1], (mr_downstream){ 0 }, &flow))
        return false;
    if (!node->inputs[1]->streaming && !flow.exchanged)
        return true;
    mr_plan_refuse(planner, node, NULL, "the initial state of a processor must be static rows, not grouped or sorted");
    return mr_error_hint(planner->binder->error, "Write them to a file first, and read that as a static table.");
}

static bool plan_event_times(mr_planner *planner, mr_node *node, const mr_time *input, mr_time *output)
{
    const mr_routine *routine = node->process.routine;
    const mr_option *named = routine->event_time_column;
    int column = mr_time_declared_column(node->inputs[0]->schema, input);
    node->process.time_column = routine->timers == MR_TIMERS_EVENT ? column : -1;
    if (column < 0 && (routine->timers == MR_TIMERS_EVENT || named)) {
        mr_plan_refuse(planner, node, NULL, "processor \"%s\" follows event time, but its rows have none",
                       routine->declared.name);
        return mr_error_hint(planner->binder->error, "Write TABLE(name WATERMARK ts DELAY OF INTERVAL 10 SECONDS).");
    }
    node->process.takes_ties = column >= 0 && input[column].may_tie;
    if (!named)
        return true;
    int index = mr_type_field_index(node->schema, named->value);
    if (index < 0 || node->schema->fields[index].type->kind != MR_TIMESTAMP)
        return mr_bind_fail(planner->binder, named->value_at, NULL,
                            "function \"%s\" returns no TIMESTAMP column \"%s\"", routine->declared.name, named->value);
    output[index] = (mr_time){
        .source = MR_EVENT_TIME, .delay_us = input[column].delay_us, .declared = true, .may_tie = input[column].may_tie
    };
    return true;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    downstream.accumulates = true;
    if (!mr_plan_flow(planner, node->inputs[0], downstream, flow))
        return false;
    if (!node->inputs[0]->streaming) {
        mr_plan_refuse(planner, node, NULL, "a stateful processor needs a stream");
        return mr_error_hint(planner->binder->error, "Read a file table as one, with TABLE(STREAM name).");
    }
    mr_time *times = mr_plan_no_times(planner, node);
    if ((node->input_count > 1 && !plan_initial_state(planner, node)) ||
        !plan_event_times(planner, node, flow->times, times))
        return false;
    node->emit = MR_EMIT_UPDATES;
    node->on_clock = node->process.routine->timers == MR_TIMERS_CLOCK;
    node->bound = "what the processor clears, and its TTLs";
    *flow = (mr_flow){ times, MR_ROWS_FINAL, MR_FAN_SCATTERED, true };
    return true;
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->process.key_count ? node->process.keys[port][index] : NULL;
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_buf_printf(out, " %s", node->process.routine->declared.name);
    mr_explain_exprs(out, " by ", node->process.keys[0], node->process.key_count);
}

/* The initial state is no part of the operator id, so that it can be left out of the SQL once it has been read. */
static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    own->sources = inputs[0].sources;
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    static const char *const timers[] = { "no timers", "timers on the clock", "timers on the watermark" };
    mr_describe_keys(tracer, out, node->process.keys[0], node->process.key_count, inputs[0].columns);
    mr_buf_printf(out, ": %s, %s", node->process.routine->declared.name, timers[node->process.routine->timers]);
    return node;
}

const mr_operator mr_process_operator = {
    .name = "processor",
    .keyed = true,
    .reads_every_column = true,
    .delays_rows = true,
    .key = key_part,
    .plan = plan,
    .depends_on_order = mr_always_depends_on_order,
    .explain = explain,
    .trace = trace,
    .describe_state = describe_state,
};
