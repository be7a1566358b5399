/* expr/binary/fit.h: converts a scalar between a schema's type and a column's type, where there is only one sensible
 * conversion. A value that does not fit is an error, never a null. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "expr/value.h"

typedef struct mr_fit mr_fit;

/* Sets *out to NULL if no conversion is needed. `name` is the field's name, for messages. */
MR_MUST_USE bool mr_fit_create(mr_arena *arena, const char *name, const mr_type *from, const mr_type *to,
                               const mr_fit **out, mr_error *err);

/* `fit` must not be NULL, and the value must not be null. Failure is a RECORD error. */
MR_MUST_USE bool mr_fit_apply(const mr_fit *fit, mr_value *value, mr_arena *arena, mr_error *err);

/* The USAGE error for types that do not convert, each in words. Returns false. */
bool mr_fit_refuse(const char *name, const char *from, const char *to, mr_error *err);
