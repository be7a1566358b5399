#include "connectors/postgres/connection.h"

#include <poll.h>
#include <stdio.h>

#include "base/stop.h"
#include "expr/time/time.h"

enum { STOP_POLL_MS = 100, FIRST_RETRY_MS = 250, START_TRIES_MAX = 5 };

#define SETTINGS                                                                                                       \
    "SELECT pg_catalog.set_config('DateStyle', 'ISO', false), pg_catalog.set_config('TimeZone', $1, false), "          \
    "pg_catalog.set_config('IntervalStyle', 'postgres', false), pg_catalog.set_config('bytea_output', 'hex', false), " \
    "pg_catalog.set_config('extra_float_digits', '3', false)"

/* A process that is frozen, or whose machine is gone, must not keep its locks from the one that replaces it. */
#define WRITER_SETTINGS                                                                                                \
    "SELECT pg_catalog.set_config('idle_in_transaction_session_timeout', '15s', false), "                              \
    "pg_catalog.set_config('tcp_keepalives_idle', '15', false), "                                                      \
    "pg_catalog.set_config('tcp_keepalives_interval', '5', false), "                                                   \
    "pg_catalog.set_config('tcp_keepalives_count', '4', false)"

/* A server whose default is to answer before a commit is on its disk would lose rows that a checkpoint counts as
 * written. The option `options` may still ask for that. */
#define DURABLE_COMMITS                                                                                                \
    "SELECT pg_catalog.set_config(name, 'on', false) FROM pg_catalog.pg_settings "                                     \
    "WHERE name = 'synchronous_commit' AND setting = 'off' AND source <> 'client'"

static bool has_prefix_in(const char *state, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(state, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

/* libpq's messages run over several lines. */
static void set_cause(mr_error *err, const char *message)
{
    mr_buf line = { 0 };
    for (const char *at = message; *(at += strspn(at, "\n\t"));) {
        int length = (int)strcspn(at, "\n");
        mr_buf_printf(&line, "%s%.*s%s", line.size ? " " : "", length, at, strchr(".?", at[length - 1]) ? "" : ".");
        at += length;
    }
    mr_error_cause(err, "%s", mr_buf_string(&line));
    mr_buf_free(&line);
}

static bool fail_outage(mr_pg_connection *self, const char *what, const char *message, mr_error *err)
{
    *self->state = '\0';
    mr_error_set(err, MR_FAULT_EXTERNAL, self->table->where, "%s for table \"%s\"", what, self->table->name);
    set_cause(err, message);
    err->is_outage = true;
    return false;
}

static bool fail_lost(mr_pg_connection *self, mr_error *err)
{
    return fail_outage(self, "lost the connection to PostgreSQL",
                       *self->stopping ? "The pipeline is stopping" : mr_libpq.PQerrorMessage(self->handle), err);
}

static bool explain(mr_pg_connection *self, const PGresult *result, mr_error *err)
{
    /* Bad data, a constraint, a trigger's refusal, a view's check, a value past a limit, or one key twice. */
    static const char *const of_rows[] = { "22", "23", "P0", "27", "44", "54000", "21000", NULL };
    /* The connection, a deadlock, resources, a lock, a shutdown, I/O, a standby, or a pooler that lost a statement. */
    static const char *const passing[] = { "08",    "40",    "53",    "55P03", "57", "58",
                                           "25006", "25P03", "25P04", "26000", NULL };
    const char *state = mr_libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = mr_libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !message)
        return fail_outage(self, "lost the connection to PostgreSQL", mr_libpq.PQresultErrorMessage(result), err);
    snprintf(self->state, sizeof self->state, "%s", state);
    /* A row that a security policy refuses has the SQLSTATE of a lacking privilege. */
    const char *function = mr_libpq.PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    bool breaks_policy = strcmp(state, "42501") == 0 && function && strcmp(function, "ExecWithCheckOptions") == 0;
    if (self->writes && (has_prefix_in(state, of_rows) || breaks_policy)) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "PostgreSQL refused the row: %s (SQLSTATE %s)", message, state);
        return false;
    }
    mr_error_set(err, MR_FAULT_EXTERNAL, self->table->where, "could not %s table \"%s\" in PostgreSQL",
                 self->writes ? "write" : "read", self->table->name);
    mr_error_cause(err, "%s (SQLSTATE %s).", message, state);
    err->is_outage = has_prefix_in(state, passing) && (self->writes || strcmp(state, "25006") != 0);
    return false;
}

