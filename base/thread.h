/* base/thread.h: which CPUs the process may use, and starting threads that do not inherit a worker's CPU affinity. */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "base/error.h"

/* The affinity mask that the process started with. */
const cpu_set_t *mr_cpus_allowed(void);

/* How many CPUs can be kept busy: the mask, capped by the cgroup's quota. */
uint32_t mr_cpus_usable(void);

/* Until mr_thread_end_spawning, threads that the calling one starts keep to `cpu` and run there when its worker pauses.
 * With a negative `cpu` they run anywhere. For libraries that start threads of their own. */
typedef struct {
    cpu_set_t mask;
    int policy;
} mr_thread_placement;

mr_thread_placement mr_thread_begin_spawning(int cpu);
void mr_thread_end_spawning(const mr_thread_placement *before);

/* For a thread of background work: when it wakes, it does not take the CPU from a worker. */
void mr_thread_yield_to_workers(void);

/* Starts a thread on the process's mask, with signals blocked. The name holds 15 characters at most. */
MR_MUST_USE bool mr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                                 mr_error *err);

/* Waits on a condition until mr_monotonic_ns reaches the deadline. False once it has. */
bool mr_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns);
