/* sql/reuse.h: lets the copies of one operator of a WITH query compute each row once.
 *
 * The copies meet the same input rows, in any order. The first to meet a row saves what it emitted, and the others emit
 * that. Equal rows are told apart by counting: a copy's third such row gets the third result that was saved. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

/* Results that some copy has yet to take. Zeroed, it is empty. It does no locking. */
typedef struct {
    void *tree;
    int64_t bytes;
} mr_saved_results;

typedef struct mr_reuse mr_reuse;
struct mr_reuse {
    mr_reuse *joined_to; /* Until planning ends: the mr_reuse that this one was merged into, or NULL. */
    const char *name;    /* Of the WITH query. */
    uint32_t copy_count;
    /* The copies of a static operator run in different jobs, so the plan holds their results. */
    pthread_mutex_t lock;
    mr_saved_results of_static_rows;
};

/* For the analyzer: makes *a and *b, either of which may be NULL, lead to the same mr_reuse. */
void mr_reuse_join(mr_arena *plan_arena, const char *name, mr_reuse **a, mr_reuse **b);

/* For the planner: settles *reuse, counts one more copy, and returns that copy's number. */
uint32_t mr_reuse_add_copy(mr_reuse **reuse);

/* Copies the next result that `copy` has not taken for this row. Unless `peek`, the result is then taken. */
bool mr_saved_results_take(mr_saved_results *saved, const mr_reuse *reuse, uint32_t copy, mr_bytes row, bool peek,
                           mr_buf *out);

/* Saves a result for the other copies. `copy` must have none left to take for this row. */
void mr_saved_results_add(mr_saved_results *saved, const mr_reuse *reuse, uint32_t copy, mr_bytes row, mr_bytes result);

void mr_saved_results_clear(mr_saved_results *saved);
