/* sql/analyzer/match.h: what the three parts that bind MATCH_RECOGNIZE share. */
#pragma once

#include "sql/analyzer/analyzer.h"

/* The argument of FIRST, LAST, PREV or an aggregate, which is evaluated on one row at a time. */
typedef struct {
    int variable;       /* The variable that its columns name, or -1 for none so far. */
    uint32_t prev_rows; /* The furthest that a PREV in it reaches. */
    bool is_in_prev;
} mr_match_argument;

typedef struct mr_match_scope {
    mr_match_plan *plan;
    uint32_t earliest[MR_MATCH_VARIABLES_MAX]; /* The fewest rows of a match that come before each variable. */
    int defining;                              /* The variable whose condition is being bound, or -1 in MEASURES. */
    mr_match_argument *argument;               /* Or NULL outside one. */
} mr_match_scope;

/* Whether this part of a plain pattern is greedy, so that the next part gets only a row that does not fit this part's
 * variable. */
static inline bool mr_ast_keeps_rows(const mr_ast_pattern *part)
{
    return !part->reluctant && part->min < part->max && part->max > 1;
}

/* match_pattern.c: fills in the variables' names, the positions, and all else that the pattern alone decides. */
MR_MUST_USE bool mr_compile_pattern(mr_analyzer *analyzer, const mr_ast_pattern *pattern, mr_match_scope *match);
int mr_match_variable_index(const mr_match_plan *plan, const char *name); /* Or -1. */

/* match_expressions.c: adds a column to the wide row, unless it has the same already. */
mr_expr *mr_match_column_of(mr_analyzer *analyzer, mr_match_plan *plan, mr_match_column column, const mr_type *type,
                            mr_span where);
