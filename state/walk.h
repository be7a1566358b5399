/* state/walk.h: every stored entry of one piece of state, for a store that has started and has no shards. */
#pragma once

#include "state/store.h"

typedef struct {
    bool is_timer;
    int64_t time_us;
    mr_space space;
    mr_bytes key, subkey, value;
} mr_stored_entry;

/* Space by space and then by key, with the timers last. `visit` may end the walk by giving false. Blocks. */
MR_MUST_USE bool mr_store_walk(mr_store *store, uint32_t index,
                               bool (*visit)(void *context, const mr_stored_entry *entry), void *context,
                               mr_error *err);
