/* rt/time/stored_rows.h: the rows that rt/time/reorder.h holds in its operator's state. They move there from the heap
 * at a barrier, or when the heap is large, as sorted chunks under one key for each key group. A chunk returns to the
 * heap when its first row is due. Stored format, in MR_SPACE_HELD:
 *
 *     the sort position of the chunk's first row  ─►  a text of the columns │ items of rt/exchange/shuffle_items.h
 *
 * An item's ordinal is its row's `arrival`. A call that takes a context may yield, and uses its arena and state key. */
#pragma once

#include "rt/exchange/known_origins.h"
#include "rt/time/row_heap.h"

typedef struct {
    mr_sort_position first; /* Of the group's first stored row. */
    /* The chunk that is being written: */
    mr_buf chunk;
    mr_sort_position chunk_first;
    const mr_partition *partition;
} mr_stored_group;

typedef struct {
    mr_op *op;
    mr_row_heap *heap;
    const char *columns;
    mr_stored_group groups[MR_KEY_GROUPS];
    const mr_stored_group *first_group;
    size_t loaded_chunks; /* Since the heap was last stored. */
    mr_origins origins;
    mr_buf message;
} mr_stored_rows;

void mr_stored_rows_init(mr_stored_rows *self, mr_op *op, mr_row_heap *heap, mr_arena *arena); /* Of a zeroed one. */
void mr_stored_rows_free(mr_stored_rows *self);

void mr_stored_rows_restore(mr_stored_rows *self, mr_ctx *ctx);   /* Finds the rows that the checkpoint has. */
void mr_stored_rows_take_heap(mr_stored_rows *self, mr_ctx *ctx); /* Leaves the heap empty. */
/* Afterwards the first of all the held rows is in the heap, if its order is before `progress_us`. */
void mr_stored_rows_load_due(mr_stored_rows *self, int64_t progress_us, mr_ctx *ctx);

static inline int64_t mr_stored_rows_first_order_us(const mr_stored_rows *self) /* MR_TIME_END if there are none. */
{
    return self->first_group->first.order_us;
}

mr_key mr_key_of_held_rows(size_t group); /* A key of that key group, under which its rows can be listed. */
