/* connectors/files/sink.c: writes rows to standard output, or a static query's result to a file.
 * The result goes to a hidden file first, which one rename publishes, so a query that fails changes nothing. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "connectors/files/files.h"
#include "connectors/files/header.h"
#include "connectors/files/spark_log.h"
#include "connectors/printable.h"
#include "connectors/text_sink.h"

typedef struct {
    mr_text_sink text;
    const mr_codec *codec;
    mr_arena arena;
    const char *directory, *pending_file, *target; /* `pending_file` is NULL when there is none to remove. */
    mr_listing replaced;                           /* The files of a directory that is overwritten. */
} file_sink;

static void encode(mr_async_sink *async, const mr_value *row, mr_arena *scratch, mr_buf *out)
{
    mr_codec_encode(((file_sink *)async)->codec, row, scratch, out);
}

static void make_printable(mr_text_sink *text, mr_bytes encoded, mr_buf *out)
{
    mr_append_printable(out, encoded, "\n\t");
}

static void release(mr_async_sink *async)
{
    file_sink *self = (file_sink *)async;
    if (self->text.fd != STDOUT_FILENO && self->text.fd >= 0)
        close(self->text.fd);
    if (self->pending_file)
        unlink(self->pending_file);
    mr_arena_free(&self->arena);
    free(self);
}

static bool publish(mr_sink *sink, mr_error *err)
{
    file_sink *self = (file_sink *)sink;
    if (!mr_text_sink_finish(sink, err))
        return false;
    if (fsync(self->text.fd) != 0 || rename(self->pending_file, self->target) != 0)
        return mr_error_system(err, "could not write to \"%s\"", self->target);
    self->pending_file = NULL;
    for (size_t i = 1; i < self->replaced.count; i++)
        if (unlink(self->replaced.items[i].path) != 0)
            return mr_error_system(err, "could not remove \"%s\"", self->replaced.items[i].path);
    return mr_dir_sync(self->directory, err);
}

/* Rows are added to a copy of the file, below the header that it has. */
static bool copy_existing(file_sink *self, int from, off_t size, mr_error *err)
{
    mr_bytes header = self->text.async.preamble;
    char *start = mr_arena_zalloc(&self->arena, header.size + 1), last;
    if (pread(from, start, header.size, 0) < 0 || pread(from, &last, 1, size - 1) != 1)
        return mr_error_system(err, "could not read \"%s\"", self->target);
    if (!mr_file_check_header(self->target, header, (mr_bytes){ start, header.size }, err))
        return false;
    self->text.async.preamble = last == '\n' ? MR_BYTES("") : MR_BYTES("\n");
    for (off_t copied = 0; copied < size;)
        if (sendfile(self->text.fd, from, &copied, size - copied) <= 0)
            return mr_error_system(err, "could not copy \"%s\"", self->target);
    return true;
}

static bool take_over(file_sink *self, bool overwrite, mr_error *err)
{
    struct stat status;
    if (stat(self->target, &status) != 0)
        return true;
    int from = open(self->target, O_RDWR | O_CLOEXEC);
    if (from < 0)
        return mr_error_system(err, "could not write to \"%s\"", self->target);
    fchmod(self->text.fd, status.st_mode & ACCESSPERMS);
    bool copied = overwrite || !status.st_size || copy_existing(self, from, status.st_size, err);
    close(from);
    return copied;
}

static bool open_pending_file(file_sink *self, const mr_file_table *table, bool overwrite, mr_error *err)
{
    struct stat status;
    bool exists = stat(table->path, &status) == 0;
    bool is_directory = exists ? S_ISDIR(status.st_mode) : !mr_path_has_data_suffix(table->path);
    if (exists && !is_directory && !S_ISREG(status.st_mode)) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot write to \"%s\", which is no plain file", table->path);
        return mr_error_hint(err, "The path '-' is standard output.");
    }
    char resolved[PATH_MAX];
    const char *path = exists && realpath(table->path, resolved) ? resolved : table->path;
    char *copy = mr_arena_string(&self->arena, mr_bytes_of(path));
    const char *part = mr_arena_format(&self->arena, "part-%" PRId64 "-%08" PRIx32 ".%s", mr_wall_clock_us(),
                                       arc4random(), self->codec->table->connector);
    self->target = is_directory ? mr_arena_format(&self->arena, "%s/%s", path, part)
                                : mr_arena_string(&self->arena, mr_bytes_of(path));
    self->directory = is_directory ? copy : dirname(copy);
    if (!mr_spark_log_check_absent(self->directory, err) || !mr_dir_create(self->directory, err) ||
        (is_directory && overwrite && !mr_files_list_replaced(table, &self->arena, &self->replaced, err)))
        return false;
    if (self->replaced.count)
        self->target = self->replaced.items[0].path;
    const char *pending_file = mr_arena_format(&self->arena, "%s/.%s.tmp", self->directory, part);
    self->text.destination = mr_arena_format(&self->arena, "\"%s\"", table->path);
    self->text.fd = open(pending_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (self->text.fd < 0)
        return mr_error_system(err, "could not write to \"%s\"", table->path);
    self->pending_file = pending_file;
    return take_over(self, overwrite, err);
}

mr_sink *mr_file_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    const mr_file_table *table = output->connector_data;
    if (!table->standard && (env->streaming || table->partitioning.columns.count || mr_is_bucket_url(table->path)))
        return mr_parts_sink_open(output, env, err);
    file_sink *self = MR_NEW(file_sink);
    self->codec = table->codec;
    self->text = (mr_text_sink){ .async.sink.finish = table->standard ? mr_text_sink_finish : publish,
                                 .fd = STDOUT_FILENO,
                                 .destination = "standard output",
                                 .async.append = encode,
                                 .lay_out = table->standard && isatty(STDOUT_FILENO) ? make_printable : NULL,
                                 .async.release = release };
    self->text.async.preamble = mr_csv_header_line(table->codec, &self->arena);
    if (table->standard || open_pending_file(self, table, output->overwrite, err))
        return mr_text_sink_start(&self->text, env, err);
    release(&self->text.async);
    return NULL;
}
