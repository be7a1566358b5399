/* rt/ops/match/search.h: the partial matches of one partition.
 *
 * Every row may start a match. Neighbouring starts that have the same threads have the same future, so they are one
 * partial match, and a row costs no more after a million others. For F{3,} S, after six rows of F:
 *
 *   starts   0 1 2 │ 3    │ 4    │ 5
 *   threads  loop  │ F F F│ F F  │ F
 *
 * The earliest start goes first. It is settled when its threads have ended or its time is over. Its match, if any, is
 * then emitted, and AFTER MATCH SKIP drops the starts before some row. */
#pragma once

#include "rt/ops/match/rows.h"

/* The limits for one partition. Past either, the earliest partial match is ended with what it has found so far, and
 * that is reported. */
enum { MR_PARTIAL_MATCHES_MAX = 10000, MR_PARTIAL_MATCH_BYTES_MAX = 4 << 20 };

typedef struct {
    /* Starts between these two may have failed already. Those are told from the others when they are traced. */
    uint64_t first, last;
    uint64_t end; /* Of the best match so far, or 0. */
    uint64_t thread_count;
    mr_bytes threads;
} mr_partial_match;

typedef struct {
    mr_match *match;
    mr_ctx *ctx;
    mr_match_rows rows;
    mr_partial_match *partials; /* In order of their starts. */
    uint64_t count;
    int64_t deadline_us; /* The last instant at which the earliest start can take a row, or MR_TIME_END. */
} mr_search;

mr_search mr_search_open(mr_match *match, mr_ctx *ctx, mr_bytes packed); /* Empty bytes open an empty search. */
void mr_search_pack(const mr_search *self, mr_buf *out);                 /* Appends nothing if it is empty. */

/* All three emit the matches that they settle. */
void mr_search_add(mr_search *self, mr_match_record record);
void mr_search_pass(mr_search *self, int64_t time_us); /* No more rows come up to this time. */
void mr_search_end(mr_search *self, int64_t now_us);   /* No more rows come at all. It leaves the search empty. */
