/* connectors/postgres/libpq.h: PostgreSQL's client library. It is loaded on first use, since it and the libraries that
 * it needs would slow the start of every pipeline. */
#pragma once

#include <postgresql/libpq-fe.h>

#include "base/error.h"

// clang-format off
#define MR_LIBPQ_FUNCTIONS(X) \
    X(PQclear) X(PQconnectdbParams) X(PQconsumeInput) X(PQenterPipelineMode) X(PQerrorMessage) X(PQfinish) \
    X(PQflush) X(PQfmod) X(PQfname) X(PQftype) X(PQgetResult) X(PQgetisnull) X(PQgetvalue) X(PQisBusy) X(PQnfields) \
    X(PQntuples) X(PQpipelineSync) X(PQresultErrorField) X(PQresultErrorMessage) X(PQresultStatus) X(PQsendPrepare) \
    X(PQsendDescribePrepared) X(PQsendQueryParams) X(PQsendQueryPrepared) X(PQsetNoticeProcessor) \
    X(PQsetSingleRowMode) X(PQsetnonblocking) X(PQsocket) X(PQstatus)
// clang-format on

#define MR_LIBPQ_POINTER(name) __typeof__(name) *(name);
typedef struct {
    MR_LIBPQ_FUNCTIONS(MR_LIBPQ_POINTER)
} mr_libpq_functions;

extern mr_libpq_functions mr_libpq; /* Once the next call has succeeded. */
MR_MUST_USE bool mr_libpq_load(mr_error *err);
