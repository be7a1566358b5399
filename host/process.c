#include "host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { MEMORY_FD = 3, PROGRAM_FD = 4, SPARE_FD_MIN = 5, FIRST_MEMORY_BYTES = 1 << 20 };

/* The hosts' programs are part of ours, so they always match it. The Makefile names the files. */
#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n.globl " #name ", " #name "_end\n.hidden " #name ", " #name "_end\n" #name          \
            ": .incbin \"" path "\"\n" #name "_end:\n.popsection");                                                    \
    extern const char(name)[], name##_end[]
#ifndef MR_PYTHON_ARCHIVE
#define MR_PYTHON_ARCHIVE "/dev/null"
#endif
EMBED(mr_python_archive, MR_PYTHON_ARCHIVE);
EMBED(mr_java_source, "host/Host.java");

const char *mr_language_name(mr_language language)
{
    return language == MR_LANGUAGE_PYTHON ? "Python" : language == MR_LANGUAGE_JAVA ? "Java" : "C";
}

/* Moves a descriptor above the numbers that the child's descriptors will have. */
static int moved_up(int fd)
{
    int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, SPARE_FD_MIN);
    if (fd >= 0)
        close(fd);
    return moved;
}

/* Starts the child in its own process group, so that Ctrl-C reaches only millrace, which drains first. Returns an
 * errno. */
static int spawn(mr_process *process, const char *const *command, int socket, int program)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, process->memory, MEMORY_FD);
    posix_spawn_file_actions_adddup2(&actions, program, PROGRAM_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, SPARE_FD_MIN);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    int number = posix_spawnp(&process->pid, command[0], &actions, &attributes, (char *const *)command, environ);
    cpu_set_t cpus; /* A worker that replaces its process is pinned by then, and the child is not to be. */
    if (!number && sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0)
        sched_setaffinity(process->pid, sizeof cpus, &cpus);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

static bool launch(mr_process *process, const char *directory, int socket, int program, mr_error *err)
{
    static const char bootstrap[] = "import sys; sys.path[:0] = ['/proc/self/fd/4', sys.argv.pop()]\n"
                                    "import millrace.host.main; millrace.host.main.serve()";
    bool is_python = process->language == MR_LANGUAGE_PYTHON;
    const char *java_home = mr_environment("JAVA_HOME", NULL);
    char *java = java_home ? mr_format("%s/bin/java", java_home) : mr_strdup("java");
    const char *python = mr_environment("MILLRACE_PYTHON", mr_environment("PYSPARK_PYTHON", "python3"));
    const char *const *command =
        is_python ? (const char *[]){ python, "-u", "-c", bootstrap, directory, NULL }
                  : (const char *[]){ java, "-XX:+UseSerialGC", "-Xrs", "--source", "17", "/proc/self/fd/4", NULL };
    mr_bytes text = is_python ? (mr_bytes){ mr_python_archive, (size_t)(mr_python_archive_end - mr_python_archive) }
                              : (mr_bytes){ mr_java_source, (size_t)(mr_java_source_end - mr_java_source) };
    int number = mr_fd_write(program, text) ? spawn(process, command, socket, program) : errno;
    if (number) {
        process->pid = 0;
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not start \"%s\"", command[0]);
        mr_error_cause_errno(err, number);
        mr_error_hint(err, is_python ? "Install Python 3.10 or later, or name it in MILLRACE_PYTHON."
                                     : "Install a JDK, 17 or later, or name it in JAVA_HOME.");
    }
    free(java);
    return !number;
}

static bool map(mr_process *process, size_t size, bool grow, mr_error *err)
{
    if (size <= process->mapped_size)
        return true;
    struct stat status;
    if (fstat(process->memory, &status) != 0 ||
        (grow && (size_t)status.st_size < size && ftruncate(process->memory, status.st_size = (off_t)(2 * size)) != 0))
        return mr_error_system(err, "could not grow the memory that a %s process shares",
                               mr_language_name(process->language));
    if (process->mapped)
        munmap(process->mapped, process->mapped_size);
    void *mapped = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, process->memory, 0);
    process->mapped = mapped == MAP_FAILED ? NULL : mapped;
    process->mapped_size = process->mapped ? (size_t)status.st_size : 0;
    return size <= process->mapped_size || mr_error_system(err, "could not map the memory that a %s process shares",
                                                           mr_language_name(process->language));
}

