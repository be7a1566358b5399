/* An entry's changes: marking, logging and deleting it, which move it among the lists of state/shard.h. */
#include "state/shard.h"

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
    if (mr_entry_is_counted_live(state, entry))
        state->live_counts[entry->epoch % MR_EPOCHS_TRACKED]--;
}

void mr_entry_mark_changed(mr_state *state, mr_entry *entry)
{
    supersede(state, entry);
    entry->flags = (entry->flags | MR_ENTRY_UNLOGGED) & ~MR_ENTRY_FIRST;
    entry->epoch = state->sealed_epoch + 1;
    mr_list_move(&state->changed, &entry->link);
    mr_state_count_changed(state, mr_entry_cost(entry), 0);
}

static void forget(mr_state *state, mr_entry *entry)
{
    mr_shard *shard = state->shard;
    uint64_t open_epoch = state->sealed_epoch + 1;
    if (entry->epoch == open_epoch)
        mr_state_count_changed(state, 0, mr_entry_cost(entry));
    else
        supersede(state, entry);
    if (!(entry->flags & MR_ENTRY_FRESH)) {
        mr_buf *block = mr_log_writer_queued_block(&shard->writer, &state->deletions);
        size_t size_before = block->size;
        encode(block, state, entry, true);
        mr_state_count_changed(state, block->size - size_before, 0);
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
    mr_state_count_changed(state, 0, mr_entry_cost(entry));
    if (entry->flags & MR_ENTRY_PLACED) {
        entry->flags &= ~MR_ENTRY_UNLOGGED;
        entry->epoch = 0;
        mr_list_move(&state->shard->resting, &entry->link);
    } else {
        mr_entry_destroy(state, entry);
    }
}
