/* udf/catalog.h: the catalog that knows users' code as well as the connectors. */
#pragma once

#include "include/millrace.h"
#include "sql/sql.h"

/* `linked` may be NULL, and must outlive the compiling. No process is started, except to learn a Java signature. */
mr_catalog mr_udf_catalog(const millrace_handler *linked);

/* Has a host load each of the plan's Python and Java routines, which otherwise only a run does. */
MR_MUST_USE bool mr_udf_verify(mr_plan *plan, mr_error *err);
