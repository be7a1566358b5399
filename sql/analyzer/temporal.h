/* sql/analyzer/temporal.h: recent(), DISTINCT ON … WITHIN INTERVAL, and FOR SYSTEM_TIME AS OF. */
#pragma once

#include "sql/analyzer/analyzer.h"

/* These two give NULL on error. */
mr_node *mr_call_recent(mr_context context, const mr_ast_expr *call);
mr_node *mr_make_cool_down(mr_analyzer *analyzer, mr_node *dedup, const mr_ast_expr *interval);

/* `joined` is the analyzed join of `left` and `table`, or nodes on top of it. That join becomes an AS_OF_JOIN. */
MR_MUST_USE bool mr_make_as_of_join(mr_context context, const mr_ast_relation *ast, mr_relation left, mr_node *table,
                                    mr_node *joined);
