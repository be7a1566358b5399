/* simulator FIRST COUNT [FLAG...]: for each seed, the real engine lives several times through faults and once more in
 * peace, and then its output is checked.
 *
 *   --bucket        keeps the checkpoint in a bucket, and starts each life on an empty disk
 *   --trace         prints each switch of threads, step of I/O and row
 *   --no-sync       makes the engine skip its syncs, which ought to lose data
 *   --no-wake-ups   makes the kernel drop writes to an eventfd, which ought to deadlock */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "rt/checkpoint/bucket/checkpoint.h"
#include "rt/rejects/rejects.h"
#include "rt/worker.h"
#include "sql/sql.h"
#include "tests/simulator/scheduler.h"
#include "tests/simulator/world.h"

#define CHECKPOINT "checkpoint"
#define TIMED "events WATERMARK ts DELAY OF INTERVAL 1 SECOND"

enum { PATIENCE_SECONDS = 60 }; /* Of real time, for a thread that never reaches a preemption point. */
enum { ALL_QUERIES = (1 << QUERIES) - 1 };

static const char tables[] =
    "CREATE TABLE events (id BIGINT, k BIGINT, ts TIMESTAMP, padding INT) USING memory;"
    "CREATE TABLE updates USING memory; CREATE TABLE finals USING memory OPTIONS ('outputMode' = 'append');";

static const char *const statements[QUERIES] = {
    [COPIES] = "INSERT INTO updates SELECT id, 0 AS a, 0 AS b FROM events;",
    [TOTALS] = "INSERT INTO updates SELECT k, count(*), sum(id) FROM events GROUP BY k, space(padding);",
    [WINDOWS] = "INSERT INTO finals SELECT k, unix_seconds(window.start), sum(id + 1) FROM " TIMED
                " GROUP BY k, window(ts, '5 seconds');",
    [FIRSTS] = "INSERT INTO finals SELECT DISTINCT ON (id DIV 2) id DIV 2, 0 AS a, 0 AS b FROM events;",
    [TICKS] = "INSERT INTO finals SELECT k, count(*), sum(id) FROM events"
              "  GROUP BY k, window(current_timestamp(), '1 second');",
    [PAIRS] = "INSERT INTO finals SELECT a.id DIV 2, 0 AS a, 0 AS b FROM " TIMED " a JOIN " TIMED " b"
              "  ON a.id DIV 2 = b.id DIV 2 AND a.id < b.id"
              "  AND b.ts BETWEEN a.ts - INTERVAL 1 SECOND AND a.ts + INTERVAL 1 SECOND;",
    [TOP_N] =
        "CREATE VIEW top AS SELECT n, total FROM (SELECT k, count(*) AS n FROM events GROUP BY k)"
        "  JOIN (SELECT k, sum(id) AS total FROM events GROUP BY k) USING (k) ORDER BY total DESC, k LIMIT 10;"
        "INSERT INTO finals SELECT rest, total, array_position(array('insert', 'update', 'delete'), _op)"
        "  FROM changes(TABLE(SELECT n % 4 AS rest, sum(total) AS total FROM top GROUP BY n % 4) PARTITION BY rest);",
};

shared_world *world;
statistics *stats;
static mr_plan *plan;
static bool no_sync, uses_bucket;
static int starting_directory;

/* One run of the engine, from its start to its end or crash. */
typedef struct {
    uint64_t rng;
    bool is_last;
    int status;
} life;

static void play(mr_job *job, uint64_t *rng)
{
    for (int64_t turns = 1 + pick(rng, 10); turns > 0; turns--) {
        int64_t more = pick(rng, 30);
        world->released = MR_MIN(world->released + more, RECORDS);
        world->clock.manual_us += (pick(rng, 8) ? pick(rng, 700) : pick(rng, 7200000) - 3600000) * MR_US_PER_MS;
        mr_job_wake_workers(job);
        thread_sleep_us(pick(rng, 500));
        mr_job_checkpoint(job);
        thread_sleep_us(pick(rng, 8000));
    }
}

