/* state/reader.h: one shard's reads of RocksDB, which run on threads of their own and finish into the worker's loop.
 * Threads: the shard's worker makes every call. None blocks or locks, except that the first read starts the threads. */
#pragma once

#include <semaphore.h>

#include "state/list.h"
#include "state/shared.h"

enum { MR_READER_THREADS = 2 };

typedef struct mr_read mr_read;
struct mr_read {
    mr_query query;
    mr_state *state;
    mr_state_caller *caller; /* To be woken; or NULL, for a page of the timers of `group`. */
    uint32_t group;

    uint64_t applied_epoch; /* RocksDB had this much when the read began, and may have had no more. */
    mr_link link;
    mr_read *next;
};

typedef struct mr_reader mr_reader;

typedef struct {
    mr_reader *reader;
    pthread_t thread;
    sem_t has_work;
    _Atomic(mr_read *) queued; /* Newest first. */
} mr_reader_thread;

struct mr_reader {
    mr_store *store;
    mr_loop *loop;
    mr_link open, spare; /* The open ones are oldest first. */
    mr_read *ready;
    uint64_t count;
    uint32_t thread_count, spare_count;
    _Alignas(MR_CACHE_LINE) _Atomic(mr_read *) finished; /* Newest first. */
    _Atomic bool closing;
    mr_reader_thread threads[MR_READER_THREADS];
};

void mr_reader_init(mr_reader *reader, mr_store *store, mr_loop *loop);
void mr_reader_free(mr_reader *reader); /* With every read that is still open. */

/* A read is opened with an empty key, filled in and submitted. Once it has been taken back and used, it is closed.
 * One that fails never comes back, and fails the store. */
mr_read *mr_reader_open(mr_reader *reader);
void mr_reader_submit(mr_reader *reader, mr_read *read);
mr_read *mr_reader_take(mr_reader *reader); /* NULL if none has finished. */
void mr_reader_close(mr_reader *reader, mr_read *read);

/* The last epoch whose entries may leave memory. An open read may have missed a later one, whose entries must
 * still be there to override what it brings. */
uint64_t mr_reader_evictable_epoch(const mr_reader *reader);
