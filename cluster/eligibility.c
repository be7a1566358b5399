/* What a cluster may do with a graph: run it at all, send an edge's rows without a transaction, or leave them in place.
 */
#include "cluster/routes.h"
#include "connectors/kafka/client.h"
#include "sql/join_plan.h"

enum { NAME_BYTES_MAX = 200 };

static bool is_kafka(const mr_table *table)
{
    return strcmp(table->connector, "kafka") == 0;
}

static const char *servers_of(const mr_table *table)
{
    return mr_option_text(table, "kafka.bootstrap.servers", "");
}

static bool admits_sink(const mr_output *output, const mr_table *home, mr_error *err)
{
    const mr_table *table = output->table;
    if (!output->by_epoch || (is_kafka(table) && strcmp(servers_of(table), servers_of(home)) == 0))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, table->where, "a cluster cannot write table \"%s\" exactly once", table->name);
    if (!is_kafka(table)) {
        mr_error_cause(err, "A %s sink publishes from one machine's checkpoint directory.", table->connector);
        return mr_error_hint(err, "Write to Kafka, and copy that topic with a pipeline that runs without --cluster.");
    }
    mr_error_cause(err, "Its rows share a transaction with the state, which is in the Kafka of table \"%s\".",
                   home->name);
    return mr_error_hint(err, "Give both tables the same \"kafka.bootstrap.servers\", or deliver at least once.");
}

bool mr_cluster_check_eligible(const mr_topology *topology, const char *name, const mr_table **home, mr_error *err)
{
    if (!mr_kafka_topic_name_is_legal(mr_bytes_of(name)) || strlen(name) > NAME_BYTES_MAX)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN,
                            "--cluster takes a name of 1 to %d letters, digits, dots, underscores and hyphens",
                            NAME_BYTES_MAX);
    for (const mr_stage_plan *stage = topology->stages; stage < topology->stages + topology->stage_count; stage++) {
        if (stage->kind != MR_STAGE_SOURCE || !stage->heads[0]->streaming)
            continue;
        const mr_table *table = stage->input->table;
        if (!is_kafka(table)) {
            mr_error_set(err, MR_FAULT_USAGE, table->where, "a cluster cannot share table \"%s\"", table->name);
            mr_error_cause(err, "It shares Kafka partitions, and this is a %s source.", table->connector);
            return mr_error_hint(err, "Copy the table to Kafka with a pipeline that runs without --cluster.");
        }
        *home = *home ? *home : table;
    }
    if (!*home)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--cluster needs a query that reads a stream from Kafka");
    for (uint32_t i = 0; i < topology->graph->query_count; i++)
        if (!admits_sink(topology->graph->queries[i]->root->sink, *home, err))
            return false;
    return true;
}

static const uint32_t unsteady[] = { MR_FN_VOLATILE, MR_FN_CLOCK, MR_FN_USERS };

static void collect_flags(const mr_expr *expr, uint32_t *found)
{
    for (size_t i = 0; expr && i < MR_COUNT(unsteady); i++)
        *found |= mr_expr_calls_any(expr, unsteady[i]) ? unsteady[i] : 0;
}

/* The flags of what the sender evaluates for a keyed node, before the exchange. */
static uint32_t routing_flags(const mr_node *keyed, uint32_t port)
{
    uint32_t found = 0;
    for (uint32_t i = 0; mr_node_key(keyed, port, i); i++)
        collect_flags(mr_node_key(keyed, port, i), &found);
    for (uint32_t i = 0; keyed->kind == MR_NODE_JOIN && i < keyed->join.plan->sides[port].filter.count; i++)
        collect_flags(keyed->join.plan->sides[port].filter.exprs[i], &found);
    return found;
}

static uint32_t flags_of(const mr_node *node)
{
    uint32_t found = 0;
    for (size_t i = 0; i < MR_COUNT(unsteady); i++)
        found |= mr_node_calls_any(node, unsteady[i]) ? unsteady[i] : 0;
    return node->kind == MR_NODE_GENERATE && node->generate.hosted ? MR_FN_USERS : found;
}

/* NULL if a replay gives the same rows, provided that the joined tables are the same. */
static const char *why_unrepeatable(const mr_topology *topology, const mr_stage_plan *from, const mr_node *keyed,
                                    bool *any_joins_table)
{
    if (from->kind != MR_STAGE_SOURCE)
        return "it depends on the order of arrival";
    if (!mr_option_bool(from->input->table, "failOnDataLoss", true))
        return "offsets may go back when failOnDataLoss is false";
    for (uint32_t i = 0; i < from->head_count; i++) {
        uint32_t flags = 0;
        bool joins_table = false;
        const mr_node *input = from->heads[i], *node;
        for (; (node = topology->consumers[input->id]) && !mr_node_is_keyed(node); input = node) {
            flags |= flags_of(node);
            joins_table |= node->kind == MR_NODE_TABLE_JOIN;
        }
        if (node != keyed)
            continue;
        flags |= routing_flags(keyed, keyed->inputs[0] != input);
        *any_joins_table |= joins_table;
        if (flags & MR_FN_USERS)
            return "a user's function may not repeat its answers";
        if (flags)
            return flags & MR_FN_CLOCK ? "it reads the clock" : "it is random";
    }
    return NULL;
}

mr_delivery_mode mr_choose_delivery_mode(const mr_topology *topology, const mr_stage_plan *from, const mr_node *keyed,
                                         const char **reason)
{
    bool joins_table = false;
    if ((*reason = why_unrepeatable(topology, from, keyed, &joins_table)))
        return MR_TRANSACTIONAL;
    *reason = joins_table ? "a joined table may change" : NULL;
    return joins_table ? MR_FORWARDED : MR_DIRECT;
}

static mr_kafka_partitioning trace_column(const mr_node *node, uint32_t column);

static mr_kafka_partitioning trace(const mr_node *input, const mr_expr *expr)
{
    while (expr->kind == MR_EXPR_SHARED)
        expr = expr->args[0];
    return expr->kind == MR_EXPR_COLUMN ? trace_column(input, expr->index) : (mr_kafka_partitioning){ 0 };
}

/* The declared partitioning whose column this is, if the node's rows are still in the task that read them. Otherwise
 * zeroed. */
static mr_kafka_partitioning trace_column(const mr_node *node, uint32_t column)
{
    mr_kafka_partitioning none = { 0 }, partitionings[2];
    if (node->kind == MR_NODE_SCAN) {
        bool declared_partitions = node->streaming && mr_kafka_partitioning_of(node->scan).column == (int)column;
        return declared_partitions ? mr_kafka_partitioning_of(node->scan) : none;
    }
    if (mr_node_is_keyed(node) && !mr_find_declared_partitionings(node, partitionings))
        return none;
    int source = mr_node_input_column(node, column);
    return source < 0 ? none : trace_column(node->inputs[0], (uint32_t)source);
}

bool mr_find_declared_partitionings(const mr_node *keyed, mr_kafka_partitioning partitionings[2])
{
    for (uint32_t i = 0; keyed->emit != MR_EMIT_WHOLE && mr_node_key(keyed, 0, i); i++) {
        partitionings[0] = trace(keyed->inputs[0], mr_node_key(keyed, 0, i));
        partitionings[1] =
            keyed->input_count > 1 ? trace(keyed->inputs[1], mr_node_key(keyed, 1, i)) : partitionings[0];
        if (partitionings[0].input && partitionings[1].input && partitionings[0].by_crc32 == partitionings[1].by_crc32)
            return true;
    }
    partitionings[0] = partitionings[1] = (mr_kafka_partitioning){ 0 };
    return false;
}
