/* base/loop_backend.h: what base/loop.c needs from io_uring, or from epoll in its place. */
#pragma once

#include "base/loop.h"

typedef struct mr_loop_backend mr_loop_backend;
struct mr_loop_backend {
    void (*sleep)(mr_loop_backend *backend, int64_t timeout_ns); /* Until the eventfd is written, or I/O is done. */
    void (*complete)(mr_loop_backend *backend);                  /* Starts queued writes and calls `done`. */
    void (*watch)(mr_loop_backend *backend, int fd);
    void (*write)(mr_loop_backend *backend, mr_write *write);
    void (*close)(mr_loop_backend *backend);
    size_t writes; /* Under way. */
};

/* Both return NULL with errno set. */
mr_loop_backend *mr_loop_uring_open(int eventfd);
mr_loop_backend *mr_loop_epoll_open(mr_loop *loop, int eventfd);
