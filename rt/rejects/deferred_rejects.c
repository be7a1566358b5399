#include "rt/rejects/deferred_rejects.h"

#include "rt/changes/change.h"
#include "rt/changes/rollback.h"
#include "rt/keyed/stage.h"
#include "rt/rejects/bad_rows.h"

enum { DEFERRED_MAX = 1024 }; /* Each change looks through them all. */

typedef struct {
    uint64_t key_hash, emitted_hash;
    bool is_retracted;
    mr_origin culprit; /* Of the record that first made the row fail; zeroed if that was in an earlier step. */
    mr_origin origin;
    mr_origin newest; /* Any record up to this one may have been half applied. */
    mr_op *op;
    const mr_type *schema;
    mr_buf row;
    mr_error error;
} deferred;

static deferred *entries_of(const mr_deferred_rejects *self, size_t *count)
{
    *count = self->entries.size / sizeof(deferred);
    return (deferred *)self->entries.data;
}

static uint64_t hash_of(const mr_op *emitter, const mr_value *row, mr_ctx *ctx)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_buf_reserve(&packed, 0);
    mr_pack_row(&packed, emitter->node->schema, emitter->node->live, row);
    return mr_key_of(mr_buf_bytes(&packed)).hash;
}

bool mr_defer_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx)
{
    mr_keyed_stage *stage = mr_keyed_stage_of(mr_keyed_fiber_of(ctx));
    mr_buf *entries = &stage->step.deferred_rejects.entries;
    if (mr_node_is_table(stage->node) || entries->size >= DEFERRED_MAX * sizeof(deferred))
        return false;
    deferred entry = { .key_hash = ctx->state.key.hash,
                       .emitted_hash = hash_of(stage->op, ctx->change->row, ctx),
                       .culprit = ctx->change->culprit ? *ctx->change->culprit : (mr_origin){ 0 },
                       .origin = ctx->origin,
                       .newest = stage->step.deferred_rejects.newest,
                       .op = op,
                       .schema = schema,
                       .error = ctx->error };
    mr_buf_reserve(&entry.row, 0);
    mr_pack_row(&entry.row, schema, NULL, row);
    mr_buf_append(entries, &entry, sizeof entry);
    mr_keyed_open_step(stage);
    return true;
}

/* A row that only records after `newest` have taken back did hold for a time, so its rejection stands. */
const mr_origin *mr_deferred_rejects_review(mr_deferred_rejects *self, const mr_op *emitter, const mr_value *before,
                                            mr_ctx *ctx)
{
    size_t count, kept = 0;
    deferred *entries = entries_of(self, &count);
    const mr_origin *culprit = NULL;
    uint64_t retracted_hash = before ? hash_of(emitter, before, ctx) : 0;
    for (size_t i = 0; i < count; i++) {
        deferred *entry = &entries[i];
        bool is_of_key = entry->key_hash == ctx->state.key.hash;
        if (is_of_key && before && !entry->is_retracted && entry->emitted_hash == retracted_hash) {
            entry->is_retracted = true;
            culprit = mr_arena_copy(&ctx->arena, &entry->culprit, sizeof *culprit);
        }
        if (is_of_key && entry->is_retracted && !mr_origin_is_later(&ctx->origin, &entry->newest))
            mr_buf_free(&entry->row);
        else if (kept++ != i)
            entries[kept - 1] = *entry;
    }
    self->entries.size = kept * sizeof *entries;
    return culprit;
}

/* A partial job does not know what is on its way from the others. But the two halves of an update cannot meet in
 * the first operator after their table, so there a failure is no passing one. */
static bool is_certain(const mr_stage *stage, const deferred *entry)
{
    const mr_job *job = stage->worker->job;
    for (uint32_t i = 0; job->config.is_partial && i < stage->plan->index; i++) {
        const mr_stage_plan *earlier = &job->topology.stages[i];
        if (stage->plan->upstream[i] && earlier->kind == MR_STAGE_KEYED && !mr_node_is_table(earlier->heads[0]))
            return false;
    }
    return !job->config.is_partial || !entry->is_retracted;
}

void mr_deferred_rejects_report(mr_deferred_rejects *self, mr_ctx *ctx)
{
    size_t count;
    const deferred *entries = entries_of(self, &count);
    mr_origin origin = ctx->origin;
    mr_stage *stage = mr_chain_fiber_of(ctx)->stage;
    for (size_t i = 0; i < count; i++) {
        mr_bytes row = mr_buf_bytes(&entries[i].row);
        ctx->origin = entries[i].origin;
        ctx->error = entries[i].error;
        if (is_certain(stage, &entries[i]))
            mr_blame(stage, &entries[i].culprit, &ctx->error);
        mr_report_reject(entries[i].op, entries[i].schema, mr_unpack_row(&row, entries[i].schema, &ctx->arena), ctx);
    }
    ctx->origin = origin;
    mr_deferred_rejects_free(self);
}

void mr_deferred_rejects_free(mr_deferred_rejects *self)
{
    size_t count;
    deferred *entries = entries_of(self, &count);
    for (size_t i = 0; i < count; i++)
        mr_buf_free(&entries[i].row);
    mr_buf_free(&self->entries);
    *self = (mr_deferred_rejects){ 0 };
}
