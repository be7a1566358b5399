/* Values that expire, against a model. Other calls touch the same values and timers, while the store is checkpointed,
 * restarted and short of memory. As an operator would, the test deletes a value when a timer fires for its expiry. */
#include "tests/unit/random.h"
#include "tests/unit/store_rig.h"

enum { KEYS = 300, PARTS = 3, TIMES = 400, HORIZON = 12, STEPS = 6000, TICK_US = 777 };

/* A key's parts are a plain value and two ordered ones. Times count ticks. */
typedef struct {
    uint32_t versions[PARTS], expiries[PARTS]; /* 0 is absent, and never. */
    bool has_timer[TIMES + HORIZON + 1], must_fire[TIMES + HORIZON + 1];
} key_model;

typedef struct {
    key_model keys[KEYS];
    uint32_t now;
} model;

static const char *const OPERATOR_IDS[] = { "only" };
static store_rig rig;
static model live, committed;
static mr_arena arena;
static uint32_t last_version, expired_count;

static mr_state_caller *caller_of(uint32_t key)
{
    mr_arena_reset(&arena);
    mr_bytes bytes = { mr_arena_copy(&arena, &key, sizeof key), sizeof key };
    return rig_caller_of(&rig, bytes, &arena);
}

static mr_state *state(void)
{
    return mr_shard_state(rig.shards[0], 0);
}

static mr_space space_of(uint32_t part)
{
    return part ? MR_SPACE_ORDERED : 0;
}

static mr_bytes subkey_of(uint32_t part)
{
    return (mr_bytes){ &"-ab"[part], part > 0 };
}

static void delete_part(uint32_t key, uint32_t part)
{
    live.keys[key].versions[part] = live.keys[key].expiries[part] = 0;
    mr_state_delete(state(), caller_of(key), space_of(part), subkey_of(part));
}

static void check_key(uint32_t key)
{
    uint32_t found[PARTS] = { 0 };
    mr_state_caller *caller = caller_of(key);
    mr_state_entry entry = { 0 };
    if (mr_state_get(state(), caller, 0, MR_NO_SUBKEY, &entry.value))
        memcpy(found, entry.value.data, sizeof *found);
    REQUIRE(!mr_state_knows_earlier(state(), caller, MR_SPACE_ORDERED, subkey_of(2)) || live.keys[key].versions[1],
            "key %u has no earlier value", key);
    while (mr_state_seek(state(), caller, MR_SPACE_ORDERED, MR_SEEK_AFTER, entry.subkey, &entry))
        memcpy(&found[*entry.subkey.data - 'a' + 1], entry.value.data, sizeof *found);
    REQUIRE(memcmp(found, live.keys[key].versions, sizeof found) == 0, "key %u has other values than it should", key);
}

static void change_key(uint32_t key)
{
    key_model *own = &live.keys[key];
    uint32_t choice = random_below(10), part = random_below(PARTS), time = live.now + 1 + random_below(HORIZON);
    mr_bytes value = { (const char *)&last_version, sizeof last_version };
    if (choice < 6) {
        own->versions[part] = ++last_version;
        own->expiries[part] = time;
        own->has_timer[time] = true;
        mr_state_put_expiring(state(), caller_of(key), space_of(part), subkey_of(part), value, time * TICK_US);
    } else if (choice < 7) {
        own->versions[part] = ++last_version;
        mr_state_put(state(), caller_of(key), space_of(part), subkey_of(part), value);
    } else if (choice < 8) {
        delete_part(key, part);
    } else {
        time = own->expiries[part] > live.now ? own->expiries[part] : time;
        own->has_timer[time] = own->must_fire[time] = choice == 8;
        (choice == 8 ? mr_state_set_timer : mr_state_cancel_timer)(state(), caller_of(key), time * TICK_US);
    }
}

static void fire(uint32_t key, uint32_t time)
{
    key_model *own = &live.keys[key];
    REQUIRE(time <= live.now && own->has_timer[time], "key %u had no timer due at %u", key, time);
    own->has_timer[time] = own->must_fire[time] = false;
    for (uint32_t part = 0; part < PARTS; part++)
        if (own->expiries[part] == time)
            delete_part(key, part);
}

/* The timers that have not fired by the end must be those whose values the store has deleted. */
static void advance(uint32_t ticks)
{
    uint32_t before = live.now, number;
    live.now += ticks;
    int64_t time_us;
    mr_key key;
    for (mr_timer_status status; (status = mr_state_take_timer(state(), live.now * TICK_US, &arena, &key, &time_us));) {
        expired_count += status == MR_TIMER_EXPIRED;
        if (status == MR_TIMER_LOADING)
            rig_poll(&rig, 0, -1);
        if (status == MR_TIMER_DUE)
            fire(*(uint32_t *)memcpy(&number, key.bytes.data, sizeof number), (uint32_t)(time_us / TICK_US));
    }
    for (number = 0; number < KEYS; number++) {
        key_model *own = &live.keys[number];
        for (uint32_t time = before + 1; time <= live.now; time++) {
            REQUIRE(!own->must_fire[time], "key %u lost its timer at %u", number, time);
            for (uint32_t part = 0; own->has_timer[time] && part < PARTS; part++)
                if (own->expiries[part] == time)
                    own->versions[part] = own->expiries[part] = 0;
            own->has_timer[time] = false;
        }
    }
}

static void checkpoint(void)
{
    rig_seal_all(&rig);
    committed = live;
    for (uint32_t count = random_below(2) * 30; count; count--) /* These changes overtake the sealed epoch's logging. */
        change_key(random_below(KEYS));
    if (random_below(4) == 0 && live.now < TIMES)
        advance(1);
    rig_commit(&rig, NULL, 0);
}

static void start(void)
{
    static const int64_t budgets[] = { 12 << 10, 40 << 10, 1 << 30, 1 << 30 };
    rig.config.memory = budgets[random_below(MR_COUNT(budgets))];
    ck_assert(rig_open(&rig, OPERATOR_IDS, 1));
    live = committed;
}

static void take_step(void)
{
    uint32_t choice = random_below(1000);
    if (choice < 600) {
        change_key(random_below(1 + random_below(KEYS)));
    } else if (choice < 850) {
        check_key(random_below(KEYS));
    } else if (choice < 960) {
        rig_poll(&rig, 0, 0);
    } else if (choice < 985) {
        advance(live.now < TIMES - 3 ? 1 + random_below(3) : 0);
    } else if (choice < 999) {
        checkpoint();
    } else {
        rig_close(&rig);
        start();
    }
}

START_TEST(agrees_with_the_model)
{
    random_state = (uint64_t)_i;
    expired_count = 0;
    memset(&committed, 0, sizeof committed);
    rig = (store_rig){ .config = { mr_dir_temporary(&rig.err), 0, 1, .no_sync = true, .segment_size = 20000 } };
    start();
    for (int step = 0; step < STEPS; step++)
        take_step();
    advance(HORIZON);
    for (uint32_t key = 0; key < KEYS; key++)
        check_key(key);
    ck_assert_int_gt(expired_count, 0);
    rig_close(&rig);
    mr_dir_remove(rig.config.directory);
    free((char *)rig.config.directory);
    mr_arena_free(&arena);
}
END_TEST

/* MILLRACE_SEEDS=1000 searches for longer. */
void add_tests(TCase *tests)
{
    const char *seeds = getenv("MILLRACE_SEEDS");
    tcase_add_loop_test(tests, agrees_with_the_model, 0, seeds ? atoi(seeds) : 6);
}
