/* State that lives for a few epochs, as a deduplication's or a join's does. The applier skips most of it, and what a
 * restart or an eviction then finds must still be what was committed. */
#include <stdatomic.h>

#include "state/shared.h"
#include "tests/unit/random.h"
#include "tests/unit/store_rig.h"

enum { EPOCHS = 70, NEW_KEYS = 12, KEYS = EPOCHS * NEW_KEYS, PARTS = 3, BALLAST_KEYS = 40 };

/* A key has a plain value, two ordered ones and a timer. */
typedef struct {
    uint32_t versions[KEYS][PARTS]; /* 0 is absent. */
    bool has_timer[KEYS];
} model;

static const char *const OPERATOR_IDS[] = { "only" };
static store_rig rig;
static model live, committed;
static mr_arena arena;
static uint32_t last_version;

static mr_state_caller *caller_of(uint32_t key)
{
    mr_arena_reset(&arena);
    mr_bytes bytes = mr_bytes_of(mr_arena_format(&arena, "%u", key));
    return rig_caller_of(&rig, bytes, &arena);
}

static mr_state *state(void)
{
    return mr_shard_state(rig.shards[0], 0);
}

static void set_part(uint32_t key, uint32_t part, bool exists)
{
    uint32_t version = live.versions[key][part] = exists ? ++last_version : 0;
    mr_space space = part ? MR_SPACE_ORDERED : 0;
    mr_bytes subkey = { &"-ab"[part], part > 0 };
    if (exists)
        mr_state_put(state(), caller_of(key), space, subkey, (mr_bytes){ (const char *)&version, sizeof version });
    else
        mr_state_delete(state(), caller_of(key), space, subkey);
}

static void set_key(uint32_t key, bool exists)
{
    for (uint32_t part = 0; part < PARTS; part++)
        set_part(key, part, exists && random_below(3));
    live.has_timer[key] = exists;
    (exists ? mr_state_set_timer : mr_state_cancel_timer)(state(), caller_of(key), key);
}

static void check_key(uint32_t key)
{
    uint32_t found[PARTS] = { 0 };
    mr_state_caller *caller = caller_of(key);
    mr_state_entry entry = { 0 };
    if (mr_state_get(state(), caller, 0, MR_NO_SUBKEY, &entry.value))
        memcpy(found, entry.value.data, sizeof *found);
    while (mr_state_seek(state(), caller, MR_SPACE_ORDERED, MR_SEEK_AFTER, entry.subkey, &entry))
        memcpy(&found[*entry.subkey.data - 'a' + 1], entry.value.data, sizeof *found);
    REQUIRE(memcmp(found, live.versions[key], sizeof found) == 0, "key %u has other values than it was given", key);
}

static void check_everything(void)
{
    for (uint32_t key = 0; key < KEYS; key++)
        check_key(key);
    int64_t time_us;
    mr_key key;
    for (mr_timer_status status; (status = mr_state_take_timer(state(), KEYS, &arena, &key, &time_us));) {
        if (status == MR_TIMER_LOADING) {
            rig_poll(&rig, 0, -1);
            continue;
        }
        REQUIRE(live.has_timer[time_us], "the timer of key %" PRId64 " came back", time_us);
        live.has_timer[time_us] = false;
    }
    REQUIRE(!memchr(live.has_timer, true, KEYS), "a timer was lost");
}

static void checkpoint(void)
{
    rig_seal_all(&rig);
    committed = live;
    for (uint32_t i = 0; random_state % 2 && i < 3; i++) { /* These changes overtake the sealed epoch's logging. */
        uint32_t key = (uint32_t)rig.epoch * NEW_KEYS + random_below(NEW_KEYS);
        set_key(MR_MIN(key, KEYS - 1), random_below(2));
    }
    rig_commit(&rig, NULL, 0);
}

static void await_applied(uint64_t epoch)
{
    while (atomic_load(&rig.store->applied_epoch) < epoch)
        rig_poll(&rig, 0, -1);
}

