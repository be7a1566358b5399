#include "rt/row_ids.h"

#include <endian.h>
#include <xxhash.h>

#include "connectors/options.h"
#include "sql/join_plan.h"
#include "sql/planner.h"

uint64_t mr_id_combine(uint64_t first, uint64_t second)
{
    uint64_t stored = htole64(second), hash = XXH3_64bits_withSeed(&stored, sizeof stored, first);
    return hash ? hash : 1;
}

static uint64_t add_text(uint64_t id, const char *text)
{
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, id);
}

/* The timestamp is included because a topic that is deleted and made again repeats its offsets. */
static uint64_t record_id(const mr_origin *origin)
{
    uint64_t partition = add_text(add_text(0, origin->partition->table->name), origin->partition->label);
    return mr_id_combine(mr_id_combine(partition, (uint64_t)origin->offset), (uint64_t)origin->sent_us);
}

uint64_t mr_origin_id(const mr_origin *origin)
{
    return origin->id || !origin->partition ? origin->id : record_id(origin);
}

uint64_t mr_row_id(const mr_op *op, const mr_ctx *ctx)
{
    const mr_origin *origin = &ctx->origin;
    uint64_t id = origin->id            ? origin->id
                  : origin->partition   ? record_id(origin)
                  : op->node->streaming ? (uint64_t)origin->arrival_us
                                        : 0;
    return mr_id_combine(id, ctx->state.key.hash);
}

static void describe_source(mr_buf *out, const mr_table *table)
{
    static const char *const places[] = {
        "kafka.bootstrap.servers",
        "subscribe",
        "subscribePattern",
        "assign",
        "topic",
        "path",
        "streamName",
        "streamARN",
        "region",
    };
    for (size_t i = 0; i < MR_COUNT(places); i++)
        mr_buf_printf(out, "\n%s", mr_option_text(table, places[i], ""));
}

/* The plan's own line for a node leaves out what a projection computes, and cuts a long filter short. */
static void describe(mr_buf *out, const mr_node *node)
{
    mr_plan_describe_node(out, node);
    const mr_routine *routine = node->kind == MR_NODE_PROCESS    ? node->process.routine
                                : node->kind == MR_NODE_GENERATE ? node->generate.hosted
                                                                 : NULL;
    if (routine)
        mr_buf_printf(out, "\n%s", routine->handler ? routine->handler : routine->source);
    if (node->kind == MR_NODE_SCAN)
        describe_source(out, node->scan->table);
    if (node->kind == MR_NODE_FILTER)
        mr_expr_print(out, node->filter);
    for (uint32_t i = 0; node->kind == MR_NODE_PROJECT && i < node->schema->field_count; i++)
        if (node->live[i])
            mr_expr_print(out, node->project.exprs[i]);
    if (node->kind == MR_NODE_TABLE_JOIN)
        describe(out, node->join.plan->broadcast->graph.queries[0]->root->inputs[0]);
    for (uint32_t i = 0; i < node->input_count; i++)
        describe(out, node->inputs[i]);
}

uint64_t mr_query_id(const mr_query *query)
{
    mr_buf text = { 0 };
    mr_buf_text(&text, query->name);
    describe(&text, query->root);
    uint64_t id = XXH3_64bits(text.data, text.size);
    mr_buf_free(&text);
    return id;
}
