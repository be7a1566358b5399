/* cli/cli.h: the commands, and what they share. Each command returns the program's exit status. */
#pragma once

#include "engine/pipeline.h"

enum { MR_EXIT_DONE, MR_EXIT_FAILED, MR_EXIT_USAGE, MR_EXIT_REJECTED };

#define MR_CLI_REFUSE(err, ...) mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, __VA_ARGS__)

typedef struct {
    const char **items;
    uint32_t count;
} mr_strings;

typedef struct {
    const char *brokers, *input, *output, *rates, *warm_up, *duration, *timeout;
    const char *payload, *field, *every, *isolation_level, *name, *plot;
    mr_strings properties;
} mr_bench_arguments;

typedef struct {
    mr_arena arena;
    mr_strings paths, variables, settings, options;
    mr_strings repeated;    /* Flags that take one value and were given another. */
    const char *sql;        /* From -e. */
    const char *only_query; /* Takes the place of the pipeline's own queries. Or NULL. */
    const char *http, *log_format, *key, *since;
    mr_pipeline_options pipeline;
    mr_bench_arguments bench;
    struct {
        const char *operator_number, *timestamp;
        bool keep_state;
    } state;
    bool update, restart, schema, each, json, dry_run, help;
} mr_arguments;

/* `flags` names those that the command takes, each between spaces. */
MR_MUST_USE bool mr_arguments_parse(mr_arguments *out, const char *command, const char *flags, char **argv,
                                    mr_error *err);

MR_MUST_USE bool mr_cli_read_past_time(const char *text, int64_t *time_us); /* A timestamp, or milliseconds. */

typedef struct {
    const char *name, *operands, *summary, *flags, *help, *examples;
    int (*run)(const mr_arguments *arguments);
} mr_command;

extern const mr_command mr_commands[]; /* Ends with a zeroed one. */

void mr_write_overview(mr_buf *out);
void mr_write_help(mr_buf *out, const mr_command *command);
void mr_write_version(mr_buf *out);

int mr_command_run(const mr_arguments *arguments);
int mr_command_check(const mr_arguments *arguments);
int mr_command_test(const mr_arguments *arguments);
int mr_command_status(const mr_arguments *arguments);
int mr_command_state(const mr_arguments *arguments);
int mr_command_describe(const mr_arguments *arguments);
int mr_command_lateness(const mr_arguments *arguments);
int mr_command_completion(const mr_arguments *arguments);
int mr_command_man(const mr_arguments *arguments);
int mr_command_bench(const mr_arguments *arguments);
int mr_command_demo(const mr_arguments *arguments);
int mr_command_functions(const mr_arguments *arguments);

int mr_cli_fail(const mr_error *err); /* Prints it, and gives the exit status that it calls for. */
bool mr_cli_print(mr_bytes text);     /* To standard output. Says so if it cannot. */
int mr_cli_print_and_free(mr_buf *text);
MR_MUST_USE bool mr_cli_write(mr_bytes text, mr_error *err);

/* Compiles the text or file, which later messages then quote. With a catalog of its own, it is for a test script. */
mr_plan *mr_cli_compile_text(const mr_arguments *arguments, const char *name, mr_bytes text, const mr_catalog *scripted,
                             mr_error *err);
mr_plan *mr_cli_compile_file(const mr_arguments *arguments, const char *path, const mr_catalog *scripted,
                             mr_error *err);

mr_plan *mr_cli_compile(const mr_arguments *arguments, mr_error *err); /* Its one file, or -e. */

/* Runs the pipeline, with SIGINT and SIGTERM stopping it, and prints how it ended. */
int mr_cli_run(mr_pipeline *pipeline, bool report_totals);