static void start(int seed, int64_t memory)
{
    random_state = (uint64_t)seed;
    memset(&live, 0, sizeof live);
    rig = (store_rig){ .config = { mr_dir_temporary(&rig.err), memory, 1, .no_sync = true, .segment_size = 20000 } };
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
}

static void finish(void)
{
    rig_close(&rig);
    mr_dir_remove(rig.config.directory);
    free((char *)rig.config.directory);
    mr_arena_free(&arena);
}

/* Makes this epoch's keys, and deletes those that are `life` epochs old. */
static void turn_over(uint32_t epoch, uint32_t life, bool has_survivors)
{
    for (uint32_t i = 0; i < NEW_KEYS; i++) {
        if (epoch >= life && !(has_survivors && random_below(8 * NEW_KEYS) == 0))
            set_key((epoch - life) * NEW_KEYS + i, false);
        set_key(epoch * NEW_KEYS + i, true);
    }
}

static size_t count_keys_in_rocksdb(void)
{
    mr_disk_read request = { MR_DISK_READ_FORWARD, .prefix_size = MR_ID_SIZE, .rows_max = 10 * KEYS };
    mr_stored_id(&request.key, rig.store->current.ids[0]);
    ck_assert(mr_disk_fetch(rig.store->disk, &request, &rig.err));
    size_t count = 0;
    mr_logged_change row;
    for (mr_bytes rows = mr_buf_bytes(&request.rows); mr_change_read(&rows, &row);)
        count++;
    mr_disk_read_free(&request);
    return count;
}

START_TEST(it_never_reaches_rocksdb)
{
    enum { LIFE = 5 };
    start(0, 1 << 30);
    for (uint32_t epoch = 0; epoch < EPOCHS; epoch++) {
        turn_over(epoch, LIFE, false);
        rig_seal_all(&rig);
        rig_commit(&rig, NULL, 0);
    }
    await_applied(EPOCHS - LIFE);
    ck_assert_int_eq(count_keys_in_rocksdb(), 0);
    ck_assert_int_le(mr_shard_statistics(rig.shards[0]).entries, LIFE * NEW_KEYS * (PARTS + 2));
    rig_close(&rig);
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    check_everything();
    finish();
}
END_TEST

/* Fills the memory, so that what was there is evicted and must be read back. */
static void add_ballast(void)
{
    static const char ballast[60 << 10];
    for (uint32_t key = KEYS; key < KEYS + BALLAST_KEYS; key++)
        mr_state_put(state(), caller_of(key), 0, MR_NO_SUBKEY, (mr_bytes){ ballast, sizeof ballast });
}

/* Even seeds end in a restart, and odd ones in eviction. */
START_TEST(survivors_and_rewrites_are_kept)
{
    start(_i, 1 << 20);
    uint32_t life = 1 + random_below(6), epochs = EPOCHS / 2 + random_below(EPOCHS / 2);
    for (uint32_t epoch = 0; epoch < epochs; epoch++) {
        turn_over(epoch, life, true);
        for (uint32_t count = random_below(3) ? 0 : random_below(4); count; count--) {
            uint32_t key = random_below((epoch + 1) * NEW_KEYS);
            set_key(key, false);
            if (random_below(2))
                set_key(key, true);
            check_key(key);
        }
        checkpoint();
        if (random_below(8) == 0 && rig.epoch > life) {
            mr_applier_hurry(rig.store, rig.epoch - random_below(life + 1));
            await_applied(rig.epoch - life);
        }
    }
    if (_i % 2) {
        turn_over(epochs, life, true);
        add_ballast();
        for (int i = 0; i < 200; i++)
            rig_poll(&rig, 0, 0);
        for (uint32_t key = 0; key < KEYS; key++)
            check_key(key);
        rig_seal_all(&rig);
        rig_commit(&rig, NULL, 0);
        rig_await_budget(&rig);
    } else {
        rig_close(&rig);
        live = committed;
        ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    }
    check_everything();
    finish();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_never_reaches_rocksdb);
    tcase_add_loop_test(tests, survivors_and_rewrites_are_kept, 0, 6);
}
