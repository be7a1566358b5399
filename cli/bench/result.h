/* cli/bench/result.h: what one rate gave, and its three forms: a table's row, a line of JSON and a curve. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum { MR_BENCH_PERCENTILES = 22 };
extern const double mr_bench_percentiles[MR_BENCH_PERCENTILES]; /* Rising, to 100. */

/* Warming up is left out of all but the round trip. Times are NaN where nothing was timed. */
typedef struct {
    const char *name;
    double rate, sent, received, missing, duplicates;
    double sent_late; /* By the generator's own fault, or never sent at all. */
    double round_trip_ms;
    double latency_ms[MR_BENCH_PERCENTILES];
} mr_bench_result;

typedef struct {
    mr_bench_result *items;
    uint32_t count;
} mr_bench_results;

bool mr_bench_kept_rate(const mr_bench_result *result);

void mr_bench_write_heading(mr_buf *out, int name_width);
void mr_bench_write_row(mr_buf *out, int name_width, const mr_bench_result *result);
void mr_bench_write_json(mr_buf *out, const mr_bench_result *result);
MR_MUST_USE bool mr_bench_read_json(const char *path, mr_arena *arena, mr_bench_results *results, mr_error *err);

void mr_bench_write_plot(mr_buf *out, const mr_bench_results *results); /* plot.c: as SVG. */