void mr_pg_send(mr_pg_connection *self, const char *sql, int count, const char *const *values)
{
    mr_libpq.PQsendQueryParams(self->handle, sql, count, NULL, values, NULL, NULL, 0);
}

void mr_pg_sync(mr_pg_connection *self)
{
    mr_libpq.PQpipelineSync(self->handle);
}

static bool wait_for_result(const mr_pg_connection *self)
{
    while (mr_libpq.PQisBusy(self->handle)) {
        int unsent = mr_libpq.PQflush(self->handle);
        if (unsent < 0 || *self->stopping || mr_libpq.PQstatus(self->handle) != CONNECTION_OK)
            return false;
        if (!mr_libpq.PQisBusy(self->handle)) /* Sending also reads. */
            break;
        struct pollfd socket = { mr_libpq.PQsocket(self->handle), (short)(POLLIN | (unsent ? POLLOUT : 0)) };
        if (poll(&socket, 1, STOP_POLL_MS) > 0 && !mr_libpq.PQconsumeInput(self->handle))
            return false;
    }
    return true;
}

bool mr_pg_await(mr_pg_connection *self, mr_pg_take *take, void *context, mr_error *err)
{
    bool succeeded = true;
    /* One NULL ends each statement's results. A second means that nothing more was sent. */
    for (int nulls = 0; nulls < 2 && wait_for_result(self);) {
        PGresult *result = mr_libpq.PQgetResult(self->handle);
        nulls = result ? 0 : nulls + 1;
        if (!result)
            continue;
        ExecStatusType status = mr_libpq.PQresultStatus(result);
        bool is_data = mr_libpq.PQnfields(result) > 0;
        bool is_refused = is_data && take && !take(context, result, err);
        if (status == PGRES_FATAL_ERROR && succeeded)
            succeeded = explain(self, result, err);
        mr_libpq.PQclear(result);
        if (is_refused || status == PGRES_PIPELINE_SYNC)
            return succeeded && !is_refused;
    }
    return succeeded || !err->is_outage ? fail_lost(self, err) : false;
}

bool mr_pg_execute(mr_pg_connection *self, const char *sql, mr_error *err)
{
    mr_pg_send(self, sql, 0, NULL);
    mr_pg_sync(self);
    return mr_pg_await(self, NULL, NULL, err);
}

typedef struct {
    mr_arena *arena;
    mr_pg_rows *rows;
} row_copy;

static bool copy_rows(void *context, PGresult *result, mr_error *err)
{
    const row_copy *copy = context;
    int rows = mr_libpq.PQntuples(result), columns = mr_libpq.PQnfields(result);
    const char **values = MR_ARENA_ARRAY(copy->arena, const char *, (size_t)rows *columns);
    for (int i = 0; i < rows * columns; i++)
        if (!mr_libpq.PQgetisnull(result, i / columns, i % columns))
            values[i] =
                mr_arena_string(copy->arena, mr_bytes_of(mr_libpq.PQgetvalue(result, i / columns, i % columns)));
    *copy->rows = (mr_pg_rows){ values, rows, columns };
    return true;
}

bool mr_pg_query(mr_pg_connection *self, const char *sql, int count, const char *const *values, mr_arena *arena,
                 mr_pg_rows *out, mr_error *err)
{
    *out = (mr_pg_rows){ 0 };
    mr_pg_send(self, sql, count, values);
    mr_pg_sync(self);
    return mr_pg_await(self, copy_rows, &(row_copy){ arena, out }, err);
}

static void ignore_notice(void *context, const char *message)
{
}

static PGconn *connect_to(const mr_pg_address *address, bool writes, mr_arena *arena)
{
    const char **keywords = MR_ARENA_ARRAY(arena, const char *, address->count + 2);
    const char **values = MR_ARENA_ARRAY(arena, const char *, address->count + 2);
    mr_copy(keywords, address->keywords, address->count * sizeof *keywords);
    mr_copy(values, address->values, address->count * sizeof *values);
    keywords[address->count] = writes ? "target_session_attrs" : NULL;
    values[address->count] = "read-write";
    PGconn *handle = mr_libpq.PQconnectdbParams(keywords, values, 0);
    if (!handle)
        mr_out_of_memory();
    return handle;
}

