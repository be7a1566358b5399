#include "engine/progress.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "expr/time/time.h"

#define NS_PER_SECOND INT64_C(1000000000)

bool mr_progress_open(mr_progress *progress, const char *path, mr_error *err)
{
    *progress = (mr_progress){ path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1,
                               .reported_ns = mr_monotonic_ns() };
    return !path || progress->fd >= 0 || mr_error_system(err, "could not open \"%s\"", path);
}

void mr_progress_close(mr_progress *progress)
{
    if (progress->fd >= 0)
        close(progress->fd);
    progress->fd = -1;
}

int64_t mr_progress_due_ns(const mr_progress *progress)
{
    return progress->fd < 0 ? INT64_MAX : progress->reported_ns + NS_PER_SECOND;
}

void mr_progress_report(mr_progress *progress, const mr_job_totals *totals, uint64_t rejected)
{
    if (progress->fd < 0)
        return;
    int64_t now_ns = mr_monotonic_ns(), took_ns = MR_MAX(now_ns - progress->reported_ns, 1);
    uint64_t read = totals->read - progress->before.read;
    double rate = (double)read * NS_PER_SECOND / (double)took_ns;
    mr_buf line = { 0 };
    mr_buf_text(&line, "{\"timestamp\":\"");
    mr_time_format_iso(&line, &mr_type_timestamp, mr_clock_now_us(&(mr_clock){ 0 }) - took_ns / 1000, mr_zone_utc());
    mr_buf_printf(&line,
                  "\",\"batchId\":%" PRIu64 ",\"batchDuration\":%" PRId64 ",\"numInputRows\":%" PRIu64
                  ",\"inputRowsPerSecond\":%.1f,\"processedRowsPerSecond\":%.1f,\"numRejectedRows\":%" PRIu64
                  ",\"numRowsDroppedByWatermark\":%" PRIu64 ",\"sink\":{\"numOutputRows\":%" PRId64 "}}\n",
                  progress->number, took_ns / 1000000, read, rate, rate, rejected - progress->rejected,
                  totals->late - progress->before.late, (int64_t)(totals->written - progress->before.written));
    *progress = (mr_progress){ progress->fd, progress->number + 1, rejected, now_ns, *totals };
    if (!mr_fd_write(progress->fd, mr_buf_bytes(&line))) {
        mr_error problem;
        mr_error_system(&problem, "could not write to the --progress file, so it gets no more");
        mr_log_error(MR_LOG_WARNING, &problem);
        mr_progress_close(progress);
    }
    mr_buf_free(&line);
}
