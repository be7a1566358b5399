/* connectors/files/listing.c: which files a table's path stands for. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/log.h"
#include "connectors/files/files.h"
#include "connectors/files/matching.h"
#include "connectors/files/spark_log.h"

#define MISSING_TOLD_AFTER_NS (INT64_C(10) * 1000 * 1000 * 1000)
#define TOLD INT64_MAX

typedef struct {
    char *path;
    mr_spark_log log;
} kept_log;

typedef struct {
    mr_lister *memory;
    const mr_table *table;
    const char *filter;
    bool recursive, partitioned;
    mr_arena *arena;
    mr_listing *listing;
    mr_error *err;
} lister;

bool mr_path_ends_with(const char *path, const char *suffix)
{
    size_t size = strlen(path), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(path + size - suffix_size, suffix) == 0;
}

bool mr_path_is_gzip(const char *path)
{
    return mr_path_ends_with(path, ".gz");
}

static bool refuse_path(const lister *l, const char *path)
{
    mr_error_system(l->err, "could not read \"%s\" for table \"%s\"", path, l->table->name);
    l->err->where = mr_option_where(l->table, "path");
    return false;
}

bool mr_name_is_hidden(const char *name)
{
    return name[0] == '.' || name[0] == '_';
}

static mr_listed_file listed_file(const char *path, const struct stat *status)
{
    return (mr_listed_file){ .path = path,
                             .size = status->st_size,
                             .modified_us = status->st_mtim.tv_sec * MR_US_PER_SECOND + status->st_mtim.tv_nsec / 1000,
                             .inode = status->st_ino,
                             .regular = S_ISREG(status->st_mode) };
}

bool mr_files_stat(const char *path, mr_listed_file *out)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *out = listed_file(path, &status);
    return true;
}

static void add_file(const lister *l, const char *path, const struct stat *status)
{
    if (fnmatch(l->filter, basename(path), 0) == 0)
        MR_ARENA_PUSH(l->arena, l->listing->items, l->listing->count,
                      listed_file(mr_arena_string(l->arena, mr_bytes_of(path)), status));
}

mr_spark_log *mr_lister_spark_log(mr_lister *memory, const char *path)
{
    for (size_t i = 0;; i++) {
        if (i == memory->spark_logs.size / sizeof(kept_log))
            mr_buf_append(&memory->spark_logs, &(kept_log){ strcpy(mr_malloc(strlen(path) + 1), path) },
                          sizeof(kept_log));
        kept_log *kept = (kept_log *)memory->spark_logs.data + i;
        if (strcmp(kept->path, path) == 0)
            return &kept->log;
    }
}

void mr_lister_free(mr_lister *memory)
{
    kept_log *kept = (kept_log *)memory->spark_logs.data;
    for (size_t i = 0; i < memory->spark_logs.size / sizeof *kept; i++) {
        free(kept[i].path);
        mr_arena_free(&kept[i].log.arena);
    }
    mr_buf_free(&memory->spark_logs);
}

/* Of the directory's files, which are listed from `first` on, keeps those that Spark has committed. */
static bool keep_committed(const lister *l, const char *directory, size_t first, bool is_root)
{
    /* A partition's files are sifted with the rest of their table, unless the table's path names it alone. */
    const char *path = is_root || !strchr(basename(directory), '=') ? mr_spark_log_find(directory, l->arena) : NULL;
    if (!path)
        return true;
    mr_spark_log *log = mr_lister_spark_log(l->memory, path);
    if (!mr_spark_log_refresh(log, path, l->err))
        return false;
    mr_listing *listing = l->listing;
    bool *found = MR_ARENA_ARRAY(l->arena, bool, log->count);
    size_t kept = first;
    for (size_t i = first; i < listing->count; i++) {
        ptrdiff_t index = mr_spark_log_index(log, listing->items[i].path);
        if (index >= 0) {
            found[index] = true;
            listing->items[kept++] = listing->items[i];
        }
    }
    listing->count = kept;
    bool must_find_all = !l->memory->streaming && strlen(path) > strlen(directory) && !strchr(basename(directory), '=');
    for (size_t i = 0; must_find_all && i < log->count; i++) {
        const char *file = log->files[i].data;
        if (!found[i] && fnmatch(l->filter, basename(file), 0) == 0 &&
            !mr_files_stat(mr_arena_format(l->arena, "%s/%s", directory, file), &(mr_listed_file){ 0 }))
            return mr_error_set(l->err, MR_FAULT_EXTERNAL, mr_option_where(l->table, "path"),
                                "cannot read \"%s\": Spark committed \"%s\" to it, which is missing", directory, file);
    }
    return true;
}

bool mr_lister_pass_over(mr_lister *memory, const mr_table *table, const char *directory, mr_error *err)
{
    if (strchr(basename(directory), '=')) {
        mr_error_set(err, MR_FAULT_EXTERNAL, mr_option_where(table, "path"),
                     "cannot read \"%s\": the table does not say that it is partitioned", directory);
        return mr_error_hint(err, "Name that column in PARTITIONED BY, or in the option \"partitionBy\".");
    }
    if (!memory->told_of_directory && !mr_option_find(table, "recursiveFileLookup")) {
        mr_log(MR_LOG_WARNING, "directory \"%s\" is passed over: to read it, set 'recursiveFileLookup' = 'true'",
               directory);
        memory->told_of_directory = true;
    }
    return true;
}

