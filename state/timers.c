/* Timers as state. Each is an entry whose subkey is its time, logged and evicted like any other, and those in memory
 * are in the wheel. For each key group, a bound says where the timers that only RocksDB has begin. The wheel may fire
 * up to the earliest bound; when that is due, a page is read from it and it moves on. Evicting a timer pulls it back.
 */
#include "base/prefetch.h"
#include "state/shard.h"

enum { PAGE_TIMERS = 64, PAGES_AT_ONCE = 16 };

static void find_earliest_cold(mr_timers *timers)
{
    timers->cold_us = INT64_MAX;
    timers->any_cold = false;
    for (uint32_t group = 0; group < MR_KEY_GROUPS; group++) {
        if (timers->groups[group].exists) {
            timers->cold_us = MR_MIN(timers->cold_us, timers->groups[group].time_us);
            timers->any_cold = true;
        }
    }
}

void mr_timers_init(mr_state *state, const mr_holdings *holdings)
{
    mr_timers *timers = &state->timers;
    const mr_shard *shard = state->shard;
    mr_wheel_init(&timers->wheel, false);
    mr_wheel_init(&timers->expiries, true);
    timers->limit_us = INT64_MIN;
    for (uint32_t group = 0; group < MR_KEY_GROUPS; group++) {
        bool owned = mr_key_group_owner(group, shard->store->config.worker_count) == shard->worker;
        timers->groups[group] = (mr_cold_timers){ .exists = owned && holdings->has_timers[group],
                                                  .time_us = holdings->first_timer_us[group],
                                                  .loaded_us = INT64_MIN };
    }
    find_earliest_cold(timers);
}

void mr_timers_free(mr_state *state)
{
    mr_wheel_free(&state->timers.wheel);
    mr_wheel_free(&state->timers.expiries);
    for (uint32_t group = 0; group < MR_KEY_GROUPS; group++)
        mr_buf_free(&state->timers.groups[group].key);
}

static inline mr_entry *find(mr_state *state, mr_key key, int64_t time_us, mr_entry_name *name)
{
    if (state->timers.expiries.count)
        mr_expiry_split_at(state, key, time_us);
    return mr_entry_table_find(&state->table, name);
}

static bool may_be_cold(const mr_state *state, mr_key key, int64_t time_us)
{
    const mr_cold_timers *cold = &state->timers.groups[mr_key_group(key.hash)];
    return cold->exists && time_us >= cold->time_us;
}

static void delete_timer(mr_state *state, mr_entry *entry)
{
    if (entry->flags & MR_ENTRY_PLACED)
        mr_wheel_remove(&state->timers.wheel, mr_entry_timer(entry));
    entry->flags &= ~MR_ENTRY_PLACED;
    mr_entry_delete(state, entry, state->timers.any_cold);
}

void mr_state_set_timer(mr_state *state, mr_state_caller *caller, int64_t time_us)
{
    mr_entry_name name = mr_timer_name(state, caller->key, &time_us);
    mr_entry *entry = find(state, caller->key, time_us, &name);
    if (entry && entry->flags & MR_ENTRY_PLACED)
        return;
    if (!entry) {
        entry = mr_entry_create(state, &name, 0, false);
        entry->flags |= may_be_cold(state, caller->key, time_us) ? 0 : MR_ENTRY_FRESH;
    }
    mr_entry_touch(state, entry);
    mr_timer_arm(state, entry);
}

void mr_state_cancel_timer(mr_state *state, mr_state_caller *caller, int64_t time_us)
{
    mr_entry_name name = mr_timer_name(state, caller->key, &time_us);
    mr_entry *entry = find(state, caller->key, time_us, &name);
    if (entry ? entry->flags & MR_ENTRY_PLACED : may_be_cold(state, caller->key, time_us))
        delete_timer(state, entry ? entry : mr_entry_create(state, &name, 0, false));
}

