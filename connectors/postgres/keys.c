#include "connectors/postgres/keys.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "connectors/postgres/address.h"
#include "connectors/postgres/values.h"
#include "expr/text/utf8.h"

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
    mr_pg_key_column column = { mr_pg_quote(stored->name, arena), *stored,
                                may_alter(stored, written, arena) ? read_back_type(stored, written, arena) : NULL,
                                compares_loosely(stored, written) };
    const char *modifier = strchr(stored->type_sql, '(');
    if (is_type(stored, "bpchar") && modifier)
        column.padded_length = strtoul(modifier + 1, NULL, 10);
    if (written->kind == MR_STRING && (column.padded_length || is_type(stored, "uuid")))
        column.first_form = MR_ARENA_NEW(arena, _Atomic int);
    return column;
}

/* A key with no form fits both, or neither. PostgreSQL's check rejects the latter. */
enum { NO_FORM, STORED_FORM, OTHER_FORM };

static int form_of(const mr_pg_key_column *column, mr_bytes key)
{
    if (column->padded_length) {
        size_t length = mr_utf8_count(key);
        if (key.size && key.data[key.size - 1] == ' ')
            return length == column->padded_length ? OTHER_FORM : NO_FORM;
        return length < column->padded_length ? STORED_FORM : NO_FORM;
    }
    bool has_lower = false, has_upper = false;
    for (size_t i = 0; i < key.size; i++) {
        has_lower |= key.data[i] >= 'a' && key.data[i] <= 'f';
        has_upper |= key.data[i] >= 'A' && key.data[i] <= 'F';
    }
    if (has_lower == has_upper || key.size != strlen("00000000-0000-0000-0000-000000000000"))
        return NO_FORM;
    return has_lower ? STORED_FORM : OTHER_FORM;
}

bool mr_pg_key_normalize(const mr_pg_key_column *column, mr_buf *out, size_t start, mr_error *err)
{
    int form = column->first_form ? form_of(column, (mr_bytes){ out->data + start, out->size - start }) : NO_FORM;
    if (form == NO_FORM)
        return true;
    int first = atomic_load(column->first_form);
    if (first == NO_FORM && atomic_compare_exchange_strong(column->first_form, &first, form))
        first = form;
    if (first != form) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                     "PostgreSQL cannot tell the row's key from a different one, in (%s %s)", column->quoted_name,
                     column->stored.type_sql);
        mr_error_cause(err, "Some keys are %s and others are not, and the column finds them equal.",
                       column->padded_length ? "padded with spaces" : "in capitals");
        return mr_error_hint(err, "Apply %s to the key, before any GROUP BY.",
                             column->padded_length ? "rtrim" : "lower");
    }
    while (column->padded_length && out->size > start && out->data[out->size - 1] == ' ')
        out->size--;
    for (size_t i = start; !column->padded_length && form == OTHER_FORM && i < out->size; i++)
        if (out->data[i] >= 'A' && out->data[i] <= 'F')
            out->data[i] += 'a' - 'A';
    return true;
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
