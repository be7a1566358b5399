#include "rt/time/time_warnings.h"

#include "base/log.h"
#include "expr/convert.h"
#include "rt/stage.h"

static mr_job *job_of(mr_ctx *ctx)
{
    return mr_chain_fiber_of(ctx)->stage->worker->job;
}

static const char *describe_origin(mr_ctx *ctx)
{
    const mr_partition *partition = ctx->origin.partition;
    return partition ? mr_arena_format(&ctx->arena, " of table \"%s\" (%s %" PRId64 ")", partition->table->name,
                                       partition->label, ctx->origin.offset)
                     : "";
}

static const char *describe_time(const mr_node *node, int64_t time_us, mr_ctx *ctx)
{
    mr_buf text = { .arena = &ctx->arena };
    mr_value_format(&text, &mr_type_timestamp, &MR_INTEGER(time_us), node->query->session->zone);
    return mr_buf_string(&text);
}

static int64_t longest_delay_us(const mr_graph *graph, const mr_query *query)
{
    int64_t delay_us = 0;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->query == query)
            delay_us = MR_MAX(delay_us, graph->nodes[id]->watermark.delay_us);
    return delay_us;
}

void mr_warn_of_late_row(const mr_node *node, int64_t time_us, mr_ctx *ctx)
{
    mr_job *job = job_of(ctx);
    int64_t watermark_us = ctx->watermark_us + node->waits_for_ties;
    int64_t behind_us = mr_add_saturating(watermark_us, -MR_MAX(time_us, -INT64_MAX));
    int64_t needed_us = mr_add_saturating(longest_delay_us(job->topology.graph, node->query),
                                          MR_MAX(behind_us, 0) + (behind_us < INT64_MAX));
    _Atomic int64_t *warned = &job->input_times[node->id].warned_delay_us;
    int64_t warned_us = atomic_load(warned);
    if (needed_us / 2 < warned_us || !atomic_compare_exchange_strong(warned, &warned_us, needed_us))
        return;
    int64_t seconds = needed_us / MR_US_PER_SECOND + (needed_us % MR_US_PER_SECOND > 0);
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_RECORD, MR_NO_SPAN, "query \"%s\" dropped a late row%s", node->query->name,
                 describe_origin(ctx));
    mr_error_cause(&warning, "Its event time is %s, and the watermark had reached %s.",
                   describe_time(node, time_us, ctx), describe_time(node, watermark_us, ctx));
    mr_error_hint(&warning,
                  "DELAY OF INTERVAL %" PRId64 " SECOND%s would have kept it. Further ones are counted, and go to "
                  "system.late.",
                  seconds, seconds == 1 ? "" : "S");
    mr_log_error(MR_LOG_WARNING, &warning);
}

void mr_warn_of_null_time(const mr_node *node, const mr_expr *time, mr_ctx *ctx)
{
    _Atomic bool *warned = &job_of(ctx)->input_times[node->id].warned_of_null;
    if (!node->streaming || ctx->is_rehearsal || atomic_load(warned) || atomic_exchange(warned, true))
        return;
    mr_buf name = { .arena = &ctx->arena };
    mr_expr_print(&name, time);
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_RECORD, MR_NO_SPAN, "query \"%s\" dropped a row%s, since its time \"%s\" is null",
                 node->query->name, describe_origin(ctx), mr_buf_string(&name));
    mr_error_cause(&warning, "A row with no time is in no window.");
    mr_error_hint(&warning, "Check the column's name and format, or leave such rows out with WHERE … IS NOT NULL. "
                            "Further ones are not printed.");
    mr_log_error(MR_LOG_WARNING, &warning);
}

void mr_stop_for_stale_results(const mr_node *node, mr_ctx *ctx)
{
    mr_error_set(
        &ctx->error, MR_FAULT_USAGE, node->where,
        "query \"%s\" cannot take a row%s out of order, since that changes results that its OVER has passed on",
        node->query->name, describe_origin(ctx));
    mr_error_cause(&ctx->error, "In update mode, the operator after the OVER cannot take them back.");
    mr_error_hint(&ctx->error, "Set 'outputMode' = 'upsert' to have them corrected, or 'append' to wait for the "
                               "watermark.");
    mr_abort(ctx);
}