static bool run_job(life *self, const mr_job_config *config)
{
    mr_job *job = mr_job_start(plan->graphs, config, &world->error);
    if (!job)
        return false;
    if (!self->is_last) {
        play(job, &self->rng);
    } else if (mr_job_await_backlog(job) && mr_job_settle(job)) {
        world->clock.manual_us += 1000000 * MR_US_PER_SECOND;
        MR_ASSERT(mr_job_settle(job));
    }
    mr_job_stop(job);
    return mr_job_finish(job, NULL, &world->error);
}

static void *run_engine(void *argument)
{
    static const int64_t budgets[] = { 0, 8 << 10, 1 << 30 };
    static const _Atomic bool never;
    life *self = argument;
    plan->settings.state_memory = budgets[pick(&self->rng, MR_COUNT(budgets))];
    plan->settings.io_uring = pick(&self->rng, 4) != 0;
    mr_dead_letter_file *dead_letters = mr_dead_letter_file_open(&(mr_dead_letter_config){ CHECKPOINT }, &world->error);
    MR_ASSERT(dead_letters);
    mr_job_config config = {
        &plan->settings, &simulated_endpoints, &world->clock,     mr_rejects_create(dead_letters, false),
        &never,          CHECKPOINT,           .no_sync = no_sync
    };
    config.worker_count = 1 + (uint32_t)pick(&self->rng, 4);
    config.segment_size = pick(&self->rng, 2) ? 0 : 2000 + (uint64_t)pick(&self->rng, 20000);
    TRACE("starts %u workers on %s with %" PRId64 " bytes for state", config.worker_count,
          plan->settings.io_uring ? "io_uring" : "epoll", plan->settings.state_memory);
    mr_bucket_checkpoint *bucket = NULL;
    if (uses_bucket) {
        MR_ASSERT(
            (bucket = mr_bucket_checkpoint_open(&(mr_bucket_config){ BUCKET_URL, &never, CHECKPOINT }, &world->error)));
        config.remote = mr_bucket_checkpoint_remote(bucket);
    }
    self->status = (!bucket || mr_bucket_checkpoint_take_over(bucket, &world->error)) && run_job(self, &config)
                       ? LIFE_ENDED
                       : LIFE_FAILED;
    return NULL;
}

static int live(uint64_t rng, bool is_last)
{
    life self = { rng, is_last };
    alarm(PATIENCE_SECONDS);
    world->sinks_opened = 0;
    disk_begin_life();
    if (!scheduler_run(~rng, run_engine, &self)) {
        printf("seed %" PRIu64 ": these threads make no progress\n", world->seed);
        scheduler_print_threads();
        return LIFE_STUCK;
    }
    disk_end_life();
    alarm(0);
    return self.status;
}

static void choose_faults(uint64_t *rng, bool is_last)
{
    world->fault = is_last ? NO_FAULT : pick(rng, 2) ? CRASH : (fault_kind)pick(rng, FAULT_KINDS);
    world->kind = (step_kind)pick(rng, world->fault == CRASH ? STEP_KINDS : RENAME + 1);
    world->place = world->kind > UNLINK ? IN_OUTPUT : (step_place)pick(rng, PLACES);
    world->steps_left = 1 + pick(rng, 1 + pick(rng, 30));
    world->short_writes = pick(rng, 4) == 0;
    world->slow_reads = pick(rng, 8) == 0;
    world->has_struck = false;
    world->bucket_misbehaves = !is_last;
    if (is_last)
        world->released = RECORDS;
}

