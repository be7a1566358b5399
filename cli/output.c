/* How a command prints its result or its error. */
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/cli.h"

int mr_cli_fail(const mr_error *err)
{
    mr_log_error(MR_LOG_ERROR, err);
    return err->fault == MR_FAULT_USAGE ? MR_EXIT_USAGE : MR_EXIT_FAILED;
}

bool mr_cli_write(mr_bytes text, mr_error *err)
{
    return mr_fd_write(STDOUT_FILENO, text) || mr_error_system(err, "could not write to standard output");
}

bool mr_cli_print(mr_bytes text)
{
    mr_error err;
    return mr_cli_write(text, &err) || !mr_cli_fail(&err);
}

int mr_cli_print_and_free(mr_buf *text)
{
    bool printed = mr_cli_print(mr_buf_bytes(text));
    mr_buf_free(text);
    return printed ? MR_EXIT_DONE : MR_EXIT_FAILED;
}
