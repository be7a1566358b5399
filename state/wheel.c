#include "state/wheel.h"

#include <stdlib.h>

#include "base/prefetch.h"

enum { MOVES_IN_A_SLICE = 128 };

/* Few timers are set behind the cursor, so only those pay for a tree's node. */
typedef struct mr_overdue_timer {
    mr_tree_node node;
    mr_timer *timer;
} overdue_timer;

void mr_wheel_init(mr_wheel *wheel, bool in_any_order)
{
    *wheel = (mr_wheel){ .cursor_us = INT64_MIN, .earliest_us = INT64_MAX, .in_any_order = in_any_order };
    mr_list_init(&wheel->spilling);
}

static void remove_overdue(mr_wheel *wheel, mr_tree_node *node)
{
    mr_tree_remove(&wheel->overdue, node);
    free(node);
}

void mr_wheel_free(mr_wheel *wheel)
{
    while (wheel->overdue.first)
        remove_overdue(wheel, wheel->overdue.first);
}

static void add_to_slot(mr_wheel *wheel, mr_timer *timer)
{
    uint64_t differing = (uint64_t)timer->time_us ^ (uint64_t)wheel->cursor_us;
    int level = (63 - __builtin_clzll(differing | 1)) / MR_WHEEL_DIGIT_BITS;
    uint64_t digits = (uint64_t)timer->time_us ^ (uint64_t)INT64_MIN;
    unsigned index = (digits >> (level * MR_WHEEL_DIGIT_BITS)) % MR_WHEEL_SLOTS;
    mr_wheel_slot *slot = &wheel->slots[level][index];
    if (!(wheel->occupied[level] >> index & 1)) {
        wheel->occupied[level] |= UINT64_C(1) << index;
        mr_list_init(&slot->timers);
        slot->earliest_us = INT64_MAX;
    }
    slot->earliest_us = MR_MIN(slot->earliest_us, timer->time_us);
    mr_list_append(&slot->timers, &timer->link);
}

static void add_overdue(mr_wheel *wheel, mr_timer *timer)
{
    mr_tree_node *previous = NULL;
    for (mr_tree_node *node = wheel->overdue.root; node;) {
        bool goes_after = ((overdue_timer *)node)->timer->time_us <= timer->time_us;
        previous = goes_after ? node : previous;
        node = node->child[goes_after];
    }
    wheel->random = wheel->random * UINT64_C(6364136223846793005) + 1;
    timer->overdue = MR_NEW(overdue_timer);
    timer->overdue->timer = timer;
    mr_tree_insert(&wheel->overdue, previous, &timer->overdue->node, wheel->random >> 32);
}

void mr_wheel_add(mr_wheel *wheel, mr_timer *timer)
{
    if (timer->time_us < wheel->cursor_us)
        add_overdue(wheel, timer);
    else
        add_to_slot(wheel, timer);
    wheel->earliest_us = MR_MIN(wheel->earliest_us, timer->time_us);
    wheel->count++;
}

void mr_wheel_remove(mr_wheel *wheel, mr_timer *timer)
{
    if (timer->time_us < wheel->cursor_us)
        remove_overdue(wheel, &timer->overdue->node);
    else
        mr_list_remove(&timer->link);
    if (--wheel->count == 0)
        wheel->earliest_us = INT64_MAX;
}

/* Moves the cursor to the first slot and starts to spill it, unless it lies past the limit. */
static bool spill_first_slot(mr_wheel *wheel, int64_t limit_us)
{
    int level = 0;
    while (!wheel->occupied[level])
        level++;
    mr_wheel_slot *slot = &wheel->slots[level][__builtin_ctzll(wheel->occupied[level])];
    if (!mr_list_is_empty(&slot->timers)) {
        wheel->earliest_us = slot->earliest_us;
        if (slot->earliest_us > limit_us)
            return false;
        wheel->cursor_us = slot->earliest_us;
        mr_list_splice(&wheel->spilling, &slot->timers);
    }
    wheel->occupied[level] &= wheel->occupied[level] - 1;
    return true;
}

mr_timer *mr_wheel_due(mr_wheel *wheel, int64_t limit_us, bool *unfinished)
{
    *unfinished = false;
    if (limit_us < wheel->earliest_us || !wheel->count)
        return NULL;
    mr_timer *timer = wheel->overdue.first ? ((overdue_timer *)wheel->overdue.first)->timer : NULL;
    wheel->earliest_us = timer ? timer->time_us : wheel->cursor_us;
    if (limit_us < wheel->earliest_us)
        return NULL;
    if (timer)
        return timer;
    for (int moves = 0; moves < MOVES_IN_A_SLICE; moves++) {
        if (mr_list_is_empty(&wheel->spilling)) {
            if (!spill_first_slot(wheel, limit_us))
                return NULL;
            continue;
        }
        timer = MR_CONTAINER(wheel->spilling.next, mr_timer, link);
        if (timer->time_us <= (wheel->in_any_order ? limit_us : wheel->cursor_us))
            return timer;
        mr_prefetch_ahead(timer, timer->link.next);
        mr_prefetch(timer->link.next->next);
        mr_list_remove(&timer->link);
        add_to_slot(wheel, timer);
    }
    *unfinished = true;
    return NULL;
}
