#include "state/disk.h"

#include <rocksdb/c.h>
#include <stdlib.h>
#include <unistd.h>

#include "state/damaged.h"
#include "state/rocksdb_extras.h"
#include "state/sorted.h"

#define POSITION_KEY MR_BYTES("\0\0\0\0position")
enum { PAGE_SIZE_MAX = 64 << 10, BULK_PAGE_SIZE_MAX = 512 << 10 };
enum { UNCOMPACTED_TABLES_MAX = 24, CACHE_SIZE_MIN = 32 << 20 };
enum { CACHE_SIZE_EMPTY = 4 << 20, EXPANSION = 4 }; /* A table grows about this much when decompressed. */

/* The changelog is the write-ahead log, so closing need not flush. Indexes and filters are cut into blocks that share
 * the cache with the data, which bounds memory however many keys there are. State is rewritten far more than it is
 * read from here, which suits universal compaction. mr_disk_is_behind takes the place of RocksDB's own write stalls,
 * which would hold up recovery and closing too. */
static const char OPTIONS[] =
    "create_if_missing=true; avoid_flush_during_shutdown=true; allow_concurrent_memtable_write=false;"
    "write_buffer_size=32M; max_write_buffer_number=2; max_background_jobs=3; compression=kLZ4Compression;"
    "compaction_style=kCompactionStyleUniversal; level0_file_num_compaction_trigger=8;"
    "compaction_options_universal={size_ratio=20; min_merge_width=4; max_size_amplification_percent=150};"
    "level0_slowdown_writes_trigger=1000; level0_stop_writes_trigger=1000;"
    "soft_pending_compaction_bytes_limit=0; hard_pending_compaction_bytes_limit=0;"
    "max_open_files=512; max_file_opening_threads=1; max_manifest_file_size=16M; manifest_preallocation_size=0;"
    "stats_dump_period_sec=0; stats_persist_period_sec=0; skip_stats_update_on_db_open=true;"
    "block_based_table_factory={block_cache=%" PRIu64 "; filter_policy=bloomfilter:10:false;"
    "index_type=kTwoLevelIndexSearch; partition_filters=true; cache_index_and_filter_blocks=true;"
    "pin_top_level_index_and_filter=true}";

struct mr_disk {
    char *directory;
    uint64_t table_size_min, cache_size_max;
    rocksdb_options_t *options;
    rocksdb_t *db;
    rocksdb_readoptions_t *reading;
    rocksdb_writeoptions_t *writing;
};

/* Turns RocksDB's message, if there is one, into an error. */
static bool succeeded(const mr_disk *disk, const char *verb, char *problem, mr_error *err)
{
    if (!problem)
        return true;
    if (strncmp(problem, "Corruption", strlen("Corruption")) == 0)
        mr_error_damaged(err, disk->directory);
    else
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not %s the state in \"%s\"", verb, disk->directory);
    mr_error_cause(err, "RocksDB says: %s", problem);
    rocksdb_free(problem);
    return false;
}

mr_disk *mr_disk_open(const char *directory, int64_t state_memory, uint64_t table_size_min,
                      void (*compacted)(void *context), void *context, mr_error *err)
{
    mr_disk *disk = MR_NEW(mr_disk);
    *disk = (mr_disk){ .directory = mr_strdup(directory),
                       .table_size_min = table_size_min,
                       .cache_size_max = MR_MAX(state_memory / 4, CACHE_SIZE_MIN),
                       .options = rocksdb_options_create(),
                       .reading = rocksdb_readoptions_create(),
                       .writing = rocksdb_writeoptions_create() };
    rocksdb_writeoptions_disable_WAL(disk->writing, true);

    char *text = mr_format(OPTIONS, disk->cache_size_max);
    char *path = mr_format("%s/rocksdb", directory), *problem = NULL;
    rocksdb_options_t *defaults = rocksdb_options_create();
    rocksdb_get_options_from_string(defaults, text, disk->options, &problem);
    mr_rocksdb_harden(disk->options);
    mr_rocksdb_listen(disk->options, compacted, context);
    if (!problem)
        disk->db = rocksdb_open(disk->options, path, &problem);
    rocksdb_options_destroy(defaults);
    free(path);
    free(text);
    if (succeeded(disk, "open", problem, err))
        return disk;
    mr_disk_close(disk);
    return NULL;
}

