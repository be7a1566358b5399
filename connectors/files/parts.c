/* connectors/files/parts.c: writes a stream, or a partitioned result, as a directory of parts. A part's name comes from
 * its committable, so publishing one twice makes the same files. */
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "connectors/aws/parallel.h"
#include "connectors/files/header.h"
#include "connectors/files/objects.h"
#include "connectors/two_phase/sink.h"

typedef struct {
    mr_two_phase_sink two_phase; /* Its preamble is the header. A row is its directory, as a field, and its line. */
    const mr_file_table *table;
    mr_arena arena;
    mr_listing replaced;
    mr_object_parts *bucket; /* If the path is in one. */
} parts_sink;

typedef struct {
    mr_bytes directory, line;
} placed_line;

static bool encode(mr_two_phase_sink *two_phase, const mr_value *row, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    const mr_file_table *table = ((parts_sink *)two_phase)->table;
    mr_buf directory = { .arena = scratch };
    mr_buf_reserve(&directory, 1);
    if (!(row = mr_partitioning_split(&table->partitioning, row, scratch, &directory, err)))
        return false;
    mr_field_put(out, mr_buf_bytes(&directory));
    mr_codec_encode(table->codec, row, scratch, out);
    mr_buf_byte(out, '\n');
    return true;
}

static int by_directory_then_arrival(const void *a, const void *b)
{
    const placed_line *first = a, *second = b;
    int order = mr_bytes_compare(first->directory, second->directory);
    return order ? order : MR_ORDER(first->line.data, second->line.data);
}

/* Syncs each directory from this one up to the table's, since any of them may be new. */
static bool sync_upward(char *path, size_t table_size, mr_error *err)
{
    for (char *end; (end = strrchr(path + table_size, '/'));) {
        *end = '\0';
        if (!mr_dir_sync(path, err))
            return false;
    }
    return true;
}

static bool upload_part(const parts_sink *self, const mr_committable *committable, const char *url,
                        const placed_line *lines, size_t count, mr_error *err)
{
    mr_s3_upload upload;
    mr_s3_result begun = mr_object_parts_begin(self->bucket, url, committable->preamble, &upload, err);
    bool is_recovered = committable->number <= committable->last_recovered;
    if (begun == MR_S3_CONFLICT && !is_recovered)
        return mr_two_phase_refuse_old_copy(self->two_phase.table, err);
    bool uploaded = begun == MR_S3_OK;
    for (size_t i = 0; uploaded && i < count; i++)
        uploaded = mr_s3_upload_append(&upload, lines[i].line, err);
    uploaded = begun == MR_S3_CONFLICT || (uploaded && mr_object_parts_finish(self->bucket, &upload, err));
    mr_s3_upload_free(&upload);
    if (uploaded && is_recovered)
        mr_object_parts_abort_earlier(self->bucket, url);
    return uploaded;
}

static bool write_part(const parts_sink *self, const mr_committable *committable, const placed_line *lines,
                       size_t count, mr_arena *arena, mr_error *err)
{
    const char *top = self->bucket ? mr_without_last_slashes(self->table->path, arena) : self->table->path;
    const char *directory = mr_arena_format(arena, "%s%.*s", top, (int)lines->directory.size, lines->directory.data);
    const char *name = mr_arena_format(arena, "part-%s-%08" PRId64 ".%s", committable->sink_id, committable->number,
                                       self->table->codec->table->connector);
    char *target = mr_arena_format(arena, "%s/%s", directory, name),
         *pending_file = mr_arena_format(arena, "%s/.%s.tmp", directory, name);
    if (self->bucket)
        return upload_part(self, committable, target, lines, count, err);
    if (access(target, F_OK) == 0)
        return committable->number <= committable->last_recovered
                   ? sync_upward(target, strlen(self->table->path), err)
                   : mr_two_phase_refuse_old_copy(self->two_phase.table, err);
    if (!mr_dir_create(directory, err))
        return false;
    FILE *file = fopen(pending_file, "we");
    bool written = file && (!committable->preamble.size ||
                            fwrite(committable->preamble.data, committable->preamble.size, 1, file));
    for (size_t i = 0; written && i < count; i++)
        written = fwrite_unlocked(lines[i].line.data, lines[i].line.size, 1, file);
    written = (written && fflush(file) == 0 && fsync(fileno(file)) == 0 && rename(pending_file, target) == 0) ||
              mr_error_system(err, "could not write to \"%s\"", target);
    if (file)
        fclose(file);
    if (!written)
        unlink(pending_file);
    return written && sync_upward(target, strlen(self->table->path), err);
}

