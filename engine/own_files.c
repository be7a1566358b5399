#include "engine/own_files.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/path.h"
#include "connectors/files/matching.h"
#include "connectors/options.h"
#include "rt/rejects/dead_letter_file.h"

typedef struct {
    const mr_table *table;
    mr_path_matcher matcher;
    mr_arena *arena;
    mr_error *err;
} source;

/* One spelling for each place. The end of a local path need not exist yet. */
static const char *resolved(const char *path, mr_arena *arena)
{
    path = mr_without_last_slashes(path, arena);
    if (mr_is_bucket_url(path))
        return mr_arena_format(arena, "s3://%s", mr_bucket_of(path).data);
    if (strlen(path) >= PATH_MAX)
        return path;
    char *real = realpath(path, NULL);
    if (real) {
        path = mr_without_last_slashes(real, arena);
        free(real);
        return path;
    }
    const char *name = basename(path);
    if (!*path || strcmp(path, ".") == 0)
        return "";
    const char *parent = resolved(name == path ? "." : mr_arena_string(arena, (mr_bytes){ path, name - path }), arena);
    return strcmp(name, ".") == 0 ? parent : mr_arena_format(arena, "%s/%s", parent, name);
}

static bool is_file_table(const mr_table *table)
{
    static const char *const connectors[] = { "json", "csv", "text", "parquet", "delta" };
    for (size_t i = 0; i < MR_COUNT(connectors); i++)
        if (strcmp(table->connector, connectors[i]) == 0)
            return strcmp(mr_option_text(table, "path", "-"), "-") != 0;
    return false;
}

/* What is written to a terminal, or to /dev/null, does not come back as input. */
static bool is_device(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISCHR(status.st_mode);
}

/* False if the table does not find its files by listing them. Delta finds them in its log. */
static bool open_source(source *self, const mr_table *table)
{
    if (!is_file_table(table) || strcmp(table->connector, "delta") == 0 || is_device(mr_option_text(table, "path", "")))
        return false;
    bool is_partitioned = mr_option_find(table, "partitionBy") || strcmp(table->connector, "parquet") == 0;
    const char *path = resolved(mr_option_text(table, "path", ""), self->arena);
    self->table = table;
    self->matcher = mr_path_matcher_of(table, path, is_partitioned, self->arena);
    return true;
}

static bool reads(const source *self, const char *directory, const char *name)
{
    const char *file = resolved(mr_arena_format(self->arena, "%s%s", directory, name), self->arena), *passed_over;
    return mr_path_is_read(&self->matcher, file, self->arena, &passed_over);
}

static bool refuse(const source *self, const char *what, const char *place)
{
    mr_error_set(self->err, MR_FAULT_USAGE, mr_option_where(self->table, "path"),
                 "table \"%s\" would read %s, at \"%s\"", self->table->name, what, place);
    return mr_error_hint(self->err, "Move that out of the table's path, or give it a name that starts with \"_\".");
}

/* A table whose path lies inside the checkpoint means to read the rejected records. */
static bool check_checkpoint(const source *self, const char *checkpoint)
{
    static const char *const in_directory[] = { "/manifest",   "/changelog-0",    "/rocksdb/0.sst",
                                                "/output/0/1", "/rejected.jsonl", NULL };
    static const char *const in_bucket[] = { "/manifest", "/data/0-0", "/rejected/0.jsonl", NULL };
    const char *rejected = mr_arena_format(self->arena, "%s/rejected", resolved(checkpoint, self->arena));
    if (strncmp(self->matcher.path, rejected, strlen(rejected)) == 0)
        return true;
    for (const char *const *name = mr_is_bucket_url(checkpoint) ? in_bucket : in_directory; *name; name++)
        if (reads(self, mr_without_last_slashes(checkpoint, self->arena), *name))
            return refuse(self, "the pipeline's own checkpoint", checkpoint);
    return true;
}

/* Only a stream can meet this run's file, which is made once a record has been rejected. */
static bool check_dead_letter_directory(const source *self)
{
    char *directory = mr_dead_letter_default_directory();
    bool is_unread =
        !reads(self, directory, "/rejected-0.jsonl") || refuse(self, "its own rejected records", directory);
    free(directory);
    return is_unread || mr_error_hint(self->err, "Pass --checkpoint, or set XDG_STATE_HOME to another directory.");
}

static const char *part_name(const mr_table *sink, mr_arena *arena)
{
    mr_buf name = { .arena = arena };
    char *columns = mr_arena_string(arena, mr_bytes_of(mr_option_text(sink, "partitionBy", "")));
    for (const char *column; *mr_option_text(sink, "partitionBy", "") && (column = strsep(&columns, ","));)
        mr_buf_printf(&name, "/%s=0", column + strspn(column, " "));
    mr_buf_printf(&name, "/part-0.%s", strcmp(sink->connector, "delta") == 0 ? "parquet" : sink->connector);
    return mr_buf_string(&name);
}

/* A stream that reads its own output never ends. A query that names one table at both ends is taken to mean that. */
static bool check_sink(source *self, const mr_node *node, const mr_table *sink)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!check_sink(self, node->inputs[i], sink))
            return false;
    if (node->kind != MR_NODE_SCAN || !node->scan->streaming || node->scan->table == sink ||
        !open_source(self, node->scan->table))
        return true;
    const char *path = mr_option_text(sink, "path", "");
    return !reads(self, mr_without_last_slashes(path, self->arena), part_name(sink, self->arena)) ||
           refuse(self, mr_arena_format(self->arena, "the rows that it feeds to table \"%s\"", sink->name), path);
}

static bool check_input(source *self, const mr_input *input, const mr_pipeline_options *options)
{
    if (!open_source(self, input->table))
        return true;
    if (options->checkpoint && !check_checkpoint(self, options->checkpoint))
        return false;
    if (!input->streaming || options->dry_run.endpoints)
        return true;
    if (options->progress && reads(self, options->progress, ""))
        return refuse(self, "the pipeline's own progress reports", options->progress);
    return (options->checkpoint && !options->checkpoint_is_temporary) || check_dead_letter_directory(self);
}

bool mr_check_own_files_unread(const mr_plan *plan, const mr_pipeline_options *options, mr_error *err)
{
    mr_arena arena = { 0 };
    source self = { .arena = &arena, .err = err };
    bool is_unread = true;
    for (uint32_t i = 0; is_unread && i < plan->input_count; i++)
        is_unread = check_input(&self, plan->inputs[i], options);
    for (uint32_t i = 0; is_unread && i < plan->query_count; i++) {
        const mr_node *root = plan->queries[i]->root;
        is_unread = !is_file_table(root->sink->table) || check_sink(&self, root, root->sink->table);
    }
    mr_arena_free(&arena);
    return is_unread;
}
