/* rt/ops/aggregate/group.h: a group of rows while an operator works on it. The operator loads and stores its slots.
 * Its elements are written to state at once, so a row that turns out to fail must be released again. */
#pragma once

#include "rt/ops/aggregate/aggregates.h"

typedef struct {
    const mr_aggregates *aggregates;
    mr_section elements;
    mr_value *slots;
} mr_group;

/* No other group's `id` may start with this one's. `packed` is advanced past the slots; NULL opens an empty group. */
static inline mr_group mr_group_open(const mr_aggregates *aggregates, mr_state *state, mr_ctx *ctx, mr_bytes id,
                                     mr_bytes *packed)
{
    return (mr_group){ aggregates,
                       { state, ctx, MR_SPACE_ELEMENTS, id },
                       packed ? mr_aggregates_unpack(aggregates, MR_ROW_OF_SLOTS, packed, ctx)
                              : mr_nulls(ctx, aggregates->slots.field_count) };
}

static inline void mr_group_pack(const mr_group *group, mr_buf *out)
{
    mr_aggregates_pack(group->aggregates, MR_ROW_OF_SLOTS, group->slots, out);
}

/* These change the elements and leave the accumulators alone. `position` orders a row in the group's lists, and is
 * unique. Without one, it goes to the end, and can be released only while it is the last. */
void mr_group_hold(const mr_group *group, const mr_value *partial, mr_bytes position);
void mr_group_release(const mr_group *group, const mr_value *partial, mr_bytes position);
void mr_group_absorb(const mr_group *group, const mr_group *other); /* Takes its elements, which all have positions. */
void mr_group_clear(const mr_group *group);

/* Shrinks the bags that are over their capacity. No row that the group holds can be released afterwards. */
void mr_group_purge(const mr_group *group);

/* Both return false after an error. The first is a quick check for the overflows that one more row can cause. */
MR_MUST_USE bool mr_group_check(const mr_group *group);
MR_MUST_USE bool mr_group_results(const mr_group *group, mr_value *out);
