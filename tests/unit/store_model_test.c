/* The store against a model that is only arrays. Several fibers call it at once, each on its own key, while epochs are
 * sealed piecemeal and committed, and the process "crashes" at any point and returns with other settings. */
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "base/fiber.h"
#include "tests/unit/random.h"
#include "tests/unit/store_rig.h"

enum { STATES = 2, KEYS = 24, SPACES = 3, SUBKEYS = 700, TIMES = 200, ACTORS = 4, STEPS = 4000 };
static const mr_space SPACE_NUMBERS[SPACES] = { 0, MR_SPACE_ORDERED, MR_SPACES - 1 };

typedef struct {
    uint32_t versions[SPACES][SUBKEYS]; /* A value is made from its version. 0 is absent. */
    bool timers[TIMES];
} key_model;

typedef struct {
    key_model keys[STATES][KEYS];
    uint32_t generations[STATES]; /* Part of the operator id, so that raising it drops the state. */
} model;

typedef struct {
    mr_state_caller caller;
    mr_arena arena;
    mr_fiber *fiber;
    mr_state *state;
    key_model *expected;
    bool busy, waiting;
    uint32_t worker;
} actor;

static store_rig rig;
static model live, sealing, committed;
static actor actors[ACTORS];
static mr_key keys[KEYS];
static int64_t times_us[TIMES];
static uint32_t limits[RIG_WORKERS_MAX][STATES], last_version;
static bool sealed[RIG_WORKERS_MAX][STATES];
static uint64_t waits, timers_fired;

/* In the order of their numbers. Some are empty, prefixes of others, or end in the highest byte. */
static mr_bytes subkey_of(actor *self, int index)
{
    char bytes[] = { (char)((index + 1) / 2 >> 8), (char)((index + 1) / 2), (char)0xff };
    return (mr_bytes){ mr_arena_copy(&self->arena, bytes, sizeof bytes), index == 0 ? 0 : 3 - index % 2 };
}

static mr_bytes value_of(actor *self, uint32_t version)
{
    size_t size = version % 997 == 0 ? 70000 : version % 31 == 0 ? 900 : version % 40;
    char *bytes = memset(mr_arena_alloc(&self->arena, size), (int)version, size);
    mr_copy(bytes, &version, MR_MIN(size, sizeof version));
    return (mr_bytes){ bytes, size };
}

static void check_get(actor *self, uint32_t space, int index)
{
    mr_bytes value;
    bool found = mr_state_get(self->state, &self->caller, SPACE_NUMBERS[space], subkey_of(self, index), &value);
    uint32_t version = self->expected->versions[space][index];
    REQUIRE(found == (version != 0), "space %u, subkey %d: found is %d", space, index, found);
    REQUIRE(!found || mr_bytes_equal(value, value_of(self, version)), "space %u, subkey %d: wrong value", space, index);
}

/* Returns the subkey that it found, or -1. */
static int check_seek(actor *self, uint32_t space, mr_seek how, int from)
{
    const uint32_t *versions = self->expected->versions[space];
    int step = how == MR_SEEK_AT_OR_AFTER || how == MR_SEEK_AFTER ? 1 : -1;
    int index = how == MR_SEEK_LAST ? SUBKEYS - 1 : how == MR_SEEK_AFTER || how == MR_SEEK_BEFORE ? from + step : from;
    while (index >= 0 && index < SUBKEYS && !versions[index])
        index += step;
    index = index == SUBKEYS ? -1 : index;
    mr_state_entry entry;
    bool found = mr_state_seek(self->state, &self->caller, SPACE_NUMBERS[space], how, subkey_of(self, from), &entry);
    REQUIRE(found == (index >= 0), "seek %d from %d: expected %d, and found is %d", how, from, index, found);
    REQUIRE(!found || (mr_bytes_equal(entry.subkey, subkey_of(self, index)) &&
                       mr_bytes_equal(entry.value, value_of(self, versions[index]))),
            "seek %d from %d: not the entry at %d", how, from, index);
    return index;
}

