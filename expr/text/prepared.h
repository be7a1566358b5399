/* expr/text/prepared.h: a string argument that has to be compiled before use, such as a pattern or a format.
 * A constant one is compiled while binding, into the call's `data`. Any other is compiled for each row. */
#pragma once

#include "expr/bind.h"

/* Gives NULL after a USAGE error. */
typedef const void *mr_prepare_fn(mr_arena *arena, mr_bytes text, mr_error *err);

/* A bad constant refuses the query, unless a NULL among the arguments means that it will never be used. */
MR_MUST_USE bool mr_prepare_constant(mr_binder *binder, mr_expr *call, uint32_t index, mr_prepare_fn *prepare);

/* Gives NULL after rejecting the row. */
static inline const void *mr_prepared(const mr_expr *call, mr_eval *eval, mr_bytes text, mr_prepare_fn *prepare)
{
    const void *prepared = call->data ? call->data : prepare(eval->arena, text, eval->error);
    if (MR_UNLIKELY(!prepared)) {
        eval->error->fault = MR_FAULT_RECORD;
        eval->error->where = call->where;
    }
    return prepared;
}

/* Charges the row's budget for a search that may compare up to `needle_size` bytes at each place in a text. */
MR_MUST_USE bool mr_admit_scans(mr_eval *eval, const mr_expr *call, size_t text_size, size_t needle_size);

/* Adds a constant as the last argument of a call that is being bound. */
void mr_append_argument(mr_binder *binder, mr_expr *call, const mr_type *type, mr_value value);
