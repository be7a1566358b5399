/* The options of `parquet` and `delta` tables, and what planning needs to know of them. */
#include <strings.h>

#include "connectors/files/files.h"
#include "connectors/lake/lake.h"
#include "sql/parser/ast.h"

static const mr_option_spec common_options[] = {
    { MR_OPTION_TEXT, "path" },
    { MR_OPTION_TEXT, "partitionBy", .only = MR_FOR_WRITING, .is_harmless = true },
    { MR_OPTION_DURATION, "refreshInterval", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_IGNORED, "maxFilesPerTrigger" },
    { MR_OPTION_IGNORED, "maxBytesPerTrigger" },
    { 0 },
};

static const mr_option_spec parquet_options[] = {
    { MR_OPTION_INCLUDE, .included = common_options },
    { MR_OPTION_CHOICE, "compression", "none|snappy|gzip|lz4|zstd", .only = MR_FOR_WRITING, .is_harmless = true },
    { MR_OPTION_BOOLEAN, "recursiveFileLookup", .only = MR_FOR_READING, .is_harmless = true },
    { 0 },
};

static const mr_option_spec delta_options[] = {
    { MR_OPTION_INCLUDE, .included = common_options },
    { MR_OPTION_INTEGER, "versionAsOf" },
    { MR_OPTION_TEXT, "startingVersion", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_BOOLEAN, "skipChangeCommits", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_BOOLEAN, "mergeSchema", .only = MR_FOR_WRITING, .is_harmless = true },
    { MR_OPTION_BOOLEAN, "overwriteSchema", .only = MR_FOR_WRITING, .is_harmless = true },
    { MR_OPTION_TEXT, "txnAppId", .only = MR_FOR_WRITING, .is_harmless = true },
    { MR_OPTION_INTEGER, "txnVersion", .only = MR_FOR_WRITING, .is_harmless = true },
    { 0 },
};

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    const char *path = mr_option_text(table, "path", "");
    if (!*path || strcmp(path, "-") == 0)
        return mr_option_refuse(table, "path", "must name a file or a directory", err);
    if (!mr_option_find(table, "txnAppId") != !mr_option_find(table, "txnVersion"))
        return mr_error_set(err, MR_FAULT_USAGE, table->where,
                            "table \"%s\" needs both txnAppId and txnVersion, or neither", table->name);
    const char *start = mr_option_text(table, "startingVersion", "0");
    if (strcasecmp(start, "latest") != 0 && (!*start || start[strspn(start, "0123456789")]))
        return mr_option_refuse(table, "startingVersion", "must be a version's number, or latest", err);
    return mr_option_duration_us(table, "refreshInterval", 1) > 0 ||
           mr_option_refuse(table, "refreshInterval", "must be longer than zero", err);
}

static bool check_types(const mr_table *table, const mr_type *schema, mr_error *err)
{
    for (mr_kind kind = MR_TIME; kind <= MR_VARIANT; kind++)
        if (mr_type_holds(schema, kind))
            return mr_error_raise(err, MR_FAULT_USAGE, table->where, "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                                  "table \"%s\" cannot hold a TIME, an interval or a variant", table->name);
    return true;
}

static const mr_type *stored_columns(mr_plan *plan, const mr_table *table, mr_error *err)
{
    mr_lake_host host = { table };
    mr_marshal_reader answer;
    const mr_type *type = NULL;
    if (mr_lake_open(&host, "Source", NULL, err) && mr_lake_begin(&host, "describe", 0) &&
        mr_lake_finish(&host, &answer, err)) {
        mr_bytes text = mr_bytes_of(mr_arena_string(&plan->arena, mr_marshal_take_bytes(&answer)));
        type = mr_sql_parse_type(&(mr_binder){ &plan->arena, err, table->session }, text, table->where);
    }
    mr_lake_close(&host);
    return type;
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    if (!input->schema && !(input->schema = stored_columns(plan, table, err)))
        return false;
    input->refresh_us = input->streaming ? 0 : mr_option_duration_us(table, "refreshInterval", 0);
    if (input->streaming) {
        mr_option_note_unused(plan, table, "refreshInterval", "as a stream");
    } else {
        mr_option_note_unused(plan, table, "startingVersion", "without STREAM");
        mr_option_note_unused(plan, table, "skipChangeCommits", "without STREAM");
    }
    return check_types(table, input->schema, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    mr_partitioning *partitioning = MR_ARENA_NEW(&plan->arena, mr_partitioning);
    output->connector_data = partitioning;
    output->by_epoch = true;
    output->append_only = strcmp(output->table->connector, "delta") != 0;
    output->in_batches = !output->append_only && output->mode == MR_MODE_COMPLETE;
    if (strpbrk(mr_option_text(output->table, "path", ""), "*?"))
        return mr_option_refuse(output->table, "path", "must name a directory for writing", err);
    if (mr_option_find(output->table, "versionAsOf"))
        return mr_option_refuse(output->table, "versionAsOf", "names a past version, which cannot be written to", err);
    return check_types(output->table, output->schema, err) &&
           mr_partitioning_plan(plan, output->table, output->schema, partitioning, err);
}

#define LAKE_CONNECTOR(format)                                                                                         \
    {                                                                                                                  \
        .name = #format, .options = format##_options, .declare = declare, .read = plan_read, .write = plan_write,      \
        .open_source = mr_lake_source_open, .open_sink = mr_lake_sink_open, .default_mode = MR_MODE_APPEND             \
    }

const mr_connector mr_parquet_connector = LAKE_CONNECTOR(parquet), mr_delta_connector = LAKE_CONNECTOR(delta);
