/* connectors/lake/lake.h: the `parquet` and `delta` connectors. Each source and sink has a Python process of its own,
 * which runs millrace.host.lake, and a thread that waits for it. */
#pragma once

#include "connectors/aws/s3.h"
#include "connectors/options.h"
#include "host/marshal.h"
#include "host/process.h"

typedef struct {
    const mr_table *table;
    const _Atomic bool *stopping; /* Or NULL. */
    mr_process process;
    mr_buf request;
    mr_s3 *s3;              /* If the table is in a bucket. Python gets its keys from here. */
    mr_buf access;          /* The call that gave Python the keys that it has. */
    bool waits_out_outages; /* Set it once the table has been reached. It needs `stopping`. */
    bool has_retried;       /* Some call has been made again after an outage. The caller may clear it. */
} mr_lake_host;

/* The schema may be NULL. Close the host whether or not it opened. */
MR_MUST_USE bool mr_lake_open(mr_lake_host *host, const char *site, const mr_type *schema, mr_error *err);
void mr_lake_close(mr_lake_host *host);

/* Begin a call of one of the site's methods, put its arguments, and finish. The answer lasts until the next call. */
mr_buf *mr_lake_begin(mr_lake_host *host, const char *method, size_t argument_count);
MR_MUST_USE bool mr_lake_finish(mr_lake_host *host, mr_marshal_reader *answer, mr_error *err);

mr_source *mr_lake_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err);
mr_sink *mr_lake_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);
