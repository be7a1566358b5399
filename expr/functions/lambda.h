/* expr/functions/lambda.h: for the `lambda` and `bind` hooks of functions that take a lambda. */
#pragma once

#include "expr/functions/collection.h"

/* The type of the elements of an argument that is not yet checked. NULL, with an error, if it is no array. */
const mr_type *mr_lambda_element(mr_binder *binder, const mr_expr *array);

/* Copies the first `count` of the `offered` types, of which a lambda must name at least `least`. False if one is NULL.
 */
MR_MUST_USE bool mr_lambda_offer(mr_binder *binder, const mr_type *const *offered, uint32_t least, uint32_t most,
                                 const mr_type **types, uint32_t count, mr_span where);

bool mr_lambda_misplaced(mr_binder *binder, mr_span where); /* Refuses a lambda in this position. Returns false. */