static bool visit(const lister *l, FTS *walk, FTSENT *entry)
{
    bool inside = entry->fts_level > FTS_ROOTLEVEL, hidden = inside && mr_name_is_hidden(entry->fts_name);
    if (entry->fts_info == FTS_D && inside && (hidden || !l->recursive) &&
        !(l->partitioned && strchr(entry->fts_name, '='))) {
        fts_set(walk, entry, FTS_SKIP);
        entry->fts_number = -1;
        return hidden || mr_lister_pass_over(l->memory, l->table, entry->fts_path, l->err);
    }
    if (entry->fts_info == FTS_D)
        entry->fts_number = (long)l->listing->count;
    if (entry->fts_info == FTS_DP && entry->fts_number >= 0)
        return keep_committed(l, entry->fts_path, (size_t)entry->fts_number, !inside);
    if (entry->fts_info == FTS_F && !hidden)
        add_file(l, entry->fts_path, entry->fts_statp);
    bool failed = entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR;
    errno = entry->fts_errno;
    return !failed || hidden || errno == ENOENT || refuse_path(l, entry->fts_path);
}

static bool add_path(const lister *l, const char *path, bool may_be_missing)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (may_be_missing && errno == ENOENT) || refuse_path(l, path);
    if (!S_ISDIR(status.st_mode)) {
        add_file(l, path, &status);
        return true;
    }
    FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return refuse_path(l, path);
    bool listed = true;
    for (FTSENT *entry; listed && (entry = fts_read(walk));)
        listed = visit(l, walk, entry);
    fts_close(walk);
    return listed;
}

static bool add_matches(const lister *l, const char *pattern, bool may_be_empty)
{
    glob_t matches;
    bool matched = glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &matches) == 0, listed = matched || may_be_empty;
    if (!listed)
        mr_error_set(l->err, MR_FAULT_EXTERNAL, mr_option_where(l->table, "path"),
                     "no file matches \"%s\" for table \"%s\"", pattern, l->table->name);
    for (size_t i = 0; matched && listed && i < matches.gl_pathc; i++)
        listed = mr_name_is_hidden(basename(matches.gl_pathv[i])) || add_path(l, matches.gl_pathv[i], may_be_empty);
    globfree(&matches);
    return listed;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const mr_listed_file *)a)->path, ((const mr_listed_file *)b)->path);
}

static void tell_if_missing(mr_lister *memory, const mr_file_table *table, bool is_missing)
{
    int64_t now_ns = mr_monotonic_ns();
    if (!is_missing || !memory->missing_since_ns) {
        memory->missing_since_ns = is_missing ? now_ns : 0;
    } else if (now_ns - memory->missing_since_ns > MISSING_TOLD_AFTER_NS) {
        mr_log(MR_LOG_WARNING, "\"%s\" is gone: table \"%s\" waits for it", table->path, table->codec->table->name);
        memory->missing_since_ns = TOLD;
    }
}

bool mr_files_list(mr_lister *memory, const mr_file_table *table, mr_arena *arena, mr_listing *out, mr_error *err)
{
    const mr_table *options = table->codec->table;
    lister l = { .memory = memory,
                 .table = options,
                 .filter = mr_option_text(options, "pathGlobFilter", "*"),
                 .recursive = mr_option_bool(options, "recursiveFileLookup", false),
                 .partitioned = table->partitioning.columns.count,
                 .arena = arena,
                 .listing = out,
                 .err = err };
    struct stat status;
    bool exists = stat(table->path, &status) == 0, is_pattern = !exists && strpbrk(table->path, MR_WILDCARDS);
    tell_if_missing(memory, table, !exists && !is_pattern);
    *out = (mr_listing){ 0 };
    if (!(is_pattern ? add_matches(&l, table->path, memory->streaming)
                     : add_path(&l, table->path, memory->may_be_missing)))
        return false;
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return true;
}

mr_listing mr_files_list_directory(mr_bytes directory, mr_arena *arena)
{
    mr_listing listing = { 0 };
    const char *prefix = mr_arena_string(arena, directory);
    DIR *stream = opendir(*prefix ? prefix : ".");
    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        mr_listed_file file;
        if (!mr_name_is_hidden(entry->d_name) &&
            mr_files_stat(mr_arena_format(arena, "%s%s", prefix, entry->d_name), &file) && file.regular)
            MR_ARENA_PUSH(arena, listing.items, listing.count, file);
    }
    if (stream)
        closedir(stream);
    return listing;
}

bool mr_path_has_data_suffix(const char *path)
{
    static const char *const suffixes[] = { ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt" };
    for (size_t i = 0; i < MR_COUNT(suffixes); i++)
        if (mr_path_ends_with(path, suffixes[i]))
            return true;
    return false;
}

bool mr_files_list_replaced(const mr_file_table *table, mr_arena *arena, mr_listing *out, mr_error *err)
{
    mr_lister memory = { .streaming = true, .told_of_directory = true };
    bool listed = mr_files_list(&memory, table, arena, out, err);
    mr_lister_free(&memory);
    for (size_t i = 0; listed && i < out->count; i++)
        listed = mr_files_check_replaceable(table, out->items[i].path, err);
    return listed;
}

bool mr_files_check_replaceable(const mr_file_table *table, const char *path, mr_error *err)
{
    if (strncmp(strrchr(path, '/'), "/part-", strlen("/part-")) == 0 && mr_path_has_data_suffix(path))
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, mr_option_where(table->codec->table, "path"),
                 "cannot overwrite directory \"%s\", which holds files that no query wrote", table->path);
    mr_error_cause(err, "One is \"%s\".", path);
    return mr_error_hint(err, "Remove them, or give the table a directory or file of its own.");
}
