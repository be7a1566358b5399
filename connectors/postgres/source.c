/* A static table: one query, whose rows are taken one at a time, so that memory stays flat. */
#include <stdlib.h>

#include "connectors/formats/format.h"
#include "connectors/postgres/postgres.h"
#include "connectors/threaded_source.h"
#include "expr/convert.h"

typedef struct {
    mr_field *fields; /* With the types that Spark would give them. */
    const char **names;
    unsigned *oids;
    uint32_t count;
    mr_arena *arena;
} description;

typedef struct {
    const mr_input *input;
    mr_pg_connection connection;
    mr_threaded_source *threaded;
    mr_threaded_partition *partition;
    mr_pg_parser *parsers;
    int64_t row_count;
    bool is_refresh;
    mr_arena arena, scratch;
} postgres_source;

/* What follows FROM. As in Spark, `dbtable` may also be a query in parentheses, with an alias. */
static const char *relation_of(const mr_table *table, mr_arena *arena)
{
    mr_bytes query = mr_trim_blanks(mr_bytes_of(mr_option_text(table, "query", "")));
    while (query.size && query.data[query.size - 1] == ';')
        query.size--;
    if (query.size)
        return mr_arena_format(arena, "(%.*s\n) AS query", (int)query.size, query.data);
    const char *dbtable = mr_arena_string(arena, mr_trim_blanks(mr_bytes_of(mr_option_text(table, "dbtable", ""))));
    return *dbtable == '(' ? dbtable : mr_pg_name_of(dbtable, arena).whole;
}

static bool take_description(void *context, PGresult *result, mr_error *err)
{
    description *out = context;
    out->count = (uint32_t)mr_libpq.PQnfields(result);
    out->fields = MR_ARENA_ARRAY(out->arena, mr_field, out->count);
    out->oids = MR_ARENA_ARRAY(out->arena, unsigned, out->count);
    out->names = MR_ARENA_ARRAY(out->arena, const char *, out->count);
    for (int i = 0; i < (int)out->count; i++) {
        out->names[i] = mr_arena_string(out->arena, mr_bytes_of(mr_libpq.PQfname(result, i)));
        out->oids[i] = mr_libpq.PQftype(result, i);
        out->fields[i] =
            (mr_field){ out->names[i], mr_pg_type_of(out->oids[i], mr_libpq.PQfmod(result, i), out->arena) };
    }
    return true;
}

/* The query is not run, since the user may have the right to read only some of the columns. */
static bool describe(mr_pg_connection *connection, mr_arena *arena, description *out, mr_error *err)
{
    *out = (description){ .arena = arena };
    const char *sql = mr_arena_format(arena, "SELECT * FROM %s", relation_of(connection->table, arena));
    mr_libpq.PQsendPrepare(connection->handle, "", sql, 0, NULL);
    mr_libpq.PQsendDescribePrepared(connection->handle, "");
    mr_pg_sync(connection);
    return mr_pg_await(connection, take_description, out, err);
}

const mr_type *mr_pg_stored_columns(mr_plan *plan, const mr_table *table, mr_error *err)
{
    static const _Atomic bool never;
    mr_pg_connection connection = { table, &never };
    description stored;
    bool is_known = mr_pg_open_first(&connection, err) && describe(&connection, &plan->arena, &stored, err);
    mr_pg_close(&connection);
    return is_known ? mr_type_struct(&plan->arena, stored.fields, stored.count) : NULL;
}

static const char *plan_query(postgres_source *self, mr_error *err)
{
    const mr_table *table = self->input->table;
    const mr_type *schema = self->input->schema;
    mr_arena *arena = &self->arena;
    mr_buf sql = { .arena = arena };
    description stored;
    if (!describe(&self->connection, arena, &stored, err))
        return NULL;
    self->parsers = MR_ARENA_ARRAY(arena, mr_pg_parser, schema->field_count);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        int column = mr_pg_find_column(table, stored.names, (int)stored.count, schema->fields[i].name, err);
        if (column < 0)
            return NULL;
        self->parsers[i] = mr_pg_parser_of(schema->fields[i].type, table->session->zone,
                                           mr_pg_quote(stored.fields[column].name, arena), stored.oids[column], arena);
        mr_buf_printf(&sql, "%s%s", i ? ", " : "SELECT ", self->parsers[i].selected);
    }
    mr_buf_printf(&sql, " FROM %s", relation_of(table, arena));
    return mr_buf_string(&sql);
}

