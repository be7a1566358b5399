/* Items go from `incoming` to `outgoing`, through the file if it holds older ones or `incoming` has grown large. Both
 * buffers hold a varint size before each item. The file holds whole buffers, each after its size. */
#include "rt/rejects/spill_queue.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "base/varint.h"

enum { SPILL_BYTES = 1 << 20, INCOMING_BYTES_MAX = 4 << 20 };

struct mr_spill_queue {
    pthread_t thread;
    int fd; /* The thread's own, with the offset of its oldest buffer. */
    off_t read_at;
    _Atomic uint64_t count;
    _Atomic bool is_full;

    pthread_mutex_t lock; /* For the rest. It is never held across a system call. */
    pthread_cond_t changed;
    mr_buf incoming, outgoing;
    mr_bytes unread;  /* Of `outgoing`. */
    uint64_t spilled; /* Buffers in the file, or on their way in or out. */
    bool closing, failed;
    mr_error error;
};

static bool create_file(mr_spill_queue *queue, mr_error *err)
{
    char *directory = mr_dir_temporary(err);
    if (!directory)
        return false;
    char *path = mr_format("%s/queue", directory);
    queue->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool created = queue->fd >= 0 || mr_error_system(err, "could not create \"%s\"", path);
    mr_dir_remove(directory);
    free(path);
    free(directory);
    return created;
}

static bool write_buffer(mr_spill_queue *queue, const mr_buf *items, mr_error *err)
{
    if (queue->fd < 0 && !create_file(queue, err))
        return false;
    return (mr_fd_write(queue->fd, (mr_bytes){ (const char *)&items->size, sizeof items->size }) &&
            mr_fd_write(queue->fd, mr_buf_bytes(items))) ||
           mr_error_system(err, "could not write to a temporary file under TMPDIR");
}

static bool read_buffer(mr_spill_queue *queue, mr_buf *items, mr_error *err)
{
    size_t size;
    if (pread(queue->fd, &size, sizeof size, queue->read_at) != sizeof size ||
        pread(queue->fd, mr_buf_reserve(items, size), size, queue->read_at + (off_t)sizeof size) != (ssize_t)size)
        return mr_error_system(err, "could not read a temporary file under TMPDIR");
    items->size = size;
    queue->read_at += (off_t)(sizeof size + size);
    return true;
}

static mr_buf take_incoming(mr_spill_queue *queue)
{
    mr_buf items = queue->incoming;
    queue->incoming = (mr_buf){ 0 };
    queue->is_full = false;
    return items;
}

static void set_outgoing(mr_spill_queue *queue, mr_buf items)
{
    mr_buf_free(&queue->outgoing);
    queue->outgoing = items;
    queue->unread = mr_buf_bytes(&items);
}

static void *serve(void *argument)
{
    mr_spill_queue *queue = argument;
    mr_error err;
    bool ok = true;
    pthread_mutex_lock(&queue->lock);
    while (ok && !queue->closing) {
        if (queue->spilled && !queue->unread.size) {
            mr_buf items = { 0 };
            pthread_mutex_unlock(&queue->lock);
            ok = read_buffer(queue, &items, &err);
            pthread_mutex_lock(&queue->lock);
            set_outgoing(queue, items);
            queue->spilled--;
        } else if (queue->incoming.size > SPILL_BYTES) {
            mr_buf items = take_incoming(queue);
            queue->spilled++;
            pthread_mutex_unlock(&queue->lock);
            ok = write_buffer(queue, &items, &err);
            mr_buf_free(&items);
            pthread_mutex_lock(&queue->lock);
        } else {
            pthread_cond_wait(&queue->changed, &queue->lock);
        }
    }
    if (!ok) {
        queue->failed = true;
        queue->is_full = false;
        queue->error = err;
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

mr_spill_queue *mr_spill_queue_create(mr_error *err)
{
    mr_spill_queue *queue = MR_NEW(mr_spill_queue);
    *queue = (mr_spill_queue){ .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    if (mr_thread_start(&queue->thread, "mr-spill", serve, queue, err))
        return queue;
    free(queue);
    return NULL;
}

void mr_spill_queue_destroy(mr_spill_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    if (queue->fd >= 0)
        close(queue->fd);
    mr_buf_free(&queue->incoming);
    mr_buf_free(&queue->outgoing);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

void mr_spill_queue_push(mr_spill_queue *queue, mr_bytes item)
{
    pthread_mutex_lock(&queue->lock);
    queue->count++;
    if (!queue->failed) {
        mr_varint_append(&queue->incoming, item.size);
        mr_buf_append(&queue->incoming, item.data, item.size);
        queue->is_full = queue->incoming.size > INCOMING_BYTES_MAX;
    }
    if (queue->incoming.size > SPILL_BYTES)
        pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

bool mr_spill_queue_is_full(const mr_spill_queue *queue)
{
    return queue->is_full;
}

bool mr_spill_queue_is_empty(const mr_spill_queue *queue)
{
    return queue->count == 0;
}

bool mr_spill_queue_take(mr_spill_queue *queue, mr_arena *arena, mr_bytes *item, mr_error *err)
{
    *item = (mr_bytes){ 0 };
    pthread_mutex_lock(&queue->lock);
    bool failed = queue->failed;
    if (failed)
        *err = queue->error;
    else if (!queue->unread.size && !queue->spilled)
        set_outgoing(queue, take_incoming(queue));
    uint64_t size;
    if (!failed && mr_varint_read(&queue->unread, &size) && mr_bytes_read(&queue->unread, size, item)) {
        item->data = mr_arena_copy(arena, item->data, item->size);
        queue->count--;
        if (!queue->unread.size)
            pthread_cond_signal(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return !failed;
}
