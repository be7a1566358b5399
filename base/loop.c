#include "base/loop.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/loop_backend.h"

enum { RUNNING, WOKEN, ASLEEP };

struct mr_loop {
    mr_loop_backend *backend;
    int eventfd;
    _Alignas(MR_CACHE_LINE) _Atomic int state;
};

mr_loop *mr_loop_create(mr_error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        mr_error_system(err, "could not create a worker's event descriptor");
        return NULL;
    }
    mr_loop *loop = mr_calloc_aligned(1, sizeof *loop);
    loop->eventfd = fd;
    return loop;
}

void mr_loop_destroy(mr_loop *loop)
{
    if (loop)
        close(loop->eventfd);
    free(loop);
}

bool mr_loop_attach(mr_loop *loop, bool try_io_uring, mr_error *err)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (try_io_uring) {
        loop->backend = mr_loop_uring_open(loop->eventfd);
        char reason[128];
        if (!loop->backend && !atomic_flag_test_and_set(&told))
            mr_log(MR_LOG_NOTE, "io_uring is not available here (%s), so workers use epoll",
                   strerror_r(errno, reason, sizeof reason));
    }
    if (!loop->backend)
        loop->backend = mr_loop_epoll_open(mr_loop_wake, loop, loop->eventfd);
    return loop->backend || mr_error_system(err, "could not create a worker's event loop");
}

void mr_loop_detach(mr_loop *loop)
{
    if (!loop->backend)
        return;
    while (loop->backend->writes)
        mr_loop_wait(loop, -1);
    free(loop->backend->sockets);
    loop->backend->close(loop->backend);
    loop->backend = NULL;
}

void mr_loop_wake(mr_loop *loop)
{
    if (atomic_exchange(&loop->state, WOKEN) == ASLEEP)
        eventfd_write(loop->eventfd, 1);
}

void mr_loop_wait(mr_loop *loop, int64_t timeout_ns)
{
    if (timeout_ns != 0) {
        if (atomic_exchange(&loop->state, ASLEEP) != WOKEN)
            loop->backend->sleep(loop->backend, timeout_ns);
        /* This is an atomic exchange, so that everything a waker wrote before waking the loop is visible afterwards. */
        atomic_exchange(&loop->state, RUNNING);
    }
    if (timeout_ns != 0 || loop->backend->writes || loop->backend->socket_count)
        loop->backend->complete(loop->backend);
}

void mr_loop_watch(mr_loop *loop, int fd)
{
    loop->backend->watch(loop->backend, fd);
}

void mr_loop_add_socket(mr_loop *loop, mr_socket *socket)
{
    mr_loop_backend *backend = loop->backend;
    uint32_t slot = (uint32_t)socket->fd;
    if (slot >= backend->socket_slots) {
        backend->sockets = mr_realloc(backend->sockets, (slot + 1) * sizeof(mr_socket *));
        while (backend->socket_slots <= slot)
            backend->sockets[backend->socket_slots++] = NULL;
    }
    backend->sockets[slot] = socket;
    backend->socket_count++;
    socket->id = (uint64_t)++backend->sockets_added << 32 | slot << MR_SOCKET_ID_SHIFT;
    backend->add_socket(backend, socket);
}

void mr_loop_close_socket(mr_loop *loop, mr_socket *socket)
{
    mr_loop_backend *backend = loop->backend;
    if (backend) {
        backend->remove_socket(backend, socket);
        backend->sockets[socket->fd] = NULL;
        backend->socket_count--;
    }
    close(socket->fd);
    socket->fd = -1;
}

void mr_loop_write(mr_loop *loop, mr_write *write)
{
    memset(&write->progress, 0, sizeof write->progress);
    loop->backend->writes++;
    loop->backend->write(loop->backend, write);
}
