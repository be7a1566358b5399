/* connectors/postgres/batch.h: writes a batch of rows through one connection, with the effect of writing them in order.
 *
 * The batch is first sent in bulk, with many rows in each statement, and without the rows whose key comes again. If
 * PostgreSQL refuses a row, all of that is undone, and each row is tried behind a savepoint of its own.
 */
#pragma once

#include "connectors/postgres/target.h"

/* Set the first two fields, and zero the rest. */
typedef struct {
    mr_pg_connection connection;
    const mr_pg_target *target;

    mr_arena arena, scratch;
    mr_bytes layout;
    const char **columns; /* Their quoted names. */
    bool *is_key;
    mr_pg_key_column *key_checks; /* Zeroed for a column that is not in the key. */
    uint32_t column_count, key_count;
    bool prepared; /* The connection has the statements. */
} mr_pg_writer;

typedef struct {
    mr_bytes bytes;    /* As in target.h. */
    mr_error *refusal; /* Set if it is refused, until the writer's next batch. */
} mr_pg_row;

void mr_pg_writer_set_layout(mr_pg_writer *self, mr_bytes layout); /* Not inside a transaction. It may disconnect. */
void mr_pg_writer_disconnect(mr_pg_writer *self);
void mr_pg_writer_free(mr_pg_writer *self);

/* Has PostgreSQL plan the statements, which shows a lacking privilege or unique index. */
MR_MUST_USE bool mr_pg_writer_check(mr_pg_writer *self, bool deletes, mr_error *err);

/* The connection is open. A batch is its own transaction, unless `in_transaction`, where all constraints must be
 * immediate. After a failure, disconnect. */
MR_MUST_USE bool mr_pg_write(mr_pg_writer *self, mr_pg_row *rows, size_t count, bool in_transaction, mr_error *err);

/* For the dead-letter file: a JSON object of the row's texts. */
void mr_pg_writer_show(mr_pg_writer *self, mr_bytes row, mr_buf *out);
