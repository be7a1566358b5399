/* The checkpoint directory, and what the model test cannot see: errors, disk use, and which reads go to RocksDB. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "state/format.h"
#include "tests/unit/store_rig.h"

static const char *const OPERATOR_IDS[] = { "first", "second" };
static store_rig rig;
static mr_arena arena;

static mr_state_caller *caller_of(int key)
{
    mr_bytes bytes = mr_bytes_of(mr_arena_format(&arena, "%d", key));
    return rig_caller_of(&rig, bytes, &arena);
}

static mr_state *state(void)
{
    return mr_shard_state(rig.shards[0], 0);
}

static mr_shard_stats statistics(void)
{
    return mr_shard_statistics(rig.shards[0]);
}

static void put_keys(int from, int count)
{
    for (int key = from; key < from + count; key++)
        mr_state_put(state(), caller_of(key), 0, MR_NO_SUBKEY, MR_BYTES("a value"));
}

static bool has_key(int key)
{
    mr_bytes value;
    return mr_state_get(state(), caller_of(key), 0, MR_NO_SUBKEY, &value);
}

static void checkpoint(void)
{
    rig_seal_all(&rig);
    rig_commit(&rig, NULL, 0);
}

static void reopen(const char *const *operator_ids, uint32_t count)
{
    rig_close(&rig);
    ck_assert_msg(rig_open(&rig, operator_ids, count), "%s", rig.err.cause);
}

/* The last file that matches, and how many do. */
static const char *find_file(const char *pattern, size_t *count)
{
    glob_t found;
    bool any = glob(mr_arena_format(&arena, "%s/%s", rig.config.directory, pattern), 0, NULL, &found) == 0;
    const char *path = any ? mr_arena_format(&arena, "%s", found.gl_pathv[found.gl_pathc - 1]) : NULL;
    if (count)
        *count = found.gl_pathc;
    globfree(&found);
    return path;
}

static void set_up(void)
{
    char *directory = mr_dir_temporary(&rig.err);
    rig = (store_rig){ .config = { mr_arena_format(&arena, "%s", directory), .worker_count = 1, .no_sync = true } };
    free(directory);
}

static void tear_down(void)
{
    mr_dir_remove(rig.config.directory);
    mr_arena_free(&arena);
}

START_TEST(the_manifest_keeps_marks_and_operator_ids)
{
    const mr_metadata_entry metadata[] = { { "clicks", "partition 3", 18211 }, { "", "watermark\n", INT64_MIN } };
    mr_manifest manifest;
    ck_assert(mr_manifest_read(rig.config.directory, &arena, &manifest, &rig.err) && manifest.epoch == 0);
    ck_assert(rig_open(&rig, OPERATOR_IDS, 2));
    rig_seal_all(&rig);
    rig_commit(&rig, metadata, 2);
    ck_assert(mr_manifest_read(rig.config.directory, &arena, &manifest, &rig.err));
    ck_assert(manifest.epoch == 1 && manifest.metadata_count == 2 && manifest.operator_id_count == 2);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(manifest.operator_ids[i], OPERATOR_IDS[i]);
        ck_assert_str_eq(manifest.metadata[i].owner, metadata[i].owner);
        ck_assert_str_eq(manifest.metadata[i].name, metadata[i].name);
        ck_assert_int_eq(manifest.metadata[i].value, metadata[i].value);
    }
    rig_close(&rig);
    ck_assert_ptr_null(find_file("rocksdb", NULL));
}
END_TEST

START_TEST(state_is_dropped_only_by_a_commit_and_never_returns)
{
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    put_keys(0, 1);
    checkpoint();
    reopen(OPERATOR_IDS + 1, _i);
    reopen(OPERATOR_IDS, 1);
    ck_assert(has_key(0));
    reopen(OPERATOR_IDS + 1, _i);
    checkpoint();
    reopen(OPERATOR_IDS, 1);
    ck_assert(!has_key(0));
    rig_close(&rig);
}
END_TEST

START_TEST(a_directory_has_one_user)
{
    _Atomic bool stopping = true;
    rig.config.stopping = &stopping;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    ck_assert_ptr_null(mr_store_open(&rig.config, &rig.err));
    ck_assert_ptr_nonnull(strstr(rig.err.what, "is in use by another process"));
    rig_close(&rig);
}
END_TEST

typedef enum { REMOVE, CUT, FLIP, RAISE_VERSION, RESTORE_OLD } harm;

