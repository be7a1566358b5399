#include "rt/ops/changing/top_rows.h"

#include "rt/changes/change.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ttl.h"

static bool append_sort_keys(const mr_node *node, mr_buf *out, mr_ctx *ctx)
{
    for (const mr_sort_key *key = node->top_n.order; key != node->top_n.order + node->top_n.order_count; key++) {
        mr_value value;
        if (!mr_expr_eval(key->expr, &ctx->eval, &value))
            return false;
        mr_key_append_sorted(out, key->expr->type, &value, key->descending, key->nulls_first);
    }
    return true;
}

mr_route mr_top_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    mr_route routed = mr_route_by(node->top_n.partition, node->top_n.partition_count, row, ctx, key);
    for (uint32_t i = 0; routed == MR_ROUTE_SEND && i < node->top_n.order_count; i++)
        if (!mr_expr_eval(node->top_n.order[i].expr, &ctx->eval, &(mr_value){ 0 }))
            return MR_ROUTE_FAILED;
    return routed;
}

mr_top_row mr_top_row_of(const mr_node *node, const mr_value *row, mr_ctx *ctx)
{
    enum { USUAL_SIZE = 256 };
    if (!row)
        return (mr_top_row){ 0 };
    mr_buf subkey = { .arena = &ctx->arena };
    mr_buf_reserve(&subkey, USUAL_SIZE);
    mr_eval_begin(&ctx->eval, row);
    if (!append_sort_keys(node, &subkey, ctx))
        return (mr_top_row){ 0 };
    size_t keys_size = subkey.size;
    mr_pack_row(&subkey, node->inputs[0]->schema, node->inputs[0]->live, row);
    return (mr_top_row){ mr_buf_bytes(&subkey), keys_size };
}

void mr_top_row_write(const mr_section *rows, mr_top_row written)
{
    mr_buf value = { .arena = &rows->ctx->arena };
    mr_varint_append(&value, written.copies);
    mr_varint_append(&value, written.keys_size);
    mr_section_put(rows, written.subkey, mr_buf_bytes(&value));
}

const mr_value *mr_top_row_unpack(const mr_node *node, mr_top_row row, const mr_ranks *ranks, mr_ctx *ctx)
{
    const mr_type *input = node->inputs[0]->schema;
    mr_bytes packed = { row.subkey.data + row.keys_size, row.subkey.size - row.keys_size };
    mr_value *out = mr_values_alloc(&ctx->arena, node->schema->field_count);
    mr_copy(out, mr_unpack_row(&packed, input, &ctx->arena), input->field_count * sizeof *out);
    for (uint32_t i = input->field_count; i < node->schema->field_count; i++)
        out[i] = MR_INTEGER(ranks->of[node->top_n.ranks[i - input->field_count]]);
    return out;
}

bool mr_ranks_differ_where_read(const mr_ranks *a, const mr_ranks *b, const mr_node *node)
{
    uint32_t first = node->inputs[0]->schema->field_count;
    for (uint32_t i = first; i < node->schema->field_count; i++) {
        mr_rank_kind kind = node->top_n.ranks[i - first];
        if (node->live[i] && a->of[kind] != b->of[kind])
            return true;
    }
    return false;
}

bool mr_top_reports_late(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    if (op->node->inputs[0]->changes != MR_APPENDS)
        return false;
    int64_t expiry_us = mr_expiry_us(op->node->top_n.expires, row, ctx);
    if (!mr_time_has_passed(expiry_us, ctx->watermark_us))
        return false;
    mr_late(op, row, expiry_us, ctx);
    return true;
}

bool mr_top_forget(mr_op *op, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    mr_section rows = { op->state, ctx, MR_SPACE_GROUPS };
    mr_ranks ranks = { 0 };
    for (mr_scan scan = mr_scan_all(&rows); mr_scan_next(&scan);) {
        mr_top_row at = mr_top_row_read(scan.at.subkey, &scan.at.value);
        for (uint64_t i = 0; i < at.copies && !mr_ranks_are_past_limit(&ranks, node); i++) {
            int64_t rank = mr_ranks_next(&ranks, node, &scan.kept, at);
            if (rank > node->top_n.offset && rank <= node->top_n.limit)
                (node->ttl_us ? mr_expire_row : mr_forget_change)(op, mr_top_row_unpack(node, at, &ranks, ctx), ctx);
        }
        mr_section_delete(&rows, at.subkey);
    }
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    return true;
}
