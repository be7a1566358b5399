/* state/wheel.h: a hierarchical timer wheel, exact to the microsecond over all of int64.
 *
 * Times are read as digits of six bits. A timer's level is the highest digit in which it differs from the cursor, and
 * its slot is its own digit there. In decimal, with the cursor at 4170:
 *
 *     level 0   slot 3: 4173               level 1   slot 9: 4191, 4198               level 3   slot 6: 6005
 *
 * When 4173 has gone and 4191 is due, the cursor jumps to it and that slot spills: 4191 fires, and 4198 drops to level
 * 0. A slot of any size spills a slice at a time. Timers that are set behind the cursor wait in a tree. */
#pragma once

#include "state/list.h"
#include "state/tree.h"

enum { MR_WHEEL_DIGIT_BITS = 6, MR_WHEEL_SLOTS = 1 << MR_WHEEL_DIGIT_BITS, MR_WHEEL_LEVELS = 11 };

typedef struct {
    union {
        mr_link link;                     /* At or after the cursor. */
        struct mr_overdue_timer *overdue; /* Behind it. */
    };
    int64_t time_us;
} mr_timer;

typedef struct {
    mr_link timers;
    int64_t earliest_us; /* Removals leave it as it is, so it may be too early. */
} mr_wheel_slot;

typedef struct {
    int64_t cursor_us;
    int64_t earliest_us; /* No timer is earlier. INT64_MAX if there is none. */
    size_t count;
    bool in_any_order; /* Any timer that is due will do for mr_wheel_due, which spares it the lower levels. */
    uint64_t random;
    mr_link spilling;
    mr_tree overdue;
    uint64_t occupied[MR_WHEEL_LEVELS]; /* A slot means something only while its bit is set. */
    mr_wheel_slot slots[MR_WHEEL_LEVELS][MR_WHEEL_SLOTS];
} mr_wheel;

void mr_wheel_init(mr_wheel *wheel, bool in_any_order);
void mr_wheel_free(mr_wheel *wheel); /* It does not touch the timers. */
void mr_wheel_add(mr_wheel *wheel, mr_timer *timer);
void mr_wheel_remove(mr_wheel *wheel, mr_timer *timer);

/* The earliest timer, if it is at or before the limit. It stays in the wheel.
 * NULL with `*unfinished` set means that a slice was not enough to tell: ask again. */
mr_timer *mr_wheel_due(mr_wheel *wheel, int64_t limit_us, bool *unfinished);

/* The timer that is likely to be due after this one, or NULL. For prefetching. */
static inline const mr_timer *mr_wheel_after(const mr_wheel *wheel, const mr_timer *due)
{
    bool has_next = due->time_us >= wheel->cursor_us && due->link.next != &wheel->spilling;
    return has_next ? MR_CONTAINER(due->link.next, mr_timer, link) : NULL;
}
