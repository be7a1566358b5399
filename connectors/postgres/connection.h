/* connectors/postgres/connection.h: one thread's connection, in libpq's pipeline mode. Calls block, so workers do not
 * make them.
 *
 * Statements are sent without waiting. A sync ends a group of them, which is one transaction unless it lies inside
 * another, and whose statements after a failed one are skipped. An error is one of three kinds:
 *
 *     RECORD                  a row is to blame: its value does not fit, or it breaks a constraint
 *     EXTERNAL, is_outage     another try may work: a lost connection, a failover, a deadlock. Close, and open again
 *     EXTERNAL                it never will */
#pragma once

#include "connectors/postgres/address.h"
#include "connectors/postgres/libpq.h"

/* Set the first three fields. */
typedef struct {
    const mr_table *table;
    const _Atomic bool *stopping; /* Ends a wait, as an outage. */
    bool writes;                  /* Of several hosts, it takes one that can be written. Otherwise it cannot write. */
    PGconn *handle;               /* NULL while closed. */
    int64_t timeout_s;
    char state[6]; /* The SQLSTATE of the last error, or "". */
} mr_pg_connection;

MR_MUST_USE bool mr_pg_open(mr_pg_connection *self, mr_error *err); /* Unless it is open. Any failure is an outage. */
/* For a pipeline's start: tries until `connectTimeout` has passed, but gives up at once on a refused login. */
MR_MUST_USE bool mr_pg_open_first(mr_pg_connection *self, mr_error *err);
/* After a failed step of a pipeline's start: closes the connection, and says whether to open it and try again.
 * `tries` starts at 0. */
bool mr_pg_may_retry_start(mr_pg_connection *self, const mr_error *why, int *tries);
void mr_pg_close(mr_pg_connection *self);

/* Values are text, or NULL. A failure to send shows when the results are read. */
void mr_pg_send(mr_pg_connection *self, const char *sql, int count, const char *const *values);
void mr_pg_sync(mr_pg_connection *self);

/* Reads the results of the oldest group. `take` may be NULL. It is given each result that has columns, and borrows it.
 * If it returns false, reading stops there with its error, and the connection must be closed. */
typedef bool mr_pg_take(void *context, PGresult *result, mr_error *err);
MR_MUST_USE bool mr_pg_await(mr_pg_connection *self, mr_pg_take *take, void *context, mr_error *err);

/* These two end a group with the statement, and wait. The second copies the group's last rows into the arena. */
MR_MUST_USE bool mr_pg_execute(mr_pg_connection *self, const char *sql, mr_error *err);

typedef struct {
    const char **values; /* Row after row. NULL for null. */
    int row_count, column_count;
} mr_pg_rows;

MR_MUST_USE bool mr_pg_query(mr_pg_connection *self, const char *sql, int count, const char *const *values,
                             mr_arena *arena, mr_pg_rows *out, mr_error *err);
