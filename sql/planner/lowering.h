/* sql/planner/lowering.h: forms that have no changing operator of their own, rewritten into those that do.
 * Each function takes a node that is not planned yet, and leaves one that is not planned either. */
#pragma once

#include "sql/planner/planning.h"

/* Static rows become a changing result, which has them from its start. */
MR_MUST_USE bool mr_lower_static_rows(mr_planner *planner, mr_node **link);

/* Whether an OVER on its way to an upsert sink or changes() has to be a join of its rows with their GROUP BY. */
bool mr_can_lower_over(const mr_node *over);
MR_MUST_USE bool mr_lower_over(mr_planner *planner, mr_node *over);
