/* With a limit, the lines are spread over several files, so that the oldest can go without a copy of the rest:
 *
 *     rejected.jsonl.7 … rejected.jsonl.1  rejected.jsonl
 *     oldest                               being written */
#include "rt/rejects/dead_letter_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "state/privacy.h"

enum { PENDING_BYTES_MAX = 4 << 20, FILES_IN_THE_LIMIT = 8, SCAN_BYTES = 4096, UPLOAD_DELAY_NS = 2000000000 };

struct mr_dead_letter_file {
    mr_dead_letter_config config;
    char *directory, *path;
    pthread_t thread;
    int fd; /* The thread's own. */
    _Atomic bool is_full;

    pthread_mutex_t lock; /* For the rest. It is never held across a system call. */
    pthread_cond_t changed;
    mr_buf pending;
    uint64_t appended, wanted, synced; /* Counts of lines. */
    int64_t upload_due_ns;
    bool closing, failed;
    mr_error error;
};

static bool write_failed(const mr_dead_letter_file *file, mr_error *err)
{
    return mr_error_system(err, "could not write rejected records to \"%s\"", file->path);
}

static char *path_at_age(const mr_dead_letter_file *file, int age)
{
    return age ? mr_format("%s.%d", file->path, age) : mr_strdup(file->path);
}

static off_t size_at_age(const mr_dead_letter_file *file, int age) /* -1 if there is no such file. */
{
    struct stat status;
    char *path = path_at_age(file, age);
    off_t size = stat(path, &status) == 0 ? status.st_size : -1;
    free(path);
    return size;
}

static int oldest_age(const mr_dead_letter_file *file)
{
    int age = 0;
    while (size_at_age(file, age + 1) >= 0)
        age++;
    return age;
}

/* Where the line that holds the byte at `offset` starts, or -1. */
static off_t start_of_line(int fd, off_t offset)
{
    char block[SCAN_BYTES];
    while (offset > 0) {
        ssize_t size = MR_MIN(offset, SCAN_BYTES);
        offset -= size;
        if (pread(fd, block, (size_t)size, offset) != size)
            return -1;
        const char *end = memrchr(block, '\n', (size_t)size);
        if (end)
            return offset + (end - block) + 1;
    }
    return 0;
}

static bool close_current(mr_dead_letter_file *file)
{
    bool synced = fdatasync(file->fd) == 0;
    close(file->fd);
    file->fd = -1;
    return synced;
}

/* Leaves the file open and locked, since a process that waits for the checkpoint runs its static queries meanwhile.
 * Someone may have moved or removed the file since the last write. */
static bool lock_current(mr_dead_letter_file *file, off_t *size, mr_error *err)
{
    for (;;) {
        if (file->fd < 0 && !mr_checkpoint_create(file->directory, err))
            return false;
        if (file->fd < 0 && (file->fd = open(file->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600)) < 0)
            return write_failed(file, err);
        struct stat held, named;
        if (flock(file->fd, LOCK_EX) != 0 || fstat(file->fd, &held) != 0)
            return write_failed(file, err);
        if (stat(file->path, &named) == 0 && named.st_ino == held.st_ino) {
            /* A crash may have cut the last line short. No checkpoint has passed its record. */
            *size = start_of_line(file->fd, held.st_size);
            return *size == held.st_size || (*size >= 0 && ftruncate(file->fd, *size) == 0) || write_failed(file, err);
        }
        if (!close_current(file))
            return write_failed(file, err);
    }
}

static bool rotate(mr_dead_letter_file *file)
{
    bool renamed = true;
    for (int age = oldest_age(file); renamed && age >= 0; age--) {
        char *from = path_at_age(file, age), *to = path_at_age(file, age + 1);
        renamed = rename(from, to) == 0;
        free(from);
        free(to);
    }
    return renamed && close_current(file);
}

/* Keeps the lines that start in the file's last `kept` bytes. */
static bool keep_tail(const char *path, off_t size, off_t kept)
{
    char *copy = mr_format("%s.new", path);
    FILE *in = fopen(path, "re");
    int out = open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = in && out >= 0 && fseeko(in, size - kept - 1, SEEK_SET) == 0;
    for (int byte = 0; ok && byte != '\n' && byte != EOF;)
        byte = getc(in);
    for (off_t at = ok ? ftello(in) : size; ok && at < size;)
        ok = sendfile(out, fileno(in), &at, (size_t)(size - at)) > 0;
    ok = ok && fdatasync(out) == 0 && rename(copy, path) == 0;
    if (in)
        fclose(in);
    if (out >= 0)
        close(out);
    free(copy);
    return ok;
}

