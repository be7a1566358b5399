#include "rt/ops/changing/queued.h"

#include "rt/keyed/stage.h"

typedef struct mr_queued_change {
    struct mr_queued_change *next;
    mr_key key;
    mr_origin origin;
    mr_bytes before, after; /* Packed. The data is NULL for none. */
} change;

void mr_queued_changes_init(mr_queued_changes *self, mr_op *op)
{
    const mr_job *job = mr_worker_current()->job;
    *self =
        (mr_queued_changes){ op, job->rollbacks ? job : NULL, mr_parts_may_be_rolled_back(op), .end = &self->first };
}

static mr_bytes keep(mr_queued_changes *self, const mr_value *row, mr_ctx *ctx)
{
    if (!row)
        return (mr_bytes){ 0 };
    mr_buf packed = { .arena = &ctx->arena };
    mr_pack_row(&packed, self->op->node->inputs[0]->schema, NULL, row);
    return (mr_bytes){ mr_arena_copy(&self->keys.arena, mr_buf_string(&packed), packed.size + 1), packed.size };
}

void mr_queued_changes_add(mr_queued_changes *self, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    change *added = mr_arena_alloc(&self->keys.arena, sizeof *added);
    *added = (change){ NULL, ctx->state.key, ctx->origin, keep(self, before, ctx), keep(self, after, ctx) };
    added->key.bytes.data = mr_arena_copy(&self->keys.arena, added->key.bytes.data, added->key.bytes.size);
    *self->end = added;
    self->end = &added->next;
    mr_keyed_open_step(mr_keyed_stage_of(mr_keyed_fiber_of(ctx)));
}

/* Whether a rollback may concern the change: it is a part of an update, or it restores a row and so has no partition.
 * For an upsert sink this is always true, since the sink needs only each key's outcome. */
static bool may_be_of_rollback(const mr_queued_changes *self, const change *at)
{
    return at->origin.is_part || !at->origin.partition || self->op->node->changes == MR_UPSERTS;
}

/* Merges the changes of each key that a rollback may have touched into that key's first change. */
static void merge_by_key(mr_queued_changes *self)
{
    for (change *at = self->first; at; at = at->next) {
        mr_touched_key *key = mr_touched_add(&self->keys, at->key, (mr_bytes){ (char *)&at, sizeof(change *) });
        key->changes += may_be_of_rollback(self, at);
    }
    for (change **link = &self->first; *link;) {
        change *next = *link;
        const mr_touched_key *key = mr_touched_find(&self->keys, next->key);
        change *first = key->changes ? *(change *const *)key->given.data : next;
        first->after = next->after;
        first->origin = next->origin;
        if (first == next)
            link = &next->next;
        else
            *link = next->next;
    }
}

static const mr_value *unpack(const mr_queued_changes *self, mr_bytes packed, mr_ctx *ctx)
{
    return packed.data ? mr_unpack_row(&packed, self->op->node->inputs[0]->schema, &ctx->arena) : NULL;
}

void mr_queued_changes_emit(mr_queued_changes *self, mr_give_change *give, mr_ctx *ctx)
{
    if (!self->first)
        return;
    if (self->blames != mr_blames_made(self->job))
        merge_by_key(self);
    self->blames = mr_blames_answered(self->job);
    mr_laps laps = mr_laps_begin(ctx);
    for (const change *at = self->first; at; at = at->next, mr_laps_next(&laps, NULL, 0)) {
        if (!at->before.data == !at->after.data && mr_bytes_equal(at->before, at->after))
            continue;
        ctx->state.key = at->key;
        ctx->origin = at->origin;
        ctx->eval.now_us = at->origin.arrival_us;
        give(self->op, unpack(self, at->before, ctx), unpack(self, at->after, ctx), ctx);
        mr_outputs_end_step(mr_chain_fiber_of(ctx));
    }
    mr_touched_clear(&self->keys);
    self->first = NULL;
    self->end = &self->first;
}

void mr_queued_changes_free(mr_queued_changes *self)
{
    mr_touched_free(&self->keys);
}
