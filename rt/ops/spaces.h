/* rt/ops/spaces.h: the spaces into which the built-in operators divide a key's state (state/state.h). Each operator has
 * state of its own, so any operator may use any of them but the last. */
#pragma once

#include "rt/op.h"

/* Stored format. */
enum {
    MR_SPACE_HEADS, /* What a key holds once, or once for each window. */
    MR_SPACE_SEEN,  /* DISTINCT values that are never listed or forgotten. */
    MR_SPACE_RANKS,
    MR_SPACE_BUNDLES,                    /* And the next: rt/ops/bundle.h. */
    MR_SPACE_TTL = MR_SPACE_ORDERED - 2, /* Of any operator: rt/ttl.h. */
    MR_SPACE_GROUPS = MR_SPACE_ORDERED,
    MR_SPACE_ELEMENTS,
    MR_SPACE_TIMELINE,
    MR_SPACE_WAITING,
    MR_SPACE_EMITTED,
    MR_SPACE_HELD = MR_SPACES - 1, /* Of any operator: rt/time/reorder.h. */
};
