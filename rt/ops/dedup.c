/* DISTINCT and DISTINCT ON: the first row of each key passes. A key's entry holds the time at which it is forgotten. */
#include "rt/ops/aggregate/windows.h"
#include "rt/ops/spaces.h"
#include "rt/ttl.h"

#define FIRST_WATERMARK_US (MR_TIME_NONE + 1) /* A timer for this time fires as soon as there is a watermark. */

static mr_op *dedup_create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

static mr_route dedup_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    return mr_route_by(node->dedup.keys, node->dedup.key_count, row, ctx, key);
}

/* Returns when the key expires, or MR_TIME_NONE if it is not stored. An empty entry never expires. */
static int64_t read_expiry(mr_op *op, mr_ctx *ctx)
{
    mr_bytes entry;
    if (!mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &entry))
        return MR_TIME_NONE;
    return entry.size ? mr_key_read_int(&entry) : MR_TIME_END;
}

/* WITHIN WATERMARK, a row with no time counts as being as new as the newest so far. */
static int64_t expiry_of(const mr_node *node, int64_t time_us, const mr_ctx *ctx)
{
    if (time_us == MR_TIME_END && node->dedup.within_watermark && ctx->watermark_us != MR_TIME_NONE)
        time_us = mr_add_saturating(ctx->watermark_us + 1, node->dedup.delay_us);
    if (!node->dedup.expires)
        return MR_TIME_END;
    return mr_add_saturating(MR_MAX(time_us, MR_TIME_NONE + 1), node->dedup.delay_us);
}

/* On a backlog the watermark trails the rows, so a key's next occurrence would be taken for a repeat of its last. So an
 * expired key also counts as forgotten by the origin's front_us, which is where the watermark would be without the
 * backlog, provided that the row is newer than the expiry. */
static bool is_forgotten(const mr_node *node, int64_t expiry_us, int64_t time_us, const mr_ctx *ctx)
{
    return expiry_us == MR_TIME_NONE || mr_time_has_passed(expiry_us, ctx->watermark_us) ||
           (node->dedup.expires_by_front && ctx->origin.front_us && expiry_us <= ctx->origin.front_us &&
            time_us > expiry_us && time_us != MR_TIME_END);
}

static void remember(mr_op *op, int64_t expiry_us, mr_ctx *ctx)
{
    if (expiry_us != MR_TIME_END) {
        mr_bytes entry = mr_subkey_number(ctx, MR_NO_SUBKEY, expiry_us);
        mr_state_put_expiring(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, entry, expiry_us);
        return;
    }
    if (op->node->dedup.within_watermark && op->node->dedup.expires && ctx->watermark_us == MR_TIME_NONE)
        mr_state_set_timer(op->state, &ctx->state, FIRST_WATERMARK_US);
    mr_state_put(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, MR_BYTES(""));
}

static void dedup_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    int64_t time_us = MR_TIME_END;
    if (node->dedup.time) {
        mr_value time;
        mr_eval_begin(&ctx->eval, row);
        if (!mr_expr_eval(node->dedup.time, &ctx->eval, &time)) {
            mr_reject(op, node->schema, row, ctx);
            return;
        }
        time_us = mr_closing_time(node->dedup.time->type, &time);
        if (mr_time_has_passed(time_us, ctx->watermark_us) && !node->on_clock) {
            mr_late(op, row, time_us, ctx);
            return;
        }
    }
    if (!is_forgotten(node, read_expiry(op, ctx), time_us, ctx))
        return;
    remember(op, expiry_of(node, time_us, ctx), ctx);
    mr_emit(op, row, ctx);
}

/* The key stays if a later row, which overtook this timer, has given it a new expiry. */
static void dedup_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    int64_t expiry_us = read_expiry(op, ctx);
    if (expiry_us == time_us)
        mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    else if (expiry_us == MR_TIME_END && time_us == FIRST_WATERMARK_US && ctx->watermark_us != MR_TIME_END)
        remember(op, expiry_of(op->node, MR_TIME_END, ctx), ctx);
}

const mr_op_class *mr_dedup_class(const mr_node *node)
{
    static const mr_op_class class = { dedup_create, dedup_route, dedup_on_row, dedup_on_timer,
                                       .forget = mr_forget_key };
    return &class;
}
