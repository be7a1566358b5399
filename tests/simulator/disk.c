/* A disk that fails on cue, and forgets what was not synced. Calls reach the real files at once, and are noted until a
 * sync covers them. A power cut undoes the later changes to each directory, and tears or drops the writes to each file.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/simulator/world.h"

/* Defines the C library's symbol under a name of our own, so that it need not match that library's declaration. */
#define REPLACES(symbol) __asm__(symbol) __attribute__((visibility("default"), used))
int simulated_open(const char *path, int flags, ...) REPLACES("open");
ssize_t simulated_write(int fd, const void *data, size_t size) REPLACES("write");
ssize_t simulated_pwrite(int fd, const void *data, size_t size, off_t offset) REPLACES("pwrite");
ssize_t simulated_pread(int fd, void *data, size_t size, off_t offset) REPLACES("pread");
int simulated_fsync(int fd) REPLACES("fsync");
int simulated_fdatasync(int fd) REPLACES("fdatasync");
int simulated_rename(const char *from, const char *to) REPLACES("rename");
int simulated_link(const char *from, const char *to) REPLACES("link");
int simulated_unlink(const char *path) REPLACES("unlink");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_alive;
static uint64_t luck;

void world_lock(void)
{
    pthread_mutex_lock(&lock);
}

void world_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void disk_begin_life(uint64_t seed)
{
    is_alive = true;
    luck = seed;
}

int world_step(step_kind kind, step_place place)
{
    bool strikes = world->fault && kind == world->kind && place == world->place && --world->steps_left == 0;
    world->has_struck |= strikes;
    if (strikes && world->fault == CRASH)
        _exit(LIFE_CRASHED);
    if (world->fault == DISK_FULL && world->has_struck && kind <= WRITE)
        return ENOSPC;
    return strikes && world->fault == ONE_ERROR && kind <= RENAME ? EIO : 0;
}

static const char *path_of(int fd, char path[PATH_BYTES])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, PATH_BYTES - 1);
    path[MR_MAX(size, 0)] = '\0';
    return path;
}

/* Takes the lock, and keeps it unless the step fails. */
static bool begin(step_kind kind, const char *path)
{
    step_place place = strstr(path, "/rocksdb") || strstr(path, ".sst") ? IN_ROCKSDB
                       : strstr(path, "/output")                        ? IN_OUTPUT
                                                                        : IN_STORE;
    world_lock();
    int number = is_alive ? world_step(kind, place) : 0;
    if (number) {
        world_unlock();
        errno = number;
    }
    return !number;
}

static long end(long result, const change *made)
{
    if (is_alive && result >= 0 && made) {
        MR_ASSERT(world->change_count < CHANGES_MAX);
        world->changes[world->change_count++] = *made;
    }
    world_unlock();
    return result;
}

static const char *kept_path(ino_t inode)
{
    static char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%ju", world->kept, (uintmax_t)inode);
    return path;
}

/* Gives its inode, or 0 if there is no such file. */
static ino_t keep(const char *path)
{
    struct stat status;
    if (!is_alive || stat(path, &status) != 0)
        return 0;
    linkat(AT_FDCWD, path, AT_FDCWD, kept_path(status.st_ino), AT_SYMLINK_FOLLOW);
    return status.st_ino;
}

static change change_of_name(step_kind kind, const char *path)
{
    change made = { kind, .replaced = keep(path) };
    struct stat status;
    snprintf(made.path, sizeof made.path, "%s", path);
    made.owner = stat(dirname(made.path), &status) == 0 ? status.st_ino : 0;
    snprintf(made.path, sizeof made.path, "%s", path);
    return made;
}

int simulated_open(const char *path, int flags, ...)
{
    if (!(flags & O_CREAT))
        return openat(AT_FDCWD, path, flags);
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (!begin(CREATE, path))
        return -1;
    change made = change_of_name(CREATE, path);
    return (int)end(openat(AT_FDCWD, path, flags, mode), made.replaced ? NULL : &made);
}

