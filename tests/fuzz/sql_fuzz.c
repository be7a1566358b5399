/* Compiles the input as a pipeline, after a few tables for it to name, and prints the plan or the error. */
#include <stdlib.h>

#include "base/log.h"
#include "sql/planner.h"
#include "sql/sql.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char tables[] =
    "CREATE TABLE s (k STRING, n INT, ts TIMESTAMP, xs ARRAY<INT>, r STRUCT<a INT, b STRING>) USING memory;\n"
    "CREATE TABLE t (k STRING, d DECIMAL(10,2), ts TIMESTAMP, m MAP<STRING, INT>) USING json;\n"
    "CREATE TABLE out USING memory;\n";

/* This catalog stands in for the connectors, which would open whatever files the input names. */
static bool declare_table(mr_plan *plan, mr_table *table, mr_error *err)
{
    return true;
}

static bool read_table(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    if (!table->declared)
        return mr_error_set(err, MR_FAULT_USAGE, table->where, "the table has no columns");
    input->schema = table->declared;
    input->visible_count = table->declared->field_count;
    input->streaming = input->stream_keyword || strcmp(table->connector, "memory") == 0;
    return true;
}

static bool write_table(mr_plan *plan, mr_output *output, mr_error *err)
{
    output->mode = (mr_output_mode)(output->schema->field_count % 3);
    output->mode_given = true;
    return true;
}

static void compile(mr_bytes text)
{
    static const mr_catalog catalog = { declare_table, read_table, write_table };
    static const char *const variables[] = { "A=k", "B=it's" };
    mr_sql_request request = { .text = text, .variables = variables, .variable_count = 2, .catalog = &catalog };
    mr_log_set_source("fuzz.sql", text);
    mr_error err;
    mr_buf out = { 0 };
    mr_plan *plan = mr_sql_compile(&request, &err);
    if (plan) {
        mr_plan_explain(&out, plan);
    } else {
        MR_ASSERT(err.fault == MR_FAULT_USAGE && err.what[0]);
        mr_log_format_error(&out, MR_LOG_ERROR, &err);
    }
    mr_plan_free(plan);
    mr_buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (memmem(data, size, "${file:", strlen("${file:")))
        return -1;
    mr_buf text = { 0 };
    mr_buf_text(&text, tables);
    mr_buf_append(&text, data, size);
    compile(mr_buf_bytes(&text));
    mr_buf_free(&text);
    return 0;
}
