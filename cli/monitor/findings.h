/* cli/monitor/findings.h: what the files that look for problems share. */
#pragma once

#include <inttypes.h>

#include "cli/monitor/monitor.h"

/* How long a state must last to be a problem, and how long a loss of rows stays one after it has stopped. */
enum { MR_STALL_SECONDS = 3, MR_STANDSTILL_SECONDS = 5, MR_LOSS_SECONDS = 10 };

typedef struct {
    const mr_monitor *monitor;
    mr_arena *arena;
    mr_problem *problems;
    size_t count;
} mr_findings;

#define MR_FIND(self, is_grave, kind, ...)                                                                             \
    MR_ARENA_PUSH((self)->arena, (self)->problems, (self)->count,                                                      \
                  (mr_problem){ kind, mr_arena_format((self)->arena, __VA_ARGS__), is_grave })

/* The seconds from `since_ns` to the last report, or 0 if `since_ns` is 0. Nothing is known after that report while a
 * worker does not answer. */
static inline double mr_lasted_seconds(const mr_findings *self, int64_t since_ns)
{
    return since_ns ? (double)(self->monitor->now.taken_ns - since_ns) / 1e9 : 0;
}

static inline const char *mr_lasted(const mr_findings *self, int64_t since_ns)
{
    return mr_describe_seconds(self->arena, mr_lasted_seconds(self, since_ns));
}

static inline bool mr_was_within(const mr_findings *self, int64_t moment_ns, double seconds)
{
    return moment_ns && mr_lasted_seconds(self, moment_ns) < seconds;
}

static inline const char *mr_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool mr_warning_is_current(const mr_warning *warning);
bool mr_sink_is_full(const mr_findings *self, uint32_t query);
bool mr_is_in_outage(const mr_findings *self, const mr_table *table);

void mr_find_input_problems(mr_findings *self); /* input_problems.c */
