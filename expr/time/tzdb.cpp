#include "expr/time/tzdb.h"

#include <cctz/time_zone.h>

struct mr_tzdb_rules {
    cctz::time_zone zone;
};

static cctz::time_zone::absolute_lookup look_up(const mr_tzdb_rules *rules, int64_t instant_s)
{
    return rules->zone.lookup(cctz::time_point<cctz::seconds>(cctz::seconds(instant_s)));
}

const mr_tzdb_rules *mr_tzdb_load(const char *path)
{
    cctz::time_zone zone;
    return cctz::load_time_zone(path, &zone) ? new mr_tzdb_rules{ zone } : nullptr;
}

int32_t mr_tzdb_offset_at(const mr_tzdb_rules *rules, int64_t instant_s)
{
    return look_up(rules, instant_s).offset;
}

const char *mr_tzdb_abbreviation_at(const mr_tzdb_rules *rules, int64_t instant_s)
{
    return look_up(rules, instant_s).abbr;
}

int32_t mr_tzdb_offset_of_local(const mr_tzdb_rules *rules, int64_t local_s)
{
    cctz::civil_second local = cctz::civil_second(1970, 1, 1) + local_s;
    return static_cast<int32_t>(local_s - rules->zone.lookup(local).pre.time_since_epoch().count());
}
