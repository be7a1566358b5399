/* rt/rejects/deferred_rejects.h: a join, an aggregate or a ranking may emit a row that holds only until the rest of a
 * record's effects have reached it. An expression that fails on such a row is no fault of the record. So the stage
 * keeps the rejection, opens a step, and reports at its end only those that stand. Zeroed, it keeps nothing. */
#pragma once

#include "rt/op.h"

typedef struct {
    mr_buf entries;
    mr_origin newest; /* Of the changes that the stage has emitted. */
} mr_deferred_rejects;

/* For mr_reject, while ctx->change is set. Returns false if the rejection must be reported at once. */
bool mr_defer_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx);

const mr_origin *mr_deferred_rejects_review(mr_deferred_rejects *self, const mr_op *emitter, const mr_value *before,
                                            mr_ctx *ctx);

static inline bool mr_origin_is_later(const mr_origin *a, const mr_origin *b)
{
    return a->partition && a->partition == b->partition ? a->offset > b->offset : a->arrival_us > b->arrival_us;
}

/* The keyed operator `emitter` is emitting a change. `before` may be NULL. If it has failed in this step, this returns
 * the origin of the record that made it fail, in ctx->arena. */
static inline const mr_origin *mr_deferred_rejects_note_change(mr_deferred_rejects *self, const mr_op *emitter,
                                                               const mr_value *before, mr_ctx *ctx)
{
    if (mr_origin_is_later(&ctx->origin, &self->newest))
        self->newest = ctx->origin;
    return MR_UNLIKELY(self->entries.size) ? mr_deferred_rejects_review(self, emitter, before, ctx) : NULL;
}

void mr_deferred_rejects_report(mr_deferred_rejects *self, mr_ctx *ctx);
void mr_deferred_rejects_free(mr_deferred_rejects *self);
