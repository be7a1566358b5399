#include "rt/stage.h"

#include <stdlib.h>

#include "rt/changes/change.h"
#include "rt/exchange/exchange.h"
#include "rt/row_ids.h"
#include "rt/time/watermark.h"
#include "sql/reuse.h"

static mr_op *create_op(mr_stage *stage, const mr_node *node)
{
    if (node->kind == MR_NODE_SINK)
        return mr_sink_op_create(stage, node);
    if (node->kind == MR_NODE_WATERMARK)
        return mr_watermark_op_create(stage, node);
    const mr_job *job = stage->worker->job;
    const mr_op_class *class = mr_op_class_of(node);
    mr_op *op = class->create(
        node, &(mr_op_env){ job->config.settings, job->joined_tables[node->id], mr_worker_number(stage->worker) });
    op->on_row = class->on_row;
    op->class = class;
    op->node = node;
    op->needs_row_ids = mr_needs_row_ids(node);
    return op;
}

static mr_op *create_chain(mr_stage *stage, const mr_node *head)
{
    const mr_topology *topology = &stage->worker->job->topology;
    mr_op *first = NULL, **link = &first;
    uint32_t rounds = 0;
    if (mr_node_is_keyed(head)) {
        first = create_op(stage, head);
        link = &first->next;
    }
    for (const mr_node *input = head, *node; (node = topology->consumers[input->id]); input = node) {
        if (mr_node_is_keyed(node)) {
            *link = input->changes == MR_RETRACTIONS ? mr_change_exchange_create(stage, node, input)
                                                     : mr_exchange_op_create(stage, node, input, mr_op_class_of(node));
            break;
        }
        if (node->kind != MR_NODE_UNION) {
            mr_op *op = *link = create_op(stage, node);
            if (node->kind == MR_NODE_GENERATE && node->generate.hosted)
                op->asking_round = ++rounds;
            link = node->reuse && node->reuse->copy_count > 1 ? mr_reuse_op_link(stage, op, link) : &op->next;
        }
    }
    stage->asking_rounds = MR_MAX(stage->asking_rounds, rounds);
    return first;
}

void mr_stage_init(mr_stage *stage, mr_worker *worker, const mr_stage_plan *plan)
{
    stage->plan = plan;
    stage->worker = worker;
    stage->epoch = worker->epoch;
    stage->times_moved = true;
    mr_outputs_create(stage);
    stage->chains = MR_ARENA_ARRAY(&stage->arena, mr_op *, plan->head_count);
    for (uint32_t i = 0; i < plan->head_count; i++)
        stage->chains[i] = create_chain(stage, plan->heads[i]);
}

bool mr_stage_start(mr_stage *stage, mr_error *err)
{
    for (uint32_t i = 0; i < stage->plan->head_count; i++)
        for (mr_op *op = stage->chains[i]; op; op = op->next)
            if (op->class && op->class->start && !op->class->start(op, err))
                return false;
    return true;
}

void mr_stage_free(mr_stage *stage)
{
    for (uint32_t i = 0; i < stage->plan->head_count; i++)
        for (mr_op *op = stage->chains[i], *next; op; op = next) {
            next = op->next;
            if (op->class && op->class->destroy)
                op->class->destroy(op);
            free(op);
        }
    free(stage->positions);
    mr_arena_free(&stage->arena);
}

void mr_stage_run_row(mr_chain_fiber *fiber, const mr_value *row)
{
    mr_stage *stage = fiber->stage;
    stage->rows++;
    fiber->source_row = row;
    fiber->ctx.eval.now_us = fiber->ctx.origin.arrival_us;
    for (uint32_t i = 0; i < stage->plan->head_count; i++)
        stage->chains[i]->on_row(stage->chains[i], row, &fiber->ctx);
    if (stage->output_count) {
        mr_outputs_end_step(fiber);
        if (stage->times_moved)
            mr_trackers_update_outputs(stage);
    }
}

void mr_stage_pass_barrier(mr_chain_fiber *fiber, uint64_t epoch)
{
    mr_stage *stage = fiber->stage;
    mr_trackers_save(stage);
    for (uint32_t i = 0; i < stage->writer_count; i++)
        stage->writers[i]->wanted = stage->writers[i]->accepted;
    mr_outputs_send_barrier(fiber, epoch);
    stage->epoch = epoch;
    stage->worker->progress++;
    const mr_job *job = stage->worker->job;
    bool is_last = epoch == atomic_load(&job->epochs.last);
    stage->has_stopped = is_last && (job->config.checkpoint || !job->outcome.inputs_ended);
    if (job->config.hooks && is_last)
        job->config.hooks->passed_last_barrier(job->config.hooks, stage);
}
