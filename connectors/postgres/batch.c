#include "connectors/postgres/batch.h"

#include <xxhash.h>

enum { PARAMETERS_MAX = 65535 };

/* The statements that are prepared. Those that insert are in order of size. */
enum { INSERT_MANY, INSERT_SOME, INSERT_ONE, DELETE_ONE };
static const struct {
    const char *name;
    size_t rows;
} statements[] = { { "millrace_many", 64 }, { "millrace_some", 8 }, { "millrace_one", 1 }, { "millrace_delete", 1 } };

void mr_pg_writer_disconnect(mr_pg_writer *self)
{
    mr_pg_close(&self->connection);
    self->prepared = 0;
}

void mr_pg_writer_free(mr_pg_writer *self)
{
    mr_pg_writer_disconnect(self);
    mr_arena_free(&self->arena);
    mr_arena_free(&self->scratch);
}

void mr_pg_writer_set_layout(mr_pg_writer *self, mr_bytes layout)
{
    if (mr_bytes_equal(self->layout, layout))
        return;
    if (self->prepared)
        mr_pg_writer_disconnect(self);
    self->layout = (mr_bytes){ mr_arena_copy(&self->arena, layout.data, layout.size), layout.size };
    self->columns = MR_ARENA_ARRAY(&self->arena, const char *, layout.size);
    self->is_key = MR_ARENA_ARRAY(&self->arena, bool, layout.size);
    self->key_checks = MR_ARENA_ARRAY(&self->arena, mr_pg_key_column, layout.size);
    self->column_count = self->key_count = 0;
    for (const char *at = self->layout.data; at < self->layout.data + layout.size; at += strlen(at) + 1) {
        self->key_count += self->is_key[self->column_count] = *at == MR_PG_KEY;
        if (*at == MR_PG_KEY)
            self->key_checks[self->column_count] = mr_pg_target_key_column(self->target, at + 1);
        self->columns[self->column_count++] = at + 1;
    }
}

/* The format is given each name twice. */
static void list_columns(const mr_pg_writer *self, bool keys, bool others, const char *format, mr_buf *sql)
{
    for (uint32_t i = 0, listed = 0; i < self->column_count; i++) {
        if (self->is_key[i] ? keys : others) {
            mr_buf_text(sql, listed++ ? ", " : "");
            mr_buf_printf(sql, format, self->columns[i], self->columns[i]);
        }
    }
}

static void write_delete(const mr_pg_writer *self, mr_buf *sql)
{
    mr_buf_printf(sql, "DELETE FROM %s", self->target->name.whole);
    for (uint32_t i = 0, count = 0; i < self->column_count; i++) {
        if (!self->is_key[i])
            continue;
        mr_buf_text(sql, count++ ? " AND " : " WHERE ");
        mr_pg_key_matches(&self->key_checks[i], count, sql);
    }
}

static void write_on_conflict(mr_pg_writer *self, mr_buf *sql)
{
    mr_buf checks = { .arena = &self->scratch };
    for (uint32_t i = 0; i < self->column_count; i++) {
        if (!self->key_checks[i].compares_loosely)
            continue;
        mr_buf_text(&checks, checks.size ? " AND " : " WHERE ");
        mr_pg_key_owns_row(&self->key_checks[i], &checks);
    }
    bool has_only_key = self->key_count == self->column_count;
    mr_buf_text(sql, " ON CONFLICT (");
    list_columns(self, true, false, "%s", sql);
    if (has_only_key && !checks.size) {
        mr_buf_text(sql, ") DO NOTHING");
        return;
    }
    mr_buf_text(sql, ") DO UPDATE SET ");
    list_columns(self, has_only_key, true, "%s = EXCLUDED.%s", sql);
    mr_buf_text(sql, mr_buf_string(&checks));
}

static void write_insert(mr_pg_writer *self, size_t row_count, mr_buf *sql)
{
    mr_buf_printf(sql, "INSERT INTO %s AS stored (", self->target->name.whole);
    list_columns(self, true, true, "%s", sql);
    for (size_t i = 0; i < row_count * self->column_count; i++) {
        mr_buf_text(sql, !i ? ") VALUES (" : i % self->column_count ? ", " : "), (");
        mr_pg_key_value(&self->key_checks[i % self->column_count], i + 1, sql);
    }
    mr_buf_byte(sql, ')');
    if (self->key_count)
        write_on_conflict(self, sql);
}

static const char *sql_of(mr_pg_writer *self, int statement, const char *prefix)
{
    mr_buf sql = { .arena = &self->scratch };
    mr_buf_text(&sql, prefix);
    if (statement == DELETE_ONE)
        write_delete(self, &sql);
    else
        write_insert(self, statements[statement].rows, &sql);
    return mr_buf_string(&sql);
}

static bool is_usable(const mr_pg_writer *self, int statement)
{
    return statement == DELETE_ONE ? self->key_count
                                   : statements[statement].rows * self->column_count <= PARAMETERS_MAX;
}

