/* rt/ops/changing/touched.h: keys in the order in which they were first touched, each with the row that it had then.
 * Zeroed, it is empty. It copies what it is given. */
#pragma once

#include "expr/encode.h"
#include "rt/op.h"

typedef struct mr_touched_key {
    struct mr_touched_key *next;
    mr_key key;
    mr_bytes given; /* Packed. The data is NULL for none. */
    /* The rest starts empty, and is the caller's. */
    mr_buf row;
    bool has_row;
    mr_origin origin;
    uint64_t changes;
} mr_touched_key;

typedef struct {
    mr_arena arena;
    mr_touched_key *first, *last, **slots;
    size_t count, slot_count;
} mr_touched;

mr_touched_key *mr_touched_add(mr_touched *keys, mr_key key, mr_bytes given); /* Or finds it, and ignores `given`. */
mr_touched_key *mr_touched_find(const mr_touched *keys, mr_key key);          /* Or NULL. */
void mr_touched_clear(mr_touched *keys);
void mr_touched_free(mr_touched *keys);

/* For `on_step_end`: visits each key, with the context set to that key and its origin, and then clears the set. */
void mr_touched_drain(mr_touched *keys, void (*visit)(mr_op *op, const mr_touched_key *key, mr_ctx *ctx), mr_op *op,
                      mr_ctx *ctx);
