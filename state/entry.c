/* An entry's memory: making, resizing and freeing it. */
#include <stdlib.h>

#include "base/prefetch.h"
#include "state/shard.h"

enum { NEAR_TIMERS_MAX = 2 };

/* Returns where the key goes. Reading that back from a new entry would wait for its memory. */
static inline char *set_sizes(mr_entry *entry, mr_entry_sizes sizes)
{
    entry->key_size = (uint16_t)sizes.key;
    entry->subkey_size = (uint16_t)sizes.subkey;
    entry->value_size = (uint16_t)sizes.value;
    if (MR_LIKELY(!mr_entry_is_large(sizes)))
        return entry->data;
    entry->key_size = MR_ENTRY_LARGE;
    memcpy(entry->data, &(uint32_t[]){ sizes.key, sizes.subkey, sizes.value }, sizeof sizes);
    return entry->data + sizeof sizes;
}

static inline mr_entry *allocate(mr_shard *shard, size_t before, mr_entry_sizes sizes)
{
    size_t size = mr_entry_allocation_size(before, sizes);
    shard->used_bytes += size + MR_ENTRY_BUCKET_BYTES;
    char *memory = mr_malloc(size);
    mr_prefetch_ahead(memory, memory + size);
    return (mr_entry *)(memory + before);
}

void mr_entry_release(mr_entry *entry)
{
    free((char *)entry - mr_entry_prefix_size(entry->has_location, entry->has_timer));
}

mr_entry *mr_entry_create(mr_state *state, mr_entry_name *name, size_t value_size, bool is_lone)
{
    MR_ASSERT(name->key.size + name->subkey.size + value_size <= UINT32_MAX);
    mr_space space = name->space;
    bool is_timer = space == MR_SPACE_TIMERS, has_location = space >= MR_SPACE_ORDERED && !is_timer && !is_lone;
    mr_entry_sizes sizes = { name->key.size, is_timer ? 0 : name->subkey.size, value_size };
    mr_entry *entry = allocate(state->shard, mr_entry_prefix_size(has_location, is_timer), sizes);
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
    state->shard->used_bytes -= mr_entry_cost(entry);
    mr_entry_release(entry);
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
    mr_state_count_changed(state, mr_entry_allocation_size(sizeof(mr_timer), sizes) + MR_ENTRY_BUCKET_BYTES, 0);
    return entry;
}

static void move_in_range(const mr_entry *old, mr_entry *copy)
{
    mr_member *from = &mr_entry_location_of(old)->member, *to = &mr_entry_location_of(copy)->member;
    *to = *from;
    mr_tree_replace(&to->range->tree, &from->node, &to->node);
    if (to->range->finger == &from->node)
        to->range->finger = &to->node;
}

/* The copy has as much of the value as fits, and no timer. */
static mr_entry *move(mr_state *state, mr_entry *old, bool has_location, uint32_t value_size)
{
    mr_entry_sizes sizes = mr_entry_sizes_of(old);
    size_t kept = (size_t)sizes.key + sizes.subkey + MR_MIN(sizes.value, value_size);
    sizes.value = value_size;
    mr_entry *copy = allocate(state->shard, mr_entry_prefix_size(has_location, false), sizes);
    memcpy(copy, old, offsetof(mr_entry, data));
    copy->has_location = has_location;
    copy->has_timer = false;
    memcpy(set_sizes(copy, sizes), mr_entry_key(old).data, kept);
    copy->link.previous->next = copy->link.next->previous = &copy->link;
    mr_entry_table_replace(&state->table, old, copy);
    if (old->flags & MR_ENTRY_PLACED)
        move_in_range(old, copy);
    state->shard->used_bytes -= mr_entry_cost(old);
    if (old->epoch > state->sealed_epoch)
        mr_state_count_changed(state, mr_entry_cost(copy), mr_entry_cost(old));
    mr_entry_release(old);
    return copy;
}

mr_entry *mr_entry_hand_over_timer(mr_state *state, mr_entry *value, mr_entry *timer)
{
    timer->epoch = value->epoch;
    timer->flags |= value->flags;
    mr_list_move(&value->link, &timer->link);
    if (timer->epoch > state->sealed_epoch)
        mr_state_count_changed(state, mr_entry_cost(timer), 0);
    state->live_counts[timer->epoch % MR_EPOCHS_TRACKED] += mr_entry_is_counted_live(state, timer);
    return move(state, value, false, mr_entry_sizes_of(value).value);
}

mr_entry *mr_entry_with_location(mr_state *state, mr_entry *entry)
{
    MR_ASSERT_HOT(!entry->has_timer);
    return entry->has_location ? entry : move(state, entry, true, mr_entry_sizes_of(entry).value);
}

static mr_entry *resize(mr_state *state, mr_entry *entry, size_t value_size)
{
    mr_entry_sizes old = mr_entry_sizes_of(entry), new = { old.key, old.subkey, value_size };
    MR_ASSERT((size_t)old.key + old.subkey + value_size <= UINT32_MAX);
    size_t before = mr_entry_prefix_size(entry->has_location, false);
    if (mr_entry_allocation_size(before, new) != mr_entry_allocation_size(before, old) ||
        mr_entry_is_large(new) != mr_entry_is_large(old))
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
