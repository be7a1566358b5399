#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool mr_file_read(const char *path, size_t size_max, mr_buf *out, mr_error *err)
{
    enum { CHUNK = 1 << 16 };
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return mr_error_system(err, "could not open \"%s\"", path);
    size_t start = out->size;
    ssize_t got;
    while ((got = read(fd, mr_buf_reserve(out, CHUNK), CHUNK)) > 0 && out->size + (size_t)got - start <= size_max)
        out->size += (size_t)got;
    if (got < 0)
        mr_error_system(err, "could not read \"%s\"", path);
    else if (got > 0)
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "\"%s\" is larger than the limit of %zu bytes", path, size_max);
    close(fd);
    return got == 0;
}

bool mr_fd_write(int fd, mr_bytes data)
{
    for (size_t done = 0; done < data.size;) {
        ssize_t wrote = write(fd, data.data + done, data.size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += (size_t)MR_MAX(wrote, 0);
    }
    return true;
}

static bool sync_parent(const char *path, mr_error *err)
{
    char *copy = mr_strdup(path);
    bool ok = mr_dir_sync(dirname(copy), err);
    free(copy);
    return ok;
}

static bool replace(const char *path, mr_bytes data, mode_t mode, bool sync, mr_error *err)
{
    char *temporary = mr_format("%s.new", path);
    int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    bool ok = fd >= 0 && mr_fd_write(fd, data) && (!sync || fdatasync(fd) == 0) && rename(temporary, path) == 0;
    if (!ok) {
        mr_error_system(err, "could not write \"%s\"", path);
        unlink(temporary);
    }
    if (fd >= 0)
        close(fd);
    free(temporary);
    return ok && (!sync || sync_parent(path, err));
}

bool mr_file_replace(const char *path, mr_bytes data, bool sync, mr_error *err)
{
    return replace(path, data, DEFFILEMODE, sync, err);
}

bool mr_file_replace_private(const char *path, mr_bytes data, bool sync, mr_error *err)
{
    return replace(path, data, S_IRUSR | S_IWUSR, sync, err);
}

static bool create_directory(const char *path, mode_t mode, mr_error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    char *copy = mr_strdup(path);
    const char *parent = dirname(copy);
    bool ok = access(parent, F_OK) == 0 || strcmp(parent, path) == 0 || create_directory(parent, mode, err);
    free(copy);
    if (ok && mkdir(path, mode) != 0 && !(errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return mr_error_system(err, "could not create directory \"%s\"", path);
    return ok && sync_parent(path, err);
}

bool mr_dir_create(const char *path, mr_error *err)
{
    return create_directory(path, ACCESSPERMS, err);
}

bool mr_dir_create_private(const char *path, mr_error *err)
{
    return create_directory(path, S_IRWXU, err);
}

bool mr_dir_sync(const char *path, mr_error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || mr_error_system(err, "could not sync directory \"%s\"", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

char *mr_dir_temporary(mr_error *err)
{
    const char *parent = getenv("TMPDIR");
    char *path = mr_format("%s/millrace-XXXXXX", parent && *parent ? parent : P_tmpdir);
    if (mkdtemp(path))
        return path;
    mr_error_system(err, "could not create temporary directory \"%s\"", path);
    mr_error_hint(err, "Set TMPDIR to a directory that you can write to.");
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    remove(path);
    return 0;
}

void mr_dir_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
