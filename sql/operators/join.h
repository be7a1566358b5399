/* sql/operators/join.h: what the files that plan a join share. */
#pragma once

#include "sql/planner/planning.h"

/* join_plan.c */
extern const char *const mr_join_kind_names[];                              /* With their articles, for messages. */
mr_join_plan *mr_join_take_apart(mr_planner *planner, const mr_node *node); /* NULL on error. */
/* If one operand reads only the left side and the other only the right, gives each over its own side's columns. */
bool mr_join_split_comparison(mr_planner *planner, const mr_expr *call, uint32_t left_count, mr_expr *operands[2]);
bool mr_join_can_broadcast(const mr_node *node, uint32_t side);
/* Turns the node into a TABLE_JOIN. `out` comes as the flow of the other side. */
void mr_join_broadcast(mr_planner *planner, mr_node *node, mr_join_plan *join, uint32_t side, mr_flow *out);
/* Finishes a keyed join whose result only appends, once its times are planned. */
MR_MUST_USE bool mr_join_appends(mr_planner *planner, mr_node *node, mr_join_plan *join, const mr_flow inputs[2],
                                 mr_time *pair, mr_flow *out);

/* join_changing.c */
void mr_join_keep_as_lookup(mr_node *side); /* Does nothing unless the side is a table with a primary key. */
/* Plans a join of two inputs that are not static, when what follows takes changes. */
MR_MUST_USE bool mr_join_plan_for_changes(mr_planner *planner, mr_node *node, mr_join_plan *join, mr_flow *out);
