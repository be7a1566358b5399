/* connectors/lake/sink.c: hands a two-phase sink's committables to millrace.host.lake.sites.Sink, as Arrow batches.
 * A stored row is its directory and its columns, in the host's wire format. */
#include <stdlib.h>

#include "base/path.h"
#include "connectors/files/bucket_sink.h"
#include "connectors/files/partitions.h"
#include "connectors/lake/arrow.h"
#include "connectors/lake/lake.h"
#include "connectors/two_phase/sink.h"
#include "expr/json/json.h"
#include "sql/parser/ast.h"

enum { BATCH_BYTES = 2 << 20 };

typedef struct {
    mr_two_phase_sink two_phase; /* Its preamble is the schema, and then a line end if it holds tables. */
    mr_lake_host host;
    const mr_partitioning *partitioning;
    mr_buf schema;
    mr_buf required; /* The size_t indexes of the columns that the destination keeps from being null. */
    bool overwrite;
    _Atomic bool cannot_abort;
} lake_sink;

static bool encode(mr_two_phase_sink *two_phase, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    const lake_sink *self = (lake_sink *)two_phase;
    const mr_partitioning *partitioning = self->partitioning;
    const size_t *required = (const size_t *)self->required.data;
    for (size_t i = 0; i < self->required.size / sizeof *required; i++)
        if (row[required[i]].null)
            return mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                                "column \"%s\" is null, but is NOT NULL in table \"%s\"",
                                partitioning->schema->fields[required[i]].name, two_phase->table->name);
    mr_buf directory = { .arena = scratch };
    if (!mr_partitioning_split(partitioning, row, scratch, &directory, err))
        return false;
    mr_marshal_put_tuple(out, 2);
    mr_marshal_put_text(out, mr_buf_bytes(&directory));
    mr_marshal_put_row(out, partitioning->schema, row);
    return true;
}

/* The answer has `found_up_to`, and lists the rows that the table refuses. They go to the dead-letter file, and the
 * rest are offered again. */
static bool commit(lake_sink *self, const mr_committable *committable, mr_error *err)
{
    const mr_job_link *job = &self->two_phase.job;
    bool is_table = committable->preamble.data[committable->preamble.size - 1] == '\n';
    size_t count;
    do {
        mr_marshal_reader answer;
        mr_buf *out = mr_lake_begin(&self->host, "commit", 4);
        mr_marshal_put_text(out, mr_bytes_of(committable->sink_id));
        mr_marshal_put_int(out, committable->first_merged);
        mr_marshal_put_int(out, committable->number);
        mr_marshal_put_int(out, self->overwrite || is_table);
        if (!mr_lake_finish(&self->host, &answer, err))
            return false;
        mr_marshal_take_tuple(&answer);
        self->two_phase.found_up_to = mr_marshal_take_int(&answer);
        count = mr_marshal_take_tuple(&answer);
        for (size_t i = 0; i < count; i++) {
            mr_marshal_take_tuple(&answer);
            mr_bytes cause = mr_marshal_take_bytes(&answer);
            mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "%.*s", (int)cause.size, cause.data);
            if (!job->refuse(job->context, self->host.table, mr_marshal_take_bytes(&answer), err))
                return false;
        }
    } while (count);
    return true;
}

/* A committable that an earlier run left may be of another query. */
static const mr_type *begin_committable(lake_sink *self, mr_bytes preamble, mr_arena *arena, mr_error *err)
{
    mr_marshal_reader answer;
    mr_marshal_put_text(mr_lake_begin(&self->host, "begin", 1), preamble);
    if (!mr_lake_finish(&self->host, &answer, err))
        return NULL;
    if (mr_bytes_equal(preamble, mr_buf_bytes(&self->schema)))
        return self->partitioning->schema;
    const mr_table *table = self->host.table;
    mr_bytes text = mr_bytes_of(mr_arena_string(arena, mr_marshal_take_bytes(&answer)));
    return mr_sql_parse_type(&(mr_binder){ arena, err, table->session }, text, table->where);
}

/* Sets `is_last` once no rows are left. */
static bool add_batch(lake_sink *self, const mr_type *schema, mr_committable_rows *rest, bool *is_last, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_value *directories = NULL, *rows = NULL;
    size_t count = 0, directory_count = 0, bytes = 0;
    bool is_intact = true;
    for (mr_bytes stored; bytes < BATCH_BYTES && !(*is_last = !mr_committable_next(rest, &stored));
         bytes += stored.size) {
        mr_marshal_reader in = { stored };
        mr_marshal_take_tuple(&in);
        MR_ARENA_PUSH(&arena, directories, directory_count, MR_TEXT(mr_marshal_take_bytes(&in)));
        mr_value row = mr_marshal_take_value(&in, schema, &arena);
        MR_ARENA_PUSH(&arena, rows, count, row);
        is_intact &= !in.broken;
    }
    if (count && is_intact) {
        mr_buf *out = mr_lake_begin(&self->host, "add", 2);
        mr_arrow_put_column(out, &mr_type_string, directories, count, &arena);
        mr_arrow_put_column(out, schema, rows, count, &arena);
    }
    mr_arena_free(&arena);
    if (!is_intact)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "a row for table \"%s\" does not fit its columns",
                            self->host.table->name);
    return !count || mr_lake_finish(&self->host, &(mr_marshal_reader){ 0 }, err);
}

