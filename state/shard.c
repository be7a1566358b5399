/* A shard's background work, a slice at a time: finished reads, logging a sealed epoch, and eviction. */
#include "state/shard.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/prefetch.h"

enum {
    READS_IN_A_SLICE = 32,
    ENTRIES_IN_A_SLICE = 32,
    BYTES_IN_A_SLICE = 32 << 10,
    OVERDRAFT_BYTES = 256 << 10, /* So that even a budget of 0 lets many records through between checkpoints. */
};

static void init_state(mr_shard *shard, uint16_t index)
{
    const mr_store *store = shard->store;
    mr_state *state = &shard->states[index];
    state->shard = shard;
    state->id = store->current.ids[index];
    state->index = index;
    state->is_whole = !store->holdings[index].has_values;
    state->sealed_epoch = store->found.shown.epoch;
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, GRND_NONBLOCK) != sizeof secret)
        secret = UINT64_C(0x9e3779b97f4a7c15);
    mr_entry_table_init(&state->table, secret);
    mr_list_init(&state->changed);
    mr_list_init(&state->sealed);
    mr_timers_init(state, &store->holdings[index]);
}

mr_shard *mr_shard_open(mr_store *store, uint32_t worker, mr_loop *loop)
{
    mr_shard *shard = mr_calloc_aligned(1, sizeof *shard);
    shard->store = store;
    shard->loop = loop;
    shard->worker = worker;
    shard->budget_bytes = (size_t)store->config.memory / store->config.worker_count;
    shard->durable_epoch = shard->evictable_epoch = shard->hurried_epoch = store->found.shown.epoch;
    mr_list_init(&shard->resting);
    mr_list_init(&shard->pinned);
    mr_list_init(&shard->buried);
    shard->writer = (mr_log_writer){ .store = store, .loop = loop };
    mr_cold_reader_init(&shard->cold_reader, store, loop);
    shard->state_count = store->current.shown.operator_id_count;
    shard->states = mr_calloc_aligned(shard->state_count, sizeof *shard->states);
    for (uint32_t i = 0; i < shard->state_count; i++)
        init_state(shard, i);
    mr_store_set_loop(store, worker, loop);
    for (uint32_t i = 0; i < shard->state_count; i++)
        mr_preload_begin(&shard->states[i]);
    return shard;
}

mr_state *mr_shard_state(mr_shard *shard, uint32_t index)
{
    MR_ASSERT(index < shard->state_count);
    return &shard->states[index];
}

void mr_shard_close(mr_shard *shard)
{
    if (!shard)
        return;
    mr_store_set_loop(shard->store, shard->worker, NULL);
    mr_cold_reader_free(&shard->cold_reader);
    mr_log_writer_free(&shard->writer);
    for (uint32_t i = 0; i < shard->state_count; i++) {
        mr_entry_table_free(&shard->states[i].table, mr_entry_release);
        mr_timers_free(&shard->states[i]);
        mr_block_queue_free(&shard->states[i].deletions);
    }
    free(shard->states);
    free(shard);
}

static void summarize_epoch(mr_state *state, uint64_t epoch)
{
    mr_epoch_summary summary = { .live_epochs = 1, .deleted_age = state->deleted_age };
    for (uint64_t age = 1; age < MR_EPOCHS_TRACKED; age++)
        summary.live_epochs |= (uint64_t)(state->live_counts[(epoch - age) % MR_EPOCHS_TRACKED] > 0) << age;
    mr_applier_summarize(state->shard->store, summary);
    state->live_counts[epoch % MR_EPOCHS_TRACKED] = state->deleted_age = 0;
}

void mr_state_seal(mr_state *state, uint64_t epoch)
{
    mr_shard *shard = state->shard;
    MR_ASSERT(epoch > state->sealed_epoch && state->sealed_epoch == shard->durable_epoch);
    state->sealed_epoch = epoch;
    mr_list_splice(&state->sealed, &state->changed);
    mr_log_writer_take_queue(&shard->writer, &state->deletions);
    summarize_epoch(state, epoch);
    shard->changed_bytes -= state->changed_bytes;
    shard->used_bytes -= state->deletion_bytes;
    state->changed_bytes = state->deletion_bytes = 0;
    shard->sealed_count++;
    mr_loop_wake(shard->loop);
}

bool mr_shard_durable(const mr_shard *shard, uint64_t epoch)
{
    return shard->state_count == 0 || shard->durable_epoch >= epoch;
}

static bool finish_reads(mr_shard *shard)
{
    int count = 0;
    for (mr_cold_read *read; count < READS_IN_A_SLICE && (read = mr_cold_reader_take(&shard->cold_reader)); count++) {
        if (!read->caller) {
            read->take_page(read);
            return true;
        }
        read->caller->wake(read->caller);
    }
    return count > 0;
}

static mr_entry *first_of(const mr_link *list)
{
    if (mr_list_is_empty(list))
        return NULL;
    mr_prefetch_ahead(list->next, list->next->next);
    mr_prefetch(list->next->next);
    return MR_CONTAINER(list->next, mr_entry, link);
}

static void log_slice(mr_state *state)
{
    size_t bytes = 0;
    mr_entry *entry;
    for (int i = 0; i < ENTRIES_IN_A_SLICE && bytes < BYTES_IN_A_SLICE && (entry = first_of(&state->sealed)); i++) {
        mr_entry_sizes sizes = mr_entry_sizes_of(entry);
        bytes += (size_t)sizes.key + sizes.subkey + sizes.value;
        mr_entry_log(state, entry);
    }
}

