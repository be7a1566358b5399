#include "rt/time/row_heap.h"

#include <stdlib.h>

#include "base/prefetch.h"

enum { PREFETCH_BYTES = 2 << 10 };

void mr_row_heap_push(mr_row_heap *self, const mr_envelope *envelope, size_t size, int64_t order_us, int64_t arrival)
{
    mr_held_row *row = mr_slabs_alloc(&self->rows, offsetof(mr_held_row, envelope) + size);
    row->at = (mr_sort_position){ order_us, self->sorts_by_key ? (int64_t)envelope->hash : 0, arrival };
    row->next = NULL;
    row->size = (uint32_t)size;
    row->open_run =
        (uint8_t)(((uintptr_t)envelope->origin.partition * UINT64_C(0x9e3779b97f4a7c15) >> 32) % MR_OPEN_RUNS);
    row->is_prefetched = false;
    memcpy(&row->envelope, envelope, size);
    if (envelope->origin.order_us != order_us)
        row->envelope.origin.order_us = order_us;
    mr_held_row *end = self->run_ends[row->open_run];
    self->run_ends[row->open_run] = row;
    if (end && mr_sorts_before(&end->at, &row->at)) {
        end->next = row;
        return;
    }
    if (self->count == self->capacity) {
        self->capacity = MR_MAX(2 * self->capacity, 256);
        self->entries = mr_realloc(self->entries, self->capacity * sizeof *self->entries);
    }
    size_t index = self->count++;
    for (; index && mr_sorts_before(&row->at, &self->entries[(index - 1) / 2].at); index = (index - 1) / 2)
        self->entries[index] = self->entries[(index - 1) / 2];
    self->entries[index] = (mr_row_heap_entry){ row->at, row };
}

mr_held_row *mr_row_heap_take_first(mr_row_heap *self)
{
    mr_held_row *first = self->entries->row, *last = first->next ? first->next : self->entries[--self->count].row;
    if (self->run_ends[first->open_run] == first)
        self->run_ends[first->open_run] = NULL;
    size_t index = 0;
    for (size_t child; (child = 2 * index + 1) < self->count; index = child) {
        child += child + 1 < self->count && mr_sorts_before(&self->entries[child + 1].at, &self->entries[child].at);
        if (!mr_sorts_before(&self->entries[child].at, &last->at))
            break;
        self->entries[index] = self->entries[child];
    }
    self->entries[index].at = last->at;
    self->entries[index].row = last;
    return first;
}

void mr_held_rows_prefetch(mr_held_row *row, const mr_state *state)
{
    uint64_t hashes[MR_PREFETCH_KEYS];
    size_t count = 0;
    for (; row && count < MR_COUNT(hashes); row = row->next) {
        mr_prefetch((const void *)((uintptr_t)row + PREFETCH_BYTES));
        row->is_prefetched = true;
        hashes[count++] = row->envelope.hash;
    }
    mr_state_prefetch(state, hashes, count);
}

void mr_row_heap_free(mr_row_heap *self)
{
    for (size_t i = 0; i < self->count; i++) {
        for (mr_held_row *row = self->entries[i].row, *next; row; row = next) {
            next = row->next;
            mr_row_heap_release(self, row);
        }
    }
    mr_slabs_free(&self->rows);
    free(self->entries);
}
