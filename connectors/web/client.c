#include "connectors/web/client.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

enum {
    BODY_BYTES_MAX = 32 << 20,
    TOKEN_BYTES_MAX = 1 << 20,
    LARGE_BUFFER_BYTES = 256 << 10,
    TIMEOUT_MS = 10000,
    FIRST_PAUSE_MS = 100,
    DOUBLINGS_MAX = 6,
    PAUSE_MAX_MS = 3600 * 1000,
};

typedef struct {
    const mr_web *web;
    const mr_web_request *request;
    mr_buf *body;
} transfer;

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    transfer *self = context;
    long status = 0;
    curl_easy_getinfo(self->web->handle, CURLINFO_RESPONSE_CODE, &status);
    if (self->request->take && status == 200)
        return self->request->take(self->request->context, (mr_bytes){ data, size }) ? size : 0;
    mr_buf_append(self->body, data, size);
    return self->request->into || self->body->size <= BODY_BYTES_MAX ? size : 0;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const mr_web *web = context;
    return web->stopping && *web->stopping;
}

static void set_pem(CURL *handle, CURLoption option, const char *pem)
{
    struct curl_blob blob = { (void *)pem, pem ? strlen(pem) : 0, CURL_BLOB_COPY };
    curl_easy_setopt(handle, option, pem ? &blob : NULL);
}

static void configure(mr_web *web, const mr_web_request *request)
{
    CURL *handle = web->handle;
    long timeout_ms = request->timeout_ms ? (long)request->timeout_ms : TIMEOUT_MS;
    curl_easy_reset(handle);
    curl_easy_setopt(handle, CURLOPT_URL, request->url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "millrace");
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_USERPWD, request->user_password);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, web);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
    if (request->ca_file)
        curl_easy_setopt(handle, CURLOPT_CAINFO, request->ca_file);
    set_pem(handle, CURLOPT_CAINFO_BLOB, request->tls.ca_pem);
    set_pem(handle, CURLOPT_SSLCERT_BLOB, request->tls.certificate_pem);
    set_pem(handle, CURLOPT_SSLKEY_BLOB, request->tls.key_pem);
    curl_easy_setopt(handle, CURLOPT_KEYPASSWD, request->tls.key_password);
    if (request->is_local)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    if (request->body.data) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body.data);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)request->body.size);
    }
    curl_easy_setopt(handle, request->take || request->is_large ? CURLOPT_CONNECTTIMEOUT_MS : CURLOPT_TIMEOUT_MS,
                     timeout_ms);
    if (request->take) {
        curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
        curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, 1L);
    }
    if (request->is_large) {
        curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
        curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)LARGE_BUFFER_BYTES);
    }
    if (request->take || request->is_large) {
        curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout_ms / 1000);
    }
}

