#include "udf/processor.h"

enum { INITIAL_STATE_PORT = 1, ROWS_IN_A_CALL_MAX = 1024 };

mr_op *mr_processor_create(const mr_node *node, const mr_processor_language *language, bool asynchronous)
{
    mr_processor *self = MR_NEW(mr_processor);
    self->language = language;
    self->asynchronous = asynchronous;
    mr_field *fields = MR_ARENA_ARRAY(&self->arena, mr_field, node->process.key_count);
    for (uint32_t i = 0; i < node->process.key_count; i++) {
        const mr_expr *key = node->process.keys[0][i];
        const char *name = mr_expr_own_name(key);
        fields[i] = (mr_field){ name ? name : mr_arena_format(&self->arena, "key%" PRIu32, i + 1), key->type };
    }
    self->key_type = *mr_type_struct(&self->arena, fields, node->process.key_count);
    return &self->op;
}

static millrace_call begin(mr_processor *self, mr_arena *arena, mr_error *err)
{
    return (millrace_call){ self->op.node->process.routine, arena, err, .data = &self->data, .processor = self,
                            .firing_ms = INT64_MIN };
}

static millrace_call begin_for_key(mr_processor *self, mr_ctx *ctx)
{
    millrace_call call = begin(self, &ctx->arena, &ctx->error);
    call.ctx = ctx;
    return call;
}

bool mr_processor_start(mr_op *op, mr_error *err)
{
    mr_processor *self = (mr_processor *)op;
    self->restored = mr_op_was_restored(op);
    millrace_call call = begin(self, &self->arena, err);
    return self->started = self->language->start(&call);
}

void mr_processor_destroy(mr_op *op)
{
    mr_processor *self = (mr_processor *)op;
    mr_error unheard;
    millrace_call call = begin(self, &self->arena, &unheard);
    if (self->started && self->language->close)
        self->language->close(&call);
    mr_arena_free(&self->arena);
}

mr_route mr_processor_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    return mr_route_by(node->process.keys[port], node->process.key_count, row, ctx, key);
}

static const mr_value *read_key(const mr_processor *self, mr_ctx *ctx)
{
    mr_bytes encoded = ctx->state.key.bytes;
    mr_value *key = mr_values_alloc(&ctx->arena, self->key_type.field_count);
    for (uint32_t i = 0; i < self->key_type.field_count; i++)
        key[i] = mr_key_read(&encoded, self->key_type.fields[i].type, &ctx->arena);
    return key;
}

/* False if it failed, and ctx->error says why. */
static bool deliver(millrace_call *call, const mr_event *event)
{
    mr_ctx *ctx = call->ctx;
    if (!call->processor->language->handle(call, event)) {
        mr_variables_undo(call);
        return false;
    }
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    for (size_t i = 0; i < call->emitted_count; i++) {
        mr_emit(&call->processor->op, call->emitted[i].list.items, ctx);
        mr_arena_rewind(&ctx->arena, mark);
        mr_pause(ctx);
    }
    return true;
}

/* Fires the key's timers in order of time. A timer that a handler sets at or before the firing time waits until time
 * advances, or this loop might never end. */
static void fire_timers(mr_processor *self, int64_t up_to_us, mr_ctx *ctx)
{
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    for (int64_t expiry_ms = INT64_MIN;; mr_arena_rewind(&ctx->arena, mark)) {
        millrace_call call = begin_for_key(self, ctx);
        if (!millrace_next_timer(&call, &expiry_ms) || expiry_ms > mr_floor_div(up_to_us, MR_US_PER_MS))
            return;
        millrace_delete_timer(&call, expiry_ms);
        call.undo = NULL; /* A timer whose handler fails does not come again. */
        call.firing_ms = expiry_ms;
        mr_identify_result(&self->op, ctx, (uint64_t)expiry_ms);
        mr_event event = { MR_EVENT_TIMER, read_key(self, ctx) };
        if (!deliver(&call, &event))
            mr_reject(&self->op, &self->key_type, event.key, ctx);
    }
}

void mr_processor_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    millrace_call call = begin_for_key((mr_processor *)op, ctx);
    mr_variables_on_timer(&call, time_us);
    fire_timers((mr_processor *)op, time_us, ctx);
}

static bool is_in_time(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    int column = op->node->process.time_column;
    if (column < 0 || ctx->port == INITIAL_STATE_PORT)
        return true;
    int64_t time_us = mr_closing_time(op->node->inputs[0]->schema->fields[column].type, &row[column]);
    if (!mr_time_has_passed(mr_add_saturating(time_us, op->node->process.takes_ties), ctx->watermark_us))
        return true;
    mr_late(op, row, time_us, ctx);
    return false;
}

typedef struct {
    const mr_value **rows;
    mr_origin *origins;
    size_t count;
} arrivals;

static arrivals gather(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    arrivals all = { 0 };
    mr_let_rows_gather(ctx);
    for (; row; row = all.count < ROWS_IN_A_CALL_MAX ? mr_next_row_of_key(ctx) : NULL) {
        if (!is_in_time(op, row, ctx))
            continue;
        size_t count = all.count;
        MR_ARENA_PUSH(&ctx->arena, all.origins, count, ctx->origin);
        MR_ARENA_PUSH(&ctx->arena, all.rows, all.count, row);
    }
    return all;
}

void mr_processor_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_processor *self = (mr_processor *)op;
    bool is_initial = ctx->port == INITIAL_STATE_PORT;
    if (is_initial && self->restored)
        return;
    mr_origin origin = ctx->origin;
    int64_t overtaken_us = mr_overtaken_timers_us(ctx);
    if (overtaken_us != MR_TIME_NONE)
        fire_timers(self, overtaken_us, ctx);
    ctx->origin.id = origin.id;
    arrivals all = self->asynchronous && !is_initial ? gather(op, row, ctx)
                                                     : (arrivals){ &row, &origin, is_in_time(op, row, ctx) };
    if (all.count == 0)
        return;
    mr_event event = { is_initial ? MR_EVENT_INITIAL_STATE : MR_EVENT_ROWS, read_key(self, ctx), all.rows, all.count };
    millrace_call call = begin_for_key(self, ctx);
    if (deliver(&call, &event))
        return;
    /* Rows that failed together are tried one by one, so that only those to blame are rejected. */
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    for (size_t i = 0; i < all.count; i++, mr_arena_rewind(&ctx->arena, mark)) {
        ctx->origin = all.origins[i];
        call = begin_for_key(self, ctx);
        if (all.count == 1 || !deliver(&call, &(mr_event){ event.kind, event.key, &all.rows[i], 1 }))
            mr_reject(op, op->node->inputs[ctx->port]->schema, all.rows[i], ctx);
    }
}
