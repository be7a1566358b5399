/* sql/planner/planning.h: what the planner's passes share. Each query goes through them in this order:
 *
 *     prepare.c          moves WHERE into inner joins, and finds out which nodes are streams
 *     flow.c             from the scans up: how each operator runs, or why it cannot
 *     changing.c         as part of that: what may follow a changing result. unique_keys.c finds its keys
 *     lowering.c         also as part of that: rewrites what has no changing operator of its own
 *     liveness.c         from the sink down: which columns are read; a joined table becomes a graph of its own
 *     operator_id.c      names each piece of state
 *     tidy.c             removes projections that only move columns
 *     order.c            which operators take a backlog in order of time, and which correct their rows
 *     static_order.c     which branches of a static union read their table separately
 *     subexpressions.c   drops unread expressions, and computes repeated ones once
 *
 * What is particular to one kind of node is in its hooks: sql/operators/operator.h. */
#pragma once

#include "sql/join_plan.h"
#include "sql/planner.h"

typedef struct {
    mr_plan *plan;
    mr_binder *binder;
    mr_arena *arena;
    mr_query *query;
    mr_output_mode mode;
    const struct mr_catalog *catalog;
    mr_input **changing_inputs; /* Each table with a primary key that a query may read as a stream of changes. */
    uint32_t changing_input_count;
    bool in_changing_query;  /* The node in hand is under an upsert sink or changes(). */
    bool has_constant_fault; /* The binder's error says which. */
} mr_planner;

typedef enum { MR_TIMELESS, MR_EVENT_TIME, MR_CLOCK_TIME } mr_time_source;

/* What is known about a timestamp or window. A window stands for its end. */
typedef struct {
    mr_time_source source;
    int64_t complete_after_us; /* No more rows come with the value v once time has reached v plus this. */
    int64_t delay_us;          /* Of its WATERMARK clause. */
    int64_t size_us;           /* Of a window, when they all have the same. */
    /* Spark too takes it for the event time: a WATERMARK column, a window of one, or that window's window_time().
     * Others, such as window.start, may drop rows as late only where Spark would refuse the query. */
    bool declared;
    bool punctual; /* An aggregate upstream has already dropped the rows that are late by this time. */
    bool may_tie;  /* The delay is 0, so a row that is as new as the newest has the watermark's own time. */
} mr_time;

typedef enum {
    MR_ROWS_FINAL,    /* Each row stands for ever. */
    MR_ROWS_UPDATES,  /* A row replaces an earlier one of its group. */
    MR_ROWS_WHOLE,    /* The whole result is emitted after each change. */
    MR_ROWS_CHANGING, /* Rows come and go: MR_RETRACTIONS. */
} mr_rows;

/* How many rows one record can become. */
typedef enum {
    MR_FAN_ONE,       /* At most one. */
    MR_FAN_ONE_CALL,  /* Several, all emitted by one call of one operator. */
    MR_FAN_SCATTERED, /* Several, perhaps from different workers or at different times. */
} mr_fan;

/* What the rows that leave a node are like. */
typedef struct {
    mr_time *times; /* For each column. */
    mr_rows rows;
    mr_fan fan;
    bool exchanged; /* The rows have been through a keyed operator. */
    /* For MR_ROWS_CHANGING, where `fan` counts changes: one record changes the row of each unique key at most once, in
     * one call of mr_emit_change. No passing state shows then, so an upsert sink need not wait for the step's end. */
    bool changes_once;
} mr_flow;

/* What comes between a node and its sink. */
typedef struct {
    bool accumulates; /* An aggregate, a processor or a join between streams, which cannot take a row back. */
    bool orders;      /* OVER, ORDER BY or LIMIT. */
    bool dedups;
    bool takes_updates;  /* A cool-down, whose rows are final even if those of an aggregate before it never are. */
    bool dedups_results; /* A DISTINCT that wants each window's final result, where windows close. */
    bool takes_changes;  /* It all takes MR_ROWS_CHANGING, up to an upsert sink or changes(). */
} mr_downstream;

MR_MUST_USE bool mr_plan_prepare(mr_planner *planner, mr_node **link);
MR_MUST_USE bool mr_plan_flow(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *out);
MR_MUST_USE bool mr_plan_liveness(mr_planner *planner, mr_node *node, const bool *live); /* NULL for every column. */
MR_MUST_USE bool mr_plan_check_constants(const mr_expr *expr, mr_error *err);            /* For subexpressions.c. */
void mr_plan_operator_ids(mr_planner *planner, mr_node *sink);
void mr_plan_tidy(mr_planner *planner, mr_node **link);
void mr_plan_order(mr_planner *planner, mr_node *sink);
void mr_plan_static_order(mr_planner *planner, mr_node *sink);
void mr_plan_subexpressions(mr_planner *planner, const mr_graph *graph);

/* The times of a node none of whose columns follows one. */
static inline mr_time *mr_plan_no_times(mr_planner *planner, const mr_node *node)
{
    return MR_ARENA_ARRAY(planner->arena, mr_time, node->schema->field_count);
}

