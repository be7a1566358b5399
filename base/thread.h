/* base/thread.h: which CPUs the process may use, and threads that keep off a worker's pin. */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "base/error.h"

/* The affinity mask that the process started with. */
const cpu_set_t *mr_cpus_allowed(void);

/* How many CPUs can be kept busy: the mask, capped by the cgroup's quota. */
uint32_t mr_cpus_usable(void);

/* Gives the calling thread the process's mask back. For threads that a library started from a pinned one. */
void mr_thread_unpin(void);

/* For a thread of background work: when it wakes, it does not take the CPU from a worker. */
void mr_thread_yield_to_workers(void);

/* Starts a thread on the process's mask, with signals blocked. The name holds 15 characters at most. */
MR_MUST_USE bool mr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                                 mr_error *err);

/* Waits on a condition until mr_monotonic_ns reaches the deadline. False once it has. */
bool mr_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns);
