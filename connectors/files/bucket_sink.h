/* connectors/files/bucket_sink.h: what every file sink does for a path in a bucket, whatever its format. Calls block.
 *
 * A process that is killed during a multipart upload leaves its parts, which no listing of objects shows and which are
 * paid for. A stream publishes the same part again after a restart, and then aborts the earlier upload. Nothing
 * says whose the other uploads are, so they are aborted only once they are a week old. */
#pragma once

#include "connectors/aws/s3.h"
#include "connectors/connector.h"

/* As a sink starts: refuses credentials that cannot write, and aborts old uploads. `is_one_file` says that the path
 * names an object, and not a directory of parts. */
MR_MUST_USE bool mr_bucket_sink_prepare(mr_s3 *s3, const mr_table *table, bool is_one_file, mr_error *err);

/* For a part that only this sink writes, and that is there. An older process that is still uploading it has been
 * replaced. The first refusal is a warning and sets `is_refused`, after which calls do nothing. */
void mr_bucket_sink_abort_earlier(mr_s3 *s3, const char *url, _Atomic bool *is_refused);