bool mr_disk_exists(const char *directory)
{
    char *path = mr_format("%s/rocksdb", directory);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

void mr_disk_close(mr_disk *disk)
{
    if (!disk)
        return;
    if (disk->db)
        rocksdb_close(disk->db);
    rocksdb_options_destroy(disk->options);
    rocksdb_readoptions_destroy(disk->reading);
    rocksdb_writeoptions_destroy(disk->writing);
    free(disk->directory);
    free(disk);
}

static char *write_to_memtable(mr_disk *disk, mr_sorted_changes *sorted, mr_bytes position)
{
    char *problem = NULL;
    rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    for (mr_logged_change change; mr_sorted_changes_next(sorted, &change);) {
        if (change.deleted)
            rocksdb_writebatch_delete(batch, change.key.data, change.key.size);
        else
            rocksdb_writebatch_put(batch, change.key.data, change.key.size, change.value.data, change.value.size);
    }
    rocksdb_writebatch_put(batch, POSITION_KEY.data, POSITION_KEY.size, position.data, position.size);
    rocksdb_write(disk->db, disk->writing, batch, &problem);
    rocksdb_writebatch_destroy(batch);
    return problem;
}

static char *write_table(mr_disk *disk, const char *path, mr_sorted_changes *sorted, mr_bytes position)
{
    char *problem = NULL;
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *table = rocksdb_sstfilewriter_create(environment, disk->options);
    rocksdb_sstfilewriter_open(table, path, &problem);
    mr_logged_change change = { POSITION_KEY, position }; /* It sorts first. */
    for (bool more = true; more && !problem; more = mr_sorted_changes_next(sorted, &change)) {
        if (change.deleted)
            rocksdb_sstfilewriter_delete(table, change.key.data, change.key.size, &problem);
        else
            rocksdb_sstfilewriter_put(table, change.key.data, change.key.size, change.value.data, change.value.size,
                                      &problem);
    }
    if (!problem)
        rocksdb_sstfilewriter_finish(table, &problem);
    rocksdb_sstfilewriter_destroy(table);
    rocksdb_envoptions_destroy(environment);
    return problem;
}

static char *ingest(mr_disk *disk, mr_sorted_changes *sorted, mr_bytes position)
{
    char *path = mr_format("%s/incoming.sst", disk->directory);
    unlink(path); /* One that a crash left may be a second link to a live table. */
    char *problem = write_table(disk, path, sorted, position);
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, true);
    mr_rocksdb_keep_files(true);
    if (!problem)
        rocksdb_ingest_external_file(disk->db, (const char *const *)&path, 1, options, &problem);
    mr_rocksdb_keep_files(false);
    unlink(path);
    rocksdb_ingestexternalfileoptions_destroy(options);
    free(path);
    return problem;
}

/* A long stretch becomes a table directly, which takes a fraction of the time of filling and flushing a memtable. */
bool mr_disk_apply(mr_disk *disk, mr_bytes changes, uint64_t end, mr_error *err)
{
    char bytes[sizeof end];
    mr_le64_store(bytes, end);
    mr_bytes position = { bytes, sizeof bytes };
    mr_sorted_changes sorted;
    bool ok = mr_sorted_changes_init(&sorted, changes);
    if (ok) {
        char *problem = (changes.size >= disk->table_size_min ? ingest : write_to_memtable)(disk, &sorted, position);
        ok = succeeded(disk, "write", problem, err);
    } else {
        mr_error_damaged(err, disk->directory);
        mr_error_cause(err, "Its changelog holds a malformed change.");
    }
    mr_sorted_changes_free(&sorted);
    return ok;
}

static uint64_t property(mr_disk *disk, const char *name)
{
    char *text = rocksdb_property_value(disk->db, name);
    uint64_t value = text ? strtoull(text, NULL, 10) : 0;
    rocksdb_free(text);
    return value;
}

/* Each new table's index and filter go into the cache, and stay there when the table has been compacted away. Left at
 * its largest, the cache would fill with them however small the state. */
uint64_t mr_disk_fit_cache(mr_disk *disk)
{
    uint64_t size = property(disk, "rocksdb.live-sst-files-size");
    mr_rocksdb_resize_cache(disk->options, MR_MIN(CACHE_SIZE_EMPTY + EXPANSION * size, disk->cache_size_max));
    return size;
}

bool mr_disk_is_behind(mr_disk *disk)
{
    /* After an error compaction has stopped for good, and the next write says why. */
    return property(disk, "rocksdb.num-files-at-level0") > UNCOMPACTED_TABLES_MAX &&
           property(disk, "rocksdb.background-errors") == 0;
}

bool mr_disk_position(mr_disk *disk, uint64_t *position, mr_error *err)
{
    char *problem = NULL;
    size_t size = 0;
    char *value = rocksdb_get(disk->db, disk->reading, POSITION_KEY.data, POSITION_KEY.size, &size, &problem);
    *position = size == sizeof *position ? mr_le64_load(value) : 0;
    rocksdb_free(value);
    return succeeded(disk, "read", problem, err);
}

bool mr_disk_flush(mr_disk *disk, mr_error *err)
{
    char *problem = NULL;
    rocksdb_flushoptions_t *options = rocksdb_flushoptions_create();
    rocksdb_flushoptions_set_wait(options, true);
    rocksdb_flush(disk->db, options, &problem);
    rocksdb_flushoptions_destroy(options);
    return succeeded(disk, "write", problem, err);
}

bool mr_disk_snapshot(mr_disk *disk, const char *directory, mr_error *err)
{
    char *problem = NULL;
    rocksdb_checkpoint_t *snapshot = rocksdb_checkpoint_object_create(disk->db, &problem);
    if (snapshot) {
        rocksdb_checkpoint_create(snapshot, directory, 0, &problem);
        rocksdb_checkpoint_object_destroy(snapshot);
    }
    return succeeded(disk, "copy", problem, err);
}