bool mr_web_send(mr_web *web, const mr_web_request *request, mr_arena *arena, mr_web_reply *reply, mr_error *err)
{
    if (!web->handle && !(web->handle = curl_easy_init()))
        mr_out_of_memory();
    configure(web, request);
    transfer under_way = { web, request, request->into ? request->into : &(mr_buf){ .arena = arena } };
    under_way.body->size = 0;
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    for (const char *const *header = request->headers; header && *header; header++)
        headers = curl_slist_append(headers, *header);
    curl_easy_setopt(web->handle, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(web->handle, CURLOPT_WRITEDATA, &under_way);
    CURLcode code = curl_easy_perform(web->handle);
    curl_slist_free_all(headers);
    *reply = (mr_web_reply){ .body = { mr_buf_string(under_way.body), under_way.body->size } };
    long status = 0;
    curl_easy_getinfo(web->handle, CURLINFO_RESPONSE_CODE, &status);
    if (code && !(request->needs_only_status && status >= 200)) {
        reply->has_bad_certificate =
            code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE;
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not reach %s", request->what);
        return mr_error_cause(err, "%s.", curl_easy_strerror(code));
    }
    curl_off_t seconds = 0;
    reply->status = status;
    curl_easy_getinfo(web->handle, CURLINFO_RETRY_AFTER, &seconds);
    struct curl_header *date;
    if (curl_easy_header(web->handle, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK)
        reply->date_ms = MR_MAX((int64_t)curl_getdate(date->value, NULL), 0) * 1000;
    struct curl_header *etag;
    if (curl_easy_header(web->handle, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
        reply->etag = mr_arena_string(arena, mr_bytes_of(etag->value));
    reply->retry_after_ms = MR_MIN(seconds, PAUSE_MAX_MS / 1000) * 1000;
    return true;
}

static bool holds_secrets(const char *url)
{
    const char *host = strstr(url, "://");
    host = host ? host + 3 : url;
    return strchr(host, '?') || host[strcspn(host, "@/")] == '@';
}

bool mr_web_get(mr_web *web, const mr_web_request *request, mr_arena *arena, mr_web_reply *reply, mr_error *err)
{
    if (!mr_web_send(web, request, arena, reply, err))
        return false;
    if (reply->status / 100 == 2)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "%s answered with status %ld", request->what, reply->status);
    /* A complaint may quote the address in any encoding, so none is shown of one with a query string or a login. */
    return reply->body.size && !holds_secrets(request->url) && mr_error_cause(err, "It says: %.300s", reply->body.data);
}

void mr_web_close(mr_web *web)
{
    curl_easy_cleanup(web->handle);
    web->handle = NULL;
}

bool mr_web_is_url(const char *text)
{
    CURLU *url = curl_url();
    bool is_url = (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0) &&
                  curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return is_url;
}

const char *mr_web_escape(mr_arena *arena, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    if (!escaped)
        mr_out_of_memory();
    const char *copy = mr_arena_string(arena, mr_bytes_of(escaped));
    curl_free(escaped);
    return copy;
}

void mr_web_add_field(mr_buf *form, const char *name, const char *value)
{
    if (value)
        mr_buf_printf(form, "%s%s=%s", form->size ? "&" : "", name, mr_web_escape(form->arena, value));
}

const char *mr_json_text_of(const mr_json *object, const char *name)
{
    const mr_json *member = object ? mr_json_member(object, name) : NULL;
    return member && (member->kind == MR_JSON_STRING || member->kind == MR_JSON_NUMBER) ? member->text.data : NULL;
}

char *mr_web_read_token(const char *path, mr_arena *arena, mr_error *err)
{
    mr_buf contents = { .arena = arena };
    if (!mr_file_read(path, TOKEN_BYTES_MAX, &contents, err))
        return NULL;
    char *text = mr_buf_string(&contents);
    text[strcspn(text, "\r\n")] = '\0';
    return text;
}

void mr_retry_succeeded(const mr_retry *retry, const char *service, const char *table)
{
    if (!retry->warned_ns)
        return;
    char *subject = mr_format("table \"%s\"", table);
    mr_log_recovery(service, subject);
    free(subject);
}

int64_t mr_retry_next_ms(mr_retry *retry, const mr_error *why)
{
    int64_t now_ns = mr_monotonic_ns(), pause_ms = FIRST_PAUSE_MS << MR_MIN(retry->count, (uint32_t)DOUBLINGS_MAX);
    /* A single failure gets no warning. */
    if (retry->count++ && (!retry->warned_ns || now_ns - retry->warned_ns > INT64_C(60000) * MR_NS_PER_MS)) {
        retry->warned_ns = now_ns;
        mr_error warning = *why;
        warning.fault =
            why->fault == MR_FAULT_RECORD ? MR_FAULT_RECORD : MR_FAULT_EXTERNAL; /* The answer may quote a row. */
        mr_error_hint(&warning, "%s%sIt is tried again.", why->hint, *why->hint ? " " : "");
        mr_log_warning(MR_WARNING_RETRY, &warning);
    }
    return pause_ms / 2 + arc4random_uniform((uint32_t)pause_ms / 2);
}

bool mr_retry_pause(mr_retry *retry, const mr_error *why, int64_t at_least_ms, const _Atomic bool *stopping)
{
    if (*stopping)
        return false;
    int64_t pause_ms = mr_retry_next_ms(retry, why);
    return mr_sleep_unless(stopping, MR_MAX(at_least_ms, pause_ms));
}
