/* rt/tables/held_rows.h: rows in memory, each under a key in up to a few hash indexes. Equal keys keep their order.
 *
 *     slots ─► group "NL" ─► row ─► row          An update takes its row's place in each list whose key it keeps,
 *           ─► group "US" ─► row                 so a reader sees the old row or the new: never both, never neither.
 *
 * Threads: one writer. Readers need no lock, and may keep a row for as long as they stay inside the grace. */
#pragma once

#include "rt/tables/grace.h"

typedef struct mr_held_rows mr_held_rows;
typedef struct mr_held_row mr_held_row;

typedef struct {
    mr_held_row *_Atomic next;
    mr_held_row *previous; /* These two are the writer's. The first row's `previous` is the last. */
    struct mr_held_group *group;
} mr_held_link;

struct mr_held_row {
    uint32_t size, index_count;
    mr_held_link links[]; /* Then `size` bytes. */
};

mr_held_rows *mr_held_rows_create(uint32_t index_count, mr_grace *grace);
void mr_held_rows_destroy(mr_held_rows *rows); /* No reader may still see it. */

mr_held_row *mr_held_rows_find(const mr_held_rows *rows, uint32_t index, mr_bytes key); /* The first, or NULL. */

static inline mr_held_row *mr_held_row_next(const mr_held_row *row, uint32_t index)
{
    return atomic_load(&row->links[index].next);
}

static inline mr_bytes mr_held_row_bytes(const mr_held_row *row)
{
    return (mr_bytes){ (const char *)(row->links + row->index_count), row->size };
}

/* There is a key for each index; one whose data is NULL leaves the row out of it. `replaced` may be NULL. */
void mr_held_rows_put(mr_held_rows *rows, const mr_bytes *keys, mr_bytes bytes, mr_held_row *replaced);
void mr_held_rows_remove(mr_held_rows *rows, mr_held_row *row);

void mr_held_rows_collect(mr_held_rows *rows);         /* Frees what was removed, as far as readers allow. */
int64_t mr_held_rows_memory(const mr_held_rows *rows); /* In bytes, apart from what was removed. For any thread. */
