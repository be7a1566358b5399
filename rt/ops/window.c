/* window() outside GROUP BY: the row again for each window that holds its time. */
#include "rt/ops/aggregate/windows.h"
#include "rt/ops/spaces.h"
#include "rt/time/time_warnings.h"

static mr_op *window_create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

static void window_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    const mr_window *window = op->node->window.spec;
    const mr_type *input = op->node->inputs[0]->schema;
    mr_value time;
    mr_eval_begin(&ctx->eval, row);
    if (!mr_window_time(window, op->node->window.time, ctx, &time)) {
        mr_reject(op, input, row, ctx);
        return;
    }
    mr_value *out = mr_values_alloc(&ctx->arena, input->field_count + 1), *column = out + input->field_count;
    mr_copy(out, row, input->field_count * sizeof *row);
    if (time.null) {
        *column = MR_NULL;
        if (window->optional)
            mr_emit(op, out, ctx);
        else
            mr_warn_of_null_time(op->node, op->node->window.time, ctx);
        return;
    }
    int64_t start_us = mr_window_last_start(window, time.integer);
    for (mr_laps laps = mr_laps_begin(ctx); start_us + window->size_us > time.integer; start_us -= window->slide_us) {
        *column = mr_window_value(ctx, start_us, start_us + window->size_us);
        mr_emit(op, out, ctx);
        mr_laps_next(&laps, NULL, 0);
    }
}

const mr_op_class *mr_window_class(const mr_node *node)
{
    static const mr_op_class class = { .create = window_create, .on_row = window_on_row };
    return &class;
}
