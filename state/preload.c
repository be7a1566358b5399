/* After a restart, a state is read back in the background, a page at a time. Until its last value is in, a miss goes to
 * RocksDB. From then on the state is whole, and a new key or a deletion costs what it did in the first run. The timers
 * follow the values: read only as they fall due, they would never catch up with the new ones. Preloading ends for good
 * when memory is half full.
 *
 * What memory has overrides a page, as it does any read. Stored keys are not in the order of their key groups, so each
 * shard reads every page, and keeps its own keys. */
#include "state/shard.h"

/* A page waits its turn among the reads that rows are waiting for, so it is long, and is taken in a slice at a time. */
enum { PAGE_ROWS = 16 << 10, ROWS_IN_A_SLICE = 256 };

static void take_page(mr_cold_read *read)
{
    mr_state *state = read->state;
    state->preload.page = read;
    state->preload.rows = mr_buf_bytes(&read->request.rows);
    state->shard->preloaded_pages++;
}

/* The page begins after the stored key that has the state's id and then `last`. */
static void read_page(mr_state *state, mr_bytes last)
{
    mr_cold_read *read = mr_cold_reader_open(&state->shard->cold_reader);
    mr_stored_id(&read->request.key, state->id);
    mr_buf_append(&read->request.key, last.data, last.size);
    mr_buf_byte(&read->request.key, 0);
    read->request.kind = MR_DISK_READ_FORWARD;
    read->request.prefix_size = MR_ID_SIZE;
    read->request.rows_max = PAGE_ROWS;
    read->state = state;
    read->caller = NULL;
    read->take_page = take_page;
    mr_cold_reader_submit(&state->shard->cold_reader, read);
}

static bool has_cold_entries(const mr_state *state)
{
    return !state->is_whole || state->timers.any_cold;
}

void mr_preload_begin(mr_state *state)
{
    state->preload.goes_on = has_cold_entries(state) && mr_shard_is_ample(state->shard);
    if (state->preload.goes_on)
        read_page(state, MR_BYTES(""));
}

/* False if the row's key is malformed. */
static bool take_value(mr_state *state, mr_logged_change row)
{
    const mr_shard *shard = state->shard;
    mr_space space = (mr_space)row.key.data[0];
    mr_bytes subkey = { row.key.data + 1, row.key.size - 1 }, key_bytes;
    uint64_t key_size;
    if (!mr_varint_read(&subkey, &key_size) || !mr_bytes_read(&subkey, key_size, &key_bytes))
        return false;
    mr_key key = mr_key_of(key_bytes);
    if (mr_key_group_owner(mr_key_group(key.hash), shard->store->config.worker_count) != shard->worker)
        return true;
    mr_entry_name name = mr_entry_table_name(&state->table, key, space, subkey);
    if (!mr_entry_table_find(&state->table, &name))
        mr_state_take_stored(state, key, &name, row.value);
    return true;
}

/* Likewise. Deletions leave no trace in a state that is whole, so its values are not taken again. */
static bool take_row(mr_state *state, mr_logged_change row)
{
    enum { TIME_AT = MR_TIMER_PREFIX_SIZE - MR_ID_SIZE };
    if (!row.key.size)
        return false;
    if (row.key.data[0] != MR_SPACE_TIMERS)
        return state->is_whole || take_value(state, row);
    if (row.key.size < TIME_AT + sizeof(int64_t))
        return false;
    state->is_whole = true;
    mr_timers_preload(state, (uint8_t)row.key.data[1], (mr_bytes){ row.key.data + TIME_AT, row.key.size - TIME_AT });
    return true;
}

static void take_slice(mr_state *state)
{
    mr_preload *preload = &state->preload;
    mr_logged_change row = { 0 };
    preload->goes_on &= mr_shard_is_ample(state->shard) && has_cold_entries(state);
    for (int i = 0; i < ROWS_IN_A_SLICE && preload->goes_on && mr_change_read(&preload->rows, &row); i++)
        preload->goes_on = take_row(state, row);
    if (preload->goes_on && preload->rows.size)
        return;
    if (preload->goes_on && preload->page->request.exhausted) {
        preload->goes_on = false;
        state->is_whole = true;
        mr_timers_end_preloading(state);
    } else if (preload->goes_on) {
        read_page(state, row.key);
    }
    mr_cold_reader_close(&state->shard->cold_reader, preload->page);
    preload->page = NULL;
    state->shard->preloaded_pages--;
}

void mr_preload_poll(mr_shard *shard)
{
    mr_state *state = shard->states;
    while (!state->preload.page)
        state++;
    take_slice(state);
}
