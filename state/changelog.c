#include "state/changelog.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "state/damaged.h"
#include "state/format.h"

#define NAME_PREFIX "changelog-"
#define NAME_FORMAT NAME_PREFIX "%016" PRIx64
enum { NAME_DIGITS = 16, CHECKSUM_SIZE = 8, READ_SIZE = 24 << 20 };

void mr_changelog_init(mr_changelog *log, const char *directory, bool sync, uint64_t committed_end)
{
    *log = (mr_changelog){ .directory = directory ? mr_strdup(directory) : NULL,
                           .sync = sync,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .end = committed_end,
                           .fd = -1 };
}

void mr_changelog_free(mr_changelog *log)
{
    if (log->fd >= 0)
        close(log->fd);
    free(log->starts);
    free(log->directory);
}

static char *segment_path(const mr_changelog *log, uint64_t start)
{
    return mr_format("%s/" NAME_FORMAT, log->directory, start);
}

static void remove_segment(const mr_changelog *log, uint64_t start)
{
    char *path = segment_path(log, start);
    unlink(path); /* If it stays, the next run trims it. */
    free(path);
}

static void note_segment(mr_changelog *log, uint64_t start)
{
    log->starts = mr_realloc(log->starts, (log->segment_count + 1) * sizeof *log->starts);
    size_t at = log->segment_count++;
    for (; at > 0 && log->starts[at - 1] > start; at--)
        log->starts[at] = log->starts[at - 1];
    log->starts[at] = start;
}

bool mr_changelog_find_segments(mr_changelog *log, mr_error *err)
{
    DIR *listing = opendir(log->directory);
    if (!listing)
        return mr_error_system(err, "could not list checkpoint directory \"%s\"", log->directory);
    for (const struct dirent *file; (file = readdir(listing));) {
        if (strncmp(file->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
            continue;
        const char *digits = file->d_name + strlen(NAME_PREFIX);
        if (strspn(digits, "0123456789abcdef") == NAME_DIGITS && !digits[NAME_DIGITS])
            note_segment(log, strtoull(digits, NULL, 16));
    }
    closedir(listing);
    return true;
}

/* Makes this the segment that is written to, ending where the changelog does. */
static bool open_segment(mr_changelog *log, uint64_t start, mr_error *err)
{
    if (log->fd >= 0)
        close(log->fd);
    char *path = segment_path(log, start);
    log->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool ok = (log->fd >= 0 && ftruncate(log->fd, (off_t)(log->end - start)) == 0) ||
              mr_error_system(err, "could not open \"%s\"", path);
    free(path);
    return ok && (!log->sync || mr_dir_sync(log->directory, err));
}

static bool add_segment(mr_changelog *log, mr_error *err)
{
    note_segment(log, log->end);
    return open_segment(log, log->end, err);
}

bool mr_changelog_resume(mr_changelog *log, mr_error *err)
{
    /* A segment is begun only after a commit, so none can start past the last. */
    if (log->segment_count && log->starts[log->segment_count - 1] > log->end) {
        mr_error_damaged(err, log->directory);
        return mr_error_cause(err, "Its manifest is older than its changelog.");
    }
    return log->segment_count ? open_segment(log, log->starts[log->segment_count - 1], err) : add_segment(log, err);
}

bool mr_changelog_reserve(mr_changelog *log, size_t size, mr_reservation *out, mr_error *err)
{
    pthread_mutex_lock(&log->lock);
    if (!log->directory)
        log->directory = mr_dir_temporary(err);
    bool ok = log->directory && (log->segment_count || add_segment(log, err));
    if (ok) {
        *out = (mr_reservation){ log->fd, (int64_t)(log->end - log->starts[log->segment_count - 1]), log->end };
        log->end += size;
    }
    pthread_mutex_unlock(&log->lock);
    return ok;
}

/* Seeded with the position, so that a block is valid only where it was meant to be. */
static uint64_t block_checksum(const char *block, size_t size, uint64_t position)
{
    return XXH3_64bits_withSeed(block + CHECKSUM_SIZE, size - CHECKSUM_SIZE, position);
}

void mr_changelog_sign_block(mr_buf *block, uint64_t position)
{
    mr_le64_store(block->data + CHECKSUM_SIZE, block->size);
    mr_le64_store(block->data, block_checksum(block->data, block->size, position));
}

uint64_t mr_changelog_end(mr_changelog *log)
{
    pthread_mutex_lock(&log->lock);
    uint64_t end = log->end;
    pthread_mutex_unlock(&log->lock);
    return end;
}

uint64_t mr_changelog_size(mr_changelog *log)
{
    pthread_mutex_lock(&log->lock);
    uint64_t size = log->segment_count ? log->end - log->starts[0] : 0;
    pthread_mutex_unlock(&log->lock);
    return size;
}

bool mr_changelog_rotate(mr_changelog *log, uint64_t segment_size, mr_error *err)
{
    pthread_mutex_lock(&log->lock);
    bool is_full = log->segment_count && log->end - log->starts[log->segment_count - 1] >= segment_size;
    bool ok = !is_full || add_segment(log, err);
    pthread_mutex_unlock(&log->lock);
    return ok;
}

/* Finds the segment that holds the position, and lowers *end to where that ends. */
static bool find_segment(mr_changelog *log, uint64_t position, uint64_t *start, uint64_t *end)
{
    pthread_mutex_lock(&log->lock);
    size_t after = 0;
    while (after < log->segment_count && log->starts[after] <= position)
        *start = log->starts[after++];
    if (after < log->segment_count)
        *end = MR_MIN(*end, log->starts[after]);
    pthread_mutex_unlock(&log->lock);
    return after > 0;
}

const char *mr_changelog_locate(mr_changelog *log, uint64_t position, mr_arena *arena, uint64_t *offset)
{
    uint64_t start = 0;
    MR_ASSERT(find_segment(log, position, &start, &(uint64_t){ 0 }));
    *offset = position - start;
    return mr_arena_format(arena, "%s/" NAME_FORMAT, log->directory, start);
}

typedef struct {
    const mr_changelog *log;
    uint64_t start, end;
    int fd;
} segment;

static bool damaged(const segment *file, const char *problem, uint64_t position, mr_error *err)
{
    mr_error_damaged(err, file->log->directory);
    return mr_error_cause(err, "Its file \"" NAME_FORMAT "\" %s at byte %" PRIu64 ".", file->start, problem,
                          position - file->start);
}

static bool read_exactly(const segment *file, uint64_t position, char *to, size_t size, mr_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, to + done, size - done, (off_t)(position + done - file->start));
        if (got == 0)
            return damaged(file, "ends too soon,", position + done, err);
        if (got < 0 && errno != EINTR)
            return mr_error_system(err, "could not read the changelog in \"%s\"", file->log->directory);
        done += (size_t)MR_MAX(got, 0);
    }
    return true;
}