static void write_value(actor *self, uint32_t space, int index, bool present)
{
    uint32_t version = self->expected->versions[space][index] = present ? ++last_version : 0;
    if (present)
        mr_state_put(self->state, &self->caller, SPACE_NUMBERS[space], subkey_of(self, index), value_of(self, version));
    else
        mr_state_delete(self->state, &self->caller, SPACE_NUMBERS[space], subkey_of(self, index));
}

static void write_timer(actor *self, uint32_t index, bool present)
{
    self->expected->timers[index] = present;
    (present ? mr_state_set_timer : mr_state_cancel_timer)(self->state, &self->caller, times_us[index]);
}

/* It may delete as it goes, and may yield, so that what it has just read can be evicted. */
static void scan(actor *self, uint32_t space, int from, uint32_t length)
{
    mr_seek how = random_below(MR_SEEK_LAST + 1);
    uint32_t delete_percent = random_below(3) * 50;
    for (; length && (from = check_seek(self, space, how, from)) >= 0; length--) {
        how = how <= MR_SEEK_AFTER ? MR_SEEK_AFTER : MR_SEEK_BEFORE;
        if (random_below(100) < delete_percent)
            write_value(self, space, from, false);
        if (random_below(50) == 0)
            mr_fiber_suspend(self->fiber);
    }
}

static void act_once(actor *self)
{
    uint32_t space = random_below(SPACES), choice = random_below(10),
             length = random_below(25) ? 1 : random_below(SUBKEYS);
    int index = (int)random_below(random_below(2) ? 6 : SUBKEYS);
    bool present = random_below(5) < 3;
    if (choice < 2) {
        check_get(self, space, index);
    } else if (choice < 6) {
        for (; length && index < SUBKEYS; length--, index += 1 + (random_below(8) == 0))
            write_value(self, space, index, present);
    } else if (choice < 8) {
        scan(self, 1 + random_below(SPACES - 1), index, length + random_below(3));
    } else {
        for (uint32_t time = random_below(TIMES); length && time < TIMES; length--, time++)
            write_timer(self, time, present);
    }
}

static void act(void *argument)
{
    actor *self = argument;
    for (;; mr_fiber_suspend(self->fiber)) {
        for (uint32_t count = 1 + random_below(6); count; count--) {
            mr_arena_reset(&self->arena);
            act_once(self);
        }
        self->busy = false;
    }
}

static void wait_for_read(mr_state_caller *caller)
{
    actor *self = (actor *)caller;
    self->waiting = true;
    waits++;
    mr_fiber_suspend(self->fiber);
}

static void wake_reader(mr_state_caller *caller)
{
    ((actor *)caller)->waiting = false;
}

static void run_actor(actor *self)
{
    if (!self->busy) {
        uint32_t state = random_below(STATES), key = random_below(1 + random_below(KEYS));
        for (int i = 0; i < ACTORS; i++)
            if (actors[i].busy && actors[i].expected == &live.keys[state][key])
                return;
        self->busy = true;
        self->caller.key = keys[key];
        self->worker = rig_owner(&rig, keys[key]);
        self->state = mr_shard_state(rig.shards[self->worker], state);
        self->expected = &live.keys[state][key];
    }
    if (self->waiting)
        rig_poll(&rig, self->worker, 50 * 1000);
    else
        mr_fiber_resume(self->fiber);
}

static void finish_actors(const mr_state *state)
{
    for (int i = 0; i < ACTORS; i++)
        while (actors[i].busy && (!state || actors[i].state == state))
            run_actor(&actors[i]);
}

static uint32_t earliest_timer(uint32_t worker, uint32_t state)
{
    uint32_t earliest = TIMES;
    for (uint32_t key = 0; key < KEYS; key++) {
        const bool *timers = live.keys[state][key].timers, *first = memchr(timers, true, earliest);
        if (first && rig_owner(&rig, keys[key]) == worker)
            earliest = (uint32_t)(first - timers);
    }
    return earliest;
}