typedef struct {
    const parts_sink *sink;
    const mr_committable *committable;
    const placed_line *lines;
    const size_t *starts; /* Where each part's lines begin, and then where the last one's end. */
} part_list;

static bool write_listed_part(void *context, size_t index, mr_buf *scratch, mr_error *err)
{
    const part_list *parts = context;
    mr_arena arena = { 0 };
    size_t first = parts->starts[index], count = parts->starts[index + 1] - first;
    bool written = write_part(parts->sink, parts->committable, parts->lines + first, count, &arena, err);
    mr_arena_free(&arena);
    return written;
}

static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    const parts_sink *self = (parts_sink *)two_phase;
    mr_arena arena = { 0 };
    placed_line *lines = NULL;
    size_t count = 0;
    mr_committable_rows rows = committable->rows;
    for (mr_bytes row; mr_committable_next(&rows, &row);) {
        mr_bytes directory = mr_field_take(&row);
        MR_ARENA_PUSH(&arena, lines, count, (placed_line){ directory, row });
    }
    if (count)
        qsort(lines, count, sizeof *lines, by_directory_then_arrival);
    bool published = self->bucket || mr_spark_log_check_absent(self->table->path, err);
    if (self->bucket && !count && !self->table->partitioning.columns.count) /* An empty result is still a table. */
        published = write_part(self, committable, &(placed_line){ MR_BYTES("") }, 0, &arena, err);
    size_t *starts = NULL, start_count = 0;
    for (size_t i = 0; i <= count; i++)
        if (!i || i == count || !mr_bytes_equal(lines[i].directory, lines[i - 1].directory))
            MR_ARENA_PUSH(&arena, starts, start_count, i);
    const mr_parallel_steps steps = { write_listed_part, &(part_list){ self, committable, lines, starts },
                                      start_count - 1, self->bucket ? MR_PARALLEL_THREADS_MAX : 1, true };
    published = published && mr_run_in_parallel(&steps, err);
    for (size_t i = 0; published && i < self->replaced.count; i++)
        published = unlink(self->replaced.items[i].path) == 0 ||
                    mr_error_system(err, "could not remove \"%s\"", self->replaced.items[i].path);
    mr_arena_free(&arena);
    return published && (!self->bucket || mr_object_parts_delete_replaced(self->bucket, err));
}

static bool find_highest(mr_two_phase_sink *two_phase, int64_t *number, mr_error *err)
{
    parts_sink *self = (parts_sink *)two_phase;
    const char *prefix = mr_arena_format(&self->arena, "part-%s-", two_phase->id);
    if (self->bucket)
        return mr_object_parts_find_highest(self->bucket, prefix, number, err);
    FTS *walk = fts_open((char *[]){ (char *)self->table->path, NULL }, FTS_LOGICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return mr_error_system(err, "could not read \"%s\"", self->table->path);
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (strncmp(entry->fts_name, prefix, strlen(prefix)) == 0)
            *number = MR_MAX(*number, (int64_t)strtoll(entry->fts_name + strlen(prefix), NULL, 10));
    fts_close(walk);
    return true;
}

static void release(mr_two_phase_sink *two_phase)
{
    mr_object_parts_close(((parts_sink *)two_phase)->bucket);
    mr_arena_free(&((parts_sink *)two_phase)->arena);
    free(two_phase);
}

static bool prepare(parts_sink *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const char *path = self->table->path;
    /* After a stop, a stream's sink goes on publishing until it is closed. */
    const _Atomic bool *stopping = env->streaming ? &self->two_phase.closing : env->stopping;
    if (mr_is_bucket_url(path))
        return (self->bucket = mr_object_parts_open(output, env->streaming, stopping, err)) != NULL;
    return mr_spark_log_check_absent(path, err) && mr_dir_create(path, err) &&
           (!output->overwrite || mr_files_list_replaced(self->table, &self->arena, &self->replaced, err));
}

mr_sink *mr_parts_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_file_table *table = output->connector_data;
    parts_sink *self = MR_NEW(parts_sink);
    self->table = table;
    self->two_phase = (mr_two_phase_sink){ .encode = encode,
                                           .publish = publish,
                                           .find_highest = find_highest,
                                           .release = release,
                                           .table = table->codec->table,
                                           .preamble = mr_csv_header_line(table->codec, &self->arena) };
    if (!prepare(self, output, env, err)) {
        release(&self->two_phase);
        return NULL;
    }
    return mr_two_phase_open(&self->two_phase, env, err) ? mr_two_phase_start(&self->two_phase, err) : NULL;
}
