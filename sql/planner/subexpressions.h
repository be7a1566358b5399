/* sql/planner/subexpressions.h: common subexpression elimination, for operators' `list_subexpressions` hooks. */
#pragma once

#include "sql/planner/planning.h"

/* Pointers to the expressions that a node evaluates after one mr_eval_begin. */
typedef struct {
    mr_planner *planner;
    bool streaming;
    mr_expr ***links;
    uint32_t count;
} mr_subexpressions;

void mr_subexpressions_add(mr_subexpressions *self, mr_expr **links, uint32_t count); /* Skips NULL expressions. */
void mr_subexpressions_add_call(mr_subexpressions *self, mr_aggregate_call *call);

/* Rewrites the listed expressions and empties the list. A hook calls it between two rows; the pass does at the end. */
void mr_subexpressions_flush(mr_subexpressions *self);
