#include "state/reader.h"

#include <stdlib.h>

#include "base/thread.h"

enum { SPARE_READS_MAX = 256, SPARE_SIZE_MAX = 8 << 10 };

/* Returns whether the stack was empty. */
static bool push(_Atomic(mr_read *) *stack, mr_read *read)
{
    mr_read *newest = atomic_load(stack);
    do
        read->next = newest;
    while (!atomic_compare_exchange_weak(stack, &newest, read));
    return !newest;
}

static mr_read *take_oldest_first(_Atomic(mr_read *) *stack)
{
    mr_read *oldest = NULL;
    for (mr_read *read = atomic_exchange(stack, NULL), *next; read; read = next) {
        next = read->next;
        read->next = oldest;
        oldest = read;
    }
    return oldest;
}

static void *run(void *argument)
{
    mr_reader_thread *self = argument;
    mr_reader *reader = self->reader;
    mr_thread_yield_to_workers();
    while (!atomic_load(&reader->closing)) {
        sem_wait(&self->has_work);
        for (mr_read *read = take_oldest_first(&self->queued), *next; read; read = next) {
            next = read->next;
            mr_error err;
            if (!mr_disk_query(reader->store->disk, &read->query, &err))
                mr_store_fail(reader->store, &err);
            else if (push(&reader->finished, read))
                mr_loop_wake(reader->loop);
        }
    }
    return NULL;
}

void mr_reader_init(mr_reader *reader, mr_store *store, mr_loop *loop)
{
    *reader = (mr_reader){ .store = store, .loop = loop };
    mr_list_init(&reader->open);
    mr_list_init(&reader->spare);
}

static void free_read(mr_read *read)
{
    mr_query_free(&read->query);
    free(read);
}

void mr_reader_free(mr_reader *reader)
{
    atomic_store(&reader->closing, true);
    for (uint32_t i = 0; i < reader->thread_count; i++) {
        sem_post(&reader->threads[i].has_work);
        pthread_join(reader->threads[i].thread, NULL);
    }
    mr_list_splice(&reader->spare, &reader->open);
    for (mr_link *link = reader->spare.next, *next; link != &reader->spare; link = next) {
        next = link->next;
        free_read(MR_CONTAINER(link, mr_read, link));
    }
}

mr_read *mr_reader_open(mr_reader *reader)
{
    mr_read *read;
    if (reader->spare_count) {
        reader->spare_count--;
        read = MR_CONTAINER(reader->spare.previous, mr_read, link);
        mr_list_remove(&read->link);
    } else {
        read = MR_NEW(mr_read);
    }
    read->query.key.size = 0;
    read->applied_epoch = atomic_load(&reader->store->applied_epoch);
    mr_list_append(&reader->open, &read->link);
    return read;
}

static bool start_threads(mr_reader *reader)
{
    for (; reader->thread_count < MR_READER_THREADS; reader->thread_count++) {
        mr_reader_thread *thread = &reader->threads[reader->thread_count];
        thread->reader = reader;
        sem_init(&thread->has_work, 0, 0);
        mr_error err;
        if (!mr_thread_start(&thread->thread, "mr-reader", run, thread, &err)) {
            mr_store_fail(reader->store, &err);
            return false;
        }
    }
    return true;
}

void mr_reader_submit(mr_reader *reader, mr_read *read)
{
    /* Neighbours go to the same thread, so that a burst costs few wake-ups. */
    enum { RUN_LENGTH = 16 };
    mr_reader_thread *thread = &reader->threads[reader->count++ / RUN_LENGTH % MR_READER_THREADS];
    if (start_threads(reader) && push(&thread->queued, read))
        sem_post(&thread->has_work);
}

mr_read *mr_reader_take(mr_reader *reader)
{
    if (!reader->ready && atomic_load(&reader->finished))
        reader->ready = take_oldest_first(&reader->finished);
    mr_read *read = reader->ready;
    if (read)
        reader->ready = read->next;
    return read;
}

void mr_reader_close(mr_reader *reader, mr_read *read)
{
    mr_list_remove(&read->link);
    if (reader->spare_count == SPARE_READS_MAX ||
        read->query.key.capacity + read->query.rows.capacity > SPARE_SIZE_MAX) {
        free_read(read);
        return;
    }
    mr_list_append(&reader->spare, &read->link);
    reader->spare_count++;
}

uint64_t mr_reader_evictable_epoch(const mr_reader *reader)
{
    if (mr_list_is_empty(&reader->open))
        return atomic_load(&reader->store->applied_epoch);
    return MR_CONTAINER(reader->open.next, mr_read, link)->applied_epoch;
}
