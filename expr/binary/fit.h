/* expr/binary/fit.h: makes a value of one type fit another, as schemas evolve: fields are matched by name, and a scalar
 * is converted where its meaning is plain. One that does not fit is an error, never a null. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "expr/value.h"

/* What a schema says of a type beyond its shape. */
typedef struct mr_fit_guide mr_fit_guide;
struct mr_fit_guide {
    const mr_value *otherwise; /* For a field that is missing. NULL means null. */
    const char **aliases;
    size_t alias_count;
    const mr_fit_guide *items; /* One for each field, or one for the elements. Or NULL. */
};

typedef struct mr_fit mr_fit;

/* Gives NULL where nothing need change. With `keeps_all`, a field that would be dropped is a USAGE error too. */
MR_MUST_USE bool mr_fit_create(mr_arena *arena, const mr_type *from, const mr_type *to, const mr_fit_guide *guide,
                               bool keeps_all, const mr_fit **out, mr_error *err);
MR_MUST_USE bool mr_fit_apply(const mr_fit *fit, mr_value *value, mr_arena *arena, mr_error *err); /* A RECORD error. */
