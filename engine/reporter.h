/* engine/reporter.h: how the monitor gets a metrics report from a running job or cluster. */
#pragma once

#include "cluster/status.h"
#include "rt/metrics/report.h"

typedef struct {
    void (*report)(void *subject, mr_latencies *latencies, mr_report *out, mr_cluster_status *cluster);
    void *subject;
} mr_reporter;
