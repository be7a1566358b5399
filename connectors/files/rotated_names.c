#include "connectors/files/rotated_names.h"

#include <ctype.h>

#include "connectors/files/files.h"

static bool is_joint(char byte)
{
    return byte && strchr(".-_~", byte);
}

static size_t size_without_gz(const char *path)
{
    return strlen(path) - (mr_path_is_gzip(path) ? strlen(".gz") : 0);
}

mr_bytes mr_rotated_base(const char *path)
{
    size_t name = basename(path) - path, size = size_without_gz(path);
    /* logrotate adds this suffix to a file that is in its way. */
    size -= mr_path_ends_with(path, ".backup") ? strlen(".backup") : 0;
    for (size_t at = size; at > name + 1 && (isdigit((unsigned char)path[at - 1]) || strchr(".-_:T", path[at - 1]));
         at--)
        if (is_joint(path[at - 1]) && isdigit((unsigned char)path[at]))
            size = at - 1;
    return (mr_bytes){ path, size };
}

mr_original_names mr_original_names_of(const char *path, mr_arena *arena)
{
    mr_original_names names = { 0 };
    size_t name = basename(path) - path, size = size_without_gz(path);
    const char *extension = memrchr(path + name, '.', size - name);
    for (const char *at = path + strlen(path); at > path + name; at--) {
        if (!is_joint(*at))
            continue;
        int stem = (int)(at - path);
        MR_ARENA_PUSH(arena, names.items, names.count,
                      (mr_original_name){ mr_arena_format(arena, "%.*s", stem, path), true });
        if (extension && at < extension)
            MR_ARENA_PUSH(arena, names.items, names.count,
                          (mr_original_name){ mr_arena_format(arena, "%.*s%.*s", stem, path,
                                                              (int)(path + size - extension), extension) });
    }
    return names;
}
