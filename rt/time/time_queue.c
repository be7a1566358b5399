#include "rt/time/time_queue.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/varint.h"

enum {
    ADDED_MAX = 256 << 10,
    IS_STORED = 1, /* A bit of a time in the heap. Whole milliseconds leave it free. */
};

typedef struct mr_time_chunk {
    int64_t first_us;
    char *deltas; /* Varints: the milliseconds from each time to the next. */
    uint32_t size;
    bool is_stored; /* All of its times are. */
} chunk;

static int64_t time_of(int64_t entry)
{
    return entry & ~(int64_t)IS_STORED;
}

static void push_entry(mr_time_queue *self, int64_t entry)
{
    if (self->count == self->capacity) {
        self->capacity = MR_MAX(2 * self->capacity, 256);
        self->heap = mr_realloc(self->heap, self->capacity * sizeof *self->heap);
    }
    size_t index = self->count++;
    for (; index && entry < self->heap[(index - 1) / 2]; index = (index - 1) / 2)
        self->heap[index] = self->heap[(index - 1) / 2];
    self->heap[index] = entry;
}

static int64_t pop_entry(mr_time_queue *self)
{
    int64_t first = self->heap[0], last = self->heap[--self->count];
    size_t index = 0;
    for (size_t child; (child = 2 * index + 1) < self->count; index = child) {
        child += child + 1 < self->count && self->heap[child + 1] < self->heap[child];
        if (self->heap[child] >= last)
            break;
        self->heap[index] = self->heap[child];
    }
    self->heap[index] = last;
    return first;
}

static size_t unpack(const chunk *packed, int64_t *times_us)
{
    mr_bytes deltas = { packed->deltas, packed->size };
    size_t count = 1;
    times_us[0] = packed->first_us;
    for (uint64_t delta_ms; mr_varint_read(&deltas, &delta_ms); count++)
        times_us[count] = times_us[count - 1] + (int64_t)delta_ms * MR_US_PER_MS;
    return count;
}

/* Afterwards the least time is in the heap. */
static void unpack_due_chunks(mr_time_queue *self)
{
    while (self->chunk_count && self->chunks[self->chunk_count - 1].first_us < mr_time_queue_first(self)) {
        chunk *due = &self->chunks[--self->chunk_count];
        int64_t times_us[MR_TIMES_IN_A_CHUNK];
        for (size_t i = 0, count = unpack(due, times_us); i < count; i++)
            push_entry(self, times_us[i] | due->is_stored);
        self->packed_bytes -= due->size;
        free(due->deltas);
    }
}

/* Takes the heap's least times. */
static chunk pack_chunk(mr_time_queue *self, mr_buf *deltas)
{
    int64_t last = pop_entry(self);
    chunk packed = { time_of(last), .is_stored = last & IS_STORED };
    deltas->size = 0;
    for (size_t count = 1; count < MR_TIMES_IN_A_CHUNK && self->count; count++) {
        int64_t next = pop_entry(self);
        mr_varint_append(deltas, (uint64_t)((time_of(next) - time_of(last)) / MR_US_PER_MS));
        packed.is_stored &= next & IS_STORED;
        last = next;
    }
    packed.size = (uint32_t)deltas->size;
    packed.deltas = mr_realloc(NULL, packed.size + 1);
    mr_copy(packed.deltas, deltas->data, packed.size);
    return packed;
}

static int latest_first(const void *a, const void *b)
{
    int64_t a_us = ((const chunk *)a)->first_us, b_us = ((const chunk *)b)->first_us;
    return (a_us < b_us) - (a_us > b_us);
}

static void pack_heap(mr_time_queue *self)
{
    size_t most = self->chunk_count + self->count / MR_TIMES_IN_A_CHUNK + 1;
    self->chunks = mr_realloc(self->chunks, most * sizeof *self->chunks);
    mr_buf deltas = { 0 };
    while (self->count) {
        self->chunks[self->chunk_count++] = pack_chunk(self, &deltas);
        self->packed_bytes += deltas.size;
    }
    mr_buf_free(&deltas);
    qsort(self->chunks, self->chunk_count, sizeof *self->chunks, latest_first);
    self->added = 0;
    unpack_due_chunks(self);
}

void mr_time_queue_push(mr_time_queue *self, int64_t time_us, bool is_stored)
{
    push_entry(self, time_us | is_stored);
    if (++self->added >= ADDED_MAX && self->count >= ADDED_MAX)
        pack_heap(self);
}

int64_t mr_time_queue_first(const mr_time_queue *self)
{
    return self->count ? time_of(self->heap[0]) : INT64_MAX;
}

void mr_time_queue_pop(mr_time_queue *self)
{
    pop_entry(self);
    unpack_due_chunks(self);
}

/* The cursor runs over the heap, and then over the chunks. */
size_t mr_time_queue_take_unstored(mr_time_queue *self, size_t *cursor, int64_t *times_us)
{
    size_t count = 0;
    for (; *cursor < self->count && count < MR_TIMES_IN_A_CHUNK; ++*cursor) {
        if (!(self->heap[*cursor] & IS_STORED))
            times_us[count++] = self->heap[*cursor];
        self->heap[*cursor] |= IS_STORED;
    }
    for (; !count && *cursor < self->count + self->chunk_count; ++*cursor) {
        chunk *next = &self->chunks[*cursor - self->count];
        count = next->is_stored ? 0 : unpack(next, times_us);
        next->is_stored = true;
    }
    return count;
}

void mr_time_queue_free(mr_time_queue *self)
{
    for (size_t i = 0; i < self->chunk_count; i++)
        free(self->chunks[i].deltas);
    free(self->chunks);
    free(self->heap);
}
