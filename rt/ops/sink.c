/* The end of a chain: hands rows to the worker's writer for the query, and waits while that is full. */
#include "connectors/upserts.h"
#include "rt/metrics/sampler.h"
#include "rt/row_ids.h"
#include "rt/stage.h"

typedef struct {
    mr_op op;
    mr_worker_output *output;
    uint64_t query_id; /* It includes the stage's number, since a UNION may bring one record here by two ways. */
} sink_op;

static void sink_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_worker_output *output = ((sink_op *)op)->output;
    mr_writer *writer = output->writer;
    mr_chain_fiber *task = mr_chain_fiber_of(ctx);
    writer->epoch = task->stage->epoch + 1;
    for (;;) {
        switch (writer->write(writer, row, &ctx->origin, &ctx->arena, &ctx->error)) {
        case MR_WRITE_OK:
            if (output->sampler)
                mr_sampler_count(output->sampler, writer, &ctx->origin);
            return;
        case MR_WRITE_FULL:
            output->waits++;
            task->stage->worker->waiting = true;
            mr_chain_fiber_yield(task);
            break;
        case MR_WRITE_BAD:
            mr_reject(op, op->node->inputs[0]->schema, row, ctx);
            return;
        case MR_WRITE_FAILED:
            mr_abort(ctx);
        }
    }
}

static void identify_then_write(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    uint64_t own_id = ctx->origin.id;
    ctx->origin.id = mr_id_combine(((sink_op *)op)->query_id, mr_row_id(op, ctx));
    sink_on_row(op, row, ctx);
    ctx->origin.id = own_id;
}

static void write_upsert(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    row = mr_upsert_row(op->node->sink, row, ctx->is_delete, &ctx->arena);
    (mr_needs_row_ids(op->node) ? identify_then_write : sink_on_row)(op, row, ctx);
}

mr_op *mr_sink_op_create(mr_stage *stage, const mr_node *sink)
{
    uint32_t query = 0;
    while (stage->worker->job->topology.graph->queries[query]->root != sink)
        query++;
    sink_op *self = MR_NEW(sink_op);
    *self = (sink_op){ { .on_row = sink_on_row, .node = sink }, &stage->worker->outputs[query] };
    if (mr_needs_row_ids(sink)) {
        self->op.on_row = identify_then_write;
        self->query_id = mr_id_combine(mr_query_id(sink->query), stage->plan->index);
    }
    if (sink->sink->mode == MR_MODE_UPSERT)
        self->op.on_row = write_upsert;
    MR_ARENA_PUSH(&stage->arena, stage->writers, stage->writer_count, self->output->writer);
    return &self->op;
}