static bool log_sealed(mr_shard *shard)
{
    if (!shard->sealed_count || !mr_log_writer_has_room(&shard->writer))
        return false;
    if (mr_log_writer_send_queued(&shard->writer))
        return true;
    for (uint32_t i = 0; i < shard->state_count; i++) {
        if (!mr_list_is_empty(&shard->states[i].sealed)) {
            log_slice(&shard->states[i]);
            return true;
        }
    }
    if (shard->sealed_count < shard->state_count || !mr_log_writer_finish(&shard->writer))
        return false;
    shard->sealed_count = 0;
    shard->durable_epoch = shard->states[0].sealed_epoch;
    return true;
}

/* Removing an entry starts with a cache miss on its bucket. This way a slice's misses overlap. */
static void prefetch_buckets(const mr_shard *shard, const mr_link *list)
{
    const mr_link *link = list->next;
    for (int i = 0; i < ENTRIES_IN_A_SLICE && link != list; i++, link = link->next) {
        const mr_entry *entry = MR_CONTAINER(link, mr_entry, link);
        mr_prefetch(mr_entry_table_bucket(&shard->states[entry->state_index].table, entry->hash));
    }
}

/* Deletions that RocksDB has go whatever the budget, except for fences, which are worth keeping. */
static bool free_buried(mr_shard *shard)
{
    int count = 0;
    for (mr_entry *entry;
         count < ENTRIES_IN_A_SLICE && (entry = first_of(&shard->buried)) && entry->epoch <= shard->evictable_epoch;
         count++) {
        if (count == 0)
            prefetch_buckets(shard, &shard->buried);
        mr_ordered_tidy(&shard->states[entry->state_index], entry); /* A state that has become whole needs no fence. */
        if (entry->flags & MR_ENTRY_PLACED)
            mr_list_move(&shard->resting, &entry->link);
        else
            mr_entry_destroy(&shard->states[entry->state_index], entry);
    }
    return count > 0;
}

static bool try_to_evict(mr_shard *shard, mr_entry *entry)
{
    mr_state *state = &shard->states[entry->state_index];
    if (entry->epoch > shard->evictable_epoch || state->forgotten_epoch > shard->evictable_epoch)
        return false;
    if (entry->has_timer && !mr_timers_evict(state, entry))
        return false;
    if (entry->space != MR_SPACE_TIMERS) {
        state->is_whole = false;
        if (entry->flags & MR_ENTRY_PLACED)
            mr_ordered_evict(state, entry);
    }
    state->preload.goes_on = false;
    mr_entry_destroy(state, entry);
    return true;
}

/* Eviction starts short of the budget, so that the sources stop only if it cannot keep up. */
static bool should_evict(const mr_shard *shard)
{
    return shard->used_bytes > shard->budget_bytes - shard->budget_bytes / 8;
}

/* Oldest first, with a second chance for what has been read meanwhile. */
static bool evict(mr_shard *shard)
{
    int count = 0;
    for (mr_entry *entry; count < ENTRIES_IN_A_SLICE && should_evict(shard) && (entry = first_of(&shard->resting));
         count++) {
        if (count == 0)
            prefetch_buckets(shard, &shard->resting);
        if (entry->flags & MR_ENTRY_USED) {
            entry->flags &= ~MR_ENTRY_USED;
            mr_list_move(&shard->resting, &entry->link);
        } else if (!try_to_evict(shard, entry)) {
            mr_list_move(&shard->pinned, &entry->link);
        }
    }
    return count > 0;
}

/* Deleted entries and those that are soon to be evicted can go only once RocksDB has their epoch. */
static void hurry_applier(mr_shard *shard)
{
    if (shard->hurried_epoch < shard->durable_epoch &&
        (shard->used_bytes > shard->budget_bytes / 2 || !mr_list_is_empty(&shard->buried))) {
        shard->hurried_epoch = shard->durable_epoch;
        mr_applier_hurry(shard->store, shard->hurried_epoch);
    }
}

int mr_shard_poll(mr_shard *shard, mr_error *err)
{
    if (MR_UNLIKELY(atomic_load(&shard->store->failed))) {
        *err = shard->store->failure;
        return -1;
    }
    bool worked = finish_reads(shard);
    if (MR_UNLIKELY(shard->preloaded_pages)) {
        mr_preload_poll(shard);
        worked = true;
    }
    worked |= log_sealed(shard);
    hurry_applier(shard);
    uint64_t evictable_epoch = mr_cold_reader_evictable_epoch(&shard->cold_reader);
    if (evictable_epoch > shard->evictable_epoch) {
        shard->evictable_epoch = evictable_epoch;
        mr_list_splice(&shard->resting, &shard->pinned);
    }
    worked |= free_buried(shard) || evict(shard);
    return worked;
}

mr_pressure mr_shard_pressure(const mr_shard *shard)
{
    if (shard->used_bytes <= shard->budget_bytes / 2)
        return MR_PRESSURE_NONE;
    if (shard->used_bytes > shard->budget_bytes + OVERDRAFT_BYTES)
        return MR_PRESSURE_STOP;
    return shard->changed_bytes > shard->budget_bytes / 4 ? MR_PRESSURE_CHECKPOINT : MR_PRESSURE_NONE;
}

bool mr_shard_has_changes(const mr_shard *shard)
{
    return shard->changed_bytes > 0;
}

bool mr_shard_within_budget(const mr_shard *shard)
{
    return shard->used_bytes <= shard->budget_bytes;
}

mr_shard_stats mr_shard_statistics(const mr_shard *shard)
{
    mr_shard_stats stats = { .memory_bytes = shard->used_bytes, .cold_reads = shard->cold_reader.count };
    for (uint32_t i = 0; i < shard->state_count; i++)
        stats.entries += mr_state_entry_count(&shard->states[i]);
    return stats;
}

uint64_t mr_state_entry_count(const mr_state *state)
{
    return state->table.count + state->timers.expiries.count;
}
