/* expr/time/tzdb.h: the system's time zone database, through cctz. Offsets are seconds east of UTC. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mr_tzdb_rules mr_tzdb_rules;

const mr_tzdb_rules *mr_tzdb_load(const char *path); /* Lives as long as the process; or NULL. */
int32_t mr_tzdb_offset_at(const mr_tzdb_rules *rules, int64_t instant_s);
const char *mr_tzdb_abbreviation_at(const mr_tzdb_rules *rules, int64_t instant_s);

/* For a wall-clock time in a gap or an overlap, the offset before the change. */
int32_t mr_tzdb_offset_of_local(const mr_tzdb_rules *rules, int64_t local_s);

#ifdef __cplusplus
}
#endif
