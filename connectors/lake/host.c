/* Blocking calls to the Python side. The messages are those of millrace.host.channel, with one request in each. */
#include "base/path.h"
#include "connectors/lake/lake.h"
#include "connectors/web/client.h"
#include "host/site.h"

enum { REPLY_DONE = 0, REPLY_OUTAGE = 6 }; /* As in millrace.host.channel. */
enum { SITE_KIND = 5, STOP_CHECK_MS = 100 };

static mr_buf *begin_request(mr_lake_host *host, int site)
{
    mr_buf *out = &host->request;
    out->size = 0;
    mr_marshal_put_tuple(out, 1);
    mr_marshal_put_tuple(out, 3);
    mr_marshal_put_int(out, 0);
    mr_marshal_put_int(out, site);
    return out;
}

mr_buf *mr_lake_begin(mr_lake_host *host, const char *method, size_t argument_count)
{
    mr_buf *out = begin_request(host, 0);
    mr_marshal_put_tuple(out, 1 + argument_count);
    mr_marshal_put_text(out, mr_bytes_of(method));
    return out;
}

static bool exchange(mr_lake_host *host, mr_marshal_reader *answer, mr_error *err)
{
    *answer = (mr_marshal_reader){ 0 };
    int received = mr_process_send(&host->process, mr_buf_bytes(&host->request), err) ? 0 : -1;
    while (received >= 0 && !answer->rest.size) { /* An empty message only says that the process is alive. */
        received = mr_process_receive(&host->process, STOP_CHECK_MS, &answer->rest, err);
        if (!received && host->stopping && *host->stopping)
            return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "stopped while using table \"%s\"",
                                host->table->name);
    }
    if (received < 0)
        return false;
    mr_marshal_take_tuple(answer);
    mr_marshal_take_tuple(answer);
    mr_marshal_take_int(answer);
    int64_t status = mr_marshal_take_int(answer);
    if (status == REPLY_DONE)
        return true;
    mr_marshal_take_tuple(answer);
    mr_bytes summary = mr_marshal_take_bytes(answer);
    if (status != REPLY_OUTAGE)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot use table \"%s\": %.*s", host->table->name,
                            (int)summary.size, summary.data);
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not reach the bucket of table \"%s\"", host->table->name);
    err->is_outage = true;
    return mr_error_cause(err, "%.*s", (int)summary.size, summary.data);
}

/* Gives Python the keys, if they are not those that it has. The request under way is kept. */
static bool renew_access(mr_lake_host *host, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_s3_access access;
    mr_buf under_way = host->request;
    host->request = (mr_buf){ .arena = &arena };
    bool renewed = mr_s3_access_of(host->s3, &arena, &access, err);
    if (renewed) {
        const char *texts[] = { access.endpoint, access.region, access.keys.id, access.keys.secret, access.keys.token };
        mr_buf *out = mr_lake_begin(host, "use_bucket", MR_COUNT(texts));
        for (size_t i = 0; i < MR_COUNT(texts); i++)
            mr_marshal_put_text(out, mr_bytes_of(texts[i] ? texts[i] : ""));
        renewed = mr_bytes_equal(mr_buf_bytes(out), mr_buf_bytes(&host->access)) ||
                  exchange(host, &(mr_marshal_reader){ 0 }, err);
        host->access.size = 0;
        mr_buf_append(&host->access, out->data, out->size);
    } else {
        err->is_outage = true;
    }
    host->request = under_way;
    mr_arena_free(&arena);
    return renewed;
}

bool mr_lake_finish(mr_lake_host *host, mr_marshal_reader *answer, mr_error *err)
{
    mr_retry retry = { 0 };
    while ((host->s3 && !renew_access(host, err)) || !exchange(host, answer, err)) {
        if (!err->is_outage || !host->waits_out_outages || !mr_retry_pause(&retry, err, 0, host->stopping))
            return false;
        host->has_retried = true;
    }
    mr_retry_succeeded(&retry, "S3", host->table->name);
    return true;
}

/* The engine's own client tells a wrong bucket, region or credential better than the libraries do. */
static bool reach_bucket(mr_lake_host *host, mr_error *err)
{
    const char *path = mr_option_text(host->table, "path", "");
    if (!mr_is_bucket_url(path))
        return true;
    mr_arena arena = { 0 };
    bool reached = (host->s3 = mr_s3_open(path, host->stopping, 0, err)) &&
                   mr_s3_list(host->s3, mr_arena_format(&arena, "%s/", mr_without_last_slashes(path, &arena)), 1,
                              &arena, &(mr_s3_listing){ 0 }, err);
    mr_arena_free(&arena);
    return reached;
}

bool mr_lake_open(mr_lake_host *host, const char *site, const mr_type *schema, mr_error *err)
{
    const mr_table *table = host->table;
    if (!mr_process_start(&host->process, MR_LANGUAGE_PYTHON, "", err)) {
        host->process.language = MR_LANGUAGE_C;
        return false;
    }
    mr_arena arena = { 0 };
    const mr_routine routine = { .declared = *table,
                                 .kind = (mr_routine_kind)SITE_KIND,
                                 .handler =
                                     mr_arena_format(&arena, "millrace.host.lake.%s.%s", table->connector, site) };
    schema = schema ? schema : mr_type_struct(&arena, NULL, 0);
    mr_bytes description = mr_site_describe(&routine, &schema, 1, &arena);
    mr_buf_append(begin_request(host, MR_SITE_OPENER), description.data, description.size);
    mr_arena_free(&arena);
    return exchange(host, &(mr_marshal_reader){ 0 }, err) && reach_bucket(host, err);
}

void mr_lake_close(mr_lake_host *host)
{
    if (host->process.language == MR_LANGUAGE_PYTHON)
        mr_process_close(&host->process, 0);
    mr_s3_close(host->s3);
    mr_buf_free(&host->access);
    mr_buf_free(&host->request);
}
