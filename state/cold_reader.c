#include "state/cold_reader.h"

#include <stdlib.h>

#include "base/thread.h"
#include "state/shard.h"

enum { PAGE_ROWS = 64, SPARE_READS_MAX = 256, SPARE_SIZE_MAX = 8 << 10 };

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
    mr_cold_reader *reader = self->reader;
    mr_thread_yield_to_workers();
    while (!atomic_load(&reader->closing)) {
        sem_wait(&self->has_work);
        for (mr_cold_read *read = take_oldest_first(&self->queued), *next; read; read = next) {
            next = read->next;
            mr_error err;
            if (!mr_disk_fetch(reader->store->disk, &read->request, &err))
                mr_store_fail(reader->store, &err);
            else if (push(&reader->finished, read))
                mr_loop_wake(reader->loop);
        }
    }
    return NULL;
}

void mr_cold_reader_init(mr_cold_reader *reader, mr_store *store, mr_loop *loop)
{
    *reader = (mr_cold_reader){ .store = store, .loop = loop };
    mr_list_init(&reader->open);
    mr_list_init(&reader->spare);
}

static void free_read(mr_cold_read *read)
{
    mr_disk_read_free(&read->request);
    free(read);
}

void mr_cold_reader_free(mr_cold_reader *reader)
{
    atomic_store(&reader->closing, true);
    for (uint32_t i = 0; i < reader->thread_count; i++) {
        sem_post(&reader->threads[i].has_work);
        pthread_join(reader->threads[i].thread, NULL);
    }
    mr_list_splice(&reader->spare, &reader->open);
    for (mr_link *link = reader->spare.next, *next; link != &reader->spare; link = next) {
        next = link->next;
        free_read(MR_CONTAINER(link, mr_cold_read, link));
    }
}

mr_cold_read *mr_cold_reader_open(mr_cold_reader *reader)
{
    mr_cold_read *read;
    if (reader->spare_count) {
        reader->spare_count--;
        read = MR_CONTAINER(reader->spare.previous, mr_cold_read, link);
        mr_list_remove(&read->link);
    } else {
        read = MR_NEW(mr_cold_read);
    }
    read->request.key.size = 0;
    read->applied_epoch = atomic_load(&reader->store->applied_epoch);
    mr_list_append(&reader->open, &read->link);
    return read;
}

static bool start_threads(mr_cold_reader *reader)
{
    for (; reader->thread_count < MR_COLD_READER_THREADS; reader->thread_count++) {
        mr_cold_reader_thread *thread = &reader->threads[reader->thread_count];
        thread->reader = reader;
        sem_init(&thread->has_work, 0, 0);
        mr_error err;
        if (!mr_thread_start(&thread->thread, "mr-cold-reader", run, thread, &err)) {
            mr_store_fail(reader->store, &err);
            return false;
        }
    }
    return true;
}

void mr_cold_reader_submit(mr_cold_reader *reader, mr_cold_read *read)
{
    /* Neighbours go to the same thread, so that a burst costs few wake-ups. */
    enum { RUN_LENGTH = 16 };
    mr_cold_reader_thread *thread = &reader->threads[reader->count++ / RUN_LENGTH % MR_COLD_READER_THREADS];
    if (start_threads(reader) && push(&thread->queued, read))
        sem_post(&thread->has_work);
}

mr_cold_read *mr_cold_reader_take(mr_cold_reader *reader)
{
    if (!reader->ready && atomic_load(&reader->finished))
        reader->ready = take_oldest_first(&reader->finished);
    mr_cold_read *read = reader->ready;
    if (read)
        reader->ready = read->next;
    return read;
}

void mr_cold_reader_close(mr_cold_reader *reader, mr_cold_read *read)
{
    mr_list_remove(&read->link);
    if (reader->spare_count == SPARE_READS_MAX ||
        read->request.key.capacity + read->request.rows.capacity > SPARE_SIZE_MAX) {
        free_read(read);
        return;
    }
    mr_list_append(&reader->spare, &read->link);
    reader->spare_count++;
}

uint64_t mr_cold_reader_evictable_epoch(const mr_cold_reader *reader)
{
    if (mr_list_is_empty(&reader->open))
        return atomic_load(&reader->store->applied_epoch);
    return MR_CONTAINER(reader->open.next, mr_cold_read, link)->applied_epoch;
}

mr_cold_read *mr_state_read(mr_state *state, mr_state_caller *caller, mr_space space, mr_disk_read_kind kind,
                            mr_bytes subkey)
{
    mr_cold_read *read = mr_cold_reader_open(&state->shard->cold_reader);
    mr_disk_read *request = &read->request;
    mr_stored_prefix(&request->key, state->id, space, caller->key.bytes);
    request->prefix_size = request->key.size;
    mr_buf_append(&request->key, subkey.data, subkey.size);
    request->kind = kind;
    request->rows_max = PAGE_ROWS;
    read->caller = caller;
    mr_cold_reader_submit(&state->shard->cold_reader, read);
    caller->wait(caller);
    return read;
}