static bool prepare(mr_pg_writer *self, mr_error *err)
{
    if (self->prepared)
        return true;
    for (int statement = 0; statement < (int)MR_COUNT(statements); statement++)
        if (is_usable(self, statement))
            mr_libpq.PQsendPrepare(self->connection.handle, statements[statement].name, sql_of(self, statement, ""), 0,
                                   NULL);
    mr_pg_sync(&self->connection);
    return (self->prepared = mr_pg_await(&self->connection, NULL, NULL, err));
}

static bool check_statement(mr_pg_writer *self, int statement, mr_error *err)
{
    uint32_t count = statement == DELETE_ONE ? self->key_count : self->column_count;
    mr_pg_rows plan;
    return mr_pg_query(&self->connection, sql_of(self, statement, "EXPLAIN "), (int)count,
                       MR_ARENA_ARRAY(&self->scratch, const char *, count), &self->scratch, &plan, err) ||
           err->fault == MR_FAULT_RECORD; /* A domain may refuse the nulls. */
}

bool mr_pg_writer_check(mr_pg_writer *self, bool deletes, mr_error *err)
{
    if (check_statement(self, INSERT_ONE, err) && (!deletes || check_statement(self, DELETE_ONE, err)))
        return true;
    if (strcmp(self->connection.state, "42P10") != 0)
        return false;
    mr_buf key = { .arena = &self->scratch };
    list_columns(self, true, false, "%s", &key);
    mr_error_set(err, MR_FAULT_USAGE, err->where, "the key of table \"%s\" is no key of %s in PostgreSQL",
                 self->connection.table->name, self->target->name.whole);
    return mr_error_hint(err, "Declare the key that it has, or run there: ALTER TABLE %s ADD UNIQUE (%s).",
                         self->target->name.whole, mr_buf_string(&key));
}

static void split(const mr_pg_writer *self, mr_bytes row, const char **values)
{
    const char *at = row.data + 1;
    for (uint32_t i = 0; i < self->column_count; i++) {
        values[i] = *at++ == MR_PG_TEXT ? at : NULL;
        at += values[i] ? strlen(at) + 1 : 0;
    }
}

static bool is_delete(const mr_pg_row *row)
{
    return *row->bytes.data == MR_PG_DELETE;
}

/* The values are those of the statement's rows, with all their columns. */
static void send_statement(mr_pg_writer *self, int statement, const char **values)
{
    size_t count = statements[statement].rows * self->column_count;
    if (statement == DELETE_ONE) {
        const char **key = MR_ARENA_ARRAY(&self->scratch, const char *, self->key_count);
        for (uint32_t i = 0, k = 0; i < self->column_count; i++)
            if (self->is_key[i])
                key[k++] = values[i];
        values = key;
        count = self->key_count;
    }
    mr_libpq.PQsendQueryPrepared(self->connection.handle, statements[statement].name, (int)count, values, NULL, NULL,
                                 0);
}

/* The keys that a batch has shown so far, by open addressing. */
typedef struct {
    const char ***slots;
    size_t mask;
} key_set;

static bool have_same_key(const mr_pg_writer *self, const char **a, const char **b)
{
    for (uint32_t i = 0; i < self->column_count; i++)
        if (self->is_key[i] && (!a[i] || !b[i] || strcmp(a[i], b[i]) != 0))
            return false;
    return true;
}

static bool add_key(const mr_pg_writer *self, key_set *set, const char **values)
{
    uint64_t slot = 0;
    for (uint32_t i = 0; i < self->column_count; i++)
        if (self->is_key[i] && values[i])
            slot = XXH3_64bits_withSeed(values[i], strlen(values[i]), slot);
    for (; set->slots[slot & set->mask]; slot++)
        if (have_same_key(self, set->slots[slot & set->mask], values))
            return false;
    set->slots[slot & set->mask] = values;
    return true;
}

static void send_in_bulk(mr_pg_writer *self, const mr_pg_row *rows, size_t count)
{
    size_t width = self->column_count, first = count;
    const char **values = MR_ARENA_ARRAY(&self->scratch, const char *, count *width);
    bool *deletes = MR_ARENA_ARRAY(&self->scratch, bool, count);
    key_set seen = { .mask = 1 };
    while (seen.mask < 2 * count)
        seen.mask = seen.mask * 2 + 1;
    seen.slots = MR_ARENA_ARRAY(&self->scratch, const char **, seen.mask + 1);
    /* The last row of each key is kept, and those gather at the end of the arrays. */
    for (size_t i = count; i-- > 0;) {
        const char **row = values + (first - 1) * width;
        split(self, rows[i].bytes, row);
        if (!self->key_count || add_key(self, &seen, row))
            deletes[--first] = is_delete(&rows[i]);
    }
    while (first < count) {
        size_t run = 0;
        while (run < statements[INSERT_MANY].rows && first + run < count && !deletes[first + run])
            run++;
        int statement = run ? INSERT_MANY : DELETE_ONE;
        while (run && (statements[statement].rows > run || !is_usable(self, statement)))
            statement++;
        send_statement(self, statement, values + first * width);
        first += statements[statement].rows;
    }
}