static mr_timer_status check_take_timer(uint32_t worker, uint32_t index)
{
    mr_state *state = mr_shard_state(rig.shards[worker], index);
    uint32_t earliest = earliest_timer(worker, index), limit = limits[worker][index], owner = 0;
    REQUIRE(earliest == TIMES || mr_state_next_timer_us(state) <= times_us[earliest], "the next timer is too late");
    mr_arena arena = { 0 };
    mr_key key;
    int64_t time_us;
    mr_timer_status status = mr_state_take_timer(state, times_us[limit], &arena, &key, &time_us);
    if (status == MR_TIMER_NONE) {
        REQUIRE(earliest > limit, "timer %u was missed", earliest);
        REQUIRE(limit == TIMES - 1 || mr_state_next_timer_us(state) > times_us[limit], "the next timer is too early");
    } else if (status == MR_TIMER_DUE) {
        REQUIRE(earliest <= limit && time_us == times_us[earliest], "a timer fired out of turn");
        while (owner < KEYS && !(mr_bytes_equal(keys[owner].bytes, key.bytes) && keys[owner].hash == key.hash))
            owner++;
        REQUIRE(owner < KEYS && live.keys[index][owner].timers[earliest], "a timer fired that was not set");
        live.keys[index][owner].timers[earliest] = false;
        timers_fired++;
    }
    mr_arena_free(&arena);
    return status;
}

static void fire_timers(uint32_t worker, uint32_t state)
{
    if (limits[worker][state] < TIMES - 20 && random_below(8) == 0)
        limits[worker][state] += random_below(20);
    for (uint32_t count = random_below(40); count && check_take_timer(worker, state) == MR_TIMER_DUE;)
        count--;
}

static void commit(void)
{
    rig_commit(&rig, NULL, 0);
    committed = sealing;
    memset(sealed, 0, sizeof sealed);
}

static void seal(uint32_t worker, uint32_t index)
{
    if (sealed[worker][index])
        return;
    mr_state *state = mr_shard_state(rig.shards[worker], index);
    finish_actors(state);
    mr_state_seal(state, rig.epoch + 1);
    for (uint32_t key = 0; key < KEYS; key++)
        if (rig_owner(&rig, keys[key]) == worker)
            sealing.keys[index][key] = live.keys[index][key];
    sealing.generations[index] = live.generations[index];
    sealed[worker][index] = true;
}

static void checkpoint(void)
{
    for (uint32_t i = 0; i < rig.config.worker_count * STATES; i++)
        seal(i / STATES, i % STATES);
    commit();
}

static void start(void)
{
    static const int64_t budgets[] = { 0, 0, 30 << 10, 400 << 10, 1 << 30 };
    static const uint64_t segment_sizes[] = { 30 << 10, 300 << 10, 0 };
    rig.config.memory = budgets[random_below(MR_COUNT(budgets))];
    rig.config.segment_size = segment_sizes[random_below(MR_COUNT(segment_sizes))];
    rig.config.worker_count = 1 + random_below(RIG_WORKERS_MAX);
    rig.config.no_sync = random_below(4);
    rig.use_epoll = random_below(2);
    live = committed;
    if (random_below(10) == 0) {
        uint32_t dropped = random_below(STATES);
        live.generations[dropped]++;
        memset(live.keys[dropped], 0, sizeof live.keys[dropped]);
    }
    char *operator_ids[STATES];
    for (uint32_t i = 0; i < STATES; i++)
        operator_ids[i] = mr_format("state %u, generation %u", i, live.generations[i]);
    REQUIRE(rig_open(&rig, (const char **)operator_ids, STATES), "%s: %s", rig.err.what, rig.err.cause);
    for (uint32_t i = 0; i < STATES; i++)
        free(operator_ids[i]);
    memset(limits, 0, sizeof limits);
    memset(sealed, 0, sizeof sealed);
    for (int i = 0; i < ACTORS; i++)
        actors[i] = (actor){ .caller = { .arena = &actors[i].arena, .wait = wait_for_read, .wake = wake_reader },
                             .fiber = mr_fiber_create(act, &actors[i]) };
}

static void stop(void)
{
    rig_close(&rig);
    for (int i = 0; i < ACTORS; i++) {
        mr_fiber_destroy(actors[i].fiber);
        mr_arena_free(&actors[i].arena);
    }
}

/* Leaves what a write cut short by a power failure would. */
static void tear_changelog(void)
{
    char *pattern = mr_format("%s/changelog-*", rig.config.directory), junk[300];
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    int fd = open(found.gl_pathv[found.gl_pathc - 1], O_WRONLY | O_APPEND);
    memset(junk, (int)random_below(256), sizeof junk);
    ck_assert(mr_fd_write(fd, (mr_bytes){ junk, random_below(sizeof junk) }));
    close(fd);
    globfree(&found);
    free(pattern);
}

