/* The program: picks a command. */
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "expr/function.h"

#define VAR_AND_SET_HELP                                                                                               \
    "  --var NAME=VALUE      gives ${NAME} its value, before the environment does\n"                                   \
    "  --set SETTING=VALUE   overrides a SET statement\n"

#define RUN_FLAGS                                                                                                      \
    "-e --checkpoint --workers --cpus --available-now --var --set --allow-state-change --progress --http --cluster"

static const struct command {
    const char *name, *operands, *summary, *flags, *help;
    int (*run)(const mr_arguments *arguments);
} commands[] = {
    { "run", "FILE.sql", "runs a pipeline until it is stopped or its inputs end", RUN_FLAGS,
      "  -e SQL                the pipeline itself, in place of a file\n"
      "  --checkpoint DIR      keeps positions and state there, and resumes from them\n"
      "  --available-now       processes what is there at the start, checkpoints and exits\n"
      "  --workers N           default: one for each CPU\n"
      "  --cpus LIST|none      pins the workers to these CPUs, such as 0,2-3\n" VAR_AND_SET_HELP
      "  --allow-state-change  accepts a pipeline that adds or drops state in the checkpoint\n"
      "  --progress FILE       adds a line of JSON to the file every second\n",
      mr_command_run },
    { "check", "FILE.sql", "validates a pipeline without connecting, and prints its plan", RUN_FLAGS " --schema",
      "  -e SQL                the pipeline itself, in place of a file\n"
      "  --checkpoint DIR      lists the state that would be kept, new and dropped\n"
      "  --schema              prints only each query's columns, as Spark's JSON\n" VAR_AND_SET_HELP,
      mr_command_check },
    { "test", "PATH...", "runs test scripts (NAME.test.jsonl beside NAME.sql) with no broker",
      "--update --workers --restart --var --set",
      "  --update              writes what was emitted into the scripts\n"
      "  --workers N           default: 1\n"
      "  --restart             checkpoints, stops and recovers after every step\n" VAR_AND_SET_HELP,
      mr_command_test },
    { "bench", "[RUNS...]", "measures the latency of any Kafka-to-Kafka pipeline, whoever runs it",
      "--brokers --input --output --rate --warm-up --duration --timeout --payload --key --field --every "
      "--isolation-level --kafka --name --json --plot",
      "  --brokers HOST:PORT   the cluster\n"
      "  --input TOPIC         what the pipeline reads\n"
      "  --output TOPIC        what it writes\n"
      "  --rate N[,N...]       records a second; several make a sweep. Default: 1000\n"
      "  --warm-up DURATION    sent at each rate before timing starts. Default: 2s\n"
      "  --duration DURATION   timed at each rate. Default: 10s\n"
      "  --timeout DURATION    how long to wait for the last outputs. Default: 10s\n"
      "  --payload TEMPLATE    a record's value, or @FILE. It may hold {{id}}, {{id%N}}, {{id/N}}, {{random:N}},\n"
      "                        {{now}}, {{now_ms}} and {{pad:N}}. Default: JSON with id, card, amount and ts\n"
      "  --key TEMPLATE        its key. Default: card-{{random:10000}}\n"
      "  --field NAME          the JSON field in which an output has its input's {{id}}. Default: id\n"
      "  --every N             only every Nth input gives an output. Default: 1\n"
      "  --isolation-level L   read_committed, or the default, read_uncommitted\n"
      "  --kafka NAME=VALUE    a client property, in Java's name or librdkafka's\n"
      "  --name LABEL          for the table and the plot. Default: the output topic\n"
      "  --json                prints a line of JSON for each rate, in place of the table\n"
      "  --plot FILE.svg       draws latency against percentile\n\n"
      "RUNS are files that --json wrote earlier, to show beside this run or by themselves:\n"
      "  millrace bench --brokers localhost:9092 --input in --output out --rate 1000,20000 --json >old.jsonl\n"
      "  millrace bench old.jsonl new.jsonl --plot both.svg\n",
      mr_command_bench },
    { "demo", "", "shows an alerting pipeline on an embedded broker", "--workers --set", "", mr_command_demo },
    { "functions", "", "lists the SQL functions, as Markdown", "", "", mr_command_functions },
};

