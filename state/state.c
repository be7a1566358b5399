/* Getting, putting and deleting single values. */
#include "state/shard.h"

static bool miss_means_absent(mr_state *state, mr_key key, const mr_entry_name *name)
{
    return state->is_whole ||
           (name->space >= MR_SPACE_ORDERED && mr_ordered_is_known(state, key, name->space, name->subkey));
}

mr_entry *mr_state_take_stored(mr_state *state, mr_key key, mr_entry_name *name, mr_bytes value)
{
    mr_entry *entry = mr_entry_set_value(state, mr_entry_create(state, name, value.size, false), value);
    if (name->space >= MR_SPACE_ORDERED)
        mr_ordered_place(state, key, entry);
    return entry;
}

/* What is not found is remembered too, so that asking again costs no read. */
static mr_entry *load(mr_state *state, mr_state_caller *caller, mr_entry_name *name)
{
    mr_cold_read *read = mr_state_read(state, caller, name->space, MR_DISK_READ_EXACT, name->subkey);
    mr_bytes rows = mr_buf_bytes(&read->request.rows);
    mr_logged_change row;
    mr_entry *entry = mr_entry_table_find(&state->table, name); /* Preloading may have brought it meanwhile. */
    if (!entry && mr_change_read(&rows, &row)) {
        entry = mr_state_take_stored(state, caller->key, name, row.value);
    } else if (!entry) {
        entry = mr_entry_create(state, name, 0, false);
        entry->flags |= MR_ENTRY_FRESH;
    }
    mr_cold_reader_close(&state->shard->cold_reader, read);
    return entry;
}

bool mr_state_get(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes *value)
{
    mr_entry_name name = mr_entry_table_name(&state->table, caller->key, space, subkey);
    mr_entry *entry = mr_entry_table_find(&state->table, &name);
    if (MR_LIKELY(entry))
        entry->flags |= MR_ENTRY_USED;
    else if (!miss_means_absent(state, caller->key, &name))
        entry = load(state, caller, &name);
    if (!entry || entry->flags & MR_ENTRY_ABSENT)
        return false;
    *value = mr_bytes_copy(caller->arena, mr_entry_value(entry));
    return true;
}

void mr_state_put(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes value)
{
    MR_ASSERT_HOT(space < MR_SPACES);
    mr_entry_name name = mr_entry_table_name(&state->table, caller->key, space, subkey);
    mr_entry *entry = mr_entry_table_find(&state->table, &name);
    if (entry)
        entry = mr_expiry_split(state, entry);
    bool is_new = !entry, known = state->is_whole;
    bool needs_place = space >= MR_SPACE_ORDERED &&
                       (is_new || (entry->flags & (MR_ENTRY_ABSENT | MR_ENTRY_PLACED)) == MR_ENTRY_ABSENT);
    if (is_new) {
        bool is_lone = needs_place && !name.near_count && mr_ordered_is_vacant(state, caller->key, space);
        entry = mr_entry_create(state, &name, value.size, is_lone);
        needs_place &= !is_lone;
    }
    mr_entry_touch(state, entry);
    if (needs_place) {
        entry = mr_entry_with_location(state, entry);
        known = mr_ordered_place(state, caller->key, entry);
    }
    entry = mr_entry_set_value(state, entry, value);
    if (is_new && known)
        entry->flags |= MR_ENTRY_FRESH;
}

/* True only if the key has no value in the space and no timer at the time. */
static bool has_no_conflict(const mr_entry_table *table, const mr_entry_name *name, int64_t time_us)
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
    if (!mr_state_has_nothing_cold(state) || !has_no_conflict(&state->table, &name, time_us)) {
        mr_state_put(state, caller, space, subkey, value);
        mr_state_set_timer(state, caller, time_us);
        return;
    }
    mr_timer *timer = mr_entry_timer(mr_entry_create_expiring(state, &name, value));
    timer->time_us = time_us;
    mr_wheel_add(&state->timers.expiries, timer);
}

void mr_state_delete(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey)
{
    mr_entry_name name = mr_entry_table_name(&state->table, caller->key, space, subkey);
    mr_entry *entry = mr_entry_table_find(&state->table, &name);
    if (entry ? entry->flags & MR_ENTRY_ABSENT : miss_means_absent(state, caller->key, &name))
        return;
    entry = entry ? mr_expiry_split(state, entry) : mr_entry_create(state, &name, 0, false);
    mr_entry_delete(state, entry, !state->is_whole);
}

void mr_state_prefetch(const mr_state *state, const uint64_t *key_hashes, size_t count)
{
    uint32_t hashes[MR_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++)
        hashes[i] = mr_entry_table_mix(&state->table, key_hashes[i]);
    mr_entry_table_prefetch(&state->table, hashes, count);
}
