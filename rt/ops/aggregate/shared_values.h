/* rt/ops/aggregate/shared_values.h: calls such as count(DISTINCT x) and count(DISTINCT x) FILTER (WHERE …) keep one
 * entry for each x between them, in a group that is never cleared. Stored format, in MR_SPACE_SEEN:
 *
 *     the group's id, the set's name, x as a key  ─►  a varint, with the bit of each call's number that has counted x
 *
 * A set's name is -1 less the number of its first call. Each call keeps that name in a slot of the group from its first
 * value on, so it finds its values whichever calls are added or removed later. One that has values and no such slot
 * keeps them by itself, as group.c says. */
#pragma once

#include "rt/ops/aggregate/group.h"

enum { MR_SHARED_LAST_WAS_NEW = MR_ELEMENTS_STALE, MR_SHARED_NAME = MR_ELEMENTS_SLOTS, MR_SHARED_CALLS_MAX = 64 };

/* Gives the call a set if it has no values yet, and may share them. `slots` are its own. */
static inline bool mr_shares_values(const mr_aggregates *aggregates, const mr_aggregate *member, mr_value *slots)
{
    if (!member->accumulator->counts)
        return false;
    if (slots[MR_ELEMENTS_SIZE].null && member->first_alike && aggregates->permanent &&
        member->number < MR_SHARED_CALLS_MAX)
        slots[MR_SHARED_NAME] = MR_INTEGER(-1 - (int64_t)member->first_alike->number);
    return !slots[MR_SHARED_NAME].null && slots[MR_SHARED_NAME].integer < 0;
}

/* Counts the partial's values for the calls that share them. A negative `sign` undoes the last time that it did. */
void mr_shared_values_change(const mr_group *group, const mr_value *partial, const mr_aggregate **members,
                             uint32_t count, int sign);
