/* An entry's life: its memory, and its way through the lists of state/shard.h. */
#include <stdlib.h>

#include "base/prefetch.h"
#include "state/shard.h"

enum { BUCKET_SHARE = 12, NEAR_TIMERS_MAX = 2 };

static size_t place_size(bool has_location, bool has_timer)
{
    return has_location ? sizeof(mr_entry_location) : has_timer ? sizeof(mr_timer) : 0;
}

static inline bool is_large(mr_entry_sizes sizes)
{
    return (size_t)sizes.key + sizes.subkey + sizes.value >= MR_ENTRY_LARGE;
}

/* Four sizes to each doubling, as allocators have, so that what they would round up is counted and can be used. */
static inline size_t allocation_size(size_t before, mr_entry_sizes sizes)
{
    size_t size = before + offsetof(mr_entry, data) + sizes.key + sizes.subkey + sizes.value;
    if (MR_LIKELY(size <= 128))
        return (size + 15) & ~(size_t)15;
    size += is_large(sizes) ? sizeof sizes : 0;
    size_t step = (size_t)1 << (61 - __builtin_clzll(size - 1));
    return (size + step - 1) & ~(step - 1);
}

static size_t cost_of(const mr_entry *entry)
{
    return allocation_size(place_size(entry->has_location, entry->has_timer), mr_entry_sizes_of(entry)) + BUCKET_SHARE;
}

/* Returns where the key goes. Reading that back from a new entry would wait for its memory. */
static inline char *set_sizes(mr_entry *entry, mr_entry_sizes sizes)
{
    entry->key_size = (uint16_t)sizes.key;
    entry->subkey_size = (uint16_t)sizes.subkey;
    entry->value_size = (uint16_t)sizes.value;
    if (MR_LIKELY(!is_large(sizes)))
        return entry->data;
    entry->key_size = MR_ENTRY_LARGE;
    memcpy(entry->data, &(uint32_t[]){ sizes.key, sizes.subkey, sizes.value }, sizeof sizes);
    return entry->data + sizeof sizes;
}

static inline mr_entry *allocate(mr_shard *shard, size_t before, mr_entry_sizes sizes)
{
    size_t size = allocation_size(before, sizes);
    shard->used_bytes += size + BUCKET_SHARE;
    char *memory = mr_malloc(size);
    mr_prefetch_ahead(memory, memory + size);
    return (mr_entry *)(memory + before);
}

void mr_entry_release(mr_entry *entry)
{
    free((char *)entry - place_size(entry->has_location, entry->has_timer));
}

mr_entry *mr_entry_create(mr_state *state, mr_entry_name *name, size_t value_size, bool is_lone)
{
    MR_ASSERT(name->key.size + name->subkey.size + value_size <= UINT32_MAX);
    mr_space space = name->space;
    bool is_timer = space == MR_SPACE_TIMERS, has_location = space >= MR_SPACE_ORDERED && !is_timer && !is_lone;
    mr_entry_sizes sizes = { name->key.size, is_timer ? 0 : name->subkey.size, value_size };
    mr_entry *entry = allocate(state->shard, place_size(has_location, is_timer), sizes);
    *entry = (mr_entry){ .state_index = state->index, has_location, is_timer, .space = space, MR_ENTRY_ABSENT };
    char *subkey = mr_put_bytes(set_sizes(entry, sizes), name->key);
    if (is_timer)
        memcpy(&mr_entry_timer(entry)->time_us, name->subkey.data, sizeof(int64_t));
    else
        mr_put_bytes(subkey, name->subkey);
    bool is_far = is_timer ? name->near_count >= NEAR_TIMERS_MAX
                           : mr_entry_name_is_always_far(name) || (has_location && space < MR_SPACES);
    mr_entry_table_add(&state->table, entry, name, is_far);
    mr_list_append(&state->shard->resting, &entry->link);
    return entry;
}

void mr_entry_destroy(mr_state *state, mr_entry *entry)
{
    mr_list_remove(&entry->link);
    mr_entry_table_remove(&state->table, entry);
    state->shard->used_bytes -= cost_of(entry);
    mr_entry_release(entry);
}

static void count_changed(mr_state *state, size_t added, size_t removed)
{
    state->changed_bytes = state->changed_bytes + added - removed;
    state->shard->changed_bytes = state->shard->changed_bytes + added - removed;
}

