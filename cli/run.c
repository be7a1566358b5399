/* `millrace run`. */
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/cli.h"
#include "cli/dry_run.h"
#include "cli/monitor/server.h"
#include "cli/monitor/terminal.h"

enum { LINGER_SECONDS = 5 };
#define RUN_ENDED SIGUSR2 /* The signal that ends the thread that waits for signals. */

static sigset_t awaited_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, RUN_ENDED);
    return signals;
}

static void *await_signals(void *pipeline)
{
    sigset_t signals = awaited_signals();
    bool stopping = false;
    for (siginfo_t info;;) {
        int number = sigwaitinfo(&signals, &info);
        if (number == RUN_ENDED && info.si_pid == getpid())
            return NULL;
        if (number != SIGINT && number != SIGTERM)
            continue;
        /* A second signal forces the exit only at a terminal, because tools such as timeout(1) send one request
         * twice. */
        if (stopping && number == SIGINT && info.si_code == SI_KERNEL) {
            mr_log(MR_LOG_NOTE, "stopped at once, with no last checkpoint");
            _exit(MR_EXIT_FAILED);
        }
        stopping = true;
        mr_pipeline_stop(pipeline);
    }
}

static void report(const mr_pipeline_totals *totals)
{
    const mr_job_totals *jobs = &totals->jobs;
    mr_buf line = { 0 };
    mr_buf_printf(&line, "read %" PRIu64 " record%s, wrote %" PRIu64 " row%s, rejected %" PRIu64 ", late %" PRIu64,
                  jobs->read, jobs->read == 1 ? "" : "s", jobs->written, jobs->written == 1 ? "" : "s",
                  totals->rejected, jobs->late);
    if (jobs->tombstones)
        mr_buf_printf(&line, ", skipped %" PRIu64 " tombstone%s", jobs->tombstones, jobs->tombstones == 1 ? "" : "s");
    if (jobs->future)
        mr_buf_printf(&line, ", %" PRIu64 " ahead of the clock", jobs->future);
    mr_log(MR_LOG_NOTE, "%s", mr_buf_string(&line));
    mr_buf_free(&line);
}

/* Each worker has connections to every broker, and RocksDB keeps its files open. */
static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int mr_cli_run(mr_pipeline *pipeline, bool report_totals)
{
    allow_many_files();
    sigset_t signals = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    mr_error err;
    pthread_t listener;
    if (!mr_thread_start(&listener, "mr-signals", await_signals, pipeline, &err))
        return mr_cli_fail(&err);

    mr_pipeline_totals totals;
    bool succeeded = mr_pipeline_run(pipeline, &totals, &err);
    pthread_kill(listener, RUN_ENDED);
    pthread_join(listener, NULL);
    if (!succeeded)
        return mr_cli_fail(&err);
    if (report_totals)
        report(&totals);
    return totals.rejected && !totals.stopped ? MR_EXIT_REJECTED : MR_EXIT_DONE;
}

typedef struct {
    mr_monitor *monitor;
    bool shows_progress;
} watching;

static void watch(void *context, const mr_reporter *reporter, const mr_graph *graph, uint64_t rejected)
{
    const watching *self = context;
    mr_monitor_update(self->monitor, reporter, graph, rejected);
    if (self->shows_progress)
        mr_terminal_show_progress(reporter ? self->monitor : NULL);
}

static int run_plan(mr_plan *plan, const mr_pipeline_options *options)
{
    mr_error err;
    mr_pipeline *pipeline = mr_pipeline_create(plan, options, &err);
    if (!pipeline)
        return mr_cli_fail(&err);
    int status = mr_cli_run(pipeline, plan->input_count > 0);
    mr_pipeline_destroy(pipeline);
    return status;
}

/* After a failure the page stays for a moment, so that whoever is watching learns of it. */
static int run_and_serve(mr_plan *plan, const mr_pipeline_options *options, const char *address, mr_monitor *monitor)
{
    sigset_t signals = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    mr_error err;
    mr_server *server = mr_server_start(address, monitor, &err);
    if (!server)
        return mr_cli_fail(&err);
    mr_terminal_attach(monitor);
    int status = run_plan(plan, options);
    if (status == MR_EXIT_FAILED)
        sigtimedwait(&signals, NULL, &(struct timespec){ LINGER_SECONDS });
    mr_terminal_attach(NULL);
    mr_server_stop(server);
    return status;
}

/* The pipeline's name: its cluster's, or its file's without the folder and ".sql", or its first query's. */
static mr_bytes name_of(const mr_arguments *arguments, const mr_plan *plan)
{
    if (arguments->pipeline.cluster)
        return mr_bytes_of(arguments->pipeline.cluster);
    if (!arguments->paths.count || strcmp(arguments->paths.items[0], "-") == 0)
        return mr_bytes_of(plan->query_count ? plan->queries[0]->name : "pipeline");
    const char *file = basename(arguments->paths.items[0]), *dot = strrchr(file, '.');
    return (mr_bytes){ file, dot && strcmp(dot, ".sql") == 0 ? (size_t)(dot - file) : strlen(file) };
}

static int run_watched(const mr_arguments *arguments, mr_plan *plan, mr_pipeline_options options)
{
    watching watcher = { mr_monitor_create(plan, name_of(arguments, plan)),
                         mr_terminal_can_show_progress(arguments->dry_run ? NULL : plan) };
    options.watch = arguments->http || watcher.shows_progress ? watch : NULL;
    options.context = &watcher;
    int status =
        arguments->http ? run_and_serve(plan, &options, arguments->http, watcher.monitor) : run_plan(plan, &options);
    mr_monitor_destroy(watcher.monitor);
    return status;
}

static int run_dry(const mr_arguments *arguments, mr_plan *plan)
{
    mr_error err;
    mr_pipeline_options options = arguments->pipeline;
    mr_dry_run *run = mr_dry_run_create(plan, arguments->since, &options, &err);
    if (!run)
        return mr_cli_fail(&err);
    int status = run_watched(arguments, plan, options);
    if (status == MR_EXIT_DONE || status == MR_EXIT_REJECTED)
        mr_dry_run_report(run);
    mr_dry_run_destroy(run);
    return status;
}

int mr_command_run(const mr_arguments *arguments)
{
    mr_error err;
    if (arguments->since && !arguments->dry_run) {
        MR_CLI_REFUSE(&err, "--since needs --dry-run");
        mr_error_hint(&err, "To start a real run in the past, give the table the option \"startingTimestamp\".");
        return mr_cli_fail(&err);
    }
    mr_plan *plan = (arguments->dry_run ? mr_dry_run_compile : mr_cli_compile)(arguments, &err);
    if (!plan)
        return mr_cli_fail(&err);
    int status = arguments->dry_run ? run_dry(arguments, plan) : run_watched(arguments, plan, arguments->pipeline);
    mr_plan_free(plan);
    return status;
}
