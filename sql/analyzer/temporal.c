#include "sql/analyzer/temporal.h"

#include <strings.h>

static bool read_interval(mr_analyzer *analyzer, const mr_expr *expr, const char *what, int64_t *us)
{
    return mr_analyze_duration(analyzer, expr, what, us) &&
           (*us > 0 || mr_analyzer_fail(analyzer, expr->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                                        "%s must be more than zero", what));
}

mr_node *mr_call_recent(mr_context context, const mr_ast_expr *call)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, (mr_relation){ 0 }, "FROM");
    mr_ast_expr *const *args = call->args.items;
    bool has_table = call->args.count == 2 && args[0]->kind == MR_AST_TABLE_ARGUMENT && !args[0]->args.count;
    mr_expr *interval = has_table ? mr_analyze_expr(&scope, args[1]) : NULL;
    if (has_table && !interval)
        return NULL;
    if (!has_table || mr_type_is_number(interval->type)) {
        mr_analyzer_fail(analyzer, call->where, NULL, "recent() takes a table and an interval");
        mr_analyzer_hint(analyzer, "Write recent(TABLE(name), INTERVAL 5 MINUTES).");
        return NULL;
    }
    int64_t interval_us;
    if (!read_interval(analyzer, interval, "the interval of recent()", &interval_us))
        return NULL;
    mr_node *input = mr_analyze_query(context, args[0]->query, NULL);
    mr_node *node = input ? mr_add_node(analyzer, MR_NODE_RECENT, &input, 1, input->schema, call->where) : NULL;
    if (node)
        node->timed.interval_us = interval_us;
    return node;
}

mr_node *mr_make_cool_down(mr_analyzer *analyzer, mr_node *dedup, const mr_ast_expr *interval)
{
    int64_t interval_us;
    if (!dedup || !read_interval(analyzer, mr_analyze_literal(analyzer, interval), "a cool-down", &interval_us))
        return NULL;
    __typeof__(dedup->timed) timed = { dedup->dedup.keys, dedup->dedup.key_count, .interval_us = interval_us };
    dedup->kind = MR_NODE_COOL_DOWN;
    dedup->timed = timed;
    return dedup;
}

static const mr_option *version_option(const mr_table *table)
{
    for (uint32_t i = 0; i < table->option_count; i++)
        if (strcasecmp(table->options[i].name, "versionColumn") == 0)
            return &table->options[i];
    return NULL;
}

/* Leaves *version NULL if versions go by their records' timestamps. */
static bool find_version(mr_analyzer *analyzer, const mr_node *scan, mr_expr **version)
{
    const mr_table *table = scan->scan->table;
    const mr_option *option = version_option(table);
    if (!option && (strcmp(table->connector, "kafka") == 0 || strcmp(table->connector, "memory") == 0))
        return true;
    if (!option) {
        mr_analyzer_fail(analyzer, scan->where, NULL, "cannot tell from when each row of table \"%s\" holds",
                         table->name);
        mr_error_cause(analyzer->binder.error, "The records of a %s table have no timestamps.", table->connector);
        return mr_analyzer_hint(analyzer, "Name a TIMESTAMP column in the table's option 'versionColumn'.");
    }
    int column = mr_declared_column(analyzer, table, (mr_ast_name){ option->value, option->value_at });
    if (column < 0)
        return false;
    mr_expr *time = mr_column_of(analyzer, scan, (uint32_t)column, option->value_at);
    if (!mr_type_is_datetime(time->type))
        return mr_analyzer_fail(analyzer, option->value_at, NULL,
                                "the versionColumn of table \"%s\" must be a TIMESTAMP or a DATE, but is %s",
                                table->name, mr_type_sql(analyzer->scratch, time->type));
    *version = mr_bind_cast(&analyzer->binder, time, &mr_type_timestamp, MR_CAST_EXPLICIT, option->value_at);
    return *version != NULL;
}

static bool check_as_of_join(mr_analyzer *analyzer, const mr_ast_relation *ast, const mr_node *table)
{
    if (ast->join != MR_JOIN_INNER && ast->join != MR_JOIN_LEFT)
        return mr_analyzer_fail(analyzer, ast->where, "UNSUPPORTED_FEATURE",
                                "only an inner or a left join can have FOR SYSTEM_TIME AS OF");
    if (table->kind == MR_NODE_SCAN && table->scan->table->primary_key_count)
        return true;
    mr_analyzer_fail(analyzer, ast->right->where, NULL, "FOR SYSTEM_TIME AS OF needs a table with a PRIMARY KEY");
    return mr_analyzer_hint(analyzer, "Name the table itself, with no WATERMARK, and put conditions on it in ON.");
}

bool mr_make_as_of_join(mr_context context, const mr_ast_relation *ast, mr_relation left, mr_node *table,
                        mr_node *joined)
{
    mr_analyzer *analyzer = context.analyzer;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, left, "FOR SYSTEM_TIME AS OF");
    mr_expr *version = NULL;
    if (!check_as_of_join(analyzer, ast, table) || !find_version(analyzer, table, &version))
        return false;
    mr_expr *time = mr_analyze_expr(&scope, ast->right->as_of);
    if (!time)
        return false;
    if (block.pending_count)
        return mr_analyzer_fail(analyzer, time->where, NULL, "FOR SYSTEM_TIME AS OF takes the stream's event time");
    while (joined->kind != MR_NODE_JOIN || joined->inputs[1] != table)
        joined = joined->inputs[0];
    __typeof__(joined->as_of) as_of = { ast->join == MR_JOIN_LEFT, joined->join.condition, time, version };
    joined->kind = MR_NODE_AS_OF_JOIN;
    joined->as_of = as_of;
    return true;
}