static bool is_among(uint32_t id, const uint32_t *ids, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

bool mr_disk_keep_only(mr_disk *disk, const uint32_t *ids, uint32_t count, mr_error *err)
{
    char *problem = NULL;
    rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    rocksdb_iterator_t *cursor = rocksdb_create_iterator(disk->db, disk->reading);
    for (uint32_t id = 1;; id++) {
        if (is_among(id, ids, count))
            continue;
        uint32_t from = htobe32(id);
        rocksdb_iter_seek(cursor, (char *)&from, MR_ID_SIZE);
        size_t size;
        if (!rocksdb_iter_valid(cursor))
            break;
        memcpy(&from, rocksdb_iter_key(cursor, &size), MR_ID_SIZE);
        id = be32toh(from);
        uint32_t to = htobe32(id + 1);
        if (!is_among(id, ids, count))
            rocksdb_writebatch_delete_range(batch, (char *)&from, MR_ID_SIZE, (char *)&to, MR_ID_SIZE);
    }
    rocksdb_iter_get_error(cursor, &problem);
    rocksdb_iter_destroy(cursor);
    if (!problem)
        rocksdb_write(disk->db, disk->writing, batch, &problem);
    rocksdb_writebatch_destroy(batch);
    return succeeded(disk, "write", problem, err);
}

static char *look_up(mr_disk *disk, mr_disk_read *request)
{
    char *problem = NULL;
    rocksdb_pinnableslice_t *found =
        rocksdb_get_pinned(disk->db, disk->reading, request->key.data, request->key.size, &problem);
    if (found) {
        mr_logged_change row = { 0 };
        row.value.data = rocksdb_pinnableslice_value(found, &row.value.size);
        mr_change_append(&request->rows, row);
        rocksdb_pinnableslice_destroy(found);
    }
    return problem;
}

/* The least key above all that have the prefix. Ids are small, so some byte of it can be raised. */
static mr_buf prefix_end(const mr_disk_read *request)
{
    mr_buf end = { 0 };
    mr_buf_append(&end, request->key.data, request->prefix_size);
    while ((uint8_t)end.data[end.size - 1] == UINT8_MAX)
        end.size--;
    end.data[end.size - 1] = (char)((uint8_t)end.data[end.size - 1] + 1);
    return end;
}

/* A scan of all that an operator has. It is not repeated. */
static bool is_bulk(const mr_disk_read *request)
{
    return request->prefix_size == MR_ID_SIZE;
}

static void collect_rows(rocksdb_iterator_t *cursor, mr_disk_read *request)
{
    size_t size_max = is_bulk(request) ? BULK_PAGE_SIZE_MAX : PAGE_SIZE_MAX;
    if (request->kind == MR_DISK_READ_FORWARD)
        rocksdb_iter_seek(cursor, request->key.data, request->key.size);
    else if (request->kind == MR_DISK_READ_BACKWARD)
        rocksdb_iter_seek_for_prev(cursor, request->key.data, request->key.size);
    else
        rocksdb_iter_seek_to_last(cursor);
    for (uint32_t count = 1; !(request->exhausted = !rocksdb_iter_valid(cursor)); count++) {
        mr_logged_change row = { 0 };
        row.key.data = rocksdb_iter_key(cursor, &row.key.size) + request->prefix_size;
        row.key.size -= request->prefix_size;
        row.value.data = rocksdb_iter_value(cursor, &row.value.size);
        mr_change_append(&request->rows, row);
        if (count == request->rows_max || (count >= 2 && request->rows.size >= size_max))
            return;
        (request->kind == MR_DISK_READ_FORWARD ? rocksdb_iter_next : rocksdb_iter_prev)(cursor);
    }
}

static char *scan(mr_disk *disk, mr_disk_read *request)
{
    char *problem = NULL;
    mr_buf end = prefix_end(request);
    rocksdb_readoptions_t *bounds = rocksdb_readoptions_create();
    rocksdb_readoptions_set_iterate_lower_bound(bounds, request->key.data, request->prefix_size);
    rocksdb_readoptions_set_iterate_upper_bound(bounds, end.data, end.size);
    rocksdb_readoptions_set_fill_cache(bounds, !is_bulk(request));
    rocksdb_iterator_t *cursor = rocksdb_create_iterator(disk->db, bounds);
    collect_rows(cursor, request);
    rocksdb_iter_get_error(cursor, &problem);
    rocksdb_iter_destroy(cursor);
    rocksdb_readoptions_destroy(bounds);
    mr_buf_free(&end);
    return problem;
}

bool mr_disk_fetch(mr_disk *disk, mr_disk_read *request, mr_error *err)
{
    request->rows.size = 0;
    return succeeded(disk, "read", request->kind == MR_DISK_READ_EXACT ? look_up(disk, request) : scan(disk, request),
                     err);
}

void mr_disk_read_free(mr_disk_read *request)
{
    mr_buf_free(&request->key);
    mr_buf_free(&request->rows);
}
