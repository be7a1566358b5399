/* state/cold_reader.h: one shard's reads of RocksDB, which run on threads of their own and finish into the worker's
 * loop. Threads: the shard's worker makes every call. None blocks or locks, except that the first read starts the
 * threads. */
#pragma once

#include <semaphore.h>

#include "state/list.h"
#include "state/shared.h"

enum { MR_COLD_READER_THREADS = 2 };

typedef struct mr_cold_read mr_cold_read;
struct mr_cold_read {
    mr_disk_read request;
    mr_state *state;
    mr_state_caller *caller; /* To be woken; or NULL, for a page that `take_page` takes over. */
    void (*take_page)(mr_cold_read *read);
    uint32_t group; /* Of a page of timers. */

    uint64_t applied_epoch; /* The last epoch that RocksDB was sure to have when the read began. */
    mr_link link;
    mr_cold_read *next;
};

typedef struct mr_cold_reader mr_cold_reader;

typedef struct {
    mr_cold_reader *reader;
    pthread_t thread;
    sem_t has_work;
    _Atomic(mr_cold_read *) queued; /* Newest first. */
} mr_cold_reader_thread;

struct mr_cold_reader {
    mr_store *store;
    mr_loop *loop;
    mr_link open, spare; /* The open ones are oldest first. */
    mr_cold_read *ready;
    uint64_t count;
    uint32_t thread_count, spare_count;
    _Alignas(MR_CACHE_LINE) _Atomic(mr_cold_read *) finished; /* Newest first. */
    _Atomic bool closing;
    mr_cold_reader_thread threads[MR_COLD_READER_THREADS];
};

void mr_cold_reader_init(mr_cold_reader *reader, mr_store *store, mr_loop *loop);
void mr_cold_reader_free(mr_cold_reader *reader); /* With every read that is still open. */

/* A read is opened with an empty key, filled in and submitted. Once it has been taken back and used, it is closed.
 * One that fails never comes back, and fails the store. */
mr_cold_read *mr_cold_reader_open(mr_cold_reader *reader);
void mr_cold_reader_submit(mr_cold_reader *reader, mr_cold_read *read);
mr_cold_read *mr_cold_reader_take(mr_cold_reader *reader); /* NULL if none has finished. */
void mr_cold_reader_close(mr_cold_reader *reader, mr_cold_read *read);

/* The last epoch whose entries may leave memory. An open read may have missed a later one, whose entries must
 * still be there to override what it brings. */
uint64_t mr_cold_reader_evictable_epoch(const mr_cold_reader *reader);
