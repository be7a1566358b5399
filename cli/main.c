/* The program: picks a command. */
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/monitor/terminal.h"

static int run_command(const mr_command *command, char **argv)
{
    mr_arguments arguments = { 0 };
    mr_error err;
    bool parsed = mr_arguments_parse(&arguments, command->name, command->flags, argv, &err) &&
                  mr_terminal_open(arguments.log_format, &err);
    if (parsed && arguments.paths.count && !*command->operands)
        parsed = mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "`millrace %s` takes no file", command->name);
    for (uint32_t i = 0; parsed && i < arguments.repeated.count; i++)
        mr_log(MR_LOG_NOTE, "%s is given more than once, and the last counts", arguments.repeated.items[i]);
    int status;
    if (!parsed) {
        status = mr_cli_fail(&err);
    } else if (arguments.help) {
        mr_buf text = { 0 };
        mr_write_help(&text, command);
        status = mr_cli_print_and_free(&text);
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
    for (const mr_command *command = mr_commands; command->name; command++)
        mr_nearest_offer(&nearest, command->name);
    mr_error_set(&err, MR_FAULT_USAGE, MR_NO_SPAN, "there is no command \"%s\"", name);
    if (nearest.best)
        mr_error_hint(&err, "Did you mean \"%s\"?", nearest.best);
    else
        mr_error_hint(&err, "`millrace --help` lists the commands.");
    return mr_cli_fail(&err);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN); /* A closed pipe and a file at its size limit are errors that a write reports. */
    signal(SIGXFSZ, SIG_IGN);
    mr_buf text = { 0 };
    if (argc < 2) {
        mr_write_overview(&text);
        bool written = mr_fd_write(STDERR_FILENO, mr_buf_bytes(&text));
        mr_buf_free(&text);
        return written ? MR_EXIT_USAGE : MR_EXIT_FAILED;
    }
    for (const mr_command *command = mr_commands; command->name; command++)
        if (strcmp(argv[1], command->name) == 0)
            return run_command(command, argv + 2);
    if (strcmp(argv[1], "--version") == 0)
        mr_write_version(&text);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        mr_write_overview(&text);
    else
        return refuse_command(argv[1]);
    return mr_cli_print_and_free(&text);
}
