/* The loop where io_uring is blocked. epoll cannot wait for files, so a thread does the writes, in order. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/loop_backend.h"
#include "base/thread.h"

typedef struct {
    mr_loop_backend backend;
    void (*wake)(mr_loop *loop);
    mr_loop *loop;
    int fd;
    pthread_t writer;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    mr_write *queued, **queued_end;
    bool closing;
    bool has_slept; /* Since the last completion, so the sockets have just been marked. */
    _Atomic(mr_write *) finished;
} poller;

static int write_fully(mr_write *write)
{
    for (size_t done = 0; done < write->size;) {
        ssize_t wrote = pwrite(write->fd, write->data + done, write->size - done, write->offset + (off_t)done);
        if (wrote <= 0)
            return wrote ? errno : ENOSPC;
        done += (size_t)wrote;
    }
    return write->sync && fdatasync(write->fd) != 0 ? errno : 0;
}

static mr_write *await_write(poller *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->queued && !self->closing)
        pthread_cond_wait(&self->changed, &self->lock);
    mr_write *write = self->queued;
    if (write && !(self->queued = write->progress.next))
        self->queued_end = &self->queued;
    pthread_mutex_unlock(&self->lock);
    return write;
}

static void *run_writer(void *argument)
{
    poller *self = argument;
    for (mr_write *write; (write = await_write(self));) {
        write->progress.error_number = write_fully(write);
        mr_write *newest = atomic_load(&self->finished);
        do
            write->progress.next = newest;
        while (!atomic_compare_exchange_weak(&self->finished, &newest, write));
        self->wake(self->loop);
    }
    return NULL;
}

static void poller_write(mr_loop_backend *backend, mr_write *write)
{
    poller *self = (poller *)backend;
    pthread_mutex_lock(&self->lock);
    *self->queued_end = write;
    self->queued_end = &write->progress.next;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void take_events(poller *self, int timeout_ms)
{
    struct epoll_event events[32];
    int count = epoll_wait(self->fd, events, MR_COUNT(events), timeout_ms);
    for (int i = 0; i < count; i++)
        if (events[i].data.u64)
            mr_loop_mark_socket(&self->backend, events[i].data.u64, events[i].events);
}

static void poller_complete(mr_loop_backend *backend)
{
    poller *self = (poller *)backend;
    if (backend->socket_count && !self->has_slept)
        take_events(self, 0);
    self->has_slept = false;
    for (mr_write *write = atomic_exchange(&self->finished, NULL), *next; write; write = next) {
        next = write->progress.next;
        backend->writes--;
        write->done(write, write->progress.error_number);
    }
}

static void poller_sleep(mr_loop_backend *backend, int64_t timeout_ns)
{
    take_events((poller *)backend, timeout_ns < 0 ? -1 : (int)MR_MIN(timeout_ns / 1000000 + 1, INT32_MAX));
    ((poller *)backend)->has_slept = true;
}

static void poller_add_socket(mr_loop_backend *backend, const mr_socket *socket)
{
    struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, { .u64 = socket->id } };
    if (epoll_ctl(((poller *)backend)->fd, EPOLL_CTL_ADD, socket->fd, &event) != 0)
        mr_out_of_memory();
}

static void poller_remove_socket(mr_loop_backend *backend, const mr_socket *socket)
{
    epoll_ctl(((poller *)backend)->fd, EPOLL_CTL_DEL, socket->fd, NULL);
}

static void poller_watch(mr_loop_backend *backend, int fd)
{
    poller *self = (poller *)backend;
    struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT };
    if (epoll_ctl(self->fd, EPOLL_CTL_MOD, fd, &event) != 0 && epoll_ctl(self->fd, EPOLL_CTL_ADD, fd, &event) != 0)
        self->wake(self->loop);
}

static void poller_close(mr_loop_backend *backend)
{
    poller *self = (poller *)backend;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->writer, NULL);
    close(self->fd);
    free(self);
}

mr_loop_backend *mr_loop_epoll_open(void (*wake)(mr_loop *loop), mr_loop *loop, int eventfd)
{
    poller *self = MR_NEW(poller);
    *self = (poller){ .backend = { poller_sleep, poller_complete, poller_watch, poller_write, poller_close,
                                   poller_add_socket, poller_remove_socket },
                      .wake = wake,
                      .loop = loop,
                      .fd = epoll_create1(EPOLL_CLOEXEC),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .queued_end = &self->queued };
    struct epoll_event event = { .events = EPOLLIN | EPOLLET };
    mr_error ignored;
    if (self->fd >= 0 && epoll_ctl(self->fd, EPOLL_CTL_ADD, eventfd, &event) == 0 &&
        mr_thread_start(&self->writer, "mr-writer", run_writer, self, &ignored))
        return &self->backend;
    int number = errno;
    if (self->fd >= 0)
        close(self->fd);
    free(self);
    errno = number;
    return NULL;
}