/* A file that grew before there was a limit is cut, so that its newest lines stay. */
static bool delete_oldest(const mr_dead_letter_file *file)
{
    int oldest = oldest_age(file);
    int64_t excess = -file->config.keep_bytes, file_size = file->config.keep_bytes / FILES_IN_THE_LIMIT;
    for (int age = 0; age <= oldest; age++)
        excess += size_at_age(file, age);
    bool ok = true;
    for (int age = oldest; ok && age > 0 && excess > 0; age--) {
        off_t size = size_at_age(file, age), kept = size - excess - file_size;
        char *path = path_at_age(file, age);
        ok = kept > 0 ? keep_tail(path, size, kept) : unlink(path) == 0;
        excess -= size;
        free(path);
    }
    return ok;
}

/* The whole lines that fit in `room`. An empty file takes one line of any size. */
static mr_bytes lines_that_fit(mr_bytes lines, int64_t room, bool is_empty)
{
    const char *end = room > 0 ? memrchr(lines.data, '\n', MR_MIN(lines.size, (size_t)room)) : NULL;
    if (!end && is_empty)
        end = memchr(lines.data, '\n', lines.size);
    return (mr_bytes){ lines.data, end ? (size_t)(end - lines.data) + 1 : 0 };
}

static bool write_lines(mr_dead_letter_file *file, mr_bytes lines, mr_error *err)
{
    int64_t limit = file->config.keep_bytes;
    while (lines.size) {
        off_t size = 0;
        if (!lock_current(file, &size, err))
            return false;
        mr_bytes part = limit ? lines_that_fit(lines, limit / FILES_IN_THE_LIMIT - size, size == 0) : lines;
        bool written = !part.size ? rotate(file)
                                  : mr_fd_write(file->fd, part) && (!limit || delete_oldest(file)) &&
                                        flock(file->fd, LOCK_UN) == 0;
        if (!written)
            return write_failed(file, err);
        lines = (mr_bytes){ lines.data + part.size, lines.size - part.size };
    }
    return true;
}

static bool sync_lines(mr_dead_letter_file *file, mr_error *err)
{
    return (fdatasync(file->fd) == 0 || write_failed(file, err)) && mr_dir_sync(file->directory, err);
}

static bool upload_lines(const mr_dead_letter_file *file, mr_bytes lines, mr_error *err)
{
    int64_t limit = file->config.keep_bytes;
    while (lines.size) {
        mr_bytes part = limit ? lines_that_fit(lines, limit / FILES_IN_THE_LIMIT, true) : lines;
        if (!file->config.upload(file->config.uploader, part, err))
            return false;
        lines = (mr_bytes){ lines.data + part.size, lines.size - part.size };
    }
    return true;
}

static void *write_until_closed(void *argument)
{
    mr_dead_letter_file *file = argument;
    pthread_mutex_lock(&file->lock);
    while (!file->failed) {
        bool syncs = file->wanted > file->synced;
        if (!file->pending.size && !syncs) {
            if (file->closing)
                break;
            pthread_cond_wait(&file->changed, &file->lock);
            continue;
        }
        /* Each upload is an object, so lines gather until a checkpoint needs them. */
        if (file->config.upload && !syncs && !file->is_full &&
            mr_cond_wait_until(&file->changed, &file->lock, file->upload_due_ns))
            continue;
        mr_buf lines = file->pending;
        uint64_t appended = file->appended;
        file->pending = (mr_buf){ 0 };
        file->is_full = false;
        pthread_mutex_unlock(&file->lock);
        mr_error err;
        bool ok = file->config.upload
                      ? upload_lines(file, mr_buf_bytes(&lines), &err)
                      : write_lines(file, mr_buf_bytes(&lines), &err) && (!syncs || sync_lines(file, &err));
        mr_buf_free(&lines);
        pthread_mutex_lock(&file->lock);
        if (!ok) {
            file->failed = true;
            file->is_full = false;
            file->error = err;
        } else if (syncs) {
            file->synced = appended;
        }
        pthread_cond_broadcast(&file->changed);
    }
    pthread_mutex_unlock(&file->lock);
    if (file->fd >= 0)
        close(file->fd);
    if (file->failed && file->config.failed)
        file->config.failed(file->config.context);
    return NULL;
}

