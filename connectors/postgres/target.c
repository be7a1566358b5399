#include "connectors/postgres/target.h"

#include "connectors/upserts.h"

/* Each domain is followed down to its type. A trigger that runs before each insert may fill any column. */
#define COLUMNS_QUERY                                                                                                  \
    "WITH RECURSIVE c AS (SELECT attnum, attname, atttypid AS type, atttypmod AS modifier, "                           \
    "attnotnull AND NOT atthasdef AND attidentity = '' AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger "             \
    "WHERE tgrelid = attrelid AND tgtype & 7 = 7 AND tgenabled <> 'D') AS is_required, "                               \
    "EXISTS (SELECT FROM pg_catalog.pg_collation l WHERE NOT collisdeterministic AND (l.oid = attcollation OR l.oid "  \
    "IN "                                                                                                              \
    "(SELECT pg_catalog.unnest(indcollation::oid[]) FROM pg_catalog.pg_index WHERE indrelid = attrelid AND "           \
    "indisunique))) "                                                                                                  \
    "AS is_nondeterministic FROM pg_catalog.pg_attribute "                                                             \
    "WHERE attrelid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped "                                 \
    "UNION ALL SELECT attnum, attname, typbasetype, typtypmod, is_required AND typdefault IS NULL, "                   \
    "is_nondeterministic "                                                                                             \
    "FROM c JOIN pg_catalog.pg_type t ON t.oid = type WHERE typtype = 'd') "                                           \
    "SELECT attname, typname, pg_catalog.format_type(type, modifier), pg_catalog.format_type(type, -1), typcategory, " \
    "modifier >= 0, is_required, is_nondeterministic "                                                                 \
    "FROM c JOIN pg_catalog.pg_type t ON t.oid = type WHERE typtype <> 'd' ORDER BY attnum"

/* The other tables whose rows are deleted or changed when this one's are deleted. */
#define DEPENDENTS_QUERY                                                                                               \
    "SELECT conrelid::pg_catalog.regclass FROM pg_catalog.pg_constraint "                                              \
    "WHERE confrelid = pg_catalog.to_regclass($1) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')"

static bool find_columns(mr_pg_target *self, mr_pg_connection *connection, mr_pg_rows *out, mr_error *err)
{
    return mr_pg_query(connection, COLUMNS_QUERY, 1, &self->name.whole, &self->arena, out, err);
}

static mr_pg_column column_at(const mr_pg_rows *stored, int index)
{
    const char **values = stored->values + (size_t)index * stored->column_count;
    return (mr_pg_column){ values[0],  values[1],         values[2],         values[3],
                           *values[4], *values[5] == 't', *values[6] == 't', *values[7] == 't' };
}

bool mr_pg_create_table(mr_pg_connection *connection, const char *sql, mr_error *err)
{
    return mr_pg_execute(connection, sql, err) || (!err->is_outage && mr_pg_execute(connection, sql, err));
}

static bool create(mr_pg_target *self, mr_pg_connection *connection, mr_error *err)
{
    const mr_type *schema = self->output->schema;
    const mr_table *table = self->output->table;
    mr_buf sql = { .arena = &self->arena };
    mr_buf_printf(&sql, "CREATE TABLE IF NOT EXISTS %s (", self->name.whole);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        bool is_not_null = table->declared && table->not_null && i < table->declared->field_count && table->not_null[i];
        mr_buf_printf(&sql, "%s%s %s%s", i ? ", " : "", mr_pg_quote(schema->fields[i].name, &self->arena),
                      mr_pg_type_name(schema->fields[i].type, &self->arena), is_not_null ? " NOT NULL" : "");
    }
    for (uint32_t i = 0; i < self->key.count; i++)
        mr_buf_printf(&sql, "%s%s", i ? ", " : ", PRIMARY KEY (",
                      mr_pg_quote(schema->fields[self->key.items[i]].name, &self->arena));
    mr_buf_text(&sql, self->key.count ? "))" : ")");
    return mr_pg_create_table(connection, mr_buf_string(&sql), err);
}

static bool refuse(const mr_pg_target *self, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_USAGE, mr_option_where(self->output->table, "dbtable"),
                        "the rows of table \"%s\" do not fit %s in PostgreSQL", self->output->table->name,
                        self->name.whole);
}