static void take_step(void)
{
    uint32_t choice = random_below(1000), worker = random_below(rig.config.worker_count), state = random_below(STATES);
    if (choice < 550) {
        run_actor(&actors[random_below(ACTORS)]);
    } else if (choice < 850) {
        rig_poll(&rig, worker, 0);
    } else if (choice < 900) {
        fire_timers(worker, state);
    } else if (choice < 980) {
        seal(worker, state);
    } else if (choice < 994) {
        checkpoint();
    } else if (choice < 998) {
        for (int i = 0; i < 100; i++)
            rig_poll(&rig, worker, i < 3 ? 1000 * 1000 : 0); /* Lets the applier and eviction catch up. */
    } else if (rig.config.directory) {
        stop();
        tear_changelog();
        start();
    }
}

static void check_everything(void *argument)
{
    actor *self = argument;
    for (uint32_t i = 0; i < STATES * KEYS; i++) {
        self->caller.key = keys[i % KEYS];
        self->worker = rig_owner(&rig, self->caller.key);
        self->state = mr_shard_state(rig.shards[self->worker], i / KEYS);
        self->expected = &live.keys[i / KEYS][i % KEYS];
        mr_arena_reset(&self->arena);
        for (int index = 0; index < SUBKEYS; index += index < 6 ? 1 : 23)
            check_get(self, 0, index);
        for (uint32_t space = 1; space < SPACES; space++)
            for (int at = check_seek(self, space, MR_SEEK_AT_OR_AFTER, 0); at >= 0;)
                at = check_seek(self, space, MR_SEEK_AFTER, at);
    }
    self->busy = false;
    mr_fiber_suspend(self->fiber);
}

static void finish(void)
{
    finish_actors(NULL);
    mr_fiber_destroy(actors[0].fiber);
    actors[0].fiber = mr_fiber_create(check_everything, &actors[0]);
    actors[0].busy = true;
    finish_actors(NULL);
    for (uint32_t i = 0; i < rig.config.worker_count * STATES; i++) {
        limits[i / STATES][i % STATES] = TIMES - 1;
        for (mr_timer_status status; (status = check_take_timer(i / STATES, i % STATES)) != MR_TIMER_NONE;)
            if (status == MR_TIMER_LOADING)
                rig_poll(&rig, i / STATES, -1);
    }
    checkpoint();
    checkpoint();
    rig_await_budget(&rig);
    stop();
}

static void make_keys_and_times(void)
{
    static char bytes[KEYS][KEYS * 8];
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = mr_key_of(
            (mr_bytes){ memset(bytes[i], i % 3 ? 0xff : (int)random_below(256), sizeof bytes[i]), i * i / 4 + i });
    times_us[0] = INT64_MIN;
    times_us[1] = -(INT64_C(1) << random_below(45));
    for (int i = 2; i < TIMES - 1; i++)
        times_us[i] =
            times_us[i - 1] + 1 + (random_below(2) ? random_below(3) : (int64_t)random_below(64) << random_below(36));
    times_us[TIMES - 1] = INT64_MAX;
}

START_TEST(agrees_with_the_model)
{
    random_state = (uint64_t)_i;
    waits = timers_fired = 0;
    memset(&committed, 0, sizeof committed);
    make_keys_and_times();
    char *directory = _i % 4 ? mr_dir_temporary(&rig.err) : NULL;
    rig = (store_rig){ .config.directory = directory };
    start();
    for (int step = 0; step < STEPS; step++)
        take_step();
    finish();
    ck_assert(timers_fired > 0 && (waits > 0 || !directory));
    if (directory)
        mr_dir_remove(directory);
    free(directory);
}
END_TEST

/* MILLRACE_SEEDS=1000 searches for longer. */
void add_tests(TCase *tests)
{
    const char *seeds = getenv("MILLRACE_SEEDS");
    tcase_add_loop_test(tests, agrees_with_the_model, 0, seeds ? atoi(seeds) : 12);
}
