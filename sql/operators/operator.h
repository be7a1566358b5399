/* sql/operators/operator.h: all that the analyzer and the planner need to know about one kind of node.
 * Each kind defines an mr_operator in a file of this folder, and has a row in sql/node_kinds.h. The passes in
 * sql/planner/ call the hooks. filter.c is the smallest example, and dedup.c the smallest with state. */
#pragma once

#include "sql/planner/explain.h"
#include "sql/planner/operator_id.h"
#include "sql/planner/planning.h"
#include "sql/planner/subexpressions.h"

typedef struct {
    void (*visit)(const mr_expr *expr, void *context);
    void *context;
} mr_expr_visitor;

/* Every kind has a `name`, and a keyed kind has `plan` and `describe_state`. Any other hook may be NULL. */
typedef struct {
    const char *name; /* As `millrace check`, the metrics and operator ids show it, which makes it stored format. */
    const char *(*name_of)(const mr_node *node); /* Replaces `name`, if that depends on the node. */

    bool keyed;              /* The node has state, and gets its rows through an exchange. */
    bool passes_columns;     /* The node's rows start with its input's columns, unchanged. */
    bool reads_every_column; /* The node needs all of its input's columns, whatever its expressions read. */
    bool drops_rows;         /* The node passes some rows and not others, depending on their values. */
    bool delays_rows;        /* The node may emit a row after the watermark has passed it, even with MR_EMIT_UPDATES. */
    bool reusable;           /* Copies of the node in a WITH query can reuse each other's results: sql/reuse.h. */
    /* The keyed node can take MR_ROWS_CHANGING. Otherwise its `plan` gets `takes_changes` cleared, and such an input is
     * refused. Either way it may give changes, which are refused in turn if what follows cannot take them. */
    bool takes_changes;

    /* Visits every expression of the node. A column that neither they nor the key read may arrive as null. */
    void (*visit_exprs)(const mr_node *node, const mr_expr_visitor *visitor);
    /* As mr_node_key. It must agree with the `route` of the node's class. NULL if all rows have the empty key. */
    const mr_expr *(*key)(const mr_node *node, uint32_t port, uint32_t index);
    /* As mr_node_input_column. Without this hook, `passes_columns` gives the answer. */
    int (*input_column)(const mr_node *node, uint32_t column);

    /* Plans the inputs with mr_plan_flow, then decides how the node runs or refuses it, and says in `flow` what its
     * rows are like. A keyed node sets node->bound, or calls mr_plan_warn_unbounded. Without this hook, the node emits
     * at most one row for each that it gets, and only the columns that it passes keep their times. */
    bool (*plan)(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow);
    /* Replaces the usual way of finding the live columns of the inputs. node->live is already set. */
    bool (*plan_liveness)(mr_planner *planner, mr_node *node);
    /* Whether a keyed node's results depend on the order of its rows, so that it must sort a backlog by time. */
    bool (*depends_on_order)(mr_planner *planner, const mr_node *node, bool updates_are_filtered);
    /* Lists the expressions that the node evaluates on one row, so that their common parts are computed once. */
    void (*list_subexpressions)(mr_subexpressions *list, mr_node *node);

    /* Appends what follows the name in the node's line of `millrace check`. */
    void (*explain)(mr_buf *out, const mr_node *node);
    /* Says where the node's columns come from. Without this hook, mr_trace_inputs does if `passes_columns` is set.
     * Columns that are left NULL are named after the operator. */
    void (*trace)(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own);
    /* Appends to the operator id all that gives the node's state its meaning. The text is stored format. Returns the
     * node that owns the state, or NULL if no state outlives a checkpoint. */
    mr_node *(*describe_state)(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs,
                               mr_lineage *own);
} mr_operator;

#define MR_DECLARE_OPERATOR(kind, planning, class_of) extern const mr_operator planning;
MR_NODE_KINDS(MR_DECLARE_OPERATOR)

const mr_operator *mr_operator_of(const mr_node *node);
void mr_node_visit_exprs(const mr_node *node, const mr_expr_visitor *visitor);

/* For `visit_exprs` hooks. NULL expressions are skipped. */
void mr_visit_expr(const mr_expr_visitor *visitor, const mr_expr *expr);
void mr_visit_exprs(const mr_expr_visitor *visitor, mr_expr *const *exprs, uint32_t count);
void mr_visit_sort_keys(const mr_expr_visitor *visitor, const mr_sort_key *keys, uint32_t count);
void mr_visit_call(const mr_expr_visitor *visitor, const mr_aggregate_call *call);

/* For `input_column` hooks: the column that the expression merely reads, or -1. */
int mr_column_read_by(const mr_expr *expr);

/* Hooks that several kinds use. The first two are for the kinds that have node->timed. */
void mr_timed_visit_exprs(const mr_node *node, const mr_expr_visitor *visitor);
const mr_expr *mr_timed_key_part(const mr_node *node, uint32_t port, uint32_t index);
bool mr_always_depends_on_order(mr_planner *planner, const mr_node *node, bool updates_are_filtered);
