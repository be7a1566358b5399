#include "connectors/files/bookmark.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { SAMPLE_BYTES = 4096, HEXADECIMAL = 16 };

uint64_t mr_bookmark_place(const char *path)
{
    char resolved[PATH_MAX];
    const char *real = realpath(path, resolved) ? resolved : path;
    return XXH3_64bits(real, strlen(real));
}

static bool take_sample(int fd, int64_t size, uint64_t *sample)
{
    char ends[2 * SAMPLE_BYTES];
    ssize_t each = MR_MIN(size, (int64_t)SAMPLE_BYTES);
    if (pread(fd, ends, each, 0) != each || pread(fd, ends + each, each, size - each) != each)
        return false;
    *sample = XXH3_64bits(ends, 2 * each);
    return true;
}

bool mr_bookmark_fits(const mr_bookmark *bookmark, int fd)
{
    uint64_t sample;
    return bookmark->size <= 0 || (take_sample(fd, bookmark->size, &sample) && sample == bookmark->sample);
}

bool mr_bookmark_fits_path(const mr_bookmark *bookmark, const char *path)
{
    int fd = bookmark->size ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return true;
    bool fits = mr_bookmark_fits(bookmark, fd);
    close(fd);
    return fits;
}

bool mr_bookmark_extend(mr_bookmark *bookmark, int fd)
{
    struct stat status;
    mr_bookmark longer = *bookmark;
    if (fstat(fd, &status) == 0 && status.st_size > longer.size && take_sample(fd, status.st_size, &longer.sample)) {
        longer.size = status.st_size;
        longer.ended = false;
    }
    /* Last, so that the new sample is of the same file. */
    if (!mr_bookmark_fits(bookmark, fd))
        return false;
    *bookmark = longer;
    return true;
}

void mr_bookmark_format(const mr_bookmark *bookmark, char text[MR_BOOKMARK_TEXT_BYTES])
{
    snprintf(text, MR_BOOKMARK_TEXT_BYTES, "%" PRIx64 "-%" PRIx64 "-%" PRId64 "-%d", bookmark->place, bookmark->sample,
             bookmark->size, bookmark->ended);
}

static mr_saved_file parse(const mr_position *saved, mr_arena *arena)
{
    char *path = mr_arena_string(arena, mr_bytes_of(saved->partition)), *mark = strrchr(path, '@'), *at = mark;
    uint64_t numbers[4];
    for (size_t i = 0; i < MR_COUNT(numbers); i++) {
        if (!at || *at != (i ? '-' : '@'))
            return (mr_saved_file){ path, .position = saved->position };
        numbers[i] = strtoull(at + 1, &at, i < 2 ? HEXADECIMAL : 10);
    }
    *mark = '\0';
    return (mr_saved_file){ path, { numbers[0], numbers[1], (int64_t)numbers[2], numbers[3] }, saved->position };
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const mr_saved_file *)a)->path, ((const mr_saved_file *)b)->path);
}

static int by_place(const void *a, const void *b)
{
    return MR_ORDER(((const mr_saved_file *)a)->bookmark.place, ((const mr_saved_file *)b)->bookmark.place);
}

mr_saved_files mr_saved_files_of(const mr_connector_env *env, mr_arena *arena)
{
    mr_saved_files saved = { .count = env->position_count };
    if (!saved.count)
        return saved;
    saved.by_path = MR_ARENA_ARRAY(arena, mr_saved_file, saved.count);
    saved.by_place = MR_ARENA_ARRAY(arena, mr_saved_file, saved.count);
    for (size_t i = 0; i < saved.count; i++)
        saved.by_path[i] = saved.by_place[i] = parse(&env->positions[i], arena);
    qsort(saved.by_path, saved.count, sizeof *saved.by_path, by_path);
    qsort(saved.by_place, saved.count, sizeof *saved.by_place, by_place);
    return saved;
}

const mr_saved_file *mr_saved_files_find(const mr_saved_files *saved, const char *path, uint64_t place)
{
    if (!saved->count)
        return NULL;
    mr_saved_file wanted = { path, { place } };
    const mr_saved_file *named = bsearch(&wanted, saved->by_path, saved->count, sizeof wanted, by_path);
    if (named && (named->bookmark.place == place || mr_bookmark_fits_path(&named->bookmark, path)))
        return named;
    return bsearch(&wanted, saved->by_place, saved->count, sizeof wanted, by_place);
}
