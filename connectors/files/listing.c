/* connectors/files/listing.c: which files a table's path stands for. */
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "connectors/files/files.h"

typedef struct {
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

static bool refuse_path(const lister *l, const char *path)
{
    mr_error_system(l->err, "could not read \"%s\" for table \"%s\"", path, l->table->name);
    l->err->where = mr_option_where(l->table, "path");
    return false;
}

static bool is_hidden(const char *name)
{
    return name[0] == '.' || name[0] == '_';
}

static void add_file(const lister *l, const char *path, const struct stat *status)
{
    mr_listed_file file = { .path = mr_arena_string(l->arena, mr_bytes_of(path)),
                            .size = status->st_size,
                            .modified_us = status->st_mtim.tv_sec * MR_US_PER_SECOND + status->st_mtim.tv_nsec / 1000,
                            .inode = status->st_ino,
                            .regular = S_ISREG(status->st_mode) };
    if (fnmatch(l->filter, basename(path), 0) == 0)
        MR_ARENA_PUSH(l->arena, l->listing->items, l->listing->count, file);
}

static bool visit(const lister *l, FTS *walk, FTSENT *entry)
{
    bool inside = entry->fts_level > FTS_ROOTLEVEL, hidden = inside && is_hidden(entry->fts_name);
    if (entry->fts_info == FTS_D && inside && (hidden || !l->recursive) &&
        !(l->partitioned && strchr(entry->fts_name, '='))) {
        fts_set(walk, entry, FTS_SKIP);
        if (hidden || !strchr(entry->fts_name, '='))
            return true;
        mr_error_set(l->err, MR_FAULT_EXTERNAL, mr_option_where(l->table, "path"),
                     "cannot read \"%s\": the table does not say that it is partitioned", entry->fts_path);
        return mr_error_hint(l->err, "Name that column in PARTITIONED BY, or in the option \"partitionBy\".");
    }
    if (entry->fts_info == FTS_F && !hidden)
        add_file(l, entry->fts_path, entry->fts_statp);
    bool failed = entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR;
    errno = entry->fts_errno;
    return !failed || hidden || errno == ENOENT || refuse_path(l, entry->fts_path);
}

static bool add_path(const lister *l, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return refuse_path(l, path);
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
        listed = is_hidden(basename(matches.gl_pathv[i])) || add_path(l, matches.gl_pathv[i]);
    globfree(&matches);
    return listed;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const mr_listed_file *)a)->path, ((const mr_listed_file *)b)->path);
}

bool mr_files_list(const mr_file_table *table, bool may_be_empty, mr_arena *arena, mr_listing *out, mr_error *err)
{
    const mr_table *options = table->codec->table;
    lister l = { .table = options,
                 .filter = mr_option_text(options, "pathGlobFilter", "*"),
                 .recursive = mr_option_bool(options, "recursiveFileLookup", false),
                 .partitioned = table->partitioning.columns.count,
                 .arena = arena,
                 .listing = out,
                 .err = err };
    struct stat status;
    bool is_pattern = strpbrk(table->path, "*?[{") && stat(table->path, &status) != 0;
    *out = (mr_listing){ 0 };
    if (!(is_pattern ? add_matches(&l, table->path, may_be_empty) : add_path(&l, table->path)))
        return false;
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return true;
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
    if (!mr_files_list(table, true, arena, out, err))
        return false;
    for (size_t i = 0; i < out->count; i++) {
        const char *path = out->items[i].path;
        if (strncmp(strrchr(path, '/'), "/part-", strlen("/part-")) != 0 || !mr_path_has_data_suffix(path)) {
            mr_error_set(err, MR_FAULT_EXTERNAL, mr_option_where(table->codec->table, "path"),
                         "cannot overwrite directory \"%s\", which holds files that no query wrote", table->path);
            mr_error_cause(err, "One is \"%s\".", path);
            return mr_error_hint(err, "Remove them, or give the table a directory or file of its own.");
        }
    }
    return true;
}
