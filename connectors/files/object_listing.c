/* connectors/files/object_listing.c: which objects a table's path stands for. The rules are those of listing.c. */
#include <ctype.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/path.h"
#include "connectors/files/matching.h"
#include "connectors/files/objects.h"

#define SPARK_LOG "/_spark_metadata/"

typedef struct {
    mr_s3 *s3;
    mr_lister *memory;
    const mr_table *options;
    mr_path_matcher matcher;
    mr_arena *arena;
    mr_error *err;
} lister;

/* Lists the Spark logs in the directories above this one. The log of "out" also covers "out/day=1". */
static bool list_logs_above(mr_s3 *s3, const char *directory, size_t limit, mr_arena *arena, mr_s3_listing *out,
                            mr_error *err)
{
    char *path = mr_arena_string(arena, mr_bytes_of(directory));
    *out = (mr_s3_listing){ 0 };
    while (!out->count && strchr(basename(path), '=')) {
        *strrchr(path, '/') = '\0';
        if (!mr_s3_list(s3, mr_arena_format(arena, "%s" SPARK_LOG, path), limit, arena, out, err))
            return false;
    }
    return true;
}

bool mr_objects_check_no_spark_log(mr_s3 *s3, const char *directory, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_s3_listing log;
    bool is_absent = mr_s3_list(s3, mr_arena_format(&arena, "%s" SPARK_LOG, directory), 1, &arena, &log, err) &&
                     (log.count || list_logs_above(s3, directory, 1, &arena, &log, err));
    if (is_absent && log.count) {
        const char *end = strstr(log.items->url, SPARK_LOG) + strlen(SPARK_LOG) - 1;
        is_absent = mr_spark_log_refuse_writing(
            directory, mr_arena_string(&arena, (mr_bytes){ log.items->url, (size_t)(end - log.items->url) }), err);
    }
    mr_arena_free(&arena);
    return is_absent;
}

typedef struct {
    int64_t number, stamp; /* The stamp changes if the batch is written again. */
    const char *url;
} batch;

static int by_number(const void *a, const void *b)
{
    return MR_ORDER(((const batch *)a)->number, ((const batch *)b)->number);
}

/* The last compact batch and those after it, in order. */
static batch *current_batches(const mr_s3_listing *objects, mr_arena *arena, size_t *count)
{
    batch *batches = NULL;
    for (const mr_s3_object *object = objects->items; object < objects->items + objects->count; object++) {
        char *suffix;
        int64_t number = strtoll(basename(object->url), &suffix, 10);
        if (isdigit((unsigned char)*basename(object->url)) && number < INT64_MAX &&
            (!*suffix || strcmp(suffix, ".compact") == 0))
            MR_ARENA_PUSH(
                arena, batches, *count,
                (batch){ number, (int64_t)XXH3_64bits(object->etag.text, strlen(object->etag.text)), object->url });
    }
    if (!batches)
        return NULL;
    qsort(batches, *count, sizeof *batches, by_number);
    size_t first = *count - 1;
    while (first && !mr_path_ends_with(batches[first].url, ".compact"))
        first--;
    *count -= first;
    return batches + first;
}

static bool refresh_log(const lister *l, const mr_s3_listing *objects, mr_spark_log *log)
{
    size_t count = 0;
    const batch *batches = current_batches(objects, l->arena, &count);
    int64_t first = count && mr_path_ends_with(batches->url, ".compact") ? batches->number : 0;
    int64_t known = log->batches - first;
    if (known <= 0 || known > (int64_t)count || batches[known - 1].stamp != log->modified_ns) {
        mr_arena_free(&log->arena);
        *log = (mr_spark_log){ .batches = first };
    }
    mr_buf text = { 0 };
    bool healthy = true, grows = log->batches - first < (int64_t)count;
    for (; healthy && log->batches - first < (int64_t)count; log->batches++) {
        const batch *next = &batches[log->batches - first];
        log->modified_ns = next->stamp;
        healthy =
            (next->number == log->batches || mr_error_set(l->err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                                                          "Spark's log lacks the batch before \"%s\"", next->url)) &&
            mr_s3_get(l->s3, next->url, &text, NULL, l->err) == MR_S3_OK &&
            mr_spark_log_add_batch(log, next->url, &text, l->err);
    }
    if (grows)
        mr_spark_log_sort(log);
    mr_buf_free(&text);
    return healthy;
}

/* Of the files below the log's directory, keeps those that Spark has committed. A static table must find them all
 * among `everything`, if that is given. */
