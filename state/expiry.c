/* Values that expire. Each key of a deduplication, and each row of a join, is a value and a timer that deletes it. One
 * entry stands for both, which halves their memory and their work. It is logged as both, so only memory knows of this.
 *
 * Such an entry is made only while nothing is cold, and never changes. Whatever else would touch the value or the timer
 * first splits it into the two entries that it stands for. */
#include "state/shard.h"

/* Memory lacks the timer, which starts unchanged. */
static mr_entry *add_timer(mr_state *state, mr_key key, int64_t time_us)
{
    mr_entry_name name = mr_timer_name(state, key, &time_us);
    mr_entry *entry = mr_entry_table_find(&state->table, &name); /* The search also counts the key's timers. */
    MR_ASSERT(!entry);
    entry = mr_entry_create(state, &name, 0, false);
    mr_timer_arm(state, entry);
    return entry;
}

mr_entry *mr_expiry_split_slowly(mr_state *state, mr_entry *value)
{
    mr_timer *timer = mr_entry_timer(value);
    mr_wheel_remove(&state->timers.expiries, timer);
    return mr_entry_hand_over_timer(state, value, add_timer(state, mr_key_of(mr_entry_key(value)), timer->time_us));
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
