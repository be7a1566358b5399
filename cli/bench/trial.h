/* cli/bench/trial.h: offers a pipeline one rate, and times what comes out.
 *
 * The loop is open: each record has a moment at which it is due, and its latency counts from then, whether or not it
 * could be sent in time. That moment follows from the record's id, so only the id has to pass through the pipeline. */
#pragma once

#include "cli/bench/payload.h"
#include "cli/bench/result.h"
#include "sql/plan.h"

/* Ids count on from the microsecond at which a trial starts. Up to this rate, no later trial repeats one. */
enum { MR_BENCH_RATE_MAX = 1000 * 1000, MR_BENCH_RECORDS_MAX = 1000 * 1000 * 1000 };

typedef struct {
    mr_table input, output; /* Named after their topics. */
    const mr_payload *key, *payload;
    const char *name, *field;
    int64_t warm_up_us, duration_us, timeout_us;
    int64_t every; /* Only the last input of each so many gives an output. */
} mr_bench_setup;

MR_MUST_USE bool mr_bench_trial(const mr_bench_setup *setup, int64_t rate, mr_bench_result *result, mr_error *err);