/* The server works out defaults such as now(), and a source's query, in the session's zone. A region that it does not
 * know is left as its present offset. */
static bool set_formats_and_zone(mr_pg_connection *self, mr_error *err)
{
    const mr_zone *zone = self->table->session->zone;
    const char *id = mr_zone_id(zone);
    char offset[32];
    snprintf(offset, sizeof offset, "INTERVAL '%d seconds'", mr_zone_offset_s(zone, mr_wall_clock_us()));
    mr_pg_send(self, SETTINGS, 1, &(const char *){ offset });
    mr_pg_sync(self);
    if (!mr_pg_await(self, NULL, NULL, err))
        return false;
    if (strchr(id, ':')) /* PostgreSQL would take "GMT+01:00" to lie west of Greenwich. */
        return true;
    mr_pg_send(self, "SELECT pg_catalog.set_config('TimeZone', $1, false)", 1, &id);
    mr_pg_sync(self);
    return mr_pg_await(self, NULL, NULL, err) || strcmp(self->state, "22023") == 0;
}

static bool start_session(mr_pg_connection *self, const mr_pg_address *address, mr_error *err)
{
    if (mr_libpq.PQstatus(self->handle) != CONNECTION_OK || mr_libpq.PQsetnonblocking(self->handle, 1) != 0 ||
        !mr_libpq.PQenterPipelineMode(self->handle))
        return fail_outage(self, "could not connect to PostgreSQL", mr_libpq.PQerrorMessage(self->handle), err);
    mr_libpq.PQsetNoticeProcessor(self->handle, ignore_notice, NULL);
    if (address->search_path)
        mr_pg_send(self, "SELECT pg_catalog.set_config('search_path', $1, false)", 1, &address->search_path);
    if (self->writes)
        mr_pg_send(self, DURABLE_COMMITS, 0, NULL);
    return set_formats_and_zone(self, err) &&
           mr_pg_execute(self, self->writes ? WRITER_SETTINGS : "BEGIN READ ONLY", err);
}

bool mr_pg_open(mr_pg_connection *self, mr_error *err)
{
    if (self->handle)
        return true;
    mr_arena arena = { 0 };
    mr_pg_address address;
    if (mr_pg_address_of(self->table, &arena, &address, err) && mr_libpq_load(err)) {
        self->timeout_s = address.timeout_s;
        self->handle = connect_to(&address, self->writes, &arena);
        if (!start_session(self, &address, err))
            mr_pg_close(self);
    }
    mr_arena_free(&arena);
    return self->handle;
}

/* libpq gives no code for a failure to connect. Its words tell what waiting will not mend. */
static const char *hint_for_refusal(const char *message)
{
    if (strstr(message, "password") || strstr(message, "authentication") || strstr(message, "pg_hba.conf"))
        return "Check the options 'user', 'password' and 'sslmode'.";
    if (strstr(message, "certificate") || strstr(message, "does not support SSL") || strstr(message, "private key"))
        return "Check the options 'sslmode' and 'sslrootcert'.";
    return strstr(message, "does not exist") ? "Check the database in 'url', and the option 'user'." : NULL;
}

bool mr_pg_open_first(mr_pg_connection *self, mr_error *err)
{
    int64_t began_ns = mr_monotonic_ns();
    while (!mr_pg_open(self, err)) {
        const char *hint = hint_for_refusal(err->cause);
        err->is_outage &= !hint;
        if (!err->is_outage)
            return hint && mr_error_hint(err, "%s", hint);
        if ((mr_monotonic_ns() - began_ns) / 1000 >= self->timeout_s * MR_US_PER_SECOND ||
            !mr_sleep_unless(self->stopping, FIRST_RETRY_MS))
            return mr_error_hint(err,
                                 "Check that the server is running, and the option 'url'. millrace tried for %" PRId64
                                 " s, which is 'connectTimeout'.",
                                 self->timeout_s);
    }
    return true;
}

bool mr_pg_may_retry_start(mr_pg_connection *self, const mr_error *why, int *tries)
{
    bool was_open = self->handle;
    mr_pg_close(self);
    return was_open && why->is_outage && ++*tries < START_TRIES_MAX && mr_sleep_unless(self->stopping, FIRST_RETRY_MS);
}

void mr_pg_close(mr_pg_connection *self)
{
    if (self->handle)
        mr_libpq.PQfinish(self->handle);
    self->handle = NULL;
}