static bool keep_committed(const lister *l, const mr_s3_listing *batches, const mr_s3_listing *everything,
                           mr_s3_listing *files)
{
    size_t size = (size_t)(strstr(batches->items->url, SPARK_LOG) - batches->items->url) + 1, kept = 0;
    const char *directory = mr_arena_string(l->arena, (mr_bytes){ batches->items->url, size });
    mr_spark_log *log = mr_lister_spark_log(l->memory, directory);
    if (!refresh_log(l, batches, log))
        return false;
    for (size_t i = 0; i < files->count; i++)
        if (strncmp(files->items[i].url, directory, size) != 0 || mr_spark_log_index(log, files->items[i].url) >= 0)
            files->items[kept++] = files->items[i];
    files->count = kept;
    if (!everything || l->memory->streaming)
        return true;
    bool *found = MR_ARENA_ARRAY(l->arena, bool, log->count + 1);
    for (size_t i = 0; i < everything->count; i++)
        found[mr_spark_log_index(log, everything->items[i].url) + 1] = true;
    for (size_t i = 0; i < log->count; i++)
        if (!found[i + 1])
            return mr_error_set(l->err, MR_FAULT_EXTERNAL, mr_option_where(l->options, "path"),
                                "cannot read \"%s\": Spark committed \"%s\" to it, which is missing", directory,
                                log->files[i].data);
    return true;
}

/* A log's objects lie together in a listing. */
static bool apply_spark_logs(const lister *l, const mr_s3_listing *everything, mr_s3_listing *files)
{
    for (size_t first = 0, end; first < everything->count; first = end) {
        const char *url = everything->items[first].url, *log = strstr(url, SPARK_LOG);
        for (end = first + 1; log && end < everything->count &&
                              strncmp(everything->items[end].url, url, (size_t)(log - url) + strlen(SPARK_LOG)) == 0;)
            end++;
        if (log && !keep_committed(l, &(mr_s3_listing){ everything->items + first, end - first },
                                   mr_path_below_match(&l->matcher, url, l->arena) ? everything : NULL, files))
            return false;
    }
    mr_s3_listing above;
    const char *fixed =
        mr_arena_string(l->arena, (mr_bytes){ l->matcher.path, strcspn(l->matcher.path, MR_WILDCARDS) });
    return list_logs_above(l->s3, fixed, 0, l->arena, &above, l->err) &&
           (!above.count || keep_committed(l, &above, NULL, files));
}

static bool list_everything(const lister *l, mr_s3_listing *out)
{
    const char *prefix =
        l->matcher.pattern
            ? mr_arena_string(l->arena, (mr_bytes){ l->matcher.path, strcspn(l->matcher.path, MR_WILDCARDS) })
            : mr_arena_format(l->arena, "%s/", l->matcher.path);
    if (!mr_s3_list(l->s3, prefix, 0, l->arena, out, l->err))
        return false;
    if (out->count || l->matcher.pattern || !*mr_object_key_of(l->matcher.path))
        return true;
    out->items = MR_ARENA_NEW(l->arena, mr_s3_object);
    mr_s3_result result = mr_s3_find(l->s3, l->matcher.path, out->items, l->err);
    out->count = result == MR_S3_OK;
    return result != MR_S3_FAILED;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const mr_s3_object *)a)->url, ((const mr_s3_object *)b)->url);
}

bool mr_objects_list(mr_s3 *s3, mr_lister *memory, const mr_file_table *table, mr_arena *arena, mr_s3_listing *out,
                     mr_error *err)
{
    const mr_table *options = table->codec->table;
    const lister l = { s3,      memory,
                       options, mr_path_matcher_of(options, table->path, table->partitioning.columns.count, arena),
                       arena,   err };
    const char *path = l.matcher.path;
    mr_s3_listing everything;
    if (!list_everything(&l, &everything))
        return false;
    *out = (mr_s3_listing){ 0 };
    bool exists = false;
    for (size_t i = 0; i < everything.count; i++) {
        const char *url = everything.items[i].url, *passed_over;
        bool is_read = mr_path_is_read(&l.matcher, url, arena, &passed_over);
        if (passed_over && !mr_lister_pass_over(memory, options, passed_over, err))
            return false;
        exists = exists || mr_path_below_match(&l.matcher, url, arena);
        if (is_read)
            MR_ARENA_PUSH(arena, out->items, out->count, everything.items[i]);
    }
    if (!exists && !memory->streaming)
        return mr_error_set(err, MR_FAULT_EXTERNAL, mr_option_where(l.options, "path"),
                            "there is no object at \"%s\" for table \"%s\"", path, l.options->name);
    if (!exists && !memory->may_be_missing)
        mr_log(MR_LOG_NOTE, "there is no object at \"%s\" yet, for table \"%s\"", path, l.options->name);
    if (!out->count)
        return true;
    qsort(out->items, out->count, sizeof *out->items, by_name);
    return apply_spark_logs(&l, &everything, out);
}
