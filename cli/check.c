/* Compiling the pipeline that the arguments name, and `millrace check`. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/cli.h"
#include "cluster/cluster.h"
#include "engine/operator_ids.h"
#include "engine/own_files.h"
#include "expr/json/json.h"
#include "rt/checkpoint/bucket/checkpoint.h"
#include "rt/checkpoint/metadata.h"
#include "sql/analyzer/analyzer.h"
#include "sql/planner.h"
#include "udf/catalog.h"

enum { SQL_BYTES_MAX = 16 << 20 };

mr_plan *mr_cli_compile_text(const mr_arguments *arguments, const char *name, mr_bytes text, const mr_catalog *scripted,
                             mr_error *err)
{
    mr_buf whole = { 0 };
    if (arguments->only_query) {
        mr_buf_append(&whole, text.data, text.size);
        mr_buf_printf(&whole, "\n;\n%s", arguments->only_query);
        text = mr_buf_bytes(&whole);
    }
    mr_log_set_source(name, text);
    mr_catalog catalog = mr_udf_catalog(NULL);
    if (scripted)
        catalog = (mr_catalog){ scripted->declare, scripted->read, scripted->write, catalog.load,
                                .review = scripted->review };
    char *path = mr_strdup(name);
    mr_sql_request request = { text,
                               arguments->variables.items,
                               arguments->settings.items,
                               arguments->variables.count,
                               arguments->settings.count,
                               .scripted = scripted != NULL,
                               .catalog = &catalog,
                               .directory = dirname(path),
                               .only_last_query = arguments->only_query != NULL,
                               .only_analyze = arguments->schema };
    mr_plan *plan = mr_sql_compile(&request, err);
    free(path);
    mr_buf_free(&whole);
    if (plan && !scripted)
        mr_plan_log_notes(plan);
    return plan;
}

mr_plan *mr_cli_compile_file(const mr_arguments *arguments, const char *path, const mr_catalog *scripted, mr_error *err)
{
    mr_buf text = { 0 };
    mr_plan *plan = NULL;
    if (mr_file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, SQL_BYTES_MAX, &text, err))
        plan = mr_cli_compile_text(arguments, path, mr_buf_bytes(&text), scripted, err);
    mr_buf_free(&text);
    return plan;
}

mr_plan *mr_cli_compile(const mr_arguments *arguments, mr_error *err)
{
    mr_plan *plan = NULL;
    if (arguments->paths.count + (arguments->sql != NULL) != 1)
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "give one pipeline: a file, or -e 'SQL'");
    else if (arguments->sql)
        plan = mr_cli_compile_text(arguments, "-e", mr_bytes_of(arguments->sql), NULL, err);
    else
        plan = mr_cli_compile_file(arguments, arguments->paths.items[0], NULL, err);
    if (!plan)
        err->fault = MR_FAULT_USAGE;
    return plan;
}

static bool compare_with_checkpoint(mr_buf *out, mr_plan *plan, const char *directory, mr_error *err)
{
    mr_buf_printf(out, "\ncheckpoint %s\n", directory);
    mr_bucket_checkpoint *bucket = NULL;
    if (mr_is_bucket_url(directory) && !(bucket = mr_bucket_checkpoint_open(&(mr_bucket_config){ directory }, err)))
        return false;
    directory = bucket ? mr_bucket_checkpoint_directory(bucket) : directory;
    bool compared =
        ((!bucket || mr_bucket_checkpoint_peek(bucket, err)) && mr_settle_operator_ids(plan, directory, err) &&
         mr_metadata_compare(out, mr_plan_streaming_graph(plan), directory, err)) ||
        mr_bucket_checkpoint_explain(bucket, err);
    mr_bucket_checkpoint_close(bucket);
    return compared;
}

static bool describe_cluster(mr_buf *out, const mr_plan *plan, const mr_pipeline_options *options, mr_error *err)
{
    if (options->checkpoint && mr_is_bucket_url(options->checkpoint) && !mr_pipeline_check_bucket(options, err))
        return false;
    mr_routes routes;
    bool ok = mr_routes_plan(&routes, plan, options->cluster, err);
    if (ok)
        mr_routes_explain(out, &routes);
    if (ok && options->checkpoint) {
        mr_buf_printf(out, "\ncheckpoint %s\n", options->checkpoint);
        ok = mr_cluster_compare(out, &routes, options->checkpoint, err);
    }
    mr_routes_free(&routes);
    return ok;
}

static bool describe(mr_buf *out, mr_plan *plan, const mr_arguments *arguments, mr_error *err)
{
    for (uint32_t i = 0; arguments->schema && i < plan->query_count; i++) {
        mr_json_write_type(out, plan->queries[i]->root->schema);
        if (mr_reads_a_stream(plan->queries[i]->root)) {
            out->size--; /* The object gets one more member. */
            mr_buf_text(out, ",\"isStreaming\":true}");
        }
        mr_buf_byte(out, '\n');
    }
    if (arguments->schema)
        return true;
    mr_plan_explain(out, plan);
    const mr_pipeline_options *options = &arguments->pipeline;
    mr_buf stored = { 0 };
    bool ok =
        mr_udf_verify(plan, err) && mr_check_own_files_unread(plan, options, err) &&
        (options->cluster ? describe_cluster(&stored, plan, options, err)
                          : !options->checkpoint || compare_with_checkpoint(&stored, plan, options->checkpoint, err));
    mr_log_append_masked(out, mr_buf_string(&stored)); /* State of format version 1 may be described with a secret. */
    mr_buf_free(&stored);
    return ok;
}

/* The command takes every flag of `run`, so that one command line serves both. */
static void note_unused_flags(const mr_arguments *arguments)
{
    const mr_pipeline_options *options = &arguments->pipeline;
    if (options->worker_count || options->cpus || options->available_now || options->allow_state_change ||
        options->progress || arguments->http || options->checkpoint_is_temporary)
        mr_log(MR_LOG_NOTE, "`check` does not try the flags that only concern running, such as --workers and --http");
    if (arguments->schema && (options->checkpoint || options->cluster))
        mr_log(MR_LOG_NOTE, "--checkpoint and --cluster are ignored with --schema");
}

/* It frees the plan. */
static int print_description(mr_plan *plan, const mr_arguments *arguments)
{
    mr_error err;
    mr_buf text = { 0 };
    bool ok = describe(&text, plan, arguments, &err) && mr_cli_write(mr_buf_bytes(&text), &err);
    int status = ok ? MR_EXIT_DONE : mr_cli_fail(&err);
    mr_buf_free(&text);
    mr_plan_free(plan);
    return status;
}

static int check_each(const mr_arguments *arguments)
{
    mr_error err;
    if (arguments->paths.count || arguments->sql) {
        mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "--each reads standard input, and takes no other pipeline");
        return mr_cli_fail(&err);
    }
    int status = MR_EXIT_DONE;
    char *script = NULL;
    size_t capacity = 0;
    while (status == MR_EXIT_DONE && getdelim(&script, &capacity, '\0', stdin) > 0) {
        mr_plan *plan = mr_cli_compile_text(arguments, "-", mr_bytes_of(script), NULL, &err);
        err.fault = MR_FAULT_USAGE;
        status = plan ? print_description(plan, arguments) : mr_cli_fail(&err);
    }
    free(script);
    return status;
}

int mr_command_check(const mr_arguments *arguments)
{
    mr_error err;
    note_unused_flags(arguments);
    if (arguments->each)
        return check_each(arguments);
    mr_plan *plan = mr_cli_compile(arguments, &err);
    return plan ? print_description(plan, arguments) : mr_cli_fail(&err);
}