static bool read_block(const segment *file, uint64_t *position, mr_buf *changes, mr_error *err)
{
    char header[MR_BLOCK_HEADER_SIZE];
    if (!read_exactly(file, *position, header, sizeof header, err))
        return false;
    uint64_t size = mr_le64_load(header + CHECKSUM_SIZE);
    if (size < sizeof header || size > file->end - *position)
        return damaged(file, "has a block of impossible size", *position, err);
    char *block = mr_buf_reserve(changes, size);
    if (!read_exactly(file, *position, block, size, err))
        return false;
    if (block_checksum(block, size, *position) != mr_le64_load(header))
        return damaged(file, "fails its checksum", *position, err);
    memmove(block, block + sizeof header, size - sizeof header);
    changes->size += size - sizeof header;
    *position += size;
    return true;
}

bool mr_changelog_read(mr_changelog *log, uint64_t *position, uint64_t end, mr_buf *changes, mr_error *err)
{
    segment file = { .log = log, .end = end };
    if (!find_segment(log, *position, &file.start, &file.end)) {
        mr_error_damaged(err, log->directory);
        return mr_error_cause(err, "Committed changes are missing: neither the changelog nor RocksDB has them.");
    }
    char *path = segment_path(log, file.start);
    file.fd = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = file.fd >= 0 || mr_error_system(err, "could not open \"%s\"", path);
    free(path);
    for (changes->size = 0; ok && *position < file.end && changes->size < READ_SIZE;)
        ok = read_block(&file, position, changes, err);
    if (file.fd >= 0)
        close(file.fd);
    return ok;
}

bool mr_changelog_can_trim(mr_changelog *log, uint64_t position)
{
    pthread_mutex_lock(&log->lock);
    bool can = log->segment_count > 1 && log->starts[1] <= position;
    pthread_mutex_unlock(&log->lock);
    return can;
}

void mr_changelog_trim(mr_changelog *log, uint64_t position)
{
    while (mr_changelog_can_trim(log, position)) {
        pthread_mutex_lock(&log->lock);
        uint64_t start = log->starts[0];
        memmove(log->starts, log->starts + 1, --log->segment_count * sizeof *log->starts);
        pthread_mutex_unlock(&log->lock);
        remove_segment(log, start); /* It may be slow, and workers take the lock. */
    }
}
