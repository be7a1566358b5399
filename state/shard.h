/* state/shard.h: one worker's memory tier, for the files that implement it. An entry moves among five lists:
 *
 *                  seal             logged                 over budget
 *     ──► changed ──────► sealed ──────────► resting ─────────────────► evicted, if RocksDB has its latest change
 *                            │               ▲  ▲  └──► pinned ──┐      if not, pinned until the next epoch is applied
 *                            │     cold read ┘  └────────────────┘
 *                            └─ a deletion ─► buried ─► freed, once RocksDB has it
 *
 * A write moves it back to `changed` from anywhere. From `sealed` it is logged first, as it was when it was sealed.
 *
 * While nothing is cold and memory is ample, no read can go to RocksDB, so a deleted entry need not stay to override
 * it. It is forgotten instead: freed at once, with its deletion encoded for the log. */
#pragma once

#include "state/cold_reader.h"
#include "state/table.h"
#include "state/writer.h"

/* A key group's timers that may be in RocksDB only: all are at or after (time_us, key). */
typedef struct {
    bool exists, loading;
    int64_t time_us;
    mr_buf key;
    int64_t loaded_us; /* The latest on the last page that was read. */
} mr_cold_timers;

typedef struct {
    int64_t limit_us; /* The latest that was asked for. */
    int64_t cold_us;  /* The earliest of the groups', or INT64_MAX. */
    bool any_cold;
    bool are_preloaded; /* Memory has them all, and the bounds go once no page is on the way. */
    uint32_t loading_count, prefetched_count;
    mr_wheel wheel, expiries; /* The second has the values that expire. */
    mr_cold_timers groups[MR_KEY_GROUPS];
} mr_timers;

/* See state/preload.c. */
typedef struct {
    bool goes_on;       /* The state will be whole once the last page is in. */
    mr_cold_read *page; /* That is being taken in, or NULL. */
    mr_bytes rows;      /* The rest of it. */
} mr_preload;

struct mr_state {
    mr_entry_table table;
    mr_shard *shard;
    uint32_t id;
    uint16_t index;
    bool is_whole; /* Memory holds every value, so a miss means that there is none. */
    uint64_t sealed_epoch;
    size_t changed_bytes;
    mr_link changed, sealed;

    /* The open epoch's deletions of forgotten entries. */
    mr_block_queue deletions;
    size_t deletion_bytes;
    uint64_t forgotten_epoch; /* The last that has any. Nothing is evicted until RocksDB has it. */

    /* What lets the applier skip changes. See state/applier.c. */
    uint64_t live_counts[MR_EPOCHS_TRACKED]; /* By epoch: the values that it logged and that have not changed since. */
    uint64_t deleted_age;                    /* Of the open epoch, as in mr_epoch_summary. */

    mr_preload preload;
    mr_timers timers;
};

struct mr_shard {
    mr_store *store;
    mr_loop *loop;
    mr_state *states;
    uint32_t worker, state_count;
    size_t budget_bytes, used_bytes, changed_bytes;

    uint32_t sealed_count; /* Of the states that have sealed an epoch which is not yet durable. */
    uint32_t preloaded_pages;
    uint64_t durable_epoch, evictable_epoch, hurried_epoch;
    mr_link resting, pinned, buried;
    mr_log_writer writer;
    mr_cold_reader cold_reader;
};

static inline bool mr_shard_is_ample(const mr_shard *shard)
{
    return shard->used_bytes < shard->budget_bytes / 2;
}

static inline void mr_state_count_changed(mr_state *state, size_t added, size_t removed)
{
    state->changed_bytes = state->changed_bytes + added - removed;
    state->shard->changed_bytes = state->shard->changed_bytes + added - removed;
}

/* Whether `live_counts` counts the entry. */
static inline bool mr_entry_is_counted_live(const mr_state *state, const mr_entry *entry)
{
    return entry->epoch && !(entry->flags & (MR_ENTRY_ABSENT | MR_ENTRY_UNLOGGED)) &&
           state->sealed_epoch - entry->epoch < MR_EPOCHS_TRACKED;
}

static inline bool mr_state_has_nothing_cold(const mr_state *state)
{
    return state->is_whole && !state->timers.any_cold;
}

static inline mr_entry_name mr_timer_name(const mr_state *state, mr_key key, const int64_t *time_us)
{
    return mr_entry_table_name(&state->table, key, MR_SPACE_TIMERS,
                               (mr_bytes){ (const char *)time_us, sizeof *time_us });
}