static bool match_columns(mr_pg_target *self, const mr_pg_rows *stored, mr_error *err)
{
    const mr_type *schema = self->output->schema;
    bool *is_written = MR_ARENA_ARRAY(&self->arena, bool, stored->row_count);
    mr_buf layout = { .arena = &self->arena };
    self->printers = MR_ARENA_ARRAY(&self->arena, mr_pg_printer, schema->field_count);
    self->key_checks = MR_ARENA_ARRAY(&self->arena, mr_pg_key_column, schema->field_count);
    const char **names = MR_ARENA_ARRAY(&self->arena, const char *, stored->row_count);
    for (int i = 0; i < stored->row_count; i++)
        names[i] = column_at(stored, i).name;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const mr_field *field = &schema->fields[i];
        int index = mr_pg_find_column(self->output->table, names, stored->row_count, field->name, err);
        if (index < 0)
            return false;
        mr_pg_column column = column_at(stored, index);
        if (!mr_pg_type_holds(column.type_name, column.category, field->type)) {
            refuse(self, err);
            mr_error_cause(err, "Its column \"%s\" is %s, and the query gives %s.", column.name, column.type_sql,
                           mr_type_sql(&self->arena, field->type));
            return mr_error_hint(err, "Cast the value in the query, or make the column %s.",
                                 mr_pg_type_name(field->type, &self->arena));
        }
        is_written[index] = true;
        self->key_checks[i] = mr_pg_key_column_of(&column, field->type, &self->arena);
        self->printers[i] =
            mr_pg_printer_of(field->type, self->output->table->session->zone, column.category == 'A', &self->arena);
        mr_buf_printf(&layout, "%c%s", mr_columns_hold(&self->key, i) ? MR_PG_KEY : MR_PG_VALUE,
                      self->key_checks[i].quoted_name);
        mr_buf_byte(&layout, '\0');
    }
    self->layout = mr_buf_bytes(&layout);
    for (int i = 0; i < stored->row_count; i++) {
        if (!is_written[i] && column_at(stored, i).is_required) {
            refuse(self, err);
            return mr_error_cause(err,
                                  "Its column \"%s\" is NOT NULL and has no default, and the query does not give it.",
                                  column_at(stored, i).name);
        }
    }
    return true;
}

static bool check_overwrite(mr_pg_target *self, mr_pg_connection *connection, mr_error *err)
{
    mr_pg_rows dependents;
    if (!mr_pg_query(connection, DEPENDENTS_QUERY, 1, &self->name.whole, &self->arena, &dependents, err))
        return false;
    if (!dependents.row_count)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, mr_option_where(self->output->table, "dbtable"),
                 "cannot overwrite %s in PostgreSQL", self->name.whole);
    mr_error_cause(err, "Table %s has a foreign key to it, whose ON DELETE would delete or change that table's rows.",
                   dependents.values[0]);
    return mr_error_hint(err, "Use INSERT INTO with a PRIMARY KEY, which replaces rows without deleting them.");
}

mr_pg_key_column mr_pg_target_key_column(const mr_pg_target *self, const char *quoted_name)
{
    for (uint32_t i = 0; i < self->output->schema->field_count; i++)
        if (strcmp(self->key_checks[i].quoted_name, quoted_name) == 0)
            return self->key_checks[i];
    return (mr_pg_key_column){ quoted_name };
}

bool mr_pg_target_open(mr_pg_target *self, const mr_output *output, mr_pg_connection *connection, mr_error *err)
{
    *self = (mr_pg_target){ .output = output, .key = *(const mr_column_list *)output->connector_data };
    self->name = mr_pg_name_of(mr_option_text(output->table, "dbtable", ""), &self->arena);
    mr_pg_rows stored;
    if (!find_columns(self, connection, &stored, err))
        return false;
    if (stored.row_count && mr_option_bool(output->table, "errorIfExists", false))
        return mr_error_raise(err, MR_FAULT_USAGE, mr_option_where(output->table, "dbtable"),
                              "TABLE_OR_VIEW_ALREADY_EXISTS", "%s already exists in PostgreSQL", self->name.whole);
    if (!stored.row_count && !(create(self, connection, err) && find_columns(self, connection, &stored, err)))
        return false;
    return match_columns(self, &stored, err) && (!output->overwrite || check_overwrite(self, connection, err));
}

bool mr_pg_target_encode(const mr_pg_target *self, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    const mr_type *schema = self->output->schema;
    bool is_delete = mr_upsert_is_delete(self->output, row);
    for (uint32_t i = 0; !is_delete && i < self->key.count; i++)
        if (row[self->key.items[i]].null)
            return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                                "column \"%s\" is null, but is in the key of table \"%s\"",
                                schema->fields[self->key.items[i]].name, self->output->table->name);
    mr_buf_byte(out, is_delete ? MR_PG_DELETE : MR_PG_UPSERT);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        bool is_null = row[i].null || (is_delete && !mr_columns_hold(&self->key, i));
        mr_buf_byte(out, is_null ? MR_PG_NULL : MR_PG_TEXT);
        if (is_null)
            continue;
        size_t start = out->size;
        mr_pg_print(&self->printers[i], &row[i], scratch, out);
        if (memchr(out->data + start, 0, out->size - start))
            return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                                "column \"%s\" holds a zero byte, which PostgreSQL's text cannot",
                                schema->fields[i].name);
        if (self->key_checks[i].first_form && mr_columns_hold(&self->key, i) &&
            !mr_pg_key_normalize(&self->key_checks[i], out, start, err))
            return false;
        mr_buf_byte(out, '\0');
    }
    return true;
}