/* For operators' `plan` hooks. `flow` comes as the input's, and leaves as the node's. */
/* For a node that appends columns. */
void mr_plan_widen_times(mr_planner *planner, const mr_node *node, mr_flow *flow);
/* For a keyed node whose input ends. Returns true. */
bool mr_plan_static(mr_planner *planner, mr_node *node, mr_emit_when emit, mr_flow *flow);
bool mr_plan_each_whole_result(mr_node *node); /* For a keyed node whose input is MR_ROWS_WHOLE. Returns true. */
MR_MUST_USE bool mr_plan_streaming_aggregate(mr_planner *planner, mr_node *node, mr_downstream downstream,
                                             mr_flow *flow);

/* changing.c */
/* For a keyed node that emits with mr_emit_change. Sets node->emit, and makes `flow` that of a changing result with no
 * times, which is scattered and may show passing states. The hook may then claim better. */
void mr_plan_gives_changes(mr_planner *planner, mr_node *node, mr_flow *flow);
/* Rows of a table with a primary key, as MR_UPSERTS: the scan's columns, then a change mark. The node that is returned
 * takes the scan's place, and is planned already. NULL on error. */
mr_node *mr_plan_upserts_of(mr_planner *planner, const mr_node *scan);

/* For operators' `plan_liveness` hooks. `used` has a bool for each column of an input. */
void mr_plan_mark_columns(const mr_expr *expr, void *used);
void mr_plan_mark_for_late_rows(const mr_planner *planner, const mr_node *node, uint32_t port, bool *used);

/* Orders and bounds both sides of a join between streams, and gives the times of its pairs. */
MR_MUST_USE bool mr_plan_join_times(mr_planner *planner, mr_node *node, mr_join_plan *join, const mr_flow *inputs,
                                    mr_time *pair);

/* Turns the broadcast side of a TABLE_JOIN, whose stored columns are known, into a graph. */
MR_MUST_USE bool mr_plan_broadcast_side(mr_planner *planner, mr_node *node, mr_join_plan *join);

/* A keyed table's columns, with a tombstone's key filled in, and last the MR_CHANGE_… columns. NULL on error. */
mr_node *mr_plan_keyed_records(mr_planner *planner, mr_node *scan);

/* time.c */
mr_time mr_time_of(const mr_expr *expr, const mr_time *columns);
mr_time mr_time_of_window(const mr_expr *time, const mr_window *window, const mr_time *columns);
mr_time mr_time_of_either(mr_time a, mr_time b);
/* Whether rows may be dropped as late by this time, even where Spark would run the query without it. */
bool mr_time_is_binding(mr_time time);
int mr_time_declared_column(const mr_type *schema, const mr_time *columns); /* The input's event time, or -1. */
/* Whether the expression is the whole seconds since 1970 of the TIMESTAMP that is its first argument. */
bool mr_plan_counts_seconds(const mr_expr *expr);
mr_expr *mr_plan_instant(mr_planner *planner, mr_expr *time); /* The timestamp itself, or a window's end. */
mr_expr *mr_plan_shift(mr_planner *planner, mr_expr *timestamp, int64_t by_us);
const char *mr_plan_duration(mr_arena *arena, int64_t us);

/* tree.c */
mr_node *mr_plan_node(mr_planner *planner, mr_node_kind kind, mr_node *input, const mr_type *schema);
/* `node` becomes a new node of that kind, with the same columns, over what it was. Returns that. */
mr_node *mr_plan_put_under(mr_planner *planner, mr_node *node, mr_node_kind kind);
mr_node *mr_plan_project(mr_planner *planner, mr_node *input, mr_expr **exprs, uint32_t count);
/* `node` becomes a projection of `inner`, which does its work now. Its column i is inner's column inner_columns[i]. */
void mr_plan_replace_by_projection(mr_planner *planner, mr_node *node, mr_node *inner, const uint32_t *inner_columns);
mr_expr *mr_plan_column(mr_planner *planner, const mr_node *of, uint32_t index);
mr_expr *mr_plan_move_columns(mr_planner *planner, const mr_expr *expr, int64_t by);
MR_MUST_USE bool mr_plan_split(mr_planner *planner, mr_expr *condition, mr_conjuncts *out); /* Appends. */
enum { MR_READS_LEFT = 1, MR_READS_RIGHT = 2, MR_READS_BOTH = 3 };
unsigned mr_plan_sides_read(const mr_expr *expr, uint32_t left_count);
bool mr_plan_share_an_input(const mr_node *a, const mr_node *b);
bool mr_plan_reads_a_pipe(const mr_node *node);
bool mr_plan_has_lag(const mr_node *node); /* The node, or one before it, holds the watermark back. */
/* The node is a lookup table's scan, or filters and projections over one. */
bool mr_plan_is_lookup_table(const mr_node *node);
void mr_plan_add_query(mr_planner *planner, mr_graph *graph, mr_query *query);

/* Calls `visit` for each SCAN at or under the node, joined tables included, until one call returns true. */
bool mr_plan_any_scan(const mr_node *node, bool (*visit)(const mr_node *scan, void *context), void *context);

/* Starts an error, to which the caller adds a cause and a hint. */
#define mr_plan_refuse(planner, node, code, ...) mr_bind_fail((planner)->binder, (node)->where, code, __VA_ARGS__)
void mr_plan_warn_unbounded(mr_planner *planner, const mr_node *node, const char *what, const char *hint);
