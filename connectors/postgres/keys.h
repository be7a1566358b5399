/* connectors/postgres/keys.h: the SQL that keeps two different keys from sharing one row. A column can merge keys in
 * two ways:
 *
 *     It alters a value as it stores it. numeric(5,1) rounds, char(5) drops final spaces, and uuid drops capitals.
 *     The row does not show which value it came from, so only a value that reads back unchanged is accepted.
 *
 *     It stores a value as given, and finds it equal to another, as citext does. The key that has the row keeps it.
 *
 * PostgreSQL makes both checks inside the statement that writes the row. A column that can do neither gets no check.
 *
 * Many sources write every UUID in capitals, or pad every char(n). Such keys stay distinct as long as all are written
 * that way, so a sink takes the form of the first key that it meets, and rejects the other form. */
#pragma once

#include "expr/json/json.h"

#define MR_PG_MERGED_KEY_STATE "2201G" /* The SQLSTATE of a failed check. */

/* A column of a table in PostgreSQL. Its type is the one below any domain. */
typedef struct {
    const char *name;
    const char *type_name;     /* As in pg_type. */
    const char *type_sql;      /* With its modifier: numeric(5,1). */
    const char *bare_type_sql; /* Without: numeric. */
    char category;             /* pg_type's typcategory. */
    bool has_modifier, is_required, has_nondeterministic_collation;
} mr_pg_column;

/* How a column must be checked if it is in the key. */
typedef struct {
    const char *quoted_name;
    mr_pg_column stored;
    const char *read_back_as; /* If the column may alter a value: the type in which that shows. Otherwise NULL. */
    bool compares_loosely;    /* Values that it stores differently may be equal. */
    _Atomic int *first_form;  /* For text in a uuid or char(n) column. Otherwise NULL. */
    size_t padded_length;     /* The n of char(n). */
} mr_pg_key_column;

mr_pg_key_column mr_pg_key_column_of(const mr_pg_column *stored, const mr_type *written, mr_arena *arena);

/* Rewrites the key, which is the text from `start` to the end of `out`, into the form that the column stores. Failure
 * is a RECORD error. Any thread may call it. */
MR_MUST_USE bool mr_pg_key_normalize(const mr_pg_key_column *column, mr_buf *out, size_t start, mr_error *err);

/* For an INSERT: the column's value, from that parameter. It fails if the column would alter the value. */
void mr_pg_key_value(const mr_pg_key_column *column, size_t parameter, mr_buf *sql);

/* For ON CONFLICT on a table with the alias `stored`: a condition that fails if the row is another key's. */
void mr_pg_key_owns_row(const mr_pg_key_column *column, mr_buf *sql);

/* For a DELETE: a condition that finds the row of that very key. A key that would have been refused has none. */
void mr_pg_key_matches(const mr_pg_key_column *column, size_t parameter, mr_buf *sql);
