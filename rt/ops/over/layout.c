#include "rt/ops/over/layout.h"

static bool same_bound(const mr_frame_bound *a, const mr_frame_bound *b)
{
    if (a->unbounded || b->unbounded)
        return a->unbounded == b->unbounded;
    return a->rows == b->rows && (a->key && b->key ? mr_expr_equal(a->key, b->key) : a->key == b->key);
}

static void add_to_frame(mr_over_layout *layout, mr_arena *arena, const mr_over_call *call, uint32_t column)
{
    uint32_t index = 0;
    for (const mr_over_frame *frame = layout->frames; index < layout->frame_count; index++, frame++)
        if (frame->range == call->range && same_bound(&frame->bounds[0], &call->from) &&
            same_bound(&frame->bounds[1], &call->to))
            break;
    if (index == layout->frame_count)
        MR_ARENA_PUSH(arena, layout->frames, layout->frame_count,
                      (mr_over_frame){ call->range, { call->from, call->to } });
    mr_over_frame *frame = &layout->frames[index];
    uint32_t count = frame->call_count;
    MR_ARENA_PUSH(arena, frame->columns, count, column);
    MR_ARENA_PUSH(arena, frame->calls, frame->call_count, call->aggregate);
}

static void add_shift(mr_over_layout *layout, mr_arena *arena, const mr_over_call *call, uint32_t index)
{
    const mr_expr *expr = call->aggregate.call;
    int64_t rows = mr_window_fn_amount(expr);
    layout->shifts_at[index] = mr_schema_add(arena, &layout->record, expr->type);
    mr_schema_add(arena, &layout->record, expr->type);
    if (!call->aggregate.ignore_nulls || !rows) {
        layout->back_rows = MR_MAX(layout->back_rows, -rows);
        return;
    }
    mr_over_call side = {
        call->aggregate, false, { .unbounded = rows < 0, .rows = 1 }, { .unbounded = rows > 0, .rows = -1 }
    };
    add_to_frame(layout, arena, &side, layout->node->inputs[0]->schema->field_count + index);
}

static void add_call(mr_over_layout *layout, mr_arena *arena, uint32_t index)
{
    const mr_over_call *call = &layout->node->over.calls[index];
    mr_window_fn position = mr_window_fn_of(call->aggregate.call);
    if (position == MR_WINDOW_FN_NONE || position == MR_WINDOW_FN_NTH) {
        add_to_frame(layout, arena, call, layout->node->inputs[0]->schema->field_count + index);
        return;
    }
    layout->ranked = true;
    layout->forgets = false;
    layout->reaches_all |= position != MR_WINDOW_FN_SHIFT;
    if (position == MR_WINDOW_FN_SHIFT)
        add_shift(layout, arena, call, index);
    else if (position != MR_WINDOW_FN_ROW_NUMBER && position != MR_WINDOW_FN_NTILE)
        layout->compares_peers = true;
}

static void finish_frame(mr_over_layout *layout, mr_arena *arena, mr_over_frame *frame)
{
    mr_aggregates_init(&frame->aggregates, arena, frame->calls, frame->call_count);
    frame->partial_at = layout->record.field_count;
    for (uint32_t i = 0; i < frame->aggregates.partial.field_count; i++)
        mr_schema_add(arena, &layout->record, frame->aggregates.partial.fields[i].type);
    layout->reaches_all |= frame->bounds[0].unbounded;
    layout->forgets &= frame->range && !frame->bounds[0].unbounded;
    for (size_t side = 0; side < MR_COUNT(frame->bounds); side++) {
        const mr_frame_bound *bound = &frame->bounds[side];
        if (bound->unbounded)
            continue;
        layout->ranked |= !frame->range;
        layout->back_rows = MR_MAX(layout->back_rows, -MR_MAX(bound->rows, -INT64_MAX));
        layout->back_us = MR_MAX(layout->back_us, -MR_MAX(bound->us, -INT64_MAX));
        if (frame->range && bound->key)
            frame->bounds_at[side] = mr_schema_add(arena, &layout->record, &mr_type_binary);
    }
}

static void choose_stored_columns(mr_over_layout *layout, mr_arena *arena)
{
    const mr_node *node = layout->node;
    uint32_t count = layout->record.field_count, input_count = node->inputs[0]->schema->field_count;
    bool emits_later = node->emit != MR_EMIT_UPDATES;
    layout->waiting_columns = memset(mr_arena_alloc(arena, count), true, count);
    mr_copy(layout->waiting_columns + MR_RECORD_INPUT, node->inputs[0]->live, input_count);
    layout->ranked_columns = mr_arena_copy(arena, layout->waiting_columns, count);
    for (uint32_t i = 0; i < layout->frame_count; i++)
        memset(layout->ranked_columns + layout->frames[i].partial_at, false,
               layout->frames[i].aggregates.partial.field_count);
    layout->emitted_columns =
        node->over.revisable ? layout->waiting_columns : mr_arena_copy(arena, layout->ranked_columns, count);
    if (!emits_later)
        memset(layout->ranked_columns + MR_RECORD_INPUT, false, input_count);
    layout->ranked |= emits_later;
}

