/* connectors/two_phase/state.h: what a two-phase sink's writers, the checkpoint thread and the publisher share. */
#pragma once

#include <pthread.h>

#include "connectors/two_phase/sink.h"

/* Writers reserve a range and write it through their loops. Only the checkpoint thread replaces the file, and only
 * between the end of its epoch and the next barrier. */
typedef struct {
    int fd;
    char *path;
    _Atomic int64_t size;
} mr_pending_file;

struct mr_two_phase_state {
    mr_pending_file pending_files[2]; /* By the parity of the epoch: rows may come from both sides of a barrier. */
    bool streaming;
    _Atomic int64_t unpublished_bytes;
    _Atomic bool is_committing; /* An epoch is sealed, and its commit needs nothing more of the workers. */
    _Atomic bool has_table;     /* The epoch has given a whole table. */
    mr_loop *const *loops;
    uint32_t worker_count;

    char *directory;
    bool is_temporary, is_started;
    int64_t empty_size, recovered_up_to;
    mr_position metadata[3];
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t committed, published;
    bool failed;
};

mr_writer *mr_two_phase_open_writer(mr_sink *sink, uint32_t worker, mr_error *err);
