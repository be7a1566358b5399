/* Runs one copy of an operator whose results are reused (sql/reuse.h), between two operators of its own:
 *
 *   ─► gate ─► the operator ─► collector ─►
 *       └──── a saved or collected result ──┘
 *
 * All copies of a streaming operator meet a row on the same worker, and at most one epoch apart. What is older was not
 * sent to every copy, as when one of them skips an update of an aggregate, and is dropped. */
#include <stdlib.h>

#include "expr/encode.h"
#include "rt/stage.h"
#include "sql/reuse.h"

/* What one worker knows of one operator, with its results if it is streaming. The gate that made it frees it. */
typedef struct mr_worker_reuse {
    struct mr_worker_reuse *next;
    const mr_reuse *reuse;
    const mr_stage *last_stage; /* The last stage that made a gate for the operator. */
    mr_saved_results older, newer;
    uint64_t epoch; /* Of `newer`. */
} worker_reuse;

typedef struct {
    mr_op op;
    worker_reuse *on_worker;
    bool owns_it;
    bool asks_ahead; /* No earlier copy in its stage makes the same calls to another process. */
} gate;

static void collect(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    if (ctx->is_rehearsal) {
        op->next->on_row(op->next, row, ctx);
        return;
    }
    mr_buf *collected = &mr_chain_fiber_of(ctx)->collected;
    mr_buf_byte(collected, 0); /* A row of no columns must take room too. */
    mr_pack_row(collected, op->node->schema, op->node->live, row);
}

static bool take(gate *self, mr_bytes row, mr_ctx *ctx, mr_buf *out)
{
    mr_reuse *reuse = self->op.node->reuse;
    uint32_t copy = self->op.node->reuse_copy;
    worker_reuse *own = self->on_worker;
    if (!self->op.node->streaming)
        return mr_saved_results_take(&reuse->of_static_rows, reuse, copy, row, ctx->is_rehearsal, out);
    uint64_t epoch = mr_chain_fiber_of(ctx)->stage->epoch;
    if (epoch > own->epoch) {
        mr_saved_results_clear(&own->older);
        own->older = own->newer;
        own->newer = (mr_saved_results){ 0 };
        own->epoch = epoch;
    }
    return mr_saved_results_take(&own->older, reuse, copy, row, ctx->is_rehearsal, out) ||
           mr_saved_results_take(&own->newer, reuse, copy, row, ctx->is_rehearsal, out);
}

/* Takes a saved result. If there is none, saves `computed` unless that is NULL, and returns false. */
static bool take_or_save(gate *self, mr_bytes row, const mr_buf *computed, mr_ctx *ctx, mr_buf *out)
{
    const mr_node *node = self->op.node;
    mr_saved_results *saved = node->streaming ? &self->on_worker->newer : &node->reuse->of_static_rows;
    if (!node->streaming)
        pthread_mutex_lock(&node->reuse->lock);
    bool found = take(self, row, ctx, out);
    if (!found && computed)
        mr_saved_results_add(saved, node->reuse, node->reuse_copy, row, mr_buf_bytes(computed));
    int64_t bytes = saved->bytes, limit = mr_chain_fiber_of(ctx)->stage->worker->job->config.settings->table_memory;
    if (!node->streaming)
        pthread_mutex_unlock(&node->reuse->lock);
    if (bytes > limit) {
        mr_error_set(&ctx->error, MR_FAULT_EXTERNAL, node->where,
                     "cannot hold the rows of WITH query \"%s\" in memory between its uses", node->reuse->name);
        mr_error_hint(&ctx->error, "Raise the limit, as in SET table.memory = '4GB'.");
        mr_abort(ctx);
    }
    return found;
}

static void emit_result(mr_op *collector, mr_bytes result, mr_ctx *ctx)
{
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    while (result.size) {
        result = (mr_bytes){ result.data + 1, result.size - 1 };
        collector->next->on_row(collector->next, mr_unpack_row(&result, collector->node->schema, &ctx->arena), ctx);
        mr_arena_rewind(&ctx->arena, mark);
        if (result.size)
            mr_pause(ctx);
    }
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    gate *self = (gate *)op;
    mr_op *inner = op->next;
    const mr_node *input = op->node->inputs[0];
    mr_buf packed = { .arena = &ctx->arena }, result = { .arena = &ctx->arena };
    mr_pack_row(&packed, input->schema, input->live, row);
    if (!take_or_save(self, mr_buf_bytes(&packed), NULL, ctx, &result)) {
        if (ctx->is_rehearsal) {
            if (self->asks_ahead || !inner->asking_round)
                inner->on_row(inner, row, ctx);
            return;
        }
        /* The call may yield. If another copy saves a result for this row meanwhile, that result is used. */
        mr_buf *collected = &mr_chain_fiber_of(ctx)->collected;
        collected->size = 0;
        inner->on_row(inner, row, ctx);
        if (!take_or_save(self, mr_buf_bytes(&packed), collected, ctx, &result))
            mr_buf_append(&result, collected->data, collected->size);
    }
    if (!ctx->is_rehearsal || inner->asking_round != mr_chain_fiber_of(ctx)->round) /* A round ends at its own call. */
        emit_result(inner->next, mr_buf_bytes(&result), ctx);
}

static void destroy(mr_op *op)
{
    gate *self = (gate *)op;
    if (!self->owns_it)
        return;
    mr_saved_results_clear(&self->on_worker->older);
    mr_saved_results_clear(&self->on_worker->newer);
    free(self->on_worker);
}

mr_op **mr_reuse_op_link(mr_stage *stage, mr_op *inner, mr_op **link)
{
    static const mr_op_class gate_class = { .on_row = on_row, .destroy = destroy };
    const mr_node *node = inner->node;
    gate *self = MR_NEW(gate);
    *self = (gate){ .op = { .on_row = on_row, .class = &gate_class, .node = node, .next = inner } };
    worker_reuse **at = &stage->worker->reuses;
    while (*at && (*at)->reuse != node->reuse)
        at = &(*at)->next;
    self->owns_it = !*at;
    if (self->owns_it) {
        *at = MR_NEW(worker_reuse);
        (*at)->reuse = node->reuse;
    }
    self->on_worker = *at;
    self->asks_ahead = (*at)->last_stage != stage;
    (*at)->last_stage = stage;
    inner->next = MR_NEW(mr_op);
    *inner->next = (mr_op){ .on_row = collect, .node = node };
    *link = &self->op;
    return &inner->next->next;
}