mr_entry *mr_entry_create_expiring(mr_state *state, mr_entry_name *name, mr_bytes value)
{
    MR_ASSERT(name->key.size + name->subkey.size + value.size <= UINT32_MAX);
    mr_entry_sizes sizes = { name->key.size, name->subkey.size, value.size };
    mr_entry *entry = allocate(state->shard, sizeof(mr_timer), sizes);
    *entry = (mr_entry){ .state_index = state->index,
                         .has_timer = true,
                         .epoch = state->sealed_epoch + 1,
                         .space = name->space,
                         .flags = MR_ENTRY_FRESH | MR_ENTRY_UNLOGGED };
    mr_put_bytes(mr_put_bytes(mr_put_bytes(set_sizes(entry, sizes), name->key), name->subkey), value);
    mr_entry_table_add(&state->table, entry, name, false);
    mr_list_append(&state->changed, &entry->link);
    count_changed(state, allocation_size(sizeof(mr_timer), sizes) + BUCKET_SHARE, 0);
    return entry;
}

/* The copy has as much of the value as fits, and no timer. */
static mr_entry *move(mr_state *state, mr_entry *old, bool has_location, uint32_t value_size)
{
    mr_entry_sizes sizes = mr_entry_sizes_of(old);
    size_t kept = (size_t)sizes.key + sizes.subkey + MR_MIN(sizes.value, value_size);
    sizes.value = value_size;
    mr_entry *copy = allocate(state->shard, place_size(has_location, false), sizes);
    memcpy(copy, old, offsetof(mr_entry, data));
    copy->has_location = has_location;
    copy->has_timer = false;
    memcpy(set_sizes(copy, sizes), mr_entry_key(old).data, kept);
    copy->link.previous->next = copy->link.next->previous = &copy->link;
    mr_entry_table_replace(&state->table, old, copy);
    if (old->flags & MR_ENTRY_PLACED)
        mr_ordered_moved(old, copy);
    state->shard->used_bytes -= cost_of(old);
    if (old->epoch > state->sealed_epoch)
        count_changed(state, cost_of(copy), cost_of(old));
    mr_entry_release(old);
    return copy;
}

/* Whether `live_counts` counts the entry. */
static bool is_counted_live(const mr_state *state, const mr_entry *entry)
{
    return entry->epoch && !(entry->flags & (MR_ENTRY_ABSENT | MR_ENTRY_UNLOGGED)) &&
           state->sealed_epoch - entry->epoch < MR_EPOCHS_TRACKED;
}

mr_entry *mr_entry_hand_over_timer(mr_state *state, mr_entry *value, mr_entry *timer)
{
    timer->epoch = value->epoch;
    timer->flags |= value->flags;
    mr_list_move(&value->link, &timer->link);
    if (timer->epoch > state->sealed_epoch)
        count_changed(state, cost_of(timer), 0);
    state->live_counts[timer->epoch % MR_EPOCHS_TRACKED] += is_counted_live(state, timer);
    return move(state, value, false, mr_entry_sizes_of(value).value);
}

mr_entry *mr_entry_with_location(mr_state *state, mr_entry *entry)
{
    entry = mr_expiry_split(state, entry);
    return entry->has_location ? entry : move(state, entry, true, mr_entry_sizes_of(entry).value);
}

static mr_entry *resize(mr_state *state, mr_entry *entry, size_t value_size)
{
    mr_entry_sizes old = mr_entry_sizes_of(entry), new = { old.key, old.subkey, value_size };
    MR_ASSERT((size_t)old.key + old.subkey + value_size <= UINT32_MAX);
    size_t before = place_size(entry->has_location, false);
    if (allocation_size(before, new) != allocation_size(before, old) || is_large(new) != is_large(old))
        return move(state, entry, entry->has_location, new.value);
    set_sizes(entry, new);
    return entry;
}

mr_entry *mr_entry_set_value(mr_state *state, mr_entry *entry, mr_bytes value)
{
    if (value.size != mr_entry_sizes_of(entry).value)
        entry = resize(state, entry, value.size);
    mr_put_bytes((char *)mr_entry_value(entry).data, value);
    entry->flags &= ~MR_ENTRY_ABSENT;
    return entry;
}

/* Appends what mr_change_append would, of the stored keys that state/format.h describes, without building them first.
 */
