/* expr/node.h: the first and last step of binding any node that has arguments. */
#pragma once

#include "expr/bind.h"

/* Copies the array of arguments. */
mr_expr *mr_node_begin(mr_binder *binder, mr_expr_kind kind, const mr_type *type, mr_expr **args, uint32_t count,
                       mr_span where);
mr_expr *mr_node_begin_call(mr_binder *binder, const mr_function *function, mr_expr **args, uint32_t count,
                            mr_span where);

/* Gives the node an evaluator if it has only `call`, and folds it if it is constant. NULL if it is past a limit. */
mr_expr *mr_node_finish(mr_binder *binder, mr_expr *node);

/* For `bind` hooks: the call becomes `other`. False if that is NULL. */
MR_MUST_USE bool mr_node_become(mr_expr *call, const mr_expr *other);

/* For `bind` hooks: a column reference for each argument, from which to build a helper expression that runs on a row of
 * the arguments' values. */
mr_expr **mr_node_stand_ins(mr_binder *binder, const mr_expr *call);

/* For `bind` hooks: the call evaluates its arguments once, and gives what such a helper does. False if it is NULL. */
MR_MUST_USE bool mr_node_delegate(mr_expr *call, const mr_expr *helper);

/* For `bind` hooks: refuses unless argument `index` is a constant. */
MR_MUST_USE bool mr_node_need_constant(mr_binder *binder, const mr_expr *call, uint32_t index);

/* For `bind` hooks: refuses the count of arguments. `wanted` is as "an even number of". Returns false. */
bool mr_node_wrong_count(mr_binder *binder, const mr_expr *call, const char *wanted);
