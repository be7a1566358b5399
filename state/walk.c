#include "state/walk.h"

#include "state/format.h"
#include "state/shared.h"

enum { PAGE_ROWS = 1024 };

/* The stored key comes without its id. */
static mr_stored_entry take_apart(mr_logged_change row)
{
    mr_stored_entry entry = { .space = (mr_space)row.key.data[0], .value = row.value };
    entry.is_timer = entry.space == MR_SPACE_TIMERS;
    mr_bytes rest = { row.key.data + 1 + entry.is_timer, row.key.size - 1 - entry.is_timer };
    uint64_t size;
    if (entry.is_timer) {
        entry.time_us = mr_key_read_int(&rest);
        entry.key = rest;
    } else if (mr_varint_read(&rest, &size) && mr_bytes_read(&rest, size, &entry.key)) {
        entry.subkey = rest;
    }
    return entry;
}

bool mr_store_walk(mr_store *store, uint32_t index, bool (*visit)(void *context, const mr_stored_entry *entry),
                   void *context, mr_error *err)
{
    mr_disk_read request = { MR_DISK_READ_FORWARD, .prefix_size = MR_ID_SIZE, .rows_max = PAGE_ROWS };
    mr_stored_id(&request.key, store->current.ids[index]);
    bool ok = true, wanted = store->disk != NULL;
    while (wanted && !request.exhausted && (ok = mr_disk_fetch(store->disk, &request, err))) {
        mr_logged_change row = { 0 };
        for (mr_bytes rows = mr_buf_bytes(&request.rows); wanted && rows.size && mr_change_read(&rows, &row);) {
            mr_stored_entry entry = take_apart(row);
            wanted = visit(context, &entry);
        }
        request.key.size = MR_ID_SIZE;
        mr_buf_append(&request.key, row.key.data, row.key.size);
        mr_buf_byte(&request.key, 0);
    }
    mr_disk_read_free(&request);
    return ok;
}
