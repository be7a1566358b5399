/* host/process.h: a child process that runs Python or Java, and the memory that it shares with us.
 *
 * The two take turns. One puts a message in the shared memory, growing it if need be, and sends the message's size as 8
 * bytes on a socket. The other does the same with its answer; meanwhile, a size of 0 says that a call has ended. The
 * child has the socket as descriptor 0, the memory as 3, and its own program as 4. What it prints goes to standard
 * error. */
#pragma once

#include <sys/types.h>

#include "sql/plan.h"

typedef struct {
    mr_language language;
    pid_t pid; /* 0 once it has been reaped. */
    int socket, memory;
    char *mapped;
    size_t mapped_size;
    int signal;      /* The signal that killed it, or 0. */
    int64_t kill_ns; /* Once the child is on its way out, when to kill it. Otherwise 0. */
} mr_process;

enum { MR_PROCESS_EXIT_MS = 5000 }; /* For a child that is ending to close what it has open. */

/* `directory` is where the child looks for modules first. After a failure there is nothing to close. */
MR_MUST_USE bool mr_process_start(mr_process *process, mr_language language, const char *directory, mr_error *err);
void mr_process_close(mr_process *process, int timeout_ms); /* It is killed if it has not ended by then. */

void mr_process_kill(mr_process *process); /* Does not wait: mr_process_receive reports the death. */

/* If the child has died, the next mr_process_receive says so. */
MR_MUST_USE bool mr_process_send(mr_process *process, mr_bytes message, mr_error *err);

/* 1 with a message that is borrowed until the next send, 0 if none came in time, and -1 if the child has died.
 * With no timeout it never blocks. Once `kill_ns` is set, the socket does not tell when to call again. */
int mr_process_receive(mr_process *process, int timeout_ms, mr_bytes *message, mr_error *err);

const char *mr_language_name(mr_language language);
