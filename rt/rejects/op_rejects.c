/* mr_reject, which an operator calls for a row that it has failed on. The rejection is deferred if the row may yet be
 * retracted. Otherwise it is reported, and an update that it leaves half applied is rolled back. */
#include "rt/changes/change.h"
#include "rt/changes/rollback.h"
#include "rt/rejects/bad_rows.h"
#include "rt/rejects/deferred_rejects.h"

/* The record to take back, or NULL. An aggregate that reports its own result has taken the change, and is whole unless
 * that was a part of an update. */
static const mr_origin *culprit_of(const mr_stage *stage, const mr_op *op, const mr_type *schema, const mr_ctx *ctx)
{
    if (ctx->change)
        return mr_node_is_table(stage->plan->heads[0]) ? &ctx->origin : ctx->change->culprit;
    bool is_changing = op->state && op->node->emit == MR_EMIT_CHANGES;
    return is_changing && (schema != op->node->schema || ctx->origin.is_part) ? &ctx->origin : NULL;
}

void mr_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx)
{
    mr_stage *stage = mr_chain_fiber_of(ctx)->stage;
    if (ctx->change) {
        ctx->change->has_failed = true;
        if (ctx->change->is_retracting || mr_defer_reject(op, schema, row, ctx))
            return;
    }
    const mr_origin *culprit = culprit_of(stage, op, schema, ctx);
    if (op->node->kind == MR_NODE_SINK)
        mr_blame_for_sink(stage->worker, op->node->query, &ctx->origin, &ctx->error);
    else if (culprit)
        mr_blame(stage, culprit, &ctx->error);
    mr_report_reject(op, schema, row, ctx);
}