static void explain_merged_key(mr_pg_writer *self, mr_error *err)
{
    mr_buf columns = { .arena = &self->scratch };
    for (const mr_pg_key_column *key = self->key_checks; key < self->key_checks + self->column_count; key++)
        if (key->read_back_as || key->compares_loosely)
            mr_buf_printf(&columns, "%s%s %s", columns.size ? ", " : "", key->quoted_name, key->stored.type_sql);
    if (!columns.size) /* The error is the table's own. */
        return;
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "PostgreSQL cannot tell the row's key from a different one, in (%s)",
                 mr_buf_string(&columns));
    mr_error_cause(err, "The column would round or rewrite the key, or finds it equal to a key that has a row.");
    mr_error_hint(
        err, "Make the key what the column stores, as with lower, rtrim, round or date_trunc, before any GROUP BY. "
             "Or give the column a type that keeps it.");
}

/* A savepoint called "batch" is in place. Going back to it after each row undoes nothing unless the row has failed. */
static bool write_row_by_row(mr_pg_writer *self, mr_pg_row *rows, size_t count, mr_error *err)
{
    mr_pg_connection *connection = &self->connection;
    /* A statement keeps the types that it was prepared with, and a column may have been widened since. */
    mr_pg_send(connection, "ROLLBACK TO batch", 0, NULL);
    mr_pg_send(connection, "DEALLOCATE ALL", 0, NULL);
    self->prepared = false;
    if (!prepare(self, err))
        return false;
    const char **values = MR_ARENA_ARRAY(&self->scratch, const char *, self->column_count);
    for (size_t i = 0; i < count; i++) {
        split(self, rows[i].bytes, values);
        mr_pg_send(connection, "ROLLBACK TO batch", 0, NULL);
        send_statement(self, is_delete(&rows[i]) ? DELETE_ONE : INSERT_ONE, values);
        mr_pg_send(connection, "RELEASE batch", 0, NULL);
        mr_pg_send(connection, "SAVEPOINT batch", 0, NULL);
        mr_pg_sync(connection);
    }
    for (size_t i = 0; i < count; i++) {
        if (mr_pg_await(connection, NULL, NULL, err))
            continue;
        if (err->fault != MR_FAULT_RECORD)
            return false;
        if (strcmp(connection->state, MR_PG_MERGED_KEY_STATE) == 0)
            explain_merged_key(self, err);
        rows[i].refusal = mr_arena_copy(&self->scratch, err, sizeof *err);
    }
    mr_pg_send(connection, "ROLLBACK TO batch", 0, NULL);
    return mr_pg_execute(connection, "RELEASE batch", err);
}

bool mr_pg_write(mr_pg_writer *self, mr_pg_row *rows, size_t count, bool in_transaction, mr_error *err)
{
    mr_pg_connection *connection = &self->connection;
    mr_arena_reset(&self->scratch);
    for (size_t i = 0; i < count; i++)
        rows[i].refusal = NULL;
    if (!prepare(self, err))
        return false;
    /* A session that has been given up may still be waiting for a lock. Had it been sent its COMMIT, it could go on to
     * overwrite what later sessions wrote to the batch's other keys. */
    bool commits_separately = !in_transaction && self->key_count && count > 1;
    if (in_transaction || commits_separately)
        mr_pg_send(connection, in_transaction ? "SAVEPOINT batch" : "BEGIN", 0, NULL);
    send_in_bulk(self, rows, count);
    if (in_transaction)
        mr_pg_send(connection, "RELEASE batch", 0, NULL);
    mr_pg_sync(connection);
    if (mr_pg_await(connection, NULL, NULL, err) && (!commits_separately || mr_pg_execute(connection, "COMMIT", err)))
        return true;
    if (err->fault != MR_FAULT_RECORD)
        return false;
    if (in_transaction)
        return write_row_by_row(self, rows, count, err);
    if (commits_separately)
        mr_pg_send(connection, "ROLLBACK", 0, NULL);
    mr_pg_send(connection, "BEGIN", 0, NULL);
    mr_pg_send(connection, "SET CONSTRAINTS ALL IMMEDIATE", 0, NULL);
    return mr_pg_execute(connection, "SAVEPOINT batch", err) && write_row_by_row(self, rows, count, err) &&
           mr_pg_execute(connection, "COMMIT", err);
}

void mr_pg_writer_show(mr_pg_writer *self, mr_bytes row, mr_buf *out)
{
    const char **values = MR_ARENA_ARRAY(&self->scratch, const char *, self->column_count);
    split(self, row, values);
    mr_buf_byte(out, '{');
    for (uint32_t i = 0, shown = 0; i < self->column_count; i++) {
        if (!values[i])
            continue;
        mr_buf_text(out, shown++ ? "," : "");
        mr_json_write_string(out, (mr_bytes){ self->columns[i] + 1, strlen(self->columns[i]) - 2 });
        mr_buf_byte(out, ':');
        mr_json_write_string(out, mr_bytes_of(values[i]));
    }
    mr_buf_text(out, *row.data == MR_PG_DELETE ? ",\"_op\":\"delete\"}" : "}");
}
