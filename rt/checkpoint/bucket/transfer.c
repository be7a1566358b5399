#include "rt/checkpoint/bucket/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "connectors/aws/parallel.h"
#include "state/damaged.h"

/* Each thread holds one extent in memory. */
enum { BACKGROUND_THREADS = 4, DOWNLOAD_THREADS = 8 };

typedef struct {
    const char *path;
    int64_t offset;
} source;

typedef struct pool pool;
struct pool {
    mr_transfer *transfer;
    bool (*move)(pool *self, size_t index, const char *url, mr_buf *bytes, mr_error *err);
    bool is_background;
    _Atomic bool lacks_object;
};

static mr_extent *extent_at(const pool *self, size_t index)
{
    return (mr_extent *)self->transfer->extents.data + index;
}

static bool move_extent(void *context, size_t index, mr_buf *bytes, mr_error *err)
{
    pool *self = context;
    const mr_transfer *transfer = self->transfer;
    if (transfer->stopping && *transfer->stopping)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while using \"%s\"", transfer->url);
    char *url = mr_format("%s/data/%s", transfer->url, extent_at(self, index)->object);
    bool moved = self->move(self, index, url, bytes, err);
    free(url);
    return moved;
}

static bool run_pool(pool *self, mr_error *err)
{
    const mr_parallel_steps steps = { move_extent, self, self->transfer->extents.size / sizeof(mr_extent),
                                      self->is_background ? BACKGROUND_THREADS : DOWNLOAD_THREADS,
                                      self->is_background };
    bool moved = mr_run_in_parallel(&steps, err);
    self->transfer->lacks_object = self->lacks_object;
    return moved;
}

void mr_transfer_add_file(mr_transfer *transfer, const mr_extent *whole, const char *path, int64_t start)
{
    path = mr_arena_string(&transfer->arena, mr_bytes_of(path));
    for (int64_t offset = 0; offset == 0 || offset < whole->size; offset += MR_EXTENT_BYTES_MAX) {
        mr_extent extent = *whole;
        uint64_t random;
        arc4random_buf(&random, sizeof random);
        extent.offset = offset;
        extent.size = MR_MIN(whole->size - offset, MR_EXTENT_BYTES_MAX);
        if (extent.size)
            snprintf(extent.object, sizeof extent.object, "%" PRIx64 "-%016" PRIx64, transfer->generation, random);
        mr_buf_append(&transfer->extents, &extent, sizeof extent);
        mr_buf_append(&transfer->sources, &(source){ path, start + offset }, sizeof(source));
    }
}

static bool upload(pool *self, size_t index, const char *url, mr_buf *bytes, mr_error *err)
{
    mr_extent *extent = extent_at(self, index);
    const source *from = (const source *)self->transfer->sources.data + index;
    if (!extent->size)
        return true;
    int fd = open(from->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && mr_extent_is_in(extent, "output/"))
        return true;
    bytes->size = 0;
    char *room = mr_buf_reserve(bytes, (size_t)extent->size);
    bool is_read = (fd >= 0 && pread(fd, room, (size_t)extent->size, from->offset) == extent->size) ||
                   mr_error_system(err, "could not read \"%s\"", from->path);
    if (fd >= 0)
        close(fd);
    if (!is_read)
        return false;
    extent->checksum = XXH3_64bits(room, (size_t)extent->size);
    return mr_s3_put(self->transfer->s3, url, (mr_bytes){ room, (size_t)extent->size }, NULL, NULL, err) == MR_S3_OK;
}

bool mr_transfer_upload(mr_transfer *transfer, mr_error *err)
{
    return run_pool(&(pool){ transfer, upload, .is_background = true }, err);
}

static bool fetch(pool *self, const mr_extent *extent, const char *url, mr_buf *bytes, mr_error *err)
{
    bytes->size = 0;
    if (!extent->size)
        return true;
    mr_buf_reserve(bytes, (size_t)extent->size + 1);
    mr_s3_result result = mr_s3_get(self->transfer->s3, url, bytes, NULL, err);
    if (result == MR_S3_FAILED || (result == MR_S3_OK && XXH3_64bits(bytes->data, bytes->size) == extent->checksum))
        return result == MR_S3_OK;
    if (result == MR_S3_MISSING)
        self->lacks_object = true;
    mr_error_damaged(err, self->transfer->url);
    return mr_error_cause(err, "Its object \"data/%s\" %s.", extent->object,
                          result == MR_S3_MISSING ? "is missing" : "fails its checksum");
}

/* A Kafka sink reads from a committable's time of change how long ago it may have been published. */
static bool store(const mr_extent *extent, const char *path, mr_bytes bytes, mr_error *err)
{
    const struct timespec times[] = { { extent->modified_seconds }, { extent->modified_seconds } };
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool stored =
        (fd >= 0 && lseek(fd, extent->offset, SEEK_SET) >= 0 && mr_fd_write(fd, bytes) && futimens(fd, times) == 0) ||
        mr_error_system(err, "could not write to \"%s\"", path);
    if (!stored)
        mr_error_hint(err, "Set TMPDIR to a directory with room for the pipeline's state.");
    if (fd >= 0)
        close(fd);
    return stored;
}

static bool download(pool *self, size_t index, const char *url, mr_buf *bytes, mr_error *err)
{
    const mr_extent *extent = extent_at(self, index);
    char *path = mr_format("%s/%s", self->transfer->directory, extent->path), *slash = strrchr(path, '/');
    *slash = '\0';
    bool done = mr_dir_create_private(path, err);
    *slash = '/';
    done =
        done && (!slash[1] || (fetch(self, extent, url, bytes, err) && store(extent, path, mr_buf_bytes(bytes), err)));
    free(path);
    return done;
}

bool mr_transfer_download(mr_transfer *transfer, mr_error *err)
{
    return run_pool(&(pool){ transfer, download }, err);
}

static bool delete_object(pool *self, size_t index, const char *url, mr_buf *bytes, mr_error *err)
{
    return !*extent_at(self, index)->object || mr_s3_delete(self->transfer->s3, url, err);
}

bool mr_transfer_delete(mr_transfer *transfer, mr_error *err)
{
    return run_pool(&(pool){ transfer, delete_object, .is_background = true }, err);
}

void mr_transfer_free(mr_transfer *transfer)
{
    mr_buf_free(&transfer->extents);
    mr_buf_free(&transfer->sources);
    mr_arena_free(&transfer->arena);
}
