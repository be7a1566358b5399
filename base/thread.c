#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

static cpu_set_t allowed;

/* The mask is saved before main, because a thread that asks later may already be pinned. */
__attribute__((constructor)) static void remember_allowed(void)
{
    MR_ASSERT(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
}

const cpu_set_t *mr_cpus_allowed(void)
{
    return &allowed;
}

/* The file's text, or "" if there is none. */
static char *read_text(mr_arena *arena, const char *path)
{
    mr_buf text = { .arena = arena };
    mr_error ignored;
    if (!mr_file_read(path, 1 << 16, &text, &ignored))
        text.size = 0;
    return mr_buf_string(&text);
}

/* `text` is "QUOTA PERIOD". With no quota, the first is "max" or -1. */
static uint32_t cap_by_quota(uint32_t count, const char *text)
{
    char *end;
    long long quota = strtoll(text, &end, 10), period = strtoll(end, NULL, 10);
    return quota > 0 && period > 0 ? (uint32_t)MR_MIN(count, (quota + period - 1) / period) : count;
}

uint32_t mr_cpus_usable(void)
{
    mr_arena arena = { 0 };
    const char *version_1 = mr_arena_format(&arena, "%s %s", read_text(&arena, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
                                            read_text(&arena, "/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
    uint32_t count = cap_by_quota((uint32_t)CPU_COUNT(&allowed), version_1);

    char *group = strstr(read_text(&arena, "/proc/self/cgroup"), "0::/");
    if (group) {
        group += strlen("0::");
        group[strcspn(group, "\n")] = '\0';
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            count = cap_by_quota(count, read_text(&arena, mr_arena_format(&arena, "/sys/fs/cgroup%s/cpu.max", group)));
        }
    }
    mr_arena_free(&arena);
    return count;
}

void mr_thread_yield_to_workers(void)
{
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){ 0 });
}

mr_thread_placement mr_thread_begin_spawning(int cpu)
{
    mr_thread_placement before = { .policy = sched_getscheduler(0) };
    sched_getaffinity(0, sizeof before.mask, &before.mask);
    if (cpu < 0) {
        sched_setaffinity(0, sizeof allowed, &allowed);
        return before;
    }
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    if (before.policy == SCHED_OTHER)
        mr_thread_yield_to_workers();
    return before;
}

void mr_thread_end_spawning(const mr_thread_placement *before)
{
    if (before->policy == SCHED_OTHER)
        pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){ 0 });
    sched_setaffinity(0, sizeof before->mask, &before->mask);
}

bool mr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, mr_error *err)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGUSR2);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof allowed, &allowed);
    pthread_attr_setsigmask_np(&attributes, &blocked);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (failure) {
        errno = failure;
        return mr_error_system(err, "could not start thread \"%s\"", name);
    }
    pthread_setname_np(*thread, name);
    return true;
}

bool mr_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns)
{
    struct timespec deadline = { deadline_ns / 1000000000, deadline_ns % 1000000000 };
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}
