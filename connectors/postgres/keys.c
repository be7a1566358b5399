#include "connectors/postgres/keys.h"

#include "connectors/postgres/address.h"
#include "connectors/postgres/values.h"

/* Plain SQL has no statement that raises an error. This function raises one of its own when its last argument is 0. */
#define ASSERT_BEGIN "pg_catalog.width_bucket(0.0, 0.0, 1.0, ("
#define ASSERT_END ")::int) > 0"

static bool is_type(const mr_pg_column *column, const char *name)
{
    return strcmp(column->type_name, name) == 0;
}

static bool may_alter(const mr_pg_column *column, const mr_type *written, mr_arena *arena)
{
    const char *usual = mr_pg_type_name(written, arena);
    if (column->category == 'S')
        return written->kind == MR_STRING && (column->has_modifier || is_type(column, "bpchar"));
    if (strcmp(column->type_sql, usual) == 0 || column->category == 'E')
        return false;
    bool is_exact_number =
        strncmp(column->type_name, "int", strlen("int")) == 0 || (is_type(column, "numeric") && !column->has_modifier);
    if (column->category == 'N' && written->kind != MR_STRING)
        return !is_exact_number;
    return column->has_modifier || !is_type(column, usual);
}

static const char *read_back_type(const mr_pg_column *column, const mr_type *written, mr_arena *arena)
{
    if (column->category == 'A' && written->kind == MR_ARRAY)
        return mr_arena_format(arena, "%s[]", read_back_type(column, written->element, arena));
    return written->kind >= MR_TINYINT && written->kind <= MR_DECIMAL ? "numeric" : mr_pg_type_name(written, arena);
}

static bool compares_loosely(const mr_pg_column *column, const mr_type *written)
{
    if (column->has_nondeterministic_collation)
        return true;
    if (is_type(column, "text") || is_type(column, "varchar") || is_type(column, "bpchar") || is_type(column, "uuid"))
        return false;
    return column->category != 'E' && (written->kind == MR_STRING || written->kind >= MR_CALENDAR);
}

mr_pg_key_column mr_pg_key_column_of(const mr_pg_column *stored, const mr_type *written, mr_arena *arena)
{
    return (mr_pg_key_column){ mr_pg_quote(stored->name, arena), *stored,
                               may_alter(stored, written, arena) ? read_back_type(stored, written, arena) : NULL,
                               compares_loosely(stored, written) };
}

/* A column of text alters only the spaces at a value's end. Unlike a cast, concat writes any value as a SELECT would.
 */
static void reads_back_unchanged(const mr_pg_key_column *column, size_t parameter, mr_buf *sql)
{
    if (column->stored.category == 'S')
        mr_buf_printf(sql, "($%1$zu::text NOT LIKE '%% ' OR $%1$zu::text::%2$s::text = $%1$zu::text)", parameter,
                      column->stored.type_sql);
    else
        mr_buf_printf(sql, "pg_catalog.concat($%1$zu::text::%2$s)::%3$s = $%1$zu::text::%3$s", parameter,
                      column->stored.type_sql, column->read_back_as);
}

void mr_pg_key_value(const mr_pg_key_column *column, size_t parameter, mr_buf *sql)
{
    if (!column->read_back_as) {
        mr_buf_printf(sql, "$%zu", parameter);
        return;
    }
    mr_buf_text(sql, "CASE WHEN " ASSERT_BEGIN);
    reads_back_unchanged(column, parameter, sql);
    mr_buf_printf(sql, ASSERT_END " THEN $%zu::text::%s END", parameter, column->stored.bare_type_sql);
}

void mr_pg_key_owns_row(const mr_pg_key_column *column, mr_buf *sql)
{
    mr_buf_printf(sql, ASSERT_BEGIN "stored.%1$s::text COLLATE \"C\" = EXCLUDED.%1$s::text" ASSERT_END,
                  column->quoted_name);
}

void mr_pg_key_matches(const mr_pg_key_column *column, size_t parameter, mr_buf *sql)
{
    const char *name = column->quoted_name, *type = column->stored.bare_type_sql;
    mr_buf_printf(sql, "%s = $%zu", name, parameter);
    if (column->read_back_as || column->compares_loosely)
        mr_buf_printf(sql, "::text::%s", type);
    if (column->read_back_as) {
        mr_buf_text(sql, " AND ");
        reads_back_unchanged(column, parameter, sql);
    }
    if (column->compares_loosely)
        mr_buf_printf(sql, " AND %s::text COLLATE \"C\" = $%zu::text::%s::text", name, parameter, type);
}
