/* expr/types/coerce.h: puts implicit casts on the arguments of a call, by the rules of expr/types/type_rules.h. */
#pragma once

#include "expr/types/type_rules.h"

/* As mr_bind_unify. */
const mr_type *mr_coerce_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_widening widening, mr_span where);

/* Casts an argument of the call, in place. */
MR_MUST_USE bool mr_coerce_arg(mr_binder *binder, mr_expr *call, uint32_t index, const mr_type *to);

/* Casts the two arguments of an operator to one type, or to two decimal types. */
MR_MUST_USE bool mr_coerce_operands(mr_binder *binder, mr_expr *call);

/* The errors of an operator whose arguments have no common type, and of a type that has no order. */
bool mr_coerce_fail_operands(mr_binder *binder, const mr_expr *call);
MR_MUST_USE bool mr_coerce_check_order(mr_binder *binder, const mr_expr *call, const mr_type *type);
