/* expr/types/inference.h: the type that sample values have in common, for the schema_of functions.
 * The fields of a struct are in order of name, and VOID stands for what no sample has shown. Functions that return a
 * type return NULL once the row's budget is spent, and take NULL, so calls can be nested. */
#pragma once

#include "expr/json/scalar.h"
#include "expr/node.h"

typedef struct {
    const mr_expr *call;
    mr_eval *eval;
    const mr_type *mixed; /* For values that have nothing in common: STRING or VARIANT. */
    bool repeats;         /* As in XML, a value may be an array with one element. */
} mr_inference;

const mr_type *mr_infer_common(const mr_inference *inference, const mr_type *a, const mr_type *b);
const mr_type *mr_infer_struct(const mr_inference *inference, mr_field *fields, uint32_t count); /* Sorts them. */

/* What a reader would be given: VOID becomes STRING, or with `drops_nulls` is left out, as empty structs are.
 * NULL if nothing is left. */
const mr_type *mr_infer_settle(mr_arena *arena, const mr_type *type, bool drops_nulls);

/* Gives the type as SQL. In a variant's, a struct is called OBJECT. */
MR_MUST_USE bool mr_infer_give(const mr_inference *inference, const mr_type *type, mr_value *out);

const mr_type *mr_infer_decimal(mr_arena *arena, mr_bytes text); /* The least that holds the number, or NULL. */

/* DATE, TIMESTAMP or STRING. */
const mr_type *mr_infer_time(const mr_json_options *options, mr_bytes text, bool prefers_date);

/* For `bind` hooks: the first argument must be a constant string, and not null. */
MR_MUST_USE bool mr_bind_sample(mr_binder *binder, mr_expr *call);
