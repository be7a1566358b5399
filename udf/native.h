/* udf/native.h: users' C code, linked in or from a shared object, called on the workers. */
#pragma once

#include "udf/call.h"

/* Finds the handler, checks it against the declaration, and fills in the routine. `linked` may be NULL. */
MR_MUST_USE bool mr_native_load(mr_plan *plan, mr_routine *routine, const millrace_handler *linked, mr_error *err);