/* What went wrong, or NULL. */
static const char *run_life(uint64_t *rng, bool is_last)
{
    choose_faults(rng, is_last);
    uint64_t own = (uint64_t)pick(rng, INT64_MAX), aftermath = own + 1;
    pid_t child = fork();
    if (child == 0)
        _exit(live(own, is_last));
    int status = -1;
    waitpid(child, &status, 0);
    status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    TRACE("the life ends with status %d", status);
    stats->faults[world->fault] += world->has_struck;
    stats->crashes[world->kind] += status == LIFE_CRASHED;
    if (uses_bucket) {
        world->change_count = 0; /* The next life finds nothing of this disk. */
    } else if (pick(rng, 2)) {
        disk_lose_power(&aftermath);
        stats->power_cuts++;
    }
    const char *cause = world->fault == DISK_FULL ? "No space left" : "Input/output error";
    if (status == LIFE_FAILED && !(world->has_struck && strstr(world->error.cause, cause))) {
        mr_log_error(MR_LOG_ERROR, &world->error);
        return "the engine failed, and not with the fault's own cause";
    }
    if (status == LIFE_STUCK)
        return "deadlock or livelock";
    return status == LIFE_ENDED || status == LIFE_CRASHED || status == LIFE_FAILED ? NULL : "the engine died or hung";
}

static void *map_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MR_ASSERT(memory != MAP_FAILED);
    return memory;
}

/* A query that runs beside others is woken and checkpointed for their sake too, which can hide a fault of its own. So
 * most seeds run one query, some run two, and the rest run them all. */
static uint32_t choose_queries(uint64_t *rng)
{
    uint32_t one = 1u << pick(rng, QUERIES), another = 1u << pick(rng, QUERIES);
    int64_t odds = pick(rng, 8);
    return odds == 0 ? ALL_QUERIES : odds <= 2 ? one | another : one;
}

static void compile(uint32_t chosen)
{
    mr_buf sql = { 0 };
    mr_buf_text(&sql, tables);
    for (int query = 0; query < QUERIES; query++) {
        if (chosen & 1u << query) {
            mr_buf_text(&sql, statements[query]);
            world->queries[world->query_count++] = query;
        }
    }
    mr_error err;
    plan = mr_sql_compile(&(mr_sql_request){ mr_buf_bytes(&sql), .catalog = &mr_connector_catalog }, &err);
    if (!plan) {
        mr_log_error(MR_LOG_ERROR, &err);
        _exit(2);
    }
    for (uint32_t i = 0; i < world->query_count; i++)
        ((mr_output *)plan->queries[i]->root->sink)->by_epoch = world->queries[i] != COPIES;
    mr_buf_free(&sql);
}

/* Each seed works in a directory of its own, so that its paths are the same in every run. */
static char *create_world(uint64_t seed, uint32_t queries)
{
    mr_error err;
    char *directory = mr_dir_temporary(&err);
    if (!directory) {
        mr_log_error(MR_LOG_ERROR, &err);
        _exit(2);
    }
    MR_ASSERT(chdir(directory) == 0);
    world = map_shared(sizeof *world);
    world->seed = seed;
    compile(queries);
    bucket_create();
    world->clock = (mr_clock){ true, 1700000000 * MR_US_PER_SECOND };
    return directory;
}

static void destroy_world(char *directory)
{
    MR_ASSERT(fchdir(starting_directory) == 0);
    bucket_destroy();
    mr_plan_free(plan);
    munmap(world, sizeof *world);
    mr_dir_remove(directory);
    free(directory);
}

static void run_seed(uint64_t seed)
{
    uint64_t rng = seed;
    char *directory = create_world(seed, choose_queries(&rng));
    world->key_padding = pick(&rng, 16) ? 0 : 30000;
    const char *problem = NULL, *query = NULL;
    for (int64_t lives = 3 + pick(&rng, 4); !problem && lives > 0; lives--)
        problem = run_life(&rng, lives == 1);
    if (!problem && uses_bucket && bucket_holds_garbage())
        problem = "the bucket holds an object that its manifest does not need";
    if (problem || (query = find_wrong_output())) {
        printf("seed %" PRIu64 ": %s%s\n", seed, problem ? problem : "wrong output of ", query ? query : "");
        stats->failed++;
    }
    destroy_world(directory);
}

