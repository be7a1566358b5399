/* Adds a note to a query whose results wait for event time to pass, since a quiet input holds those back. A plain
 * window gets none: a user who asks for final results expects them to wait, and an empty window has no result. */
#include "sql/planner/silence.h"

static bool closes_sessions(const mr_node *node)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        if (node->aggregate.keys[i].window && node->aggregate.keys[i].window->gap)
            return true;
    return false;
}

/* Describes the node's results that wait only for time to pass. NULL if it has none. */
static const char *what_waits(const mr_node *node, bool is_filtered)
{
    if (node->kind == MR_NODE_RECENT)
        return "rows leave recent()";
    if (node->kind == MR_NODE_MATCH)
        return "a pattern's match is emitted";
    if (node->kind == MR_NODE_AS_OF_JOIN)
        return "this join emits a row";
    if (node->kind == MR_NODE_OVER && node->emit == MR_EMIT_CLOSED && !node->on_clock && is_filtered)
        return "a row leaves OVER and is tested";
    if (node->kind == MR_NODE_PROCESS && node->process.routine->timers == MR_TIMERS_EVENT)
        return "this processor's timers fire";
    if (node->kind == MR_NODE_JOIN && node->emit == MR_EMIT_UPDATES &&
        (node->join.plan->sides[0].preserved || node->join.plan->sides[1].preserved))
        return "this join emits a row that has no match";
    if (node->kind != MR_NODE_AGGREGATE || node->emit != MR_EMIT_CLOSED || node->on_clock)
        return NULL;
    return closes_sessions(node) ? "a session ends" : is_filtered ? "a window closes and is tested" : NULL;
}

static void add_note(mr_planner *planner, const mr_node *node, const char *what)
{
    mr_plan *plan = planner->plan;
    mr_error note;
    mr_error_set(&note, MR_FAULT_NONE, node->where, "in query \"%s\", %s only when event time moves on",
                 planner->query->name, what);
    mr_error_cause(&note, "An input that goes quiet holds the watermark until its next record.");
    mr_error_hint(&note, "To let time pass in silence, SET watermark.advanceWhenIdle = '10 seconds'.");
    MR_ARENA_PUSH(planner->arena, plan->notes, plan->note_count, note);
}

/* Returns whether it added a note. */
static bool visit(mr_planner *planner, const mr_node *node, bool is_filtered)
{
    const char *what = node->streaming ? what_waits(node, is_filtered) : NULL;
    if (what)
        add_note(planner, node, what);
    is_filtered = node->kind == MR_NODE_FILTER || (is_filtered && !mr_node_is_keyed(node));
    for (uint32_t i = 0; !what && i < node->input_count; i++)
        if (visit(planner, node->inputs[i], is_filtered))
            return true;
    return what != NULL;
}

void mr_plan_note_silence(mr_planner *planner, const mr_node *sink)
{
    if (!planner->plan->settings.advance_when_idle_us)
        visit(planner, sink, false);
}