static const char *text_at(const PGresult *result, int row, uint32_t column)
{
    return mr_libpq.PQgetisnull(result, row, (int)column) ? NULL : mr_libpq.PQgetvalue(result, row, (int)column);
}

static const mr_value *parse_row(postgres_source *self, const PGresult *result, int index, mr_error *why)
{
    const mr_type *schema = self->input->schema;
    mr_value *row = mr_values_alloc(&self->scratch, schema->field_count);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const char *text = text_at(result, index, i);
        row[i] = (mr_value){ .null = !text };
        if (text && !mr_pg_parse(&self->parsers[i], text, &self->scratch, &row[i])) {
            mr_error_set(why, MR_FAULT_RECORD, MR_NO_SPAN, "column \"%s\" holds a value that does not fit %s",
                         schema->fields[i].name, mr_type_sql(&self->scratch, schema->fields[i].type));
            return NULL;
        }
    }
    return mr_row_check_not_null(self->input->table, row, why);
}

static mr_bytes show_row(postgres_source *self, const PGresult *result, int index)
{
    const mr_type *schema = self->input->schema;
    mr_buf json = { .arena = &self->scratch };
    for (uint32_t i = 0; i < schema->field_count; i++) {
        mr_buf_byte(&json, i ? ',' : '{');
        mr_json_write_string(&json, mr_bytes_of(schema->fields[i].name));
        mr_buf_text(&json, text_at(result, index, i) ? ":" : ":null");
        if (text_at(result, index, i))
            mr_json_write_string(&json, mr_bytes_of(text_at(result, index, i)));
    }
    mr_buf_byte(&json, '}');
    return mr_buf_bytes(&json);
}

static bool take_rows(void *context, PGresult *result, mr_error *err)
{
    postgres_source *self = context;
    for (int i = 0; i < mr_libpq.PQntuples(result); i++) {
        mr_error why;
        mr_arena_reset(&self->scratch);
        mr_record record = { parse_row(self, result, i, &why), .offset = ++self->row_count };
        if (!record.row)
            record.raw = show_row(self, result, i);
        if (!mr_threaded_source_put(self->threaded, self->partition, &record, &why,
                                    (mr_source_place){ .position = self->row_count }))
            return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while reading PostgreSQL");
    }
    return true;
}

static bool read_all(postgres_source *self, mr_error *err)
{
    mr_pg_connection *connection = &self->connection;
    const char *sql =
        (self->is_refresh ? mr_pg_open : mr_pg_open_first)(connection, err) ? plan_query(self, err) : NULL;
    if (!sql)
        return false;
    mr_pg_send(connection, sql, 0, NULL);
    mr_libpq.PQsetSingleRowMode(connection->handle);
    mr_pg_sync(connection);
    return mr_pg_await(connection, take_rows, self, err);
}

static bool run(void *owner, mr_error *err)
{
    postgres_source *self = owner;
    bool is_read;
    /* Rows that have been passed on cannot be taken back. */
    for (int tries = 0; !(is_read = read_all(self, err)) && !self->row_count;)
        if (!mr_pg_may_retry_start(&self->connection, err, &tries))
            break;
    mr_pg_close(&self->connection);
    if (is_read)
        mr_threaded_source_finish(self->threaded, self->partition, (mr_source_place){ .position = self->row_count });
    return is_read || *self->connection.stopping;
}

static void release(void *owner)
{
    postgres_source *self = owner;
    mr_arena_free(&self->arena);
    mr_arena_free(&self->scratch);
    free(self);
}

mr_source *mr_pg_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    static const mr_threaded_source_class class = { "mr-postgres", run, release };
    postgres_source *self = MR_NEW(postgres_source);
    self->input = input;
    self->is_refresh = env->is_refresh;
    self->threaded = mr_threaded_source_create(&class, self, input, env);
    self->connection = (mr_pg_connection){ input->table, mr_threaded_source_stopping(self->threaded) };
    self->partition = mr_threaded_source_add(self->threaded, input->table->name, "row", (mr_source_place){ 0 });
    return mr_threaded_source_start(self->threaded, err);
}
