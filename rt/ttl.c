/* A key's entry in MR_SPACE_TTL is stored format: when its last row came, the time of its timer, and how often that
 * timer has found the key idle for too short a time since. */
#include "rt/ttl.h"

#include "expr/time/time.h"
#include "rt/changes/change.h"
#include "rt/keyed/stage.h"
#include "rt/ops/spaces.h"

typedef struct {
    int64_t last_row_us, timer_us, retries;
} activity;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return mr_op_own_class(node)->create(node, env);
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    const mr_op_class *own = mr_op_own_class(node);
    return own->route ? own->route(node, port, row, ctx, key) : MR_ROUTE_SEND;
}

void mr_expire_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_op *last = op;
    while (last->next)
        last = last->next;
    if (last->node->kind == MR_NODE_CHANGES && last->node->steps == MR_STEPS_NONE && op->node->steps != MR_STEPS_WHOLE)
        mr_forget_change(op, row, ctx);
    else
        mr_emit_change(op, row, NULL, ctx);
}

bool mr_forget_key(mr_op *op, mr_ctx *ctx)
{
    mr_state_delete(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY);
    for (int space = MR_SPACE_ORDERED; space < MR_SPACE_HELD; space++)
        mr_section_clear(&(mr_section){ op->state, ctx, (mr_space)space });
    return true;
}

static bool load(const mr_op *op, mr_ctx *ctx, activity *out)
{
    mr_bytes stored;
    if (!mr_state_get(op->state, &ctx->state, MR_SPACE_TTL, MR_NO_SUBKEY, &stored))
        return false;
    out->last_row_us = mr_key_read_int(&stored);
    out->timer_us = mr_key_read_int(&stored);
    out->retries = mr_key_read_int(&stored);
    return true;
}

static void store(const mr_op *op, mr_ctx *ctx, activity key)
{
    mr_buf packed = { .arena = &ctx->arena };
    mr_key_append_int(&packed, key.last_row_us);
    mr_key_append_int(&packed, key.timer_us);
    mr_key_append_int(&packed, key.retries);
    mr_state_put(op->state, &ctx->state, MR_SPACE_TTL, MR_NO_SUBKEY, mr_buf_bytes(&packed));
}

/* After a restart, a key's next row may be unread, and an outage must not look like idleness. */
static bool is_idle(const mr_op *op, mr_ctx *ctx, const activity *key)
{
    return ctx->origin.arrival_us - key->last_row_us >= op->node->ttl_us &&
           !mr_keyed_stage_of(mr_keyed_fiber_of(ctx))->timers.await_backlog;
}

/* A backlog's watermark outruns the clock, so each look that comes too early doubles the wait for the next. */
static void set_timer(const mr_op *op, mr_ctx *ctx, activity *key)
{
    int64_t ttl_us = op->node->ttl_us, now_us = ctx->origin.arrival_us;
    int64_t wait_us = key->last_row_us + ttl_us > now_us ? key->last_row_us + ttl_us - now_us : ttl_us;
    for (int64_t i = 1; !op->node->on_clock && i < key->retries && wait_us < MR_US_PER_DAY; i++)
        wait_us *= 2;
    key->timer_us = op->node->on_clock ? MR_MAX(now_us + wait_us, ctx->watermark_us + 1)
                                       : mr_add_saturating(ctx->watermark_us, wait_us);
    mr_state_set_timer(op->state, &ctx->state, key->timer_us);
}

static void note_row(mr_op *op, mr_ctx *ctx)
{
    activity key = { ctx->origin.arrival_us };
    if (!load(op, ctx, &key))
        set_timer(op, ctx, &key);
    else if (key.last_row_us >= ctx->origin.arrival_us)
        return;
    else if (is_idle(op, ctx, &key))
        mr_op_own_class(op->node)->forget(op, ctx);
    store(op, ctx, (activity){ ctx->origin.arrival_us, key.timer_us });
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_op_class *own = mr_op_own_class(op->node);
    note_row(op, ctx);
    if (own->on_change)
        own->on_change(op, NULL, row, ctx);
    else
        own->on_row(op, row, ctx);
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    note_row(op, ctx);
    mr_op_own_class(op->node)->on_change(op, before, after, ctx);
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    const mr_op_class *own = mr_op_own_class(op->node);
    activity key;
    if (own->on_timer)
        own->on_timer(op, time_us, ctx);
    if (!load(op, ctx, &key) || key.timer_us != time_us)
        return;
    if (is_idle(op, ctx, &key) && own->forget(op, ctx)) {
        mr_state_delete(op->state, &ctx->state, MR_SPACE_TTL, MR_NO_SUBKEY);
        return;
    }
    key.retries++;
    set_timer(op, ctx, &key);
    store(op, ctx, key);
}

static void on_step_end(mr_op *op, mr_ctx *ctx)
{
    const mr_op_class *own = mr_op_own_class(op->node);
    if (own->on_step_end)
        own->on_step_end(op, ctx);
}

static void destroy(mr_op *op)
{
    const mr_op_class *own = mr_op_own_class(op->node);
    if (own->destroy)
        own->destroy(op);
}

static bool start(mr_op *op, mr_error *err)
{
    const mr_op_class *own = mr_op_own_class(op->node);
    return !own->start || own->start(op, err);
}

const mr_op_class mr_ttl_class = {
    .create = create,
    .route = route,
    .on_row = on_row,
    .on_change = on_change,
    .on_timer = on_timer,
    .on_step_end = on_step_end,
    .destroy = destroy,
    .start = start,
};
