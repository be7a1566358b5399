#include "connectors/files/bucket_sink.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "base/path.h"
#include "connectors/options.h"

/* Delta's VACUUM takes an uncommitted file for abandoned after as long. */
enum { ABANDONED_AFTER_S = 7 * 24 * 3600 };

#define OWN_PART "part-+([0-9a-f])-+([0-9]).@(json|csv|parquet)"
#define DELTA_FILE "*.parquet"

static void log_refusal(mr_log_level level, const char *url, mr_error *why)
{
    snprintf(why->what, sizeof why->what, "could not clean up unfinished uploads at \"%s\"", url);
    mr_error_hint(why, "Removing what a killed run had uploaded needs s3:ListBucketMultipartUploads and "
                       "s3:AbortMultipartUpload.");
    mr_log_error(level, why);
}

/* Aborts the uploads to `url`; or with `names`, those below it whose names match. S3's times sort as text, and with
 * `before`, an upload that began later stays. */
static bool abort_uploads(mr_s3 *s3, const char *url, const char *names, const char *before, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_s3_unfinished_list uploads;
    bool aborted = mr_s3_list_unfinished(s3, names ? mr_arena_format(&arena, "%s/", url) : url, &arena, &uploads, err);
    for (size_t i = 0; aborted && i < uploads.count; i++) {
        const mr_s3_unfinished *upload = &uploads.items[i];
        bool matches = names ? fnmatch(names, basename(upload->url), FNM_EXTMATCH) == 0 : strcmp(upload->url, url) == 0;
        if (matches && (!before || strcmp(upload->initiated, before) < 0))
            aborted = mr_s3_abort(s3, upload, err);
    }
    mr_arena_free(&arena);
    return aborted;
}

static void abort_abandoned(mr_s3 *s3, const char *path, const char *names)
{
    char before[32];
    strftime(before, sizeof before, "%FT%T", gmtime_r(&(time_t){ time(NULL) - ABANDONED_AFTER_S }, &(struct tm){ 0 }));
    mr_error why;
    if (!abort_uploads(s3, path, names, before, &why) && !why.is_outage)
        log_refusal(MR_LOG_NOTE, path, &why);
}

bool mr_bucket_sink_prepare(mr_s3 *s3, const mr_table *table, bool is_one_file, mr_error *err)
{
    mr_arena arena = { 0 };
    bool is_delta = strcmp(table->connector, "delta") == 0;
    const char *path = mr_without_last_slashes(mr_option_text(table, "path", ""), &arena);
    const char *part = mr_arena_format(&arena, "%s/part-0.%s", path, is_delta ? "parquet" : table->connector);
    bool may_write = mr_s3_check_writable(s3, is_one_file ? path : part, err);
    if (may_write) {
        abort_abandoned(s3, path, is_one_file ? NULL : is_delta ? DELTA_FILE : OWN_PART);
    } else if (mr_option_find(table, "partitionBy")) { /* A policy may allow only some partitions. */
        mr_log_error(MR_LOG_WARNING, err);
        may_write = true;
    }
    mr_arena_free(&arena);
    return may_write;
}

void mr_bucket_sink_abort_earlier(mr_s3 *s3, const char *url, _Atomic bool *is_refused)
{
    mr_error why;
    if (!*is_refused && !abort_uploads(s3, url, NULL, NULL, &why) && !why.is_outage &&
        !atomic_exchange(is_refused, true))
        log_refusal(MR_LOG_WARNING, url, &why);
}
