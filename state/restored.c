#include "state/restored.h"

#include "state/shared.h"

enum { ENTRIES_COUNTED_MAX = 100 * 1000, BYTES_READ_MAX = 16 << 20, PAGE_ROWS = 1000 };

static bool count_entries(mr_disk *disk, uint32_t id, mr_restored *out, mr_error *err)
{
    mr_disk_read request = { MR_DISK_READ_FORWARD, .prefix_size = MR_ID_SIZE, .rows_max = PAGE_ROWS };
    mr_stored_id(&request.key, id);
    bool ok = true;
    for (size_t bytes = 0; !request.exhausted && out->entries < ENTRIES_COUNTED_MAX && bytes < BYTES_READ_MAX &&
                           (ok = mr_disk_fetch(disk, &request, err));
         bytes += request.rows.size) {
        mr_logged_change row;
        for (mr_bytes rows = mr_buf_bytes(&request.rows); mr_change_read(&rows, &row); out->entries++) {
            request.key.size = MR_ID_SIZE;
            mr_buf_append(&request.key, row.key.data, row.key.size);
        }
        mr_buf_byte(&request.key, 0); /* The least key after the page's last. */
    }
    out->has_more = !request.exhausted;
    mr_disk_read_free(&request);
    return ok;
}

bool mr_store_count_restored(mr_store *store, mr_restored *out, mr_error *err)
{
    for (uint32_t i = 0; store->disk && i < store->current.shown.operator_id_count; i++)
        if (!count_entries(store->disk, store->current.ids[i], &out[i], err))
            return false;
    return true;
}
