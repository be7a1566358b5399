#include "connectors/files/writers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define UNKNOWN_WRITER_US (60 * MR_US_PER_SECOND)

typedef enum { WRITER_NONE, WRITER_OPEN, WRITER_UNKNOWN } writer_state;

void mr_writers_watch(mr_writers *writers, const char *path)
{
    *writers = (mr_writers){ path, path ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1 };
    if (writers->fd >= 0)
        inotify_add_watch(writers->fd, path, IN_CLOSE_WRITE | IN_MOVED_TO);
}

void mr_writers_close(mr_writers *writers)
{
    if (writers->fd >= 0)
        close(writers->fd);
}

/* Only a close shows that a writer has finished. A move does not, since a log is rotated while it is open. */
static void remember_closed(mr_writers *writers, const struct inotify_event *event)
{
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s%s%s", writers->path, event->len ? "/" : "", event->len ? event->name : "");
    if (!(event->mask & IN_CLOSE_WRITE) || stat(path, &status) != 0)
        return;
    size_t slot = writers->closed_count++ % MR_CLOSED_FILES_KEPT;
    writers->closed[slot].inode = status.st_ino;
    writers->closed[slot].size = status.st_size;
}

void mr_writers_take_events(mr_writers *writers)
{
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size; (size = read(writers->fd, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            remember_closed(writers, event);
            at += sizeof *event + event->len;
        }
    }
}

/* The kernel refuses a read lease on a file that is open for writing. It answers only the file's owner, and knows
 * nothing of writers on other machines. */
static writer_state ask_kernel(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return WRITER_UNKNOWN;
    uint32_t type = (uint32_t)system.f_type;
    if (type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC || type == CEPH_SUPER_MAGIC ||
        type == FUSE_SUPER_MAGIC || type == V9FS_MAGIC)
        return WRITER_UNKNOWN;
    /* A writer that comes during the lease raises a signal. SIGIO would end the process, and SIGURG is ignored. */
    if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITER_OPEN : WRITER_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return WRITER_NONE;
}

bool mr_file_has_writer(int fd)
{
    return ask_kernel(fd) == WRITER_OPEN;
}

static bool was_closed(const mr_writers *writers, const struct stat *status)
{
    for (size_t i = 0; i < MR_MIN(writers->closed_count, (size_t)MR_CLOSED_FILES_KEPT); i++)
        if (writers->closed[i].inode == status->st_ino && writers->closed[i].size == status->st_size)
            return true;
    return false;
}

int64_t mr_writers_wait_us(const mr_writers *writers, int fd, int64_t still_us)
{
    writer_state state = ask_kernel(fd);
    struct stat status;
    if (state == WRITER_OPEN || fstat(fd, &status) != 0)
        return MR_FILE_IS_OPEN;
    if (state == WRITER_UNKNOWN && !was_closed(writers, &status))
        still_us = UNKNOWN_WRITER_US;
    int64_t modified_us = status.st_mtim.tv_sec * MR_US_PER_SECOND + status.st_mtim.tv_nsec / 1000;
    return MR_MAX(still_us - imaxabs(mr_wall_clock_us() - modified_us), (int64_t)0);
}
