/* sql/planner/changing.h: how changing results are planned.
 *
 * A result may change only on its way to an upsert sink or to changes(). There, `takes_changes` reaches each operator,
 * which gives retractions if it must and appends if it can. Everywhere else Spark's rules hold. */
#pragma once

#include "sql/planner/planning.h"

/* changing.c */
void mr_plan_choose_mode(mr_planner *planner, mr_node *sink);
bool mr_plan_wants_changes(const mr_node *node);     /* An upsert sink, changes(), or some cool-downs. */
bool mr_plan_takes_retractions(const mr_node *node); /* One of its inputs gives them. */
/* Whether recent() is read, or a table with a primary key in some other way than as a lookup table. */
bool mr_plan_reads_changing_table(const mr_node *node);
const mr_input *mr_plan_changing_input(mr_planner *planner, const mr_node *scan); /* NULL on error. */
void mr_plan_drop_unread_lookups(mr_plan *plan);
/* These two come before and after each `plan` hook. */
mr_downstream mr_plan_downstream_for(const mr_node *node, mr_downstream downstream);
MR_MUST_USE bool mr_plan_check_changes(mr_planner *planner, mr_node *node, mr_downstream downstream,
                                       const mr_flow *flow);
/* Refuses, or makes right, a node that may not give the same rows when they are taken back. */
MR_MUST_USE bool mr_plan_check_repeatable(mr_planner *planner, mr_node *node);
bool mr_plan_explain_refused_changes(mr_planner *planner, const char *why); /* Adds a cause and a hint. */
/* A time after which the key changes no more, or NULL. With `drops_late_rows`, the operator must see to that. */
mr_expr *mr_plan_expiry(mr_planner *planner, mr_expr *const *keys, uint32_t count, const mr_time *columns,
                        bool drops_late_rows);

/* sql/operators/last_row.c: each turns the node into a LAST_ROW. */
MR_MUST_USE bool mr_plan_changing_table(mr_planner *planner, mr_node *scan, mr_flow *flow);
MR_MUST_USE bool mr_plan_updates_as_changes(mr_planner *planner, mr_node *aggregate, mr_flow *flow);
const mr_expr *mr_by_key_part(const mr_node *node, uint32_t port, uint32_t index); /* A `key` hook. */

/* sql/operators/top_n.c. The last two turn a node whose input is planned into a TOP_N. */
void mr_plan_rank_limits(mr_node *node);
bool mr_plan_only_ranks(const mr_node *over);
MR_MUST_USE bool mr_plan_ranking(mr_planner *planner, mr_node *over, mr_flow *flow);
MR_MUST_USE bool mr_plan_changing_sort(mr_planner *planner, mr_node *sort, mr_flow *flow);

/* sql/operators/changes.c: puts a CHANGES in front of the sink, whose input is planned. */
MR_MUST_USE bool mr_plan_upsert_sink(mr_planner *planner, mr_node *sink, mr_flow *flow);

/* unique_keys.c, for nodes that are planned. */
typedef enum {
    MR_NOT_UNIQUE, /* As far as can be shown. */
    MR_UNIQUE,
    MR_UNIQUE_AS_KEPT, /* It also has all of the key under which the last keyed operator keeps each row. */
} mr_uniqueness;

mr_uniqueness mr_plan_uniqueness(mr_planner *planner, mr_node *node, mr_expr *const *key, uint32_t count);
const mr_unique_key *mr_plan_unique_key(mr_planner *planner, mr_node *node); /* A least one, or NULL. */
void mr_plan_unique_keys(mr_planner *planner, mr_node *sink);                /* Sets each node's `unique_key`. */
