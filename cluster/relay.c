/* After a task's last barrier, its next owner does everything again. Meanwhile the old owner relays: its sources run
 * the chains that may safely run twice, so that other tasks' keys need not wait, and all its other stages rest. */
#include "cluster/shuffle.h"

static bool is_relayed(const mr_job_hooks *hooks, const mr_stage *source, const mr_node *keyed)
{
    const mr_routes *routes = ((const mr_cluster_task *)hooks)->cluster->routes;
    for (const mr_repartition_topic *at = routes->repartition_topics;
         at != routes->repartition_topics + routes->repartition_topic_count; at++)
        for (uint32_t i = 0; at->stage->heads[0] == keyed && i < at->shuffle_edge_count; i++)
            if (at->shuffle_edges[i].from->index == source->plan->index)
                return mr_shuffle_edge_is_relayed(&at->shuffle_edges[i]);
    return false;
}

static void rest(mr_stage *stage)
{
}

static void ignore_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
}

void mr_shuffle_begin_relaying(const mr_job_hooks *hooks, mr_stage *stage)
{
    stage->drops_bad_rows = true;
    if (stage->plan->kind != MR_STAGE_SOURCE)
        stage->poll = rest;
    for (uint32_t i = 0; stage->plan->kind == MR_STAGE_SOURCE && i < stage->plan->head_count; i++) {
        const mr_op *last = stage->chains[i];
        while (last->next)
            last = last->next;
        if (!is_relayed(hooks, stage, last->node))
            stage->chains[i]->on_row = ignore_row;
    }
}