/* A container's user often has no home. Sources pass over a directory whose name starts with a dot. */
char *mr_dead_letter_default_directory(void)
{
    const char *state = mr_environment("XDG_STATE_HOME", ""), *home = mr_environment("HOME", "");
    if (*state == '/')
        return mr_format("%s/millrace", state);
    return access(home, W_OK) == 0 ? mr_format("%s/.local/state/millrace", home) : mr_strdup(".millrace");
}

static char *path_for_this_run(const char *directory)
{
    char started[32];
    uint32_t random;
    strftime(started, sizeof started, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    MR_ASSERT(getentropy(&random, sizeof random) == 0);
    return mr_format("%s/rejected-%s-%08x.jsonl", directory, started, random);
}

static void destroy(mr_dead_letter_file *file)
{
    pthread_cond_destroy(&file->changed);
    pthread_mutex_destroy(&file->lock);
    mr_buf_free(&file->pending);
    free(file->directory);
    free(file->path);
    free(file);
}

mr_dead_letter_file *mr_dead_letter_file_open(const mr_dead_letter_config *config, mr_error *err)
{
    mr_dead_letter_file *file = MR_NEW(mr_dead_letter_file);
    *file = (mr_dead_letter_file){
        .config = *config, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER
    };
    file->directory = config->checkpoint ? mr_strdup(config->checkpoint) : mr_dead_letter_default_directory();
    file->path = config->upload       ? mr_format("%s/rejected/", file->directory)
                 : config->checkpoint ? mr_format("%s/rejected.jsonl", file->directory)
                                      : path_for_this_run(file->directory);
    if (mr_thread_start(&file->thread, "mr-dead-letters", write_until_closed, file, err))
        return file;
    destroy(file);
    return NULL;
}

void mr_dead_letter_file_close(mr_dead_letter_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&file->lock);
    file->closing = true;
    file->wanted = file->appended;
    pthread_cond_broadcast(&file->changed);
    pthread_mutex_unlock(&file->lock);
    pthread_join(file->thread, NULL);
    destroy(file);
}

const char *mr_dead_letter_file_path(const mr_dead_letter_file *file)
{
    return file->path;
}

/* Lets go of the lock. */
static bool unlock_and_check(mr_dead_letter_file *file, mr_error *err)
{
    bool failed = file->failed;
    if (failed)
        *err = file->error;
    pthread_mutex_unlock(&file->lock);
    if (failed && !file->config.upload)
        mr_error_hint(err, "The pipeline stops rather than lose them. Make room there, or %s.",
                      file->config.checkpoint ? "limit the file with SET errors.keep"
                                              : "pass --checkpoint a directory that you can write to");
    return !failed;
}

bool mr_dead_letter_file_append(mr_dead_letter_file *file, mr_bytes line, mr_error *err)
{
    pthread_mutex_lock(&file->lock);
    if (!file->failed) {
        if (!file->pending.size)
            file->upload_due_ns = mr_monotonic_ns() + UPLOAD_DELAY_NS;
        if (!file->pending.size || (!file->is_full && file->pending.size + line.size > PENDING_BYTES_MAX))
            pthread_cond_broadcast(&file->changed);
        mr_buf_append(&file->pending, line.data, line.size);
        file->appended++;
        file->is_full = file->pending.size > PENDING_BYTES_MAX;
    }
    return unlock_and_check(file, err);
}

bool mr_dead_letter_file_is_full(const mr_dead_letter_file *file)
{
    return file->is_full;
}

bool mr_dead_letter_file_sync(mr_dead_letter_file *file, mr_error *err)
{
    pthread_mutex_lock(&file->lock);
    uint64_t wanted = file->wanted = file->appended;
    if (file->synced < wanted)
        pthread_cond_broadcast(&file->changed);
    while (file->synced < wanted && !file->failed)
        pthread_cond_wait(&file->changed, &file->lock);
    return unlock_and_check(file, err);
}
