/* A sink that writes each committable of a two-phase sink in one transaction.
 *
 * For a stream, the transaction also sets the sink's row in the table millrace_commits to the committable's number. It
 * locks that row first, so it waits for any transaction whose answer was lost, and then knows whether that went
 * through. A static query has one committable and no later run, so it asks for its own transaction's status instead. */
#include <stdlib.h>

#include "base/log.h"
#include "connectors/postgres/postgres.h"
#include "connectors/two_phase/sink.h"
#include "connectors/web/client.h"

typedef struct {
    mr_two_phase_sink two_phase; /* Its preamble is the layout. */
    mr_pg_target target;
    mr_pg_writer writer;
    const char *commits; /* The quoted name of millrace_commits. NULL for a static query. */
    size_t batch_max;
    const _Atomic bool *stopping;

    /* For the committable under way: */
    mr_arena arena;
    const mr_committable *committable;
    const char *transaction_id;
    bool is_in_doubt; /* A COMMIT has been sent. */
    mr_buf refused;   /* A flag for each row so far, set once the row is in the dead-letter file. */
} publisher;

static bool encode(mr_two_phase_sink *two_phase, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    return mr_pg_target_encode(&((publisher *)two_phase)->target, row, scratch, out, err);
}

/* The statement's one %s is millrace_commits, and it takes the sink's id and then the value, if there is one. */
static bool ask_commits(publisher *self, const char *format, const char *value, int64_t *number, mr_error *err)
{
    const char *values[] = { self->two_phase.id, value };
    mr_pg_rows rows;
    if (!mr_pg_query(&self->writer.connection, mr_arena_format(&self->arena, format, self->commits), value ? 2 : 1,
                     values, &self->arena, &rows, err))
        return false;
    *number = rows.row_count ? strtoll(rows.values[0], NULL, 10) : 0;
    return true;
}

static bool find_highest(mr_two_phase_sink *two_phase, int64_t *number, mr_error *err)
{
    publisher *self = (publisher *)two_phase;
    mr_pg_connection *connection = &self->writer.connection;
    for (int tries = 0; !mr_pg_open_first(connection, err) ||
                        !ask_commits(self, "SELECT epoch FROM %s WHERE sink_id = $1", NULL, number, err);)
        if (!mr_pg_may_retry_start(connection, err, &tries))
            return false;
    return true;
}

/* Sets `is_done` if the table has the committable already. Otherwise this transaction records its number. */
static bool begin_committable(publisher *self, bool *is_done, mr_error *err)
{
    const mr_committable *committable = self->committable;
    const mr_table *table = self->two_phase.table;
    int64_t last;
    if (!ask_commits(self,
                     "INSERT INTO %s (sink_id, target, epoch) VALUES ($1, $2, 0) "
                     "ON CONFLICT (sink_id) DO UPDATE SET target = EXCLUDED.target RETURNING epoch",
                     self->target.name.whole, &last, err))
        return false;
    if ((*is_done = last >= committable->number))
        return last <= committable->last_recovered || (self->is_in_doubt && last == committable->number) ||
               mr_two_phase_refuse_old_copy(table, err);
    if (last + 1 < committable->number)
        mr_log(MR_LOG_WARNING,
               "PostgreSQL lacks epochs %" PRId64 " to %" PRId64 " of table \"%s\", which it had committed: it is "
               "another database, an older backup, or a replica that was behind",
               last + 1, committable->number - 1, table->name);
    return ask_commits(self, "UPDATE %s SET epoch = $2, committed_at = pg_catalog.now() WHERE sink_id = $1",
                       mr_arena_format(&self->arena, "%" PRId64, committable->number), &last, err);
}

/* Sets `is_done` if an earlier attempt, whose answer was lost, has committed. */
static bool begin_static_result(publisher *self, bool *is_done, mr_error *err)
{
    mr_pg_connection *connection = &self->writer.connection;
    mr_pg_rows rows;
    if (!mr_pg_query(connection, "SELECT pg_catalog.txid_current(), pg_catalog.txid_status($1)", 1,
                     &(const char *){ self->is_in_doubt ? self->transaction_id : NULL }, &self->arena, &rows, err))
        return false;
    const char *status = rows.values[1] ? rows.values[1] : "";
    if (strcmp(status, "in progress") == 0) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the transaction for table \"%s\" has not ended yet",
                     self->two_phase.table->name);
        err->is_outage = true;
        return false;
    }
    if ((*is_done = strcmp(status, "committed") == 0))
        return true;
    self->transaction_id = rows.values[0];
    self->is_in_doubt = false;
    /* Unlike TRUNCATE, DELETE lets other sessions go on reading the old rows. */
    return !self->target.output->overwrite ||
           mr_pg_execute(connection, mr_arena_format(&self->arena, "DELETE FROM %s", self->target.name.whole), err);
}

