/* engine/progress.h: a line of JSON about each second of a run, with the field names of Spark's lastProgress. */
#pragma once

#include "rt/metrics/report.h"

typedef struct {
    int fd; /* -1 without --progress. */
    uint64_t number, rejected;
    int64_t reported_ns;
    mr_job_totals before;
    mr_report last_report; /* The last whole report that mr_progress_note_operators was given. */
    mr_buf operators;      /* The JSON members about operators, for the next line. */
} mr_progress;

MR_MUST_USE bool mr_progress_open(mr_progress *progress, const char *path, mr_error *err); /* The path may be NULL. */
void mr_progress_close(mr_progress *progress);
/* Writes the counts since the last report, as members of a JSON object. */
void mr_progress_write_fields(mr_buf *out, const mr_progress *progress, int64_t now_ns, const mr_job_totals *totals,
                              uint64_t rejected);
/* Gives the next line its `sources`, `stateOperators` and `sinks`. It takes over the report's arena. */
void mr_progress_note_operators(mr_progress *progress, const mr_graph *graph, mr_report *report);
void mr_progress_report(mr_progress *progress, const mr_job_totals *totals, uint64_t rejected);
