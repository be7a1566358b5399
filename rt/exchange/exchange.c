/* The operator that ends a chain at an edge: it computes each row's key, and sends the row to the key's owner. */
#include "rt/exchange/exchange.h"

typedef struct {
    mr_op op;
    mr_edge_output *output;
    mr_route (*route)(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key);
    const mr_node *input;
    uint32_t port, worker_count;
} exchange_op;

static void exchange_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    exchange_op *self = (exchange_op *)op;
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    mr_buf *message = mr_output_begin_row(fiber);
    mr_route route = self->route ? self->route(op->node, self->port, row, ctx, message) : MR_ROUTE_SEND;
    if (MR_UNLIKELY(route != MR_ROUTE_SEND)) {
        if (route == MR_ROUTE_FAILED)
            mr_reject(op, self->input->schema, row, ctx);
        return;
    }
    size_t key_size = message->size - MR_MESSAGE_GAP_BYTES;
    mr_pack_row(message, self->input->schema, self->input->live, row);
    /* Hashing would stall on a key that has only just been written. */
    mr_key key = mr_key_of((mr_bytes){ message->data + MR_MESSAGE_GAP_BYTES, key_size });
    mr_output_send_row(fiber, self->output, mr_key_group_owner(mr_key_group(key.hash), self->worker_count), self->port,
                       key.bytes.size, key.hash);
}

mr_op *mr_exchange_op_create(mr_stage *stage, const mr_node *keyed, const mr_node *input, const mr_op_class *class)
{
    const mr_topology *topology = &stage->worker->job->topology;
    exchange_op *self = MR_NEW(exchange_op);
    *self = (exchange_op){ .op = { .on_row = exchange_on_row, .node = keyed },
                           .output = mr_output_to(stage, &topology->stages[mr_topology_stage_of(topology, keyed)]),
                           .route = class->route,
                           .input = input,
                           .worker_count = stage->worker->job->config.worker_count };
    while (keyed->inputs[self->port] != input)
        self->port++;
    return &self->op;
}

bool mr_emit_to_exchange(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_chain_fiber *fiber = mr_chain_fiber_of(ctx);
    fiber->message.size = 0;
    mr_emit(op, row, ctx);
    return fiber->message.size > 0;
}
