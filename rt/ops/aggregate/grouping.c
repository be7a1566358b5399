#include "rt/ops/aggregate/grouping.h"

#include "rt/checkpoint/calls.h"
#include "rt/ops/aggregate/changing.h"
#include "rt/row_ids.h"
#include "rt/time/time_warnings.h"

static bool overlaps(const mr_window *window)
{
    return window && (window->gap || window->slide_us < window->size_us);
}

static const mr_group_key *inner_key(const mr_node *node)
{
    const mr_group_key *inner = NULL;
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        if (overlaps(key->window))
            return key;
        if (key->window && key->closes && node->on_clock && !inner)
            inner = key;
    }
    return inner;
}

mr_op *mr_grouping_create(const mr_node *node, const mr_op_env *env)
{
    mr_grouping *self = MR_NEW(mr_grouping);
    mr_aggregates_init(&self->aggregates, &self->arena, node->aggregate.calls, node->aggregate.call_count);
    mr_edited_calls edited = mr_calls_restore(node, &self->arena);
    self->aggregates.history = edited.history;
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        self->aggregates.members[i].number = edited.numbers[i];
    self->inner = inner_key(node);
    self->whole = node->emit == MR_EMIT_WHOLE;
    for (uint32_t i = 0; i < node->aggregate.key_count && !self->whole; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        *(key == self->inner ? &self->inner_closes : &self->outer_closes) |= key->closes;
    }
    self->aggregates.permanent = !self->inner && !self->outer_closes && !node->ttl_us;
    return &self->op;
}

void mr_grouping_destroy(mr_op *op)
{
    mr_grouping *self = (mr_grouping *)op;
    mr_updates_free(&self->updates);
    mr_arena_free(&self->arena);
}

static mr_route drop_timeless(const mr_node *node, const mr_group_key *key, mr_ctx *ctx)
{
    mr_warn_of_null_time(node, key->expr, ctx);
    return MR_ROUTE_DROP;
}

static mr_route append_outer_key(const mr_node *node, const mr_group_key *key, const mr_type *type, mr_ctx *ctx,
                                 mr_buf *out)
{
    mr_value value;
    const mr_window *window = key->window;
    if (!(window ? mr_window_time(window, key->expr, ctx, &value) : mr_expr_eval(key->expr, &ctx->eval, &value)))
        return MR_ROUTE_FAILED;
    if (window && value.null && !window->optional)
        return drop_timeless(node, key, ctx);
    if (window && !value.null) {
        int64_t start_us = mr_window_last_start(window, value.integer);
        value = mr_window_value(ctx, start_us, start_us + window->size_us);
    }
    mr_key_append(out, type, &value);
    return MR_ROUTE_SEND;
}

mr_route mr_grouping_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    const mr_group_key *inner = inner_key(node);
    mr_route route = MR_ROUTE_SEND;
    mr_eval_begin(&ctx->eval, row);
    for (uint32_t i = 0; i < node->aggregate.key_count && route == MR_ROUTE_SEND; i++)
        if (&node->aggregate.keys[i] != inner)
            route = append_outer_key(node, &node->aggregate.keys[i], node->schema->fields[i].type, ctx, key);
    return route;
}

mr_value *mr_grouping_read_keys(const mr_grouping *self, mr_ctx *ctx, mr_bytes *key)
{
    const mr_node *node = self->op.node;
    mr_value *out = mr_nulls(ctx, node->schema->field_count);
    for (uint32_t i = 0; i < node->aggregate.key_count; i++)
        if (&node->aggregate.keys[i] != self->inner)
            mr_value_store(&out[i], mr_key_read(key, node->schema->fields[i].type, &ctx->arena));
    return out;
}

void mr_grouping_reject(mr_grouping *self, const mr_value *row, mr_ctx *ctx)
{
    mr_reject(&self->op, self->op.node->inputs[0]->schema, row, ctx);
}

static mr_route find_keys(mr_grouping *self, mr_ctx *ctx, mr_arrival *arrival)
{
    if (self->whole) {
        mr_buf key = { .arena = &ctx->arena };
        mr_route route = mr_grouping_route(self->op.node, 0, arrival->row, ctx, &key);
        if (route != MR_ROUTE_SEND)
            return route;
        arrival->outer = arrival->prefix = mr_buf_bytes(&key);
    } else {
        mr_eval_begin(&ctx->eval, arrival->row);
    }
    if (!self->inner)
        return MR_ROUTE_SEND;
    if (!mr_window_time(self->inner->window, self->inner->expr, ctx, &arrival->time))
        return MR_ROUTE_FAILED;
    /* The clock went on while the row was on its way here, and that must not make it late. */
    if (self->inner_closes && self->op.node->on_clock)
        arrival->time.integer = MR_MAX(arrival->time.integer, ctx->watermark_us);
    return arrival->time.null && !self->inner->window->optional ? drop_timeless(self->op.node, self->inner, ctx)
                                                                : MR_ROUTE_SEND;
}

bool mr_grouping_arrive(mr_grouping *self, const mr_value *row, mr_ctx *ctx, mr_arrival *arrival)
{
    *arrival = (mr_arrival){ .row = row, .outer = ctx->state.key.bytes };
    mr_route route = find_keys(self, ctx, arrival);
    if (route == MR_ROUTE_FAILED)
        mr_grouping_reject(self, row, ctx);
    if (route != MR_ROUTE_SEND)
        return false;
    mr_bytes outer = arrival->outer;
    arrival->out = mr_grouping_read_keys(self, ctx, &outer);
    return true;
}

void mr_grouping_emit(mr_grouping *self, const mr_group *group, mr_value *out)
{
    const mr_node *node = self->op.node;
    mr_ctx *ctx = group->elements.ctx;
    mr_value *results = out + node->aggregate.key_count;
    if (mr_group_results(group, results)) {
        if (self->op.needs_row_ids && node->emit == MR_EMIT_CLOSED) {
            const mr_value *window = self->inner ? mr_grouping_inner_column(self, out) : NULL;
            mr_identify_result(&self->op, ctx, window && !window->null ? (uint64_t)window->list.items[0].integer : 0);
        }
        mr_emit(&self->op, out, ctx);
        return;
    }
    for (uint32_t i = 0; i < node->aggregate.call_count; i++)
        results[i] = MR_NULL;
    mr_reject(&self->op, node->schema, out, ctx);
}

const mr_op_class *mr_aggregate_class(const mr_node *node)
{
    if (node->emit == MR_EMIT_CHANGES)
        return &mr_changing_groups_class;
    const mr_group_key *inner = inner_key(node);
    bool whole = node->emit == MR_EMIT_WHOLE;
    if (inner && inner->window->gap)
        return whole ? &mr_whole_sessions_class : &mr_sessions_class;
    if (node->emit == MR_EMIT_CLOSED && inner && inner->closes && overlaps(inner->window) && !inner->window->optional)
        return &mr_panes_class;
    return whole ? &mr_whole_groups_class : &mr_groups_class;
}
