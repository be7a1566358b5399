#include "connectors/files/matching.h"

#include <fnmatch.h>

#include "base/path.h"
#include "connectors/files/files.h"

static const char *with_braces_as_groups(const char *path, mr_arena *arena)
{
    mr_buf pattern = { .arena = arena };
    for (int depth = 0; *path; path++) {
        if (*path == '{' || (depth && strchr(",}", *path)))
            mr_buf_text(&pattern, *path == '{' ? "@(" : *path == ',' ? "|" : ")");
        else
            mr_buf_printf(&pattern, "%s%c", strchr("()|", *path) ? "\\" : "", *path);
        depth += (*path == '{') - (depth && *path == '}');
    }
    return mr_buf_string(&pattern);
}

mr_path_matcher mr_path_matcher_of(const mr_table *table, const char *path, bool is_partitioned, mr_arena *arena)
{
    path = mr_without_last_slashes(path, arena);
    return (mr_path_matcher){ path, strpbrk(path, MR_WILDCARDS) ? with_braces_as_groups(path, arena) : NULL,
                              mr_option_text(table, "pathGlobFilter", "*"),
                              mr_option_bool(table, "recursiveFileLookup", false), is_partitioned };
}

const char *mr_path_below_match(const mr_path_matcher *matcher, const char *file, mr_arena *arena)
{
    size_t size = strlen(matcher->path);
    if (strncmp(file, matcher->path, size) == 0 && (!file[size] || file[size] == '/'))
        return file + size;
    if (!matcher->pattern)
        return NULL;
    char *match = mr_arena_string(arena, mr_bytes_of(file));
    for (char *slash; (slash = strrchr(match, '/')); *slash = '\0')
        if (fnmatch(matcher->pattern, match, FNM_PATHNAME | FNM_EXTMATCH) == 0)
            return mr_name_is_hidden(slash + 1) ? NULL : file + strlen(match);
    return NULL;
}

bool mr_path_is_read(const mr_path_matcher *matcher, const char *file, mr_arena *arena, const char **passed_over)
{
    const char *rest = mr_path_below_match(matcher, file, arena);
    *passed_over = NULL;
    if (!rest)
        return false;
    for (const char *end; *rest && (end = strchr(rest + 1, '/')); rest = end) {
        bool is_partition = memchr(rest, '=', (size_t)(end - rest)), hidden = mr_name_is_hidden(rest + 1);
        if ((is_partition && matcher->is_partitioned) || (matcher->is_recursive && !hidden))
            continue;
        *passed_over = hidden ? NULL : mr_arena_string(arena, (mr_bytes){ file, (size_t)(end - file) });
        return false;
    }
    /* In a bucket, Hadoop and consoles make empty objects that stand for directories. */
    const char *name = basename(file);
    return *name && !(*rest && mr_name_is_hidden(name)) && !mr_path_ends_with(name, "_$folder$") &&
           fnmatch(matcher->filter, name, 0) == 0;
}
