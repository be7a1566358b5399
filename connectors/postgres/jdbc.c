/* The options of `jdbc` tables, which have Spark's names, and what can be checked without connecting. */
#include <strings.h>

#include "base/log.h"
#include "connectors/postgres/postgres.h"
#include "expr/convert.h"

enum { CONNECTIONS_MAX = 64, BATCH_ROWS_MAX = 100000 };

#define FOR_READING .only = MR_FOR_READING, .is_harmless = true
#define FOR_WRITING .only = MR_FOR_WRITING, .is_harmless = true

static const mr_option_spec options[] = {
    { MR_OPTION_TEXT, "url" },
    { MR_OPTION_TEXT, "dbtable", .excludes = "query" },
    { MR_OPTION_TEXT, "query" },
    { MR_OPTION_DURATION, "refreshInterval", FOR_READING },
    { MR_OPTION_TEXT, "key", FOR_WRITING },
    { MR_OPTION_CHOICE, "delivery", "at-least-once|exactly-once", FOR_WRITING },
    { MR_OPTION_BOOLEAN, "errorIfExists", FOR_WRITING },
    { MR_OPTION_INTEGER, "batchsize", FOR_WRITING },
    { MR_OPTION_INTEGER, "numPartitions", FOR_WRITING },
    { MR_OPTION_IGNORED, "driver" },
    { MR_OPTION_IGNORED, "fetchsize" },
    { MR_OPTION_IGNORED, "partitionColumn" },
    { MR_OPTION_IGNORED, "lowerBound" },
    { MR_OPTION_IGNORED, "upperBound" },
    { MR_OPTION_IGNORED, "pushDownPredicate" },
    { MR_OPTION_IGNORED, "truncate" },
    { MR_OPTION_INCLUDE, .included = mr_pg_property_options },
    { 0 },
};

/* Under `millrace test`, an unset variable leaves its option empty. */
static bool is_given(const mr_table *table, const char *name)
{
    const mr_option *option = mr_option_find(table, name);
    return option && (*option->value || option->variable);
}

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    mr_pg_address address = { 0 };
    bool is_url_unset = is_given(table, "url") && !*mr_option_text(table, "url", "");
    if (!is_url_unset && !mr_pg_address_of(table, &plan->arena, &address, err))
        return false;
    for (uint32_t i = 0; i < address.count; i++)
        if (strstr(address.keywords[i], "password"))
            mr_log_hide_text(mr_bytes_of(address.values[i]));
    if (!is_given(table, "dbtable") && !is_given(table, "query")) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" needs the option \"dbtable\"", table->name);
        return mr_error_hint(err, "Give it the name of the table in PostgreSQL. For reading, 'query' will also do.");
    }
    if (mr_option_duration_us(table, "refreshInterval", 1) <= 0)
        return mr_option_refuse(table, "refreshInterval", "must be longer than zero", err);
    return mr_option_check_range(table, "numPartitions", 1, CONNECTIONS_MAX, err) &&
           mr_option_check_range(table, "batchsize", 1, BATCH_ROWS_MAX, err);
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    if (input->stream_keyword) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "cannot read table \"%s\" as a stream", table->name);
        return mr_error_hint(err, "A jdbc table is static. Join it with 'refreshInterval', or read its changes from "
                                  "Kafka with 'format' = 'debezium-json'.");
    }
    /* The key is for writing. It would make the planner expect changes. */
    mr_table *keyless = mr_arena_copy(&plan->arena, table, sizeof *table);
    keyless->primary_key_count = 0;
    input->table = table->primary_key_count ? keyless : table;
    input->refresh_us = mr_option_duration_us(table, "refreshInterval", 0);
    return input->schema || (input->schema = mr_pg_stored_columns(plan, table, err));
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    mr_column_list *key = MR_ARENA_NEW(&plan->arena, mr_column_list);
    output->connector_data = key;
    output->by_epoch = strcasecmp(mr_option_text(table, "delivery", ""), "exactly-once") == 0;
    if (mr_option_find(table, "query"))
        return mr_option_refuse(table, "query", "cannot be written to: name a table in \"dbtable\"", err);
    mr_bytes name = mr_trim_blanks(mr_bytes_of(mr_option_text(table, "dbtable", "")));
    if (name.size && *name.data == '(')
        return mr_option_refuse(table, "dbtable", "is a query, which cannot be written to", err);
    if (!mr_columns_of_key(table, output->schema, &plan->arena, key, err))
        return false;
    if (output->mode == MR_MODE_COMPLETE || (output->mode == MR_MODE_UPSERT && !key->count)) {
        mr_option_refuse(table, "outputMode", output->mode == MR_MODE_UPSERT ? "needs a key" : "cannot be 'complete'",
                         err);
        return mr_error_hint(
            err, "With a PRIMARY KEY, or the option 'key', upsert mode keeps the table equal to the result.");
    }
    if (key->count && !output->mode_given) {
        output->mode = MR_MODE_UPSERT;
        output->key = key->items;
        output->key_count = key->count;
    }
    return true;
}

static mr_sink *open_sink(const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    return output->by_epoch || !env->streaming ? mr_pg_transactions_open(output, env, err)
                                               : mr_pg_sink_open(output, env, err);
}

const mr_connector mr_jdbc_connector = {
    .name = "jdbc",
    .options = options,
    .declare = declare,
    .read = plan_read,
    .write = plan_write,
    .open_source = mr_pg_source_open,
    .open_sink = open_sink,
    .default_mode = MR_MODE_APPEND,
    .takes_upserts = true,
};