static const char *const planned_commands[] = { "status", "state" };

int mr_cli_fail(const mr_error *err)
{
    mr_log_error(MR_LOG_ERROR, err);
    return err->fault == MR_FAULT_USAGE ? MR_EXIT_USAGE : MR_EXIT_FAILED;
}

bool mr_cli_print(mr_bytes text)
{
    if (mr_fd_write(STDOUT_FILENO, text))
        return true;
    mr_error err;
    mr_error_system(&err, "could not write to standard output");
    mr_log_error(MR_LOG_ERROR, &err);
    return false;
}

static int print_and_free(mr_buf *text)
{
    bool printed = mr_cli_print(mr_buf_bytes(text));
    mr_buf_free(text);
    return printed ? MR_EXIT_DONE : MR_EXIT_FAILED;
}

int mr_command_functions(const mr_arguments *arguments)
{
    mr_buf text = { 0 };
    mr_function_reference(&text);
    return print_and_free(&text);
}

static void write_overview(mr_buf *out)
{
    mr_buf_text(out, "millrace runs Spark SQL streaming queries, one record at a time.\n\n");
    for (size_t i = 0; i < MR_COUNT(commands); i++)
        mr_buf_printf(out, "  millrace %s %-*s %s\n", commands[i].name, 15 - (int)strlen(commands[i].name),
                      commands[i].operands, commands[i].summary);
    mr_buf_text(out,
                "\n`millrace COMMAND --help` lists a command's flags.\n"
                "Exit status: 0 done or stopped, 1 failed, 2 wrong SQL or usage, 3 done but records were rejected.\n");
}

static int run_command(const struct command *command, char **argv)
{
    mr_arguments arguments = { 0 };
    mr_error err;
    bool parsed = mr_arguments_parse(&arguments, command->name, command->flags, argv, &err);
    if (parsed && arguments.paths.count && !*command->operands)
        parsed = mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "`millrace %s` takes no file", command->name);
    int status;
    if (!parsed) {
        status = mr_cli_fail(&err);
    } else if (arguments.help) {
        mr_buf text = { 0 };
        mr_buf_printf(&text, "millrace %s %s\n  %s\n\n%s", command->name, command->operands, command->summary,
                      command->help);
        status = print_and_free(&text);
    } else {
        status = command->run(&arguments);
    }
    mr_log_set_source(NULL, MR_BYTES(""));
    mr_arena_free(&arguments.arena);
    return status;
}

static int refuse_command(const char *name)
{
    mr_error err;
    mr_nearest nearest = { .wanted = name };
    for (size_t i = 0; i < MR_COUNT(commands); i++)
        mr_nearest_offer(&nearest, commands[i].name);
    mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "there is no command \"%s\"", name);
    if (nearest.best)
        mr_error_hint(&err, "Did you mean \"%s\"?", nearest.best);
    else
        mr_error_hint(&err, "`millrace --help` lists the commands.");
    for (size_t i = 0; i < MR_COUNT(planned_commands); i++)
        if (strcmp(name, planned_commands[i]) == 0)
            mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "`millrace %s` is not supported yet", name);
    return mr_cli_fail(&err);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN); /* A closed pipe and a file at its size limit are errors that a write reports. */
    signal(SIGXFSZ, SIG_IGN);
    mr_buf text = { 0 };
    if (argc < 2) {
        write_overview(&text);
        bool written = mr_fd_write(STDERR_FILENO, mr_buf_bytes(&text));
        mr_buf_free(&text);
        return written ? MR_EXIT_USAGE : MR_EXIT_FAILED;
    }
    for (size_t i = 0; i < MR_COUNT(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return run_command(&commands[i], argv + 2);
    if (strcmp(argv[1], "--version") == 0)
        mr_buf_text(&text, "millrace " MR_VERSION "\n");
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        write_overview(&text);
    else
        return refuse_command(argv[1]);
    return print_and_free(&text);
}
