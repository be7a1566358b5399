#include "cli/monitor/findings.h"

enum { OUTAGE_SECONDS = 70 }; /* A lasting outage is logged again each minute. */

const char *mr_describe_seconds(mr_arena *arena, double seconds)
{
    int64_t whole = (int64_t)MR_MAX(seconds, 0), minutes = whole / 60, hours = minutes / 60;
    if (hours >= 48)
        return mr_arena_format(arena, "%" PRId64 " days", hours / 24);
    if (hours)
        return mr_arena_format(arena, "%" PRId64 " h %" PRId64 " min", hours, minutes % 60);
    return minutes ? mr_arena_format(arena, "%" PRId64 " min %" PRId64 " s", minutes, whole % 60)
                   : mr_arena_format(arena, "%" PRId64 " s", whole);
}

bool mr_warning_is_current(const mr_warning *warning)
{
    return !warning->is_advice &&
           mr_seconds_since(warning->logged_ns) < (warning->is_outage ? OUTAGE_SECONDS : MR_LOSS_SECONDS);
}

bool mr_is_in_outage(const mr_findings *self, const mr_table *table)
{
    for (uint32_t i = 0; i < self->monitor->warning_count; i++) {
        const mr_warning *warning = &self->monitor->warnings[i];
        if (warning->is_outage && mr_warning_is_current(warning) && mr_warning_names(warning, table))
            return true;
    }
    return false;
}

bool mr_sink_is_full(const mr_findings *self, uint32_t query)
{
    return mr_was_within(self, self->monitor->queries[query].full_ns, MR_STALL_SECONDS);
}
