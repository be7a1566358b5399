/* connectors/postgres/target.h: the table that a sink writes, and its rows as they wait to be written.
 *
 * Both encodings are stored format, since an exactly-once sink keeps them in its committables:
 *
 *     layout   for each column: 'K' if it is in the key or else 'V', its quoted name, and a zero byte
 *     row      'U' or 'D' for a delete; then for each column 'N' for null, or 'T', its text and a zero byte */
#pragma once

#include "connectors/columns.h"
#include "connectors/postgres/connection.h"
#include "connectors/postgres/keys.h"
#include "connectors/postgres/values.h"

enum { MR_PG_KEY = 'K', MR_PG_VALUE = 'V', MR_PG_UPSERT = 'U', MR_PG_DELETE = 'D', MR_PG_NULL = 'N', MR_PG_TEXT = 'T' };

/* Once it is open, all workers may use it at once. */
typedef struct {
    mr_arena arena; /* The caller frees it, even after a failure. */
    const mr_output *output;
    mr_column_list key;
    mr_pg_name name;
    mr_bytes layout;
    mr_pg_printer *printers;
    mr_pg_key_column *key_checks; /* For each column, since an earlier run's layout may have another key. */
} mr_pg_target;

/* Creates the table if it is missing, and refuses one that cannot hold the output's rows. The output's
 * `connector_data` is its key's mr_column_list. */
MR_MUST_USE bool mr_pg_target_open(mr_pg_target *self, const mr_output *output, mr_pg_connection *connection,
                                   mr_error *err);

mr_pg_key_column mr_pg_target_key_column(const mr_pg_target *self, const char *quoted_name);

/* Takes a CREATE TABLE IF NOT EXISTS, which fails if another session runs it at the same moment. */
MR_MUST_USE bool mr_pg_create_table(mr_pg_connection *connection, const char *sql, mr_error *err);

/* Failure is a RECORD error. */
MR_MUST_USE bool mr_pg_target_encode(const mr_pg_target *self, const mr_value *row, mr_arena *scratch, mr_buf *out,
                                     mr_error *err);
