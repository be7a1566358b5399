#include "state/disk.h"

#include <rocksdb/c.h>
#include <stdlib.h>

#include "state/manifest.h"

#define POSITION_KEY MR_BYTES("\0\0\0\0position")
enum { PAGE_SIZE_MAX = 64 << 10, BATCH_CHANGES = 4096, CACHE_SIZE_MIN = 32 << 20 };

/* The changelog is the write-ahead log, so closing need not flush. Indexes and filters are cut into blocks that share
 * the cache with the data, which bounds memory however many keys there are. */
static const char OPTIONS[] =
    "create_if_missing=true; avoid_flush_during_shutdown=true; allow_concurrent_memtable_write=false;"
    "write_buffer_size=32M; max_write_buffer_number=2; max_background_jobs=2;"
    "compression=kLZ4Compression; level_compaction_dynamic_level_bytes=true;"
    "max_open_files=512; max_file_opening_threads=1; max_manifest_file_size=16M; manifest_preallocation_size=0;"
    "info_log_level=WARN_LEVEL; keep_log_file_num=1; max_log_file_size=1M;"
    "stats_dump_period_sec=0; stats_persist_period_sec=0; skip_stats_update_on_db_open=true;"
    "block_based_table_factory={block_cache=%" PRId64 "; filter_policy=bloomfilter:10:false;"
    "index_type=kTwoLevelIndexSearch; partition_filters=true; cache_index_and_filter_blocks=true;"
    "pin_top_level_index_and_filter=true}";

