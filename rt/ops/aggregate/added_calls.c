#include "rt/ops/aggregate/added_calls.h"

#include "expr/aggregates/accumulator.h"
#include "expr/eval.h"
#include "expr/text/utf8.h"
#include "rt/checkpoint/calls.h"
#include "rt/ops/spaces.h"

typedef struct mr_counted_row {
    mr_bytes subkey;
    int64_t count;
} counted_row;

/* A row from before the edit may fail in a call that it has never met. */
static void pack_result(mr_buf *out, const mr_expr *expr, mr_ctx *ctx)
{
    mr_value value;
    if (expr && mr_expr_eval(expr, &ctx->eval, &value))
        mr_pack_value(out, expr->type, &value);
}

static uint64_t *hash_arguments(const mr_node *node, const mr_edited_calls *calls, const mr_value *row, mr_ctx *ctx)
{
    uint64_t *hashes = MR_ARENA_ARRAY(&ctx->arena, uint64_t, node->aggregate.call_count);
    for (uint32_t i = 0; row && i < node->aggregate.call_count; i++) {
        const mr_aggregate_call *call = &node->aggregate.calls[i];
        mr_buf packed = { .arena = &ctx->arena };
        mr_key_append_int(&packed, calls->numbers[i]);
        mr_eval_begin(&ctx->eval, row);
        pack_result(&packed, call->filter, ctx);
        for (uint32_t k = 0; k < call->call->arg_count; k++)
            pack_result(&packed, call->call->args[k], ctx);
        hashes[i] = mr_key_of(mr_buf_bytes(&packed)).hash;
    }
    return hashes;
}

static counted_row find_row(mr_op *op, const mr_edited_calls *calls, uint32_t call, const uint64_t *hashes, mr_ctx *ctx)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < op->node->aggregate.call_count; i++)
        hash += calls->numbers[i] < calls->added_below[call] ? hashes[i] : 0;
    counted_row row = { mr_subkey_number(ctx, mr_subkey_index(ctx, MR_NO_SUBKEY, calls->numbers[call]),
                                         (int64_t)hash) };
    mr_bytes stored;
    if (mr_state_get(op->state, &ctx->state, MR_SPACE_EMITTED, row.subkey, &stored))
        row.count = mr_key_read_int(&stored);
    return row;
}

mr_added_change mr_added_calls_begin(mr_op *op, const mr_edited_calls *calls, const mr_value *before,
                                     const mr_value *after, mr_ctx *ctx)
{
    uint32_t count = op->node->aggregate.call_count;
    const uint64_t *going = hash_arguments(op->node, calls, before, ctx),
                   *coming = hash_arguments(op->node, calls, after, ctx);
    mr_added_change change = { MR_ARENA_ARRAY(&ctx->arena, bool, count),
                               MR_ARENA_ARRAY(&ctx->arena, counted_row, 2 * (size_t)count) };
    for (uint32_t i = 0; i < count; i++) {
        if (!calls->added_below[i])
            continue;
        counted_row gone = before ? find_row(op, calls, i, going, ctx) : (counted_row){ 0 };
        change.skips[i] = gone.count-- == 0;
        if (!change.skips[i])
            change.rows[change.count++] = gone;
        if (!after)
            continue;
        counted_row come = find_row(op, calls, i, coming, ctx);
        come.count += change.skips[i] || !mr_bytes_equal(gone.subkey, come.subkey);
        change.rows[change.count++] = come;
    }
    return change;
}

void mr_added_calls_keep(mr_op *op, const mr_added_change *change, mr_ctx *ctx)
{
    for (const counted_row *row = change->rows; row != change->rows + change->count; row++) {
        if (row->count)
            mr_state_put(op->state, &ctx->state, MR_SPACE_EMITTED, row->subkey,
                         mr_subkey_number(ctx, MR_NO_SUBKEY, row->count));
        else
            mr_state_delete(op->state, &ctx->state, MR_SPACE_EMITTED, row->subkey);
    }
}

static bool gives_null_for_any_null(const mr_expr *expr)
{
    if (expr->kind != MR_EXPR_CALL)
        return expr->kind == MR_EXPR_CAST || expr->kind == MR_EXPR_FIELD || expr->kind == MR_EXPR_SHARED;
    return expr->eval == mr_eval_for_call(expr->arg_count, false) ||
           mr_bytes_among(mr_bytes_of(expr->function->name), "+|-|*|/|%|div|=|!=|<|<=|>|>=");
}

static bool is_null(const mr_expr *expr, const bool *null_columns)
{
    for (uint32_t i = 0; i < expr->arg_count && gives_null_for_any_null(expr); i++)
        if (is_null(expr->args[i], null_columns))
            return true;
    return expr->kind == MR_EXPR_COLUMN && null_columns[expr->index];
}

bool mr_call_ignores_rows(const mr_aggregate_call *call, const bool *null_columns)
{
    const mr_accumulator *accumulator = mr_accumulator_of(call->call);
    for (uint32_t i = 0; i < accumulator->arity && (!accumulator->takes_nulls || call->ignore_nulls); i++)
        if (is_null(call->call->args[i], null_columns))
            return true;
    return call->filter && is_null(call->filter, null_columns);
}

bool mr_call_was_added(const mr_node *node, uint32_t call, mr_ctx *ctx)
{
    return mr_calls_restore(node, &ctx->arena).added_below[call];
}
