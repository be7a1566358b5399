/* base/loop_backend.h: what base/loop.c needs from io_uring, or from epoll in its place. */
#pragma once

#include <poll.h>

#include "base/loop.h"

typedef struct mr_loop_backend mr_loop_backend;
struct mr_loop_backend {
    void (*sleep)(mr_loop_backend *backend, int64_t timeout_ns); /* Until the eventfd is written, or I/O is done. */
    void (*complete)(mr_loop_backend *backend);                  /* Starts queued writes and calls `done`. */
    void (*watch)(mr_loop_backend *backend, int fd);
    void (*write)(mr_loop_backend *backend, mr_write *write);
    void (*close)(mr_loop_backend *backend);
    void (*add_socket)(mr_loop_backend *backend, const mr_socket *socket);
    void (*remove_socket)(mr_loop_backend *backend, const mr_socket *socket);
    size_t writes;       /* Under way. */
    mr_socket **sockets; /* By descriptor. */
    uint32_t socket_slots, socket_count, sockets_added;
};

/* A socket's id has these low bits clear, and is never 0. */
enum { MR_SOCKET_ID_SHIFT = 3 };

/* Marks a socket with poll's events. Gives it, or NULL if it has been closed since. */
static inline mr_socket *mr_loop_mark_socket(mr_loop_backend *backend, uint64_t id, uint32_t events)
{
    mr_socket *socket = backend->sockets[(uint32_t)id >> MR_SOCKET_ID_SHIFT];
    if (!socket || socket->id != id)
        return NULL;
    socket->has_ended |= (events & (POLLRDHUP | POLLHUP | POLLERR)) != 0;
    socket->is_readable |= (events & POLLIN) || socket->has_ended;
    socket->is_writable |= (events & POLLOUT) || socket->has_ended;
    *socket->has_events = true;
    return socket;
}

/* Both return NULL with errno set. */
mr_loop_backend *mr_loop_uring_open(int eventfd);
/* Its thread calls `wake` when a write has finished. */
mr_loop_backend *mr_loop_epoll_open(void (*wake)(mr_loop *loop), mr_loop *loop, int eventfd);