struct mr_disk {
    char *directory;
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

mr_disk *mr_disk_open(const char *directory, int64_t state_memory, mr_error *err)
{
    mr_disk *disk = MR_NEW(mr_disk);
    *disk = (mr_disk){ mr_strdup(directory), NULL, rocksdb_readoptions_create(), rocksdb_writeoptions_create() };
    rocksdb_writeoptions_disable_WAL(disk->writing, true);

    char *text = mr_format(OPTIONS, MR_MAX(state_memory / 4, CACHE_SIZE_MIN));
    char *path = mr_format("%s/rocksdb", directory), *problem = NULL;
    rocksdb_options_t *defaults = rocksdb_options_create(), *options = rocksdb_options_create();
    rocksdb_get_options_from_string(defaults, text, options, &problem);
    if (!problem)
        disk->db = rocksdb_open(options, path, &problem);
    rocksdb_options_destroy(options);
    rocksdb_options_destroy(defaults);
    free(path);
    free(text);
    if (succeeded(disk, "open", problem, err))
        return disk;
    mr_disk_close(disk);
    return NULL;
}

void mr_disk_close(mr_disk *disk)
{
    if (!disk)
        return;
    if (disk->db)
        rocksdb_close(disk->db);
    rocksdb_readoptions_destroy(disk->reading);
    rocksdb_writeoptions_destroy(disk->writing);
    free(disk->directory);
    free(disk);
}

/* A change, with the start of its key as a number, which settles most comparisons without a cache miss. */
typedef struct {
    uint64_t head[2];
    const char *spelled;
} sortable;

static mr_change change_of(const sortable *item)
{
    mr_bytes in = { item->spelled, SIZE_MAX }; /* It has been read once, within its real bounds. */
    mr_change change = { 0 };
    mr_change_read(&in, &change);
    return change;
}

static int compare_keys(const sortable *a, const sortable *b)
{
    int word = a->head[0] == b->head[0];
    if (a->head[word] != b->head[word])
        return a->head[word] < b->head[word] ? -1 : 1;
    return mr_bytes_compare(change_of(a).key, change_of(b).key);
}

static int by_key_then_age(const void *first, const void *second)
{
    const sortable *a = first, *b = second;
    int order = compare_keys(a, b);
    return order ? order : (a->spelled > b->spelled) - (a->spelled < b->spelled);
}

/* A memtable takes keys in order several times faster than at random. */
static bool sort_changes(mr_bytes changes, mr_buf *items)
{
    while (changes.size) {
        sortable item = { .spelled = changes.data };
        mr_change change;
        if (!mr_change_read(&changes, &change))
            return false;
        memcpy(item.head, change.key.data, MR_MIN(change.key.size, sizeof item.head));
        item.head[0] = be64toh(item.head[0]);
        item.head[1] = be64toh(item.head[1]);
        mr_buf_append(items, &item, sizeof item);
    }
    if (items->size)
        qsort(items->data, items->size / sizeof(sortable), sizeof(sortable), by_key_then_age);
    return true;
}

static char *write_sorted(mr_disk *disk, const sortable *items, size_t count)
{
    char *problem = NULL;
    rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    for (size_t i = 0; i < count && !problem; i++) {
        bool is_last = i + 1 == count;
        if (!is_last && compare_keys(&items[i], &items[i + 1]) == 0)
            continue;
        mr_change change = change_of(&items[i]);
        if (change.deleted)
            rocksdb_writebatch_delete(batch, change.key.data, change.key.size);
        else
            rocksdb_writebatch_put(batch, change.key.data, change.key.size, change.value.data, change.value.size);
        if (is_last || rocksdb_writebatch_count(batch) == BATCH_CHANGES) {
            rocksdb_write(disk->db, disk->writing, batch, &problem);
            rocksdb_writebatch_clear(batch);
        }
    }
    rocksdb_writebatch_destroy(batch);
    return problem;
}

/* A flush may catch part of the stretch without its position. That is harmless: applying it again gives the same. */
bool mr_disk_apply(mr_disk *disk, mr_bytes changes, uint64_t end, mr_error *err)
{
    mr_buf items = { 0 };
    bool well_formed = sort_changes(changes, &items);
    char *problem = well_formed ? write_sorted(disk, (sortable *)items.data, items.size / sizeof(sortable)) : NULL;
    mr_buf_free(&items);
    if (!well_formed) {
        mr_error_damaged(err, disk->directory);
        return mr_error_cause(err, "Its changelog holds a malformed change.");
    }
    char position[sizeof end];
    mr_le64_store(position, end);
    if (!problem)
        rocksdb_put(disk->db, disk->writing, POSITION_KEY.data, POSITION_KEY.size, position, sizeof position, &problem);
    return succeeded(disk, "write", problem, err);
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

static char *look_up(mr_disk *disk, mr_query *query)
{
    char *problem = NULL;
    rocksdb_pinnableslice_t *found =
        rocksdb_get_pinned(disk->db, disk->reading, query->key.data, query->key.size, &problem);
    if (found) {
        mr_change row = { 0 };
        row.value.data = rocksdb_pinnableslice_value(found, &row.value.size);
        mr_change_append(&query->rows, row);
        rocksdb_pinnableslice_destroy(found);
    }
    return problem;
}

/* The least key above all that have the prefix. Ids are small, so some byte of it can be raised. */
static mr_buf prefix_end(const mr_query *query)
{
    mr_buf end = { 0 };
    mr_buf_append(&end, query->key.data, query->prefix_size);
    while ((uint8_t)end.data[end.size - 1] == UINT8_MAX)
        end.size--;
    end.data[end.size - 1] = (char)((uint8_t)end.data[end.size - 1] + 1);
    return end;
}

static void collect_rows(rocksdb_iterator_t *cursor, mr_query *query)
{
    if (query->kind == MR_QUERY_FORWARD)
        rocksdb_iter_seek(cursor, query->key.data, query->key.size);
    else if (query->kind == MR_QUERY_BACKWARD)
        rocksdb_iter_seek_for_prev(cursor, query->key.data, query->key.size);
    else
        rocksdb_iter_seek_to_last(cursor);
    for (uint32_t count = 1; !(query->exhausted = !rocksdb_iter_valid(cursor)); count++) {
        mr_change row = { 0 };
        row.key.data = rocksdb_iter_key(cursor, &row.key.size) + query->prefix_size;
        row.key.size -= query->prefix_size;
        row.value.data = rocksdb_iter_value(cursor, &row.value.size);
        mr_change_append(&query->rows, row);
        if (count == query->rows_max || (count >= 2 && query->rows.size >= PAGE_SIZE_MAX))
            return;
        (query->kind == MR_QUERY_FORWARD ? rocksdb_iter_next : rocksdb_iter_prev)(cursor);
    }
}

static char *scan(mr_disk *disk, mr_query *query)
{
    char *problem = NULL;
    mr_buf end = prefix_end(query);
    rocksdb_readoptions_t *bounds = rocksdb_readoptions_create();
    rocksdb_readoptions_set_iterate_lower_bound(bounds, query->key.data, query->prefix_size);
    rocksdb_readoptions_set_iterate_upper_bound(bounds, end.data, end.size);
    rocksdb_iterator_t *cursor = rocksdb_create_iterator(disk->db, bounds);
    collect_rows(cursor, query);
    rocksdb_iter_get_error(cursor, &problem);
    rocksdb_iter_destroy(cursor);
    rocksdb_readoptions_destroy(bounds);
    mr_buf_free(&end);
    return problem;
}

bool mr_disk_query(mr_disk *disk, mr_query *query, mr_error *err)
{
    query->rows.size = 0;
    return succeeded(disk, "read", query->kind == MR_QUERY_EXACT ? look_up(disk, query) : scan(disk, query), err);
}

void mr_query_free(mr_query *query)
{
    mr_buf_free(&query->key);
    mr_buf_free(&query->rows);
}
