#include "engine/placement.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/thread.h"

static bool read_cpu(const char **at, long *cpu)
{
    char *end;
    if (!isdigit((unsigned char)**at))
        return false;
    *cpu = strtol(*at, &end, 10);
    *at = end;
    return true;
}

static bool parse_cpus(const char *list, cpu_set_t *set, mr_error *err)
{
    CPU_ZERO(set);
    for (const char *at = list;; at++) {
        long first = 0;
        bool read = read_cpu(&at, &first);
        long last = first;
        if (read && *at == '-') {
            at++;
            read = read_cpu(&at, &last);
        }
        if (!read || last < first || (*at && *at != ',')) {
            mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "cannot read \"%s\" as a list of CPUs", list);
            return mr_error_hint(err, "Write it like 0,2-3, or none.");
        }
        for (long cpu = first; cpu <= last; cpu++) {
            if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, mr_cpus_allowed()))
                return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN,
                                    "--cpus names CPU %ld, which this process may not use", cpu);
            CPU_SET(cpu, set);
        }
        if (!*at)
            return true;
    }
}

bool mr_place_workers(const mr_pipeline_options *options, mr_placement *out, mr_error *err)
{
    bool unpinned = options->cpus && strcasecmp(options->cpus, "none") == 0, listed = options->cpus && !unpinned;
    cpu_set_t set = *mr_cpus_allowed();
    if (listed && !parse_cpus(options->cpus, &set, err))
        return false;
    uint32_t cpu_count = (uint32_t)CPU_COUNT(&set), usable = listed ? cpu_count : mr_cpus_usable();
    out->worker_count = options->worker_count ? options->worker_count : MR_MIN(usable, MR_WORKERS_MAX);
    /* Two processes that each pinned a few workers to the first CPUs would fight over them while others stood idle. */
    out->pinned = listed || (!unpinned && out->worker_count == cpu_count);
    for (uint32_t worker = 0, cpu = 0; worker < out->worker_count; cpu = (cpu + 1) % CPU_SETSIZE)
        if (CPU_ISSET(cpu, &set))
            out->cpus[worker++] = (int)cpu;
    return true;
}