static const struct {
    const char *file;
    harm harm;
    int at;
    const char *what, *cause;
} damages[] = {
    { "manifest", REMOVE, 0, "is damaged", "is missing" },
    { "manifest", CUT, 0, "is damaged", "is not a millrace manifest" },
    { "manifest", FLIP, 9, "is damaged", "fails its checksum" },
    { "manifest", RAISE_VERSION, 8, "was written by a newer millrace", "format version 3" },
    { "manifest", RESTORE_OLD, 0, "is damaged", "older than" },
    { "changelog-*", REMOVE, 0, "is damaged", "Committed changes are missing" },
    { "changelog-*", CUT, 20, "is damaged", "ends too soon" },
    { "changelog-*", FLIP, 14, "is damaged", "impossible size" },
    { "changelog-*", FLIP, 20, "is damaged", "fails its checksum" },
    { "rocksdb", REMOVE, 0, "is damaged", "Committed changes are missing" },
    { "rocksdb/*.sst", CUT, 100, "is damaged", "RocksDB says" },
};

static void do_harm(const char *path, harm kind, int at, mr_bytes old_manifest)
{
    if (kind == REMOVE) {
        mr_dir_remove(path);
        return;
    }
    mr_buf file = { .arena = &arena };
    ck_assert(mr_file_read(path, SIZE_MAX, &file, &rig.err));
    if (kind == CUT)
        file.size = (size_t)at;
    else
        file.data[at]++;
    if (kind == RAISE_VERSION)
        mr_le64_store(file.data + file.size - 8, XXH3_64bits(file.data, file.size - 8));
    ck_assert(mr_file_replace(path, kind == RESTORE_OLD ? old_manifest : mr_buf_bytes(&file), false, &rig.err));
}

START_TEST(damage_is_reported)
{
    rig.config.segment_size = 5000;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    checkpoint();
    mr_buf old_manifest = { .arena = &arena };
    ck_assert(mr_file_read(find_file("manifest", NULL), SIZE_MAX, &old_manifest, &rig.err));
    for (int count = 1000; count; count /= 100) {
        put_keys(0, count);
        checkpoint();
        rig_await_budget(&rig);
    }
    rig_close(&rig);

    size_t file_count;
    ck_assert_msg(find_file("changelog-*", &file_count) && file_count == 1, "the flushed segment was not trimmed");
    do_harm(find_file(damages[_i].file, NULL), damages[_i].harm, damages[_i].at, mr_buf_bytes(&old_manifest));
    ck_assert(!rig_open(&rig, OPERATOR_IDS, 1));
    ck_assert_msg(strstr(rig.err.what, damages[_i].what) && strstr(rig.err.cause, damages[_i].cause), "%s: %s",
                  rig.err.what, rig.err.cause);
}
END_TEST

START_TEST(a_short_write_stops_the_epoch)
{
    rig.use_epoll = _i;
    rig.config.no_sync = false;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 5000, usual.rlim_max });
    put_keys(0, 1000);
    rig_seal_all(&rig);
    for (int work; (work = mr_shard_poll(rig.shards[0], &rig.err)) >= 0;)
        mr_loop_wait(rig.loops[0], work ? 0 : -1);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert(!mr_shard_durable(rig.shards[0], 1) && !mr_store_commit(rig.store, 1, NULL, 0, &rig.err));
    ck_assert_ptr_nonnull(strstr(rig.err.what, "could not write the changelog"));
    reopen(OPERATOR_IDS, 1);
    ck_assert(!has_key(0));
    rig_close(&rig);
}
END_TEST

START_TEST(hot_keys_stay_while_cold_ones_pass_through)
{
    rig.config.memory = 200 << 10;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    put_keys(0, 10000);
    ck_assert(!has_key(-1) && statistics().cold_reads == 0 && mr_shard_pressure(rig.shards[0]) == MR_PRESSURE_STOP);
    checkpoint();
    rig_await_budget(&rig);
    ck_assert(has_key(0) && mr_shard_pressure(rig.shards[0]) == MR_PRESSURE_NONE);
    for (int key = 1; key < 5000; key++) {
        uint64_t before = statistics().cold_reads;
        REQUIRE(has_key(0) && has_key(key) && statistics().cold_reads == before + 1, "at key %d", key);
    }
    rig_close(&rig);
}
END_TEST

START_TEST(after_a_restart_new_keys_soon_cost_no_read)
{
    enum { COUNT = 20000 }; /* More than a page. */
    rig.config.memory = 1 << 30;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    put_keys(0, COUNT + 1);
    checkpoint();
    reopen(OPERATOR_IDS, 1);
    mr_state_delete(state(), caller_of(0), 0, MR_NO_SUBKEY); /* Its page is still to come, and must not undo this. */
    while (statistics().entries <= COUNT)
        rig_poll(&rig, 0, -1);
    uint64_t before = statistics().cold_reads;
    for (int key = 0; key < 2 * COUNT; key++)
        REQUIRE(has_key(key) == (key >= 1 && key <= COUNT), "at key %d", key);
    ck_assert_uint_eq(statistics().cold_reads, before);
    rig_close(&rig);
}
END_TEST