/* An earlier upload of the same parts may have been cut short: by an outage, or by a kill of the last run. */
static bool abort_earlier_uploads(lake_sink *self, const mr_committable *committable, mr_error *err)
{
    if (!self->host.s3 || (committable->first_merged > committable->last_recovered && !self->host.has_retried))
        return true;
    mr_marshal_reader answer;
    mr_lake_begin(&self->host, "last_parts", 0);
    if (!mr_lake_finish(&self->host, &answer, err))
        return false;
    mr_arena arena = { 0 };
    for (size_t left = mr_marshal_take_tuple(&answer); left; left--)
        mr_bucket_sink_abort_earlier(self->host.s3, mr_arena_string(&arena, mr_marshal_take_bytes(&answer)),
                                     &self->cannot_abort);
    mr_arena_free(&arena);
    return true;
}

static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    lake_sink *self = (lake_sink *)two_phase;
    self->host.waits_out_outages = true;
    self->host.has_retried = false;
    mr_arena arena = { 0 };
    mr_committable_rows rest = committable->rows;
    const mr_type *schema = begin_committable(self, committable->preamble, &arena, err);
    bool added = schema != NULL;
    for (bool is_last = false; added && !is_last;)
        added = add_batch(self, schema, &rest, &is_last, err);
    mr_arena_free(&arena);
    return added && commit(self, committable, err) && abort_earlier_uploads(self, committable, err);
}

static bool find_highest(mr_two_phase_sink *two_phase, int64_t *number, mr_error *err)
{
    lake_sink *self = (lake_sink *)two_phase;
    mr_marshal_reader answer;
    mr_marshal_put_text(mr_lake_begin(&self->host, "highest", 1), mr_bytes_of(two_phase->id));
    if (!mr_lake_finish(&self->host, &answer, err))
        return false;
    *number = mr_marshal_take_int(&answer);
    return true;
}

static void release(mr_two_phase_sink *two_phase)
{
    lake_sink *self = (lake_sink *)two_phase;
    mr_lake_close(&self->host);
    mr_buf_free(&self->schema);
    mr_buf_free(&self->required);
    free(self);
}

static bool prepare(lake_sink *self, mr_error *err)
{
    if (self->host.s3 && !mr_bucket_sink_prepare(self->host.s3, self->host.table, false, err))
        return false;
    mr_marshal_reader answer;
    mr_marshal_put_int(mr_lake_begin(&self->host, "start", 1), self->overwrite || self->two_phase.holds_tables);
    if (!mr_lake_finish(&self->host, &answer, err))
        return false;
    for (size_t left = mr_marshal_take_tuple(&answer); left; left--) {
        size_t index = (size_t)mr_marshal_take_int(&answer);
        if (index < self->partitioning->schema->field_count)
            mr_buf_append(&self->required, &index, sizeof index);
    }
    return true;
}

mr_sink *mr_lake_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    if (env->streaming && mr_option_find(output->table, "txnAppId")) {
        mr_option_refuse(output->table, "txnAppId", "is for a static query: a stream numbers its own commits", err);
        return NULL;
    }
    lake_sink *self = MR_NEW(lake_sink);
    *self = (lake_sink){ .host = { output->table, &self->two_phase.closing },
                         output->connector_data,
                         .overwrite = output->overwrite };
    if (!env->streaming && mr_is_bucket_url(mr_option_text(output->table, "path", "")))
        self->host.stopping = env->stopping; /* Nothing else would end a wait for the bucket. */
    mr_json_write_type(&self->schema, output->schema);
    bool holds_tables = env->streaming && output->in_batches;
    mr_buf_text(&self->schema, holds_tables ? "\n" : "");
    self->two_phase = (mr_two_phase_sink){ .encode = encode,
                                           .publish = publish,
                                           .find_highest = find_highest,
                                           .release = release,
                                           .table = output->table,
                                           .preamble = mr_buf_bytes(&self->schema),
                                           /* A Delta commit is atomic, and may take longer than a checkpoint. */
                                           .merges = strcmp(output->table->connector, "delta") == 0,
                                           .holds_tables = holds_tables };
    if (mr_lake_open(&self->host, "Sink", output->schema, err) && prepare(self, err))
        return mr_two_phase_open(&self->two_phase, env, err) ? mr_two_phase_start(&self->two_phase, err) : NULL;
    release(&self->two_phase);
    return NULL;
}
