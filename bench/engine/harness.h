/* bench/engine/harness.h: runs SQL on one or two real workers, between a source and a sink in this process.
 *
 * The source is an open loop: each row has a time at which it is due, whether or not the engine is ready for it, and
 * its latency counts from then. Any failure ends the process. */
#pragma once

#include "base/histogram.h"
#include "include/millrace.h"

/* A row of the table `events (id BIGINT, ts TIMESTAMP, tag BIGINT)`. The harness declares that table, and the sinks
 * `updates` and `appends` in those output modes. */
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
    double median, p99, p999, p9999, max;
} bench_percentiles;

bench_percentiles bench_percentiles_of(const mr_histogram *latencies); /* In microseconds. */

/* Worker time and the first output are those of the first worker, which also reads the source. */
typedef struct {
    uint64_t outputs;
    double seconds, worker_ns_per_row;
    bench_percentiles latency_us;
    int64_t first_output_ns; /* Monotonic. */
} bench_result;

typedef struct bench_run bench_run;

bench_run *bench_start(const char *sql, const char *checkpoint, uint32_t worker_count); /* The directory may be NULL. */
bench_result bench_feed(bench_run *run, const bench_load *load); /* Returns when the engine has nothing left to do. */
uint64_t bench_crash(bench_run *run); /* Ends it with no checkpoint. Returns how many reads went to RocksDB. */

__attribute__((noreturn)) void bench_fail(const char *problem);

/* handoff.c: the floor for one worker or two. A thread takes each row as it falls due, or tells a second thread of it,
 * and does no more. */
bench_percentiles bench_hand_off(uint64_t rows, uint64_t rows_per_second, uint32_t worker_count);

/* counter.c: the processor "counter", which does with one get and one put what count(*) does. */
extern const millrace_handler bench_handlers[];