void mr_over_layout_init(mr_over_layout *layout, mr_arena *arena, const mr_node *node)
{
    const mr_type *input = node->inputs[0]->schema;
    *layout = (mr_over_layout){ .node = node,
                                .shifts_at = MR_ARENA_ARRAY(arena, uint32_t, node->over.call_count),
                                .along_stream = node->emit != MR_EMIT_WHOLE && !node->over.closes,
                                .forgets = true };
    mr_schema_add(arena, &layout->record, &mr_type_binary);
    for (uint32_t i = 0; i < input->field_count; i++)
        mr_schema_add(arena, &layout->record, input->fields[i].type);
    for (uint32_t i = 0; i < node->over.call_count; i++)
        add_call(layout, arena, i);
    for (uint32_t i = 0; i < layout->frame_count; i++)
        finish_frame(layout, arena, &layout->frames[i]);
    choose_stored_columns(layout, arena);
}

static void append_order_key(mr_buf *out, const mr_sort_key *order, const mr_value *key)
{
    mr_key_append_sorted(out, order->expr->type, key, order->descending, order->nulls_first);
}

mr_bytes mr_over_position_at(const mr_over_layout *layout, mr_ctx *ctx, mr_value key)
{
    mr_buf position = { .arena = &ctx->arena };
    append_order_key(&position, layout->node->over.order, &key);
    return mr_buf_bytes(&position);
}

static bool record_position(const mr_node *node, mr_ctx *ctx, int64_t arrival, mr_value *time, mr_value *record)
{
    mr_buf position = { .arena = &ctx->arena };
    for (uint32_t i = 0; i < node->over.order_count; i++) {
        mr_value key;
        if (!mr_expr_eval(node->over.order[i].expr, &ctx->eval, &key))
            return false;
        append_order_key(&position, &node->over.order[i], &key);
        if (i == 0)
            *time = key;
    }
    mr_key_append_int(&position, arrival);
    record[MR_RECORD_POSITION] = MR_TEXT(mr_buf_bytes(&position));
    return true;
}

static bool record_frame(const mr_over_layout *layout, const mr_over_frame *frame, mr_ctx *ctx, mr_value time,
                         mr_value *record)
{
    const mr_value *partial = mr_aggregates_partial(&frame->aggregates, ctx, 0);
    if (!partial)
        return false;
    mr_copy(record + frame->partial_at, partial, frame->aggregates.partial.field_count * sizeof *partial);
    for (size_t side = 0; side < MR_COUNT(frame->bounds); side++) {
        if (!frame->bounds_at[side])
            continue;
        mr_value key = time;
        if (layout->along_stream)
            key.integer = mr_add_saturating(time.integer, frame->bounds[side].us);
        else if (!mr_expr_eval(frame->bounds[side].key, &ctx->eval, &key))
            return false;
        record[frame->bounds_at[side]] = MR_TEXT(mr_over_position_at(layout, ctx, key));
    }
    return true;
}

mr_value *mr_over_record(const mr_over_layout *layout, mr_ctx *ctx, const mr_value *row, int64_t arrival,
                         mr_value *time)
{
    const mr_node *node = layout->node;
    mr_value *record = mr_nulls(ctx, layout->record.field_count);
    mr_copy(record + MR_RECORD_INPUT, row, node->inputs[0]->schema->field_count * sizeof *row);
    *time = MR_NULL;
    mr_eval_begin(&ctx->eval, row);
    if (!record_position(node, ctx, arrival, time, record))
        return NULL;
    for (uint32_t i = 0; i < layout->frame_count; i++)
        if (!record_frame(layout, &layout->frames[i], ctx, *time, record))
            return NULL;
    for (uint32_t i = 0; i < node->over.call_count; i++) {
        const mr_expr *call = node->over.calls[i].aggregate.call;
        mr_value *shift = record + layout->shifts_at[i];
        if (layout->shifts_at[i] && (!mr_expr_eval(call->args[0], &ctx->eval, shift) ||
                                     (call->arg_count > 2 && !mr_expr_eval(call->args[2], &ctx->eval, shift + 1))))
            return NULL;
    }
    return record;
}