/* A negative offset is the descriptor's own. */
ssize_t simulated_pwrite(int fd, const void *data, size_t size, off_t offset)
{
    long call = offset < 0 ? SYS_write : SYS_pwrite64;
    struct stat status;
    if (!is_alive || fd <= STDERR_FILENO || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return syscall(call, fd, data, size, offset);
    char path[PATH_BYTES];
    if (!begin(WRITE, path_of(fd, path)))
        return -1;
    if (world->short_writes && size > 1 && pick(&luck, 3) == 0)
        size = 1 + (size_t)pick(&luck, (int64_t)size - 1);
    fstat(fd, &status);
    change made = { WRITE, keep(path), .start = offset, offset + (off_t)size, status.st_size, offset >= 0 };
    return end(syscall(call, fd, data, size, offset), &made);
}

ssize_t simulated_write(int fd, const void *data, size_t size)
{
    return simulated_pwrite(fd, data, size, -1);
}

ssize_t simulated_pread(int fd, void *data, size_t size, off_t offset)
{
    if (is_alive && world->slow_reads)
        usleep(200);
    return syscall(SYS_pread64, fd, data, size, offset);
}

int simulated_fsync(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        !begin(S_ISDIR(status.st_mode) ? SYNC_DIRECTORY : SYNC, path_of(fd, (char[PATH_BYTES]){ 0 })))
        return -1;
    size_t left = 0;
    for (size_t i = 0; i < world->change_count; i++)
        if (world->changes[i].owner != status.st_ino)
            world->changes[left++] = world->changes[i];
    world->change_count = left;
    return (int)end(0, NULL);
}

int simulated_fdatasync(int fd)
{
    return simulated_fsync(fd);
}

int simulated_rename(const char *from, const char *to)
{
    if (!begin(RENAME, to))
        return -1;
    change made = change_of_name(RENAME, to);
    snprintf(made.old_path, sizeof made.old_path, "%s", from);
    return (int)end(renameat(AT_FDCWD, from, AT_FDCWD, to), &made);
}

int simulated_link(const char *from, const char *to)
{
    if (!begin(CREATE, to))
        return -1;
    change made = change_of_name(CREATE, to);
    return (int)end(linkat(AT_FDCWD, from, AT_FDCWD, to, 0), &made);
}

int simulated_unlink(const char *path)
{
    if (!begin(UNLINK, path))
        return -1;
    change made = change_of_name(UNLINK, path);
    return (int)end(unlinkat(AT_FDCWD, path, 0), &made);
}

static void undo_name(const change *made)
{
    if (made->kind == RENAME)
        renameat(AT_FDCWD, made->path, AT_FDCWD, made->old_path);
    if (made->kind == CREATE)
        unlinkat(AT_FDCWD, made->path, 0);
    if (made->replaced)
        linkat(AT_FDCWD, kept_path(made->replaced), AT_FDCWD, made->path, 0);
}

static void tear(const change *made, uint64_t *chance)
{
    int fd = openat(AT_FDCWD, kept_path(made->owner), O_WRONLY);
    off_t size = lseek(fd, 0, SEEK_END);
    if (made->may_leave_hole && made->end > made->start && pick(chance, 2)) {
        off_t start = made->start + pick(chance, made->end - made->start);
        MR_ASSERT(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, made->end - start) == 0);
    } else if (size > made->size_before) {
        MR_ASSERT(ftruncate(fd, made->size_before + pick(chance, size - made->size_before)) == 0);
    }
    if (fd >= 0)
        close(fd);
}

void disk_lose_power(uint64_t *chance)
{
    for (size_t i = world->change_count; i-- > 0;) {
        change *made = &world->changes[i];
        bool survives = pick(chance, 3) == 0;
        if (made->owner && !survives)
            made->kind == WRITE ? tear(made, chance) : undo_name(made);
        /* A directory keeps its changes in order. */
        for (size_t earlier = 0; survives && made->kind != WRITE && earlier < i; earlier++)
            if (world->changes[earlier].owner == made->owner)
                world->changes[earlier].owner = 0;
    }
    world->change_count = 0;
}
