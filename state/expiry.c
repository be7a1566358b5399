/* Values that expire. Each key of a deduplication, and each row of a join, is a value and a timer that deletes it. One
 * entry stands for both, which halves their memory and their work. It is logged as both, so only memory knows of this.
 *
 * Such an entry is made only while nothing is cold, and never changes. Whatever else would touch the value or the timer
 * first splits it into the two entries that it stands for. */
#include "state/shard.h"

static bool has_nothing_cold(const mr_state *state)
{
    return state->is_whole && !state->timers.any_cold;
}

/* True only if the key has no value in the space and no timer at the time. */
static bool has_no_rival(const mr_entry_table *table, const mr_entry_name *name, int64_t time_us)
{
    for (mr_entry *entry = mr_entry_table_first(table, name->hash); entry; entry = mr_entry_next(entry))
        if ((entry->space & ~MR_SPACE_RANGE) == name->space ||
            (entry->has_timer && mr_entry_timer(entry)->time_us == time_us))
            return false;
    return !mr_entry_table_may_have_far(table, name->hash) && !mr_entry_name_is_always_far(name);
}

void mr_state_put_expiring(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes value,
                           int64_t time_us)
{
    mr_entry_name name = mr_entry_table_name(&state->table, caller->key, space, subkey);
    if (!has_nothing_cold(state) || !has_no_rival(&state->table, &name, time_us)) {
        mr_state_put(state, caller, space, subkey, value);
        mr_state_set_timer(state, caller, time_us);
        return;
    }
    mr_timer *timer = mr_entry_timer(mr_entry_create_expiring(state, &name, value));
    timer->time_us = time_us;
    mr_wheel_add(&state->timers.expiries, timer);
}

mr_entry *mr_expiry_split_slowly(mr_state *state, mr_entry *value)
{
    mr_timer *timer = mr_entry_timer(value);
    mr_wheel_remove(&state->timers.expiries, timer);
    return mr_entry_hand_over_timer(state, value, mr_timers_add(state, mr_key_of(mr_entry_key(value)), timer->time_us));
}

void mr_expiry_split_at(mr_state *state, mr_key key, int64_t time_us)
{
    uint32_t hash = mr_entry_table_mix(&state->table, key.hash);
    for (mr_entry *entry = mr_entry_table_first(&state->table, hash); entry; entry = mr_entry_next(entry)) {
        if (mr_entry_expires(entry) && mr_entry_timer(entry)->time_us == time_us &&
            mr_bytes_equal(mr_entry_key(entry), key.bytes)) {
            mr_expiry_split_slowly(state, entry);
            return;
        }
    }
}

/* A deletion that must stay in memory needs an entry of its own, so then the timer is left to fire. */
bool mr_expiry_take(mr_state *state, int64_t limit_us, bool *unfinished)
{
    mr_wheel *wheel = &state->timers.expiries;
    mr_timer *timer = mr_wheel_due(wheel, limit_us, unfinished);
    if (!timer)
        return false;
    mr_timers_prefetch(state, wheel, timer);
    if (has_nothing_cold(state) && mr_shard_is_ample(state->shard)) {
        mr_wheel_remove(wheel, timer);
        mr_entry_delete(state, mr_entry_of_timer(timer), false);
    } else {
        mr_expiry_split_slowly(state, mr_entry_of_timer(timer));
    }
    return true;
}