static void set_bound(mr_cold_timers *cold, int64_t time_us, mr_bytes key)
{
    cold->exists = true;
    cold->time_us = time_us;
    cold->key.size = 0;
    mr_buf_append(&cold->key, key.data, key.size);
}

/* Only due bounds are read from and due timers stay, so no bound is pulled back while its page is on the way. */
bool mr_timers_evict(mr_state *state, mr_entry *entry)
{
    mr_timers *timers = &state->timers;
    mr_timer *timer = mr_entry_timer(entry);
    if (timer->time_us <= timers->limit_us)
        return false;
    mr_wheel_remove(mr_entry_expires(entry) ? &timers->expiries : &timers->wheel, timer);
    timers->are_preloaded = false;
    mr_bytes key = mr_entry_key(entry);
    mr_cold_timers *cold = &timers->groups[mr_key_group(mr_key_of(key).hash)];
    if (!cold->exists || timer->time_us < cold->time_us ||
        (timer->time_us == cold->time_us && mr_bytes_compare(key, mr_buf_bytes(&cold->key)) < 0))
        set_bound(cold, timer->time_us, key);
    cold->loaded_us = MR_MIN(cold->loaded_us, cold->time_us);
    timers->cold_us = MR_MIN(timers->cold_us, timer->time_us);
    timers->any_cold = true;
    return true;
}

static void load_page(mr_state *state, uint32_t group)
{
    const mr_cold_timers *cold = &state->timers.groups[group];
    mr_cold_read *read = mr_cold_reader_open(&state->shard->cold_reader);
    mr_stored_timer(&read->request.key, state->id, group, cold->time_us, mr_buf_bytes(&cold->key));
    read->request.kind = MR_DISK_READ_FORWARD;
    read->request.prefix_size = MR_TIMER_PREFIX_SIZE;
    read->request.rows_max = PAGE_TIMERS + 1;
    read->state = state;
    read->caller = NULL;
    read->take_page = mr_timers_take_page;
    read->group = group;
    mr_cold_reader_submit(&state->shard->cold_reader, read);
}

/* Reads pages for the key groups that hold the wheel up, then for those that soon will. A group's next page is read
 * only when its last has fired. */
static void load_due_pages(mr_state *state)
{
    mr_timers *timers = &state->timers;
    const int64_t up_to_us[] = { timers->cold_us, timers->limit_us };
    for (size_t pass = 0; pass < MR_COUNT(up_to_us); pass++) {
        for (uint32_t group = 0; group < MR_KEY_GROUPS && timers->loading_count < PAGES_AT_ONCE; group++) {
            mr_cold_timers *cold = &timers->groups[group];
            if (!cold->exists || cold->loading || cold->time_us > up_to_us[pass] || cold->loaded_us > timers->cold_us)
                continue;
            cold->loading = true;
            timers->loading_count++;
            load_page(state, group);
        }
    }
}

static void take_stored(mr_state *state, mr_bytes key_bytes, int64_t time_us)
{
    mr_key key = mr_key_of(key_bytes);
    mr_entry_name name = mr_timer_name(state, key, &time_us);
    if (!find(state, key, time_us, &name))
        mr_timer_arm(state, mr_entry_create(state, &name, 0, false));
}

void mr_timers_preload(mr_state *state, uint32_t group, mr_bytes time_and_key)
{
    const mr_cold_timers *cold = &state->timers.groups[group];
    int64_t time_us = mr_key_read_int(&time_and_key);
    if (cold->exists && time_us >= cold->time_us)
        take_stored(state, time_and_key, time_us);
}

/* While a page is on the way, deletions must stay to override it, and they do only while some group is cold. */
static void review_bounds(mr_timers *timers)
{
    if (timers->are_preloaded && !timers->loading_count) {
        timers->are_preloaded = false;
        for (uint32_t group = 0; group < MR_KEY_GROUPS; group++)
            timers->groups[group].exists = false;
    }
    find_earliest_cold(timers);
}