bool mr_process_start(mr_process *process, mr_language language, const char *directory, mr_error *err)
{
    int ends[2] = { -1, -1 };
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    *process =
        (mr_process){ language, 0, ends[0], moved_up(memfd_create("millrace", MFD_CLOEXEC | MFD_ALLOW_SEALING)) };
    int theirs = moved_up(ends[1]), program = moved_up(memfd_create("millrace-host", MFD_CLOEXEC));
    bool started = (theirs >= 0 && program >= 0 && fcntl(process->memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0) ||
                   mr_error_system(err, "could not prepare a %s process", mr_language_name(language));
    started =
        started && map(process, FIRST_MEMORY_BYTES, true, err) && launch(process, directory, theirs, program, err);
    close(theirs);
    close(program);
    if (!started)
        mr_process_close(process, 0);
    return started;
}

static void kill_group(pid_t pid)
{
    kill(-pid, SIGKILL); /* The whole group, since it may be stuck on a child of its own. */
    kill(pid, SIGKILL);  /* It may have left its group. */
}

/* Returns the child's status. A child that has not ended after `timeout_ms` is killed. */
static int reap(mr_process *process, int timeout_ms)
{
    if (!process->pid)
        return 0;
    int status = 0, ended = (int)syscall(SYS_pidfd_open, process->pid, 0);
    int ready;
    while ((ready = poll(&(struct pollfd){ ended, POLLIN }, 1, MR_MAX(timeout_ms, 0))) < 0 && errno == EINTR)
        continue;
    if (ready <= 0)
        kill_group(process->pid);
    close(ended);
    while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    return status;
}

void mr_process_close(mr_process *process, int timeout_ms)
{
    close(process->socket);
    reap(process, timeout_ms);
    close(process->memory);
    if (process->mapped)
        munmap(process->mapped, process->mapped_size);
    *process = (mr_process){ process->language, .socket = -1, .memory = -1 };
}

void mr_process_kill(mr_process *process)
{
    process->kill_ns = mr_monotonic_ns();
}

static void expect_death(mr_process *process)
{
    if (!process->kill_ns)
        process->kill_ns = mr_monotonic_ns() + MR_PROCESS_EXIT_MS * MR_US_PER_MS * 1000;
}

static void report_death(mr_process *process, int status, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the %s process has died", mr_language_name(process->language));
    process->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (process->signal)
        mr_error_cause(err, "It got signal %d (%s).", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        mr_error_cause(err, "It exited with status %d.", WEXITSTATUS(status));
    mr_error_hint(err, "Nothing is lost: a run with --checkpoint goes on from its last one.");
}

bool mr_process_send(mr_process *process, mr_bytes message, mr_error *err)
{
    if (!map(process, message.size, true, err))
        return false;
    memcpy(process->mapped, message.data, message.size);
    uint64_t size = htole64(message.size);
    if (send(process->socket, &size, sizeof size, MSG_NOSIGNAL) != sizeof size)
        expect_death(process);
    return true;
}

/* Gives what mr_process_receive does. */
static int follow_death(mr_process *process, int timeout_ms, mr_error *err)
{
    int status = 0, left_ms = (int)((process->kill_ns - mr_monotonic_ns()) / (MR_US_PER_MS * 1000));
    if (timeout_ms) {
        status = reap(process, left_ms);
    } else if (waitpid(process->pid, &status, WNOHANG) == 0) {
        if (left_ms <= 0)
            kill_group(process->pid);
        return 0;
    }
    process->pid = 0;
    report_death(process, status, err);
    return -1;
}

int mr_process_receive(mr_process *process, int timeout_ms, mr_bytes *message, mr_error *err)
{
    if (process->kill_ns)
        return follow_death(process, timeout_ms, err);
    if (timeout_ms)
        poll(&(struct pollfd){ process->socket, POLLIN }, 1, timeout_ms);
    uint64_t size;
    ssize_t received = recv(process->socket, &size, sizeof size, MSG_DONTWAIT);
    if (received < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (received != sizeof size) {
        expect_death(process);
        return follow_death(process, timeout_ms, err);
    }
    if (!map(process, le64toh(size), false, err))
        return -1;
    *message = (mr_bytes){ process->mapped, le64toh(size) };
    return 1;
}
