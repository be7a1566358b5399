/* bench/engine/harness.h: runs SQL on one real worker, between a source and a sink that live in this process.
 *
 * The source is an open loop: each row has a time at which it is due, whether or not the engine is ready for it, and
 * its latency counts from then. Any failure ends the process. */
#pragma once

#include "base/base.h"

/* A row of the table `events (id BIGINT, ts TIMESTAMP, tag BIGINT)`, which the harness declares. So it does the sinks
 * `updates` and `appends`, in those output modes. */
typedef struct {
    int64_t id, time_us, tag;
    bool timed; /* Its results count towards the latencies. */
} bench_event;

typedef struct {
    bench_event (*make)(uint64_t index, const void *context);
    const void *context;
    uint64_t first, count;
    uint64_t rows_per_second; /* 0 for as fast as they are taken. */
    bool in_worker_time;      /* Latency counts only the worker's own CPU time. */
} bench_load;

typedef struct {
    uint64_t outputs;
    double seconds, worker_ns_per_row;
    double median_us, p99_us, p999_us, max_us;
    int64_t first_output_ns; /* Monotonic. */
} bench_result;

typedef struct bench_run bench_run;

bench_run *bench_start(const char *sql, const char *checkpoint); /* The directory may be NULL. */
bench_result bench_feed(bench_run *run, const bench_load *load); /* Returns when the engine has nothing left to do. */
uint64_t bench_crash(bench_run *run); /* Ends it with no checkpoint. Returns how many reads went to RocksDB. */

__attribute__((noreturn)) void bench_fail(const char *problem);
