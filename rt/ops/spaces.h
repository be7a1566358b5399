/* rt/ops/spaces.h: the spaces into which the built-in operators divide a key's state (state/state.h). Each operator has
 * state of its own, so any operator may use any of them but the last. */
#pragma once

#include "rt/op.h"

/* Stored format. */
enum {
    MR_SPACE_HEADS, /* A key's main entry, or one for each of its windows. */
    MR_SPACE_SEEN,  /* DISTINCT values that are never listed or forgotten. */
    MR_SPACE_RANKS,
    MR_SPACE_BUNDLES,                    /* This space and the next: rt/ops/bundle.h. */
    MR_SPACE_TTL = MR_SPACE_ORDERED - 2, /* In any operator, for rt/ttl.h. */
    MR_SPACE_GROUPS = MR_SPACE_ORDERED,
    MR_SPACE_ELEMENTS,
    MR_SPACE_TIMELINE,
    MR_SPACE_WAITING,
    MR_SPACE_EMITTED,
    MR_SPACE_HELD = MR_SPACES - 1, /* In any operator, for rt/time/stored_rows.h. */
};

/* Where an operator starts to number the rows that it stores. It is the wall clock in nanoseconds. Rows come more
 * slowly than that, so the number is past any that an earlier run has used. */
static inline int64_t mr_first_row_sequence(void)
{
    return mr_wall_clock_us() * 1000;
}
