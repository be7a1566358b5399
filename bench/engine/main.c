/* bench-engine [PART...]: the stateful engine's metrics, each beside its target. Each part runs in a process of its
 * own, so that none inherits another's memory. The exit status is 1 if any failed or missed a target. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "bench/engine/harness.h"

enum { MILLION = 1000 * 1000 };

#define KEYED_AGGREGATE "INSERT INTO updates SELECT id, count(*) AS n, sum(tag) AS total FROM events GROUP BY id;"

static bool missed;

static void show(const char *what, double value, const char *unit)
{
    printf("  %-58s %10.2f %s\n", what, value, unit);
}

static void judge(const char *what, double value, const char *unit, double at_most)
{
    printf("  %-58s %10.2f %-6s target %-8.4g %s\n", what, value, unit, at_most, value <= at_most ? "met" : "MISSED");
    missed |= !(value <= at_most);
}

/* Fails unless the work was done, since the measurement would mean nothing. */
static bench_result feed(bench_run *run, bench_load load, uint64_t outputs_at_least)
{
    bench_result result = bench_feed(run, &load);
    if (result.outputs < outputs_at_least)
        bench_fail("the query gave fewer rows than it should");
    return result;
}

static uint64_t scramble(uint64_t number)
{
    number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (number ^ number >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 24;
}

/* Gives every key once in each run of key-count rows, in a scrambled order. */
static bench_event each_key(uint64_t index, const void *key_count)
{
    const uint64_t prime = 2654435761;
    return (bench_event){ .id = (int64_t)(index * prime % *(const uint64_t *)key_count), .tag = 1 };
}

static bench_event any_key(uint64_t index, const void *key_count)
{
    return (bench_event){ .id = (int64_t)(scramble(index) % *(const uint64_t *)key_count), .tag = 1, .timed = true };
}

/* One row in five has any of the keys. The other rows, which are the timed ones, have one of a thousand hot keys. */
static bench_event mostly_hot(uint64_t index, const void *key_count)
{
    static const uint64_t hot_keys = 1000;
    bench_event event = any_key(index, index % 5 ? &hot_keys : key_count);
    event.timed = index % 5;
    return event;
}

static void large_state(const char *directory)
{
    static const char sql[] = "SET state.memory = '256MB';" KEYED_AGGREGATE;
    static const uint64_t keys = 20 * MILLION, few_keys = 1000, rate = 20000, rows = 10 * rate;
    bench_run *run = bench_start(sql, directory, 1);
    show("loading 20 million keys into state.memory = 256MB",
         feed(run, (bench_load){ each_key, &keys, 0, keys }, keys).seconds, "s");
    bench_crash(run);

    int64_t restarted_ns = mr_monotonic_ns();
    run = bench_start(sql, directory, 1);
    int64_t first_output_ns = feed(run, (bench_load){ each_key, &keys, 0, 1 }, 1).first_output_ns;
    judge("first output after a crash at the end of loading", (double)(first_output_ns - restarted_ns) / 1e9, "s", 2);

    show("worker time for a row with a cold key",
         feed(run, (bench_load){ each_key, &keys, 0, 3 * MILLION }, 3 * MILLION).worker_ns_per_row, "ns");
    feed(run, (bench_load){ mostly_hot, &few_keys, 0, rows, rate }, rows); /* RocksDB finishes compacting. */
    bench_result hot = feed(run, (bench_load){ mostly_hot, &few_keys, 0, rows, rate }, rows);
    bench_result mixed = feed(run, (bench_load){ mostly_hot, &keys, 0, rows, rate }, rows);
    bench_crash(run);
    show("hot keys' p99 at 20,000 rows/s, all hot", hot.latency_us.p99, "us");
    judge("hot keys' p99 when one row in five is cold", mixed.latency_us.p99, "us", 2 * hot.latency_us.p99);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    judge("peak resident memory", (double)usage.ru_maxrss * 1024 / 1e6, "MB", 600);
}

static bench_result steady_latency(const char *directory)
{
    static const uint64_t keys = MILLION, rate = 100000, rows = 15 * rate;
    bench_run *run =
        bench_start("SET state.memory = '1GB'; SET checkpoint.interval = '1 second';" KEYED_AGGREGATE, directory, 1);
    feed(run, (bench_load){ each_key, &keys, 0, keys }, keys);
    feed(run, (bench_load){ any_key, &keys, rows, 3 * rate, rate }, 3 * rate); /* The load's own checkpoint passes. */
    bench_result result = feed(run, (bench_load){ any_key, &keys, 0, rows, rate }, rows);
    bench_crash(run);
    return result;
}

static void checkpoints(const char *directory)
{
    bench_result without = steady_latency(NULL), with = steady_latency(directory);
    show("median at 100,000 rows/s over a million keys", without.latency_us.median, "us");
    show("median with a checkpoint every second", with.latency_us.median, "us");
    show("p99.9 without checkpoints", without.latency_us.p999, "us");
    judge("p99.9 with a checkpoint every second", with.latency_us.p999, "us",
          MR_MAX(1.5 * without.latency_us.p999, 1000));
}

static void show_percentiles(const char *what, bench_percentiles us)
{
    printf("  %-20s p50 %.1f, p99 %.1f, p99.9 %.0f, p99.99 %.0f, max %.0f us\n", what, us.median, us.p99, us.p999,
           us.p9999, us.max);
}

static void two_workers(const char *directory)
{
    static const uint64_t keys = 10000, rate = 2 * MILLION, seconds = 5, rows = seconds * rate;
    bench_run *run = bench_start(KEYED_AGGREGATE, directory, 2);
    feed(run, (bench_load){ each_key, &keys, 0, keys }, keys);
    bench_result result = feed(run, (bench_load){ any_key, &keys, 0, rows, rate }, rows);
    bench_crash(run);
    show_percentiles("keyed aggregate", result.latency_us);
    show_percentiles("bare hand-off", bench_hand_off(rows, rate, 2));
    judge("time for 10 million rows, offered at 2 million a second", result.seconds, "s", 1.01 * (double)seconds);
}

static void hand_off(const char *directory)
{
    static const uint64_t keys = 10000, rate = MILLION, rows = 5 * rate;
    bench_run *run = bench_start(KEYED_AGGREGATE, directory, 1);
    feed(run, (bench_load){ each_key, &keys, 0, keys }, keys);
    bench_percentiles ours = feed(run, (bench_load){ any_key, &keys, 0, rows, rate }, rows).latency_us;
    bench_crash(run);
    bench_percentiles bare = bench_hand_off(rows, rate, 1);
    show_percentiles("keyed aggregate", ours);
    show_percentiles("bare hand-off", bare);
    judge("p99.9 at a million rows a second, with checkpoints", ours.p999, "us", 2 * bare.p999);
}

/* The first of these rows closes the first minute. */
static bench_event in_next_minute(uint64_t index, const void *unused)
{
    return (bench_event){ (int64_t)(index % 100), 61 * MR_US_PER_SECOND, .tag = 2, .timed = true };
}

static void windows(const char *directory)
{
    static const uint64_t keys = MILLION, rate = 10000, rows = 4 * rate;
    bench_run *run =
        bench_start("SET state.memory = '1GB';"
                    "INSERT INTO appends SELECT id, window.start, count(*) AS n"
                    " FROM events WATERMARK ts DELAY OF INTERVAL 1 SECOND GROUP BY id, window(ts, '1 minute');"
                    "INSERT INTO updates SELECT id, count(*) AS n FROM events WHERE tag = 2 GROUP BY id;",
                    directory, 1);
    feed(run, (bench_load){ each_key, &keys, 0, keys }, 0);
    sleep(3); /* So that the windows are in a checkpoint, and closing them has that to undo. */
    bench_result result = feed(run, (bench_load){ in_next_minute, NULL, 0, rows, rate, true }, keys + rows);
    bench_crash(run);
    show("p99 hold of other rows while a million windows close", result.latency_us.p99, "us");
    judge("longest hold, in worker time", result.latency_us.max, "us", 1000);
}

typedef struct {
    uint64_t state_rows;
    bool skewed;
} shape;

enum { PAIR_SPACING_US = 4000, ROWS_FOR_EACH_KEY = 10 };

/* Rows come in pairs with one key, 1 ms apart, so that each makes one match or one session however hot its key is. */
static bench_event paired(uint64_t index, const void *context)
{
    const shape *state = context;
    uint64_t pair = index / 2, keys = state->state_rows / ROWS_FOR_EACH_KEY;
    return (bench_event){ .id = state->skewed && pair % 2 ? -1 : (int64_t)(scramble(pair) % keys),
                          .time_us = (int64_t)(pair * PAIR_SPACING_US + index % 2 * 1000),
                          .tag = (int64_t)(index % 2) };
}

/* The query's ${SECONDS} is how long it keeps a row. */
static double cost_per_row_ns(const char *query, shape state)
{
    char *seconds = mr_format("%" PRIu64, state.state_rows / 2 * PAIR_SPACING_US / MR_US_PER_SECOND);
    char *sql = mr_format("SET state.memory = '2GB'; %s", query);
    setenv("SECONDS", seconds, true);
    bench_run *run = bench_start(sql, NULL, 1);
    uint64_t warm_up = state.state_rows * 3 / 2;
    feed(run, (bench_load){ paired, &state, 0, warm_up }, 0);
    double cost_ns = feed(run, (bench_load){ paired, &state, warm_up, MILLION }, MILLION / 2 - 1).worker_ns_per_row;
    bench_crash(run);
    free(sql);
    free(seconds);
    return cost_ns;
}

static void flat_cost(const char *query)
{
    double base_ns = cost_per_row_ns(query, (shape){ MILLION / 10 });
    show("worker time per row with 100,000 rows in state", base_ns, "ns");
    judge("with ten times the state", cost_per_row_ns(query, (shape){ MILLION }), "ns", 1.5 * base_ns);
    judge("with half the rows on one key", cost_per_row_ns(query, (shape){ MILLION / 10, true }), "ns", 1.5 * base_ns);
}

static void join(const char *directory)
{
    flat_cost("CREATE VIEW timed AS SELECT * FROM events WATERMARK ts DELAY OF INTERVAL ${SECONDS} SECONDS;"
              "INSERT INTO appends SELECT a.id, b.ts"
              " FROM (SELECT * FROM timed WHERE tag = 0) a JOIN (SELECT * FROM timed WHERE tag = 1) b"
              " ON a.id = b.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 2 MILLISECONDS;");
}

static void session(const char *directory)
{
    flat_cost("INSERT INTO appends SELECT id, session_window.start, count(*) AS n"
              " FROM events WATERMARK ts DELAY OF INTERVAL ${SECONDS} SECONDS"
              " GROUP BY id, session_window(ts, '2 milliseconds');");
}

static void over(const char *directory)
{
    flat_cost("INSERT INTO updates SELECT id, sum(tag) OVER (PARTITION BY id ORDER BY ts"
              " RANGE BETWEEN INTERVAL ${SECONDS} SECONDS PRECEDING AND CURRENT ROW) AS total"
              " FROM events WATERMARK ts DELAY OF INTERVAL 1 SECOND;");
}

static double best_ns_per_row(const char *sql, uint64_t rows)
{
    static const uint64_t keys = 10000;
    bench_run *run = bench_start(sql, NULL, 1);
    double best_ns = 1e9;
    for (int round = 0; round < 5; round++)
        best_ns =
            MR_MIN(best_ns, 1e9 * feed(run, (bench_load){ each_key, &keys, 0, rows }, rows).seconds / (double)rows);
    bench_crash(run);
    return best_ns;
}

#define COUNTER(code)                                                                                                  \
    "CREATE FUNCTION counter(t TABLE) RETURNS TABLE (id BIGINT, n BIGINT) " code ";"                                   \
    "INSERT INTO updates SELECT * FROM counter(TABLE(SELECT id FROM events) PARTITION BY id);"

static void c_processor(const char *directory)
{
    double built_in_ns =
        best_ns_per_row("INSERT INTO updates SELECT id, count(*) FROM events GROUP BY id", 3 * MILLION);
    show("time per row of the built-in count", built_in_ns, "ns");
    judge("of a processor in C with one get and one put",
          best_ns_per_row(COUNTER("LANGUAGE C HANDLER 'counter'"), 3 * MILLION), "ns", built_in_ns / 0.7);
}

static double median_us(const char *sql, uint64_t rate, uint64_t rows)
{
    static const uint64_t keys = 1000;
    bench_run *run = bench_start(sql, NULL, 1);
    feed(run, (bench_load){ each_key, &keys, 0, keys }, keys);
    double median = feed(run, (bench_load){ any_key, &keys, 0, rows, rate }, rows).latency_us.median;
    bench_crash(run);
    return median;
}

static void python(const char *directory)
{
    static const char plain[] = "INSERT INTO updates SELECT id + 1 FROM events",
                      scalar[] = "CREATE FUNCTION f(n BIGINT) RETURNS BIGINT LANGUAGE PYTHON AS $$ return n + 1 $$;"
                                 "INSERT INTO updates SELECT f(id) FROM events",
                      processor[] = COUNTER("LANGUAGE PYTHON AS $$\n"
                                            "class counter:\n"
                                            "  def init(self, handle):\n"
                                            "    self.count = handle.getValueState('count', 'n BIGINT')\n"
                                            "  def handleInputRows(self, key, rows, timers):\n"
                                            "    total = (self.count.get() or (0,))[0] + 1\n"
                                            "    self.count.update((total,))\n"
                                            "    yield key[0], total\n$$");
    judge("a scalar function adds, at the median, at 1 row/s", median_us(scalar, 1, 15) - median_us(plain, 1, 15), "us",
          200);
    judge("at 1,000 rows/s", median_us(scalar, 1000, 5000) - median_us(plain, 1000, 5000), "us", 200);
    judge("time per row of a scalar function, on a backlog", best_ns_per_row(scalar, MILLION), "ns", 1e9 / 300000);
    judge("of a processor with one get and one put", best_ns_per_row(processor, MILLION / 4), "ns", 1e9 / 100000);
}

static const struct {
    const char *name;
    void (*run)(const char *directory);
} PARTS[] = {
    { "large", large_state },       { "checkpoints", checkpoints },
    { "windows", windows },         { "join", join },
    { "session", session },         { "over", over },
    { "two-workers", two_workers }, { "c", c_processor },
    { "python", python },           { "hand-off", hand_off },
};

static bool run_part(size_t index)
{
    mr_error err;
    char *directory = mr_dir_temporary(&err);
    if (!directory)
        bench_fail(err.what);
    printf("%s\n", PARTS[index].name);
    pid_t child = fork();
    if (child == 0) {
        PARTS[index].run(directory);
        exit(missed);
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) < 0 || WIFSIGNALED(status))
        mr_log(MR_LOG_ERROR, "part \"%s\" did not finish", PARTS[index].name);
    mr_dir_remove(directory);
    free(directory);
    return status == 0;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool chosen[MR_COUNT(PARTS)] = { false }, all_met = true;
    for (int i = 1; i < argc; i++) {
        size_t part = 0;
        while (part < MR_COUNT(PARTS) && strcmp(argv[i], PARTS[part].name) != 0)
            part++;
        if (part == MR_COUNT(PARTS))
            bench_fail(
                "the parts are large, checkpoints, windows, join, session, over, two-workers, hand-off, c and python");
        chosen[part] = true;
    }
    for (size_t part = 0; part < MR_COUNT(PARTS); part++)
        if (chosen[part] || argc == 1)
            all_met &= run_part(part);
    return all_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
