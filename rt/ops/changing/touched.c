#include "rt/ops/changing/touched.h"

enum { FIRST_SLOTS = 16 };

static mr_touched_key **slot_of(const mr_touched *keys, mr_key key)
{
    for (uint64_t at = key.hash;; at++) {
        mr_touched_key **slot = &keys->slots[at & (keys->slot_count - 1)];
        if (!*slot || ((*slot)->key.hash == key.hash && mr_bytes_equal((*slot)->key.bytes, key.bytes)))
            return slot;
    }
}

static mr_bytes keep(mr_touched *keys, mr_bytes bytes)
{
    return (mr_bytes){ bytes.data ? mr_arena_copy(&keys->arena, bytes.data, bytes.size) : NULL, bytes.size };
}

mr_touched_key *mr_touched_add(mr_touched *keys, mr_key key, mr_bytes given)
{
    if (2 * keys->count >= keys->slot_count) {
        keys->slot_count = MR_MAX(FIRST_SLOTS, 4 * keys->slot_count);
        keys->slots = MR_ARENA_ARRAY(&keys->arena, mr_touched_key *, keys->slot_count);
        for (mr_touched_key *entry = keys->first; entry; entry = entry->next)
            *slot_of(keys, entry->key) = entry;
    }
    mr_touched_key **slot = slot_of(keys, key);
    if (!*slot) {
        *slot = mr_arena_alloc(&keys->arena, sizeof **slot);
        **slot = (mr_touched_key){ .key = { keep(keys, key.bytes), key.hash },
                                   .given = keep(keys, given),
                                   .row.arena = &keys->arena };
        *(keys->last ? &keys->last->next : &keys->first) = *slot;
        keys->last = *slot;
        keys->count++;
    }
    return *slot;
}

mr_touched_key *mr_touched_find(const mr_touched *keys, mr_key key)
{
    return keys->count ? *slot_of(keys, key) : NULL;
}

void mr_touched_clear(mr_touched *keys)
{
    mr_arena_reset(&keys->arena);
    *keys = (mr_touched){ keys->arena };
}

void mr_touched_free(mr_touched *keys)
{
    mr_arena_free(&keys->arena);
    *keys = (mr_touched){ 0 };
}

void mr_touched_drain(mr_touched *keys, void (*visit)(mr_op *op, const mr_touched_key *key, mr_ctx *ctx), mr_op *op,
                      mr_ctx *ctx)
{
    mr_key own = ctx->state.key;
    mr_laps laps = mr_laps_begin(ctx);
    for (const mr_touched_key *at = keys->first; at; at = at->next, mr_laps_next(&laps, NULL, 0)) {
        ctx->state.key = at->key;
        ctx->origin = at->origin;
        visit(op, at, ctx);
    }
    ctx->state.key = own;
    mr_touched_clear(keys);
}