static bool refuse_row(publisher *self, const mr_pg_row *row, size_t position, mr_error *err)
{
    while (self->refused.size <= position)
        mr_buf_byte(&self->refused, false);
    if (self->refused.data[position])
        return true;
    self->refused.data[position] = true;
    const mr_job_link *job = &self->two_phase.job;
    mr_buf shown = { 0 };
    mr_pg_writer_show(&self->writer, row->bytes, &shown);
    *err = *row->refusal;
    bool is_kept = job->refuse(job->context, self->two_phase.table, mr_buf_bytes(&shown), row->refusal);
    mr_buf_free(&shown);
    return is_kept;
}

static bool write_rows(publisher *self, mr_error *err)
{
    mr_committable_rows rest = self->committable->rows;
    mr_pg_row *rows = mr_calloc(self->batch_max, sizeof *rows);
    bool is_written = true;
    for (size_t position = 0; is_written;) {
        size_t count = 0, bytes = 0;
        while (count < self->batch_max && bytes < MR_PG_BATCH_BYTES && mr_committable_next(&rest, &rows[count].bytes))
            bytes += rows[count++].bytes.size;
        if (!count)
            break;
        is_written = mr_pg_write(&self->writer, rows, count, true, err);
        for (size_t i = 0; is_written && i < count; i++)
            is_written = !rows[i].refusal || refuse_row(self, &rows[i], position + i, err);
        position += count;
    }
    free(rows);
    return is_written;
}

static bool attempt(publisher *self, mr_error *err)
{
    mr_pg_connection *connection = &self->writer.connection;
    bool is_done = false;
    if (!mr_pg_open(connection, err))
        return false;
    mr_pg_send(connection, "BEGIN ISOLATION LEVEL READ COMMITTED", 0, NULL);
    mr_pg_send(connection, "SET CONSTRAINTS ALL IMMEDIATE", 0, NULL);
    if (!(self->commits ? begin_committable : begin_static_result)(self, &is_done, err) ||
        !(is_done || write_rows(self, err)))
        return false;
    self->is_in_doubt = true;
    return mr_pg_execute(connection, "COMMIT", err);
}

static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    publisher *self = (publisher *)two_phase;
    mr_retry retry = { 0 };
    mr_arena_reset(&self->arena);
    self->committable = committable;
    self->is_in_doubt = false;
    self->refused.size = 0;
    self->writer.connection.stopping = self->stopping;
    mr_pg_writer_set_layout(&self->writer, committable->preamble);
    while (!attempt(self, err)) {
        mr_pg_writer_disconnect(&self->writer);
        if (err->fault == MR_FAULT_RECORD)
            err->fault = MR_FAULT_EXTERNAL;
        if (!err->is_outage || !mr_retry_pause(&retry, err, 0, self->stopping))
            return false;
    }
    mr_retry_succeeded(&retry, "PostgreSQL", two_phase->table->name);
    return true;
}

static void release(mr_two_phase_sink *two_phase)
{
    publisher *self = (publisher *)two_phase;
    mr_pg_writer_free(&self->writer);
    mr_arena_free(&self->target.arena);
    mr_arena_free(&self->arena);
    mr_buf_free(&self->refused);
    free(self);
}

/* It is looked for first, since even IF NOT EXISTS needs the right to create tables. */
static bool try_to_create_commits(publisher *self, mr_error *err)
{
    mr_pg_connection *connection = &self->writer.connection;
    mr_pg_rows found;
    self->commits = mr_arena_format(&self->target.arena, "%smillrace_commits", self->target.name.schema);
    const char *sql = mr_arena_format(&self->arena,
                                      "CREATE TABLE IF NOT EXISTS %s (sink_id text PRIMARY KEY, target text, "
                                      "epoch bigint NOT NULL, committed_at timestamptz)",
                                      self->commits);
    if (!mr_pg_open_first(connection, err) ||
        !mr_pg_query(connection, "SELECT pg_catalog.to_regclass($1)", 1, &self->commits, &self->arena, &found, err))
        return false;
    return found.values[0] || mr_pg_create_table(connection, sql, err) ||
           mr_error_hint(err, "Exactly-once delivery needs this table: %s.", sql);
}

static bool create_commits(publisher *self, mr_error *err)
{
    for (int tries = 0; !try_to_create_commits(self, err);)
        if (!mr_pg_may_retry_start(&self->writer.connection, err, &tries))
            return false;
    return true;
}

mr_sink *mr_pg_transactions_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_table *table = output->table;
    if (!mr_two_phase_require_checkpoint(table, env, err))
        return NULL;
    publisher *self = MR_NEW(publisher);
    self->batch_max = (size_t)mr_option_int(table, "batchsize", MR_PG_BATCH_ROWS);
    self->stopping = env->streaming ? &self->two_phase.closing : env->stopping;
    if (!mr_pg_sink_prepare(output, env->stopping, &self->target, &self->writer, err) ||
        (env->streaming && !create_commits(self, err))) {
        release(&self->two_phase);
        return NULL;
    }
    self->two_phase = (mr_two_phase_sink){ .encode = encode,
                                           .publish = publish,
                                           .find_highest = env->streaming ? find_highest : NULL,
                                           .release = release,
                                           .table = table,
                                           .preamble = self->target.layout };
    return mr_two_phase_open(&self->two_phase, env, err) ? mr_two_phase_start(&self->two_phase, err) : NULL;
}
