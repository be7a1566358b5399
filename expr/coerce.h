/* expr/coerce.h: Spark's rules for which types meet, and in which type. ANSI mode and the legacy one differ. */
#pragma once

#include "expr/bind.h"

typedef enum {
    MR_WIDEN_LOSSLESS, /* Within a family, where one type holds the other. */
    MR_WIDEN_NUMBERS,  /* Also decimals with any number. */
    MR_WIDEN_STRINGS,  /* Also strings with other types: mr_bind_common_type. */
} mr_widening;

/* Both return NULL, with no error, if there is no such type. */
const mr_type *mr_coerce_widen(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening);
const mr_type *mr_coerce_param(mr_binder *binder, const mr_type *from, mr_param param);

/* Whether an argument of one type is cast to a parameter of the other without being asked. */
bool mr_coerce_is_implicit(const mr_binder *binder, const mr_type *from, const mr_type *to);

/* As mr_bind_unify. */
const mr_type *mr_coerce_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_widening widening, mr_span where);

/* The decimal type that holds every value of a number type. */
const mr_type *mr_coerce_decimal(mr_arena *arena, const mr_type *number);

/* Casts an argument of the call, in place. */
MR_MUST_USE bool mr_coerce_arg(mr_binder *binder, mr_expr *call, uint32_t index, const mr_type *to);

/* Casts the two arguments of an operator to one type, or to two decimal types. */
MR_MUST_USE bool mr_coerce_operands(mr_binder *binder, mr_expr *call);

/* The errors of an operator whose arguments have no common type, and of a type that has no order. */
bool mr_coerce_fail_operands(mr_binder *binder, const mr_expr *call);
MR_MUST_USE bool mr_coerce_check_order(mr_binder *binder, const mr_expr *call, const mr_type *type);

MR_MUST_USE bool mr_coerce_can_cast(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi);