void mr_timers_end_preloading(mr_state *state)
{
    state->timers.are_preloaded = true;
    review_bounds(&state->timers);
}

/* The last row of a page that has more after it is not taken in, and becomes the bound. */
void mr_timers_take_page(mr_cold_read *read)
{
    mr_state *state = read->state;
    mr_cold_timers *cold = &state->timers.groups[read->group];
    cold->exists = cold->loading = false;
    state->timers.loading_count--;
    mr_logged_change row;
    for (mr_bytes rows = mr_buf_bytes(&read->request.rows); mr_change_read(&rows, &row);) {
        int64_t time_us = mr_key_read_int(&row.key);
        if (rows.size == 0 && !read->request.exhausted) {
            set_bound(cold, time_us, row.key);
            break;
        }
        cold->loaded_us = time_us;
        take_stored(state, row.key, time_us);
    }
    review_bounds(&state->timers);
    mr_cold_reader_close(&state->shard->cold_reader, read);
}

/* Prefetches for this timer and those after it. A timer is in its key's bucket, so its hash leads to what the operator
 * is about to read. */
static void prefetch(mr_state *state, const mr_wheel *wheel, const mr_timer *timer)
{
    if (state->timers.prefetched_count) {
        state->timers.prefetched_count--;
        return;
    }
    uint32_t hashes[MR_PREFETCH_KEYS];
    uint32_t count = 0;
    for (; timer && count < MR_PREFETCH_KEYS; timer = mr_wheel_after(wheel, timer), count++) {
        mr_prefetch_ahead(timer, timer->link.next);
        hashes[count] = mr_entry_of_timer(timer)->hash;
    }
    state->timers.prefetched_count = count - 1;
    mr_entry_table_prefetch(&state->table, hashes, count);
}

/* Deletes one value that has expired, if there is any. A deletion that must stay in memory needs an entry of its own,
 * so in that case the value is split and its timer is left to fire. */
static bool take_expired(mr_state *state, int64_t limit_us, bool *unfinished)
{
    mr_wheel *wheel = &state->timers.expiries;
    mr_timer *timer = mr_wheel_due(wheel, limit_us, unfinished);
    if (!timer)
        return false;
    prefetch(state, wheel, timer);
    if (mr_state_has_nothing_cold(state) && mr_shard_is_ample(state->shard)) {
        mr_wheel_remove(wheel, timer);
        mr_entry_delete(state, mr_entry_of_timer(timer), false);
    } else {
        mr_expiry_split_slowly(state, mr_entry_of_timer(timer));
    }
    return true;
}

mr_timer_status mr_state_take_timer(mr_state *state, int64_t limit_us, mr_arena *arena, mr_key *key, int64_t *time_us)
{
    mr_timers *timers = &state->timers;
    timers->limit_us = limit_us;
    bool unfinished;
    mr_timer *timer = mr_wheel_due(&timers->wheel, MR_MIN(limit_us, timers->cold_us), &unfinished);
    if (timer) {
        prefetch(state, &timers->wheel, timer);
        *time_us = timer->time_us;
        *key = mr_key_of(mr_bytes_copy(arena, mr_entry_key(mr_entry_of_timer(timer))));
        delete_timer(state, mr_entry_of_timer(timer));
        return MR_TIMER_DUE;
    }
    if (!unfinished && take_expired(state, limit_us, &unfinished))
        return MR_TIMER_EXPIRED;
    if (unfinished)
        mr_loop_wake(state->shard->loop);
    else if (!timers->any_cold || timers->cold_us > limit_us)
        return MR_TIMER_NONE;
    else if (!timers->loading_count)
        load_due_pages(state);
    return MR_TIMER_LOADING;
}

int64_t mr_state_next_timer_us(const mr_state *state)
{
    const mr_timers *timers = &state->timers;
    return MR_MIN(MR_MIN(timers->wheel.earliest_us, timers->expiries.earliest_us), timers->cold_us);
}
