#include "rt/rejects.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/log.h"
#include "expr/convert.h"
#include "expr/encode.h"
#include "expr/json/json.h"

enum { KINDS_LOGGED_MAX = 32, PENDING_BYTES_MAX = 1 << 20, FILE_BYTES_MAX = 64 << 20, OLD_FILES = 4 };

struct mr_rejects {
    pthread_mutex_t lock;
    char *directory, *path;
    bool quiet, unsynced;
    uint64_t count, kinds[KINDS_LOGGED_MAX];
    uint32_t kind_count;
    mr_buf pending; /* Lines that the next checkpoint writes. Only a flood makes a worker write them itself. */
};

mr_rejects *mr_rejects_create(const char *directory, bool quiet)
{
    mr_rejects *rejects = MR_NEW(mr_rejects);
    pthread_mutex_init(&rejects->lock, NULL);
    rejects->quiet = quiet;
    if (directory) {
        rejects->directory = mr_strdup(directory);
        rejects->path = mr_format("%s/rejected.jsonl", directory);
    }
    return rejects;
}

void mr_rejects_destroy(mr_rejects *rejects)
{
    pthread_mutex_destroy(&rejects->lock);
    mr_buf_free(&rejects->pending);
    free(rejects->directory);
    free(rejects->path);
    free(rejects);
}

void mr_rejection_describe(const mr_rejection *rejection, const char *verb, mr_error *out)
{
    const mr_error *why = rejection->why;
    if (rejection->position)
        mr_error_set(out, MR_FAULT_RECORD, why->where, "%s a record of table \"%s\" (%s)", verb, rejection->source,
                     rejection->position);
    else
        mr_error_set(out, MR_FAULT_RECORD, why->where, "%s a row of query \"%s\"", verb, rejection->source);
    mr_error_cause(out, "%s", rejection->error);
    mr_error_hint(out, "%s", why->hint);
}

/* Errors are alike if they have one source and place, and agree up to the first number or value that they quote. */
static uint64_t kind_of(const mr_rejection *rejection)
{
    const char *what = rejection->why->what;
    size_t length = 0;
    for (int quotes = 0; what[length] && !strchr("0123456789'", what[length]) && quotes < 3; length++)
        quotes += what[length] == '"';
    return mr_key_of((mr_bytes){ what, length }).hash * 31 + mr_key_of(mr_bytes_of(rejection->source)).hash +
           rejection->why->where.start;
}

static void log_if_new(mr_rejects *rejects, const mr_rejection *rejection)
{
    if (rejects->quiet || rejects->kind_count == KINDS_LOGGED_MAX)
        return;
    uint64_t kind = kind_of(rejection);
    for (uint32_t i = 0; i < rejects->kind_count; i++)
        if (rejects->kinds[i] == kind)
            return;
    rejects->kinds[rejects->kind_count++] = kind;

    char *place = rejection->read_by_query ? mr_strdup("The record is in system.rejected.")
                  : rejects->path          ? mr_format("The record is in \"%s\".", rejects->path)
                                  : mr_strdup("To keep such records, pass --checkpoint or read system.rejected.");
    mr_error warning;
    mr_rejection_describe(rejection, "rejected", &warning);
    mr_error_hint(&warning, "%s%s%s Further ones like it are counted, not printed.", rejection->why->hint,
                  *rejection->why->hint ? " " : "", place);
    mr_log_error(MR_LOG_WARNING, &warning);
    free(place);
}

static bool is_utf8(mr_bytes text)
{
    return text.size == 0 ||
           utf8proc_decompose((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, NULL, 0, 0) >= 0;
}

static void append_line(mr_buf *out, const mr_rejection *rejection)
{
    mr_buf_text(out, "{\"source\":");
    mr_json_write_string(out, mr_bytes_of(rejection->source));
    if (rejection->position) {
        mr_buf_text(out, ",\"position\":");
        mr_json_write_string(out, mr_bytes_of(rejection->position));
    }
    mr_buf_text(out, ",\"error\":");
    mr_json_write_string(out, mr_bytes_of(rejection->error));
    if (is_utf8(rejection->raw)) {
        mr_buf_text(out, ",\"raw\":");
        mr_json_write_string(out, rejection->raw);
    } else {
        mr_buf_text(out, ",\"raw_base64\":\"");
        mr_base64_encode(out, rejection->raw);
        mr_buf_byte(out, '"');
    }
    mr_buf_text(out, "}\n");
}

static bool rotate(const mr_rejects *rejects)
{
    bool renamed = false;
    for (int age = OLD_FILES; age > 0; age--) {
        char *to = mr_format("%s.%d", rejects->path, age);
        char *from = age > 1 ? mr_format("%s.%d", rejects->path, age - 1) : mr_strdup(rejects->path);
        renamed = rename(from, to) == 0;
        free(to);
        free(from);
    }
    return renamed;
}

/* Returns the open file, or -1. */
static int write_pending(mr_rejects *rejects, mr_error *err)
{
    if (!mr_dir_create(rejects->directory, err))
        return -1;
    int fd = open(rejects->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;
    bool written = fd >= 0 && mr_fd_write(fd, mr_buf_bytes(&rejects->pending)) && fstat(fd, &status) == 0 &&
                   (status.st_size < FILE_BYTES_MAX || (fdatasync(fd) == 0 && rotate(rejects)));
    mr_buf_free(&rejects->pending);
    if (written)
        return fd;
    mr_error_system(err, "could not write \"%s\"", rejects->path);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool mr_rejects_add(mr_rejects *rejects, const mr_rejection *rejection, mr_error *err)
{
    bool added = true;
    pthread_mutex_lock(&rejects->lock);
    rejects->count++;
    log_if_new(rejects, rejection);
    if (rejection->keep && rejects->path) {
        append_line(&rejects->pending, rejection);
        rejects->unsynced = true;
    }
    if (rejects->pending.size > PENDING_BYTES_MAX) {
        int fd = write_pending(rejects, err);
        added = fd >= 0;
        if (added)
            close(fd);
    }
    pthread_mutex_unlock(&rejects->lock);
    return added;
}

bool mr_rejects_sync(mr_rejects *rejects, mr_error *err)
{
    pthread_mutex_lock(&rejects->lock);
    bool unsynced = rejects->unsynced;
    rejects->unsynced = false;
    int fd = unsynced ? write_pending(rejects, err) : -1;
    pthread_mutex_unlock(&rejects->lock);
    if (fd < 0)
        return !unsynced;
    bool synced = fdatasync(fd) == 0 || mr_error_system(err, "could not write \"%s\"", rejects->path);
    close(fd);
    return synced && mr_dir_sync(rejects->directory, err);
}

uint64_t mr_rejects_count(mr_rejects *rejects)
{
    pthread_mutex_lock(&rejects->lock);
    uint64_t count = rejects->count;
    pthread_mutex_unlock(&rejects->lock);
    return count;
}