START_TEST(preloading_stops_when_memory_is_half_full)
{
    enum { COUNT = 5000, MEMORY = 200 << 10 };
    rig.config.memory = MEMORY;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    put_keys(0, COUNT);
    checkpoint();
    reopen(OPERATOR_IDS, 1);
    while (statistics().memory_bytes < MEMORY / 2)
        rig_poll(&rig, 0, -1);
    for (int key = -1; key > -50; key--)
        ck_assert(!has_key(key));
    ck_assert_uint_lt(statistics().memory_bytes, MEMORY * 3 / 4);
    for (int key = 0; key < COUNT; key += 7)
        REQUIRE(has_key(key), "at key %d", key);
    rig_close(&rig);
}
END_TEST

/* A queue is the worst case for a store that keeps its deletions in the way of its seeks. */
START_TEST(a_cold_queue_is_read_once_in_pages)
{
    enum { LENGTH = 20000 };
    rig.config.memory = 1 << 30;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    mr_state_caller *caller = caller_of(0);
    for (int i = 0; i < LENGTH; i++) {
        mr_buf subkey = { .arena = &arena };
        mr_key_append_int(&subkey, i);
        mr_state_put(state(), caller, MR_SPACE_ORDERED, mr_buf_bytes(&subkey), MR_BYTES(""));
    }
    checkpoint();
    rig.config.memory = _i ? 1 << 30 : 0; /* With memory, preloading overtakes the seeks. */
    reopen(OPERATOR_IDS, 1);
    int count = 0;
    for (mr_state_entry first;
         mr_state_seek(state(), caller, MR_SPACE_ORDERED, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY, &first);) {
        mr_state_delete(state(), caller, MR_SPACE_ORDERED, first.subkey);
        REQUIRE(mr_key_read_int(&first.subkey) == count++, "out of order");
    }
    ck_assert_int_eq(count, LENGTH);
    ck_assert_int_lt(statistics().cold_reads, LENGTH / 50);
    checkpoint();
    while (statistics().entries > 2)
        rig_poll(&rig, 0, -1);
    rig_close(&rig);
}
END_TEST

/* The loop's number sets whether they are cold, and whether they share one instant. */
START_TEST(many_timers_fire_once_each_in_order)
{
    enum { COUNT = 30000 };
    rig.config.memory = _i & 1 ? 0 : 1 << 30;
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    for (int key = 0; key < COUNT; key++)
        mr_state_set_timer(state(), caller_of(key), _i & 2 ? 1000000 + key * 7919 % COUNT : 1000000);
    checkpoint();
    rig_await_budget(&rig);
    ck_assert_int_eq(mr_state_next_timer_us(state()), 1000000);
    bool *fired = MR_ARENA_ARRAY(&arena, bool, COUNT);
    int64_t time_us, last_us = 0;
    mr_key key;
    for (mr_timer_status status; (status = mr_state_take_timer(state(), INT64_MAX, &arena, &key, &time_us));) {
        if (status == MR_TIMER_LOADING) {
            rig_poll(&rig, 0, -1);
            continue;
        }
        bool *own = &fired[atoi(mr_arena_string(&arena, key.bytes))];
        REQUIRE(!*own && time_us >= last_us, "a timer fired twice, or out of order");
        *own = true;
        last_us = time_us;
    }
    ck_assert_ptr_null(memchr(fired, false, COUNT));
    ck_assert_int_lt(statistics().cold_reads, COUNT / 30);
    ck_assert_int_eq(mr_state_next_timer_us(state()), INT64_MAX);
    rig_close(&rig);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_manifest_keeps_marks_and_operator_ids);
    tcase_add_loop_test(tests, state_is_dropped_only_by_a_commit_and_never_returns, 0, 2);
    tcase_add_test(tests, a_directory_has_one_user);
    tcase_add_loop_test(tests, damage_is_reported, 0, MR_COUNT(damages));
    tcase_add_loop_test(tests, a_short_write_stops_the_epoch, 0, 2);
    tcase_add_test(tests, hot_keys_stay_while_cold_ones_pass_through);
    tcase_add_loop_test(tests, a_cold_queue_is_read_once_in_pages, 0, 2);
    tcase_add_test(tests, after_a_restart_new_keys_soon_cost_no_read);
    tcase_add_test(tests, preloading_stops_when_memory_is_half_full);
    tcase_add_loop_test(tests, many_timers_fire_once_each_in_order, 0, 4);
}