/* One life of seed 0 without faults, in this process. Every later life is forked from the result, with the libraries'
 * symbols bound and RocksDB's tables of options built. */
static bool warm_up(void)
{
    char *directory = create_world(0, ALL_QUERIES);
    world->released = RECORDS;
    int status = live(0, true);
    if (status == LIFE_FAILED)
        mr_log_error(MR_LOG_ERROR, &world->error);
    destroy_world(directory);
    return status == LIFE_ENDED;
}

/* Each process takes the next seed that no other has. False if one of them died. */
static bool run_seeds(uint64_t first, uint64_t count, uint32_t process_count)
{
    for (uint32_t i = 0; i < process_count; i++) {
        if (fork() != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (uint64_t taken; (taken = stats->seeds++) < count;)
            run_seed(first + taken);
        _exit(0);
    }
    for (int status; process_count > 0 && wait(&status) > 0;)
        process_count -= status == 0;
    return process_count == 0;
}

static void summarize(uint64_t count)
{
    printf("%" PRIu64 " seeds, %" PRIu64 " failed: %" PRIu64 " power cuts, %" PRIu64 " failed calls, %" PRIu64
           " full disks\nio_uring: %" PRIu64 " cancelled syncs, %" PRIu64 " completions out of order\ncrashes",
           count, stats->failed, stats->power_cuts, stats->faults[ONE_ERROR], stats->faults[DISK_FULL],
           stats->cancelled_syncs, stats->reordered);
    for (size_t i = 0; i < STEP_KINDS; i++)
        printf("%s %s %" PRIu64, i ? "," : " at", step_names[i], stats->crashes[i]);
    printf("\n");
    for (size_t i = 0; uses_bucket && i < REQUEST_FATES; i++)
        printf("%s %" PRIu64 " %s%s", i ? "," : "requests:", stats->requests[i], fate_names[i],
               i + 1 < REQUEST_FATES ? "" : "\n");
    if (uses_bucket)
        printf("%" PRIu64 " commits with RocksDB's files\n", stats->snapshot_commits);
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return isdigit((uint8_t)*text) && !*end;
}

int main(int argc, char **argv)
{
    uint64_t first, count;
    bool is_valid = argc >= 3 && parse_number(argv[1], &first) && parse_number(argv[2], &count);
    bool skips_syncs = false, drops_wake_ups = false, wants_bucket = false, traces = false;
    for (int i = 3; i < argc; i++) {
        if (strcmp(argv[i], "--no-sync") == 0)
            skips_syncs = true;
        else if (strcmp(argv[i], "--no-wake-ups") == 0)
            drops_wake_ups = true;
        else if (strcmp(argv[i], "--bucket") == 0)
            wants_bucket = true;
        else if (strcmp(argv[i], "--trace") == 0)
            traces = true;
        else
            is_valid = false;
    }
    if (!is_valid) {
        fprintf(stderr, "usage: simulator FIRST COUNT [--bucket] [--trace] [--no-sync] [--no-wake-ups]\n");
        _exit(2);
    }
    setlinebuf(stdout); /* A crash flushes nothing. */
    starting_directory = open(".", O_PATH);
    stats = map_shared(sizeof *stats);
    if (!warm_up()) {
        printf("the engine failed in its warm-up, which has no faults\n");
        _exit(1);
    }
    no_sync = skips_syncs;
    uses_bucket = wants_bucket;
    kernel_drops_wake_ups = drops_wake_ups;
    tracing = traces;
    bool has_run_all = run_seeds(first, count, tracing ? 1 : mr_cpus_usable());
    if (has_run_all)
        summarize(count);
    else
        printf("the simulator itself died\n");
    _exit(!has_run_all || stats->failed > 0); /* At exit, RocksDB would wait for its threads. */
}
