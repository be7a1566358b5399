#include "base/stop.h"

#include "base/clock.h"
#include "base/thread.h"

/* Stops are rare, so all flags share one condition. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_flag_was_set = PTHREAD_COND_INITIALIZER;

void mr_stop_set(_Atomic bool *stopping)
{
    pthread_mutex_lock(&lock);
    *stopping = true;
    pthread_cond_broadcast(&some_flag_was_set);
    pthread_mutex_unlock(&lock);
}

bool mr_sleep_unless(const _Atomic bool *stopping, int64_t ms)
{
    int64_t deadline_ns = mr_monotonic_ns() + MR_MIN(ms, (int64_t)INT32_MAX) * MR_US_PER_MS * 1000;
    pthread_mutex_lock(&lock);
    while (ms > 0 && !*stopping && mr_cond_wait_until(&some_flag_was_set, &lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&lock);
    return !*stopping;
}

void mr_await_either(const _Atomic bool *stopping, const _Atomic bool *other)
{
    pthread_mutex_lock(&lock);
    while (!*stopping && !*other)
        pthread_cond_wait(&some_flag_was_set, &lock);
    pthread_mutex_unlock(&lock);
}
