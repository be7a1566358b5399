/* expr/types/type_rules.h: Spark's rules for which types meet, in which type, and which casts exist. ANSI mode and the
 * legacy one differ. Nothing here builds an expression. */
#pragma once

#include "expr/bind.h"

typedef enum {
    MR_WIDEN_LOSSLESS, /* Within a family, where one type holds the other. */
    MR_WIDEN_NUMBERS,  /* Also decimals with any number. */
    MR_WIDEN_STRINGS,  /* Also strings with other types: mr_bind_common_type. */
} mr_widening;

/* Both return NULL, with no error, if there is no such type. */
const mr_type *mr_type_widen(mr_binder *binder, const mr_type *a, const mr_type *b, mr_widening widening);
const mr_type *mr_type_for_param(mr_binder *binder, const mr_type *from, mr_param param);

/* Whether an argument of one type is cast to a parameter of the other without being asked. */
bool mr_type_casts_implicitly(const mr_binder *binder, const mr_type *from, const mr_type *to);

/* The decimal type that holds every value of a number type. */
const mr_type *mr_type_as_decimal(mr_arena *arena, const mr_type *number);

bool mr_type_is_exact_number(const mr_type *type); /* An integer or a decimal. */

/* Whether a variant can stand for values of this type. CAST reads `objects` as structs and maps, but makes none. */
bool mr_type_fits_variant(const mr_type *type, bool objects);

MR_MUST_USE bool mr_type_can_cast(const mr_type *from, const mr_type *to, mr_cast_mode mode, bool ansi);
