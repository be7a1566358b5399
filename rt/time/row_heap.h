/* rt/time/row_heap.h: the rows that rt/time/reorder.h holds in memory, as a min-heap of sorted runs.
 * A partition's rows come in order, so most rows extend a run, and only each run's first row is in the heap.
 * Zeroed, it is empty. */
#pragma once

#include "base/slabs.h"
#include "rt/exchange/exchange.h"

enum { MR_OPEN_RUNS = 64, MR_ROW_HEAP_BYTES_MAX = 16 << 20 };

/* Rows sort by these three, in this order. `hash` is their key's if the heap sorts by key, and otherwise 0. */
typedef struct {
    int64_t order_us, hash, arrival;
} mr_sort_position;

typedef struct mr_held_row mr_held_row;
struct mr_held_row {
    mr_sort_position at;
    mr_held_row *next; /* The next row of its run. */
    uint32_t size;
    uint8_t open_run; /* Its run's index in `run_ends`. */
    bool is_prefetched;
    mr_envelope envelope; /* The key and the columns follow. */
};

typedef struct {
    mr_sort_position at;
    mr_held_row *row;
} mr_row_heap_entry;

typedef struct {
    mr_row_heap_entry *entries;
    size_t count, capacity;
    mr_held_row *run_ends[MR_OPEN_RUNS]; /* By a hash of the partition: the last row of an open run, or NULL. */
    mr_slabs rows;
    bool sorts_by_key; /* Rows of one time are grouped by key. OVER must see a key's peers together. */
} mr_row_heap;

static inline bool mr_sorts_before(const mr_sort_position *a, const mr_sort_position *b)
{
    if (a->order_us != b->order_us)
        return a->order_us < b->order_us;
    return a->hash != b->hash ? a->hash < b->hash : a->arrival < b->arrival;
}

static inline mr_bytes mr_held_row_key(const mr_held_row *row)
{
    return (mr_bytes){ (const char *)(&row->envelope + 1), row->envelope.key_size };
}

/* Copies the message. */
void mr_row_heap_push(mr_row_heap *self, const mr_envelope *envelope, size_t size, int64_t order_us, int64_t arrival);
mr_held_row *mr_row_heap_take_first(mr_row_heap *self); /* The caller releases the row. */

static inline void mr_row_heap_release(mr_row_heap *self, mr_held_row *row)
{
    mr_slabs_release(&self->rows, row);
}

/* Prefetches the first rows of the run that starts at `row`, and their keys' state. */
void mr_held_rows_prefetch(mr_held_row *row, const mr_state *state);

void mr_row_heap_free(mr_row_heap *self);
