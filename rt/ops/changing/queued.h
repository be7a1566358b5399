/* rt/ops/changing/queued.h: a CHANGES that gives each change at once must still not show a part of an update that is
 * then rolled back (rt/changes/rollback.h). So such a part, and whatever follows it, is queued until the end of a whole
 * step. If a record was blamed meanwhile, each key that had a part or a restored row gives only its outcome. Every
 * other change is given, in order. */
#pragma once

#include "rt/changes/rollback.h"
#include "rt/ops/changing/touched.h"

typedef struct {
    mr_op *op;
    const mr_job *job; /* NULL if nothing is ever queued. */
    bool awaits_parts;
    uint64_t blames; /* How many blames had been answered when the last step ended. */
    mr_touched keys; /* The queue is allocated in this set's arena. */
    struct mr_queued_change *first, **end;
} mr_queued_changes;

typedef void mr_give_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx);

void mr_queued_changes_init(mr_queued_changes *self, mr_op *op); /* In `start`. */
void mr_queued_changes_add(mr_queued_changes *self, const mr_value *before, const mr_value *after, mr_ctx *ctx);
void mr_queued_changes_emit(mr_queued_changes *self, mr_give_change *give, mr_ctx *ctx);
void mr_queued_changes_free(mr_queued_changes *self);

/* Returns false if the change need not wait. */
static inline bool mr_queue_change(mr_queued_changes *self, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    bool waits = self->job && (self->first || (self->awaits_parts && ctx->origin.is_part) ||
                               mr_blames_made(self->job) != self->blames);
    if (waits)
        mr_queued_changes_add(self, before, after, ctx);
    return waits;
}
