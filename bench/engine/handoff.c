#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "bench/engine/harness.h"

static struct {
    uint64_t rows, rows_per_second, taken;
    int64_t started_ns;
    _Atomic uint64_t handed;
    sem_t arrived;
    mr_histogram latencies;
} shared;

static int64_t due_ns_of(uint64_t row)
{
    return shared.started_ns + (int64_t)(row * MR_NS_PER_SECOND / shared.rows_per_second);
}

static void take_rows(void)
{
    for (uint64_t handed = shared.handed; shared.taken < handed; shared.taken++)
        mr_histogram_add(&shared.latencies, mr_monotonic_ns() - due_ns_of(shared.taken));
}

static void *receive(void *unused)
{
    while (shared.taken < shared.rows && sem_wait(&shared.arrived) == 0)
        take_rows();
    return NULL;
}

bench_percentiles bench_hand_off(uint64_t rows, uint64_t rows_per_second, uint32_t worker_count)
{
    shared.rows = rows;
    shared.rows_per_second = rows_per_second;
    shared.started_ns = mr_monotonic_ns();
    sem_init(&shared.arrived, 0, 0);
    pthread_t receiver;
    if (worker_count > 1 && pthread_create(&receiver, NULL, receive, NULL) != 0)
        bench_fail("could not start a thread");
    prctl(PR_SET_TIMERSLACK, 1);
    while (shared.handed < rows) {
        int64_t due_ns = due_ns_of(shared.handed);
        if (mr_monotonic_ns() < due_ns)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){ due_ns / MR_NS_PER_SECOND, due_ns % MR_NS_PER_SECOND }, NULL);
        uint64_t due_rows = (uint64_t)(mr_monotonic_ns() - shared.started_ns) * rows_per_second / MR_NS_PER_SECOND + 1;
        shared.handed = MR_MIN(due_rows, rows);
        if (worker_count > 1)
            sem_post(&shared.arrived);
        else
            take_rows();
    }
    if (worker_count > 1)
        pthread_join(receiver, NULL);
    return bench_percentiles_of(&shared.latencies);
}
