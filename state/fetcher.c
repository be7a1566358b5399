#include "state/fetcher.h"

#include <stdlib.h>

#include "base/thread.h"

enum { SPARE_READS_MAX = 256, SPARE_SIZE_MAX = 8 << 10 };

/* Returns whether the stack was empty. */
static bool push(_Atomic(mr_cold_read *) *stack, mr_cold_read *read)
{
    mr_cold_read *newest = atomic_load(stack);
    do
        read->next = newest;
    while (!atomic_compare_exchange_weak(stack, &newest, read));
    return !newest;
}

static mr_cold_read *take_oldest_first(_Atomic(mr_cold_read *) *stack)
{
    mr_cold_read *oldest = NULL;
    for (mr_cold_read *read = atomic_exchange(stack, NULL), *next; read; read = next) {
        next = read->next;
        read->next = oldest;
        oldest = read;
    }
    return oldest;
}

static void *run(void *argument)
{
    mr_cold_reader_thread *self = argument;
    mr_cold_reader *fetcher = self->fetcher;
    mr_thread_yield_to_workers();
    while (!atomic_load(&fetcher->closing)) {
        sem_wait(&self->has_work);
        for (mr_cold_read *read = take_oldest_first(&self->queued), *next; read; read = next) {
            next = read->next;
            mr_error err;
            if (!mr_disk_fetch(fetcher->store->disk, &read->request, &err))
                mr_store_fail(fetcher->store, &err);
            else if (push(&fetcher->finished, read))
                mr_loop_wake(fetcher->loop);
        }
    }
    return NULL;
}

void mr_cold_reader_init(mr_cold_reader *fetcher, mr_store *store, mr_loop *loop)
{
    *fetcher = (mr_cold_reader){ .store = store, .loop = loop };
    mr_list_init(&fetcher->open);
    mr_list_init(&fetcher->spare);
}

static void free_read(mr_cold_read *read)
{
    mr_disk_read_free(&read->request);
    free(read);
}

void mr_cold_reader_free(mr_cold_reader *fetcher)
{
    atomic_store(&fetcher->closing, true);
    for (uint32_t i = 0; i < fetcher->thread_count; i++) {
        sem_post(&fetcher->threads[i].has_work);
        pthread_join(fetcher->threads[i].thread, NULL);
    }
    mr_list_splice(&fetcher->spare, &fetcher->open);
    for (mr_link *link = fetcher->spare.next, *next; link != &fetcher->spare; link = next) {
        next = link->next;
        free_read(MR_CONTAINER(link, mr_cold_read, link));
    }
}

mr_cold_read *mr_cold_reader_open(mr_cold_reader *fetcher)
{
    mr_cold_read *read;
    if (fetcher->spare_count) {
        fetcher->spare_count--;
        read = MR_CONTAINER(fetcher->spare.previous, mr_cold_read, link);
        mr_list_remove(&read->link);
    } else {
        read = MR_NEW(mr_cold_read);
    }
    read->request.key.size = 0;
    read->applied_epoch = atomic_load(&fetcher->store->applied_epoch);
    mr_list_append(&fetcher->open, &read->link);
    return read;
}

static bool start_threads(mr_cold_reader *fetcher)
{
    for (; fetcher->thread_count < MR_FETCHER_THREADS; fetcher->thread_count++) {
        mr_cold_reader_thread *thread = &fetcher->threads[fetcher->thread_count];
        thread->fetcher = fetcher;
        sem_init(&thread->has_work, 0, 0);
        mr_error err;
        if (!mr_thread_start(&thread->thread, "mr-fetcher", run, thread, &err)) {
            mr_store_fail(fetcher->store, &err);
            return false;
        }
    }
    return true;
}

void mr_cold_reader_submit(mr_cold_reader *fetcher, mr_cold_read *read)
{
    /* Neighbours go to the same thread, so that a burst costs few wake-ups. */
    enum { RUN_LENGTH = 16 };
    mr_cold_reader_thread *thread = &fetcher->threads[fetcher->count++ / RUN_LENGTH % MR_FETCHER_THREADS];
    if (start_threads(fetcher) && push(&thread->queued, read))
        sem_post(&thread->has_work);
}

mr_cold_read *mr_cold_reader_take(mr_cold_reader *fetcher)
{
    if (!fetcher->ready && atomic_load(&fetcher->finished))
        fetcher->ready = take_oldest_first(&fetcher->finished);
    mr_cold_read *read = fetcher->ready;
    if (read)
        fetcher->ready = read->next;
    return read;
}

void mr_cold_reader_close(mr_cold_reader *fetcher, mr_cold_read *read)
{
    mr_list_remove(&read->link);
    if (fetcher->spare_count == SPARE_READS_MAX ||
        read->request.key.capacity + read->request.rows.capacity > SPARE_SIZE_MAX) {
        free_read(read);
        return;
    }
    mr_list_append(&fetcher->spare, &read->link);
    fetcher->spare_count++;
}

uint64_t mr_cold_reader_evictable_epoch(const mr_cold_reader *fetcher)
{
    if (mr_list_is_empty(&fetcher->open))
        return atomic_load(&fetcher->store->applied_epoch);
    return MR_CONTAINER(fetcher->open.next, mr_cold_read, link)->applied_epoch;
}