static inline void mr_timer_arm(mr_state *state, mr_entry *entry)
{
    mr_wheel_add(&state->timers.wheel, mr_entry_timer(entry));
    entry->flags = (entry->flags & ~MR_ENTRY_ABSENT) | MR_ENTRY_PLACED;
}

/* The files are listed from the bottom up, and each calls only those before it. */

/* state/entry.c. A new entry is absent, unchanged and resting. Its name has just been looked for. `is_lone` is as
 * state/ordered.c says. */
mr_entry *mr_entry_create(mr_state *state, mr_entry_name *name, size_t value_size, bool is_lone);
mr_entry *mr_entry_set_value(mr_state *state, mr_entry *entry, mr_bytes value); /* It may move. */
mr_entry *mr_entry_with_location(mr_state *state, mr_entry *entry); /* It may move. Split it first if it expires. */
/* It is lone if its space is ordered, and is fresh and changed. Its timer is the caller's to set. */
mr_entry *mr_entry_create_expiring(mr_state *state, mr_entry_name *name, mr_bytes value);
/* Gives a new timer the history of the value that has stood for it. The value moves. */
mr_entry *mr_entry_hand_over_timer(mr_state *state, mr_entry *value, mr_entry *timer);
void mr_entry_destroy(mr_state *state, mr_entry *entry); /* It is not placed, and has no change to log. */
void mr_entry_release(mr_entry *entry);                  /* Only its memory. */

/* state/cold_reader.c. Suspends the caller until RocksDB has answered. The caller closes the read. */
mr_cold_read *mr_state_read(mr_state *state, mr_state_caller *caller, mr_space space, mr_disk_read_kind kind,
                            mr_bytes subkey);

/* state/expiry.c */
mr_entry *mr_expiry_split_slowly(mr_state *state, mr_entry *value);
void mr_expiry_split_at(mr_state *state, mr_key key,
                        int64_t time_us); /* The value that stands for this timer, if any. */

/* If the value expires, it becomes a plain value and a timer, and moves. */
static inline mr_entry *mr_expiry_split(mr_state *state, mr_entry *value)
{
    return MR_UNLIKELY(value->has_timer) ? mr_expiry_split_slowly(state, value) : value;
}

/* state/ordered.c, for the entries of ordered spaces. */
bool mr_ordered_is_known(mr_state *state, mr_key key, mr_space space, mr_bytes subkey); /* A miss there is absent. */
bool mr_ordered_is_vacant(mr_state *state, mr_key key, mr_space space); /* The key is known to have no value there. */
bool mr_ordered_place(mr_state *state, mr_key key, mr_entry *entry);    /* Returns whether its place was known. */
void mr_ordered_tidy(mr_state *state, mr_entry *entry);                 /* It may have become absent. */
void mr_ordered_evict(mr_state *state, mr_entry *entry);

/* state/entry_changes.c */
void mr_entry_mark_changed(mr_state *state, mr_entry *entry);
void mr_entry_log(mr_state *state, mr_entry *entry);

/* Call before each change. */
static inline void mr_entry_touch(mr_state *state, mr_entry *entry)
{
    if (entry->epoch <= state->sealed_epoch)
        mr_entry_mark_changed(state, entry);
}

/* Makes it absent, and may free it. A timer has left the wheel. `may_be_read` is whether a later miss of its kind would
 * go to RocksDB. */
void mr_entry_delete(mr_state *state, mr_entry *entry, bool may_be_read);

/* state/timers.c */
void mr_timers_init(mr_state *state, const mr_holdings *holdings);
void mr_timers_free(mr_state *state);
void mr_timers_take_page(mr_cold_read *read);
void mr_timers_preload(mr_state *state, uint32_t group, mr_bytes time_and_key);
void mr_timers_end_preloading(mr_state *state);
bool mr_timers_evict(mr_state *state, mr_entry *entry); /* False if it is due, and so must stay. */

/* state/state.c. Adds a value that RocksDB has and memory lacks. */
mr_entry *mr_state_take_stored(mr_state *state, mr_key key, mr_entry_name *name, mr_bytes value);

/* state/preload.c */
void mr_preload_begin(mr_state *state);
void mr_preload_poll(mr_shard *shard); /* Takes in a slice. Some state has a page. */