static void encode(mr_buf *out, const mr_state *state, const mr_entry *entry, bool deleted)
{
    enum { FRAMING_MAX = 64 };
    mr_entry_sizes sizes = mr_entry_sizes_of(entry);
    mr_bytes key = mr_entry_key(entry);
    size_t rest_size = (size_t)sizes.subkey + (deleted ? 0 : sizes.value);
    char *at = mr_buf_reserve(out, FRAMING_MAX + 2 * key.size + rest_size);
    if (entry->space != MR_SPACE_TIMERS) {
        at = mr_varint_put(at, mr_stored_prefix_size(key.size) + sizes.subkey);
        at = mr_varint_put(at, deleted ? 0 : (uint64_t)sizes.value + 1);
        at = mr_put_stored_prefix(at, state->id, entry->space, key.size);
        at = mr_put_bytes(at, (mr_bytes){ key.data, key.size + rest_size });
    }
    if (entry->has_timer) {
        at = mr_varint_put(at, MR_TIMER_PREFIX_SIZE + sizeof(int64_t) + key.size);
        at = mr_varint_put(at, !deleted);
        at = mr_put_stored_time(at, state->id, mr_key_group(mr_key_of(key).hash), mr_entry_timer(entry)->time_us);
        at = mr_put_bytes(at, key);
    }
    out->size = (size_t)(at - out->data);
}

void mr_entry_log(mr_state *state, mr_entry *entry)
{
    mr_shard *shard = state->shard;
    bool deleted = entry->flags & MR_ENTRY_ABSENT;
    encode(mr_log_writer_block(&shard->writer), state, entry, deleted);
    entry->flags |= entry->flags & MR_ENTRY_FRESH ? MR_ENTRY_FIRST : 0;
    entry->flags &= ~(MR_ENTRY_UNLOGGED | MR_ENTRY_FRESH);
    state->live_counts[entry->epoch % MR_EPOCHS_TRACKED] += !deleted;
    mr_list_move(deleted ? &shard->buried : &shard->resting, &entry->link);
}

/* The entry is about to change for the first time in the open epoch. */
static void supersede(mr_state *state, mr_entry *entry)
{
    if (entry->flags & MR_ENTRY_UNLOGGED)
        mr_entry_log(state, entry);
    if (is_counted_live(state, entry))
        state->live_counts[entry->epoch % MR_EPOCHS_TRACKED]--;
}

void mr_entry_mark_changed(mr_state *state, mr_entry *entry)
{
    supersede(state, entry);
    entry->flags = (entry->flags | MR_ENTRY_UNLOGGED) & ~MR_ENTRY_FIRST;
    entry->epoch = state->sealed_epoch + 1;
    mr_list_move(&state->changed, &entry->link);
    count_changed(state, cost_of(entry), 0);
}

static void forget(mr_state *state, mr_entry *entry)
{
    mr_shard *shard = state->shard;
    uint64_t open_epoch = state->sealed_epoch + 1;
    if (entry->epoch == open_epoch)
        count_changed(state, 0, cost_of(entry));
    else
        supersede(state, entry);
    if (!(entry->flags & MR_ENTRY_FRESH)) {
        mr_buf *block = mr_log_writer_queued_block(&shard->writer, &state->deletions);
        size_t size_before = block->size;
        encode(block, state, entry, true);
        count_changed(state, block->size - size_before, 0);
        state->deletion_bytes += block->size - size_before;
        shard->used_bytes += block->size - size_before;
        state->forgotten_epoch = open_epoch;
        uint64_t age = entry->flags & MR_ENTRY_FIRST ? open_epoch - entry->epoch : open_epoch;
        state->deleted_age = MR_MAX(state->deleted_age, age);
    }
    entry->flags |= MR_ENTRY_ABSENT;
    if (entry->flags & MR_ENTRY_PLACED)
        mr_ordered_tidy(state, entry);
    MR_ASSERT_HOT(!(entry->flags & MR_ENTRY_PLACED));
    mr_entry_destroy(state, entry);
}

void mr_entry_delete(mr_state *state, mr_entry *entry, bool may_be_read)
{
    if (!may_be_read && mr_shard_is_ample(state->shard)) {
        forget(state, entry);
        return;
    }
    mr_entry_touch(state, entry);
    entry->flags |= MR_ENTRY_ABSENT;
    mr_ordered_tidy(state, entry);
    if (!(entry->flags & MR_ENTRY_FRESH)) {
        state->deleted_age = entry->epoch;
        return;
    }
    count_changed(state, 0, cost_of(entry));
    if (entry->flags & MR_ENTRY_PLACED) {
        entry->flags &= ~MR_ENTRY_UNLOGGED;
        entry->epoch = 0;
        mr_list_move(&state->shard->resting, &entry->link);
    } else {
        mr_entry_destroy(state, entry);
    }
}
